//! Jump threading (the pass `thread`) and DFA jump threading (the pass `states`).
//!
//! For each edge with constant arguments, the pass evaluates the following blocks with those constants, in search of a
//! `branch` or `switch` whose operand becomes constant. It clones the path up to the last such terminator, replaces
//! those terminators with jumps, and redirects the edge to the clone. Edges with the same target and the same constants
//! share one clone.
//!
//! ```text
//! a:                                a:
//!   jump test(true)                   jump yes
//! test(%found: bool):         =>    test(%found: bool):
//!   branch %found, yes, no            branch %found, yes, no
//! ```
//!
//! `thread` never clones a loop header, because that makes the loop irreducible, and the loop passes then ignore it.
//! `states` runs after those passes. It may cross a header, and pass through branches that remain conditional, if that
//! resolves a `switch` or a comparison of method pointers. Each state of a state machine then jumps to the next state.
//!
//! # Soundness
//!
//! A clone executes the same instructions as the original path, and a terminator is replaced only with the edge that
//! it would take. Values that are live out of a cloned block are demoted to variables, and SSA form is then rebuilt.
//!
//! # Cost
//!
//! A path has at most `threading_max_path_length` blocks and costs about `threading_max_path_cost` at most. The search
//! forks at no more than `threading_max_unresolved_branch_count` branches, so the work for one edge is bounded by a constant.
//! A function grows by at most `threading_base_budget` plus a quarter of its node count.

use cranelift_entity::EntitySet;
use pmir_ir::edit::{BlockCloner, SsaUpdater, replace_terminator_with_jump};
use pmir_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{ControlFlow, ModuleContext, estimate_cost, is_cheap_to_duplicate};
use crate::context::{Changed, FunctionContext};
use crate::lower::folder::{evaluate_constant, find_taken_edge};
use crate::tuning::TUNING;

pub(crate) fn thread_within_iterations(function: &mut FunctionContext) -> Changed {
    thread_jumps(function, Scope::WithinIteration)
}

pub(crate) fn thread_across_iterations(function: &mut FunctionContext) -> Changed {
    thread_jumps(function, Scope::AcrossIterations)
}

/// Whether a path may contain a loop header.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    WithinIteration,
    AcrossIterations,
}

/// A block of a path, and the edge through which the path leaves it.
#[derive(Clone, Copy)]
struct PathStep {
    block: Block,
    edge_index: usize,
    /// Whether the operand of the terminator is constant on this path.
    is_resolved: bool,
}

/// An edge to redirect to the clone of a path.
struct ThreadingOpportunity {
    block: Block,
    edge_index: usize,
    path_index: usize,
}

fn thread_jumps(function: &mut FunctionContext, scope: Scope) -> Changed {
    let (context, body) = (function.context, &*function.body);
    if !body.blocks.values().flat_map(|block| &block.edges).any(|edge| has_constant_argument(body, edge)) {
        return Changed::No;
    }
    if scope == Scope::AcrossIterations && !function.has_cycle() {
        return Changed::No;
    }
    let flow = function.control_flow();
    let finder = PathFinder { context, body, flow: &flow, scope };
    let mut budget = TUNING.threading_base_budget + body.nodes.len() as u32 / 4;
    let mut paths = Vec::new();
    let mut opportunities = Vec::new();
    let mut path_cache = FxHashMap::default();
    for &block in &flow.cfg.order {
        for (edge_index, edge) in body[block].edges.iter().enumerate() {
            if !has_constant_argument(body, edge) {
                continue;
            }
            let constants: Vec<_> = edge.args.iter().map(|&arg| body.constant(arg)).collect();
            let path_index = *path_cache.entry((edge.target, constants)).or_insert_with(|| {
                let path = finder.find_path(edge)?;
                let insts = path.iter().flat_map(|step| &body[step.block].insts);
                budget = budget.checked_sub(insts.map(|&inst| estimate_cost(body, inst)).sum())?;
                paths.push(path);
                Some(paths.len() - 1)
            });
            if let Some(path_index) = path_index {
                opportunities.push(ThreadingOpportunity { block, edge_index, path_index });
            }
        }
    }
    if paths.is_empty() {
        return Changed::No;
    }

    let body = &mut *function.body;
    let mut cloned_blocks = EntitySet::new();
    cloned_blocks.extend(paths.iter().flatten().map(|step| step.block));
    let ssa = SsaUpdater::demote_live_outs(body, &flow.cfg, |block| cloned_blocks.contains(block).then_some(block));
    let entries: Vec<_> = paths.iter().map(|path| clone_path(body, path)).collect();
    for ThreadingOpportunity { block, edge_index, path_index } in opportunities {
        body[block].edges[edge_index].target = entries[path_index];
    }
    ssa.promote(body);
    Changed::Yes
}

fn has_constant_argument(body: &Body, edge: &Edge) -> bool {
    edge.args.iter().any(|&arg| body.constant(arg).is_some_and(|constant| constant != Constant::Undef))
}

/// Clones the blocks of `path`, and returns the clone of the first.
fn clone_path(body: &mut Body, path: &[PathStep]) -> Block {
    let mut successor = None;
    for step in path.iter().rev() {
        let clone = BlockCloner::clone_block(body, step.block);
        if let Some(successor) = successor {
            body[clone].edges[step.edge_index].target = successor;
        }
        if step.is_resolved {
            replace_terminator_with_jump(body, clone, body[clone].edges[step.edge_index].clone());
        }
        successor = Some(clone);
    }
    successor.expect("a path is not empty")
}

/// The values that are constant along one path.
#[derive(Default)]
struct PathConstants(SmallVec<(Value, Constant), 8>);

impl PathConstants {
    fn get(&self, body: &Body, value: Value) -> Option<Constant> {
        body.constant(value).or_else(|| self.0.iter().find(|(key, _)| *key == value).map(|&(_, constant)| constant))
    }

    /// Returns the constants on entry to the target of `edge`, whose parameters are rebound.
    fn follow_edge(&self, body: &Body, edge: &Edge) -> Self {
        let params = &body[edge.target].params;
        let mut result = Self(self.0.iter().copied().filter(|(value, _)| !params.contains(value)).collect());
        for (&param, &arg) in params.iter().zip(&edge.args) {
            if let Some(constant) = self.get(body, arg) {
                result.0.push((param, constant));
            }
        }
        result
    }
}

struct PathFinder<'a> {
    context: &'a ModuleContext<'a>,
    body: &'a Body,
    flow: &'a ControlFlow,
    scope: Scope,
}

impl PathFinder<'_> {
    /// Finds a profitable path that starts at the target of `edge`.
    fn find_path(&self, edge: &Edge) -> Option<Vec<PathStep>> {
        let constants = PathConstants::default().follow_edge(self.body, edge);
        let path =
            self.extend_path(&mut Vec::new(), edge.target, constants, 0, TUNING.threading_max_unresolved_branch_count)?;
        self.is_profitable(&path).then_some(path)
    }

    /// Returns the longest extension of `path` through `block` that ends in a resolved terminator. `cost` is that of
    /// `path`, and the extension may contain `unresolved_budget` branches that remain conditional.
    fn extend_path(
        &self,
        path: &mut Vec<PathStep>,
        block: Block,
        mut constants: PathConstants,
        mut cost: u32,
        unresolved_budget: u32,
    ) -> Option<Vec<PathStep>> {
        let body = self.body;
        let (&terminator, insts) = body[block].insts.split_last()?;
        let terminator = &body[terminator];
        let exempt_cost = if terminator.op == Op::Switch {
            terminator.args.len().min(TUNING.threading_max_exempt_switch_cost) as u32
        } else {
            2
        };
        if (self.scope == Scope::WithinIteration && self.is_loop_header(block))
            || path.len() == TUNING.threading_max_path_length
            || path.iter().any(|step| step.block == block)
            || !is_cheap_to_duplicate(body, block, TUNING.threading_max_path_cost.saturating_sub(cost) + exempt_cost)
        {
            return None;
        }
        for &inst in insts {
            let operands: Option<SmallVec<_, 3>> =
                body[inst].args.iter().map(|&arg| constants.get(body, arg)).collect();
            match operands.and_then(|operands| evaluate_constant(self.context, body, &body[inst], &operands)) {
                Some(result) => constants.0.push((inst, result)),
                None => cost += estimate_cost(body, inst),
            }
        }
        let operand = terminator.args.first().and_then(|&operand| constants.get(body, operand));
        let resolved_edge = operand.and_then(|operand| find_taken_edge(body, terminator, operand));
        let (edge_indices, unresolved_budget) = match (resolved_edge, terminator.op) {
            (Some(edge_index), _) => (edge_index..edge_index + 1, 0),
            (None, Op::Jump) => (0..1, unresolved_budget),
            (None, Op::Branch) if unresolved_budget > 0 && self.scope == Scope::AcrossIterations => {
                (0..2, unresolved_budget - 1)
            }
            _ => return None,
        };
        for edge_index in edge_indices {
            let edge = &body[block].edges[edge_index];
            path.push(PathStep { block, edge_index, is_resolved: resolved_edge.is_some() });
            let mut result =
                self.extend_path(path, edge.target, constants.follow_edge(body, edge), cost, unresolved_budget);
            if result.is_none() && resolved_edge.is_some() {
                result = Some(path.clone());
            }
            path.pop();
            if result.is_some() {
                return result;
            }
        }
        None
    }

    fn is_loop_header(&self, block: Block) -> bool {
        self.flow.loops.find_by_header(block).is_some()
    }

    /// Cloning a loop header or a conditional branch is profitable only if `path` resolves a dispatch.
    fn is_profitable(&self, path: &[PathStep]) -> bool {
        let is_straight_line = path.iter().all(|step| {
            !self.is_loop_header(step.block) && (step.is_resolved || self.body[step.block].edges.len() == 1)
        });
        is_straight_line || path.iter().any(|step| step.is_resolved && self.ends_in_dispatch(step.block))
    }

    /// Whether `block`, which ends in a `branch` or a `switch`, chooses among cases or method pointers.
    fn ends_in_dispatch(&self, block: Block) -> bool {
        let body = self.body;
        let terminator = &body[body.last_inst(block)];
        if terminator.op == Op::Switch {
            return true;
        }
        let condition = &body[terminator.condition()];
        matches!(condition.op, Op::Compare(_)) && self.context.abi.types.is_method_pointer(body[condition.lhs()].ty)
    }
}
