//! How many threads an operation uses, and how long they live.
//!
//! Every public operation that uses rayon wraps its body in [`run_in_pool`], because outside a pool even a sequential
//! `par_iter` starts rayon's global pool. The threads of that pool never exit: they would receive the signals of a
//! program that runs in this process, and be missing in the child of a `fork`.
//!
//! A caller that is a rayon worker keeps its pool. Any other becomes worker 0 of a temporary pool, whose other workers
//! are joined before the operation returns. A small [`Workload`] has no other workers.

use std::cell::Cell;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use crate::Module;

/// The work that justifies one thread, in nodes to compile. It takes several times as long as starting the thread.
const NODES_PER_THREAD: usize = 200;
/// Parsing this many bytes of text counts as compiling one node.
const TEXT_BYTES_PER_NODE: usize = 40;
/// Verifying or printing this many nodes counts as compiling one.
const SCANNED_NODES_PER_NODE: usize = 8;
/// The usual stack size of a main thread.
const WORKER_STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// See [`set_thread_limit`].
    static THREAD_LIMIT: Cell<Option<NonZero<usize>>> = const { Cell::new(None) };
    /// The closure that this thread runs when it becomes worker 0.
    static PENDING_OPERATION: Cell<Option<*mut dyn FnMut()>> = const { Cell::new(None) };
}

/// An estimate of the cost of an operation.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    node_count: usize,
}

impl Workload {
    /// Enough work for any number of threads.
    pub const UNBOUNDED: Self = Self { node_count: usize::MAX };

    /// Parsing `byte_count` bytes of text.
    pub fn for_parsing(byte_count: usize) -> Self {
        Self { node_count: byte_count / TEXT_BYTES_PER_NODE }
    }

    /// Verifying or printing `module`.
    pub fn for_scanning(module: &Module) -> Self {
        Self { node_count: Self::for_compiling(module).node_count / SCANNED_NODES_PER_NODE }
    }

    /// Optimising `module`, or generating its code.
    pub fn for_compiling(module: &Module) -> Self {
        let declaration_count = module.decls.functions.len() + module.decls.globals.len();
        let body_sizes = module.bodies.values().flatten().map(|body| body.nodes.len());
        Self { node_count: declaration_count + body_sizes.sum::<usize>() }
    }

    /// Whether a second thread would cost more than it saves.
    pub fn is_small(self) -> bool {
        self.node_count < 2 * NODES_PER_THREAD
    }

    /// The argument for rayon's `with_min_len` that keeps a [small](Self::is_small) workload on the calling thread.
    pub fn min_task_len(self) -> usize {
        if self.is_small() { usize::MAX } else { 1 }
    }

    fn get_thread_count(self) -> usize {
        if self.is_small() {
            return 1;
        }
        // Counting the cores reads several files, so the count is kept.
        let limit = THREAD_LIMIT.get().or_else(|| thread::available_parallelism().ok());
        THREAD_LIMIT.set(limit);
        limit.map_or(1, NonZero::get).min(self.node_count / NODES_PER_THREAD)
    }
}

impl Module {
    /// Whether compiling the module is a [small](Workload::is_small) workload.
    pub fn is_small(&self) -> bool {
        Workload::for_compiling(self).is_small()
    }

    /// [`Workload::min_task_len`] for compiling the module.
    pub fn min_task_len(&self) -> usize {
        Workload::for_compiling(self).min_task_len()
    }
}

/// Makes each later operation of the calling thread use at most `limit` threads, the caller included. `None`, the
/// default, means one for each core. The limit does not apply inside a rayon pool of the caller's.
pub fn set_thread_limit(limit: Option<NonZero<usize>>) {
    THREAD_LIMIT.set(limit);
}

/// Runs `operation` on the calling thread, as a worker of a rayon pool. Every thread that this starts has exited when
/// it returns or unwinds.
#[expect(unsafe_code, reason = "rayon cannot run a borrowed closure on the calling thread in a temporary pool")]
pub fn run_in_pool<R>(workload: Workload, operation: impl FnOnce() -> R) -> R {
    if rayon::current_thread_index().is_some() {
        return operation();
    }
    let mut workers = Vec::new();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(workload.get_thread_count())
        .start_handler(|_| {
            if let Some(pending) = PENDING_OPERATION.take() {
                // SAFETY: only the thread that owns the closure has the pointer, and it is in `first_worker.run()`.
                unsafe { (*pending)() }
            }
        })
        .spawn_handler(|worker| {
            workers.push(worker);
            Ok(())
        })
        .build()
        .expect("the spawn handler does not fail");
    let first_worker = workers.remove(0);
    // Workers only steal tasks, so the operation also completes if the system refuses to start some of them.
    let spawn_worker = |worker: rayon::ThreadBuilder| {
        thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn(|| worker.run()).ok()
    };
    let threads: Vec<_> = workers.into_iter().map_while(spawn_worker).collect();

    let (mut state, mut result) = (Some((operation, pool)), None);
    let pending: &mut dyn FnMut() = &mut || {
        let (operation, pool) = state.take().expect("worker 0 starts once");
        result = Some(panic::catch_unwind(AssertUnwindSafe(operation)));
        // This ends the main loop of every worker.
        drop(pool);
    };
    // SAFETY: this erases only the lifetime, and the start handler takes the pointer before `run` returns.
    PENDING_OPERATION.set(Some(unsafe { std::mem::transmute::<&mut dyn FnMut(), *mut dyn FnMut()>(pending) }));
    first_worker.run();
    for thread in threads {
        thread.join().expect("rayon catches the panics of tasks");
    }
    result.expect("worker 0 ran the operation").unwrap_or_else(|payload| panic::resume_unwind(payload))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_workload_gets_other_workers_up_to_the_limit() {
        set_thread_limit(NonZero::new(3));
        assert_eq!(run_in_pool(Workload::for_parsing(1000), rayon::current_num_threads), 1);
        assert_eq!(run_in_pool(Workload::UNBOUNDED, || rayon::broadcast(|context| context.index())), [0, 1, 2]);
        assert_eq!(rayon::current_thread_index(), None);
    }

    #[test]
    fn the_callers_pool_is_used() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        assert_eq!(pool.install(|| run_in_pool(Workload::UNBOUNDED, rayon::current_num_threads)), 5);
    }

    #[test]
    fn a_panic_reaches_the_caller_outside_the_pool() {
        let operation = || rayon::join(|| (), || panic::resume_unwind(Box::new(7)));
        let payload = panic::catch_unwind(|| run_in_pool::<((), ())>(Workload::UNBOUNDED, operation)).unwrap_err();
        assert_eq!((payload.downcast_ref(), rayon::current_thread_index()), (Some(&7), None));
    }
}
