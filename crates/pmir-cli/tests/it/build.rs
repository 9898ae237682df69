//! `pmir build` is deterministic, and never leaves a partial output.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::common::{ECHO, RunCommand, Scratch, generate_functions, pmir};

#[test]
fn object_is_independent_of_thread_count() {
    let build = |threads| {
        let mut command = pmir("build");
        command.args(["-c", "-g", "-O0", "-j", threads, "-o", "-", "ir-tests/programs/abi/diamond.pmir"]);
        command.output().unwrap().stdout
    };
    let first = build("1");
    assert!(first.starts_with(b"\x7fELF"));
    assert!(["2", "5", "8"].into_iter().all(|threads| build(threads) == first));
}

#[test]
fn failed_build_preserves_the_previous_output() {
    let scratch = Scratch::default();
    scratch.write("out", "older");
    scratch.write("invalid.pmir", "fn @main() -> i32 { return %nothing }");
    scratch.write("unlinkable.pmir", "fn @missing() -> i32\nfn @main() -> i32 { return (call @missing()) }");
    for input in ["invalid.pmir", "unlinkable.pmir"] {
        scratch.pmir("build").args([input, "-o", "out"]).assert_exit_code(1);
        assert_eq!(scratch.read("out"), "older");
    }
    assert_eq!(fs::read_dir(scratch.dir()).unwrap().count(), 3);
}

#[test]
fn interrupted_build_preserves_the_previous_output() {
    let scratch = Scratch::default();
    scratch.write("out", "older");
    scratch.write("big.pmir", generate_functions(100) + ECHO);
    // The file-size limit kills pmir in the middle of writing its object.
    let mut limited = Command::new("sh");
    limited
        .current_dir(scratch.dir())
        .args(["-c", "ulimit -c 0; ulimit -f 2; exec \"$0\" build -c -O0 big.pmir -o out"]);
    assert_eq!(limited.arg(pmir("build").get_program()).status().unwrap().signal(), Some(libc::SIGXFSZ));
    assert_eq!(scratch.read("out"), "older");

    // This linker writes half a program, and then its parent, pmir, is interrupted.
    let linker = scratch.path("linker");
    let script = "#!/bin/sh\nwhile [ \"$1\" != -o ]; do shift; done\necho half > \"$2\"\nkill -KILL $PPID\n";
    Command::new("install").arg(scratch.write("linker.txt", script)).arg(&linker).assert_success();
    let mut build = scratch.pmir("build");
    build.args(["big.pmir", "-O0", "-o", "out", "--linker"]).arg(linker).env("TMPDIR", scratch.dir());
    assert_eq!(build.status().unwrap().signal(), Some(libc::SIGKILL));
    assert_eq!(scratch.read("out"), "older");
}
