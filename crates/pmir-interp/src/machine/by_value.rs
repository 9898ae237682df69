//! Argument objects and return slots of classes that the ABI may pass in registers.
//!
//! Compiled code may copy such an object or use it in place, depending on the target and on inlining. The interpreter
//! always copies, and reports every program that could observe the difference:
//!
//! - The callee receives a temporary, which is freed when the call ends. That of a result starts uninitialised.
//! - The caller's object is locked during the call, so an access through any other pointer is an error.
//! - A normal return copies the result's data size to the return slot.
//! - The bits that the callee changed in a parameter, or in the result before an exception, become uninitialised in the
//!   caller's object.

use pmir_ir::{Signature, Span, Type};
use rustc_hash::FxHashMap;

use crate::error::{InterpResult, Stop};
use crate::machine::Machine;
use crate::memory::restrictions::ObjectRole;
use crate::memory::{AccessKind, StorageKind};
use crate::value::{Immediate, Pointer};

struct CopiedObject {
    original: Pointer,
    temporary: Pointer,
    ty: Type,
    role: ObjectRole,
    call_span: Span,
}

#[derive(Default)]
pub(crate) struct CopiedObjects {
    /// The objects of all active calls, in the order of the frames.
    active: Vec<CopiedObject>,
    /// Maps the source location of an allocation to that of the last call that left bits of it uninitialised.
    invalidating_calls: FxHashMap<Span, Span>,
}

impl CopiedObjects {
    pub fn count_active(&self) -> usize {
        self.active.len()
    }

    pub fn get_invalidating_call(&self, allocation: Span) -> Option<Span> {
        self.invalidating_calls.get(&allocation).copied()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallExit {
    Return,
    Unwind,
}

impl Machine<'_> {
    /// Replaces the by-value objects among `values`, a call's operands after `this`, with temporaries.
    pub(crate) fn copy_objects_in(&mut self, signature: &Signature, values: &mut [Immediate]) -> InterpResult {
        let arguments = signature.params.iter().map(|&ty| (ty, ObjectRole::Argument));
        for ((ty, role), value) in arguments.chain([(signature.result, ObjectRole::ReturnSlot)]).zip(values) {
            if let Some(class) = self.abi.types.class(ty)
                && !self.abi[class].facts.passed_by_address
                && self.abi.data_size_of(ty) > 0
            {
                *value = Immediate::Pointer(self.copy_object_in(value.to_pointer()?, ty, role)?);
            }
        }
        Ok(())
    }

    fn copy_object_in(&mut self, original: Pointer, ty: Type, role: ObjectRole) -> InterpResult<Pointer> {
        let (data_size, call_span) = (self.abi.data_size_of(ty), self.get_current_span());
        if self.memory.find_lock(original, data_size).is_some_and(|lock| lock.frame_count == self.frames.len()) {
            return Err(Stop::new_ub("two argument objects of one call overlap")
                .with_help("pass a separate copy for each by-value parameter"));
        }
        let access = if role == ObjectRole::Argument { AccessKind::Read } else { AccessKind::Write };
        let source = self.memory.check_access(original, data_size, access)?;
        let allocation = self.memory.find_allocation(original);
        let is_constant = allocation.is_some_and(|allocation| allocation.storage == StorageKind::Constant);
        let origin =
            allocation.filter(|_| role == ObjectRole::Argument).map_or(call_span, |allocation| allocation.origin);

        // A callee that modifies a constant argument object may write to the constant itself.
        let storage = if is_constant { StorageKind::Constant } else { StorageKind::CallTemporary };
        let temporary = self.memory.allocate(self.abi.size_of(ty), self.abi.align_of(ty), storage, origin)?;
        self.frame_storage.push((temporary, storage));
        self.record_declared_type(temporary, ty);
        if role == ObjectRole::Argument {
            self.memory.copy_range(self.memory.check_access(temporary, data_size, AccessKind::Read)?, source);
        }
        self.memory.lock_object(original, data_size, role, call_span, self.frames.len());
        self.copied_objects.active.push(CopiedObject { original, temporary, ty, role, call_span });
        Ok(temporary)
    }

    /// Ends the active copies from `first_index` on. All of the originals are unlocked, even after an error.
    pub(crate) fn copy_objects_out(&mut self, first_index: usize, exit: CallExit) -> InterpResult {
        let mut outcome = Ok(());
        while self.copied_objects.active.len() > first_index
            && let Some(object) = self.copied_objects.active.pop()
        {
            self.memory.unlock_object(object.original);
            outcome = outcome.and_then(|()| self.copy_object_out(&object, exit));
        }
        outcome
    }

    fn copy_object_out(&mut self, object: &CopiedObject, exit: CallExit) -> InterpResult {
        let data_size = self.abi.data_size_of(object.ty);
        let original = self.memory.check_access(object.original, data_size, AccessKind::Read)?;
        let temporary = self.memory.check_access(object.temporary, data_size, AccessKind::Read)?;
        if (object.role, exit) == (ObjectRole::ReturnSlot, CallExit::Return) {
            self.memory.copy_range(original, temporary);
            self.record_returned_object(object.original, object.ty);
        } else if self.memory.invalidate_changed_bits(original, temporary, object.role)
            && let Some(allocation) = self.memory.find_allocation(object.original)
        {
            self.copied_objects.invalidating_calls.insert(allocation.origin, object.call_span);
        }
        Ok(())
    }
}
