//! Compact storage for the entries of a vtable group. A module may have millions of entries, and most are an unadjusted
//! function.

use pmir_ir::FuncId;

use super::{Overrider, SlotContent, VtableEntry};
use crate::BaseCast;

/// A sequence of [`VtableEntry`] values, stored in 8 bytes each in the common case.
#[derive(Clone, Debug, Default)]
pub struct VtableEntries {
    words: Vec<PackedEntry>,
    unpacked: Vec<VtableEntry>,
}

#[derive(Clone, Copy, Debug)]
enum PackedEntry {
    /// A function slot that needs no adjustment.
    Unadjusted(FuncId),
    /// An index into `unpacked`.
    Unpacked(u32),
}

fn make_unadjusted_entry(function: FuncId) -> VtableEntry {
    VtableEntry::Function(Overrider { function, this_offset: 0, result: BaseCast::default() }, SlotContent::Direct)
}

impl VtableEntries {
    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Returns whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Returns the entry at `index`, which must be less than [`Self::len`].
    pub fn get_entry(&self, index: usize) -> VtableEntry {
        match self.words[index] {
            PackedEntry::Unadjusted(function) => make_unadjusted_entry(function),
            PackedEntry::Unpacked(unpacked_index) => self.unpacked[unpacked_index as usize],
        }
    }

    /// Iterates over the entries in address order.
    pub fn iter(&self) -> impl Iterator<Item = VtableEntry> {
        (0..self.len()).map(|index| self.get_entry(index))
    }

    pub(super) fn push(&mut self, entry: VtableEntry) {
        self.words.push(match entry {
            VtableEntry::Function(overrider, _) if entry == make_unadjusted_entry(overrider.function) => {
                PackedEntry::Unadjusted(overrider.function)
            }
            _ => {
                self.unpacked.push(entry);
                PackedEntry::Unpacked(self.unpacked.len() as u32 - 1)
            }
        });
    }

    pub(super) fn extend(&mut self, entries: impl IntoIterator<Item = VtableEntry>) {
        for entry in entries {
            self.push(entry);
        }
    }
}
