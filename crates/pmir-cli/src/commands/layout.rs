//! `pmir layout` shows the layouts, vtables and VTTs of classes from pmir files or C++ headers.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use pmir::import::Request;
use pmir::{Result, view};

use crate::flags::TargetFlag;
use crate::session::{Session, exit_with_usage_error};
use crate::{inputs, output};

#[derive(clap::Args)]
#[command(
    override_usage = "pmir layout [OPTIONS] <FILE>... [CLASS]... [-- <CLANG_ARG>...]",
    after_help = "\
Examples:
  pmir layout shapes.pmir                          every class
  pmir layout shapes.pmir Circle --format svg -o circle.svg
  pmir layout widget.hpp ui::Button -- -Iinclude   a class from a C++ header
  pmir layout stdexcept std::runtime_error         one from the standard library
  pmir layout staff.pmir Employee --model slots    an alternative object model"
)]
pub struct Args {
    /// pmir files (`-` is standard input) or C++ headers, and then the classes to show [default: all]
    #[arg(required = true, value_name = "FILE|CLASS", value_hint = clap::ValueHint::FilePath)]
    arguments: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetFlag,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
    /// Show this object model, and compare the costs of all three
    #[arg(long)]
    model: Option<Model>,
    /// The output file
    #[arg(short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Arguments for Clang
    #[arg(last = true, value_name = "CLANG_ARG")]
    clang_args: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Svg,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    /// One pointer for each member
    Slots,
    /// Two pointers: to a table of data, and to a table of functions
    Tables,
    /// The Itanium C++ ABI, which generated code uses
    Itanium,
}

fn has_cxx_extension(path: &Path) -> bool {
    inputs::is_header(path) || pmir::InputKind::from_path(path) == pmir::InputKind::Cxx
}

/// A name without an extension is a standard library header, unless it is `-` or a device such as a pipe.
fn is_header(path: &Path) -> bool {
    has_cxx_extension(path) || path.extension().is_none() && path != "-" && !path.starts_with("/dev")
}

fn is_file(path: &Path) -> bool {
    let is_pmir = path == "-" || path.extension().is_some_and(|extension| extension == "pmir");
    is_pmir || has_cxx_extension(path) || path.exists() && !path.is_dir()
}

pub fn run_command(args: Args, session: &Session) -> Result {
    let (mut files, classes): (Vec<_>, Vec<_>) = args.arguments[1..].iter().cloned().partition(|path| is_file(path));
    files.insert(0, args.arguments[0].clone());
    output::check_not_an_input(&args.output, &files)?;
    let (headers, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_header(file));
    let target = args.target.get_target();
    let mut sources = inputs::read_sources(&files, session)?;
    if !headers.is_empty() {
        let request = Request { clang_args: args.clang_args, ..Request::new(headers, target) };
        sources.add("<imported>", super::import::import_headers(&request, &args.output)?.text());
    } else if !args.clang_args.is_empty() {
        exit_with_usage_error("layout", "the arguments after `--` are for Clang, but no file is a C++ header");
    }
    let module = sources.parse()?;

    let format = match args.format {
        Format::Text => view::Format::Text,
        Format::Json => view::Format::Json,
        Format::Svg => view::Format::Svg,
    };
    let model = args.model.map(|model| match model {
        Model::Slots => view::Model::Slots,
        Model::Tables => view::Model::Tables,
        Model::Itanium => view::Model::Itanium,
    });
    let class_names: Vec<_> = classes.iter().map(|name| name.to_string_lossy().into_owned()).collect();
    let text = module.render_layouts(&class_names, target, format, model)?;
    output::write_file(&args.output, text)
}
