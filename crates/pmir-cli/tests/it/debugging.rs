//! Generated code under gdb and perf.

use std::process::Stdio;

use crate::common::{RunCommand, Scratch, Tool, has_tools, pmir, repository_root};

const DEBUG_PROGRAM: &str = r#"fn @cxx_apply(*fn(i32) -> i32, i32) -> i32
class geo::Box { static fn twice(i32) -> i32 }
fn geo::Box::twice(%n: i32) -> i32 {
  %sum = add %n, %n
  return (call @from_front_end(%sum))
}
fn @from_front_end(%n: i32) -> i32 {
  %less = sub %n, 42 at "front.cc":17:3
  return %less
}
fn @main() -> i32 {
  return (call @cxx_apply(geo::Box::twice, 21))
}
"#;

/// Runs `program` under gdb to a `.pmir` line and then to an `at` location, and checks both backtraces.
fn check_backtraces(scratch: &Scratch, program: &[&str]) {
    let mut gdb = Tool::Gdb.create_command();
    gdb.current_dir(scratch.dir()).args(["-batch", "-nx", "-iex", "set debuginfod enabled off"]);
    let script = ["set breakpoint pending on", "break in.pmir:4", "break front.cc:17", "run", "bt", "continue", "bt"];
    let output = gdb.args(script.iter().flat_map(|line| ["-ex", line])).arg("--args").args(program).assert_success();
    let mut frames = output.lines().filter(|line| line.starts_with('#'));
    for (name, location) in [
        ("geo::Box::twice", "in.pmir:4"),
        ("cxx_apply", "apply.cpp:1"),
        ("main", "in.pmir:12"),
        ("from_front_end", "front.cc:17"),
        ("geo::Box::twice", "in.pmir:5"),
        ("cxx_apply", "apply.cpp:1"),
    ] {
        assert!(
            frames.any(|frame| frame.contains(name) && frame.ends_with(location)),
            "{name} at {location}:\n{output}"
        );
    }
}

#[test]
fn gdb_breaks_on_lines_and_unwinds_through_cxx_frames() {
    if !has_tools(&[Tool::Gxx, Tool::Gdb]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("in.pmir", DEBUG_PROGRAM);
    scratch.write("apply.cpp", "extern \"C\" int cxx_apply(int (*f)(int), int n) { return f(n); }\n");
    Tool::Gxx.create_command().current_dir(scratch.dir()).args(["-g", "-fPIC", "-c", "apply.cpp"]).assert_success();
    scratch.pmir("build").args(["-g", "-O0", "in.pmir", "apply.o", "-o", "a.out"]).assert_success();
    check_backtraces(&scratch, &["./a.out"]);

    Tool::Gxx
        .create_command()
        .current_dir(scratch.dir())
        .args(["-shared", "apply.o", "-o", "libapply.so"])
        .assert_success();
    let jit = [env!("CARGO_BIN_EXE_pmir"), "run", "--engine", "jit", "-g", "-O0", "in.pmir", "-L.", "-lapply"];
    check_backtraces(&scratch, &jit);
}

#[test]
fn perf_map_lists_jit_functions() {
    let program = repository_root().join("ir-tests/programs/core/two_bases.pmir");
    let mut child = pmir("run").arg("--perf-map").arg(program).stdout(Stdio::null()).spawn().unwrap();
    assert!(child.wait().unwrap().success());
    let path = format!("/tmp/perf-{}.map", child.id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let main = map.lines().find_map(|line| line.strip_suffix(" main")).unwrap();
    assert!(main.split(' ').all(|number| u64::from_str_radix(number, 16).unwrap() > 0), "{map}");
}
