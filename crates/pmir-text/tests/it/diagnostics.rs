//! The locations, suggestions and count of the parser's errors.

use pmir::Module;
use rayon::prelude::*;

#[test]
fn error_locations_ignore_line_endings_and_byte_order_marks() {
    let clean = "fn @f() {\n  jump nowhere\n}\n";
    for text in [clean.into(), clean.replace('\n', "\r\n"), format!("\u{feff}{clean}")] {
        let error = Module::parse("f.pmir", &text).err().unwrap();
        let location = error.messages()[0].location.as_ref().unwrap();
        assert_eq!((location.line, location.column), (2, 8));
    }
}

#[test]
fn type_mismatch_is_located_at_its_operand() {
    let text = "fn @f(%a: i32, %b: i64) {\n  add %a, %b\n  jump next((neg %b))\nnext(%c: i32):\n  return\n}";
    let error = Module::parse("f.pmir", text).err().unwrap();
    let locations = error.messages().iter().filter_map(|message| message.location.as_ref());
    let locations: Vec<_> = locations.map(|location| (location.line, location.column)).collect();
    assert_eq!(locations, [(2, 11), (3, 14)]);
}

#[test]
fn dissimilar_names_are_not_suggested() {
    for text in [
        "fn @f(%a: i32) { neg %b; return }",
        "fn @f(%a: i32) { neg %a.x; return }",
        "fn @f() { seat 1; return }",
        "class A { ctor() }\ndtor A { return }",
        "function @f()",
    ] {
        let error = Module::parse("f.pmir", text).err().unwrap().to_string();
        assert!(!error.contains("did you mean"), "{error}");
    }
}

#[test]
fn multibyte_characters_never_cause_a_panic() {
    let program = r#"#[align(8)] class `A<1>` : virtual B { x: u32 : 3; fn m(%p: *i32) const -> i32 { return 1 } }
class B { ctor(); virtual dtor = 0 } // note
enum E : u8
global @"g": [2 x char] = "\x41"
fn @f(%a: ptrmem<B, i32>, ...)
ctor B() {
  %x = add (neg 1), 2 at "a.cc":1:2; call @f(null) unwind pad
  switch %x [0: `l`(1.5)] else `l`(nan(0x1))
`l`(%y: f64):
  return
pad(%e: exn):
  resume %e
}"#;
    Module::parse("f.pmir", program).unwrap_or_else(|error| panic!("{error}"));
    (0..=program.len()).into_par_iter().for_each(|offset| {
        let (before, after) = program.split_at(offset);
        let suffixes = [after, after.get(1..).unwrap_or_default(), ""];
        for (wide, suffix) in ["é", "\u{2003}", "😀"].into_iter().flat_map(|wide| suffixes.map(|suffix| (wide, suffix)))
        {
            if let Err(error) = Module::parse("f.pmir", &[before, wide, suffix].concat()) {
                assert!(error.to_string().contains("f.pmir:"), "{error}");
            }
        }
    });
}

#[test]
fn error_count_is_limited() {
    let text: String = (0..5000).map(|n| format!("fn @f{n}(Missing{n})\n")).collect();
    let error = Module::parse("flood.pmir", &text).err().unwrap();
    assert_eq!(error.messages().last().unwrap().text, "too many errors: 4800 more start here");
}
