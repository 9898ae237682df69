//! `pmir build` compiles a module to an executable, object, assembly listing or shared library.

use std::path::{Path, PathBuf};

use pmir::{Artifact, Result, Scope};

use crate::calls::CallFlags;
use crate::flags::{CompileFlags, LinkFlags};
use crate::report::{Report, ReportFlags};
use crate::session::{Session, exit_with_usage_error};
use crate::{inputs, output, signals};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir build hello.pmir -o hello                      an executable
  pmir build -c shapes.pmir                           shapes.o, for another build to link
  pmir build -S -o - --target aarch64 shapes.pmir     read the AArch64 code
  pmir build app.pmir util.cpp -ltinyxml2 -o app      with C++ code and a library")]
pub struct Args {
    /// pmir files (`-` is standard input), C++ sources, objects and libraries
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Build one object of all the files
    #[arg(short = 'c', group = "kind")]
    object: bool,
    /// Build an assembly listing, for reading
    #[arg(short = 'S', group = "kind")]
    listing: bool,
    /// Build a shared library
    #[arg(long, group = "kind")]
    shared: bool,
    /// The output file; `-` is standard output [default: a.out, or the first file's name with .o, .s or .so]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Assume that only @main is called from outside, and that nothing else adds a subclass or member pointer. An
    /// executable of pmir files alone always does
    #[arg(long, conflicts_with = "shared")]
    whole_program: bool,
    #[command(flatten)]
    calls: CallFlags,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    link: LinkFlags,
    #[command(flatten)]
    report: ReportFlags,
}

impl Args {
    fn get_default_output(&self) -> PathBuf {
        let extension = if self.object {
            ".o"
        } else if self.listing {
            ".s"
        } else if self.shared {
            ".so"
        } else {
            return "a.out".into();
        };
        let stem = self.files[0].file_stem().filter(|_| self.files[0] != Path::new("-"));
        std::ffi::OsString::from_iter([stem.unwrap_or("a".as_ref()), extension.as_ref()]).into()
    }
}

pub fn run_command(args: Args, session: &Session) -> Result {
    let inputs::Inputs { pmir_files, linker_inputs } = inputs::partition_inputs(&args.files);
    let needs_link = !args.object && !args.listing;
    if !needs_link && let Some(file) = linker_inputs.first() {
        exit_with_usage_error("build", format!("{} is for the linker, but -c and -S do not link", file.display()));
    }
    let output_path = args.output.clone().unwrap_or_else(|| args.get_default_output());
    output::check_not_an_input(&output_path, &args.files)?;

    let mut report = Report::new(&args.report);
    let module = report.parse_module(inputs::read_sources(&pmir_files, session)?, &args.calls)?;
    let is_executable = needs_link && !args.shared;
    let is_whole_program = args.whole_program || is_executable && linker_inputs.is_empty() && !args.link.may_add_code();
    let scope = if args.shared {
        Scope::SharedLibrary
    } else if is_executable || is_whole_program {
        args.calls.get_executable_scope(&module, is_whole_program)?
    } else {
        Scope::Library
    };
    let compiled = report.compile_module(module, &args.compile.to_options(scope))?;
    let code = if args.listing { compiled.listing()?.into_bytes() } else { compiled.object()? };
    // The process is about to exit, which frees the module faster than its destructor would.
    let compiled = std::mem::ManuallyDrop::new(compiled);
    report.end_stage("generate code");
    if needs_link {
        let artifact = if args.shared { Artifact::Shared } else { Artifact::Executable };
        let linker = args.link.create_linker(linker_inputs, &args.compile);
        let linked =
            signals::with_cleanup(|| linker.link_to_replace(&code, artifact, output::get_output_path(&output_path)));
        let linked = linked.map_err(|error| compiled.locate_undefined_symbols(error))?;
        report.end_stage("link");
        output::write_executable(&output_path, &linked)?;
    } else {
        output::write_file(&output_path, code)?;
    }
    report.end_stage("write");
    report.print_times();
    Ok(())
}
