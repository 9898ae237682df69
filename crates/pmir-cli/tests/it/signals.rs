//! No temporary file and no child process outlives the command.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::common::{RunCommand, Scratch, Tool, has_tools};

const PROGRAM: &str = "// RUN: %S/slow_command.sh\nfn @main() -> i32 { return 0 }\n";

/// A script that creates a temporary file, and waits for a child that ignores signals and writes its process ID to
/// `started`.
const SLOW_COMMAND: &str = r#"#!/bin/sh
mktemp
sh -c 'trap "" INT TERM HUP QUIT; echo $$ > "$0"; exec sleep 100' "$(dirname "$0")/started" &
wait
"#;

fn create_scratch() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("main.pmir", PROGRAM);
    scratch.write("library.cpp", "");
    fs::set_permissions(scratch.write("slow_command.sh", SLOW_COMMAND), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(scratch.path("temporary")).unwrap();
    scratch
}

/// Creates the command `pmir ARGUMENTS`, with default signal dispositions and a private `TMPDIR`.
fn create_command(scratch: &Scratch, arguments: &str) -> Command {
    let mut command = scratch.shell(&format!("ulimit -c 0; umask 022; exec env --default-signal $PMIR {arguments}"));
    command.env("TMPDIR", scratch.path("temporary"));
    command
}

fn list_temporary_files(scratch: &Scratch) -> Vec<fs::DirEntry> {
    fs::read_dir(scratch.path("temporary")).unwrap().map(Result::unwrap).collect()
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timeout");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn wait_until_descendant_exits(scratch: &Scratch) {
    let status_path = format!("/proc/{}/status", scratch.read("started").trim());
    wait_until(|| !fs::read_to_string(&status_path).is_ok_and(|status| !status.contains("State:\tZ")));
}

#[test]
fn a_signal_removes_temporary_files_and_terminates_descendants() {
    for (arguments, signal) in [
        ("build main.pmir --linker ./slow_command.sh", libc::SIGINT),
        ("run main.pmir --engine linked --linker ./slow_command.sh", libc::SIGTERM),
        ("run main.pmir library.cpp --linker ./slow_command.sh", libc::SIGHUP),
        ("test main.pmir", libc::SIGQUIT),
        ("reduce main.pmir -- ./slow_command.sh", libc::SIGXFSZ),
    ] {
        let scratch = create_scratch();
        let mut child = create_command(&scratch, arguments).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| fs::metadata(scratch.path("started")).is_ok_and(|file| file.len() > 0));
        let directories = list_temporary_files(&scratch);
        assert!(!directories.is_empty(), "{arguments}");
        for directory in directories {
            assert_eq!(directory.metadata().unwrap().permissions().mode() & 0o777, 0o700, "{arguments}");
        }
        scratch.shell(&format!("kill -{signal} {}", child.id())).assert_success();
        assert_eq!(child.wait().unwrap().signal(), Some(signal), "{arguments}");
        assert!(list_temporary_files(&scratch).is_empty(), "{arguments}");
        wait_until_descendant_exits(&scratch);
    }
}

#[test]
fn a_timeout_terminates_descendants() {
    let scratch = create_scratch();
    create_command(&scratch, "test main.pmir --timeout 3").assert_exit_code(1);
    assert!(list_temporary_files(&scratch).is_empty());
    wait_until_descendant_exits(&scratch);
}

#[test]
fn the_file_size_limit_leaves_no_partial_file() {
    let scratch = Scratch::default();
    scratch.write("main.pmir", PROGRAM);
    let script = "ulimit -c 0; ulimit -f 0; exec env --default-signal $PMIR build -c main.pmir";
    assert_eq!(scratch.shell(script).status().unwrap().signal(), Some(libc::SIGXFSZ));
    assert_eq!(fs::read_dir(scratch.dir()).unwrap().count(), 1);
}

#[test]
fn abnormal_termination_leaves_no_temporary_file() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = create_scratch();
    // Signal 15 terminates the program only if it has its default disposition.
    for (statement, code, signal) in [
        ("trap", Some(134), None),
        ("call @_exit(7); return", Some(7), None),
        ("call @raise(15); return", None, Some(15)),
    ] {
        let declarations = "fn @_exit(i32)\nfn @raise(i32) -> i32";
        scratch.write("main.pmir", format!("{declarations}\n#[startup] fn @start() {{ {statement} }}\n{PROGRAM}"));
        for engine in ["jit", "interp", "linked"] {
            let output = create_command(&scratch, &format!("run main.pmir library.cpp --engine {engine}"))
                .capture_output()
                .unwrap();
            assert_eq!(
                (output.status.code(), output.status.signal()),
                (code, signal),
                "{statement} on {engine}: {output:?}"
            );
            assert!(list_temporary_files(&scratch).is_empty(), "{statement} on {engine}");
        }
    }
}

#[test]
fn a_linked_program_flushes_its_output_after_a_trap_or_a_crash() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = create_scratch();
    let declarations = "fn @puts(*const char) -> i32\nfn @abort()\nfn @recurse() { call @recurse(); return }";
    for (statement, code, signal) in [
        ("trap", Some(134), None),
        ("return (div 1, (sub %argc, 1))", Some(134), None),
        ("call @abort(); return 0", None, Some(libc::SIGABRT)),
        ("call @recurse(); return 0", None, Some(libc::SIGSEGV)),
    ] {
        let main = format!("fn @main(%argc: i32, %argv: **char) -> i32 {{ call @puts(\"before\"); {statement} }}");
        scratch.write("main.pmir", format!("{declarations}\n{main}"));
        let output = create_command(&scratch, "run -O0 --engine linked main.pmir").capture_output().unwrap();
        let observed = (output.status.code(), output.status.signal(), &output.stdout[..]);
        assert_eq!(observed, (code, signal, &b"before\n"[..]), "{statement}");
    }
}
