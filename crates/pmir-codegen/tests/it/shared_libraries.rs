//! Exceptions, thread-locals and inline definitions in shared libraries and across objects.

use std::process::Command;

use pmir::{Options, Target};
use pmir_test_support::{RunCommand, ScratchDir, Tool, has_tools};

use crate::common::emit_object;

const THROWER: &str = r#"
class Error { code: i32; virtual dtor { return } }
#[thread_local] global @calls: i32 = 0
#[inline] global @shared: i32 = 0
#[inline, noinline] fn @bump() { store @shared, (add (load @shared), 1); return }
fn @fail(%code: i32) { store @calls, (add (load @calls), 1); call @bump(); throw i32(%code) }
fn @recover(%thrower: *fn()) -> i32 {
  call %thrower() unwind pad
  return 0
pad(%e: exn):
  catch %e [Error: caught] else pass
caught:
  %code = load (field (begin_catch %e : *Error), Error::code)
  end_catch
  return %code
pass:
  resume %e
}
"#;

const CATCHER: &str = r#"
#include <cstdio>
struct Error { int code = 5; virtual ~Error() {} };
extern "C" {
void fail(int);
int recover(void (*)());
extern thread_local int calls;
inline int shared = 0;
}
int main() {
  try { fail(3); } catch (int code) { printf("%d %d %d %d\n", code, calls, shared, recover([] { throw Error(); })); }
}
"#;

fn create_gxx_command(target: Target, scratch: &ScratchDir) -> Command {
    let mut command = Command::new(format!("{target}-g++"));
    command.current_dir(scratch.dir()).args(["-std=c++17", "-Wl,-z,text,--fatal-warnings"]);
    command
}

fn run_executable(target: Target, scratch: &ScratchDir) -> String {
    let mut command = Command::new(scratch.path("a.out"));
    if target != Target::host() {
        command = Tool::Qemu.create_command();
        command.args(["-L", &format!("/usr/{target}")]).arg(scratch.path("a.out"));
    }
    command.assert_success()
}

#[test]
fn a_shared_library_throws_catches_and_shares_its_inline_data() {
    if !has_tools(&[Tool::Gxx, Tool::Aarch64Gxx, Tool::Qemu, Tool::Readelf]) {
        return;
    }
    for target in Target::ALL {
        let scratch = ScratchDir::default();
        scratch.write("main.cpp", CATCHER);
        scratch.write("thrower.o", emit_object(THROWER, &Options { target, debug_info: true, ..Options::default() }));
        create_gxx_command(target, &scratch).args(["-shared", "thrower.o", "-o", "libthrower.so"]).assert_success();
        create_gxx_command(target, &scratch)
            .args(["main.cpp", "-L.", "-lthrower", "-Wl,-rpath,$ORIGIN"])
            .assert_success();
        assert_eq!(run_executable(target, &scratch), "3 1 1 5\n");

        let elf = Tool::Readelf.create_command().arg("-Wld").arg(scratch.path("libthrower.so")).assert_success();
        let stack = elf.lines().find(|line| line.contains("GNU_STACK")).unwrap();
        assert!(stack.contains(" RW ") && !elf.contains("TEXTREL"), "{elf}");
    }
}

#[test]
fn linkers_keep_one_copy_of_an_inline_function_with_its_tables() {
    if !has_tools(&[Tool::Gxx, Tool::Lld, Tool::Readelf]) {
        return;
    }
    let (scratch, host) = (ScratchDir::default(), Target::host());
    let inline = THROWER.replace("fn @fail", "#[inline] fn @fail").replace("fn @recover", "#[inline] fn @recover");
    let inline = inline.replace("#[thread_local]", "#[thread_local, inline]");
    for name in ["one", "two"] {
        let keep =
            format!("global @{name}_fail: *fn(i32) = @fail\nglobal @{name}_recover: *fn(*fn()) -> i32 = @recover");
        let object = emit_object(&format!("{inline}{keep}"), &Options { debug_info: true, ..Options::default() });
        scratch.write(&format!("{name}.o"), object);
    }
    let groups = Tool::Readelf.create_command().arg("-Wg").arg(scratch.path("one.o")).assert_success();
    for symbol in ["[bump]", "[shared]", "[calls]", "[_ZTI5Error]"] {
        assert!(groups.contains(symbol), "{symbol}: {groups}");
    }
    scratch.write("main.cpp", CATCHER);
    create_gxx_command(host, &scratch).args(["-c", "main.cpp"]).assert_success();
    for linker in ["-fuse-ld=bfd", "-B/usr/lib/llvm-22/bin -fuse-ld=lld"] {
        create_gxx_command(host, &scratch)
            .args(linker.split(' '))
            .args(["main.o", "one.o", "two.o", "-Wl,--gc-sections"])
            .assert_success();
        assert_eq!(run_executable(host, &scratch), "3 1 1 5\n");
    }
}
