//! The options of one run of the code generator.

use pmir_ir::Level;

/// The kind of file that an object may be linked into. Its code is position-independent in both cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// Any file, including a shared library, in which another definition may interpose on a visible one.
    #[default]
    Library,
    /// Only an executable, so every definition is addressed without the GOT.
    Executable,
}

/// The settings that the caller chooses.
#[derive(Clone, Copy, Debug)]
pub struct CodegenOptions {
    /// Selects Cranelift's optimiser and register allocator.
    pub level: Level,
    /// Whether to write DWARF line tables. The JIT also registers its code with a debugger.
    pub debug_info: bool,
    /// The kind of file that an object is for. The JIT ignores it.
    pub output: Output,
}

/// The form of output, which the entry point determines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Object,
    Jit,
    /// The disassembly of an object.
    Listing,
    /// The CLIF of an object's functions. Cranelift does not run.
    Clif,
}
