//! Reads, writes and copies of validated ranges, which keep the initialisation mask and the shadow values consistent
//! with the bytes.

use std::ffi::CStr;
use std::ptr;

use pmir_ir::Span;

use crate::error::{InterpResult, Stop, UninitOrigin};
use crate::memory::escape::EscapeState;
use crate::memory::{AccessKind, Allocation, MIN_ADDRESS, Memory, MemoryRange};
use crate::value::{Immediate, MaskedBits, MemberPointer, Pointer, get_low_mask};

impl Memory {
    /// Reads `range`, which is at most eight bytes long, as a little-endian integer.
    #[inline]
    pub fn read_word(&self, range: MemoryRange) -> MaskedBits {
        let (mut bytes, mut init_mask) = ([0; 8], [0xff; 8]);
        let size = range.size as usize;
        // SAFETY: `range` is readable, and the slice index checks that `size` is at most 8.
        unsafe { ptr::copy_nonoverlapping(range.address as *const u8, bytes[..size].as_mut_ptr(), size) };
        if let Some(mask) = range.index.and_then(|index| self.allocations[index as usize].init_mask.as_ref()) {
            init_mask[..size].copy_from_slice(&mask[range.as_indices()]);
        }
        MaskedBits { bits: u64::from_le_bytes(bytes), uninit_mask: !u64::from_le_bytes(init_mask) }
    }

    /// Writes the low bytes of `bits` to `range`, which is at most eight bytes long.
    #[inline]
    pub fn write_word(&mut self, range: MemoryRange, bits: u64, uninit_mask: u64) {
        let size = range.size as usize;
        // SAFETY: `range` is writable, and the slice index checks that `size` is at most 8.
        unsafe { ptr::copy_nonoverlapping(bits.to_le_bytes()[..size].as_ptr(), range.address as *mut u8, size) };
        if size == 8 && bits >= MIN_ADDRESS {
            self.record_possible_address(range, bits);
        }
        let Some(index) = range.index else { return };
        let allocation = &mut self.allocations[index as usize];
        allocation.remove_shadow_values(range);
        if allocation.init_mask.is_some()
            || uninit_mask & get_low_mask(8 * size as u32) != 0 && allocation.escape_state != EscapeState::Escaped
        {
            allocation.get_init_mask_mut()[range.as_indices()].copy_from_slice(&(!uninit_mask).to_le_bytes()[..size]);
        }
    }

    /// Returns the shadow value of the store that started at `range`, unless it has been overwritten.
    pub fn get_shadow_value(&self, range: MemoryRange) -> Option<Immediate> {
        self.allocations[range.index? as usize].shadow_values.get(&range.offset).copied()
    }

    /// Records `value` as the shadow value of the bytes that were just written to `range`.
    pub fn set_shadow_value(&mut self, range: MemoryRange, value: Immediate) {
        if self.get_escape_state(range) == EscapeState::Escaped {
            self.mark_value_escaped(value);
        }
        if let Some(index) = range.index {
            self.allocations[index as usize].shadow_values.insert(range.offset, value);
        }
    }

    /// Sets every byte of `range` to `byte`, of which the bits in `uninit_mask` are uninitialised.
    pub fn fill_range(&mut self, range: MemoryRange, byte: u8, uninit_mask: u8) {
        // SAFETY: `range` was validated for writing.
        unsafe { ptr::write_bytes(range.address as *mut u8, byte, range.size as usize) };
        self.set_uninit_mask(range, uninit_mask);
    }

    /// Records that `range` was overwritten, and that each byte has the uninitialised bits `uninit_mask`.
    pub(super) fn set_uninit_mask(&mut self, range: MemoryRange, uninit_mask: u8) {
        let Some(index) = range.index else { return };
        let allocation = &mut self.allocations[index as usize];
        allocation.remove_shadow_values(range);
        if allocation.init_mask.is_some() || uninit_mask != 0 && allocation.escape_state != EscapeState::Escaped {
            allocation.get_init_mask_mut()[range.as_indices()].fill(!uninit_mask);
        }
    }

    /// Copies `from` to `to` with all shadow state. The ranges have equal sizes, and may overlap.
    pub fn copy_range(&mut self, to: MemoryRange, from: MemoryRange) {
        assert_eq!(to.size, from.size);
        // SAFETY: both ranges were validated, and `ptr::copy` allows them to overlap.
        unsafe { ptr::copy(from.address as *const u8, to.address as *mut u8, to.size as usize) };
        let is_escaped = self.get_escape_state(to) == EscapeState::Escaped;
        let source = from.index.map(|index| &self.allocations[index as usize]);
        let inherited_state = self.get_escape_state(from).min(EscapeState::Borrowed);
        let init_mask = source
            .filter(|_| !is_escaped)
            .and_then(|source| source.init_mask.as_ref())
            .map(|mask| mask[from.as_indices()].to_vec());
        let may_contain_address = source.is_some_and(|source| source.may_contain_address);
        let end = from.offset + from.size;
        let shadow_values: Vec<_> = (source.iter().flat_map(|source| source.shadow_values.range(from.offset..end)))
            .filter(|&(offset, &shadow_value)| offset + get_shadow_size(shadow_value) <= end)
            .map(|(offset, &shadow_value)| (offset - from.offset + to.offset, shadow_value))
            .collect();
        if is_escaped {
            for &(_, shadow_value) in &shadow_values {
                self.mark_value_escaped(shadow_value);
            }
            if may_contain_address {
                for pointer in self.find_addresses(to) {
                    self.mark_escaped(pointer);
                }
            }
        }
        let Some(index) = to.index else { return };
        let target = &mut self.allocations[index as usize];
        target.escape_state = target.escape_state.max(inherited_state);
        target.may_contain_address |= may_contain_address;
        target.remove_shadow_values(to);
        target.shadow_values.extend(shadow_values);
        match (init_mask, &mut target.init_mask) {
            (Some(init_mask), _) => target.get_init_mask_mut()[to.as_indices()].copy_from_slice(&init_mask),
            (None, Some(mask)) => mask[to.as_indices()].fill(0xff),
            (None, None) => {}
        }
    }

    /// Returns the pointers that are stored in `range`, each with its offset from the start of `range`.
    pub fn iter_pointers(&self, range: MemoryRange) -> impl Iterator<Item = (u64, Pointer)> {
        let shadow_values = range.index.map(|index| &self.allocations[index as usize].shadow_values);
        let shadow_values = shadow_values
            .into_iter()
            .flat_map(move |shadow_values| shadow_values.range(range.offset..range.offset + range.size));
        shadow_values.filter_map(move |(&offset, &shadow_value)| match shadow_value {
            Immediate::Pointer(pointer) if offset + 8 <= range.offset + range.size => {
                Some((offset - range.offset, pointer))
            }
            _ => None,
        })
    }

    /// Returns the origin of the uninitialised bits in `range`, for a load at the span `read`.
    #[cold]
    pub fn find_uninit_origin(&self, range: MemoryRange, read: Span) -> UninitOrigin {
        match self.get_shadow_value(range) {
            Some(Immediate::Bits { origin, .. }) => origin,
            _ => UninitOrigin {
                read,
                allocated: range.index.map_or(Span::NONE, |index| self.allocations[index as usize].origin),
            },
        }
    }

    /// Creates the error for a use of the uninitialised bytes in `range`.
    pub fn report_uninit_read(&self, range: MemoryRange, message: &str) -> Stop {
        Stop::new_ub(message).with_origin(self.find_uninit_origin(range, Span::NONE))
    }

    /// The fast path of [`Memory::read_string`]. Returns the string at `start` if it is fully initialised, and
    /// terminated within `limit` bytes and within a live allocation.
    fn find_valid_string(&self, start: Pointer, limit: u64) -> Option<&[u8]> {
        let bytes = self.get_bytes_from(start)?;
        let text = CStr::from_bytes_until_nul(&bytes[..limit.min(bytes.len() as u64) as usize]).ok()?.to_bytes();
        let range = self.check_access(start, text.len() as u64 + 1, AccessKind::Read).ok()?;
        let mask = self.allocations[range.index? as usize].init_mask.as_ref();
        mask.is_none_or(|mask| mask[range.as_indices()].iter().fold(0xff, |all, byte| all & byte) == 0xff)
            .then_some(text)
    }

    /// Reads the NUL-terminated string at `start`, up to `limit` bytes.
    pub fn read_string(&self, start: Pointer, limit: u64) -> InterpResult<Vec<u8>> {
        if let Some(text) = self.find_valid_string(start, limit) {
            return Ok(text.into());
        }
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < limit {
            let range = self.check_access(start.add_offset(bytes.len() as i64), 1, AccessKind::Read)?;
            match self.read_word(range) {
                MaskedBits { uninit_mask: 1.., .. } => {
                    return Err(self.report_uninit_read(range, "use of a string with an uninitialised byte"));
                }
                MaskedBits { bits: 0, .. } => break,
                MaskedBits { bits, .. } => bytes.push(bits as u8),
            }
        }
        Ok(bytes)
    }
}

/// The size in bytes of the largest shadow value, which is a method pointer.
const MAX_SHADOW_SIZE: u64 = 16;

fn get_shadow_size(shadow_value: Immediate) -> u64 {
    match shadow_value {
        Immediate::MemberPointer(MemberPointer::Method(..)) => MAX_SHADOW_SIZE,
        Immediate::Bits { .. } => 1,
        _ => 8,
    }
}

impl Allocation {
    fn get_init_mask_mut(&mut self) -> &mut [u8] {
        self.init_mask.get_or_insert_with(|| vec![0xff; self.size as usize])
    }

    #[inline]
    fn remove_shadow_values(&mut self, range: MemoryRange) {
        if !self.shadow_values.is_empty() {
            let candidates = range.offset.saturating_sub(MAX_SHADOW_SIZE - 1)..range.offset + range.size;
            self.shadow_values
                .extract_if(candidates, |offset, &mut shadow_value| {
                    offset + get_shadow_size(shadow_value) > range.offset
                })
                .for_each(drop);
        }
    }
}
