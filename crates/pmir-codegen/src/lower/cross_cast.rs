//! Generates the helper functions for a cross cast: a `dyncast` to a class of which the source is not a public base.
//!
//! libstdc++'s `__dynamic_cast` stops when it has found both subobjects, even if it reached a virtual base through a
//! private path and a public path exists too. It then wrongly returns null. So if the dynamic type has a diamond in its
//! hierarchy, a null result is checked by a complete search of the RTTI (Itanium C++ ABI, 2.9.7).

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};
use pmir_abi::{NOT_A_PUBLIC_BASE, OFFSET_TO_TOP_SLOT, RTTI_SLOT, WORD, type_info};

use super::Lowering;
use crate::symbols::Helper;

// A search result is 0 for no match, `AMBIGUOUS`, or a subobject's address shifted left by 1, with `PUBLIC` set if a
// public path leads to it.
const PUBLIC: i64 = 1;
const AMBIGUOUS: i64 = !PUBLIC;

struct LoopHeader<const N: usize> {
    block: clif::Block,
    params: [clif::Value; N],
}

impl Lowering<'_> {
    /// Emits `pmir.cross_cast(object, source_type, target_type)`, which returns the result of the cast.
    pub(super) fn emit_cross_cast_helper(&mut self) {
        let [object, source, target] = self.begin_helper();
        let hint = self.emit_i64_constant(NOT_A_PUBLIC_BASE);
        let found = self.call_runtime("__dynamic_cast", &[object, source, target, hint], I64);
        self.emit_return_if(found, |_| found);

        let dynamic_type = self.load_vtable_entry(object.into(), RTTI_SLOT);
        // Only a class with several bases has the diamond flag, so skip any chain of single inheritance.
        let LoopHeader { block: loop_header, params: [class_type] } = self.start_loop([dynamic_type]);
        let (descend_block, exit_block) = (self.create_block(), self.create_block());
        let has_one_base = self.compare_type_info_kind(class_type, type_info::SINGLE_BASE, IntCC::Equal);
        self.ins().brif(has_one_base, descend_block, &[], exit_block, &[]);
        self.builder.switch_to_block(descend_block);
        let base = self.emit_load(I64, class_type.into(), type_info::BASE);
        self.ins().jump(loop_header, &[base.into()]);
        self.builder.switch_to_block(exit_block);
        let is_leaf = self.compare_type_info_kind(class_type, type_info::BASES, IntCC::NotEqual);
        self.emit_return_if(is_leaf, |_| found);
        let flags = self.emit_load(I32, class_type.into(), type_info::FLAGS);
        let is_diamond = self.ins().band_imm_u(flags, i64::from(type_info::DIAMOND_SHAPED));
        let result = self.emit_if_nonzero(is_diamond, found, |lowering| {
            let complete_object = lowering.add_vtable_offset(object.into(), OFFSET_TO_TOP_SLOT);
            let (complete_object, null) =
                (lowering.materialise_address(complete_object), lowering.emit_i64_constant(0));
            let source = lowering.call_helper(Helper::FindBase, &[dynamic_type, complete_object, source, object]);
            let target = lowering.call_helper(Helper::FindBase, &[dynamic_type, complete_object, target, null]);
            let common_bits = lowering.ins().band(source, target);
            let (are_public, address) =
                (lowering.ins().band_imm_s(common_bits, PUBLIC), lowering.ins().ushr_imm_u(target, 1));
            lowering.ins().select(are_public, address, found)
        });
        self.ins().return_(&[result]);
    }

    /// Emits `pmir.find_base(ty, object, target_type, address)`, which searches `object` for a subobject of
    /// `target_type` and returns a search result. If `address` is not null, only a subobject at that address matches.
    pub(super) fn emit_find_base_helper(&mut self) {
        let [ty, object, target_type, address] = self.begin_helper();
        let no_match = self.emit_i64_constant(0);
        let is_target_type = self.emit_type_equality(ty, target_type);
        self.emit_return_if(is_target_type, |lowering| {
            let address = lowering.ins().select(address, address, object);
            let is_at_address = lowering.ins().icmp(IntCC::Equal, address, object);
            let shifted_address = lowering.ins().ishl_imm_u(object, 1);
            let found = lowering.emit_add_immediate(shifted_address, PUBLIC);
            lowering.ins().select(is_at_address, found, no_match)
        });
        let has_one_base = self.compare_type_info_kind(ty, type_info::SINGLE_BASE, IntCC::Equal);
        self.emit_return_if(has_one_base, |lowering| {
            let base = lowering.emit_load(I64, ty.into(), type_info::BASE);
            lowering.call_helper(Helper::FindBase, &[base, object, target_type, address])
        });
        let is_leaf = self.compare_type_info_kind(ty, type_info::BASES, IntCC::NotEqual);
        self.emit_return_if(is_leaf, |_| no_match);

        let base_count = self.emit_load(I32, ty.into(), type_info::BASE_COUNT);
        let first_entry = self.emit_add_immediate(ty, type_info::BASE_LIST);
        let LoopHeader { block: loop_header, params: [remaining_count, entry, merged_result] } =
            self.start_loop([base_count, first_entry, no_match]);
        let is_done = self.ins().icmp_imm_s(IntCC::Equal, remaining_count, 0);
        self.emit_return_if(is_done, |_| merged_result);
        let (base, flags) = (self.emit_load(I64, entry.into(), 0), self.emit_load(I64, entry.into(), WORD as i64));
        let offset = self.ins().sshr_imm_u(flags, i64::from(type_info::OFFSET_SHIFT));
        let is_virtual = self.ins().band_imm_s(flags, type_info::VIRTUAL_BASE);
        let offset = self.emit_if_nonzero(is_virtual, offset, |lowering| {
            let vptr = lowering.emit_load(I64, object.into(), 0);
            let slot = lowering.ins().iadd(vptr, offset);
            lowering.emit_load(I64, slot.into(), 0)
        });
        let subobject = self.ins().iadd(object, offset);
        let found = self.call_helper(Helper::FindBase, &[base, subobject, target_type, address]);
        let is_public = self.ins().band_imm_s(flags, type_info::PUBLIC_BASE);
        let non_public_result = self.ins().band_imm_s(found, !PUBLIC);
        let found = self.ins().select(is_public, found, non_public_result);
        let next = [
            self.emit_add_immediate(remaining_count, -1),
            self.emit_add_immediate(entry, 2 * WORD as i64),
            self.merge_search_results(merged_result, found),
        ];
        self.ins().jump(loop_header, &next.map(Into::into));
    }

    /// Combines two search results. A subobject that both contain is public if either path is, and two different
    /// subobjects are ambiguous.
    fn merge_search_results(&mut self, first: clif::Value, second: clif::Value) -> clif::Value {
        let (union, difference) = (self.ins().bor(first, second), self.ins().bxor(first, second));
        let (are_distinct, ambiguous) = (self.ins().band_imm_s(difference, !PUBLIC), self.emit_i64_constant(AMBIGUOUS));
        let merged = self.ins().select(are_distinct, ambiguous, union);
        let merged = self.ins().select(second, merged, union);
        self.ins().select(first, merged, union)
    }

    /// Compares two `std::type_info` objects. Each shared library may have its own copy, so the names are compared,
    /// unless a leading `*` marks the type as having internal linkage.
    fn emit_type_equality(&mut self, first: clif::Value, second: clif::Value) -> clif::Value {
        let names = [first, second].map(|ty| self.emit_load(I64, ty.into(), type_info::NAME));
        let is_same_name = self.ins().icmp(IntCC::Equal, names[0], names[1]);
        let is_same_name = self.ins().uextend(I64, is_same_name);
        let first_character = self.emit_load(I8, names[0].into(), 0);
        let is_visible = self.ins().icmp_imm_s(IntCC::NotEqual, first_character, i64::from(b'*'));
        self.emit_if_nonzero(is_visible, is_same_name, |lowering| {
            let order = lowering.call_runtime("strcmp", &names, I32);
            let is_equal = lowering.ins().icmp_imm_s(IntCC::Equal, order, 0);
            lowering.ins().uextend(I64, is_equal)
        })
    }

    /// Compares the vptr of the `std::type_info` at `ty` with the vtable whose symbol is `kind`.
    fn compare_type_info_kind(&mut self, ty: clif::Value, kind: &'static str, comparison: IntCC) -> clif::Value {
        let (vptr, expected_vptr) =
            (self.emit_load(I64, ty.into(), 0), self.emit_abi_word(type_info::make_vptr_word(kind)));
        self.ins().icmp(comparison, vptr, expected_vptr)
    }

    /// Jumps to a new block whose parameters start as `initial_values`, and continues lowering there.
    fn start_loop<const N: usize>(&mut self, initial_values: [clif::Value; N]) -> LoopHeader<N> {
        let header = self.create_block();
        let params = initial_values.map(|value| self.builder.append_block_param(header, self.get_clif_type(value)));
        self.ins().jump(header, &initial_values.map(Into::into));
        self.builder.switch_to_block(header);
        LoopHeader { block: header, params }
    }

    fn emit_return_if(&mut self, condition: clif::Value, result: impl FnOnce(&mut Self) -> clif::Value) {
        let (return_block, continuation) = (self.create_block(), self.create_block());
        self.ins().brif(condition, return_block, &[], continuation, &[]);
        self.builder.switch_to_block(return_block);
        let result = result(self);
        self.ins().return_(&[result]);
        self.builder.switch_to_block(continuation);
    }
}
