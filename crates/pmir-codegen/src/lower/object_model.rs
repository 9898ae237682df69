//! Lowers casts between classes, and accesses to vptrs and vtables.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self as clif, InstBuilder};
use pmir_abi::{BaseCast, NOT_A_PUBLIC_BASE, OFFSET_TO_TOP_SLOT, RTTI_SLOT, Symbol, VptrValue, VtableId, WORD};
use pmir_ir::{ClassId, FuncId, Op, Value};

use super::Lowering;
use super::values::{Address, AddressBase, LoweredValue};
use crate::symbols::Helper;

impl Lowering<'_> {
    fn get_pointee_class(&self, pointer: Value) -> Option<ClassId> {
        self.abi.types.pointee_class(self.body[pointer].ty)
    }

    pub(super) fn lower_vptr(&mut self, object: Value) -> clif::Value {
        let object = self.use_address(object);
        self.emit_load(I64, object, 0)
    }

    /// Loads the vtable entry at the byte offset `slot_offset` from the address point of `object`.
    pub(super) fn load_vtable_entry(&mut self, object: Address, slot_offset: i64) -> clif::Value {
        let vptr = self.emit_load(I64, object, 0);
        self.emit_load(I64, vptr.into(), slot_offset)
    }

    pub(super) fn load_virtual_function(&mut self, this: clif::Value, method: FuncId) -> clif::Value {
        self.load_vtable_entry(this.into(), self.abi.get_vtable_slot_offset(method) as i64)
    }

    /// Returns `object` plus the offset that its vtable stores at `slot_offset`.
    pub(super) fn add_vtable_offset(&mut self, object: Address, slot_offset: i64) -> Address {
        let offset = self.load_vtable_entry(object, slot_offset);
        self.add_dynamic_offset(object, offset)
    }

    fn compute_base_address(&mut self, object: Address, cast: BaseCast) -> Address {
        let virtual_base =
            cast.virtual_adjustment.map_or(object, |step| self.add_vtable_offset(object, step.vbase_offset_offset));
        self.add_offset(virtual_base, cast.offset)
    }

    /// Applies `cast` to `object`, and maps a null pointer to null.
    pub(super) fn convert_pointer(&mut self, object: Address, cast: BaseCast) -> Address {
        if cast.is_identity() || matches!(object.base, AddressBase::StackSlot(_)) {
            return self.compute_base_address(object, cast);
        }
        let pointer = self.materialise_address(object);
        let converted = match cast.static_offset() {
            Some(offset) => {
                let adjusted = self.emit_add_immediate(pointer, offset);
                self.ins().select(pointer, adjusted, pointer)
            }
            None => self.emit_if_nonzero(pointer, pointer, |lowering| {
                let base = lowering.compute_base_address(pointer.into(), cast);
                lowering.materialise_address(base)
            }),
        };
        converted.into()
    }

    /// Lowers `inst`, which is an `upcast`, `downcast` or `dyncast`.
    pub(super) fn lower_class_cast(&mut self, inst: Value) -> LoweredValue {
        let (abi, node) = (self.abi, &self.body[inst]);
        let (object, from) = (
            self.use_address(node.pointer()),
            self.get_pointee_class(node.pointer()).expect("the operand points to a class"),
        );
        let cast = match (node.op, self.get_pointee_class(inst)) {
            (Op::Upcast, Some(to)) => abi.compute_upcast(from, to),
            (Op::Downcast, Some(to)) => BaseCast { virtual_adjustment: None, offset: -abi.get_base_offset(to, from) },
            (_, Some(to)) if abi.find_base_path(from, to).is_ok() => abi.compute_upcast(from, to),
            (_, to) => {
                let pointer = self.materialise_address(object);
                return self
                    .emit_if_nonzero(pointer, pointer, |lowering| lowering.emit_dynamic_cast(pointer, from, to))
                    .into();
            }
        };
        self.convert_pointer(object, cast).into()
    }

    /// Casts the non-null `pointer` at run time. If `to` is `None`, the result is the most derived object.
    fn emit_dynamic_cast(&mut self, pointer: clif::Value, from: ClassId, to: Option<ClassId>) -> clif::Value {
        let abi = self.abi;
        let Some(to) = to else {
            let complete_object = self.add_vtable_offset(pointer.into(), OFFSET_TO_TOP_SLOT);
            return self.materialise_address(complete_object);
        };
        let [source, target] =
            [from, to].map(|class| self.emit_symbol_address(abi.get_type_info_symbol(abi[class].ty), 0));
        match abi.compute_dyncast_hint(from, to) {
            NOT_A_PUBLIC_BASE => self.call_helper(Helper::CrossCast, &[pointer, source, target]),
            hint => {
                let hint = self.emit_i64_constant(hint);
                self.call_runtime("__dynamic_cast", &[pointer, source, target, hint], I64)
            }
        }
    }

    pub(super) fn lower_typeid(&mut self, object: Value) -> clif::Value {
        if self.get_pointee_class(object).is_some_and(|class| self.abi[class].facts.polymorphic) {
            let object = self.use_address(object);
            return self.load_vtable_entry(object, RTTI_SLOT);
        }
        let ty = self.abi.types.pointee(self.body[object].ty).expect("`object` has a pointer type");
        self.emit_symbol_address(self.abi.get_type_info_symbol(ty), 0)
    }

    pub(super) fn lower_set_vptrs(&mut self, object: Value, vtt: Option<Value>) {
        let class = self.get_pointee_class(object).expect("the operand points to a class");
        let (object, vtt) = (self.use_address(object), vtt.map(|vtt| self.use_address(vtt)));
        let stores = if vtt.is_some() {
            self.abi.collect_vptr_stores_from_vtt(class)
        } else {
            self.abi.collect_vptr_stores(class)
        };
        for store in stores {
            let vptr = match store.value {
                VptrValue::AddressPoint(offset) => {
                    self.emit_symbol_address(Symbol::Vtable(VtableId::Complete(class)), offset as i64)
                }
                VptrValue::FromVtt(index) => self.emit_load(
                    I64,
                    vtt.expect("`FromVtt` occurs only with a VTT operand"),
                    index as i64 * WORD as i64,
                ),
            };
            let vptr_address = self.compute_base_address(object, store.path);
            self.emit_store(vptr_address, 0, vptr);
        }
    }
}
