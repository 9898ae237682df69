//! `pmir run`: arguments, exit status, crashes, `--call` and C++ inputs.

use std::collections::BTreeSet;
use std::fs;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::common::{ECHO, ENGINES, RunCommand, Scratch, Tool, has_tools};

#[test]
fn run_passes_arguments_and_the_exit_status() {
    let scratch = Scratch::default();
    scratch.write("echo.pmir", ECHO);
    for engine in ENGINES {
        let output =
            scratch.pmir("run").args(["echo.pmir", "--engine", engine, "--", "-x", "a b"]).capture_output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"a b\n"[..]), "{engine}");
    }
}

#[test]
fn trap_flushes_output_and_reports_its_location() {
    let scratch = Scratch::default();
    scratch.write("t.pmir", "fn @puts(*const char) -> i32\nfn @main() -> i32 {\n  call @puts(\"before\")\n  trap\n}");
    for engine in ["jit", "interp"] {
        let output = scratch.pmir("run").args(["t.pmir", "--engine", engine]).capture_output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(134), &b"before\n"[..]), "{engine}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("t.pmir:4:3"), "{engine}");
    }
}

#[test]
fn an_uncaught_exception_terminates_as_in_cxx() {
    let scratch = Scratch::default();
    scratch.write("t.pmir", "fn @main() -> i32 { throw i32(1) }");
    let output = scratch.pmir("run").arg("t.pmir").capture_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("after throwing an instance of 'int'"), "{output:?}");
    assert!(output.status.signal() == Some(6) || output.status.code() == Some(134));
}

#[test]
fn crash_flushes_output() {
    let scratch = Scratch::default();
    let declarations = "fn @puts(*const char) -> i32\nfn @abort()\nfn @forever() { call @forever(); return }";
    for (statement, signal) in [("call @abort()", libc::SIGABRT), ("call @forever()", libc::SIGSEGV)] {
        let main = format!("fn @main() -> i32 {{ call @puts(\"before\"); {statement}; return 0 }}");
        scratch.write("t.pmir", format!("{declarations}\n{main}"));
        let output = scratch.pmir("run").args(["-O0", "t.pmir"]).capture_output().unwrap();
        assert_eq!((output.status.signal(), &output.stdout[..]), (Some(signal), &b"before\n"[..]), "{statement}");
    }
}

#[test]
fn call_prints_each_result_type() {
    let scratch = Scratch::default();
    let identity = |ty: &str| format!("fn @\"{ty}\"(%x: {ty}) -> {ty} {{ return %x }}\n");
    let cases = [
        ("i8", "-128"),
        ("u32", "4294967295"),
        ("u64", "18446744073709551615"),
        ("bool", "true"),
        ("f32", "0.1"),
        ("f64", "0.30000000000000004"),
        ("*const char", r#""100%\n\"\\\xff""#),
        ("*const char", "null"),
        ("*void", "null"),
    ];
    scratch.write("t.pmir", BTreeSet::from(cases.map(|(ty, _)| identity(ty))).into_iter().collect::<String>() + ECHO);
    let calls = cases.map(|(ty, value)| format!("--call=@\"{ty}\"({value})"));
    for engine in ENGINES {
        let printed = scratch.pmir("run").args(["t.pmir", "--engine", engine]).args(&calls).assert_success();
        assert_eq!(printed, cases.map(|(_, value)| format!("{value}\n")).concat(), "{engine}");
    }
    assert!(scratch.pmir("run").args(["t.pmir", "--call", "@i8(300)"]).assert_exit_code(1).contains("call @i8(300)"));
}

#[test]
fn call_does_not_inline_its_callee() {
    let scratch = Scratch::default();
    scratch.write("t.pmir", "#[internal] fn @square(%x: i32) -> i32 { return (mul %x, %x) }");
    let arguments = ["t.pmir", "-S", "--whole-program", "--target=x86_64", "-o-", "--call=@square(111)"];
    let listing = scratch.pmir("build").args(arguments).assert_success();
    assert!(listing.contains("call square") && listing.contains("imul"), "{listing}");
}

#[test]
fn files_and_standard_input_form_one_module() {
    let scratch = Scratch::default();
    let class = "class P { x: i32 }\n";
    scratch.write("get.pmir", format!("{class}fn @get(%p: *P) -> i32 {{ return (load (field %p, P::x)) }}"));
    let main = "fn @main() -> i32 { %p = alloca P; store (field %p, P::x), 7; return (call @get(%p)) }";
    let main = File::open(scratch.write("main.txt", format!("{class}{main}"))).unwrap();
    scratch.pmir("run").args(["get.pmir", "-"]).stdin(main).assert_exit_code(7);
}

#[test]
fn cxx_inputs_call_and_are_called() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write(
        "main.pmir",
        "fn @answer() -> i32\nfn half() -> i32 { return 21 }\nfn @main() -> i32 { return (call @answer()) }",
    );
    scratch.write("plain.cpp", "extern \"C\" int answer() { return __cplusplus > 201703 ? ANSWER : 0; }");
    scratch.write("back.cpp", "int half();\nextern \"C\" int answer() { return 2 * half(); }");
    for engine in ENGINES {
        scratch
            .pmir("run")
            .args(["main.pmir", "plain.cpp", "-DANSWER=42", "-std=c++20", "--engine", engine])
            .assert_exit_code(42);
    }
    scratch.pmir("run").args(["main.pmir", "back.cpp"]).assert_exit_code(42);
    assert!(
        scratch
            .pmir("run")
            .args(["main.pmir", "back.cpp", "--engine=interp"])
            .assert_exit_code(1)
            .contains("`_Z4halfv`")
    );

    scratch.write("answer.pmir", "fn @answer() -> i32 { return 40 }");
    fs::create_dir(scratch.path("lib")).unwrap();
    scratch.pmir("build").args(["-shared", "answer.pmir", "-o", "lib/libanswer.so"]).assert_success();
    scratch.pmir("build").args(["-c", "-fPIC", "-O", "answer.pmir"]).assert_success();
    Command::new("ar").current_dir(scratch.dir()).args(["rc", "answer.a", "answer.o"]).assert_success();
    for inputs in ["-Llib -lanswer -lm", "lib/libanswer.so", "answer.o", "answer.a"] {
        scratch.pmir("run").arg("main.pmir").args(inputs.split(' ')).assert_exit_code(40);
    }
}

#[test]
fn whole_program_is_assumed_only_without_other_inputs() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = Scratch::default();
    let main = "class B { virtual fn f() -> i32 }
        fn B::f() -> i32 { return 1 }
        global @chosen: *B = null
        fn @main() -> i32 {
          %b = load @chosen
          return (vcall B::f((select (eq %b, null), (new B()), %b)))
        }";
    scratch.write("main.pmir", main);
    let subclass = "struct B { virtual int f(); };\nstruct D : B { int f() { return 2; } } d;
        extern \"C\" B *chosen;\nB *set = chosen = &d;";
    scratch.write("subclass.cpp", subclass);
    scratch.pmir("run").arg("main.pmir").assert_exit_code(1);
    scratch.pmir("build").args(["main.pmir", "subclass.cpp"]).assert_success();
    Command::new(scratch.path("a.out")).assert_exit_code(2);
}
