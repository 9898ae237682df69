//! Checks the embedded list of the runtime libraries' symbols. `BLESS=1` adds the missing names.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use pmir_abi::is_runtime_symbol;
use pmir_test_support::ToolchainTarget;
use pmir_test_support::{RunCommand, Tool, has_tools, repository_root};

const SHARED_LIBRARIES: [&str; 4] = ["libc.so.6", "libm.so.6", "libstdc++.so", "libgcc_s.so.1"];
const STATIC_INPUTS: [&str; 7] =
    ["crt1.o", "Scrt1.o", "crti.o", "crtn.o", "crtbeginS.o", "crtendS.o", "libc_nonshared.a"];

/// Returns the global symbols that the runtime file `file_name` of `target` defines or imports, in the symbol table
/// that `table_flag` selects.
fn read_symbols(target: ToolchainTarget, file_name: &str, table_flag: &str) -> Vec<String> {
    let path = target.create_gxx_command().arg(format!("-print-file-name={file_name}")).assert_success();
    let table = Tool::Readelf.create_command().args(["--wide", table_flag, path.trim()]).assert_success();
    let parse_name = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // An absolute symbol names a version.
        [_, _, _, _, "GLOBAL" | "WEAK" | "UNIQUE", _, section, name, ..] if section != "ABS" => {
            name.split('@').next().map(str::to_owned)
        }
        _ => None,
    };
    table.replace("[VARIANT_PCS]", "").lines().filter_map(parse_name).collect()
}

fn add_names(list_path: &Path, names: &BTreeSet<String>) {
    let listed = fs::read_to_string(list_path).unwrap();
    let merged: BTreeSet<_> = listed.lines().chain(names.iter().map(String::as_str)).collect();
    fs::write(list_path, merged.into_iter().flat_map(|name| [name, "\n"]).collect::<String>()).unwrap();
}

#[test]
fn list_covers_installed_libraries() {
    if !has_tools(&[Tool::Gxx, Tool::Aarch64Gxx, Tool::Readelf]) {
        return;
    }
    let mut names = BTreeSet::new();
    for (target, loader) in
        [(ToolchainTarget::X86_64, "ld-linux-x86-64.so.2"), (ToolchainTarget::Aarch64, "ld-linux-aarch64.so.1")]
    {
        for library in SHARED_LIBRARIES.into_iter().chain([loader]) {
            names.extend(read_symbols(target, library, "--dyn-syms"));
        }
        for input in STATIC_INPUTS {
            names.extend(read_symbols(target, input, "--syms"));
        }
    }
    for expected in ["clock_gettime", "environ", "atexit", "main", "_Znwm", "_Unwind_Resume"] {
        assert!(names.contains(expected), "readelf did not list `{expected}`");
    }
    names.retain(|name| !is_runtime_symbol(name));
    if env::var_os("BLESS").is_some() {
        return add_names(&repository_root().join("crates/pmir-abi/src/runtime_symbols.txt"), &names);
    }
    assert!(names.is_empty(), "runtime_symbols.txt lacks {names:?}; `BLESS=1` adds them");
}

#[test]
fn program_symbols_are_not_runtime_symbols() {
    for name in ["", "Sum", "clock_gettim", "clock_gettime2", "zzz", "_Z3addii", "_ZN5ShapenwEm", "_ZTV5Shape", "_Zé"]
    {
        assert!(!is_runtime_symbol(name), "`{name}` is classified as a runtime symbol");
    }
}
