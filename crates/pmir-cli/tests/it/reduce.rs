//! Tests `pmir reduce` with shell commands as interestingness tests.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::common::{RunCommand, Scratch, binary, repository_root};

const SMALL_MODULE: &str = "fn @f(%x: i32) -> i32 { return (mul (add %x, 1), %x) }\nfn @g() { return }\n";

#[test]
fn in_place_reduction_keeps_backups_and_permissions() {
    let scratch = Scratch::default();
    let original =
        fs::read_to_string(repository_root().join("ir-tests/programs/pitfalls/throwing_constructor_undoes_steps.pmir"))
            .unwrap();
    scratch.write("bug.pmir", &original);
    scratch.pmir("reduce").args(["bug.pmir", "--", "grep", "-q", "begin_catch"]).assert_success();
    let reduced = scratch.read("bug.pmir");
    assert!(reduced.contains("begin_catch") && !reduced.contains("ctor") && reduced.lines().count() <= 12, "{reduced}");
    assert_eq!(scratch.read("bug.pmir.orig"), original);
    scratch.pmir("check").arg("bug.pmir").assert_success();

    scratch.write("bug.pmir", SMALL_MODULE);
    fs::set_permissions(scratch.path("bug.pmir"), fs::Permissions::from_mode(0o600)).unwrap();
    scratch.pmir("reduce").args(["bug.pmir", "-o", "bug.pmir", "--", "grep", "-q", "mul"]).assert_success();
    assert_eq!(fs::metadata(scratch.path("bug.pmir")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!([scratch.read("bug.pmir.orig"), scratch.read("bug.pmir.orig.1")], [&original, SMALL_MODULE]);
}

#[test]
fn removes_calls_blocks_and_classes_while_the_program_traps() {
    let scratch = Scratch::default();
    let program = "
        class Base { unused: i64; virtual fn other() { return } }
        class Ratio : Base { fn of(%a: i32, %b: i32) -> i32 { store @steps, (div %a, %b); return 1 } }
        global @steps: i32 = 3
        fn @main() -> i32 {
          %ratio = new Ratio()
          jump loop((load @steps), 0)
        loop(%i: i32, %sum: i32):
          %next = add %sum, (call Ratio::of(%ratio, 6, %i))
          branch (lt %i, 0), done, loop((sub %i, 1), %next)
        done:
          return %next
        }";
    scratch.write("bug.pmir", program);
    let traps = r#""$0" run --engine interp {} 2>&1 | grep -q 'division by zero'"#;
    let mut reduce = scratch.pmir("reduce");
    let reduced = reduce
        .args(["bug.pmir", "-o", "-", "--timeout", "2", "--", "sh", "-c", traps])
        .arg(binary().0)
        .assert_success();
    assert!(!reduced.contains("class") && reduced.contains("div") && reduced.lines().count() <= 8, "{reduced}");
    assert_eq!(scratch.read("bug.pmir"), program);
}

#[test]
fn propagates_values_through_loops_throws_constructors_and_tables() {
    let scratch = Scratch::default();
    let program = r#"
        fn @printf(*const char, ...) -> i32
        class Row { factor: i32 }
        class Base { n: i32; ctor() { store (field %this, Base::n), 1001; return } }
        class Derived : Base {}
        constant @rows: [1 x Row] = [{7}]
        fn @product() -> i32 {
          %base = upcast (new Derived()) : *Base
          jump machine(0, 0)
        machine(%state: i32, %result: i32):
          switch %state [0: first, 1: second] else done
        first:
          jump machine(1, 0)
        second:
          throw i32(0) unwind pad
        pad(%e: exn):
          jump machine(2, (mul (load (field %base, Base::n)), (load (field (element @rows, 0), Row::factor))))
        done:
          return %result
        }
        fn @main() -> i32 { call @printf("%s %d\n", "product", (call (const @product)())); return 0 }"#;
    scratch.write("bug.pmir", program);
    let prints = r#""$0" run --engine interp {} | grep -q 7007"#;
    let mut reduce = scratch.pmir("reduce");
    let reduced = reduce
        .args(["bug.pmir", "-o", "-", "--timeout", "1", "--", "sh", "-c", prints])
        .arg(binary().0)
        .assert_success();
    assert!(reduced.contains("mul 1001, 7") && reduced.lines().count() <= 7, "{reduced}");
}

#[test]
fn candidate_that_times_out_is_not_interesting() {
    let scratch = Scratch::default();
    scratch.write("a b.pmir", "fn @f()\nfn @g()\n");
    let script = r#"grep -q @f "$0" || exit 1; grep -q @g "$0" || sleep 600"#;
    let reduced = scratch
        .pmir("reduce")
        .args(["a b.pmir", "-o-", "--timeout=1", "--", "sh", "-c", script, "a b.pmir"])
        .assert_success();
    assert_eq!(reduced, "fn @f()\nfn @g()\n");
}

#[test]
fn unusable_interestingness_test_is_rejected() {
    let scratch = Scratch::default();
    scratch.write("bug.pmir", format!("// comment\n{SMALL_MODULE}"));
    let get_error =
        |command: &[&str]| scratch.pmir("reduce").args(["bug.pmir", "--"]).args(command).assert_exit_code(1);
    assert!(get_error(&["false"]).contains("must succeed on the file as it is"));
    assert!(get_error(&["./missing.sh"]).contains("./missing.sh"));
    assert!(get_error(&["true"]).contains("even on an empty file"));
    assert!(get_error(&["grep", "comment"]).contains("must not depend on comments"));
    assert!(scratch.read("bug.pmir").ends_with(SMALL_MODULE) && !scratch.path("bug.pmir.orig").exists());
}
