//! Panic-mode error recovery: skips an invalid statement, member or parameter up to a synchronising token.

use pmir_ir::Span;

use super::cursor::{Cursor, ErrorReported, ParseResult};
use crate::lexer::Token;

impl Cursor<'_> {
    pub fn starts_line(&self) -> bool {
        self.span_text(Span { start: self.previous_end, end: self.span.start }).contains('\n')
    }

    /// Returns whether the current token, at the start of a line, more likely begins a statement than continues one.
    pub fn starts_statement(&self) -> bool {
        self.is_at_definition() || matches!(self.token, Token::Word | Token::Hash | Token::CloseBrace)
    }

    /// Returns whether the input starts with `%name =`.
    pub fn is_at_definition(&self) -> bool {
        self.is_at(Token::Value) && self.is_followed_by('=')
    }

    /// Returns whether the token after the current one starts with the character `first`.
    pub fn is_followed_by(&self, first: char) -> bool {
        self.text_after_token().trim_start_matches([' ', '\t']).starts_with(first)
    }

    /// Returns whether the last consumed token requires a continuation, as `,` and `->` do.
    pub fn is_line_incomplete(&self) -> bool {
        self.consumed_text().ends_with([',', ':', '=']) || self.consumed_text().ends_with("->")
    }

    /// Skips the statement at `start`, tolerating unbalanced brackets, and calls `visit` at each token. Text between
    /// braces is part of the statement.
    pub fn skip_statement(&mut self, start: u32, mut visit: impl FnMut(&Self)) {
        self.seek(start);
        let (mut is_continued, mut brace_depth) = (false, 0u32);
        while !self.is_at(Token::End) {
            let is_unterminated =
                || self.bracket_depth > 0 && !is_continued && self.starts_line() && self.starts_statement();
            if brace_depth == 0 && (matches!(self.token, Token::Newline | Token::Semicolon) || is_unterminated()) {
                break;
            }
            visit(self);
            match self.token {
                Token::OpenBrace => brace_depth += 1,
                Token::CloseBrace => brace_depth = brace_depth.saturating_sub(1),
                _ => {}
            }
            is_continued = matches!(self.token, Token::Comma | Token::OpenParen | Token::OpenBracket);
            self.consume_token();
        }
        self.bracket_depth = 0;
    }

    /// Skips the class member at `start`, in which an error was found.
    pub fn skip_member(&mut self, start: u32) {
        let error_offset = self.previous_end.max(start + 1);
        self.seek(start);
        let mut brace_depth = 0u32;
        loop {
            match self.token {
                Token::End => return,
                Token::CloseBrace if brace_depth == 0 => return,
                Token::Newline | Token::Semicolon if brace_depth == 0 && self.span.start >= error_offset => return,
                Token::OpenBrace => brace_depth += 1,
                Token::CloseBrace => brace_depth -= 1,
                _ => {}
            }
            self.bracket_depth = 0;
            self.consume_token();
        }
    }

    /// Skips the parameter at `start` up to its `,` or `)`, and returns the span of each `%name` in it. Fails if the
    /// parameter list is unterminated.
    pub fn skip_parameter(&mut self, start: u32) -> ParseResult<Vec<Span>> {
        let error_offset = self.previous_end;
        self.seek(start);
        self.bracket_depth = 1;
        let (mut names, mut angle_depth) = (Vec::new(), 0u32);
        loop {
            let is_outermost = self.bracket_depth == 1;
            match self.token {
                Token::End | Token::OpenBrace | Token::CloseBrace => return Err(ErrorReported),
                Token::CloseBracket if is_outermost => return Err(ErrorReported),
                Token::CloseParen if is_outermost => return Ok(names),
                Token::Comma if is_outermost && angle_depth == 0 => return Ok(names),
                _ if self.span.start > start.max(error_offset) && self.starts_line() => return Err(ErrorReported),
                Token::Less => angle_depth += 1,
                Token::Greater => angle_depth = angle_depth.saturating_sub(1),
                Token::Value => names.push(self.span),
                _ => {}
            }
            self.consume_token();
        }
    }

    /// Skips the remainder of a declaration's header, up to a `{` or the end of the statement.
    pub fn skip_declaration_header(&mut self) {
        self.seek(self.previous_end);
        while !self.is_at(Token::OpenBrace) && !self.is_at_statement_end() {
            self.consume_token();
            if self.bracket_depth > 0 {
                self.seek(self.previous_end);
            }
        }
    }
}
