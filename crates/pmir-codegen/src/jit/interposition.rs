//! Detects symbol interposition that the JIT cannot reproduce.
//!
//! In a linked program, the lookup order is the executable, its libraries, and then the runtime libraries. In the JIT
//! the runtime libraries come first, and those that are loaded are already bound. The JIT resolves the module's own
//! references in link order, so the difference is visible only if a *library* has a dynamic relocation against an
//! interposed symbol: libc has one against `malloc`, and none against `rand`. Each such relocation is an error.
//!
//! Patching the relocations would be unsound, since the process has used the old definition: a replaced `free` would
//! receive blocks from the old `malloc`.

use std::path::{Path, PathBuf};

use object::elf::STB_GNU_UNIQUE;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolFlags};
use pmir_abi::is_runtime_symbol;
use pmir_ir::{Diagnostic, Linkage, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::libraries::{C_LIBRARY, CXX_LIBRARY, RUNTIME_LIBRARIES, RuntimeLibraries};
use super::loader::{self, Library, find_global_symbol};
use crate::symbols::SymbolEntry;

/// A module's visible symbols, and the state of the process before the module's libraries are loaded.
pub struct InterpositionCheck<'a> {
    exports: FxHashMap<&'a str, &'a SymbolEntry>,
    imports: Vec<&'a str>,
    /// The subset of `library_paths` that was loaded before this module.
    preloaded_paths: Vec<PathBuf>,
    preloaded_runtime: Option<RuntimeLibraries>,
    /// The paths of the module's libraries. A library that is found by search is added after it is loaded.
    library_paths: Vec<PathBuf>,
}

/// Maps each symbol whose first definition in link order would be ignored to the library that defines it, or to `None`
/// for the module.
type Replaced<'a> = FxHashMap<&'a str, Option<&'a Path>>;

/// The dynamic symbols of a library.
#[derive(Default)]
struct LibrarySymbols {
    definitions: Vec<String>,
    /// The definitions of C++ inline functions and templates. The one-definition rule makes all copies equivalent, so
    /// they interpose on nothing.
    vague_definitions: Vec<String>,
    references: Vec<Reference>,
}

/// The symbol of a dynamic relocation.
struct Reference {
    name: String,
    /// Whether the symbol is undefined and not weak, so that another object must define it.
    is_required: bool,
}

impl<'a> InterpositionCheck<'a> {
    /// `libraries` are named as for `dlopen`, and must not have been loaded for this module yet.
    pub fn new(exports: FxHashMap<&'a str, &'a SymbolEntry>, imports: Vec<&'a str>, libraries: &[PathBuf]) -> Self {
        let (mut preloaded_paths, mut library_paths) = (Vec::new(), Vec::new());
        for name in libraries {
            if let Some(library) = Library::find_loaded(name) {
                preloaded_paths.push(library.get_path());
                library_paths.push(library.get_path());
            } else if name.as_os_str().as_encoded_bytes().contains(&b'/') {
                library_paths.push(name.clone());
            }
        }
        let preloaded_runtime = (!libraries.is_empty()).then(RuntimeLibraries::find_loaded);
        Self { exports, imports, preloaded_paths, preloaded_runtime, library_paths }
    }

    /// Checks the libraries that were named by path. An error here prevents their initialisers from running.
    pub fn check_before_loading(&self) -> Result<(), Diagnostic> {
        if self.library_paths.is_empty() { Ok(()) } else { self.check_libraries() }
    }

    /// Checks again with the libraries that the loader has added, once the module's imports are resolved.
    pub fn check_after_loading(&mut self, libraries: Option<&Library>) -> Result<(), Diagnostic> {
        if let Some(libraries) = libraries {
            let (known_count, synthetic_path) = (self.library_paths.len(), libraries.get_path());
            // The loader lists objects in load order, and its lock prevents other threads from adding any.
            let loaded = loader::list_loaded_paths().into_iter();
            for path in loaded.skip_while(|path| path.as_os_str() != synthetic_path.as_os_str()).skip(1) {
                if !self.library_paths.contains(&path) {
                    self.library_paths.push(path);
                }
            }
            if known_count > 0 && self.library_paths.len() == known_count {
                return Ok(());
            }
        }
        self.check_libraries()
    }

    fn check_libraries(&self) -> Result<(), Diagnostic> {
        let is_in_runtime = |name: &str| {
            is_runtime_symbol(name)
                && self.preloaded_runtime.as_ref().is_some_and(|runtime| runtime.provides_symbol(name))
        };
        let mut replaced = Replaced::default();
        for (&name, entry) in &self.exports {
            let may_be_used = is_runtime_symbol(name) || !self.library_paths.is_empty();
            if entry.linkage == Some(Linkage::External)
                && may_be_used
                && (find_global_symbol(name).is_some() || is_in_runtime(name))
            {
                replaced.insert(name, None);
            }
        }
        let user_paths = self.library_paths.iter().filter(|path| !is_runtime_library(path));
        let libraries: Vec<_> = user_paths.map(|path| (path, LibrarySymbols::read(path))).collect();
        for (path, symbols) in &libraries {
            for name in symbols.definitions.iter().filter(|name| is_in_runtime(name)) {
                replaced.entry(name).or_insert(Some(path));
            }
        }
        for (path, symbols) in &libraries {
            self.check_references(path, symbols, &replaced)?;
        }
        if replaced.is_empty() {
            return Ok(());
        }
        let references = libraries.iter().flat_map(|(_, symbols)| &symbols.references);
        let used_names = references.map(|reference| &*reference.name).chain(self.imports.iter().copied());
        self.check_runtime_libraries(used_names.map(String::from).collect(), &replaced)
    }

    /// Checks the references of those runtime libraries whose code a program that uses `used_names` may run.
    fn check_runtime_libraries(
        &self,
        mut used_names: FxHashSet<String>,
        replaced: &Replaced<'_>,
    ) -> Result<(), Diagnostic> {
        for name in RUNTIME_LIBRARIES.into_iter().rev() {
            let named_path = self.library_paths.iter().find(|path| path.ends_with(name)).cloned();
            let Some(path) = named_path.or_else(|| Some(Library::find_loaded(name.as_ref())?.get_path())) else {
                continue;
            };
            let mut symbols = LibrarySymbols::read(&path);
            let definitions = symbols.definitions.iter().chain(&symbols.vague_definitions);
            let used_definitions: Vec<_> = definitions.filter(|name| used_names.contains(*name)).collect();
            if used_definitions.is_empty() && name != C_LIBRARY {
                continue;
            }
            if name == CXX_LIBRARY && used_definitions.iter().all(|name| is_language_support(name)) {
                symbols.references.retain(|reference| is_used_by_language_support(&reference.name));
            }
            self.check_references(&path, &symbols, replaced)?;
            used_names.extend(symbols.references.into_iter().map(|reference| reference.name));
        }
        Ok(())
    }

    fn check_references(
        &self,
        path: &Path,
        symbols: &LibrarySymbols,
        replaced: &Replaced<'_>,
    ) -> Result<(), Diagnostic> {
        let library = get_file_name(path);
        let is_preloaded = !is_runtime_library(path) && self.preloaded_paths.iter().any(|loaded| loaded == path);
        for Reference { name, is_required } in &symbols.references {
            let export = self.exports.get(name.as_str());
            let message = match (replaced.get(name.as_str()), export) {
                (Some(None), _) => format!("the JIT cannot replace `{name}`, which {library} uses"),
                (Some(Some(definer)), _) => {
                    let definer = get_file_name(definer);
                    format!("the JIT cannot replace `{name}`, which {library} uses, with the definition in {definer}")
                }
                (None, Some(entry)) if entry.thread_local => {
                    format!("the JIT cannot share the thread-local `{name}` with {library}")
                }
                (None, Some(_)) if is_preloaded && *is_required && find_global_symbol(name).is_none() => {
                    format!("{library} is loaded already, and uses another module's `{name}`")
                }
                _ => continue,
            };
            return Err(Diagnostic::error(export.map_or(Span::NONE, |entry| entry.span), message));
        }
        Ok(())
    }
}

impl LibrarySymbols {
    /// Reads the library at `path`. The result is empty for an unreadable or invalid file, which the loader reports.
    fn read(path: &Path) -> Self {
        let mut symbols = Self::default();
        let bytes = std::fs::read(path).unwrap_or_default();
        let Ok(file) = object::File::parse(&*bytes) else { return symbols };
        let Some(table) = file.dynamic_symbol_table() else { return symbols };
        for symbol in table.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined()) {
            let Ok(name) = symbol.name() else { continue };
            let is_unique =
                matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_bind() == STB_GNU_UNIQUE);
            if name.starts_with("_Z") && (symbol.is_weak() || is_unique) {
                symbols.vague_definitions.push(name.into());
            } else {
                symbols.definitions.push(name.into());
            }
        }
        for (_, relocation) in file.dynamic_relocations().into_iter().flatten() {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && let Ok(symbol) = table.symbol_by_index(index)
                && let Ok(name) = symbol.name()
            {
                let is_required = symbol.is_undefined() && !symbol.is_weak();
                symbols.references.push(Reference { name: name.into(), is_required });
            }
        }
        symbols
    }
}

/// Whether `name` is in the part of libstdc++ that implements `new`, RTTI and exceptions, also known as libsupc++.
fn is_language_support(name: &str) -> bool {
    let prefixes = ["__", "_ZTI", "_ZTS", "_ZTVN10__cxxabiv1", "_ZSt9terminatev", "_ZSt7nothrow"];
    pmir_abi::is_global_allocation_operator(name) || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether libsupc++ may use `name` in a program without undefined behaviour.
fn is_used_by_language_support(name: &str) -> bool {
    const C_SYMBOLS: &str = "abort aligned_alloc fputc fputs free fwrite getenv malloc memcmp memcpy memmove memset \
        pthread_mutex_lock pthread_mutex_unlock realloc secure_getenv sprintf stderr strchr strcmp strlen strncmp \
        strtoul syscall";
    name.starts_with('_') || C_SYMBOLS.split(' ').any(|symbol| symbol == name)
}

fn get_file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn is_runtime_library(path: &Path) -> bool {
    let name = get_file_name(path);
    RUNTIME_LIBRARIES.contains(&&*name) || name.starts_with("ld-linux")
}
