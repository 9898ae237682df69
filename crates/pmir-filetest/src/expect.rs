//! Checks `EXPECT:` lines. One generated program contains all of a file's calls, so that each engine links once.

use std::os::unix::process::ExitStatusExt;

use crate::annotations::{Expectation, ExpectedResult};
use crate::bless::{find_common_value, update_file};
use crate::engines::{Engine, Launcher, report_failures, run_on_engines};
use crate::lint::strip_comment_markers;
use crate::process::CommandOutput;
use crate::{Failure, Outcome, Test};

/// The exit code of `pmir run` after a trap.
const TRAP_EXIT_CODE: i32 = 134;
/// The signals with which a trap terminates a linked program: SIGILL, SIGTRAP, SIGABRT and SIGFPE.
const TRAP_SIGNALS: [i32; 4] = [4, 5, 6, 8];

/// The exit code of the generated `@main` when an argument is not the index of a call.
const INVALID_CALL_EXIT_CODE: i32 = 2;
/// The output of `--call` for a method that it cannot name. The text is ambiguous, so it cannot be an expected value.
const UNKNOWN_METHOD: &str = "ptrmem_cst <unknown method>";

/// The actual result of a call.
#[derive(PartialEq, Eq)]
enum CallResult {
    /// The call returned, and the text is `VALUE : TYPE`.
    Returned(String),
    Trapped,
    /// The program terminated abnormally, with this status and standard error.
    Crashed(String),
}

/// Executes the calls of `test` on every engine, and compares or blesses their results.
pub fn check_expectations(test: &Test, outcome: &mut Outcome) -> Result<(), Failure> {
    let engine_results = run_on_engines(test, outcome, |engine| execute_calls(test, engine));
    let mut lines: Vec<String> = test.text.split_inclusive('\n').map(Into::into).collect();
    for (index, expectation) in test.annotations.expectations.iter().enumerate() {
        let mut results = Vec::new();
        let mut failures = Vec::new();
        for (engine, call_results) in &engine_results {
            let Some(result) = &call_results[index] else { continue };
            results.push(result);
            if let Err(failure) = compare_result(expectation, result) {
                failures.push((*engine, failure));
            }
        }
        let can_bless = test.runner.bless && outcome.failures.is_empty() && !failures.is_empty();
        if can_bless
            && let Some(CallResult::Returned(result)) = find_common_value(results.iter())
            && let ExpectedResult::ReturnsValue(old_value) = &expectation.result
            && !result.starts_with(UNKNOWN_METHOD)
        {
            let line = &mut lines[expectation.line - 1];
            let start = find_value_offset(line, &expectation.call).expect("the line was parsed as an `EXPECT:` line");
            line.replace_range(start..start + old_value.len(), split_result(result).0);
            continue;
        }
        outcome.passed_count += results.len() - failures.len();
        report_failures(outcome, failures);
    }
    let blessed_text = lines.concat();
    if blessed_text != test.text {
        if std::fs::read(&test.path)? != test.text.as_bytes() {
            return Err(Failure::new("the file changed while it was tested, so `--bless` has not rewritten it"));
        }
        update_file(&test.path, blessed_text.as_bytes(), outcome)?;
    }
    Ok(())
}

/// Returns the byte offset of the expected value in `line`, an `EXPECT:` line for `call`.
fn find_value_offset(line: &str, call: &str) -> Option<usize> {
    let mut comments = line.match_indices("//").map(|(index, _)| strip_comment_markers(&line[index..]));
    let directive = comments.find(|comment| comment.starts_with("EXPECT"))?;
    let (_, after_call) = directive.split_once(call)?;
    let (_, after_operator) = after_call.split_once("==")?;
    Some(line.len() - after_operator.trim_start().len())
}

/// Returns the result of each call on `engine`. It is `None` for a call that is restricted to another target, or that
/// did not run because an earlier call crashed.
///
/// All calls that should return share one process, and each call that should trap has a separate process.
fn execute_calls(test: &Test, engine: Engine) -> Result<Vec<Option<CallResult>>, Failure> {
    let expectations = &test.annotations.expectations;
    let mut flags = vec!["--echo".to_owned()];
    for (index, expectation) in expectations.iter().enumerate() {
        flags.push(format!("--call={}", expectation.call));
        if let ExpectedResult::ReturnsValue(value) = &expectation.result
            && value.trim_start_matches('(').starts_with("ptrmem_cst")
        {
            flags.push(format!("--expect={index}={value}"));
        }
    }
    let launcher = Launcher::new(test, engine, &flags)?;
    let is_for_target = |&index: &usize| expectations[index].target.is_none_or(|target| target == engine.target());
    let (trapping, returning): (Vec<_>, Vec<_>) = (0..expectations.len())
        .filter(is_for_target)
        .partition(|&index| expectations[index].result == ExpectedResult::Traps);
    if returning.is_empty() && !trapping.is_empty() {
        // A trap during startup would otherwise satisfy every `traps`.
        let output = launcher.run_program(&[expectations.len().to_string()])?;
        if output.status.code() != Some(INVALID_CALL_EXIT_CODE) {
            return Err(Failure::new(format!("without any call, the program ended with {}", output.describe_exit())));
        }
    }
    let mut actual: Vec<_> = expectations.iter().map(|_| None).collect();
    for batch in std::iter::once(&returning[..]).chain(trapping.chunks(1)).filter(|batch| !batch.is_empty()) {
        let output = launcher.run_program(&batch.iter().map(usize::to_string).collect::<Vec<_>>())?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let mut remaining_output = &stdout[..];
        for (position, &index) in batch.iter().enumerate() {
            let echoed = remaining_output.split_once(&format!("{} == ", expectations[index].call));
            let result = echoed.and_then(|(_, after)| after.split_once('\n'));
            // A call that has returned did not trap, even if a destructor then does.
            let has_crashed = position + 1 == batch.len()
                && !output.status.success()
                && expectations[index].result != ExpectedResult::Traps;
            let Some((result, after)) = result.filter(|_| !has_crashed) else {
                actual[index] = Some(classify_termination(&output, &expectations[index]));
                break;
            };
            actual[index] = Some(CallResult::Returned(result.into()));
            remaining_output = after;
        }
    }
    Ok(actual)
}

fn classify_termination(output: &CommandOutput, expectation: &Expectation) -> CallResult {
    let signalled = output.status.signal().is_some_and(|signal| TRAP_SIGNALS.contains(&signal));
    // The interpreter exits with the same status after undefined behaviour.
    let is_undefined = String::from_utf8_lossy(&output.stderr).contains("error: undefined behaviour");
    let trapped = (signalled || output.status.code() == Some(TRAP_EXIT_CODE)) && !is_undefined;
    if trapped && expectation.result == ExpectedResult::Traps {
        CallResult::Trapped
    } else {
        CallResult::Crashed(output.describe_exit())
    }
}

/// Splits `VALUE : TYPE` into the value and the type.
fn split_result(result: &str) -> (&str, &str) {
    result.rsplit_once(" : ").unwrap_or((result, ""))
}

fn compare_result(expectation: &Expectation, actual: &CallResult) -> Result<(), Failure> {
    let call = &expectation.call;
    let message = match (actual, &expectation.result) {
        (CallResult::Trapped, _) | (CallResult::Returned(_), ExpectedResult::Returns) => return Ok(()),
        (CallResult::Returned(result), ExpectedResult::ReturnsValue(expected)) if is_same_value(result, expected) => {
            return Ok(());
        }
        (CallResult::Returned(result), ExpectedResult::ReturnsValue(expected)) => {
            format!("{call} gave {result}, not {expected}")
        }
        (CallResult::Returned(result), ExpectedResult::Traps) => format!("{call} gave {result}, and did not trap"),
        (CallResult::Crashed(description), _) => format!("{call} ended with {description}"),
    };
    Err(Failure::at_line(expectation.line, message))
}

fn parse_integer(text: &str) -> Option<i128> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| i128::from_str_radix(hex, 16));
    Some(sign * magnitude.ok()?)
}

/// Whether the literal `expected` equals the printed `result`. Floats are compared bitwise, but all NaNs are equal.
fn is_same_value(result: &str, expected: &str) -> bool {
    let (actual, ty) = split_result(result);
    if expected == "non-null" {
        return actual != "null" && (ty.starts_with('*') || ty.starts_with("ptrmem<"));
    }
    if expected.starts_with(UNKNOWN_METHOD) {
        return false;
    }
    let to_canonical_bits = |value: f64| if value.is_nan() { f64::NAN } else { value }.to_bits().into();
    let parse_number = |text: &str| match ty {
        "f32" => text.parse::<f32>().ok().map(|value| to_canonical_bits(value.into())),
        "f64" => text.parse().ok().map(to_canonical_bits),
        _ => parse_integer(text),
    };
    actual == expected || parse_number(actual).is_some_and(|actual| parse_number(expected) == Some(actual))
}

#[cfg(test)]
mod tests {
    use super::is_same_value;

    #[test]
    fn literals_are_compared_by_value_and_type() {
        for (result, expected) in [("255 : u8", "0xff"), ("0.1 : f32", "0.100000001"), ("-nan : f64", "nan")] {
            assert!(is_same_value(result, expected), "{result}");
        }
        for (result, expected) in [("-1 : i8", "0xff"), ("0.1 : f64", "0.100000001"), ("-0 : f64", "0"), ("true", "1")]
        {
            assert!(!is_same_value(result, expected), "{result}");
        }
    }
}
