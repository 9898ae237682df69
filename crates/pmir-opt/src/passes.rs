//! The table of passes: their names, the module analyses that they need, and the cleanup that follows them.

use pmir_ir::Diagnostic;

use crate::analysis::ModuleAnalysis::{self, *};
use crate::context::{Changed, FunctionContext, ModulePassContext};
use crate::lower;
use crate::transform::{dispatch, interprocedural, loops, scalar};

/// One transformation of a module.
pub struct Pass {
    /// The name of the pass in `--passes`.
    pub name: &'static str,
    /// A one-line description.
    pub summary: &'static str,
    pub(crate) kind: PassKind,
    /// The module analyses that the pass manager computes first. No other is visible to the pass.
    pub(crate) required_analyses: &'static [ModuleAnalysis],
    pub(crate) cleanup: Cleanup,
}

/// How the pass manager runs a pass.
#[derive(Clone, Copy)]
pub(crate) enum PassKind {
    /// A lowering that code generation requires. It may report errors, and `--pass-limit` does not skip it.
    Lowering(fn(&mut ModulePassContext) -> Result<Changed, Vec<Diagnostic>>),
    /// An optimisation of the whole module.
    Module(fn(&mut ModulePassContext) -> Changed),
    /// An optimisation of each function on its own.
    Function(fn(&mut FunctionContext) -> Changed),
    /// The inliner, which the pass manager runs in a bottom-up traversal of the call graph.
    BottomUp,
}

/// What the pass manager runs after a pass, on the functions that the pass has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cleanup {
    None,
    /// `simplify`.
    Simplify,
    /// The simplification pipeline, to a bounded fixed point.
    FixedPoint,
    /// No pass, but every body is renumbered in reverse postorder without its unused nodes.
    Compact,
}

macro_rules! passes {
    ($($id:ident $name:literal $summary:literal $kind:ident$(($run:expr))?, $analyses:expr, $cleanup:ident;)*) => {
        /// An index into [`PASSES`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum PassId { $($id,)* }

        impl PassId {
            pub const ALL: &[Self] = &[$(Self::$id,)*];

            pub fn definition(self) -> &'static Pass {
                &PASSES[self as usize]
            }
        }

        /// Every pass.
        pub static PASSES: &[Pass] = &[$(Pass {
            name: $name,
            summary: $summary,
            kind: PassKind::$kind$(($run))?,
            required_analyses: &$analyses,
            cleanup: Cleanup::$cleanup,
        },)*];
    };
}

passes! {
    Expand "expand" "lowering of constructors, destructors, new, delete and throw to calls"
        Lowering(lower::expand::run), [], None;
    Fold "fold" "constant folding, and the member-pointer folds"
        Lowering(lower::fold::run), [], None;
    GlobalDce "prune" "global dead-code elimination"
        Module(interprocedural::global_dce::run), [ReachableFunctions], None;
    FinalMethods "final" "devirtualisation of final methods and classes"
        Function(dispatch::final_methods::devirtualize_final_calls), [], None;
    SingleImplementation "direct" "devirtualisation of methods with a single implementation"
        Function(dispatch::single_implementation::devirtualize_single_target_calls), [DynamicTypes], None;
    Sroa "promote" "scalar replacement of aggregates (SROA) and mem2reg"
        Function(scalar::sroa::promote_stack_slots), [], None;
    StaticCasts "casts" "null-check elimination for casts that are dereferenced"
        Function(scalar::cast_lowering::lower_static_casts), [], None;
    Simplify "simplify" "instruction combining, common-subexpression elimination and CFG simplification"
        Function(scalar::simplify::simplify_function), [Attributes], None;
    LoadElimination "forward" "store-to-load forwarding, redundant-load elimination, and devirtualisation by known dynamic type"
        Function(scalar::load_elimination::eliminate_redundant_loads), [Attributes], None;
    DeadStoreElimination "stores" "dead-store elimination"
        Function(scalar::dead_store_elimination::eliminate_dead_stores), [], None;
    Inline "inline" "bottom-up inlining, interleaved with simplification"
        BottomUp, [Attributes, Calls, ReachableFunctions, DynamicTypes], FixedPoint;
    ConstantArguments "arguments" "interprocedural constant propagation"
        Module(interprocedural::constant_propagation::run), [ReachableFunctions], FixedPoint;
    Sccp "sccp" "sparse conditional constant propagation"
        Function(scalar::sccp::propagate_constants), [], Simplify;
    JumpThreading "thread" "jump threading"
        Function(scalar::jump_threading::thread_within_iterations), [], Simplify;
    LoopRotation "rotate" "loop rotation"
        Function(loops::rotation::rotate_loops), [], Simplify;
    Devirtualize "devirtualise" "speculative devirtualisation and indirect-call promotion"
        Function(dispatch::devirtualize::devirtualize_function), [DynamicTypes, MethodPointers, CallFrequency], Simplify;
    VirtualBaseCasts "virtual-bases" "lowering of casts to virtual bases to loads"
        Function(scalar::cast_lowering::lower_virtual_base_casts), [], FixedPoint;
    Licm "hoist" "loop-invariant code motion (LICM) and scalar promotion"
        Function(loops::licm::hoist_invariants), [Attributes], None;
    DfaJumpThreading "states" "DFA jump threading"
        Function(scalar::jump_threading::thread_across_iterations), [], Simplify;
    IfConversion "select" "if-conversion"
        Function(scalar::if_conversion::convert_branches), [], Simplify;
    Predication "flatten" "predication of unpredictable dispatch, with loop multiversioning"
        Module(loops::predication::predicate_loops), [], None;
    TailDuplication "latches" "tail duplication of loop latches"
        Function(loops::tail_duplication::duplicate_latches), [], None;
    CodegenPrepare "branches" "code generation preparation: branch polarity and method-pointer comparisons"
        Function(scalar::codegen_prepare::prepare_branches), [], Compact;
}
