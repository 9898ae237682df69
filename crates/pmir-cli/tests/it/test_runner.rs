//! `pmir test` reports every failing check, and `--bless` records only results on which all engines agree.

use crate::common::{RunCommand, Scratch, Tool, has_tools};

const DIVIDE: &str = "fn @divide(%a: i32, %b: i32) -> i32 { return (div %a, %b) }\n";
const HELLO: &str = "fn @puts(*const char) -> i32\nfn @main() -> i32 { call @puts(\"hello\"); return 0 }\n";
const SKIP_LINKED: &str = "// NOT-ON: linked: linking is slow, and irrelevant to the runner\n";

/// Runs `pmir test` on `text`, asserts that it fails, and returns its standard output.
fn run_failing_test(scratch: &Scratch, text: &str) -> String {
    scratch.write("t.pmir", text);
    let output = scratch.pmir("test").args(["t.pmir", "--timeout", "20"]).capture_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_wrong_expectation_fails() {
    let scratch = Scratch::default();
    for (comment, expected_message) in [
        ("", "checks nothing"),
        ("// CHECK: div", "t.pmir:1: nothing reads this"),
        ("// EXPECT: @divide(6, 3) == 3", "t.pmir:1: on interp, jit -O0, jit -O2: @divide(6, 3) gave 2 : i32, not 3"),
        ("// EXPECT: @divide(6, 3) traps", "did not trap"),
        ("// EXPECT: @divide(6, 0) == 0", "trap"),
        ("// EXPECT: @divide(6, 3) = 2", "write `EXPECT:"),
        ("// EXPECT: @divid(6, 3) == 2", "@divid"),
        ("// expected-error: anything", "no error here says: anything"),
        ("// expected-error@+1: zzz\nclass C : Missing {}", "t.pmir:2: unexpected error"),
        ("// RUN: pmir opt %s | FileCheck %s\n// CHECK: mul", "t.pmir:2: RUN: pmir opt"),
        ("// RUN: not pmir check %s", "should have failed"),
        ("// RUN: pmir check missing.pmir | FileCheck %s --allow-empty\n// CHECK-NOT: x", "cannot read missing.pmir"),
        ("// RUN: pmir check %s || true", "needs a shell"),
        ("// RUN: no-such-program", "cannot run `no-such-program`"),
        ("// NOT-ON: jit", "give a reason"),
        ("// EXPCT: @divide(6, 3) == 2", "did you mean `EXPECT:`"),
        ("// EXPECT @divide(6, 3) == 2", "needs its colon"),
        ("// EXPECT: @divide(6, 3) == 2\n// CHECK: div", "t.pmir:2: nothing reads this"),
        ("// EXPECT: @divide(6, 3) == 2\n// EXIT: 3", "t.pmir:2: nothing reads this"),
    ] {
        let stdout = run_failing_test(&scratch, &format!("{comment}\n{SKIP_LINKED}{DIVIDE}"));
        assert!(stdout.contains(expected_message), "{comment}:\n{stdout}");
    }
}

#[test]
fn a_wrong_output_or_status_fails() {
    let scratch = Scratch::default();
    scratch.write("t.out", "goodbye\n");
    assert!(run_failing_test(&scratch, &format!("{SKIP_LINKED}{HELLO}")).contains("-goodbye\n    +hello"));
    scratch.write("t.out", "hello\n");
    assert!(run_failing_test(&scratch, &format!("// EXIT: 3\n{SKIP_LINKED}{HELLO}")).contains("exit status: 0"));
}

#[test]
fn command_timeout_fails_the_test() {
    let scratch = Scratch::default();
    scratch.write("t.pmir", "// RUN: pmir run -O0 %s\nfn @main() -> i32 { jump again\nagain: jump again }");
    let output = scratch.pmir("test").args(["t.pmir", "--timeout", "1"]).capture_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("still ran after 1s"));
}

#[test]
fn runs_without_their_tools_are_skipped() {
    let scratch = Scratch::default();
    scratch.write("t.pmir", HELLO);
    scratch.write("t.out", "hello\n");
    let stdout = scratch.pmir("test").arg(".").env("PATH", "").assert_success();
    assert!(stdout.ends_with("1 passed, 0 failed, 4 runs skipped\n"), "{stdout}");
    scratch.pmir("test").args([".", "--no-skips"]).env("PATH", "").assert_exit_code(1);
}

#[test]
fn bless_rewrites_values_and_output_for_each_target() {
    if !has_tools(&[Tool::Gxx, Tool::Aarch64Gxx, Tool::Qemu]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("values.pmir", format!("// EXPECT: @divide(6, 3) ==  9 // why\r\n{SKIP_LINKED}{DIVIDE}"));
    let sign = "fn @printf(*const char, ...) -> i32
        fn @main() -> i32 { call @printf(\"%d\\n\", (convert (const -1 : char) : i32)); return 0 }";
    scratch.write("sign.pmir", sign);
    scratch.pmir("test").args(["--bless", "."]).assert_success();
    assert!(scratch.read("values.pmir").starts_with("// EXPECT: @divide(6, 3) ==  2 // why\r\n"));
    assert_eq!([scratch.read("sign.out"), scratch.read("sign.aarch64.out")], ["-1\n", "255\n"]);
}

#[test]
fn bless_changes_nothing_but_the_value() {
    let scratch = Scratch::default();
    let file = |value| {
        format!(
            "{SKIP_LINKED}// EXPECT: @url() == {value} // or \"this\"\nfn @url() -> *const char {{ return \"http://x\" }}\n"
        )
    };
    scratch.write("t.pmir", file("\"a//b\""));
    for _ in 0..2 {
        scratch.pmir("test").args(["--bless", "t.pmir"]).assert_success();
        assert_eq!(scratch.read("t.pmir"), file("\"http://x\""));
    }
}

#[test]
fn bless_fails_if_engines_disagree() {
    let scratch = Scratch::default();
    let text = format!("// EXPECT: @getpid() == 0\n{SKIP_LINKED}fn @getpid() -> i32\n");
    scratch.write("t.pmir", &text);
    scratch.pmir("test").args(["--bless", "t.pmir"]).assert_exit_code(1);
    assert_eq!(scratch.read("t.pmir"), text);
}
