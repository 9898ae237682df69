//! Execution counts for each opcode, including the opcodes that the `expand` pass replaces.

use std::collections::BTreeMap;

use pmir_ir::{Module, Op, Span};
use rustc_hash::FxHashMap;

use crate::machine::Machine;

/// The instructions of a module that the `expand` pass will replace, identified by their spans.
pub struct SourceOps(Vec<SourceOp>);

struct SourceOp {
    op: Op,
    span: Span,
    /// The span of the following instruction, whose count is used if this instruction expands to nothing.
    next: Option<Span>,
}

impl SourceOps {
    /// Collects the instructions of `module`, which must not be expanded yet.
    pub fn from_module(module: &Module) -> Self {
        let mut ops = Vec::new();
        for body in module.bodies.values().flatten() {
            for block in body.blocks.values() {
                for (index, &inst) in block.insts.iter().enumerate() {
                    if body[inst].op.needs_expansion() {
                        let next = block.insts.get(index + 1).map(|&next| body[next].span);
                        ops.push(SourceOp { op: body[inst].op, span: body[inst].span, next });
                    }
                }
            }
        }
        Self(ops)
    }
}

impl Machine<'_> {
    /// Returns the execution count of each opcode. An instruction in `source` has the count of the first instruction of
    /// its expansion.
    pub(crate) fn count_opcodes(&self, source: &SourceOps) -> BTreeMap<&'static str, u64> {
        let mut counts = BTreeMap::new();
        let mut by_span = FxHashMap::<Span, u64>::default();
        for code in self.symbols.iter_prepared_bodies() {
            let mut first_counts = FxHashMap::default();
            for &inst in code.body.blocks.values().flat_map(|block| &block.insts) {
                let (node, count) = (&code.body[inst], code.nodes[inst].execution_count.get());
                *counts.entry(node.op.mnemonic()).or_default() += count;
                first_counts.entry(node.span).or_insert(count);
            }
            for (span, count) in first_counts {
                *by_span.entry(span).or_default() += count;
            }
        }
        for SourceOp { op, span, next } in source.0.iter().filter(|source| source.span != Span::NONE) {
            let count = by_span.get(span).or_else(|| by_span.get(next.as_ref()?));
            *counts.entry(op.mnemonic()).or_default() += count.unwrap_or(&0);
        }
        counts.retain(|_, &mut count| count > 0);
        counts
    }
}
