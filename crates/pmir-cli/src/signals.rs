//! Cleans up when a signal terminates the command.
//!
//! Handlers are installed only while temporary files or child processes can exist. A handler records the signal and
//! wakes a thread, which cleans up and then re-raises that signal. Afterwards the thread is joined and the dispositions
//! are restored, so a program that runs in this process observes neither.
#![allow(unsafe_code, reason = "the standard library has no signal handling")]

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr, thread};

use pmir::{Error, ErrorKind, Result};

const TERMINATING_SIGNALS: [c_int; 7] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGPIPE, libc::SIGXFSZ, libc::SIGXCPU];

const RUNNING: c_int = 0;
const FINISHED: c_int = -1;

/// `RUNNING`, `FINISHED`, or the signal that was received. The cleanup thread waits on it as a futex.
static STATE: AtomicI32 = AtomicI32::new(RUNNING);

/// Leaves the state `RUNNING`, unless that has already happened. It is async-signal-safe.
extern "C" fn leave_running_state(state: c_int) {
    let _ = STATE.compare_exchange(RUNNING, state, Ordering::SeqCst, Ordering::SeqCst);
    // SAFETY: the futex is a static. The call succeeds, and so leaves `errno` unchanged.
    unsafe { libc::syscall(libc::SYS_futex, STATE.as_ptr(), libc::FUTEX_WAKE, 1) };
}

fn wait_while_running() {
    while STATE.load(Ordering::SeqCst) == RUNNING {
        // SAFETY: the futex is a static, and a null timeout is valid.
        unsafe {
            libc::syscall(libc::SYS_futex, STATE.as_ptr(), libc::FUTEX_WAIT, RUNNING, ptr::null::<libc::timespec>())
        };
    }
}

fn terminate_if_signalled() {
    let signal = STATE.load(Ordering::SeqCst);
    if signal > 0 {
        pmir_system::clean_up_before_exit();
        // SAFETY: the default action needs no handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            // The first process of a PID namespace survives its own signal.
            libc::_exit(128 + signal);
        }
    }
}

/// The signals that have a handler. Dropping it restores their default action.
struct Handlers(Vec<c_int>);

impl Handlers {
    /// Installs the handlers, except for a signal that is ignored, as under `nohup`, or that already has a handler.
    fn install() -> Self {
        let mut signals = Vec::new();
        for signal in TERMINATING_SIGNALS {
            // SAFETY: a zeroed `sigaction` is valid, and the handler is async-signal-safe.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                if action.sa_sigaction == libc::SIG_DFL {
                    libc::signal(signal, leave_running_state as extern "C" fn(c_int) as usize);
                    signals.push(signal);
                }
            }
        }
        Self(signals)
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        for &signal in &self.0 {
            // SAFETY: the default action needs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    }
}

/// Stops the cleanup thread when it is dropped, during a panic too.
struct FinishOnDrop;

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        leave_running_state(FINISHED);
    }
}

/// Runs `operation`, which must not block, and defers terminating signals until it returns. It starts no thread.
pub fn with_signals_deferred<T>(operation: impl FnOnce() -> T) -> T {
    let handlers = Handlers::install();
    let result = operation();
    drop(handlers);
    terminate_if_signalled();
    result
}

/// Runs `operation`. If a signal arrives meanwhile, the child processes are terminated and the temporary files removed
/// before the process exits. Calls must not nest.
pub fn with_cleanup<T>(operation: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = thread::scope(|scope| {
        let cleanup_thread = thread::Builder::new().spawn_scoped(scope, || {
            wait_while_running();
            terminate_if_signalled();
        });
        let cleanup_thread =
            cleanup_thread.map_err(|error| Error::new(ErrorKind::Io, format!("cannot start a thread: {error}")))?;
        let finish = FinishOnDrop;
        let result = with_signals_deferred(operation);
        drop(finish);
        // Unlike the end of the scope, `join` waits until the operating system's thread has exited.
        cleanup_thread.join().expect("the cleanup thread does not panic");
        result
    });
    STATE.store(RUNNING, Ordering::SeqCst);
    result
}
