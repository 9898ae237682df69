//! The lexer of Tiny, whose tokens are identifiers, numbers and punctuation.

use crate::Result;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
    pub column: u32,
}

/// A cursor over the tokens of a file. The last token is empty, and marks the end of the file.
pub struct Tokens<'a> {
    pub file: &'a str,
    pub tokens: Vec<Token<'a>>,
    pub next_index: usize,
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Tokens<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Self {
        let mut tokens = Vec::new();
        for (text, line) in text.lines().zip(1..) {
            let code = text.split_once("//").map_or(text, |(code, _)| code);
            let mut remaining = code.trim_start();
            while let Some(first) = remaining.chars().next() {
                let length = match first {
                    _ if is_word(first) => remaining.find(|next| !is_word(next)).unwrap_or(remaining.len()),
                    _ if remaining.starts_with("==") || remaining.starts_with(".*") => 2,
                    _ => first.len_utf8(),
                };
                tokens.push(Token {
                    text: &remaining[..length],
                    line,
                    column: (code.len() - remaining.len()) as u32 + 1,
                });
                remaining = remaining[length..].trim_start();
            }
        }
        tokens.push(Token { text: "", line: text.lines().count() as u32 + 1, column: 1 });
        Self { file, tokens, next_index: 0 }
    }

    pub fn peek(&self) -> Token<'a> {
        self.tokens[self.next_index]
    }

    pub fn consume(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next_index += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result {
        if self.consume(text) { Ok(()) } else { self.report_error(format!("expected `{text}`")) }
    }

    /// Consumes an identifier or a number.
    pub fn expect_word(&mut self) -> Result<&'a str> {
        let text = self.peek().text;
        if text.starts_with(is_word) && self.consume(text) {
            Ok(text)
        } else {
            self.report_error("expected a name or number".into())
        }
    }

    /// Returns whether another item of a parenthesised list follows, and consumes the `(`, `,` or `)`.
    pub fn has_next_item(&mut self, is_first: bool) -> Result<bool> {
        if is_first {
            self.expect("(")?;
        }
        if self.consume(")") {
            return Ok(false);
        }
        if is_first { Ok(true) } else { self.expect(",").and(Ok(true)) }
    }

    /// Skips a balanced `{ }` block.
    pub fn skip_block(&mut self) -> Result {
        self.expect("{")?;
        while !self.consume("}") {
            match self.peek().text {
                "" => return self.expect("}"),
                "{" => self.skip_block()?,
                _ => self.next_index += 1,
            }
        }
        Ok(())
    }

    pub fn report_error<T>(&self, message: String) -> Result<T> {
        let Token { line, column, .. } = self.peek();
        Err(format!("{}:{line}:{column}: {message}", self.file).into())
    }
}
