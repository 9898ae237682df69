//! The per-body state of a reduction pass. Its edits keep a body printable; the verifier decides later whether it is
//! valid.

use pmir_ir::edit::{UseReplacer, merge_successor};
use pmir_ir::*;

/// A body under reduction. The pending replacements are applied when the editor is dropped.
pub(crate) struct BodyEditor<'a> {
    pub body: &'a mut Body,
    pub decls: &'a Decls,
    pub function: FuncId,
    /// The blocks that were reachable when the editor was created, in reverse postorder.
    pub blocks: Vec<Block>,
    replacer: UseReplacer,
}

/// Calls `edit` with an editor for each function body of `module`.
pub(crate) fn for_each_body(module: &mut Module, mut edit: impl FnMut(&mut BodyEditor)) {
    for (function, body) in module.bodies.iter_mut() {
        if let Some(body) = body {
            edit(&mut BodyEditor::new(&module.decls, function, body));
        }
    }
}

impl<'a> BodyEditor<'a> {
    pub fn new(decls: &'a Decls, function: FuncId, body: &'a mut Body) -> Self {
        Self { blocks: Cfg::new(body).order, body, decls, function, replacer: UseReplacer::default() }
    }

    /// Returns the instructions of the reachable blocks, except for terminators.
    pub fn collect_instructions(&self) -> Vec<Value> {
        let all = self.blocks.iter().flat_map(|&block| self.body[block].insts.iter().copied());
        all.filter(|&inst| self.body[inst].op.effect() != Effect::Terminates).collect()
    }

    /// Adds `number` as a constant of type `ty`, or else null or `undef`.
    pub fn add_small_constant(&mut self, ty: Type, number: u8) -> Value {
        let literals = [typing::Literal::Int(number.into()), typing::Literal::Bool(number != 0), typing::Literal::Null];
        let constant = literals.iter().find_map(|literal| literal.to_constant(self.decls, ty));
        self.body.add_constant(constant.unwrap_or(Constant::Undef), ty)
    }

    /// Deletes the instruction or parameter `old`, and replaces its uses by `new`. If that would form a cycle, zero is
    /// used instead.
    pub fn replace_instruction(&mut self, old: Value, new: Value) {
        let new = if self.replacer.resolve(new) == old { self.add_small_constant(self.body[old].ty, 0) } else { new };
        self.replacer.replace_all_uses(old, new);
    }

    /// Replaces the terminator of `block`. A call that ends the block is kept, and loses its edges.
    pub fn set_terminator(&mut self, block: Block, op: Op, args: &[Value], edges: Option<Edge>) {
        if !self.body.ends_in_call(block) {
            self.body[block].insts.pop();
        }
        self.body.terminate(block, op, args, edges, SourceInfo::NONE);
    }

    /// Terminates `block` with a `return` of zero.
    pub fn set_return(&mut self, block: Block) {
        let result = self.decls.call_result(self.decls.signature(self.function));
        let value = (result != Type::VOID).then(|| self.add_small_constant(result, 0));
        self.set_terminator(block, Op::Return, value.as_slice(), None);
    }

    /// Merges the target of the `jump` that terminates `block` into `block`, which must be its only predecessor.
    pub fn merge_successor(&mut self, block: Block) {
        for (param, argument) in merge_successor(self.body, block) {
            self.replace_instruction(param, argument);
        }
    }
}

impl Drop for BodyEditor<'_> {
    fn drop(&mut self) {
        let (body, replacer) = (&mut *self.body, &mut self.replacer);
        for block in body.blocks.keys() {
            if body[block].insts.last().is_some_and(|&last| replacer.is_replaced(last)) {
                let normal_edge = body[block].normal_edge().clone();
                body.terminate(block, Op::Jump, &[], [normal_edge], SourceInfo::NONE);
            }
            body[block].insts.retain(|&inst| !replacer.is_replaced(inst));
        }
        replacer.apply(body);
    }
}
