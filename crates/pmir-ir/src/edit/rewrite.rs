//! Replaces instructions by sequences of code that may branch and unwind.
//!
//! Each block is emptied and refilled through an [`Emitter`], so a replacement that adds blocks splits the original
//! block without moving an instruction twice. The cost is linear in the size of the body and of the emitted code.

use std::mem::take;

use super::{Emitter, UseReplacer};
use crate::{Body, Decls, Effect, Op, Span, Value};

/// What [`rewrite_instructions`] does with the instruction that was visited.
pub enum RewriteResult {
    /// The instruction stays, after any code that was emitted.
    Keep,
    /// The instruction is deleted. If it is a terminator, the emitted code must have terminated the current block.
    Remove,
    /// The instruction is deleted, and its uses are replaced by this value.
    Replace(Value),
}

/// Calls `visit` for each instruction, with an emitter positioned immediately before it, and returns whether any
/// instruction was removed or replaced. Emitted code is not visited. Uses are replaced only at the end, so `visit` sees
/// the original operands.
pub fn rewrite_instructions(
    decls: &Decls,
    body: &mut Body,
    mut visit: impl FnMut(&mut Emitter, Value) -> RewriteResult,
) -> bool {
    let mut replacements = UseReplacer::default();
    let mut changed = false;
    let mut emitter = Emitter::new(decls, body, Body::ENTRY);
    for block in emitter.body.blocks.keys() {
        if emitter.body[block].insts.is_empty() {
            continue;
        }
        let mut unwind = emitter.body.unwind_edge(block).cloned();
        let (insts, mut edges) = (take(&mut emitter.body[block].insts), take(&mut emitter.body[block].edges));
        emitter.body[block].insts.reserve(insts.len());
        (emitter.block, emitter.original_block) = (block, block);
        for (index, &inst) in insts.iter().enumerate() {
            let is_last = index + 1 == insts.len();
            emitter.unwind = if is_last { unwind.take() } else { None };
            emitter.source_info = emitter.body[inst].source_info();
            let is_terminator = emitter.body[inst].op.effect() == Effect::Terminates;
            match visit(&mut emitter, inst) {
                RewriteResult::Keep => {
                    let data = &mut emitter.body[emitter.block];
                    data.insts.push(inst);
                    if is_last {
                        data.edges = take(&mut edges);
                    }
                    continue;
                }
                RewriteResult::Remove => {}
                RewriteResult::Replace(value) => {
                    if emitter.body.names[value] == Span::NONE && emitter.body.names[inst] != Span::NONE {
                        emitter.body.names[value] = emitter.body.names[inst];
                    }
                    replacements.replace_all_uses(inst, value);
                }
            }
            changed = true;
            if is_last && !is_terminator && !edges.is_empty() {
                emitter.emit_terminator(Op::Jump, &[], [edges.swap_remove(0)]);
            }
        }
    }
    replacements.apply(body);
    changed
}

impl Emitter<'_> {
    /// Applies [`rewrite_instructions`] to the code emitted so far, and continues in a new block after it.
    pub fn rewrite_emitted(&mut self, visit: impl FnMut(&mut Emitter, Value) -> RewriteResult) {
        let next = self.body.add_block(&[]);
        self.emit_jump(next, &[]);
        rewrite_instructions(self.decls, self.body, visit);
        self.block = next;
    }
}
