//! Verifies that each definition dominates its uses.
//!
//! Within a block, instruction indices are compared; across blocks, the dominator tree answers in constant time. The
//! result of a call with an unwind edge is defined on its normal edge, so that edge must dominate the use.

use std::cell::OnceCell;

use cranelift_entity::{EntityRef, EntitySet};

use super::Checker;
use crate::*;

/// A position in a block. `index` is 0 for the parameters, and counts the instructions from 1.
#[derive(Clone, Copy)]
struct ProgramPoint {
    block: Block,
    index: u32,
}

struct Definitions<'a> {
    checker: Checker<'a>,
    cfg: &'a Cfg,
    /// `None` if the body has only one reachable block.
    dominators: Option<&'a Dominators>,
    points: Vec<Option<ProgramPoint>>,
    /// The blocks that have exactly one incoming edge other than back edges.
    single_entry_blocks: EntitySet<Block>,
}

impl Checker<'_> {
    pub(super) fn check_dominance(self, cfg: &Cfg, dominators: &OnceCell<Dominators>, errors: &mut Vec<Diagnostic>) {
        let body = self.body;
        let dominators = (cfg.order.len() > 1).then(|| dominators.get_or_init(|| Dominators::new(body, cfg)));
        let points = vec![None; body.nodes.len()];
        let mut definitions =
            Definitions { checker: self, cfg, dominators, points, single_entry_blocks: EntitySet::new() };
        for &block in &cfg.order {
            let values =
                body[block].params.iter().map(|&param| (param, 0)).chain(body[block].insts.iter().copied().zip(1..));
            for (value, index) in values {
                if definitions.points[value.index()].replace(ProgramPoint { block, index }).is_some() {
                    errors.push(self.create_error(value, format!("{} is defined twice", self.describe_value(value))));
                }
            }
            if cfg.predecessors(block).iter().filter(|from| !definitions.dominates(block, from.block)).count() == 1 {
                definitions.single_entry_blocks.insert(block);
            }
        }
        let mut reported = EntitySet::new();
        let mut check_use = |value: Value, user: Value, use_point: ProgramPoint| {
            if !matches!(body[value].op, Op::Const(_) | Op::Thrown)
                && !definitions.is_available(value, use_point)
                && !reported.contains(value)
            {
                reported.insert(value);
                errors.push(definitions.create_dominance_error(value, user, use_point));
            }
        };
        for &block in &cfg.order {
            for (&inst, index) in body[block].insts.iter().zip(1..) {
                for &arg in &body[inst].args {
                    check_use(arg, inst, ProgramPoint { block, index });
                }
            }
            let (last, index) = (body.last_inst(block), body[block].insts.len() as u32);
            for (edge_index, edge) in body[block].edges.iter().enumerate() {
                let is_result = |arg| arg == last && edge_index == 0 && body.ends_in_call(block);
                for &arg in &edge.args {
                    if !is_result(arg) {
                        check_use(arg, last, ProgramPoint { block, index });
                    }
                }
            }
        }
    }
}

impl Definitions<'_> {
    fn dominates(&self, a: Block, b: Block) -> bool {
        a == b || self.dominators.is_some_and(|dominators| dominators.dominates(a, b))
    }

    /// If `value` is a call with an unwind edge that terminates `block`, returns the target of its normal edge.
    fn get_normal_successor(&self, value: Value, block: Block) -> Option<Block> {
        let body = self.checker.body;
        body[block].edges.first().filter(|_| body.last_inst(block) == value).map(|edge| edge.target)
    }

    /// Whether the definition of `value` dominates `use_point`.
    fn is_available(&self, value: Value, use_point: ProgramPoint) -> bool {
        let Some(defined) = self.points[value.index()] else { return false };
        if defined.block == use_point.block {
            return defined.index < use_point.index;
        }
        self.dominates(defined.block, use_point.block)
            && self.get_normal_successor(value, defined.block).is_none_or(|target| {
                self.single_entry_blocks.contains(target)
                    && self.dominates(target, use_point.block)
                    && !self.dominates(target, defined.block)
            })
    }

    fn create_dominance_error(&self, value: Value, user: Value, use_point: ProgramPoint) -> Diagnostic {
        let checker = self.checker;
        let name = checker.describe_value(value);
        let error = |problem: &str| {
            checker.create_error(user, format!("{name} {problem}")).label(checker.get_value_span(value), "defined here")
        };
        match self.points[value.index()] {
            None => error("is defined in code that never runs"),
            Some(defined) if defined.block == use_point.block && value != user => {
                error("is used before its definition")
                    .help("a value from an earlier iteration of a loop must be passed as a block parameter")
            }
            Some(_) if value == user => error("is used in its own definition"),
            Some(defined) if self.dominates(defined.block, use_point.block) => {
                error("does not exist if its call unwinds, and that path leads here")
            }
            Some(defined) => {
                let error = error("is not defined on every path to this use: its definition does not dominate it");
                let (body, ty) = (checker.body, checker.decls.type_name(checker.body[value].ty));
                let mut bypasses = self
                    .cfg
                    .predecessors(use_point.block)
                    .iter()
                    .filter(|from| !self.dominates(defined.block, from.block));
                let error = match bypasses.find(|from| !self.dominates(use_point.block, from.block)) {
                    Some(from) => error.label(
                        checker.get_value_span(body.last_inst(from.block)),
                        "this path reaches the use without the definition",
                    ),
                    None => error,
                };
                error.help(format!(
                    "where paths meet, give the block a parameter, as in `join(%v: {ty}):`, and pass a value on each edge: `jump join(…)`"
                ))
            }
        }
    }
}
