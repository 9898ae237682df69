//! Scalar replacement of aggregates (SROA) and mem2reg (the pass `promote`).
//!
//! The pass first splits small `copy` instructions into loads and stores ([`copy_splitting`]). For each stack slot that
//! does not escape, it then groups the loads and stores into partitions with the same offset and size. A partition
//! becomes an SSA variable if its accesses have one type and no other access overlaps it. The rest of the slot stays in
//! memory. A remaining `copy` or `zero` is preceded by stores of the variables that it overlaps, and followed by loads.
//!
//! ```text
//! %p = alloca Point
//! store (field %p, Point::x), %a      =>    return %a
//! return (load (field %p, Point::x))
//! ```
//!
//! # Soundness
//!
//! Since the slot does not escape, alias analysis attributes every access of it to an instruction of this function. An
//! access at a variable offset, or by any other operation, keeps every partition in its range in memory.
//!
//! # Cost
//!
//! Partitioning sorts the accesses of each slot. A `copy` or `zero` involves at most `sroa_max_field_count` variables,
//! and [`SsaUpdater::promote_within_budget`] bounds the number of block arguments.

mod copy_splitting;

use std::ops::Range;

use pmir_ir::edit::{Emitter, RewriteResult, SsaUpdater, iter_instructions, rewrite_instructions};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::analysis::{AliasAnalysis, MemoryLocation, ModRefSet, ModuleContext, get_zero_constant};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;
use crate::utils::remove_unreachable_blocks;

/// The size in bytes of the largest type that is loaded or stored, a method pointer.
const MAX_SCALAR_SIZE: i64 = 16;

pub(crate) fn promote_stack_slots(function: &mut FunctionContext) -> Changed {
    let body = &*function.body;
    if !iter_instructions(body).any(|inst| matches!(body[inst].op, Op::Alloca(_))) {
        return Changed::No;
    }
    let mut changed = remove_unreachable_blocks(function);
    let mut aliases = function.alias_analysis();
    if copy_splitting::split_copies(function.context, function.body, &aliases) {
        changed = Changed::Yes;
        function.invalidate_analyses();
        aliases = function.alias_analysis();
    }
    let (context, body) = (function.context, &mut *function.body);

    let old_node_count = body.nodes.len();
    let mut ssa = SsaUpdater::default();
    let mut overlaps = AggregateOverlaps::default();
    for (stack_slot, accesses) in collect_slot_accesses(&context.abi, body, &aliases) {
        accesses.promote_partitions(body, stack_slot, &mut ssa, &mut overlaps);
    }
    changed |= Changed::from(body.nodes.len() > old_node_count);
    if !overlaps.is_empty() {
        rewrite_instructions(&context.abi, body, |emitter, inst| {
            let Some(fields) = overlaps.get(&inst) else { return RewriteResult::Keep };
            emit_aggregate_access(context, emitter, inst, fields);
            RewriteResult::Remove
        });
    }
    ssa.promote_within_budget(&context.abi.types, body);
    changed
}

/// Returns each non-escaping stack slot with its accesses, in a deterministic order.
fn collect_slot_accesses(decls: &Decls, body: &Body, aliases: &AliasAnalysis) -> Vec<(Value, SlotAccesses)> {
    let mut accesses: FxHashMap<Value, SlotAccesses> = FxHashMap::default();
    for inst in iter_instructions(body) {
        for set in [aliases.get_ref_set(body, inst), aliases.get_mod_set(body, inst)] {
            if let ModRefSet::Location(location) = set
                && let Some(stack_slot) = get_unescaped_stack_slot(aliases, body, &location)
            {
                accesses.entry(stack_slot).or_default().add_access(decls, body, inst, location);
            }
        }
    }
    let mut accesses: Vec<_> = accesses.into_iter().collect();
    accesses.sort_by_key(|&(stack_slot, _)| stack_slot);
    accesses
}

fn get_unescaped_stack_slot(aliases: &AliasAnalysis, body: &Body, location: &MemoryLocation) -> Option<Value> {
    aliases.get_unescaped_allocation(location).filter(|&allocation| matches!(body[allocation].op, Op::Alloca(_)))
}

/// Returns the type that `inst` accesses, if it is a `load` or a `store`.
fn get_accessed_type(body: &Body, inst: Value) -> Option<Type> {
    match body[inst].op {
        Op::Load => Some(body[inst].ty),
        Op::Store => Some(body[body[inst].stored_value()].ty),
        _ => None,
    }
}

fn get_byte_range(location: &MemoryLocation) -> Range<i64> {
    location.offset..location.offset + location.size
}

/// A `load` or `store` at a constant offset.
struct ScalarAccess {
    inst: Value,
    location: MemoryLocation,
    /// The accessed type, erased.
    ty: Type,
}

/// A `copy` or `zero` at a constant offset.
struct AggregateAccess {
    inst: Value,
    location: MemoryLocation,
}

/// The accesses of one stack slot.
#[derive(Default)]
struct SlotAccesses {
    scalars: Vec<ScalarAccess>,
    aggregates: Vec<AggregateAccess>,
    /// The byte ranges that any other instruction may access.
    unpromotable_ranges: Vec<Range<i64>>,
}

/// A promoted partition that an aggregate access overlaps.
struct PromotedField {
    stack_slot: Value,
    offset: i64,
    ty: Type,
    variable: Value,
    /// Whether the aggregate access contains all of its bytes.
    is_covered: bool,
}

/// The promoted partitions that each `copy` or `zero` overlaps.
type AggregateOverlaps = FxHashMap<Value, Vec<PromotedField>>;

/// The scalar accesses of a stack slot, grouped by location and sorted by offset.
struct Partitions<'a>(Vec<&'a [ScalarAccess]>);

impl Partitions<'_> {
    /// Returns the indices of the partitions that start in `bytes`, or close enough before it that they may overlap it.
    fn find_candidates(&self, bytes: &Range<i64>) -> Range<usize> {
        let start = self.0.partition_point(|accesses| accesses[0].location.offset + MAX_SCALAR_SIZE <= bytes.start);
        start..self.0.partition_point(|accesses| accesses[0].location.offset < bytes.end)
    }

    fn find_overlapping(&self, bytes: Range<i64>) -> impl Iterator<Item = usize> {
        self.find_candidates(&bytes).filter(move |&index| get_byte_range(&self.0[index][0].location).end > bytes.start)
    }

    /// Returns, for each partition, whether it overlaps any of `ranges`. No byte is visited twice.
    fn mark_overlapping(&self, mut ranges: Vec<Range<i64>>) -> Vec<bool> {
        ranges.sort_by_key(|range| (range.start, range.end));
        let mut is_overlapped = vec![false; self.0.len()];
        let mut visited_end = i64::MIN / 2;
        for range in ranges {
            if range.end > visited_end {
                for index in self.find_overlapping(range.start.max(visited_end)..range.end) {
                    is_overlapped[index] = true;
                }
                visited_end = range.end;
            }
        }
        is_overlapped
    }
}

impl SlotAccesses {
    fn add_access(&mut self, decls: &Decls, body: &Body, inst: Value, location: MemoryLocation) {
        let has_constant_offset = location.base == location.underlying_object;
        if has_constant_offset && let Some(ty) = get_accessed_type(body, inst) {
            self.scalars.push(ScalarAccess { inst, location, ty: decls.types.erased(ty) });
        } else if has_constant_offset && matches!(body[inst].op, Op::Copy | Op::Zero) {
            self.aggregates.push(AggregateAccess { inst, location });
        } else {
            self.unpromotable_ranges.push(location.min_offset..location.max_offset + location.size);
        }
    }

    /// Redirects the accesses of each promotable partition to a new variable of `ssa`, and adds to `overlaps`.
    fn promote_partitions(
        mut self,
        body: &mut Body,
        stack_slot: Value,
        ssa: &mut SsaUpdater,
        overlaps: &mut AggregateOverlaps,
    ) {
        self.scalars.sort_by_key(|access| (access.location.offset, access.location.size));
        let partitions = Partitions(self.scalars.chunk_by(|a, b| a.location.must_alias(&b.location)).collect());
        let mut small_aggregates = Vec::new();
        for access in self.aggregates {
            let bytes = get_byte_range(&access.location);
            if partitions.find_candidates(&bytes).len() > TUNING.sroa_max_field_count {
                self.unpromotable_ranges.push(bytes);
            } else {
                small_aggregates.push(access);
            }
        }
        let is_unpromotable = partitions.mark_overlapping(self.unpromotable_ranges);

        let mut variables = vec![None; partitions.0.len()];
        for (index, &accesses) in partitions.0.iter().enumerate() {
            let ScalarAccess { location, ty, .. } = accesses[0];
            if !is_unpromotable[index]
                && accesses.iter().all(|access| access.ty == ty)
                && partitions.find_overlapping(get_byte_range(&location)).eq([index])
            {
                let variable = ssa.add_variable(body, ty, body.names[stack_slot]);
                for access in accesses {
                    body[access.inst].set_operand(OperandRole::Pointer, variable);
                }
                variables[index] = Some(variable);
            }
        }

        for aggregate in small_aggregates {
            for index in partitions.find_overlapping(get_byte_range(&aggregate.location)) {
                if let Some(variable) = variables[index] {
                    let fields = overlaps.entry(aggregate.inst).or_default();
                    let ScalarAccess { location, ty, .. } = partitions.0[index][0];
                    let is_covered = aggregate.location.contains(&location);
                    fields.push(PromotedField { stack_slot, offset: location.offset, ty, variable, is_covered });
                }
            }
        }
    }
}

/// Emits `inst`, a `copy` or `zero`, between stores of `fields` to their stack slots and reloads of them.
fn emit_aggregate_access(context: &ModuleContext, emitter: &mut Emitter, inst: Value, fields: &[PromotedField]) {
    let node = emitter.body[inst].clone();
    let types = &context.abi.types;
    let writes_zero_bytes = node.op == Op::Zero
        && types.pointee(emitter.body[node.pointer()].ty).is_some_and(|ty| context.abi.zero_is_all_zero_bytes(ty));
    // Zero bytes are not the null value of a field pointer, which is -1.
    let is_zeroed = |field: &PromotedField| {
        writes_zero_bytes
            && field.is_covered
            && (types.is_method_pointer(field.ty) || !matches!(types[field.ty], TypeKind::PtrMem(..)))
    };
    for field in fields.iter().filter(|field| !is_zeroed(field)) {
        let value = emitter.emit(Op::Load, field.ty, &[field.variable]);
        emitter.emit_store(field.stack_slot, field.offset, value);
    }
    emitter.emit_void(node.op, &node.args);
    for field in fields {
        let value = if is_zeroed(field) {
            emitter.add_constant(get_zero_constant(emitter.decls, field.ty), field.ty)
        } else {
            emitter.emit_load(field.stack_slot, field.offset, field.ty)
        };
        emitter.emit_void(Op::Store, &[field.variable, value]);
    }
}
