//! Parses and matches the pattern of a directive: literal text, `{{regex}}`, `[[NAME:regex]]`, `[[NAME]]` and `[[@LINE+n]]`.

use std::collections::HashMap;
use std::ops::Range;

use fancy_regex::{Regex, RegexBuilder, escape};
use regex_automata::{Anchored, Input, MatchKind, meta};

use super::posix::translate_regex;

/// A search that exceeds this number of backtracking steps is an error.
const MAX_BACKTRACK_COUNT: usize = 100_000_000;

/// The current value of each variable, by name.
pub type Variables = HashMap<String, String>;

#[derive(Clone)]
enum Fragment {
    Text(String),
    Regex(String),
    Define { name: String, regex: String },
    Use(String),
}

/// A parsed pattern.
#[derive(Clone)]
pub struct Pattern(Vec<Fragment>);

impl Pattern {
    /// Creates a pattern that matches `text` literally.
    pub fn from_literal(text: &str) -> Self {
        Self(vec![Fragment::Text(text.into())])
    }

    /// Creates a pattern that matches the start of an empty line.
    pub fn new_empty_line() -> Self {
        Self(vec![Fragment::Regex(r"(?<=\n)$".into())])
    }

    /// Parses `text`. `line` is the value of `@LINE`, and is `None` for a pattern from the command line.
    pub fn parse(mut text: &str, line: Option<usize>) -> Result<Self, String> {
        let mut fragments = Vec::new();
        while let Some(first) = text.chars().next() {
            if let Some(inner) = text.strip_prefix("{{") {
                let end = inner.find("}}").ok_or("`{{` has no `}}`")?;
                fragments.push(Fragment::Regex(translate_regex(&inner[..end])?));
                text = &inner[end + 2..];
            } else if let Some(inner) = text.strip_prefix("[[").filter(|inner| !inner.starts_with('[')) {
                let end = find_variable_end(inner).ok_or("`[[` has no `]]`")?;
                fragments.push(parse_variable(&inner[..end], line)?);
                text = &inner[end + 2..];
            } else {
                match fragments.last_mut() {
                    Some(Fragment::Text(literal)) => literal.push(first),
                    _ => fragments.push(Fragment::Text(first.into())),
                }
                text = &text[first.len_utf8()..];
            }
        }
        Ok(Self(fragments))
    }

    /// Anchors the pattern to the start and the end of a line, for `--match-full-lines`.
    pub fn anchor_to_line(mut self, strict_whitespace: bool) -> Self {
        let padding = if strict_whitespace { "" } else { " *" };
        self.0.insert(0, Fragment::Regex(format!("^{padding}")));
        self.0.push(Fragment::Regex(format!("{padding}$")));
        self
    }

    /// Whether the pattern defines or uses a variable.
    pub fn has_variables(&self) -> bool {
        self.0.iter().any(|fragment| matches!(fragment, Fragment::Define { .. } | Fragment::Use(_)))
    }

    /// Finds the leftmost longest match in `input`, and stores the variables that it defines in `variables`.
    pub fn find_match(&self, input: &str, variables: &mut Variables) -> Result<Option<Range<usize>>, String> {
        if let [Fragment::Text(text)] = &self.0[..] {
            return Ok(input.find(text).map(|start| start..start + text.len()));
        }
        let mut source = String::from("(?m)");
        let mut defined = Vec::new();
        for fragment in &self.0 {
            source += &match fragment {
                Fragment::Text(text) => escape(text).into(),
                Fragment::Regex(regex) => format!("(?:{regex})"),
                Fragment::Define { name, regex } => {
                    defined.push(name);
                    format!("({regex})")
                }
                Fragment::Use(name) => match defined.iter().rposition(|&defined_name| defined_name == name) {
                    Some(group) => format!(r"(?:\{})", group + 1),
                    None => escape(variables.get(name).ok_or(format!("`{name}` is not defined"))?).into(),
                },
            };
        }
        let format_error = |error| format!("invalid regular expression: {error}");
        let Some(mut captures) = Regex::new(&source).map_err(format_error)?.captures(input).map_err(format_error)?
        else {
            return Ok(None);
        };
        // POSIX takes the longest match. Its captures need an exhaustive search, which is slow and rarely necessary.
        let first = captures.get(0).expect("a match has group 0").range();
        if find_longest_end(&source, input, first.start) != Some(first.end) {
            let longest = RegexBuilder::new(&source)
                .leftmost_longest(true)
                .backtrack_limit(MAX_BACKTRACK_COUNT)
                .build()
                .map_err(format_error)?;
            captures = longest.captures_from_pos(input, first.start).map_err(format_error)?.unwrap_or(captures);
        }
        for (name, group) in defined.into_iter().zip(1..) {
            variables.insert(name.clone(), captures[group].into());
        }
        Ok(captures.get(0).map(|whole| whole.range()))
    }
}

/// Returns the end of the longest match at `start`, in linear time. The result is `None` if `source` needs backtracking, as a use of a
/// variable that the same pattern defines does.
fn find_longest_end(source: &str, input: &str, start: usize) -> Option<usize> {
    let regex = meta::Regex::builder().configure(meta::Config::new().match_kind(MatchKind::All)).build(source).ok()?;
    Some(regex.search_half(&Input::new(input).range(start..).anchored(Anchored::Yes))?.offset())
}

/// Returns the offset of the `]]` that closes a variable, skipping the bracket expressions in its regex.
fn find_variable_end(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b']' if depth == 0 => return if text[offset..].starts_with("]]") { Some(offset) } else { None },
            b']' => depth -= 1,
            b'[' => depth += 1,
            b'\\' => drop(bytes.next()),
            _ => {}
        }
    }
    None
}

fn parse_variable(text: &str, line: Option<usize>) -> Result<Fragment, String> {
    if let Some(offset) = text.trim_start_matches('#').replace(' ', "").strip_prefix("@LINE") {
        let line = line.ok_or("`@LINE` has no value on the command line")?;
        let offset: isize = match offset.parse() {
            _ if offset.is_empty() => 0,
            Ok(value) if offset.starts_with(['+', '-']) => value,
            _ => return Err(format!("`{text}` is invalid; write `@LINE`, `@LINE+n` or `@LINE-n`")),
        };
        let value = line.checked_add_signed(offset).ok_or_else(|| format!("`{text}` is negative"))?;
        return Ok(Fragment::Text(value.to_string()));
    }
    if text.starts_with('#') {
        return Err(format!("numeric expressions such as `[[{text}]]` are not supported"));
    }
    let (name, regex) = text.split_once(':').map_or((text, None), |(name, regex)| (name, Some(regex)));
    check_variable_name(name)?;
    Ok(match regex {
        Some(regex) => Fragment::Define { name: name.into(), regex: translate_regex(regex)? },
        None => Fragment::Use(name.into()),
    })
}

pub fn check_variable_name(name: &str) -> Result<(), String> {
    let identifier = name.strip_prefix('$').unwrap_or(name);
    let has_valid_start = identifier.starts_with(|character: char| character.is_ascii_alphabetic() || character == '_');
    if !has_valid_start || !identifier.chars().all(|character| character.is_ascii_alphanumeric() || character == '_') {
        return Err(format!("`{name}` is not a valid variable name"));
    }
    Ok(())
}
