//! `pmir opt` runs passes on a module, and prints the result or writes the HTML pass viewer.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use pmir::{Compiled, Error, ErrorKind, Level, Options, Result, Scope};
use pmir_opt::Pipeline;
use pmir_view::passes::PassLog;

use crate::calls::CallFlags;
use crate::flags::CompileFlags;
use crate::report::{Report, ReportFlags};
use crate::session::Session;
use crate::{inputs, output};

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Emit {
    /// pmir text
    Ir,
    /// Cranelift's IR, after the passes of -O0 at least
    Clif,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir opt shapes.pmir                         print it as parsed
  pmir opt --passes expand,fold shapes.pmir    after two passes
  pmir opt -O2 --remarks shapes.pmir           optimised, with remarks
  pmir opt --html passes.html shapes.pmir      a page of each function after each pass")]
pub struct Args {
    /// pmir files; `-` is standard input
    #[arg(required_unless_present = "list_passes", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run these passes, instead of an optimisation level's pipeline
    #[arg(long, value_name = "A,B", value_parser = Pipeline::parse, conflicts_with = "level")]
    passes: Option<Pipeline>,
    /// List the passes
    #[arg(long, exclusive = true)]
    list_passes: bool,
    /// The output format
    #[arg(long, default_value = "ir")]
    emit: Emit,
    /// The output file
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Instead of printing, write a page that shows each function after each pass, down to the assembly. The level
    /// is -O2 unless one is given
    #[arg(long, value_name = "OUT", conflicts_with_all = ["output", "emit"])]
    html: Option<PathBuf>,
    /// Show only the functions whose names contain NAME
    #[arg(long, value_name = "NAME", requires = "html")]
    function: Vec<String>,
    /// Assume that only @main is called from outside, and that nothing else adds a subclass or member pointer
    #[arg(long)]
    whole_program: bool,
    /// Assume that the dynamic linker may interpose the module's exports, as `pmir build --shared` does
    #[arg(long, conflicts_with = "whole_program")]
    shared: bool,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run_command(args: Args, session: &Session) -> Result {
    if args.list_passes {
        let lines = pmir_opt::PASSES.iter().map(|pass| format!("{:<14}{}\n", pass.name, pass.summary));
        return output::print_stdout(lines.collect::<String>());
    }
    let mut report = Report::new(&args.report);
    let output_path = args.html.as_ref().unwrap_or(&args.output);
    output::check_not_an_input(output_path, &args.files)?;
    if args.html.is_some() {
        report.log = Some(PassLog::new(args.function.clone()));
    }
    let mut module = report.parse_module(inputs::read_sources(&args.files, session)?, &CallFlags::default())?;
    let scope = if args.whole_program {
        Scope::Whole(vec![module.main()?])
    } else if args.shared {
        Scope::SharedLibrary
    } else {
        Scope::Library
    };
    let default_level = if args.html.is_some() && args.passes.is_none() { Level::O2 } else { Level::O0 };
    let options = Options { level: args.compile.level.unwrap_or(default_level), ..args.compile.to_options(scope) };
    if let Some(pipeline) = &args.passes {
        let remarks;
        (module, remarks) = module.run_passes(pipeline, &options, &mut report)?;
        report.print_remarks(module.ir(), &remarks);
    }
    let text = match (args.emit, args.compile.level) {
        _ if args.html.is_some() => {
            let compiled = report.compile_module(module, &options)?;
            render_pass_viewer(report.log.take().unwrap_or_default(), &compiled)?
        }
        (Emit::Ir, None) => ManuallyDrop::new(module).to_string(),
        (Emit::Ir, Some(_)) => ManuallyDrop::new(report.compile_module(module, &options)?).to_string(),
        (Emit::Clif, _) => ManuallyDrop::new(report.compile_module(module, &options)?).clif()?,
    };
    output::write_file(output_path, text)?;
    report.end_stage("print");
    report.print_times();
    Ok(())
}

/// Adds the Cranelift IR and the assembly of each function to `log`, and renders it as HTML.
fn render_pass_viewer(mut log: PassLog, compiled: &Compiled) -> Result<String> {
    let functions = log.functions();
    if functions.is_empty() {
        return Err(Error::new(
            ErrorKind::Invalid,
            "there is no function to show: none is defined and matches --function",
        ));
    }
    for function in functions {
        log.record_lowered("Cranelift IR", function, compiled.function_clif(function)?);
        log.record_lowered("assembly", function, compiled.function_listing(function)?);
    }
    Ok(log.render_html())
}
