//! Links pmir code with C++ code, and compares the result with an all-C++ build.
//!
//! Each function of a random program is emitted in both languages and assigned to one of two object files, the
//! *sides*. Compiling both sides as C++ produces the expected output. pmir then compiles the second side at `-O0` and
//! `-O2`, and is linked with the first side from g++ and from Clang. Finally pmir compiles both sides with
//! `--whole-program`, which tests the optimisations that assume a closed world.

mod body;
mod members;
mod program;
mod scenarios;
mod values;

use std::ops::Range;
use std::path::Path;

use pmir_test_support::{Compiler, Pmir, Result};

use crate::batches::{BatchOptions, Report};
use crate::build_directory::BuildDirectory;

const BATCH_SIZE: u64 = 25;

/// Runs `program_count` programs on each target, with `pmir` compiling one or both sides.
pub fn check_programs(pmir: &Pmir, program_count: u64, options: &BatchOptions) -> Result {
    options.run_batches("cross-link", program_count, BATCH_SIZE, |directory, seeds| check_batch(pmir, directory, seeds))
}

fn check_batch(pmir: &Pmir, directory: &BuildDirectory, seeds: Range<u64>) -> Result<Report> {
    let [first, second] = program::generate_sources(seeds.clone());
    let runtime = directory.compile_cpp(Compiler::Gxx, "runtime", include_str!("runtime.cpp"))?;
    let link_and_run = |objects: &[&Path]| directory.link_and_run(&[objects, &[&runtime]].concat(), &[]);
    let first_source = directory.write_file("first.pmir", &first.pmir)?;
    let second_source = directory.write_file("second.pmir", &second.pmir)?;
    let second_objects = [
        ("-O0", directory.compile_pmir(pmir, "second-O0", &[&second_source], &["-O0"])?),
        ("-O2", directory.compile_pmir(pmir, "second-O2", &[&second_source], &["-O2", "--verify-each"])?),
    ];
    let whole_program_flags = ["-O2", "--verify-each", "--whole-program"];
    let whole_program =
        directory.compile_pmir(pmir, "whole", &[&first_source, &second_source], &whole_program_flags)?;

    let mut report = Report::default();
    for compiler in Compiler::ALL {
        let name = compiler.name();
        let first_object = directory.compile_cpp(compiler, "first", &first.cpp)?;
        let expected = link_and_run(&[&first_object, &directory.compile_cpp(compiler, "second", &second.cpp)?])?;
        let success_count = split_by_program(&expected).filter(|output| output.ends_with("status 0\n")).count();
        if success_count != seeds.clone().count() {
            return Err(format!("a program with a seed in {seeds:?} fails when {name} compiles both sides").into());
        }
        for (level, second_object) in &second_objects {
            let actual = link_and_run(&[&first_object, second_object]);
            compare_outputs(&format!("pmir {level} with {name}"), seeds.clone(), &expected, actual, &mut report);
        }
        if compiler == Compiler::Gxx {
            let actual = link_and_run(&[&whole_program]);
            compare_outputs("pmir -O2 alone, as a whole program", seeds.clone(), &expected, actual, &mut report);
            report.add_count("lines printed by each build", expected.lines().count());
            report.add_count("exceptions caught in each build", expected.matches("\ncaught").count());
        }
    }
    Ok(report)
}

/// Compares the output of each program in the configuration `build_name`, and adds the results to `report`.
fn compare_outputs(build_name: &str, seeds: Range<u64>, expected: &str, actual: Result<String>, report: &mut Report) {
    let actual = match actual {
        Ok(output) => output,
        Err(error) => return report.failures.push(format!("{build_name}: {error}")),
    };
    let mut actual_outputs = split_by_program(&actual);
    for (seed, expected) in seeds.zip(split_by_program(expected)) {
        match describe_difference(expected, actual_outputs.next().unwrap_or_default()) {
            None => report.add_count(format!("programs agree: {build_name}"), 1),
            Some(difference) => report.failures.push(format!("seed {seed}, {build_name}: {difference}")),
        }
    }
}

/// Splits the output of a batch at the header that runtime.cpp prints before each program.
fn split_by_program(output: &str) -> impl Iterator<Item = &str> {
    output.split("program ").skip(1)
}

/// Describes the first line of `expected` that `actual` lacks, with the previous line as context.
fn describe_difference(expected: &str, actual: &str) -> Option<String> {
    let (mut previous_line, mut actual_lines) = ("", actual.lines());
    for (line_index, expected_line) in expected.lines().enumerate() {
        let actual_line = actual_lines.next().unwrap_or("<end of output>");
        if actual_line != expected_line {
            return Some(format!(
                "line {line_index}, after `{previous_line}`, is `{actual_line}` and not `{expected_line}`"
            ));
        }
        previous_line = expected_line;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_or_truncated_output_is_a_difference() {
        assert_eq!(describe_difference("a\nb\n", "a\nb\n"), None);
        assert_eq!(describe_difference("a\nb\n", "a\nc\n").unwrap(), "line 1, after `a`, is `c` and not `b`");
        assert!(describe_difference("a\nb\n", "a\n").unwrap().contains("<end of output>"));
    }

    #[test]
    fn sources_depend_only_on_the_seeds() {
        assert_eq!(program::generate_sources(0..3), program::generate_sources(0..3));
        assert_ne!(program::generate_sources(0..1), program::generate_sources(1..2));
    }
}
