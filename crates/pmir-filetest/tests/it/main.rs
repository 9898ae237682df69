//! The integration tests of `pmir-filetest`, in one executable so that they link once.

mod filecheck;
