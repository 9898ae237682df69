//! Flushes the output of a JIT-compiled program that is terminated by a signal.
#![allow(unsafe_code, reason = "the standard library has no signal handling")]

use std::ffi::c_int;

const HANDLER_STACK_BYTES: usize = 64 << 10;

const MESSAGE: &str = "error: the program accessed invalid memory, or overflowed its stack
  = help: `--engine interp` finds the line
";

extern "C" fn handle_crash(signal: c_int) {
    // SAFETY: the process is terminating, so a stream that the signal interrupted is not used again. `SA_RESETHAND` has
    // restored the default action, which applies to the raised signal when this handler returns.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        if signal != libc::SIGABRT {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        }
        libc::raise(signal);
    }
}

/// Installs handlers that flush the C streams before an abort or an invalid memory access terminates the process.
pub fn flush_output_on_crash() {
    // After a stack overflow, the handler needs an alternate stack.
    let stack = Box::leak(Box::<[u8]>::new_uninit_slice(HANDLER_STACK_BYTES));
    // SAFETY: a zeroed `sigaction` is valid, and the stack is never freed.
    unsafe {
        let stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
        libc::sigaltstack(&stack, std::ptr::null_mut());
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle_crash as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
        for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
