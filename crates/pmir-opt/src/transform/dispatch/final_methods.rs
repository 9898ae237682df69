//! Devirtualisation by `final` (the pass `final`).
//!
//! A virtual call becomes a direct call if its method is `final`, or if its receiver is a pointer to a `final` class or
//! is derived from one by casts and offsets.
//!
//! ```text
//! vcall Shape::area((upcast %square : *Shape))    =>    call Square::area(%square)
//! ```
//!
//! # Soundness
//!
//! A `final` method has no overrider, and a `final` class is the dynamic type of its objects, except while a base is
//! constructed or destroyed. The class is therefore ignored in a function that sets vptrs. The pass must also precede
//! inlining, after which the `this` of a base constructor appears as a cast of the derived object.
//!
//! # Cost
//!
//! The pass is linear, since it follows at most `max_cast_lookup_depth` casts from each receiver.

use pmir_abi::{Abi, VtableId};
use pmir_ir::edit::{RewriteResult, iter_instructions, rewrite_instructions};
use pmir_ir::*;

use crate::analysis::{KnownVptr, compute_cast_offset, resolve_final_call};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;

pub(crate) fn devirtualize_final_calls(function: &mut FunctionContext) -> Changed {
    let (context, body) = (function.context, &mut *function.body);
    if !iter_instructions(body).any(|inst| matches!(body[inst].op, Op::VCall(_))) {
        return Changed::No;
    }
    let abi = context.abi;
    let sets_vptrs = iter_instructions(body).any(|inst| body[inst].op == Op::SetVptrs);
    Changed::from(rewrite_instructions(&abi, body, |emitter, inst| {
        let Op::VCall(method) = emitter.body[inst].op else { return RewriteResult::Keep };
        let call = emitter.body[inst].clone();
        let vptr = if sets_vptrs { None } else { compute_final_vptr(abi, emitter.body, call.receiver()) };
        let Some(target) = resolve_final_call(context, vptr, method, call.ty) else { return RewriteResult::Keep };
        context.emit_remark(
            call.span,
            format!("a direct call of `{}`: it or its class is final", abi.function_name(target.function)),
        );
        RewriteResult::Replace(target.emit_call(emitter, call.receiver(), &call.arguments()[1..], call.ty))
    }))
}

/// Returns the vptr of the subobject at `pointer`, if `pointer` is derived from a pointer to a `final` class.
fn compute_final_vptr(abi: Abi, body: &Body, mut pointer: Value) -> Option<KnownVptr> {
    let mut casts = Vec::new();
    loop {
        let class = abi.types.pointee_class(body[pointer].ty)?;
        if abi[class].attributes.is_final && abi[class].facts.dynamic {
            let mut vptr = KnownVptr::new(abi, VtableId::Complete(class), 0)?;
            for cast in casts.into_iter().rev() {
                vptr = vptr.offset_by(abi, compute_cast_offset(abi, body, vptr, cast)?)?;
            }
            return Some(vptr);
        }
        if !matches!(body[pointer].op, Op::Upcast | Op::Offset) || casts.len() == TUNING.max_cast_lookup_depth {
            return None;
        }
        casts.push(pointer);
        pointer = body[pointer].pointer();
    }
}
