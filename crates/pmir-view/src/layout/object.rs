//! Flattens a complete object into its bases, vptrs, fields and padding.
//!
//! The traversal is depth-first. It emits a subobject's vptr, then its non-virtual bases by offset, then its fields.
//! The virtual bases follow the non-virtual part of the complete object. An explicit stack replaces recursion, so that
//! a deep hierarchy cannot overflow the call stack.

use std::ops::Range;

use pmir_abi::{Abi, Bits, Subobject, VtableId, WORD};
use pmir_ir::{ClassId, FieldId};
use rustc_hash::FxHashSet;

/// A base, vptr, field or padding range in a complete object.
pub(super) struct Component {
    pub(super) kind: ComponentKind,
    /// The bit range, relative to the start of the complete object.
    pub(super) bits: Range<Bits>,
    /// The number of enclosing base subobjects.
    pub(super) depth: usize,
    /// The class that contains the component or, for a base, the base class itself.
    pub(super) owner: ClassId,
}

#[derive(Clone, Copy)]
pub(super) enum ComponentKind {
    Base {
        is_virtual: bool,
        is_primary: bool,
    },
    Vptr {
        /// The index of the address point among the entries of the vtable group.
        entry_index: usize,
        /// The index within the group of the vtable that has that address point.
        vtable_index: usize,
    },
    Field(FieldId),
    Padding,
}

/// Returns the components of a complete object of type `class`.
pub(super) fn collect_components(abi: Abi, class: ClassId) -> Vec<Component> {
    enum Task {
        VisitSubobject { index: usize, depth: usize, is_primary: bool },
        EmitFields { index: usize, depth: usize },
    }
    let subobjects = abi.subobjects(class);
    let mut roots: Vec<usize> = (0..subobjects.len()).filter(|&index| subobjects[index].root == index).collect();
    roots[1..].sort_by_key(|&index| subobjects[index].offset);
    let bases = subobjects.iter().filter_map(|derived| Some((abi.layout(derived.class).primary_base?, derived.offset)));
    let primary_bases: FxHashSet<_> = bases.map(|(base, offset)| (base.class, offset)).collect();
    let create_task = |index: usize, depth| Task::VisitSubobject {
        index,
        depth,
        is_primary: primary_bases.contains(&(subobjects[index].class, subobjects[index].offset)),
    };

    let mut collector = ComponentCollector { abi, class, components: Vec::new(), end: Bits(0) };
    let mut tasks: Vec<_> = roots.iter().rev().map(|&index| create_task(index, usize::from(index != 0))).collect();
    while let Some(task) = tasks.pop() {
        match task {
            Task::VisitSubobject { index, depth, is_primary } => {
                if index != 0 {
                    collector.emit_base(&subobjects[index], depth - 1, is_primary);
                }
                collector.emit_vptr(&subobjects[index], depth);
                tasks.push(Task::EmitFields { index, depth });
                let mut bases: Vec<_> =
                    subobjects[index].bases.iter().copied().filter(|&base| !subobjects[base].is_virtual).collect();
                bases.sort_by_key(|&base| (subobjects[base].offset, !abi[subobjects[base].class].facts.dynamic));
                tasks.extend(bases.iter().rev().map(|&base| create_task(base, depth + 1)));
            }
            Task::EmitFields { index, depth } => collector.emit_fields(&subobjects[index], depth),
        }
    }
    collector.emit_padding(Bits::from_bytes(abi.layout(class).size), 0);
    collector.components
}

struct ComponentCollector<'a> {
    abi: Abi<'a>,
    class: ClassId,
    components: Vec<Component>,
    /// The end offset of the data emitted so far.
    end: Bits,
}

impl ComponentCollector<'_> {
    /// Emits the padding up to `start`, with separate components for partial bytes and for whole bytes.
    fn emit_padding(&mut self, start: Bits, depth: usize) {
        for boundary in
            [Bits::from_bytes(self.end.to_bytes_rounded_up()).min(start), Bits::from_bytes(start.byte_offset()), start]
        {
            if self.end < boundary {
                self.components.push(Component {
                    kind: ComponentKind::Padding,
                    bits: self.end..boundary,
                    depth,
                    owner: self.class,
                });
                self.end = boundary;
            }
        }
    }

    fn emit_component(&mut self, kind: ComponentKind, start: Bits, width: Bits, depth: usize, owner: ClassId) {
        if width > Bits(0) {
            self.emit_padding(start, depth);
            self.end = self.end.max(if let ComponentKind::Base { .. } = kind { start } else { start + width });
        }
        self.components.push(Component { kind, bits: start..start + width, depth, owner });
    }

    fn emit_base(&mut self, base: &Subobject, depth: usize, is_primary: bool) {
        let layout = self.abi.layout(base.class);
        let size = Bits::from_bytes(if layout.is_empty { 0 } else { layout.non_virtual_size });
        let kind = ComponentKind::Base { is_virtual: base.is_virtual, is_primary };
        self.emit_component(kind, Bits::from_bytes(base.offset), size, depth, base.class);
    }

    /// Emits the vptr of `subobject`, unless a non-virtual primary base shares it and will emit it.
    fn emit_vptr(&mut self, subobject: &Subobject, depth: usize) {
        let start = Bits::from_bytes(subobject.offset);
        let is_innermost = self.abi.layout(subobject.class).primary_base.is_none_or(|base| base.is_virtual);
        if self.abi[subobject.class].facts.dynamic && is_innermost && self.end <= start {
            let group = self.abi.vtable(VtableId::Complete(self.class));
            let entry_index =
                group.find_address_point(subobject.offset as i64).expect("a dynamic subobject has a vtable").index;
            let kind = ComponentKind::Vptr {
                entry_index,
                vtable_index: group.address_points.partition_point(|point| point.index < entry_index),
            };
            self.emit_component(kind, start, Bits::from_bytes(WORD), depth, subobject.class);
        }
    }

    fn emit_fields(&mut self, subobject: &Subobject, depth: usize) {
        let abi = self.abi;
        for &field in &abi[subobject.class].fields {
            let width = match abi[field].bit_width {
                Some(width) => Bits(width.into()),
                None if abi[field].attributes.no_unique_address => Bits::from_bytes(abi.data_size_of(abi[field].ty)),
                None => Bits::from_bytes(abi.size_of(abi[field].ty)),
            };
            self.emit_component(
                ComponentKind::Field(field),
                Bits::from_bytes(subobject.offset) + abi.field_bit_offset(field),
                width,
                depth,
                subobject.class,
            );
        }
    }
}
