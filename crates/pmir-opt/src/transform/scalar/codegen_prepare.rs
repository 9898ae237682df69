//! Code generation preparation (the pass `branches`).
//!
//! The pass makes three changes that would hide information from other passes, so it runs last:
//!
//! 1. It removes the `readable` markers.
//! 2. It splits each branch on a comparison with a constant method pointer into one branch for each word. In a chain of
//!    such branches, a mismatch then costs one comparison instead of two.
//! 3. In loops, it inverts comparisons so that the likely successor is the false edge, which Cranelift lays out as the
//!    fallthrough.
//!
//! ```text
//! branch (eq %m, (ptrmem_cst C::f)), hit, miss   =>     branch (eq (ptrmem_word %m), <word of C::f>), second, miss
//!                                                     second:
//!                                                       branch (eq (ptrmem_offset %m), 0), hit, miss
//! ```
//!
//! # Soundness
//!
//! A method pointer equals a non-null constant exactly when both words are equal. A comparison is inverted only if it
//! has an exact inverse, which the orderings of floats do not.
//!
//! # Cost
//!
//! The pass is linear in the size of the function, and adds one block for each split branch.

use pmir_abi::Word;
use pmir_ir::edit::{Emitter, eliminate_dead_code, insert_before_last};
use pmir_ir::*;

use crate::analysis::{ControlFlow, ModuleContext, get_inverse_comparison};
use crate::context::{Changed, FunctionContext};

pub(crate) fn prepare_branches(function: &mut FunctionContext) -> Changed {
    let (context, body) = (function.context, &mut *function.body);
    if body.blocks.len() < 2 {
        return Changed::No;
    }
    let removed_markers = remove_readable_markers(body);
    let mut changed_branches = false;
    for block in body.blocks.keys() {
        changed_branches |= split_method_pointer_comparison(context, body, block);
    }
    if changed_branches {
        function.invalidate_analyses();
    }
    if let Some(flow) = function.control_flow_if_cyclic() {
        changed_branches |= choose_fallthrough_edges(function.body, &flow);
    }
    if changed_branches {
        eliminate_dead_code(function.body);
    }
    removed_markers | Changed::from(changed_branches)
}

fn remove_readable_markers(body: &mut Body) -> Changed {
    let mut changed = Changed::No;
    for block in body.blocks.values_mut() {
        let old_count = block.insts.len();
        block.insts.retain(|&inst| body.nodes[inst].op != Op::Readable);
        changed |= Changed::from(block.insts.len() != old_count);
    }
    changed
}

/// Returns whether the branch that ends `block` was split.
fn split_method_pointer_comparison(context: &ModuleContext, body: &mut Body, block: Block) -> bool {
    let Some(&branch) = body[block].insts.last().filter(|&&inst| body[inst].op == Op::Branch) else { return false };
    let condition = &body[body[branch].condition()];
    let Op::Compare(comparison) = condition.op else { return false };
    let Some(Constant::PtrMem(PtrMemCst::Method(method, adjustment))) = body.constant(condition.rhs()) else {
        return false;
    };
    let method_pointer = condition.lhs();
    let [expected_word, _] = context.abi.encode_method_pointer(method, adjustment);
    // On AArch64, a pointer to the first vtable slot has the same first word as null.
    if expected_word == Word::Int(0) {
        return false;
    }
    let (mut equal_edge, mut unequal_edge) = (body[block].true_edge().clone(), body[block].false_edge().clone());
    if comparison == Comparison::Ne {
        std::mem::swap(&mut equal_edge, &mut unequal_edge);
    }
    body[block].insts.pop();
    body[block].edges.clear();

    let mut emitter = Emitter::new(&context.abi, body, block);
    emitter.source_info = emitter.body[branch].source_info();
    let expected_word = match expected_word {
        Word::Int(word) => emitter.add_bits(word as u64, Type::U64),
        Word::Address(..) => {
            let address = emitter.add_function_address(method);
            emitter.emit_bitcast(address, Type::U64)
        }
    };
    let actual_word = emitter.emit(Op::PtrMemWord, Type::U64, &[method_pointer]);
    let adjustment_block = emitter.body.add_block(&[]);
    let is_equal = emitter.emit_compare(Comparison::Eq, actual_word, expected_word);
    emitter.emit_terminator(Op::Branch, &[is_equal], [Edge::new(adjustment_block, &[]), unequal_edge.clone()]);

    emitter.block = adjustment_block;
    let actual_adjustment = emitter.emit(Op::PtrMemOffset, Type::I64, &[method_pointer]);
    let expected_adjustment = emitter.add_bits(adjustment as u64, Type::I64);
    let is_equal = emitter.emit_compare(Comparison::Eq, actual_adjustment, expected_adjustment);
    emitter.emit_terminator(Op::Branch, &[is_equal], [equal_edge, unequal_edge]);
    true
}

/// Inverts each branch in a loop whose true edge is the likely one: it stays in the loop while the false edge exits, or
/// it confirms the adjustment of a method pointer. Returns whether any branch was inverted.
fn choose_fallthrough_edges(body: &mut Body, flow: &ControlFlow) -> bool {
    let mut changed = false;
    for &block in &flow.cfg.order {
        let branch = body.last_inst(block);
        let (Op::Branch, Some(loop_id)) = (body[branch].op, flow.loops.innermost(block)) else { continue };
        let condition = body[branch].condition();
        let Some(inverse) = get_inverse_comparison(body, condition) else { continue };
        let (true_target, false_target) = (body[block].true_edge().target, body[block].false_edge().target);
        let compares_adjustment = body[body[condition].lhs()].op == Op::PtrMemOffset;
        let exits_if_false = flow.loops.contains(loop_id, true_target)
            && !flow.loops.contains(loop_id, false_target)
            && true_target != flow.loops[loop_id].header();
        if exits_if_false || compares_adjustment {
            let inverted = body.nodes.push(Node { op: Op::Compare(inverse), ..body[condition].clone() });
            insert_before_last(body, block, inverted);
            body[branch].set_operand(OperandRole::Condition, inverted);
            body[block].edges.swap(0, 1);
            changed = true;
        }
    }
    changed
}
