//! `pmir reduce` reduces a test case, with the user's command as the interestingness test.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use pmir::{Error, ErrorKind, Module, Result};
use pmir_reduce::InterestingnessTest;
use pmir_system::{Destination, TemporaryDirectory, is_same_file};

use crate::session::Session;
use crate::{inputs, output, signals};

#[derive(clap::Args)]
#[command(after_help = "\
COMMAND is run on each candidate, and succeeds if the bug still reproduces. The candidate's path replaces each
`{}` and any argument that is FILE; if there is neither, it is appended as the last argument.

Examples:
  pmir reduce bug.pmir -- ./still-wrong.sh
  pmir reduce bug.pmir -o small.pmir -- sh -c 'pmir build -c {} -o /dev/null 2>&1 | grep -q panicked'")]
pub struct Args {
    /// A valid pmir file; it is reduced in place, and backed up as FILE.orig
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Write the result here, and leave FILE unchanged; `-` is standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The timeout for each candidate [default: 1, plus 5 times the run time of COMMAND on FILE]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Do not report progress
    #[arg(short, long)]
    quiet: bool,
    /// The command, and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| duration.as_millis() > 0).ok_or("it must be a number of seconds, at least 0.001")
}

/// The interestingness test, which runs the user's command on each candidate.
struct CommandTest {
    command: Vec<OsString>,
    directory: TemporaryDirectory,
    candidate: PathBuf,
    timeout: Option<Duration>,
    run_count: usize,
    /// The file that each improvement is saved to, so that an interrupted reduction loses nothing. It is `None` if the
    /// output is a stream.
    checkpoint_path: Option<PathBuf>,
    quiet: bool,
}

pub fn run_command(args: Args, session: &Session) -> Result {
    let module = inputs::load_module(std::slice::from_ref(&args.file), session)?;
    signals::with_cleanup(|| reduce_module(&module, &args))
}

fn reduce_module(module: &Module, args: &Args) -> Result {
    let output_path = args.output.as_ref().unwrap_or(&args.file);
    let is_regular_file = matches!(output::resolve_destination(output_path)?, Destination::Regular(_));
    let is_in_place = is_regular_file && names_file(output_path.as_os_str(), &args.file);
    if !is_in_place {
        let inputs: Vec<_> = args.command.iter().map(PathBuf::from).chain([args.file.clone()]).collect();
        output::check_not_an_input(output_path, &inputs)?;
    }
    let original = &module.ir().decls.sources.files()[0].text;
    let directory = TemporaryDirectory::new().map_err(|error| Error::io("create", &std::env::temp_dir(), error))?;
    let candidate = directory.path().join("candidate.pmir");
    let mut test = CommandTest {
        command: substitute_path(&args.command, &args.file, &candidate),
        directory,
        candidate,
        timeout: args.timeout,
        run_count: 0,
        checkpoint_path: is_regular_file.then(|| output_path.clone()),
        quiet: args.quiet,
    };
    test.check_preconditions(original, &module.to_string())?;
    if is_in_place {
        back_up_original(&args.file, args.quiet)?;
    }
    let reduced = pmir_reduce::reduce(module.ir(), &mut test)?;
    output::write_file(output_path, &reduced)?;
    if !args.quiet {
        let (original_line_count, reduced_line_count) = (original.lines().count(), reduced.lines().count());
        output::print_stderr(format!(
            "reduced {original_line_count} lines to {reduced_line_count}, in {} runs of the command",
            test.run_count
        ));
    }
    Ok(())
}

/// Copies `file` to the first of `FILE.orig`, `FILE.orig.1` and so on that does not exist.
fn back_up_original(file: &Path, quiet: bool) -> Result {
    let first_name = file.with_added_extension("orig");
    let mut names = std::iter::once(first_name.clone())
        .chain((1..).map(|number| first_name.with_added_extension(format!("{number}"))));
    let backup = names.find(|name| !name.is_symlink() && !name.exists()).expect("the sequence of names is infinite");
    let read_error = |error| Error::io("read", file, error);
    let mode = fs::metadata(file).map_err(read_error)?.mode() & 0o777;
    output::write_with_mode(&backup, &fs::read(file).map_err(read_error)?, mode)?;
    if !quiet {
        output::print_stderr(format!("the original is kept as {}", backup.display()));
    }
    Ok(())
}

/// Returns whether the command's `argument` refers to the input `file`, by any path.
fn names_file(argument: &OsStr, file: &Path) -> bool {
    file != "-" && (argument == file || is_same_file(argument.as_ref(), file))
}

/// Returns `command` with `candidate` substituted for `{}` and for `file`, or appended if neither occurs.
fn substitute_path(command: &[OsString], file: &Path, candidate: &Path) -> Vec<OsString> {
    let substitute = |argument: &OsString| match argument.to_str() {
        _ if names_file(argument, file) => candidate.into(),
        Some(text) => text.split("{}").map(OsStr::new).collect::<Vec<_>>().join(candidate.as_os_str()),
        None => argument.clone(),
    };
    let mut substituted: Vec<OsString> = command.iter().map(substitute).collect();
    if substituted == command {
        substituted.push(candidate.into());
    }
    substituted
}

impl CommandTest {
    /// Runs the command on `text`, and returns `None` after a timeout.
    fn run_on_text(&mut self, text: &str, stderr: Stdio) -> Result<Option<ExitStatus>> {
        self.run_count += 1;
        fs::write(&self.candidate, text).map_err(|error| Error::io("write", &self.candidate, error))?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env("TMPDIR", self.directory.path());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr);
        let status = pmir_system::run_command_with_timeout(&mut command, self.timeout.unwrap_or(Duration::MAX));
        status.map_err(|error| Error::io("run", self.command[0].as_ref(), error))
    }

    /// Checks that the command can guide a reduction, and derives the default timeout from its run time.
    fn check_preconditions(&mut self, original: &str, printed: &str) -> Result {
        let reject = |message: &str| Err(Error::new(ErrorKind::Invalid, message));
        let start = Instant::now();
        let log_path = self.directory.path().join("stderr.txt");
        let log = fs::File::create(&log_path).map_err(|error| Error::io("write", &log_path, error))?;
        let status = self.run_on_text(original, log.into())?;
        if !status.is_some_and(|status| status.success()) {
            let reason = status.map_or("timed out".into(), |status| status.to_string());
            let stderr = fs::read(&log_path).map_err(|error| Error::io("read", &log_path, error))?;
            let stderr_text = String::from_utf8_lossy(&stderr);
            return reject(
                format!("the command must succeed on the file as it is, but does not ({reason})\n{stderr_text}")
                    .trim_end(),
            );
        }
        self.timeout.get_or_insert(Duration::from_secs(1) + 5 * start.elapsed());
        if !self.is_interesting(printed)? {
            return reject(
                "the command fails on the file as `pmir opt` prints it; it must not depend on comments or layout",
            );
        }
        if self.is_interesting("")? {
            return reject("the command succeeds even on an empty file; have it read the file that `{}` names");
        }
        Ok(())
    }
}

impl InterestingnessTest for CommandTest {
    type Error = Error;

    fn is_interesting(&mut self, text: &str) -> Result<bool> {
        Ok(self.run_on_text(text, Stdio::null())?.is_some_and(|status| status.success()))
    }

    fn report_progress(&mut self, text: &str, pass: &str) -> Result {
        if let Some(path) = &self.checkpoint_path {
            output::write_file(path, text)?;
        }
        if !self.quiet {
            output::print_stderr(format!("{:>7} lines: {pass}", text.lines().count()));
        }
        Ok(())
    }
}
