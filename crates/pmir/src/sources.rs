//! The source files of a module, before parsing.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use pmir_ir::{self as ir, Diagnostic, SourceMap, Span};

use crate::{Error, ErrorKind, Module, Result};

/// The source files that are parsed together as one module.
#[derive(Clone, Debug, Default)]
pub struct Sources(Vec<(String, String)>);

impl Sources {
    /// Adds `text`, with `name` as its file name in diagnostics and debug information.
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> &mut Self {
        self.0.push((name.into(), text.into()));
        self
    }

    /// Reads and adds the file at `path`, which must be UTF-8.
    pub fn add_file(&mut self, path: impl AsRef<Path>) -> Result<&mut Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io("read", path, error))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        if size >= SourceMap::MAX_BYTES as u64 {
            return Err(create_size_error());
        }
        self.read_into(Vec::with_capacity(size as usize + 1), &path.to_string_lossy(), file)
    }

    /// Reads `reader` to its end and adds the contents, which must be UTF-8.
    pub fn add_reader(&mut self, name: &str, reader: impl Read) -> Result<&mut Self> {
        self.read_into(Vec::new(), name, reader)
    }

    fn read_into(&mut self, mut bytes: Vec<u8>, name: &str, reader: impl Read) -> Result<&mut Self> {
        let mut reader = reader.take(SourceMap::MAX_BYTES as u64);
        reader.read_to_end(&mut bytes).map_err(|error| Error::io("read", name.as_ref(), error))?;
        match String::from_utf8(bytes) {
            Ok(text) => Ok(self.add(name, text)),
            Err(error) => {
                let cause = error.utf8_error();
                Err(create_encoding_error(name, &error.as_bytes()[..cause.valid_up_to()]).with_source(cause))
            }
        }
    }

    /// Parses the files as one module, and verifies it.
    pub fn parse(self) -> Result<Module> {
        Module::from_ir(self.parse_unverified()?)
    }

    /// Parses the files without verifying the result, which [`Module::from_ir`] does.
    #[doc(hidden)]
    pub fn parse_unverified(self) -> Result<ir::Module> {
        let mut source_map = SourceMap::default();
        for (name, text) in self.0 {
            source_map.add(name, text).map_err(|_| create_size_error())?;
        }
        let (module, errors) = pmir_text::parse(source_map);
        if errors.is_empty() { Ok(module) } else { Err(Error::invalid(&module.decls.sources, &errors)) }
    }
}

fn create_size_error() -> Error {
    Error::new(ErrorKind::Invalid, format!("the text of a module must be under {} GiB", SourceMap::MAX_BYTES >> 30))
}

/// Creates an error that is located at the first byte after `valid_prefix`.
fn create_encoding_error(name: &str, valid_prefix: &[u8]) -> Error {
    let mut source_map = SourceMap::default();
    if source_map.add(name, String::from_utf8_lossy(valid_prefix).into_owned() + "\u{fffd}").is_err() {
        return create_size_error();
    }
    let end = source_map.files()[0].start + source_map.files()[0].text.len() as u32;
    let span = Span { start: end - '\u{fffd}'.len_utf8() as u32, end };
    Error::invalid(&source_map, &[Diagnostic::error(span, "this is not UTF-8 text").help("save the file as UTF-8")])
}
