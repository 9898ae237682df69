//! Turns C++ headers into pmir declarations, through a libclang that is loaded at run time.
//!
//! An import *scans* the headers, *discovers* what their declarations depend on while it asks Clang about each class,
//! *reads* all that into a model, and *declares* the model as a module. It then *checks* the module against Clang's
//! layouts, and gives up whatever differs rather than guess.

mod check;
mod clang;
mod companion;
mod declare;
mod discover;
mod error;
mod model;
mod probe;
mod read;
mod request;
mod scan;
mod spell;
mod tidy;

use std::fmt::Write;

pub use companion::{Companion, selection};
pub use error::{ClangError, Error};
use pmir_ir::Module;
pub use request::Request;

use crate::clang::Session;
use crate::discover::Discovery;
use crate::scan::Scan;

/// Ends the name of a virtual method that is declared only to keep its slot.
const NOT_CALLABLE: &str = "[not callable]";
/// The symbol of a constructor or destructor that C++ forbids, and that the IR would otherwise supply.
const UNAVAILABLE_SYMBOL: &str = "pmir_not_callable_in_cxx";

/// The declarations of some headers.
pub struct Import {
    /// They have passed the verifier, and each complete class has the layout that Clang gives it.
    pub module: Module,
    /// What was left out, or kept only in part.
    pub omissions: Vec<Omission>,
    /// What makes a C++ compiler emit the functions that no library holds.
    pub companion: Companion,
    /// The headers that Clang read, directly or through `#include`.
    pub input_files: Vec<std::path::PathBuf>,
}

/// Something that was left out, or kept only in part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    /// Its name.
    pub what: String,
    /// Why.
    pub reason: String,
}

impl Import {
    /// The module as text, with the omissions in a comment at its end.
    pub fn text(&self) -> String {
        let mut text = pmir_text::print(&self.module);
        if !self.omissions.is_empty() {
            text.push_str("\n// Left out:\n");
        }
        for Omission { what, reason } in &self.omissions {
            _ = writeln!(text, "//   {}", format!("{what}: {reason}").replace(['\n', '\r'], " "));
        }
        text
    }
}

/// Imports the requested headers, and whatever their declarations depend on.
pub fn import(request: &Request) -> Result<Import, Error> {
    let named = |path: &std::path::PathBuf, error: std::io::Error| {
        std::io::Error::new(error.kind(), format!("cannot find `{}`: {error}", path.display()))
    };
    let also_from = request.also_from.iter().map(|path| path.canonicalize().map_err(|error| named(path, error)));
    let also_from = also_from.collect::<Result<Vec<_>, _>>()?;
    let session = Session::new()?;
    let mut discovery = None;
    let input_files = session.converse(&request.source()?, &request.arguments(), &mut |round| {
        let start = || Discovery::new(Scan::new(round.unit, round.inclusions, &also_from));
        discovery.get_or_insert_with(start).next_round(round.answers)
    })?;
    let mut model = read::read(&discovery.expect("a conversation has a first round"));
    let declared = check::settle(&mut model, request.target)?;
    model.omissions.extend(declared.omissions);
    Ok(Import { module: declared.module, omissions: model.omissions, companion: declared.companion, input_files })
}
