//! Helpers that run the binary under test.

use std::ops::Deref;
use std::process::Command;

pub use pmir_test_support::{Pmir, RunCommand, ScratchDir, Tool, find_files, has_tools, repository_root};

/// Returns the binary that Cargo built for these tests.
pub fn binary() -> Pmir {
    Pmir(env!("CARGO_BIN_EXE_pmir").into())
}

/// Creates the command `pmir SUBCOMMAND`, which runs in the repository root.
pub fn pmir(subcommand: &str) -> Command {
    let mut command = binary().create_command(subcommand);
    command.current_dir(repository_root());
    command
}

/// A [`ScratchDir`] in which commands can run the binary under test.
#[derive(Default)]
pub struct Scratch(ScratchDir);

impl Deref for Scratch {
    type Target = ScratchDir;

    fn deref(&self) -> &ScratchDir {
        &self.0
    }
}

impl Scratch {
    /// Creates a command that runs `script` in this directory, with `$PMIR` as the binary under test.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.arg("-c").arg(script.replace("$PMIR", "\"$0\"")).arg(binary().0).current_dir(self.dir());
        command
    }

    /// Creates the command `pmir SUBCOMMAND`, which runs in this directory.
    pub fn pmir(&self, subcommand: &str) -> Command {
        let mut command = pmir(subcommand);
        command.current_dir(self.dir());
        command
    }
}

pub const ENGINES: [&str; 3] = ["jit", "interp", "linked"];

/// A program that prints its last argument, and returns `argc`.
pub const ECHO: &str = r#"
fn @puts(*const char) -> i32
fn @main(%argc: i32, %argv: **char) -> i32 {
  call @puts((load (index %argv, (sub %argc, 1))))
  return %argc
}
"#;

/// Generates `count` functions. A few thousand use threads, and overflow a pipe's buffer.
pub fn generate_functions(count: usize) -> String {
    (0..count).map(|n| format!("fn @f{n}(%x: i64) -> i64 {{ return (xor (mul %x, {n}), (shr %x, 3)) }}\n")).collect()
}
