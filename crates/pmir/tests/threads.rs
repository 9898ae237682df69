//! Tests the lifetime of the library's threads. It is a separate executable with one test, because it inspects the
//! whole process.
#![expect(unsafe_code, reason = "it forks, and loads generated code")]

use std::num::NonZero;
use std::time::{Duration, Instant};

use pmir::{Host, Module, Options, Target};
use pmir_opt::Pipeline;

/// Calls every operation that may use threads, on a module of `function_count` functions.
fn run_every_operation(function_count: usize) {
    let define = |index| format!("fn @f{index}(%x: i32) -> i32 {{ return (add (mul %x, (xor %x, 3)), {index}) }}\n");
    let text: String = (0..function_count).map(define).collect();
    let module = Module::parse("many.pmir", &text).unwrap();
    assert!(module.to_string().contains("@f0"));
    let tables = module.abi_tables(Target::host()).unwrap();
    let mut ir = Module::parse("many.pmir", &text).unwrap().into_ir();
    assert_eq!(tables.view(&ir.decls).check_module(&ir), []);
    pmir_opt::run(&mut ir, &tables, &Pipeline::expand_only(), &Default::default(), &mut ()).unwrap();
    let function = module.function("@f1").unwrap();
    let compiled = module.compile(&Options::default()).unwrap();
    assert!(compiled.object().unwrap().starts_with(b"\x7fELF"));
    for text in [compiled.listing(), compiled.clif(), compiled.function_listing(function)] {
        assert!(text.unwrap().contains("f1"));
    }
    // SAFETY: the module has no startup function, and `@f1` has this type.
    unsafe {
        let jit = compiled.jit(Host::default()).unwrap();
        assert_eq!(jit.get::<extern "C" fn(i32) -> i32>("@f1").unwrap()(4), 29);
    }
}

fn count_threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn no_thread_outlives_its_operation_and_a_forked_child_compiles() {
    pmir::set_thread_limit(NonZero::new(3));
    let initial_count = count_threads();
    run_every_operation(2);
    run_every_operation(600);
    // The kernel lists a joined thread for a short time after the join.
    let deadline = Instant::now() + Duration::from_secs(10);
    while count_threads() != initial_count {
        assert!(Instant::now() < deadline, "{} threads are left, expected {initial_count}", count_threads());
        std::thread::yield_now();
    }

    // SAFETY: the only other thread is the harness's, which waits without holding a lock.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit(std::panic::catch_unwind(|| run_every_operation(600)).is_err().into());
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0, "the wait status of the child");
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().expect("nothing has started the global pool");
}
