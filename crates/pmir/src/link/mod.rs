//! Links a module's object with C++ code and libraries, through the target's C++ driver.

mod companion;
mod input_kind;
mod symbols;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use pmir_system::{FileIdentity, TemporaryDirectory, is_same_file, run_command};

pub use self::companion::Companion;
pub use self::input_kind::InputKind;
use self::symbols::ElfSymbols;
use crate::{Error, ErrorKind, Result, Target};

/// The default flags for C++ sources.
const CXX_FLAGS: [&str; 2] = ["-std=gnu++17", "-fPIC"];

/// The kind of file that a link produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Artifact {
    /// A position-independent executable.
    Executable,
    /// A shared library.
    Shared,
}

/// A C++ driver, and the inputs, libraries and flags to link a module's object with. Start from [`Linker::new`].
#[derive(Clone, Debug)]
pub struct Linker {
    /// The C++ driver that compiles and links.
    pub driver: PathBuf,
    /// C++ sources, objects, archives and shared libraries, in order.
    pub inputs: Vec<PathBuf>,
    /// Library names, each of which is passed with `-l`.
    pub libraries: Vec<String>,
    /// Library search directories, each of which is passed with `-L`.
    pub library_dirs: Vec<PathBuf>,
    /// Additional flags for the driver. They follow the defaults for C++ sources, `-std=gnu++17 -fPIC`.
    pub flags: Vec<OsString>,
}

/// Returns the command prefix that runs an executable for `target` on this host. It is empty for the host target, and
/// otherwise runs qemu with Debian's cross libraries.
pub fn emulator(target: Target) -> Vec<String> {
    if target == Target::host() {
        return Vec::new();
    }
    let (architecture, _) = target.name().split_once('-').expect("a target name is a triple");
    vec![format!("qemu-{architecture}"), "-L".into(), format!("/usr/{target}")]
}

/// Reruns the failed `link` with its output captured, and returns the symbols of `object` that it reports as undefined.
fn find_undefined_symbols(mut link: Command, object: &[u8], directory: &TemporaryDirectory) -> Result<Vec<String>> {
    let log_path = directory.path().join("stderr.txt");
    let log = fs::File::create(&log_path).map_err(|error| Error::io("write", &log_path, error))?;
    // The first run has already reported a driver that cannot be started.
    let _ = run_command(link.arg("-Wl,--no-demangle").env("LC_ALL", "C").stdout(Stdio::null()).stderr(log));
    let log_text = String::from_utf8_lossy_owned(read_file(&log_path)?);
    // GNU ld and gold print the first message; lld and mold print the second.
    let prefixes = ["undefined reference to ", "undefined symbol: "];
    let reported = log_text.lines().filter_map(|line| prefixes.iter().find_map(|prefix| line.split_once(prefix)));
    let reported: BTreeSet<String> = reported.map(|(_, name)| name.trim_matches(['`', '\'']).into()).collect();
    Ok(ElfSymbols::parse(object)?.undefined.intersection(&reported).cloned().collect())
}

fn create_temporary_directory() -> Result<TemporaryDirectory> {
    TemporaryDirectory::new().map_err(|error| Error::io("make a directory in", &std::env::temp_dir(), error))
}

fn write_file(directory: &TemporaryDirectory, name: &str, contents: &[u8]) -> Result<PathBuf> {
    let path = directory.path().join(name);
    fs::write(&path, contents).map_err(|error| Error::io("write", &path, error))?;
    Ok(path)
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| Error::io("read", path, error))
}

/// Spells the path `input` so that the driver does not parse it as a flag or a response file.
fn to_argument(input: &Path) -> PathBuf {
    let looks_like_a_flag = matches!(input.as_os_str().as_encoded_bytes(), [b'-' | b'@', ..]);
    if looks_like_a_flag { Path::new(".").join(input) } else { input.into() }
}

/// Fails if `output` is a prerequisite in the Makefile rules at `rules_path`, each of which is a phony target too.
fn check_prerequisites(rules_path: &Path, output: &Path) -> Result {
    // A driver that wrote no rules has failed, or is a wrapper that ignores the flag.
    let rules = String::from_utf8_lossy_owned(fs::read(rules_path).unwrap_or_default());
    for target in rules.lines().filter_map(|line| line.strip_suffix(':')) {
        // Compilers and lld escape the path, and GNU ld does not.
        let unescaped = target.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$");
        if is_same_file(output, target.as_ref()) || is_same_file(output, unescaped.as_ref()) {
            let message = format!("the output {} is also an input: {target}", output.display());
            return Err(Error::new(ErrorKind::Invalid, message));
        }
    }
    Ok(())
}

fn is_elf_file(path: &Path) -> bool {
    let mut magic = [0; 4];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}

/// The inputs of a link, in link order.
struct InputOrder<'a> {
    before_module: Vec<&'a PathBuf>,
    after_module: Vec<&'a PathBuf>,
}

impl Linker {
    /// Creates a linker for `target` that adds only the C and C++ runtime libraries.
    pub fn new(target: Target) -> Self {
        Self {
            driver: Self::default_driver(target).into(),
            inputs: Vec::new(),
            libraries: Vec::new(),
            library_dirs: Vec::new(),
            flags: Vec::new(),
        }
    }

    /// Returns the default C++ driver for `target`: `c++` for the host, and otherwise the cross `g++`.
    pub fn default_driver(target: Target) -> String {
        if target == Target::host() { "c++".into() } else { format!("{target}-g++") }
    }

    /// Adds an rpath for each library directory, and for the directory of each binary input.
    pub fn with_run_paths(mut self) -> Self {
        let binaries = self.inputs.iter().filter(|input| InputKind::from_path(input) == InputKind::Binary);
        let directories =
            self.library_dirs.iter().map(PathBuf::as_path).chain(binaries.filter_map(|file| file.parent()));
        for directory in directories.filter_map(|directory| Path::new(".").join(directory).canonicalize().ok()) {
            self.flags.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), directory.into()]);
        }
        self
    }

    /// Links `object` with the inputs, and returns the contents of the linked file. The driver's messages go to standard error.
    pub fn link(&self, object: &[u8], artifact: Artifact) -> Result<Vec<u8>> {
        let directory = create_temporary_directory()?;
        let output = directory.path().join("output");
        let mut command = self.create_command(&directory);
        command.arg(if artifact == Artifact::Shared { "-shared" } else { "-pie" });
        let object_path = write_file(&directory, "module.o", object)?;
        if let Err(mut error) = self.run_driver(&mut command, Some(&object_path), object, &directory, &output) {
            if error.kind() == ErrorKind::Link {
                error.undefined_symbols = find_undefined_symbols(command, object, &directory)?;
            }
            return Err(error);
        }
        read_file(&output)
    }

    /// As [`Linker::link`], for bytes that the caller will write to `output`. It fails if the driver reads that file: as
    /// a header, a library, a linker script or any other input.
    pub fn link_to_replace(&self, object: &[u8], artifact: Artifact, output: &Path) -> Result<Vec<u8>> {
        if FileIdentity::from_path(output).is_none() {
            return self.link(object, artifact);
        }
        if is_same_file(output, &self.driver) {
            return Err(Error::new(ErrorKind::Invalid, format!("the output {} is the C++ driver", output.display())));
        }
        let directory = create_temporary_directory()?;
        let rules_path = directory.path().join("dependencies.d");
        // An ELF file cannot be a header, so an ordinary rebuild does not preprocess twice.
        if !is_elf_file(output) {
            for source in self.inputs.iter().filter(|input| InputKind::from_path(input) == InputKind::Cxx) {
                let mut command = self.create_command(&directory);
                command.args(CXX_FLAGS).args(&self.flags).args(["-M", "-MP", "-MF"]).arg(&rules_path);
                // The link reports any error in the source.
                let _ = run_command(command.arg(to_argument(source)).stdout(Stdio::null()).stderr(Stdio::null()));
                check_prerequisites(&rules_path, output)?;
            }
        }
        let mut linker = self.clone();
        let flag = OsString::from_iter(["--dependency-file=".as_ref(), rules_path.as_os_str()]);
        // The linker keeps the last such flag, so one from the user still takes effect.
        linker.flags.splice(..0, ["-Xlinker".into(), flag]);
        let linked = linker.link(object, artifact)?;
        check_prerequisites(&rules_path, output)?;
        Ok(linked)
    }

    /// Creates the driver command. Its temporary files go in `directory`, so they are removed even if it is killed.
    fn create_command(&self, directory: &TemporaryDirectory) -> Command {
        let mut command = Command::new(&self.driver);
        command.env("TMPDIR", directory.path()).stdin(Stdio::null());
        command
    }

    /// Splits the inputs at the module's position. C++ constructs a header's variables before the globals of the file
    /// that includes it, so the companion files of imports precede the module.
    fn partition_inputs(&self) -> InputOrder<'_> {
        let (before_module, after_module) = self.inputs.iter().partition(|input| {
            InputKind::from_path(input) == InputKind::Cxx
                && fs::read(input).is_ok_and(|text| pmir_import::Companion::wrote(&text))
        });
        InputOrder { before_module, after_module }
    }

    /// Adds the flags, inputs and libraries to `command`, and runs it. `module_path` takes the module's position in the
    /// link order, and the undefined symbols of `object` select the inline functions that companion files emit.
    fn run_driver(
        &self,
        command: &mut Command,
        module_path: Option<&PathBuf>,
        object: &[u8],
        directory: &TemporaryDirectory,
        output: &Path,
    ) -> Result {
        if self.inputs.iter().any(|input| InputKind::from_path(input) == InputKind::Cxx) {
            // The companion of an import emits only those inline functions that this header selects.
            let selection = pmir_import::selection(ElfSymbols::parse(object)?.undefined.iter().map(String::as_str));
            command.args(CXX_FLAGS).arg("-include").arg(write_file(directory, "used.h", selection.as_bytes())?);
        }
        command.args(&self.flags).arg("-o").arg(output);
        let InputOrder { before_module, after_module } = self.partition_inputs();
        for input in before_module.into_iter().chain(module_path).chain(after_module) {
            fs::metadata(input).map_err(|error| Error::io("read", input, error))?;
            command.arg(to_argument(input));
        }
        for directory in &self.library_dirs {
            command.arg("-L").arg(directory);
        }
        command.args(self.libraries.iter().map(|library| format!("-l{library}")));
        let driver = self.driver.display();
        match run_command(command.stdout(io::stderr())) {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(Error::new(ErrorKind::Link, format!("`{driver}` failed ({status})"))),
            Err(error) => {
                let message = format!("cannot run `{driver}`: {error}; install it, or name a C++ driver with --linker");
                Err(Error::new(ErrorKind::Link, message).with_source(error))
            }
        }
    }
}
