//! Access restrictions within a live allocation. They apply to the past-the-end element of an array, through a pointer
//! that `element` derived from that array, and to an object that an active call has copied.

use pmir_ir::Span;

use crate::error::{InterpResult, Stop};
use crate::memory::{Allocation, Memory, MemoryRange};
use crate::value::Pointer;

/// The result of `element p, N` on an array of `N` elements, or a subobject of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ArrayEnd {
    address: u64,
    length: u64,
    element: Span,
}

/// The role of a by-value object in a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ObjectRole {
    Argument,
    ReturnSlot,
}

pub(crate) struct AccessLock {
    size: u64,
    role: ObjectRole,
    call: Span,
    /// The number of frames below the callee's frame.
    pub frame_count: usize,
}

impl Allocation {
    /// Locks never overlap, so only the last one that starts before the range's end can overlap the range.
    fn find_lock(&self, offset: u64, size: u64) -> Option<&AccessLock> {
        let (&start, lock) = self.locks.range(..offset.saturating_add(size)).next_back()?;
        (size > 0 && offset < start + lock.size).then_some(lock)
    }

    #[cold]
    pub(super) fn check_unlocked(&self, action: &str, offset: u64, size: u64) -> InterpResult {
        let Some(lock) = self.find_lock(offset, size) else { return Ok(()) };
        let (object, help) = match lock.role {
            ObjectRole::Argument => ("an argument object", "pass a copy of the object"),
            ObjectRole::ReturnSlot => ("a return slot", "return into a temporary, and `copy` it after the call"),
        };
        Err(Stop::new_ub(format!("{action} {object} through an alias during its call"))
            .with_label(lock.call, "this call may copy the object, so only its parameter may access it")
            .with_help(help))
    }
}

impl Memory {
    /// Marks `pointer` as the past-the-end address that the instruction at `element` computed for an array of `length`
    /// elements.
    pub fn mark_array_end(&mut self, pointer: Pointer, length: u64, element: Span) -> Pointer {
        let end = ArrayEnd { address: pointer.address, length, element };
        Pointer { array_end: Some(self.array_ends.intern(end)), ..pointer }
    }

    fn get_array_end(&self, pointer: Pointer) -> Option<ArrayEnd> {
        pointer.array_end.map(|end| self.array_ends[end]).filter(|end| end.address == pointer.address)
    }

    /// Returns the address `offset` bytes into `object`. It inherits the past-the-end mark of `object`.
    #[inline]
    pub fn derive_subobject(&mut self, object: Pointer, offset: i64) -> Pointer {
        if object.array_end.is_none() {
            return object.add_offset(offset);
        }
        match self.get_array_end(object) {
            None => object.add_offset(offset),
            Some(end) => self.mark_array_end(object.add_offset(offset), end.length, end.element),
        }
    }

    #[cold]
    pub(super) fn check_array_end(&self, pointer: Pointer, size: u64) -> InterpResult {
        let Some(ArrayEnd { length, element, .. }) = self.get_array_end(pointer).filter(|_| size > 0) else {
            return Ok(());
        };
        let message = format!("`element` out of range: index {length} is the array's end, and cannot be accessed");
        Err(Stop::new_ub(message).with_label(element, "the address is computed here"))
    }

    pub fn find_lock(&self, start: Pointer, size: u64) -> Option<&AccessLock> {
        let allocation = self.find_allocation(start)?;
        allocation.find_lock(start.address.wrapping_sub(allocation.base), size)
    }

    /// Forbids access to `size` bytes at `start`, which [`Memory::check_access`] has just accepted.
    pub fn lock_object(&mut self, start: Pointer, size: u64, role: ObjectRole, call: Span, frame_count: usize) {
        if let Some(allocation) = self.find_allocation_mut(start) {
            allocation.locks.insert(start.address - allocation.base, AccessLock { size, role, call, frame_count });
        }
    }

    pub fn unlock_object(&mut self, start: Pointer) {
        if let Some(allocation) = self.find_allocation_mut(start) {
            allocation.locks.remove(&(start.address - allocation.base));
        }
    }

    /// Marks as uninitialised the bits of `original` that the callee changed in `temporary`. Returns whether there are
    /// any.
    pub fn invalidate_changed_bits(&mut self, original: MemoryRange, temporary: MemoryRange, role: ObjectRole) -> bool {
        let mut has_changed = false;
        for offset in (0..original.size).step_by(8) {
            let size = (original.size - offset).min(8);
            let old = self.read_word(original.slice_range(offset, size));
            let new = self.read_word(temporary.slice_range(offset, size));
            let changed_bits = match role {
                ObjectRole::Argument => (old.bits ^ new.bits) | new.uninit_mask,
                // The temporary started uninitialised, so those bits have not been written.
                ObjectRole::ReturnSlot => (old.bits ^ new.bits) & !new.uninit_mask,
            };
            if changed_bits & !old.uninit_mask != 0 {
                self.write_word(original.slice_range(offset, size), old.bits, old.uninit_mask | changed_bits);
                has_changed = true;
            }
        }
        has_changed
    }
}
