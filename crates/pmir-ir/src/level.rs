//! The optimisation level, which the optimiser and the code generator share.

/// The trade-off between compile time and the speed of the generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Runs only the passes that the language requires, and Cranelift without its optimiser.
    O0,
    /// Runs the full pass pipeline and Cranelift's optimiser.
    O2,
}
