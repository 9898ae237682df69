//! The integration tests of `pmir-view`, in one executable so that they link once.

mod layout;
