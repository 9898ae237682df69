//! `pmir import` translates C++ headers to pmir declarations and a companion file.

use std::path::{Path, PathBuf};

use pmir::import::{Companion, Import, Request};
use pmir::{Error, ErrorKind, Result};
use pmir_system::{Destination, is_same_file};

use crate::flags::TargetFlag;
use crate::{output, signals};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir import tinyxml2.h -o xml.pmir                   also writes xml.pmir.cpp, which emits the inline functions
  pmir run xml.pmir main.pmir xml.pmir.cpp -ltinyxml2
  pmir import widget.hpp -- -Iinclude -std=c++20       prints the declarations

It needs libclang 21 or later (Debian's libclang-22-dev); LIBCLANG_PATH names another.")]
pub struct Args {
    /// C++ headers: files, or names to look up as `#include <…>` does
    #[arg(required = true, value_name = "HEADER")]
    headers: Vec<PathBuf>,
    /// The output file for the declarations
    #[arg(short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// The output file for the C++ code that emits inline functions and template members [default: OUT.cpp]
    #[arg(long, value_name = "FILE")]
    companion: Option<PathBuf>,
    /// Import from this file or directory too, where the headers include it
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetFlag,
    /// Do not report that declarations were omitted
    #[arg(short, long)]
    quiet: bool,
    /// Arguments for Clang
    #[arg(last = true, value_name = "CLANG_ARG")]
    clang_args: Vec<String>,
}

pub fn run_command(args: Args) -> Result {
    let destination = output::resolve_destination(&args.output)?;
    let is_file = matches!(destination, Destination::Regular(_));
    let mut companion = args.companion;
    if is_file && companion.is_none() {
        let path = args.output.with_added_extension("cpp");
        if std::fs::read(&path).is_ok_and(|text| !Companion::wrote(&text)) {
            let message =
                format!("{} is not an import's companion file; name another with --companion", path.display());
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        companion = Some(path);
    }
    if let Some(path) = &companion
        && (output::resolve_destination(path)? == destination
            || is_same_file(output::get_output_path(path), output::get_output_path(&args.output)))
    {
        let message = format!("the declarations and the companion would both be written to {}", path.display());
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let request = Request {
        also_from: args.from,
        clang_args: args.clang_args,
        ..Request::new(args.headers, args.target.get_target())
    };
    let import = import_headers(&request, &args.output)?;
    if let Some(path) = companion {
        output::check_not_an_input(&path, &import.input_files)?;
        let directory = Path::new(".").join(path.parent().unwrap_or(&path));
        output::write_file(&path, import.companion.text(&request.preamble(&directory)?))?;
    }
    output::write_file(&args.output, import.text())?;
    if is_file && !args.quiet && !import.omissions.is_empty() {
        output::print_stderr(format!("note: the end of {} lists what was left out, and why", args.output.display()));
    }
    Ok(())
}

/// Imports the headers of `request`, and fails if Clang read the file `output_path`.
pub fn import_headers(request: &Request, output_path: &Path) -> Result<Import> {
    output::check_not_an_input(output_path, &request.headers)?;
    let import = signals::with_cleanup(|| Ok(pmir::import::import(request)?))?;
    output::check_not_an_input(output_path, &import.input_files)?;
    Ok(import)
}
