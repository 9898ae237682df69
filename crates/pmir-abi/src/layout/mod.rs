//! Class layout: the offsets of a class's vptr, bases and fields (2.4).

mod allocate;
mod empty;
mod primary;
mod properties;
#[cfg(test)]
mod tests;

use pmir_ir::{ClassId, FieldId};
use rustc_hash::FxHashMap;

pub(crate) use allocate::compute_layout;

use crate::Abi;

/// An offset or a width in bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bits(pub u64);

impl Bits {
    /// Converts `bytes` to bits.
    pub fn from_bytes(bytes: u64) -> Bits {
        Bits(bytes * 8)
    }

    /// Returns the offset of the byte that contains this bit offset.
    pub fn byte_offset(self) -> u64 {
        self.0 / 8
    }

    /// Returns the index of this bit in its byte, where 0 is the least significant bit.
    pub fn bit_index(self) -> u32 {
        (self.0 % 8) as u32
    }

    /// Returns the number of bytes needed to store this number of bits.
    pub fn to_bytes_rounded_up(self) -> u64 {
        self.0.div_ceil(8)
    }

    fn align_to(self, bytes: u64) -> Bits {
        Bits(self.0.next_multiple_of(bytes * 8))
    }
}

impl std::ops::Add for Bits {
    type Output = Bits;

    fn add(self, other: Bits) -> Bits {
        Bits(self.0 + other.0)
    }
}

/// The base class with which a dynamic class shares its vptr (2.4 I).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrimaryBase {
    /// The class of the primary base.
    pub class: ClassId,
    /// Whether the primary base is virtual. Only a virtual primary base can be an indirect base.
    pub is_virtual: bool,
}

/// A direct or indirect virtual base of a complete object.
#[derive(Clone, Copy, Debug)]
pub struct VirtualBase {
    /// The class of the virtual base.
    pub class: ClassId,
    /// The offset of the virtual base in the complete object.
    pub offset: u64,
    /// If this is a primary base of another subobject, the location of that subobject, whose address it shares.
    primary_location: Option<BaseLocation>,
}

/// The location of a base subobject, in a form that is independent of the complete object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BaseLocation {
    /// The virtual base whose non-virtual part contains the subobject, or `None` for the class's own non-virtual part.
    pub(crate) virtual_base: Option<ClassId>,
    /// The offset of the subobject in that non-virtual part.
    pub(crate) offset: u64,
}

impl BaseLocation {
    /// Offset 0 in the class's own non-virtual part.
    pub(crate) const ZERO: Self = Self { virtual_base: None, offset: 0 };
}

/// The layout of a class. A dynamic class has a vptr at offset 0, and [`Abi::collect_vptr_offsets`] returns all its vptrs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClassLayout {
    /// The size of a complete object, `sizeof(C)`.
    pub size: u64,
    /// The alignment of a complete object, `alignof(C)`.
    pub align: u64,
    /// The data size, `dsize(C)`, which excludes reusable tail padding.
    pub data_size: u64,
    /// The non-virtual size, `nvsize(C)`, which excludes virtual bases.
    pub non_virtual_size: u64,
    /// The non-virtual alignment, `nvalign(C)`, which excludes virtual bases.
    pub non_virtual_align: u64,
    /// The base with which the class shares its vptr, if any.
    pub primary_base: Option<PrimaryBase>,
    /// The offset of each direct base in a complete object, in the order of [`pmir_ir::Class::bases`].
    pub base_offsets: Vec<u64>,
    /// The direct and indirect virtual bases, in inheritance graph order.
    pub virtual_bases: Vec<VirtualBase>,
    /// Whether this is an empty class (1.1), which may share its address with other subobjects.
    pub is_empty: bool,
    /// Whether this is a nearly empty class (1.1), which contains only a vptr and virtual bases.
    pub is_nearly_empty: bool,
    /// Whether the class is POD for the purpose of layout (1.1), so that its tail padding is never reused.
    pub is_pod: bool,
    /// The maximum alignment of the components, excluding the class's `align` attribute.
    pub(crate) natural_align: u64,
    virtual_base_index: FxHashMap<ClassId, u32>,
    /// Whether the class is `packed` and the attribute applies to all its fields.
    is_fully_packed: bool,
    /// Whether the class or any direct or indirect subobject is empty.
    has_empty_subobject: bool,
    /// Whether an empty base in the non-virtual part has a non-zero offset.
    has_displaced_empty_base: bool,
    /// Whether the class contains no vptr and no data member pointer at any depth.
    pub(crate) zero_is_all_zero_bytes: bool,
}

impl ClassLayout {
    /// Returns the offset of the virtual base `base` in a complete object, or `None` if `base` is not a virtual base.
    pub fn virtual_base_offset(&self, base: ClassId) -> Option<u64> {
        self.virtual_base_index.get(&base).map(|&index| self.virtual_bases[index as usize].offset)
    }
}

impl<'a> Abi<'a> {
    /// Returns the layout of `class`, which must be complete.
    pub fn layout(self, class: ClassId) -> &'a ClassLayout {
        self.try_layout(class).expect("only a complete class has a layout")
    }

    /// Returns the layout of `class`, or `None` if it is incomplete.
    pub fn try_layout(self, class: ClassId) -> Option<&'a ClassLayout> {
        self.class_tables(class).layout.as_ref()
    }

    /// Returns the byte offset of `field` in its declaring class. For a bit-field, it is the byte that contains the
    /// first bit.
    pub fn field_offset(self, field: FieldId) -> u64 {
        self.field_bit_offset(field).byte_offset()
    }

    /// Returns the bit offset of `field` in its declaring class. Bit-fields are allocated from the least significant
    /// bit.
    pub fn field_bit_offset(self, field: FieldId) -> Bits {
        self.tables.field_offsets[field]
    }

    /// Returns whether `field` makes its class non-empty.
    pub(crate) fn is_data_member(self, field: FieldId) -> bool {
        self[field].bit_width != Some(0) && !self.overlapping_layout(field).is_some_and(|layout| layout.is_empty)
    }

    /// Returns the layout of the class type of `field`, if it is potentially overlapping (`no_unique_address`).
    pub(crate) fn overlapping_layout(self, field: FieldId) -> Option<&'a ClassLayout> {
        let class = self.types.class(self[field].ty).filter(|_| self[field].attributes.no_unique_address)?;
        self.try_layout(class)
    }
}
