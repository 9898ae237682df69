//! Protects the objects in the tail padding of a call's result or by-address argument.
//!
//! In pmir such an operand may be a base subobject or a `no_unique_address` field. To g++ and Clang it is a complete
//! object, so their code may overwrite the bytes from its data size to its `sizeof`. If the callee may be such code, a
//! class that is trivial for the purposes of calls is passed as a temporary copy. Any other class must keep its
//! address, so its tail padding is saved before the call, and restored when the call returns or unwinds.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self as clif, BlockArg};
use pmir_abi::WORD;
use pmir_ir::{Edge, Linkage, Op, Value};

use super::call::{Callee, ValueList};
use super::values::Address;
use super::{Action, Lowering};
use crate::symbols::AddressMode;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PaddingProtection {
    None,
    TemporaryCopy,
    SaveAndRestore,
}

/// A stack copy of the `size` bytes of tail padding at `original`.
pub struct SavedPadding {
    original: Address,
    copy: Address,
    size: u64,
}

impl Lowering<'_> {
    /// Returns the protection that `*pointer` needs when `callee` receives it as a return slot or by-address argument.
    pub(super) fn select_padding_protection(&self, callee: Callee, pointer: Value) -> PaddingProtection {
        let (abi, node) = (self.abi, &self.body[pointer]);
        let Some(class) = abi.types.pointee_class(node.ty) else { return PaddingProtection::None };
        if abi.data_size_of(abi[class].ty) >= abi.size_of(abi[class].ty) || matches!(node.op, Op::Alloca(_)) {
            return PaddingProtection::None;
        }
        let is_trivial = !abi[class].facts.passed_by_address;
        // The linker may replace an inline definition with that of a C++ file.
        if let Callee::Symbol(id) = callee
            && matches!(self.unit.symbols[id].linkage, Some(Linkage::External | Linkage::Internal))
        {
            // A copy is harmless if the definition is not interposed. Restoring is not: it would undo the callee's
            // stores to the object in the padding.
            let is_interposable = self.unit.get_address_mode(id) != AddressMode::PcRelative;
            return if is_trivial && is_interposable {
                PaddingProtection::TemporaryCopy
            } else {
                PaddingProtection::None
            };
        }
        if is_trivial { PaddingProtection::TemporaryCopy } else { PaddingProtection::SaveAndRestore }
    }

    /// Copies the tail padding of `*pointer` to a new stack slot.
    pub(super) fn save_tail_padding(&mut self, pointer: Value) -> SavedPadding {
        let (ty, object) = (self.get_pointee_type(pointer), self.use_address(pointer));
        let data_size = self.abi.data_size_of(ty);
        let size = self.abi.size_of(ty) - data_size;
        let (original, copy) = (self.add_offset(object, data_size as i64), self.allocate_stack_slot(size, WORD));
        self.emit_copy("memcpy", copy, original, size);
        SavedPadding { original, copy, size }
    }

    /// Like [`Lowering::emit_call`], but restores `saved` after the call. An extra landing pad restores it during
    /// unwinding, and then follows `unwind_edge` or resumes.
    pub(super) fn emit_call_restoring_padding(
        &mut self,
        callee: Callee,
        signature: &clif::Signature,
        arguments: &[clif::Value],
        unwind_edge: Option<&Edge>,
        saved: &[SavedPadding],
    ) -> ValueList {
        let landing_pad = self.builder.create_block();
        self.builder.set_cold_block(landing_pad);
        let [exception, selector] = [I64; 2].map(|ty| self.builder.append_block_param(landing_pad, ty));
        let handler = self.builder.func.dfg.block_call(landing_pad, &[0, 1].map(BlockArg::TryCallExn));
        let action = unwind_edge.map_or(Action::CLEANUP, |edge| self.landing_pad_actions[&edge.target]);
        let continuation = self.emit_try_call(callee, signature, arguments, handler, action);

        self.builder.switch_to_block(landing_pad);
        self.restore_tail_padding(saved);
        match unwind_edge {
            Some(edge) => self.emit_unwind_jump(edge, [exception, selector]),
            None => self.emit_resume(exception),
        }

        self.builder.switch_to_block(continuation);
        self.restore_tail_padding(saved);
        self.builder.block_params(continuation).into()
    }

    fn restore_tail_padding(&mut self, saved: &[SavedPadding]) {
        for padding in saved {
            self.emit_copy("memcpy", padding.original, padding.copy, padding.size);
        }
    }
}
