//! Runs linked code from memory, so that no temporary file exists while the program runs.
#![allow(unsafe_code, reason = "the standard library has no `memfd_create`")]

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmir::{Artifact, Companion, Error, Level, Linker, Module, Options, Result, Target};
use pmir_system::TemporaryDirectory;

use crate::{output, process_state, signals};

/// The signal handlers that give a linked program the JIT's behaviour after a trap or a crash.
const SIGNAL_HANDLERS: &str = include_str!("signal_handlers.pmir");

/// A file without a directory entry.
pub struct MemoryFile(File);

impl MemoryFile {
    fn new(contents: &[u8], flags: libc::c_uint) -> Result<Self> {
        let create = || {
            // SAFETY: the name is a C string.
            let descriptor = unsafe { libc::memfd_create(c"pmir".as_ptr(), flags) };
            if descriptor == -1 {
                return Err(io::Error::last_os_error());
            }
            // SAFETY: the descriptor is new, so nothing else owns it.
            let mut file = unsafe { File::from_raw_fd(descriptor) };
            file.write_all(contents)?;
            Ok(Self(file))
        };
        create().map_err(|error| Error::io("create", "a file in memory".as_ref(), error))
    }

    /// Returns a path that is valid until `self` is dropped. It contains the process ID instead of `self`, because a
    /// debugger also opens it.
    pub fn path(&self) -> PathBuf {
        let process_directory = fs::canonicalize("/proc/self").unwrap_or_else(|_| "/proc/self".into());
        process_directory.join(format!("fd/{}", self.0.as_raw_fd()))
    }
}

/// Copies the shared library that `link` produces into a [`MemoryFile`], and removes the temporary files.
pub fn link_companion(link: impl FnOnce() -> Result<Companion>) -> Result<MemoryFile> {
    signals::with_cleanup(|| {
        let companion = link()?;
        let library = fs::read(companion.path()).map_err(|error| Error::io("read", &companion.path(), error))?;
        MemoryFile::new(&library, libc::MFD_CLOEXEC)
    })
}

/// Returns the files that the dynamic loader would load for `library`, in its search order.
pub fn list_dependencies(library: &Path) -> Result<Vec<PathBuf>> {
    let output = Command::new("ldd").arg(library).output().map_err(|error| Error::io("run", "ldd".as_ref(), error))?;
    // A line is `NAME => PATH (ADDRESS)` or `PATH (ADDRESS)`. The loader itself reports a library that is not found.
    let parse_line = |line: &str| {
        let (entry, _address) = line.trim_start().rsplit_once(" (0x")?;
        let path = entry.split_once(" => ").map_or(entry, |(_name, path)| path);
        path.contains('/').then(|| PathBuf::from(path))
    };
    Ok(output.stdout.split(|&byte| byte == b'\n').filter_map(|line| parse_line(str::from_utf8(line).ok()?)).collect())
}

/// Links an executable for [`exec_program`].
pub fn link_executable(linker: &Linker, object: &[u8], target: Target) -> Result<Vec<u8>> {
    let options = Options { target, level: Level::O0, ..Options::default() };
    let handlers = Module::parse("signal_handlers.pmir", SIGNAL_HANDLERS)?.compile(&options)?.object()?;
    signals::with_cleanup(|| {
        let directory = TemporaryDirectory::new()
            .map_err(|error| Error::io("make a directory in", &std::env::temp_dir(), error))?;
        let path = directory.path().join("signal_handlers.o");
        output::write_file(&path, handlers)?;
        // Flags precede the inputs, so the handlers are installed before any global is constructed.
        let mut linker = linker.clone();
        linker.flags.insert(0, path.into());
        linker.link(object, Artifact::Executable)
    })
}

/// Replaces this process with `executable`, so that signals and the exit status need no forwarding. It returns only on
/// failure.
pub fn exec_program(executable: &[u8], target: Target, name: &OsStr, arguments: &[OsString]) -> Result<i32> {
    let emulator = pmir::emulator(target);
    // An emulator opens the file after `exec`.
    let file = MemoryFile::new(executable, if emulator.is_empty() { libc::MFD_CLOEXEC } else { 0 })?;
    let mut command = Command::new(emulator.first().map_or_else(|| file.path(), PathBuf::from));
    match emulator.split_first() {
        Some((_, flags)) => command.args(flags).arg("-0").arg(name).arg(file.path()),
        None => command.arg0(name),
    };
    // SAFETY: the function is async-signal-safe. It runs after `Command` has reset `SIGPIPE`.
    unsafe {
        command.pre_exec(|| {
            process_state::restore_inherited_state();
            Ok(())
        })
    };
    let error = command.args(arguments).exec();
    Err(Error::io("run", command.get_program().as_ref(), error))
}
