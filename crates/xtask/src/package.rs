//! `cargo xtask package`: checks that both installation methods produce a `pmir` that works outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use pmir_test_support::{Pmir, Result, RunCommand, create_cargo_command, get_target_directory, repository_root};

const PROGRAM: &str = r#"
// RUN: pmir opt %s | FileCheck %s
// CHECK: class Point
// EXPECT: @main() == 0
class Point { x: i32; y: i32 }
fn @puts(*const char) -> i32
fn @main() -> i32 { call @puts("installed"); return 0 }
"#;

/// Installs the committed tree from its git URL, and then from the packages that Cargo would publish.
pub fn run_command() -> Result {
    let scratch = tempfile::tempdir()?;
    let install = |name: &str, source: &[&str]| {
        let prefix = scratch.path().join(name);
        let mut command = create_cargo_command();
        command.current_dir(scratch.path()).arg("install").args(source).arg("--root").arg(&prefix);
        command.arg("--target-dir").arg(get_target_directory()).run_checked()?;
        smoke_test_installation(&Pmir(prefix.join("bin/pmir")), scratch.path())
    };
    install("from-git", &["--locked", "--git", &format!("file://{}", repository_root().display()), "pmir-cli"])?;

    let unpublished = ["xtask", "pmir-testgen", "pmir-test-support"].map(|name| format!("--exclude={name}"));
    // The installation builds the packages, so Cargo's verification build would be redundant.
    create_cargo_command()
        .args(["package", "--workspace", "--no-verify", "--locked"])
        .args(unpublished)
        .run_checked()?;
    let (suffix, mut patches) = (format!("-{}", env!("CARGO_PKG_VERSION")), String::from("[patch.crates-io]\n"));
    for entry in fs::read_dir(get_target_directory().join("package"))? {
        let path = entry?.path();
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(name) = file_name.strip_suffix(&format!("{suffix}.crate")) else { continue };
        Command::new("tar").arg("xzf").arg(&path).current_dir(scratch.path()).run_checked()?;
        patches += &format!("{name}.path = \"{name}{suffix}\"\n");
    }
    fs::create_dir(scratch.path().join(".cargo"))?;
    fs::write(scratch.path().join(".cargo/config.toml"), patches)?;
    install("from-packages", &["--path", &format!("pmir-cli{suffix}")])?;
    println!("both installations run a program, draw a layout and run a test");
    Ok(())
}

fn smoke_test_installation(pmir: &Pmir, directory: &Path) -> Result {
    fs::write(directory.join("point.pmir"), PROGRAM)?;
    let layout = ["layout", "--format=svg"];
    for (arguments, expected) in [(&["run"][..], "installed"), (&layout, "</svg>"), (&["test"], "1 passed, 0 failed")] {
        let output = pmir
            .create_command(arguments[0])
            .args(&arguments[1..])
            .arg("point.pmir")
            .current_dir(directory)
            .read_stdout()?;
        if !output.contains(expected) {
            return Err(format!("`pmir {}` printed:\n{output}", arguments[0]).into());
        }
    }
    Ok(())
}
