//! Symbols for the functions and globals that a pass creates.

use crate::{Decls, ItemName};

/// Returns `stem`, followed by as many underscores as make it differ from every name in the module.
pub fn create_unique_symbol(decls: &Decls, stem: &str) -> ItemName {
    let mut symbol = String::from(stem);
    while decls.names.find(&symbol).is_some() {
        symbol.push('_');
    }
    ItemName::Symbol(decls.names.intern(&symbol))
}
