//! Computes the class properties that section 1.1 defines: empty, nearly empty, and POD for the purpose of layout.

use pmir_ir::{ClassId, FieldId, FuncId, FunctionKind, ItemName, Origin, PointerKind, Type, TypeKind};

use super::ClassLayout;
use crate::Abi;

/// Sets the properties in `layout` that depend only on the declaration of the class `id`.
pub(super) fn compute_declared_properties(abi: Abi, id: ClassId, layout: &mut ClassLayout) {
    let class = &abi[id];
    let bases = || class.bases.iter().map(|base| abi.layout(base.class));
    let field_types = || class.fields.iter().map(|&field| abi[field].ty);

    layout.is_empty = !class.facts.dynamic && bases().all(|base| base.is_empty) && has_no_data(abi, id);
    layout.is_pod = !class.attributes.nonpod
        && !class.facts.dynamic
        && class.bases.is_empty()
        && !class.functions.iter().any(|&function| makes_class_non_pod(abi, function))
        && class.fields.iter().all(|&field| !abi[field].attributes.no_unique_address)
        && field_types().all(|ty| is_pod(abi, ty));
    layout.is_fully_packed = class.attributes.packed && class.fields.iter().all(|&field| can_pack(abi, field));
    layout.has_empty_subobject = layout.is_empty
        || bases()
            .chain(field_types().filter_map(|ty| get_element_layout(abi, ty)))
            .any(|part| part.has_empty_subobject);
    layout.zero_is_all_zero_bytes = !class.facts.dynamic
        && bases().all(|base| base.zero_is_all_zero_bytes)
        && abi.get_zeroed_fields(id).all(|field| abi.zero_is_all_zero_bytes(abi[field].ty));
}

/// Sets the properties in `layout` that depend on the offsets of the non-virtual bases.
pub(super) fn compute_offset_dependent_properties(abi: Abi, id: ClassId, layout: &mut ClassLayout) {
    let non_virtual_bases = abi[id].bases.iter().zip(&layout.base_offsets).filter(|(base, _)| !base.is_virtual);
    let bases = non_virtual_bases.map(|(base, &offset)| (abi.layout(base.class), offset));
    layout.has_displaced_empty_base =
        bases.clone().any(|(base, offset)| base.has_displaced_empty_base || base.is_empty && offset != 0);
    let mut non_empty_bases = bases.filter(|(base, _)| !base.is_empty);
    layout.is_nearly_empty = abi[id].facts.dynamic
        && has_no_data(abi, id)
        && !layout.has_displaced_empty_base
        && non_empty_bases.next().is_none_or(|(base, _)| base.is_nearly_empty)
        && non_empty_bases.next().is_none();
}

fn has_no_data(abi: Abi, class: ClassId) -> bool {
    !abi[class].fields.iter().any(|&field| abi.is_data_member(field))
}

/// Returns the layout of `ty`, or of its innermost element type, if that is a complete class.
pub(super) fn get_element_layout(abi: Abi<'_>, ty: Type) -> Option<&ClassLayout> {
    abi.try_layout(abi.element_class(ty)?)
}

fn is_pod(abi: Abi, ty: Type) -> bool {
    match abi[ty] {
        TypeKind::Pointer(kind, ..) => kind == PointerKind::Raw,
        _ => get_element_layout(abi, ty).is_none_or(|layout| layout.is_pod),
    }
}

/// Returns whether `function` is a user-declared constructor, destructor or copy assignment operator.
fn makes_class_non_pod(abi: Abi, function: FuncId) -> bool {
    match (abi[function].kind, &abi[function].name) {
        (FunctionKind::Ctor(_) | FunctionKind::Dtor(_), _) => abi[function].origin == Origin::UserDeclared,
        (FunctionKind::Method(class), ItemName::Cxx(path))
            if path.last().is_some_and(|&last| &abi[last] == "operator=") =>
        {
            abi.signature(function).params.iter().all(|&param| match abi[param] {
                TypeKind::Pointer(PointerKind::Reference, _, pointee) => pointee == abi[class].ty,
                _ => param == abi[class].ty,
            })
        }
        _ => false,
    }
}

/// Returns whether a class's `packed` attribute applies to `field`, which requires a POD or packed field type.
pub(super) fn can_pack(abi: Abi, field: FieldId) -> bool {
    let ty = abi[field].ty;
    is_pod(abi, ty) || get_element_layout(abi, ty).is_some_and(|layout| layout.is_fully_packed)
}
