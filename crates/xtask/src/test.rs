//! `cargo xtask test`: runs every test, and installs or reports the external tools that are missing.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use pmir_test_support::{Result, RunCommand, Tool, create_cargo_command, is_ci};

/// The arguments of `cargo xtask test`.
#[derive(clap::Args)]
pub struct Args {
    /// Arguments for `cargo test`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    cargo_args: Vec<String>,
}

fn find_missing_tools() -> Vec<Tool> {
    Tool::ALL.iter().copied().filter(|tool| !tool.is_installed()).collect()
}

fn install_packages(tools: &[Tool]) -> Result {
    let create_apt_command = || {
        let mut command = Command::new("apt-get");
        command.env("DEBIAN_FRONTEND", "noninteractive").arg("-qq");
        command
    };
    // One unreachable package source fails the update even if Debian's lists were fetched, so attempt the installation.
    if let Err(error) = create_apt_command().arg("update").run_checked() {
        eprintln!("warning: {error}");
    }
    create_apt_command()
        .args(["install", "-y", "--no-install-recommends"])
        .args(tools.iter().map(|tool| tool.package()))
        .run_checked()
}

/// Runs the tests, and then lists those that were skipped because a tool is missing.
pub fn run_command(args: &Args) -> Result {
    let is_root = std::fs::metadata("/proc/self")?.uid() == 0;
    let tools_to_install = find_missing_tools();
    if is_root
        && !tools_to_install.is_empty()
        && let Err(error) = install_packages(&tools_to_install)
    {
        eprintln!("warning: {error}");
    }
    let missing = find_missing_tools();
    let packages: Vec<_> = missing.iter().map(|tool| tool.package()).collect();
    let install_command = format!("sudo apt-get install {}", packages.join(" "));
    if is_ci() && !missing.is_empty() {
        return Err(format!("CI may not skip tests: {install_command}").into());
    }
    let result =
        create_cargo_command().args(["test", "--workspace", "--no-fail-fast"]).args(&args.cargo_args).run_checked();
    if !missing.is_empty() {
        eprintln!("\nSkipped the tests of:");
        for tool in &missing {
            eprintln!("  {} (no {})", tool.purpose(), tool.file());
        }
        eprintln!("To run them too:\n  {install_command}");
    }
    result
}
