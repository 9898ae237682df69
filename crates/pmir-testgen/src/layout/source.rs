//! Generates source text that makes a compiler record all of its layout decisions in its object file.

use pmir_test_support::Rng;

use crate::hierarchy::{Dispatch, DualText, HeaderKind, Hierarchy, Member, MemberKind, Scalar, Type, dual};

/// Generates one source file for `hierarchies`. Its `main` prints the position of each bit-field, because no constant
/// expression can produce that.
pub fn generate_source(hierarchies: &[Hierarchy]) -> DualText {
    let mut text = Hierarchy::generate_prelude();
    text.push_line(dual!(
        "global @scratch: [1 x u8]\nfn @report(*const char, u64)",
        "extern char scratch[];\nextern \"C\" void report(const char*, unsigned long);"
    ));
    let mut main = dual!("fn @main() -> i32 {{\n", "int main() {{\n");
    for hierarchy in hierarchies {
        text.push_line(hierarchy.generate_declarations());
        let mut rng = Rng::new(hierarchy.seed);
        for class in 0..hierarchy.classes.len() {
            emit_constants(hierarchy, class, &mut rng, &mut text);
            emit_definitions(hierarchy, class, &mut rng, &mut text);
            emit_bit_field_probes(hierarchy, class, &mut main);
        }
    }
    text.push_line(dual!("{main}  return 0\n}}", "{main:#}}}"));
    text
}

/// Emits globals for the class's size and alignment, a pointer to each member, and RTTI, which contains base offsets.
fn emit_constants(hierarchy: &Hierarchy, class_index: usize, rng: &mut Rng, text: &mut DualText) {
    let (class, ty) = (&hierarchy.classes[class_index], hierarchy.get_class_type(class_index));
    let (name, path) = (&class.name, class.qualified_name());
    let mut emit_global = |suffix: &str, ty: Type, initializer: DualText| {
        text.push_line(dual!(
            "global @{name}{suffix}: {ty} = ({initializer})",
            "{ty:#} {name}{suffix} = {initializer:#};"
        ));
    };
    let size_type = || Type::Scalar(Scalar::SIZE);
    emit_global("size", size_type(), dual!("sizeof {ty}", "sizeof({ty:#})"));
    emit_global("align", size_type(), dual!("alignof {ty}", "alignof({ty:#})"));
    let mut rtti_types = vec![ty.clone()];
    for (member_index, field) in class.fields.iter().enumerate() {
        if field.width.is_none() && !matches!(field.ty, Type::Reference(_)) {
            let pointer = Type::Member(path.clone(), field.ty.clone().into());
            if rng.random_bool(3) {
                rtti_types.push(pointer.clone());
            }
            emit_global(
                &format!("f{member_index}"),
                pointer,
                dual!("ptrmem_cst {ty}::f{member_index}", "&{ty:#}::f{member_index}"),
            );
        }
    }
    for member in &class.members {
        let Some(member_index) = member.prototype_index() else { continue };
        let (method, function) = (
            &hierarchy.prototypes[member_index].name,
            Type::Function(hierarchy.get_signature(class_index, member).into()),
        );
        let (pointer, opcode) = match hierarchy.prototypes[member_index].dispatch {
            Dispatch::Deleted => continue,
            Dispatch::Static => (function.clone().into_pointer(), "address"),
            _ => (Type::Member(path.clone(), function.clone().into()), "ptrmem_cst"),
        };
        if opcode != "address" && rng.random_bool(3) {
            rtti_types.push(pointer.clone());
        }
        emit_global(
            &format!("m{member_index}"),
            pointer,
            dual!("{opcode} {ty}::{method}[{function}]", "&{ty:#}::{method:#}"),
        );
    }
    if rng.random_bool(5) {
        rtti_types.push(Type::Const(ty.clone().into()).into_pointer().into_pointer());
    }
    if rng.random_bool(2) && !hierarchy.is_abstract(class_index) {
        rtti_types.push(Type::Array(2, ty.clone().into()));
    }
    for (member_index, ty) in rtti_types.into_iter().enumerate() {
        emit_global(
            &format!("type{member_index}"),
            Type::Const(Type::Void.into()).into_pointer(),
            dual!("typeinfo {ty}", "&typeid({ty:#})"),
        );
    }
}

/// Emits the definitions that force the vtable to be emitted. A random few of the others are emitted to test their
/// symbols and thunks; emitting all of them would slow the C++ compilers.
fn emit_definitions(hierarchy: &Hierarchy, class_index: usize, rng: &mut Rng, text: &mut DualText) {
    let class = &hierarchy.classes[class_index];
    let is_deleted = |member: &Member| {
        member
            .prototype_index()
            .is_some_and(|prototype_index| hierarchy.prototypes[prototype_index].dispatch == Dispatch::Deleted)
    };
    let key_function_index = class
        .members
        .iter()
        .position(|member| member.is_virtual && !member.is_pure && !member.is_inline && !is_deleted(member));
    let is_constructible = !hierarchy.contains_reference(class_index);
    for (member_index, member) in class.members.iter().enumerate() {
        let is_ctor = member.prototype_index().is_none() && member.kind != MemberKind::Dtor;
        let emits_vtable = key_function_index == Some(member_index)
            || key_function_index.is_none() && member.kind == MemberKind::DefaultCtor;
        if !is_deleted(member)
            && (is_constructible || !is_ctor)
            && (member.is_inline || emits_vtable || rng.random_bool(8))
        {
            let header = hierarchy.format_header(class_index, member, HeaderKind::Definition);
            let body = if hierarchy.get_signature(class_index, member).result == Type::Void {
                dual!("return", "")
            } else {
                dual!("trap", "__builtin_trap();")
            };
            text.push_line(dual!("{header} {{ {body} }}", "{header:#} {{ {body:#} }}"));
        }
    }
    let has_inline_vtable = key_function_index.is_none() && hierarchy.is_dynamic(class_index);
    let (name, ty) = (&class.name, hierarchy.get_class_type(class_index));
    if has_inline_vtable && hierarchy.has_virtual_base(class_index) {
        // C++ emits a VTT with each vtable, and pmir only where it is used.
        text.push_line(dual!("fn @{name}vtt() -> **void {{ return (vtt {ty}) }}", ""));
    }
    if has_inline_vtable && is_constructible && !hierarchy.is_abstract(class_index) {
        text.push_line(dual!(
            "fn @{name}make() -> *{ty} {{ return (new {ty}()) }}",
            "extern \"C\" void* {name}make() {{ return new {ty:#}; }}"
        ));
    }
}

/// Emits statements that set every bit of each bit-field in turn, and print which bits of the object changed.
fn emit_bit_field_probes(hierarchy: &Hierarchy, class_index: usize, main: &mut DualText) {
    let (class, ty) = (&hierarchy.classes[class_index], hierarchy.get_class_type(class_index));
    for (member_index, field) in
        class.fields.iter().enumerate().filter(|(_, field)| field.is_named && field.width.is_some())
    {
        let (Type::Scalar(scalar), name) = (&field.ty, &class.name) else { continue };
        let initializer = scalar.value_type;
        main.push_line(dual!(
            "  store_bits (bitcast @scratch : *{ty}), {ty}::f{member_index}, (convert -1 : {initializer})",
            "  (({ty:#}*)scratch)->f{member_index} = -1;"
        ));
        main.push_line(dual!(
            "  call @report(\"{name}f{member_index}\", (sizeof {ty}))",
            "  report(\"{name}f{member_index}\", sizeof({ty:#}));"
        ));
    }
}
