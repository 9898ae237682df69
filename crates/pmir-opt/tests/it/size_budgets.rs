//! The optimiser's output stays linear in the size of its input.

use pmir::{Module, Options};

fn join_lines(indices: impl Iterator<Item = i64>, format_line: impl Fn(i64) -> String) -> String {
    indices.map(|index| format_line(index) + "\n").collect()
}

/// Returns the text of `source` at `-O2`, verified after each pass.
fn optimise_source(source: &str) -> String {
    let options = Options { verify_each: true, ..Options::default() };
    Module::parse("input.pmir", source).unwrap().compile(&options).unwrap().to_string()
}

#[test]
fn inlining_does_not_double_instructions_that_generate_no_code() {
    let callers =
        join_lines(0..18, |i| format!("fn @level{i}() {{ call @level{0}(); call @level{0}(); return }}", i + 1));
    let calls = callers + "fn @level18() { cold; return }";
    let classes = join_lines(0..18, |i| format!("class C{} {{ first: C{i}; second: C{i} }}", i + 1));
    let constructors = format!(
        "class C0 {{ value: u8; ctor() {{ return }} }}\n{classes}fn @create() -> *C18 {{ return (new C18()) }}"
    );
    for source in [calls, constructors] {
        let line_count = optimise_source(&source).lines().count();
        assert!(line_count < 5000, "{line_count} lines from:\n{source}");
    }
}
