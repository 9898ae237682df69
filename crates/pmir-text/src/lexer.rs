//! The lexer, and a byte scanner that finds delimiters without producing tokens.
//!
//! logos compiles each transition between two automaton states to a tail call, which uses a stack frame in an
//! unoptimised build. A pattern may therefore repeat only a single ASCII character class, which compiles to a loop.
//! Comments, quoted text and paths do not have that form, so callbacks lex them.

use logos::{Lexer, Logos};

/// A token kind. Keywords are lexed as [`Token::Word`], because none of them is reserved.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\f]+")]
#[logos(skip("//", skip_comment))]
pub(crate) enum Token {
    #[token("\n")]
    Newline,
    /// An unqualified identifier.
    #[regex("[A-Za-z_$][A-Za-z0-9_$]*", |lexer| lex_path_suffix(lexer, Token::Word))]
    Word,
    /// Identifiers joined by `::`.
    Path,
    /// A name or path with at least one segment in backticks.
    #[token("`", lex_quoted_path)]
    QuotedPath,
    #[regex("%[A-Za-z0-9_$.]+")]
    Value,
    #[regex("@[A-Za-z0-9_$.]+")]
    Symbol,
    #[token("@\"", |lexer| lex_quoted_text(lexer, b'"', Token::QuotedSymbol))]
    QuotedSymbol,
    /// A numeric token, like a C preprocessing number. The parser validates it where it is used.
    #[regex(r"-?[0-9][A-Za-z0-9_]*(\.[0-9][A-Za-z0-9_]*)?")]
    #[regex(r"-?[0-9]+(\.[0-9]+)?[eE][+-][0-9]+")]
    #[token("-inf")]
    #[token("-nan")]
    Number,
    #[token("\"", |lexer| lex_quoted_text(lexer, b'"', Token::String))]
    String,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token(";")]
    Semicolon,
    #[token("=")]
    Equals,
    #[token("->")]
    Arrow,
    #[token("*")]
    Star,
    #[token("&")]
    Ampersand,
    #[token("&&")]
    Ampersands,
    #[token("#")]
    Hash,
    #[token("...")]
    Ellipsis,
    /// A character that does not start any token.
    Invalid,
    /// The end of the source range being parsed.
    End,
}

impl Token {
    /// Returns whether this token is a qualified or unqualified C++ name.
    pub(crate) fn is_path(self) -> bool {
        matches!(self, Token::Word | Token::Path | Token::QuotedPath)
    }

    /// Returns whether this token can name a function or a global.
    pub(crate) fn is_item_name(self) -> bool {
        self.is_path() || matches!(self, Token::Symbol | Token::QuotedSymbol)
    }
}

fn skip_comment(lexer: &mut Lexer<Token>) {
    lexer.bump(lexer.remainder().find('\n').unwrap_or(lexer.remainder().len()));
}

/// Extends the current token, an opening `quote`, to the closing one. Returns `token`, or [`Token::Invalid`] if the
/// line ends first.
fn lex_quoted_text(lexer: &mut Lexer<Token>, quote: u8, token: Token) -> Token {
    let end = find_quote_end(lexer.remainder().as_bytes(), 0, quote);
    lexer.bump(end.offset);
    if end.is_terminated { token } else { Token::Invalid }
}

fn lex_quoted_path(lexer: &mut Lexer<Token>) -> Token {
    match lex_quoted_text(lexer, b'`', Token::QuotedPath) {
        Token::Invalid => Token::Invalid,
        token => lex_path_suffix(lexer, token),
    }
}

/// Extends the current token, a name of the kind `token`, by each following `::segment`, and returns the new kind.
#[inline]
fn lex_path_suffix(lexer: &mut Lexer<Token>, mut token: Token) -> Token {
    while let Some(segment) = lexer.remainder().strip_prefix("::") {
        let mut length = get_word_length(segment);
        if length == 0 {
            let quoted_end = segment.starts_with('`').then(|| find_quote_end(segment.as_bytes(), 1, b'`'));
            let Some(QuoteEnd { offset, is_terminated: true }) = quoted_end else { break };
            length = offset;
            token = Token::QuotedPath;
        } else if token == Token::Word {
            token = Token::Path;
        }
        lexer.bump("::".len() + length);
    }
    token
}

/// Returns the length of the identifier at the start of `text`, or 0 if there is none.
fn get_word_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')).count()
}

/// Returns whether `name` lexes as a single [`Token::Word`].
pub(crate) fn is_word(name: &str) -> bool {
    !name.is_empty() && get_word_length(name) == name.len()
}

/// Returns the offset and value of the first byte in `delimiters` at or after `position`, ignoring comments and quoted
/// text.
pub(crate) fn find_delimiter(text: &str, mut position: usize, delimiters: &ByteSet) -> Option<(usize, u8)> {
    let bytes = text.as_bytes();
    loop {
        position += bytes.get(position..)?.iter().position(|&byte| delimiters.0[byte as usize])?;
        match bytes[position] {
            b'/' if bytes.get(position + 1) == Some(&b'/') => position += text[position..].find('\n')?,
            b'/' => position += 1,
            quote @ (b'"' | b'`') => position = find_quote_end(bytes, position + 1, quote).offset,
            byte => return Some((position, byte)),
        }
    }
}

struct QuoteEnd {
    /// The offset after the closing quote, or the end of the line if there is none, so that no byte is scanned twice.
    offset: usize,
    is_terminated: bool,
}

/// Finds the end of the text at `position`, which follows an opening `quote`.
fn find_quote_end(bytes: &[u8], mut position: usize, quote: u8) -> QuoteEnd {
    loop {
        match bytes.get(position) {
            None | Some(b'\n') => return QuoteEnd { offset: position, is_terminated: false },
            Some(b'\\') if bytes.get(position + 1).is_some_and(|&next| next != b'\n') => position += 2,
            Some(&byte) if byte == quote => return QuoteEnd { offset: position + 1, is_terminated: true },
            Some(_) => position += 1,
        }
    }
}

/// The bytes at which [`find_delimiter`] stops. Every set includes the bytes that start a comment or quoted text.
pub(crate) struct ByteSet([bool; 256]);

impl ByteSet {
    pub(crate) const BRACES: ByteSet = ByteSet::new(b"{}");

    pub(crate) const fn new(bytes: &[u8]) -> Self {
        let mut set = [false; 256];
        (set[b'/' as usize], set[b'"' as usize], set[b'`' as usize]) = (true, true, true);
        let mut index = 0;
        while index < bytes.len() {
            set[bytes[index] as usize] = true;
            index += 1;
        }
        Self(set)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokenize(text: &str) -> Vec<(Token, &str)> {
        Token::lexer(text).spanned().map(|(token, range)| (token.unwrap_or(Token::Invalid), &text[range])).collect()
    }

    #[test]
    fn each_name_and_literal_is_one_token() {
        let cases = [
            (Token::Word, "_a$1"),
            (Token::Path, "geo::Point::x"),
            (Token::QuotedPath, "`Box<int>`::swap"),
            (Token::QuotedPath, r"Box::`a\`b`"),
            (Token::Value, "%a.1"),
            (Token::Symbol, "@main.2"),
            (Token::QuotedSymbol, r#"@"a b""#),
            (Token::Number, "-1.5e-3"),
            (Token::Number, "0xff"),
            (Token::Number, "-inf"),
            (Token::String, r#""é\"//""#),
        ];
        for (expected, text) in cases {
            assert_eq!(tokenize(text), [(expected, text)]);
        }
    }

    #[test]
    fn whitespace_and_comments_are_skipped_but_newlines_are_not() {
        assert_eq!(tokenize("a\t// é \"\r\n b"), [(Token::Word, "a"), (Token::Newline, "\n"), (Token::Word, "b")]);
    }

    #[test]
    fn path_excludes_a_trailing_separator() {
        assert_eq!(tokenize("a::b::"), [(Token::Path, "a::b"), (Token::Colon, ":"), (Token::Colon, ":")]);
    }

    #[test]
    fn unterminated_string_is_invalid_and_ends_at_the_newline() {
        assert_eq!(tokenize("\"a b\nc"), [(Token::Invalid, "\"a b"), (Token::Newline, "\n"), (Token::Word, "c")]);
    }

    #[test]
    fn long_tokens_do_not_overflow_the_stack() {
        let cases = [
            (Token::Word, "a".repeat(1 << 18)),
            (Token::Path, "a::".repeat(1 << 18) + "a"),
            (Token::QuotedPath, "`é`::".repeat(1 << 18) + "a"),
            (Token::String, format!("\"{}\"", r"é\n".repeat(1 << 18))),
            (Token::Number, "1".repeat(1 << 18)),
            (Token::Number, "1e".repeat(1 << 18) + "." + &"1e".repeat(1 << 18)),
            (Token::Value, format!("%{}", "a.".repeat(1 << 18))),
        ];
        for (expected, text) in cases {
            assert!(tokenize(&text) == [(expected, &*text)], "{expected:?}");
        }
        assert_eq!(tokenize(&format!("{}//{}", " \t".repeat(1 << 18), "é ".repeat(1 << 18))), []);
    }

    #[test]
    fn find_delimiter_ignores_comments_and_quoted_text() {
        let text = "\"}\" `{` // }\n}";
        assert_eq!(find_delimiter(text, 0, &ByteSet::BRACES), Some((text.len() - 1, b'}')));
    }
}
