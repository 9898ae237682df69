//! Parse errors with deferred spelling suggestions.
//!
//! Computing a suggestion searches every name in the module, so it is done only for the errors that are returned.

use pmir_ir::Diagnostic;

use super::scope::{Namespace, Scope};

/// The maximum number of errors that one parse returns, excluding a final error that counts the omitted ones.
pub const MAX_ERRORS: usize = 200;

/// The approximate maximum number of name comparisons over all suggestions.
const MAX_COMPARISONS: usize = 1 << 20;

/// A diagnostic that may still need a spelling suggestion. It is boxed to keep the parser's stack frames small.
pub(super) struct ParseError(Box<ErrorData>);

#[derive(PartialEq)]
struct ErrorData {
    diagnostic: Diagnostic,
    unknown_name: Option<UnknownName>,
}

#[derive(PartialEq)]
struct UnknownName {
    namespace: Namespace,
    key: String,
}

impl ParseError {
    /// Creates an error for the name `key`, which is not declared in `namespace`.
    pub fn from_unknown_name(diagnostic: Diagnostic, namespace: Namespace, key: &str) -> Self {
        Self(Box::new(ErrorData { diagnostic, unknown_name: Some(UnknownName { namespace, key: key.into() }) }))
    }

    pub fn diagnostic_mut(&mut self) -> &mut Diagnostic {
        &mut self.0.diagnostic
    }
}

impl From<Diagnostic> for ParseError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Box::new(ErrorData { diagnostic, unknown_name: None }))
    }
}

/// Sorts and deduplicates `errors`, truncates them to [`MAX_ERRORS`], and adds suggestions from `scope`.
pub(super) fn finalize_errors(mut errors: Vec<ParseError>, scope: &Scope) -> Vec<Diagnostic> {
    errors.sort_by_key(|error| error.0.diagnostic.span);
    errors.dedup_by(|a, b| a.0 == b.0);
    let omitted = errors.split_off(errors.len().min(MAX_ERRORS));

    let mut search_budget = 1 + MAX_COMPARISONS / (1 + scope.types.len() + scope.entities.len());
    let mut diagnostics = Vec::with_capacity(errors.len());
    for error in errors {
        let ErrorData { mut diagnostic, unknown_name } = *error.0;
        if let Some(name) = unknown_name
            && diagnostic.help.is_empty()
            && search_budget > 0
        {
            search_budget -= 1;
            diagnostic = scope.suggest_name(diagnostic, name.namespace, &name.key);
        }
        diagnostics.push(diagnostic);
    }
    if let Some(first) = omitted.first() {
        let message = format!("too many errors: {} more start here", omitted.len());
        diagnostics.push(Diagnostic::error(first.0.diagnostic.span, message));
    }
    diagnostics
}
