//! The symbols that JIT code imports from the JIT's runtime.

/// Identifies a module to `__cxa_atexit`. In the JIT, its address is that of the module's runtime state.
pub const DSO_HANDLE: &str = "__dso_handle";
/// Reports a trap. Its arguments are [`DSO_HANDLE`], the reason, and the start and end of the span.
pub const TRAP: &str = "pmir.trap";
/// `__tls_get_addr`, under a name that a module cannot interpose on.
pub const TLS_GET_ADDR: &str = "pmir.thread_local";

/// Whether `name` is reserved for the JIT's runtime.
pub fn is_reserved(name: &str) -> bool {
    name.starts_with("pmir.") || name == DSO_HANDLE
}
