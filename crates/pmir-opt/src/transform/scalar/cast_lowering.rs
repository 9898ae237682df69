//! Null-check elimination for base casts (the pass `casts`), and lowering of casts to virtual bases (the pass
//! `virtual-bases`).
//!
//! `upcast` and `downcast` map null to null, which costs a comparison. A backward traversal finds the casts whose
//! result is guaranteed to be dereferenced, and those whose nullness no user can observe. If its offset is static, such
//! a cast becomes an `offset`. `virtual-bases` also expands a cast to a virtual base into its vtable loads, which CSE
//! and LICM can then optimise. It runs after devirtualisation, which can resolve the unexpanded cast.
//!
//! ```text
//! %b = upcast %d : *Second            %b = offset %d, 8 : *Second
//! load (field %b, Second::x)    =>    load (field %b, Second::x)
//! ```
//!
//! # Soundness
//!
//! Dereferencing null is undefined, so a result that is only ever dereferenced may have any value if the operand is
//! null. The vtable loads would fault on null, so they need more: the operand is known to be non-null, or a dereference
//! follows in the same block with no instruction in between that may not return.
//!
//! # Cost
//!
//! The analysis and the rewrite are each linear in the size of the function.

use cranelift_entity::EntitySet;
use pmir_abi::{Abi, BaseCast};
use pmir_ir::edit::{Emitter, RewriteResult, iter_instructions, rewrite_instructions};
use pmir_ir::*;

use crate::analysis::{is_non_null, may_not_return};
use crate::context::{Changed, FunctionContext};

/// Lowers only the casts that have a static offset.
pub(crate) fn lower_static_casts(function: &mut FunctionContext) -> Changed {
    let abi = function.context.abi;
    lower_casts(function, |body, inst| is_base_cast(body, inst) && abi.compute_static_offset(body, inst).is_some())
}

/// Lowers casts to virtual bases as well.
pub(crate) fn lower_virtual_base_casts(function: &mut FunctionContext) -> Changed {
    lower_casts(function, is_base_cast)
}

fn is_base_cast(body: &Body, inst: Value) -> bool {
    matches!(body[inst].op, Op::Upcast | Op::Downcast)
}

fn lower_casts(function: &mut FunctionContext, is_candidate: impl Fn(&Body, Value) -> bool) -> Changed {
    let (abi, body) = (function.context.abi, &*function.body);
    if !iter_instructions(body).any(|inst| is_candidate(body, inst)) {
        return Changed::No;
    }
    let uses = PointerUses::compute(abi, body, &function.cfg());
    Changed::from(rewrite_instructions(&abi, function.body, |emitter, inst| {
        if !is_candidate(emitter.body, inst) {
            return RewriteResult::Keep;
        }
        lower_cast(abi, emitter, &uses, inst).map_or(RewriteResult::Keep, RewriteResult::Replace)
    }))
}

/// Returns the replacement of `cast`, or `None` if its null check is needed.
fn lower_cast(abi: Abi, emitter: &mut Emitter, uses: &PointerUses, cast: Value) -> Option<Value> {
    let (ty, pointer) = (emitter.body[cast].ty, emitter.body[cast].pointer());
    let is_dereferenced = uses.always_dereferenced.contains(cast);
    if let Some((_, offset)) = abi.compute_static_offset(emitter.body, cast) {
        if uses.null_observable.contains(cast) && !is_dereferenced {
            return None;
        }
        return Some(emitter.emit_offset(pointer, offset, ty));
    }
    if !is_dereferenced && !is_non_null(emitter.body, pointer) {
        return None;
    }
    let derived = abi.types.pointee_class(emitter.body[pointer].ty)?;
    let BaseCast { virtual_adjustment: virtual_step, offset } =
        abi.compute_upcast(derived, abi.types.pointee_class(ty)?);
    let vtable_slot = virtual_step?.vbase_offset_offset;
    let vptr = emitter.emit(Op::Vptr, Type::VOID_PTR, &[pointer]);
    let virtual_base_offset = emitter.emit_load(vptr, vtable_slot, Type::I64);
    let virtual_base = emitter.emit(Op::Offset, ty, &[pointer, virtual_base_offset]);
    Some(emitter.emit_offset(virtual_base, offset, ty))
}

struct PointerUses {
    /// The values with a use whose behaviour is defined for null.
    null_observable: EntitySet<Value>,
    /// The instructions whose result is dereferenced whenever they execute.
    always_dereferenced: EntitySet<Value>,
}

impl PointerUses {
    /// Visits the instructions in postorder, so that every use of a value precedes its definition.
    fn compute(abi: Abi, body: &Body, cfg: &Cfg) -> Self {
        let mut uses = Self { null_observable: EntitySet::new(), always_dereferenced: EntitySet::new() };
        // The pointers that are certain to be dereferenced after the current instruction. The list allows the set to be
        // cleared in time proportional to its population.
        let mut anticipated = EntitySet::new();
        let mut anticipated_list = Vec::new();
        for &block in cfg.order.iter().rev() {
            uses.null_observable.extend(body[block].edges.iter().flat_map(|edge| edge.args.iter().copied()));
            for &inst in body[block].insts.iter().rev() {
                let node = &body[inst];
                let is_terminator = inst == body.last_inst(block);
                let is_dereferenced = !is_terminator && anticipated.contains(inst);
                if is_dereferenced {
                    uses.always_dereferenced.insert(inst);
                }
                if is_terminator || may_not_return(abi, body, inst) {
                    for pointer in anticipated_list.drain(..) {
                        anticipated.remove(pointer);
                    }
                }
                let is_access = matches!(
                    node.op,
                    Op::Load | Op::Store | Op::LoadBits(_) | Op::StoreBits(_) | Op::VCall(_) | Op::Vptr
                );
                let is_projection = matches!(node.op, Op::Field(_) | Op::Element | Op::Upcast | Op::Downcast);
                if is_access || (is_projection && is_dereferenced) {
                    let pointer = if let Op::VCall(_) = node.op { node.receiver() } else { node.pointer() };
                    anticipated.insert(pointer);
                    anticipated_list.push(pointer);
                }
                // A cast to a virtual base loads through its operand unless that is null.
                let checks_null =
                    node.op == Op::Upcast && abi.compute_static_offset(body, inst).is_none() && !is_dereferenced;
                let hides_null = is_access || (is_projection && !checks_null && !uses.null_observable.contains(inst));
                // The pointer is the first operand.
                uses.null_observable.extend(node.args.iter().copied().skip(usize::from(hides_null)));
            }
        }
        uses
    }
}
