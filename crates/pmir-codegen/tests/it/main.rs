//! The integration tests of `pmir-codegen`, in one executable so that they link once.

mod common;
mod jit;
mod limits;
mod linkers;
mod shared_libraries;
mod unwinding;
