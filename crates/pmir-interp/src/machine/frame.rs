//! The call stack: frames, their registers, and transfers of control within a frame.

use std::rc::Rc;

use cranelift_entity::EntityRef;
use pmir_ir::{Block, BlockData, Edge, FuncId, FunctionKind, Span, Value};
use smallvec::SmallVec;

use crate::error::InterpResult;
use crate::machine::Machine;
use crate::machine::body::{Instruction, PreparedBody};
use crate::machine::by_value::CallExit;
use crate::value::{ConversionId, Immediate, Pointer};

pub(crate) struct Frame<'a> {
    pub function: FuncId,
    /// The covariant conversion that is applied to the result.
    pub conversion: Option<ConversionId>,
    pub code: Rc<PreparedBody<'a>>,
    /// The index of the frame's first register in [`Machine::registers`].
    pub register_base: usize,
    pub block: Block,
    /// The instructions of `block`, of which the one at `inst_index` is executing.
    pub insts: &'a [Value],
    pub inst_index: usize,
    /// The index of the frame's first allocation in [`Machine::frame_storage`].
    pub first_allocation: usize,
    /// The index of the frame's first entry among the active copied objects.
    pub first_copied_object: usize,
    /// Whether the definition, or the declaration that the caller named, is `noreturn`.
    pub is_noreturn: bool,
    pub variadic_arguments: Option<Pointer>,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn current_inst(&self) -> Value {
        self.insts[self.inst_index]
    }

    pub fn span(&self) -> Span {
        self.code.body[self.current_inst()].span
    }

    pub fn is_at_terminator(&self) -> bool {
        self.inst_index + 1 == self.insts.len()
    }

    /// Returns the edge from the current instruction to its landing pad, if it has one.
    pub fn find_unwind_edge(&self) -> Option<&'a Edge> {
        if self.is_at_terminator() { self.code.body.unwind_edge(self.block) } else { None }
    }
}

impl<'a> Machine<'a> {
    #[inline]
    pub(crate) fn current_frame(&self) -> &Frame<'a> {
        self.frames.last().expect("an instruction executes in a frame")
    }

    #[inline]
    pub(crate) fn current_frame_mut(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("an instruction executes in a frame")
    }

    pub(crate) fn current_block(&self) -> &'a BlockData {
        let frame = self.current_frame();
        &frame.code.body[frame.block]
    }

    /// Returns the span of the current instruction, or of the innermost call that has one.
    pub(crate) fn get_current_span(&self) -> Span {
        self.frames.iter().rev().map(Frame::span).find(|&span| span != Span::NONE).unwrap_or(Span::NONE)
    }

    #[inline]
    pub(crate) fn read_register(&self, inst: &Instruction, operand: Value) -> Immediate {
        self.registers[inst.register_base + operand.index()]
    }

    /// Returns the `Pointer` operand of `inst`.
    #[inline]
    pub(crate) fn read_pointer_operand(&self, inst: &Instruction) -> InterpResult<Pointer> {
        self.read_register(inst, inst.node.pointer()).to_pointer()
    }

    /// Moves the current frame along `edge`. The block arguments are assigned as a parallel copy.
    pub(crate) fn take_edge(&mut self, edge: &Edge) {
        let frame = self.frames.last_mut().expect("an edge is taken in a frame");
        let target = &frame.code.body[edge.target];
        if !edge.args.is_empty() {
            let registers = &mut self.registers[frame.register_base..];
            let values: SmallVec<Immediate, 8> = edge.args.iter().map(|argument| registers[argument.index()]).collect();
            for (param, value) in target.params.iter().zip(values) {
                registers[param.index()] = value;
            }
        }
        frame.block = edge.target;
        frame.insts = &target.insts;
        frame.inst_index = 0;
    }

    /// Pops the current frame, copies its by-value objects back to the caller, and frees its stack slots.
    pub(crate) fn pop_frame(&mut self, exit: CallExit) -> InterpResult {
        let frame = self.frames.pop().expect("the call stack is not empty");
        if let FunctionKind::Variant { of, .. } = self.abi[frame.function].kind
            && self.has_source_checks()
        {
            let this = frame.code.body.params()[0];
            self.leave_structor(of, self.registers[frame.register_base + this.index()]);
        }
        self.registers.truncate(frame.register_base);
        self.copy_objects_out(frame.first_copied_object, exit)?;
        self.free_frame_storage(frame.first_allocation, frame.span())
    }

    /// Frees the entries of [`Machine::frame_storage`] from `first_index` on, at the instruction `span`.
    pub(crate) fn free_frame_storage(&mut self, first_index: usize, span: Span) -> InterpResult {
        for (start, storage) in self.frame_storage.drain(first_index..) {
            self.memory.deallocate(start, storage, span)?;
        }
        Ok(())
    }
}
