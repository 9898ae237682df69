//! Preserves SSA values across calls of `returns_twice` functions, such as `setjmp`.
//!
//! Cranelift does not model the second return, so it may reuse the register or spill slot of a value that is live only
//! after it. Therefore each value that is defined before such a call is stored in a save area and reloaded at each use.
//! The call copies the area beforehand, and copies it back each time that it returns:
//!
//! ```text
//! %a = ...               store %a to area
//! call @setjmp(..)  =>   copy = area; call setjmp; area = copy
//! use %a                 use (load from area)
//! ```
//!
//! The copy is needed because a loop may redefine a value between the two returns. Blocks are lowered in reverse
//! postorder, so a value that is lowered after the last such call dominates none of them and stays in a register.

use pmir_abi::WORD;
use pmir_ir::{Cfg, Value};

use super::Lowering;
use super::values::{Address, AddressBase, LoweredValue, Words};
use crate::isa::OptRestriction;

/// The stack memory for the values that are defined before `last_call`.
#[derive(Clone, Copy)]
pub(super) struct SaveArea {
    last_call: Value,
    address: Address,
    used_bytes: u64,
}

impl Lowering<'_> {
    /// Allocates the save area, if the function has a call that may return twice.
    pub(super) fn allocate_save_area(&mut self, cfg: &Cfg) {
        let body = self.body;
        let values = cfg.order.iter().flat_map(|&block| body[block].params.iter().chain(&body[block].insts)).copied();
        let calls = values.enumerate().filter(|&(_, value)| self.abi.may_return_twice(body, value));
        if let Some((value_count, last_call)) = calls.last() {
            let address = self.allocate_stack_slot(value_count as u64 * 2 * WORD, WORD);
            self.save_area = Some(SaveArea { last_call, address, used_bytes: 0 });
            self.result.restriction = OptRestriction::NoOptimisation;
        }
    }

    /// Records `lowered` as the result of `value`, and stores it if the save area is active.
    pub(super) fn define_value(&mut self, value: Value, lowered: LoweredValue) {
        self.tables.values[value] = lowered;
        let Some(area) = self.save_area else { return };
        if area.last_call == value {
            self.save_area = None;
            return;
        }
        // The address of a stack slot is rematerialised at each use.
        if matches!(
            lowered,
            LoweredValue::Void | LoweredValue::Address(Address { base: AddressBase::StackSlot(_), .. })
        ) {
            return;
        }
        let (words, address) = (self.use_words(value), self.add_offset(area.address, area.used_bytes as i64));
        self.save_area = Some(SaveArea { used_bytes: area.used_bytes + words.len() as u64 * WORD, ..area });
        for (offset, word) in (0..).step_by(WORD as usize).zip(words) {
            self.emit_store(address, offset, word);
        }
        self.tables.values[value] = LoweredValue::Spilled(address);
    }

    /// Loads `value`, which [`Lowering::define_value`] has stored at `address`.
    pub(super) fn reload_value(&mut self, value: Value, address: Address) -> LoweredValue {
        let types = self.get_representation(self.body[value].ty).types().into_iter();
        let offsets = (0..).step_by(WORD as usize);
        let words: Words = types.zip(offsets).map(|(ty, offset)| self.emit_load(ty, address, offset)).collect();
        words[..].into()
    }

    /// Runs `emit_call`, which emits the call `inst`. If that may return twice, preserves the save area across it.
    pub(super) fn preserve_values_across<T>(&mut self, inst: Value, emit_call: impl FnOnce(&mut Self) -> T) -> T {
        let area = match self.save_area {
            Some(area) if self.abi.may_return_twice(self.body, inst) => area,
            _ => return emit_call(self),
        };
        let copy = self.allocate_stack_slot(area.used_bytes, WORD);
        self.emit_copy("memcpy", copy, area.address, area.used_bytes);
        let results = emit_call(self);
        self.emit_copy("memcpy", area.address, copy, area.used_bytes);
        results
    }
}
