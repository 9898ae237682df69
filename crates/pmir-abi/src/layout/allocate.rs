//! Allocates the components of a class (2.4 II to IV), with the psABIs' rules for bit-fields.
//!
//! The order is the vptr or primary base, the other non-virtual bases, the fields, and then the virtual bases in
//! inheritance graph order. Each component gets the first aligned offset at or after the data size that causes no
//! component type conflict; an empty component is tried at offset 0 first. An indirect primary base is allocated with
//! the base whose primary base it is.

use pmir_ir::limits::OBJECT_BYTES;
use pmir_ir::{ClassId, ClassKind, Diagnostic, FieldId};
use rustc_hash::FxHashMap;

use super::empty::{EmptySubobjects, MAX_EMPTY_SUBOBJECTS, SubobjectPlacement};
use super::primary::{self, Component};
use super::{BaseLocation, Bits, ClassLayout, properties};
use crate::size::diagnose_too_large;
use crate::{Abi, Target, WORD};

/// Computes the layout of the class `id` and the offsets of its fields. The layouts of its bases and field types must
/// already exist.
pub(crate) fn compute_layout(abi: Abi, id: ClassId) -> Result<(ClassLayout, Vec<Bits>), Diagnostic> {
    let class = &abi[id];
    let mut layout = ClassLayout { base_offsets: vec![0; class.bases.len()], ..ClassLayout::default() };
    properties::compute_declared_properties(abi, id, &mut layout);
    let indirect_primaries = primary::select_primary_base(abi, id, &mut layout);

    let mut allocator = Allocator::new(abi, id, layout);
    for (index, primary_location) in indirect_primaries.iter().enumerate() {
        if let Some((component, offset)) = *primary_location {
            allocator.indirect_primaries.entry(component).or_default().push((index, offset));
        }
    }
    allocator.allocate_non_virtual_bases()?;
    let fields: Vec<Bits> =
        class.fields.iter().map(|&field| allocator.allocate_field(field)).collect::<Result<_, _>>()?;
    allocator.layout.non_virtual_size = allocator.layout.size;
    allocator.layout.non_virtual_align = allocator.layout.align;
    for (index, primary_location) in indirect_primaries.iter().enumerate() {
        let base = allocator.layout.virtual_bases[index];
        if primary_location.is_none() && base.primary_location.is_none() {
            allocator.allocate_base(Component::Virtual(base.class))?;
        }
    }
    // The object must also contain the tail padding and virtual bases of each potentially-overlapping field (2.4 IV).
    for (&field, offset) in class.fields.iter().zip(&fields) {
        if let Some(layout) = abi.overlapping_layout(field) {
            allocator.extend_layout(Bits(0), offset.byte_offset() + layout.size, 1)?;
        }
    }
    Ok((allocator.finalize_layout(), fields))
}

struct Allocator<'a> {
    abi: Abi<'a>,
    class: ClassId,
    layout: ClassLayout,
    /// The current data size in bits, so that a bit-field can continue in a partially used byte.
    data_end: Bits,
    empty_subobjects: EmptySubobjects<'a>,
    /// Maps each component to the indirect primary bases that it contains, as an index in `virtual_bases` and an offset
    /// in the component.
    indirect_primaries: FxHashMap<Component, Vec<(usize, u64)>>,
}

impl<'a> Allocator<'a> {
    fn new(abi: Abi<'a>, id: ClassId, mut layout: ClassLayout) -> Self {
        let class = &abi[id];
        let bases = class.bases.iter().map(|base| base.class).chain(layout.virtual_bases.iter().map(|base| base.class));
        let fields = class.fields.iter().filter_map(|&field| abi.overlapping_layout(field));
        let empty_layouts = bases.map(|base| abi.layout(base)).chain(fields).filter(|part| part.is_empty);
        let empty = EmptySubobjects::new(abi, empty_layouts.map(|part| part.size).max().unwrap_or(0));
        layout.align = class.attributes.align.map_or(1, u64::from);
        Self {
            abi,
            class: id,
            layout,
            data_end: Bits(0),
            empty_subobjects: empty,
            indirect_primaries: FxHashMap::default(),
        }
    }

    /// Raises the data size to at least `data_end`, the size to at least `end`, and the alignment to at least `align`.
    fn extend_layout(&mut self, data_end: Bits, end: u64, align: u64) -> Result<(), Diagnostic> {
        self.data_end = self.data_end.max(data_end);
        self.layout.size = self.layout.size.max(end);
        self.layout.align = self.layout.align.max(align);
        self.layout.natural_align = self.layout.natural_align.max(align);
        if end > OBJECT_BYTES { Err(diagnose_too_large(self.abi[self.class].span, "this class")) } else { Ok(()) }
    }

    /// Allocates a conflict-free offset for `parts`: 0 if `is_empty` and that is possible, and otherwise at or after
    /// the data size.
    fn allocate_offset(
        &mut self,
        placements: &[SubobjectPlacement],
        align: u64,
        is_empty: bool,
    ) -> Result<u64, Diagnostic> {
        let data_size = self.data_end.to_bytes_rounded_up();
        self.empty_subobjects.allocate_offset(placements, data_size, align, is_empty).ok_or_else(|| {
            let message = format!("this class has more than {MAX_EMPTY_SUBOBJECTS} empty subobjects that may overlap");
            Diagnostic::error(self.abi[self.class].span, message)
        })
    }

    fn allocate_non_virtual_bases(&mut self) -> Result<(), Diagnostic> {
        let class = &self.abi.decls[self.class];
        let primary = self.layout.primary_base.map(|primary| {
            let direct = class.bases.iter().position(|base| base.class == primary.class && !primary.is_virtual);
            direct.map_or(Component::Virtual(primary.class), Component::Direct)
        });
        if primary.is_none() && class.facts.dynamic {
            self.extend_layout(Bits::from_bytes(WORD), WORD, if self.layout.is_fully_packed { 1 } else { WORD })?;
        }
        let non_virtual_bases =
            (0..class.bases.len()).filter(|&index| !class.bases[index].is_virtual).map(Component::Direct);
        for component in primary.into_iter().chain(non_virtual_bases.filter(|&other| Some(other) != primary)) {
            self.allocate_base(component)?;
        }
        Ok(())
    }

    fn allocate_base(&mut self, component: Component) -> Result<(), Diagnostic> {
        let class = match component {
            Component::Direct(index) => self.abi[self.class].bases[index].class,
            Component::Virtual(class) => class,
        };
        let mut components = vec![(component, 0)];
        let mut placements = vec![SubobjectPlacement::Base(class, 0)];
        let mut next_index = 0;
        while let Some(&(component, start)) = components.get(next_index) {
            for &(index, offset) in self.indirect_primaries.get(&component).into_iter().flatten() {
                let primary_class = self.layout.virtual_bases[index].class;
                components.push((Component::Virtual(primary_class), start + offset));
                placements.push(SubobjectPlacement::Base(primary_class, start + offset));
            }
            next_index += 1;
        }

        let base = self.abi.layout(class);
        let offset = self.allocate_offset(&placements, base.non_virtual_align, base.is_empty)?;
        for (component, start) in components {
            self.record_base_offset(component, offset + start);
        }
        if base.is_empty {
            self.extend_layout(Bits(0), offset + base.size, base.non_virtual_align)
        } else {
            self.extend_layout(
                Bits::from_bytes(offset + base.non_virtual_size),
                offset + base.non_virtual_size,
                base.non_virtual_align,
            )
        }
    }

    fn record_base_offset(&mut self, component: Component, offset: u64) {
        let start = match component {
            Component::Direct(index) => {
                self.layout.base_offsets[index] = offset;
                BaseLocation { virtual_base: None, offset }
            }
            Component::Virtual(class) => {
                self.layout.virtual_bases[self.layout.virtual_base_index[&class] as usize].offset = offset;
                BaseLocation { virtual_base: Some(class), offset: 0 }
            }
        };
        for &(index, offset) in self.indirect_primaries.get(&component).into_iter().flatten() {
            self.layout.virtual_bases[index].primary_location =
                Some(BaseLocation { offset: start.offset + offset, ..start });
        }
    }

    fn allocate_field(&mut self, id: FieldId) -> Result<Bits, Diagnostic> {
        let abi = self.abi;
        let field = &abi[id];
        abi.check_size(field.ty, field.span)?;
        let packed = field.attributes.packed || abi[self.class].attributes.packed && properties::can_pack(abi, id);
        if let Some(width) = field.bit_width {
            return self.allocate_bit_field(id, Bits(width.into()), packed);
        }

        let overlapping = abi.overlapping_layout(id);
        let empty = overlapping.is_some_and(|layout| layout.is_empty);
        // g++ allocates an empty field like an empty base, to which `packed` does not apply.
        let natural_align = if packed && !empty { 1 } else { abi.align_of(field.ty) };
        let align = natural_align.max(field.attributes.align.map_or(1, u64::from));
        let offset = if self.is_union() {
            0
        } else {
            self.allocate_offset(&[SubobjectPlacement::Object(field.ty, 0)], align, empty)?
        };
        let end = match overlapping {
            Some(layout) if !empty => offset + layout.non_virtual_size.max(layout.data_size),
            _ => offset + abi.size_of(field.ty),
        };
        self.extend_layout(Bits::from_bytes(if empty { 0 } else { end }), end, align)?;
        Ok(Bits::from_bytes(offset))
    }

    fn allocate_bit_field(&mut self, id: FieldId, width: Bits, packed: bool) -> Result<Bits, Diagnostic> {
        let field = &self.abi.decls[id];
        let storage_unit_size = self.abi.size_of(field.ty);
        let mut offset = if self.is_union() { Bits(0) } else { self.data_end };
        let mut align = 1;
        if let Some(specified_align) = field.attributes.align {
            align = specified_align.into();
            offset = offset.align_to(align);
        }
        if width == Bits(0) || !packed {
            if width == Bits(0) || offset + width > offset.align_to(storage_unit_size) {
                offset = offset.align_to(storage_unit_size);
            }
            align = align.max(storage_unit_size);
        }
        if field.name.is_none() && self.abi.target == Target::X86_64 {
            align = 1;
        }
        self.extend_layout(offset + width, (offset + width).to_bytes_rounded_up(), align)?;
        Ok(offset)
    }

    fn is_union(&self) -> bool {
        self.abi[self.class].kind == ClassKind::Union
    }

    fn finalize_layout(self) -> ClassLayout {
        let Self { abi, class, mut layout, data_end, .. } = self;
        layout.data_size = data_end.to_bytes_rounded_up();
        layout.size = layout.size.max(layout.is_empty.into()).next_multiple_of(layout.align);
        if layout.is_pod {
            (layout.data_size, layout.non_virtual_size) = (layout.size, layout.size);
        }
        for (index, base) in abi[class].bases.iter().enumerate().filter(|(_, base)| base.is_virtual) {
            layout.base_offsets[index] =
                layout.virtual_base_offset(base.class).expect("`virtual_bases` contains every direct virtual base");
        }
        properties::compute_offset_dependent_properties(abi, class, &mut layout);
        layout
    }
}
