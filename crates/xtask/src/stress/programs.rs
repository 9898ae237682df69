//! `cargo xtask stress program_count`: compares the interpreter, `-O0` and `-O2` on random programs.

use std::path::PathBuf;

use pmir_ir::Op;
use pmir_test_support::{Pmir, Result, ToolchainTarget};
use pmir_testgen::engines::{Comparison, Engine, Reference, Verdict};
use pmir_testgen::programs::{Coverage, Shape, check_programs, generate_modules};

/// The arguments of `cargo xtask stress program_count`.
#[derive(clap::Args)]
pub struct Args {
    /// The number of programs to run on x86-64
    #[arg(long, default_value_t = 100_000)]
    x86_64: u64,
    /// The number of programs to run on AArch64
    #[arg(long, default_value_t = 5_000)]
    aarch64: u64,
    /// The seed of the first program
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The number of programs in each module
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    batch: u64,
    /// The engines to compare with the interpreter, or with -O0 for the programs that it cannot run
    #[arg(long, value_delimiter = ',', default_value = "O0,O2,O2-open")]
    engines: Vec<Engine>,
    /// The shapes to assign to programs [default: all]
    #[arg(long, value_delimiter = ',', value_enum, default_values_t = Shape::list_all(), hide_default_value = true)]
    shapes: Vec<Shape>,
    /// Print the program with this seed, and run nothing
    #[arg(long, value_name = "SEED")]
    print: Option<u64>,
    /// Succeed only if this file is well defined and an engine disagrees on it: an interestingness test for `pmir
    /// reduce`
    #[arg(long, value_name = "FILE")]
    disagrees: Option<PathBuf>,
    /// The target for `--disagrees`
    #[arg(long, default_value = "x86_64")]
    target: ToolchainTarget,
    /// The source of the expected output for `--disagrees`
    #[arg(long, default_value = "interp")]
    reference: Reference,
}

fn print_coverage(target: ToolchainTarget, program_count: u64, coverage: Coverage) {
    let unexecuted = coverage.find_unexecuted_opcodes(Op::mnemonics());
    let Coverage { interpreted_count, opcode_counts: mut counts, shape_counts } = coverage;
    let mean = counts.remove("total").unwrap_or(0) / interpreted_count.max(1);
    println!("{}: {program_count} programs agree", target.triple());
    for (shape, program_count) in shape_counts {
        println!("{program_count:>10} with {}", shape.get_name());
    }
    println!("the interpreter ran {interpreted_count}; each executes {mean} instructions on average");
    let cells: Vec<_> = counts.iter().map(|(opcode, count)| format!("{opcode:>16} {count:<10}")).collect();
    for row in cells.chunks(4) {
        println!("{}", row.concat().trim_end());
    }
    match unexecuted.as_slice() {
        [] => println!("every opcode but `unreachable` was executed"),
        missing => println!("never executed: {}", missing.join(", ")),
    }
}

/// Succeeds only if one of the selected engines miscompiles the module `text`.
///
/// `-O0` must agree with the reference unless it is selected too. Otherwise a reducer could satisfy this test by
/// deleting a definition, which breaks every compiled engine.
fn check_disagreement(comparison: Comparison, text: &str, reference: Reference) -> Result {
    let engines = &[&[Engine::Unoptimised], comparison.engines].concat();
    match (Comparison { engines, ..comparison }).compare_engines(text, reference)? {
        Verdict::Disagreed(engine, problem) if comparison.engines.contains(&engine) => {
            println!("{problem}");
            Ok(())
        }
        Verdict::Invalid(problem) | Verdict::Disagreed(_, problem) => Err(problem.into()),
        Verdict::Agreed(_) => Err("the engines agree".into()),
    }
}

/// Checks the programs on both targets, and prints their coverage.
pub fn run_command(args: &Args) -> Result {
    if let Some(seed) = args.print {
        print!("{}", generate_modules(seed..seed + 1, &args.shapes).concat());
        return Ok(());
    }
    let pmir = &Pmir::locate()?;
    let create_comparison = |target| Comparison { pmir, target, engines: &args.engines };
    if let Some(file) = &args.disagrees {
        return check_disagreement(create_comparison(args.target), &std::fs::read_to_string(file)?, args.reference);
    }
    for (target, program_count) in [(ToolchainTarget::X86_64, args.x86_64), (ToolchainTarget::Aarch64, args.aarch64)] {
        if program_count > 0 {
            print_coverage(
                target,
                program_count,
                check_programs(
                    create_comparison(target),
                    args.seed..args.seed + program_count,
                    args.batch,
                    &args.shapes,
                )?,
            );
        }
    }
    Ok(())
}
