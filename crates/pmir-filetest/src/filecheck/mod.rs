//! An implementation of LLVM's FileCheck, without numeric expressions. An unsupported feature is an error, never ignored.

mod directives;
mod matcher;
mod options;
mod pattern;
mod posix;

pub(crate) use directives::{is_directive_suffix, is_prefix_character};
pub use options::FileCheckOptions;

/// A failed match, or an error in the checks.
#[derive(Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// The 1-based line number of the directive, unless the error concerns the command line or the whole file.
    pub line: Option<usize>,
    /// The error message, which may include an excerpt of the input.
    pub message: String,
    /// Whether the checks are invalid or unsupported, regardless of the input.
    pub is_invalid_check: bool,
}

impl Mismatch {
    fn new(line: Option<usize>, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), is_invalid_check: false }
    }

    fn from_invalid_check(line: Option<usize>, message: impl Into<String>) -> Self {
        Self { is_invalid_check: true, ..Self::new(line, message) }
    }
}

/// Checks `input` against the directives in `checks`.
pub fn check_input(checks: &str, input: &str, options: &FileCheckOptions) -> Result<(), Mismatch> {
    let steps = directives::parse_steps(&canonicalize_whitespace(checks, options), options)?;
    if input.is_empty() && !options.allow_empty {
        return Err(Mismatch::new(None, "the input is empty"));
    }
    matcher::match_steps(&steps, &canonicalize_whitespace(input, options), options)
}

/// Converts CRLF to LF and, without `--strict-whitespace`, collapses each sequence of spaces and tabs to one space.
fn canonicalize_whitespace(text: &str, options: &FileCheckOptions) -> String {
    let text = text.replace("\r\n", "\n");
    if options.strict_whitespace {
        return text;
    }
    let mut result = String::with_capacity(text.len());
    for character in text.chars().map(|character| if character == '\t' { ' ' } else { character }) {
        if character != ' ' || !result.ends_with(' ') {
            result.push(character);
        }
    }
    result
}
