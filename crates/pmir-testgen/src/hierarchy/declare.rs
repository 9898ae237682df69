//! Emits the declarations of a hierarchy, and the headers of its function definitions.

use super::{Class, Dispatch, DualText, HeaderKind, Hierarchy, LayoutAttributes, Member, MemberKind, Type, dual};

impl Hierarchy {
    /// Returns the declarations that a source file needs once, before its first hierarchy.
    pub fn generate_prelude() -> DualText {
        dual!(
            "class Dial {{ x: i64; y: i64; fn plain() -> i64; virtual fn turn() -> i64 }}\n",
            "namespace std {{ class type_info {{}}; }}\n\
             template <class T> using Type = T;\n\
             template <class C, class T> using Member = T C::*;\n\
             struct Dial {{ long x, y; long plain(); virtual long turn(); }};\n"
        )
    }

    /// Returns the definitions of the enum and of every class.
    pub fn generate_declarations(&self) -> DualText {
        let mut text = DualText::default();
        if let Type::Enum(path, underlying) = &self.enumeration {
            let (scope, name) = path.rsplit_once("::").expect("the enum is declared in a namespace");
            let ty = Type::Scalar(*underlying);
            text.push_line(dual!("enum {path} : {ty}", "namespace {scope} {{ enum class {name} : {ty:#} {{}}; }}"));
        }
        for class in 0..self.classes.len() {
            self.emit_class(class, &mut text);
        }
        text
    }

    fn emit_class(&self, class_index: usize, text: &mut DualText) {
        let class = &self.classes[class_index];
        let (scope, class_key, path) = (&class.scope, format_class_key(class), class.qualified_name());
        if !scope.is_empty() && self.classes.iter().all(|outer| outer.qualified_name() != *scope) {
            text.cpp += &format!("namespace {scope} {{ {class_key:#} {}; }}\n", class.name);
        }
        let bases = DualText::join_with_commas(class.bases.iter().map(|base| {
            let access = base.access.map(|access| format!("{access} ")).unwrap_or_default();
            let (virtual_keyword, ty) =
                (if base.is_virtual { "virtual " } else { "" }, self.get_class_type(base.class));
            dual!("{virtual_keyword}{access}{ty}", "{virtual_keyword}{access}{ty:#}")
        }));
        let bases = dual!(" : {bases}", " : {bases:#}").include_if(!class.bases.is_empty());
        let (is_final, attributes) =
            (dual!("#[final] ", " final").include_if(class.is_final), format_attributes(class.attributes));
        let is_non_pod = dual!("#[nonpod] ", " private:").include_if(class.is_non_pod);
        text.push_line(dual!(
            "{is_final}{is_non_pod}{attributes}{class_key} {path}{bases} {{",
            "{class_key:#} {attributes:#}{path}{is_final:#}{bases:#} {{"
        ));
        for inner in self.classes.iter().filter(|inner| inner.scope == path) {
            text.cpp += &format!("  {:#} {};\n", format_class_key(inner), inner.name);
        }
        for member in &class.members {
            text.push_line(self.format_member_declaration(class_index, member));
        }
        text.push_line(dual!("", "{is_non_pod:#}"));
        for (field_index, field) in class.fields.iter().enumerate() {
            let name = if field.is_named { DualText::from_shared(format!("f{field_index}")) } else { dual!("_", "") };
            let width = field.width.map(|width| format!(" : {width}")).unwrap_or_default();
            let (ty, attributes) = (&field.ty, format_attributes(field.attributes));
            text.push_line(dual!("  {attributes}{name}: {ty}{width}", "  {attributes:#}{ty:#} {name:#}{width};"));
        }
        text.push_line(dual!("}}", "}};"));
    }

    fn format_member_declaration(&self, class: usize, member: &Member) -> DualText {
        let dispatch = member.prototype_index().map(|prototype_index| self.prototypes[prototype_index].dispatch);
        let specifier = match dispatch {
            Some(Dispatch::Static) => DualText::from_shared("static "),
            _ if member.has_virtual_keyword => DualText::from_shared("virtual "),
            Some(Dispatch::Deleted) => dual!("virtual ", ""),
            _ => DualText::default(),
        };
        let pure_or_deleted = match dispatch {
            Some(Dispatch::Deleted) => " = delete",
            _ if member.is_pure => " = 0",
            _ => "",
        };
        let inline = dual!("#[inline] ", "inline ").include_if(member.is_inline);
        let is_final = dual!("#[final] ", " final").include_if(member.is_final);
        let header = self.format_header(class, member, HeaderKind::Declaration);
        dual!(
            "  {is_final}{inline}{specifier}{header}{pure_or_deleted}",
            "  {inline:#}{specifier:#}{header:#}{is_final:#}{pure_or_deleted};"
        )
    }

    /// Formats the name and signature of `member`, for its in-class declaration or its out-of-line definition.
    pub fn format_header(&self, class: usize, member: &Member, kind: HeaderKind) -> DualText {
        let (signature, name) = (self.get_signature(class, member), &self.classes[class].name);
        let path = self.classes[class].qualified_name();
        let (owner, scope) = match kind {
            HeaderKind::Definition => (format!(" {path}"), format!("{path}::")),
            HeaderKind::Declaration => (String::new(), String::new()),
        };
        let suffix = signature.format_suffix(kind);
        let suffix_without_result = suffix.cpp.strip_suffix(&format!(" -> {:#}", signature.result)).unwrap_or_default();
        match member.prototype_index().map(|prototype_index| &self.prototypes[prototype_index].name) {
            Some(name) if name.pmir == "`operator cast`" => {
                dual!("fn {scope}{name}{suffix}", "{scope}{name:#}{suffix_without_result}")
            }
            Some(name) => dual!("fn {scope}{name}{suffix}", "auto {scope}{name:#}{suffix:#}"),
            None if member.kind == MemberKind::Dtor => dual!("dtor{owner}", "{scope}~{name}()"),
            None => dual!("ctor{owner}{suffix}", "{scope}{name}{suffix_without_result}"),
        }
    }
}

fn format_class_key(class: &Class) -> DualText {
    if class.is_union { DualText::from_shared("union") } else { dual!("class", "struct") }
}

fn format_attributes(LayoutAttributes { packed, align, no_unique_address }: LayoutAttributes) -> DualText {
    let mut text = dual!("#[packed] ", "[[gnu::packed]] ").include_if(packed);
    text.push(
        &align.map(|alignment| dual!("#[align({alignment})] ", "[[gnu::aligned({alignment})]] ")).unwrap_or_default(),
    );
    text.push(&dual!("#[no_unique_address] ", "[[no_unique_address]] ").include_if(no_unique_address));
    text
}
