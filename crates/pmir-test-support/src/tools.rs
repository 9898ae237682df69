//! The external programs and libraries that tests require.

use std::env;
use std::process::Command;

macro_rules! tools {
    ($($tool:ident $file:literal $package:literal $purpose:literal,)*) => {
        /// An external program or library, provided by a Debian package.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Tool {
            $(#[doc = concat!("`", $file, "`")] $tool,)*
        }

        impl Tool {
            /// Every tool that some test requires.
            pub const ALL: &[Tool] = &[$(Tool::$tool,)*];

            /// Returns a program's name, or the absolute path of one of a library's headers.
            pub fn file(self) -> &'static str {
                match self { $(Tool::$tool => $file,)* }
            }

            /// Returns the name of the Debian package to install.
            pub fn package(self) -> &'static str {
                match self { $(Tool::$tool => $package,)* }
            }

            /// Describes the tests that are skipped without this tool.
            pub fn purpose(self) -> &'static str {
                match self { $(Tool::$tool => $purpose,)* }
            }
        }
    };
}

tools! {
    Gxx "g++" "g++" "linking, and comparisons with g++",
    Readelf "readelf" "binutils" "checks of ELF files",
    PkgConfig "pkg-config" "pkg-config" "the C API",
    Aarch64Gxx "aarch64-linux-gnu-g++" "g++-aarch64-linux-gnu" "linking for AArch64",
    Qemu "qemu-aarch64" "qemu-user" "running AArch64 code",
    Clang "clang++-22" "clang-22" "comparisons with Clang",
    Libclang "/usr/lib/llvm-22/include/clang-c/Index.h" "libclang-22-dev" "`pmir import`",
    Llc "llc-22" "llvm-22" "the benchmark's LLVM programs",
    FileCheck "FileCheck-22" "llvm-22-tools" "the comparison with LLVM's FileCheck",
    Lld "ld.lld-22" "lld-22" "linking with lld",
    Ninja "ninja" "ninja-build" "the Ninja project",
    Gdb "gdb" "gdb" "debugging",
    Chromium "chromium" "chromium" "the pass viewer in a browser",
    Tinyxml2 "/usr/include/tinyxml2.h" "libtinyxml2-dev" "subclassing tinyxml2",
    Box2d "/usr/include/box2d/box2d.h" "libbox2d-dev" "subclassing Box2D",
}

impl Tool {
    /// Returns whether the program is on `PATH`, or the library's header exists.
    pub fn is_installed(self) -> bool {
        let path = std::path::Path::new(self.file());
        if path.is_absolute() { path.is_file() } else { which::which(path).is_ok() }
    }

    /// Creates a command that runs the program.
    pub fn create_command(self) -> Command {
        Command::new(self.file())
    }
}

/// Returns whether the `CI` environment variable is set, in which case no test may be skipped.
pub fn is_ci() -> bool {
    env::var_os("CI").is_some_and(|value| !value.is_empty())
}

/// Returns whether all of `tools` are installed. A test skips itself with `if !has_tools(&[Tool::Gdb]) { return; }`.
///
/// # Panics
///
/// Panics if a tool is missing and [`is_ci`] is true.
pub fn has_tools(tools: &[Tool]) -> bool {
    let Some(missing) = tools.iter().find(|tool| !tool.is_installed()) else { return true };
    assert!(!is_ci(), "{} is missing, and CI may not skip tests: install {}", missing.file(), missing.package());
    eprintln!("skipped: {} is missing", missing.file());
    false
}
