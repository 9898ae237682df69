//! Lowers `load_bits` and `store_bits`.
//!
//! An access touches only the bytes that contain bits of the field, since another thread may access the adjacent ones.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self as clif, InstBuilder};
use pmir_abi::WORD;
use pmir_ir::{FieldId, Type, Value};

use super::Lowering;
use super::values::get_integer_type;

/// At most eight bytes that contain bits of one bit-field. A packed bit-field may span nine bytes, and so two units.
struct AccessUnit {
    byte_offset: u64,
    size: u64,
    /// The bit index of the field's least significant bit in this unit. It is negative in a second unit.
    shift: i64,
}

impl Lowering<'_> {
    /// Returns the number of value bits of `field`. The bits beyond the width of its type `ty` are padding.
    fn get_value_width(&self, field: FieldId, ty: clif::Type) -> u32 {
        self.abi[field].bit_width.expect("`field` is a bit-field").min(ty.bits())
    }

    fn compute_access_units(&self, field: FieldId, width: u32) -> impl Iterator<Item = AccessUnit> + use<> {
        let position = self.abi.field_bit_offset(field);
        let byte_count = u64::from(position.bit_index() + width).div_ceil(8);
        (0..byte_count).step_by(WORD as usize).map(move |start| AccessUnit {
            byte_offset: position.byte_offset() + start,
            size: WORD.min(byte_count - start),
            shift: i64::from(position.bit_index()) - 8 * start as i64,
        })
    }

    pub(super) fn lower_load_bits(&mut self, object: Value, field: FieldId, ty: Type) -> clif::Value {
        let (address, result_type) = (self.use_address(object), self.get_representation(ty).types()[0]);
        let width = self.get_value_width(field, result_type);
        let mut bits = None;
        for unit in self.compute_access_units(field, width) {
            let part = self.load_bytes(address, unit.byte_offset, unit.size);
            let part = self.emit_int_cast(part, I64, false);
            let part = self.emit_shift(part, -unit.shift);
            bits = Some(bits.map_or(part, |low| self.ins().bor(low, part)));
        }
        let bits = bits.expect("a named bit-field has a nonzero width");
        let unused_bit_count = i64::from(u64::BITS - width);
        let extended = if ty.scalar().is_some_and(|scalar| self.abi.target.is_signed(scalar)) {
            let left_aligned = self.emit_shift(bits, unused_bit_count);
            self.ins().sshr_imm_u(left_aligned, unused_bit_count)
        } else {
            self.ins().band_imm_u(bits, (u64::MAX >> unused_bit_count) as i64)
        };
        self.emit_int_cast(extended, result_type, false)
    }

    pub(super) fn lower_store_bits(&mut self, object: Value, field: FieldId, value: Value) {
        let (address, value) = (self.use_address(object), self.use_scalar(value));
        let width = self.get_value_width(field, self.get_clif_type(value));
        let (mask, value) = (u64::MAX >> (u64::BITS - width), self.emit_int_cast(value, I64, false));
        let value = self.ins().band_imm_u(value, mask as i64);
        for unit in self.compute_access_units(field, width) {
            let ty = get_integer_type(unit.size);
            let field_mask = if unit.shift < 0 { mask >> -unit.shift } else { mask << unit.shift };
            let preserved_mask = self.emit_constant(ty, !field_mask);
            let old_bits = self.load_bytes(address, unit.byte_offset, unit.size);
            let preserved_bits = self.ins().band(old_bits, preserved_mask);
            let new_bits = self.emit_shift(value, unit.shift);
            let new_bits = self.emit_int_cast(new_bits, ty, false);
            let merged = self.ins().bor(preserved_bits, new_bits);
            self.store_bytes(address, unit.byte_offset, unit.size, merged);
        }
    }
}
