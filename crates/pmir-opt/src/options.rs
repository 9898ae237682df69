//! The options that passes read, and the remarks that they emit.

use pmir_ir::{FuncId, Span};

/// What other code may be linked with the module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum World {
    /// Other modules may call externally visible functions, and derive from externally visible classes.
    #[default]
    Open,
    /// As `Open`, and the dynamic linker may also interpose any exported definition that is not `inline`.
    Interposable,
    /// Only the C and C++ runtime libraries are linked with the module.
    Closed,
}

/// The options of one run of a pipeline.
#[derive(Clone, Debug, Default)]
pub struct PassOptions {
    /// What other code may be linked with the module.
    pub world: World,
    /// Functions that are called from outside the module, whatever their linkage.
    pub roots: Vec<FuncId>,
    /// The maximum number of executions of optimisation passes, for bisection. `expand` and `fold` always run.
    pub pass_limit: Option<usize>,
    /// Whether to verify the IR after each pass, and check that the pass has reported its changes exactly.
    pub verify_each: bool,
    /// Whether inlined instructions record their scope and their call site.
    pub debug_info: bool,
}

/// An optimisation remark: what a pass did with a dispatch or a cast, or why it did nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    /// The source text of the instruction.
    pub span: Span,
    /// The description for the user.
    pub message: String,
}
