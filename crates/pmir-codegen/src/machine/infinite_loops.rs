//! Prevents Cranelift from deleting a store that only a loop with no exit reads.
//!
//! Its dead-store elimination deletes a store when an overwriting store post-dominates it and nothing observes it.
//! Post-dominance ignores the paths that never leave the function, and a store with no alias region is not marked as
//! observed where such a path joins a loop's back edge. So in a function that has such a path, the stores that can be
//! post-dominated are made volatile. Those in the loop itself are unchanged.

use cranelift_codegen::Context;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::InstructionData;

/// If a block of `context.func` cannot reach an exit, makes the stores volatile in all blocks that can.
pub fn preserve_stores(context: &mut Context) {
    // The branch, the overwriting store and the loop are in three different blocks.
    if context.func.dfg.num_blocks() < 3 {
        return;
    }
    context.compute_cfg();
    let (cfg, function) = (&context.cfg, &mut context.func.stencil);
    let (layout, dfg) = (&function.layout, &mut function.dfg);
    let mut worklist: Vec<_> = layout.blocks().filter(|&block| cfg.succ_iter(block).next().is_none()).collect();
    let mut reaches_exit = EntitySet::new();
    reaches_exit.extend(worklist.iter().copied());
    while let Some(block) = worklist.pop() {
        for predecessor in cfg.pred_iter(block) {
            if reaches_exit.insert(predecessor.block) {
                worklist.push(predecessor.block);
            }
        }
    }
    if layout.blocks().all(|block| reaches_exit.contains(block)) {
        return;
    }
    for inst in reaches_exit.iter().flat_map(|block| layout.block_insts(block)) {
        if let InstructionData::Store { flags, .. } = &mut dfg.insts[inst] {
            let volatile = dfg.mem_flags[*flags].with_volatile(true);
            *flags = dfg.mem_flags.insert_unchecked(volatile);
        }
    }
}
