//! Finds the instructions of a loop that are guaranteed to execute once the loop is entered.
//!
//! Such an instruction may run in the preheader even if it can fault. The blocks are scanned in reverse postorder. An
//! instruction qualifies if its block dominates every latch and exiting block, and nothing earlier in the scan may trap,
//! fail to return, or loop forever.
//!
//! ```text
//! ^loop: %a = load %p       // guaranteed
//!        call @log(%a)      // guaranteed, but may not return
//!        %b = load %q       // not guaranteed
//! ```
//!
//! This is sound because every block that the first iteration can execute before a mandatory block precedes that block
//! in reverse postorder, or is part of a cycle whose entry does. The cost is linear in the size of the loop, times the
//! bounded height of its nest.

use pmir_abi::Abi;
use pmir_ir::*;

use super::{ControlFlow, LoopId, has_finite_trip_count, may_not_return};

/// An instruction of a loop.
#[derive(Clone, Copy)]
pub(crate) struct LoopInstruction {
    pub block: Block,
    pub inst: Value,
    /// Whether it is guaranteed to execute once the loop is entered.
    pub must_execute: bool,
}

/// The instructions of the loop, with its blocks in reverse postorder.
pub(crate) fn collect_loop_instructions(
    abi: Abi,
    body: &Body,
    flow: &ControlFlow,
    loop_id: LoopId,
) -> Vec<LoopInstruction> {
    let last_mandatory_block = flow.find_last_mandatory_block(body, loop_id);
    let mut makes_progress = true;
    let mut instructions = Vec::new();
    for &block in flow.loops[loop_id].blocks() {
        if makes_progress && block != flow.loops[loop_id].header() {
            makes_progress = !may_enter_infinite_cycle(abi, body, flow, block);
        }
        let is_mandatory = flow.dominators.dominates(block, last_mandatory_block);
        for &inst in &body[block].insts {
            instructions.push(LoopInstruction { block, inst, must_execute: makes_progress && is_mandatory });
            makes_progress &= !may_not_return(abi, body, inst);
        }
    }
    instructions
}

/// Whether `block` is the entry of a cycle that control may never leave. The whole cycle is examined here, since its
/// other blocks may come after its exit in reverse postorder.
fn may_enter_infinite_cycle(abi: Abi, body: &Body, flow: &ControlFlow, block: Block) -> bool {
    let is_irreducible = |from: &Predecessor| {
        flow.cfg.position(from.block) >= flow.cfg.position(block) && !flow.dominators.dominates(block, from.block)
    };
    if flow.cfg.predecessors(block).iter().any(is_irreducible) {
        return true;
    }
    let Some(inner_loop) = flow.loops.find_by_header(block) else { return false };
    let mut insts = flow.loops[inner_loop].blocks().iter().flat_map(|&block| &body[block].insts);
    !has_finite_trip_count(body, flow, inner_loop) || insts.any(|&inst| may_not_return(abi, body, inst))
}
