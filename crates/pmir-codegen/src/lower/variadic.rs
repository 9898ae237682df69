//! Lowers the definition of a variadic function: its register save area, `va_start` and `va_arg`.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};
use pmir_abi::{RegisterClass, Target, WORD};
use pmir_ir::{Type, Value};

use super::Lowering;
use super::convention::{LoweredSignature, ParamRole};
use super::values::Address;
use crate::isa::OptRestriction;

/// The size of the saved frame pointer and return address, which are between the frame pointer and the stack arguments.
const FRAME_RECORD_SIZE: u64 = 2 * WORD;

fn get_register_size(register_class: RegisterClass) -> i64 {
    if register_class == RegisterClass::Integer { 8 } else { 16 }
}

/// Returns the offset of `register` in the save area, which contains the integer registers and then the float
/// registers.
fn get_save_offset(target: Target, register_class: RegisterClass, register: u8) -> i64 {
    let class_start =
        if register_class == RegisterClass::Integer { 0 } else { get_save_area_end(target, RegisterClass::Integer) };
    class_start + i64::from(register) * get_register_size(register_class)
}

fn get_save_area_end(target: Target, register_class: RegisterClass) -> i64 {
    get_save_offset(target, register_class, target.argument_register_count(register_class))
}

/// The part of a `va_list` that describes one register class.
struct VaListFields {
    /// The byte offset of the field that points into the register save area.
    base_field: i64,
    /// The byte offset of the field that contains the next register's offset from that pointer.
    offset_field: i64,
    /// The value of that field when no register remains.
    end: i64,
}

fn get_va_list_fields(target: Target, register_class: RegisterClass) -> VaListFields {
    let list = target.va_list();
    let (base_field, offset_field, end) = match register_class {
        RegisterClass::Integer => (list.integer_base, list.integer_offset, list.integer_end),
        RegisterClass::Float => (list.float_base, list.float_offset, list.float_end),
    };
    VaListFields { base_field: base_field as i64, offset_field: offset_field as i64, end: end.into() }
}

impl Lowering<'_> {
    /// Saves the registers that no named parameter takes.
    pub(super) fn save_registers(&mut self, convention: &LoweredSignature, incoming: &[clif::Value]) -> Address {
        let target = self.abi.target;
        let area = self.allocate_stack_slot(get_save_area_end(target, RegisterClass::Float) as u64, 16);
        for (&role, &value) in convention.roles.iter().zip(incoming) {
            if let ParamRole::UnusedRegister(register_class, register) = role {
                self.emit_store(area, get_save_offset(target, register_class, register), value);
            }
        }
        area
    }

    pub(super) fn lower_va_start(&mut self, list: Value) {
        self.result.restriction = OptRestriction::NoOptimisation;
        let (target, list, convention) =
            (self.abi.target, self.use_address(list), self.entry_state().convention.clone());
        let area = self.entry_state().saved_registers.expect("the function is variadic");
        let layout = &convention.layout;
        for (register_class, used_count) in [
            (RegisterClass::Integer, layout.integer_register_count),
            (RegisterClass::Float, layout.float_register_count),
        ] {
            let VaListFields { base_field, offset_field, end } = get_va_list_fields(target, register_class);
            let origin = get_save_area_end(target, register_class) - end;
            let base = self.add_offset(area, origin);
            let (base, offset) = (
                self.materialise_address(base),
                self.emit_constant(I32, (get_save_offset(target, register_class, used_count) - origin) as u64),
            );
            self.emit_store(list, base_field, base);
            self.emit_store(list, offset_field, offset);
        }
        let frame = self.ins().get_frame_pointer(I64);
        let stack = self.emit_add_immediate(frame, (FRAME_RECORD_SIZE + layout.stack_size) as i64);
        self.emit_store(list, target.va_list().stack as i64, stack);
    }

    pub(super) fn lower_va_arg(&mut self, list: Value, ty: Type) -> clif::Value {
        let (target, list, ty) = (self.abi.target, self.use_address(list), self.get_representation(ty).types()[0]);
        let register_class = if ty.is_float() { RegisterClass::Float } else { RegisterClass::Integer };
        let VaListFields { base_field, offset_field, end } = get_va_list_fields(target, register_class);
        let stack_field = target.va_list().stack as i64;
        let (register_block, stack_block, merge_block) =
            (self.create_block(), self.create_block(), self.create_block());
        let argument_address = self.builder.append_block_param(merge_block, I64);
        let offset = self.emit_load(I32, list, offset_field);
        let has_register = self.ins().icmp_imm_s(IntCC::SignedLessThan, offset, end);
        self.ins().brif(has_register, register_block, &[], stack_block, &[]);

        self.builder.switch_to_block(register_block);
        let (base, next) =
            (self.emit_load(I64, list, base_field), self.emit_add_immediate(offset, get_register_size(register_class)));
        self.emit_store(list, offset_field, next);
        let offset = self.ins().sextend(I64, offset);
        let register_address = self.ins().iadd(base, offset);
        self.ins().jump(merge_block, &[register_address.into()]);

        self.builder.switch_to_block(stack_block);
        let stack_address = self.emit_load(I64, list, stack_field);
        let next = self.emit_add_immediate(stack_address, WORD as i64);
        self.emit_store(list, stack_field, next);
        self.ins().jump(merge_block, &[stack_address.into()]);

        self.builder.switch_to_block(merge_block);
        self.emit_load(ty, argument_address.into(), 0)
    }
}
