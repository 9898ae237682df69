//! Builds the tables that the text and SVG formats show for a class.

use std::ops::Range;

use pmir_abi::{Abi, Bits, SlotContent, VtableEntry, VtableId, WORD, Word};
use pmir_ir::ClassId;

use super::default_constructor::DefaultConstructor;
use super::members::{Member, list_declared_members};
use super::object::{Component, ComponentKind, collect_components};
use super::table::{ClassReport, Column, Row, RowReference, RowStyle, Table};
use super::{ClassView, Model, get_class_key, models, vtables};

/// The maximum indentation level, which keeps the output linear in the depth of the hierarchy.
const MAX_INDENT_DEPTH: usize = 16;

/// The index of the class's vtable group in the report for the Itanium model.
const VTABLE_TABLE_INDEX: usize = 1;

const STORAGE_COLUMNS: &[Column] = &[Column::new_right("offset"), Column::new_right("size"), Column::new_left("holds")];

/// Builds the report for `model`, followed by the cost comparison. Without a model, it has only the Itanium layout.
pub(super) fn build_report(view: ClassView, model: Option<Model>) -> ClassReport {
    let ClassView { abi, class, .. } = view;
    let (notes, mut tables) = match model {
        None | Some(Model::Itanium) => {
            (vec![format_sizes(abi, class), format_default_constructor(abi, class)], build_itanium_model(view))
        }
        Some(Model::Slots) => (vec!["slots model: one pointer for each member".into()], build_slots_model(abi, class)),
        Some(Model::Tables) => {
            (vec!["tables model: a table of data and a table of functions".into()], build_tables_model(abi, class))
        }
    };
    if model.is_some() {
        tables.push(build_cost_table(abi, class));
    }
    ClassReport { title: format!("{} {}", get_class_key(&abi, class), abi.class_name(class)), notes, tables }
}

fn build_cost_table(abi: Abi, class: ClassId) -> Table {
    let mut columns = vec![Column::new_left("")];
    columns.extend(Model::ALL.map(|model| Column::new_right(model.name())));
    let mut rows = Vec::new();
    for cost in models::compute_costs(abi, class) {
        let mut cells = vec![cost.label.to_owned()];
        cells.extend(Model::ALL.map(|model| cost.get_value(model).to_string()));
        rows.push(Row::new(RowStyle::Default, cells));
    }
    Table::new("costs", &columns, rows)
}

fn format_sizes(abi: Abi, class: ClassId) -> String {
    let layout = abi.layout(class);
    format!(
        "sizeof={}, align={}, dsize={}, nvsize={}, nvalign={} on {}",
        layout.size, layout.align, layout.data_size, layout.non_virtual_size, layout.non_virtual_align, abi.target
    )
}

fn format_default_constructor(abi: Abi, class: ClassId) -> String {
    let constructor = DefaultConstructor::from_class(abi, class);
    let explanation = match &constructor {
        DefaultConstructor::UserDeclared => String::new(),
        DefaultConstructor::ImplicitlyDefined(reasons) => {
            let reasons: Vec<_> =
                reasons.iter().map(|reason| format!("a {} ({})", reason.kind.as_str(), reason.name)).collect();
            format!(", for {}", reasons.join(", "))
        }
        DefaultConstructor::Trivial => ", so none is supplied".to_owned(),
        DefaultConstructor::Deleted => ", as a base or field cannot be built without arguments".to_owned(),
        DefaultConstructor::NotDeclared => ", as other constructors are written".to_owned(),
    };
    format!("default constructor: {}{explanation}", constructor.as_str())
}

fn build_itanium_model(view: ClassView) -> Vec<Table> {
    let ClassView { abi, class, .. } = view;
    let mut vtable_tables = vtables::collect_vtable_ids(abi, class).into_iter().map(|id| build_vtable_table(abi, id));
    let mut tables = Vec::from_iter(vtable_tables.next());
    tables.push(build_vtt_table(abi, class));
    tables.extend(vtable_tables);
    tables.push(build_member_pointer_table(view));
    tables.push(build_external_member_table(abi, class));
    tables.retain(|table| !table.rows.is_empty());

    let rows = collect_components(abi, class).iter().map(|component| build_component_row(abi, component)).collect();
    tables.insert(0, Table::new("object", STORAGE_COLUMNS, rows));
    tables
}

fn build_vtt_table(abi: Abi, class: ClassId) -> Table {
    let mut rows = Vec::new();
    for (index, entry) in vtables::get_vtt_entries(abi, class).iter().enumerate() {
        let address_point = format!("{} [{}]", vtables::format_title(abi, entry.vtable), entry.byte_offset / WORD);
        rows.push(Row::new(RowStyle::Member(entry.vtable.class()), [index.to_string(), address_point]));
    }
    Table::new("VTT", &[Column::new_right("index"), Column::new_left("points at")], rows)
}

fn build_member_pointer_table(ClassView { abi, target_abis, class }: ClassView) -> Table {
    let mut columns = vec![Column::new_left("member")];
    columns.extend(target_abis.iter().map(|abi| Column::new_left(abi.target.name())));
    let mut rows = Vec::new();
    for member in list_declared_members(abi, class) {
        let Some(pointers) = member.encode_pointer_for_targets(target_abis) else { continue };
        let mut cells = vec![member.format_label(abi)];
        cells.extend(pointers.iter().map(|words| format_member_pointer(words)));
        rows.push(Row::new(RowStyle::Default, cells));
    }
    Table::new("member pointers", &columns, rows)
}

fn build_external_member_table(abi: Abi, class: ClassId) -> Table {
    let rows = list_declared_members(abi, class)
        .filter(|member| member.is_outside_object(abi))
        .map(|member| Row::new(RowStyle::Default, [member.get_kind(abi).as_str().into(), member.format_label(abi)]))
        .collect();
    Table::new("outside the object", &[Column::new_left("kind"), Column::new_left("member")], rows)
}

fn format_member_pointer(words: &[Word]) -> String {
    let format_word = |word: &Word| match word {
        Word::Int(value) => value.to_string(),
        Word::Address(..) => "address".to_owned(),
    };
    match words {
        [pointer, adjustment] => format!("{{{}, {}}}", format_word(pointer), format_word(adjustment)),
        _ => words.iter().map(format_word).collect(),
    }
}

fn format_component(abi: Abi, component: &Component) -> String {
    match component.kind {
        ComponentKind::Base { is_virtual, is_primary } => {
            let primary_prefix = if is_primary { "primary " } else { "" };
            let empty_prefix = if component.bits.is_empty() { "empty " } else { "" };
            let virtual_prefix = if is_virtual { "virtual " } else { "" };
            format!("{} ({primary_prefix}{empty_prefix}{virtual_prefix}base)", abi.class_name(component.owner))
        }
        ComponentKind::Vptr { entry_index, .. } => format!("vptr -> vtable [{entry_index}]"),
        ComponentKind::Field(field) => {
            let mut text = String::new();
            match abi[field].name {
                Some(name) => abi.write_name(&mut text, name),
                None => text.push('_'),
            }
            text += &format!(": {}", abi.type_name(abi[field].ty));
            if let Some(width) = abi[field].bit_width {
                text += &format!(" : {width}");
            }
            text
        }
        ComponentKind::Padding => "(padding)".to_owned(),
    }
}

fn build_component_row(abi: Abi, component: &Component) -> Row {
    let Range { start, end } = component.bits;
    let width = end.0 - start.0;
    let (offset, size) = if start.bit_index() == 0 && end.bit_index() == 0 {
        (start.byte_offset().to_string(), Bits(width).byte_offset().to_string())
    } else {
        (
            format!("{}:{}-{}", start.byte_offset(), start.bit_index(), u64::from(start.bit_index()) + width - 1),
            format!("{width}b"),
        )
    };
    let label = "  ".repeat(component.depth.min(MAX_INDENT_DEPTH)) + &format_component(abi, component);
    let mut row = Row::new(RowStyle::Member(component.owner), [offset, size, label]);
    row.bits = Some(start..end);
    match component.kind {
        ComponentKind::Base { .. } => {
            row.style = RowStyle::Heading(component.owner);
            row.bits = None;
        }
        ComponentKind::Vptr { entry_index, vtable_index } => {
            // Each earlier vtable of the group adds one row for its address point.
            row.pointee = Some(RowReference { table_index: VTABLE_TABLE_INDEX, row_index: entry_index + vtable_index });
        }
        ComponentKind::Field(_) => {}
        ComponentKind::Padding => row.style = RowStyle::Padding,
    }
    row
}

/// Builds a row for each entry of the vtable group `id`, and a heading row at each address point.
fn build_vtable_table(abi: Abi, id: VtableId) -> Table {
    let group = abi.vtable(id);
    let mut rows = Vec::new();
    let mut start = 0;
    for point in &group.address_points {
        let build_entry_row = |index: usize| {
            let entry = group.entries.get_entry(index);
            let vptr_index = index as i64 - point.index as i64;
            let kind = vtables::get_entry_kind_name(entry).to_owned();
            let cells = [index.to_string(), vptr_index.to_string(), kind, format_vtable_entry(abi, entry)];
            Row::new(RowStyle::Member(point.class), cells)
        };
        let end = point.index + point.slot_count;
        let subobject = format!("of {} at {}", abi.class_name(point.class), point.vptr_offset);
        let heading = [String::new(), String::new(), "address point".to_owned(), subobject];
        rows.extend((start..point.index).map(build_entry_row));
        rows.push(Row::new(RowStyle::Heading(point.class), heading));
        rows.extend((point.index..end).map(build_entry_row));
        start = end;
    }
    let columns =
        [Column::new_right("index"), Column::new_right("vptr[]"), Column::new_left("kind"), Column::new_left("holds")];
    Table::new(vtables::format_title(abi, id), &columns, rows)
}

fn format_vtable_entry(abi: Abi, entry: VtableEntry) -> String {
    let name = vtables::format_entry_name(abi, entry).unwrap_or_default();
    match entry {
        VtableEntry::Function(_, SlotContent::Thunk(thunk)) => {
            format!("{name}: {}", vtables::format_adjustments(thunk))
        }
        VtableEntry::Function(..) | VtableEntry::Rtti(..) => name,
        VtableEntry::OffsetToTop(offset) => offset.to_string(),
        VtableEntry::VcallOffset(_, offset) | VtableEntry::VbaseOffset(_, offset) => format!("{offset}, for {name}"),
    }
}

/// Builds the row of a pointer to `pointee` that is word `word_index` of its table.
fn build_pointer_row(class: ClassId, word_index: usize, pointee: &str) -> Row {
    let offset = word_index as u64 * WORD;
    let mut row = Row::new(RowStyle::Member(class), [offset.to_string(), WORD.to_string(), format!("-> {pointee}")]);
    row.bits = Some(Bits::from_bytes(offset)..Bits::from_bytes(offset + WORD));
    row
}

/// Builds the rows of an array that has one pointer for each of `members`.
fn build_slot_rows(abi: Abi, class: ClassId, members: &[Member]) -> Vec<Row> {
    let mut rows = Vec::new();
    for (index, member) in members.iter().enumerate() {
        let pointee = format!("{} {}", member.get_kind(abi).as_str(), member.format_label(abi));
        rows.push(build_pointer_row(class, index, &pointee));
    }
    rows
}

fn build_slots_model(abi: Abi, class: ClassId) -> Vec<Table> {
    vec![Table::new("object", STORAGE_COLUMNS, build_slot_rows(abi, class, &models::collect_all_members(abi, class)))]
}

fn build_tables_model(abi: Abi, class: ClassId) -> Vec<Table> {
    let mut object_rows = Vec::new();
    for (index, pointee) in ["data table", "function table"].into_iter().enumerate() {
        let mut row = build_pointer_row(class, index, pointee);
        row.pointee = Some(RowReference { table_index: index + 1, row_index: 0 });
        object_rows.push(row);
    }

    let mut members = models::collect_all_members(abi, class);
    let mut data_rows = Vec::new();
    for models::DataTableEntry { field, offset } in models::lay_out_data_table(abi, &members).entries {
        let label = format!("{}: {}", abi.field_name(field), abi.type_name(abi[field].ty));
        let cells = [offset.to_string(), abi.size_of(abi[field].ty).to_string(), label];
        data_rows.push(Row::new(RowStyle::Member(abi[field].class), cells));
    }

    members.retain(|member| matches!(member, Member::Function(_)));
    let mut function_rows = build_slot_rows(abi, class, &members);
    for row in &mut function_rows {
        row.bits = None;
    }
    vec![
        Table::new("object", STORAGE_COLUMNS, object_rows),
        Table::new("data table, for each object", STORAGE_COLUMNS, data_rows),
        Table::new("function table, for the class", STORAGE_COLUMNS, function_rows),
    ]
}
