//! Lays out the slots and tables object models, and compares their costs with those of the Itanium model.

use pmir_abi::{Abi, WORD};
use pmir_ir::{ClassId, FieldId};

use super::members::{Member, list_declared_members};
use super::{Model, vtables};

/// Returns the members of a complete object: the fields of every subobject, and the other members of each class once.
pub(super) fn collect_all_members(abi: Abi, class: ClassId) -> Vec<Member> {
    let subobjects = abi.subobjects(class);
    let mut members = Vec::new();
    for index in 0..subobjects.len() {
        let subobject_class = subobjects[index].class;
        let is_first_of_class = subobjects.find_by_class(subobject_class).next() == Some(index);
        for member in list_declared_members(abi, subobject_class) {
            if is_first_of_class || matches!(member, Member::Field(_)) {
                members.push(member);
            }
        }
    }
    members
}

/// The per-object data table of [`Model::Tables`], which contains each field in order at its natural alignment.
pub(super) struct DataTable {
    pub(super) entries: Vec<DataTableEntry>,
    size: u64,
}

pub(super) struct DataTableEntry {
    pub(super) field: FieldId,
    pub(super) offset: u64,
}

pub(super) fn lay_out_data_table(abi: Abi, members: &[Member]) -> DataTable {
    let mut entries = Vec::new();
    let mut size = 0u64;
    let mut max_alignment = 1;
    for &member in members {
        let Member::Field(field) = member else { continue };
        let alignment = abi.align_of(abi[field].ty);
        let offset = size.next_multiple_of(alignment);
        entries.push(DataTableEntry { field, offset });
        size = offset + abi.size_of(abi[field].ty);
        max_alignment = max_alignment.max(alignment);
    }
    DataTable { entries, size: size.next_multiple_of(max_alignment) }
}

/// A cost metric, with its value under each object model.
pub(super) struct Cost {
    pub(super) json_key: &'static str,
    pub(super) label: &'static str,
    /// The values, in the order of [`Model::ALL`].
    values: [u64; 3],
}

impl Cost {
    fn new(json_key: &'static str, label: &'static str, values: [u64; 3]) -> Self {
        Self { json_key, label, values }
    }

    pub(super) fn get_value(&self, model: Model) -> u64 {
        self.values[model as usize]
    }
}

pub(super) fn compute_costs(abi: Abi, class: ClassId) -> [Cost; 8] {
    let members = collect_all_members(abi, class);
    let data_table = lay_out_data_table(abi, &members);
    let field_bytes = data_table.entries.iter().map(|entry| abi.size_of(abi[entry.field].ty)).sum();
    let function_count = members.iter().filter(|member| matches!(member, Member::Function(_))).count() as u64;
    let mut table_word_count = vtables::get_vtt_entries(abi, class).len() as u64;
    for id in vtables::collect_vtable_ids(abi, class) {
        table_word_count += abi.vtable(id).entries.len() as u64;
    }
    let object_bytes = [members.len() as u64 * WORD, 2 * WORD, abi.layout(class).size];
    [
        Cost::new("object_bytes", "bytes in each object", object_bytes),
        Cost::new("side_bytes", "bytes beside each object", [field_bytes, data_table.size, 0]),
        Cost::new("class_bytes", "bytes of tables for the class", [0, function_count * WORD, table_word_count * WORD]),
        Cost::new("field_loads", "loads to read a field", [2, 2, 1]),
        Cost::new("virtual_base_field_loads", "loads to read a virtual base's field", [2, 2, 3]),
        Cost::new("static_loads", "loads to read static data", [2, 1, 1]),
        Cost::new("call_loads", "loads to call a method", [1, 2, 0]),
        Cost::new("virtual_call_loads", "loads to call a virtual method", [1, 2, 2]),
    ]
}
