//! The interface to the host process: shared libraries, symbol lookup, libffi closures and knowledge of the C library.
//!
//! This layer does not depend on the machine. Foreign code re-enters the machine through the [`Hooks`].
#![allow(unsafe_code, reason = "this module uses the dynamic loader and libffi")]

pub(crate) mod builtins;
pub(crate) mod ffi_types;
pub(crate) mod imports;
pub(crate) mod prototypes;

use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::ptr;
use std::rc::Rc;
use std::thread::ThreadId;

use libffi::middle::{Cif, Closure};
use libloading::os::unix::Library;
use pmir_abi::{Abi, AllocationFamily, AllocationFunction, AllocationKind, AllocationParameter};
use pmir_ir::{Decls, FuncId, Type};
use rustc_hash::FxHashMap;

use crate::error::{InterpResult, Stop};
use crate::host::ffi_types::convert_repr_to_ffi;
use crate::host::imports::{ImportReplacement, Interposer};
use crate::host::prototypes::Prototype;
use crate::value::Repr;

/// The entry points of the execution layer that foreign code calls.
#[derive(Clone, Copy)]
pub(crate) struct Hooks {
    pub enter_callback: libffi::low::Callback<Callback, u64>,
    /// Returns the hook that replaces the allocation function with the given symbol.
    pub find_allocator_hook: fn(&[u8]) -> Option<ImportReplacement>,
}

pub(crate) struct ForeignFunction {
    pub address: u64,
    pub name: Rc<str>,
    /// If there is no prototype, every pointer argument is assumed to escape.
    pub prototype: Option<Prototype>,
}

/// A foreign call that has not returned.
pub(crate) struct ActiveCall {
    pub name: Rc<str>,
    /// The number of interpreter frames below the call.
    pub frame_count: usize,
    /// The function that was passed as the comparator of `qsort` or `bsearch`.
    pub comparator: Option<FuncId>,
}

/// The user data of the libffi closure through which foreign code calls `function`.
pub(crate) struct Callback {
    pub function: FuncId,
    pub thread: ThreadId,
    /// The module's declarations, which outlive the interpreter and therefore this callback.
    pub decls: *const Decls,
}

pub(crate) struct Host {
    libraries: Vec<Library>,
    hooks: Hooks,
    /// Each closure, with the user data that it borrows.
    callbacks: Vec<(Closure<'static>, Box<Callback>)>,
    /// The functions that the program has called through a pointer without declaring them, by address.
    pub undeclared_functions: FxHashMap<u64, Rc<ForeignFunction>>,
    pub calls: Vec<ActiveCall>,
    /// Whether any foreign function has been called.
    pub has_run: bool,
    pub allocator: Interposer,
    /// The first error in a callback or an allocator hook. Foreign frames cannot be unwound, so the error is deferred
    /// until the foreign call returns.
    pub failure: Option<Stop>,
}

impl Host {
    /// Loads the libraries at `paths`, which are searched before libm and the process's own symbols.
    pub fn new(paths: &[PathBuf], hooks: Hooks) -> InterpResult<Self> {
        let mut libraries = Vec::new();
        for path in paths.iter().chain([&"libm.so.6".into()]) {
            // SAFETY: the user requested this library, and accepts that its initialisers run.
            let library = unsafe { Library::open(Some(path), libc::RTLD_NOW | libc::RTLD_NODELETE) };
            libraries
                .push(library.map_err(|error| Stop::new_unsupported(format!("load `{}`: {error}", path.display())))?);
        }
        libraries.push(Library::this());
        Ok(Self {
            libraries,
            hooks,
            callbacks: Vec::new(),
            undeclared_functions: FxHashMap::default(),
            calls: Vec::new(),
            has_run: false,
            allocator: Interposer::new(hooks.find_allocator_hook),
            failure: None,
        })
    }

    /// Returns the address of `symbol`. An allocation function resolves to its hook.
    pub fn find_symbol(&self, symbol: &str) -> Option<u64> {
        if let Some(hook) = (self.hooks.find_allocator_hook)(symbol.as_bytes()) {
            return Some(hook.new);
        }
        // SAFETY: the symbol is not dereferenced; only its address is used.
        let find_in = |library: &Library| unsafe { library.get::<*mut c_void>(symbol) }.ok().map(|found| *found as u64);
        self.libraries.iter().find_map(find_in)
    }

    /// Whether a loaded library defines `operator new`.
    pub fn has_cpp_runtime(&self) -> bool {
        let parameters = [AllocationParameter::Size];
        AllocationFunction::find_overload(AllocationFamily::New, AllocationKind::Allocate, &parameters)
            .is_some_and(|function| self.find_symbol(function.symbol).is_some())
    }

    /// Creates a closure through which foreign code can call `function`, and returns its address. A type that cannot
    /// be passed is described as a pointer, and is rejected when the closure is called.
    pub fn create_callback(&mut self, abi: Abi, function: FuncId) -> InterpResult<u64> {
        let signature = abi.signature(function);
        let convert =
            |ty| convert_repr_to_ffi(if is_word_sized(abi, ty) { Repr::from_type(abi, ty) } else { Repr::Pointer });
        let cif = Cif::new(signature.params.iter().map(|&ty| convert(ty)), convert(signature.result));
        let callback = Box::new(Callback { function, thread: std::thread::current().id(), decls: abi.decls });
        // SAFETY: the box is stored with the closure, and is dropped after it.
        let user_data = unsafe { &*ptr::from_ref(&*callback) };
        let closure = Closure::try_new(cif, self.hooks.enter_callback, user_data).map_err(|_| {
            Stop::new_unsupported("take a function's address: libffi cannot allocate executable memory")
        })?;
        let address = *closure.code_ptr() as usize as u64;
        self.callbacks.push((closure, callback));
        Ok(address)
    }
}

/// Whether a value of type `ty` occupies between one and eight bytes.
pub(crate) fn is_word_sized(abi: Abi, ty: Type) -> bool {
    (1..=8).contains(&Repr::from_type(abi, ty).size())
}

pub(crate) fn flush_streams() {
    // SAFETY: `fflush` accepts null, and then flushes every output stream.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Clears the pending `dlerror` message.
pub(crate) fn clear_loader_error() {
    // SAFETY: `dlerror` has no preconditions.
    unsafe { libc::dlerror() };
}

/// Returns the address of the environment, which is the `envp` argument of `main`.
pub(crate) fn get_environment() -> u64 {
    unsafe extern "C" {
        static environ: *const *const libc::c_char;
    }
    // SAFETY: libc defines `environ`, and only the pointer itself is read.
    unsafe { environ as u64 }
}

/// Returns the name of the dynamic symbol whose value is `address`.
pub(crate) fn find_symbol_name(address: u64) -> Option<String> {
    // SAFETY: `dladdr` accepts any address, and a name that it returns is a string of a loaded object.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(address as *const c_void, &mut info) != 0 && info.dli_saddr as u64 == address;
        is_found.then(|| CStr::from_ptr(info.dli_sname).to_string_lossy().into_owned())
    }
}
