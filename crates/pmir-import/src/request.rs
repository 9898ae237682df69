//! What to import, and how Clang and the companion file are told of it.

use std::path::{Component, Path, PathBuf};

use pmir_abi::Target;

use crate::Error;

/// What to import.
#[derive(Clone, Debug)]
pub struct Request {
    /// Each is a file, or else a name to look up as `#include <…>` does.
    pub headers: Vec<PathBuf>,
    /// The target whose layouts and system headers are used.
    pub target: Target,
    /// Further files and directories whose declarations are imported, if the headers include them.
    pub also_from: Vec<PathBuf>,
    /// Arguments for Clang, such as `-I`, `-D` and `-std=`.
    pub clang_args: Vec<String>,
}

impl Request {
    /// Imports `headers` as C++17.
    pub fn new(headers: impl IntoIterator<Item = impl Into<PathBuf>>, target: Target) -> Self {
        let headers = headers.into_iter().map(Into::into).collect();
        Self { headers, target, also_from: Vec::new(), clang_args: Vec::new() }
    }

    pub(crate) fn arguments(&self) -> Vec<String> {
        let before = ["-x", "c++", "-std=gnu++17", "-target", self.target.name()];
        // Many questions are errors, which must neither end the parse nor be slow.
        let after = ["-w", "-ferror-limit=0", "-Wno-fatal-errors", "-fno-spell-checking"];
        before.into_iter().chain(self.clang_args.iter().map(String::as_str)).chain(after).map(str::to_owned).collect()
    }

    /// The text to parse: it refuses arguments that change the ABI, and includes the headers.
    pub(crate) fn source(&self) -> Result<String, Error> {
        let (name, machine) = (self.target.name(), self.target.triple().architecture);
        Ok(format!(
            "#if __cplusplus < 201103L\n#error importing needs C++11 or later\n#endif\n\
             #if !__{machine}__ || !__linux__ || __SIZEOF_LONG__ != 8 || __SIZEOF_WCHAR_T__ != 4\n\
             #error the arguments for Clang select another ABI than that of {name}\n#endif\n{}",
            self.includes(None)?
        ))
    }

    /// An `#include` for each header. A relative path becomes one from the directory `from`, or else an absolute one.
    fn includes(&self, from: Option<&Path>) -> Result<String, Error> {
        let include = |header: &PathBuf| {
            let is_file = header.is_file();
            let path = match from {
                _ if !is_file || header.is_absolute() => header.clone(),
                Some(from) => relative(&header.canonicalize()?, &from.canonicalize()?),
                None => std::path::absolute(header)?,
            };
            let (open, close) = if is_file { ('"', '"') } else { ('<', '>') };
            match path.to_str().filter(|text| !text.contains([close, '\n', '\r'])) {
                Some(text) => Ok(format!("#include {open}{text}{close}\n")),
                None => Err(Error::HeaderName(header.clone())),
            }
        };
        self.headers.iter().map(include).collect()
    }

    /// The start of a companion file in `directory`: the macros that were defined for Clang, and the headers.
    pub fn preamble(&self, directory: &Path) -> Result<String, Error> {
        let mut text = String::new();
        let mut arguments = self.clang_args.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            let Some((flag @ ("-D" | "-U"), joined)) = argument.split_at_checked(2) else { continue };
            let definition = if joined.is_empty() { arguments.next().unwrap_or_default() } else { joined };
            let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
            text += &format!("#undef {}\n", name.split('(').next().unwrap_or(name));
            if flag == "-D" {
                text += &format!("#define {name} {}\n", value.lines().next().unwrap_or_default());
            }
        }
        Ok(text + &self.includes(Some(directory))?)
    }
}

/// The way from the directory `from` to `to`; both are canonical.
fn relative(to: &Path, from: &Path) -> PathBuf {
    let shared = to.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect()
}
