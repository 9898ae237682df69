//! Turns symbols into bytes and relocations: functions through Cranelift, and stubs and data directly.
//!
//! The result is a [`Program`], which is independent of the output format.

mod code_cache;
mod data;
mod data_limit;
mod definition;
mod frame;
mod function;
mod infinite_loops;
mod live_ranges;
mod lsda;
mod program;
mod relocation;
mod stubs;
mod traversal;

pub use data_limit::MIN_RESERVED_BYTES;
pub use definition::{Contents, Definition, ExceptionInfo, FunctionInfo, LineEntry, Relocation};
pub use frame::FrameInfo;
pub use lsda::Lsda;
pub use program::{Program, ProgramItem};
