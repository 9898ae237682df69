//! Calls from foreign code into the interpreted program.

use std::ffi::c_void;
use std::ptr;

use pmir_ir::{Colour, Diagnostic, FuncId, Type};

use crate::error::{InterpResult, Stop};
use crate::exec::foreign::crash::exit_immediately;
use crate::exec::foreign::with_suspended_machine;
use crate::host::{Callback, is_word_sized};
use crate::machine::Machine;
use crate::value::{Repr, extend_bits};

/// The maximum nesting depth of callbacks, each of which consumes the host's stack.
const MAX_CALLBACK_DEPTH: usize = 32;

/// The body of every libffi closure.
pub(super) unsafe extern "C" fn enter_callback(
    _: &libffi::low::ffi_cif,
    result: &mut u64,
    arguments: *const *const c_void,
    callback: &Callback,
) {
    let run_callback = |machine: &mut Machine| match machine.host.failure {
        Some(_) => Ok(0),
        // SAFETY: libffi passes the arguments that the closure's CIF describes.
        None => unsafe { machine.run_callback(callback.function, arguments) },
    };
    if callback.thread == std::thread::current().id()
        && let Some(word) = with_suspended_machine(run_callback)
    {
        *result = word;
        return;
    }
    // SAFETY: the declarations are alive, immutable and `Sync`.
    let decls = unsafe { &*callback.decls };
    let message = "the interpreter cannot be called by C from another thread or a signal handler";
    let help =
        format!("C called `{}`; `--engine jit` runs the program natively", decls.function_name(callback.function));
    let error = Diagnostic::error(decls[callback.function].span, message).help(help);
    eprintln!("{}", error.render(&decls.sources, Colour::Never));
    exit_immediately(1)
}

impl Machine<'_> {
    /// # Safety
    /// `arguments` must point to the address of each of `function`'s arguments.
    unsafe fn run_callback(&mut self, function: FuncId, arguments: *const *const c_void) -> InterpResult<u64> {
        let (abi, signature) = (self.abi, self.module.decls.signature(function));
        if self.find_running_foreign_call().is_some_and(|call| call.comparator == Some(function)) {
            self.check_comparator(function)?;
        }
        let has_result = signature.result != Type::VOID;
        let has_word_parameters = signature.params.iter().all(|&ty| is_word_sized(abi, ty));
        if signature.variadic || !has_word_parameters || has_result && !is_word_sized(abi, signature.result) {
            let name = abi.function_name(function);
            return Err(Stop::new_unsupported(format!("let C call `{name}`: only numbers and pointers can be passed")));
        }
        if self.host.calls.len() > MAX_CALLBACK_DEPTH {
            return Err(Stop::new_unsupported(format!("nest more than {MAX_CALLBACK_DEPTH} calls from C")));
        }
        let mut values = Vec::new();
        for (index, &ty) in signature.params.iter().enumerate() {
            let (repr, mut bytes) = (Repr::from_type(abi, ty), [0; 8]);
            // SAFETY: each argument has its type's size, which is at most a word.
            unsafe { ptr::copy((*arguments.add(index)).cast(), bytes.as_mut_ptr(), repr.size() as usize) };
            values.push(self.import_value(repr, u64::from_le_bytes(bytes)));
        }
        let returned = self.call_and_run(function, &values)?;
        if !has_result {
            return Ok(0);
        }
        self.memory.mark_value_escaped(returned);
        let repr = Repr::from_type(abi, signature.result);
        Ok(extend_bits(self.encode_value(repr, returned)?[0], repr.as_scalar().bits(), repr.as_scalar()))
    }
}
