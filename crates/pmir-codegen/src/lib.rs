//! Lowers pmir through Cranelift to JIT code or ELF objects.
//!
//! Every entry point takes a module that has been expanded and folded. Work runs on the current rayon pool, and the
//! output does not depend on the number of threads.
//!
//! Each top-level module imports only from the layers before it:
//!
//! | Layer | Modules | Result |
//! | --- | --- | --- |
//! | settings | `options`, `isa`, `trap`, `error` | the options, and Cranelift's flags for them |
//! | symbols | `symbols` | the name, linkage, storage class and address mode of each symbol |
//! | lowering | `lower` | the Cranelift IR (CLIF) of one function |
//! | machine code | `machine` | a `Program`: the bytes and relocations of every reachable symbol |
//! | sections | `sections` | code and data in a Cranelift module, unwind tables and DWARF |
//! | output | `elf`, `jit`, `listing` | an object file, a loaded image, or assembly text |

mod elf;
mod error;
mod isa;
mod jit;
#[cfg(feature = "disassembler")]
mod listing;
mod lower;
mod machine;
mod options;
mod sections;
mod symbols;
mod trap;

pub use jit::{Jit, JitOptions, call_as_outermost};
#[cfg(feature = "disassembler")]
pub use listing::{emit_function_listing, emit_listing};
use machine::Program;
use options::Destination;
pub use options::{CodegenOptions, Output};
use pmir_abi::{Abi, Symbol};
use pmir_ir::{Diagnostic, FuncId, Module};
use symbols::{CodegenUnit, explain_undefined_symbol};
pub use trap::{Trap, TrapReason};

/// Returns an ELF object with the visible definitions of `module` and everything that they reference.
pub fn emit_object(module: &Module, abi: Abi<'_>, options: &CodegenOptions) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let unit = CodegenUnit::new(module, abi, options, Destination::Object);
    elf::write_object(&unit, Program::compile_exports(&unit)?).map_err(|error| vec![error])
}

/// Returns a located error for each import of [`emit_object`] that is among `names`, which the linker did not find.
pub fn explain_undefined_symbols(
    module: &Module,
    abi: Abi<'_>,
    options: &CodegenOptions,
    names: &[String],
) -> Vec<Diagnostic> {
    let unit = CodegenUnit::new(module, abi, options, Destination::Clif);
    let program = match Program::compile_exports(&unit) {
        Ok(program) => program,
        Err(errors) => return errors,
    };
    let undefined = program.imports().filter(|(import, _)| names.iter().any(|name| name == import));
    undefined.map(|(_, entry)| explain_undefined_symbol(abi, entry)).collect()
}

/// Returns the Cranelift IR of each function in [`emit_object`], before Cranelift optimises it.
pub fn emit_clif(module: &Module, abi: Abi<'_>, options: &CodegenOptions) -> Result<String, Vec<Diagnostic>> {
    let unit = CodegenUnit::new(module, abi, options, Destination::Clif);
    Ok(Program::compile_exports(&unit)?.join_clif())
}

/// Returns the Cranelift IR of `function`, even if it is unreachable. The result is empty for a declaration.
///
/// Each instruction's line starts with `@HEX`, the start of the span of the pmir node that it comes from.
pub fn emit_function_clif(
    module: &Module,
    abi: Abi<'_>,
    options: &CodegenOptions,
    function: FuncId,
) -> Result<String, Vec<Diagnostic>> {
    let unit = CodegenUnit::new(module, abi, &CodegenOptions { debug_info: true, ..*options }, Destination::Clif);
    Ok(Program::compile_symbol(&unit, Symbol::Function(function))?.join_clif())
}
