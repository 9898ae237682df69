//! The functions of the C and C++ runtime libraries that the interpreter implements itself, like Miri's shims.

use pmir_abi::AllocationFunction;
use pmir_ir::Op;

#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    Allocation(&'static AllocationFunction),
    UsableSize,
    /// `memcpy` or `memmove`, which behaves like this opcode.
    MemCopy(Op),
    MemSet,
    Throw,
    Rethrow,
    EndCatch,
    ThrowBadArrayNewLength,
    GuardAcquire,
    GuardRelease,
    GuardAbort,
    /// `__cxa_atexit`, whose handler takes an argument.
    CxaAtExit,
    AtExit,
    Exit,
    /// `_exit`, which does not run the exit handlers.
    ImmediateExit,
    /// A function that aborts the program with this message.
    Abort(&'static str),
}

impl Builtin {
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        use Builtin::*;
        Some(match symbol {
            "malloc_usable_size" => UsableSize,
            "memcpy" => MemCopy(Op::MemCopy),
            "memmove" => MemCopy(Op::MemMove),
            "memset" => MemSet,

            "__cxa_throw" => Throw,
            "__cxa_rethrow" => Rethrow,
            "__cxa_end_catch" => EndCatch,
            "__cxa_throw_bad_array_new_length" => ThrowBadArrayNewLength,
            "__cxa_guard_acquire" => GuardAcquire,
            "__cxa_guard_release" => GuardRelease,
            "__cxa_guard_abort" => GuardAbort,
            "__cxa_atexit" => CxaAtExit,
            "atexit" => AtExit,
            "exit" => Exit,
            "_exit" | "_Exit" => ImmediateExit,
            "abort" => Abort("`abort` was called"),
            "__assert_fail" => Abort("an assertion failed"),
            "_ZSt9terminatev" => Abort("`std::terminate` was called"),
            _ => Allocation(AllocationFunction::from_symbol(symbol)?),
        })
    }
}
