//! Instruction combining, common subexpression elimination (CSE) and CFG simplification (the pass `simplify`).
//!
//! The pass visits the blocks in dominator-tree preorder. It folds each instruction, applies the identities of
//! [`algebra`], and looks the result up in a scoped hash table of the expressions in dominating blocks. On entry to a
//! block with one predecessor, it adds to the table what the incoming edge implies: the value of the branch condition,
//! a constant that an operand equals, or that a pointer is not null. CFG simplification follows each traversal.
//!
//! ```text
//!   %a = add %x, %y                         %a = add %x, %y
//!   branch (eq %n, 0), zero, other          branch (eq %n, 0), zero, other
//! zero:                              =>   zero:
//!   return (add (add %x, %y), %n)           return %a
//! ```
//!
//! # Soundness
//!
//! An entry is removed when the traversal leaves the subtree of its block, so every replacement dominates its uses, and
//! every fact was established on each path to them. Only expressions that read no memory are reused. One that may trap
//! is reused too, since the dominating instance would already have trapped.
//!
//! # Cost
//!
//! A traversal is linear in the size of the function. There are at most `simplify_max_iterations` of them.

mod algebra;
mod scoped_table;

use pmir_ir::*;

use self::scoped_table::{Key, ScopedTable};
use crate::analysis::{get_inverse_comparison, is_float};
use crate::context::{Changed, FunctionContext};
use crate::lower::folder::{FoldResult, Folder, Rules};
use crate::tuning::TUNING;
use crate::utils::simplify_cfg;

pub(crate) fn simplify_function(function: &mut FunctionContext) -> Changed {
    let mut changed = simplify_cfg(function).changed;
    for _ in 0..TUNING.simplify_max_iterations {
        let folded = combine_instructions(function);
        let simplified = simplify_cfg(function);
        changed |= folded.changed | simplified.changed;
        if !simplified.may_enable_folds && !folded.removed_edges {
            break;
        }
    }
    changed
}

/// Performs one traversal of the dominator tree.
fn combine_instructions(function: &mut FunctionContext) -> FoldResult {
    let cfg = function.cfg();
    let dominators = (cfg.order.len() > 1).then(|| function.dominators());
    let (context, body) = (function.context, &mut *function.body);
    let table = ScopedTable::with_capacity(body.nodes.len().min(256) / 2);
    let mut folder = Folder::new(context, body, table);
    for &block in dominators.as_ref().map_or(&cfg.order, |dominators| &dominators.preorder) {
        folder.rules.enter_scope(dominators.as_ref().map_or(0, |dominators| dominators.depth(block)));
        if let [predecessor] = cfg.predecessors(block) {
            assume_edge_taken(&mut folder, *predecessor);
        }
        folder.fold_block(block);
    }
    let mut result = folder.finish(&cfg, Vec::new());
    // Edges are swapped after the traversal, because `cfg` identifies an edge by its index.
    let mut has_swapped_edges = false;
    for block in body.blocks.keys() {
        has_swapped_edges |= canonicalize_negated_branch(body, block);
    }
    if has_swapped_edges || result.removed_edges {
        function.invalidate_analyses();
    }
    result.changed |= Changed::from(has_swapped_edges);
    result
}

impl Rules for ScopedTable {
    fn canonicalize_operand(folder: &mut Folder<Self>, value: Value) -> Value {
        folder.rules.canonicalize_value(folder.body, value)
    }

    fn try_fold(folder: &mut Folder<Self>, inst: Value) -> Option<Value> {
        if let Some(value) = algebra::simplify_instruction(folder, inst) {
            return Some(value);
        }
        let (abi, body) = (folder.context.abi, &*folder.body);
        let node = &body[inst];
        let is_reusable = match node.op {
            Op::Load | Op::Store | Op::Vptr | Op::VCall(_) => {
                // After a dereference, the pointer to the enclosing object is known not to be null.
                let mut object = if let Op::VCall(_) = node.op { node.receiver() } else { node.pointer() };
                while let Op::Field(_) = body[object].op {
                    object = body[object].pointer();
                }
                folder.rules.get_or_insert(Key::for_non_null(body, object), inst);
                false
            }
            // A cast to a virtual base and the binding of a virtual method both read the vtable.
            Op::Upcast => abi.compute_static_offset(body, inst).is_some(),
            Op::PtrMemRef => !abi.types.is_method_pointer(body[node.member()].ty),
            op => matches!(op.effect(), Effect::Pure | Effect::MayTrap),
        };
        if !is_reusable {
            return None;
        }
        folder.rules.get_or_insert(Key::for_expression(node.op, node.ty, &node.args), inst)
    }
}

/// Records what holds in a block whose only incoming edge is `predecessor`.
fn assume_edge_taken(folder: &mut Folder<ScopedTable>, predecessor: Predecessor) {
    let body = &*folder.body;
    let terminator = &body[body.last_inst(predecessor.block)];
    if terminator.op == Op::Branch {
        assume_condition(folder, terminator.condition(), predecessor.edge == 0, 0);
    } else if terminator.op == Op::Switch
        && let Some(&case) = terminator.cases().get(predecessor.edge)
    {
        folder.rules.insert_constant(body, terminator.selector(), case);
    }
}

/// Records that `condition` has the value `is_true`, and what that implies for its operands.
fn assume_condition(folder: &mut Folder<ScopedTable>, condition: Value, is_true: bool, depth: usize) {
    let outcome = folder.body.add_bits(is_true.into(), Type::BOOL);
    folder.rules.insert_constant(folder.body, condition, outcome);
    if depth > TUNING.simplify_max_condition_depth {
        return;
    }
    let node = folder.body[condition].clone();
    match (node.op, is_true) {
        (Op::Binary(BinaryOp::And), true) | (Op::Binary(BinaryOp::Or), false) => {
            assume_condition(folder, node.lhs(), is_true, depth + 1);
            assume_condition(folder, node.rhs(), is_true, depth + 1);
        }
        (Op::Unary(UnaryOp::Not), _) => assume_condition(folder, node.operand(), !is_true, depth + 1),
        (Op::Compare(comparison), _) => {
            let Some(inverse) = get_inverse_comparison(folder.body, condition) else { return };
            let inverse_outcome = folder.body.add_bits((!is_true).into(), Type::BOOL);
            folder.rules.insert(Key::for_expression(node.op, Type::BOOL, &node.args), outcome);
            folder.rules.insert(Key::for_expression(Op::Compare(inverse), Type::BOOL, &node.args), inverse_outcome);
            assume_comparison(folder, condition, if is_true { comparison } else { inverse });
        }
        _ => {}
    }
}

/// Records what follows if `relation` holds between the operands of `compare`, and the right operand is a constant.
fn assume_comparison(folder: &mut Folder<ScopedTable>, compare: Value, relation: Comparison) {
    let body = &*folder.body;
    let (lhs, rhs) = (body[compare].lhs(), body[compare].rhs());
    let Some(constant) = body.constant(rhs) else { return };
    let is_substitutable = match constant {
        // Equal floats may differ in the sign of zero.
        Constant::Bits(_) => !is_float(body, lhs),
        Constant::Null | Constant::Vtable(..) => true,
        // Pointers to virtual methods of different classes may have the same representation.
        Constant::PtrMem(PtrMemCst::Method(method, _)) => !folder.context.abi[method].is_virtual(),
        // Equal addresses may differ in provenance, and null method pointers in their adjustment.
        _ => false,
    };
    if relation == Comparison::Eq && is_substitutable {
        folder.rules.insert_constant(body, lhs, rhs);
    } else if relation == Comparison::Ne && constant == Constant::Null {
        folder.rules.insert(Key::for_non_null(body, lhs), compare);
    }
}

/// Rewrites `branch (not %c), a, b` as `branch %c, b, a`. Returns whether `block` changed.
fn canonicalize_negated_branch(body: &mut Body, block: Block) -> bool {
    let Some(&branch) = body[block].insts.last().filter(|&&inst| body[inst].op == Op::Branch) else { return false };
    let condition = &body[body[branch].condition()];
    if condition.op != Op::Unary(UnaryOp::Not) {
        return false;
    }
    let operand = condition.operand();
    body[branch].set_operand(OperandRole::Condition, operand);
    body[block].edges.swap(0, 1);
    true
}
