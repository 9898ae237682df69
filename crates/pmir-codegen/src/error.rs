//! Converts the errors of Cranelift and the object writer to diagnostics.

use pmir_ir::{Diagnostic, Span};

/// Reports `error` at `span`. Only a lack of memory or a limit of the output format causes one.
pub fn create_backend_error(span: Span, error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(span, format!("cannot generate code: {error}"))
}
