//! The lifecycle of a module in the JIT, as a host program observes it.
#![expect(unsafe_code, reason = "the tests call generated code or the C library")]

use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};

use pmir::{Artifact, ErrorKind, Host, Linker, Options, Scope, Target};
use pmir_test_support::{RunCommand, ScratchDir, Tool, has_tools};

use crate::common::{compile_text, emit_object};

const GUARDED_MODULE: &str = r#"
fn @record_event(i32)
class Guard { ctor() { call @record_event(1); return }; dtor { call @record_event(100); return } }
global @guard: Guard = construct()
#[thread_local] global @counter: i32 = 7
fn @throws() { throw i32((load @counter)) }
fn @caught() -> i32 {
  call @throws() unwind pad
  unreachable
pad(%e: exn):
  catch %e [i32: number] else pass
number:
  %n = load (begin_catch %e : *i32)
  end_catch
  return %n
pass:
  resume %e
}
"#;

/// A module may be loaded at the address of the previous one, whose unwind tables must have been deregistered.
#[test]
fn dropping_a_jit_destroys_its_globals_and_frees_its_memory() {
    static EVENT_SUM: AtomicI32 = AtomicI32::new(0);
    extern "C" fn record_event(amount: i32) {
        EVENT_SUM.fetch_add(amount, Ordering::Relaxed);
    }
    let compiled = compile_text(GUARDED_MODULE);
    let mut addresses = std::collections::BTreeSet::new();
    let iteration_count = 1100;
    for iteration in 0..iteration_count {
        // SAFETY: `record_event` has the declared type, and the module is sound.
        let jit = unsafe { compiled.jit(Host::default().symbol("record_event", record_event as *const u8)) }.unwrap();
        assert_eq!(EVENT_SUM.load(Ordering::Relaxed), iteration * 101 + 1);
        // SAFETY: `@caught` has this signature.
        let caught = unsafe { jit.get::<extern "C" fn() -> i32>("@caught") }.unwrap();
        assert_eq!(caught(), 7);
        addresses.insert(caught as usize);
    }
    assert_eq!(EVENT_SUM.load(Ordering::Relaxed), iteration_count * 101);
    assert!(addresses.len() < iteration_count as usize / 2, "memory is not reused: {} addresses", addresses.len());
}

#[test]
fn library_initialisers_and_finalisers_call_the_module() {
    static LAST: AtomicI32 = AtomicI32::new(0);
    extern "C" fn report(value: i32) {
        LAST.store(value, Ordering::Relaxed);
    }
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = ScratchDir::default();
    let source = r#"extern "C" { void tell(int); int base = 40; }
        static struct Life { Life() { tell(1); } ~Life() { tell(2); } } life;"#;
    let (source, library) = (scratch.write("life.cpp", source), scratch.path("liblife.so"));
    Tool::Gxx.create_command().args(["-shared", "-fPIC", "-o"]).args([&library, &source]).assert_success();
    let compiled = compile_text(
        "fn @report(i32)\nglobal @base: i32\nfn @tell(%n: i32) { call @report((add (load @base), %n)); return }",
    );
    for _ in 0..2 {
        // SAFETY: `report` has the declared type, and the library is sound.
        let jit = unsafe { compiled.jit(Host::default().symbol("report", report as *const u8).library(&library)) };
        assert_eq!(LAST.load(Ordering::Relaxed), 41);
        drop(jit.unwrap());
        assert_eq!(LAST.load(Ordering::Relaxed), 42);
    }
}

#[test]
fn library_bound_to_one_module_is_rejected_for_another() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = ScratchDir::default();
    let text = "fn @called_back() -> i32\nfn @via() -> i32 { return (call @called_back()) }";
    let object = emit_object(text, &Options { scope: Scope::SharedLibrary, ..Options::default() });
    scratch.write("libvia.so", Linker::new(Target::host()).link(&object, Artifact::Shared).unwrap());
    let compiled = compile_text("fn @called_back() -> i32 { return 1 }");
    // SAFETY: neither has startup code.
    let load = || unsafe { compiled.jit(Host::default().library(scratch.path("libvia.so"))) };
    let first = load().unwrap();
    assert!(load().err().unwrap().to_string().contains("uses another module's `called_back`"));
    drop(first);
    load().unwrap();
}

#[test]
fn host_symbol_cannot_define_a_thread_local() {
    let compiled = compile_text("#[thread_local] global @counter: i32\nfn @get() -> i32 { return (load @counter) }");
    // SAFETY: the module has no startup function.
    let error =
        unsafe { compiled.jit(Host::default().symbol("counter", std::ptr::from_ref(&0i32).cast())) }.err().unwrap();
    assert!(error.to_string().contains("is thread-local"), "{error}");
}

#[test]
fn thread_exit_destructor_runs_after_the_jit_is_dropped() {
    static RECORDED: AtomicI32 = AtomicI32::new(0);
    extern "C" fn record_event(amount: i32) {
        RECORDED.store(amount, Ordering::Relaxed);
    }
    let compiled = compile_text(
        "fn @record_event(i32)
        fn @__cxa_thread_atexit(*fn(*i32), *i32, *char) -> i32
        global @__dso_handle: char
        #[thread_local] global @counter: i32 = 5
        fn @last(%counter: *i32) { call @record_event((load %counter)); return }
        #[startup] fn @register() { call @__cxa_thread_atexit(@last, @counter, @__dso_handle); return }",
    );
    let load_and_drop = move || {
        // SAFETY: `record_event` has the declared type, and the module is sound.
        drop(unsafe { compiled.jit(Host::default().symbol("record_event", record_event as *const u8)) }.unwrap())
    };
    std::thread::spawn(load_and_drop).join().unwrap();
    assert_eq!(RECORDED.load(Ordering::Relaxed), 5);
}

#[test]
fn replacing_malloc_is_a_located_error_that_requires_a_link() {
    let compiled = compile_text(
        "fn @__libc_malloc(u64) -> *void\nfn @malloc(%size: u64) -> *void { return (call @__libc_malloc(%size)) }",
    );
    // SAFETY: the module has no startup function.
    let error = unsafe { compiled.jit(Host::default()) }.err().unwrap();
    assert_eq!((error.kind(), error.messages()[0].location.as_ref().unwrap().line), (ErrorKind::NeedsLinker, 2));
}

#[test]
fn every_symbol_of_the_static_libraries_loads_or_needs_a_link() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    for archive in ["libc_nonshared.a", "libgcc.a"] {
        let path = Tool::Gxx.create_command().arg(format!("-print-file-name={archive}")).assert_success();
        let listing = Command::new("nm").args(["--extern-only", "--defined-only", path.trim()]).assert_success();
        let symbols: Vec<_> = listing.lines().filter_map(|line| line.split(' ').nth(2)).collect();
        assert!(symbols.len() > 2, "{listing}");
        for symbol in symbols {
            let compiled = compile_text(&format!("fn @\"{symbol}\"()\nglobal @address: *fn() = @\"{symbol}\""));
            // SAFETY: the module has no code.
            if let Err(error) = unsafe { compiled.jit(Host::default()) } {
                assert_eq!(error.kind(), ErrorKind::NeedsLinker, "{error}");
            }
        }
    }
}
