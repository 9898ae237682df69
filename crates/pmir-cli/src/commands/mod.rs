//! The subcommands, one file each.

mod build;
mod check;
mod completions;
mod import;
mod layout;
mod man;
mod opt;
mod reduce;
mod run;
mod test;

use pmir::Result;

use crate::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program, or one call
    Run(run::Args),
    /// Build an executable, object, assembly listing or shared library
    Build(build::Args),
    /// Print a module, as parsed or after passes
    Opt(opt::Args),
    /// Report a module's errors without generating code
    Check(check::Args),
    /// Show the layouts, vtables and VTTs of classes
    Layout(layout::Args),
    /// Write pmir declarations for C++ headers
    Import(import::Args),
    /// Run test files
    Test(test::Args),
    /// Reduce a test case while a command still succeeds on it
    Reduce(reduce::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print or write the manual pages
    Man(man::Args),
}

impl Command {
    /// Runs the subcommand, and returns the exit status of the process.
    pub fn execute(self, session: &Session) -> Result<i32> {
        match self {
            Command::Run(args) => return run::run_command(args, session),
            Command::Test(args) => return test::run_command(args, session),
            Command::Build(args) => build::run_command(args, session)?,
            Command::Opt(args) => opt::run_command(args, session)?,
            Command::Check(args) => check::run_command(args, session)?,
            Command::Reduce(args) => reduce::run_command(args, session)?,
            Command::Completions(args) => completions::run_command(args)?,
            Command::Import(args) => import::run_command(args)?,
            Command::Layout(args) => layout::run_command(args, session)?,
            Command::Man(args) => man::run_command(args)?,
        }
        Ok(0)
    }
}
