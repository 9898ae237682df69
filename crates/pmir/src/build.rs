//! Conversions between a [`ModuleBuilder`] and a [`Module`].

use crate::builder::{BuildError, ModuleBuilder};
use crate::{Error, ErrorKind, Message, Module, Result};

impl Module {
    /// Completes the classes of `builder`, and verifies the module.
    pub fn build(builder: ModuleBuilder) -> Result<Self> {
        Ok(Self { ir: builder.finish()? })
    }

    /// Converts the module to a builder, which can add functions and globals, and define those that are only declared.
    pub fn extend(self) -> ModuleBuilder {
        ModuleBuilder::extend(self.ir)
    }
}

/// Each message keeps the source location that the builder's `at` set.
impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        let mut converted = Error::new(ErrorKind::Invalid, error.to_string());
        let diagnostics = error.diagnostics().iter().zip(error.locations());
        converted.messages = diagnostics.map(|(diagnostic, location)| Message::new(diagnostic, location)).collect();
        converted.with_source(error)
    }
}
