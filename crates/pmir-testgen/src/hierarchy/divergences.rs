//! Detects the classes on which g++ and Clang may diverge.
//!
//! An object of such a class cannot be shared between code from the two compilers, so executed programs avoid these
//! classes. The layout check requires pmir to match a specified compiler. The detection is conservative: it may report
//! a divergence for a class that both compilers lay out identically.

use super::{Class, Dispatch, Field, Hierarchy, Prototype, Type};

/// A known reason for g++ and Clang to give a class different sizes, offsets or vtables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Divergence {
    /// For Clang, a class with a `no_unique_address` field can still be POD, so that its tail padding is not reused.
    OverlapIsPod,
    /// g++ may put an empty `no_unique_address` field in the last byte of the bit-field before it.
    EmptyAfterBitField,
    /// Clang starts a new byte for a bit-field after an empty `no_unique_address` field.
    EmptyBetweenBitFields,
    /// g++ lets a bit-field share a byte with the last bit-field of a `no_unique_address` field.
    BitFieldAfterOverlap,
    /// For Clang, an over-aligned empty base keeps a class from being nearly empty.
    AlignedNearlyEmpty,
    /// g++ ignores the `align` of an empty `no_unique_address` field that cannot be placed at offset 0.
    AlignedEmptyField,
    /// On AArch64, g++ ignores the alignment that a zero-width bit-field gives to an empty base.
    AlignedEmptyBase,
    /// g++ ignores the empty virtual bases of a `no_unique_address` field.
    OverlapWithVirtualBase,
    /// g++ lets the tail padding of a packed `no_unique_address` field extend past the end of the object.
    PackedOverlap,
    /// Clang lets `align` move a bit-field across a boundary of its type.
    AlignedBitField,
    /// A packed class or field contains a reference or a class.
    PackedNonPod,
    /// Clang omits the thunks that follow the vtable slot of a deleted function.
    ThunkAfterDeleted,
    /// Clang gives `f(A)` and `f(A, ...)` one vcall offset.
    VariadicOverload,
}

/// The kinds of field whose adjacency can cause a divergence.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldKind {
    BitField,
    EmptyOverlapping,
    OverlappingWithBitField,
    Other,
}

impl Hierarchy {
    /// Returns the divergences that the declaration of the class at `class_index` may cause, excluding inherited ones.
    pub fn find_divergences(&self, class_index: usize) -> Vec<Divergence> {
        let class = &self.classes[class_index];
        let get_overlapping_class = |field: &Field| match field.ty {
            Type::Class(class, _) if field.attributes.no_unique_address => Some(class),
            _ => None,
        };
        let is_empty = |field: &Field| get_overlapping_class(field).is_some_and(|class| self.is_empty(class));
        let bases = || class.bases.iter().map(|base| base.class);
        let overlapping_classes = || bases().chain(class.fields.iter().filter_map(get_overlapping_class));
        let has_overlap = |class: &Class| class.fields.iter().any(|field| field.attributes.no_unique_address);
        let has_bit_field = |class: &Class| class.fields.iter().any(|field| field.width.is_some());
        let is_packed = |field: &Field| class.attributes.packed || field.attributes.packed;
        let is_packed_overlap =
            |field: &Field| is_packed(field) && get_overlapping_class(field).is_some() && !is_empty(field);
        let has_empty_virtual_base =
            |class| self.collect_subobjects(class).iter().any(|base| base.is_virtual && self.is_empty(base.class));
        let may_straddle =
            |field: &Field| field.width.zip(field.attributes.align).is_some_and(|(width, align)| width > align * 8);
        let is_packed_non_pod = |field: &Field| {
            is_packed(field) && (matches!(field.ty, Type::Reference(_)) || field.ty.element_class().is_some())
        };
        let may_be_nearly_empty = |base: usize| {
            self.is_dynamic(base)
                && self.classes[base].fields.iter().all(|field| is_empty(field) || field.width == Some(0))
                && self.has_subobject_matching(base, &|class| class.attributes.align > Some(8))
        };
        let classify_field = |field: &Field| match get_overlapping_class(field) {
            _ if field.width.is_some() => FieldKind::BitField,
            Some(class) if self.is_empty(class) => FieldKind::EmptyOverlapping,
            Some(class) if self.has_subobject_matching(class, &has_bit_field) => FieldKind::OverlappingWithBitField,
            _ => FieldKind::Other,
        };
        let mut field_kinds: Vec<_> = class.fields.iter().map(classify_field).collect();
        field_kinds.dedup();
        let has_sequence = |kinds: &[FieldKind]| field_kinds.windows(kinds.len()).any(|window| window == kinds);
        let subobjects = self.collect_subobjects(class_index);
        let prototypes: Vec<_> = self
            .collect_virtual_methods(&subobjects)
            .into_iter()
            .map(|method| &self.prototypes[method.prototype_index])
            .collect();
        let has_thunks = subobjects.iter().any(|base| base.is_virtual || self.classes[base.class].bases.len() > 1)
            || prototypes.iter().any(|prototype| prototype.signature.result.pointee_class().is_some());
        let has_variadic_overload = prototypes.iter().any(|a| {
            let has_same_parameters = |b: &&Prototype| a.name == b.name && a.signature.params == b.signature.params;
            a.signature.is_variadic && prototypes.iter().filter(|b| !b.signature.is_variadic).any(has_same_parameters)
        });
        [
            (
                Divergence::OverlapIsPod,
                overlapping_classes().any(|class| self.has_subobject_matching(class, &has_overlap)),
            ),
            (Divergence::EmptyAfterBitField, has_sequence(&[FieldKind::BitField, FieldKind::EmptyOverlapping])),
            (
                Divergence::EmptyBetweenBitFields,
                has_sequence(&[FieldKind::BitField, FieldKind::EmptyOverlapping, FieldKind::BitField]),
            ),
            (
                Divergence::BitFieldAfterOverlap,
                has_sequence(&[FieldKind::OverlappingWithBitField, FieldKind::BitField]),
            ),
            (
                Divergence::AlignedNearlyEmpty,
                subobjects.iter().any(|base| base.is_virtual && may_be_nearly_empty(base.class)),
            ),
            (
                Divergence::AlignedEmptyField,
                class.fields.iter().any(|field| is_empty(field) && field.attributes.align.is_some()),
            ),
            (
                Divergence::AlignedEmptyBase,
                overlapping_classes()
                    .any(|class| self.is_empty(class) && self.has_subobject_matching(class, &has_bit_field)),
            ),
            (
                Divergence::OverlapWithVirtualBase,
                class.fields.iter().filter_map(get_overlapping_class).any(has_empty_virtual_base),
            ),
            (Divergence::PackedOverlap, class.fields.iter().any(is_packed_overlap)),
            (Divergence::AlignedBitField, class.fields.iter().any(may_straddle)),
            (Divergence::PackedNonPod, class.fields.iter().any(is_packed_non_pod)),
            (
                Divergence::ThunkAfterDeleted,
                has_thunks && prototypes.iter().any(|prototype| prototype.dispatch == Dispatch::Deleted),
            ),
            (Divergence::VariadicOverload, has_variadic_overload),
        ]
        .into_iter()
        .filter_map(|(divergence, applies)| applies.then_some(divergence))
        .collect()
    }

    /// Returns whether g++ and Clang are guaranteed to use the same calling convention for `class`.
    pub fn is_passed_identically(&self, class: usize) -> bool {
        // On x86-64, g++ classifies an unnamed bit-field as INTEGER, and Clang treats it as padding. After a large
        // empty class, Clang's `va_start` is inconsistent with Clang's own calls.
        let has_unnamed = self.has_subobject_matching(class, &|class| class.fields.iter().any(|field| !field.is_named));
        let is_large = self.has_subobject_matching(class, &|class| class.attributes.align > Some(16));
        !(has_unnamed || is_large && self.is_empty(class))
    }
}
