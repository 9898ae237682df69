//! Conversions at the C boundary. Pointers arrive as `Option`s of references and boxes, so a null pointer is never
//! dereferenced.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use pmir::{Error, ErrorKind, Result, Target};

use crate::PmirError;

/// A buffer that the caller owns. A NUL byte follows the contents, so text can be used as a C string.
#[repr(C)]
pub struct PmirBytes {
    /// The contents, to be freed with pmir_bytes_free.
    pub data: *mut c_char,
    /// The length in bytes, excluding the NUL terminator.
    pub length: usize,
}

impl PmirBytes {
    pub(crate) const NONE: Self = Self { data: std::ptr::null_mut(), length: 0 };

    pub(crate) fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let mut bytes = bytes.into();
        let length = bytes.len();
        bytes.push(0);
        Self { data: Box::into_raw(bytes.into_boxed_slice()).cast(), length }
    }
}

/// Frees `bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_bytes_free(bytes: PmirBytes) {
    if !bytes.data.is_null() {
        // SAFETY: `PmirBytes::new` allocated this slice.
        drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(bytes.data, bytes.length + 1)) });
    }
}

/// Returns the library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn pmir_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

pub(crate) fn create_usage_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub(crate) fn require_non_null<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| create_usage_error(format!("`{name}` is NULL")))
}

/// Runs the `body` of an entry point, and stores its result in `out`. A panic is caught and returned as an error.
pub(crate) fn run_entry_point<T>(
    out: Option<&mut MaybeUninit<T>>,
    body: impl FnOnce() -> Result<T>,
) -> Option<Box<PmirError>> {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        require_non_null(out, "out")?.write(body()?);
        Ok(())
    }));
    let error = outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(create_usage_error(format!("internal error in pmir: {}", text.unwrap_or("a panic"))))
    });
    error.err().map(|error| Box::new(PmirError::new(&error)))
}

pub(crate) fn free_handle<T>(handle: Option<Box<T>>) {
    // The panic hook has already printed the message, and a `*_free` function cannot return an error.
    _ = catch_unwind(AssertUnwindSafe(|| drop(handle)));
}

pub(crate) fn to_c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{2400}")).expect("every NUL has been replaced")
}

/// Reads the parameter `name` as UTF-8. `pointer` must be null or a C string.
pub(crate) unsafe fn read_string<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    let pointer = require_non_null(NonNull::new(pointer.cast_mut()), name)?.as_ptr();
    // SAFETY: the caller guarantees that a non-null `pointer` is valid.
    unsafe { CStr::from_ptr(pointer) }.to_str().map_err(|_| create_usage_error(format!("`{name}` is not UTF-8")))
}

/// Reads the parameter `name` as a slice. `pointer` must be null or point to `count` elements.
pub(crate) unsafe fn read_slice<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    let pointer = require_non_null(NonNull::new(pointer.cast_mut()), name)?.as_ptr();
    // SAFETY: the caller guarantees that a non-null `pointer` is valid.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// Parses `triple`, which must be a C string, or null for the host.
pub(crate) unsafe fn parse_target(triple: *const c_char) -> Result<Target> {
    if triple.is_null() {
        return Ok(Target::host());
    }
    // SAFETY: the caller guarantees that the pointers are valid.
    unsafe { read_string(triple, "target") }?.parse().map_err(|error| create_usage_error(format!("{error}")))
}
