//! Shapes: constructs that span several functions or statements, which a program is assigned before it is generated.
//!
//! A planned shape is emitted in place of a random statement, so shapes nest in loops, handlers and each other. Those
//! that remain at the end of the entry function are emitted there. No exception leaves a shape.

use clap::ValueEnum;
use pmir_test_support::Rng;

use super::builder::{Role, Value};
use super::types::Ty;
use super::{Generator, Theme};
use crate::engines::{Reference, get_option_name};

/// The maximum execution count of a block that contains a shape, which is low because a shape may create a thread.
const MAX_SHAPE_EXECUTION_COUNT: usize = 4;

/// A construct whose occurrences a run counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Shape {
    /// A loop with no exit edge, whose callee throws
    LoopUntilThrow,
    /// A loop with no exit edge, whose callee calls `exit`
    LoopUntilExit,
    /// A loop with no exit edge, whose callee calls `longjmp`
    LoopUntilLongjmp,
    /// A loop with no exit edge, whose callee calls `pthread_exit`
    LoopUntilPthreadExit,
    /// A loop with no exit edge, whose callee raises a signal
    LoopUntilSignal,
    /// A load, dispatch or division that would trap, after an infinite loop that a timer interrupts
    InfiniteLoopGuard,
    /// Two threads that synchronise through atomics
    ThreadAtomics,
    /// Two threads that synchronise through fences and atomics
    ThreadFences,
    /// Two threads that synchronise only through `pthread_create` and `pthread_join`
    ThreadJoin,
    /// A union whose active member another thread changes
    ThreadUnion,
    /// Storage whose dynamic type another thread changes
    ThreadDynamicType,
    /// A thread-local that two threads access, by name and by address
    ThreadLocal,
    /// A class result constructed in a non-virtual base subobject
    ResultInBase,
    /// A class result constructed in a virtual base subobject
    ResultInVirtualBase,
    /// A class result constructed in a `no_unique_address` field
    ResultInField,
    /// One of those results, returned in registers
    ResultInRegisters,
    /// One of those results, returned in memory
    ResultInMemory,
    /// An internal function or global with the symbol of a runtime routine
    InternalLibraryName,
    /// A visible replacement of a routine that the compiler calls
    ReplacedRuntimeFunction,
    /// A visible replacement of a libc function that libstdc++ calls
    ReplacedLibcFunction,
    /// A trailing one-element array, indexed to the end of its allocation
    TrailingArray,
    /// An `offset` from null by the address of an object
    OffsetFromNull,
}

impl Shape {
    /// Returns every shape, in declaration order.
    pub fn list_all() -> &'static [Shape] {
        Self::value_variants()
    }

    /// Returns the shape's spelling for `--shapes`.
    pub fn get_name(self) -> String {
        get_option_name(self)
    }

    fn get_frequency(self) -> Frequency {
        use Shape::*;
        match self {
            LoopUntilThrow | LoopUntilExit | InternalLibraryName | TrailingArray => Frequency::AnyProgram(4),
            ResultInBase | ResultInVirtualBase | ResultInField | OffsetFromNull => Frequency::AnyProgram(2),
            // A replaced allocator disables optimisations in the whole module, so most modules must have none.
            ResultInRegisters | ResultInMemory | ReplacedRuntimeFunction => Frequency::AnyProgram(1),
            LoopUntilLongjmp | LoopUntilPthreadExit | LoopUntilSignal | InfiniteLoopGuard => Frequency::Compiled,
            ThreadAtomics | ThreadFences | ThreadJoin | ThreadUnion | ThreadDynamicType | ThreadLocal => {
                Frequency::Compiled
            }
            ReplacedLibcFunction => Frequency::Linked(25),
        }
    }

    /// Returns whether the shape constructs objects of the program's class hierarchy.
    pub(super) fn needs_classes(self) -> bool {
        matches!(self, Shape::ThreadUnion | Shape::ThreadDynamicType)
    }
}

#[derive(PartialEq, Eq)]
enum Frequency {
    /// This percentage of all programs.
    AnyProgram(usize),
    /// Each program that is not interpreted has one or two such shapes.
    Compiled,
    /// This percentage of the programs that run only as executables.
    Linked(usize),
}

/// Returns the source of the expected output of program `seed`.
pub fn get_reference(seed: u64) -> Reference {
    match seed % 20 {
        6 | 13 => Reference::Unoptimised,
        19 => Reference::UnoptimisedExecutable,
        _ => Reference::Interpreter,
    }
}

/// Chooses the shapes of program `seed` among `enabled_shapes`.
pub(super) fn plan_shapes(seed: u64, enabled_shapes: &[Shape]) -> Vec<Shape> {
    let (mut rng, reference) = (Rng::new(!seed), get_reference(seed));
    let (mut planned, mut compiled_only) = (Vec::new(), Vec::new());
    for &shape in enabled_shapes {
        match shape.get_frequency() {
            Frequency::AnyProgram(percent) if rng.random_bool(percent) => planned.push(shape),
            Frequency::Compiled if reference != Reference::Interpreter => compiled_only.push(shape),
            Frequency::Linked(percent) if reference == Reference::UnoptimisedExecutable && rng.random_bool(percent) => {
                planned.push(shape);
            }
            _ => {}
        }
    }
    rng.shuffle(&mut compiled_only);
    compiled_only.truncate(if rng.random_bool(15) { 2 } else { 1 });
    planned.extend(compiled_only);
    rng.shuffle(&mut planned);
    planned
}

/// The parameters of a new function, and the arguments of its one call. The first of each is the hash.
pub(super) struct CallSite {
    pub parameters: Vec<Value>,
    pub parameter_list: String,
    pub arguments: Vec<String>,
}

impl Generator {
    /// Sometimes emits a planned shape as the next statement. Returns whether it did.
    pub(super) fn try_emit_shape(&mut self) -> bool {
        let is_allowed =
            self.builder.role == Role::Unrestricted && self.builder.execution_count <= MAX_SHAPE_EXECUTION_COUNT;
        if is_allowed && let Some(shape) = self.planned_shapes.pop_if(|_| self.rng.random_bool(25)) {
            self.emit_shape(shape);
            return true;
        }
        false
    }

    pub(super) fn emit_remaining_shapes(&mut self) {
        while let Some(shape) = self.planned_shapes.pop() {
            self.emit_shape(shape);
        }
    }

    fn emit_shape(&mut self, shape: Shape) {
        use Shape::*;
        // With no budget, the statements within the shape would have no control flow or calls.
        self.budget += 1;
        self.with_scope(|generator| match shape {
            LoopUntilThrow => generator.emit_loop_until_throw(),
            LoopUntilExit => generator.emit_loop_until_exit(),
            LoopUntilLongjmp => generator.emit_loop_until_longjmp(),
            LoopUntilPthreadExit => generator.emit_loop_until_pthread_exit(),
            LoopUntilSignal => generator.emit_loop_until_signal(),
            InfiniteLoopGuard => generator.emit_infinite_loop_guard(),
            ThreadAtomics | ThreadFences | ThreadJoin | ThreadUnion | ThreadDynamicType | ThreadLocal => {
                generator.emit_threads(shape);
            }
            ResultInBase | ResultInVirtualBase | ResultInField | ResultInRegisters | ResultInMemory => {
                generator.emit_overlapping_result(shape);
            }
            InternalLibraryName => generator.emit_internal_library_name(),
            ReplacedRuntimeFunction => generator.emit_replaced_runtime_function(),
            ReplacedLibcFunction => generator.emit_replaced_libc_function(),
            TrailingArray => generator.emit_trailing_array(),
            OffsetFromNull => generator.emit_offset_from_null(),
        });
    }

    /// Records and returns `planned` if it is one of `alternatives`, and otherwise a random one of them.
    pub(super) fn choose_variant(&mut self, planned: Shape, alternatives: &[Shape]) -> Shape {
        let shape = if alternatives.contains(&planned) { planned } else { *self.rng.choose(alternatives) };
        self.emitted_shapes.insert(shape);
        shape
    }

    /// Evaluates arguments for a new function: the hash, values of `required_types`, and up to two more.
    pub(super) fn plan_call(&mut self, required_types: &[Ty]) -> CallSite {
        let mut types = [&[Ty::U64], required_types].concat();
        for _ in 0..self.rng.random_below(3) {
            types.push(self.choose_type());
        }
        let mut arguments = vec![self.current_hash()];
        arguments.extend(types[1..].iter().map(|ty| self.generate_bound_value(ty, 0)));
        let (parameters, parameter_list) = self.name_parameters(&types);
        CallSite { parameters, parameter_list, arguments }
    }

    /// Returns the least restrictive role whose statements never throw.
    pub(super) fn get_nothrow_role(&self) -> Role {
        if self.has_theme(Theme::Exceptions) { Role::Leaf } else { Role::Unrestricted }
    }

    /// Chooses attributes that usually prevent inlining, so that a function is optimised with unknown arguments.
    pub(super) fn choose_callee_attributes(&mut self) -> &'static str {
        if self.rng.random_bool(60) { "#[noinline] " } else { self.choose_function_attributes() }
    }

    /// Defines a function that the current statement calls once, and whose random statements never throw.
    pub(super) fn define_callee(&mut self, header: &str, parameters: &[Value], body: impl FnOnce(&mut Self)) {
        let execution_count = self.define_function(header, self.get_nothrow_role(), parameters, body);
        self.builder.max_execution_count =
            self.builder.max_execution_count.max(execution_count * self.builder.execution_count);
    }

    /// Emits one or two random statements, with a probability of `percent` / 100.
    pub(super) fn maybe_emit_statements(&mut self, percent: usize) {
        if self.rng.random_bool(percent) {
            self.emit_statements(2);
        }
    }
}
