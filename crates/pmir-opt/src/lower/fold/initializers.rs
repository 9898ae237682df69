//! Folds each value of an initialiser to a constant, or to a constant address and an offset.

use std::sync::atomic::{AtomicBool, Ordering};

use pmir_abi::Abi;
use pmir_ir::*;
use rayon::prelude::*;

use crate::context::{Changed, ModulePassContext};
use crate::lower::folder::{Folder, Rules};

pub(super) fn fold_initializers(pass_context: &mut ModulePassContext) -> Result<Changed, Vec<Diagnostic>> {
    let changed = AtomicBool::new(false);
    let mut initializers = std::mem::take(&mut pass_context.module.initializers);
    let (context, _) = pass_context.split();
    let mut defined: Vec<_> = initializers.values_mut().flatten().collect();
    let errors: Vec<_> = (defined.par_iter_mut().with_min_len(context.min_task_len))
        .flat_map_iter(|initializer| {
            let Initializer { body, init, span } = &mut ***initializer;
            let (cfg, mut roots, mut errors) = (Cfg::new(body), Vec::new(), Vec::new());
            let mut folder = Folder::new(&context, body, AddressRules);
            folder.fold_block(Body::ENTRY);
            init.for_each_value(&mut |value| {
                let value_span = folder.body[*value].span;
                let error_span = if value_span == Span::NONE { *span } else { value_span };
                *value = folder.resolve_operand(*value);
                if folder.body.constant(*value).is_none() {
                    roots.push(*value);
                }
                errors.extend(check_is_constant(context.abi, folder.body, *value, error_span).err());
            });
            changed.fetch_or(folder.finish(&cfg, roots).changed == Changed::Yes, Ordering::Relaxed);
            errors
        })
        .collect();
    pass_context.module.initializers = initializers;
    if errors.is_empty() { Ok(Changed::from(changed.into_inner())) } else { Err(errors) }
}

/// Canonicalises all arithmetic on a constant address to one `offset`.
struct AddressRules;

/// Splits a folded value into a constant and the byte offset that is added to it. An address may have been cast to a
/// 64-bit integer.
fn split_address(types: &Types, body: &Body, value: Value) -> Option<(Value, i64)> {
    let node = &body[value];
    match node.op {
        Op::Const(_) => Some((value, 0)),
        Op::Offset if body.constant(node.pointer()).is_some() => {
            Some((node.pointer(), body.bits(node.offset())? as i64))
        }
        Op::Bitcast if matches!(node.ty, Type::I64 | Type::U64) && types.pointee(body[node.operand()].ty).is_some() => {
            split_address(types, body, node.operand())
        }
        _ => None,
    }
}

impl Rules for AddressRules {
    fn try_fold(folder: &mut Folder<Self>, inst: Value) -> Option<Value> {
        let (abi, body) = (folder.context.abi, &*folder.body);
        let node @ &Node { op, ty, .. } = &body[inst];
        if split_address(&abi.types, body, inst).is_some() {
            return None;
        }
        let &operand = node.args.first()?;
        let (base, offset) = split_address(&abi.types, body, operand)?;
        let get_class = |value: Value| abi.types.pointee_class(body[value].ty);
        let (is_integer, is_pointer) = (matches!(ty, Type::I64 | Type::U64), abi.types.pointee(ty).is_some());
        if op == Op::Bitcast
            && is_pointer
            && let Some(bits) = body.bits(base)
        {
            let operands = [folder.body.add_constant(Constant::Null, ty), folder.body.add_bits(bits, Type::I64)];
            return folder.rewrite_in_place(inst, Op::Offset, &operands);
        }
        if abi.types.pointee(body[base].ty).is_none() || !(is_integer || is_pointer) {
            return None;
        }
        let addend = match op {
            Op::Bitcast | Op::Launder => 0,
            Op::Binary(BinaryOp::Add) => body.bits(node.rhs())? as i64,
            Op::Binary(BinaryOp::Sub) => (body.bits(node.rhs())? as i64).wrapping_neg(),
            // A global is a complete object, so even its virtual bases have known offsets.
            Op::Upcast if operand == base => abi.get_base_offset(get_class(operand)?, get_class(inst)?),
            _ => abi.compute_static_offset(body, inst)?.1,
        };
        let bytes = folder.body.add_bits(offset.wrapping_add(addend) as u64, Type::I64);
        if is_pointer {
            return folder.rewrite_in_place(inst, Op::Offset, &[base, bytes]);
        }
        let address = folder.emit(Op::Offset, Type::VOID_PTR, &[base, bytes]);
        folder.rewrite_in_place(inst, Op::Bitcast, &[address])
    }
}

/// Checks that the folded `value` can be emitted as data.
fn check_is_constant(abi: Abi, body: &Body, value: Value, span: Span) -> Result<(), Diagnostic> {
    match split_address(&abi.types, body, value).and_then(|(base, _)| body.constant(base)) {
        Some(Constant::PtrMem(pointer))
            if !abi.types.is_method_pointer(body[value].ty)
                && abi.get_ptrmem_offset(pointer) == Some(pmir_abi::NULL_FIELD_POINTER) =>
        {
            Err(Diagnostic::error(span, "a field pointer at offset -1 cannot be stored")
                .help("in memory, -1 means null"))
        }
        Some(Constant::Global(global)) if abi[global].attributes.thread_local => {
            Err(Diagnostic::error(span, "the address of a thread-local global is not a constant"))
        }
        Some(_) => Ok(()),
        None => Err(Diagnostic::error(span, "this does not fold to a constant or an address")
            .label(body[value].span, format!("this `{}` needs the program to run", body[value].op.mnemonic()))
            .help("compute it in a constructor or a `#[startup]` function")),
    }
}
