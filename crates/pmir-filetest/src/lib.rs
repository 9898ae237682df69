//! Runs pmir test files: `RUN:` lines with a built-in FileCheck, `EXPECT:` lines, `NAME.out` and `expected-error`.
//!
//! The runner parses the directives in a file's comments, rejects those that would be ignored, and runs each kind of
//! check in a temporary directory. `EXPECT:` lines and `NAME.out` are checked on every execution engine.

mod annotations;
mod bless;
mod command_line;
mod engines;
mod expect;
mod expected_errors;
mod expected_output;
pub mod filecheck;
mod lint;
mod process;
mod shell;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use annotations::Annotations;
pub use engines::Selector;
use pmir_system::TemporaryDirectory;

/// The configuration of a test run.
pub struct Runner {
    /// The path of the `pmir` binary under test.
    pub pmir: PathBuf,
    /// Whether to replace an expected output or value with the actual one, if all engines agree on it.
    pub bless: bool,
    /// If set, only `EXPECT:` lines and `NAME.out` are checked, and only on the selected engines.
    pub engine_filter: Option<Selector>,
    /// The timeout of each command.
    pub timeout: Duration,
}

/// The results of the checks in one test file.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The number of checks that passed, counted once for each engine.
    pub passed_count: usize,
    /// The reason for each skipped run, such as a missing tool.
    pub skipped: Vec<String>,
    /// The checks that failed.
    pub failures: Vec<Failure>,
    /// The files that `--bless` rewrote.
    pub blessed: Vec<PathBuf>,
}

/// A failed check, or an error in the test file.
#[derive(Debug)]
pub struct Failure {
    /// The 1-based line number in the test file, if the failure has one.
    pub line: Option<usize>,
    /// The error message, which may have several lines.
    pub message: String,
}

impl Failure {
    fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }

    fn at_line(line: usize, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into() }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// A loaded test file.
struct Test<'a> {
    runner: &'a Runner,
    /// The absolute path of the file.
    path: PathBuf,
    text: String,
    annotations: Annotations,
    /// The working directory of the test's commands.
    working_directory: TemporaryDirectory,
}

impl Test<'_> {
    fn directory(&self) -> &Path {
        self.path.parent().expect("an absolute path to a file has a parent")
    }
}

impl Runner {
    /// Runs all checks of the test file at `path`.
    pub fn run_file(&self, path: &Path) -> Outcome {
        let mut outcome = Outcome::default();
        if let Err(failure) = self.load_test(path).and_then(|test| test.run_checks(&mut outcome)) {
            outcome.failures.push(failure);
        }
        outcome
    }

    fn load_test(&self, path: &Path) -> Result<Test<'_>, Failure> {
        let text = fs::read_to_string(path)?;
        let annotations = Annotations::parse(&text)?;
        Ok(Test {
            runner: self,
            path: std::path::absolute(path)?,
            text,
            annotations,
            working_directory: TemporaryDirectory::new()?,
        })
    }
}

impl Test<'_> {
    fn run_checks(&self, outcome: &mut Outcome) -> Result<(), Failure> {
        let Annotations { run_lines, expectations, expected_errors, requirements, .. } = &self.annotations;
        lint::check_directives(&self.text, run_lines, &self.path)?;
        let mut should_run_main = expected_output::has_expected_output(self);
        if !should_run_main && run_lines.is_empty() && expectations.is_empty() && expected_errors.is_empty() {
            if !self.runner.bless || !self.text.contains("fn @main(") {
                return Err(Failure::new(
                    "the file checks nothing: add `RUN:`, `EXPECT:` or `expected-error:`, or let --bless write its .out",
                ));
            }
            should_run_main = true;
        }
        if !should_run_main && let Some(line) = self.annotations.main_directive_line {
            return Err(Failure::at_line(line, "nothing reads this: `@main` runs only if there is a .out file"));
        }
        for expectation in expectations {
            if expectation.target.is_some_and(|target| engines::is_target_excluded(self, target)) {
                let message = "nothing reads this: `NOT-ON:` excludes every run for its target";
                return Err(Failure::at_line(expectation.line, message));
            }
        }
        if let Some(missing) = requirements.iter().find(|&name| !process::is_installed(name)) {
            outcome.skipped.push(format!("no {missing}"));
            return Ok(());
        }
        if self.runner.engine_filter.is_none() {
            self.create_binary_symlink()?;
            if !expected_errors.is_empty() {
                expected_errors::check_errors(self, outcome);
            }
            shell::execute_run_lines(self, outcome);
        }
        if !expectations.is_empty() {
            expect::check_expectations(self, outcome)?;
        }
        if should_run_main {
            expected_output::check_output(self, outcome)?;
        }
        Ok(())
    }
}

/// Returns `path` if it is a file, and otherwise the sorted `.pmir` files under it, except those in directories named
/// `Inputs`. Symbolic links are followed, and each directory is searched once.
pub fn discover_tests(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    let mut visited = HashSet::new();
    let mut directories = BTreeSet::from([path.to_path_buf()]);
    while let Some(directory) = directories.pop_first() {
        if !visited.insert(directory.canonicalize()?) {
            continue;
        }
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if path.is_dir() {
                if !path.ends_with("Inputs") {
                    directories.insert(path);
                }
            } else if path.extension().is_some_and(|extension| extension == "pmir") {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discovery_is_sorted_and_skips_inputs_and_symlink_cycles() {
        let directory = TemporaryDirectory::new().unwrap();
        let root = directory.path();
        for name in ["z.pmir", "nested/a.pmir", "nested/a.out", "Inputs/b.pmir"] {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), "").unwrap();
        }
        std::os::unix::fs::symlink(root, root.join("nested/cycle")).unwrap();
        assert_eq!(discover_tests(root).unwrap(), [root.join("nested/a.pmir"), root.join("z.pmir")]);
    }
}
