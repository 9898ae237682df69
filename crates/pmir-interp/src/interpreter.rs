//! The public entry points, which run the machine and turn its errors into located reports.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::PathBuf;

use pmir_abi::Abi;
use pmir_ir::{FuncId, Module, Phase, Span};

use crate::counts::SourceOps;
use crate::error::{InterpResult, Stop};
use crate::exec::foreign::HOOKS;
use crate::exec::foreign::crash::CrashGuard;
use crate::host::{Host, flush_streams, get_environment};
use crate::machine::by_value::CallExit;
use crate::machine::{Checks, CrashHandler, Machine};
use crate::memory::StorageKind;
use crate::value::{Immediate, Repr};

/// The configuration of an [`Interpreter`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The shared libraries that are searched for C functions and globals, before libc and libm.
    pub libraries: Vec<PathBuf>,
    /// The maximum number of instructions to execute, in all calls together. Exceeding it is a fault of the kind
    /// [`Unsupported`](crate::FaultKind::Unsupported).
    pub step_limit: Option<u64>,
    /// The set of rules to enforce.
    pub checks: Checks,
}

/// An instance of a module. Its memory persists from one call to the next.
pub struct Interpreter<'a> {
    machine: Machine<'a>,
    has_run_startup: bool,
}

impl<'a> Interpreter<'a> {
    /// Creates an interpreter for a verified and expanded `module`. `abi` may be that of either target, on any host.
    pub fn new(module: &'a Module, abi: Abi<'a>, options: &Options) -> Result<Self, Stop> {
        assert!(module.phase >= Phase::Expanded, "the interpreter needs the pass `expand`");
        let host = Host::new(&options.libraries, HOOKS)?;
        let mut machine = Machine::new(module, abi, host, options.checks, options.step_limit.unwrap_or(u64::MAX));
        machine.bind_symbols_eagerly();
        Ok(Self { machine, has_run_startup: false })
    }

    /// Sets the `handler` for a crash in C code, after which the process exits. By default, the report is printed to
    /// standard error.
    pub fn on_crash(&mut self, handler: CrashHandler<'a>) {
        self.machine.crash_handler = Some(handler);
    }

    /// Runs a whole program: the startup functions, `main` and the exit handlers. Returns the exit status.
    pub fn run_main(&mut self, main: FuncId, argv: &[CString]) -> Result<i32, Stop> {
        let mut arguments = self.create_main_arguments(argv)?;
        arguments.truncate(self.machine.abi.signature(main).params.len());
        let result = self.call(main, &arguments).and_then(|status| self.finish().map(|()| status));
        match result {
            Ok(status) => Ok(status.unwrap_or(0) as i32),
            Err(Stop::Exit(status)) => Ok(status),
            Err(fault) => Err(fault),
        }
    }

    /// Calls `function`, after running the startup functions if this is the first call. Each of `arguments`, and the
    /// result, is the bit pattern of a scalar or an address.
    pub fn call(&mut self, function: FuncId, arguments: &[u64]) -> Result<Option<u64>, Stop> {
        let (module, abi) = (self.machine.module, self.machine.abi);
        let types = abi.entry_types(function);
        if types.len() != arguments.len() {
            let name = abi.function_name(function);
            return Err(Stop::new_unsupported(format!("call `{name}` with {} arguments", arguments.len())));
        }
        let has_run_startup = std::mem::replace(&mut self.has_run_startup, true);
        self.run_guarded(|machine| {
            if !has_run_startup {
                for (startup, _) in module.decls.functions.iter().filter(|(_, declared)| declared.attributes.startup) {
                    machine.call_and_run(startup, &[])?;
                }
            }
            let mut values = Vec::new();
            for (&ty, &bits) in types.iter().zip(arguments) {
                values.push(machine.import_value(Repr::from_type(abi, ty), bits));
            }
            let result = machine.call_and_run(function, &values)?;
            let repr = Repr::from_type(abi, abi.call_result(abi.signature(function)));
            if matches!(repr, Repr::Other | Repr::MethodPointer) {
                return Ok(None);
            }
            let span = module.body(function).map_or(Span::NONE, |body| body.span);
            let [bits, _] = machine
                .encode_value(repr, result)
                .map_err(|stop| stop.with_label(span, "returned by this function"))?;
            Ok(Some(bits))
        })
    }

    /// Runs the exit handlers that the program has registered, including the destructors of its globals.
    pub fn finish(&mut self) -> Result<(), Stop> {
        self.run_guarded(Machine::run_exit_handlers)
    }

    /// Returns the number of instructions of the expanded module that have been executed.
    pub fn step_count(&self) -> u64 {
        self.machine.step_count
    }

    /// Returns the execution count of each opcode, by mnemonic, including the unexpanded opcodes in `source`.
    pub fn count_opcodes(&self, source: &SourceOps) -> BTreeMap<&'static str, u64> {
        self.machine.count_opcodes(source)
    }

    /// Copies `argv` into the machine's memory, and returns the values of `argc`, `argv` and `envp`.
    fn create_main_arguments(&mut self, argv: &[CString]) -> InterpResult<Vec<u64>> {
        let machine = &mut self.machine;
        let list = machine.memory.allocate(8 * (argv.len() as u64 + 1), 8, StorageKind::Global, Span::NONE)?;
        machine.memory.mark_initialised(list);
        machine.memory.expose_provenance(list);
        for (index, argument) in argv.iter().enumerate() {
            let string = machine.memory.allocate_string(argument.as_bytes(), StorageKind::Global)?;
            machine.store_value(list.add_offset(8 * index as i64), Repr::Pointer, Immediate::Pointer(string))?;
        }
        Ok(vec![argv.len() as u64, list.address, get_environment()])
    }

    /// Runs `operation` with the crash handlers installed, attaches the call stack to a fault, and pops every frame.
    fn run_guarded<T>(&mut self, operation: impl FnOnce(&mut Machine<'a>) -> InterpResult<T>) -> Result<T, Stop> {
        let machine = &mut self.machine;
        let _guard = CrashGuard::new(machine);
        let mut result = operation(machine);
        if let Err(Stop::Fault(fault)) = &mut result {
            machine.attach_call_stack(fault);
        }
        flush_streams();
        // Frames remain only after a fault or `exit`, and that result takes precedence over an error here.
        _ = machine.copy_objects_out(0, CallExit::Unwind);
        while !machine.frames.is_empty() {
            _ = machine.pop_frame(CallExit::Unwind);
        }
        result
    }
}
