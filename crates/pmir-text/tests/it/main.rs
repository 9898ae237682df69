//! The integration tests of `pmir-text`, in one executable so that they link once.

mod diagnostics;
mod editor_grammar;
mod round_trip;
