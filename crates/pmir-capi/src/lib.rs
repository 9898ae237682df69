//! The C API of pmir, which parses text and produces diagnostics, JIT code, objects and layouts.
//!
//! `include/pmir.h` is generated from this crate, and states the conventions that every function follows.
#![expect(unsafe_code, reason = "this crate is a foreign function interface")]
#![expect(clippy::missing_safety_doc, reason = "one contract covers every function, at the top of the header")]

mod boundary;
mod compile;
mod error;
mod layout;

pub use boundary::*;
pub use compile::*;
pub use error::*;
pub use layout::*;
