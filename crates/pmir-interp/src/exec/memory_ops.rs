//! The instructions that allocate, read and write memory.

use pmir_ir::{AtomicOp, BinaryOp, FieldId, Op, Type, eval};

use crate::error::{InterpResult, Stop};
use crate::exec::NO_RESULT;
use crate::machine::Machine;
use crate::machine::body::Instruction;
use crate::memory::{AccessKind, MemoryRange, StorageKind};
use crate::value::{Immediate, Repr};

impl Machine<'_> {
    /// Executes `alloca`. Each `alloca` has one stack slot in a frame, even if it is executed repeatedly.
    pub(super) fn execute_alloca(&mut self, inst: &Instruction, ty: Type) -> InterpResult<Immediate> {
        if let existing @ Immediate::Pointer(_) = self.read_register(inst, inst.id) {
            return Ok(existing);
        }
        let stack_slot =
            self.memory.allocate(inst.info.byte_count, self.abi.align_of(ty), StorageKind::Stack, inst.node.span)?;
        self.frame_storage.push((stack_slot, StorageKind::Stack));
        self.record_declared_type(stack_slot, ty);
        Ok(Immediate::Pointer(stack_slot))
    }

    /// Checks the access of a load, a store or an atomic operation to a value of `repr`, and returns its range.
    #[inline]
    fn check_scalar_access(&self, inst: &Instruction, repr: Repr, access: AccessKind) -> InterpResult<MemoryRange> {
        let (pointer, size) = (self.read_pointer_operand(inst)?, repr.size());
        let is_atomic = matches!(inst.node.op, Op::Atomic(_) | Op::AtomicLoad | Op::AtomicStore | Op::AtomicCas);
        if is_atomic && !pointer.address.is_multiple_of(size) {
            return Err(Stop::new_ub("atomic access at a misaligned address"));
        }
        self.memory.check_access(pointer, size, access)
    }

    #[inline]
    pub(super) fn execute_load(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let range = self.check_scalar_access(inst, inst.info.repr, AccessKind::Read)?;
        self.read_immediate(range, inst.info.repr)
    }

    #[inline]
    pub(super) fn execute_store(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let range = self.check_scalar_access(inst, inst.info.operand_repr, AccessKind::Write)?;
        self.write_immediate(range, inst.info.operand_repr, self.read_register(inst, inst.node.stored_value()))?;
        Ok(NO_RESULT)
    }

    pub(super) fn execute_store_bits(&mut self, inst: &Instruction, field: FieldId) -> InterpResult<Immediate> {
        self.store_bits(self.read_pointer_operand(inst)?, field, self.read_register(inst, inst.node.stored_value()))?;
        Ok(NO_RESULT)
    }

    /// Executes a `copy`, `mem_copy` or `mem_move` of `size` bytes.
    pub(super) fn execute_copy(&mut self, inst: &Instruction, size: u64) -> InterpResult<Immediate> {
        let destination = self.read_pointer_operand(inst)?;
        let source = self.read_register(inst, inst.node.source_pointer()).to_pointer()?;
        self.copy_bytes(destination, source, size, inst.node.op)?;
        Ok(NO_RESULT)
    }

    pub(super) fn execute_mem_set(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let destination = self.read_pointer_operand(inst)?;
        let size = self.read_register(inst, inst.node.length()).to_bits()?;
        self.set_bytes(destination, self.read_register(inst, inst.node.stored_value()), size)?;
        Ok(NO_RESULT)
    }

    pub(super) fn execute_zero(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        self.zero_initialise(self.read_pointer_operand(inst)?, self.get_pointee(inst.get_type(inst.node.pointer())))?;
        Ok(NO_RESULT)
    }

    /// Executes an atomic read-modify-write operation, and returns the old value.
    pub(super) fn execute_atomic_update(&mut self, inst: &Instruction, op: AtomicOp) -> InterpResult<Immediate> {
        let (repr, operand) = (inst.info.repr, self.read_register(inst, inst.node.stored_value()));
        let range = self.check_scalar_access(inst, repr, AccessKind::Write)?;
        let old = self.read_immediate(range, repr)?;
        let combine = |op| -> InterpResult<Immediate> {
            let bits = eval::evaluate_binary(op, repr.as_scalar(), old.to_bits()?, operand.to_bits()?);
            Ok(Immediate::from_bits(bits.expect("only a division traps")))
        };
        let new = match op {
            AtomicOp::Add => combine(BinaryOp::Add)?,
            AtomicOp::Sub => combine(BinaryOp::Sub)?,
            AtomicOp::And => combine(BinaryOp::And)?,
            AtomicOp::Or => combine(BinaryOp::Or)?,
            AtomicOp::Xor => combine(BinaryOp::Xor)?,
            AtomicOp::Swap => operand,
        };
        self.write_immediate(range, repr, new)?;
        Ok(old)
    }

    pub(super) fn execute_atomic_cas(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let range = self.check_scalar_access(inst, inst.info.repr, AccessKind::Write)?;
        let old = self.read_immediate(range, inst.info.repr)?;
        if old.to_bits()? == self.read_register(inst, inst.node.expected()).to_bits()? {
            self.write_immediate(range, inst.info.repr, self.read_register(inst, inst.node.replacement()))?;
        }
        Ok(old)
    }

    pub(super) fn execute_set_vptrs(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let object = self.read_pointer_operand(inst)?;
        let vtt = inst.node.vtt().map(|vtt| self.read_register(inst, vtt).to_pointer()).transpose()?;
        self.set_vptrs(object, self.get_object_class(inst), vtt)?;
        Ok(NO_RESULT)
    }

    /// Executes `readable`, which asserts that the non-virtual part of an object is dereferenceable.
    pub(super) fn execute_readable(&mut self, inst: &Instruction) -> InterpResult<Immediate> {
        let size = self.abi.layout(self.get_object_class(inst)).non_virtual_size;
        self.memory.check_access(self.read_pointer_operand(inst)?, size, AccessKind::Read)?;
        Ok(NO_RESULT)
    }
}
