//! Reductions that remove classes, members, functions and globals.
//!
//! Some edit the printed text. They rely on the printer's layout: each declaration starts a line, and the closing
//! bracket of a definition is on a separate line.

use std::ops::Range;

use pmir_ir::*;
use rustc_hash::FxHashSet;

use crate::calls::get_callee;
use crate::{Edit, Selection};

/// The declarations that are referenced by bodies, initialisers and other declarations.
#[derive(Default)]
struct Uses {
    functions: FxHashSet<FuncId>,
    globals: FxHashSet<GlobalId>,
    fields: FxHashSet<FieldId>,
    types: FxHashSet<Type>,
}

impl Uses {
    fn collect(module: &Module) -> Self {
        let (decls, mut uses) = (&module.decls, Self::default());
        for body in crate::iter_bodies(module) {
            for node in body.nodes.values() {
                uses.add_node(decls, node);
            }
        }
        let types = (decls.fields.values().map(|field| field.ty))
            .chain(decls.globals.values().map(|global| global.ty))
            .chain(decls.functions.values().filter(|function| is_user_declared(function)).map(|function| function.ty))
            .chain(decls.classes.values().flat_map(|class| &class.bases).map(|base| decls[base.class].ty));
        for ty in types {
            uses.add_type(decls, ty);
        }
        uses
    }

    fn add_node(&mut self, decls: &Decls, node: &Node) {
        self.add_type(decls, node.ty);
        // A construction without arguments remains valid when its constructor is removed.
        let is_default = node.args.len() == usize::from(matches!(node.op, Op::Construct(_)));
        self.functions.extend(get_callee(decls, node).filter(|_| matches!(node.op, Op::Call(_)) || !is_default));
        match node.op {
            Op::Const(Constant::Function(function) | Constant::PtrMem(PtrMemCst::Method(function, _))) => {
                self.functions.insert(function);
            }
            Op::Const(Constant::Global(global)) => _ = self.globals.insert(global),
            Op::Field(field) | Op::Const(Constant::PtrMem(PtrMemCst::OwnField(field))) => _ = self.fields.insert(field),
            _ => {}
        }
    }

    fn add_type(&mut self, decls: &Decls, ty: Type) {
        if !self.types.insert(ty) {
            return;
        }
        match decls[ty] {
            TypeKind::Pointer(_, _, inner) | TypeKind::Array(_, inner) | TypeKind::Bound(inner) => {
                self.add_type(decls, inner)
            }
            TypeKind::PtrMem(class, _, member) => {
                for ty in [decls[class].ty, member] {
                    self.add_type(decls, ty);
                }
            }
            TypeKind::Function(ref signature) => {
                for &ty in signature.params.iter().chain([&signature.result]) {
                    self.add_type(decls, ty);
                }
            }
            _ => {}
        }
    }
}

fn is_user_declared(function: &Function) -> bool {
    function.origin == Origin::UserDeclared && !matches!(function.kind, FunctionKind::Variant { .. })
}

/// Returns the byte range of the lines of the declaration or definition whose name is at `name`.
fn find_declaration_lines(decls: &Decls, name: Span) -> Range<usize> {
    let file = &decls.sources.files()[0];
    let (text, offset) = (&file.text, (name.start - file.start) as usize);
    let line_end = |from: usize| text[from..].find('\n').map_or(text.len(), |end| from + end + 1);
    let (start, end) = (text[..offset].rfind('\n').map_or(0, |end| end + 1), line_end(offset));
    let close = match text[..end].trim_end().chars().last() {
        Some('{') => text[offset..].find("\n}"),
        Some('[') => text[offset..].find("\n]"),
        _ => None,
    };
    start..close.map_or(end, |close| line_end(offset + close + 1))
}

fn create_deletion(range: Range<usize>) -> Edit {
    (range, String::new())
}

/// Deletes apparently unused declarations, with their definitions. If a use was overlooked, the candidate fails to
/// parse and is rejected.
pub(crate) fn delete_unused(module: &Module, selection: &mut Selection) -> Vec<Edit> {
    let (decls, uses) = (&module.decls, Uses::collect(module));
    let is_main = |function: &Function| matches!(function.name, ItemName::Symbol(symbol) if &decls[symbol] == "main");
    let mut candidates: Vec<[Option<Span>; 2]> = Vec::new();
    for (id, function) in &decls.functions {
        let definition = module.body(id).map(|body| body.span);
        if !uses.functions.contains(&id) && (is_user_declared(function) || definition.is_some()) {
            let declaration = if is_user_declared(function) { Some(function.span) } else { None };
            let spans = [declaration, definition];
            // Most interestingness tests need `@main`. At the start of the list, it is in the last chunk that is tried.
            candidates.insert(if is_main(function) { 0 } else { candidates.len() }, spans);
        }
    }
    let globals = decls.globals.iter().filter(|(id, _)| !uses.globals.contains(id));
    candidates
        .extend(globals.map(|(id, global)| [Some(global.span), module.initializer(id).map(|init| init.body.span)]));

    let classes = decls.classes.values().filter(|class| !uses.types.contains(&class.ty)).map(|class| class.span);
    candidates
        .extend(classes.chain(decls.enums.values().map(|declaration| declaration.span)).map(|span| [Some(span), None]));
    let mut edits = Vec::new();
    for spans in candidates {
        if selection.select_next() {
            edits.extend(spans.into_iter().flatten().map(|span| create_deletion(find_declaration_lines(decls, span))));
        }
    }
    edits
}

/// Removes an unreferenced field, and its value from each initialiser.
pub(crate) fn drop_fields(module: &mut Module, selection: &mut Selection) {
    let uses = Uses::collect(module);
    let unused = module.decls.fields.keys().filter(|field| !uses.fields.contains(field));
    let dropped: FxHashSet<FieldId> = unused.filter(|_| selection.select_next()).collect();
    crate::initializers::drop_field_values(module, &dropped);
    for class in module.decls.classes.values_mut() {
        class.fields.retain(|field| !dropped.contains(field));
    }
}

/// Deletes a class without fields, and replaces its name by that of one of its bases, or of another class if it has
/// none.
pub(crate) fn merge_classes(module: &Module, selection: &mut Selection) -> Vec<Edit> {
    let (decls, mut edits) = (&module.decls, Vec::new());
    let text = &decls.sources.files()[0].text;
    let is_name_part = |character: char| character.is_alphanumeric() || "_%@".contains(character);
    for (id, class) in decls.classes.iter().filter(|(_, class)| class.fields.is_empty()) {
        let others = decls.classes.keys().filter(|&other| other != id).take(2).filter(|_| class.bases.is_empty());
        for replacement in class.bases.iter().map(|base| base.class).chain(others) {
            if !selection.select_next() {
                continue;
            }
            let name = decls.class_name(id);
            let occurrences = text.match_indices(&name).map(|(offset, _)| offset..offset + name.len());
            let is_whole_name = |range: &Range<usize>| {
                !text[..range.start].ends_with(is_name_part) && !text[range.end..].starts_with(is_name_part)
            };
            edits.push(create_deletion(find_declaration_lines(decls, class.span)));
            edits.extend(
                occurrences.filter(is_whole_name).map(|occurrence| (occurrence, decls.class_name(replacement))),
            );
        }
    }
    edits
}

/// Deletes an attribute list or a `virtual` keyword.
pub(crate) fn delete_attributes(module: &Module, selection: &mut Selection) -> Vec<Edit> {
    let text = &module.decls.sources.files()[0].text;
    let lists =
        text.match_indices("#[").filter_map(|(offset, _)| Some(offset..offset + text[offset..].find("] ")? + 2));
    let words = text.match_indices("virtual ").map(|(offset, word)| offset..offset + word.len());
    lists.chain(words).filter(|_| selection.select_next()).map(create_deletion).collect()
}

/// Deletes the body of a function, and keeps its declaration.
pub(crate) fn drop_definitions(module: &mut Module, selection: &mut Selection) {
    for (function, body) in module.bodies.iter_mut() {
        if body.is_none() || !selection.select_next() {
            continue;
        }
        *body = None;
        module.decls.functions[function].attributes.linkage = Linkage::External;
    }
}

/// Removes a direct base from a class.
pub(crate) fn drop_bases(module: &mut Module, selection: &mut Selection) {
    for class in module.decls.classes.values_mut() {
        class.bases.retain(|_| !selection.select_next());
    }
}
