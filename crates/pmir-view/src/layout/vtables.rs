//! Lists the vtable groups and VTT of a class, and formats their entries.

use pmir_abi::{Abi, SlotContent, Thunk, VtableEntry, VtableId, VttEntry};
use pmir_ir::ClassId;

use super::format_function_label;

/// Returns the complete-object vtable group of `class`, if it is dynamic, followed by its construction vtable groups.
pub(super) fn collect_vtable_ids(abi: Abi, class: ClassId) -> Vec<VtableId> {
    let mut ids = Vec::new();
    if abi[class].facts.dynamic {
        ids.push(VtableId::Complete(class));
    }
    if !abi[class].facts.virtual_bases.is_empty() {
        ids.extend(&abi.vtt(class).construction_vtables);
    }
    ids
}

pub(super) fn get_vtt_entries(abi: Abi<'_>, class: ClassId) -> &[VttEntry] {
    if abi[class].facts.virtual_bases.is_empty() { &[] } else { &abi.vtt(class).entries }
}

pub(super) fn format_title(abi: Abi, id: VtableId) -> String {
    match id {
        VtableId::Complete(_) => "vtable".to_owned(),
        VtableId::Construction { base, offset, .. } => {
            format!("construction vtable for {} at {offset}", abi.class_name(base))
        }
    }
}

pub(super) fn get_entry_kind_name(entry: VtableEntry) -> &'static str {
    match entry {
        VtableEntry::VcallOffset(..) => "vcall_offset",
        VtableEntry::VbaseOffset(..) => "vbase_offset",
        VtableEntry::OffsetToTop(_) => "offset_to_top",
        VtableEntry::Rtti(..) => "rtti",
        VtableEntry::Function(_, SlotContent::Direct) => "function",
        VtableEntry::Function(_, SlotContent::Thunk(_)) => "thunk",
        VtableEntry::Function(_, SlotContent::Pure) => "pure",
        VtableEntry::Function(_, SlotContent::Deleted) => "deleted",
        VtableEntry::Function(_, SlotContent::Unused) => "unused",
    }
}

/// Returns the name of the function or class to which `entry` refers, if any.
pub(super) fn format_entry_name(abi: Abi, entry: VtableEntry) -> Option<String> {
    match entry {
        VtableEntry::VcallOffset(function, _) => Some(format_function_label(&abi, function)),
        VtableEntry::Function(overrider, _) => Some(format_function_label(&abi, overrider.function)),
        VtableEntry::VbaseOffset(class, _) | VtableEntry::Rtti(class, _) => Some(abi.class_name(class)),
        VtableEntry::OffsetToTop(_) => None,
    }
}

/// Formats the pointer adjustments of `thunk` in execution order, as in `this -= 16, this += vptr[-3]`. An index is in
/// words, relative to the address point.
pub(super) fn format_adjustments(thunk: Thunk) -> String {
    let mut adjustments = Vec::new();
    if thunk.this_offset != 0 {
        adjustments.push(format_constant_adjustment("this", thunk.this_offset));
    }
    if let Some(slot_offset) = thunk.vcall_offset_offset {
        adjustments.push(format_virtual_adjustment("this", slot_offset));
    }
    if let Some(step) = thunk.result.virtual_adjustment {
        adjustments.push(format_virtual_adjustment("result", step.vbase_offset_offset));
    }
    if thunk.result.offset != 0 {
        adjustments.push(format_constant_adjustment("result", thunk.result.offset));
    }
    adjustments.join(", ")
}

fn format_constant_adjustment(pointer: &str, offset: i64) -> String {
    format!("{pointer} {}= {}", if offset < 0 { '-' } else { '+' }, offset.abs())
}

fn format_virtual_adjustment(pointer: &str, slot_offset: i64) -> String {
    format!("{pointer} += vptr[{}]", slot_offset / pmir_abi::WORD as i64)
}
