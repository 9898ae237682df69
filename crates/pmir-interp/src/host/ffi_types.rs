//! Converts IR types to libffi's type descriptions.

use libffi::middle;
use pmir_abi::Abi;
use pmir_ir::{ClassKind, Scalar, Type};

use crate::value::Repr;

/// The maximum size of a class that is passed by value, since libffi needs an entry for every array element.
const MAX_CLASS_SIZE: u64 = 1 << 16;

pub(crate) fn convert_repr_to_ffi(repr: Repr) -> middle::Type {
    use middle::Type as C;
    match repr {
        Repr::Scalar(Scalar::Bool | Scalar::U8) => C::u8(),
        Repr::Scalar(Scalar::I8) => C::i8(),
        Repr::Scalar(Scalar::U16) => C::u16(),
        Repr::Scalar(Scalar::I16) => C::i16(),
        Repr::Scalar(Scalar::U32) => C::u32(),
        Repr::Scalar(Scalar::I32) => C::i32(),
        Repr::Scalar(Scalar::F32) => C::f32(),
        Repr::Scalar(Scalar::F64) => C::f64(),
        Repr::Scalar(_) | Repr::Pointer | Repr::FieldPointer => C::u64(),
        Repr::MethodPointer => C::structure([C::u64(), C::u64()]),
        Repr::Other => C::void(),
    }
}

/// Returns libffi's description of `ty`, if it is a first-class type or a C-compatible struct.
pub(crate) fn convert_type_to_ffi(abi: Abi, ty: Type) -> Option<middle::Type> {
    let Some(class) = abi.types.class(ty) else {
        return (ty != Type::VA_LIST).then(|| convert_repr_to_ffi(Repr::from_type(abi, ty)));
    };
    let class = &abi[class];
    let is_c_compatible = class.kind == ClassKind::Class
        && class.bases.is_empty()
        && !(class.fields.is_empty() || class.facts.dynamic || class.facts.passed_by_address)
        && !(class.attributes.packed || class.attributes.align.is_some())
        && class
            .fields
            .iter()
            .all(|&field| abi[field].bit_width.is_none() && abi[field].attributes == Default::default())
        && abi.size_of(ty) <= MAX_CLASS_SIZE;
    if !is_c_compatible {
        return None;
    }
    // libffi derives the layout from the members, and has no zero-length array, so compare its layout with the ABI's.
    let (mut members, mut end_offset, mut alignment) = (Vec::new(), 0u64, 1);
    let (mut has_zero_length_array, mut has_only_integers) = (false, true);
    for &field in &class.fields {
        let (element, count) = abi.types.flatten_array_type(abi[field].ty);
        if count == 0 {
            has_zero_length_array = true;
            continue;
        }
        let offset = end_offset.next_multiple_of(abi.align_of(element));
        if offset != abi.field_offset(field) {
            return None;
        }
        end_offset = offset + abi.size_of(abi[field].ty);
        alignment = alignment.max(abi.align_of(element));
        has_only_integers &=
            abi.types.class(element).is_none() && !Repr::from_type(abi, element).as_scalar().is_float();
        members.extend(std::iter::repeat_n(convert_type_to_ffi(abi, element)?, count as usize));
    }
    let has_same_layout = (end_offset.next_multiple_of(alignment), alignment) == (abi.size_of(ty), abi.align_of(ty));
    // A zero-length array may also move floating-point members to integer registers.
    let has_same_registers = !has_zero_length_array || has_only_integers;
    (has_same_layout && has_same_registers && !members.is_empty()).then(|| middle::Type::structure(members))
}
