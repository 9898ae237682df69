//! The integration tests of `pmir-opt`, in one executable so that they link once.

mod size_budgets;
