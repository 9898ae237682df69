//! Constant folding of address arithmetic.

use pmir_ir::{Body, Constant, Op, Value};

use crate::Abi;
use crate::layout::BaseLocation;

impl Abi<'_> {
    /// If `value` is its pointer operand plus a constant, returns that operand and the wrapping byte offset.
    ///
    /// `upcast` and `downcast` preserve null, so for those the result is valid only if the operand is non-null or the
    /// offset is 0.
    pub fn compute_static_offset(self, body: &Body, value: Value) -> Option<(Value, i64)> {
        let node = &body[value];
        let get_constant =
            |operand: Value| Some(self.target.extend_integer(body[operand].ty.scalar()?, body.bits(operand)?));
        let get_pointee_class = |pointer: Value| self.types.pointee_class(body[pointer].ty);
        let offset = match node.op {
            Op::Field(field) => self.field_offset(field) as i64,
            Op::Index | Op::Element => {
                get_constant(node.index())?.wrapping_mul(self.size_of(self.types.pointee(node.ty)?) as i64)
            }
            Op::Offset => get_constant(node.offset())?,
            Op::Upcast => match self.locate_base(get_pointee_class(node.pointer())?, get_pointee_class(value)?) {
                BaseLocation { virtual_base: None, offset } => offset as i64,
                BaseLocation { virtual_base: Some(_), .. } => return None,
            },
            Op::Downcast => -self.get_base_offset(get_pointee_class(value)?, get_pointee_class(node.pointer())?),
            Op::PtrMemRef => match body.constant(node.member())? {
                Constant::PtrMem(constant) if !self.types.is_method_pointer(body[node.member()].ty) => {
                    self.get_ptrmem_offset(constant)?
                }
                _ => return None,
            },
            // An unknown offset is the conservative answer for every other opcode.
            _ => return None,
        };
        Some((node.pointer(), offset))
    }
}
