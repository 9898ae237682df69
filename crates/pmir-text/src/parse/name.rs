//! Parses item names and converts them to canonical lookup keys.

use std::borrow::Cow;

use pmir_ir::{ItemName, Names, Path, Span};

use super::cursor::{Cursor, ParseResult};
use crate::lexer::{Token, is_word};

/// Delimits each segment of a key that is not an identifier. Names cannot contain this character.
const QUOTE_MARKER: char = '\0';

/// A symbol or C++ name in the source. Its key is usually the source text itself, so a lookup does not allocate.
#[derive(Clone, Debug)]
pub(super) struct SourceName<'s> {
    /// The canonical spelling: `@` and the symbol, or the segments joined by `::`. A segment that needs backticks is
    /// enclosed in [`QUOTE_MARKER`] characters.
    pub key: Cow<'s, str>,
    pub span: Span,
}

impl<'s> SourceName<'s> {
    pub fn symbol(&self) -> Option<&str> {
        self.key.strip_prefix('@')
    }

    pub fn to_path(&self, names: &Names) -> Path {
        split_segments(&self.key).map(|segment| names.intern(segment)).collect()
    }

    pub fn to_item_name(&self, names: &Names) -> ItemName {
        self.symbol()
            .map_or_else(|| ItemName::Cxx(self.to_path(names)), |symbol| ItemName::Symbol(names.intern(symbol)))
    }

    /// Returns the key of the enclosing class or namespace.
    pub fn parent_key(&self) -> Option<&str> {
        split_last_segment(&self.key).0
    }

    /// Returns the unqualified name.
    pub fn last_segment(&self) -> &str {
        split_last_segment(&self.key).1
    }

    /// Formats the name for a diagnostic.
    pub fn to_display_string(&self) -> String {
        format_key(&self.key)
    }
}

/// Formats `key` for a diagnostic.
pub(super) fn format_key(key: &str) -> String {
    key.replace(QUOTE_MARKER, "`")
}

/// Returns the key of the member `name` in the class whose key is `class`.
pub(super) fn make_member_key(class: &str, name: &str) -> String {
    let mut key = String::with_capacity(class.len() + name.len() + 4);
    key.extend([class, "::"]);
    push_segment(&mut key, name);
    key
}

/// Splits `key` into the key of its enclosing scope, if any, and its last segment.
pub(super) fn split_last_segment(key: &str) -> (Option<&str>, &str) {
    if key.starts_with('@') {
        return (None, key);
    }
    let (before, last) = match key.strip_suffix(QUOTE_MARKER) {
        Some(prefix) => prefix.rsplit_once(QUOTE_MARKER).expect("a quoted segment has a closing marker"),
        None => key.split_at(key.rfind(':').map_or(0, |colon| colon + 1)),
    };
    (before.strip_suffix("::"), last)
}

fn push_segment(key: &mut String, segment: &str) {
    if is_word(segment) {
        key.push_str(segment);
    } else {
        key.push(QUOTE_MARKER);
        key.push_str(segment);
        key.push(QUOTE_MARKER);
    }
}

fn split_segments(key: &str) -> impl Iterator<Item = &str> {
    let mut remaining = Some(key);
    std::iter::from_fn(move || {
        let text = remaining?;
        let (segment, after) = match text.strip_prefix(QUOTE_MARKER) {
            Some(quoted) => quoted.split_once(QUOTE_MARKER).expect("a quoted segment has a closing marker"),
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        remaining = after.strip_prefix("::");
        Some(segment)
    })
}

impl<'s> Cursor<'s> {
    /// Parses a C++ name, or fails with "expected `description`".
    pub fn parse_path(&mut self, description: &str) -> ParseResult<SourceName<'s>> {
        if self.token.is_path() { self.parse_item_name(description) } else { self.fail_expected(description) }
    }

    /// Parses a C++ name or an `@symbol`, or fails with "expected `description`".
    pub fn parse_item_name(&mut self, description: &str) -> ParseResult<SourceName<'s>> {
        let span = self.span;
        let key = match self.token {
            Token::Word | Token::Path | Token::Symbol => self.token_text().into(),
            Token::QuotedSymbol => {
                format!("@{}", self.unescape_name(Span { start: span.start + 2, end: span.end - 1 })?).into()
            }
            Token::QuotedPath => self.parse_quoted_path()?.into(),
            _ => return self.fail_expected(description),
        };
        self.consume_token();
        if self.is_at(Token::Invalid) && self.span.start == span.end {
            return self.fail_expected(description);
        }
        Ok(SourceName { key, span })
    }

    fn parse_quoted_path(&mut self) -> ParseResult<String> {
        let text = self.token_text().as_bytes();
        let mut key = String::with_capacity(text.len());
        let mut position = 0;
        while position < text.len() {
            if text[position] != b'`' {
                key.push(text[position] as char);
                position += 1;
                continue;
            }
            let start = position + 1;
            position = start;
            while text[position] != b'`' {
                position += if text[position] == b'\\' { 2 } else { 1 };
            }
            let quoted_span = Span { start: self.span.start + start as u32, end: self.span.start + position as u32 };
            push_segment(&mut key, &self.unescape_name(quoted_span)?);
            position += 1;
        }
        Ok(key)
    }
}
