//! The run-time support that JIT code calls: trap reporting, startup, thread-local storage and `__dso_handle`.

use std::ffi::{c_char, c_void};
use std::io::Write;
use std::sync::{Mutex, OnceLock, PoisonError};

use pmir_ir::Span;

use super::call_as_outermost;
use super::libraries::load_cxx_library;
use super::thread_locals::__tls_get_addr;
use crate::symbols::runtime_names;
use crate::trap::{Trap, TrapReason};

/// The run-time state of one loaded module.
pub struct Runtime {
    on_trap: Option<Box<dyn Fn(Trap) + Send + Sync>>,
    /// The addresses of the startup functions that have yet to run.
    startup_functions: Mutex<Vec<usize>>,
    /// The rendered errors for [`abort_on_undefined_symbol`].
    pub undefined_report: OnceLock<String>,
}

impl Runtime {
    /// The result is boxed because its address is the module's `__dso_handle`.
    pub fn new(on_trap: Option<Box<dyn Fn(Trap) + Send + Sync>>) -> Box<Self> {
        Box::new(Self { on_trap, startup_functions: Mutex::default(), undefined_report: OnceLock::new() })
    }

    /// The address of `__dso_handle`.
    pub fn handle(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Sets the functions that the next [`run_startup`] runs.
    pub fn set_startup_functions(&self, addresses: Vec<usize>) {
        *self.startup_functions.lock().unwrap_or_else(PoisonError::into_inner) = addresses;
    }

    /// The address of `name`, if the runtime defines it.
    pub fn find_symbol(&self, name: &str) -> Option<usize> {
        let address = match name {
            runtime_names::DSO_HANDLE => return Some(self.handle()),
            runtime_names::TRAP => report_trap as *const (),
            runtime_names::TLS_GET_ADDR => __tls_get_addr as *const (),
            "dlsym" => call_dlsym as *const (),
            "dlvsym" => call_dlvsym as *const (),
            _ => return None,
        };
        Some(address as usize)
    }
}

/// Runs the module's startup functions, unless they have run. They must be sound.
pub unsafe extern "C" fn run_startup(runtime: &Runtime) {
    let functions = std::mem::take(&mut *runtime.startup_functions.lock().unwrap_or_else(PoisonError::into_inner));
    for function in functions {
        // SAFETY: a startup function has no parameters or result, and the caller guarantees that it is sound.
        unsafe { call_as_outermost(0, std::ptr::null_mut(), std::ptr::null(), function as *const u8) };
    }
}

/// The target of every undefined symbol. A library's initialiser may call the module before the link error is returned.
pub extern "C" fn abort_on_undefined_symbol(runtime: &Runtime) -> ! {
    let report = runtime.undefined_report.get().map_or("", String::as_str);
    let _ = writeln!(std::io::stderr(), "{report}error: a library's initialiser reached an undefined symbol");
    std::process::abort()
}

extern "C" fn report_trap(runtime: &Runtime, reason: TrapReason, start: u32, end: u32) -> ! {
    // SAFETY: `fflush` accepts null, which means all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if let Some(on_trap) = &runtime.on_trap {
        on_trap(Trap { reason, span: Span { start, end } });
    }
    std::process::abort()
}

/// Wraps `dlsym` to load the C++ library first, as a linked program has it. `RTLD_NEXT` needs a return address in a
/// loaded object, so this must not be a tail call.
unsafe extern "C" fn call_dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    load_cxx_library();
    // SAFETY: the caller of `Jit::new` guarantees that the module passes valid arguments.
    std::hint::black_box(unsafe { libc::dlsym(handle, name) })
}

/// Wraps `dlvsym` in the same way as [`call_dlsym`].
unsafe extern "C" fn call_dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void {
    load_cxx_library();
    // SAFETY: the caller of `Jit::new` guarantees that the module passes valid arguments.
    std::hint::black_box(unsafe { libc::dlvsym(handle, name, version) })
}
