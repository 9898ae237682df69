//! The flags that all subcommands share, for threads and colour, and the printing of errors.

use std::num::NonZero;

use anstream::AutoStream;
use anstream::stream::RawStream;
use clap::{ColorChoice, CommandFactory};
use pmir::{Colour, Error, ErrorKind};

/// The exit status after a trap or undefined behaviour, which a shell also reports for `SIGABRT`.
const FAULT_EXIT_STATUS: i32 = 134;

/// More threads than this for each core only waste memory.
const MAX_THREADS_PER_CORE: usize = 8;

/// The flags that every subcommand takes.
#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "General")]
pub struct Session {
    /// Use at most N threads; the output is the same [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// When to colour messages; `auto` means on a terminal, unless NO_COLOR is set
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

impl Session {
    /// Applies `-j` to every later operation of this thread.
    pub fn apply_thread_limit(&self) {
        let Some(jobs) = self.jobs else { return };
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        pmir::set_thread_limit(NonZero::new(usize::from(jobs).min(MAX_THREADS_PER_CORE * core_count)));
    }

    /// Decides whether output to `stream` is coloured, from `--color`, the environment and the kind of the stream.
    pub fn get_colour(&self, stream: impl RawStream) -> Colour {
        let is_coloured = match self.color {
            ColorChoice::Auto => AutoStream::choice(&stream) != anstream::ColorChoice::Never,
            ColorChoice::Always => true,
            ColorChoice::Never => false,
        };
        if is_coloured { Colour::Always } else { Colour::Never }
    }

    /// Prints `error` to standard error, and returns the corresponding exit status.
    pub fn print_error(&self, error: &Error) -> i32 {
        crate::output::print_stderr(error.render(self.get_colour(std::io::stderr())));
        if error.kind() == ErrorKind::Fault { FAULT_EXIT_STATUS } else { 1 }
    }
}

/// Reports a usage error of `subcommand` that clap cannot detect, and exits with status 2.
pub fn exit_with_usage_error(subcommand: &str, message: impl std::fmt::Display) -> ! {
    let mut command = crate::Cli::command();
    command.build();
    let subcommand = command.find_subcommand_mut(subcommand).expect("the caller names its own subcommand");
    subcommand.error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}
