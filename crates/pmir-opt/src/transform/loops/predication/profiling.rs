//! The run-time profiling that selects the version of a loop.
//!
//! For its first `predication_sample_count` iterations, the predicated version simulates a branch predictor: a table,
//! indexed by a hash of the last three targets, records the target that followed. The loop stays predicated if the
//! simulated mispredictions cost more than executing the whole region. After that, the record is only read.
//!
//! Both versions compute the same result, so threads may race on a record. At worst they select the slower version.

use std::ops::Range;

use pmir_ir::BinaryOp::*;
use pmir_ir::edit::{Emitter, create_unique_symbol};
use pmir_ir::*;

use super::region::Region;
use crate::tuning::TUNING;

/// The size in bytes of the profile record of one loop.
pub(super) const RECORD_SIZE: i64 = 640;
/// A record starts with zeros for redirected loads to read, and its address points into the middle of them. These are
/// the offsets from that address at which a load may start. Padding for the widest load follows.
pub(super) const ZERO_OFFSETS: Range<i64> = -96..96;
/// A `u32` that contains a [`Version`].
const VERSION_OFFSET: i64 = 112;
const SAMPLE_COUNT_OFFSET: i64 = 116;
const MISPREDICTION_COUNT_OFFSET: i64 = 120;
/// A `u32` that contains the 8-bit hashes of the last three targets.
const HISTORY_OFFSET: i64 = 124;
/// An array of 256 bytes that maps the hash of a history to the hash of the predicted target.
const PREDICTIONS_OFFSET: i64 = 256;

/// 2^64 divided by the golden ratio.
const FIBONACCI_HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy)]
enum Version {
    Undecided = 0,
    Branching = 1,
    Predicated = 2,
}

/// The location of the profile record of one loop.
pub(super) struct ProfileRecord {
    global: GlobalId,
    offset: i64,
}

impl ProfileRecord {
    /// Adds a zero-initialised global with `record_count` records to `module`.
    pub fn allocate(module: &mut Module, record_count: usize) -> impl Iterator<Item = Self> + use<> {
        let decls = &mut module.decls;
        let name = create_unique_symbol(decls, "pmir.sites");
        let ty = decls.types.intern(TypeKind::Array(record_count as u64 * RECORD_SIZE as u64 / 8, Type::U64));
        let attributes = GlobalAttributes { linkage: Linkage::Internal, ..Default::default() };
        let global = decls.globals.push(Global {
            name,
            class: None,
            ty,
            constness: Constness::Mutable,
            attributes,
            span: Span::NONE,
        });
        let initializer = Initializer { body: Body::new(&[], Span::NONE), init: Init::Zero, span: Span::NONE };
        module.initializers[global] = Some(Box::new(initializer));
        (0..record_count as i64).map(move |index| Self { global, offset: index * RECORD_SIZE - ZERO_OFFSETS.start })
    }

    pub fn emit_address(&self, emitter: &mut Emitter) -> Value {
        let global = emitter.add_global_address(self.global);
        emitter.emit_offset(global, self.offset, Type::VOID_PTR)
    }
}

/// Ends the current block with a branch to `branching` if `record` has selected that version, or else to `predicated`.
pub(super) fn emit_version_branch(emitter: &mut Emitter, record: Value, branching: Edge, predicated: Edge) {
    let is_predicated = emit_version_differs(emitter, record, Version::Branching);
    emitter.emit_terminator(Op::Branch, &[is_predicated], [predicated, branching]);
}

/// Emits a cold block that takes one sample, unless `record` has already selected the predicated version.
pub(super) fn emit_profiling(emitter: &mut Emitter, record: Value, region: &Region) {
    let is_undecided = emit_version_differs(emitter, record, Version::Predicated);
    let continuation = emitter.body.add_block(&[]);
    emitter.emit_if(is_undecided, |emitter| {
        emitter.emit_void(Op::Cold, &[]);
        let is_mispredicted = emit_predictor_update(emitter, record, &region.selectors);
        emit_version_update(emitter, record, is_mispredicted, region.cost);
        emitter.emit_jump(continuation, &[]);
    });
    emitter.emit_jump(continuation, &[]);
    emitter.block = continuation;
}

fn emit_version_differs(emitter: &mut Emitter, record: Value, version: Version) -> Value {
    let selected = emitter.emit_load(record, VERSION_OFFSET, Type::U32);
    let version = emitter.add_bits(version as u64, Type::U32);
    emitter.emit_compare(Comparison::Ne, selected, version)
}

/// Trains the predictor on the current values of `selectors`, and returns whether it mispredicted them.
fn emit_predictor_update(emitter: &mut Emitter, record: Value, selectors: &[Value]) -> Value {
    let integers: Vec<_> = selectors.iter().map(|&selector| emit_integer_conversion(emitter, selector)).collect();
    let sum = integers.into_iter().reduce(|a, b| emitter.emit_binary(Add, a, b)).expect("a region has a selector");
    let target = emit_hash(emitter, sum);

    let history = emitter.emit_load(record, HISTORY_OFFSET, Type::U32);
    let byte_pointer = emitter.decls.types.pointer_to(Type::U8);
    let predictions = emitter.emit_offset(record, PREDICTIONS_OFFSET, byte_pointer);
    let history_hash = emit_hash(emitter, history);
    let entry = emitter.emit(Op::Index, byte_pointer, &[predictions, history_hash]);
    let prediction = emitter.emit(Op::Load, Type::U8, &[entry]);
    emitter.emit_void(Op::Store, &[entry, target]);
    let is_mispredicted = emitter.emit_compare(Comparison::Ne, prediction, target);

    let last_two_targets = emit_binary_with_constant(emitter, And, history, 0xffff);
    let target = emitter.emit(Op::Convert, Type::U32, &[target]);
    let shifted = emit_binary_with_constant(emitter, Shl, last_two_targets, 8);
    let history = emitter.emit_binary(Or, shifted, target);
    emitter.emit_store(record, HISTORY_OFFSET, history);
    is_mispredicted
}

/// Counts one sample, and selects a version if it was the last.
fn emit_version_update(emitter: &mut Emitter, record: Value, is_mispredicted: Value, region_cost: u32) {
    let misprediction = emitter.emit(Op::Convert, Type::U32, &[is_mispredicted]);
    let one = emitter.add_bits(1, Type::U32);
    let misprediction_count = emit_counter_increment(emitter, record, MISPREDICTION_COUNT_OFFSET, misprediction);
    let sample_count = emit_counter_increment(emitter, record, SAMPLE_COUNT_OFFSET, one);

    let required_count = emitter.add_bits(TUNING.predication_sample_count, Type::U32);
    let break_even_count = TUNING.predication_sample_count * u64::from(region_cost) / TUNING.misprediction_cost;
    let break_even_count = emitter.add_bits(break_even_count, Type::U32);
    let [branching, predicated, undecided] = [Version::Branching, Version::Predicated, Version::Undecided]
        .map(|version| emitter.add_bits(version as u64, Type::U32));
    let is_finished = emitter.emit_compare(Comparison::Ge, sample_count, required_count);
    let is_unpredictable = emitter.emit_compare(Comparison::Gt, misprediction_count, break_even_count);
    let faster_version = emitter.emit_select(is_unpredictable, predicated, branching);
    let version = emitter.emit_select(is_finished, faster_version, undecided);
    emitter.emit_store(record, VERSION_OFFSET, version);
}

/// Adds `amount` to the `u32` at `offset` in `record`, and returns the sum.
fn emit_counter_increment(emitter: &mut Emitter, record: Value, offset: i64, amount: Value) -> Value {
    let count = emitter.emit_load(record, offset, Type::U32);
    let sum = emitter.emit_binary(Add, count, amount);
    emitter.emit_store(record, offset, sum);
    sum
}

fn emit_binary_with_constant(emitter: &mut Emitter, op: BinaryOp, value: Value, constant: u64) -> Value {
    let constant = emitter.add_bits(constant, emitter.body[value].ty);
    emitter.emit_binary(op, value, constant)
}

/// Returns the 8-bit Fibonacci hash of the integer `value`.
fn emit_hash(emitter: &mut Emitter, value: Value) -> Value {
    let extended = emitter.emit(Op::Convert, Type::U64, &[value]);
    let product = emit_binary_with_constant(emitter, Mul, extended, FIBONACCI_HASH_MULTIPLIER);
    let high_byte = emit_binary_with_constant(emitter, Shr, product, 56);
    emitter.emit(Op::Convert, Type::U8, &[high_byte])
}

/// Returns a `u64` that distinguishes the values of `selector`.
fn emit_integer_conversion(emitter: &mut Emitter, selector: Value) -> Value {
    let ty = emitter.body[selector].ty;
    let integer = match emitter.decls[ty] {
        TypeKind::Pointer(..) => emitter.emit_bitcast(selector, Type::U64),
        TypeKind::PtrMem(..) if emitter.decls.types.is_method_pointer(ty) => {
            emitter.emit(Op::PtrMemWord, Type::U64, &[selector])
        }
        TypeKind::PtrMem(..) => emitter.emit(Op::PtrMemOffset, Type::I64, &[selector]),
        _ => selector,
    };
    emitter.emit(Op::Convert, Type::U64, &[integer])
}
