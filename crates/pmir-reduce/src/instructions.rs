//! Reductions that delete or simplify individual instructions.

use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::Selection;
use crate::editor::{BodyEditor, for_each_body};

/// Replaces an instruction by the constant `number`.
pub(crate) fn drop_instructions(module: &mut Module, selection: &mut Selection, number: u8) {
    for_each_body(module, |editor| {
        for inst in editor.collect_instructions() {
            let ty = editor.body[inst].ty;
            if (number == 0 || ty.scalar().is_some()) && selection.select_next() {
                let constant = editor.add_small_constant(ty, number);
                editor.replace_instruction(inst, constant);
            }
        }
    });
}

/// Replaces an instruction by its operand at `index`, if their types are compatible.
pub(crate) fn forward_operand(module: &mut Module, selection: &mut Selection, index: usize) {
    for_each_body(module, |editor| {
        for inst in editor.collect_instructions() {
            if let Some(&arg) = editor.body[inst].args.get(index)
                && editor.decls.types.are_compatible(editor.body[arg].ty, editor.body[inst].ty)
                && selection.select_next()
            {
                editor.replace_instruction(inst, arg);
            }
        }
    });
}

/// Replaces an instruction by the previous value of its type in the block, which is often the value that a `load`
/// reads.
pub(crate) fn reuse_values(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        for block in editor.blocks.clone() {
            let BlockData { params, insts, .. } = editor.body[block].clone();
            let get_erased_type = |editor: &BodyEditor, value: Value| editor.decls.types.erased(editor.body[value].ty);
            let mut latest_by_type: FxHashMap<Type, Value> =
                params.into_iter().map(|param| (get_erased_type(editor, param), param)).collect();
            for inst in insts {
                if editor.body[inst].ty != Type::VOID
                    && let Some(earlier) = latest_by_type.insert(get_erased_type(editor, inst), inst)
                    && selection.select_next()
                {
                    editor.replace_instruction(inst, earlier);
                }
            }
        }
    });
}

/// Replaces a `load` by the value that was last stored through the same pointer.
pub(crate) fn forward_stores(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        let mut stored = FxHashMap::default();
        for inst in editor.collect_instructions() {
            match (editor.body[inst].op, &editor.body[inst].args[..]) {
                (Op::Store, &[pointer, value]) => _ = stored.insert(pointer, value),
                (Op::Load, [pointer]) if stored.contains_key(pointer) && selection.select_next() => {
                    editor.replace_instruction(inst, stored[pointer])
                }
                _ => {}
            }
        }
    });
}

/// Replaces an instruction that returns a member pointer by `&C::m`, for the first member of a suitable type.
pub(crate) fn replace_member_pointers(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        for inst in editor.collect_instructions() {
            let (decls, ty) = (editor.decls, editor.body[inst].ty);
            let TypeKind::PtrMem(class, ..) = decls[ty] else { continue };
            let fields = decls[class].fields.iter().map(|&field| PtrMemCst::OwnField(field));
            let methods = decls[class].functions.iter().map(|&method| PtrMemCst::Method(method, 0));
            let is_valid = |&constant: &Constant| typing::check_constant(decls, constant, ty, Span::NONE).is_ok();
            if let Some(constant) = fields.chain(methods).map(Constant::PtrMem).find(is_valid)
                && selection.select_next()
            {
                let constant = editor.body.add_constant(constant, ty);
                editor.replace_instruction(inst, constant);
            }
        }
    });
}

/// Replaces an instruction that returns a pointer by an `alloca`, which has no operands.
pub(crate) fn replace_pointers_with_allocas(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        let block_ends: Vec<Value> = editor.blocks.iter().map(|&block| editor.body.last_inst(block)).collect();
        for inst in editor.collect_instructions() {
            let node = &mut editor.body[inst];
            if let Some(object) = editor.decls.types.pointee(node.ty)
                && !matches!(node.op, Op::Alloca(_))
                && editor.decls.check_type(object, TypeUse::Object, node.span).is_ok()
                && !(node.op.may_unwind() && block_ends.contains(&inst))
                && selection.select_next()
            {
                (node.op, node.args) = (Op::Alloca(object), Values::new());
            }
        }
    });
}
