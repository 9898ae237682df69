//! Parses the directives of a check file, and groups them into the steps that the matcher executes.

use super::pattern::Pattern;
use super::{FileCheckOptions, Mismatch};

/// The kind of a directive, as given by its suffix. A directive without a suffix is `Count(1)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectiveKind {
    Count(usize),
    Next,
    Same,
    Empty,
    Label,
    Not,
    Dag,
}

#[derive(Clone)]
pub struct Directive {
    pub kind: DirectiveKind,
    pub pattern: Pattern,
    /// The 1-based line number, or `None` for `--implicit-check-not`.
    pub line: Option<usize>,
    /// The source text, for error messages.
    pub text: String,
}

/// An ordered directive, with the `-DAG` and `-NOT` directives that precede it.
pub struct Step {
    pub preceding: Vec<Directive>,
    /// The ordered directive, or `None` for the end of the input.
    pub anchor: Option<Directive>,
}

/// Whether `character` can be part of a prefix or a directive.
pub fn is_prefix_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

/// Text of the form `WORD{MODIFIER}: PATTERN`, which is a directive if `word` starts with a check prefix.
struct Candidate<'a> {
    word: &'a str,
    /// The modifier with its braces, or the empty string.
    modifier: &'a str,
    pattern_text: &'a str,
}

/// Returns one candidate for each colon in `line`.
fn find_candidates(line: &str) -> impl Iterator<Item = Candidate<'_>> {
    line.match_indices(':').map(|(colon, _)| {
        let head = &line[..colon];
        let modifier_start = if head.ends_with('}') { head.rfind('{').unwrap_or(colon) } else { colon };
        let word_start = head[..modifier_start].trim_end_matches(is_prefix_character).len();
        Candidate {
            word: &line[word_start..modifier_start],
            modifier: &head[modifier_start..],
            pattern_text: &line[colon + 1..],
        }
    })
}

fn parse_suffix(suffix: &str) -> Option<DirectiveKind> {
    Some(match suffix {
        "" => DirectiveKind::Count(1),
        "-NEXT" => DirectiveKind::Next,
        "-SAME" => DirectiveKind::Same,
        "-EMPTY" => DirectiveKind::Empty,
        "-LABEL" => DirectiveKind::Label,
        "-NOT" => DirectiveKind::Not,
        "-DAG" => DirectiveKind::Dag,
        _ => DirectiveKind::Count(suffix.strip_prefix("-COUNT-")?.parse().ok().filter(|&count| count > 0)?),
    })
}

/// Whether `suffix` makes a directive of a prefix, as `-NEXT` and the empty string do.
pub fn is_directive_suffix(suffix: &str) -> bool {
    parse_suffix(suffix).is_some()
}

/// Whether `word` is a directive of some other `FileCheck` command, such as `CHECK-A64-NEXT`.
fn is_for_another_run(word: &str, checks: &str) -> bool {
    let commands = checks.lines().filter(|line| line.contains("RUN:"));
    commands
        .flat_map(|line| line.split(|character| !is_prefix_character(character)))
        .any(|prefix| word.strip_prefix(prefix).and_then(parse_suffix).is_some())
}

/// Parses the directive in `text`, which is line `line` of `checks`. Also returns the index of its prefix in `options`.
fn parse_directive(
    text: &str,
    line: usize,
    checks: &str,
    options: &FileCheckOptions,
) -> Result<Option<(usize, Directive)>, String> {
    if text.trim_end_matches('\r').contains('\r') {
        return Err("a carriage return must be followed by a line feed".into());
    }
    for Candidate { word, modifier, pattern_text } in find_candidates(text) {
        if word == "RUN" || word == "COM" {
            break;
        }
        let suffixes = || {
            options.prefixes.iter().enumerate().filter_map(|(index, prefix)| Some((index, word.strip_prefix(prefix)?)))
        };
        let Some((prefix_index, kind)) = suffixes().find_map(|(index, suffix)| Some((index, parse_suffix(suffix)?)))
        else {
            if suffixes().any(|(_, suffix)| suffix.starts_with(['-', '_'])) && !is_for_another_run(word, checks) {
                return Err(format!("`{word}` is not a FileCheck directive"));
            }
            continue;
        };
        let pattern_text = if options.is_outer_whitespace_significant() {
            pattern_text
        } else {
            pattern_text.trim_matches([' ', '\t'])
        };
        let pattern = match (kind, modifier) {
            _ if !matches!(modifier, "" | "{LITERAL}") => {
                return Err(format!("`{modifier}` is not a FileCheck modifier"));
            }
            (DirectiveKind::Empty, _) if pattern_text.is_empty() => Pattern::new_empty_line(),
            (DirectiveKind::Empty, _) => return Err(format!("`{word}` takes no pattern")),
            _ if pattern_text.is_empty() => return Err(format!("`{word}` needs a pattern")),
            (_, "") => Pattern::parse(pattern_text, Some(line))?,
            _ => Pattern::from_literal(pattern_text),
        };
        if kind == DirectiveKind::Label && pattern.has_variables() {
            return Err(format!("`{word}` cannot define or use a variable"));
        }
        let matches_full_line = options.match_full_lines && !matches!(kind, DirectiveKind::Not | DirectiveKind::Empty);
        let pattern = if matches_full_line { pattern.anchor_to_line(options.strict_whitespace) } else { pattern };
        return Ok(Some((
            prefix_index,
            Directive { kind, pattern, line: Some(line), text: format!("{word}: {pattern_text}") },
        )));
    }
    Ok(None)
}

fn parse_implicit_pattern(text: &str, options: &FileCheckOptions) -> Result<Pattern, String> {
    let text = if options.is_outer_whitespace_significant() { text } else { text.trim_end_matches([' ', '\t']) };
    if text.is_empty() {
        return Err("`--implicit-check-not` needs a pattern".into());
    }
    let is_literal = !text.contains("{{") && !text.contains("[[");
    if is_literal && !options.strict_whitespace && (text.contains('\t') || text.contains("  ")) {
        return Err(format!(
            "`--implicit-check-not` can never match `{text}`: each run of blanks in the input is one space"
        ));
    }
    Pattern::parse(text, None)
}

/// Parses `checks` into steps. The last step always matches the end of the input.
pub fn parse_steps(checks: &str, options: &FileCheckOptions) -> Result<Vec<Step>, Mismatch> {
    let mut implicit_directives = Vec::new();
    for text in &options.implicit_not_patterns {
        let pattern =
            parse_implicit_pattern(text, options).map_err(|message| Mismatch::from_invalid_check(None, message))?;
        implicit_directives.push(Directive {
            kind: DirectiveKind::Not,
            pattern,
            line: None,
            text: format!("--implicit-check-not {text}"),
        });
    }
    let mut is_prefix_used = vec![false; options.prefixes.len()];
    let mut steps = Vec::new();
    let mut preceding = implicit_directives.clone();
    for (text, line) in checks.lines().zip(1..) {
        let found = parse_directive(text, line, checks, options)
            .map_err(|message| Mismatch::from_invalid_check(Some(line), message))?;
        let Some((prefix_index, directive)) = found else { continue };
        is_prefix_used[prefix_index] = true;
        match directive.kind {
            DirectiveKind::Not | DirectiveKind::Dag => preceding.push(directive),
            DirectiveKind::Next | DirectiveKind::Same | DirectiveKind::Empty if steps.is_empty() => {
                return Err(Mismatch::from_invalid_check(
                    Some(line),
                    format!("`{}` has no check before it", directive.text),
                ));
            }
            _ => steps.push(Step {
                preceding: std::mem::replace(&mut preceding, implicit_directives.clone()),
                anchor: Some(directive),
            }),
        }
    }
    let only_implicit = !implicit_directives.is_empty() && options.has_default_prefix;
    let allows_unused_prefixes = only_implicit || options.allow_unused_prefixes && is_prefix_used.contains(&true);
    if !allows_unused_prefixes
        && let Some(unused_index) = is_prefix_used.iter().position(|is_prefix_used| !is_prefix_used)
    {
        return Err(Mismatch::from_invalid_check(
            None,
            format!("no directive has the prefix `{}`", options.prefixes[unused_index]),
        ));
    }
    steps.push(Step { preceding, anchor: None });
    Ok(steps)
}
