//! The errors that stop execution, and their rendering. `Stop` and `InterpResult` correspond to Miri's `InterpError`
//! and `InterpResult`.

use std::fmt::Write;

use pmir_ir::{Colour, Decls, Diagnostic, FuncId, Span};

/// The reason why a call into the interpreter did not return a value.
#[derive(Debug)]
pub enum Stop {
    /// The program called `exit`, `_exit` or `_Exit` with this status.
    Exit(i32),
    /// The program faulted, or uses a feature that the interpreter does not support.
    Fault(Box<Fault>),
}

/// The category of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// A defined trap, such as a division by zero, which compiled code also raises.
    Trap,
    /// A call of `std::terminate` or `abort`.
    Terminate,
    /// An operation whose behaviour the language leaves undefined.
    Undefined,
    /// An operation that the interpreter does not implement, or that exceeds one of its limits.
    Unsupported,
}

/// A run-time error in the interpreted program, with its source location and call stack.
#[derive(Debug)]
pub struct Fault {
    /// The category, which distinguishes errors in the program from limitations of the interpreter.
    pub kind: FaultKind,
    /// The error message, located at the faulting instruction.
    pub diagnostic: Diagnostic,
    /// Each active function with the span of its current instruction, innermost first.
    pub stack: Vec<(FuncId, Span)>,
    /// The origin of the uninitialised value that caused the fault, until it is converted to labels.
    pub(crate) origin: Option<UninitOrigin>,
}

/// The source locations that explain why a value has uninitialised bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UninitOrigin {
    /// The first load that read the bits from memory.
    pub read: Span,
    pub allocated: Span,
}

impl UninitOrigin {
    pub const NONE: UninitOrigin = UninitOrigin { read: Span::NONE, allocated: Span::NONE };
}

pub(crate) type InterpResult<T = ()> = Result<T, Stop>;

impl Fault {
    /// The number of frames that are printed at each end of a deep call stack.
    const MAX_FRAMES_PER_END: usize = 12;

    /// Renders the message, its source lines and the call stack, without a trailing newline.
    pub fn render(&self, decls: &Decls, colour: Colour) -> String {
        let mut text = self.diagnostic.render(&decls.sources, colour);
        if !self.stack.is_empty() {
            text.push_str("\ncall stack:");
        }
        let omitted = Self::MAX_FRAMES_PER_END..self.stack.len().saturating_sub(Self::MAX_FRAMES_PER_END);
        for (depth, &(function, span)) in self.stack.iter().enumerate() {
            if !omitted.contains(&depth) {
                let _ = write!(text, "\n  {depth}: {}", decls.function_name(function));
                if let Some(location) = decls.sources.locate(span) {
                    let _ = write!(text, " at {}:{}:{}", location.file, location.line, location.column);
                }
            } else if depth == omitted.start {
                let _ = write!(text, "\n  … {} more", omitted.len());
            }
        }
        text
    }

    /// Adds labels that trace an uninitialised value from its allocation to its definition at `operand`.
    pub(crate) fn add_origin_labels(&mut self, origin: UninitOrigin, operand: Span) {
        let operand = if operand == origin.read { Span::NONE } else { operand };
        self.add_label(origin.allocated, "allocated here");
        self.add_label(origin.read, "read here, while uninitialised");
        self.add_label(operand, "the operand gets its value here");
    }

    /// Adds a secondary label, unless `span` is [`Span::NONE`].
    pub(crate) fn add_label(&mut self, span: Span, text: &str) {
        if span != Span::NONE {
            self.diagnostic.labels.push((span, text.into()));
        }
    }
}

impl Stop {
    /// Creates a fault with no source location. The location is taken from the call stack when the fault is reported.
    #[cold]
    fn new_fault(kind: FaultKind, message: String) -> Self {
        Stop::Fault(Box::new(Fault {
            kind,
            diagnostic: Diagnostic::error(Span::NONE, message),
            stack: Vec::new(),
            origin: None,
        }))
    }

    pub(crate) fn new_trap(reason: &str) -> Self {
        Self::new_fault(FaultKind::Trap, format!("trap: {reason}"))
    }

    pub(crate) fn new_termination(reason: impl Into<String>) -> Self {
        Self::new_fault(FaultKind::Terminate, reason.into())
    }

    pub(crate) fn new_ub(description: impl AsRef<str>) -> Self {
        Self::new_fault(FaultKind::Undefined, format!("undefined behaviour: {}", description.as_ref()))
    }

    pub(crate) fn new_unsupported(description: impl AsRef<str>) -> Self {
        Self::new_fault(FaultKind::Unsupported, format!("the interpreter cannot {}", description.as_ref()))
            .with_help("`--engine jit` runs the program natively")
    }

    pub(crate) fn from_diagnostic(error: Diagnostic) -> Self {
        Self::new_fault(FaultKind::Unsupported, error.message).with_label(error.span, "declared here")
    }

    pub(crate) fn with_label(mut self, span: Span, text: &str) -> Self {
        if let Stop::Fault(fault) = &mut self {
            fault.add_label(span, text);
        }
        self
    }

    pub(crate) fn with_origin(mut self, origin: UninitOrigin) -> Self {
        if let Stop::Fault(fault) = &mut self {
            fault.origin = Some(origin);
        }
        self
    }

    pub(crate) fn with_help(mut self, text: &str) -> Self {
        if let Stop::Fault(fault) = &mut self {
            fault.diagnostic.help.push(text.into());
        }
        self
    }
}
