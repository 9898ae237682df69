//! Classifies input files by their names.

use std::path::Path;

/// The kind of an input file, as its name indicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKind {
    /// pmir text, which is any file that is not of another kind.
    Pmir,
    /// A C++ source: `.cpp`, `.cc`, `.cxx`, `.c++` or `.C`.
    Cxx,
    /// An object, archive or shared library: `.o`, `.a`, `.so` or `.so.N`.
    Binary,
}

impl InputKind {
    /// Classifies `path` by its name, without opening it.
    pub fn from_path(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_shared =
            name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.').ends_with(".so");
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("cpp" | "cc" | "cxx" | "c++" | "C") => Self::Cxx,
            Some("o" | "a") => Self::Binary,
            _ if is_shared => Self::Binary,
            _ => Self::Pmir,
        }
    }
}
