//! Builds the diagnostic for an import that no linked file defines.

use pmir_abi::{Abi, Symbol};
use pmir_ir::{Diagnostic, ItemName};

use super::{SymbolEntry, SymbolKey};

/// Returns the error for the unresolved import `entry`, with help that says which definition is missing.
pub fn explain_undefined_symbol(abi: Abi<'_>, entry: &SymbolEntry) -> Diagnostic {
    const LINK_HELP: &str = "or add the C++ file or the library (`-l`) that does";
    let error =
        Diagnostic::error(entry.span, format!("undefined symbol `{}`", entry.name.as_deref().unwrap_or_default()));
    let SymbolKey::Abi(symbol) = entry.key else { return error };
    let key_function = match symbol {
        Symbol::Vtable(vtable) => abi.find_key_function(vtable.complete()),
        Symbol::Vtt(class) => abi.find_key_function(class),
        Symbol::TypeInfo(ty) => abi.types.class(ty).and_then(|class| abi.find_key_function(class)),
        _ => None,
    };
    match (symbol, key_function) {
        (_, Some(key)) => error
            .label(abi[key].span, "the class's vtable and RTTI go with this key function")
            .help(format!("define `{}`, {LINK_HELP}", abi.function_name(key))),
        _ if abi.is_internal(symbol) => error.help("it is `internal`, so this module must define it"),
        (Symbol::Function(function), _) if matches!(abi[function].name, ItemName::Cxx(_)) => {
            error.help(format!("define `{}`, {LINK_HELP}", abi.function_name(function)))
        }
        _ => error.help(format!("define it, {LINK_HELP}")),
    }
}
