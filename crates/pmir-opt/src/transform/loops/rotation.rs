//! Loop rotation (the pass `rotate`).
//!
//! The pass turns a `while` loop into a guarded `do`-`while` loop. It clones the header, which contains the exit test,
//! and redirects the loop's entry edges to the clone. The original header becomes the latch. Each iteration then takes
//! one branch, and the body is guaranteed to execute once the loop is entered, which lets LICM hoist its loads.
//!
//! ```text
//!   jump test(0)                              branch (lt 0, %n), body(0), done
//! test(%i: i32):                            body(%i: i32):
//!   branch (lt %i, %n), body, done    =>      %next = add %i, 1
//! body:                                       branch (lt %next, %n), body(%next), done
//!   jump test((add %i, 1))
//! ```
//!
//! # Soundness
//!
//! Every path executes the same instructions as before. Values that are live out of the header are demoted to
//! variables, and SSA form is then rebuilt.
//!
//! # Cost
//!
//! The pass is linear, and each loop grows by at most `rotation_max_header_cost`.

use cranelift_entity::EntitySet;
use pmir_ir::edit::{BlockCloner, SsaUpdater};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::analysis::{ControlFlow, LoopId, is_cheap_to_duplicate};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;

pub(crate) fn rotate_loops(function: &mut FunctionContext) -> Changed {
    let Some(flow) = function.control_flow_if_cyclic() else { return Changed::No };
    let body = &mut *function.body;
    let mut headers = EntitySet::new();
    for loop_id in flow.loops.ids() {
        if should_rotate(body, &flow, loop_id) {
            headers.insert(flow.loops[loop_id].header());
        }
    }
    if headers.is_empty() {
        return Changed::No;
    }
    let ssa = SsaUpdater::demote_live_outs(body, &flow.cfg, |block| headers.contains(block).then_some(block));
    // Outer loops come first. If one header branches directly to another, its clone must enter the other's clone.
    let mut clones = FxHashMap::default();
    for &header in flow.cfg.order.iter().filter(|&&block| headers.contains(block)) {
        let clone = BlockCloner::clone_block(body, header);
        clones.insert(header, clone);
        for entry in flow.entry_edges(header) {
            body[entry.block].edges[entry.edge].target = clone;
            if let Some(&predecessor_clone) = clones.get(&entry.block) {
                body[predecessor_clone].edges[entry.edge].target = clone;
            }
        }
    }
    ssa.promote(body);
    Changed::Yes
}

/// Whether the header is a cheap exit test, and some latch is not an exit test already.
fn should_rotate(body: &Body, flow: &ControlFlow, loop_id: LoopId) -> bool {
    let header = flow.loops[loop_id].header();
    let count_exits =
        |block: Block| body[block].edges.iter().filter(|edge| !flow.loops.contains(loop_id, edge.target)).count();
    if body[body.last_inst(header)].op != Op::Branch || count_exits(header) != 1 {
        return false;
    }
    let mut has_non_exiting_latch = false;
    for &Predecessor { block, .. } in flow.cfg.predecessors(header) {
        if block == header {
            return false;
        }
        if flow.dominators.dominates(header, block) {
            has_non_exiting_latch |= flow.loops.innermost(block) != Some(loop_id) || count_exits(block) == 0;
        }
    }
    has_non_exiting_latch && is_cheap_to_duplicate(body, header, TUNING.rotation_max_header_cost)
}
