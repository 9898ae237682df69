//! The token cursor on which all parsers are built. It also collects their errors.

use std::borrow::Cow;

use logos::{Lexer, Logos};
use pmir_ir::limits::TYPE_DEPTH as MAX_NESTING;
use pmir_ir::{Diagnostic, SourceFile, Span};

use super::error::ParseError;
use crate::escape::unescape;
use crate::lexer::Token;

/// Marks a parse failure whose diagnostic has been recorded, or is suppressed as a follow-on error.
#[derive(Clone, Copy, Debug)]
pub(super) struct ErrorReported;

pub(super) type ParseResult<T> = Result<T, ErrorReported>;

/// A cursor over a range of a source file, with one token of lookahead. Newlines inside `( )` and `[ ]` are skipped.
pub(super) struct Cursor<'s> {
    lexer: Lexer<'s, Token>,
    /// The span offset of the file's first byte, which is also the first byte of the lexer's input.
    file_start: u32,
    /// The current token, which has not been consumed.
    pub token: Token,
    /// The span of `token`.
    pub span: Span,
    /// The end offset of the last consumed token.
    pub previous_end: u32,
    /// The offset of the last [`Cursor::seek`].
    pub seek_offset: u32,
    /// The number of unclosed `(` and `[` tokens.
    pub bracket_depth: u32,
    nesting_depth: u32,
    pub errors: Vec<ParseError>,
}

impl<'s> Cursor<'s> {
    /// Creates a cursor over `span` of `file`.
    pub fn new(file: &'s SourceFile, span: Span) -> Self {
        let lexer = Token::lexer(&file.text[..(span.end - file.start) as usize]);
        let (file_start, errors) = (file.start, Vec::new());
        let mut cursor = Self {
            lexer,
            file_start,
            token: Token::End,
            span,
            previous_end: 0,
            seek_offset: 0,
            bracket_depth: 0,
            nesting_depth: 0,
            errors,
        };
        cursor.seek(span.start);
        cursor
    }

    /// Restarts lexing at `offset` and resets the bracket and nesting depths.
    pub fn seek(&mut self, offset: u32) {
        self.lexer = Token::lexer(self.lexer.source());
        self.lexer.bump((offset - self.file_start) as usize);
        (self.bracket_depth, self.nesting_depth, self.previous_end, self.seek_offset) = (0, 0, offset, offset);
        self.lex_next_token();
    }

    fn lex_next_token(&mut self) {
        loop {
            self.token = self.lexer.next().map_or(Token::End, |token| token.unwrap_or(Token::Invalid));
            if self.token != Token::Newline || self.bracket_depth == 0 {
                break;
            }
        }
        let range = self.lexer.span();
        self.span = Span { start: self.file_start + range.start as u32, end: self.file_start + range.end as u32 };
    }

    /// Consumes the current token and returns its span.
    pub fn consume_token(&mut self) -> Span {
        match self.token {
            Token::OpenParen | Token::OpenBracket => self.bracket_depth += 1,
            Token::CloseParen | Token::CloseBracket => self.bracket_depth = self.bracket_depth.saturating_sub(1),
            _ => {}
        }
        let span = self.span;
        self.previous_end = span.end;
        self.lex_next_token();
        span
    }

    /// Returns the text of the current token.
    pub fn token_text(&self) -> &'s str {
        self.lexer.slice()
    }

    /// Returns the input after the current token.
    pub fn text_after_token(&self) -> &'s str {
        self.lexer.remainder()
    }

    /// Returns the file's text up to the end of the last consumed token.
    pub fn consumed_text(&self) -> &'s str {
        self.span_text(Span { start: self.file_start, end: self.previous_end })
    }

    /// Returns the input from the start of the current token.
    pub fn remaining_text(&self) -> &'s str {
        &self.lexer.source()[self.lexer.span().start..]
    }

    /// Returns an independent cursor positioned at `offset`, for lookahead.
    pub fn fork_at(&self, offset: u32) -> Self {
        let mut fork = Self { lexer: self.lexer.clone(), errors: Vec::new(), ..*self };
        fork.seek(offset);
        fork
    }

    /// Returns the text of `span`, which must not extend past the cursor's range.
    pub fn span_text(&self, span: Span) -> &'s str {
        &self.lexer.source()[(span.start - self.file_start) as usize..(span.end - self.file_start) as usize]
    }

    /// Returns the span from `start` to the end of the last consumed token.
    pub fn span_from(&self, start: Span) -> Span {
        Span { start: start.start, end: self.previous_end }
    }

    pub fn is_at(&self, token: Token) -> bool {
        self.token == token
    }

    pub fn is_at_word(&self, word: &str) -> bool {
        self.token == Token::Word && self.token_text() == word
    }

    pub fn is_at_statement_end(&self) -> bool {
        matches!(self.token, Token::Newline | Token::Semicolon | Token::CloseBrace | Token::End)
    }

    pub fn consume_if(&mut self, token: Token) -> bool {
        let is_match = self.is_at(token);
        if is_match {
            self.consume_token();
        }
        is_match
    }

    pub fn consume_word(&mut self, word: &str) -> bool {
        self.is_at_word(word) && self.consume_if(Token::Word)
    }

    pub fn skip_separators(&mut self) {
        while matches!(self.token, Token::Newline | Token::Semicolon) {
            self.consume_token();
        }
    }

    /// Consumes `token`, or fails with "expected `description`".
    pub fn expect_token(&mut self, token: Token, description: &str) -> ParseResult<Span> {
        if self.is_at(token) { Ok(self.consume_token()) } else { self.fail_expected(description) }
    }

    pub fn expect_statement_end(&mut self) -> ParseResult<()> {
        if self.is_at_statement_end() { Ok(()) } else { self.fail_expected("the end of the line") }
    }

    /// Parses a comma-separated list whose opening bracket has been consumed, up to and including `close`. Calls
    /// `parse_element` for each element.
    pub fn parse_list(
        &mut self,
        close: Token,
        mut parse_element: impl FnMut(&mut Self) -> ParseResult<()>,
    ) -> ParseResult<()> {
        while !self.consume_if(close) {
            parse_element(self)?;
            self.expect_list_separator(close)?;
        }
        Ok(())
    }

    /// Consumes the comma after a list element, unless the current token is `close`.
    pub fn expect_list_separator(&mut self, close: Token) -> ParseResult<()> {
        if self.is_at(close) || self.consume_if(Token::Comma) {
            return Ok(());
        }
        self.fail_expected(match close {
            Token::CloseParen => "`,` or `)`",
            Token::CloseBracket => "`,` or `]`",
            _ => "`,` or `}`",
        })
    }

    /// Increments the nesting depth and checks its limit, which bounds recursion. The caller needs to call
    /// [`Cursor::leave_nesting`] only on success.
    pub fn enter_nesting(&mut self) -> ParseResult<()> {
        self.nesting_depth += 1;
        if self.nesting_depth as usize > MAX_NESTING {
            let error = Diagnostic::error(self.span, format!("this is nested more than {MAX_NESTING} deep"));
            return self.fail_with(error.help("that is the limit for types, operands and initialisers"));
        }
        Ok(())
    }

    pub fn leave_nesting(&mut self) {
        self.nesting_depth -= 1;
    }

    /// Records `error` without failing, so that parsing can continue.
    #[cold]
    pub fn report_error(&mut self, error: impl Into<ParseError>) {
        self.errors.push(error.into());
    }

    pub fn fail_with<T>(&mut self, error: impl Into<ParseError>) -> ParseResult<T> {
        self.report_error(error);
        Err(ErrorReported)
    }

    pub fn fail_expected<T>(&mut self, description: &str) -> ParseResult<T> {
        let error = self.diagnose_unexpected(description);
        self.fail_with(error)
    }

    /// Decodes the escape sequences in `span`, the contents of a quoted token.
    pub fn unescape_bytes(&mut self, span: Span) -> ParseResult<Cow<'s, [u8]>> {
        unescape(self.span_text(span)).or_else(|escape_range| {
            let span =
                Span { start: span.start + escape_range.start as u32, end: span.start + escape_range.end as u32 };
            let error = Diagnostic::error(span, format!("`{}` is not a valid escape", self.span_text(span)));
            self.fail_with(error.help(r#"the escapes are \n \t \r \0 \\ \" and \xHH, with two hexadecimal digits"#))
        })
    }

    /// Decodes `span`, the contents of a quoted token, as a non-empty UTF-8 name without NUL bytes.
    pub fn unescape_name(&mut self, span: Span) -> ParseResult<String> {
        match String::from_utf8(self.unescape_bytes(span)?.into_owned()) {
            Ok(name) if !name.is_empty() && !name.contains('\0') => Ok(name),
            Ok(name) if name.is_empty() => self.fail_with(Diagnostic::error(span, "a name cannot be empty")),
            _ => self.fail_with(Diagnostic::error(span, "a name must be UTF-8, without a zero byte")),
        }
    }

    /// Parses a string literal that contains a symbol or file name.
    pub fn parse_quoted_name(&mut self, description: &str) -> ParseResult<String> {
        let span = self.expect_token(Token::String, description)?;
        self.unescape_name(Span { start: span.start + 1, end: span.end - 1 })
    }

    /// Parses an integer literal and checks that it is in the range of `T`.
    pub fn parse_integer_literal<T: TryFrom<i128>>(&mut self, description: &str) -> ParseResult<T> {
        let Some(value) = parse_integer(self.token_text()).filter(|_| self.is_at(Token::Number)) else {
            return self.fail_expected(description);
        };
        let span = self.consume_token();
        T::try_from(value).or_else(|_| {
            let text = truncate_for_message(self.span_text(span));
            self.fail_with(Diagnostic::error(span, format!("`{text}` is out of range for {description}")))
        })
    }
}

/// Parses a decimal or hexadecimal integer. A magnitude that overflows `i128` saturates.
pub(super) fn parse_integer(text: &str) -> Option<i128> {
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, text),
    };
    let (radix, digits) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => (16, digits),
        None => (10, digits),
    };
    let magnitude = match u64::from_str_radix(digits, radix) {
        Ok(magnitude) => magnitude.into(),
        Err(_) if !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix)) => {
            i128::from_str_radix(digits, radix).unwrap_or(i128::MAX)
        }
        Err(_) => return None,
    };
    Some(sign * magnitude)
}

/// Truncates `text` to 80 characters for quotation in a diagnostic.
pub(super) fn truncate_for_message(text: &str) -> Cow<'_, str> {
    text.char_indices().nth(80).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}
