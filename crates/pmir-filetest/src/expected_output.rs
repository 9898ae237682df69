//! Compares the output of a test's `@main` with `NAME.out`, or with `NAME.ARCHITECTURE.out` if that exists.

use std::fs;
use std::path::PathBuf;

use pmir::Target;
use similar::TextDiff;

use crate::bless::{find_common_value, update_file};
use crate::engines::{Engine, Launcher, get_architecture_name, report_failures, run_on_engines};
use crate::{Failure, Outcome, Test};

fn get_shared_output_path(test: &Test) -> PathBuf {
    test.path.with_extension("out")
}

fn get_target_output_path(test: &Test, target: Target) -> PathBuf {
    test.path.with_extension(format!("{}.out", get_architecture_name(target)))
}

fn find_output_path(test: &Test, target: Target) -> PathBuf {
    let path = get_target_output_path(test, target);
    if path.exists() { path } else { get_shared_output_path(test) }
}

/// Whether `test` has an expected output file for any target.
pub fn has_expected_output(test: &Test) -> bool {
    Target::ALL.iter().any(|&target| find_output_path(test, target).exists())
}

/// Runs `@main` on every engine, and compares or blesses its output.
pub fn check_output(test: &Test, outcome: &mut Outcome) -> Result<(), Failure> {
    let outputs = run_on_engines(test, outcome, |engine| {
        let output = Launcher::new(test, engine, &[])?.run_program(&test.annotations.main_arguments)?;
        if output.status.code() != Some(test.annotations.exit_code.unwrap_or(0).into()) {
            return Err(Failure::new(format!("the program ended with {}", output.describe_exit())));
        }
        Ok(output.stdout)
    });
    if test.runner.bless && outcome.failures.is_empty() {
        bless_output(test, &outputs, outcome)?;
    }
    let mut failures = Vec::new();
    for (engine, actual) in outputs {
        match compare_output(test, engine.target(), &actual) {
            Ok(()) => outcome.passed_count += 1,
            Err(failure) => failures.push((engine, failure)),
        }
    }
    report_failures(outcome, failures);
    Ok(())
}

fn compare_output(test: &Test, target: Target, actual: &[u8]) -> Result<(), Failure> {
    let path = find_output_path(test, target);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let expected = fs::read(&path).map_err(|error| Failure::new(format!("cannot read {name}: {error}")))?;
    let (expected_text, actual_text) = (String::from_utf8_lossy(&expected), String::from_utf8_lossy(actual));
    // A checkout on Windows may have turned the file's line endings into CRLF.
    if expected == actual || expected_text.trim_start_matches('\u{feff}').replace("\r\n", "\n").as_bytes() == actual {
        return Ok(());
    }
    let diff = TextDiff::from_lines(&expected_text, &actual_text).unified_diff().header(&name, "actual").to_string();
    Err(Failure::new(format!("the output differs\n{}", diff.trim_end())))
}

/// Writes the output on which the engines of each target agree. A later target gets a separate file only if its output
/// differs from the shared file.
fn bless_output(test: &Test, outputs: &[(Engine, Vec<u8>)], outcome: &mut Outcome) -> Result<(), Failure> {
    for target in Target::ALL {
        let on_target = outputs.iter().filter(|(engine, _)| engine.target() == target);
        let Some(output) = find_common_value(on_target.map(|(_, output)| output)) else { continue };
        if compare_output(test, target, output).is_ok() {
            continue;
        }
        let shared = get_shared_output_path(test);
        let differs_from_first = target != Target::ALL[0] && fs::read(&shared).is_ok_and(|first| first != *output);
        let path =
            if differs_from_first { get_target_output_path(test, target) } else { find_output_path(test, target) };
        if pmir_system::is_same_file(&path, &test.path) {
            return Err(Failure::new(format!("the output {} is also the test file", path.display())));
        }
        update_file(&path, output, outcome)?;
    }
    Ok(())
}
