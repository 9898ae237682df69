//! The symbols that the C and C++ runtime libraries define or import.
//!
//! A visible definition of one replaces the library's, so the libraries may use it although the module does not. The
//! answer must not depend on the host, so it comes from the namespaces that C and C++ reserve and from an embedded
//! list of all other names. The test `runtime_symbols` in `pmir-cli` checks the list against the installed libraries
//! of both targets, and adds the missing names if `BLESS=1` is set.

use std::cmp::Ordering;

use crate::{Abi, Symbol};

/// The names outside the reserved namespaces, one per line, in byte order.
const UNRESERVED_NAMES: &str = include_str!("runtime_symbols.txt");

/// Returns whether libc, libm, the dynamic linker, libstdc++, libgcc_s or the start files of either target may define
/// or import the symbol `name`.
pub fn is_runtime_symbol(name: &str) -> bool {
    is_reserved(name) || is_listed(name)
}

impl Abi<'_> {
    /// Applies [`is_runtime_symbol`] to the name of `symbol`. Returns `false` if `symbol` cannot be mangled.
    pub fn is_runtime_symbol(self, symbol: Symbol) -> bool {
        self.mangle_symbol(symbol).is_ok_and(|name| is_runtime_symbol(&name))
    }
}

/// Whether `name` is a C name with a leading underscore, a global allocation function, or the mangled name of an
/// entity in `std` or in a scope whose name starts with two underscores.
fn is_reserved(name: &str) -> bool {
    let Some(encoding) = name.strip_prefix("_Z") else { return name.starts_with('_') };
    if matches!(encoding.get(..2), Some("nw" | "na" | "dl" | "da")) {
        return true;
    }
    let scope = strip_special_name(encoding).trim_start_matches(['Z', 'N', 'V', 'K', 'R', 'O']);
    scope.starts_with('S') || scope.trim_start_matches(|first: char| first.is_ascii_digit()).starts_with("__")
}

/// Removes the code of a special name (5.1.4), such as a vtable or a thunk, from the start of `encoding`.
fn strip_special_name(encoding: &str) -> &str {
    match encoding.split_at_checked(2) {
        Some(("TV" | "TT" | "TI" | "TS" | "TC" | "GV", entity)) => entity,
        Some(("GT", entity)) => entity.trim_start_matches(['t', 'n']),
        Some(("Th" | "Tv", offsets)) => offsets.trim_start_matches(|first| matches!(first, 'n' | '_' | '0'..='9')),
        _ => encoding,
    }
}

/// Looks up `name` by binary search directly in the text of [`UNRESERVED_NAMES`], which avoids building an index.
fn is_listed(name: &str) -> bool {
    let mut lines = UNRESERVED_NAMES;
    while !lines.is_empty() {
        let start = lines[..lines.len() / 2].rfind('\n').map_or(0, |newline| newline + 1);
        let (line, following_lines) = lines[start..].split_once('\n').expect("each line ends in a newline");
        match name.cmp(line.trim_ascii_end()) {
            Ordering::Less => lines = &lines[..start],
            Ordering::Equal => return true,
            Ordering::Greater => lines = following_lines,
        }
    }
    false
}
