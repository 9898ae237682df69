//! The commands of `cargo xtask`. They form a library so that tests can run the benchmarks' inputs at a small size.

pub mod bench;
mod measure;
pub mod package;
pub mod qemu;
pub mod stress;
pub mod test;
