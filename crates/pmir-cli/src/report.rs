//! Prints compiler diagnostics for developers to standard error: stage timings, IR dumps between passes, and remarks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::builder::PossibleValuesParser;
use pmir::{Compiled, Module, Options, Remark, Result, Sources};
use pmir_ir::{self as ir, FuncId};
use pmir_opt::{Observer, PASSES, Pass};
use pmir_text::{DeclarationNames, Printer};
use pmir_view::passes::PassLog;

use crate::calls::CallFlags;
use crate::output;

/// The flags that select what a [`Report`] prints.
#[derive(clap::Args)]
#[command(next_help_heading = "Inspecting the compilation")]
pub struct ReportFlags {
    /// Print the time that each stage and pass took
    #[arg(long)]
    time_passes: bool,
    /// Print optimisation remarks, for applied and missed optimisations
    #[arg(long)]
    remarks: bool,
    /// Print the module after these passes
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = create_pass_name_parser())]
    print_after: Vec<String>,
    /// Print each function that a pass has changed
    #[arg(long)]
    print_changed: bool,
}

fn create_pass_name_parser() -> PossibleValuesParser {
    PossibleValuesParser::new(PASSES.iter().map(|pass| pass.name).chain(["all"]))
}

/// The observer of one compilation.
pub struct Report<'a> {
    flags: &'a ReportFlags,
    start: Instant,
    /// The time at which the previous stage ended.
    stage_start: Instant,
    times: Vec<(&'static str, Duration)>,
    /// The text of each function after the previous pass. It is empty without `--print-changed`.
    function_texts: Vec<String>,
    /// Cached between two passes over the whole module, so that printing a few functions does not scan it.
    declaration_names: Option<Arc<DeclarationNames>>,
    /// The log for the HTML pass viewer, if `--html` is given.
    pub log: Option<PassLog>,
}

/// Returns the text of `function`, which is empty unless it has a body.
fn print_definition(printer: &Printer, module: &ir::Module, function: FuncId) -> String {
    if module.body(function).is_some() { printer.print_function(function) } else { String::new() }
}

impl<'a> Report<'a> {
    pub fn new(flags: &'a ReportFlags) -> Self {
        Self {
            flags,
            start: Instant::now(),
            stage_start: Instant::now(),
            times: Vec::new(),
            function_texts: Vec::new(),
            declaration_names: None,
            log: None,
        }
    }

    fn add_time(&mut self, stage: &'static str, time: Duration) {
        match self.times.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, total)) => *total += time,
            None => self.times.push((stage, time)),
        }
    }

    /// Attributes to `stage` the time since the previous stage ended.
    pub fn end_stage(&mut self, stage: &'static str) {
        let previous_start = std::mem::replace(&mut self.stage_start, Instant::now());
        self.add_time(stage, self.stage_start - previous_start);
    }

    /// Parses and verifies sources that have just been read.
    pub fn parse_module(&mut self, sources: Sources, calls: &CallFlags) -> Result<Module> {
        self.end_stage("read");
        let module = calls.parse_sources(sources)?;
        self.end_stage("parse");
        let module = Module::from_ir(module)?;
        self.end_stage("verify");
        if self.flags.print_changed {
            let (ir, printer) = (module.ir(), Printer::new(module.ir()));
            self.function_texts = ir.decls.functions.keys().map(|id| print_definition(&printer, ir, id)).collect();
        }
        if let Some(log) = &mut self.log {
            log.record_module("input", module.ir());
        }
        Ok(module)
    }

    /// Runs the pass pipeline of `options.level`, and prints its remarks.
    pub fn compile_module(&mut self, module: Module, options: &Options) -> Result<Compiled> {
        let compiled = module.compile_observed(options, self)?;
        self.print_remarks(compiled.ir(), compiled.remarks());
        Ok(compiled)
    }

    pub fn print_remarks(&self, module: &ir::Module, remarks: &[Remark]) {
        if !self.flags.remarks {
            return;
        }
        for remark in remarks {
            let prefix = match module.decls.sources.locate(remark.span) {
                Some(location) => format!("{}:{}:{}: ", location.file, location.line, location.column),
                None => String::new(),
            };
            output::print_stderr(format!("{prefix}remark: {}", remark.message));
        }
    }

    /// Prints the time of each stage, if `--time-passes` is given.
    pub fn print_times(&self) {
        if !self.flags.time_passes {
            return;
        }
        let total = self.start.elapsed();
        for (stage, time) in self.times.iter().chain(&[("total", total)]) {
            output::print_stderr(format!(
                "{:9.2} ms {:5.1}%  {stage}",
                time.as_secs_f64() * 1e3,
                100.0 * time.div_duration_f64(total)
            ));
        }
    }
}

impl Report<'_> {
    fn add_pass_time(&mut self, pass: &'static Pass, time: Duration) {
        self.add_time("layout, and checks between passes", self.stage_start.elapsed().saturating_sub(time));
        self.add_time(pass.name, time);
    }

    fn prints_after(&self, pass: &Pass) -> bool {
        self.flags.print_after.iter().any(|name| name == pass.name || name == "all")
    }

    /// Passes the text of `functions` after `pass` to `--print-changed` and to the pass viewer.
    fn record_functions(&mut self, pass: &Pass, module: &ir::Module, functions: impl Iterator<Item = FuncId> + Clone) {
        if self.flags.print_changed {
            let printer = self.create_printer(module);
            self.function_texts.resize(module.decls.functions.len(), String::new());
            for id in functions.clone() {
                let text = print_definition(&printer, module, id);
                let previous_text = &mut self.function_texts[id.as_u32() as usize];
                if *previous_text != text {
                    let verb = if text.is_empty() { "removed" } else { "changed" };
                    output::print_stderr(format!("// {} {verb} {}\n{text}", pass.name, module.decls.function_name(id)));
                    *previous_text = text;
                }
            }
        }
        if let Some(mut log) = self.log.take() {
            log.record_functions(pass.name, module, &self.create_printer(module), functions);
            self.log = Some(log);
        }
    }

    fn create_printer<'m>(&mut self, module: &'m ir::Module) -> Printer<'m> {
        let names = self.declaration_names.get_or_insert_with(|| Arc::new(DeclarationNames::new(&module.decls)));
        Printer::with_names(module, names.clone())
    }
}

impl Observer for Report<'_> {
    fn after_pass(&mut self, pass: &'static Pass, time: Duration, module: &ir::Module) {
        self.add_pass_time(pass, time);
        self.declaration_names = None;
        if self.prints_after(pass) {
            output::print_stderr(format!("// after {}\n{}", pass.name, pmir_text::print(module)));
        }
        self.record_functions(pass, module, (0..module.decls.functions.len() as u32).map(FuncId::from_u32));
        self.stage_start = Instant::now();
    }

    fn after_nested_pass(&mut self, pass: &'static Pass, time: Duration, module: &ir::Module, functions: &[FuncId]) {
        self.add_pass_time(pass, time);
        if self.prints_after(pass) {
            let printer = self.create_printer(module);
            for &id in functions {
                let (name, text) = (module.decls.function_name(id), print_definition(&printer, module, id));
                output::print_stderr(format!("// after {} on {name}\n{text}", pass.name));
            }
        }
        self.record_functions(pass, module, functions.iter().copied());
        self.stage_start = Instant::now();
    }
}
