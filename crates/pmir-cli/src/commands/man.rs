//! `pmir man` generates the manual pages from the command-line definitions.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_mangen::Man;
use pmir::{Error, Result};

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir man | man -l -                  read the main page
  pmir man ~/.local/share/man/man1     install pmir.1, pmir-run.1 and the other pages")]
pub struct Args {
    /// Write a page for each command into this directory, instead of printing the main page
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

pub fn run_command(args: Args) -> Result {
    let command = crate::Cli::command();
    let Some(directory) = args.directory else { return output::print_stdout(render_page(&Man::new(command))) };
    std::fs::create_dir_all(&directory).map_err(|error| Error::io("write to", &directory, error))?;
    let mut command = command.disable_help_subcommand(true);
    command.build();
    for command in command.get_subcommands().chain([&command]) {
        let page = Man::new(command.clone());
        output::write_file(&directory.join(page.get_filename()), render_page(&page))?;
    }
    Ok(())
}

fn render_page(page: &Man) -> Vec<u8> {
    let mut text = Vec::new();
    page.render(&mut text).expect("writing to memory does not fail");
    text
}
