//! Runs each file under `ir-tests/` as its own test case, so that `cargo test -- NAME` selects files by path.
//!
//! A run that is skipped because a tool is missing fails the test if `CI` is set.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use pmir_filetest::Runner;
use pmir_test_support::{is_ci, repository_root};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

fn run_test_file(path: &Path) -> Result<Completion, Failed> {
    let runner =
        Runner { pmir: env!("CARGO_BIN_EXE_pmir").into(), bless: false, engine_filter: None, timeout: COMMAND_TIMEOUT };
    let outcome = runner.run_file(path);
    let mut errors = Vec::new();
    for failure in &outcome.failures {
        let line = failure.line.map(|line| format!(":{line}")).unwrap_or_default();
        errors.push(format!("{}{line}: {}", path.display(), failure.message));
    }
    if is_ci() {
        errors.extend(outcome.skipped.iter().map(|reason| format!("a run was skipped, and CI is set: {reason}")));
    }
    if !errors.is_empty() {
        return Err(errors.join("\n").into());
    }
    match outcome.skipped.first() {
        Some(reason) => {
            Ok(Completion::ignored_with(format!("{} checks passed; skipped: {reason}", outcome.passed_count)))
        }
        None => Ok(Completion::Completed),
    }
}

fn main() -> ExitCode {
    let directory = repository_root().join("ir-tests");
    let mut trials = Vec::new();
    for path in pmir_filetest::discover_tests(&directory).expect("ir-tests/ is readable") {
        let name = path.strip_prefix(repository_root()).expect("the file is in the repository").display().to_string();
        trials.push(Trial::ignorable_test(name, move || run_test_file(&path)));
    }
    assert!(!trials.is_empty(), "{} has no test file", directory.display());
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
