//! Seeded test generators, and the differential checks that run their output.
//!
//! | Module | Generates | Compares |
//! | --- | --- | --- |
//! | [`programs`] | well-defined random programs | the interpreter, `-O0` and `-O2` |
//! | [`folds`] | every short chain of `ptrmem_plus` | folded and unfolded results |
//! | [`layout`] | random class hierarchies | the object files of pmir, g++ and Clang |
//! | [`cross_link`] | programs that are split between pmir and C++ | mixed builds and the all-C++ build |
//!
//! The generators emit text and run the `pmir` binary. They depend on none of the compiler's crates, so a bug in the
//! compiler cannot also corrupt the expected result. The same seed always produces the same text, so the order of the
//! calls to the random number generator is significant.

mod batches;
mod build_directory;
pub mod cross_link;
pub mod engines;
pub mod folds;
mod hierarchy;
pub mod layout;
pub mod programs;

pub use batches::BatchOptions;
