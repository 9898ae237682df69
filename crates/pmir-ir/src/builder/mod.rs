//! The builder API, which constructs a module without the text form.
//!
//! Declare the classes with a [`ModuleBuilder`], then define each function's body with a [`FunctionBuilder`]. Every
//! instruction is type-checked when it is added, by the rules of the text form, and a violation is a [`BuildError`].
//!
//! ```
//! use pmir_ir::builder::ModuleBuilder;
//! use pmir_ir::{Signature, Type};
//!
//! let mut module = ModuleBuilder::new();
//! let triangle = module.function("@triangle", Signature::new([Type::I64], Type::I64))?;
//! let mut f = module.define(triangle)?;
//! let (n, sum) = (f.variable(Type::I64, f.param(0)?)?, f.variable(Type::I64, 0)?);
//! let (header, exit) = (f.block(), f.block());
//! f.jump(header)?;
//!
//! f.switch_to(header)?;
//! let (old_n, old_sum) = (f.get(n)?, f.get(sum)?);
//! let (new_n, new_sum) = (f.sub(old_n, 1)?, f.add(old_sum, old_n)?);
//! f.set(n, new_n)?;
//! f.set(sum, new_sum)?;
//! let is_positive = f.gt(new_n, 0)?;
//! f.branch(is_positive, header, exit)?;
//!
//! f.switch_to(exit)?;
//! let total = f.get(sum)?;
//! f.ret(total)?;
//! f.finish()?;
//! assert!(module.finish()?.body(triangle).is_some());
//! # Ok::<(), pmir_ir::builder::BuildError>(())
//! ```

mod attributes;
mod classes;
mod data;
mod function;
mod handles;
mod instructions;
mod module;
#[cfg(test)]
mod tests;
mod variables;

use std::fmt;

pub use attributes::{Attribute, Item};
pub use data::Data;
pub use function::{Arg, FunctionBuilder, Label, Successor, Val, Variable};
pub use module::ModuleBuilder;

use crate::{Decls, Diagnostic, Location};

/// The error of a builder method. A rejected declaration or instruction is not added to the module.
#[derive(Clone, Debug)]
pub struct BuildError {
    diagnostics: Vec<Diagnostic>,
    /// The file name, line and column of each diagnostic, copied so that the error can outlive the builder.
    locations: Vec<Option<(String, u32, u32)>>,
    text: String,
}

/// The result type of the builder's methods.
pub type BuildResult<T = ()> = Result<T, BuildError>;

impl BuildError {
    fn new(decls: &Decls, diagnostics: Vec<Diagnostic>) -> Self {
        let mut lines = Vec::new();
        for diagnostic in &diagnostics {
            lines.push(match decls.sources.locate(diagnostic.span) {
                Some(location) => {
                    format!("{}:{}:{}: {}", location.file, location.line, location.column, diagnostic.message)
                }
                None => diagnostic.message.clone(),
            });
            lines.extend(diagnostic.help.iter().map(|help| format!("  help: {help}")));
        }
        let locations = diagnostics
            .iter()
            .map(|diagnostic| decls.sources.locate(diagnostic.span))
            .map(|location| location.map(|Location { file, line, column }| (file.to_owned(), line, column)))
            .collect();
        Self { diagnostics, locations, text: lines.join("\n") }
    }

    /// The diagnostics of this error. There is at least one.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// Returns the source location of each of [`BuildError::diagnostics`], in the same order.
    pub fn locations(&self) -> impl Iterator<Item = Option<Location<'_>>> {
        self.locations
            .iter()
            .map(|location| location.as_ref().map(|&(ref file, line, column)| Location { file, line, column }))
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl std::error::Error for BuildError {}

/// Converts values and literals to a slice of [`Arg`]s: `args![object, 1, 2.5]`.
#[macro_export]
macro_rules! args {
    ($($arg:expr),* $(,)?) => { &[$($crate::builder::Arg::from($arg)),*] };
}
