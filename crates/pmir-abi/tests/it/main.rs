//! The integration tests of `pmir-abi`, in one executable so that they link once.

mod limits;
mod runtime_symbols;
