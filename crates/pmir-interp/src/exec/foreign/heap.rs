//! The hooks that replace `malloc` and the related functions in shared libraries. During a foreign call, the suspended
//! machine serves the request, so the program and foreign code share one checked heap. At any other time, the hook
//! forwards to the C library.

use std::ffi::{c_int, c_void};

use pmir_ir::FuncId;

use crate::error::InterpResult;
use crate::exec::calls::CallOutcome;
use crate::exec::foreign::with_suspended_machine;
use crate::host::builtins::Builtin;
use crate::host::imports::ImportReplacement;
use crate::machine::Machine;
use crate::memory::foreign_frees::notify_foreign_free;
use crate::value::{Immediate, Pointer, Repr};

macro_rules! hooks {
    ($($name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)? ;)*) => {
        $(unsafe extern "C" fn $name($($parameter: $ty),*) $(-> $result)? {
            let words = [$($parameter as u64),*];
            match with_suspended_machine(|machine| machine.serve_allocator_hook(stringify!($name), &words)) {
                Some(_word) => { $(_word as $result)? }
                None => {
                    if matches!(stringify!($name), "free" | "realloc") {
                        notify_foreign_free(words[0]);
                    }
                    // SAFETY: the caller passed these arguments to the function that this hook replaces.
                    unsafe { libc::$name($($parameter),*) }
                }
            }
        })*

        pub(super) fn find_allocator_hook(symbol: &[u8]) -> Option<ImportReplacement> {
            $(if symbol == stringify!($name).as_bytes() {
                return Some(ImportReplacement { old: libc::$name as *const () as u64, new: $name as *const () as u64 });
            })*
            None
        }
    };
}

hooks! {
    malloc(size: usize) -> *mut c_void;
    calloc(count: usize, size: usize) -> *mut c_void;
    realloc(old: *mut c_void, size: usize) -> *mut c_void;
    aligned_alloc(align: usize, size: usize) -> *mut c_void;
    memalign(align: usize, size: usize) -> *mut c_void;
    posix_memalign(start: *mut *mut c_void, align: usize, size: usize) -> c_int;
    malloc_usable_size(start: *mut c_void) -> usize;
    free(start: *mut c_void);
}

impl Machine<'_> {
    fn serve_allocator_hook(&mut self, symbol: &str, words: &[u64]) -> InterpResult<u64> {
        if let Some(function) = self.find_replacement(symbol) {
            return self.call_replaced_allocator(function, words);
        }
        let mut arguments: Vec<_> = words.iter().map(|&word| Immediate::from_bits(word)).collect();
        let builtin = Builtin::from_symbol(symbol).expect("every hook is a builtin");
        // The first argument of every other hook is a pointer.
        if !matches!(builtin, Builtin::Allocation(function) if function.returns_fresh_storage()) {
            let pointer = self.memory.import_pointer(words[0]);
            self.memory.mark_escaped(pointer);
            arguments[0] = Immediate::Pointer(pointer);
        }
        let CallOutcome::Returned(result) = self.call_builtin(builtin, &arguments)? else {
            unreachable!("C's allocator does not throw")
        };
        if let Immediate::Pointer(start) = result {
            self.memory.mark_escaped(start);
        }
        Ok(self.encode_value(Repr::Pointer, result)?[0])
    }

    /// Forwards a foreign call to the module's own definition of an allocation function, as the dynamic linker would.
    fn call_replaced_allocator(&mut self, function: FuncId, words: &[u64]) -> InterpResult<u64> {
        let (abi, signature) = (self.abi, self.module.decls.signature(function));
        let parameters = signature.params.iter().zip(words);
        let arguments: Vec<_> =
            parameters.map(|(&ty, &word)| self.import_value(Repr::from_type(abi, ty), word)).collect();
        let result = self.call_and_run(function, &arguments)?;
        match Repr::from_type(abi, signature.result) {
            Repr::Other => Ok(0),
            repr => {
                self.memory.mark_value_escaped(result);
                Ok(self.encode_value(repr, result)?[0])
            }
        }
    }

    /// Calls the C library's `free` on a block that the interpreter did not allocate.
    pub(crate) fn free_foreign(&mut self, start: Pointer) {
        // SAFETY: `start` came from foreign code, and the program must pass a valid pointer, as in native code.
        self.with_foreign_call("free".into(), None, |_| unsafe { libc::free(start.address as *mut _) });
    }

    pub(crate) fn reallocate_foreign(&mut self, old: Pointer, size: u64) -> Pointer {
        // SAFETY: `old` came from foreign code, and the program must pass a valid pointer, as in native code.
        let new = self
            .with_foreign_call("realloc".into(), None, |_| unsafe { libc::realloc(old.address as *mut _, size as _) });
        self.memory.import_pointer(new as u64)
    }

    pub(crate) fn get_foreign_usable_size(&mut self, start: Pointer) -> u64 {
        // SAFETY: `start` came from foreign code, and the program must pass a valid pointer, as in native code.
        let query_size = |_: &mut Self| unsafe { libc::malloc_usable_size(start.address as *mut _) };
        self.with_foreign_call("malloc_usable_size".into(), None, query_size) as u64
    }
}
