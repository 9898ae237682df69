//! A typed SSA IR with a first-class C++ object model, compiled through Cranelift.
//!
//! A [`Module`] is verified, target-independent IR. [`Module::compile`] optimises it for one target, and the resulting
//! [`Compiled`] module produces an object file or a [`Jit`]. Every failure is an [`Error`], which displays as the
//! `pmir` command prints it.
//!
//! ```
//! use pmir::{Host, Module, Options};
//!
//! extern "C" fn twice(x: i32) -> i32 {
//!     2 * x
//! }
//!
//! let text = "fn @twice(i32) -> i32
//!             fn @answer(%x: i32) -> i32 { return (add (call @twice(%x)), 2) }";
//! let compiled = Module::parse("answer.pmir", text)?.compile(&Options::default())?;
//! // SAFETY: the module is sound, and both signatures are those that it declares.
//! unsafe {
//!     let jit = compiled.jit(Host::default().symbol("twice", twice as *const u8))?;
//!     let answer: extern "C" fn(i32) -> i32 = jit.get("@answer")?;
//!     assert_eq!(answer(20), 42);
//! }
//! # Ok::<(), pmir::Error>(())
//! ```
//!
//! Inside a `rayon` pool, functions are processed in parallel on that pool. Elsewhere, an operation on a large module
//! starts temporary threads and joins them before it returns; see [`set_thread_limit`]. Modules share no state.
//!
//! # Features
//!
//! All features are enabled by default. Without them, the crate builds no C code.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `interpreter` | `Module::interpret` |
//! | `import` | the module `import`, and `Linker`, which links an object with C++ code |
//! | `views` | the module `view`, and `Module::render_layouts` |
//! | `disassembler` | `Compiled::listing` and `Compiled::function_listing` |
//!
//! # Stability
//!
//! The public API is what this reference shows. Hidden items connect the `pmir` command to the inner crates, and may
//! change in any release.

#![warn(missing_docs)]

mod build;
mod compiled;
mod error;
#[cfg(feature = "import")]
pub mod import;
#[cfg(feature = "interpreter")]
mod interpret;
mod jit;
mod layouts;
#[cfg(feature = "import")]
mod link;
mod module;
mod options;
mod reexports;
mod sources;
#[cfg(feature = "views")]
pub mod view;

pub use compiled::Compiled;
pub use error::{Error, ErrorKind, Message, Result, SourceLocation};
#[cfg(feature = "interpreter")]
pub use interpret::Interpretation;
pub use jit::{Host, Jit};
pub use layouts::{BaseLayout, BitField, FieldLayout, Layouts, VirtualBaseOffset, Word};
#[cfg(feature = "import")]
pub use link::{Artifact, Companion, InputKind, Linker, emulator};
pub use module::Module;
pub use options::{Options, Scope};
pub use pmir_abi::{Target, UnsupportedTarget};
pub use pmir_ir::parallel::set_thread_limit;
pub use pmir_ir::{Colour, args};
pub use pmir_opt::{Level, Remark};
pub use reexports::{abi, builder, ir};
pub use sources::Sources;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct EmbeddingGuide;

/// The samples of the first release's manual, which must keep compiling unchanged.
#[cfg(doctest)]
#[doc = include_str!("../tests/released_samples.md")]
struct ReleasedSamples;
