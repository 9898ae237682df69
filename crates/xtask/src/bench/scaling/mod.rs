//! `cargo xtask bench scaling`: checks that no command's time or memory grows faster than its input, for each input
//! shape.

mod declaration_shapes;
mod function_shapes;
mod shapes;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmir_test_support::{Pmir, Result, RunCommand};

pub use shapes::{SHAPES, Shape};

use super::comparison::check_selection;
use super::compile::PROGRAMS;
use crate::measure::{Usage, measure_command, measure_minimum};

/// The large input of a shape is this many times the small one.
const SIZE_RATIO: usize = 10;

/// Time and memory may grow this many times faster than the input, the ABI's tables or the output.
const GROWTH_TOLERANCE: f64 = 1.5;

/// The title of each column, and the arguments of its `pmir` command.
pub const COMMANDS: &[(&str, &[&str])] = &[
    ("check", &["check"]),
    ("opt", &["opt"]),
    ("layout", &["layout"]),
    ("O0", &["build", "-c", "-O0", "-o", "-"]),
    ("O2", &["build", "-c", "-O2", "-o", "-"]),
    ("debug", &["build", "-c", "-O0", "-g", "-o", "-"]),
    ("aarch64", &["build", "-c", "-O2", "--target", "aarch64-linux-gnu", "-o", "-"]),
    ("jit", &["run", "--engine", "jit"]),
    ("interp", &["run", "--engine", "interp"]),
    ("test", &["test"]),
];

/// The arguments of `cargo xtask bench scaling`.
#[derive(clap::Args)]
pub struct Args {
    /// Run only these shapes; `huge` is a module of two million lines
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<String>,
    /// Run only these columns
    #[arg(long, visible_alias = "columns", value_delimiter = ',')]
    commands: Vec<String>,
    /// The number of runs of a small input, and of a large input whose first run grew too fast
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Keep the inputs in this directory
    #[arg(long)]
    keep: Option<PathBuf>,
}

/// The source files of one input. Each contains `RUN:` and `CHECK:` lines, so that `pmir test` accepts it.
pub struct Input(Vec<PathBuf>);

impl Input {
    /// Generates `shape` at `size`, and writes its files to `directory`.
    pub fn new(directory: &Path, shape: &Shape, size: usize) -> Result<Self> {
        let write_file = |(file_index, text): (usize, String)| {
            let path = directory.join(format!("{}-{size}-{file_index}.pmir", shape.name));
            fs::write(&path, format!("// RUN: pmir opt %s | FileCheck %s\n// CHECK: fn @\n{text}"))?;
            Ok(path)
        };
        Ok(Self((shape.generate_files)(size).into_iter().enumerate().map(write_file).collect::<Result<_>>()?))
    }

    /// Creates the `pmir` command with `arguments`, one of [`COMMANDS`], for this input.
    pub fn create_command(&self, pmir: &Pmir, arguments: &[&str]) -> Command {
        // The last of several files depends on the others, so `pmir test` cannot run it alone.
        let skips_last_file = arguments[0] == "test" && self.0.len() > 1;
        let mut command = pmir.create_command(arguments[0]);
        command.args(&arguments[1..]).args(&self.0[..self.0.len() - usize::from(skips_last_file)]);
        command
    }
}

/// The result for one shape and one command.
struct Cell {
    text: String,
    /// Whether the command failed or grew faster than allowed.
    is_failure: bool,
}

fn get_peak_megabytes(usage: Usage) -> u64 {
    usage.peak_bytes >> 20
}

/// Measures `commands`, which process the small and the large input of `shape`.
fn measure_growth(mut commands: [Command; 2], shape: &Shape, run_count: usize) -> Result<Cell> {
    let max_growth = GROWTH_TOLERANCE * (SIZE_RATIO as f64).powi(shape.degree);
    let small = measure_minimum(&mut commands[0], run_count)?;
    let mut large = measure_command(&mut commands[1])?;
    if large.cpu.div_duration_f64(small.cpu) > max_growth {
        large = measure_minimum(&mut commands[1], run_count)?;
    }
    let (time_growth, memory_growth) =
        (large.cpu.div_duration_f64(small.cpu), large.peak_bytes as f64 / small.peak_bytes as f64);
    let text =
        format!("{} ms x{time_growth:.0}, {} MB x{memory_growth:.0}", large.cpu.as_millis(), get_peak_megabytes(large));
    if time_growth.max(memory_growth) <= max_growth {
        return Ok(Cell { text, is_failure: false });
    }
    // Faster growth is acceptable if the output grows as fast.
    let [small, large] = commands.each_mut().map(|command| {
        let file = tempfile::tempfile()?;
        command.stdout(file.try_clone()?).run_checked()?;
        Result::Ok(file.metadata()?.len().max(1) as f64)
    });
    let output_growth = large? / small?;
    let is_failure = time_growth.max(memory_growth) > output_growth * GROWTH_TOLERANCE;
    let text = if is_failure { format!("**{text}**") } else { format!("{text} (output x{output_growth:.0})") };
    Ok(Cell { text, is_failure })
}

/// Prints each large input's CPU time and peak memory, with their ratios to those of the small input.
pub fn run_command(args: &Args) -> Result {
    let shape_names: Vec<_> = SHAPES.iter().map(|shape| shape.name).chain(["huge"]).collect();
    check_selection("shape", &args.shapes, &shape_names)?;
    check_selection("column", &args.commands, &COMMANDS.iter().map(|&(title, _)| title).collect::<Vec<_>>())?;
    let (pmir, temporary) = (Pmir::locate()?, tempfile::tempdir()?);
    let directory = args.keep.as_deref().unwrap_or(temporary.path());
    fs::create_dir_all(directory)?;
    let is_selected =
        |selection: &[String], name: &str| selection.is_empty() || selection.iter().any(|selected| selected == name);
    let commands: Vec<_> = COMMANDS.iter().filter(|(title, _)| is_selected(&args.commands, title)).collect();
    println!("| Shape |{}", commands.iter().map(|(title, _)| format!(" {title} |")).collect::<String>());
    println!("| --- |{}", " --- |".repeat(commands.len()));
    let mut failures = Vec::new();
    for shape in SHAPES.iter().filter(|shape| is_selected(&args.shapes, shape.name)) {
        let inputs =
            [Input::new(directory, shape, shape.size / SIZE_RATIO)?, Input::new(directory, shape, shape.size)?];
        let mut row = format!("| {} {} |", shape.size, shape.name);
        for (title, arguments) in &commands {
            let measured =
                measure_growth(inputs.each_ref().map(|input| input.create_command(&pmir, arguments)), shape, args.runs);
            let Cell { text, is_failure } = measured.unwrap_or(Cell { text: "**failed**".into(), is_failure: true });
            if is_failure {
                failures.push(format!("{} ({title})", shape.name));
            }
            row += &format!(" {text} |");
        }
        println!("{row}");
    }
    if is_selected(&args.shapes, "huge") {
        let path = directory.join("huge.pmir");
        fs::write(&path, (PROGRAMS[0].generate)(2_000_000).pmir)?;
        for level in ["-O0", "-O2"] {
            let usage = measure_command(pmir.create_command("build").args(["-c", level, "-o", "-"]).arg(&path))?;
            let (wall, cpu, peak) = (usage.wall, usage.cpu, get_peak_megabytes(usage));
            println!("\n2,000,000 lines at {level}: {wall:.1?} wall, {cpu:.1?} CPU, {peak} MB");
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(format!("failed, or grew too fast: {}", failures.join(", ")).into()) }
}
