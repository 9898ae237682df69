//! `pmir run` behaves like the executable that `pmir build` produces from the same inputs.
#![expect(unsafe_code, reason = "the tests call generated code or the C library")]

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Output};

use crate::common::{RunCommand, Scratch, Tool, has_tools};

const PRELUDE: &str = "fn @printf(*const char, ...) -> i32\n";

/// A program in `main.pmir`, with its other inputs.
struct Program {
    scratch: Scratch,
    inputs: Vec<String>,
    /// Runs in each child process before `exec`.
    prepare_child: fn(),
}

impl Program {
    /// Returns `None` if no C++ driver is installed.
    fn new(text: &str) -> Option<Self> {
        let scratch = Scratch::default();
        scratch.write("main.pmir", format!("{PRELUDE}{text}"));
        has_tools(&[Tool::Gxx]).then(|| Self { scratch, inputs: vec!["main.pmir".into()], prepare_child: || () })
    }

    fn add_source(mut self, name: &str, text: &str) -> Self {
        self.scratch.write(name, text);
        self.inputs.push(name.into());
        self
    }

    fn add_library(mut self, name: &str, text: &str) -> Self {
        let (source, library) = (self.scratch.write("library.cpp", text), self.scratch.path(name));
        Tool::Gxx.create_command().args(["-shared", "-fPIC", "-w", "-o"]).args([&library, &source]).assert_success();
        self.inputs.push(library.display().to_string());
        self
    }

    fn capture_output_of(&self, command: &mut Command) -> Output {
        let prepare_child = self.prepare_child;
        // SAFETY: the tests' functions only make system calls.
        unsafe {
            command.pre_exec(move || {
                prepare_child();
                Ok(())
            })
        };
        command.capture_output().unwrap()
    }

    fn run_with_flags(&self, flags: &[&str]) -> Output {
        self.capture_output_of(self.scratch.pmir("run").args(&self.inputs).args(flags))
    }

    /// Asserts that the executable prints `expected`, and that `pmir run` with each of `flag_sets` has the same output
    /// and status.
    #[track_caller]
    fn assert_agreement(&self, expected: &str, flag_sets: &[&[&str]]) {
        self.scratch.pmir("build").args(&self.inputs).args(["-o", "program"]).assert_success();
        let reference = self.capture_output_of(Command::new(self.scratch.path("program")).arg0("main.pmir"));
        assert_eq!(String::from_utf8_lossy(&reference.stdout), expected, "{reference:?}");
        for flags in flag_sets {
            let output = self.run_with_flags(flags);
            assert_eq!(
                (&output.stdout, &output.stderr),
                (&reference.stdout, &reference.stderr),
                "{flags:?} {output:?}"
            );
            assert_eq!(output.status.into_raw() & !0x80, reference.status.into_raw() & !0x80, "{flags:?}");
        }
    }

    #[track_caller]
    fn assert_jit_agrees(&self, expected: &str) {
        self.assert_agreement(expected, &[&["--engine", "jit", "-O0"], &["--engine", "jit", "-j2"]]);
    }

    /// Asserts that the default engine matches the executable, and that the JIT reports `message` without running
    /// anything.
    #[track_caller]
    fn assert_jit_rejects(&self, expected: &str, message: &str) {
        self.assert_agreement(expected, &[&[]]);
        let output = self.run_with_flags(&["--engine", "jit"]);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
    }
}

#[test]
fn libraries_precede_libc_in_link_order() {
    let text = r#"fn @rand() -> i32
        fn @main() -> i32 { call @printf("%d", (call @rand())); return 0 }"#;
    let Some(program) = Program::new(text) else { return };
    let program = program.add_library("libfirst.so", r#"extern "C" int rand() { return 4; }"#);
    program.add_library("libsecond.so", r#"extern "C" int rand() { return 5; }"#).assert_jit_agrees("4");
}

#[test]
fn library_that_interposes_libc_is_linked_and_initialised_once() {
    let text = r#"fn @roll() -> i32
        fn @main() -> i32 { call @printf("%d", (call @roll())); return 0 }"#;
    let library = r#"extern "C" { int printf(const char *, ...); int rand() { return 4; } int roll() { return rand(); } }
        static int started = printf("start ");"#;
    let Some(program) = Program::new(text) else { return };
    program.add_library("libdice.so", library).assert_jit_rejects("start 4", "cannot replace `rand`");
}

const COUNTING_MALLOC: &str = "fn @__libc_malloc(u64) -> *void
    global @last_size: u64 = 0
    fn @malloc(%size: u64) -> *void { store @last_size, %size; return (call @__libc_malloc(%size)) }\n";

#[test]
fn a_replaced_function_or_variable_of_libc_needs_a_link() {
    let main = r#"fn @strdup(*const char) -> *void
        fn @main() -> i32 { call @strdup("text"); call @printf("%lu", (load @last_size)); return 0 }"#;
    let Some(program) = Program::new(&format!("{COUNTING_MALLOC}{main}")) else { return };
    program.assert_jit_rejects("5", "cannot replace `malloc`, which libc.so.6 uses");

    let text = r#"fn @getopt(i32, **const char, *const char) -> i32
        global @opterr: i32 = 0
        global @arguments: [3 x *const char] = ["program", "-x", null]
        fn @main() -> i32 { call @printf("%c", (call @getopt(2, (element @arguments, 0), "a"))); return 0 }"#;
    Program::new(text).unwrap().assert_jit_rejects("?", "cannot replace `opterr`");
}

#[test]
fn a_replacement_that_no_library_uses_runs_in_the_jit() {
    let text = r#"fn @dlsym(u64, *const char) -> *fn(i32) -> i32
        #[noinline] fn @toupper(%c: i32) -> i32 {
          return (add (call (call @dlsym(0xffffffffffffffff, "toupper"))(%c)), 1)
        }
        fn @main() -> i32 { call @printf("%c", (call @toupper(97))); return 0 }"#;
    let Some(program) = Program::new(text) else { return };
    program.assert_jit_agrees("B");
}

#[test]
fn a_replacement_needs_a_link_only_if_the_used_part_of_libstdcxx_calls_it() {
    let read = r#"#[noinline] fn @read() -> i64 { call @printf("replaced"); return 0 }"#;
    let main = r#"fn @_Znwm(u64) -> *void
        fn @main() -> i32 { call @printf("%d ", (convert (eq (call @_Znwm(1)), null) : i32)); call @read(); return 0 }"#;
    let Some(program) = Program::new(&format!("{read}\n{main}")) else { return };
    program.assert_jit_agrees("0 replaced");
    let source = "#include <fstream>\nint use_stream() { std::ifstream(\"/dev/null\").get(); return 0; }";
    let main = "fn use_stream() -> i32\nfn @main() -> i32 { return (call use_stream()) }";
    let program = Program::new(&format!("{read}\n{main}")).unwrap().add_source("a.cpp", source);
    program.assert_jit_rejects("replaced", "cannot replace `read`, which libstdc++.so.6 uses");
}

#[test]
fn the_functions_of_libc_nonshared_register_their_handlers() {
    let text = r#"fn @pthread_atfork(*fn(), *fn(), *fn()) -> i32
        fn @at_quick_exit(*fn()) -> i32
        fn @atexit(*fn()) -> i32
        fn @quick_exit(i32)
        fn @fork() -> i32
        fn @wait(*i32) -> i32
        fn @fflush(*void) -> i32
        fn @on_fork() { call @printf("child "); return }
        fn @on_quick_exit() { call @printf("quick "); call @fflush(null); return }
        fn @on_normal_exit() { call @printf("exit"); return }
        fn @main() -> i32 {
          call @pthread_atfork(null, null, @on_fork)
          call @at_quick_exit(@on_quick_exit)
          call @atexit(@on_normal_exit)
          branch (eq (call @fork()), 0), child, parent
        child:
          call @quick_exit(0)
          unreachable
        parent:
          call @wait(null)
          return 3
        }"#;
    let Some(program) = Program::new(text) else { return };
    program.assert_jit_agrees("child quick exit");
}

#[test]
fn a_symbol_of_the_linker_needs_a_link() {
    let text = r#"global @__ehdr_start: [4 x char]
        fn @main() -> i32 { call @printf("%.3s", (element @__ehdr_start, 1)); return 0 }"#;
    let Some(program) = Program::new(text) else { return };
    program.assert_jit_rejects("ELF", "cannot provide `__ehdr_start`");
}

#[test]
fn an_initialiser_that_reaches_an_undefined_symbol_shows_its_declaration() {
    let text = "fn @missing()\nfn @callback() { call @missing(); return }\nfn @main() -> i32 { return 0 }";
    let Some(program) = Program::new(text) else { return };
    let output = program
        .add_source("a.cpp", r#"extern "C" void callback(); int started = (callback(), 1);"#)
        .run_with_flags(&[]);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("undefined symbol `missing`") && stderr.contains("main.pmir:2:"), "{output:?}");
    assert!(!output.status.success());
}

#[test]
fn thread_locals_remain_valid_in_key_destructors_and_exit_handlers() {
    let text = r#"fn @atexit(*fn()) -> i32
        fn @pthread_key_create(*u32, *fn(*void)) -> i32
        fn @pthread_setspecific(u32, *void) -> i32
        fn @pthread_create(*u64, *void, *fn(*void) -> *void, *void) -> i32
        fn @pthread_join(u64, **void) -> i32
        class Aligned { #[align(256)] count: i32 }
        #[thread_local] global @counter: Aligned = zero
        #[thread_local] global @format: *const char = "%d:%lu "
        global @key: u32 = 0
        fn @count() {
          %count = field @counter, Aligned::count
          store %count, (add (load %count), 1)
          call @printf((volatile_load @format), (load %count), (rem (bitcast %count : u64), 256))
          return
        }
        fn @destroy_key(%value: *void) { call @count(); call @pthread_setspecific((load @key), %value); return }
        fn @run_thread(%value: *void) -> *void { call @destroy_key(%value); return null }
        fn @main() -> i32 {
          %thread = alloca u64
          call @count()
          call @pthread_key_create(@key, @destroy_key)
          call @pthread_create(%thread, null, @run_thread, (bitcast @key : *void))
          call @pthread_join((load %thread), null)
          call @atexit(@count)
          return 0
        }"#;
    let Some(program) = Program::new(text) else { return };
    program.assert_jit_agrees("1:0 1:0 2:0 3:0 4:0 5:0 2:0 ");
}

#[test]
fn a_thread_local_is_imported_from_cpp_but_exported_only_by_a_link() {
    let main = r#"fn @increment()
        fn @main() -> i32 { call @increment(); call @printf("%d", (load @shared)); return 0 }"#;
    let increment = r#"extern "C" void increment() { shared++; }"#;
    let Some(program) = Program::new(&format!("#[thread_local] global @shared: i32\n{main}")) else { return };
    program.add_source("a.cpp", &format!("__thread int before = 9, shared = 1; {increment}")).assert_jit_agrees("2");
    let program = Program::new(&format!("#[thread_local] global @shared: i32 = 1\n{main}")).unwrap();
    let program = program.add_source("a.cpp", &format!("extern __thread int shared; {increment}"));
    program.assert_jit_rejects("2", "cannot share the thread-local `shared`");
}

#[test]
fn globals_are_constructed_and_destroyed_in_link_order() {
    let text = r#"class Noisy { ctor() { call @printf("module "); return }; dtor { call @printf("~module "); return } }
        global @noisy: Noisy = construct()
        fn @main() -> i32 { return 0 }"#;
    let define = |name| {
        format!(
            r#"extern "C" int printf(const char *, ...);
            namespace {{ struct Noisy {{ Noisy() {{ printf("{name} "); }} ~Noisy() {{ printf("~{name} "); }} }} noisy; }}
            extern "C" void use_{name}() {{}}"#
        )
    };
    let Some(program) = Program::new(text) else { return };
    let source = define("source") + r#"extern "C" void use_library(); void (*keep_library)() = use_library;"#;
    let program = program.add_source("a.cpp", &source).add_library("libnoisy.so", &define("library"));
    program.assert_jit_agrees("library module source ~source ~module ~library ");
}

#[test]
fn the_pages_of_a_zero_global_are_not_resident() {
    let text = r#"fn @mincore(*void, u64, *u8) -> i32
        global @buffer: [268435456 x u8] = zero
        fn @main() -> i32 {
          %is_resident = alloca u8
          %page = and (bitcast (element @buffer, 134217728) : u64), 0xffffffffffff0000
          %status = call @mincore((bitcast %page : *void), 1, %is_resident)
          call @printf("%d %d", %status, (convert (load %is_resident) : i32))
          return 0
        }"#;
    let Some(program) = Program::new(text) else { return };
    program.assert_jit_agrees("0 0");
}

#[test]
fn no_compiler_thread_receives_a_signal_or_outlives_main() {
    let main = r#"fn @sigprocmask(i32, *u64, *void) -> i32
        fn @sigwait(*u64, *i32) -> i32
        fn @kill(i32, i32) -> i32
        fn @getpid() -> i32
        fn @alarm(u32) -> u32
        fn @pthread_exit(*void)
        global @mask: [16 x u64] = zero
        fn @main() -> i32 {
          %signal = alloca i32
          call @alarm(60)
          store (element @mask, 0), 512
          call @sigprocmask(0, (element @mask, 0), null)
          call @kill((call @getpid()), 10)
          call @sigwait((element @mask, 0), %signal)
          call @printf("%d", (load %signal))
          call @pthread_exit(null)
          return 1
        }
        "#;
    let padding: String = (0..600).map(|index| format!("fn @unused{index}() -> i32 {{ return {index} }}\n")).collect();
    let Some(program) = Program::new(&format!("{main}{padding}")) else { return };
    program.assert_jit_agrees("10");
}

#[test]
fn the_process_starts_in_the_inherited_state() {
    let text = r#"fn @signal(i32, u64) -> u64
        fn @sigprocmask(i32, *void, *u64) -> i32
        fn @dup(i32) -> i32
        fn @dlerror() -> *const char
        fn @__errno_location() -> *i32
        global @program_invocation_short_name: *const char
        global @mask: [16 x u64] = zero
        #[thread_local] global @needs_a_library: i32 = 0
        #[startup] fn @report_state() {
          call @printf("errno=%d name=%s ", (load (call @__errno_location())), (load @program_invocation_short_name))
          call @printf("pipe=%lu segv=%lu abort=%lu ", (call @signal(13, 0)), (call @signal(11, 0)), (call @signal(6, 0)))
          call @sigprocmask(0, null, (element @mask, 0))
          call @printf("mask=%lu dlerror=%p ", (load (element @mask, 0)), (call @dlerror()))
          %first = call @dup(1)
          call @printf("descriptors=%d,%d ", %first, (call @dup(1)))
          store (call @__errno_location()), (add (volatile_load @needs_a_library), 7)
          return
        }
        fn @main() -> i32 { call @printf("errno=%d", (load (call @__errno_location()))); return 0 }"#;
    let Some(mut program) = Program::new(text) else { return };
    // SAFETY: these are system calls with valid arguments.
    program.prepare_child = || unsafe {
        let mut mask = std::mem::zeroed();
        libc::sigaddset(&mut mask, libc::SIGUSR1);
        libc::sigprocmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::close(0);
        libc::fcntl(3, libc::F_SETFD, libc::FD_CLOEXEC);
    };
    let expected = "errno=0 name=main.pmir pipe=1 segv=0 abort=0 mask=512 dlerror=(nil) descriptors=0,3 errno=7";
    program.assert_jit_agrees(expected);
    program.add_source("empty.cpp", "").assert_jit_agrees(expected);
}

#[test]
fn a_function_has_one_address_in_the_module_and_in_cpp() {
    let text = r#"fn @strlen(*const char) -> u64
        fn @compare_addresses(*fn(*const char) -> u64, *fn(*const char, ...) -> i32, *fn()) -> i32
        fn @own() { return }
        fn @main() -> i32 { call @printf("%d", (call @compare_addresses(@strlen, @printf, @own))); return 0 }"#;
    let source = r#"extern "C" { unsigned long strlen(const char *); int printf(const char *, ...); void own();
        int compare_addresses(void *a, void *b, void *c) { return (a == strlen) + (b == printf) + (c == own); } }"#;
    let Some(program) = Program::new(text) else { return };
    program.add_source("a.cpp", source).assert_jit_agrees("3");
}

#[test]
fn frames_are_registered_with_llvms_unwinder() {
    let text = r#"#[noinline] fn @throw_number() { throw i32(1) }
        fn @main() -> i32 {
          call @throw_number() unwind landing_pad
          return 1
        landing_pad(%exception: exn):
          begin_catch %exception
          end_catch
          return 0
        }"#;
    // LLVM's interface on top of libgcc's. Its `__register_frame` ignores a whole section.
    let unwinder = r#"#include <dlfcn.h>
        static void call_libgcc(const char *name, void *section) {
          ((void (*)(void *))dlsym(dlopen("libgcc_s.so.1", RTLD_NOW), name))(section);
        }
        extern "C" {
        void __register_frame(void *) {}
        void __unw_add_dynamic_eh_frame_section(void *section) { call_libgcc("__register_frame", section); }
        void __unw_remove_dynamic_eh_frame_section(void *section) { call_libgcc("__deregister_frame", section); }
        }"#;
    let Some(program) = Program::new(text) else { return };
    let Program { scratch, .. } = program.add_library("libmock.so", unwinder);
    scratch
        .pmir("run")
        .args(["--engine", "jit", "main.pmir"])
        .env("LD_PRELOAD", scratch.path("libmock.so"))
        .assert_success();
}
