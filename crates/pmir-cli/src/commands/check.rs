//! `pmir check` reports a module's errors without generating code.

use std::path::PathBuf;

use pmir::Result;

use crate::flags::TargetFlag;
use crate::inputs;
use crate::session::Session;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir check shapes.pmir main.pmir     prints nothing if the two form a valid module")]
pub struct Args {
    /// pmir files; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetFlag,
}

pub fn run_command(args: Args, session: &Session) -> Result {
    // The process is about to exit, which frees the module faster than its destructor would.
    inputs::load_module(&args.files, session)?.check(args.target.get_target()).map(std::mem::forget)
}
