//! Plans the stores of `zero`. All bytes become 0, except that a null data member pointer is -1 (2.3.1) and vptrs are
//! preserved.

use std::sync::Arc;

use pmir_ir::{ClassId, ClassKind, FieldId, Type, TypeKind};

use crate::{Abi, WORD};

/// The non-overlapping stores of one `zero` instruction, in ascending order of offset.
pub type ZeroPlan = Arc<[ZeroStep]>;

/// One step of a [`ZeroPlan`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ZeroStep {
    /// Fills a byte range with 0, or with 0xff for data member pointers.
    Fill {
        /// The offset of the range in the object.
        offset: u64,
        /// The non-zero size of the range in bytes.
        size: u64,
        /// The value stored to each byte of the range.
        byte: u8,
    },
    /// Applies a nested plan to each element of an array.
    Repeat {
        /// The offset of the first element in the object.
        offset: u64,
        /// The non-zero number of elements.
        count: u64,
        /// The distance in bytes between consecutive elements.
        stride: u64,
        /// The plan for one element, with offsets relative to that element.
        plan: ZeroPlan,
    },
}

/// The maximum length of a field's plan that is inlined into its class's plan. A longer plan is shared.
const MAX_INLINED_PLAN_LENGTH: usize = 16;

impl<'a> Abi<'a> {
    /// Returns whether zero-initialising `ty` sets every byte of its data size to 0.
    pub fn zero_is_all_zero_bytes(self, ty: Type) -> bool {
        let (element, count) = self.types.flatten_array_type(ty);
        match self[element] {
            _ if count == 0 => true,
            TypeKind::Class(class) => self.try_layout(class).is_none_or(|layout| layout.zero_is_all_zero_bytes),
            TypeKind::PtrMem(..) => self.types.is_method_pointer(element),
            _ => true,
        }
    }

    /// Returns the fields of `class` that `zero` initialises. For a union, that is only the first named field.
    pub(crate) fn get_zeroed_fields(self, class: ClassId) -> impl Iterator<Item = FieldId> + 'a {
        let named = self.decls[class].fields.iter().copied().filter(move |&field| self[field].name.is_some());
        named.take(if self[class].kind == ClassKind::Union { 1 } else { usize::MAX })
    }

    /// Returns the stores that `zero` performs on a complete object of type `ty`.
    pub fn get_zero_plan(self, ty: Type) -> ZeroPlan {
        match self.types.class(ty) {
            Some(class) if !self.zero_is_all_zero_bytes(ty) => {
                self.class_tables(class).zero_plan.get_or_init(|| self.build_class_zero_plan(class)).clone()
            }
            _ => {
                let mut plan = ZeroPlanBuilder::default();
                plan.add_object(self, ty, 0);
                plan.into_plan(self.data_size_of(ty))
            }
        }
    }

    fn build_class_zero_plan(self, class: ClassId) -> ZeroPlan {
        let vptrs = self.collect_vptr_offsets(class).into_iter().map(|offset| (offset, None));
        let fields = self.subobjects(class).iter().flat_map(|base| {
            let nonzero_fields =
                self.get_zeroed_fields(base.class).filter(|&field| !self.zero_is_all_zero_bytes(self[field].ty));
            nonzero_fields.map(|field| (base.offset + self.field_offset(field), Some(self[field].ty)))
        });
        let mut parts: Vec<_> = vptrs.chain(fields).collect();
        parts.sort_by_key(|&(offset, _)| offset);
        let mut plan = ZeroPlanBuilder::default();
        for (offset, field) in parts {
            match field {
                Some(ty) => plan.add_object(self, ty, offset),
                None => plan.skip_range(offset, WORD),
            }
        }
        plan.into_plan(self.layout(class).data_size)
    }
}

/// Collects the steps for non-zero and preserved ranges, and fills the gaps between them with zeros.
#[derive(Default)]
struct ZeroPlanBuilder {
    steps: Vec<ZeroStep>,
    end: u64,
}

impl ZeroPlanBuilder {
    fn push_step(&mut self, step: ZeroStep) {
        match (self.steps.last_mut(), step) {
            (_, ZeroStep::Fill { size: 0, .. }) => {}
            (
                Some(ZeroStep::Fill { offset, size, byte }),
                ZeroStep::Fill { offset: next_offset, size: next_size, byte: next_byte },
            ) if *offset + *size == next_offset && *byte == next_byte => *size += next_size,
            (_, step) => self.steps.push(step),
        }
    }

    /// Zero-fills up to `offset`, and then skips the `size` bytes that start there.
    fn skip_range(&mut self, offset: u64, size: u64) {
        self.push_step(ZeroStep::Fill { offset: self.end, size: offset.saturating_sub(self.end), byte: 0 });
        self.end = offset + size;
    }

    fn add_object(&mut self, abi: Abi, ty: Type, start: u64) {
        if abi.zero_is_all_zero_bytes(ty) {
            return;
        }
        let (element, count) = abi.types.flatten_array_type(ty);
        let (size, stride) = (abi.data_size_of(ty), abi.size_of(element));
        self.skip_range(start, size);
        if abi.types.class(element).is_none() {
            return self.push_step(ZeroStep::Fill { offset: start, size, byte: 0xff });
        }
        let mut plan = abi.get_zero_plan(element);
        if element != ty {
            plan = ZeroPlanBuilder { steps: plan.to_vec(), end: abi.data_size_of(element) }.into_plan(stride);
        }
        if count > 1 && !plan.is_empty() || plan.len() > MAX_INLINED_PLAN_LENGTH {
            return self.push_step(ZeroStep::Repeat { offset: start, count, stride, plan });
        }
        for mut step in plan.iter().cloned() {
            let (ZeroStep::Fill { offset, .. } | ZeroStep::Repeat { offset, .. }) = &mut step;
            *offset += start;
            self.push_step(step);
        }
    }

    fn into_plan(mut self, size: u64) -> ZeroPlan {
        self.skip_range(size, 0);
        self.steps.into()
    }
}
