//! `cargo xtask bench`. Every argument of every benchmark has a default, so that all can be run in sequence.

pub(crate) mod comparison;
pub mod compile;
pub mod jit;
pub mod kernels;
pub mod scaling;

use pmir_test_support::Result;

/// A subcommand of `cargo xtask bench`.
#[derive(clap::Subcommand)]
pub enum Job {
    /// Compare compile time, start-up time and memory with LLVM
    Compile(compile::Args),
    /// Compare the speed and size of generated code with GCC and Clang
    Kernels(kernels::Args),
    /// Compare the cost of building, compiling and dropping many small modules with LLVM's ORC
    Jit(jit::Args),
    /// Measure how each command's time and memory grow with each shape of input
    Scaling(scaling::Args),
}

impl Job {
    /// Runs the job and prints its results.
    pub fn run_command(self) -> Result {
        match self {
            Job::Compile(args) => compile::run_command(&args),
            Job::Kernels(args) => kernels::run_command(&args),
            Job::Jit(args) => jit::run_command(&args),
            Job::Scaling(args) => scaling::run_command(&args),
        }
    }
}
