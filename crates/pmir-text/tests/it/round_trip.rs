//! Printed modules parse to the same module, and the parser ignores differences in whitespace.

use std::fs;

use pmir::{Level, Module, Options};
use pmir_opt::Pipeline;
use pmir_test_support::{find_files, repository_root};
use rayon::prelude::*;

/// Prints `module`, and checks that the text verifies and prints as itself.
fn assert_round_trips(module: &Module, description: &str) {
    let text = module.to_string();
    let reparsed =
        Module::parse("printed", &text).unwrap_or_else(|error| panic!("{description} does not parse again:\n{error}"));
    assert!(reparsed.to_string() == text, "{description} prints differently the second time:\n{text}\n{reparsed}");
}

fn run_pipeline(text: &str, pipeline: &Pipeline) -> pmir::Result<Module> {
    Ok(Module::parse("input", text)?.run_passes(pipeline, &Options::default(), &mut ())?.0)
}

#[test]
fn every_stage_round_trips_through_text() {
    let files: Vec<_> = ["ir-tests", "bench"]
        .iter()
        .flat_map(|directory| find_files(&repository_root().join(directory), "pmir"))
        .collect();
    let stages = [
        ("expand", Pipeline::expand_only()),
        ("-O0", Pipeline::for_level(Level::O0)),
        ("-O2", Pipeline::for_level(Level::O2)),
    ];
    let checked = files.par_iter().filter(|file| {
        let text = fs::read_to_string(file).unwrap();
        let Ok(parsed) = Module::parse("input", &text) else { return false };
        assert_round_trips(&parsed, &format!("{}", file.display()));
        for (stage, pipeline) in &stages {
            // A file that tests an error of layout or of a pass has no later stage.
            if let Ok(module) = run_pipeline(&text, pipeline) {
                assert_round_trips(&module, &format!("{} after {stage}", file.display()));
            }
        }
        true
    });
    assert!(checked.count() > 40);
}

#[test]
fn line_endings_and_whitespace_do_not_affect_parsing() {
    for sample in ["syntax/any_order", "syntax/printing", "programs/core/reflect"] {
        let clean = fs::read_to_string(repository_root().join(format!("ir-tests/{sample}.pmir"))).unwrap();
        let read = |text: &str| Module::parse(sample, text).unwrap_or_else(|error| panic!("{error}")).to_string();
        let forms = [
            ("CRLF", clean.replace('\n', "\r\n")),
            ("CR", clean.replace('\n', "\r")),
            ("a byte-order mark", format!("\u{feff}{clean}")),
            ("tabs", clean.replace("\n  ", "\n\t").replace(" = ", "\t=\t")),
            ("no last line end", clean.trim_end().into()),
            ("trailing blanks", clean.replace('\n', " \t\n")),
            ("blank lines", clean.replace('\n', "\n\n")),
            ("indentation", clean.replace('\n', "\n    ")),
        ];
        for (form, text) in forms {
            assert!(read(&text) == read(&clean), "{sample} is misread with {form}");
        }
    }
}

#[test]
fn blocks_in_reverse_order_parse_without_recursion() {
    let blocks: String =
        (1..20_000).rev().map(|n| format!("b{n}:\n  %v{n} = add %v{}, 1\n  jump b{}\n", n - 1, n + 1)).collect();
    let text = format!("fn @f(%v0: i64) -> i64 {{\n  jump b1\nb20000:\n  return %v19999\n{blocks}}}");
    let printed = Module::parse("reverse.pmir", &text).unwrap().to_string();
    assert!(printed.ends_with("  %v19999 = add %v19998, 1\n  jump b20000\nb20000:\n  return %v19999\n}\n"));
}
