//! Finds the lines of a test file that look like directives, but that the runner would ignore.

use std::path::Path;

use crate::Failure;
use crate::annotations::RunLine;
use crate::filecheck::{is_directive_suffix, is_prefix_character};

/// The keywords of LLVM's lit and of Clang's `-verify` that are not supported.
const UNSUPPORTED_KEYWORDS: [&str; 9] = [
    "XFAIL",
    "UNSUPPORTED",
    "DEFINE",
    "REDEFINE",
    "ALLOW_RETRIES",
    "REQUIRES-ANY",
    "expected-warning",
    "expected-note",
    "expected-remark",
];

/// The keywords that are read only at the start of a comment. lit reads its own anywhere in a line.
const LEADING_KEYWORDS: [&str; 6] = ["RUN", "REQUIRES", "EXPECT", "EXPECT-X86_64", "EXPECT-AARCH64", "expected-error"];

const OTHER_KEYWORDS: [&str; 4] = ["LINK", "ARGS", "EXIT", "NOT-ON"];

/// A shorter word may be one edit away from another by chance.
const MIN_MISSPELLING_LENGTH: usize = 5;

/// The names of lit features that could be taken for missing programs, and the names of engines.
const FEATURE_NAMES: [&str; 18] = [
    "asserts",
    "shell",
    "native",
    "linux",
    "windows",
    "darwin",
    "x86",
    "x86_64",
    "aarch64",
    "x86_64-linux",
    "aarch64-linux",
    "default_triple",
    "object-emission",
    "interp",
    "jit",
    "linked",
    "O0",
    "O2",
];

/// Checks one item of a `REQUIRES:` line.
pub fn check_requirement(name: &str) -> Result<(), String> {
    let is_supported = if name.starts_with('/') {
        !name.contains("&&") && !name.contains("||") && !name.contains(" /")
    } else {
        let is_feature = FEATURE_NAMES.contains(&name)
            || ["system-", "target-", "host-"].iter().any(|prefix| name.starts_with(prefix))
            || name.ends_with("-registered-target");
        !is_feature
            && !name.is_empty()
            && name.chars().all(|character| character.is_alphanumeric() || "-_+.".contains(character))
    };
    if is_supported {
        return Ok(());
    }
    Err(format!(
        "`REQUIRES:` takes program names and absolute paths, separated by commas; `{name}` is neither, and lit's features and expressions are not supported"
    ))
}

/// Removes leading whitespace and comment markers, such as `///` or `//!`, from `comment`.
pub fn strip_comment_markers(comment: &str) -> &str {
    comment.trim_start_matches(|character: char| character.is_whitespace() || "/!".contains(character))
}

/// Returns the prefixes of the FileCheck commands that read the file at `path`. The scan is lexical, so that it finds
/// `FileCheck-22` and a command in a quoted script too.
fn find_check_prefixes<'a>(run_lines: &'a [RunLine], path: &Path) -> Vec<&'a str> {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut prefixes = Vec::new();
    for arguments in run_lines.iter().flat_map(|command| command.text.split("FileCheck").skip(1)) {
        if !arguments.contains("%s") && !arguments.contains(&*file_name) {
            continue;
        }
        let previous_count = prefixes.len();
        for flag in arguments.split("-check-prefix").skip(1) {
            let list = flag.strip_prefix("es").unwrap_or(flag).trim_start_matches(['=', ' ', '\t', '\'', '"']);
            let end = list.find(|character| !is_prefix_character(character) && character != ',').unwrap_or(list.len());
            prefixes.extend(list[..end].split(','));
        }
        if prefixes.len() == previous_count {
            prefixes.push("CHECK");
        }
    }
    prefixes
}

/// Fails at the first line of `text` that looks like a directive and would be ignored.
pub fn check_directives(text: &str, run_lines: &[RunLine], path: &Path) -> Result<(), Failure> {
    let prefixes = find_check_prefixes(run_lines, path);
    for (line, line_number) in text.lines().zip(1..) {
        check_line(line, &prefixes).map_err(|message| Failure::at_line(line_number, message))?;
    }
    Ok(())
}

fn check_line(line: &str, prefixes: &[&str]) -> Result<(), String> {
    let comments = line.match_indices("//").map(|(index, _)| strip_comment_markers(&line[index..]));
    for comment in comments {
        let (word, suffix) =
            comment.split_at(comment.find(|character| !is_prefix_character(character)).unwrap_or(comment.len()));
        let is_keyword = LEADING_KEYWORDS.contains(&word) || OTHER_KEYWORDS.contains(&word);
        let is_check = prefixes.iter().any(|prefix| word.strip_prefix(prefix).is_some_and(is_directive_suffix));
        let has_colon = suffix.strip_prefix("{LITERAL}").unwrap_or(suffix).starts_with(':');
        if (is_keyword || is_check) && has_colon
            || word == "expected-error" && suffix.starts_with('@') && suffix.contains(':')
        {
            return Ok(());
        }
        if has_colon {
            check_unknown_keyword(word, suffix, prefixes)?;
        } else if word == "END" && suffix.trim_end() == "." {
            return Err("lit's `END.` is not supported".into());
        } else if is_keyword || is_check {
            // A sentence may start with a bare `RUN` or `CHECK`, but not with one that is followed by directive syntax.
            let suffix = suffix.trim_start();
            if word.contains('-') && !prefixes.contains(&word)
                || suffix.starts_with([':', '@', '{', ';'])
                || word == "RUN" && suffix.contains("%s")
            {
                return Err(format!("`{word}` needs its colon, directly after it"));
            }
        }
    }
    check_misplaced_keywords(line)
}

/// Checks a comment that starts with `word` and a colon, and that is not a directive of this file.
fn check_unknown_keyword(word: &str, suffix: &str, prefixes: &[&str]) -> Result<(), String> {
    if UNSUPPORTED_KEYWORDS.contains(&word) {
        return Err(format!("`{word}:` is not supported"));
    }
    if word.starts_with("EXPECT-") || word.starts_with("EXPECT_") {
        return Err(format!("`{word}:` is unknown; a target is `EXPECT-X86_64:` or `EXPECT-AARCH64:`"));
    }
    let has_check_suffix = word.match_indices('-').any(|(index, _)| is_directive_suffix(&word[index..]));
    if word == "CHECK" || word.starts_with("CHECK-") || word.starts_with("CHECK_") || has_check_suffix {
        return Err(format!("nothing reads this: no `RUN:` line runs `FileCheck %s` with a prefix for `{word}:`"));
    }
    let has_operand = suffix.contains("%s") || suffix.trim_start_matches([':', ' ']).starts_with('@');
    for &known in LEADING_KEYWORDS.iter().chain(&OTHER_KEYWORDS).chain(prefixes) {
        let is_one_edit_away = strsim::osa_distance(known, word) == 1;
        let is_variant = is_one_edit_away || word.eq_ignore_ascii_case(known) || word.starts_with(&format!("{known}-"));
        if is_one_edit_away && known.len() >= MIN_MISSPELLING_LENGTH || is_variant && has_operand {
            return Err(format!("`{word}:` is unknown; did you mean `{known}:`?"));
        }
    }
    Ok(())
}

/// Checks a line that has no directive at the start of a comment.
fn check_misplaced_keywords(line: &str) -> Result<(), String> {
    for keyword in LEADING_KEYWORDS.iter().chain(&UNSUPPORTED_KEYWORDS) {
        for (index, _) in line.match_indices(keyword) {
            let before = &line[..index];
            let is_quoted = ['"', '`'].iter().any(|&quote| before.matches(quote).count() % 2 == 1);
            // Outside a comment, the word may be a label or a field.
            let is_comment = before.contains("//") || before.trim_start().starts_with([';', '#', '/', '*']);
            if is_comment
                && !is_quoted
                && !before.ends_with(is_prefix_character)
                && line[index + keyword.len()..].starts_with(':')
            {
                return Err(format!(
                    "nothing reads this: `{keyword}:` must start a `//` comment; in prose, put it in backticks"
                ));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ignored_directives_are_errors() {
        for (line, expected) in [
            ("// XFAIL: *", "not supported"),
            ("// CHEKC: a", "did you mean `CHECK:`"),
            ("// CHECK-NEXT a", "needs its colon"),
            ("// OTHER-NEXT: a", "no `RUN:` line"),
            ("// see RUN: a", "must start a `//` comment"),
        ] {
            assert!(check_line(line, &["CHECK"]).unwrap_err().contains(expected), "{line}");
        }
    }

    #[test]
    fn prose_and_labels_are_accepted() {
        for line in ["// Note: a", "// CHECK that it works", "// A `RUN:` line", "RUN: return"] {
            assert_eq!(check_line(line, &["CHECK"]), Ok(()), "{line}");
        }
    }
}
