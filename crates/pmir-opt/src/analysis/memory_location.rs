//! Memory locations, and the overlap test for two locations in one allocation.
//!
//! A location describes its address twice. It is exactly a constant offset from a *base*, which is the last pointer
//! that was computed with a variable operand. It is also within a range of offsets from its *underlying object*, and
//! congruent to a known remainder modulo a stride. For an array of 8 structs of two `i32` fields:
//!
//! ```text
//! %e = element %array, %i      base %e, offset 0    offsets 0..=64 from %array, 0 modulo 8
//! %y = field Point::y, %e      base %e, offset 4    offsets 4..=68 from %array, 4 modulo 8
//! ```
//!
//! Two locations with one base are compared exactly. Others are disjoint if their ranges are, or if their remainders
//! keep them apart, as for `array[i].x` and `array[j].y`. This relies on `element` staying within its array and on
//! index arithmetic not overflowing, both of which the language requires. Every operation takes constant time.

use pmir_ir::{GlobalId, Value};

/// A pointer that offsets are relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BasePointer {
    Global(GlobalId),
    Value(Value),
}

/// An offset or size that exceeds every object, and so stands for "unbounded". Sums of a few of them do not overflow.
pub(super) const UNBOUNDED: i64 = 1 << 60;

/// A range of `size` bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryLocation {
    /// The range starts exactly `offset` bytes from `base`.
    pub base: BasePointer,
    pub offset: i64,
    pub size: i64,
    /// The range is in the allocation of `underlying_object`, and starts between `min_offset` and `max_offset` bytes
    /// from it.
    pub underlying_object: BasePointer,
    pub min_offset: i64,
    pub max_offset: i64,
    /// The distance from `underlying_object` is `remainder` plus a multiple of `stride`.
    remainder: i64,
    stride: u64,
    /// The part of `max_offset` that only a past-the-end pointer reaches, and so a load or store does not.
    past_the_end_bytes: i64,
    /// Whether an `offset` with a variable operand was applied. If `underlying_object` is null or was made from an
    /// integer, the location may then be in any allocation whose address has escaped.
    pub(super) has_variable_offset: bool,
}

impl MemoryLocation {
    /// The empty location that `pointer` points to.
    pub(super) fn new(pointer: BasePointer) -> Self {
        Self {
            base: pointer,
            offset: 0,
            size: 0,
            underlying_object: pointer,
            min_offset: 0,
            max_offset: 0,
            remainder: 0,
            stride: 0,
            past_the_end_bytes: 0,
            has_variable_offset: false,
        }
    }

    pub(super) fn add_constant_offset(self, bytes: i64) -> Self {
        let add_to_bound =
            |bound: i64| if bound.abs() < UNBOUNDED { (bound + bytes).clamp(-UNBOUNDED, UNBOUNDED) } else { bound };
        Self {
            offset: self.offset.wrapping_add(bytes),
            remainder: self.remainder.wrapping_add(bytes),
            min_offset: add_to_bound(self.min_offset),
            max_offset: add_to_bound(self.max_offset),
            past_the_end_bytes: 0,
            ..self
        }
    }

    /// The location of `result`, which adds a multiple of `scale` to this address. The factor is in `0..=max_index`,
    /// or is arbitrary if that is `None`.
    pub(super) fn add_variable_offset(self, result: Value, scale: u64, max_index: Option<u64>) -> Self {
        let stride = compute_gcd(self.stride, scale);
        let location = Self { base: BasePointer::Value(result), offset: 0, stride, ..self };
        match max_index.and_then(|max_index| i64::try_from(max_index.checked_mul(scale)?).ok()) {
            Some(max_bytes) if max_bytes < UNBOUNDED && self.max_offset.abs() < UNBOUNDED => Self {
                max_offset: (self.max_offset + max_bytes).min(UNBOUNDED),
                past_the_end_bytes: scale as i64,
                ..location
            },
            _ => Self { min_offset: -UNBOUNDED, max_offset: UNBOUNDED, past_the_end_bytes: 0, ..location },
        }
    }

    /// As [`Self::add_variable_offset`], for the `offset` instruction `result`, which may leave the allocation.
    pub(super) fn add_unconstrained_offset(self, result: Value) -> Self {
        Self { has_variable_offset: true, ..self.add_variable_offset(result, 1, None) }
    }

    pub fn with_size(self, size: u64) -> Self {
        Self { size: size.min(UNBOUNDED as u64) as i64, ..self }
    }

    pub(super) fn exclude_past_the_end(self) -> Self {
        Self { max_offset: (self.max_offset - self.past_the_end_bytes).max(self.min_offset), ..self }
    }

    pub(super) fn widen_to_allocation(self) -> Self {
        Self {
            size: UNBOUNDED,
            min_offset: -UNBOUNDED,
            max_offset: UNBOUNDED,
            stride: 1,
            ..self.add_constant_offset(-UNBOUNDED / 2)
        }
    }

    /// Whether both locations are certainly the same bytes.
    pub fn must_alias(&self, other: &Self) -> bool {
        (self.base, self.offset, self.size) == (other.base, other.offset, other.size)
    }

    /// Whether every byte of `other` is certainly in this location.
    pub fn contains(&self, other: &Self) -> bool {
        self.base == other.base && (0..=self.size - other.size).contains(&other.offset.wrapping_sub(self.offset))
    }

    /// Whether a byte may be in both locations, which must have the same underlying object.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        if self.base == other.base {
            return (1 - other.size..self.size).contains(&other.offset.wrapping_sub(self.offset));
        }
        if self.max_offset + self.size <= other.min_offset || other.max_offset + other.size <= self.min_offset {
            return false;
        }
        for stride in [self.stride, other.stride] {
            if (1..UNBOUNDED as u64).contains(&stride)
                && self.stride.is_multiple_of(stride)
                && other.stride.is_multiple_of(stride)
            {
                let distance = other.remainder.wrapping_sub(self.remainder).rem_euclid(stride as i64);
                return distance < self.size || distance + other.size > stride as i64;
            }
        }
        true
    }
}

fn compute_gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_array() -> MemoryLocation {
        MemoryLocation::new(BasePointer::Value(Value::from_u32(0)))
    }

    /// The 4 bytes at `field_offset` in a variable element of an array of eight 8-byte elements.
    fn create_field(element: u32, field_offset: i64) -> MemoryLocation {
        create_array()
            .add_variable_offset(Value::from_u32(element), 8, Some(8))
            .add_constant_offset(field_offset)
            .with_size(4)
    }

    #[test]
    fn the_stride_separates_different_fields_of_any_two_elements() {
        assert!(!create_field(1, 0).may_overlap(&create_field(2, 4)));
        assert!(create_field(1, 4).may_overlap(&create_field(2, 4)));
        assert!(create_field(1, 0).may_overlap(&create_field(2, 2)));
    }

    #[test]
    fn only_a_past_the_end_element_overlaps_the_member_after_the_array() {
        let element = create_array().add_variable_offset(Value::from_u32(1), 8, Some(8)).with_size(8);
        let next_member = create_array().add_constant_offset(64).with_size(8);
        assert!(element.may_overlap(&next_member));
        assert!(!element.exclude_past_the_end().may_overlap(&next_member));
        assert!(element.widen_to_allocation().may_overlap(&next_member));
    }
}
