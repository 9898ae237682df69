//! An interpreter for pmir that detects undefined behaviour, in the manner of Miri.
//!
//! It runs a module after the `expand` pass, whether or not it is folded. Member pointers, virtual dispatch and casts
//! are evaluated from the class hierarchy and never from vtables, so the interpreter is an independent test oracle for
//! the folder, the optimiser and the lowering.
//!
//! Each module depends only on those that precede it in this list:
//!
//! 1. `error`, `interner` and `value` define errors and register values.
//! 2. `hierarchy` searches subobject graphs, and `memory` is the checked heap.
//! 3. `host` loads shared libraries and describes the C library.
//! 4. `machine` is the state of a running program, with typed memory access and the C++ object model.
//! 5. `exec` executes instructions, builtins and foreign calls.
//! 6. `counts` and `interpreter` are the public API.

mod counts;
mod error;
mod exec;
mod hierarchy;
mod host;
mod interner;
mod interpreter;
mod machine;
mod memory;
mod value;

pub use counts::SourceOps;
pub use error::{Fault, FaultKind, Stop};
pub use interpreter::{Interpreter, Options};
pub use machine::{Checks, CrashHandler};
