//! Identifies files, and writes output files atomically.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::lock_registry;

/// The maximum number of symbolic links that Linux follows in one path lookup.
const MAX_SYMBOLIC_LINKS: usize = 40;

/// Identifies a regular file, through any path, hard link or descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// Returns the identity of the file at `path`, or `None` if it is not a regular file.
    pub fn from_path(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

/// Whether both paths resolve to the same existing regular file.
pub fn is_same_file(first: &Path, second: &Path) -> bool {
    FileIdentity::from_path(first).is_some_and(|identity| FileIdentity::from_path(second) == Some(identity))
}

/// Duplicates `descriptor`. Unlike the standard library's standard streams, this function reports `EBADF`.
#[allow(unsafe_code, reason = "the descriptor is given as a number")]
pub fn duplicate_descriptor(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the borrow lasts only for `fcntl`, which fails if the descriptor is not open.
    unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(File::from)
}

/// The kind of file to which an output path resolves.
#[derive(Debug, PartialEq, Eq)]
pub enum Destination {
    /// A descriptor of this process, such as that of `/dev/stdout`. Reopening it would lose its offset.
    Descriptor(RawFd),
    /// A device or a pipe.
    Special(PathBuf),
    /// A regular file, which may not exist yet, by its canonical path.
    Regular(PathBuf),
}

impl Destination {
    /// Follows the symbolic links of `path`, dangling ones included.
    pub fn resolve(path: &Path) -> io::Result<Self> {
        let mut current = std::path::absolute(path)?;
        for _ in 0..MAX_SYMBOLIC_LINKS {
            let (Some(directory), Some(name)) = (current.parent(), current.file_name()) else {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            };
            let directory = directory.canonicalize()?;
            if let Some(descriptor) = name.to_str().and_then(|name| name.parse::<u16>().ok())
                && Path::new("/proc/self/fd").canonicalize().is_ok_and(|descriptors| descriptors == directory)
            {
                return Ok(Self::Descriptor(descriptor.into()));
            }
            match fs::read_link(&current) {
                Ok(target) => current = directory.join(target),
                // A path with a final slash names a directory, so opening it reports the error.
                Err(_) if current.as_os_str().as_encoded_bytes().ends_with(b"/") => return Ok(Self::Special(current)),
                Err(_) if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) => {
                    return Ok(Self::Special(path.into()));
                }
                Err(_) => return Ok(Self::Regular(directory.join(name))),
            }
        }
        Err(io::Error::from_raw_os_error(libc::ELOOP))
    }

    /// Writes `contents`. A regular file is replaced atomically, and keeps its permissions; a new one gets `mode`,
    /// masked by the umask.
    pub fn write(&self, contents: &[u8], mode: u32) -> io::Result<()> {
        match self {
            Self::Descriptor(descriptor) => duplicate_descriptor(*descriptor)?.write_all(contents),
            Self::Special(path) => fs::write(path, contents),
            Self::Regular(path) => replace_file(path, contents, mode),
        }
    }
}

/// Writes `contents` to `path` with [`Destination::write`]. A new file is not executable.
pub fn write_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    Destination::resolve(path)?.write(contents, 0o666)
}

fn replace_file(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    // Cleanup waits for this lock, and so never leaves the temporary file behind.
    let _registry = lock_registry();
    let directory = path.parent().expect("a canonical path to a file has a parent");
    let mut builder = tempfile::Builder::new();
    let temporary = builder.prefix(".pmir").permissions(Permissions::from_mode(mode)).tempfile_in(directory)?;
    let mut file = temporary.as_file();
    if let Ok(previous) = fs::metadata(path) {
        // Only a privileged process may change the owner, so a failure is expected.
        let _ = fchown(file, Some(previous.uid()), Some(previous.gid()));
        // An executable that replaces another file gets an execute bit for each read bit of that file.
        let execute_bits = file.metadata()?.mode() & 0o111 & previous.mode() >> 2;
        file.set_permissions(Permissions::from_mode(previous.mode() & 0o777 | execute_bits))?;
    }
    file.write_all(contents)?;
    temporary.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::TemporaryDirectory;

    #[test]
    fn replacement_follows_symbolic_links_and_preserves_permissions() {
        let directory = TemporaryDirectory::new().unwrap();
        let (file, link) = (directory.path().join("file"), directory.path().join("link"));
        symlink("file", &link).unwrap();
        write_file(&link, b"old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        write_file(&link, b"new").unwrap();
        assert!(link.is_symlink() && is_same_file(&link, &file));
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o640);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
    }

    #[test]
    fn a_symbolic_link_cycle_is_an_error() {
        let directory = TemporaryDirectory::new().unwrap();
        let link = directory.path().join("link");
        symlink("link", &link).unwrap();
        assert_eq!(Destination::resolve(&link).unwrap_err().raw_os_error(), Some(libc::ELOOP));
    }
}
