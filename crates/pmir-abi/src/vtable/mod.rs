//! Virtual tables (2.5) for complete objects, and construction virtual tables for their bases (2.6.4).

mod build;
mod entries;
mod overriders;
mod owners;
mod shape;
#[cfg(test)]
mod tests;

use pmir_ir::{ClassId, FuncId};
use rustc_hash::FxHashMap;

pub(crate) use build::{GroupPlan, build_group};
pub use entries::VtableEntries;
pub(crate) use shape::VtableShape;

use crate::{Abi, BaseCast, Symbol, WORD, Word};

/// The byte offset of the offset-to-top entry from a vtable's address point.
pub const OFFSET_TO_TOP_SLOT: i64 = -16;

/// The byte offset of the RTTI pointer from a vtable's address point.
pub const RTTI_SLOT: i64 = -8;

/// Identifies a vtable group, and therefore the dynamic type of an object whose vptrs point into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VtableId {
    /// The vtable group of a complete object of this dynamic class.
    Complete(ClassId),
    /// The construction vtable group of a base that has virtual bases, used while that base is constructed or
    /// destroyed.
    Construction {
        /// The class of the complete object.
        complete: ClassId,
        /// The class of the base under construction.
        base: ClassId,
        /// The offset of the base in the complete object.
        offset: u64,
    },
}

impl VtableId {
    /// Returns the dynamic type that the group describes. The address of that object or subobject is its *top*.
    pub fn class(self) -> ClassId {
        let (VtableId::Complete(class) | VtableId::Construction { base: class, .. }) = self;
        class
    }

    /// Returns the class of the complete object.
    pub fn complete(self) -> ClassId {
        let (VtableId::Complete(class) | VtableId::Construction { complete: class, .. }) = self;
        class
    }
}

/// A vtable group: a primary vtable followed by its secondary vtables.
#[derive(Clone, Debug, Default)]
pub struct VtableGroup {
    /// The entries of all the vtables, in address order.
    pub entries: VtableEntries,
    /// The address point of each vtable, in address order.
    pub address_points: Vec<AddressPoint>,
    by_offset: FxHashMap<i64, usize>,
    thunks: FxHashMap<FuncId, Vec<Thunk>>,
}

/// The position in a vtable group to which a vptr points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressPoint {
    /// The most derived class that uses this vptr.
    pub class: ClassId,
    /// The offset of the vptr from the top. It is negative for a virtual base that precedes a base under construction.
    pub vptr_offset: i64,
    /// The index of the entry to which the vptr points.
    pub index: usize,
    /// The number of function slots from `index` to the end of the vtable.
    pub slot_count: usize,
}

impl AddressPoint {
    /// Returns the byte offset of the address point from the start of the group.
    pub fn byte_offset(self) -> u64 {
        self.index as u64 * WORD
    }
}

/// One word of a vtable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VtableEntry {
    /// The vcall offset that a virtual thunk for this function adds to `this`.
    VcallOffset(FuncId, i64),
    /// The offset from the vptr to this virtual base.
    VbaseOffset(ClassId, i64),
    /// The offset from the vptr to the top of the object.
    OffsetToTop(i64),
    /// The pointer to the `std::type_info` of this class and its type.
    Rtti(ClassId, pmir_ir::Type),
    /// A function slot, with its final overrider and the pointer stored in it.
    Function(Overrider, SlotContent),
}

/// The function that a virtual call through one slot invokes, and the adjustments that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overrider {
    /// The final overrider: a method, or a destructor's complete or deleting variant. It may be pure or deleted.
    pub function: FuncId,
    /// The offset from the vptr's address to the overrider's `this`.
    pub this_offset: i64,
    /// The covariant return adjustment, which applies to a non-null result.
    pub result: BaseCast,
}

/// The kind of pointer stored in a function slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotContent {
    /// The address of the final overrider.
    Direct,
    /// The address of a thunk for the final overrider.
    Thunk(Thunk),
    /// The address of `__cxa_pure_virtual`.
    Pure,
    /// The address of `__cxa_deleted_virtual`.
    Deleted,
    /// A null pointer. The slot belongs to a virtual primary base at a different offset, so no call uses it.
    Unused,
}

/// An entry point that adjusts `this`, calls `function`, and converts the result (3.2.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thunk {
    /// The target function of the thunk.
    pub function: FuncId,
    /// The non-virtual `this` adjustment, which is applied first.
    pub this_offset: i64,
    /// The byte offset of a vcall offset from the address point of the adjusted `this`. The vcall offset is added
    /// second.
    pub vcall_offset_offset: Option<i64>,
    /// The covariant return adjustment, which applies to a non-null result.
    pub result: BaseCast,
}

impl VtableEntry {
    /// Returns the in-memory representation of this entry.
    pub fn to_word(self) -> Word {
        let address = |symbol| Word::Address(symbol, 0);
        match self {
            Self::VcallOffset(_, offset) | Self::VbaseOffset(_, offset) | Self::OffsetToTop(offset) => {
                Word::Int(offset)
            }
            Self::Rtti(_, ty) => address(Symbol::TypeInfo(ty)),
            Self::Function(overrider, SlotContent::Direct) => address(Symbol::Function(overrider.function)),
            Self::Function(_, SlotContent::Thunk(thunk)) => address(Symbol::Thunk(thunk)),
            Self::Function(_, SlotContent::Pure) => address(Symbol::RuntimeFunction("__cxa_pure_virtual")),
            Self::Function(_, SlotContent::Deleted) => address(Symbol::RuntimeFunction("__cxa_deleted_virtual")),
            Self::Function(_, SlotContent::Unused) => Word::Int(0),
        }
    }
}

impl VtableGroup {
    /// Returns the address point of the vptr at `vptr_offset` from the top. A construction group has none for a base
    /// that neither has virtual bases nor is part of one.
    pub fn find_address_point(&self, vptr_offset: i64) -> Option<AddressPoint> {
        self.by_offset.get(&vptr_offset).map(|&index| self.address_points[index])
    }

    /// Returns the entry at the byte offset `slot` from the address point of the vptr at `vptr_offset`.
    pub fn find_entry(&self, vptr_offset: i64, slot: i64) -> Option<VtableEntry> {
        let point = self.find_address_point(vptr_offset)?;
        let (index, aligned) = (slot / WORD as i64, slot % WORD as i64 == 0);
        let index =
            point.index.checked_add_signed(index as isize).filter(|_| aligned && index < point.slot_count as i64)?;
        Some(self.entries.get_entry(index))
    }
}

impl<'a> Abi<'a> {
    /// Returns the vtable group `id`, which is built on first use.
    pub fn vtable(self, id: VtableId) -> &'a VtableGroup {
        match id {
            VtableId::Complete(class) => self.class_tables(class).vtable.get_or_init(|| build_group(self, id)),
            VtableId::Construction { complete, .. } => self.vtt(complete).get_construction_group(self, id),
        }
    }

    /// Returns the number of entries in the vtable group of the dynamic `class`, without building the group.
    pub(crate) fn count_vtable_words(self, class: ClassId) -> u64 {
        // The offset to top and the RTTI pointer.
        const HEADER_WORD_COUNT: usize = 2;
        let count_words = |class, is_virtual| {
            (self.get_offset_entries(class, is_virtual).entries.len()
                + HEADER_WORD_COUNT
                + self.get_vtable_shape(class).slots.len()) as u64
        };
        if self.has_one_vptr(class) {
            return count_words(class, false);
        }
        let graph = self.subobjects(class);
        let owners = owners::VtableOwners::new(self, graph);
        let owners = owners.select_for_group(self, VtableId::Complete(class));
        owners.iter().map(|owner| count_words(graph[owner.subobject].class, graph[owner.subobject].is_virtual)).sum()
    }

    /// Returns whether `class` has exactly one vptr, at offset 0, and no virtual base.
    pub fn has_one_vptr(self, class: ClassId) -> bool {
        self[class].facts.dynamic && self.get_vtable_shape(class).has_single_vptr
    }

    /// Returns the byte offset of the slot of `method`, a virtual method or destructor variant, from the address point
    /// of its declaring class.
    pub fn get_vtable_slot_offset(self, method: FuncId) -> u64 {
        let class = self[method].this_class().expect("a virtual function is a member");
        self.get_vtable_shape(class).get_slot_index(method) as u64 * WORD
    }

    /// Returns the byte offset of the virtual base offset for `base` from the address point of any `class` subobject.
    pub fn get_vbase_offset_offset(self, class: ClassId, base: ClassId) -> i64 {
        self.get_vtable_shape(class).get_vbase_offset_offset(base)
    }

    /// Returns the thunks that must be emitted with the definition of `function`, because other modules' vtables may
    /// reference them.
    pub fn get_thunks(self, function: FuncId) -> &'a [Thunk] {
        let class =
            self[function].this_class().filter(|&class| self[function].is_virtual() && !self[class].bases.is_empty());
        let thunks = class.and_then(|class| self.vtable(VtableId::Complete(class)).thunks.get(&function));
        thunks.map_or(&[], Vec::as_slice)
    }
}
