//! Compiles, links and runs generated sources.

use std::fs;
use std::path::{Path, PathBuf};

use pmir_test_support::{Compiler, Pmir, Result, RunCommand, ToolchainTarget};

/// A directory that caches the C++ compilers' objects between runs, because compiling them dominates the run time.
pub struct BuildDirectory {
    path: PathBuf,
    target: ToolchainTarget,
}

impl BuildDirectory {
    /// Opens the directory `parent/TRIPLE/name`, creating it if necessary.
    pub fn open(parent: &Path, target: ToolchainTarget, name: &str) -> Result<Self> {
        let path = parent.join(target.triple()).join(name);
        fs::create_dir_all(&path)?;
        Ok(Self { path, target })
    }

    /// Compiles the C++ source `text`, unless its object is cached. Access control is disabled, as pmir has none.
    pub fn compile_cpp(&self, compiler: Compiler, name: &str, text: &str) -> Result<PathBuf> {
        let [source, object] =
            ["cpp", "o"].map(|extension| self.path.join(format!("{name}.{}.{extension}", compiler.name())));
        if fs::read_to_string(&source).is_ok_and(|cached_text| cached_text == text) && object.exists() {
            return Ok(object);
        }
        // An interrupted run must not leave a stale object next to the new source.
        fs::remove_file(&object).ok();
        fs::write(&source, text)?;
        let temporary_object = object.with_extension("tmp");
        let flags = ["-c", "-w", "-fchar8_t", "-fno-access-control", "-o"];
        compiler.create_command(self.target).args(flags).args([&temporary_object, &source]).read_stdout()?;
        fs::rename(temporary_object, &object)?;
        Ok(object)
    }

    /// Writes `text` to the file `name`, and returns its path.
    pub fn write_file(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// Compiles `sources` as one pmir module, and returns the path of `NAME.o`.
    pub fn compile_pmir(&self, pmir: &Pmir, name: &str, sources: &[&Path], flags: &[&str]) -> Result<PathBuf> {
        let object = self.path.join(format!("{name}.o"));
        let mut command = pmir.create_command("build");
        command.args(flags).args(["-c", "--target", self.target.triple(), "-o"]).arg(&object).args(sources);
        command.read_stdout()?;
        Ok(object)
    }

    /// Links `objects`, runs the executable and returns its standard output.
    pub fn link_and_run(&self, objects: &[&Path], flags: &[&str]) -> Result<String> {
        let executable = self.path.join("a.out");
        self.target.create_gxx_command().args(flags).arg("-o").arg(&executable).args(objects).read_stdout()?;
        let output = self.target.create_run_command(&executable).read_stdout();
        fs::remove_file(executable)?;
        output
    }
}
