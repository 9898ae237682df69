//! `cargo xtask stress`. Every argument of every check has a default, so that all can be run in sequence.

pub mod folds;
pub mod import;
pub mod programs;

use pmir_test_support::{Pmir, Result};
use pmir_testgen::{BatchOptions, cross_link, layout};

/// A subcommand of `cargo xtask stress`.
#[derive(clap::Subcommand)]
pub enum Job {
    /// Compare the interpreter, -O0 and -O2 on random programs
    Programs(programs::Args),
    /// Compare every short chain of member-pointer conversions, folded and unfolded
    Folds(folds::Args),
    /// Import Debian's C++ libraries, and check their layouts and vtables
    Import(import::Args),
    /// Compare layouts, vtables, RTTI and symbols of random hierarchies with those of g++ and Clang
    Layout {
        /// The number of hierarchies for each target
        #[arg(long, default_value_t = 10_000)]
        count: u64,
        #[command(flatten)]
        options: BatchOptions,
    },
    /// Run random programs that are split between pmir and C++, and compare with the all-C++ build
    CrossLink {
        /// The number of programs for each target
        #[arg(long, default_value_t = 1000)]
        count: u64,
        #[command(flatten)]
        options: BatchOptions,
    },
}

impl Job {
    /// Runs the job and prints its results.
    pub fn run_command(self) -> Result {
        match self {
            Job::Programs(args) => programs::run_command(&args),
            Job::Import(args) => import::run_command(&args),
            Job::Folds(args) => folds::run_command(&args),
            Job::Layout { count, options } => layout::check_hierarchies(&Pmir::locate()?, count, &options),
            Job::CrossLink { count, options } => cross_link::check_programs(&Pmir::locate()?, count, &options),
        }
    }
}
