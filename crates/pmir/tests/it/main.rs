//! The integration tests of `pmir`, in one executable so that they link once.

mod errors;
mod layouts;
