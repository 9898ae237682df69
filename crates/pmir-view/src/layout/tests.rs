//! Tests of the layout components and cost models, on classes parsed from text.

use pmir_ir::SourceMap;
use serde_json::{Value, json};

use super::*;

/// Returns the JSON layout of the last class in `source`, for x86-64.
fn render_last_class(source: &str, model: Option<Model>) -> Value {
    let mut sources = SourceMap::default();
    assert!(sources.add("test.pmir", source.into()).is_ok());
    let (module, errors) = pmir_text::parse(sources);
    assert!(errors.is_empty(), "{errors:?}");
    let class = *select_classes(&module.decls, &[]).unwrap().last().unwrap();
    let options = RenderOptions { target: Target::X86_64, format: Format::Json, model };
    let document: Value = serde_json::from_str(&render_layouts(&module.decls, &[class], options).unwrap()).unwrap();
    document["classes"][0].clone()
}

/// Returns the kind, bit offset, bit width and depth of each component of the last class in `source`.
fn list_components(source: &str) -> Value {
    let class = render_last_class(source, None);
    let components = class["parts"].as_array().unwrap();
    components.iter().map(|part| json!([part["kind"], part["bit_offset"], part["bits"], part["depth"]])).collect()
}

#[test]
fn padding_after_a_bit_field_is_split_at_the_byte_boundary() {
    let expected = json!([["bit_field", 0, 3, 0], ["padding", 3, 5, 0], ["padding", 8, 24, 0], ["field", 32, 32, 0]]);
    assert_eq!(list_components("class C {\n a: u8 : 3\n b: i32\n}"), expected);
}

#[test]
fn a_shared_vptr_is_listed_once_in_the_primary_base() {
    let source = "class Base {\n virtual fn f()\n}\nclass Derived : Base {\n x: i64\n}";
    assert_eq!(list_components(source), json!([["base", 0, 64, 0], ["vptr", 0, 64, 1], ["field", 64, 64, 0]]));
}

#[test]
fn the_data_table_aligns_fields_and_the_slots_model_does_not() {
    let source = "class C {\n a: u8\n b: i32\n c: u8\n}";
    assert_eq!(render_last_class(source, Some(Model::Tables))["costs"]["side_bytes"], 12);
    assert_eq!(render_last_class(source, Some(Model::Slots))["costs"]["side_bytes"], 6);
}
