//! `pmir completions` prints a shell completion script.

use clap::CommandFactory;
use pmir::Result;

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir completions bash > ~/.local/share/bash-completion/completions/pmir
  pmir completions fish > ~/.config/fish/completions/pmir.fish")]
pub struct Args {
    /// The shell to generate the script for
    shell: clap_complete::Shell,
}

pub fn run_command(args: Args) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "pmir", &mut script);
    output::print_stdout(script)
}
