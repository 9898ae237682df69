//! Runs subprocesses, and locates the `pmir` binary under test.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Output};

use crate::{Result, repository_root};

/// Methods that run a [`Command`] to completion and include its command line in every error.
pub trait RunCommand {
    /// Returns the exit status and both output streams. Only a failure to spawn is an error.
    fn capture_output(&mut self) -> Result<Output>;

    /// Returns the standard output. An unsuccessful exit status is an error that contains both output streams.
    fn read_stdout(&mut self) -> Result<String>;

    /// Runs the command with inherited output streams. An unsuccessful exit status is an error.
    fn run_checked(&mut self) -> Result;

    /// Asserts that the command succeeds, and returns its standard output.
    fn assert_success(&mut self) -> String;

    /// Asserts that the command exits with `expected_code`, and returns its standard error.
    fn assert_exit_code(&mut self, expected_code: i32) -> String;
}

impl RunCommand for Command {
    fn capture_output(&mut self) -> Result<Output> {
        Ok(self.output().map_err(|error| format!("cannot run {self:?}: {error}"))?)
    }

    fn read_stdout(&mut self) -> Result<String> {
        let Output { status, stdout, stderr } = self.capture_output()?;
        let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
        if status.success() { Ok(stdout.into()) } else { Err(format!("{self:?}: {status}\n{stdout}{stderr}").into()) }
    }

    fn run_checked(&mut self) -> Result {
        let status = self.status().map_err(|error| format!("cannot run {self:?}: {error}"))?;
        if status.success() { Ok(()) } else { Err(format!("{self:?}: {status}").into()) }
    }

    #[track_caller]
    fn assert_success(&mut self) -> String {
        // A closure would lose the caller's location.
        match self.read_stdout() {
            Ok(stdout) => stdout,
            Err(error) => panic!("{error}"),
        }
    }

    #[track_caller]
    fn assert_exit_code(&mut self, expected_code: i32) -> String {
        let output = self.capture_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(expected_code), "{self:?}\n{stderr}");
        stderr
    }
}

/// Creates a command that runs the `cargo` that started this process, in the repository root.
pub fn create_cargo_command() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(repository_root());
    command
}

/// Returns Cargo's output directory, which `CARGO_TARGET_DIR` overrides.
pub fn get_target_directory() -> PathBuf {
    repository_root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The path of the `pmir` binary under test.
#[derive(Clone, Debug)]
pub struct Pmir(pub PathBuf);

impl Pmir {
    /// Returns the binary that the `PMIR` environment variable names. If it is unset, builds the release binary.
    pub fn locate() -> Result<Self> {
        if let Some(path) = env::var_os("PMIR") {
            return Ok(Self(std::path::absolute(path)?));
        }
        create_cargo_command().args(["build", "--release"]).run_checked()?;
        Ok(Self(get_target_directory().join("release/pmir")))
    }

    /// Creates the command `pmir SUBCOMMAND`.
    pub fn create_command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.0);
        command.arg(subcommand);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_shell_command(exit_code: i32) -> Command {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("echo out; echo err >&2; exit {exit_code}"));
        command
    }

    #[test]
    fn assertions_return_the_relevant_stream() {
        assert_eq!(create_shell_command(0).assert_success(), "out\n");
        assert_eq!(create_shell_command(3).assert_exit_code(3), "err\n");
    }

    #[test]
    fn read_stdout_reports_the_status_and_both_streams() {
        let error = create_shell_command(3).read_stdout().unwrap_err().to_string();
        assert!(error.ends_with("exit status: 3\nout\nerr\n"), "{error}");
    }

    #[test]
    #[should_panic(expected = "left: Some(0)")]
    fn assert_exit_code_panics_on_another_code() {
        create_shell_command(0).assert_exit_code(1);
    }

    #[test]
    fn spawn_error_names_the_program() {
        let error = Command::new("/nonexistent/program").capture_output().unwrap_err().to_string();
        assert!(error.starts_with("cannot run \"/nonexistent/program\""), "{error}");
    }
}
