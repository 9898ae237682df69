//! Support for `--bless`, which replaces the expected results of a test with the actual ones.

use std::path::Path;
use std::{fs, io};

use crate::Outcome;

/// Returns the value of `results` if they are all equal. A result on which engines disagree is never blessed.
pub fn find_common_value<T: PartialEq>(mut results: impl Iterator<Item = T>) -> Option<T> {
    let first = results.next()?;
    if results.all(|result| result == first) { Some(first) } else { None }
}

/// Writes `contents` to `path` if they differ from its current contents, and records the file in `outcome`.
pub fn update_file(path: &Path, contents: &[u8], outcome: &mut Outcome) -> io::Result<()> {
    if fs::read(path).ok().as_deref() != Some(contents) {
        pmir_system::write_file(path, contents)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))?;
        outcome.blessed.push(path.into());
    }
    Ok(())
}
