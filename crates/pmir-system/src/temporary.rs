//! Creates and removes private temporary directories.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::lock_registry;

/// Another thread may create a file in a directory while it is being removed.
const MAX_REMOVAL_ATTEMPTS: usize = 10;

/// A directory under `TMPDIR` that only its owner can access. It is removed, with its contents, on drop.
pub struct TemporaryDirectory {
    path: PathBuf,
}

impl TemporaryDirectory {
    /// Creates an empty directory.
    pub fn new() -> io::Result<Self> {
        let mut registry = lock_registry();
        let path =
            tempfile::Builder::new().prefix("pmir-").permissions(Permissions::from_mode(0o700)).tempdir()?.keep();
        registry.directories.push(path.clone());
        Ok(Self { path })
    }

    /// The absolute path of the directory.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        remove_directory(&self.path);
        lock_registry().directories.retain(|directory| *directory != self.path);
    }
}

pub(crate) fn remove_directory(path: &Path) {
    for _ in 0..MAX_REMOVAL_ATTEMPTS {
        if !fs::remove_dir_all(path).is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_directory_is_private_and_removed_on_drop() {
        let directory = TemporaryDirectory::new().unwrap();
        let path = directory.path().to_owned();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o700);
        fs::write(path.join("file"), "").unwrap();
        drop(directory);
        assert!(!path.exists());
    }
}
