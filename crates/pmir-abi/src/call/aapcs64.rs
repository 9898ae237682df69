//! Classifies composite arguments by the AAPCS64's parameter passing rules.

use pmir_ir::{ClassId, ClassKind, Type, TypeKind};

use super::{ArgumentClass, Piece, RegisterClass, VaList};
use crate::{Abi, WORD};

pub(super) const VA_LIST: VaList = VaList {
    size: 32,
    stack: 0,
    integer_base: 8,
    float_base: 16,
    integer_offset: 24,
    float_offset: 28,
    integer_end: 0,
    float_end: 0,
};

/// A homogeneous floating-point aggregate (HFA): one to four floating-point members of the same size, without padding.
#[derive(Clone, Copy)]
pub(crate) struct Hfa {
    element_size: u64,
    count: u64,
}

fn classify_hfa(abi: Abi, ty: Type) -> Option<Hfa> {
    let (element, length) = abi.types.flatten_array_type(ty);
    let element_hfa = match abi[element] {
        TypeKind::Scalar(scalar) if scalar.is_float() => Hfa { element_size: abi.size_of(element), count: 1 },
        TypeKind::Class(class) => (*abi.class_tables(class).hfa.get_or_init(|| classify_hfa_class(abi, class)))?,
        _ => return None,
    };
    let count = element_hfa.count.saturating_mul(length);
    (1..=4).contains(&count).then_some(Hfa { count, ..element_hfa })
}

fn classify_hfa_class(abi: Abi, class: ClassId) -> Option<Hfa> {
    let bases = abi[class].bases.iter().filter(|base| !abi.layout(base.class).is_empty).map(|base| abi[base.class].ty);
    let fields = abi[class].fields.iter().filter(|&&field| abi.is_data_member(field)).map(|&field| abi[field].ty);
    let mut members = bases.chain(fields).map(|ty| classify_hfa(abi, ty));
    let mut hfa = members.next()??;
    for member in members {
        let count = member.filter(|member| member.element_size == hfa.element_size)?.count;
        hfa.count = if abi[class].kind == ClassKind::Union { hfa.count.max(count) } else { hfa.count + count };
    }
    (hfa.count * hfa.element_size == abi.layout(class).size).then_some(hfa)
}

pub(super) fn classify_class(abi: Abi, class: ClassId) -> ArgumentClass {
    let size = abi.layout(class).size;
    match classify_hfa(abi, abi[class].ty) {
        Some(Hfa { element_size, count }) => ArgumentClass::Registers(
            (0..count).map(|index| Piece::new(index * element_size, element_size, RegisterClass::Float)).collect(),
        ),
        None if size > 2 * WORD => ArgumentClass::Address,
        None => ArgumentClass::Registers(super::split_into_integer_pieces(size)),
    }
}

/// Returns the natural alignment of `ty`, which excludes an `align` attribute on the class itself, capped at the stack
/// alignment.
pub(super) fn get_argument_align(abi: Abi, ty: Type) -> u64 {
    abi.types.class(ty).map_or(abi.align_of(ty), |class| abi.layout(class).natural_align).min(16)
}
