//! The tests that drive the `pmir` binary, in one executable so that they link once.

mod benchmarks;
mod build;
mod build_system;
mod command_line;
mod common;
mod debugging;
mod docs;
mod import;
mod interposition;
mod jit_parity;
mod kernels;
mod large_functions;
mod layout;
mod link;
mod outputs;
mod pass_viewer;
mod printed_programs;
mod random_programs;
mod reduce;
mod resource_limits;
mod run;
mod signals;
mod test_directives;
mod test_runner;
