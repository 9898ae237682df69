//! If-conversion (the pass `select`).
//!
//! The pass finds each branch whose two arms jump to the same block, or both return. It moves the instructions of both
//! arms into the branching block, and replaces each pair of differing arguments with a `select`. Blocks are visited in
//! postorder, so nested branches collapse in one traversal.
//!
//! ```text
//!   branch %c, a, join(%x)            %y = add %x, 1
//! a:                            =>    jump join((select %c, %y, %x))
//!   jump join((add %x, 1))
//! ```
//!
//! # Soundness
//!
//! An arm's block has one predecessor and contains only speculatable instructions, which neither access memory nor
//! trap. Executing the arm that the branch would have skipped therefore has no observable effect.
//!
//! # Cost
//!
//! The pass is linear in the number of blocks. Both arms and their selects cost at most `if_conversion_max_cost`.

use std::mem::take;

use cranelift_entity::SecondaryMap;
use pmir_ir::*;

use crate::analysis::{ModuleContext, can_speculate, estimate_cost};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;

#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Block(Block),
    Return,
}

/// One side of a branch.
struct Arm {
    /// The block to speculate, or `None` if the edge leads directly to `destination`.
    block: Option<Block>,
    destination: Destination,
    /// The block arguments or the return value.
    args: Values,
    cost: u32,
}

pub(crate) fn convert_branches(function: &mut FunctionContext) -> Changed {
    if function.body.blocks.len() < 2 {
        return Changed::No;
    }
    let cfg = function.cfg();
    let (context, body) = (function.context, &mut *function.body);
    let mut predecessor_counts: SecondaryMap<Block, usize> = SecondaryMap::with_capacity(body.blocks.len());
    for &block in &cfg.order {
        predecessor_counts[block] = cfg.predecessors(block).len();
    }
    let mut changed = Changed::No;
    for &block in cfg.order.iter().rev() {
        if body[body.last_inst(block)].op != Op::Branch {
            continue;
        }
        // A speculated block is preferred, because converting it removes more control flow.
        let collect_arms = |edge: &Edge| {
            let has_one_predecessor = predecessor_counts[edge.target] == 1;
            let speculated = if has_one_predecessor { Arm::from_block(context, body, edge.target) } else { None };
            [speculated, Some(Arm::from_edge(edge))]
        };
        let (true_arms, false_arms) = (collect_arms(body[block].true_edge()), collect_arms(body[block].false_edge()));
        let convertible_pair = true_arms.iter().flatten().find_map(|true_arm| {
            let false_arm = false_arms.iter().flatten().find(|arm| can_convert(context, body, true_arm, arm))?;
            Some((true_arm, false_arm))
        });
        let Some((true_arm, false_arm)) = convertible_pair else { continue };
        if let Destination::Block(target) = true_arm.destination {
            predecessor_counts[target] -= 1;
        }
        convert_branch(body, block, true_arm, false_arm);
        changed = Changed::Yes;
    }
    changed
}

impl Arm {
    fn from_edge(edge: &Edge) -> Self {
        Self { block: None, destination: Destination::Block(edge.target), args: edge.args.clone(), cost: 0 }
    }

    /// Returns `None` unless `block` is cheap to speculate and ends in a `jump` or a `return`.
    fn from_block(context: &ModuleContext, body: &Body, block: Block) -> Option<Self> {
        let data = &body[block];
        let (&terminator, insts) = data.insts.split_last()?;
        if !data.params.is_empty() || insts.len() > 2 * TUNING.if_conversion_max_cost as usize {
            return None;
        }
        let mut cost = 0;
        for &inst in insts {
            let has_high_latency =
                matches!(body[inst].op, Op::Binary(BinaryOp::Div | BinaryOp::Rem) | Op::Unary(UnaryOp::Sqrt));
            if has_high_latency || !can_speculate(&context.abi, body, inst) {
                return None;
            }
            cost += estimate_cost(body, inst);
        }
        let (destination, args) = match body[terminator].op {
            Op::Jump => (Destination::Block(data.jump_edge().target), data.jump_edge().args.clone()),
            Op::Return => (Destination::Return, body[terminator].args.clone()),
            _ => return None,
        };
        Some(Self { block: Some(block), destination, args, cost })
    }
}

fn can_convert(context: &ModuleContext, body: &Body, true_arm: &Arm, false_arm: &Arm) -> bool {
    if true_arm.destination != false_arm.destination {
        return false;
    }
    let mut cost = true_arm.cost + false_arm.cost;
    for (&if_true, &if_false) in true_arm.args.iter().zip(&false_arm.args) {
        if if_true != if_false {
            cost += match context.abi[body[if_true].ty] {
                TypeKind::Scalar(scalar) if scalar.is_float() => TUNING.float_select_cost,
                TypeKind::Scalar(_) | TypeKind::Pointer(..) => TUNING.integer_select_cost,
                _ => return false,
            };
        }
    }
    cost <= TUNING.if_conversion_max_cost
}

fn convert_branch(body: &mut Body, block: Block, true_arm: &Arm, false_arm: &Arm) {
    let branch = body[block].insts.pop().expect("the block ends in a branch");
    let (condition, source_info) = (body[branch].condition(), body[branch].source_info());
    for arm_block in [true_arm.block, false_arm.block].into_iter().flatten() {
        let mut insts = take(&mut body[arm_block]).insts;
        insts.pop();
        body[block].insts.extend(insts);
    }
    let mut args = true_arm.args.clone();
    for (arg, &if_false) in args.iter_mut().zip(&false_arm.args) {
        if *arg != if_false {
            *arg = body.append(block, Op::Select, body[*arg].ty, &[condition, *arg, if_false], source_info);
        }
    }
    match true_arm.destination {
        Destination::Block(target) => body.terminate(block, Op::Jump, &[], [Edge { target, args }], source_info),
        Destination::Return => body.terminate(block, Op::Return, &args, [], source_info),
    }
}
