//! Renders layouts as JSON, with numeric values and the symbol names of the object file.

use pmir_abi::{Abi, SlotContent, Symbol, VtableEntry, VtableId, WORD, Word};
use pmir_ir::ClassId;
use serde_json::{Map, Value, json};

use super::default_constructor::DefaultConstructor;
use super::members::{Member, list_declared_members};
use super::object::{Component, ComponentKind, collect_components};
use super::{ClassView, Model, RenderOptions, get_class_key, models, vtables};

pub(super) fn render_json<'a>(views: impl Iterator<Item = ClassView<'a>>, options: RenderOptions) -> String {
    let model = options.model.unwrap_or(Model::Itanium);
    let classes: Vec<_> = views.map(|view| serialize_class(view, model)).collect();
    let text = format!("{:#}\n", json!({ "target": options.target.name(), "model": model.name(), "classes": classes }));
    // `</` can occur only in a string, where it would end an HTML script element that contains the JSON.
    text.replace("</", "<\\/")
}

fn serialize_class(view: ClassView, model: Model) -> Value {
    let ClassView { abi, class, .. } = view;
    let costs: Map<_, _> = models::compute_costs(abi, class)
        .iter()
        .map(|cost| (cost.json_key.into(), cost.get_value(model).into()))
        .collect();
    let details = match model {
        Model::Itanium => serialize_itanium_model(view),
        Model::Slots | Model::Tables => {
            let members: Value = models::collect_all_members(abi, class)
                .into_iter()
                .map(|member| serialize_member(abi, member))
                .collect();
            json!({ "size": costs["object_bytes"], "members": members })
        }
    };
    let identity = json!({ "name": abi.class_name(class), "kind": get_class_key(&abi, class) });
    merge_objects([identity, details, json!({ "costs": costs })])
}

/// Concatenates the properties of `objects` in order.
fn merge_objects<const N: usize>(objects: [Value; N]) -> Value {
    let mut merged = Map::new();
    for object in objects {
        let Value::Object(properties) = object else { unreachable!("only JSON objects are merged") };
        merged.extend(properties);
    }
    merged.into()
}

/// Returns the mangled name of `symbol`, or null if it cannot be mangled.
fn serialize_symbol(abi: Abi, symbol: Symbol) -> Value {
    abi.mangle_symbol(symbol).ok().into()
}

fn serialize_word(abi: Abi, word: Word) -> Value {
    match word {
        Word::Int(value) => value.into(),
        Word::Address(symbol, _) => serialize_symbol(abi, symbol),
    }
}

fn serialize_member(abi: Abi, member: Member) -> Value {
    json!({ "name": member.format_label(abi), "kind": member.get_kind(abi).as_str() })
}

fn serialize_itanium_model(view: ClassView) -> Value {
    let ClassView { abi, class, .. } = view;
    let layout = abi.layout(class);
    let components: Value =
        collect_components(abi, class).iter().map(|component| serialize_component(abi, component)).collect();
    let mut virtual_bases = Vec::new();
    for base in &layout.virtual_bases {
        let slot_offset = abi.get_vbase_offset_offset(class, base.class);
        virtual_bases.push(json!({ "name": abi.class_name(base.class), "offset": base.offset, "slot": slot_offset }));
    }
    let vtable_groups: Value =
        vtables::collect_vtable_ids(abi, class).into_iter().map(|id| serialize_vtable_group(abi, id)).collect();
    let mut vtt = Vec::new();
    for entry in vtables::get_vtt_entries(abi, class) {
        vtt.push(merge_objects([serialize_vtable_id(abi, entry.vtable), json!({ "entry": entry.byte_offset / WORD })]));
    }
    let external_members: Value = list_declared_members(abi, class)
        .filter(|member| member.is_outside_object(abi))
        .map(|member| serialize_member(abi, member))
        .collect();
    json!({
        "size": layout.size,
        "align": layout.align,
        "dsize": layout.data_size,
        "nvsize": layout.non_virtual_size,
        "nvalign": layout.non_virtual_align,
        "empty": layout.is_empty,
        "nearly_empty": layout.is_nearly_empty,
        "pod": layout.is_pod,
        "parts": components,
        "virtual_bases": virtual_bases,
        "vtables": vtable_groups,
        "vtt": vtt,
        "member_pointers": serialize_member_pointers(view),
        "outside": external_members,
        "default_constructor": serialize_default_constructor(abi, class),
    })
}

fn serialize_member_pointers(ClassView { abi, target_abis, class }: ClassView) -> Value {
    let mut entries = Vec::new();
    for member in list_declared_members(abi, class) {
        let Some(pointers) = member.encode_pointer_for_targets(target_abis) else { continue };
        let mut words_by_target = Map::new();
        for (&target_abi, words) in target_abis.iter().zip(pointers) {
            let words = words.into_iter().map(|word| serialize_word(target_abi, word)).collect();
            words_by_target.insert(target_abi.target.name().into(), words);
        }
        entries.push(json!({ "name": member.format_label(abi), "words": words_by_target }));
    }
    entries.into()
}

fn serialize_default_constructor(abi: Abi, class: ClassId) -> Value {
    let constructor = DefaultConstructor::from_class(abi, class);
    let reasons: Value = constructor
        .reasons()
        .iter()
        .map(|reason| json!({ "kind": reason.kind.as_str(), "name": reason.name }))
        .collect();
    json!({ "state": constructor.as_str(), "reasons": reasons })
}

fn serialize_component(abi: Abi, component: &Component) -> Value {
    let owner = abi.class_name(component.owner);
    let identity = match component.kind {
        ComponentKind::Base { is_virtual, is_primary } => {
            json!({ "kind": "base", "name": owner, "virtual": is_virtual, "primary": is_primary })
        }
        ComponentKind::Vptr { entry_index, .. } => json!({ "kind": "vptr", "owner": owner, "entry": entry_index }),
        ComponentKind::Field(field) => {
            let kind = if abi[field].bit_width.is_some() { "bit_field" } else { "field" };
            let name = abi[field].name.map(|name| &abi.decls[name]);
            json!({ "kind": kind, "owner": owner, "name": name, "type": abi.type_name(abi[field].ty) })
        }
        ComponentKind::Padding => json!({ "kind": "padding" }),
    };
    let (start, end) = (component.bits.start, component.bits.end);
    let extent = json!({
        "offset": start.byte_offset(),
        "size": if start == end { 0 } else { end.to_bytes_rounded_up() - start.byte_offset() },
        "bit_offset": start.0,
        "bits": end.0 - start.0,
        "depth": component.depth,
    });
    merge_objects([identity, extent])
}

fn serialize_vtable_id(abi: Abi, id: VtableId) -> Value {
    let offset = if let VtableId::Construction { offset, .. } = id { offset } else { 0 };
    json!({ "symbol": serialize_symbol(abi, Symbol::Vtable(id)), "class": abi.class_name(id.class()), "offset": offset })
}

fn serialize_vtable_group(abi: Abi, id: VtableId) -> Value {
    let group = abi.vtable(id);
    let address_points: Value = group
        .address_points
        .iter()
        .map(|point| json!({ "class": abi.class_name(point.class), "offset": point.vptr_offset, "entry": point.index }))
        .collect();
    let entries: Value = group.entries.iter().map(|entry| serialize_vtable_entry(abi, entry)).collect();
    merge_objects([serialize_vtable_id(abi, id), json!({ "address_points": address_points, "entries": entries })])
}

fn serialize_vtable_entry(abi: Abi, entry: VtableEntry) -> Value {
    let mut object = json!({
        "kind": vtables::get_entry_kind_name(entry),
        "name": vtables::format_entry_name(abi, entry),
        "value": serialize_word(abi, entry.to_word()),
    });
    if let VtableEntry::Function(_, SlotContent::Thunk(thunk)) = entry {
        object["this_offset"] = thunk.this_offset.into();
        object["vcall_slot"] = thunk.vcall_offset_offset.into();
        object["result_slot"] = thunk.result.virtual_adjustment.map(|step| step.vbase_offset_offset).into();
        object["result_offset"] = thunk.result.offset.into();
    }
    object
}
