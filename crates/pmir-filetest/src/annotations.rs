//! Parses the directives in the comments of a test file.

use pmir::Target;

use crate::Failure;
use crate::command_line::split_words;
use crate::engines::Selector;
use crate::lint::{check_requirement, strip_comment_markers};

/// A `RUN:` line, joined with its continuation lines.
pub struct RunLine {
    pub line: usize,
    pub text: String,
}

/// The expected result of the call on an `EXPECT:` line.
#[derive(Debug, PartialEq, Eq)]
pub enum ExpectedResult {
    /// The call returns any value.
    Returns,
    /// The call returns the value of this literal.
    ReturnsValue(String),
    Traps,
}

/// An `EXPECT:` line.
pub struct Expectation {
    pub line: usize,
    /// The target to which the line is restricted, if any.
    pub target: Option<Target>,
    pub call: String,
    pub result: ExpectedResult,
}

/// An `expected-error:` comment.
pub struct ExpectedError {
    /// The line that the error must point to.
    pub line: usize,
    pub text: String,
}

/// All directives of a test file.
#[derive(Default)]
pub struct Annotations {
    pub run_lines: Vec<RunLine>,
    pub expectations: Vec<Expectation>,
    pub expected_errors: Vec<ExpectedError>,
    /// The programs and files of `REQUIRES:` lines.
    pub requirements: Vec<String>,
    /// The linker inputs and flags of `LINK:` lines.
    pub link_arguments: Vec<String>,
    /// The arguments of `@main`, from `ARGS:` lines.
    pub main_arguments: Vec<String>,
    /// The expected exit status of `@main`, from the `EXIT:` line.
    pub exit_code: Option<u8>,
    /// The engines that `NOT-ON:` lines exclude.
    pub exclusions: Vec<Selector>,
    /// The line number of the last `ARGS:` or `EXIT:` directive.
    pub main_directive_line: Option<usize>,
}

impl Annotations {
    /// Parses the directives in `text`, the contents of a test file.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let mut annotations = Self::default();
        for (text, line) in text.lines().zip(1..) {
            if text.trim_end_matches('\r').contains('\r') {
                return Err(Failure::at_line(line, "a carriage return must be followed by a line feed"));
            }
            for comment in text.match_indices("//").map(|(index, _)| strip_comment_markers(&text[index..])) {
                let Some((keyword, operand)) = comment.split_once(':') else { break };
                if annotations
                    .add_directive(keyword, operand.trim(), line)
                    .map_err(|message| Failure::at_line(line, message))?
                {
                    break;
                }
            }
        }
        match annotations.run_lines.last() {
            Some(last) if last.text.ends_with('\\') => {
                Err(Failure::at_line(last.line, "no `RUN:` line continues this one"))
            }
            _ => Ok(annotations),
        }
    }

    /// Adds the directive `keyword`, if it is one. Returns whether the directive consumes the remainder of the line.
    fn add_directive(&mut self, keyword: &str, operand: &str, line: usize) -> Result<bool, String> {
        match keyword {
            "RUN" => match self.run_lines.last_mut().filter(|last| last.text.ends_with('\\')) {
                Some(last) => last.text = format!("{} {operand}", last.text.trim_end_matches('\\')),
                None => self.run_lines.push(RunLine { line, text: operand.into() }),
            },
            "EXPECT" => self.expectations.push(parse_expectation(operand, line, None)?),
            "EXPECT-X86_64" => self.expectations.push(parse_expectation(operand, line, Some(Target::X86_64))?),
            "EXPECT-AARCH64" => self.expectations.push(parse_expectation(operand, line, Some(Target::Aarch64))?),
            "REQUIRES" => {
                for name in operand.split(',').map(str::trim) {
                    check_requirement(name)?;
                    self.requirements.push(name.into());
                }
            }
            "LINK" => self.link_arguments.extend(split_words(operand)?),
            "ARGS" => {
                self.main_directive_line = Some(line);
                self.main_arguments.extend(split_words(operand)?);
            }
            "EXIT" if self.exit_code.is_some() => return Err("a file has at most one `EXIT:` line".into()),
            "EXIT" => {
                self.main_directive_line = Some(line);
                self.exit_code = Some(operand.parse().map_err(|_| "`EXIT:` takes a status from 0 to 255")?);
            }
            "NOT-ON" => {
                let parts = operand.split_once(':').filter(|(_, reason)| !reason.trim().is_empty());
                let (names, _) = parts.ok_or("give a reason, as in `NOT-ON: interp: it starts a thread`")?;
                for name in names.split(',') {
                    self.exclusions.push(name.trim().parse()?);
                }
            }
            _ => {
                if let Some(line_offset) = keyword.strip_prefix("expected-error") {
                    self.expected_errors.push(parse_expected_error(line_offset, operand, line)?);
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn parse_expected_error(line_offset: &str, operand: &str, line: usize) -> Result<ExpectedError, String> {
    let line_offset = if line_offset.is_empty() {
        Some(0)
    } else {
        line_offset.strip_prefix('@').and_then(|lines| lines.parse().ok())
    };
    let line = line_offset.and_then(|line_offset| line.checked_add_signed(line_offset));
    let line = line.ok_or("write `expected-error: TEXT`, or `expected-error@+1: TEXT` for the next line")?;
    let mut comment_starts = operand.match_indices("//").map(|(index, _)| index);
    let end = comment_starts.find(|&index| strip_comment_markers(&operand[index..]).starts_with("expected-error"));
    let text = operand[..end.unwrap_or(operand.len())].trim();
    if text.is_empty() {
        return Err("`expected-error:` needs a part of the message".into());
    }
    Ok(ExpectedError { line, text: text.into() })
}

/// Returns the characters of `text` that are outside quotes, with their byte offsets.
fn collect_unquoted_characters(text: &str) -> Vec<(usize, char)> {
    let mut unquoted_characters = Vec::new();
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((offset, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '"' | '`') => quote = Some(character),
            (None, _) => unquoted_characters.push((offset, character)),
        }
    }
    unquoted_characters
}

/// Returns the offset after the closing parenthesis of the call at the start of `text`.
fn find_call_end(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    for (offset, character) in collect_unquoted_characters(text) {
        match character {
            '(' | '[' => depth += 1,
            ')' if depth == 1 => return Some(offset + 1),
            ')' | ']' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

fn parse_expectation(text: &str, line: usize, target: Option<Target>) -> Result<Expectation, String> {
    let usage = "write `EXPECT: @f(1) == 2`, `EXPECT: @f(0) traps` or `EXPECT: @f()`";
    let (call, suffix) = text.split_at(find_call_end(text).ok_or(usage)?);
    let comment_start = collect_unquoted_characters(suffix)
        .iter()
        .map(|&(offset, _)| offset)
        .find(|&offset| suffix[offset..].starts_with("//"));
    let result = match suffix[..comment_start.unwrap_or(suffix.len())].trim() {
        "" => ExpectedResult::Returns,
        "traps" => ExpectedResult::Traps,
        comparison => match comparison.strip_prefix("==") {
            None | Some("") => return Err(usage.into()),
            Some(value) => ExpectedResult::ReturnsValue(value.trim().into()),
        },
    };
    Ok(Expectation { line, target, call: call.into(), result })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn continuation_lines_join_the_first_run_line() {
        let annotations = Annotations::parse("\n// RUN: echo a\\\r\n// RUN: b").unwrap();
        let [RunLine { line, text }] = &annotations.run_lines[..] else { panic!("expected one `RUN:` line") };
        assert_eq!((*line, text.as_str()), (2, "echo a b"));
        assert_eq!(Annotations::parse("\n// RUN: echo a\\").err().unwrap().line, Some(2));
    }

    #[test]
    fn delimiters_in_string_literals_do_not_end_a_call_or_a_value() {
        let expectation = parse_expectation(r#"@f("\")", (1)) == "a//b" // comment"#, 1, None).unwrap();
        assert_eq!(expectation.call, r#"@f("\")", (1))"#);
        assert_eq!(expectation.result, ExpectedResult::ReturnsValue(r#""a//b""#.into()));
    }

    #[test]
    fn one_line_may_expect_several_errors_with_line_offsets() {
        let annotations = Annotations::parse("// expected-error: first // expected-error@+2: second").unwrap();
        let errors: Vec<_> =
            annotations.expected_errors.iter().map(|error| (error.line, error.text.as_str())).collect();
        assert_eq!(errors, [(1, "first"), (3, "second")]);
    }
}
