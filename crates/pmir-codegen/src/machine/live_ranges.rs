//! Bounds the total size of a large function's live ranges.
//!
//! The register allocator takes time and memory for each pair of a value and a block in which it is live. That is
//! quadratic where many values span many blocks, as the objects of a long cleanup chain do. This pass measures each
//! value's live range by walking the CFG backwards from its uses to its definition. A walk may visit a number of edges
//! proportional to the value's uses, and beyond that it consumes a budget proportional to the function's size. A value
//! whose walk does not finish is spilled: it is stored after its definition and loaded before each use in another
//! block, or rematerialised there if it is a constant. The allocator would have spilled nearly all such values itself.
//!
//! The pass runs after Cranelift's optimiser, whose GVN and LICM lengthen live ranges.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstBuilder, Opcode, StackSlot, StackSlotData, StackSlotKind, Value, ValueDef,
};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

/// Up to this product of blocks and values, no live ranges can make register allocation slow.
const MAX_UNCHECKED_PRODUCT: usize = 1 << 22;
/// The edges that the live range of a value may cover for each block that uses it, without consuming the budget.
const EDGES_PER_USE: usize = 16;
const BASE_BUDGET: usize = 1 << 18;
const BUDGET_PER_BLOCK: usize = 16;

/// How a use in another block obtains a spilled value.
#[derive(Clone, Copy)]
enum Reload {
    Rematerialise(Inst),
    Load(StackSlot),
}

/// Whether `function` is large enough to need [`spill_long_ranges`].
pub fn needs_spilling(function: &Function) -> bool {
    function.dfg.num_blocks() * function.dfg.num_values() > MAX_UNCHECKED_PRODUCT
}

/// Spills the values of `function` whose live ranges exceed the budget. The CFG does not change.
pub fn spill_long_ranges(function: &mut Function, cfg: &ControlFlowGraph) {
    function.dfg.resolve_all_aliases();
    let mut reloads = SecondaryMap::new();
    for value in find_long_ranges(function, cfg) {
        reloads[value] = Some(spill_value(function, value));
    }
    let mut cursor = FuncCursor::new(function);
    while let Some(block) = cursor.next_block() {
        while let Some(inst) = cursor.next_inst() {
            let mut operands: SmallVec<Value, 8> = cursor.func.dfg.inst_values(inst).collect();
            for operand in &mut operands {
                if let Some(reload) = reloads[*operand]
                    && get_defining_block(cursor.func, *operand) != block
                {
                    cursor.use_srcloc(inst);
                    *operand = insert_reload(&mut cursor, *operand, reload);
                }
            }
            cursor.func.dfg.overwrite_inst_values(inst, operands.into_iter());
        }
    }
}

fn get_defining_block(function: &Function, value: Value) -> Block {
    match function.dfg.value_def(value) {
        ValueDef::Param(block, _) => block,
        definition => function.layout.inst_block(definition.unwrap_inst()).expect("a used value is in the layout"),
    }
}

fn find_long_ranges(function: &Function, cfg: &ControlFlowGraph) -> Vec<Value> {
    let mut uses: Vec<(Value, Block)> = Vec::new();
    for block in function.layout.blocks() {
        let operands = function.layout.block_insts(block).flat_map(|inst| function.dfg.inst_values(inst));
        uses.extend(operands.filter(|&value| get_defining_block(function, value) != block).map(|value| (value, block)));
    }
    uses.sort_unstable();
    uses.dedup();

    let mut budget = BASE_BUDGET + BUDGET_PER_BLOCK * function.dfg.num_blocks();
    let mut last_visitor: SecondaryMap<Block, Option<Value>> = SecondaryMap::new();
    let mut long_ranges = Vec::new();
    for uses in uses.chunk_by(|a, b| a.0 == b.0) {
        let value = uses[0].0;
        let mut worklist: Vec<Block> = uses.iter().map(|&(_, block)| block).collect();
        for &block in worklist.iter().chain([&get_defining_block(function, value)]) {
            last_visitor[block] = Some(value);
        }
        let mut remaining_edges = budget + EDGES_PER_USE * uses.len();
        'walk: while let Some(block) = worklist.pop() {
            for predecessor in cfg.pred_iter(block) {
                if remaining_edges == 0 {
                    long_ranges.push(value);
                    break 'walk;
                }
                remaining_edges -= 1;
                if last_visitor[predecessor.block].replace(value) != Some(value) {
                    worklist.push(predecessor.block);
                }
            }
        }
        budget = budget.min(remaining_edges);
    }
    long_ranges
}

/// Stores `value` after its definition, unless it is a constant.
fn spill_value(function: &mut Function, value: Value) -> Reload {
    let mut cursor = FuncCursor::new(function);
    match cursor.func.dfg.value_def(value) {
        ValueDef::Param(block, _) => cursor.goto_first_insertion_point(block),
        definition => {
            let inst = definition.unwrap_inst();
            if let Opcode::Iconst | Opcode::F32const | Opcode::F64const | Opcode::StackAddr | Opcode::SymbolValue =
                cursor.func.dfg.insts[inst].opcode()
            {
                return Reload::Rematerialise(inst);
            }
            cursor.goto_after_inst(inst);
        }
    }
    let size = cursor.func.dfg.value_type(value).bytes();
    let data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, size.ilog2() as u8);
    let slot = cursor.func.create_sized_stack_slot(data);
    cursor.ins().stack_store(I64, value, slot, 0);
    Reload::Load(slot)
}

fn insert_reload(cursor: &mut FuncCursor, value: Value, reload: Reload) -> Value {
    match reload {
        Reload::Rematerialise(inst) => {
            let clone = cursor.func.dfg.clone_inst(inst);
            cursor.insert_inst(clone);
            cursor.func.dfg.first_result(clone)
        }
        Reload::Load(slot) => {
            let ty = cursor.func.dfg.value_type(value);
            cursor.ins().stack_load(I64, ty, slot, 0)
        }
    }
}

#[cfg(test)]
mod tests {
    use cranelift_codegen::settings::{self, Flags};
    use cranelift_codegen::verify_function;

    use super::*;

    /// A chain of blocks that each define a constant and another value, all of which the last block uses.
    fn build_chain(block_count: usize) -> Function {
        let mut function = Function::new();
        let mut cursor = FuncCursor::new(&mut function);
        let entry = cursor.func.dfg.make_block();
        cursor.insert_block(entry);
        let mut pairs = Vec::new();
        for index in 0..block_count {
            let constant = cursor.ins().iconst(I64, index as i64);
            pairs.push((constant, cursor.ins().ineg(constant)));
            let next = cursor.func.dfg.make_block();
            cursor.ins().jump(next, &[]);
            cursor.insert_block(next);
        }
        for (constant, negated) in pairs {
            cursor.ins().iadd(constant, negated);
        }
        cursor.ins().return_(&[]);
        function
    }

    #[test]
    fn ranges_within_the_budget_are_unchanged() {
        let mut function = build_chain(300);
        let (expected, cfg) = (function.clone(), ControlFlowGraph::with_function(&function));
        spill_long_ranges(&mut function, &cfg);
        assert_eq!(function, expected);
    }

    #[test]
    fn spilling_brings_the_ranges_within_the_budget() {
        let mut function = build_chain(2000);
        let cfg = ControlFlowGraph::with_function(&function);
        let long_range_count = find_long_ranges(&function, &cfg).len();
        assert!(long_range_count > 3000, "{long_range_count}");
        spill_long_ranges(&mut function, &cfg);
        verify_function(&function, &Flags::new(settings::builder())).unwrap();
        assert_eq!(find_long_ranges(&function, &cfg), []);
        // Every other value is a constant, which needs no stack slot.
        assert!(function.sized_stack_slots.len().abs_diff(long_range_count / 2) <= 1);
    }
}
