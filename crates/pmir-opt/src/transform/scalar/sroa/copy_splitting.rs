//! Splits a `copy` into a load and a store for each scalar, if its source or destination is a stack slot whose fields
//! are also accessed individually. All loads precede all stores, so a copy of an object to itself stays correct.

use pmir_abi::Abi;
use pmir_ir::edit::{RewriteResult, iter_instructions, rewrite_instructions};
use pmir_ir::*;
use rustc_hash::FxHashSet;

use super::{get_accessed_type, get_unescaped_stack_slot};
use crate::analysis::{AliasAnalysis, ModuleContext};
use crate::tuning::TUNING;

/// A scalar at a byte offset of an aggregate.
#[derive(Clone, Copy)]
struct Slice {
    offset: u64,
    ty: Type,
}

/// Returns whether any `copy` was split.
pub(super) fn split_copies(context: &ModuleContext, body: &mut Body, aliases: &AliasAnalysis) -> bool {
    if !iter_instructions(body).any(|inst| body[inst].op == Op::Copy) {
        return false;
    }
    let abi = context.abi;
    let get_stack_slot =
        |body: &Body, pointer: Value| get_unescaped_stack_slot(aliases, body, &aliases.get_address(body, pointer));
    let mut scalarized_slots: FxHashSet<Value> = iter_instructions(body)
        .filter(|&inst| get_accessed_type(body, inst).is_some())
        .filter_map(|inst| get_stack_slot(body, body[inst].pointer()))
        .collect();
    rewrite_instructions(&abi, body, |emitter, inst| {
        let node = &emitter.body[inst];
        if node.op != Op::Copy {
            return RewriteResult::Keep;
        }
        let (destination, source) = (node.pointer(), node.source_pointer());
        let stack_slots = [get_stack_slot(emitter.body, destination), get_stack_slot(emitter.body, source)];
        if !stack_slots.iter().flatten().any(|stack_slot| scalarized_slots.contains(stack_slot)) {
            return RewriteResult::Keep;
        }
        let Some(slices) = abi.types.pointee(emitter.body[destination].ty).and_then(|ty| compute_slices(abi, ty))
        else {
            return RewriteResult::Keep;
        };
        scalarized_slots.extend(stack_slots.into_iter().flatten());
        let values: Vec<_> =
            slices.iter().map(|slice| emitter.emit_load(source, slice.offset as i64, slice.ty)).collect();
        for (slice, value) in slices.iter().zip(values) {
            emitter.emit_store(destination, slice.offset as i64, value);
        }
        RewriteResult::Remove
    })
}

/// Returns scalars that cover the data size of `ty` exactly, or `None` if too many are needed. The gaps between scalar
/// fields may contain bases, unions, bit-fields or data in padding, so integers cover them.
fn compute_slices(abi: Abi, ty: Type) -> Option<Vec<Slice>> {
    let mut slices = Vec::new();
    let mut covered_size = 0;
    for field in collect_scalar_fields(abi, ty)? {
        fill_gap(abi, &mut slices, covered_size, field.offset)?;
        slices.push(field);
        covered_size = field.offset + abi.size_of(field.ty);
    }
    fill_gap(abi, &mut slices, covered_size, abi.data_size_of(ty))?;
    Some(slices)
}

/// Covers the bytes from `start` to `end` with aligned integers. Returns `None` if `start` exceeds `end`, or if
/// `slices` becomes too long.
fn fill_gap(abi: Abi, slices: &mut Vec<Slice>, mut start: u64, end: u64) -> Option<()> {
    while start < end && slices.len() <= TUNING.sroa_max_field_count {
        let fits = |&ty: &Type| start.is_multiple_of(abi.size_of(ty)) && start + abi.size_of(ty) <= end;
        let ty = [Type::U64, Type::U32, Type::U16].into_iter().find(fits).unwrap_or(Type::U8);
        slices.push(Slice { offset: start, ty });
        start += abi.size_of(ty);
    }
    if start == end && slices.len() <= TUNING.sroa_max_field_count { Some(()) } else { None }
}

/// Returns the scalars of `ty` in order of offset, looking into short arrays and into classes without bases. Returns
/// `None` if `ty` has too many subobjects.
fn collect_scalar_fields(abi: Abi, ty: Type) -> Option<Vec<Slice>> {
    let mut worklist = vec![(0, ty)];
    let mut fields = Vec::new();
    let mut budget = 4 * TUNING.sroa_max_field_count;
    while let Some((offset, ty)) = worklist.pop() {
        budget = budget.checked_sub(1)?;
        match abi[ty] {
            TypeKind::Array(length, element) if length <= TUNING.sroa_max_field_count as u64 => {
                worklist.extend((0..length).map(|index| (offset + index * abi.size_of(element), element)));
            }
            TypeKind::Class(class) if abi[class].kind == ClassKind::Class && abi[class].bases.is_empty() => {
                for &field in abi[class].fields.iter().filter(|&&field| abi[field].bit_width.is_none()).take(budget + 1)
                {
                    worklist.push((offset + abi.field_offset(field), abi[field].ty));
                }
            }
            TypeKind::Array(..) | TypeKind::Class(_) | TypeKind::VaList => {}
            _ => fields.push(Slice { offset, ty: abi.types.value_form(ty) }),
        }
    }
    fields.sort_by_key(|field| field.offset);
    Some(fields)
}
