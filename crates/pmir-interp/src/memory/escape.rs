//! Tracks which allocations have escaped to foreign code, and detects invalid writes by that code.
//!
//! Foreign loads and stores are not instrumented, so the model is conservative: an escaped allocation counts as fully
//! initialised, and every allocation that is reachable from it escapes too.

use pmir_ir::Span;

use crate::error::{InterpResult, Stop};
use crate::memory::{AccessKind, Allocation, CANARY, Memory, MemoryRange, RED_ZONE_SIZE, StorageKind};
use crate::value::{AllocId, Immediate, Pointer, Provenance};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EscapeState {
    Private,
    /// Foreign code had the address during a call whose effects are known. The allocation may contain foreign pointers.
    Borrowed,
    /// Foreign code may have kept the address and may write at any time, so every byte counts as initialised.
    Escaped,
}

/// The contents of a constant before foreign code received a mutable pointer to it.
pub(crate) struct Snapshot {
    pointer: Pointer,
    bytes: Vec<u8>,
}

/// A write by foreign code past the end of an allocation.
pub(crate) enum BufferOverflow {
    /// The write ends within the red zone.
    Contained(Stop),
    /// The write reaches the end of the red zone, so it may have corrupted the host's heap.
    IntoHeap(Stop),
}

impl Allocation {
    /// Returns the bytes of this live allocation, followed by its red zone.
    fn get_padded_bytes(&self) -> &[u8] {
        // SAFETY: the allocation is live, and its block has this length and was zero-filled when it was allocated.
        unsafe { std::slice::from_raw_parts(self.base as *const u8, self.size as usize + RED_ZONE_SIZE) }
    }
}

impl Memory {
    /// Checks that `pointer`, which is passed to foreign code, does not refer to freed memory.
    pub fn check_live(&self, pointer: Pointer) -> InterpResult {
        match pointer.provenance {
            Provenance::Allocation(_) => self.resolve_allocation(pointer, "passing to C").map(drop),
            _ => Ok(()),
        }
    }

    pub fn is_foreign(&self, pointer: Pointer) -> bool {
        matches!(self.resolve_allocation(pointer, ""), Ok(None))
    }

    pub fn has_foreign_pointers(&self) -> bool {
        !self.foreign_pages.is_empty()
    }

    /// Marks as freed the allocations that foreign code freed while no foreign call was active on its thread.
    pub fn process_foreign_frees(&mut self) {
        while let Some(AllocId { index, generation }) = self.foreign_frees.pop_freed_block() {
            let allocation = &self.allocations[index as usize];
            if allocation.generation == generation && allocation.freed.is_none() {
                self.take_block(index);
                self.mark_freed(index, Span::NONE);
            }
        }
    }

    /// Converts an `address` that foreign code produced to a pointer, and recovers its provenance.
    pub fn import_pointer(&mut self, address: u64) -> Pointer {
        self.process_foreign_frees();
        let provenance = self.find_provenance(address).unwrap_or(Provenance::Foreign);
        let pointer = Pointer { provenance, ..Pointer::from_address(address) };
        self.expose_provenance(pointer);
        pointer
    }

    /// Converts `address`, which was read from `range` and has no shadow value, to a pointer.
    pub fn decode_pointer(&mut self, range: MemoryRange, address: u64) -> Pointer {
        if self.get_escape_state(range) == EscapeState::Private {
            Pointer::from_address(address)
        } else {
            self.import_pointer(address)
        }
    }

    pub(super) fn get_escape_state(&self, range: MemoryRange) -> EscapeState {
        range.index.map_or(EscapeState::Escaped, |index| self.allocations[index as usize].escape_state)
    }

    pub fn mark_borrowed(&mut self, pointer: Pointer) {
        if let Some(allocation) = self.find_allocation_mut(pointer) {
            allocation.escape_state = allocation.escape_state.max(EscapeState::Borrowed);
        }
    }

    /// Marks the allocation of `pointer`, and every allocation that is reachable from it, as escaped.
    pub fn mark_escaped(&mut self, pointer: Pointer) {
        let mut worklist = vec![pointer];
        while let Some(pointer) = worklist.pop() {
            let Ok(Some(index)) = self.resolve_allocation(pointer, "") else { continue };
            let allocation = &mut self.allocations[index as usize];
            if allocation.escape_state != EscapeState::Escaped && allocation.storage.is_heap() {
                self.foreign_frees.watch_block(allocation.base, AllocId { index, generation: allocation.generation });
            }
            allocation.escape_state = EscapeState::Escaped;
            allocation.init_mask = None;
            for shadow_value in std::mem::take(&mut allocation.shadow_values).into_values() {
                if let Immediate::Pointer(stored) = shadow_value {
                    worklist.push(stored);
                }
            }
            if std::mem::take(&mut allocation.may_contain_address) {
                let contents =
                    MemoryRange { index: Some(index), offset: 0, address: allocation.base, size: allocation.size };
                worklist.extend(self.find_addresses(contents));
            }
        }
    }

    /// Records that the word `bits` was stored in `range`, where foreign code may interpret it as a pointer.
    #[inline]
    pub(super) fn record_possible_address(&mut self, range: MemoryRange, bits: u64) {
        match range.index.map(|index| &mut self.allocations[index as usize]) {
            Some(allocation) if allocation.escape_state != EscapeState::Escaped => {
                allocation.may_contain_address = true
            }
            _ => {
                if let Some(pointer) = self.find_unshared_allocation(bits) {
                    self.mark_escaped(pointer);
                }
            }
        }
    }

    /// Returns the allocations that have not escaped and whose addresses occur as aligned words in `range`.
    pub(super) fn find_addresses(&self, range: MemoryRange) -> Vec<Pointer> {
        let offsets = (range.address.wrapping_neg() % 8..range.size.saturating_sub(7)).step_by(8);
        offsets
            .filter_map(|offset| self.find_unshared_allocation(self.read_word(range.slice_range(offset, 8)).bits))
            .collect()
    }

    fn find_unshared_allocation(&self, address: u64) -> Option<Pointer> {
        let index = self.find_exposed_index(address)?;
        (self.allocations[index as usize].escape_state != EscapeState::Escaped).then(|| self.get_base_pointer(index))
    }

    /// Applies [`Memory::mark_escaped`] to `value`, which is a pointer or an integer that may be an address.
    pub fn mark_value_escaped(&mut self, value: Immediate) {
        if let Ok(pointer) = value.to_pointer() {
            self.mark_escaped(pointer);
        }
    }

    /// Returns the bytes from `start` to the end of its allocation, even if uninitialised, or `None` for foreign
    /// memory.
    pub fn get_bytes_from(&self, start: Pointer) -> Option<&[u8]> {
        let allocation = self.find_allocation(start)?;
        allocation
            .get_padded_bytes()
            .get(start.address.checked_sub(allocation.base)? as usize..allocation.size as usize)
    }

    pub fn record_foreign_write(&mut self, start: Pointer, size: u64) -> InterpResult {
        if size == 0 {
            return Ok(());
        }
        let range = self.check_access(start, size, AccessKind::Write)?;
        self.mark_borrowed(start);
        self.set_uninit_mask(range, 0);
        Ok(())
    }

    /// Checks the red zone of the allocation of `pointer` for a write by foreign code.
    pub fn find_overflow(&self, pointer: Pointer) -> Option<BufferOverflow> {
        let allocation = self.find_allocation(pointer)?;
        let red_zone = &allocation.get_padded_bytes()[allocation.size as usize..];
        if red_zone == [CANARY; RED_ZONE_SIZE] {
            return None;
        }
        let length = red_zone.iter().rposition(|&byte| byte != CANARY)? + 1;
        let stop = allocation.report_out_of_bounds("C writing", allocation.size, length as u64);
        Some(if length < RED_ZONE_SIZE { BufferOverflow::Contained(stop) } else { BufferOverflow::IntoHeap(stop) })
    }

    /// Copies the bytes around `pointer`, if it points into a constant.
    pub fn take_snapshot(&self, pointer: Pointer) -> Option<Snapshot> {
        let constant =
            self.find_allocation(pointer).filter(|allocation| allocation.storage == StorageKind::Constant)?;
        Some(Snapshot { pointer, bytes: constant.get_window(pointer).to_vec() })
    }

    pub fn check_unchanged(&self, Snapshot { pointer, bytes }: &Snapshot) -> InterpResult {
        match self.find_allocation(*pointer) {
            Some(constant) if constant.get_window(*pointer) != bytes => {
                Err(constant.report_constant_write("C writing"))
            }
            _ => Ok(()),
        }
    }
}

impl Allocation {
    /// Returns the bytes within `WINDOW_SIZE` of `pointer`. Comparing the whole of a large constant would slow down
    /// every call.
    fn get_window(&self, pointer: Pointer) -> &[u8] {
        const WINDOW_SIZE: usize = 1024;
        let (bytes, offset) = (self.get_padded_bytes(), pointer.address.saturating_sub(self.base) as usize);
        &bytes[offset.saturating_sub(WINDOW_SIZE).min(bytes.len())..offset.saturating_add(WINDOW_SIZE).min(bytes.len())]
    }
}
