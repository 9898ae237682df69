//! Imports the declarations of C++ headers, through a libclang that is loaded at run time.

pub use pmir_import::{ClangError, Companion, Error, Import, Omission, Request, import};
use pmir_ir::SourceMap;

use crate::ErrorKind;

/// Converts each of Clang's errors to a message that is located in its header.
impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        let converted = match &error {
            Error::Headers(errors) if !errors.is_empty() => {
                let mut sources = SourceMap::default();
                let diagnostics: Vec<_> = errors.iter().map(|error| error.diagnostic(&mut sources)).collect();
                Self::invalid(&sources, &diagnostics)
            }
            _ => Self::new(ErrorKind::Invalid, error.to_string()),
        };
        converted.with_source(error)
    }
}
