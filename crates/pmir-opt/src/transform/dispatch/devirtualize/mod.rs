//! Guarded devirtualisation and indirect call promotion (the pass `devirtualise`).
//!
//! The pass replaces a dispatch with guards that compare the vptr or the called pointer with its few possible values,
//! each followed by a direct call that `inline` then inlines. A direct call alone is no faster than a predicted
//! indirect call, so a target gets a guard only if it is a small leaf. [`loop_versioning`] first hoists guards out of
//! loops. [`virtual_calls`], [`indirect_calls`] and [`dynamic_casts`] then rewrite each remaining dispatch.
//!
//! ```text
//! %area = vcall Shape::area(%s)    =>      branch (eq (vptr %s), (vtable Square, 0)), square, other
//!                                        square:
//!                                          jump join((call Square::area(...)))
//!                                        other:
//!                                          cold
//!                                          jump join((vcall Shape::area(%s)))
//!                                        join(%area: f64):
//! ```
//!
//! # Soundness
//!
//! A vptr identifies the dynamic type and the subobject, and hence the overrider and the `this` adjustment. The
//! original dispatch remains as the fallback, unless the set of targets is known to be complete.
//!
//! # Cost
//!
//! A dispatch adds at most `devirtualization_max_hot_cost` if it probably executes many times, and otherwise
//! `devirtualization_max_default_cost`. A function grows by at most `devirtualization_base_budget` plus half its
//! instruction count. A dispatch in a cold block is not changed.

mod constant_sets;
mod dynamic_casts;
mod guards;
mod indirect_calls;
mod loop_versioning;
mod virtual_calls;

use cranelift_entity::EntitySet;
use pmir_ir::edit::{Emitter, RewriteResult, iter_instructions, rewrite_instructions};
use pmir_ir::*;

use self::dynamic_casts::NullChecks;
use crate::analysis::ModuleContext;
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;

/// The error is the reason that a dispatch stays indirect, as `--remarks` prints it.
type DevirtualizeResult<T> = Result<T, &'static str>;

struct Devirtualizer<'a> {
    context: &'a ModuleContext<'a>,
    /// The cost by which the function may still grow.
    budget: u32,
    /// Whether the current dispatch probably executes many times.
    is_hot: bool,
}

pub(crate) fn devirtualize_function(function: &mut FunctionContext) -> Changed {
    let (context, body) = (function.context, &*function.body);
    if !iter_instructions(body).any(|inst| is_dispatch(body[inst].op)) {
        return Changed::No;
    }
    let budget = TUNING.devirtualization_base_budget + iter_instructions(body).count() as u32 / 2;
    let mut devirtualizer = Devirtualizer { context, budget, is_hot: true };
    let versioned_loops = devirtualizer.version_loops(function);

    let is_frequently_called = context.is_frequently_called(function.id);
    let flow = function.control_flow_if_cyclic();
    let body = &mut *function.body;
    let mut cold_blocks = EntitySet::new();
    cold_blocks.extend(body.blocks.keys().filter(|&block| is_cold_block(&context.abi, body, block)));
    let mut null_checks = NullChecks::collect(body);
    let changed = rewrite_instructions(&context.abi, body, |emitter, inst| {
        let Node { op, span, .. } = emitter.body[inst];
        let block = emitter.original_block;
        if !is_dispatch(op) || cold_blocks.contains(block) {
            return RewriteResult::Keep;
        }
        let is_in_loop = flow.as_ref().is_some_and(|flow| flow.loops.innermost(block).is_some());
        devirtualizer.is_hot = is_frequently_called || is_in_loop;
        match devirtualizer.rewrite_dispatch(emitter, inst, &mut null_checks) {
            Ok(Some(result)) => RewriteResult::Replace(result),
            Ok(None) => RewriteResult::Remove,
            Err(reason) => {
                context.emit_remark(span, format!("`{}` stays indirect: {reason}", op.mnemonic()));
                RewriteResult::Keep
            }
        }
    });
    null_checks.rewrite_comparisons(body);
    Changed::from(changed) | versioned_loops
}

fn is_dispatch(op: Op) -> bool {
    matches!(op, Op::VCall(_) | Op::CallIndirect | Op::DynCast)
}

impl Devirtualizer<'_> {
    /// Emits the replacement of the dispatch `inst`, and returns its result if it has one.
    fn rewrite_dispatch(
        &mut self,
        emitter: &mut Emitter,
        inst: Value,
        null_checks: &mut NullChecks,
    ) -> DevirtualizeResult<Option<Value>> {
        let node = emitter.body[inst].clone();
        match node.op {
            Op::VCall(method) => self.promote_virtual_call(emitter, method, node.arguments(), node.ty),
            Op::CallIndirect => self.promote_indirect_call(emitter, inst),
            Op::DynCast => self.expand_dynamic_cast(emitter, inst, null_checks).map(Some),
            op => unreachable!("`{}` is not a dispatch", op.mnemonic()),
        }
    }

    /// Returns the cost of a guard and the inlined body of `function`, or `None` unless it is a small leaf.
    fn estimate_target_cost(&self, function: FuncId) -> Option<u32> {
        let inline_cost = self.context.get_inline_cost(function);
        let is_small_leaf = self.context.defined.contains(function)
            && inline_cost.can_inline
            && inline_cost.is_leaf
            && inline_cost.size <= TUNING.inline_hot_threshold
            && inline_cost.frame_size <= TUNING.devirtualization_max_frame_size;
        is_small_leaf.then(|| inline_cost.size + TUNING.devirtualization_guard_cost)
    }

    /// Subtracts `cost` from the budget, unless it exceeds the budget or the limit for the current dispatch.
    fn consume_budget(&mut self, cost: u32) -> DevirtualizeResult<()> {
        if self.is_hot && cost > TUNING.devirtualization_max_hot_cost {
            return Err("its targets are too large");
        }
        if !self.is_hot && cost > TUNING.devirtualization_max_default_cost {
            return Err("it does not run often enough for what its targets would add");
        }
        self.budget = self.budget.checked_sub(cost).ok_or("the function has grown enough")?;
        Ok(())
    }
}
