//! Paths in the repository, and temporary directories.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Returns the directory that contains the workspace's `Cargo.toml`.
pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is located in crates/")
}

/// Searches `directory` recursively, and returns the sorted paths of the files that have `extension`.
pub fn find_files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            paths.extend(find_files(&path, extension));
        } else if path.extension().is_some_and(|actual| actual == extension) {
            paths.push(path);
        }
    }
    paths.sort();
    paths
}

/// A temporary directory that is deleted on drop. Its methods panic on an I/O error, which fails the test.
pub struct ScratchDir(TempDir);

impl Default for ScratchDir {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl ScratchDir {
    /// Returns the absolute path of the directory.
    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// Returns the absolute path of the file `name`, which need not exist.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    /// Writes `contents` to the file `name`, creating its parent directories, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Reads the file `name` as UTF-8.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repository_root_contains_the_workspace_manifest() {
        assert!(fs::read_to_string(repository_root().join("Cargo.toml")).unwrap().contains("[workspace]"));
    }

    #[test]
    fn find_files_recurses_filters_and_sorts() {
        let scratch = ScratchDir::default();
        let [last, _, first] = ["z.pmir", "b.txt", "a/nested.pmir"].map(|name| scratch.write(name, ""));
        assert_eq!(find_files(scratch.dir(), "pmir"), [first, last]);
    }

    #[test]
    fn scratch_directory_is_deleted_on_drop() {
        let scratch = ScratchDir::default();
        let path = scratch.write("a/b", "contents");
        assert_eq!(scratch.read("a/b"), "contents");
        drop(scratch);
        assert!(!path.exists());
    }
}
