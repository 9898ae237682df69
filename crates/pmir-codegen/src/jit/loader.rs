//! Safe wrappers for the dynamic loader's interface.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

/// A reference to a loaded library. Dropping the last one unloads the library.
pub struct Library(NonNull<c_void>);

/// The first fields of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    base_address: usize,
    path: *const c_char,
}

impl Library {
    /// Loads the library `name` with the given `dlopen` flags.
    ///
    /// # Safety
    ///
    /// The initialisers of the library and of its dependencies run.
    pub unsafe fn load(name: &Path, flags: c_int) -> io::Result<Self> {
        let name = CString::new(name.as_os_str().as_bytes())?;
        // SAFETY: the caller guarantees that the initialisers are sound.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags) };
        NonNull::new(handle).map(Self).ok_or_else(|| io::Error::other(take_error().unwrap_or_default()))
    }

    /// Returns the library `name`, if it is loaded already.
    pub fn find_loaded(name: &Path) -> Option<Self> {
        // SAFETY: `RTLD_NOLOAD` loads no library, so no initialiser runs.
        unsafe { Self::load(name, libc::RTLD_NOLOAD) }.ok()
    }

    /// Returns the address of `name` in the library or its dependencies, searched breadth first.
    pub fn find_symbol(&self, name: &str) -> Option<usize> {
        find_symbol(self.0.as_ptr(), name)
    }

    /// The file that the library was loaded from.
    pub fn get_path(&self) -> PathBuf {
        // SAFETY: a link map's path is a C string.
        unsafe { to_path(self.get_link_map().path) }
    }

    /// The address that the library's virtual addresses are relative to.
    pub fn get_base_address(&self) -> usize {
        self.get_link_map().base_address
    }

    /// Returns the module ID that selects the library's thread-local segment in `__tls_get_addr`.
    pub fn get_tls_module_id(&self) -> usize {
        let mut id = 0usize;
        // SAFETY: this request writes a `size_t`.
        unsafe { libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_TLS_MODID, (&raw mut id).cast()) };
        id
    }

    /// Keeps the library loaded until the process exits.
    pub fn leak(self) -> ManuallyDrop<Self> {
        ManuallyDrop::new(self)
    }

    fn get_link_map(&self) -> &LinkMap {
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: this request writes a pointer, which is valid while the library is loaded.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            &*map
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// Returns the address of `name` in the global scope: the executable, its libraries, and those loaded with
/// `RTLD_GLOBAL`.
pub fn find_global_symbol(name: &str) -> Option<usize> {
    find_symbol(libc::RTLD_DEFAULT, name)
}

/// As for the linker, `name@VERSION` names one version of a symbol.
fn find_symbol(handle: *mut c_void, name: &str) -> Option<usize> {
    // SAFETY: the handle is open or `RTLD_DEFAULT`, and the strings live until the call returns.
    let address = unsafe {
        match name.split_once('@') {
            Some((name, version)) => {
                libc::dlvsym(handle, CString::new(name).ok()?.as_ptr(), CString::new(version).ok()?.as_ptr())
            }
            None => libc::dlsym(handle, CString::new(name).ok()?.as_ptr()),
        }
    };
    (!address.is_null()).then_some(address as usize)
}

/// Returns the message of this thread's last failed loader call. The next `dlerror` returns null.
pub fn take_error() -> Option<String> {
    // SAFETY: `dlerror` returns null or a C string.
    unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned()) }
}

/// Calls `visit` for the executable and each loaded library. It must not load or unload one.
pub fn for_each_object(mut visit: &mut dyn FnMut(&libc::dl_phdr_info)) {
    unsafe extern "C" fn call_visitor(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the pointer given below.
        unsafe { (*visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info)>())(&*info) };
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call_visitor), (&raw mut visit).cast()) };
}

/// Returns the paths of the loaded objects, in load order.
pub fn list_loaded_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    // SAFETY: an object's name is a C string.
    for_each_object(&mut |object| paths.push(unsafe { to_path(object.dlpi_name) }));
    paths
}

/// `text` must be a C string.
unsafe fn to_path(text: *const c_char) -> PathBuf {
    // SAFETY: the caller guarantees that `text` is a C string.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into()
}

/// Writes `bytes` to an anonymous file. Returns a path for `dlopen`, which is valid until the file is dropped.
pub fn create_memory_file(bytes: &[u8]) -> io::Result<(File, PathBuf)> {
    static FILE_COUNT: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"pmir".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    // A debugger opens the path too, and would resolve `/proc/self` to its own process.
    let process_id = std::fs::read_link("/proc/self")?;
    // The loader identifies a library by the spelling of its path, and descriptors are reused. So each path encodes a
    // serial number in binary, with separators that do not change its meaning.
    let serial_number = format!("{:b}", FILE_COUNT.fetch_add(1, Ordering::Relaxed));
    let separators = serial_number.replace('0', "/").replace('1', "./");
    let path = format!("/proc/{}/fd/{separators}{}", process_id.display(), file.as_raw_fd());
    Ok((file, path.into()))
}
