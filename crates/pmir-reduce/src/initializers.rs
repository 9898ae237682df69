//! Reductions of the initialisers of globals.

use pmir_ir::*;
use rustc_hash::FxHashSet;

use crate::Selection;
use crate::editor::for_each_body;

/// Replaces an entire initialiser by `zero`.
pub(crate) fn zero_initializers(module: &mut Module, selection: &mut Selection) {
    for initializer in module.initializers.values_mut().flatten() {
        if initializer.init != Init::Zero && selection.select_next() {
            initializer.init = Init::Zero;
        }
    }
}

/// Replaces one scalar of an aggregate initialiser by `zero`.
pub(crate) fn zero_values(module: &mut Module, selection: &mut Selection) {
    for_each_list(module, &mut |_, _, items| {
        for item in items {
            if matches!(item, Init::Value(_)) && selection.select_next() {
                *item = Init::Zero;
            }
        }
    });
}

/// Removes an element from a global array, and shortens the array's type.
pub(crate) fn drop_elements(module: &mut Module, selection: &mut Selection) {
    for (global, initializer) in module.initializers.iter_mut() {
        if let Some(Init::List(items)) = initializer.as_mut().map(|initializer| &mut initializer.init)
            && let TypeKind::Array(_, element) = module.decls[module.decls[global].ty]
        {
            items.retain(|_| !selection.select_next());
            let ty = module.decls.types.intern(TypeKind::Array(items.len() as u64, element));
            module.decls.globals[global].ty = ty;
        }
    }
    retype_addresses(module);
}

/// Replaces a global aggregate that has one element or field by that element or field.
pub(crate) fn unwrap_globals(module: &mut Module, selection: &mut Selection) {
    let mut unwrapped = FxHashSet::default();
    for (global, initializer) in module.initializers.iter_mut() {
        if let Some(Initializer { init, .. }) = initializer.as_deref_mut()
            && let Init::List(items) = init
            && items.len() == 1
            && selection.select_next()
        {
            *init = items.remove(0);
            let ty = iter_item_types(&module.decls, module.decls[global].ty).next();
            module.decls.globals[global].ty = ty.expect("the list has an item");
            unwrapped.insert(global);
        }
    }
    for_each_body(module, |editor| {
        for inst in editor.collect_instructions() {
            if let Op::Element | Op::Field(_) = editor.body[inst].op
                && let Some(Constant::Global(global)) = editor.body.constant(editor.body[inst].pointer())
                && unwrapped.contains(&global)
            {
                editor.replace_instruction(inst, editor.body[inst].pointer());
            }
        }
    });
    retype_addresses(module);
}

/// Updates the type of each global's address constants after the global's type has changed.
fn retype_addresses(module: &mut Module) {
    for node in module.bodies.values_mut().flatten().flat_map(|body| body.nodes.values_mut()) {
        if let Op::Const(address @ Constant::Global(_)) = node.op {
            node.ty = typing::get_constant_type(&module.decls, address).unwrap_or(node.ty);
        }
    }
}

/// Removes the values of `fields` from every initialiser.
pub(crate) fn drop_field_values(module: &mut Module, fields: &FxHashSet<FieldId>) {
    for_each_list(module, &mut |decls, ty, items| {
        let mut listed = iter_named_fields(decls, ty);
        items.retain(|_| listed.next().is_none_or(|field| !fields.contains(&field)));
    });
}

/// Replaces a `load` from a global by the corresponding value of its initialiser, which becomes `zero`.
pub(crate) fn forward_loads(module: &mut Module, selection: &mut Selection) {
    let mut initializers = std::mem::take(&mut module.initializers);
    for_each_body(module, |editor| {
        for block in editor.blocks.clone() {
            let mut insts = Vec::new();
            for inst in std::mem::take(&mut editor.body[block].insts) {
                let mut path = Vec::new();
                if editor.body[inst].op == Op::Load
                    && let Some(global) =
                        resolve_global_path(editor.decls, editor.body, editor.body[inst].pointer(), &mut path)
                    && let Some(Initializer { body, init, .. }) = initializers[global].as_deref_mut()
                    && let Some(item) = path.into_iter().try_fold(init, get_item)
                    && let Init::Value(value) = *item
                    && selection.select_next()
                {
                    *item = Init::Zero;
                    let moved = copy_tree(body, value, editor.body, &mut insts);
                    editor.replace_instruction(inst, moved);
                }
                insts.push(inst);
            }
            editor.body[block].insts = insts;
        }
    });
    module.initializers = initializers;
}

/// Returns the global that `pointer` points into, and fills `path` with the index in each nested initialiser list.
fn resolve_global_path(decls: &Decls, body: &Body, pointer: Value, path: &mut Vec<usize>) -> Option<GlobalId> {
    let mut node = &body[pointer];
    loop {
        path.insert(
            0,
            match node.op {
                Op::Const(Constant::Global(global)) => return Some(global),
                Op::Element => body.bits(node.index())? as usize,
                Op::Field(field) => {
                    iter_named_fields(decls, decls[decls[field].class].ty).position(|other| other == field)?
                }
                _ => return None,
            },
        );
        node = &body[node.pointer()];
    }
}

fn get_item(init: &mut Init, index: usize) -> Option<&mut Init> {
    if let Init::List(items) = init { items.get_mut(index) } else { None }
}

/// Copies `value` and its operands from an initialiser, and adds the instructions among them to `insts`.
fn copy_tree(from: &Body, value: Value, to: &mut Body, insts: &mut Vec<Value>) -> Value {
    let args = from[value].args.iter().map(|&arg| copy_tree(from, arg, to, insts)).collect();
    let copy = to.nodes.push(Node { args, ..from[value] });
    if from.constant(value).is_none() {
        insts.push(copy);
    }
    copy
}

type ListEdit<'a> = dyn FnMut(&Decls, Type, &mut Vec<Init>) + 'a;

/// Calls `edit` with each initialiser list and its type, in postorder.
fn for_each_list(module: &mut Module, edit: &mut ListEdit) {
    fn visit(decls: &Decls, ty: Type, init: &mut Init, edit: &mut ListEdit) {
        let Init::List(items) = init else { return };
        for (item, ty) in items.iter_mut().zip(iter_item_types(decls, ty)) {
            visit(decls, ty, item, edit);
        }
        edit(decls, ty, items);
    }
    for (global, initializer) in module.initializers.iter_mut() {
        if let Some(initializer) = initializer {
            visit(&module.decls, module.decls[global].ty, &mut initializer.init, edit);
        }
    }
}

/// Iterates over the types of the items of a list that initialises a `ty`.
fn iter_item_types(decls: &Decls, ty: Type) -> impl Iterator<Item = Type> {
    let element = if let TypeKind::Array(_, element) = decls[ty] { Some(element) } else { None };
    iter_named_fields(decls, ty).map(|field| decls[field].ty).chain(element.into_iter().cycle())
}

fn iter_named_fields(decls: &Decls, ty: Type) -> impl Iterator<Item = FieldId> {
    let fields = decls.types.class(ty).into_iter().flat_map(|class| &decls[class].fields);
    fields.copied().filter(|&field| decls[field].name.is_some())
}
