//! Command lines for g++ and Clang on both targets. The host is assumed to be x86-64.

use std::path::Path;
use std::process::Command;

use crate::Tool;

/// A compilation target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum ToolchainTarget {
    /// x86-64 Linux
    #[value(name = "x86_64")]
    X86_64,
    /// AArch64 Linux, emulated by qemu
    Aarch64,
}

impl ToolchainTarget {
    /// Every target that pmir supports.
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    /// Returns the GNU triple, which both pmir and Clang accept for `--target`.
    pub fn triple(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-linux-gnu",
            Self::Aarch64 => "aarch64-linux-gnu",
        }
    }

    /// Returns whether this machine runs the target's code natively.
    pub fn is_host(self) -> bool {
        self.triple().starts_with(std::env::consts::ARCH)
    }

    /// Returns the tools that are required to link and run the target's executables.
    pub fn required_tools(self) -> &'static [Tool] {
        if self.is_host() { &[Tool::Gxx] } else { &[Tool::Aarch64Gxx, Tool::Qemu] }
    }

    /// Creates a command for the target's g++, which is also the linker driver.
    pub fn create_gxx_command(self) -> Command {
        match self {
            Self::X86_64 => Tool::Gxx.create_command(),
            Self::Aarch64 => Tool::Aarch64Gxx.create_command(),
        }
    }

    /// Creates a command that runs `executable`, under qemu for AArch64.
    pub fn create_run_command(self, executable: &Path) -> Command {
        if self == Self::X86_64 {
            return Command::new(executable);
        }
        let mut qemu = Tool::Qemu.create_command();
        qemu.args(["-L", "/usr/aarch64-linux-gnu"]).arg(executable);
        qemu
    }
}

/// A C++ compiler that serves as a test oracle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compiler {
    /// GCC's C++ driver.
    Gxx,
    /// The version of Clang that [`Tool::Clang`] names.
    Clang,
}

impl Compiler {
    /// Both reference compilers.
    pub const ALL: [Self; 2] = [Self::Gxx, Self::Clang];

    /// Returns the name that is used in messages and file names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gxx => "g++",
            Self::Clang => "clang",
        }
    }

    /// Creates a command that compiles C++17 for `target`.
    pub fn create_command(self, target: ToolchainTarget) -> Command {
        let mut command = match self {
            Self::Gxx => target.create_gxx_command(),
            Self::Clang => Tool::Clang.create_command(),
        };
        command.arg("-std=c++17");
        if self == Self::Clang {
            command.arg(format!("--target={}", target.triple()));
        }
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gxx_selects_the_target_by_program_and_clang_by_flag() {
        assert_eq!(Compiler::Gxx.create_command(ToolchainTarget::Aarch64).get_program(), "aarch64-linux-gnu-g++");
        let clang = Compiler::Clang.create_command(ToolchainTarget::Aarch64);
        assert!(clang.get_args().any(|argument| argument == "--target=aarch64-linux-gnu"));
    }
}
