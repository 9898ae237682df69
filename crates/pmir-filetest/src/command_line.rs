//! Splits `RUN:` lines into words and operators, and expands lit's substitutions.

use crate::Test;

/// The substitutions of LLVM's lit that are not supported, without their `%`.
const UNSUPPORTED_SUBSTITUTIONS: [&str; 11] =
    ["T", "{", "(line", "/s", "/S", "/p", "/t", "/T", ":", "basename_t", "errc_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Word(String),
    Pipe,
    And,
    /// The input redirection `<`.
    Read,
    /// The truncating redirection `>` or `2>`.
    Write(Stream),
    /// The appending redirection `>>` or `2>>`.
    Append(Stream),
    /// The descriptor duplication `2>&1` or `>&2`.
    Duplicate {
        stream: Stream,
        source: Stream,
    },
}

/// Each operator precedes those that are its prefixes.
const OPERATORS: [(&str, Token); 13] = [
    ("2>&1", Token::Duplicate { stream: Stream::Error, source: Stream::Output }),
    ("1>&2", Token::Duplicate { stream: Stream::Output, source: Stream::Error }),
    (">&2", Token::Duplicate { stream: Stream::Output, source: Stream::Error }),
    ("1>>", Token::Append(Stream::Output)),
    ("2>>", Token::Append(Stream::Error)),
    (">>", Token::Append(Stream::Output)),
    ("1>", Token::Write(Stream::Output)),
    ("2>", Token::Write(Stream::Error)),
    (">", Token::Write(Stream::Output)),
    ("0<", Token::Read),
    ("<", Token::Read),
    ("&&", Token::And),
    ("|", Token::Pipe),
];

fn is_word_delimiter(character: char) -> bool {
    character.is_whitespace() || "|&;<>".contains(character)
}

pub fn tokenize_command(text: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    let mut remaining = text.trim_start();
    while !remaining.is_empty() {
        let unsupported =
            || format!("`{remaining}` needs a shell; only `|`, `&&` and redirections of descriptors 0 to 2 work here");
        let (token, length) = match OPERATORS.iter().find(|(spelling, _)| remaining.starts_with(spelling)) {
            Some((spelling, token)) => {
                let after = &remaining[spelling.len()..];
                let is_part_of_longer_operator = match token {
                    Token::Duplicate { .. } => after.starts_with(|next| !is_word_delimiter(next)),
                    _ => after.starts_with(['|', '&', '<', '>']),
                };
                if is_part_of_longer_operator {
                    return Err(unsupported());
                }
                (token.clone(), spelling.len())
            }
            None if remaining.starts_with([';', '&']) => return Err(unsupported()),
            None if remaining.trim_start_matches(|digit: char| digit.is_ascii_digit()).starts_with(['<', '>']) => {
                return Err(unsupported());
            }
            None => parse_word(remaining)?,
        };
        tokens.push(token);
        remaining = remaining[length..].trim_start();
    }
    Ok(tokens)
}

/// Parses the word at the start of `text`. Returns its token and the number of bytes consumed.
fn parse_word(text: &str) -> Result<(Token, usize), String> {
    let mut word = String::new();
    let mut quote = None;
    let mut characters = text.char_indices().peekable();
    while let Some((index, character)) = characters.next() {
        match (quote, character) {
            (None, _) if is_word_delimiter(character) => return Ok((Token::Word(word), index)),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, '\\') => word.extend(characters.next().map(|(_, next)| next)),
            (Some('"'), '\\') => {
                word.push(characters.next_if(|(_, next)| "\"\\".contains(*next)).map_or('\\', |(_, next)| next))
            }
            _ => word.push(character),
        }
    }
    if quote.is_some() { Err("a quote is never closed".into()) } else { Ok((Token::Word(word), text.len())) }
}

/// Rejects what lit would expand and this runner would pass on unchanged: file name patterns, and other substitutions.
pub fn check_expansions(text: &str) -> Result<(), String> {
    let mut remaining = text.trim_start_matches(is_word_delimiter);
    while !remaining.is_empty() {
        let (word, after) = remaining.split_at(parse_word(remaining)?.1);
        // A flag matches no file, so lit leaves it unchanged too.
        if word.contains(['*', '?']) && !word.starts_with('-') && !word.contains(['\'', '"', '\\']) {
            return Err(format!("the file name pattern `{word}` is not supported; quote it to pass it unchanged"));
        }
        for suffix in word.split("%%").flat_map(|part| part.split('%').skip(1)) {
            if suffix == "if" || UNSUPPORTED_SUBSTITUTIONS.iter().any(|name| suffix.starts_with(name)) {
                return Err(format!("the substitution `%{suffix}` is not supported; `%%` is a literal `%`"));
            }
        }
        remaining = after.trim_start_matches(is_word_delimiter);
    }
    Ok(())
}

/// Splits `text` into words with the quoting rules of a shell. An operator is an error.
pub fn split_words(text: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    for token in tokenize_command(text)? {
        let Token::Word(word) = token else { return Err("shell operators are not allowed here; quote them".into()) };
        words.push(word);
    }
    Ok(words)
}

/// Expands `%s`, `%S`, `%p`, `%t` and `%%` in `word`.
pub fn expand_substitutions(test: &Test, word: &str) -> String {
    let mut result = String::new();
    let mut characters = word.chars().peekable();
    while let Some(character) = characters.next() {
        match characters.next_if(|next| character == '%' && "sSpt%".contains(*next)) {
            Some('s') => result += &test.path.to_string_lossy(),
            Some('S' | 'p') => result += &test.directory().to_string_lossy(),
            Some('t') => result += &test.working_directory.path().join("output.tmp").to_string_lossy(),
            _ => result.push(character),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_escape_delimiters() {
        assert_eq!(split_words(r#"a\ b 'c|\d'e "f\"\n" ''"#).unwrap(), ["a b", r"c|\de", r#"f"\n"#, ""]);
    }

    #[test]
    fn the_longest_operator_is_chosen() {
        let word = |text: &str| Token::Word(text.into());
        let merge = Token::Duplicate { stream: Stream::Error, source: Stream::Output };
        let expected = [word("a"), merge, Token::Pipe, word("b2"), Token::Append(Stream::Output), word("c")];
        assert_eq!(tokenize_command("a 2>&1|b2>>c").unwrap(), expected);
    }

    #[test]
    fn unsupported_shell_syntax_is_rejected() {
        for text in ["a || b", "a; b", "a &", "a 3> b", "a 2>&12", "a << b", "a 'b"] {
            assert!(tokenize_command(text).is_err(), "{text}");
        }
    }

    #[test]
    fn globs_and_unsupported_substitutions_are_rejected_unless_escaped() {
        for text in ["cat *.pmir", "cd %T", "echo %{name}"] {
            assert!(check_expansions(text).is_err(), "{text}");
        }
        assert_eq!(check_expansions("echo '*.pmir' %%T %s"), Ok(()));
    }
}
