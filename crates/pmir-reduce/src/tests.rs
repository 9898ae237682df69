//! Tests of individual reduction passes and of the search.

use std::convert::Infallible;

use super::*;

/// Applies all changes of `pass` to `text`, and returns the printed result after verifying it.
fn apply_all_changes(text: &str, pass: fn(&mut Module, &mut Selection)) -> String {
    let mut module = parse_module(text.to_owned()).expect("the input parses");
    pass(&mut module, &mut Selection { range: 0..usize::MAX, change_count: 0 });
    let printed = pmir_text::print(&module);
    let reparsed = parse_module(printed.clone()).unwrap_or_else(|| panic!("the result does not parse:\n{printed}"));
    assert_eq!(pmir_ir::verify(&reparsed), [], "{printed}");
    printed
}

#[test]
fn inlining_preserves_the_unwind_edge_of_the_call() {
    let text = "
        fn @may_throw()
        fn @callee(%flag: bool) -> i32 {
          branch %flag, first, second
        first:
          call @may_throw()
          return 1
        second:
          return 2
        }
        fn @main() -> i32 {
          %result = call @callee(true) unwind cleanup
          return %result
        cleanup(%exception: exn):
          resume %exception
        }";
    let printed = apply_all_changes(text, calls::inline_single_calls);
    assert!(!printed.contains("call @callee"), "{printed}");
    assert!(printed.contains("call @may_throw() unwind cleanup"), "{printed}");
}

#[test]
fn inlining_a_function_that_never_returns_is_valid() {
    let text = "fn @callee() -> i32 { trap }\nfn @main() -> i32 { return (call @callee()) }";
    let printed = apply_all_changes(text, calls::inline_single_calls);
    assert!(printed.contains("trap") && !printed.contains("call @callee"), "{printed}");
}

#[test]
fn a_constructor_is_inlined_after_the_construction() {
    let text = "
        class C {
          value: i32
          ctor(%value: i32) { store (field %this, C::value), %value; return }
        }
        fn @main() -> i32 { return (load (field (new C(7)), C::value)) }";
    let printed = apply_all_changes(text, calls::inline_constructors);
    assert!(printed.contains("new C()") && printed.contains(", 7") && !printed.contains("ctor"), "{printed}");
}

#[test]
fn merging_blocks_substitutes_arguments_for_parameters() {
    let text = "fn @main() -> i32 {\njump a(5)\na(%x: i32):\njump b(%x)\nb(%y: i32):\nreturn %y\n}";
    let printed = apply_all_changes(text, control_flow::merge_blocks);
    assert!(printed.contains("return 5") && !printed.contains("jump"), "{printed}");
}

#[test]
fn dropping_variadic_arguments_updates_the_format_string() {
    let text = "fn @printf(*const char, ...) -> i32\nfn @main() -> i32 { return (call @printf(\"a%db%ldc\", 1, 2)) }";
    assert!(apply_all_changes(text, calls::drop_variadic_arguments).contains("call @printf(\"abc\")"));
}

#[test]
fn overlapping_text_edits_keep_only_the_first_replacement() {
    let edits = vec![(3..5, "Y".to_owned()), (1..4, "X".to_owned()), (6..7, String::new())];
    assert_eq!(apply_edits("abcdefgh", edits), "aXfh");
}

struct ContainsText(&'static str);

impl InterestingnessTest for ContainsText {
    type Error = Infallible;

    fn is_interesting(&mut self, text: &str) -> Result<bool, Infallible> {
        assert_eq!(pmir_ir::verify(&parse_module(text.to_owned()).unwrap()), [], "{text}");
        Ok(text.contains(self.0))
    }
}

#[test]
fn the_search_keeps_only_the_interesting_instruction() {
    let text = "
        class Unused { field: i64 }
        global @table: [2 x i32] = [1, 2]
        fn @count(%x: i32) -> i32 {
          branch (lt %x, 0), negative, positive
        negative:
          return (popcount (mul %x, 3))
        positive:
          return (load (element @table, 1))
        }
        fn @main() -> i32 { return (call @count(4)) }";
    let Ok(reduced) = reduce(&parse_module(text.to_owned()).unwrap(), &mut ContainsText("popcount"));
    assert!(reduced.contains("popcount") && reduced.lines().count() <= 4, "{reduced}");
}
