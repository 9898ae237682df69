//! Symbolic pointers to members. They are converted to the ABI's encoding only where a program can observe their bits.

use pmir_abi::{DecodedMethod, NULL_FIELD_POINTER};
use pmir_ir::{ClassId, PtrMemCst, Type};

use crate::error::{InterpResult, Stop};
use crate::machine::Machine;
use crate::machine::dispatch::DispatchTarget;
use crate::value::{Callee, Immediate, MemberPointer, MethodTarget, Pointer, Repr};

impl Machine<'_> {
    pub(crate) fn evaluate_member_constant(&self, constant: PtrMemCst, ty: Type) -> InterpResult<MemberPointer> {
        let member = match constant {
            PtrMemCst::Null => MemberPointer::Null,
            PtrMemCst::OwnField(field) => MemberPointer::Field(Some(field), self.abi.field_offset(field) as i64),
            PtrMemCst::Field(field, offset) => MemberPointer::Field(Some(field), offset),
            PtrMemCst::Method(method, adjustment) => MemberPointer::Method(MethodTarget::Named(method), adjustment),
        };
        self.check_minus_one(member, ty)?;
        Ok(member)
    }

    /// Executes `ptrmem_plus`, which adds `bytes` to `member` and preserves null. `ty` is the result type.
    pub(crate) fn adjust_member_pointer(&self, member: MemberPointer, bytes: i64, ty: Type) -> InterpResult<Immediate> {
        let sum = match member {
            MemberPointer::Null => MemberPointer::Null,
            MemberPointer::Field(field, offset) => MemberPointer::Field(field, offset.wrapping_add(bytes)),
            MemberPointer::Method(method, adjustment) => MemberPointer::Method(method, adjustment.wrapping_add(bytes)),
        };
        self.check_minus_one(sum, ty)?;
        Ok(Immediate::MemberPointer(sum))
    }

    /// Checks that `member` has the offset -1 only if its type `ty` allows a field at that offset.
    fn check_minus_one(&self, member: MemberPointer, ty: Type) -> InterpResult {
        let abi = self.abi;
        if matches!(member, MemberPointer::Field(_, -1))
            && self.has_source_checks()
            && !abi.may_have_offset_minus_one(ty)
        {
            let message = format!("offset -1 in a `{}`, where no member could lie", abi.type_name(ty));
            return Err(Stop::new_ub(message));
        }
        Ok(())
    }

    pub(crate) fn are_member_pointers_equal(&mut self, lhs: MemberPointer, rhs: MemberPointer) -> InterpResult<bool> {
        Ok(match (lhs, rhs) {
            (MemberPointer::Field(_, lhs), MemberPointer::Field(_, rhs)) => lhs == rhs,
            (MemberPointer::Method(..), MemberPointer::Method(..)) => {
                self.encode_member_pointer(Repr::MethodPointer, lhs)?
                    == self.encode_member_pointer(Repr::MethodPointer, rhs)?
            }
            _ => lhs == rhs,
        })
    }

    pub(crate) fn encode_member_pointer(&mut self, repr: Repr, member: MemberPointer) -> InterpResult<[u64; 2]> {
        check_encodable(Immediate::MemberPointer(member))?;
        let method = match member {
            MemberPointer::Null if repr == Repr::FieldPointer => return Ok([NULL_FIELD_POINTER as u64, 0]),
            MemberPointer::Field(_, offset) => return Ok([offset as u64, 0]),
            MemberPointer::Null => DecodedMethod::Null,
            MemberPointer::Method(method, adjustment) => match method {
                MethodTarget::Named(method) if self.abi[method].is_virtual() => {
                    DecodedMethod::Virtual(self.abi.get_vtable_slot_offset(method), adjustment)
                }
                MethodTarget::Named(method) => {
                    DecodedMethod::Direct(self.get_function_address(method)?.address, adjustment)
                }
                MethodTarget::Slot(slot) => DecodedMethod::Virtual(slot, adjustment),
                MethodTarget::Address(address) => DecodedMethod::Direct(address, adjustment),
            },
        };
        Ok(self.abi.target.method_encoding().encode(method))
    }

    pub(crate) fn decode_member_pointer(&self, repr: Repr, words: [u64; 2]) -> MemberPointer {
        if repr == Repr::FieldPointer {
            let offset = words[0] as i64;
            return if offset == NULL_FIELD_POINTER { MemberPointer::Null } else { MemberPointer::Field(None, offset) };
        }
        match self.abi.target.method_encoding().decode(words) {
            DecodedMethod::Null => MemberPointer::Null,
            DecodedMethod::Direct(address, adjustment) => {
                MemberPointer::Method(MethodTarget::Address(address), adjustment)
            }
            DecodedMethod::Virtual(slot, adjustment) => MemberPointer::Method(MethodTarget::Slot(slot), adjustment),
        }
    }

    /// Decodes `words`. If `shadow_value` has the same encoding, it is returned, because it also identifies the member.
    pub(crate) fn restore_member_pointer(
        &mut self,
        repr: Repr,
        words: [u64; 2],
        shadow_value: Option<Immediate>,
    ) -> InterpResult<Immediate> {
        let decoded = self.decode_member_pointer(repr, words);
        Ok(Immediate::MemberPointer(match shadow_value {
            Some(Immediate::MemberPointer(stored)) if self.are_member_pointers_equal(stored, decoded)? => stored,
            _ => decoded,
        }))
    }

    /// Executes `ptrmem_offset`, whose result is uninitialised for null.
    pub(crate) fn get_member_offset(&self, member: MemberPointer) -> Immediate {
        match member {
            MemberPointer::Null => Immediate::UNINIT,
            MemberPointer::Field(_, offset) | MemberPointer::Method(_, offset) => Immediate::from_bits(offset as u64),
        }
    }

    /// Executes `ptrmem_ref`, the equivalent of `object->*member`, where `object` is a `*class`.
    pub(crate) fn apply_member_pointer(
        &mut self,
        object: Pointer,
        class: ClassId,
        member: MemberPointer,
        result: Type,
    ) -> InterpResult<Immediate> {
        let abi = self.abi;
        let report_missing = |member: String| Stop::new_ub(format!("`ptrmem_ref` on an object that lacks `{member}`"));
        let (method, adjustment) = match member {
            MemberPointer::Null => return Err(Stop::new_ub("`ptrmem_ref` of a null member pointer")),
            MemberPointer::Field(field, offset) => {
                if let Some(field) = field {
                    let owner = offset.wrapping_sub(abi.field_offset(field) as i64);
                    if self.is_subobject_absent(object, class, owner, abi[field].class) {
                        return Err(self.add_object_label(report_missing(abi.field_name(field)), object));
                    }
                }
                return Ok(Immediate::Pointer(self.memory.derive_subobject(object, offset)));
            }
            MemberPointer::Method(method, adjustment) => (method, adjustment),
        };
        if object.is_null() && self.has_source_checks() {
            return Err(Stop::new_ub("`ptrmem_ref` of a method on a null object"));
        }
        let this = self.memory.derive_subobject(object, adjustment);
        let method = match method {
            MethodTarget::Named(method) => method,
            MethodTarget::Slot(slot) => self.find_method_in_slot(this, slot, result)?,
            MethodTarget::Address(address) => (self.symbols.find_function_at(address))
                .ok_or_else(|| Stop::new_ub("`ptrmem_ref` of bytes that do not encode a member pointer"))?,
        };
        let Some(owner) = abi[method].this_class() else {
            return Err(Stop::new_unsupported("call a plain function through a method pointer"));
        };
        if self.is_subobject_absent(object, class, adjustment, owner) {
            return Err(self.add_object_label(report_missing(abi.function_name(method)), object));
        }
        let target = if abi[method].is_virtual() {
            self.resolve_virtual_call(this, method)?
        } else {
            DispatchTarget { callee: Callee::new_direct(method), this_adjustment: 0 }
        };
        Ok(Immediate::BoundMethod(self.bound_callees.intern(target.callee), this.add_offset(target.this_adjustment)))
    }

    /// Checks that the allocation of `object` contains the non-virtual part of `class`, its static type.
    pub(crate) fn check_object_size(&self, object: Pointer, class: ClassId) -> InterpResult {
        let Some((allocation, layout)) = self.memory.find_allocation(object).zip(self.abi.try_layout(class)) else {
            return Ok(());
        };
        let offset = object.address.wrapping_sub(allocation.base);
        if self.has_source_checks() && offset.saturating_add(layout.non_virtual_size) > allocation.size {
            let name = self.abi.class_name(class);
            let error = Stop::new_ub(format!("`ptrmem_ref` on a `{name}` that does not fit its allocation"));
            return Err(self.add_object_label(error, object));
        }
        Ok(())
    }
}

/// Returns `value` if it can be stored, passed, returned or bitcast. A field pointer at offset -1 cannot, because that
/// is the encoding of null.
#[inline]
pub(crate) fn check_encodable(value: Immediate) -> InterpResult<Immediate> {
    if let Immediate::MemberPointer(MemberPointer::Field(_, -1)) = value {
        return Err(Stop::new_trap("a field pointer at offset -1 cannot be told from null"));
    }
    Ok(value)
}
