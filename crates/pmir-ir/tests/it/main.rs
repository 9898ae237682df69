//! The integration tests of `pmir-ir`, in one executable so that they link once.

mod builder;
mod builder_handles;
mod builder_ssa;
mod class_facts;
mod common;
mod large_inputs;
mod limits;
