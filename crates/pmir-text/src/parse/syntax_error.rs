//! Builds the diagnostics for unexpected and invalid tokens.

use pmir_ir::{Diagnostic, Span};

use super::cursor::{Cursor, truncate_for_message};
use super::hints::{self, HintContext};
use crate::lexer::Token;

pub(super) const ONE_LINE_HELP: &str =
    "a statement or declaration ends at the line end, except inside `( )` or `[ ]`: join the lines";

pub(super) const COMMENT_HELP: &str = "`;` ends a statement; `//` starts a comment";

impl Cursor<'_> {
    /// Returns the error "expected `description`, found …" for the current token.
    #[cold]
    pub fn diagnose_unexpected(&self, description: &str) -> Diagnostic {
        let is_unterminated = self.bracket_depth > 0 && self.starts_line() && self.starts_statement();
        match self.token {
            Token::Invalid => self.diagnose_invalid_token(),
            Token::Newline | Token::End => self.diagnose_unexpected_line_end(description),
            _ if is_unterminated => self.diagnose_unexpected_line_end(description),
            token => {
                let error = Diagnostic::error(
                    self.span,
                    format!("expected {description}, found `{}`", truncate_for_message(self.token_text())),
                );
                match token {
                    Token::CloseParen | Token::CloseBracket if self.bracket_depth == 0 => {
                        error.label(self.span, "this closes nothing")
                    }
                    _ => error,
                }
            }
        }
    }

    /// Attaches the foreign-syntax hint for `context` to the last error, if that error is at or after `start` and has
    /// no help message.
    #[cold]
    pub fn attach_hint(&mut self, context: HintContext, start: Span) {
        let Some(span) = self.errors.last_mut().map(|error| error.diagnostic_mut().span) else { return };
        if span.start < start.start || span.end > self.span.end {
            return;
        }
        let hint = hints::find_hint(context, self.span_text(span));
        if let Some(error) = self.errors.last_mut().map(|error| error.diagnostic_mut())
            && error.help.is_empty()
        {
            error.help.extend(hint);
        }
    }

    /// Returns whether the current token follows a `;` that is preceded by whitespace, as in an LLVM IR or assembler
    /// comment.
    pub fn starts_foreign_comment(&self) -> bool {
        let prefix = self.consumed_text().strip_suffix(';').map(|prefix| prefix.trim_end_matches(';'));
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(char::is_whitespace))
    }

    fn diagnose_unexpected_line_end(&self, description: &str) -> Diagnostic {
        let line_end = Span { start: self.previous_end, end: self.previous_end };
        let error = Diagnostic::error(line_end, format!("expected {description}, found the end of the line"));
        match self.find_unclosed_bracket() {
            Some(open_bracket) => error.label(open_bracket, "this is not closed"),
            None if self.is_at(Token::Newline) && self.is_line_incomplete() => error.help(ONE_LINE_HELP),
            None => error,
        }
    }

    /// Returns the span of the innermost unclosed bracket. It lexes the input again, so that the cursor needs no
    /// bracket stack for valid input.
    fn find_unclosed_bracket(&self) -> Option<Span> {
        if self.bracket_depth == 0 {
            return None;
        }
        let (mut lookahead, mut open_bracket) = (self.fork_at(self.seek_offset), Vec::new());
        while lookahead.span.start < self.previous_end && !lookahead.is_at(Token::End) {
            match lookahead.token {
                Token::OpenParen | Token::OpenBracket | Token::OpenBrace => open_bracket.push(lookahead.span),
                Token::CloseParen | Token::CloseBracket | Token::CloseBrace => _ = open_bracket.pop(),
                _ => {}
            }
            lookahead.consume_token();
        }
        open_bracket.pop()
    }

    fn diagnose_invalid_token(&self) -> Diagnostic {
        let remaining = self.remaining_text();
        let first = remaining.chars().next().unwrap_or_default();
        let span = Span { start: self.span.start, end: self.span.start + first.len_utf8() as u32 };
        let error = |message: &str| Diagnostic::error(span, message);
        match first {
            _ if remaining.starts_with('"') || remaining.starts_with("@\"") => {
                error("this string is not closed").help("end it with `\"` on the same line; `\\n` is a line end")
            }
            '`' => error("this quoted name is not closed").help("end it with a backtick on the same line"),
            '%' => error("expected a value's name after `%`").help("it may contain letters, digits, `_`, `.` and `$`"),
            '@' => error("expected a symbol after `@`").help("quote an unusual one, as in `@\"any text\"`"),
            '/' if remaining.starts_with("/*") => error("there are no block comments").help("`//` starts a comment"),
            '\'' => error("there are no character literals").help("write the character's number"),
            '.' => error("unexpected character `.`")
                .help("a float has digits on both sides, as in `0.5`; a member is accessed with `field`"),
            _ if first.is_alphabetic() => {
                error(&format!("unexpected character `{first}`")).help("put such a name between backticks")
            }
            _ if first.is_ascii_graphic() => error(&format!("unexpected character `{first}`")),
            _ => error(&format!("unexpected character U+{:04X}", first as u32)),
        }
    }
}
