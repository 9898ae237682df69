//! Proves that a loop exits. An infinite loop is defined behaviour, so no pass may assume that without a proof.
//!
//! Integers wrap, so an induction variable with an odd constant step takes every value of its type. If each iteration
//! compares it with a loop-invariant bound, and exits when the two are equal, the trip count is finite:
//!
//! ```text
//! ^loop(%i: u32): %next = add %i, 1; branch (lt %next, %n), ^loop(%next), ^exit      // finite
//! ^loop(%i: u32): %next = add %i, 2; branch (ne %next, %n), ^loop(%next), ^exit      // may skip %n
//! ```
//!
//! A query is linear in the size of the loop.

use pmir_ir::*;

use super::{ControlFlow, LoopId};

/// Whether the back edges of loop `loop_id` are taken finitely often. Its inner loops and calls are not examined.
pub(crate) fn has_finite_trip_count(body: &Body, flow: &ControlFlow, loop_id: LoopId) -> bool {
    let (header, blocks) = (flow.loops[loop_id].header(), flow.loops[loop_id].blocks());
    let predecessors = flow.cfg.predecessors(header).iter().copied();
    let latches: Vec<_> = predecessors.filter(|from| flow.dominators.dominates(header, from.block)).collect();
    let Some(last_common) =
        latches.iter().map(|latch| latch.block).reduce(|a, b| flow.dominators.nearest_common_dominator(a, b))
    else {
        return false;
    };
    let is_invariant = |value: Value| {
        body.constant(value).is_some()
            || blocks.iter().all(|&block| !body[block].params.contains(&value) && !body[block].insts.contains(&value))
    };
    // The tests at the top and at the bottom of the loop, which run in every iteration.
    [header, last_common].into_iter().filter_map(|block| get_exit_on_equality(body, flow, loop_id, block)).any(
        |[left, right]| {
            is_induction_variable(body, header, &latches, left) && is_invariant(right)
                || is_induction_variable(body, header, &latches, right) && is_invariant(left)
        },
    )
}

/// The operands of the comparison that ends `block`, if control leaves loop `loop_id` when they are equal.
fn get_exit_on_equality(body: &Body, flow: &ControlFlow, loop_id: LoopId, block: Block) -> Option<[Value; 2]> {
    let terminator = &body[body.last_inst(block)];
    if terminator.op != Op::Branch {
        return None;
    }
    let compare = &body[terminator.condition()];
    let Op::Compare(comparison) = compare.op else { return None };
    let edge_if_equal = match comparison {
        Comparison::Eq | Comparison::Le | Comparison::Ge => body[block].true_edge(),
        Comparison::Ne | Comparison::Lt | Comparison::Gt => body[block].false_edge(),
    };
    (!flow.loops.contains(loop_id, edge_if_equal.target)).then(|| [compare.lhs(), compare.rhs()])
}

/// Whether `value` is a parameter of `header` plus a constant, and every latch adds the same odd step to the parameter.
fn is_induction_variable(body: &Body, header: Block, latches: &[Predecessor], value: Value) -> bool {
    let (param, _) = split_addend(body, value);
    let Some(param_index) = body[header].params.iter().position(|&other| other == param) else { return false };
    let get_next = |latch: &Predecessor| split_addend(body, body[latch.block].edges[latch.edge].args[param_index]);
    let (base, step) = get_next(&latches[0]);
    base == param && step % 2 == 1 && latches.iter().all(|latch| get_next(latch) == (base, step))
}

/// `value` as another value plus an integer constant, which is 0 if `value` is not such a sum.
fn split_addend(body: &Body, value: Value) -> (Value, u64) {
    let node = &body[value];
    if node.op == Op::Binary(BinaryOp::Add)
        && node.ty.scalar().is_some_and(Scalar::is_integer)
        && let Some(addend) = body.bits(node.rhs())
    {
        return (node.lhs(), addend);
    }
    (value, 0)
}
