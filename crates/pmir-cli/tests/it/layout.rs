//! The arguments and errors of `pmir layout`.

use std::fs;

use serde_json::Value;

use crate::common::{RunCommand, Scratch, pmir, repository_root};

const DIAMOND: &str = "ir-tests/layout/diamond.pmir";

#[test]
fn diagram_in_the_manual_is_current() {
    let arguments = [DIAMOND, "Stream", "--target", "x86_64-linux-gnu", "--format", "svg"];
    let is_current = pmir("layout").args(arguments).assert_success()
        == fs::read_to_string(repository_root().join("docs/layout.svg")).unwrap();
    assert!(is_current, "run `pmir layout {} -o docs/layout.svg`", arguments.join(" "));
}

#[test]
fn unknown_or_incomplete_class_is_an_error() {
    let scratch = Scratch::default();
    scratch.write("a.pmir", "class geo::Shape {}\nclass Opaque");
    for (argument, message) in [
        ("Shape", "a class is named in full: `geo::Shape`"),
        ("geo::Shap", "did you mean `geo::Shape`?"),
        ("Opaque", "a.pmir:2:7"),
        ("missing.pmir", "cannot read missing.pmir"),
    ] {
        let error = scratch.pmir("layout").args(["a.pmir", argument]).assert_exit_code(1);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn json_format_is_selectable() {
    let text = pmir("layout").args([DIAMOND, "Stream", "--format", "json"]).assert_success();
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["classes"][0]["name"], "Stream");
}
