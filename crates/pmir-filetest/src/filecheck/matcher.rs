//! Matches directives against the input, in the same order as LLVM's FileCheck.
//!
//! Each `-LABEL` directive is matched first, and ends the region in which the steps before it must match. Within a
//! region, each step starts at the end of the previous match. It matches its `-DAG` groups and then its ordered
//! directive, and checks each `-NOT` group against the text between the surrounding matches. For example, `CHECK: a`,
//! `CHECK-NOT: b`, `CHECK: c` accepts `a c b` and rejects `a b c`. The matcher never backtracks to an earlier directive.

use std::fmt::Write;
use std::ops::Range;

use super::directives::{Directive, DirectiveKind, Step};
use super::pattern::Variables;
use super::{FileCheckOptions, Mismatch};

/// The maximum number of input lines in an error message.
const MAX_EXCERPT_LINES: usize = 30;

struct Matcher<'a> {
    input: &'a str,
    variables: Variables,
}

/// Matches `steps` against `input`, and returns the first mismatch.
pub fn match_steps(steps: &[Step], input: &str, options: &FileCheckOptions) -> Result<(), Mismatch> {
    let mut matcher = Matcher { input, variables: options.defines.iter().cloned().collect() };
    let mut start = 0;
    for section in steps.split_inclusive(|step| get_label(step).is_some()) {
        let end = match section.last().and_then(get_label) {
            Some(label) => matcher.require_match(label, start..input.len())?.end,
            None => input.len(),
        };
        for step in section {
            start = matcher.match_step(step, start..end)?;
        }
        start = end;
    }
    Ok(())
}

fn get_label(step: &Step) -> Option<&Directive> {
    step.anchor.as_ref().filter(|anchor| anchor.kind == DirectiveKind::Label)
}

/// As in LLVM, a line break is `\n`, `\r`, or the two in either order.
fn count_line_breaks(text: &str) -> usize {
    let mut count = 0;
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        if matches!(byte, b'\n' | b'\r') {
            count += 1;
            bytes.next_if(|&next| matches!(next, b'\n' | b'\r') && next != byte);
        }
    }
    count
}

impl Matcher<'_> {
    /// Matches one step within `region`, and returns the end of its match.
    fn match_step(&mut self, step: &Step, region: Range<usize>) -> Result<usize, Mismatch> {
        let mut start = region.start;
        let mut forbidden: &[Directive] = &[];
        for group in step.preceding.chunk_by(|left, right| left.kind == right.kind) {
            if group[0].kind == DirectiveKind::Not {
                forbidden = group;
                continue;
            }
            let covered = self.match_dag_group(group, start..region.end)?;
            self.require_no_match(std::mem::take(&mut forbidden), start..covered.start)?;
            start = covered.end;
        }
        let Some(anchor) = &step.anchor else {
            self.require_no_match(forbidden, start..region.end)?;
            return Ok(region.end);
        };
        let first = self.require_match(anchor, start..region.end)?;
        let count = if let DirectiveKind::Count(count) = anchor.kind { count } else { 1 };
        let mut end = first.end;
        for _ in 1..count {
            end = self.require_match(anchor, end..region.end)?.end;
        }
        let line_break_count = count_line_breaks(&self.input[start..first.start]);
        match anchor.kind {
            DirectiveKind::Next | DirectiveKind::Empty if line_break_count != 1 => {
                Err(self.create_mismatch(anchor, "is not on the next line", start))
            }
            DirectiveKind::Same if line_break_count != 0 => {
                Err(self.create_mismatch(anchor, "is not on the same line", start))
            }
            _ => self.require_no_match(forbidden, start..first.start).map(|()| end),
        }
    }

    /// Matches the `-DAG` directives of `group` in any order without overlap, and returns the range that they span.
    fn match_dag_group(&mut self, group: &[Directive], region: Range<usize>) -> Result<Range<usize>, Mismatch> {
        let mut matches: Vec<Range<usize>> = Vec::new();
        let mut covered = Range { start: region.end, end: region.start };
        for directive in group {
            let mut found = self.require_match(directive, region.clone())?;
            while let Some(other) = matches.iter().find(|other| other.start < found.end && found.start < other.end) {
                found = self.require_match(directive, other.end..region.end)?;
            }
            covered = covered.start.min(found.start)..covered.end.max(found.end);
            matches.push(found);
        }
        Ok(covered)
    }

    fn require_no_match(&mut self, directives: &[Directive], region: Range<usize>) -> Result<(), Mismatch> {
        for directive in directives {
            if let Some(found) = self.find_match(directive, region.clone())? {
                return Err(self.create_mismatch(directive, "matches", found.start));
            }
        }
        Ok(())
    }

    fn require_match(&mut self, directive: &Directive, region: Range<usize>) -> Result<Range<usize>, Mismatch> {
        let start = region.start;
        self.find_match(directive, region)?.ok_or_else(|| self.create_mismatch(directive, "has no match", start))
    }

    fn find_match(&mut self, directive: &Directive, region: Range<usize>) -> Result<Option<Range<usize>>, Mismatch> {
        let found = directive.pattern.find_match(&self.input[region.clone()], &mut self.variables);
        let found = found.map_err(|message| Mismatch::from_invalid_check(directive.line, message))?;
        Ok(found.map(|found| region.start + found.start..region.start + found.end))
    }

    /// Creates a mismatch with an excerpt of the input that starts at the line containing `offset`.
    fn create_mismatch(&self, directive: &Directive, reason: &str, offset: usize) -> Mismatch {
        let mut message = format!("`{}` {reason}; the input from there:", directive.text);
        let first_line_index = self.input[..offset].matches('\n').count();
        for (index, line) in self.input.lines().enumerate().skip(first_line_index).take(MAX_EXCERPT_LINES) {
            let _ = write!(message, "\n{:>5} | {line}", index + 1);
        }
        Mismatch::new(directive.line, message)
    }
}

#[cfg(test)]
mod tests {
    use super::count_line_breaks;
    use crate::filecheck::{FileCheckOptions, check_input};

    /// Returns the line number of the directive in `checks` that fails on `input`.
    fn find_failing_line(checks: &str, input: &str) -> Option<usize> {
        let mismatch = check_input(checks, input, &FileCheckOptions::parse(&["checks".into()]).unwrap()).err()?;
        assert!(!mismatch.is_invalid_check, "{}", mismatch.message);
        Some(mismatch.line.unwrap())
    }

    #[test]
    fn not_applies_only_between_the_surrounding_matches() {
        let checks = "CHECK: a\nCHECK-NOT: b\nCHECK: c";
        assert_eq!(find_failing_line(checks, "b a c b"), None);
        assert_eq!(find_failing_line(checks, "a b c"), Some(2));
    }

    #[test]
    fn dag_matches_are_unordered_and_disjoint() {
        let checks = "CHECK-DAG: ab\nCHECK-DAG: b";
        assert_eq!(find_failing_line(checks, "b ab"), None);
        assert_eq!(find_failing_line(checks, "ab"), Some(2));
    }

    #[test]
    fn a_label_bounds_the_directives_before_it() {
        let checks = "CHECK-LABEL: f\nCHECK: x\nCHECK-LABEL: g";
        assert_eq!(find_failing_line(checks, "f x g"), None);
        assert_eq!(find_failing_line(checks, "f g x g"), Some(2));
    }

    #[test]
    fn a_variable_captures_the_longest_alternative() {
        let checks = "CHECK: [[NAME:a|ab]]\nCHECK-NEXT: [[NAME]]c";
        assert_eq!(find_failing_line(checks, "ab\nabc"), None);
        assert_eq!(find_failing_line(checks, "ab\nac"), Some(2));
    }

    #[test]
    fn a_mixed_pair_of_line_terminators_is_one_line_break() {
        assert_eq!(["\r\n", "\n\r", "\n\n", "\r\r"].map(count_line_breaks), [1, 1, 2, 2]);
    }
}
