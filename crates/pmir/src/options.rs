//! The options of a compilation, and their translation for the optimiser and the code generator.

use pmir_codegen::Output;
use pmir_ir::FuncId;
use pmir_opt::World;

use crate::{Level, Target};

/// What the optimiser may assume about the code that is linked with a module.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Any code may be linked, and the module may become part of a shared library. Exported functions may be inlined.
    #[default]
    Library,
    /// As `Library`, but the dynamic linker may interpose any exported function or global that is not `inline`.
    SharedLibrary,
    /// Any code may be linked, but only into an executable.
    Executable,
    /// The module is the whole program: no other code adds a subclass, a caller or a member pointer. Only the listed
    /// root functions are called from outside.
    Whole(Vec<FuncId>),
}

impl Scope {
    pub(crate) fn roots(&self) -> &[FuncId] {
        if let Scope::Whole(roots) = self { roots } else { &[] }
    }
}

/// The options of [`Module::compile`](crate::Module::compile). The default is `-O2` for the host, with
/// [`Scope::Library`].
///
/// Later releases add fields, so end every struct expression with `..Default::default()`.
#[derive(Clone, Debug)]
pub struct Options {
    /// The target to generate code for.
    pub target: Target,
    /// The optimisation level.
    pub level: Level,
    /// What the optimiser may assume about the rest of the program.
    pub scope: Scope,
    /// Whether to emit DWARF line tables, and to register JIT code with a debugger.
    pub debug_info: bool,
    /// Whether to verify the module after every pass.
    pub verify_each: bool,
    /// The maximum number of optional passes to run. Bisecting it finds the pass that miscompiles a program.
    pub pass_limit: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            target: Target::host(),
            level: Level::O2,
            scope: Scope::Library,
            debug_info: false,
            verify_each: false,
            pass_limit: None,
        }
    }
}

impl Options {
    pub(crate) fn to_pass_options(&self) -> pmir_opt::PassOptions {
        pmir_opt::PassOptions {
            world: match self.scope {
                Scope::Library | Scope::Executable => World::Open,
                Scope::SharedLibrary => World::Interposable,
                Scope::Whole(_) => World::Closed,
            },
            roots: self.scope.roots().into(),
            pass_limit: self.pass_limit,
            verify_each: self.verify_each,
            debug_info: self.debug_info,
        }
    }

    pub(crate) fn to_codegen_options(&self) -> pmir_codegen::CodegenOptions {
        pmir_codegen::CodegenOptions {
            level: match self.level {
                Level::O0 => pmir_ir::Level::O0,
                Level::O2 => pmir_ir::Level::O2,
            },
            debug_info: self.debug_info,
            output: match self.scope {
                Scope::Library | Scope::SharedLibrary => Output::Library,
                Scope::Executable | Scope::Whole(_) => Output::Executable,
            },
        }
    }
}
