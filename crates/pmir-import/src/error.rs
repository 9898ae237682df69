//! Why an import failed.

use std::fmt;
use std::path::PathBuf;

use pmir_ir::{Diagnostic, SourceMap, Span};

use crate::clang::MINIMUM_VERSION;

/// Why an import failed.
#[derive(Debug)]
pub enum Error {
    /// No libclang could be loaded.
    LibclangMissing,
    /// The libclang that was found lacks a function.
    LibclangTooOld {
        /// The name that it was loaded by.
        library: PathBuf,
        /// The function.
        missing: &'static str,
    },
    /// Clang refused its arguments.
    ClangArguments,
    /// Clang crashed.
    ClangCrashed,
    /// The headers do not compile.
    Headers(Vec<ClangError>),
    /// A header's name cannot stand in an `#include`.
    HeaderName(PathBuf),
    /// The IR refuses something that cannot be left out.
    Inexpressible(String),
    /// A file could not be found or written.
    Io(std::io::Error),
}

/// One of Clang's errors.
#[derive(Debug)]
pub struct ClangError {
    /// Clang's words.
    pub message: String,
    /// The file and byte offset, if it lies in a header.
    pub place: Option<(String, u32)>,
}

impl ClangError {
    /// The error as pmir shows its own. The header is read into `sources`.
    pub fn diagnostic(&self, sources: &mut SourceMap) -> Diagnostic {
        let span = self.place.as_ref().and_then(|(name, offset)| {
            let bytes = std::fs::read(name).ok()?;
            // The offset is in the file's own bytes, which may start with a mark and need not be UTF-8.
            let before = String::from_utf8_lossy(bytes.get(..*offset as usize)?);
            let offset = before.trim_start_matches('\u{feff}').len() as u32;
            sources.add(name, String::from_utf8_lossy(&bytes).into_owned()).ok()?;
            let start = sources.files().last()?.start + offset;
            Some(Span { start, end: start })
        });
        Diagnostic::error(span.unwrap_or(Span::NONE), &self.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let advice = format!(
            "importing needs libclang {MINIMUM_VERSION} or later: install `libclang-22-dev`, or set LIBCLANG_PATH to the library"
        );
        match self {
            Error::LibclangMissing => write!(f, "cannot load libclang; {advice}"),
            Error::LibclangTooOld { library, missing } => {
                write!(f, "`{}` is too old, as it lacks `{missing}`; {advice}", library.display())
            }
            Error::ClangArguments => {
                write!(f, "Clang refused its arguments; `clang++ -fsyntax-only` with them says why")
            }
            Error::ClangCrashed => write!(f, "Clang crashed on these headers"),
            Error::Headers(errors) => match errors.first() {
                Some(first) => write!(f, "the headers do not compile: {}", first.message),
                None => write!(f, "a header ends inside a declaration; is a `}}` missing?"),
            },
            Error::HeaderName(name) => write!(f, "`{}` cannot stand in an `#include`", name.display()),
            Error::Inexpressible(message) => write!(f, "the headers cannot be expressed in the IR: {message}"),
            Error::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Error::Io(error)
    }
}
