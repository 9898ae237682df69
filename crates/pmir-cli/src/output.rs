//! Writes output files and messages. Every write error terminates the command with status 1.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pmir::{Error, ErrorKind, Result};
use pmir_system::{Destination, FileIdentity};

use crate::signals;

/// Restores the default action of `SIGPIPE`, so that a closed pipe terminates the process silently.
#[allow(unsafe_code, reason = "Rust's runtime ignores SIGPIPE, and has no stable way to undo that")]
pub fn restore_default_sigpipe() {
    // SAFETY: no other thread exists yet, and the default action needs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// Returns `stream` if `path` is `-`, and otherwise `path`.
fn replace_dash<'a>(path: &'a Path, stream: &'a str) -> &'a Path {
    if path == "-" { Path::new(stream) } else { path }
}

/// Returns the path of the file that the argument `output` names.
pub fn get_output_path(output: &Path) -> &Path {
    replace_dash(output, "/dev/stdout")
}

/// Fails if `output` is the same file as one of `inputs`. `-` is standard output or standard input.
pub fn check_not_an_input(output: &Path, inputs: &[PathBuf]) -> Result {
    let output = get_output_path(output);
    let Some(identity) = FileIdentity::from_path(output) else { return Ok(()) };
    for input in inputs {
        let input = replace_dash(input, "/dev/stdin");
        if FileIdentity::from_path(input) == Some(identity) {
            let message = format!("the output {} is also an input: {}", output.display(), input.display());
            return Err(Error::new(ErrorKind::Invalid, message));
        }
    }
    Ok(())
}

/// Resolves the output `path` to a regular file, a descriptor or a special file. `-` is standard output.
pub fn resolve_destination(path: &Path) -> Result<Destination> {
    if path == "-" {
        return Ok(Destination::Descriptor(libc::STDOUT_FILENO));
    }
    Destination::resolve(path).map_err(|error| Error::io("write", path, error))
}

pub fn print_stdout(contents: impl AsRef<[u8]>) -> Result {
    write_file("-".as_ref(), contents)
}

/// Prints `--help` or `--version`, which clap reports as errors.
pub fn print_help(help: &clap::Error) -> Result {
    // clap writes through `io::stdout`, which ignores `EBADF`. An empty write to the descriptor reports it.
    let result = pmir_system::duplicate_descriptor(libc::STDOUT_FILENO).and_then(|mut stdout| stdout.write(&[]));
    let result = result.and_then(|_| help.print()).and_then(|()| io::stdout().flush());
    result.map_err(|error| Error::new(ErrorKind::Io, format!("cannot write to standard output: {error}")))
}

/// Writes a line to standard error.
pub fn print_stderr(line: impl std::fmt::Display) {
    write_stderr(&format!("{line}\n"));
}

/// Writes to standard error. A failure cannot be reported, so it exits with status 1.
#[allow(unsafe_code, reason = "the exit handlers of a program that has trapped must not run")]
pub fn write_stderr(text: &str) {
    // SAFETY: the descriptor is never closed through this handle.
    let mut stderr = std::mem::ManuallyDrop::new(unsafe {
        <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(libc::STDERR_FILENO)
    });
    if stderr.write_all(text.as_bytes()).is_err() {
        pmir_system::clean_up_before_exit();
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(1) };
    }
}

/// Replaces the file at `path` atomically; `-` is standard output.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result {
    write_with_mode(path, contents.as_ref(), 0o666)
}

/// As [`write_file`], but a new file is executable.
pub fn write_executable(path: &Path, contents: &[u8]) -> Result {
    write_with_mode(path, contents, 0o777)
}

/// As [`write_file`], but a new file gets the permissions `mode`, less the umask.
pub fn write_with_mode(path: &Path, contents: &[u8], mode: u32) -> Result {
    let destination = resolve_destination(path)?;
    let result = match destination {
        Destination::Regular(_) => signals::with_signals_deferred(|| destination.write(contents, mode)),
        // A write to a pipe may block, so a signal must be able to end it.
        Destination::Descriptor(_) | Destination::Special(_) => destination.write(contents, mode),
    };
    result.map_err(|error| Error::io("write", replace_dash(path, "to standard output"), error))
}
