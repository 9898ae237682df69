//! One parse, as a dialogue.
//!
//! libclang cannot be asked to instantiate a template or to evaluate a type trait, and what to ask is known only once
//! the headers are parsed. Its indexer, though, calls back while it parses. So the main file includes the headers,
//! then alternates marker declarations with `#include`s of files that do not exist yet. At each marker the caller looks
//! at the live syntax tree and writes the next file. However many rounds that takes, the headers are parsed once.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Write;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use clang_sys::*;

use super::library::{self, call, take_string};
use super::{Cursor, File, Kind};
use crate::{ClangError, Error};

const MARKER: &CStr = c"__pmir_marker";
/// Each round instantiates what the one before it named, which a template can keep up for ever.
const ROUNDS: usize = 10;
/// How many of the headers' errors are reported.
const MOST_ERRORS: usize = 10;

/// The owner of a syntax tree.
pub struct Session {
    index: CXIndex,
    action: CXIndexAction,
    unit: Cell<CXTranslationUnit>,
}

/// An `#include`.
pub struct Inclusion<'s> {
    /// The file that has it; `None` for the headers that were asked for.
    pub from: Option<File<'s>>,
    pub file: File<'s>,
}

/// What Clang has parsed so far.
pub struct Round<'s, 'r> {
    pub unit: Cursor<'s>,
    pub inclusions: &'r [Inclusion<'s>],
    /// The classes that the last round's text defined.
    pub answers: &'r [Cursor<'s>],
}

struct Dialogue<'s, 'd> {
    directory: &'d Path,
    ask: &'d mut dyn FnMut(Round<'s, '_>) -> Option<String>,
    round: usize,
    inclusions: Vec<Inclusion<'s>>,
    /// Unlike `inclusions`, it has the files of `-include` too.
    input_files: Vec<PathBuf>,
    answers: Vec<Cursor<'s>>,
    outcome: Option<Result<Result<(), Error>, Box<dyn Any + Send>>>,
}

impl Session {
    pub fn new() -> Result<Self, Error> {
        library::load()?;
        let index = call!(clang_createIndex(0, 0));
        Ok(Self { index, action: call!(clang_IndexAction_create(index)), unit: Cell::new(null_mut()) })
    }

    /// Parses `includes`, and then whatever text `ask` gives, until it gives none. Errors in that text are not reported.
    /// Function bodies are skipped. Returns the paths of the included files.
    pub fn converse<'s>(
        &'s self,
        includes: &str,
        arguments: &[String],
        ask: &mut dyn FnMut(Round<'s, '_>) -> Option<String>,
    ) -> Result<Vec<PathBuf>, Error> {
        assert!(self.unit.get().is_null(), "a session parses once");
        let temporary = pmir_system::TemporaryDirectory::new()?;
        let directory = temporary.path();
        // The indexer skips the bodies in system headers, and what a system header includes is one too.
        std::fs::write(directory.join("headers"), format!("#pragma GCC system_header\n{includes}"))?;
        let mut main = String::from("#include \"headers\"\n");
        for round in 0..=ROUNDS {
            // The parser reads one token ahead; the spare `;` keeps it from reaching the `#include` too soon.
            _ = writeln!(main, "extern int {};;\n#include \"round{round}\"", MARKER.to_string_lossy());
        }
        let main_path = directory.join("main.cpp");
        std::fs::write(&main_path, main)?;

        let c_string = |bytes: &[u8]| CString::new(bytes).map_err(std::io::Error::from);
        let main_path = c_string(main_path.as_os_str().as_encoded_bytes())?;
        let arguments = arguments.iter().map(|text| c_string(text.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let empty_path = directory.join("empty.cpp");
        std::fs::write(&empty_path, "")?;
        self.check_arguments(&c_string(empty_path.as_os_str().as_encoded_bytes())?, &pointers, directory)?;
        let mut callbacks = IndexerCallbacks {
            abortQuery: Some(is_over),
            ppIncludedFile: Some(on_include),
            indexDeclaration: Some(on_declaration),
            ..Default::default()
        };
        let mut dialogue = Dialogue {
            directory,
            ask,
            round: 0,
            inclusions: vec![],
            input_files: vec![],
            answers: vec![],
            outcome: None,
        };
        let status = call!(clang_indexSourceFile(
            self.action,
            (&raw mut dialogue).cast(),
            &raw mut callbacks,
            size_of::<IndexerCallbacks>() as u32,
            CXIndexOptSkipParsedBodiesInSession | CXIndexOptSuppressWarnings,
            main_path.as_ptr(),
            pointers.as_ptr(),
            pointers.len() as c_int,
            null_mut(),
            0,
            self.unit.as_ptr(),
            CXTranslationUnit_None
        ));
        match dialogue.outcome {
            Some(Err(panic)) => resume_unwind(panic),
            Some(Ok(Err(error))) => Err(error),
            _ if status == CXError_Crashed => Err(Error::ClangCrashed),
            _ if status != CXError_Success => Err(Error::ClangArguments),
            Some(Ok(Ok(()))) => Ok(dialogue.input_files),
            // A question swallowed the next marker. What went unanswered is left out.
            None if dialogue.round > 0 => Ok(dialogue.input_files),
            None => {
                let mut errors = errors(self.unit.get(), directory);
                errors.retain(|error| error.place.is_some());
                Err(Error::Headers(errors))
            }
        }
    }

    /// Parses an empty file, because the indexer keeps quiet about bad arguments.
    fn check_arguments(&self, empty: &CStr, arguments: &[*const c_char], directory: &Path) -> Result<(), Error> {
        let (count, flags) = (arguments.len() as c_int, CXTranslationUnit_SkipFunctionBodies);
        let unit = call!(clang_parseTranslationUnit(
            self.index,
            empty.as_ptr(),
            arguments.as_ptr(),
            count,
            null_mut(),
            0,
            flags
        ));
        if unit.is_null() {
            return Err(Error::ClangArguments);
        }
        let errors = errors(unit, directory);
        call!(clang_disposeTranslationUnit(unit));
        if errors.is_empty() { Ok(()) } else { Err(Error::Headers(errors)) }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        call!(clang_disposeTranslationUnit(self.unit.get()));
        call!(clang_IndexAction_dispose(self.action));
        call!(clang_disposeIndex(self.index));
    }
}

impl<'s> Dialogue<'s, '_> {
    /// Has the next round written, and tells whether there is one.
    fn advance(&mut self, marker: Cursor<'s>) -> Result<bool, Error> {
        let unit = marker.parent().expect("a variable has a scope");
        if self.round == 0 {
            let mut errors = errors(call!(clang_Cursor_getTranslationUnit(marker.0)), self.directory);
            if unit.kind() != Kind::TranslationUnit {
                errors.retain(|error| error.place.is_some());
                return Err(Error::Headers(errors));
            }
            if !errors.is_empty() {
                return Err(Error::Headers(errors));
            }
        }
        let text = (self.ask)(Round { unit, inclusions: &self.inclusions, answers: &self.answers });
        let Some(text) = text.filter(|_| self.round < ROUNDS) else { return Ok(false) };
        std::fs::write(self.directory.join(format!("round{}", self.round)), text)?;
        self.answers.clear();
        self.round += 1;
        Ok(true)
    }
}

fn errors(unit: CXTranslationUnit, own_directory: &Path) -> Vec<ClangError> {
    let error = |index| {
        let diagnostic = call!(clang_getDiagnostic(unit, index));
        let error = (call!(clang_getDiagnosticSeverity(diagnostic)) >= CXDiagnostic_Error).then(|| ClangError {
            message: take_string(call!(clang_getDiagnosticSpelling(diagnostic))),
            place: File::at(call!(clang_getDiagnosticLocation(diagnostic)))
                .map(|(file, offset)| (file.name(), offset))
                .filter(|(name, _)| !Path::new(name).starts_with(own_directory)),
        });
        call!(clang_disposeDiagnostic(diagnostic));
        error
    };
    (0..call!(clang_getNumDiagnostics(unit))).filter_map(error).take(MOST_ERRORS).collect()
}

fn dialogue<'a, 's, 'd>(data: CXClientData) -> &'a mut Dialogue<'s, 'd> {
    // SAFETY: `converse` passes its dialogue, and waits while libclang makes one call back at a time.
    unsafe { &mut *data.cast() }
}

extern "C" fn is_over(data: CXClientData, _: *mut c_void) -> c_int {
    dialogue(data).outcome.is_some().into()
}

extern "C" fn on_include(data: CXClientData, info: *const CXIdxIncludedFileInfo) -> CXIdxClientFile {
    // SAFETY: libclang passes a valid record.
    let (dialogue, info) = (dialogue(data), unsafe { &*info });
    let is_own = |file: &File| Path::new(&file.name()).starts_with(dialogue.directory);
    let file = File(info.file, PhantomData);
    if info.file.is_null() || is_own(&file) {
        return null_mut();
    }
    dialogue.input_files.push(file.name().into());
    if let Some((from, _)) = File::at(call!(clang_indexLoc_getCXSourceLocation(info.hashLoc))) {
        dialogue.inclusions.push(Inclusion { from: Some(from).filter(|from| !is_own(from)), file });
    }
    null_mut()
}

extern "C" fn on_declaration(data: CXClientData, info: *const CXIdxDeclInfo) {
    // SAFETY: libclang passes a valid record, with a valid entity whose name is null or ends in a zero.
    let (cursor, name) = unsafe {
        let name = (*(*info).entityInfo).name;
        (Cursor::new((*info).cursor), (!name.is_null()).then(|| CStr::from_ptr(name)))
    };
    let dialogue = dialogue(data);
    if name == Some(MARKER) && dialogue.outcome.is_none() {
        dialogue.outcome = match catch_unwind(AssertUnwindSafe(|| dialogue.advance(cursor))) {
            Ok(Ok(true)) => None,
            ended => Some(ended.map(|result| result.map(drop))),
        };
    } else if dialogue.round > 0 && cursor.is_record() {
        dialogue.answers.push(cursor);
    }
}
