//! The JSON and SVG renderings of class layouts.

use std::fs;

use pmir::view::Format;
use pmir::{Module, Target};
use pmir_test_support::repository_root;
use serde_json::{Value, json};

fn render_class(text: &str, class_name: &str, format: Format) -> String {
    let module = Module::parse("input.pmir", text).unwrap();
    module.render_layouts(&[class_name.into()], Target::X86_64, format, None).unwrap()
}

#[test]
fn json_names_the_symbols_of_an_object_file() {
    let text = render_class(
        &fs::read_to_string(repository_root().join("ir-tests/layout/diamond.pmir")).unwrap(),
        "Stream",
        Format::Json,
    );
    let class = &serde_json::from_str::<Value>(&text).unwrap()["classes"][0];
    assert_eq!((&class["size"], &class["dsize"]), (&json!(48), &json!(44)));
    assert_eq!(class["virtual_bases"], json!([{ "name": "Base", "offset": 32, "slot": -24 }]));
    assert_eq!(class["vtables"][0]["entries"][13]["value"], "_ZTv0_n24_N6Stream5closeEv");
    assert_eq!(class["vtt"][3]["symbol"], "_ZTC6Stream16_6Writer");
    assert_eq!(
        class["member_pointers"][1]["words"],
        json!({ "x86_64-linux-gnu": [9, 0], "aarch64-linux-gnu": [8, 1] })
    );
    let leaves = class["parts"].as_array().unwrap().iter().filter(|part| part["kind"] != "base");
    assert_eq!(leaves.map(|part| part["size"].as_u64().unwrap()).sum::<u64>(), 48);
}

#[test]
fn markup_in_names_is_escaped() {
    let name = "</svg><script>";
    let render = |format| render_class(&format!("class `{name}` {{ `a&\"b`: i32; virtual fn f() }}"), name, format);
    let svg = render(Format::Svg);
    assert!(svg.contains("&lt;/svg&gt;&lt;script&gt;") && svg.contains("a&amp;\"b"), "{svg}");
    assert_eq!((svg.matches("<script").count(), svg.matches("</svg>").count()), (0, 1));
    let json = render(Format::Json);
    assert!(!json.contains("</"), "{json}");
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["classes"][0]["name"], format!("`{name}`"));
}
