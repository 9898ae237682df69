//! An executable's definitions replace the exported ones of a shared library, also for that library's own code.

use pmir_test_support::ToolchainTarget;

use crate::common::{RunCommand, Scratch, Tool, has_tools};

const LIBRARY: &str = r#"
fn @printf(*const char, ...) -> i32
global @event_count: i32 = 0
constant @scale: i32 = 1
fn @get_limit() -> i32 { return 1 }
#[noinline] fn @notify_event() { return }
#[noinline] fn @check_state() { return }
#[final] class Shape { virtual fn get_sides() -> i32 }
fn Shape::get_sides() -> i32 { return 3 }

fn @read_limit() -> i32 { return (mul (call @get_limit()), (load @scale)) }
fn @count_events() -> i32 { store @event_count, 0; call @notify_event(); return (load @event_count) }
fn @count_sides() -> i32 { return (vcall Shape::get_sides((construct Shape((alloca Shape))))) }
fn @run_check() {
  call @check_state() unwind landing_pad
  return
landing_pad(%e: exn):
  call @printf("cleanup ")
  resume %e
}

#[inline] fn @get_inline() -> i32 { return 10 }
#[internal] fn @get_internal() -> i32 { return 20 }
fn @sum_inlined() -> i32 { return (add (call @get_inline()), (call @get_internal())) }
"#;

const EXECUTABLE: &str = r#"
struct Shape final { virtual int get_sides(); };
int Shape::get_sides() { return 4; }
extern "C" {
extern int event_count;
extern const int scale = 10;
int printf(const char*, ...), read_limit(), count_events(), count_sides(), sum_inlined();
void run_check();
int get_limit() { return 2; }
void notify_event() { ++event_count; }
void check_state() { throw 1; }
}
int main() {
  printf("%d %d %d %d ", read_limit(), count_events(), count_sides(), sum_inlined());
  try { run_check(); } catch (int) { printf("caught\n"); }
}
"#;

#[test]
fn exported_definitions_are_interposable() {
    if !has_tools(&[Tool::Gxx, Tool::Aarch64Gxx, Tool::Qemu, Tool::Readelf]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("library.pmir", LIBRARY);
    scratch.write("main.cpp", EXECUTABLE);
    for target in ToolchainTarget::ALL {
        let flags = ["-O2", "--shared", "library.pmir", "-o", "library.so", "--target", target.triple()];
        scratch.pmir("build").args(flags).assert_success();
        target.create_gxx_command().current_dir(scratch.dir()).args(["main.cpp", "./library.so"]).assert_success();
        let output = target.create_run_command(&scratch.path("a.out")).current_dir(scratch.dir()).assert_success();
        assert_eq!(output, "20 1 4 30 cleanup caught\n", "{target:?}");

        let symbols =
            Tool::Readelf.create_command().args(["--wide", "--syms"]).arg(scratch.path("library.so")).assert_success();
        assert!(!symbols.contains("get_inline") && !symbols.contains("get_internal"), "not inlined:\n{symbols}");
    }
}
