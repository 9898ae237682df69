//! Detects component type conflicts (2.4 II): two subobjects of the same type must not have the same address.
//!
//! Only empty subobjects can conflict, so this module keeps the set of (class, offset) pairs that they occupy, and
//! advances a candidate offset until none of the new component's empty subobjects is in that set. The set is filled
//! lazily, and omits the offsets that no later component can be allocated at.

use std::ops::Range;

use pmir_ir::{ClassId, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Abi;

/// The maximum number of empty subobjects tracked for one class. Nested `no_unique_address` fields can double their
/// number at each level.
pub(super) const MAX_EMPTY_SUBOBJECTS: usize = 1 << 18;

/// A subobject to allocate, with its offset relative to the candidate offset.
#[derive(Clone, Copy)]
pub(super) enum SubobjectPlacement {
    /// A base subobject, which excludes the virtual bases of its class.
    Base(ClassId, u64),
    /// A field, which is a complete object and includes its virtual bases.
    Object(Type, u64),
}

impl SubobjectPlacement {
    fn offset_by(self, delta: u64) -> SubobjectPlacement {
        match self {
            SubobjectPlacement::Base(class, offset) => SubobjectPlacement::Base(class, offset + delta),
            SubobjectPlacement::Object(ty, offset) => SubobjectPlacement::Object(ty, offset + delta),
        }
    }
}

/// The empty subobjects allocated so far in the class being laid out.
pub(super) struct EmptySubobjects<'a> {
    abi: Abi<'a>,
    /// The size of the largest empty component. Only an empty component can be allocated below the data size, and only
    /// at offset 0.
    max_empty_size: u64,
    occupied: FxHashSet<(ClassId, u64)>,
    /// Path compression for [`Self::find_free_offset`]. Maps a class, an occupied offset and a stride to an offset
    /// before which every step is occupied too.
    occupied_runs: FxHashMap<(ClassId, u64, u64), u64>,
    /// One past the highest offset in `occupied`.
    end: u64,
    /// The allocated subobjects not yet added to `occupied`, which most classes never query.
    pending: Vec<SubobjectPlacement>,
}

impl<'a> EmptySubobjects<'a> {
    pub(super) fn new(abi: Abi<'a>, max_empty_size: u64) -> Self {
        Self {
            abi,
            max_empty_size,
            occupied: FxHashSet::default(),
            occupied_runs: FxHashMap::default(),
            end: 0,
            pending: Vec::new(),
        }
    }

    /// Allocates `placements` at the first conflict-free offset: 0 if `is_empty`, or otherwise an aligned offset at or
    /// after `data_size`. Returns `None` if [`MAX_EMPTY_SUBOBJECTS`] is exceeded.
    pub(super) fn allocate_offset(
        &mut self,
        placements: &[SubobjectPlacement],
        data_size: u64,
        align: u64,
        is_empty: bool,
    ) -> Option<u64> {
        let abi = self.abi;
        let place_at = |offset| {
            placements
                .iter()
                .filter(|&&placement| has_empty_subobject(abi, placement))
                .map(move |placement| placement.offset_by(offset))
        };
        if place_at(0).next().is_some() {
            let pending = std::mem::take(&mut self.pending);
            let exceeds_limit =
                has_matching_empty_subobject(abi, pending, self.max_empty_size..data_size, |class, offset| {
                    self.occupied.insert((class, offset));
                    self.end = self.end.max(offset + 1);
                    self.occupied.len() > MAX_EMPTY_SUBOBJECTS
                });
            if exceeds_limit {
                return None;
            }
        }
        let mut offset = 0;
        if !is_empty || self.find_conflict(place_at(0).collect()).is_some() {
            offset = data_size.next_multiple_of(align);
            while let Some((class, occupied)) = self.find_conflict(place_at(offset).collect()) {
                offset += self.find_free_offset(class, occupied, align) - occupied;
            }
        }
        self.pending.extend(place_at(offset));
        Some(offset)
    }

    /// Returns the class and offset of an empty subobject of `placements` that is already occupied.
    fn find_conflict(&self, placements: Vec<SubobjectPlacement>) -> Option<(ClassId, u64)> {
        let mut conflict = None;
        has_matching_empty_subobject(self.abi, placements, self.end..u64::MAX, |class, offset| {
            conflict = self.occupied.get(&(class, offset)).copied();
            conflict.is_some()
        });
        conflict
    }

    /// Returns the first offset from `start`, in steps of `stride`, that no `class` occupies. It takes amortised
    /// constant time.
    fn find_free_offset(&mut self, class: ClassId, start: u64, stride: u64) -> u64 {
        let (mut offset, mut visited) = (start, Vec::new());
        while self.occupied.contains(&(class, offset)) {
            visited.push((class, offset, stride));
            offset = self.occupied_runs.get(&(class, offset, stride)).copied().unwrap_or(offset + stride);
        }
        self.occupied_runs.extend(visited.into_iter().map(|run| (run, offset)));
        offset
    }
}

fn has_empty_subobject(abi: Abi, placement: SubobjectPlacement) -> bool {
    match placement {
        SubobjectPlacement::Base(class, _) => abi.layout(class).has_empty_subobject,
        SubobjectPlacement::Object(ty, _) if abi.size_of(ty) == 0 => false,
        SubobjectPlacement::Object(ty, _) => {
            super::properties::get_element_layout(abi, ty).is_some_and(|layout| layout.has_empty_subobject)
        }
    }
}

/// Returns whether `predicate` is true for an empty subobject of `placements`. Subobjects inside the range `skipped`
/// may be omitted.
fn has_matching_empty_subobject(
    abi: Abi,
    mut placements: Vec<SubobjectPlacement>,
    skipped: Range<u64>,
    mut predicate: impl FnMut(ClassId, u64) -> bool,
) -> bool {
    // Nested unions can reach the same type and offset through exponentially many paths.
    let mut seen = FxHashSet::default();
    while let Some(placement) = placements.pop() {
        match placement {
            _ if !has_empty_subobject(abi, placement) => {}
            SubobjectPlacement::Base(class, offset) => {
                let layout = abi.layout(class);
                let end = offset + if layout.is_empty { layout.size } else { layout.non_virtual_size };
                if skipped.start <= offset && end <= skipped.end {
                    continue;
                }
                if layout.is_empty && predicate(class, offset) {
                    return true;
                }
                let bases = abi[class].bases.iter().zip(&layout.base_offsets).filter(|(base, _)| !base.is_virtual);
                placements.extend(
                    bases.map(|(base, base_offset)| SubobjectPlacement::Base(base.class, offset + base_offset)),
                );
                let fields = abi[class].fields.iter();
                placements.extend(
                    fields.map(|&field| SubobjectPlacement::Object(abi[field].ty, offset + abi.field_offset(field))),
                );
            }
            SubobjectPlacement::Object(ty, offset) if !seen.insert((ty, offset)) => {}
            SubobjectPlacement::Object(ty, offset) => {
                let (element, count) = abi.types.flatten_array_type(ty);
                let class = abi.types.class(element).expect("only a class has empty subobjects");
                let layout = abi.layout(class);
                // An array is entirely below the data size, so only its leading elements can conflict.
                let starts = (0..count).map(|index| offset + index * layout.size);
                for start in starts.take_while(|&start| start == offset || start < skipped.start) {
                    placements.push(SubobjectPlacement::Base(class, start));
                    placements.extend(
                        layout
                            .virtual_bases
                            .iter()
                            .map(|base| SubobjectPlacement::Base(base.class, start + base.offset)),
                    );
                }
            }
        }
    }
    false
}
