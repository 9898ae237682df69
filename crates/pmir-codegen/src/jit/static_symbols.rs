//! The symbols that a linked program takes from static archives, the start files or the linker, and that no shared
//! library defines.

use std::ffi::{c_int, c_void};

/// A function of `libc_nonshared.a`. It calls `target` with its `parameter_count` arguments, `null_count` null
/// pointers, and `__dso_handle`, which lets the C library unregister the handler when the module is unloaded.
pub struct Forwarder {
    pub target: usize,
    pub parameter_count: usize,
    pub null_count: usize,
}

unsafe extern "C" {
    fn __cxa_atexit(handler: *const c_void, argument: *const c_void, dso_handle: *const c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: *const c_void, dso_handle: *const c_void) -> c_int;
    fn __register_atfork(
        prepare: *const c_void,
        parent: *const c_void,
        child: *const c_void,
        dso_handle: *const c_void,
    ) -> c_int;
}

/// Returns the symbol that `name` calls, if `libc_nonshared.a` defines `name`.
pub fn find_forwarded_symbol(name: &str) -> Option<&'static str> {
    Some(find_archive_function(name)?.0)
}

/// Returns the implementation of `name`, if `libc_nonshared.a` defines it.
pub fn find_forwarder(name: &str) -> Option<Forwarder> {
    Some(find_archive_function(name)?.1)
}

fn find_archive_function(name: &str) -> Option<(&'static str, Forwarder)> {
    let (target_name, target, parameter_count, null_count) = match name {
        "atexit" => ("__cxa_atexit", __cxa_atexit as *const (), 1, 1),
        "at_quick_exit" => ("__cxa_at_quick_exit", __cxa_at_quick_exit as *const (), 1, 0),
        "pthread_atfork" | "__pthread_atfork" => ("__register_atfork", __register_atfork as *const (), 3, 0),
        _ => return None,
    };
    Some((target_name, Forwarder { target: target as usize, parameter_count, null_count }))
}

/// Whether only a linker can provide `name`. The functions of [`find_forwarder`] are excluded.
pub fn is_link_time_symbol(name: &str) -> bool {
    const LINKER_SYMBOLS: &str = "_DYNAMIC _GLOBAL_OFFSET_TABLE_ __bss_start __bss_start__ __bss_end__ __ehdr_start \
        __end__ __etext __executable_start __fini_array_end __fini_array_start __init_array_end __init_array_start \
        __preinit_array_end __preinit_array_start _bss_end__ _edata _end _etext edata end etext";
    const START_FILE_SYMBOLS: &str = "_IO_stdin_used __TMC_END__ __data_start _fini _init _start data_start";
    const ARCHIVE_PREFIXES: &str = "DW.ref. __CTOR_LIST__ __DTOR_LIST__ __aarch64_ __avx_ __bid __binary __clz_tab \
        __cpu_ __dfp_ __dpd_ __eprintf __gcc_bcmp __generic_findstack __generic_morestack __generic_releasestack \
        __init_cpu_features __morestack __popcount_tab __sfp_ __splitstack_ __sse_ __stack_chk_fail_local \
        __stack_split_ __sync_ __udiv_w_sdiv __wrap_pthread_create isinfd";
    LINKER_SYMBOLS.split(' ').chain(START_FILE_SYMBOLS.split(' ')).any(|symbol| symbol == name)
        || ARCHIVE_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}
