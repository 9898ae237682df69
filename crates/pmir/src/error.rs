//! The error type of the whole API.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use pmir_ir::{Colour, Diagnostic, Location, SourceMap, Span};

/// The maximum number of messages in the rendered text. [`Error::messages`] has no limit.
const MAX_RENDERED_MESSAGES: usize = 50;

/// The result type of the whole API.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is invalid, or cannot be compiled or run with the given options.
    Invalid,
    /// A file could not be read or written.
    Io,
    /// The C++ compiler or the linker failed.
    Link,
    /// The program trapped or terminated, or the interpreter detected undefined behaviour.
    Fault,
    /// The JIT cannot give the module the behaviour of a linked program, as when the module replaces `malloc`.
    NeedsLinker,
}

/// A position in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    /// The file name, as it was given to [`Sources`](crate::Sources) or to the builder.
    pub file: String,
    /// The line number, starting at 1.
    pub line: u32,
    /// The column number in characters, starting at 1.
    pub column: u32,
}

/// One diagnostic of an [`Error`], as structured data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The message, without its location or source lines.
    pub text: String,
    /// The primary location, or `None` if the message refers to no source file.
    pub location: Option<SourceLocation>,
    /// The texts of the labels, followed by the help texts.
    pub notes: Vec<String>,
}

impl Message {
    pub(crate) fn new(diagnostic: &Diagnostic, location: Option<Location<'_>>) -> Self {
        let labels = diagnostic.labels.iter().map(|(_, text)| text);
        Self {
            text: diagnostic.message.clone(),
            location: location.map(|Location { file, line, column }| SourceLocation {
                file: file.into(),
                line,
                column,
            }),
            notes: labels.chain(&diagnostic.help).cloned().collect(),
        }
    }
}

/// One or more diagnostics. It displays as the `pmir` command prints it, including the source lines.
///
/// [`source`](std::error::Error::source) returns the underlying error, such as an [`std::io::Error`] or a
/// [`BuildError`](crate::builder::BuildError), if there is one.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    pub(crate) messages: Vec<Message>,
    /// After a failed link, the symbols that the object imports and no input defines.
    pub(crate) undefined_symbols: Vec<String>,
    plain_text: String,
    coloured_text: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Creates an error with one message and no source location.
    pub fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self::from_diagnostics(kind, &SourceMap::default(), &[Diagnostic::error(Span::NONE, text)])
    }

    /// Creates an [`ErrorKind::Invalid`] error from `diagnostics`, whose spans refer to `sources`.
    #[doc(hidden)]
    pub fn invalid(sources: &SourceMap, diagnostics: &[Diagnostic]) -> Self {
        Self::from_diagnostics(ErrorKind::Invalid, sources, diagnostics)
    }

    /// Creates an [`ErrorKind::Io`] error with the message "cannot `action` `path`: `cause`".
    #[doc(hidden)]
    pub fn io(action: &str, path: &Path, cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display())).with_source(cause)
    }

    pub(crate) fn from_diagnostics(kind: ErrorKind, sources: &SourceMap, diagnostics: &[Diagnostic]) -> Self {
        Self::with_renderer(kind, sources, diagnostics, |colour| {
            let rendered = diagnostics.iter().take(MAX_RENDERED_MESSAGES);
            let mut paragraphs: Vec<_> = rendered.map(|diagnostic| diagnostic.render(sources, colour)).collect();
            if diagnostics.len() > MAX_RENDERED_MESSAGES {
                paragraphs.push(format!("and {} more errors", diagnostics.len() - MAX_RENDERED_MESSAGES));
            }
            paragraphs.join("\n\n")
        })
    }

    /// Creates an error whose text comes from `render`. The text is rendered now, so the error can outlive `sources`.
    pub(crate) fn with_renderer(
        kind: ErrorKind,
        sources: &SourceMap,
        diagnostics: &[Diagnostic],
        render: impl Fn(Colour) -> String,
    ) -> Self {
        let messages = diagnostics.iter().map(|diagnostic| Message::new(diagnostic, sources.locate(diagnostic.span)));
        Self {
            kind,
            messages: messages.collect(),
            undefined_symbols: Vec::new(),
            plain_text: render(Colour::Never),
            coloured_text: render(Colour::Always),
            source: None,
        }
    }

    pub(crate) fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Returns the category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the diagnostics, of which there is at least one.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Returns the human-readable text, without a trailing newline.
    pub fn render(&self, colour: Colour) -> &str {
        match colour {
            Colour::Never => &self.plain_text,
            Colour::Always => &self.coloured_text,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.plain_text)
    }
}

/// The same as `Display`, so that `unwrap` and `main` show the source lines.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Converts an inner crate's diagnostics to an [`Error`], with the source files of `module`.
pub(crate) trait WithSources<T> {
    fn with_sources(self, module: &pmir_ir::Module) -> Result<T>;
}

impl<T> WithSources<T> for std::result::Result<T, Vec<Diagnostic>> {
    fn with_sources(self, module: &pmir_ir::Module) -> Result<T> {
        self.map_err(|diagnostics| Error::invalid(&module.decls.sources, &diagnostics))
    }
}
