//! Loads a module into this process. The module either behaves as in a linked program, or fails to load.
#![expect(unsafe_code, reason = "the JIT loads and runs generated code")]

mod debugger;
mod image;
mod interposition;
mod libraries;
mod loader;
mod memory;
mod outermost;
mod runtime;
mod static_symbols;
mod synthetic_library;
mod thread_locals;
mod unwinder;

use std::ffi::{c_int, c_void};
use std::path::PathBuf;

use image::{Image, Imports};
use interposition::InterpositionCheck;
use loader::Library;
use memory::Arena;
pub use outermost::call_as_outermost;
use pmir_abi::{Abi, Symbol, Target};
use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::{Colour, Diagnostic, FuncId, Linkage, Module, Span};
use runtime::Runtime;
use rustc_hash::FxHashMap;
use static_symbols::{Forwarder, find_forwarded_symbol, find_forwarder, is_link_time_symbol};
use thread_locals::TlsIndex;

use crate::machine::Program;
use crate::options::{CodegenOptions, Destination};
use crate::symbols::{CodegenUnit, Namespace, SymbolEntry, SymbolKey, explain_undefined_symbol};
use crate::trap::Trap;

/// The maximum number of undefined symbols that an abort during loading reports.
const MAX_REPORTED_SYMBOLS: usize = 50;

/// The functions to compile, and the symbols that they may import.
#[derive(Default)]
pub struct JitOptions {
    /// The functions that the host will call. Only they, the startup functions and their references are compiled.
    pub entries: Vec<FuncId>,
    /// Whether to compile every symbol that an object would export, too. It is implied if `libraries` is not empty.
    pub export_all: bool,
    /// The addresses of host symbols, which take precedence over those of libraries and of the process.
    pub symbols: Vec<(String, usize)>,
    /// Shared libraries, named as for `dlopen`. They may use the module's visible symbols, even in their initialisers.
    pub libraries: Vec<PathBuf>,
    /// Called once the module is linked, before the first initialiser of a library or of the module.
    pub on_start: Option<Box<dyn FnOnce() + Send + Sync>>,
    /// Called at a trap, once C's streams are flushed. If it returns, or there is none, the process aborts.
    pub on_trap: Option<Box<dyn Fn(Trap) + Send + Sync>>,
    /// Whether to name the functions in `/tmp/perf-PID.map`.
    pub perf_map: bool,
}

/// Why a module was not loaded.
pub enum JitError {
    /// The module would not link or run as an executable either.
    Invalid(Vec<Diagnostic>),
    /// The module needs a feature that only a linker provides.
    NeedsLinker(Diagnostic),
}

impl JitError {
    /// Whether a linked program would work.
    pub fn needs_linker(&self) -> bool {
        matches!(self, Self::NeedsLinker(_))
    }

    /// Returns the errors to report to the user.
    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        match self {
            Self::Invalid(errors) => errors,
            Self::NeedsLinker(error) => vec![error.help("link an executable, as `--engine linked` does")],
        }
    }
}

impl From<Diagnostic> for JitError {
    fn from(error: Diagnostic) -> Self {
        Self::Invalid(vec![error])
    }
}

/// A module in memory, ready to be called. Dropping it runs its at-exit destructors and frees its code.
pub struct Jit {
    functions: FxHashMap<FuncId, usize>,
    symbols: FxHashMap<Box<str>, usize>,
    errno_after_startup: c_int,
    libraries: Option<Library>,
    /// Whether the image must stay mapped after `drop`, because a thread may still run a thread-local destructor.
    outlives_drop: bool,
    /// It is `None` only during `drop`.
    image: Option<Image>,
}

// SAFETY: no field is tied to a thread. Library handles and the debugger's list belong to the process.
unsafe impl Send for Jit {}
// SAFETY: through a shared reference, only the two maps and an integer are read.
unsafe impl Sync for Jit {}

unsafe extern "C" {
    fn __cxa_finalize(dso_handle: *const c_void);
}

impl Jit {
    /// A function without parameters that a module exports to its libraries. It runs the module's startup functions,
    /// which otherwise run after every initialiser of the libraries.
    pub const RUN_STARTUP_SYMBOL: &str = "__pmir_run_startup";

    /// Compiles and loads `module`, and runs its startup functions.
    ///
    /// # Safety
    ///
    /// The startup and at-exit code of the module and of the libraries runs unchecked, and each host symbol must be
    /// what the module declares it to be. None of the module's code may run or be on a stack once the `Jit` is dropped.
    pub unsafe fn new(
        module: &Module,
        abi: Abi<'_>,
        options: &CodegenOptions,
        mut jit: JitOptions,
    ) -> Result<Jit, JitError> {
        if abi.target != Target::host() {
            return Err(Diagnostic::error(Span::NONE, "the JIT runs only code for this machine's target").into());
        }
        let mut unit = None;
        let (unit, program) = run_in_pool(Workload::for_compiling(module), || {
            let unit = &*unit.insert(CodegenUnit::new(module, abi, options, Destination::Jit));
            if unit.replaces_allocation() {
                // If the C++ library is loaded as one of the module's libraries, it binds to the module's operators.
                jit.libraries.push(libraries::CXX_LIBRARY.into());
            }
            let functions = jit.entries.iter().copied().chain(unit.startup_functions());
            let mut roots: Vec<_> = functions.map(Symbol::Function).collect();
            if jit.export_all || !jit.libraries.is_empty() {
                roots.extend(unit.collect_exports());
            }
            (unit, Program::compile_reachable(unit, &roots))
        });
        let mut program = program.map_err(JitError::Invalid)?;
        let host_symbols: FxHashMap<String, usize> = jit.symbols.into_iter().collect();
        let visible_symbols = collect_exports(unit, &program);
        check_imports(&program, &host_symbols, &visible_symbols)?;
        let imports = program.imports().map(|(name, _)| name).collect();
        let interposition = InterpositionCheck::new(visible_symbols, imports, &jit.libraries);
        interposition.check_before_loading().map_err(JitError::NeedsLinker)?;

        let arena = Arena::for_program(&program)?;
        let mut image = Image::new(unit, &mut program, arena, Runtime::new(jit.on_trap))?;
        let items = || program.items.iter().map(|item| item.entry).enumerate();
        let symbols: FxHashMap<Box<str>, usize> = items()
            .filter(|(_, entry)| is_visible(entry) && !entry.thread_local)
            .filter_map(|(index, entry)| Some((entry.name.clone()?, image.get_address(index))))
            .collect();
        let mut exports = Vec::new();
        if !jit.libraries.is_empty() {
            let target = runtime::run_startup as *const () as usize;
            let run_startup = image.add_forwarder(Forwarder { target, parameter_count: 0, null_count: 0 });
            exports.extend(symbols.iter().map(|(name, &address)| (&**name, address)));
            exports.push((Self::RUN_STARTUP_SYMBOL, run_startup));
        }

        let (on_start, perf_map) = (jit.on_start, jit.perf_map);
        let mut linker = Linker { unit, program: &program, host_symbols, interposition, on_start, perf_map };
        let mut link_result = Ok(());
        let libraries = if jit.libraries.is_empty() {
            link_result = linker.link(&mut image, None);
            None
        } else {
            let link = &mut |libraries: &Library| link_result = linker.link(&mut image, Some(libraries));
            // SAFETY: the caller guarantees that the libraries' initialisers are sound.
            let loaded = unsafe { libraries::load_libraries(&jit.libraries, exports, link) };
            Some(loaded.map_err(|error| Diagnostic::error(Span::NONE, format!("cannot load a library: {error}")))?)
        };
        // SAFETY: the caller guarantees that the startup functions are sound. There are none if linking failed.
        let errno_after_startup = unsafe {
            runtime::run_startup(&image.runtime);
            *libc::__errno_location()
        };

        let compiled = program.functions().filter_map(|(index, item, _)| match item.entry.key {
            SymbolKey::Abi(Symbol::Function(function)) => Some((function, image.get_address(index))),
            _ => None,
        });
        let entries = jit.entries.iter().map(|&function| (function, linker.get_function_address(&image, function)));
        let functions = compiled.chain(entries).collect();
        let outlives_drop = program.imports().any(|(name, _)| name.starts_with("__cxa_thread_atexit"));
        // After an error, dropping this unloads the libraries.
        let jit = Jit { functions, symbols, errno_after_startup, libraries, outlives_drop, image: Some(image) };
        link_result.map(|()| jit)
    }

    /// The address of one of [`JitOptions::entries`], or of any other function that was compiled.
    pub fn function(&self, function: FuncId) -> Option<*const u8> {
        self.functions.get(&function).map(|&address| address as *const u8)
    }

    /// The address of a visible symbol that the module defines, if it was compiled and is not thread-local.
    pub fn symbol(&self, name: &str) -> Option<*const u8> {
        self.symbols.get(name).map(|&address| address as *const u8)
    }

    /// The value of `errno` that `main` starts with: 0, unless an initialiser set it.
    pub fn get_errno_after_startup(&self) -> c_int {
        self.errno_after_startup
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        let Some(image) = self.image.take() else { return };
        // SAFETY: this runs only the destructors that the module registered, whose code is still mapped.
        unsafe { __cxa_finalize(image.runtime.handle() as *const c_void) };
        if !self.libraries.take().is_none_or(libraries::unload_libraries) || self.outlives_drop {
            // A library that cannot be unloaded may use the module until the process ends.
            std::mem::forget(image);
        }
    }
}

fn is_visible(entry: &SymbolEntry) -> bool {
    matches!(entry.linkage, Some(Linkage::External | Linkage::Inline)) && entry.namespace == Namespace::Linker
}

/// Returns the visible definitions that an object would have, including those that the JIT does not compile.
fn collect_exports<'a>(unit: &'a CodegenUnit<'a>, program: &Program<'a>) -> FxHashMap<&'a str, &'a SymbolEntry> {
    let exported = unit.collect_exports().into_iter().map(|symbol| &unit.symbols[unit.intern(symbol)]);
    let entries = program.items.iter().map(|item| item.entry).chain(exported).filter(|entry| is_visible(entry));
    entries.filter_map(|entry| Some((entry.name.as_deref()?, entry))).collect()
}

/// Reports the errors in the imports that can be detected before any library is loaded.
fn check_imports(
    program: &Program<'_>,
    host_symbols: &FxHashMap<String, usize>,
    exports: &FxHashMap<&str, &SymbolEntry>,
) -> Result<(), JitError> {
    for (name, entry) in program.imports() {
        let is_from_host = host_symbols.contains_key(name);
        if is_from_host && entry.thread_local {
            let message = format!("`{name}` is thread-local, so the host cannot give it one address");
            let help = "export it from the process or a library, or call a host function that returns its address";
            return Err(Diagnostic::error(entry.span, message).help(help).into());
        }
        // A linked program would bind the forwarder's call to the module's own definition.
        if !is_from_host
            && let Some(target) = find_forwarded_symbol(name)
            && let Some(definition) = exports.get(target)
        {
            let message = format!("the JIT cannot replace `{target}`, which `{name}` uses");
            return Err(JitError::NeedsLinker(Diagnostic::error(definition.span, message)));
        }
        // A library may define a name that is not reserved, such as `end`, so only reserved names are checked here.
        if !is_from_host && name.starts_with('_') && is_link_time_symbol(name) {
            return Err(create_link_time_error(name, entry));
        }
    }
    Ok(())
}

fn create_link_time_error(name: &str, entry: &SymbolEntry) -> JitError {
    let message = format!("the JIT cannot provide `{name}`, which comes from the linker or a static library");
    JitError::NeedsLinker(Diagnostic::error(entry.span, message))
}

/// The state for the steps that run after the libraries are mapped and before their initialisers run.
struct Linker<'a> {
    unit: &'a CodegenUnit<'a>,
    program: &'a Program<'a>,
    host_symbols: FxHashMap<String, usize>,
    interposition: InterpositionCheck<'a>,
    on_start: Option<Box<dyn FnOnce() + Send + Sync>>,
    perf_map: bool,
}

impl Linker<'_> {
    fn link(&mut self, image: &mut Image, libraries: Option<&Library>) -> Result<(), JitError> {
        let (mut imports, mut missing, mut abort_address) = (Imports::default(), Vec::new(), None);
        for (name, entry) in self.program.imports() {
            let address = self.resolve_import(image, name, entry, libraries).unwrap_or_else(|| {
                missing.push((name, entry));
                let target = runtime::abort_on_undefined_symbol as *const () as usize;
                *abort_address
                    .get_or_insert_with(|| image.add_forwarder(Forwarder { target, parameter_count: 0, null_count: 0 }))
            });
            imports.insert(name.into(), address);
        }
        // The libraries' initialisers run even after an error, and may call the module.
        image.link(self.unit, self.program, imports)?;
        let undefined = missing.iter().filter(|(name, _)| !is_link_time_symbol(name));
        let errors: Vec<_> = undefined.map(|(_, entry)| explain_undefined_symbol(self.unit.abi, entry)).collect();
        if !errors.is_empty() {
            let render = |error: &Diagnostic| error.render(&self.unit.module.decls.sources, Colour::Never) + "\n\n";
            if libraries.is_some() {
                image
                    .runtime
                    .undefined_report
                    .get_or_init(|| errors.iter().take(MAX_REPORTED_SYMBOLS).map(render).collect());
            }
            return Err(JitError::Invalid(errors));
        }
        if let Some((name, entry)) = missing.first() {
            return Err(create_link_time_error(name, entry));
        }
        self.interposition.check_after_loading(libraries).map_err(JitError::NeedsLinker)?;
        if self.perf_map {
            debugger::write_perf_map(self.program, |index| image.get_address(index))
                .map_err(|error| Diagnostic::error(Span::NONE, format!("cannot write perf's map: {error}")))?;
        }
        let startup_functions = self.unit.startup_functions().map(|id| self.get_function_address(image, id));
        image.runtime.set_startup_functions(startup_functions.collect());
        if let Some(on_start) = self.on_start.take() {
            on_start();
        }
        // A new process has neither a pending `dlerror` nor a nonzero `errno`.
        loader::take_error();
        // SAFETY: this thread's `errno` is always valid to write.
        unsafe { *libc::__errno_location() = 0 };
        Ok(())
    }

    fn resolve_import(
        &self,
        image: &mut Image,
        name: &str,
        entry: &SymbolEntry,
        libraries: Option<&Library>,
    ) -> Option<usize> {
        if let Some(address) = self.host_symbols.get(name).copied().or_else(|| image.runtime.find_symbol(name)) {
            return Some(address);
        }
        if let Some(forwarder) = find_forwarder(name) {
            let in_libraries = libraries.and_then(|libraries| libraries.find_symbol(name));
            return Some(in_libraries.unwrap_or_else(|| image.add_forwarder(forwarder)));
        }
        let address = libraries::find_symbol(name, libraries)?;
        Some(if entry.thread_local { image.add_tls_index(TlsIndex::find(address)?) } else { address })
    }

    fn get_function_address(&self, image: &Image, function: FuncId) -> usize {
        image.get_address(self.program.item_index(self.unit.intern(Symbol::Function(function))))
    }
}
