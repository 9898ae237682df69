//! The folding engine that the passes `fold` and `simplify` share, similar to a worklist-free InstCombine.
//!
//! The caller visits the blocks so that each follows its dominators. For each instruction, the engine replaces the
//! operands by what they were folded to, and applies the mandatory folds and then the caller's [`Rules`] until none
//! matches. A fold returns another value, or rewrites the instruction in place; the instructions that it adds are folded
//! in turn. A branch on a constant becomes a jump. [`Folder::finish`] then removes the dead code.
//!
//! Operands dominate their uses, so one traversal sees every operand in its final form, except for block parameters. No
//! fold moves an instruction. The cost is linear, provided that each rule makes progress.

mod member_pointers;
mod scalars;

use std::mem::take;

use pmir_ir::edit::{
    UseReplacer, clear_unreachable_blocks, eliminate_dead_instructions, remove_unwind_edge,
    replace_terminator_with_jump,
};
use pmir_ir::*;

pub(crate) use self::scalars::{compare_constants, evaluate_constant};
use crate::analysis::{ModuleContext, may_run_other_code};
use crate::context::Changed;

/// The most bound methods that are tracked at once, which keeps their lookup constant-time.
const MAX_TRACKED_BINDINGS: usize = 8;

/// The folds that a pass adds to the mandatory ones.
pub(crate) trait Rules: Sized {
    /// Returns the preferred value among those that are known to equal `value`.
    fn canonicalize_operand(_folder: &mut Folder<Self>, value: Value) -> Value {
        value
    }

    /// Like [`Folder::apply_mandatory_folds`], and called only if that has returned `None`.
    fn try_fold(_folder: &mut Folder<Self>, _inst: Value) -> Option<Value> {
        None
    }
}

impl Rules for () {}

/// The result of [`Folder::finish`].
pub(crate) struct FoldResult {
    pub changed: Changed,
    /// Whether the control-flow graph has lost an edge.
    pub removed_edges: bool,
}

/// Folds the blocks of one body, each of which must be visited after its dominators.
pub(crate) struct Folder<'a, R> {
    pub context: &'a ModuleContext<'a>,
    pub body: &'a mut Body,
    pub rules: R,
    replacements: UseReplacer,
    /// The instructions of the current block that have been folded and kept.
    folded_insts: Vec<Value>,
    /// The `ptrmem_ref` instructions since the last one that may change a vptr.
    valid_bindings: Vec<Value>,
    source_info: SourceInfo,
    removed_edges: bool,
    changed: bool,
}

impl<'a, R: Rules> Folder<'a, R> {
    pub fn new(context: &'a ModuleContext<'a>, body: &'a mut Body, rules: R) -> Self {
        Self {
            context,
            body,
            rules,
            replacements: UseReplacer::default(),
            folded_insts: Vec::new(),
            valid_bindings: Vec::new(),
            source_info: SourceInfo::NONE,
            removed_edges: false,
            changed: false,
        }
    }

    /// Returns the value that replaces the operand `value`.
    pub fn resolve_operand(&mut self, value: Value) -> Value {
        let resolved = self.replacements.resolve(value);
        let result = R::canonicalize_operand(self, resolved);
        // Equal constants are interchangeable.
        self.changed |= result != value && self.body.constant(value).is_none();
        result
    }

    pub fn fold_block(&mut self, block: Block) {
        let mut insts = take(&mut self.body[block].insts);
        self.valid_bindings.clear();
        for &inst in &insts {
            for index in 0..self.body[inst].args.len() {
                self.body[inst].args[index] = self.resolve_operand(self.body[inst].args[index]);
            }
            self.source_info = self.body[inst].source_info();
            let value = self.fold_instruction(inst);
            if value != inst {
                self.replacements.replace_all_uses(inst, value);
            }
        }
        insts.clear();
        insts.append(&mut self.folded_insts);
        self.body[block].insts = insts;
        let mut edges = take(&mut self.body[block].edges);
        for arg in edges.iter_mut().flat_map(|edge| &mut edge.args) {
            *arg = self.resolve_operand(*arg);
        }
        self.body[block].edges = edges;
        if !self.body[block].edges.is_empty() {
            self.fold_terminator(block);
        }
    }

    /// Folds `inst` to a fixed point. Returns the value that replaces it, or else appends it to the block and returns it.
    fn fold_instruction(&mut self, inst: Value) -> Value {
        while let Some(value) = self.apply_mandatory_folds(inst).or_else(|| R::try_fold(self, inst)) {
            self.changed = true;
            if value != inst {
                return value;
            }
        }
        match self.body[inst].op {
            Op::PtrMemRef if self.valid_bindings.len() < MAX_TRACKED_BINDINGS => self.valid_bindings.push(inst),
            op if may_run_other_code(op) || op == Op::SetVptrs => self.valid_bindings.clear(),
            _ => {}
        }
        self.folded_insts.push(inst);
        inst
    }

    /// Returns the value that replaces `inst`, `inst` itself if it was rewritten in place, or `None` if no fold applies.
    fn apply_mandatory_folds(&mut self, inst: Value) -> Option<Value> {
        self.fold_member_pointer(inst).or_else(|| self.fold_scalar(inst))
    }

    /// Inserts an instruction before the one that is being folded, and folds it too.
    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let args: Values = args.iter().map(|&arg| R::canonicalize_operand(self, arg)).collect();
        let inst = self.body.add_node(op, ty, &args, self.source_info);
        self.fold_instruction(inst)
    }

    /// Rewrites `inst` in place, and returns it as the result of a fold.
    pub fn rewrite_in_place(&mut self, inst: Value, op: Op, args: &[Value]) -> Option<Value> {
        self.body[inst].args = args.iter().map(|&arg| R::canonicalize_operand(self, arg)).collect();
        self.body[inst].op = op;
        Some(inst)
    }

    /// Emits an `offset` of `pointer` by `bytes`, with the result type `ty`.
    pub fn emit_offset(&mut self, pointer: Value, bytes: i64, ty: Type) -> Value {
        let bytes = self.body.add_bits(bytes as u64, Type::I64);
        self.emit(Op::Offset, ty, &[pointer, bytes])
    }

    /// Returns `value` if it can replace `inst`, because their types differ at most in `const`.
    pub fn replace_if_same_type(&self, inst: Value, value: Value) -> Option<Value> {
        self.context.abi.types.are_compatible(self.body[inst].ty, self.body[value].ty).then_some(value)
    }

    fn fold_terminator(&mut self, block: Block) {
        let last = &self.body[self.body.last_inst(block)];
        if matches!(last.op, Op::Call(_) | Op::VCall(_)) && !self.context.may_throw(last.op) {
            self.removed_edges = true;
            return remove_unwind_edge(self.body, block);
        }
        let operand = last.args.first().and_then(|&operand| self.body.constant(operand));
        if let Some(taken) = operand.and_then(|operand| find_taken_edge(self.body, last, operand)) {
            self.removed_edges = true;
            replace_terminator_with_jump(self.body, block, self.body[block].edges[taken].clone());
        }
    }

    /// Eliminates unreachable blocks and dead instructions. The values in `roots` count as used.
    pub fn finish(self, cfg: &Cfg, roots: Vec<Value>) -> FoldResult {
        let count_values =
            |body: &Body| body.blocks.values().map(|data| data.params.len() + data.insts.len()).sum::<usize>();
        let value_count = count_values(self.body);
        let new_cfg = self.removed_edges.then(|| Cfg::new(self.body));
        let cfg = new_cfg.as_ref().unwrap_or(cfg);
        clear_unreachable_blocks(self.body, cfg);
        eliminate_dead_instructions(self.body, cfg, roots);
        let changed = Changed::from(self.changed || self.removed_edges || count_values(self.body) != value_count);
        FoldResult { changed, removed_edges: self.removed_edges }
    }
}

/// The index of the edge that a `branch` or `switch` takes if its condition or selector is `operand`.
pub(crate) fn find_taken_edge(body: &Body, terminator: &Node, operand: Constant) -> Option<usize> {
    let Constant::Bits(bits) = operand else { return None };
    match terminator.op {
        Op::Branch => Some(usize::from(bits == 0)),
        Op::Switch => {
            let cases = terminator.cases();
            Some(cases.iter().position(|&case| body.bits(case) == Some(bits)).unwrap_or(cases.len()))
        }
        _ => None,
    }
}
