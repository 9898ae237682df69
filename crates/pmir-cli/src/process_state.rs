//! Gives a program that runs in this process the state that it would have inherited as an executable.
#![allow(unsafe_code, reason = "the state belongs to the C library and the kernel")]

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// The standard signals. pmir never changes the disposition of a real-time signal.
const SIGNALS: std::ops::Range<c_int> = 1..32;

/// The process state that was inherited from the parent.
struct InheritedState {
    /// `exec` resets every other signal to its default action.
    ignored_signals: Vec<c_int>,
    signal_mask: libc::sigset_t,
    closed_descriptors: Vec<c_int>,
}

static INHERITED_STATE: OnceLock<InheritedState> = OnceLock::new();

/// Before `main`, Rust's runtime ignores `SIGPIPE`, handles `SIGSEGV` and opens closed standard descriptors.
#[used]
#[unsafe(link_section = ".init_array")]
static RECORD_BEFORE_MAIN: extern "C" fn() = record_inherited_state;

extern "C" fn record_inherited_state() {
    // SAFETY: these calls only read the state, and their output structures are valid when zeroed.
    let state = unsafe {
        let is_ignored = |&signal: &c_int| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
        };
        let mut signal_mask = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_SETMASK, null(), &mut signal_mask);
        InheritedState {
            ignored_signals: SIGNALS.filter(is_ignored).collect(),
            signal_mask,
            closed_descriptors: (0..3).filter(|&descriptor| libc::fcntl(descriptor, libc::F_GETFD) < 0).collect(),
        }
    };
    // Rust's runtime would open `/dev/null` for reading and writing, which discards output without an error.
    for &descriptor in &state.closed_descriptors {
        let failing_mode = if descriptor == libc::STDIN_FILENO { libc::O_WRONLY } else { libc::O_RDONLY };
        // SAFETY: the path is a C string. `open` returns the lowest closed descriptor, which is this one.
        unsafe { libc::open(c"/dev/null".as_ptr(), failing_mode) };
    }
    INHERITED_STATE.get_or_init(|| state);
}

/// Restores the signal dispositions, the signal mask and the standard descriptors. It is async-signal-safe.
pub fn restore_inherited_state() {
    let Some(state) = INHERITED_STATE.get() else { return };
    // SAFETY: no handler is installed, and Rust's standard streams accept a closed descriptor.
    unsafe {
        for signal in SIGNALS {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = if state.ignored_signals.contains(&signal) { libc::SIG_IGN } else { libc::SIG_DFL };
            libc::sigaction(signal, &action, null_mut());
        }
        libc::sigaltstack(&libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 }, null_mut());
        libc::sigprocmask(libc::SIG_SETMASK, &state.signal_mask, null_mut());
        for &descriptor in &state.closed_descriptors {
            libc::close(descriptor);
        }
    }
}

/// Sets the name that `assert`, `error` and `warn` print, as the C library does from `argv[0]`.
pub fn set_program_name(name: &CStr) {
    unsafe extern "C" {
        static mut program_invocation_name: *const c_char;
        static mut program_invocation_short_name: *const c_char;
    }
    let short_name_offset = name.to_bytes().iter().rposition(|&byte| byte == b'/').map_or(0, |index| index + 1);
    let name = name.to_owned().into_raw();
    // SAFETY: no other thread exists, and the string is never freed.
    unsafe {
        program_invocation_name = name;
        program_invocation_short_name = name.add(short_name_offset);
    }
}
