//! A verified module, and the lookup of functions by name.

use std::fmt;

use pmir_abi::AbiTables;
use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::{self as ir, Decls, Diagnostic, FuncId, Scalar, Span, Type};
use pmir_opt::{Observer, Pipeline};

use crate::error::WithSources;
use crate::{Compiled, Error, ErrorKind, Level, Options, Remark, Result, Sources, Target};

/// A verified, target-independent module. It displays as pmir text, which parses to an equivalent module.
pub struct Module {
    pub(crate) ir: ir::Module,
}

/// What running a pass pipeline produces besides the transformed module.
pub(crate) struct PipelineResult {
    pub tables: AbiTables,
    pub remarks: Vec<Remark>,
}

impl Module {
    /// Parses and verifies `text`, with `name` as its file name in diagnostics. Use [`Sources`] for several files.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let mut sources = Sources::default();
        sources.add(name, text);
        sources.parse()
    }

    /// Verifies `ir`, whose classes must be complete.
    #[doc(hidden)]
    pub fn from_ir(ir: ir::Module) -> Result<Self> {
        let errors = pmir_ir::verify(&ir);
        if errors.is_empty() { Ok(Self { ir }) } else { Err(Error::invalid(&ir.decls.sources, &errors)) }
    }

    /// Returns the declarations of the module's types, classes, functions and globals.
    pub fn decls(&self) -> &Decls {
        &self.ir.decls
    }

    /// Returns the underlying IR, including the function bodies.
    #[doc(hidden)]
    pub fn ir(&self) -> &ir::Module {
        &self.ir
    }

    /// Returns the underlying IR for editing.
    #[doc(hidden)]
    pub fn into_ir(self) -> ir::Module {
        self.ir
    }

    /// Looks up a function by its name in the text form, such as `@main`, `geo::Shape::area` or `C::m[fn(i32)]`. It
    /// fails if `name` is unknown or ambiguous.
    pub fn function(&self, name: &str) -> Result<FuncId> {
        find_function(&self.ir, name)
    }

    /// Looks up `@main`. It fails unless `@main` is defined with a signature that C allows.
    pub fn main(&self) -> Result<FuncId> {
        find_main(&self.ir)
    }

    /// Computes the ABI tables for `target`. It fails if a class or global exceeds the size limit.
    #[doc(hidden)]
    pub fn abi_tables(&self, target: Target) -> Result<AbiTables> {
        AbiTables::new(&self.ir.decls, target).with_sources(&self.ir)
    }

    /// Reports the errors that layout, expansion and the folding of initialisers detect, without generating code. This
    /// is [`Module::compile`] at `-O0`, and it also checks the signature of `@main` if the module defines it.
    pub fn check(self, target: Target) -> Result<Compiled> {
        if let Some(main) = find_main_definition(&self.ir) {
            check_main_signature(&self.ir.decls, main)?;
        }
        self.compile(&Options { target, level: Level::O0, ..Options::default() })
    }

    /// Runs `pipeline`, ignoring `options.level`. The resulting module is valid only for `options.target`.
    #[doc(hidden)]
    pub fn run_passes(
        mut self,
        pipeline: &Pipeline,
        options: &Options,
        observer: &mut dyn Observer,
    ) -> Result<(Self, Vec<Remark>)> {
        let remarks = self.run_pipeline(pipeline, options, observer)?.remarks;
        Ok((self, remarks))
    }

    pub(crate) fn run_pipeline(
        &mut self,
        pipeline: &Pipeline,
        options: &Options,
        observer: &mut dyn Observer,
    ) -> Result<PipelineResult> {
        if options.scope.roots().iter().any(|&root| self.ir.body(root).is_none()) {
            return Err(Error::new(ErrorKind::Invalid, "a root of a whole program must be a function that it defines"));
        }
        let tables = self.abi_tables(options.target)?;
        // The ABI check and the passes share one thread pool, so that its threads start only once.
        let remarks = run_in_pool(Workload::for_compiling(&self.ir), || {
            let errors = tables.view(&self.ir.decls).check_module(&self.ir);
            if !errors.is_empty() {
                return Err(errors);
            }
            pmir_opt::run(&mut self.ir, &tables, pipeline, &options.to_pass_options(), observer)
        });
        Ok(PipelineResult { tables, remarks: remarks.with_sources(&self.ir)? })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Module").finish_non_exhaustive()
    }
}

impl fmt::Display for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&pmir_text::print(&self.ir))
    }
}

pub(crate) fn find_function(module: &ir::Module, name: &str) -> Result<FuncId> {
    let decls = &module.decls;
    let get_name = |id| if name.ends_with(']') { decls.overload_name(id) } else { decls.function_name(id) };
    let (base_name, _signature) = name.split_once("[fn").unwrap_or((name, ""));
    let mut candidates = decls.find_functions(base_name);
    candidates.retain(|&id| base_name == name || decls.overload_name(id) == name);
    let error = |text| Diagnostic::error(Span::NONE, text);
    let diagnostic = match candidates[..] {
        [function] => return Ok(function),
        [] => error(format!("there is no function `{name}`")).suggest(name, decls.functions.keys().map(get_name)),
        [first, ..] => error(format!("`{name}` is overloaded"))
            .help(format!("add the signature, as in `{}`", decls.overload_name(first))),
    };
    Err(Error::invalid(&decls.sources, &[diagnostic]))
}

fn find_main_definition(module: &ir::Module) -> Option<FuncId> {
    module.decls.find_functions("@main").into_iter().find(|&id| module.body(id).is_some())
}

pub(crate) fn find_main(module: &ir::Module) -> Result<FuncId> {
    let decls = &module.decls;
    let Some(main) = find_main_definition(module) else {
        let diagnostic = Diagnostic::error(Span::NONE, "the program has no `@main`")
            .help("define `fn @main() -> i32`, run one function with `--call`, or build an object with `-c`");
        return Err(Error::invalid(&decls.sources, &[diagnostic]));
    };
    check_main_signature(decls, main)?;
    Ok(main)
}

fn check_main_signature(decls: &Decls, main: FuncId) -> Result {
    let signature = decls.signature(main);
    let is_valid_param = |(index, &ty): (usize, &Type)| match index {
        0 => ty.scalar() == Some(Scalar::I32),
        _ => index < 3 && decls.types.pointee(ty).is_some(),
    };
    if signature.result == Type::I32 && !signature.variadic && signature.params.iter().enumerate().all(is_valid_param) {
        return Ok(());
    }
    let diagnostic = Diagnostic::error(decls[main].span, "`@main` has a signature that C does not allow")
        .help("it is `fn @main() -> i32` or `fn @main(%argc: i32, %argv: **char) -> i32`");
    Err(Error::invalid(&decls.sources, &[diagnostic]))
}
