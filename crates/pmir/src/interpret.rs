//! Runs a module in the interpreter, which detects undefined behaviour.
#![allow(unsafe_code, reason = "an interpreted program calls C functions")]

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::PathBuf;

use pmir_interp::{Fault, FaultKind, Interpreter, SourceOps, Stop};
use pmir_opt::Pipeline;

use crate::{Error, ErrorKind, Module, Options, Result, Target};

/// The options of [`Module::interpret`].
///
/// Later releases add fields, so end every struct expression with `..Default::default()`.
pub struct Interpretation<'a> {
    /// The target whose layouts and `char` signedness apply. Either target works on any host.
    pub target: Target,
    /// Shared libraries to search for C functions, before the C library.
    pub libraries: Vec<PathBuf>,
    /// The program name, followed by its arguments.
    pub argv: Vec<CString>,
    /// Receives the execution count of each source opcode, and under `total` the instruction count after expansion.
    pub counts: Option<&'a mut BTreeMap<&'static str, u64>>,
    /// Called when a C function crashes. It returns the exit status of the process. By default the error is printed.
    pub on_crash: Option<&'a dyn Fn(&Error) -> i32>,
}

impl Default for Interpretation<'_> {
    fn default() -> Self {
        Self {
            target: Target::host(),
            libraries: Vec::new(),
            argv: vec![c"program".into()],
            counts: None,
            on_crash: None,
        }
    }
}

impl Module {
    /// Runs `@main` in the interpreter, and returns its exit status. Undefined behaviour and traps are errors of the
    /// kind [`ErrorKind::Fault`], with a call stack.
    ///
    /// # Safety
    ///
    /// The module's calls of external C functions are executed natively, so they must be sound.
    pub unsafe fn interpret(mut self, interpretation: Interpretation) -> Result<i32> {
        let Interpretation { target, libraries, argv, counts, on_crash } = interpretation;
        let counters = counts.map(|counts| (counts, SourceOps::from_module(&self.ir)));
        let main = self.main()?;
        let options = Options { target, ..Options::default() };
        let tables = self.run_pipeline(&Pipeline::expand_only(), &options, &mut ())?.tables;
        let decls = &self.ir.decls;
        let convert_fault = |fault: &Fault| {
            let kind = if fault.kind == FaultKind::Unsupported { ErrorKind::Invalid } else { ErrorKind::Fault };
            let diagnostics = std::slice::from_ref(&fault.diagnostic);
            Error::with_renderer(kind, &decls.sources, diagnostics, |colour| fault.render(decls, colour))
        };
        let options = pmir_interp::Options { libraries, ..Default::default() };
        let interpreter = Interpreter::new(&self.ir, tables.view(decls), &options);
        let result = interpreter.and_then(|mut interpreter| {
            if let Some(on_crash) = on_crash {
                interpreter.on_crash(Box::new(move |fault| on_crash(&convert_fault(fault))));
            }
            // C guarantees that `errno` is 0 at program startup.
            crate::jit::set_errno(0);
            let result = interpreter.run_main(main, &argv);
            if let Some((counts, source_ops)) = counters {
                *counts = interpreter.count_opcodes(&source_ops);
                counts.insert("total", interpreter.step_count());
            }
            result
        });
        match result {
            Ok(status) | Err(Stop::Exit(status)) => Ok(status),
            Err(Stop::Fault(fault)) => Err(convert_fault(&fault)),
        }
    }
}
