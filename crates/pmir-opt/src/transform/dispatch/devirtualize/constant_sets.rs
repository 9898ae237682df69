//! Computes the complete set of constants that a function pointer or a method pointer can equal.

use pmir_ir::*;
use rustc_hash::FxHashSet;

use crate::analysis::{ModuleContext, load_constant_global, strip_offsets};
use crate::tuning::TUNING;

/// Returns the distinct leaves of `value`, if it is a small tree of `select` instructions whose leaves are constants.
pub(super) fn collect_selected_constants(body: &Body, value: Value) -> Option<Vec<Constant>> {
    let mut worklist = vec![value];
    let mut visited = FxHashSet::default();
    let mut constants = Vec::new();
    while let Some(value) = worklist.pop() {
        if visited.len() > 2 * TUNING.devirtualization_max_candidate_count {
            return None;
        }
        if !visited.insert(value) {
            continue;
        }
        let node = &body[value];
        match node.op {
            Op::Const(constant) if constants.contains(&constant) => {}
            Op::Const(constant) => constants.push(constant),
            Op::Select => worklist.extend([node.if_false(), node.if_true()]),
            _ => return None,
        }
    }
    Some(constants)
}

/// A load from a constant array at a variable index.
pub(super) struct TableLookup {
    pub index: Value,
    /// The loaded constant for each index from 0. Any other index is undefined.
    pub entries: Vec<Constant>,
}

impl TableLookup {
    /// Recognises `load` as a load of an element of a `constant` global, or of a field of such an element.
    pub fn from_load(context: &ModuleContext, body: &Body, load: Value) -> Option<Self> {
        let abi = context.abi;
        if body[load].op != Op::Load {
            return None;
        }
        let (element, field_offset) = strip_offsets(abi, body, body[load].pointer());
        let element = &body[element];
        if !matches!(element.op, Op::Element | Op::Index) {
            return None;
        }
        let (table, table_offset) = strip_offsets(abi, body, element.pointer());
        let Constant::Global(global) = body.constant(table)? else { return None };
        let stride = abi.size_of(abi.types.pointee(element.ty)?);
        let table_size = abi.size_of(abi[global].ty);
        let element_count = table_size.checked_div(stride)?;
        // The elements must fill the whole global, so that no other index is in bounds.
        if table_offset != 0
            || element_count * stride != table_size
            || element_count > TUNING.devirtualization_max_table_length
            || !(0..stride as i64).contains(&field_offset)
        {
            return None;
        }
        let index_type = abi.target.resolve_scalar(body[element.index()].ty.scalar()?);
        let max_index = index_type.mask() >> u32::from(abi.target.is_signed(index_type));
        let mut entries = Vec::new();
        for index in 0..element_count.min(max_index.saturating_add(1)) {
            entries.push(load_constant_global(context, global, (index * stride) as i64 + field_offset, body[load].ty)?);
        }
        Some(Self { index: element.index(), entries })
    }
}
