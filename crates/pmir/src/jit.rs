//! Compiles a module into the memory of this process, and looks up its functions.
#![allow(unsafe_code, reason = "generated code is entered here")]

use std::ffi::{CString, c_char, c_int};
use std::path::PathBuf;
use std::sync::Arc;

use pmir_codegen::{JitOptions, Trap, call_as_outermost};
use pmir_ir::{self as ir, Diagnostic, FuncId};

use crate::module::{find_function, find_main};
use crate::{Compiled, Error, ErrorKind, Result, Scope, Target};

type TrapHandler = Box<dyn Fn(Error) + Send + Sync>;

/// The symbols, libraries and callbacks that the host process provides to a [`Jit`], in addition to the C and C++
/// runtime libraries.
#[derive(Default)]
pub struct Host {
    symbols: Vec<(String, usize)>,
    libraries: Vec<PathBuf>,
    on_start: Option<Box<dyn FnOnce() + Send + Sync>>,
    on_trap: Option<TrapHandler>,
    perf_map: bool,
}

impl Host {
    /// Resolves the symbol `name`, which the module declares, to `address`: an `extern "C"` function or a variable.
    pub fn symbol(mut self, name: impl Into<String>, address: *const u8) -> Self {
        self.symbols.push((name.into(), address as usize));
        self
    }

    /// Loads the shared library `path`, which is resolved as `dlopen` resolves it.
    pub fn library(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Calls `handler` once the module is linked, before the first initialiser of a library or of the module runs.
    pub fn on_start(mut self, handler: impl FnOnce() + Send + Sync + 'static) -> Self {
        self.on_start = Some(Box::new(handler));
        self
    }

    /// Calls `handler` at a trap, instead of printing the error. The process aborts if `handler` returns.
    pub fn on_trap(mut self, handler: impl Fn(Error) + Send + Sync + 'static) -> Self {
        self.on_trap = Some(Box::new(handler));
        self
    }

    /// Sets whether to write the symbol map `/tmp/perf-PID.map` for `perf`.
    pub fn perf_map(mut self, enabled: bool) -> Self {
        self.perf_map = enabled;
        self
    }
}

/// A module's code and data in this process. Dropping it destroys its globals and frees its memory.
pub struct Jit {
    code: pmir_codegen::Jit,
    ir: Arc<ir::Module>,
}

impl Compiled {
    /// Generates code in memory and runs the module's startup functions. With [`Scope::Whole`] only the roots can be
    /// looked up; otherwise every externally visible definition can. If the module would behave differently from a
    /// linked program, the error has the kind [`ErrorKind::NeedsLinker`].
    ///
    /// # Safety
    ///
    /// The startup functions and the libraries' initialisers must be sound. Each symbol of `host` must have the type
    /// that the module declares, and must outlive the result.
    pub unsafe fn jit(&self, host: Host) -> Result<Jit> {
        if self.options.target != Target::host() {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("this machine cannot run {} code", self.options.target),
            ));
        }
        let Host { symbols, libraries, on_start, on_trap, perf_map } = host;
        let module = self.ir.clone();
        let handler = on_trap.unwrap_or(Box::new(|error| eprintln!("{error}")));
        let on_trap = move |trap: Trap| {
            let diagnostic = Diagnostic::error(trap.span, format!("trap: {}", trap.reason));
            handler(Error::from_diagnostics(ErrorKind::Fault, &module.decls.sources, &[diagnostic]));
        };
        let options = JitOptions {
            entries: self.options.scope.roots().into(),
            export_all: !matches!(self.options.scope, Scope::Whole(_)),
            symbols,
            libraries,
            on_start,
            on_trap: Some(Box::new(on_trap)),
            perf_map,
        };
        // SAFETY: the caller guarantees that the startup functions and initialisers are sound.
        let code = unsafe { pmir_codegen::Jit::new(&self.ir, self.abi(), &self.options.to_codegen_options(), options) };
        let code = code.map_err(|error| {
            let kind = if error.needs_linker() { ErrorKind::NeedsLinker } else { ErrorKind::Invalid };
            Error::from_diagnostics(kind, &self.ir.decls.sources, &error.into_diagnostics())
        })?;
        Ok(Jit { code, ir: self.ir.clone() })
    }
}

impl Jit {
    /// Returns the address of the function or global whose symbol is `name`.
    pub fn symbol(&self, name: &str) -> Option<*const u8> {
        self.code.symbol(name)
    }

    /// Returns the address of `function`, or `None` if it is undefined or not externally visible.
    pub fn function(&self, function: FuncId) -> Option<*const u8> {
        self.ir.body(function).and_then(|_| self.code.function(function))
    }

    /// Looks up the function `name` as [`Module::function`](crate::Module::function) does, and casts its address to
    /// `F`.
    ///
    /// # Safety
    ///
    /// `F` must be an `extern "C"` function pointer with the function's signature, `this` first, and must not be called
    /// after the `Jit` is dropped. Use `extern "C-unwind"` if it may throw.
    pub unsafe fn get<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller guarantees that `F` matches the function's signature.
        unsafe { self.get_function_pointer(find_function(&self.ir, name)?) }
    }

    /// Calls `@main` and returns its result. `argv[0]` is the program name.
    ///
    /// # Safety
    ///
    /// The program must be sound. An exception that escapes from `@main` terminates the process.
    pub unsafe fn run_main(&self, argv: &[CString]) -> Result<i32> {
        unsafe extern "C" {
            static environ: *const *const c_char;
        }
        // The arguments are leaked, because the program may use them until the process exits.
        let pointers = argv.iter().map(|argument| argument.clone().into_raw()).chain([std::ptr::null_mut()]);
        let pointers = pointers.collect::<Vec<_>>().leak();
        let main = find_main(&self.ir)?;
        // SAFETY: `F` is a raw pointer here, which is valid for any signature.
        let address = unsafe { self.get_function_pointer(main) }?;
        set_errno(self.code.get_errno_after_startup());
        // SAFETY: `find_main` checks the signature, and on both targets a callee may ignore trailing arguments.
        unsafe { Ok(call_as_outermost(argv.len() as c_int, pointers.as_mut_ptr(), environ, address)) }
    }

    unsafe fn get_function_pointer<F: Copy>(&self, function: FuncId) -> Result<F> {
        const { assert!(size_of::<F>() == size_of::<*const u8>(), "`F` must be a function pointer") };
        let address = self.function(function).ok_or_else(|| {
            let name = self.ir.decls.function_name(function);
            Error::new(ErrorKind::Invalid, format!("`{name}` has no code: it is not defined, or not visible"))
        })?;
        // SAFETY: the sizes are equal, and the caller guarantees that `F` matches the signature.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }
}

pub(crate) fn set_errno(value: c_int) {
    // SAFETY: `__errno_location` returns a valid pointer to this thread's `errno`.
    unsafe { *libc::__errno_location() = value };
}
