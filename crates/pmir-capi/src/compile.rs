//! Parsing, compilation, object emission and the JIT.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use pmir::{Compiled, Host, Jit, Level, Module, Options, Scope, Sources};

use crate::boundary::{
    create_usage_error, free_handle, parse_target, read_slice, read_string, require_non_null, run_entry_point,
};
use crate::{PmirBytes, PmirError};

/// A verified, target-independent module.
pub struct PmirModule(pub(crate) Module);

/// A module that has been lowered and optimised for one target.
pub struct PmirCompiled(Compiled);

/// A module's code and data in this process.
pub struct PmirJit(Jit);

/// One source file of a module.
#[repr(C)]
pub struct PmirSource {
    /// The file name in diagnostics.
    pub name: *const c_char,
    /// The contents, which need no NUL terminator.
    pub text: *const c_char,
    /// The length of `text` in bytes.
    pub length: usize,
}

/// The options of a compilation. A zeroed structure means `-O0` for the host, with no assumption about other code.
#[repr(C)]
pub struct PmirOptions {
    /// A triple such as "aarch64-linux-gnu", or NULL for the host.
    pub target: *const c_char,
    /// The optimisation level: 0, or 1 to 3 to optimise.
    pub level: u32,
    /// Whether to emit DWARF line tables, and to register JIT code with a debugger.
    pub debug_info: bool,
    /// The names of the only functions that are called from outside. If there are any, the module is a whole program,
    /// and the optimiser assumes that it sees every subclass.
    pub roots: *const *const c_char,
    /// The length of `roots`.
    pub root_count: usize,
}

/// A function or variable of the host that a module declares.
#[repr(C)]
pub struct PmirSymbol {
    /// The symbol name, without an `@`.
    pub name: *const c_char,
    /// The address that the symbol resolves to.
    pub address: *const c_void,
}

/// The symbols and libraries that the host provides, in addition to its exported symbols and the C and C++ libraries.
#[repr(C)]
pub struct PmirHost {
    /// Symbols, which take precedence over those of any library.
    pub symbols: *const PmirSymbol,
    /// The length of `symbols`.
    pub symbol_count: usize,
    /// Shared libraries to load, named as for `dlopen`.
    pub libraries: *const *const c_char,
    /// The length of `libraries`.
    pub library_count: usize,
}

/// Parses and verifies `count` source files as one module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_parse(
    sources: *const PmirSource,
    count: usize,
    out: Option<&mut MaybeUninit<Box<PmirModule>>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes valid arrays and strings.
    run_entry_point(out, || unsafe {
        let mut files = Sources::default();
        for source in read_slice(sources, count, "sources")? {
            files.add_reader(
                read_string(source.name, "name")?,
                read_slice(source.text.cast::<u8>(), source.length, "text")?,
            )?;
        }
        Ok(Box::new(PmirModule(files.parse()?)))
    })
}

/// Prints `module` as text, which parses to an equivalent module.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_module_print(
    module: Option<&PmirModule>,
    out: Option<&mut MaybeUninit<PmirBytes>>,
) -> Option<Box<PmirError>> {
    run_entry_point(out, || Ok(PmirBytes::new(require_non_null(module, "module")?.0.to_string())))
}

/// Frees a module that has not been compiled.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_module_free(module: Option<Box<PmirModule>>) {
    free_handle(module);
}

/// Runs the passes. It takes ownership of `module`, even on failure. NULL `options` mean `-O2` for the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_compile(
    module: Option<Box<PmirModule>>,
    options: Option<&PmirOptions>,
    out: Option<&mut MaybeUninit<Box<PmirCompiled>>>,
) -> Option<Box<PmirError>> {
    run_entry_point(out, || {
        let module = require_non_null(module, "module")?.0;
        // SAFETY: the caller passes valid options.
        let options = options.map_or(Ok(Options::default()), |options| unsafe { options.to_options(&module) })?;
        Ok(Box::new(PmirCompiled(module.compile(&options)?)))
    })
}

/// As pmir_compile, for a shared library whose exported functions and globals the dynamic linker may interpose.
/// `options` must have no roots.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_compile_shared(
    module: Option<Box<PmirModule>>,
    options: Option<&PmirOptions>,
    out: Option<&mut MaybeUninit<Box<PmirCompiled>>>,
) -> Option<Box<PmirError>> {
    run_entry_point(out, || {
        let module = require_non_null(module, "module")?.0;
        // SAFETY: the caller passes valid options.
        let options = options.map_or(Ok(Options::default()), |options| unsafe { options.to_options(&module) })?;
        if options.scope != Scope::Library {
            return Err(create_usage_error("a shared library is not a whole program, so `root_count` must be 0"));
        }
        Ok(Box::new(PmirCompiled(module.compile(&Options { scope: Scope::SharedLibrary, ..options })?)))
    })
}

impl PmirOptions {
    /// Resolves the root names in `module`. The pointers in `self` must be valid.
    unsafe fn to_options(&self, module: &Module) -> pmir::Result<Options> {
        let level = match self.level {
            0 => Level::O0,
            1..=3 => Level::O2,
            other => return Err(create_usage_error(format!("`level` is from 0 to 3, not {other}"))),
        };
        // SAFETY: the caller guarantees that the pointers are valid.
        let (target, roots) = unsafe {
            let roots = read_slice(self.roots, self.root_count, "roots")?
                .iter()
                .map(|&root| module.function(read_string(root, "root")?));
            (parse_target(self.target)?, roots.collect::<pmir::Result<Vec<_>>>()?)
        };
        let scope = if roots.is_empty() { Scope::Library } else { Scope::Whole(roots) };
        Ok(Options { target, level, scope, debug_info: self.debug_info, ..Options::default() })
    }
}

/// Generates a position-independent ELF object.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_compiled_object(
    compiled: Option<&PmirCompiled>,
    out: Option<&mut MaybeUninit<PmirBytes>>,
) -> Option<Box<PmirError>> {
    run_entry_point(out, || require_non_null(compiled, "compiled")?.0.object().map(PmirBytes::new))
}

/// Prints the optimised module as text.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_compiled_print(
    compiled: Option<&PmirCompiled>,
    out: Option<&mut MaybeUninit<PmirBytes>>,
) -> Option<Box<PmirError>> {
    run_entry_point(out, || Ok(PmirBytes::new(require_non_null(compiled, "compiled")?.0.to_string())))
}

/// Frees `compiled`. A PmirJit that was created from it remains valid.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_compiled_free(compiled: Option<Box<PmirCompiled>>) {
    free_handle(compiled);
}

/// Generates code in memory, and runs the module's startup functions. `host` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_jit_new(
    compiled: Option<&PmirCompiled>,
    host: Option<&PmirHost>,
    out: Option<&mut MaybeUninit<Box<PmirJit>>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes valid arrays and strings, and guarantees that the code and the symbols are sound.
    run_entry_point(out, || unsafe {
        let mut jit_host = Host::default();
        if let Some(host) = host {
            for symbol in read_slice(host.symbols, host.symbol_count, "symbols")? {
                jit_host = jit_host.symbol(read_string(symbol.name, "name")?, symbol.address.cast());
            }
            for &library in read_slice(host.libraries, host.library_count, "libraries")? {
                jit_host = jit_host.library(read_string(library, "library")?);
            }
        }
        Ok(Box::new(PmirJit(require_non_null(compiled, "compiled")?.0.jit(jit_host)?)))
    })
}

/// Looks up a function by its name in the text form, such as "@main", "C::m" or "C::m[fn(i32)]". Cast the result to the
/// function's type, in which a method has `this` as its first parameter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_jit_function(
    jit: Option<&PmirJit>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<PmirFunction>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes a string, and calls the function only with its declared signature.
    run_entry_point(out, || unsafe { require_non_null(jit, "jit")?.0.get(read_string(name, "name")?) })
}

/// A function of any type.
pub type PmirFunction = unsafe extern "C" fn();

/// Returns the address of the externally visible function or global `symbol`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_jit_symbol(
    jit: Option<&PmirJit>,
    symbol: *const c_char,
    out: Option<&mut MaybeUninit<*mut c_void>>,
) -> Option<Box<PmirError>> {
    run_entry_point(out, || {
        // SAFETY: the caller passes a string.
        let symbol = unsafe { read_string(symbol, "symbol") }?;
        let address = require_non_null(jit, "jit")?.0.symbol(symbol);
        Ok(address
            .ok_or_else(|| create_usage_error(format!("the module exports no symbol `{symbol}`")))?
            .cast_mut()
            .cast())
    })
}

/// Destroys the module's globals and frees its code, none of which may be running.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_jit_free(jit: Option<Box<PmirJit>>) {
    free_handle(jit);
}
