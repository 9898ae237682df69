//! The run-time errors that generated code detects.

use std::fmt;

use pmir_ir::Span;

/// Why a program trapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum TrapReason {
    /// The program executed `trap`.
    Explicit = 1,
    /// An integer `div` or `rem` by zero.
    DivisionByZero,
    /// A signed `div` of the minimum value by -1.
    DivisionOverflow,
    /// A field pointer at offset -1 was stored, passed, returned or bitcast.
    OffsetMinusOne,
    /// The program executed `unreachable`. Only `-O0` code reports this.
    Unreachable,
}

impl fmt::Display for TrapReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            TrapReason::Explicit => "reached `trap`",
            TrapReason::DivisionByZero => "division by zero",
            TrapReason::DivisionOverflow => "division overflows",
            TrapReason::OffsetMinusOne => "a field pointer at offset -1 would become null",
            TrapReason::Unreachable => "reached `unreachable`",
        })
    }
}

/// A trap in JIT code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trap {
    /// The condition that failed.
    pub reason: TrapReason,
    /// The source span of the trapping instruction.
    pub span: Span,
}
