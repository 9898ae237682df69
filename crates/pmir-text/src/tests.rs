//! Tests of the parser and the printer through the crate's public functions.

use pmir_ir::{Diagnostic, Module, SourceMap};

fn parse_files(files: &[&str]) -> (Module, Vec<Diagnostic>) {
    let mut sources = SourceMap::default();
    for (index, &text) in files.iter().enumerate() {
        sources.add(format!("{index}.pmir"), text.into()).unwrap();
    }
    crate::parse(sources)
}

#[track_caller]
fn reformat_text(text: &str) -> String {
    let (module, errors) = parse_files(&[text]);
    assert_eq!(errors, []);
    assert_eq!(pmir_ir::verify(&module), []);
    crate::print(&module)
}

#[track_caller]
fn assert_round_trips(text: &str) {
    assert_eq!(reformat_text(text), text);
}

fn collect_error_messages(files: &[&str]) -> Vec<String> {
    parse_files(files).1.iter().map(|error| error.message.to_string()).collect()
}

#[test]
fn class_definitions_round_trip() {
    assert_round_trips(
        "\
class Base {
  flags: u32 : 3
  static count: i32
  virtual fn get(i32) const -> i32 = 0
}

#[final] class `Box<int>` : virtual protected Base {
  #[align(16)] value: [4 x ptrmem<Base, i32>]
}
",
    );
}

#[test]
fn float_and_string_literals_round_trip() {
    assert_round_trips(
        "\
constant @nan: f64 = -nan(0x1)
constant @tenth: f32 = 0.1
constant @infinity: f64 = -inf
global @\"a b\": [4 x char] = \"a\\n\\\"\"
",
    );
}

#[test]
fn block_parameters_and_unwind_edges_round_trip() {
    assert_round_trips(
        "\
fn @callee(i32) -> i32

fn @caller(%x: i32) -> i32 {
  %y = call @callee(%x) unwind cleanup
  jump done(%y)
done(%result: i32):
  return %result
cleanup(%e: exn):
  resume %e
}
",
    );
}

#[test]
fn nested_instructions_are_flattened_without_name_collisions() {
    let text = reformat_text("fn @f(%0: i32) -> i32 { return (add (mul %0, 2), 1) }");
    assert_eq!(text, "fn @f(%0: i32) -> i32 {\n  %1 = mul %0, 2\n  %2 = add %1, 1\n  return %2\n}\n");
    assert_round_trips(&text);
}

#[test]
fn forward_reference_to_a_value_is_resolved() {
    let text = reformat_text("fn @f(%x: i64) -> i64 {\n jump a\nb:\n return %y\na:\n %y = add %x, 1\n jump b\n}");
    assert_eq!(text, "fn @f(%x: i64) -> i64 {\n  jump a\na:\n  %y = add %x, 1\n  jump b\nb:\n  return %y\n}\n");
}

#[test]
fn error_recovery_reports_each_error_once() {
    let text = "fn @f() -> i32 {\n %a = bogus 1\n %b = add %a, 1\n return %c\n}\nglobal @g: Missing";
    assert_eq!(
        collect_error_messages(&[text]),
        ["there is no instruction `bogus`", "there is no value `%c`", "there is no type `Missing`"]
    );
}

#[test]
fn foreign_mnemonic_gets_a_hint() {
    let (_, errors) = parse_files(&["fn @f() { ret }"]);
    assert_eq!(errors[0].help, ["did you mean `return`?"]);
}

#[test]
fn inline_definitions_in_two_files_must_have_the_same_tokens() {
    let definition = "#[inline] fn @f() -> i32 { return 1 }";
    assert!(collect_error_messages(&[definition, "#[inline]\nfn @f() -> i32 {\n return 1 // one\n}"]).is_empty());
    assert_eq!(
        collect_error_messages(&[definition, "#[inline] fn @f() -> i32 { return 2 }"]),
        ["`@f` is defined differently in two files"]
    );
}

#[test]
fn errors_beyond_the_limit_are_counted() {
    let text: String = (0..crate::MAX_ERRORS + 5).map(|index| format!("global @g{index}: Missing\n")).collect();
    let messages = collect_error_messages(&[&text]);
    assert_eq!(messages.len(), crate::MAX_ERRORS + 1);
    assert_eq!(messages[crate::MAX_ERRORS], "too many errors: 5 more start here");
}
