//! Reads the input files that the command line names.

use std::path::{Path, PathBuf};

use pmir::{Error, ErrorKind, InputKind, Module, Result, Sources};

use crate::session::Session;

/// The input files, by their consumer.
pub struct Inputs {
    pub pmir_files: Vec<PathBuf>,
    /// C++ sources, objects and libraries.
    pub linker_inputs: Vec<PathBuf>,
}

/// Separates the pmir files from the linker's inputs, and preserves the order of each.
pub fn partition_inputs(files: &[PathBuf]) -> Inputs {
    let (pmir_files, linker_inputs) =
        files.iter().cloned().partition(|file| InputKind::from_path(file) == InputKind::Pmir);
    Inputs { pmir_files, linker_inputs }
}

/// Reads the pmir `files`, where `-` is standard input, and applies the thread limit of `-j`.
pub fn read_sources(files: &[PathBuf], session: &Session) -> Result<Sources> {
    let mut sources = Sources::default();
    for file in files {
        if let Some(help) = get_help_for_other_format(file) {
            return Err(Error::new(ErrorKind::Invalid, format!("{} is not pmir text; {help}", file.display())));
        }
        if file == Path::new("-") {
            let stdin = pmir_system::duplicate_descriptor(libc::STDIN_FILENO);
            sources.add_reader("<stdin>", stdin.map_err(|error| Error::io("read", "<stdin>".as_ref(), error))?)?;
        } else {
            sources.add_file(file)?;
        }
    }
    session.apply_thread_limit();
    Ok(sources)
}

/// Reads, parses and verifies pmir files.
pub fn load_module(files: &[PathBuf], session: &Session) -> Result<Module> {
    read_sources(files, session)?.parse()
}

/// Returns whether `file` has the extension of a C++ header.
pub fn is_header(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| ["h", "hh", "hpp", "hxx", "h++", "H"].iter().any(|known| extension == *known))
}

/// Returns a help text if the name of `file` shows that it is not pmir text.
fn get_help_for_other_format(file: &Path) -> Option<&'static str> {
    if is_header(file) {
        Some("`pmir import` turns a header into that")
    } else if file.extension().is_some_and(|extension| extension == "c") {
        Some("compile it with `cc -c -fPIC`, and pass the object")
    } else if InputKind::from_path(file) != InputKind::Pmir {
        Some("only `run` and a `build` that links take it")
    } else {
        None
    }
}
