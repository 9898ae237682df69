//! Checks that `pmir.h` matches the sources, and that a C program builds against the installed library and runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmir_test_support::{Result, RunCommand, Tool, create_cargo_command, has_tools};

fn get_crate_directory() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Asks Cargo for the path of the shared library, which it does not pass to a test. After `cargo test --workspace`,
/// this command finds everything up to date.
fn find_shared_library() -> Result<PathBuf> {
    let arguments = ["test", "--workspace", "--test", "c_api", "--no-run", "--message-format=json"];
    for line in create_cargo_command().args(arguments).read_stdout()?.lines() {
        let message: serde_json::Value = serde_json::from_str(line)?;
        let mut files = message["filenames"].as_array().into_iter().flatten().filter_map(|file| file.as_str());
        if let Some(library) = files.find(|file| file.ends_with("/libpmir_capi.so")) {
            return Ok(library.into());
        }
    }
    Err("Cargo did not build libpmir_capi.so".into())
}

#[test]
fn header_matches_sources() -> Result {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(get_crate_directory().join("header")).args(["run", "--quiet", "--locked", "--target-dir"]);
    let generated = cargo.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("header")).read_stdout()?;
    let header = get_crate_directory().join("include/pmir.h");
    if std::env::var_os("BLESS").is_some() {
        fs::write(&header, &generated)?;
    }
    assert!(fs::read_to_string(header)? == generated, "pmir.h is stale: run this test with BLESS=1");
    Ok(())
}

#[test]
fn c_program_builds_and_runs() -> Result {
    if !has_tools(&[Tool::Gxx, Tool::PkgConfig]) {
        return Ok(());
    }
    let scratch = tempfile::tempdir()?;
    let prefix = scratch.path();
    fs::create_dir_all(prefix.join("lib/pkgconfig"))?;
    fs::copy(get_crate_directory().join("pmir.pc"), prefix.join("lib/pkgconfig/pmir.pc"))?;
    std::os::unix::fs::symlink(get_crate_directory().join("include"), prefix.join("include"))?;
    let library = find_shared_library()?;
    std::os::unix::fs::symlink(library, prefix.join("lib/libpmir_capi.so"))?;

    let pkg_config = |flags: &[&str]| {
        Tool::PkgConfig
            .create_command()
            .env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))
            .args(flags)
            .arg("pmir")
            .read_stdout()
    };
    assert_eq!(pkg_config(&["--modversion"])?.trim(), env!("CARGO_PKG_VERSION"));
    let flags = pkg_config(&["--cflags", "--libs"])?;
    let create_command_in_prefix = |program: &Path| {
        let mut command = Command::new(program);
        command.current_dir(prefix).env("LD_LIBRARY_PATH", prefix.join("lib"));
        command
    };
    let mut compile = create_command_in_prefix("gcc".as_ref());
    compile
        .args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-o", "embed"])
        .arg(get_crate_directory().join("examples/embed.c"));
    compile.args(flags.split_whitespace()).read_stdout()?;
    let output = create_command_in_prefix(&prefix.join("embed")).arg("shapes.o").read_stdout()?;
    assert_eq!(output, include_str!("../examples/embed.out"));

    // The object must link, and the header must also be valid C++.
    let cxx_source = "#include <pmir.h>
                extern \"C\" int64_t area(int64_t);
                extern \"C\" int64_t product(int64_t a, int64_t b) { return a * b; }
                int main() { return area(6) != 36; }";
    fs::write(prefix.join("user.cpp"), cxx_source)?;
    create_command_in_prefix("g++".as_ref()).args(["user.cpp", "shapes.o", "-Iinclude", "-o", "user"]).read_stdout()?;
    Command::new(prefix.join("user")).run_checked()
}
