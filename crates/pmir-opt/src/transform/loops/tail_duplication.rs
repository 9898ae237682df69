//! Tail duplication of loop latches (the pass `latches`).
//!
//! If the arms of a dispatch in a loop all jump to a small latch, the pass gives each arm its own clone of the latch.
//! CFG simplification merges each clone into its arm, which saves one jump in each iteration.
//!
//! ```text
//! a:                                      a:
//!   jump latch((add %s, 1))                 %t = add %s, 1
//! latch(%t: i32):                   =>      branch %c, loop(%t), done(%t)
//!   branch %c, loop(%t), done(%t)
//! ```
//!
//! # Soundness
//!
//! Every path executes the same instructions as before. Values that are live out of the latch are demoted to variables,
//! and SSA form is then rebuilt.
//!
//! # Cost
//!
//! A latch costs at most `tail_duplication_max_cost`, and `tail_duplication_predecessor_counts` bounds its clones.

use cranelift_entity::EntitySet;
use pmir_ir::edit::{BlockCloner, SsaUpdater};
use pmir_ir::*;
use rustc_hash::FxHashSet;

use crate::analysis::is_cheap_to_duplicate;
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;
use crate::utils::simplify_cfg;

pub(crate) fn duplicate_latches(function: &mut FunctionContext) -> Changed {
    let Some(flow) = function.control_flow_if_cyclic() else { return Changed::No };
    let (context, body) = (function.context, &mut *function.body);
    let dispatch_loops: FxHashSet<_> =
        flow.loops.ids().filter(|&loop_id| flow.contains_dispatch(&context.abi, body, loop_id)).collect();
    let mut latches = EntitySet::new();
    let mut arms = Vec::new();
    for &block in &flow.cfg.order {
        let Some(loop_id) = flow.loops.innermost(block).filter(|loop_id| dispatch_loops.contains(loop_id)) else {
            continue;
        };
        let header = flow.loops[loop_id].header();
        let is_conditional_latch = block != header
            && body[body.last_inst(block)].op == Op::Branch
            && body[block].edges.iter().any(|edge| edge.target == header);
        if !is_conditional_latch {
            continue;
        }
        let predecessors = flow.cfg.predecessors(block).iter().map(|predecessor| predecessor.block);
        let hot_arms: Vec<_> =
            predecessors.filter(|&arm| body[arm].edges.len() == 1 && !is_cold_block(&context.abi, body, arm)).collect();
        if TUNING.tail_duplication_predecessor_counts.contains(&hot_arms.len())
            && is_cheap_to_duplicate(body, block, TUNING.tail_duplication_max_cost)
        {
            latches.insert(block);
            arms.extend(hot_arms);
        }
    }
    if arms.is_empty() {
        return Changed::No;
    }
    let ssa = SsaUpdater::demote_live_outs(body, &flow.cfg, |block| latches.contains(block).then_some(block));
    for arm in arms {
        let latch = body[arm].jump_edge().target;
        body[arm].jump_edge_mut().target = BlockCloner::clone_block(body, latch);
    }
    ssa.promote(body);
    function.invalidate_analyses();
    simplify_cfg(function);
    Changed::Yes
}
