//! `cargo xtask qemu`: runs the test files on the JIT of an AArch64 build of pmir, under emulation.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmir_test_support::{Result, RunCommand, Tool, create_cargo_command, repository_root};

const RUST_TARGET: &str = "aarch64-unknown-linux-gnu";

/// The arguments of `cargo xtask qemu`.
#[derive(clap::Args)]
pub struct Args {
    /// Test files, or directories that contain them
    #[arg(default_value = "ir-tests")]
    paths: Vec<PathBuf>,
}

fn write_wrapper_script(path: &Path, command: &str) -> Result {
    fs::write(path, format!("#!/bin/sh\nexec {command} \"$@\"\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

/// Cross-compiles pmir for AArch64 and runs `pmir test` with it. It requires Rust's standard library for that target.
pub fn run_command(args: &Args) -> Result {
    let directory = repository_root().join("target/qemu");
    let mut build = create_cargo_command();
    build.args(["build", "--target", RUST_TARGET, "--target-dir"]).arg(&directory);
    let build_result =
        build.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", Tool::Aarch64Gxx.file()).run_checked();
    build_result.map_err(|error| format!("{error}\nthis command requires `rustup target add {RUST_TARGET}`"))?;

    // The emulated pmir spawns itself and `c++`, so both names must resolve to programs that the host can execute.
    let script_directory = tempfile::tempdir()?;
    let pmir = script_directory.path().join("pmir");
    write_wrapper_script(&pmir, &format!("{} -L /usr/aarch64-linux-gnu \"$EMULATED_PMIR\"", Tool::Qemu.file()))?;
    write_wrapper_script(&script_directory.path().join("c++"), Tool::Aarch64Gxx.file())?;
    let inherited_path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(
        [script_directory.path().into()].into_iter().chain(std::env::split_paths(&inherited_path)),
    )?;
    let mut test = Command::new(&pmir);
    test.current_dir(repository_root())
        .env("PATH", path)
        .env("EMULATED_PMIR", directory.join(RUST_TARGET).join("debug/pmir"));
    test.args(["test", "--engine", "jit", "--pmir"]).arg(&pmir).args(&args.paths).run_checked()
}
