//! Function summaries, and the inference of function attributes from them.
//!
//! One scan of a body yields its [`FunctionSummary`], which does not depend on any other body and so is cached until
//! that body changes. [`infer_attributes`] starts each function from the side effects of its own instructions, and
//! propagates those of callees to their callers with a worklist:
//!
//! ```text
//! fn @get(%p)  { return (load %p) }           // neither writes nor throws
//! fn @set(%p)  { store %p, 1; return }        // writes
//! fn @both(%p) { call @set(%p); call @get(%p); call @both(%p); return }   // writes, but does not throw
//! ```
//!
//! The result is the least fixed point. That is sound for recursion, since every side effect is caused by an
//! instruction at the end of a finite chain of calls. Only exact definitions are trusted; any other callee may write
//! and throw. An attribute changes at most once, so inference is linear in the number of calls, apart
//! from one sort.

use cranelift_entity::SecondaryMap;
use pmir_ir::*;

use super::{ModuleContext, estimate_cost};
use crate::tuning::TUNING;

/// An upper bound on the side effects of a function. The default is that of an unknown function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InferredAttributes {
    /// Whether it may write memory that is visible to its caller.
    pub may_write: bool,
    /// Whether an exception may propagate to the end of its body, even if it is declared `noexcept`.
    pub may_throw: bool,
}

impl Default for InferredAttributes {
    fn default() -> Self {
        Self { may_write: true, may_throw: true }
    }
}

/// What inlining a function adds to its caller. The default is that of a declaration.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InlineCost {
    /// The estimated number of machine instructions.
    pub size: u32,
    /// The total size of the stack slots, in bytes.
    pub frame_size: u64,
    /// Whether all of its calls are in cold blocks.
    pub is_leaf: bool,
    pub can_inline: bool,
}

/// A direct call of a function that the module defines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DirectCall {
    pub callee: FuncId,
    /// Whether an exception from the callee would leave the caller without reaching a landing pad.
    propagates_exceptions: bool,
}

/// The input of attribute inference for one function.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct LocalEffects {
    /// The side effects of all instructions except `calls`.
    attributes: InferredAttributes,
    pub calls: Vec<DirectCall>,
    /// See [`ModuleContext::has_exact_definition`].
    pub is_exact: bool,
}

/// What the module analyses need to know about one body.
#[derive(Clone, Default)]
pub(crate) struct FunctionSummary {
    pub effects: LocalEffects,
    pub inline_cost: InlineCost,
    /// Whether it has a virtual call, an indirect call or a `dyncast`.
    pub has_dispatch: bool,
}

impl FunctionSummary {
    pub fn compute(context: &ModuleContext, function: FuncId, body: &Body) -> Self {
        let abi = context.abi;
        let can_inline = context.defined.contains(function)
            && !abi[function].attributes.noinline
            && !abi[function].attributes.cold
            && !abi.signature(function).variadic;
        let mut cost = InlineCost { size: 0, frame_size: 0, is_leaf: true, can_inline };
        let mut attributes = InferredAttributes { may_write: false, may_throw: false };
        let mut calls = Vec::new();
        let mut has_dispatch = false;
        let mut node_count = 0;
        for (block, data) in body.blocks.iter() {
            node_count += data.insts.len() + data.edges.iter().map(|edge| edge.args.len()).sum::<usize>();
            let mut has_call = false;
            for &inst in &data.insts {
                let op = body[inst].op;
                cost.size = cost.size.saturating_add(estimate_cost(body, inst));
                has_dispatch |= matches!(op, Op::VCall(_) | Op::CallIndirect | Op::DynCast);
                match op {
                    Op::Alloca(ty) => cost.frame_size = cost.frame_size.saturating_add(abi.size_of(ty)),
                    Op::Resume => attributes.may_throw = true,
                    Op::Store if is_stack_address(body, body[inst].pointer()) => {}
                    _ if op.effect() == Effect::Calls => {
                        has_call = true;
                        cost.can_inline &= !abi.may_return_twice(body, inst);
                        let is_caught = body.last_inst(block) == inst && body.unwind_edge(block).is_some();
                        let propagates_exceptions = !is_caught && edit::may_throw(&abi, op);
                        if let Op::Call(callee) = op
                            && context.defined.contains(callee)
                        {
                            calls.push(DirectCall { callee, propagates_exceptions });
                        } else {
                            attributes.may_write = true;
                            attributes.may_throw |= propagates_exceptions;
                        }
                    }
                    // `terminate` runs other code, but the caller never resumes to observe its writes.
                    Op::Terminate => {}
                    _ => attributes.may_write |= op.memory_effects().writes != Footprint::Nothing,
                }
            }
            if has_call && cost.is_leaf {
                cost.is_leaf = is_cold_block(&abi, body, block);
            }
        }
        // Instructions that generate no code still cost compile time. If they had no size, a chain of functions that
        // each call the next twice would double them at every level.
        let min_size = node_count / TUNING.inline_nodes_per_size_unit;
        cost.size = cost.size.max(min_size.try_into().unwrap_or(u32::MAX));
        let effects = LocalEffects { attributes, calls, is_exact: context.has_exact_definition(function) };
        Self { effects, inline_cost: cost, has_dispatch }
    }
}

/// Whether `pointer` is a field or an element of one of the function's stack slots.
fn is_stack_address(body: &Body, mut pointer: Value) -> bool {
    while let Op::Field(_) | Op::Element = body[pointer].op {
        pointer = body[pointer].pointer();
    }
    matches!(body[pointer].op, Op::Alloca(_))
}

/// Recomputes the entries of `attributes` for `functions`. The entries of all other functions are taken as given.
pub(crate) fn infer_attributes(
    functions: &[FuncId],
    summaries: &SecondaryMap<FuncId, FunctionSummary>,
    attributes: &mut SecondaryMap<FuncId, InferredAttributes>,
) {
    /// Adds the side effects of `call` to those of `caller`. Returns whether that has changed them.
    fn propagate(
        caller: FuncId,
        call: DirectCall,
        summaries: &SecondaryMap<FuncId, FunctionSummary>,
        attributes: &mut SecondaryMap<FuncId, InferredAttributes>,
    ) -> bool {
        let callee = if summaries[call.callee].effects.is_exact {
            attributes[call.callee]
        } else {
            InferredAttributes::default()
        };
        let old = attributes[caller];
        attributes[caller].may_write |= callee.may_write;
        attributes[caller].may_throw |= callee.may_throw && call.propagates_exceptions;
        attributes[caller] != old
    }

    for &function in functions {
        attributes[function] = summaries[function].effects.attributes;
    }
    let (mut edges, mut worklist) = (Vec::new(), Vec::new());
    for &caller in functions {
        for &call in &summaries[caller].effects.calls {
            if propagate(caller, call, summaries, attributes) {
                worklist.push(caller);
            }
        }
        // A function that already has every side effect cannot change again.
        if attributes[caller] != InferredAttributes::default() {
            edges.extend(summaries[caller].effects.calls.iter().map(|&call| (call, caller)));
        }
    }
    edges.sort_unstable_by_key(|(call, _)| call.callee);
    while let Some(callee) = worklist.pop() {
        let first_edge = edges.partition_point(|(call, _)| call.callee < callee);
        for &(call, caller) in edges[first_edge..].iter().take_while(|(call, _)| call.callee == callee) {
            if propagate(caller, call, summaries, attributes) {
                worklist.push(caller);
            }
        }
    }
}
