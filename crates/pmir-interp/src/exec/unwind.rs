//! Throwing and unwinding, in the two phases of the Itanium ABI.
//!
//! The search phase looks for a frame that has a matching handler or is `noexcept`. If there is none, the program
//! terminates without running any cleanup. The cleanup phase pops frames, and stops at each landing pad.

use cranelift_entity::EntityRef;
use pmir_ir::Handlers;

use crate::error::{InterpResult, Stop};
use crate::exec::ControlFlow;
use crate::exec::calls::{Arguments, CallOutcome};
use crate::machine::Machine;
use crate::machine::body::Instruction;
use crate::machine::by_value::CallExit;
use crate::machine::exceptions::{Exception, ExceptionType};
use crate::memory::StorageKind;
use crate::value::{Callee, Immediate, Pointer};

impl Machine<'_> {
    pub(super) fn throw_exception(
        &mut self,
        object: Pointer,
        ty: ExceptionType,
        destructor: Pointer,
    ) -> InterpResult<CallOutcome> {
        let exception = Exception {
            object,
            ty,
            destructor,
            throw_span: self.get_current_span(),
            caught_as: Immediate::Pointer(object),
            handler_count: 0,
            is_rethrown: false,
        };
        self.exceptions.live.insert(object.address, exception);
        self.raise_exception(Immediate::Exception(object.address))
    }

    /// Throws an opaque object of `ty`, a class of the C++ library.
    pub(super) fn throw_library_exception(&mut self, ty: ExceptionType) -> InterpResult<CallOutcome> {
        let object = self.memory.allocate(0, 8, StorageKind::Opaque, self.get_current_span())?;
        self.throw_exception(object, ty, Pointer::NULL)
    }

    pub(super) fn rethrow_exception(&mut self) -> InterpResult<CallOutcome> {
        let Some(&address) = self.exceptions.caught.last() else {
            return Err(Stop::new_termination("terminate: `rethrow` without an active exception"));
        };
        let exception = self.get_exception_mut(Immediate::Exception(address))?;
        exception.is_rethrown = true;
        exception.caught_as = Immediate::Pointer(exception.object);
        self.raise_exception(Immediate::Exception(address))
    }

    /// Runs the search phase for `exception`, and starts the cleanup phase if a frame stops it.
    fn raise_exception(&mut self, exception: Immediate) -> InterpResult<CallOutcome> {
        for frame_index in (self.entry_depth..self.frames.len()).rev() {
            if self.is_stopped_by_frame(frame_index, exception)? {
                self.unwind_to_landing_pad(exception)?;
                return Ok(CallOutcome::ControlTransferred);
            }
        }
        Err(self.report_uncaught(exception))
    }

    fn is_stopped_by_frame(&mut self, frame_index: usize, exception: Immediate) -> InterpResult<bool> {
        let frame = &self.frames[frame_index];
        if self.abi[frame.function].attributes.noexcept {
            return Ok(true);
        }
        let Some(edge) = frame.find_unwind_edge() else { return Ok(false) };
        let body = frame.code.body;
        for handler in frame.code.handlers.get_or_init(|| Handlers::new(body)).collect_chain(body, edge.target).types {
            if self.match_handler(handler, exception)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn report_uncaught(&mut self, exception: Immediate) -> Stop {
        match self.entry_depth {
            0 => self.report_termination(exception, "is never caught"),
            _ => Stop::new_unsupported("unwind through a C function"),
        }
    }

    /// Pops frames until the current instruction has an unwind edge, and takes that edge.
    fn unwind_to_landing_pad(&mut self, exception: Immediate) -> InterpResult {
        loop {
            let frame = self.current_frame();
            if let Some(edge) = frame.find_unwind_edge() {
                // The first argument of an unwind edge is its `thrown` node.
                let thrown_register = frame.register_base + edge.args[0].index();
                self.registers[thrown_register] = exception;
                self.take_edge(edge);
                return Ok(());
            }
            self.unwind_frame(exception)?;
        }
    }

    fn unwind_frame(&mut self, exception: Immediate) -> InterpResult {
        if self.abi[self.current_frame().function].attributes.noexcept {
            return Err(self.report_termination(exception, "leaves a `noexcept` function"));
        }
        if self.frames.len() == self.entry_depth + 1 {
            return Err(self.report_uncaught(exception));
        }
        self.pop_frame(CallExit::Unwind)
    }

    pub(super) fn execute_resume(&mut self, inst: &Instruction) -> InterpResult<ControlFlow> {
        let exception = self.read_register(inst, inst.node.exception());
        self.unwind_frame(exception)?;
        self.unwind_to_landing_pad(exception)?;
        Ok(ControlFlow::OtherFrame)
    }

    pub(super) fn execute_catch(&mut self, inst: &Instruction) -> InterpResult<ControlFlow> {
        let (block, exception) = (self.current_block(), self.read_register(inst, inst.node.exception()));
        for (&case, edge) in inst.node.cases().iter().zip(block.case_edges()) {
            let handler = self.statics.find_type_at(self.read_register(inst, case).to_bits()?);
            if let Some(caught_as) = self.match_handler(handler, exception)? {
                self.get_exception_mut(exception)?.caught_as = caught_as;
                return Ok(self.branch_along(edge));
            }
        }
        Ok(self.branch_along(block.default_edge()))
    }

    /// Implements `__cxa_end_catch`. After its last handler, an exception that was not rethrown is destroyed.
    pub(crate) fn end_catch(&mut self) -> InterpResult<CallOutcome> {
        let address = self.exceptions.caught.pop().ok_or_else(|| Stop::new_ub("`end_catch` outside a handler"))?;
        let exception = self.get_exception_mut(Immediate::Exception(address))?;
        exception.handler_count -= 1;
        if exception.handler_count > 0 || exception.is_rethrown {
            return Ok(CallOutcome::Returned(Immediate::UNINIT));
        }
        let Exception { object, ty, destructor, .. } =
            self.exceptions.live.remove(&address).expect("the exception is live");
        let storage =
            if matches!(ty, ExceptionType::Library(..)) { StorageKind::Opaque } else { StorageKind::Exception };
        if !destructor.is_null() {
            let (function, frame_count) = (self.resolve_function_pointer(destructor)?, self.frames.len());
            let arguments = Arguments { values: &[Immediate::Pointer(object)], variadic: &[] };
            self.enter_function(Callee::new_direct(function), arguments)?;
            if self.frames.len() > frame_count {
                self.frame_storage.push((object, storage));
                return Ok(CallOutcome::ControlTransferred);
            }
        }
        self.memory.deallocate(object, storage, self.get_current_span())?;
        Ok(CallOutcome::Returned(Immediate::UNINIT))
    }
}
