//! The methods of [`Emitter`] that emit unwind edges, landing pads and cleanups.
//!
//! The active cleanups form a chain of landing pads. [`Emitter::unwind`] is the edge to the innermost one, and each
//! landing pad ends by passing its exception to the next outer one, or by resuming.

use super::Emitter;
use crate::{Decls, Edge, Op, Type, Value};

/// Whether `op` may throw, given the `noexcept` attribute of its callee.
pub fn may_throw(decls: &Decls, op: Op) -> bool {
    match op {
        Op::Call(callee) | Op::VCall(callee) => !decls[callee].attributes.noexcept,
        _ => op.may_unwind(),
    }
}

impl Emitter<'_> {
    /// If the `op` that was just appended may throw, terminates the block with a normal edge and the current unwind
    /// edge.
    pub(super) fn attach_unwind_edge(&mut self, op: Op) {
        if let Some(unwind) = &self.unwind
            && may_throw(self.decls, op)
        {
            let next = self.body.add_block(&[]);
            self.body[self.block].edges = [Edge::new(next, &[]), unwind.clone()].into();
            self.block = next;
        }
    }

    /// Terminates the block by passing `exception` to the current landing pad, or to the caller if there is none.
    pub fn emit_resume(&mut self, exception: Value) {
        match self.unwind.clone() {
            Some(mut edge) => {
                edge.args[0] = exception;
                self.emit_terminator(Op::Jump, &[], [edge]);
            }
            None => self.emit_terminator(Op::Resume, &[exception], []),
        }
    }

    /// Creates a landing pad that calls `std::terminate`, and returns an unwind edge to it.
    pub fn create_terminate_edge(&mut self) -> Edge {
        let landing_pad = self.body.add_block(&[Type::EXN]);
        self.body.terminate(landing_pad, Op::Terminate, &[self.body[landing_pad].params[0]], [], self.source_info);
        self.body.create_unwind_edge(landing_pad, &[])
    }

    /// Makes exceptions from subsequent code run the code that `cleanup` emits, before the outer cleanups. An exception
    /// from the cleanup itself terminates the program.
    pub fn push_cleanup(&mut self, cleanup: impl FnOnce(&mut Self)) {
        let landing_pad = self.body.add_block(&[Type::EXN]);
        let outer = self.unwind.take();
        self.unwind = Some(self.create_terminate_edge());
        self.with_block(landing_pad, |emitter| {
            cleanup(emitter);
            emitter.unwind = outer;
            emitter.emit_resume(emitter.body[landing_pad].params[0]);
        });
        self.unwind = Some(self.body.create_unwind_edge(landing_pad, &[]));
    }

    /// Calls `emit`, and then pops the cleanups that it pushed.
    pub fn with_cleanup_scope<R>(&mut self, emit: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.unwind.clone();
        let result = emit(self);
        self.unwind = outer;
        result
    }
}
