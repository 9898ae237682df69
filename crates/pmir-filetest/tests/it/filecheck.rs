//! The built-in FileCheck accepts and rejects the same inputs as LLVM's.

use pmir_filetest::filecheck::{FileCheckOptions, check_input};
use pmir_test_support::Rng;
use pmir_test_support::{RunCommand, ScratchDir, Tool, has_tools};
use rayon::prelude::*;

fn run_builtin(checks: &str, input: &str, flags: &str) -> Result<(), String> {
    let arguments: Vec<String> = flags.split_whitespace().chain(["checks"]).map(Into::into).collect();
    check_input(checks, input, &FileCheckOptions::parse(&arguments)?).map_err(|mismatch| mismatch.message)
}

fn is_accepted_by_llvm(checks: &str, input: &str, flags: &str) -> bool {
    let scratch = ScratchDir::default();
    let mut command = Tool::FileCheck.create_command();
    command.arg(scratch.write("checks", checks)).arg("--input-file").arg(scratch.write("input", input));
    command.args(flags.split_whitespace()).capture_output().unwrap().status.success()
}

/// Each case is a check file, an input, the flags, and whether the input matches.
const CASES: &[(&str, &str, &str, bool)] = &[
    ("CHECK: a  b", "x a\tb y", "", true),
    ("CHECK: a  b", "a b", "--strict-whitespace", false),
    ("CHECK: b\nCHECK: a", "a\nb", "", false),
    ("CHECK: a\r\nCHECK-NEXT: b{{$}}\r\n", "a\r\nb\r\n", "", true),
    ("CHECK: a\nCHECK-NEXT: c", "a\nb\nc", "", false),
    ("CHECK-NEXT: a", "a", "", false),
    ("CHECK: a\nCHECK-SAME: b", "a\nb", "", false),
    ("CHECK: a\nCHECK-EMPTY:\nCHECK-NEXT: b", "a\n\nb", "", true),
    ("CHECK: a\nCHECK-EMPTY:", "a\nb\n\n", "", false),
    ("CHECK-COUNT-2: a\nCHECK-NOT: a", "a a a", "", false),
    ("CHECK-DAG: a\nCHECK-DAG: a", "a", "", false),
    ("CHECK-DAG: b\nCHECK-DAG: a\nCHECK-NOT: x\nCHECK-DAG: c", "a x b c", "", true),
    ("CHECK-LABEL: f\nCHECK: x\nCHECK-LABEL: g", "f g x", "", false),
    ("CHECK-LABEL: [[X:f]]", "f", "", false),
    ("CHECK: [[R:r[0-9]+]] = a\nCHECK: use [[R]]", "r1 = a\nuse r2", "", false),
    ("CHECK: add [[R:%[a-z]+]], [[R]]{{$}}", "add %a, %b\nadd %c, %c", "", true),
    ("CHECK: [[UNDEFINED]]", "a", "", false),
    ("CHECK: [[V]]", "a.b", "-DV=a.b", true),
    ("CHECK: [[[R:x]]]", "[x]", "", true),
    ("\nCHECK: line [[@LINE+1]] [[#@LINE-1]]", "line 3 1", "", true),
    ("CHECK: a{{[^x]*}}b", "a\nb", "", false),
    ("CHECK: a{{[[:space:]]}}b", "a\nb", "", true),
    ("CHECK: {{[]a[\\]+}}z{{(b{2})}}", "][\\zbb", "", true),
    ("CHECK: {{\\[\\<.*\\>\\]}} {{a|b}}", "[<1>] b", "", true),
    ("CHECK{LITERAL}: [[a]] {{b}}", "[[a]] {{b}}", "", true),
    ("CHECK: a", "a b", "--match-full-lines", false),
    ("CHECK: a b", "  a  b ", "--match-full-lines", true),
    ("CHECK: a", "a", "--match-full-lines --strict-whitespace", false),
    ("CHECK: a\nCHECK: c", "a b c", "--implicit-check-not=b", false),
    ("A: a\nB: b\nCHECK: z", "a b", "--check-prefixes=A,B", true),
    ("A: a", "a", "--check-prefix A --check-prefix B", false),
    ("COM: CHECK: z\nMYCHECK: z\nCHECK: a", "a", "", true),
    ("CHECK: {{a|ab}}\nCHECK-SAME: b", "ab", "", false),
    ("CHECK: [[V:a|ab]]\nCHECK-NEXT: [[V]]c", "ab\nabc", "", true),
    ("CHECK: {{a?(ab)?}}\nCHECK-NOT: b", "ab", "", true),
    ("CHECK: {{x||y}}", "a", "", false),
    ("CHECK: {{x|}}", "a", "", false),
    ("CHECK: {{(|x)}}", "a", "", false),
    ("CHECK: a{{}}", "a", "", false),
    ("CHECK: a{{()}}", "a", "", true),
    ("CHECK: {{a*?}}", "a", "", false),
    ("CHECK: {{a++}}", "a", "", false),
    ("CHECK: {{(?i)A}}", "a", "", false),
    ("CHECK: {{a)(b}}", "ab", "", false),
    ("CHECK: {{(a{0,256})}}", "a", "", false),
    ("CHECK: {{[[:word:]]}}", "a", "", false),
    ("CHECK: {{[a-c-e]}}", "a", "", false),
    ("CHECK: {{[+--]}}{{[a&&b]}}{{[-x]}}", ",&-", "", true),
    ("CHECK: a\nCHECK-SAME: b", "a\rb", "", false),
    ("CHECK: a\rCHECK: z", "a", "", false),
    ("CHECK: a", "a", "--check-prefixes=CHECK,CHECK --allow-unused-prefixes", false),
    ("CHECK: a", "a", "--check-prefixes=CHECK,RUN --allow-unused-prefixes", false),
    ("CHECK: a", "a", "--check-prefixes=CHECK,a.b --allow-unused-prefixes", false),
    ("CHECK: a", "a", "-D1=x", false),
    ("no directive", "a", "--implicit-check-not=z", true),
    ("no directive", "a", "--implicit-check-not=z --check-prefix=CHECK", false),
    ("no directive", "a", "", false),
    ("CHECK:", "a", "", false),
    ("CHECK-NOT: a", "", "", false),
    ("CHECK-NOT: a", "", "--allow-empty", true),
];

#[test]
fn each_directive_has_the_expected_result() {
    let has_llvm = has_tools(&[Tool::FileCheck]);
    for &(checks, input, flags, is_match) in CASES {
        assert_eq!(run_builtin(checks, input, flags).is_ok(), is_match, "{checks:?} on {input:?}");
        assert!(!has_llvm || is_accepted_by_llvm(checks, input, flags) == is_match, "LLVM, {checks:?} on {input:?}");
    }
}

#[test]
fn random_checks_agree_with_llvm() {
    if !has_tools(&[Tool::FileCheck]) {
        return;
    }
    let results = (0..300u64).into_par_iter().map(|seed| {
        let mut rng = Rng::new(seed);
        let input: String = (0..24).map(|_| *rng.choose(&["a", "b", "c", "ab", " ", "\n", "\n"])).collect();
        let mut checks = String::from("CHECK: [[V:[ab]]]\n");
        for _ in 0..rng.random_range(1..5) {
            let suffix =
                *rng.choose(&["", "", "-NEXT", "-SAME", "-NOT", "-DAG", "-DAG", "-LABEL", "-COUNT-2", "-EMPTY"]);
            let pattern =
                *rng.choose(&["a", "b", "c", "ab", "{{a|c}}", "{{^}}b", "a{{.*}}b", "[[V]]", "c{{$}}", "{{a|ab}}"]);
            checks += &format!("CHECK{suffix}: {}\n", if suffix == "-EMPTY" { "" } else { pattern });
        }
        let flags = *rng.choose(&["", "", "", "--implicit-check-not=cc"]);
        let is_match = run_builtin(&checks, &input, flags).is_ok();
        assert_eq!(is_match, is_accepted_by_llvm(&checks, &input, flags), "{flags}\n{checks}on {input:?}");
        is_match
    });
    assert!((50..250).contains(&results.filter(|&passed| passed).count()));
}

#[test]
fn wildcards_on_a_long_line_do_not_backtrack() {
    assert_eq!(run_builtin("CHECK: {{.*}}a{{.*}}b{{.*}}c{{.*}}", &"abc".repeat(5000), ""), Ok(()));
}

#[test]
fn implicit_pattern_is_trimmed() {
    let options = FileCheckOptions::parse(&["checks".into(), "--implicit-check-not=warning ".into()]).unwrap();
    assert!(check_input("CHECK: result", "result warning\n", &options).unwrap_err().message.contains("matches"));
}

#[test]
fn unsupported_features_are_errors() {
    for (checks, flags, expected_message) in [
        ("CHECK: a\nCHECK-NXT: b", "", "`CHECK-NXT` is not"),
        ("CHECK: [[#N:]]", "", "numeric"),
        ("CHECK: {{\\d}}", "", "POSIX"),
        ("CHECK: a", "--ignore-case", "not supported"),
    ] {
        assert!(run_builtin(checks, "a d 1", flags).unwrap_err().contains(expected_message), "{checks}");
    }
    assert_eq!(run_builtin("RUN: FileCheck --check-prefix=CHECK-A64\nCHECK: a\nCHECK-A64-NEXT: z", "a", ""), Ok(()));
}
