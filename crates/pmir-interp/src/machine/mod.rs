//! The state of the abstract machine, and the operations on it that execute no instructions: typed memory access,
//! object lifetimes, virtual dispatch, member pointers, constants and symbol addresses.
//!
//! Each submodule defines its part of the state, and adds methods to [`Machine`]. None calls into the `exec` layer.

mod access;
pub(crate) mod body;
pub(crate) mod by_value;
pub(crate) mod constants;
pub(crate) mod constructions;
pub(crate) mod dispatch;
pub(crate) mod exceptions;
pub(crate) mod frame;
mod lifetime;
pub(crate) mod member_pointers;
pub(crate) mod symbols;
mod varargs;

use pmir_abi::Abi;
use pmir_ir::{Module, Span};

use crate::error::{Fault, UninitOrigin};
use crate::hierarchy::Hierarchy;
use crate::host::Host;
use crate::interner::Interner;
use crate::machine::body::Instruction;
use crate::machine::by_value::CopiedObjects;
use crate::machine::constants::Statics;
use crate::machine::constructions::Constructions;
use crate::machine::dispatch::Vptrs;
use crate::machine::exceptions::Exceptions;
use crate::machine::frame::Frame;
use crate::machine::symbols::Symbols;
use crate::memory::{Memory, StorageKind};
use crate::value::{Callee, Immediate, Pointer};

/// The set of rules that the interpreter enforces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    /// All rules of the language, for the output of a front end.
    #[default]
    Source,
    /// The rules that the optimiser preserves. Optimised code may speculatively compute with uninitialised values,
    /// form invalid addresses and member pointers that it never uses, and dispatch through any pointer to an object.
    Optimised,
}

/// A function that receives the report of a crash in foreign code, and returns the exit status of the process.
pub type CrashHandler<'a> = Box<dyn Fn(&Fault) -> i32 + 'a>;

/// A function that `atexit` or `__cxa_atexit` has registered.
pub(crate) struct ExitHandler {
    pub function: Pointer,
    pub argument: Option<Pointer>,
}

pub(crate) struct Machine<'a> {
    pub module: &'a Module,
    pub abi: Abi<'a>,
    checks: Checks,
    pub step_count: u64,
    pub step_limit: u64,
    pub memory: Memory,
    pub host: Host,
    /// The SSA registers of all frames, concatenated.
    pub registers: Vec<Immediate>,
    pub frames: Vec<Frame<'a>>,
    /// The number of frames below the innermost call from foreign code or from the embedder. An exception cannot
    /// unwind into them.
    pub entry_depth: usize,
    /// The allocations that are freed when their frame is popped, in the order of the frames.
    pub frame_storage: Vec<(Pointer, StorageKind)>,
    pub copied_objects: CopiedObjects,
    constructions: Constructions,
    /// The callees of [`Immediate::BoundMethod`] values.
    pub bound_callees: Interner<Callee>,
    pub symbols: Symbols<'a>,
    pub statics: Statics,
    pub hierarchy: Hierarchy,
    pub vptrs: Vptrs,
    pub exceptions: Exceptions,
    pub exit_handlers: Vec<ExitHandler>,
    pub crash_handler: Option<CrashHandler<'a>>,
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module, abi: Abi<'a>, host: Host, checks: Checks, step_limit: u64) -> Self {
        Self {
            module,
            abi,
            checks,
            step_count: 0,
            step_limit,
            memory: Memory::new(host.has_cpp_runtime()),
            host,
            registers: Vec::new(),
            frames: Vec::new(),
            entry_depth: 0,
            frame_storage: Vec::new(),
            copied_objects: CopiedObjects::default(),
            constructions: Constructions::default(),
            bound_callees: Interner::default(),
            symbols: Symbols::default(),
            statics: Statics::default(),
            hierarchy: Hierarchy::default(),
            vptrs: Vptrs::default(),
            exceptions: Exceptions::default(),
            exit_handlers: Vec::new(),
            crash_handler: None,
        }
    }

    /// Whether the rules that only unoptimised code obeys are enforced.
    #[inline]
    pub fn has_source_checks(&self) -> bool {
        matches!(self.checks, Checks::Source)
    }

    /// Attaches the current source location and call stack to `fault`, unless it already has them.
    pub fn attach_call_stack(&self, fault: &mut Fault) {
        if !fault.stack.is_empty() {
            return;
        }
        fault.stack = self.frames.iter().rev().map(|frame| (frame.function, frame.span())).collect();
        let labels = fault.diagnostic.labels.iter().map(|&(span, _)| span);
        let mut spans = fault.stack.iter().map(|&(_, span)| span).chain(labels);
        fault.diagnostic.span = spans.find(|&span| span != Span::NONE).unwrap_or(Span::NONE);
        if let Some(origin) = fault.origin.take() {
            fault.add_origin_labels(origin, self.find_uninit_operand_span(origin));
            if let Some(call) = self.copied_objects.get_invalidating_call(origin.allocated) {
                let text = "this call modified a by-value object, which leaves the modified bits uninitialised";
                fault.diagnostic.labels.push((call, text.into()));
            }
        }
    }

    /// Returns the definition of the current instruction's uninitialised operand that has `origin`.
    fn find_uninit_operand_span(&self, origin: UninitOrigin) -> Span {
        let Some(frame) = self.frames.last() else { return Span::NONE };
        let inst = Instruction::new(&frame.code, frame.register_base, frame.current_inst());
        for &operand in &inst.node.args {
            let value = self.read_register(&inst, operand);
            if !value.is_initialised() && value.origin() == origin {
                return frame.code.body[operand].span;
            }
        }
        Span::NONE
    }
}
