//! The declarations at namespace scope, and which of them were asked for.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::clang::{Cursor, File, Inclusion, Kind, NodeId};
use crate::spell::Speller;

/// What one walk over the namespaces finds.
#[derive(Default)]
pub struct Scan<'s> {
    /// The declarations in the requested files, in order. An entity may have several.
    pub requested: Vec<Cursor<'s>>,
    /// The last declaration of each function and variable, which may add `inline` or an assembler name.
    latest: FxHashMap<NodeId, Cursor<'s>>,
    pub speller: Speller,
    /// The usual names of the standard library's `basic_` templates, such as `string`, with each one's instance.
    pub standard_names: Vec<(String, Cursor<'s>)>,
}

impl<'s> Scan<'s> {
    /// Walks `unit`. Every file under one of `also_from` counts as requested.
    pub fn new(unit: Cursor<'s>, inclusions: &[Inclusion<'s>], also_from: &[PathBuf]) -> Self {
        let mut scan = Self::default();
        let mut declarations = Vec::new();
        scan.walk(unit, &mut declarations);
        let paths: FxHashMap<File, PathBuf> = inclusions.iter().map(|to| (to.file, to.file.real_path())).collect();
        let files: FxHashSet<File> = declarations.iter().map(|&(_, file)| file).collect();
        let declaring = files.iter().filter_map(|file| paths.get(file)).map(PathBuf::as_path).collect();
        let mut roots = requested_roots(inclusions, &paths, &declaring);
        roots.extend(also_from.iter().map(PathBuf::as_path));
        let is_requested = |path: &Path| path.ancestors().any(|ancestor| roots.contains(ancestor));
        let requested: FxHashSet<&File> =
            paths.iter().filter(|(_, path)| is_requested(path)).map(|(file, _)| file).collect();
        scan.requested =
            declarations.into_iter().filter(|(_, file)| requested.contains(file)).map(|(cursor, _)| cursor).collect();
        scan
    }

    /// The last declaration at namespace scope of what `cursor` declares, if there is one.
    pub fn latest(&self, cursor: Cursor<'s>) -> Option<Cursor<'s>> {
        self.latest.get(&cursor.id()).copied()
    }

    fn walk(&mut self, scope: Cursor<'s>, declarations: &mut Vec<(Cursor<'s>, File<'s>)>) {
        let is_std = scope.kind() == Kind::Namespace && scope.name() == "std";
        for child in scope.children() {
            match child.kind() {
                Kind::Namespace | Kind::LinkageSpecification => {
                    self.walk(child, declarations);
                    continue;
                }
                Kind::Other | Kind::Using => continue,
                Kind::Function | Kind::Variable => {
                    self.speller.value_names.insert(child.name());
                    self.latest.insert(child.id(), child);
                }
                Kind::Method | Kind::Conversion | Kind::Constructor | Kind::Destructor => {
                    self.latest.insert(child.id(), child);
                    continue;
                }
                Kind::Typedef if is_std => self.note_standard_name(child),
                _ => {}
            }
            declarations.extend(child.file().map(|file| (child, file)));
        }
    }

    fn note_standard_name(&mut self, typedef: Cursor<'s>) {
        let Some(instance) = typedef.aliased().record() else { return };
        let name = typedef.name();
        if instance.name().strip_prefix("basic_").is_some_and(|stem| name.ends_with(stem)) && !name.starts_with('_') {
            self.standard_names.push((name, instance));
        }
    }
}

/// The given headers and their directories. A header that declares nothing stands for those that it includes.
fn requested_roots<'p, 's>(
    inclusions: &[Inclusion<'s>],
    paths: &'p FxHashMap<File<'s>, PathBuf>,
    declaring: &FxHashSet<&Path>,
) -> FxHashSet<&'p Path> {
    let mut included: FxHashMap<Option<&Path>, Vec<&Path>> = FxHashMap::default();
    for inclusion in inclusions {
        let from = inclusion.from.map(|from| paths.get(&from).map_or(Path::new(""), PathBuf::as_path));
        included.entry(from).or_default().push(&paths[&inclusion.file]);
    }
    let mut roots = FxHashSet::default();
    let mut pending = included.remove(&None).unwrap_or_default();
    while let Some(header) = pending.pop() {
        let directory = header.parent().filter(|directory| !holds_many_libraries(directory));
        roots.extend(directory.into_iter().chain([header]));
        if !declaring.contains(header) {
            let inner = included.remove(&Some(header)).unwrap_or_default();
            // A library's own umbrella header also includes standard ones, which are not what it stands for.
            let is_own = |path: &&Path| directory.is_some_and(|directory| path.starts_with(directory));
            if !inner.iter().any(is_own) {
                pending.extend(inner);
            }
        }
    }
    roots
}

/// Whether `directory` is one like `/usr/include` or `/usr/include/x86_64-linux-gnu`.
fn holds_many_libraries(directory: &Path) -> bool {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    directory.starts_with("/usr") && (name == "include" || name.ends_with("-linux-gnu"))
}
