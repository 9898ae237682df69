//! The edge to libclang: safe views of one parse.

#![allow(unsafe_code, reason = "libclang is a C library")]
#![allow(non_upper_case_globals, reason = "libclang's constants are matched by their own names")]

mod cursor;
mod library;
mod session;
mod ty;

pub use cursor::{Cursor, File, Kind, Literal, NodeId};
pub use library::MINIMUM_VERSION;
pub use session::{Inclusion, Session};
pub use ty::{RefQualifier, Shape, Ty};
