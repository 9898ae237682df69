//! Runs commands with a timeout. Anonymous files replace pipes, so that no read or write can block.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use crate::{Failure, Test};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;

/// The subdirectory of a test's temporary directory that contains a symbolic link to the `pmir` under test.
const BINARY_DIRECTORY: &str = ".bin";

/// The exit status and captured output of a command.
pub struct CommandOutput {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl CommandOutput {
    /// Formats the exit status and the standard error for a failure message.
    pub fn describe_exit(&self) -> String {
        format!("{}\n{}", self.status, String::from_utf8_lossy(&self.stderr)).trim_end().into()
    }
}

/// Whether `name` is a program on `PATH`, or the absolute path of a file.
pub fn is_installed(name: &str) -> bool {
    if Path::new(name).is_absolute() {
        return Path::new(name).exists();
    }
    let is_executable = |path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    env::var_os("PATH").is_some_and(|path| env::split_paths(&path).any(|directory| is_executable(directory.join(name))))
}

/// Reads `file` from its current offset. Excess output is an error, because a check must not pass on a truncated input.
pub fn read_limited(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("the output exceeds the limit of {} MiB", MAX_OUTPUT_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Reads `file` from its start.
pub fn read_captured(mut file: &File) -> io::Result<Vec<u8>> {
    file.rewind()?;
    read_limited(file)
}

impl Test<'_> {
    /// Makes an indirect command, as in `env X=1 pmir` or in a script, run the `pmir` under test too.
    pub fn create_binary_symlink(&self) -> io::Result<()> {
        let directory = self.working_directory.path().join(BINARY_DIRECTORY);
        fs::create_dir(&directory)?;
        symlink(&self.runner.pmir, directory.join("pmir"))
    }

    /// Runs `command`, whose standard streams are already set, in the temporary directory.
    pub fn run_command(&self, command: &mut Command) -> Result<ExitStatus, Failure> {
        let mut search_path = OsString::from(self.working_directory.path().join(BINARY_DIRECTORY));
        search_path.push(":");
        search_path.push(env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into()));
        command.current_dir(self.working_directory.path()).env_remove("CLICOLOR_FORCE");
        command.env("PATH", search_path).env("TMPDIR", self.working_directory.path());
        let (program, timeout) = (command.get_program().display().to_string(), self.runner.timeout);
        pmir_system::run_command_with_timeout(command, timeout)
            .map_err(|error| Failure::new(format!("cannot run `{program}`: {error}")))?
            .ok_or_else(|| Failure::new(format!("`{program}` still ran after {timeout:?}")))
    }

    /// Runs `command` without input, and captures its output.
    pub fn capture_command(&self, command: &mut Command) -> Result<CommandOutput, Failure> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let status =
            self.run_command(command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
        Ok(CommandOutput { status, stdout: read_captured(&stdout)?, stderr: read_captured(&stderr)? })
    }
}
