//! Translates POSIX extended regular expressions to the syntax of `fancy-regex`. An expression that LLVM rejects is an error here
//! too, even where `fancy-regex` would give it a meaning.

/// POSIX's `RE_DUP_MAX`.
const MAX_REPETITION_COUNT: u32 = 255;

const CHARACTER_CLASSES: [&str; 12] =
    ["alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "xdigit"];

/// The kind of the previous token, which determines whether an operator is valid.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TokenKind {
    /// The start of the expression, or `|`.
    AlternativeStart,
    OpenParenthesis,
    Atom,
    /// A repetition or an anchor.
    NotRepeatable,
}

fn escape_character(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// Translates `posix`. The result has no capturing groups, so it does not shift the group numbers of variables.
pub fn translate_regex(posix: &str) -> Result<String, String> {
    translate_expression(posix).map_err(|reason| format!("invalid POSIX regular expression `{posix}`: {reason}"))
}

fn take_character(text: &mut &str) -> Option<char> {
    let character = text.chars().next()?;
    *text = &text[character.len_utf8()..];
    Some(character)
}

fn translate_expression(mut remaining: &str) -> Result<String, &'static str> {
    const EMPTY_ALTERNATIVE: &str = "an empty alternative would match any input";
    let mut result = String::new();
    let mut previous = TokenKind::AlternativeStart;
    let mut depth = 0usize;
    while let Some(character) = take_character(&mut remaining) {
        let is_bound = character == '{' && remaining.starts_with(|next: char| next.is_ascii_digit());
        let (translation, next) = match character {
            _ if (is_bound || "*+?".contains(character)) && previous != TokenKind::Atom => {
                return Err("a repetition operator must follow a character, a bracket expression or a group");
            }
            _ if is_bound => (translate_bound(&mut remaining)?, TokenKind::NotRepeatable),
            '*' | '+' | '?' | '^' | '$' => (character.into(), TokenKind::NotRepeatable),
            '|' if matches!(previous, TokenKind::AlternativeStart | TokenKind::OpenParenthesis) => {
                return Err(EMPTY_ALTERNATIVE);
            }
            '|' => ("|".into(), TokenKind::AlternativeStart),
            '(' => {
                depth += 1;
                ("(?:".into(), TokenKind::OpenParenthesis)
            }
            ')' if previous == TokenKind::AlternativeStart => return Err(EMPTY_ALTERNATIVE),
            ')' => {
                depth = depth.checked_sub(1).ok_or("`)` has no `(`")?;
                (")".into(), TokenKind::Atom)
            }
            '[' => (translate_bracket_expression(&mut remaining)?, TokenKind::Atom),
            '.' => (".".into(), TokenKind::Atom),
            '\\' => match take_character(&mut remaining) {
                Some(next) if !next.is_ascii_alphanumeric() => (escape_character(next), TokenKind::Atom),
                _ => return Err("`\\` must precede punctuation; for `\\d`, `\\s` and `\\w`, write `[0-9]` and so on"),
            },
            _ => (escape_character(character), TokenKind::Atom),
        };
        result += &translation;
        previous = next;
    }
    match (depth, previous) {
        (1.., _) => Err("`(` has no `)`"),
        (_, TokenKind::AlternativeStart) => Err(EMPTY_ALTERNATIVE),
        _ => Ok(result),
    }
}

/// Translates `{n}`, `{n,}` or `{n,m}`, whose `{` has been read.
fn translate_bound(remaining: &mut &str) -> Result<String, &'static str> {
    let (bound, after) = remaining.split_once('}').ok_or("`{` has no `}`")?;
    let parse_count = |text: &str| {
        let count = text.parse().ok().filter(|&count: &u32| count <= MAX_REPETITION_COUNT && !text.starts_with('+'));
        count.ok_or("a repetition count must be a number from 0 to 255")
    };
    let (min, max) = bound.split_once(',').unwrap_or((bound, ""));
    let min = parse_count(min)?;
    if !max.is_empty() && parse_count(max)? < min {
        return Err("the minimum repetition count exceeds the maximum");
    }
    *remaining = after;
    Ok(format!("{{{bound}}}"))
}

/// Translates a bracket expression whose `[` has been read. A negated one does not match a newline.
fn translate_bracket_expression(remaining: &mut &str) -> Result<String, &'static str> {
    const UNTERMINATED: &str = "`[` has no `]`";
    let mut result = String::from("[");
    if let Some(after) = remaining.strip_prefix('^') {
        *remaining = after;
        result += r"^\n";
    }
    let mut is_first = true;
    loop {
        if let Some(class) = remaining.strip_prefix("[:") {
            let class = class.split_once(":]").filter(|(name, _)| CHARACTER_CLASSES.contains(name));
            let (name, after) = class.ok_or("the character class is unknown")?;
            result += &format!("[:{name}:]");
            *remaining = after;
        } else if remaining.starts_with("[.") || remaining.starts_with("[=") {
            return Err("collating elements and equivalence classes are not supported");
        } else {
            let start = take_character(remaining).ok_or(UNTERMINATED)?;
            match start {
                ']' if !is_first => return Ok(result + "]"),
                '-' if !is_first && !remaining.starts_with(']') => {
                    return Err("a literal `-` must be first or last in `[…]`");
                }
                _ => result += &escape_character(start),
            }
            if let Some(after) = remaining.strip_prefix('-').filter(|after| !after.starts_with(']')) {
                *remaining = after;
                let end = take_character(remaining).ok_or(UNTERMINATED)?;
                if end < start {
                    return Err("a range ends before it starts");
                }
                result += &format!("-{}", escape_character(end));
            }
        }
        is_first = false;
    }
}

#[cfg(test)]
mod tests {
    use super::translate_regex;

    #[test]
    fn groups_do_not_capture_and_negated_classes_exclude_newlines() {
        assert_eq!(translate_regex("(a|[^[:digit:]]){1,2}").unwrap(), r"(?:\x{61}|[^\n[:digit:]]){1,2}");
    }

    #[test]
    fn invalid_expressions_are_rejected() {
        for regex in ["", "a|", "*a", "a+?", "(a", "a)", "[a", "[z-a]", "a{2,1}", "a{256}", r"\d"] {
            assert!(translate_regex(regex).is_err(), "{regex}");
        }
    }
}
