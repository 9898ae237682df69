//! Registers JIT frames with the process's unwinder.

use super::loader::find_global_symbol;

type FrameFunction = unsafe extern "C" fn(eh_frame: *const u8);

unsafe extern "C" {
    fn __register_frame(eh_frame: *const u8);
    fn __deregister_frame(eh_frame: *const u8);
}

/// An `.eh_frame` section that stays registered with the unwinder until this is dropped.
pub struct Registration {
    eh_frame: Vec<u8>,
    deregister: FrameFunction,
}

/// Registers `eh_frame`, which must describe loaded code and end in a zero length.
pub unsafe fn register_eh_frame(eh_frame: Vec<u8>) -> Registration {
    // libgcc's `__register_frame` takes a section. That of LLVM's libunwind takes one FDE, and these take a section.
    let add_section = find_global_symbol("__unw_add_dynamic_eh_frame_section");
    let functions =
        add_section.and_then(|add| Some([add, find_global_symbol("__unw_remove_dynamic_eh_frame_section")?]));
    let [register, deregister]: [FrameFunction; 2] = match functions {
        // SAFETY: both take the address of a section.
        Some(functions) if is_active_unwinder(functions[0]) => unsafe {
            std::mem::transmute::<[usize; 2], [FrameFunction; 2]>(functions)
        },
        _ => [__register_frame, __deregister_frame],
    };
    // SAFETY: the section is valid, and stays at its address until `drop` deregisters it.
    unsafe { register(eh_frame.as_ptr()) };
    Registration { eh_frame, deregister }
}

/// Whether the library that contains `address` is the first unwinder in the search order. A process may have both.
fn is_active_unwinder(address: usize) -> bool {
    let get_base_address = |address: usize| {
        // SAFETY: a zeroed `Dl_info` is valid, and `dladdr` accepts any address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address as *const _, &mut info);
            info.dli_fbase
        }
    };
    get_base_address(address) == get_base_address(__register_frame as *const () as usize)
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `register_eh_frame` registered this section with the same unwinder.
        unsafe { (self.deregister)(self.eh_frame.as_ptr()) };
    }
}
