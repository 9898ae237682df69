//! `pmir test` runs test files in parallel, and prints a summary.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::{IsTerminal, stderr, stdout};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pmir::{Colour, Error, ErrorKind, Result};
use pmir_filetest::{Outcome, Runner, Selector};
use pmir_ir::parallel::{Workload, run_in_pool};
use rayon::prelude::*;

use crate::session::Session;
use crate::{output, signals};

/// The escape sequence that moves the cursor to the start of the line and erases the line.
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir test ir-tests               every .pmir file under a directory
  pmir test --bless new.pmir       write new.out, if every engine prints the same

A test file's comments specify its checks:
  // RUN: pmir opt --passes fold %s | FileCheck %s
  // CHECK: ptrmem_plus %p, 4
  // EXPECT: @sum_to(10) == 55
  // expected-error: no field")]
pub struct Args {
    /// Test files, and directories of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Rewrite NAME.out files and EXPECT values to what all engines agree on
    #[arg(long)]
    bless: bool,
    /// Fail if a run is skipped because a tool is missing
    #[arg(long)]
    no_skips: bool,
    /// Run only EXPECT lines and NAME.out, and only on interp, jit, linked, O0, O2, x86_64 or aarch64
    #[arg(long, conflicts_with = "bless")]
    engine: Option<Selector>,
    /// The pmir executable to test [default: this one]
    #[arg(long, value_name = "PROGRAM")]
    pmir: Option<PathBuf>,
    /// The timeout of each command
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u64,
    /// Also list the files that pass
    #[arg(short, long)]
    verbose: bool,
}

pub fn run_command(args: Args, session: &Session) -> Result<i32> {
    let mut files = Vec::new();
    for path in &args.paths {
        let discovered = pmir_filetest::discover_tests(path).map_err(|error| Error::io("read", path, error))?;
        if discovered.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, format!("there is no .pmir file in {}", path.display())));
        }
        files.extend(discovered);
    }
    let pmir = args.pmir.as_ref().map_or_else(std::env::current_exe, std::path::absolute);
    let pmir = pmir.map_err(|error| Error::io("find", "pmir".as_ref(), error))?;
    let runner =
        Runner { pmir, bless: args.bless, engine_filter: args.engine, timeout: Duration::from_secs(args.timeout) };
    session.apply_thread_limit();

    let (shows_progress, done_count, failed_count) = (stderr().is_terminal(), AtomicUsize::new(0), AtomicUsize::new(0));
    let run_file = |file: &PathBuf| {
        let outcome = runner.run_file(file);
        failed_count.fetch_add(usize::from(!outcome.failures.is_empty()), Ordering::Relaxed);
        let (done_count, failed_count) =
            (done_count.fetch_add(1, Ordering::Relaxed) + 1, failed_count.load(Ordering::Relaxed));
        if shows_progress {
            output::write_stderr(&format!("{CLEAR_LINE}{done_count}/{} files, {failed_count} failed", files.len()));
        }
        outcome
    };
    let run_files = || files.par_iter().with_max_len(1).map(run_file).collect();
    let outcomes: Vec<_> = signals::with_cleanup(|| Ok(run_in_pool(Workload::UNBOUNDED, run_files)))?;
    if shows_progress {
        output::write_stderr(CLEAR_LINE);
    }

    let colour = session.get_colour(stdout());
    let mut text: String = files
        .iter()
        .zip(&outcomes)
        .map(|(file, outcome)| format_outcome(file, outcome, args.verbose, colour))
        .collect();
    let mut skip_counts = BTreeMap::new();
    for reason in outcomes.iter().flat_map(|outcome| &outcome.skipped) {
        *skip_counts.entry(reason).or_insert(0) += 1;
    }
    for (reason, run_count) in &skip_counts {
        let _ = writeln!(text, "{} {run_count} runs: {reason}", colourise("SKIP", 33, colour));
    }
    let (failed_count, skipped_count) = (failed_count.into_inner(), skip_counts.values().sum::<usize>());
    let passed_count =
        outcomes.iter().filter(|outcome| outcome.failures.is_empty() && outcome.passed_count > 0).count();
    if passed_count + failed_count + skipped_count == 0 && text.is_empty() {
        return Err(Error::new(ErrorKind::Invalid, "nothing ran: no file has a check for these engines"));
    }
    let _ = writeln!(text, "{passed_count} passed, {failed_count} failed, {skipped_count} runs skipped");
    output::print_stdout(text)?;
    Ok(i32::from(failed_count > 0 || args.no_skips && skipped_count > 0))
}

fn colourise(label: &str, ansi_colour: u8, colour: Colour) -> String {
    if colour == Colour::Always { format!("\x1b[1;{ansi_colour}m{label}\x1b[0m") } else { label.into() }
}

fn format_outcome(file: &Path, outcome: &Outcome, verbose: bool, colour: Colour) -> String {
    let mut text = String::new();
    for blessed in &outcome.blessed {
        let name = file.with_file_name(blessed.file_name().unwrap_or_default());
        let _ = writeln!(text, "{} {}", colourise("BLESS", 36, colour), name.display());
    }
    for failure in &outcome.failures {
        let line = failure.line.map(|line| format!(":{line}")).unwrap_or_default();
        let message = failure.message.replace('\n', "\n    ");
        let _ = writeln!(text, "{} {}{line}: {message}", colourise("FAIL", 31, colour), file.display());
    }
    if verbose && outcome.failures.is_empty() && outcome.passed_count > 0 {
        let _ =
            writeln!(text, "{} {} ({} checks)", colourise("PASS", 32, colour), file.display(), outcome.passed_count);
    }
    text
}
