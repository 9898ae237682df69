//! Sparse conditional constant propagation (the pass `sccp`), with the lattice of Wegman and Zadeck.
//!
//! The solver starts from the optimistic assumption that only the entry block is executable. It evaluates executable
//! blocks in reverse postorder, follows only the edges that a terminator can take, and joins their arguments into the
//! targets' parameters. It repeats this until no back edge changes anything. Constant block parameters are then
//! replaced, and the cleanup that follows folds their users. `simplify` alone handles functions without loops.
//!
//! ```text
//!   jump loop(1)                            jump loop(1)
//! loop(%x: i32):                          loop(%x: i32):
//!   %y = mul %x, %x                 =>      %y = mul 1, 1
//!   branch %c, loop(%y), done               branch %c, loop(%y), done
//! ```
//!
//! # Soundness
//!
//! The optimistic states are valid only at a fixed point, so the function is unchanged unless the solver converges.
//! `undef` is overdefined, so no particular value is assumed for it.
//!
//! # Cost
//!
//! An iteration is linear in the size of the function, and there are at most `sccp_max_iterations` of them.

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_ir::edit::UseReplacer;
use pmir_ir::*;
use smallvec::SmallVec;

use crate::analysis::ModuleContext;
use crate::context::{Changed, FunctionContext};
use crate::lower::folder::{evaluate_constant, find_taken_edge};
use crate::tuning::TUNING;

#[derive(Clone, Copy, Default, PartialEq)]
enum LatticeValue {
    /// No executable path defines the value yet.
    #[default]
    Unknown,
    Constant(Constant),
    Overdefined,
}

impl LatticeValue {
    fn join(self, other: Self) -> Self {
        if self == Self::Unknown || self == other { other } else { Self::Overdefined }
    }
}

pub(crate) fn propagate_constants(function: &mut FunctionContext) -> Changed {
    if !function.has_cycle() {
        return Changed::No;
    }
    let cfg = function.cfg();
    let (context, body) = (function.context, &mut *function.body);
    let Some(states) = Solver::new(context, body, &cfg).solve() else { return Changed::No };
    let mut replacer = UseReplacer::default();
    for &block in &cfg.order[1..] {
        for param in body[block].params.clone() {
            if let LatticeValue::Constant(constant) = states[param] {
                replacer.replace_all_uses(param, body.add_constant(constant, body[param].ty));
            }
        }
    }
    Changed::from(replacer.apply(body))
}

struct Solver<'a> {
    context: &'a ModuleContext<'a>,
    body: &'a Body,
    cfg: &'a Cfg,
    states: SecondaryMap<Value, LatticeValue>,
    executable_blocks: EntitySet<Block>,
}

impl<'a> Solver<'a> {
    fn new(context: &'a ModuleContext<'a>, body: &'a Body, cfg: &'a Cfg) -> Self {
        let mut states = SecondaryMap::with_capacity(body.nodes.len());
        for &param in body.params() {
            states[param] = LatticeValue::Overdefined;
        }
        let mut executable_blocks = EntitySet::new();
        executable_blocks.insert(Body::ENTRY);
        Self { context, body, cfg, states, executable_blocks }
    }

    /// Returns the fixed point, or `None` if the iteration limit is reached first.
    fn solve(mut self) -> Option<SecondaryMap<Value, LatticeValue>> {
        for _ in 0..TUNING.sccp_max_iterations {
            let mut needs_iteration = false;
            for &block in &self.cfg.order {
                if self.executable_blocks.contains(block) {
                    self.evaluate_instructions(block);
                    needs_iteration |= self.propagate_edges(block);
                }
            }
            if !needs_iteration {
                return Some(self.states);
            }
        }
        None
    }

    fn get_state(&self, value: Value) -> LatticeValue {
        match self.body[value].op {
            Op::Const(Constant::Undef) | Op::Thrown => LatticeValue::Overdefined,
            Op::Const(constant) => LatticeValue::Constant(constant),
            _ => self.states[value],
        }
    }

    fn get_constant(&self, value: Value) -> Option<Constant> {
        if let LatticeValue::Constant(constant) = self.get_state(value) { Some(constant) } else { None }
    }

    fn evaluate_instructions(&mut self, block: Block) {
        let body = self.body;
        for &inst in body[block].insts.iter().filter(|&&inst| body[inst].ty != Type::VOID) {
            let node = &body[inst];
            let operands: Option<SmallVec<_, 3>> = node.args.iter().map(|&arg| self.get_constant(arg)).collect();
            let constant = operands.and_then(|operands| evaluate_constant(self.context, body, node, &operands));
            self.states[inst] = constant.map_or(LatticeValue::Overdefined, LatticeValue::Constant);
        }
    }

    /// Updates the feasible successors of `block`. Returns whether the target of a back edge changed.
    fn propagate_edges(&mut self, block: Block) -> bool {
        let body = self.body;
        let terminator = &body[body.last_inst(block)];
        let operand = terminator.args.first().and_then(|&operand| self.get_constant(operand));
        let feasible_edges = match operand.and_then(|operand| find_taken_edge(body, terminator, operand)) {
            Some(edge_index) => &body[block].edges[edge_index..=edge_index],
            None => &body[block].edges[..],
        };
        let mut changed_back_edge = false;
        for edge in feasible_edges {
            let mut changed = self.executable_blocks.insert(edge.target);
            for (&param, &arg) in body[edge.target].params.iter().zip(&edge.args) {
                let joined = self.states[param].join(self.get_state(arg));
                changed |= self.states[param] != joined;
                self.states[param] = joined;
            }
            changed_back_edge |= changed && self.cfg.position(edge.target) <= self.cfg.position(block);
        }
        changed_back_edge
    }
}
