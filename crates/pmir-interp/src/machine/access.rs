//! Typed memory access, which converts between register values and bytes.

use pmir_abi::ZeroStep;
use pmir_ir::{FieldId, Op, Scalar, Type};

use crate::error::{InterpResult, Stop, UninitOrigin};
use crate::machine::Machine;
use crate::machine::member_pointers::check_encodable;
use crate::memory::{AccessKind, MemoryRange};
use crate::value::{Immediate, MaskedBits, Pointer, Repr, extend_bits, get_low_mask};

/// The position of a bit-field, which spans up to nine bytes.
struct BitField {
    /// The first eight bytes, or fewer.
    low: MemoryRange,
    /// The ninth byte, or an empty range.
    high: MemoryRange,
    /// The index of the field's first bit in `low`.
    shift: u32,
    width: u32,
}

impl Machine<'_> {
    pub(crate) fn load_value(&mut self, pointer: Pointer, repr: Repr) -> InterpResult<Immediate> {
        self.read_immediate(self.memory.check_access(pointer, repr.size(), AccessKind::Read)?, repr)
    }

    pub(crate) fn store_value(&mut self, pointer: Pointer, repr: Repr, value: Immediate) -> InterpResult {
        self.write_immediate(self.memory.check_access(pointer, repr.size(), AccessKind::Write)?, repr, value)
    }

    #[inline]
    pub(crate) fn read_immediate(&mut self, range: MemoryRange, repr: Repr) -> InterpResult<Immediate> {
        let first_word = if range.size > 8 { range.slice_range(0, 8) } else { range };
        let MaskedBits { bits, uninit_mask } = self.memory.read_word(first_word);
        Ok(match repr {
            Repr::Scalar(Scalar::Bool) if uninit_mask != 0 => Immediate::new_uninit(self.find_uninit_origin(range)),
            _ if uninit_mask != 0 => Immediate::Bits { bits, uninit_mask, origin: self.find_uninit_origin(range) },
            Repr::Scalar(scalar) => self.decode_scalar(scalar, bits)?,
            Repr::Pointer => match self.memory.get_shadow_value(range) {
                Some(Immediate::Pointer(pointer)) if pointer.address == bits => Immediate::Pointer(pointer),
                _ => Immediate::Pointer(self.memory.decode_pointer(range, bits)),
            },
            Repr::MethodPointer => match self.memory.read_word(range.slice_range(8, 8)) {
                MaskedBits { bits: second, uninit_mask: 0 } => {
                    self.restore_member_pointer(repr, [bits, second], self.memory.get_shadow_value(range))?
                }
                _ => Immediate::new_uninit(self.find_uninit_origin(range)),
            },
            _ => self.restore_member_pointer(repr, [bits, 0], self.memory.get_shadow_value(range))?,
        })
    }

    #[cold]
    fn find_uninit_origin(&self, range: MemoryRange) -> UninitOrigin {
        self.memory.find_uninit_origin(range, self.get_current_span())
    }

    #[inline]
    fn decode_scalar(&self, scalar: Scalar, bits: u64) -> InterpResult<Immediate> {
        if bits > 1 && matches!(scalar, Scalar::Bool) {
            if self.has_source_checks() {
                return Err(Stop::new_ub(format!("reading the byte {bits} as a `bool`")));
            }
            return Ok(Immediate::UNINIT);
        }
        Ok(Immediate::from_bits(bits))
    }

    #[inline]
    pub(crate) fn write_immediate(&mut self, range: MemoryRange, repr: Repr, value: Immediate) -> InterpResult {
        match value {
            Immediate::Bits { bits, uninit_mask: 0, .. } if !matches!(repr, Repr::MethodPointer) => {
                self.memory.write_word(range, bits, 0)
            }
            Immediate::Bits { bits, uninit_mask, origin } => {
                match repr {
                    Repr::MethodPointer => self.memory.fill_range(range, 0, 0xff),
                    _ => self.memory.write_word(range, bits, uninit_mask),
                }
                if origin != UninitOrigin::NONE {
                    self.memory.set_shadow_value(range, value);
                }
            }
            _ => {
                let words = self.encode_value(repr, value)?;
                for (index, &word) in words[..repr.size() as usize / 8].iter().enumerate() {
                    self.memory.write_word(range.slice_range(8 * index as u64, 8), word, 0);
                }
                self.memory.set_shadow_value(range, value);
            }
        }
        Ok(())
    }

    /// Returns the ABI representation of `value`, and exposes its provenance if it is a pointer.
    pub(crate) fn encode_value(&mut self, repr: Repr, value: Immediate) -> InterpResult<[u64; 2]> {
        match value {
            Immediate::MemberPointer(member) => return self.encode_member_pointer(repr, member),
            Immediate::Pointer(pointer) => self.memory.expose_provenance(pointer),
            _ => {}
        }
        Ok([value.to_bits()?, 0])
    }

    /// Converts a `word` from foreign code to a register value.
    pub(crate) fn import_value(&mut self, repr: Repr, word: u64) -> Immediate {
        match repr {
            Repr::Scalar(scalar) => Immediate::from_bits(word & scalar.mask()),
            Repr::Pointer => {
                let pointer = self.memory.import_pointer(word);
                self.launder_value(Immediate::Pointer(pointer))
            }
            Repr::FieldPointer => Immediate::MemberPointer(self.decode_member_pointer(repr, [word, 0])),
            Repr::MethodPointer | Repr::Other => Immediate::UNINIT,
        }
    }

    pub(crate) fn bitcast_value(&mut self, value: Immediate, from: Repr, to: Repr) -> InterpResult<Immediate> {
        if from == to || !value.is_initialised() {
            return check_encodable(value);
        }
        let words = self.encode_value(from, value)?;
        match to {
            Repr::Scalar(scalar) => self.decode_scalar(scalar, words[0]),
            Repr::Pointer => Ok(self.launder_value(Immediate::Pointer(Pointer::from_address(words[0])))),
            _ => Ok(Immediate::MemberPointer(self.decode_member_pointer(to, words))),
        }
    }

    /// Checks an access to the bit-field `field` of `object`, and returns its position.
    fn locate_bit_field(&mut self, object: Pointer, field: FieldId, access: AccessKind) -> InterpResult<BitField> {
        let bit_offset = self.abi.field_bit_offset(field).0;
        let type_width = Repr::from_type(self.abi, self.abi[field].ty).as_scalar().mask().count_ones();
        let width = self.abi[field].bit_width.expect("`field` is a bit-field").min(type_width);
        let shift = (bit_offset % 8) as u32;
        let size = u64::from((shift + width).div_ceil(8));
        let start = self.memory.derive_subobject(object, (bit_offset / 8) as i64);
        let range = self.memory.check_access(start, size, access)?;
        let (low, high) = (range.slice_range(0, size.min(8)), range.slice_range(size.min(8), size.saturating_sub(8)));
        Ok(BitField { low, high, shift, width })
    }

    pub(crate) fn load_bits(&mut self, object: Pointer, field: FieldId) -> InterpResult<Immediate> {
        let BitField { low, high, shift, width } = self.locate_bit_field(object, field, AccessKind::Read)?;
        let (low_word, high_word) = (self.memory.read_word(low), self.memory.read_word(high));
        let extract = |low: u64, high: u64| ((u128::from(high) << 64 | u128::from(low)) >> shift) as u64;
        if extract(low_word.uninit_mask, high_word.uninit_mask) & get_low_mask(width) != 0 {
            return Ok(Immediate::new_uninit(self.find_uninit_origin(low)));
        }
        let scalar = Repr::from_type(self.abi, self.abi[field].ty).as_scalar();
        Ok(Immediate::from_bits(extend_bits(extract(low_word.bits, high_word.bits), width, scalar) & scalar.mask()))
    }

    pub(crate) fn store_bits(&mut self, object: Pointer, field: FieldId, value: Immediate) -> InterpResult {
        let BitField { low, high, shift, width } = self.locate_bit_field(object, field, AccessKind::Write)?;
        let new = match value {
            Immediate::Bits { bits, uninit_mask, .. } => MaskedBits { bits, uninit_mask },
            _ => MaskedBits { bits: value.to_bits()?, uninit_mask: 0 },
        };
        for (range, first_bit) in [(low, 0), (high, 64)] {
            let align_to_word = |bits: u64| (u128::from(bits) << shift >> first_bit) as u64;
            let mask = align_to_word(get_low_mask(width));
            let merge = |old: u64, new: u64| old & !mask | align_to_word(new) & mask;
            let old = self.memory.read_word(range);
            self.memory.write_word(range, merge(old.bits, new.bits), merge(old.uninit_mask, new.uninit_mask));
        }
        Ok(())
    }

    /// Copies `size` bytes for `op`, which is `copy`, `mem_copy` or `mem_move`. Only `mem_move` allows a partial
    /// overlap.
    pub(crate) fn copy_bytes(&mut self, to: Pointer, from: Pointer, size: u64, op: Op) -> InterpResult {
        if size > 0 {
            let source = self.memory.check_access(from, size, AccessKind::Read)?;
            let target = self.memory.check_access(to, size, AccessKind::Write)?;
            if op != Op::MemMove && to.address != from.address && source.overlaps(target) {
                return Err(Stop::new_ub("copying between ranges that overlap")
                    .with_help("use `mem_move` for ranges that may overlap"));
            }
            self.record_copied_vptrs(to, target, source);
            self.memory.copy_range(target, source);
        }
        Ok(())
    }

    pub(crate) fn set_bytes(&mut self, to: Pointer, byte: Immediate, size: u64) -> InterpResult {
        if let (Immediate::Bits { bits, uninit_mask, .. }, 1..) = (byte, size) {
            self.memory.fill_range(
                self.memory.check_access(to, size, AccessKind::Write)?,
                bits as u8,
                uninit_mask as u8,
            );
        }
        Ok(())
    }

    pub(crate) fn zero_initialise(&mut self, object: Pointer, ty: Type) -> InterpResult {
        self.apply_zero_plan(object, &self.abi.get_zero_plan(ty))
    }

    fn apply_zero_plan(&mut self, object: Pointer, plan: &[ZeroStep]) -> InterpResult {
        for step in plan {
            match *step {
                ZeroStep::Fill { offset, size, byte } => {
                    self.set_bytes(object.add_offset(offset as i64), Immediate::from_bits(byte), size)?
                }
                ZeroStep::Repeat { offset, count, stride, ref plan } => {
                    for index in 0..count {
                        self.apply_zero_plan(object.add_offset((offset + index * stride) as i64), plan)?;
                    }
                }
            }
        }
        Ok(())
    }
}
