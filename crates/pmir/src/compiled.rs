//! An optimised module, and code generation from it.

use std::fmt;
use std::sync::Arc;

use pmir_abi::{Abi, AbiTables};
use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::{self as ir, Decls, FuncId};
use pmir_opt::{Observer, Pipeline};

use crate::error::WithSources;
use crate::module::PipelineResult;
use crate::{Error, Module, Options, Remark, Result};

/// A module that has been lowered and optimised for one target. It displays as pmir text.
pub struct Compiled {
    pub(crate) ir: Arc<ir::Module>,
    pub(crate) options: Options,
    tables: AbiTables,
    remarks: Vec<Remark>,
}

impl Module {
    /// Computes the class layouts, and runs the pass pipeline of `options.level`.
    pub fn compile(self, options: &Options) -> Result<Compiled> {
        self.compile_observed(options, &mut ())
    }

    /// As [`Module::compile`], and notifies `observer` after each pass.
    #[doc(hidden)]
    pub fn compile_observed(mut self, options: &Options, observer: &mut dyn Observer) -> Result<Compiled> {
        let pipeline = Pipeline::for_level(options.level);
        let PipelineResult { tables, remarks } = self.run_pipeline(&pipeline, options, observer)?;
        Ok(Compiled { ir: Arc::new(self.ir), options: options.clone(), tables, remarks })
    }
}

impl Compiled {
    /// Returns the underlying IR, including the function bodies.
    #[doc(hidden)]
    pub fn ir(&self) -> &ir::Module {
        &self.ir
    }

    /// Returns the declarations, including those that the passes added.
    pub fn decls(&self) -> &Decls {
        &self.ir.decls
    }

    /// Returns the ABI of the declarations on the target of the compilation.
    pub fn abi(&self) -> Abi<'_> {
        self.tables.view(&self.ir.decls)
    }

    /// Returns the optimisation remarks, for both applied and missed optimisations.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// Generates a position-independent ELF object. Its bytes depend only on the module and the options.
    pub fn object(&self) -> Result<Vec<u8>> {
        self.run_codegen(pmir_codegen::emit_object).with_sources(&self.ir)
    }

    /// Converts an `error` from linking [`Compiled::object`] to one that is located at the declaration of each
    /// undefined symbol. Any other error is returned unchanged.
    pub fn locate_undefined_symbols(&self, error: Error) -> Error {
        let symbols = &error.undefined_symbols;
        if symbols.is_empty() {
            return error;
        }
        let diagnostics = self
            .run_codegen(|module, abi, options| pmir_codegen::explain_undefined_symbols(module, abi, options, symbols));
        if diagnostics.is_empty() {
            return error;
        }
        Error::from_diagnostics(error.kind(), &self.ir.decls.sources, &diagnostics).with_source(error)
    }

    /// Generates the object as an assembly listing, which is meant for reading and not for an assembler.
    #[cfg(feature = "disassembler")]
    pub fn listing(&self) -> Result<String> {
        self.run_codegen(pmir_codegen::emit_listing).with_sources(&self.ir)
    }

    /// Generates the Cranelift IR of the object's functions.
    pub fn clif(&self) -> Result<String> {
        self.run_codegen(pmir_codegen::emit_clif).with_sources(&self.ir)
    }

    /// Generates the assembly listing of `function`. It is empty if the module does not define `function`.
    #[cfg(feature = "disassembler")]
    pub fn function_listing(&self, function: FuncId) -> Result<String> {
        if self.ir.body(function).is_none() {
            return Ok(String::new());
        }
        self.run_codegen(|module, abi, options| pmir_codegen::emit_function_listing(module, abi, options, function))
            .with_sources(&self.ir)
    }

    /// Generates the Cranelift IR of `function`. It is empty if the module does not define `function`.
    pub fn function_clif(&self, function: FuncId) -> Result<String> {
        if self.ir.body(function).is_none() {
            return Ok(String::new());
        }
        self.run_codegen(|module, abi, options| pmir_codegen::emit_function_clif(module, abi, options, function))
            .with_sources(&self.ir)
    }

    fn run_codegen<R>(&self, generate: impl FnOnce(&ir::Module, Abi<'_>, &pmir_codegen::CodegenOptions) -> R) -> R {
        let options = self.options.to_codegen_options();
        run_in_pool(Workload::for_compiling(&self.ir), || generate(&self.ir, self.abi(), &options))
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Compiled").finish_non_exhaustive()
    }
}

impl fmt::Display for Compiled {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&pmir_text::print(&self.ir))
    }
}
