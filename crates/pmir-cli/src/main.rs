//! The entry point of the `pmir` command: parses the command line, and runs one subcommand.

mod arguments;
mod calls;
mod commands;
mod crash;
mod flags;
mod inputs;
mod linked;
mod output;
mod process_state;
mod report;
mod session;
mod signals;

use clap::{CommandFactory, Parser};

use crate::session::Session;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A compiler middle end with a first-class C++ object model
#[derive(Parser)]
#[command(name = "pmir", version, args_override_self = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    session: Session,
}

const EXAMPLES: &str = "\
Examples:
  pmir run hello.pmir                 compile in memory and run
  pmir build hello.pmir -o hello      build an executable
  pmir opt -O2 hello.pmir             print the optimised module
  pmir help build                     show a command's flags and examples

Exit status: 1 for invalid input or a failed test, 2 for a usage error, 134 if the program traps.";

fn main() {
    output::restore_default_sigpipe();
    let arguments = arguments::normalise_arguments();
    if let Some(file) = arguments.get(1).filter(|argument| argument.as_encoded_bytes().ends_with(b".pmir")) {
        let help = format!("a subcommand must precede the file, as in `pmir run {}`", file.display());
        Cli::command().error(clap::error::ErrorKind::MissingSubcommand, help).exit();
    }
    let Cli { command, session } = Cli::try_parse_from(arguments).unwrap_or_else(|error| {
        if error.use_stderr() {
            error.exit();
        }
        let printed = output::print_help(&error).inspect_err(|error| output::print_stderr(error));
        std::process::exit(printed.is_err().into())
    });
    let status = command.execute(&session).unwrap_or_else(|error| session.print_error(&error));
    std::process::exit(status);
}
