//! Classifies arguments by section 3.2.3 of the x86-64 System V psABI.

use pmir_ir::{ClassId, Type, TypeKind};

use super::{ArgumentClass, Piece, Pieces, RegisterClass, VaList};
use crate::{Abi, Bits, WORD};

pub(super) const VA_LIST: VaList = VaList {
    size: 24,
    integer_offset: 0,
    float_offset: 4,
    stack: 8,
    integer_base: 16,
    float_base: 16,
    integer_end: 6 * 8,
    float_end: 6 * 8 + 8 * 16,
};

const MAX_REGISTER_CLASS_SIZE: u64 = 2 * WORD;

/// The psABI class of each byte of an object of at most 16 bytes. Bit `n` of each mask describes byte `n`.
#[derive(Clone, Copy, Default)]
pub(crate) struct ByteClasses {
    integer_bytes: u32,
    float_bytes: u32,
    /// The start offsets of the scalars that need an alignment of 1, 2, 4 and 8, respectively.
    start_bytes_by_align: [u32; 4],
    /// Whether the object contains anything other than padding and unnamed bit-fields.
    has_named_data: bool,
}

impl ByteClasses {
    fn merge_at(&mut self, part: ByteClasses, offset: u64) {
        self.integer_bytes |= part.integer_bytes << offset;
        self.has_named_data |= part.has_named_data;
        self.float_bytes |= part.float_bytes << offset;
        for (starts, part_starts) in self.start_bytes_by_align.iter_mut().zip(part.start_bytes_by_align) {
            *starts |= part_starts << offset;
        }
    }

    fn from_type(abi: Abi, ty: Type) -> ByteClasses {
        let mut classes = ByteClasses::default();
        match abi[ty] {
            _ if abi.size_of(ty) == 0 => {}
            TypeKind::Class(class) => {
                return *abi.class_tables(class).byte_classes.get_or_init(|| Self::from_class(abi, class));
            }
            TypeKind::Array(length, element) => {
                let element_classes = Self::from_type(abi, element);
                for index in 0..length {
                    classes.merge_at(element_classes, index * abi.size_of(element));
                }
            }
            ref kind => {
                let mask = make_byte_mask(abi.size_of(ty));
                if matches!(kind, TypeKind::Scalar(scalar) if scalar.is_float()) {
                    classes.float_bytes = mask;
                } else {
                    classes.integer_bytes = mask;
                }
                classes.start_bytes_by_align[abi.align_of(ty).ilog2() as usize] = 1;
                classes.has_named_data = true;
            }
        }
        classes
    }

    fn from_class(abi: Abi, class: ClassId) -> ByteClasses {
        let mut classes = ByteClasses::default();
        for (base, &offset) in abi[class].bases.iter().zip(&abi.layout(class).base_offsets) {
            classes.merge_at(Self::from_type(abi, abi[base.class].ty), offset);
        }
        for &field in &abi[class].fields {
            let start = abi.field_bit_offset(field);
            match abi[field].bit_width {
                None => classes.merge_at(Self::from_type(abi, abi[field].ty), start.byte_offset()),
                Some(0) => {}
                Some(width) => {
                    classes.has_named_data |= abi[field].name.is_some();
                    classes.integer_bytes |= make_byte_mask((start + Bits(width.into())).to_bytes_rounded_up())
                        - make_byte_mask(start.byte_offset())
                }
            }
        }
        classes
    }

    fn is_aligned(self) -> bool {
        let multiples = [0xffff, 0x5555, 0x1111, 0x0101];
        self.start_bytes_by_align.iter().zip(multiples).all(|(starts, allowed)| starts & !allowed == 0)
    }
}

/// Returns the mask that selects the first `count` bytes.
fn make_byte_mask(count: u64) -> u32 {
    (1 << count) - 1
}

/// Returns whether `ty`, which fits in registers, contains only unnamed bit-fields. Such a class occupies no stack
/// space.
pub(super) fn is_only_padding(abi: Abi, ty: Type) -> bool {
    abi.types.class(ty).is_some() && !ByteClasses::from_type(abi, ty).has_named_data
}

pub(super) fn classify_class(abi: Abi, class: ClassId) -> ArgumentClass {
    let size = abi.layout(class).size;
    if size > MAX_REGISTER_CLASS_SIZE {
        return ArgumentClass::Stack;
    }
    let classes = ByteClasses::from_type(abi, abi[class].ty);
    if !classes.is_aligned() {
        return ArgumentClass::Stack;
    }
    let mut pieces = Pieces::new();
    for eightbyte in super::split_into_integer_pieces(size) {
        let integer_mask = (classes.integer_bytes >> eightbyte.offset) as u8;
        let float_mask = (classes.float_bytes >> eightbyte.offset) as u8;
        // INTEGER takes precedence over SSE, and an eightbyte of padding uses no register.
        if integer_mask != 0 {
            pieces.push(eightbyte);
        } else if float_mask != 0 {
            pieces.push(Piece::new(eightbyte.offset, if float_mask > 0xf { 8 } else { 4 }, RegisterClass::Float));
        }
    }
    ArgumentClass::Registers(pieces)
}
