//! Name lookup and diagnostics stay correct on the fast paths for large inputs.

use pmir::Module;
use pmir_ir::{SourceMap, Span};

use crate::common::{assert_single_error, repeat_line};

#[test]
fn columns_in_a_long_line_count_characters() {
    let line = "aé→😀".repeat(500);
    let mut sources = SourceMap::default();
    sources.add("long.pmir", format!("→\n{line}")).unwrap();
    let line_start = sources.files()[0].start + "→\n".len() as u32;
    for (expected_column, (offset, _)) in (1..).zip(line.char_indices()) {
        let start = line_start + offset as u32;
        let location = sources.locate(Span { start, end: start }).unwrap();
        assert_eq!((location.line, location.column), (2, expected_column));
    }
}

#[test]
fn a_long_name_is_abbreviated_in_an_error() {
    let text = format!("fn @caller() {{ call @{}(); return }}", "a".repeat(1 << 20));
    let error = Module::parse("generated.pmir", &text).unwrap_err().to_string();
    assert!(error.len() < 5000 && error.contains("bytes omitted"), "the error has {} bytes", error.len());
}

#[test]
fn cached_overload_resolution_distinguishes_literals() {
    let overloads = repeat_line(100, |index| format!("class C{index}\nfn select(*C{index})"))
        + "fn select(u8)\nfn select(bool)\nfn select(*const char, i32)\n";
    let calls = ["255", "256", "true", "1.5", "null", "\"text\", 1", "null, 1", "0", "-1"];
    let body = repeat_line(calls.len(), |index| format!("call select({})", calls[index]));
    let error = Module::parse("generated.pmir", &format!("fn @caller() {{\n{body}return }}\n{overloads}")).unwrap_err();
    let get_call = |message: &pmir::Message| calls[message.location.as_ref().unwrap().line as usize - 2];
    let failures: Vec<_> =
        error.messages().iter().map(|message| (get_call(message), message.text.starts_with("ambiguous"))).collect();
    assert_eq!(failures, [("256", false), ("1.5", false), ("null", true), ("-1", false)]);
}

#[test]
fn overriders_are_found_through_a_class_with_many_bases() {
    let bases: Vec<_> = (0..20).map(|index| format!("Middle{index}")).collect();
    let text = repeat_line(20, |index| {
        format!("class Base{index} {{ virtual fn method{index}() -> i32 }}\nclass Middle{index} : Base{index} {{}}")
    }) + &format!("class Wide : {} {{ fn method3() -> i32 }}\n", bases.join(", "))
        + "class Leaf : Wide { fn method17() -> i64 }";
    assert_single_error(Module::parse("generated.pmir", &text), "`Leaf::method17` cannot override `Base17::method17`");
}

#[test]
fn each_short_initialiser_list_is_reported() {
    let fields = repeat_line(2000, |index| format!("field{index}: i32"));
    let globals = repeat_line(2000, |index| format!("global @global{index}: Wide = {{1}}"));
    let error =
        Module::parse("generated.pmir", &format!("class Wide {{\n_: i32 : 3\n{fields}}}\n{globals}")).unwrap_err();
    assert_eq!(error.messages().len(), 2000);
    assert_eq!(error.messages()[1999].text, "`Wide` takes 2000 values, but the list has 1");
}
