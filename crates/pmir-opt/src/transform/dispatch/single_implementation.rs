//! Devirtualisation by single implementation (the pass `direct`).
//!
//! A virtual call becomes a direct call if class hierarchy analysis finds the same overrider in every class that is
//! instantiated. The pass precedes inlining, so that a method with such a call can become a leaf, which `devirtualise`
//! requires of its targets.
//!
//! ```text
//! vcall Shape::area(%shape)    =>    call Square::area((offset %shape, 0 : *Square))
//! ```
//!
//! # Soundness
//!
//! The call is replaced only if the set of receivers is complete, so that no other module can add an overrider.
//!
//! # Cost
//!
//! Each call resolves its method in at most `max_subclass_count` classes.

use pmir_ir::edit::{RewriteResult, iter_instructions, rewrite_instructions};
use pmir_ir::*;

use crate::analysis::VirtualTargets;
use crate::context::{Changed, FunctionContext};

pub(crate) fn devirtualize_single_target_calls(function: &mut FunctionContext) -> Changed {
    let (context, body) = (function.context, &mut *function.body);
    if !iter_instructions(body).any(|inst| matches!(body[inst].op, Op::VCall(_))) {
        return Changed::No;
    }
    Changed::from(rewrite_instructions(&context.abi, body, |emitter, inst| {
        let Node { op: Op::VCall(method), ty, .. } = emitter.body[inst] else { return RewriteResult::Keep };
        let Some(target) = VirtualTargets::compute(context, method, ty).get_single_target() else {
            return RewriteResult::Keep;
        };
        let args = emitter.body[inst].args.clone();
        RewriteResult::Replace(target.emit_single_target_call(context, emitter, &args, ty))
    }))
}
