//! The instructions that compute addresses, cast between classes, and operate on member pointers.

use pmir_ir::{ClassId, FieldId, Op, Value, eval};

use crate::error::{InterpResult, Stop};
use crate::machine::Machine;
use crate::machine::body::Instruction;
use crate::value::{Immediate, MemberPointer, Pointer, Provenance, Repr, extend_bits};

impl Machine<'_> {
    /// Reads the integer `operand`, extended to 64 bits according to its signedness.
    #[inline]
    fn read_extended_integer(&self, inst: &Instruction, operand: Value) -> InterpResult<i64> {
        let scalar = inst.get_repr(operand).as_scalar();
        Ok(extend_bits(self.read_register(inst, operand).to_bits()?, scalar.bits(), scalar) as i64)
    }

    pub(super) fn read_member_pointer_operand(&self, inst: &Instruction) -> InterpResult<MemberPointer> {
        self.read_register(inst, inst.node.member_pointer()).to_member_pointer()
    }

    /// Returns the static class of the object that the `Pointer` operand of `inst` points to.
    pub(super) fn get_object_class(&self, inst: &Instruction) -> ClassId {
        self.get_pointee_class(inst.get_type(inst.node.pointer()))
    }

    pub(super) fn execute_field(&mut self, inst: &Instruction, field: FieldId) -> InterpResult<Immediate> {
        let address = self.memory.derive_subobject(self.read_pointer_operand(inst)?, inst.info.byte_count as i64);
        Ok(Immediate::Pointer(self.adjust_field_epoch(address, field)))
    }

    /// Executes `index` or `element`.
    pub(super) fn execute_index(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let index = self.read_extended_integer(inst, inst.node.index())?;
        // A negative index converts to a value that exceeds every array length.
        if let Some(length) = inst.info.element_bound
            && index as u64 > length
        {
            return Err(self.report_index_out_of_range(inst, index));
        }
        let element_size = inst.info.byte_count as i64;
        let (displacement, has_overflowed) = index.overflowing_mul(element_size);
        if has_overflowed && self.has_source_checks() {
            let mnemonic = inst.node.op.mnemonic();
            return Err(Stop::new_ub(format!(
                "`{mnemonic}` overflows: index {index} times the element size {element_size} does not fit an `i64`"
            )));
        }
        let mut base = self.read_pointer_operand(inst)?;
        if matches!(base.provenance, Provenance::Unknown) && self.has_source_checks() {
            base = self.resolve_provenance(base, displacement)?;
        }
        let Some(length) = inst.info.element_bound else {
            return Ok(Immediate::Pointer(base.add_offset(displacement)));
        };
        let element = self.memory.derive_subobject(base, displacement);
        if index as u64 == length {
            return Ok(Immediate::Pointer(self.memory.mark_array_end(element, length, inst.node.span)));
        }
        Ok(Immediate::Pointer(element))
    }

    #[cold]
    fn report_index_out_of_range(&self, inst: &Instruction, index: i64) -> Stop {
        let scalar = inst.get_repr(inst.node.index()).as_scalar();
        let index = eval::decode_integer(scalar, index as u64 & scalar.mask());
        let array = self.abi.type_name(self.get_pointee(inst.get_type(inst.node.pointer())));
        Stop::new_ub(format!("`element` out of range: index {index} of a `{array}`"))
    }

    /// Gives `pointer`, whose provenance is unknown, that of the allocation at its address, before an `index` or
    /// `element` adds `displacement` bytes to it. Those instructions must not move a pointer into another allocation.
    fn resolve_provenance(&self, pointer: Pointer, displacement: i64) -> InterpResult<Pointer> {
        match self.memory.find_provenance(pointer.address) {
            Some(provenance) => Ok(Pointer { provenance, ..pointer }),
            None if self.memory.find_provenance(pointer.add_offset(displacement).address).is_some() => {
                Err(Stop::new_ub("indexing into an allocation from a pointer that is outside it")
                    .with_help("compute the address with `offset`, or `bitcast` it from an integer"))
            }
            None => Ok(pointer),
        }
    }

    pub(super) fn execute_offset(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let result = self.read_pointer_operand(inst)?.add_offset(self.read_extended_integer(inst, inst.node.offset())?);
        // `expand` gives the result of `operator new` its type with an `offset`.
        if matches!(inst.code.body[inst.node.pointer()].op, Op::Call(_)) {
            self.record_new_object(result, self.get_pointee(inst.node.ty));
        }
        Ok(Immediate::Pointer(result))
    }

    pub(super) fn execute_base_offset(&mut self, derived: ClassId, base: ClassId) -> Immediate {
        let path = self.hierarchy.find_base_path(self.abi, derived, base).expect("a verified base is unambiguous");
        Immediate::from_bits(path.offset as u64)
    }

    /// Executes `upcast` or `downcast`, which `cast` implements.
    pub(super) fn execute_static_cast(
        &mut self,
        inst: &Instruction,
        cast: impl FnOnce(&mut Self, Pointer, ClassId, ClassId) -> InterpResult<Pointer>,
    ) -> InterpResult<Immediate> {
        let (from, to) = (self.get_object_class(inst), self.get_pointee_class(inst.node.ty));
        let object = self.read_pointer_operand(inst)?;
        cast(self, object, from, to).map(Immediate::Pointer)
    }

    pub(super) fn execute_dyncast(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let to = self.abi.types.pointee_class(inst.node.ty);
        self.cast_dynamically(self.read_pointer_operand(inst)?, self.get_object_class(inst), to).map(Immediate::Pointer)
    }

    pub(super) fn execute_typeid(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let static_type = self.get_pointee(inst.get_type(inst.node.pointer()));
        let ty = self.get_dynamic_type(self.read_pointer_operand(inst)?, static_type)?;
        self.get_type_info(ty).map(Immediate::Pointer)
    }

    pub(super) fn execute_ptrmem_plus(&self, inst: &Instruction) -> InterpResult<Immediate> {
        let member = self.read_member_pointer_operand(inst)?;
        self.adjust_member_pointer(member, self.read_extended_integer(inst, inst.node.offset())?, inst.node.ty)
    }

    /// Executes `ptrmem_word`. The `ptr` word of null is 0 on both targets, and optimised code may rely on that.
    pub(super) fn execute_ptrmem_word(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let [pointer_word, _] =
            self.encode_member_pointer(Repr::MethodPointer, self.read_member_pointer_operand(inst)?)?;
        Ok(Immediate::from_bits(pointer_word))
    }

    pub(super) fn execute_ptrmem_ref(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let (object, class) = (self.read_pointer_operand(inst)?, self.get_object_class(inst));
        let member = self.read_register(inst, inst.node.member()).to_member_pointer()?;
        let result = self.apply_member_pointer(object, class, member, inst.node.ty)?;
        // Folding moves a `ptrmem_plus` into an `offset` of the object, at which only the member is guaranteed to
        // exist.
        if !matches!(inst.code.body[inst.node.pointer()].op, Op::Offset) {
            self.check_object_size(object, class)?;
        }
        Ok(result)
    }
}
