//! Lowers `switch` to a binary search whose leaves are jump tables or short chains of comparisons.
//!
//! The cases are sorted. A range of them that is small becomes a chain, and one that is dense becomes a jump table. Any
//! other range is split at the widest gap in its middle half, which keeps dense clusters together:
//!
//! ```text
//! cases 1, 2, 3, 4, 5, 900, 1000   =>   selector < 900 ? jump table for 1..=5 : compare with 900, then 1000
//! ```
//!
//! Every leaf tests its own bounds, so the choice of a split affects only speed. The cost is O(n log n) for n cases.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, JumpTableData};
use pmir_ir::{Edge, Value};

use super::Lowering;

/// The maximum number of cases that are compared one at a time.
const MAX_CHAINED_CASES: usize = 3;
/// The maximum number of jump table entries per case.
const MAX_ENTRIES_PER_CASE: u64 = 8;

pub struct Case {
    /// The constant, sign-extended from the width of the comparison.
    pub key: i64,
    pub target: clif::Block,
}

impl Lowering<'_> {
    /// `edges` has one edge for each of `constants`, and then the default edge.
    pub(super) fn lower_switch(&mut self, selector: Value, constants: &[Value], edges: &[Edge]) {
        let (scalar, selector) = (self.get_scalar_type(selector), self.use_scalar(selector));
        let (abi, body, ty) = (self.abi, self.body, if scalar.bits() == 64 { I64 } else { I32 });
        let selector = self.emit_int_cast(selector, ty, abi.target.is_signed(scalar));
        self.emit_multiway_branch(edges, |lowering, targets| {
            let mut cases = Vec::with_capacity(constants.len());
            for (&constant, &target) in constants.iter().zip(targets) {
                let key = abi.target.extend_integer(scalar, body.bits(constant).expect("a case is a constant"));
                cases.push(Case { key: if ty == I32 { i64::from(key as i32) } else { key }, target });
            }
            cases.sort_by_key(|case| case.key);
            cases.dedup_by_key(|case| case.key);
            lowering.emit_binary_search(selector, &cases, targets[constants.len()]);
        });
    }

    fn emit_binary_search(&mut self, selector: clif::Value, cases: &[Case], default: clif::Block) {
        if cases.len() <= MAX_CHAINED_CASES {
            return self.emit_comparison_chain(selector, cases, default);
        }
        if cases[cases.len() - 1].key.abs_diff(cases[0].key) < MAX_ENTRIES_PER_CASE * cases.len() as u64 {
            return self.emit_jump_table(selector, cases, default);
        }
        let middle_half = cases.len() / 4..=cases.len() - cases.len() / 4;
        let pivot = middle_half.max_by_key(|&index| cases[index].key.abs_diff(cases[index - 1].key));
        let pivot = pivot.expect("there are at least four cases");
        let (low, high) = (self.create_block(), self.create_block());
        let is_low = self.ins().icmp_imm_s(IntCC::SignedLessThan, selector, cases[pivot].key);
        self.ins().brif(is_low, low, &[], high, &[]);
        for (block, cases) in [(low, &cases[..pivot]), (high, &cases[pivot..])] {
            self.builder.switch_to_block(block);
            self.emit_binary_search(selector, cases, default);
        }
    }

    pub(super) fn emit_comparison_chain(&mut self, selector: clif::Value, cases: &[Case], default: clif::Block) {
        for (index, case) in cases.iter().enumerate() {
            let is_last = index + 1 == cases.len();
            let next = if is_last { default } else { self.create_block() };
            let is_equal = self.ins().icmp_imm_s(IntCC::Equal, selector, case.key);
            self.ins().brif(is_equal, case.target, &[], next, &[]);
            if is_last {
                return;
            }
            self.builder.switch_to_block(next);
        }
        self.ins().jump(default, &[]);
    }

    fn emit_jump_table(&mut self, selector: clif::Value, cases: &[Case], default: clif::Block) {
        // Starting the table at 0 saves a subtraction, and is worth a few unused entries.
        let min_key = if (0..=MAX_CHAINED_CASES as i64).contains(&cases[0].key) { 0 } else { cases[0].key };
        let max_index = cases[cases.len() - 1].key.wrapping_sub(min_key);
        let mut index = self.emit_add_immediate(selector, min_key.wrapping_neg());
        if self.get_clif_type(index) == I64 {
            // `br_table` takes a 32-bit index, so the high bits need their own bounds check.
            let in_bounds_block = self.create_block();
            let is_out_of_bounds = self.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, index, max_index);
            self.ins().brif(is_out_of_bounds, default, &[], in_bounds_block, &[]);
            self.builder.switch_to_block(in_bounds_block);
            index = self.ins().ireduce(I32, index);
        }
        let mut targets = vec![default; max_index as usize + 1];
        for case in cases {
            targets[case.key.wrapping_sub(min_key) as usize] = case.target;
        }
        let dfg = &mut self.builder.func.dfg;
        let entries: Vec<_> = targets.into_iter().map(|target| dfg.block_call(target, &[])).collect();
        let table = JumpTableData::new(dfg.block_call(default, &[]), &entries);
        let table = self.builder.create_jump_table(table);
        self.ins().br_table(index, table);
    }
}
