//! `pmir test` ignores no directive, and no expectation is vacuous.

use crate::common::{RunCommand, Scratch, Tool, has_tools};

const MEMBER_POINTER_PROGRAM: &str = "// NOT-ON: linked: speed
class Pair { first: i32; second: i32; fn get() -> i32 { return 1 }; fn other() -> i32 { return 1 } }
class Derived : Pair { virtual fn f() -> i32 { return 2 }; virtual fn g() -> i32 { return 2 } }
fn @get_field() -> ptrmem<Pair, i32> { return (ptrmem_cst Pair::second) }
fn @get_inherited() -> ptrmem<Derived, i32> { return (ptrmem_cst Pair::first, 8 : ptrmem<Derived, i32>) }
fn @get_method() -> ptrmem<Pair, fn() -> i32> { return (ptrmem_cst Pair::other) }
fn @get_virtual() -> ptrmem<Derived, fn() -> i32> { return (ptrmem_cst Derived::g) }
fn @get_null() -> *void { return null }
";

#[track_caller]
fn assert_test_fails(scratch: &Scratch, text: &str, expected_message: &str) {
    scratch.write("t.pmir", text);
    let output = scratch.pmir("test").arg("t.pmir").capture_output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.code() == Some(1) && stdout.contains(expected_message), "{text}:\n{stdout}");
}

#[test]
fn a_line_that_would_be_ignored_is_a_located_error() {
    let scratch = Scratch::default();
    for line in [
        "/// RUN: false",
        "//! RUN: false",
        "// see RUN: false",
        "# RUN: false",
        "// RUN : false",
        "// RUN pmir check %s",
        "// run: pmir check %s",
        "// RUN-X86: pmir check %s",
        "// RUN: true\r// RUN: false",
        "// XFAIL: *",
        "// UNSUPPORTED: true",
        "// DEFINE: %{flag} = -O2",
        "// END.",
        "// REQUIRES: system-linux",
        "// REQUIRES: x86-registered-target",
        "// REQUIRES: sh && ls",
        "// REQUIRES: !windows",
        "// REQUIRES:",
        "// expect: @f() == 1",
        "// EXPECT_AARCH64: @f() == 1",
        "// EXPECT: @f() ==",
        "// EXPECT-AARCH64: @f() == 1\n// NOT-ON: aarch64: reason",
        "// expected-error {{text}}",
        "// expected-warning: text",
        "// CHECK: absent",
        "// CHECK{LITERAL}: absent",
        "// ANOTHER-NOT: text",
        "// OTHR: absent",
        "// OTHER : absent",
        "// OTHER-NEXT absent",
        "// RUN: not ls *.missing",
        "// RUN: not ls %T",
        "// RUN: not ls %{path}",
        "// RUN: echo 3> %t",
        "// RUN: echo &> %t",
        "// RUN: echo 2>&-",
        "// RUN: cat <<END",
        "// RUN: echo text | not FileCheck %s --check-prefix=MISSING",
    ] {
        let text = format!("// RUN: echo text | FileCheck %s --check-prefix=OTHER\n// OTHER: text\n{line}\n");
        assert_test_fails(&scratch, &text, "FAIL t.pmir:3: ");
    }
}

#[test]
fn redirections_apply_from_left_to_right() {
    let scratch = Scratch::default();
    scratch.write(
        "t.pmir",
        "// NOTE: prose may mention `RUN:` in backticks.
// REQUIRES: sh, /bin/sh
// RUN: sh -c 'echo output; echo error >&2' 2>&1 1> %t | FileCheck %s --check-prefix=ERROR --implicit-check-not=output
// ERROR: error
// RUN: sh -c 'echo second >&2' 2>> %t && echo third 2> %t.third >&2 && cat %t.third >> %t
// RUN: FileCheck %s --match-full-lines 0< %t
// CHECK: output
// CHECK-NEXT: second
// CHECK-NEXT: third
// RUN: echo text | not FileCheck %s 2>&1 | grep 'has no match'
// RUN: not not env NO_COLOR=1 pmir check %s
",
    );
    assert_eq!(scratch.pmir("test").arg("t.pmir").assert_success(), "1 passed, 0 failed, 0 runs skipped\n");
}

#[test]
fn an_expectation_of_another_member_fails() {
    let scratch = Scratch::default();
    for (call, expected, actual) in [
        ("@get_field()", "ptrmem_cst Pair::first", "ptrmem_cst Pair::second"),
        ("@get_field()", "ptrmem_cst Pair::second, 8", "ptrmem_cst Pair::second"),
        ("@get_field()", "ptrmem_cst Pair::removed", "ptrmem_cst Pair::second"),
        ("@get_field()", "null", "ptrmem_cst Pair::second"),
        ("@get_inherited()", "ptrmem_cst Pair::first", "ptrmem_cst Pair::first, 8"),
        ("@get_method()", "ptrmem_cst Pair::get", "ptrmem_cst Pair::other"),
        ("@get_method()", "ptrmem_cst Pair::other, 8", "ptrmem_cst Pair::other"),
        ("@get_virtual()", "ptrmem_cst Derived::f", "ptrmem_cst Derived::g"),
        ("@get_null()", "non-null", "null"),
    ] {
        let format_test = |value| format!("// EXPECT: {call} == {value}\n{MEMBER_POINTER_PROGRAM}");
        assert_test_fails(
            &scratch,
            &format_test(expected),
            &format!("on interp, jit -O0, jit -O2: {call} gave {actual} : "),
        );
        scratch.pmir("test").args(["--bless", "t.pmir"]).assert_success();
        assert_eq!(scratch.read("t.pmir"), format_test(actual));
    }
}

#[test]
fn unknown_method_is_rejected_as_an_expectation() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("t.cpp", "struct C { void f(); };\nvoid C::f() {}\nextern \"C\" auto get() { return &C::f; }");
    let format_test = |value| {
        format!(
            "// EXPECT: @get() == {value}\n// LINK: t.cpp\n// NOT-ON: interp, jit, O2, aarch64: speed
class C {{ fn f() }}\nfn @get() -> ptrmem<C, fn()>\n"
        )
    };
    assert_test_fails(&scratch, &format_test("ptrmem_cst <unknown method>, 0"), "gave ptrmem_cst <unknown method>, 0");
    scratch.write("t.pmir", format_test("null"));
    scratch.pmir("test").args(["--bless", "t.pmir"]).assert_exit_code(1);
    scratch.write("t.pmir", format_test("ptrmem_cst C::f"));
    scratch.pmir("test").arg("t.pmir").assert_success();
}

#[test]
fn only_a_trap_in_the_call_satisfies_traps() {
    let scratch = Scratch::default();
    for (definitions, message) in [
        ("fn @f() { return }\n#[startup] fn @start() { trap }", "without any call"),
        ("fn @f() { return }\nclass C { dtor { trap } }\nglobal @object: C = construct()", "without any call"),
        ("fn @f() { unreachable }", "undefined behaviour"),
    ] {
        assert_test_fails(
            &scratch,
            &format!("// EXPECT: @f() traps\n// NOT-ON: linked: speed\n{definitions}\n"),
            message,
        );
    }
}
