//! The cost model that every size heuristic uses. Its unit is one machine instruction.

use pmir_ir::*;

/// A call, and the saves and restores of registers around it. Each argument adds one.
const CALL_COST: u32 = 3;
/// The null check, and the call of `__dynamic_cast` with its four arguments.
const DYNAMIC_CAST_COST: u32 = 8;
/// Instructions without cost still take compile time, so a duplicated block may have this many per unit of its limit.
const MAX_INSTRUCTIONS_PER_COST_UNIT: usize = 4;

/// The estimated number of machine instructions that `inst` is lowered to.
pub(crate) fn estimate_cost(body: &Body, inst: Value) -> u32 {
    let node = &body[inst];
    match node.op {
        Op::Field(_) | Op::Bitcast | Op::Alloca(_) | Op::Built | Op::Launder | Op::Cold | Op::Readable => 0,
        Op::Jump | Op::Return | Op::Unreachable | Op::PtrMemWord | Op::PtrMemOffset => 0,
        // A constant offset is folded into an addressing mode.
        Op::Offset => body.bits(node.offset()).is_none().into(),
        Op::Index | Op::Element => body.bits(node.index()).is_none().into(),
        Op::Switch => node.args.len() as u32,
        Op::DynCast => DYNAMIC_CAST_COST,
        op if op.effect() == Effect::Calls => CALL_COST + node.args.len() as u32,
        _ => 1,
    }
}

/// Whether `block` costs at most `max_cost` and can be duplicated. A copy of an `alloca` would be another stack slot.
pub(crate) fn is_cheap_to_duplicate(body: &Body, block: Block, max_cost: u32) -> bool {
    let insts = &body[block].insts;
    insts.len() <= MAX_INSTRUCTIONS_PER_COST_UNIT * max_cost as usize
        && insts.iter().all(|&inst| !matches!(body[inst].op, Op::Alloca(_)))
        && insts.iter().map(|&inst| estimate_cost(body, inst)).sum::<u32>() <= max_cost
}
