//! Calls JIT code from a frame that the unwinder treats as the end of the stack.

use std::ffi::{c_char, c_int};

/// Calls `function`, which is `main` or a startup function, from a frame that has no unwind table. An uncaught
/// exception therefore calls `std::terminate`, as in a linked program, and never unwinds into a Rust frame.
///
/// # Safety
///
/// `function` must be sound to call with `argc`, `argv` and `envp`. It may have fewer parameters.
#[unsafe(naked)]
pub unsafe extern "C" fn call_as_outermost(
    argc: c_int,
    argv: *mut *mut c_char,
    envp: *const *const c_char,
    function: *const u8,
) -> c_int {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("push rbp", "call rcx", "pop rbp", "ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("stp x29, x30, [sp, -16]!", "blr x3", "ldp x29, x30, [sp], 16", "ret");
}
