//! Converts a fatal signal to a diagnostic. The C library's heap and locks may be corrupt, so the process then exits.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use pmir_ir::Colour;

use crate::error::{Fault, Stop};
use crate::host::flush_streams;
use crate::machine::Machine;

const SIGNALS: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGABRT, "SIGABRT"),
];
/// The size of the alternate signal stack, on which a diagnostic is rendered even after a stack overflow.
const STACK_SIZE: usize = 1 << 20;
const ABORT_STATUS: i32 = 128 + libc::SIGABRT;

/// The progress of a crash report. Reporting can itself crash on corrupted memory, and then skips the failed stage.
#[derive(Clone, Copy)]
enum ReportStage {
    Running,
    Flushing(*const Fault),
    Printing,
}

static PREVIOUS_ACTIONS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

thread_local! {
    static GUARDED_MACHINE: Cell<*const c_void> = const { Cell::new(ptr::null()) };
    static STAGE: Cell<ReportStage> = const { Cell::new(ReportStage::Running) };
}

/// A guard during whose lifetime a crash on this thread is attributed to the interpreted program.
pub(crate) struct CrashGuard {
    _stack: Vec<u8>,
    previous_stack: libc::stack_t,
    previous_machine: *const c_void,
}

impl CrashGuard {
    /// Installs the signal handlers and an alternate stack. `machine` must not move until the guard is dropped.
    pub fn new(machine: &Machine) -> Self {
        PREVIOUS_ACTIONS.get_or_init(|| SIGNALS.map(|(signal, _)| install_handler(signal)));
        let mut stack = Vec::<u8>::with_capacity(STACK_SIZE);
        let signal_stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: STACK_SIZE };
        let mut previous_stack = libc::stack_t { ss_flags: libc::SS_DISABLE, ..signal_stack };
        // SAFETY: the guard owns `stack` until `drop` has restored the previous signal stack.
        unsafe { libc::sigaltstack(&signal_stack, &mut previous_stack) };
        Self { _stack: stack, previous_stack, previous_machine: GUARDED_MACHINE.replace(ptr::from_ref(machine).cast()) }
    }
}

impl Drop for CrashGuard {
    fn drop(&mut self) {
        GUARDED_MACHINE.set(self.previous_machine);
        // SAFETY: `previous_stack` was this thread's signal stack before the guard was created.
        unsafe { libc::sigaltstack(&self.previous_stack, ptr::null_mut()) };
    }
}

/// Installs the crash handler for `signal`, and returns the previous action.
fn install_handler(signal: c_int) -> libc::sigaction {
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the signature that `SA_SIGINFO` requires.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = handle_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        libc::sigaction(signal, &action, &mut previous);
        previous
    }
}

extern "C" fn handle_signal(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let index =
        SIGNALS.iter().position(|&(number, _)| number == signal).expect("the handler is installed only for `SIGNALS`");
    // SAFETY: a guarded machine is alive. It is only read, and is never resumed if it caused the signal.
    if let Some(machine) = unsafe { GUARDED_MACHINE.get().cast::<Machine>().as_ref() } {
        match STAGE.get() {
            ReportStage::Running => {
                if let Some(Stop::Fault(mut fault)) = machine.diagnose_signal(SIGNALS[index], info.si_code) {
                    machine.report_and_exit(&mut fault);
                }
            }
            // SAFETY: the frame of `report_and_exit`, which borrows the fault, is still on this stack.
            ReportStage::Flushing(fault) => machine.print_and_exit(unsafe { &*fault }),
            ReportStage::Printing => exit_immediately(ABORT_STATUS),
        }
    }
    // The program did not cause the signal. Restore the previous action, which receives it when the instruction is
    // restarted or the signal is raised again.
    if let Some(previous) = PREVIOUS_ACTIONS.get() {
        // SAFETY: `sigaction` returned this action for the same signal.
        unsafe {
            libc::sigaction(signal, &previous[index], ptr::null_mut());
            if is_user_signal(info.si_code) {
                libc::raise(signal);
            }
        }
    }
}

/// Whether a signal with the `si_code` `code` was sent by a call such as `kill`, and not raised by an instruction.
fn is_user_signal(code: c_int) -> bool {
    code <= 0
}

pub(super) fn exit_immediately(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions, and runs no exit handlers.
    unsafe { libc::_exit(status) }
}

impl Machine<'_> {
    fn diagnose_signal(&self, (signal, name): (c_int, &str), code: c_int) -> Option<Stop> {
        let is_bad_access = !is_user_signal(code) && matches!(signal, libc::SIGSEGV | libc::SIGBUS);
        if let Some(call) = self.find_running_foreign_call() {
            let message = format!("the call of `{}` ended in {name}", call.name);
            return Some(if is_bad_access {
                Stop::new_ub(message).with_help("C touched memory that is not its own: check what it was given")
            } else {
                Stop::new_termination(message)
            });
        }
        // glibc's allocator aborts when it detects corrupt heap metadata.
        let is_raised_abort = (signal, code) == (libc::SIGABRT, libc::SI_TKILL);
        if is_bad_access && self.memory.has_foreign_pointers() {
            Some(Stop::new_ub("touching memory of C's that is not mapped, or is read-only"))
        } else if self.host.has_run && (is_bad_access || is_raised_abort) {
            Some(Stop::new_ub(format!("{name} in the heap, which an earlier call of C has corrupted")))
        } else {
            None
        }
    }

    /// Reports a `fault` from which the process cannot recover, and exits.
    pub(super) fn report_and_exit(&self, fault: &mut Fault) -> ! {
        self.attach_call_stack(fault);
        let fault = &*fault;
        STAGE.set(ReportStage::Flushing(fault));
        flush_streams();
        self.print_and_exit(fault)
    }

    fn print_and_exit(&self, fault: &Fault) -> ! {
        STAGE.set(ReportStage::Printing);
        if let Some(handler) = &self.crash_handler {
            exit_immediately(handler(fault));
        }
        eprintln!("{}", fault.render(&self.module.decls, Colour::Never));
        exit_immediately(ABORT_STATUS)
    }
}
