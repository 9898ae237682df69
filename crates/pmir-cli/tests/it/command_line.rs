//! What all subcommands share: errors, colour, help and reports.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::common::{RunCommand, Scratch, generate_functions, pmir};

#[test]
fn invalid_input_exits_with_1_and_usage_errors_with_2() {
    let scratch = Scratch::default();
    scratch.write("lib.pmir", generate_functions(1));
    scratch.write("latin1.pmir", b"\n// caf\xe9\n");
    scratch.write("odd.pmir", "fn @main(%x: f64) { return }");
    scratch.write("huge.pmir", "class C { a: [100000000000000000 x i64] }");
    for (arguments, status, expected_message) in [
        ("check missing.pmir", 1, "cannot read missing.pmir"),
        ("check .", 1, "cannot read ."),
        ("check latin1.pmir", 1, "latin1.pmir:2:7"),
        ("check huge.pmir", 1, "huge.pmir:1:"),
        ("check a.o", 1, "a.o is not pmir text"),
        ("check a.h", 1, "`pmir import`"),
        ("run lib.pmir", 1, "no `@main`"),
        ("run odd.pmir", 1, "odd.pmir:1:4"),
        ("run odd.pmir -lm", 1, "odd.pmir:1:4"),
        ("lib.pmir -O2", 2, "`pmir run lib.pmir`"),
        ("build -c lib.pmir -o lib.pmir", 1, "also an input"),
        ("build -c lib.pmir -o no/such.o", 1, "cannot write no/such.o"),
        ("build --shared lib.pmir --linker no-such-driver", 1, "cannot run `no-such-driver`"),
        ("test nowhere", 1, "cannot read nowhere"),
        ("build -c lib.pmir a.cpp", 2, "do not link"),
        ("build -c -S lib.pmir", 2, "cannot be used with"),
        ("build -O9 lib.pmir", 2, "-O0 and -O2"),
        ("build --target riscv64-linux-gnu lib.pmir", 2, "unsupported target"),
        ("opt --passes nonsense lib.pmir", 2, "there is no pass"),
        ("check -j0 lib.pmir", 2, "--jobs"),
    ] {
        let (subcommand, remaining) = arguments.split_once(' ').unwrap();
        let message = scratch.pmir(subcommand).args(remaining.split(' ')).assert_exit_code(status);
        assert!(message.starts_with("error: ") && message.contains(expected_message), "{arguments}:\n{message}");
    }
}

#[test]
fn closed_pipe_terminates_silently() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut child = pmir("opt").arg("-").stdin(Stdio::piped()).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(generate_functions(2000).as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), &output.stderr[..]), (Some(libc::SIGPIPE), &b""[..]));
}

#[test]
fn colour_is_off_in_pipes_and_under_no_color() {
    let is_coloured = |flags: &[&str], variables: &[&str]| {
        let mut command = pmir("check");
        command.arg("missing.pmir").args(flags).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        command.envs(variables.iter().map(|name| (name, "1"))).assert_exit_code(1).contains('\x1b')
    };
    assert!(!is_coloured(&[], &[]));
    assert!(is_coloured(&[], &["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&[], &["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(is_coloured(&["--color=always"], &["NO_COLOR"]));
}

#[test]
fn every_command_has_examples_a_man_page_and_completions() {
    let scratch = Scratch::default();
    scratch.pmir("man").arg("pages").assert_success();
    let (help, completions) = (pmir("--help").assert_success(), pmir("completions").arg("bash").assert_success());
    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").collect();
    assert!(names.contains(&"build"));
    for name in names {
        assert!(pmir(name).arg("--help").assert_success().contains(&format!("  pmir {name} ")), "{name}");
        assert!(scratch.read(&format!("pages/pmir-{name}.1")).contains(".SH SYNOPSIS"));
        assert!(completions.contains(&format!("pmir,{name})")));
    }
}

#[test]
fn the_reports_show_times_and_changes() {
    let scratch = Scratch::default();
    scratch.write("t.pmir", "fn @same() -> i32 { return 1 }\nfn @three() -> i32 { return (add 1, 2) }");
    let get_report = |flag: &str| scratch.pmir("build").args(["-c", "-O0", "t.pmir", flag]).assert_exit_code(0);
    let times = get_report("--time-passes");
    assert!(["parse", "verify", "fold", "generate code", "total"].iter().all(|stage| times.contains(stage)), "{times}");
    assert_eq!(get_report("--print-changed"), "// fold changed @three\nfn @three() -> i32 {\n  return 3\n}\n\n");
    assert!(get_report("--print-after=expand").starts_with("// after expand\nfn @same"));
}

#[test]
fn opt_shared_keeps_calls_of_interposable_functions() {
    let scratch = Scratch::default();
    scratch.write("t.pmir", "fn @one() -> i32 { return 1 }\nfn @forward() -> i32 { return (call @one()) }");
    let has_call =
        |flags: &[&str]| scratch.pmir("opt").args(["-O2", "t.pmir"]).args(flags).assert_success().contains("call @one");
    assert!(has_call(&["--shared"]) && !has_call(&[]));
}
