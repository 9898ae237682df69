//! Atomic file replacement, private temporary directories and child processes.
//!
//! Each temporary directory and child process is registered while it exists, so that a process that is being terminated
//! by a signal can remove them with [`clean_up_before_exit`]. This crate installs no signal handler.

#![warn(missing_docs)]

mod files;
mod process;
mod temporary;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use files::{Destination, FileIdentity, duplicate_descriptor, is_same_file, write_file};
pub use process::{run_command, run_command_with_timeout};
pub use temporary::TemporaryDirectory;

/// The resources that must not outlive this process.
struct Registry {
    directories: Vec<PathBuf>,
    process_groups: Vec<process::ProcessGroup>,
}

/// A resource is created and registered under this lock, so cleanup never misses one.
fn lock_registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry { directories: Vec::new(), process_groups: Vec::new() });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a file replacement that is in progress, terminates the child processes, and removes the temporary
/// directories. It is not async-signal-safe.
///
/// The caller must then end the process: every later creation or release of such a resource blocks forever.
pub fn clean_up_before_exit() {
    let registry = lock_registry();
    process::terminate_groups(&registry.process_groups);
    for directory in &registry.directories {
        temporary::remove_directory(directory);
    }
    std::mem::forget(registry);
}
