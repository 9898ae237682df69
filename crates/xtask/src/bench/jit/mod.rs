//! `cargo xtask bench jit`: compares pmir with LLVM's ORC on building, compiling, calling and dropping many small
//! modules.

use std::process::Command;
use std::time::Duration;

use pmir_test_support::{Result, RunCommand, Tool, create_cargo_command, get_target_directory, repository_root};

use crate::measure::{Usage, measure_minimum};

/// The arguments of `cargo xtask bench jit`.
#[derive(clap::Args)]
pub struct Args {
    /// The number of modules that each run compiles
    #[arg(long, default_value_t = 10_000)]
    modules: u32,
    /// Report the minimum over this many runs
    #[arg(long, default_value_t = 3)]
    runs: usize,
}

/// The resource usage and the output of one benchmark program.
struct Measurement {
    usage: Usage,
    memory: String,
    checksum: String,
}

fn measure_program(command: &mut Command, run_count: usize) -> Result<Measurement> {
    let line = command.read_stdout()?;
    let [early_memory, final_memory, checksum] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(format!("{command:?} printed {line:?}").into());
    };
    Ok(Measurement {
        usage: measure_minimum(command, run_count)?,
        memory: format!("{early_memory} → {final_memory}"),
        checksum: checksum.into(),
    })
}

/// Builds both benchmark programs, checks that their checksums are equal, and prints a table.
pub fn run_command(args: &Args) -> Result {
    create_cargo_command().args(["build", "--release", "--workspace", "--example", "many_modules"]).run_checked()?;
    let pmir = get_target_directory().join("release/examples/many_modules");

    let scratch = tempfile::tempdir()?;
    let orc = scratch.path().join("orc");
    let flags = Command::new("llvm-config-22").args(["--cxxflags", "--ldflags", "--libs"]).read_stdout()?;
    let source = repository_root().join("crates/xtask/src/bench/jit/orc.cpp");
    Tool::Clang
        .create_command()
        .arg("-O2")
        .arg(source)
        .arg("-o")
        .arg(&orc)
        .args(flags.split_whitespace())
        .run_checked()?;

    let measure_level =
        |program, level| measure_program(Command::new(program).arg(args.modules.to_string()).arg(level), args.runs);
    println!("| pmir | ORC | Wall µs | Ratio | CPU µs | Ratio | pmir, KiB resident | ORC, KiB resident |");
    println!("| --- | --- | --: | --: | --: | --: | --: | --: |");
    let format_times = |pmir_time: Duration, orc_time: Duration| {
        let [pmir_micros, orc_micros] =
            [pmir_time, orc_time].map(|time| time.as_secs_f64() * 1e6 / f64::from(args.modules));
        format!("{pmir_micros:.0} / {orc_micros:.0} | {:.1}", orc_micros / pmir_micros)
    };
    for (level, orc_level) in [("O0", "O0"), ("O2", "default"), ("O2", "O2")] {
        let (pmir_result, orc_result) = (measure_level(&pmir, level)?, measure_level(&orc, orc_level)?);
        if pmir_result.checksum != orc_result.checksum {
            return Err(format!("pmir computed {}, and ORC {}", pmir_result.checksum, orc_result.checksum).into());
        }
        let (wall, cpu) = (
            format_times(pmir_result.usage.wall, orc_result.usage.wall),
            format_times(pmir_result.usage.cpu, orc_result.usage.cpu),
        );
        println!("| {level} | {orc_level} | {wall} | {cpu} | {} | {} |", pmir_result.memory, orc_result.memory);
    }
    println!(
        "\nTimes are for one of {} modules, pmir / ORC. Memory is after a tenth of them, and after all.",
        args.modules
    );
    Ok(())
}
