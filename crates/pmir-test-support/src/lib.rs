//! Helpers that the tests of every crate share: subprocesses, external tools, C++ toolchains, temporary files and a
//! seeded random number generator.
//!
//! This crate depends on none of the compiler's crates, so any of them can use it as a dev-dependency.

mod files;
mod process;
mod rng;
mod toolchain;
mod tools;

pub use files::{ScratchDir, find_files, repository_root};
pub use process::{Pmir, RunCommand, create_cargo_command, get_target_directory};
pub use rng::Rng;
pub use toolchain::{Compiler, ToolchainTarget};
pub use tools::{Tool, has_tools, is_ci};

/// An error that is only displayed, never matched on. Construct one with `format!(…).into()`.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A result with an [`Error`].
pub type Result<T = ()> = std::result::Result<T, Error>;
