//! Checks the imported layouts with `static_assert`s that Clang compiles, independently of the importer's use of
//! libclang.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use pmir_abi::Abi;
use pmir_test_support::{Result, RunCommand};
use rustc_hash::FxHashSet;

/// Appends each layout difference to `failures`. Returns the number of classes that were checked, which excludes those
/// that C++ source cannot name.
pub fn check_layouts(
    abi: Abi,
    includes: &str,
    source: &Path,
    mut clang: Command,
    failures: &mut Vec<String>,
) -> Result<usize> {
    let mut text = format!("{includes}#line 1 \"assertions\"\n");
    for (index, &class) in abi.class_order.iter().enumerate() {
        let (name, layout) = (abi.class_name(class).replace('`', ""), abi.layout(class));
        _ = write!(text, "using T{index} = ::{name}; ");
        _ = write!(text, "static_assert(sizeof(T{index}) == {} && alignof(T{index}) == {}", layout.size, layout.align);
        for &field in abi[class].fields.iter().filter(|&&field| abi[field].bit_width.is_none()) {
            if let Some(field_name) = abi[field].name.map(|name| &abi[name]).filter(|name| !name.starts_with("unnamed"))
            {
                _ = write!(text, " && __builtin_offsetof(T{index}, {field_name}) == {}", abi.field_offset(field));
            }
        }
        text.push_str(", \"layout differs\");\n");
    }
    std::fs::write(source, text)?;
    let flags =
        ["-fsyntax-only", "-fno-access-control", "-ferror-limit=0", "-fno-spell-checking", "-fno-caret-diagnostics"];
    let output = clang.args(flags).arg(source).capture_output()?;
    let mut unnameable_classes = FxHashSet::default();
    for line in String::from_utf8_lossy(&output.stderr).lines().filter(|line| line.contains("error: ")) {
        let line_number =
            line.strip_prefix("assertions:").and_then(|suffix| suffix.split(':').next()?.parse::<usize>().ok());
        match line_number.and_then(|line_number| abi.class_order.get(line_number - 1)) {
            Some(&class) if line.ends_with("layout differs") => {
                failures.push(format!("{}: {line}", abi.class_name(class)))
            }
            Some(&class) => _ = unnameable_classes.insert(class),
            None if line.contains("fatal error") => return Err(line.into()),
            None => {}
        }
    }
    Ok(abi.class_order.len() - unnameable_classes.len())
}
