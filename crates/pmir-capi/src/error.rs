//! Errors, as rendered text and as structured messages.

use std::ffi::{CString, c_char};

use crate::boundary::{free_handle, to_c_string};

/// An error, which consists of one or more diagnostics.
pub struct PmirError {
    rendered: CString,
    messages: Vec<PmirMessage>,
    /// Owns the strings that `messages` point to.
    _strings: Vec<CString>,
}

/// One diagnostic. Its strings live as long as its error.
#[repr(C)]
pub struct PmirMessage {
    /// The message, without its location or source lines.
    pub text: *const c_char,
    /// The labels and help texts, one per line.
    pub notes: *const c_char,
    /// The name of the source file, or NULL if the diagnostic has no location.
    pub file: *const c_char,
    /// The line number, starting at 1.
    pub line: u32,
    /// The column number in characters, starting at 1.
    pub column: u32,
}

impl PmirError {
    pub(crate) fn new(error: &pmir::Error) -> Self {
        let mut strings = Vec::new();
        let mut store_string = |text: &str| {
            strings.push(to_c_string(text));
            strings[strings.len() - 1].as_ptr()
        };
        let convert_message = |message: &pmir::Message| {
            let (file, line, column) = message.location.as_ref().map_or((std::ptr::null(), 0, 0), |location| {
                (store_string(&location.file), location.line, location.column)
            });
            PmirMessage {
                text: store_string(&message.text),
                notes: store_string(&message.notes.join("\n")),
                file,
                line,
                column,
            }
        };
        let messages = error.messages().iter().map(convert_message).collect();
        Self { rendered: to_c_string(&error.to_string()), messages, _strings: strings }
    }
}

/// Returns the error as the `pmir` command prints it, including source lines. The string lives as long as `error`.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_error_text(error: Option<&PmirError>) -> *const c_char {
    error.map_or(c"".as_ptr(), |error| error.rendered.as_ptr())
}

/// Returns the diagnostic at `index`, starting at 0, or NULL if `index` is out of range.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_error_message(error: Option<&PmirError>, index: usize) -> Option<&PmirMessage> {
    error?.messages.get(index)
}

/// Frees `error`.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_error_free(error: Option<Box<PmirError>>) {
    free_handle(error);
}
