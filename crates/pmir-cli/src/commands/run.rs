//! `pmir run` executes a program with the JIT, the interpreter, or as a linked executable.
#![allow(unsafe_code, reason = "the user's program runs in this process")]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pmir::{
    Companion, Compiled, Error, ErrorKind, Host, Interpretation, Level, Linker, Options, Result, Sources, Target,
};
use pmir_ir as ir;

use crate::calls::CallFlags;
use crate::flags::{CompileFlags, LinkFlags};
use crate::linked::{self, MemoryFile};
use crate::report::{Report, ReportFlags};
use crate::session::{Session, exit_with_usage_error};
use crate::{crash, inputs, output, process_state};

/// The functions through which a program can inspect the loaded objects, which do not include JIT code.
const LOADER_FUNCTIONS: &[&str] =
    &["dlopen", "dlmopen", "dlsym", "dlvsym", "dladdr", "dladdr1", "dl_iterate_phdr", "backtrace_symbols"];

/// The functions through which a program can observe the handlers of [`crash`], or pass them to a child process that
/// would flush the same output again.
const SIGNAL_FUNCTIONS: &[&str] = &[
    "signal",
    "bsd_signal",
    "ssignal",
    "sysv_signal",
    "__sysv_signal",
    "sigset",
    "sigaction",
    "__sigaction",
    "sigaltstack",
    "syscall",
    "fork",
    "vfork",
    "_Fork",
    "clone",
    "daemon",
    "forkpty",
    "dlopen",
    "dlsym",
];

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Engine {
    /// Compile into memory
    Jit,
    /// Interpret, reporting undefined behaviour
    Interp,
    /// Link a temporary executable; qemu runs one for the other target
    Linked,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmir run hello.pmir -- one two           run @main with two arguments
  pmir run sum.pmir --call '@sum_to(10)'   print one call's result
  pmir run --engine interp bug.pmir        find undefined behaviour
  pmir run app.pmir util.cpp -ltinyxml2    use C++ code and a library")]
pub struct Args {
    /// pmir files (`-` is standard input), C++ sources, objects and libraries
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The program's arguments
    #[arg(last = true, value_name = "ARG")]
    args: Vec<OsString>,
    /// The execution engine [default: jit, or linked if the JIT would behave differently from an executable]
    #[arg(long)]
    engine: Option<Engine>,
    /// With `--engine interp`, print how often each opcode was executed
    #[arg(long, requires = "engine")]
    count_ops: bool,
    /// Write the symbols of JIT code to /tmp/perf-PID.map, for perf
    #[arg(long)]
    perf_map: bool,
    #[command(flatten)]
    calls: CallFlags,
    #[command(flatten)]
    compile: CompileFlags,
    #[command(flatten)]
    link: LinkFlags,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run_command(args: Args, session: &Session) -> Result<i32> {
    let inputs::Inputs { pmir_files, linker_inputs } = inputs::partition_inputs(&args.files);
    let is_whole_program = linker_inputs.is_empty() && !args.link.may_add_code();
    let target = args.compile.target.get_target();
    let linker = args.link.create_linker(linker_inputs, &args.compile).with_run_paths();
    let linker_if_needed = if is_whole_program { None } else { Some(&linker) };
    let is_cross_target = target != Target::host();
    if is_cross_target && (args.engine == Some(Engine::Jit) || args.engine == Some(Engine::Interp) && !is_whole_program)
    {
        exit_with_usage_error(
            "run",
            format!("this process cannot load {target} code; `--engine linked` runs it under qemu"),
        );
    }
    let mut report = Report::new(&args.report);
    let sources = inputs::read_sources(&pmir_files, session)?;

    if args.engine == Some(Engine::Interp) {
        return run_in_interpreter(&args, sources, linker_if_needed, &mut report, session);
    }

    let module = report.parse_module(sources, &args.calls)?;
    let has_main = module.main().is_ok();
    let scope = args.calls.get_executable_scope(&module, is_whole_program)?;
    let compiled = report.compile_module(module, &args.compile.to_options(scope))?;
    let prefers_jit = !is_cross_target && has_main && !declares_any(compiled.ir(), LOADER_FUNCTIONS);
    if args.engine.map_or(prefers_jit, |engine| engine == Engine::Jit) {
        let Err(error) = run_in_jit(&args, &compiled, linker_if_needed, &mut report, *session);
        if args.engine.is_some() || error.kind() != ErrorKind::NeedsLinker {
            return Err(error);
        }
    }
    let object = compiled.object()?;
    report.end_stage("generate code");
    let executable =
        linked::link_executable(&linker, &object, target).map_err(|error| compiled.locate_undefined_symbols(error))?;
    report.end_stage("link");
    report.print_times();
    linked::exec_program(&executable, target, args.files[0].as_os_str(), &args.args)
}

/// Interprets the program, and returns its exit status. `linker` has the other inputs, if there are any.
fn run_in_interpreter(
    args: &Args,
    sources: Sources,
    linker: Option<&Linker>,
    report: &mut Report,
    session: &Session,
) -> Result<i32> {
    let mut companion = None;
    if let Some(linker) = linker {
        let module = pmir::Module::from_ir(args.calls.parse_sources(sources.clone())?)?;
        let object = module.compile(&Options { level: Level::O0, ..Options::default() })?.object()?;
        companion = Some(linked::link_companion(|| check_for_interpreter(linker.link_companion(&object)?))?);
    }
    let module = report.parse_module(sources, &args.calls)?;
    let mut counts = BTreeMap::new();
    let interpretation = Interpretation {
        target: args.compile.target.get_target(),
        libraries: companion.iter().map(MemoryFile::path).collect(),
        argv: args.build_argv(),
        counts: args.count_ops.then_some(&mut counts),
        on_crash: Some(&|error| session.print_error(error)),
    };
    process_state::restore_inherited_state();
    process_state::set_program_name(&interpretation.argv[0]);
    // SAFETY: the user asked to run this program, and is responsible for its soundness.
    let status = unsafe { module.interpret(interpretation) };
    for (opcode, count) in counts {
        output::print_stderr(format!("executed {opcode} {count}"));
    }
    report.end_stage("interpret");
    report.print_times();
    status
}

/// Runs the program and exits with its status. `linker` has the other inputs, if there are any.
fn run_in_jit(
    args: &Args,
    compiled: &Compiled,
    linker: Option<&Linker>,
    report: &mut Report,
    session: Session,
) -> Result<Infallible> {
    let mut host = Host::default().perf_map(args.perf_map).on_trap(move |error| {
        // SAFETY: `_exit` has no preconditions. A trap must not run the program's destructors.
        unsafe { libc::_exit(session.print_error(&error)) }
    });
    let mut companion = None;
    if let Some(linker) = linker {
        let object = compiled.object()?;
        report.end_stage("generate code");
        let path = companion.insert(linked::link_companion(|| linker.link_jit_companion(&object))?).path();
        // With all dependencies listed, the JIT can reject the program before any initialiser runs. The linked engine
        // would otherwise run that initialiser a second time.
        let dependencies = linked::list_dependencies(&path)?;
        host = dependencies.into_iter().fold(host.library(path), Host::library);
        report.end_stage("link");
    }
    let argv = args.build_argv();
    let program_name = argv[0].clone();
    let may_inspect_signals = linker.is_some() || declares_any(compiled.ir(), SIGNAL_FUNCTIONS);
    let host = host.on_start(move || {
        drop(companion);
        process_state::restore_inherited_state();
        process_state::set_program_name(&program_name);
        if !may_inspect_signals {
            crash::flush_output_on_crash();
        }
    });
    // SAFETY: the user asked to run this program, and is responsible for its soundness.
    let jit = unsafe { compiled.jit(host) }?;
    report.end_stage("generate code");
    report.print_times();
    // SAFETY: as above.
    let status = unsafe { jit.run_main(&argv) }?;
    // The program's exit handlers and threads still need its code.
    std::process::exit(status)
}

/// Returns whether `module` declares an external function whose symbol is in `symbols`.
fn declares_any(module: &ir::Module, symbols: &[&str]) -> bool {
    let declarations = module.decls.functions.iter().filter(|&(id, _)| module.body(id).is_none());
    let mut names = declarations.filter_map(|(_, function)| function.explicit_symbol());
    names.any(|name| symbols.contains(&&module.decls[name]))
}

fn check_for_interpreter(companion: Companion) -> Result<Companion> {
    let Some(symbol) = companion.required_symbols().first() else { return Ok(companion) };
    let message = format!("the other inputs use the module's `{symbol}`, which the interpreter cannot give them");
    Err(Error::new(ErrorKind::Invalid, message))
}

impl Args {
    fn build_argv(&self) -> Vec<CString> {
        let arguments = std::iter::once(self.files[0].as_os_str()).chain(self.args.iter().map(OsString::as_os_str));
        arguments.map(|argument| CString::new(argument.as_bytes()).expect("an argument came from a C string")).collect()
    }
}
