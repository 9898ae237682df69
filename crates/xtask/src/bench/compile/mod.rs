//! `cargo xtask bench compile`: compares pmir with LLVM on the time to compile the same programs from text to an
//! object.

mod builder;
mod programs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmir_test_support::{Pmir, Result, RunCommand, Tool};

pub use programs::{PROGRAMS, Program};

use super::comparison::{ComparisonArgs, GroupSummary, measure_interleaved, print_header, print_row};
use crate::measure::Usage;

/// The arguments of `cargo xtask bench compile`.
#[derive(clap::Args)]
pub struct Args {
    /// The minimum number of lines of pmir in each program
    #[arg(long, default_value_t = 100_000)]
    lines: usize,
    /// Report the minimum over this many runs
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Keep the programs in this directory
    #[arg(long)]
    keep: Option<PathBuf>,
    #[command(flatten)]
    comparison: ComparisonArgs,
}

/// The files of one benchmark program, which share a stem and differ in their extensions.
pub struct ProgramFiles {
    stem: PathBuf,
}

impl ProgramFiles {
    /// Generates `program` with at least `line_count` lines, and writes its pmir, C++ and LLVM IR to `directory`.
    pub fn new(directory: &Path, program: Program, line_count: usize) -> Result<Self> {
        let files = Self::write_sources(directory, program, line_count)?;
        files.write_llvm_ir()?;
        Ok(files)
    }

    fn write_sources(directory: &Path, Program { name, generate }: Program, line_count: usize) -> Result<Self> {
        let (files, source) = (Self { stem: directory.join(name) }, generate(line_count));
        fs::write(files.get_path("pmir"), source.pmir)?;
        fs::write(files.get_path("cpp"), source.cpp)?;
        Ok(files)
    }

    /// Compiles the C++ reference program to LLVM IR that is comparable with the pmir: in SSA form but otherwise
    /// unoptimised, and without debug information, TBAA metadata or lifetime markers.
    fn write_llvm_ir(&self) -> Result {
        let mut clang = Tool::Clang.create_command();
        clang.args(["-std=c++17", "-w", "-O2", "-fPIE", "-fno-strict-aliasing", "-ffp-contract=off", "-emit-llvm"]);
        clang.args(["-Xclang", "-disable-llvm-passes", "-Xclang", "-disable-lifetime-markers", "-c", "-o"]);
        clang.args([self.get_path("bc"), self.get_path("cpp")]).run_checked()?;
        let mut opt = Command::new("opt-22");
        opt.args(["-passes=sroa,simplifycfg", "-S", "-o"])
            .args([self.get_path("ll"), self.get_path("bc")])
            .run_checked()
    }

    fn get_path(&self, extension: &str) -> PathBuf {
        self.stem.with_extension(extension)
    }

    fn create_pmir_command(&self, pmir: &Pmir, level: &str, object_extension: &str) -> Command {
        let mut command = pmir.create_command("build");
        command.args(["-c", level, "-o"]).args([self.get_path(object_extension), self.get_path("pmir")]);
        command
    }

    fn create_llvm_command(&self, level: &str) -> Command {
        let (tool, flags) = match level {
            "-O0" => (Tool::Llc, ["-filetype=obj", "-relocation-model=pic"]),
            _ => (Tool::Clang, ["-c", "-fPIE"]),
        };
        let mut command = tool.create_command();
        command.args(flags).args([level, "-o"]).args([self.get_path(LLVM_OBJECT), self.get_path("ll")]);
        command
    }

    /// Creates the pmir and LLVM commands that compile the program at `level` to `STEM.pmir.o` and `STEM.llvm.o`.
    pub fn create_build_commands(&self, pmir: &Pmir, level: &str) -> [Command; 2] {
        [self.create_pmir_command(pmir, level, PMIR_OBJECT), self.create_llvm_command(level)]
    }

    /// Links and runs the objects from pmir and LLVM, and checks that their output is identical.
    pub fn check_objects(&self) -> Result {
        self.compare_with_object(LLVM_OBJECT)
    }

    fn compare_with_object(&self, object_extension: &str) -> Result {
        let [actual, expected] = [PMIR_OBJECT, object_extension].map(|object| {
            Tool::Gxx.create_command().arg(self.get_path(object)).arg("-o").arg(self.get_path("exe")).run_checked()?;
            Command::new(self.get_path("exe")).read_stdout()
        });
        let (actual, expected) = (actual?, expected?);
        if actual != expected {
            return Err(
                format!("{:?}: {PMIR_OBJECT} prints {actual} and {object_extension} {expected}", self.stem).into()
            );
        }
        Ok(())
    }

    fn count_lines(&self, extension: &str) -> Result<usize> {
        Ok(fs::read_to_string(self.get_path(extension))?.lines().count())
    }
}

const PMIR_OBJECT: &str = "pmir.o";
const LLVM_OBJECT: &str = "llvm.o";

/// A compiler that pmir is compared with.
enum Reference {
    Llvm,
    Baseline(Pmir),
}

impl Reference {
    fn get_name(&self) -> &'static str {
        match self {
            Self::Llvm => "LLVM",
            Self::Baseline(_) => "baseline",
        }
    }

    fn get_object_extension(&self) -> &'static str {
        match self {
            Self::Llvm => LLVM_OBJECT,
            Self::Baseline(_) => "baseline.o",
        }
    }

    fn create_build_command(&self, program: &ProgramFiles, level: &str) -> Command {
        match self {
            Self::Llvm => program.create_llvm_command(level),
            Self::Baseline(pmir) => program.create_pmir_command(pmir, level, self.get_object_extension()),
        }
    }

    fn create_run_command(&self, program: &ProgramFiles) -> Command {
        let (mut command, extension) = match self {
            Self::Llvm => (Command::new("lli-22"), "ll"),
            Self::Baseline(pmir) => (pmir.create_command("run"), "pmir"),
        };
        command.arg(program.get_path(extension));
        command
    }
}

/// A measurement that has a column in the table.
struct Metric {
    title: &'static str,
    get_value: fn(Usage) -> f64,
}

const METRICS: [Metric; 3] = [
    Metric { title: "Wall ms", get_value: |usage| usage.wall.as_secs_f64() * 1e3 },
    Metric { title: "CPU ms", get_value: |usage| usage.cpu.as_secs_f64() * 1e3 },
    Metric { title: "Peak MB", get_value: |usage| usage.peak_bytes as f64 / f64::from(1 << 20) },
];

/// Prints the rows of one job, and adds them to `summary`. `usages` has pmir's, then that of each of `references`.
fn report_job(title: &str, job: &str, references: &[Reference], usages: &[Usage], summary: &mut GroupSummary) {
    for (reference, &reference_usage) in references.iter().zip(&usages[1..]) {
        let group = format!("`{job}` beside {}", reference.get_name());
        let (mut cells, mut ratios) = (vec![title.to_owned(), group.clone()], Vec::new());
        for Metric { get_value, .. } in METRICS {
            let (reference_value, value) = (get_value(reference_usage), get_value(usages[0]));
            cells.push(format!("{reference_value:.1} / {value:.1} = **{:.2}x**", reference_value / value));
            ratios.push(reference_value / value);
        }
        print_row(cells);
        summary.add_row(&group, ratios);
    }
}

/// Prints a table in which each cell is the cost of LLVM or the baseline, pmir's, and their ratio; then a summary.
pub fn run_command(args: &Args) -> Result {
    let includes_llvm = args.comparison.includes_peers();
    let mut references = if includes_llvm { vec![Reference::Llvm] } else { Vec::new() };
    references.extend(args.comparison.locate_baseline()?.map(Reference::Baseline));
    if references.is_empty() {
        return Err("`--no-peers` leaves nothing to compare with: add `--baseline`".into());
    }
    let (pmir, temporary) = (Pmir::locate()?, tempfile::tempdir()?);
    let directory = args.keep.as_deref().unwrap_or(temporary.path());
    fs::create_dir_all(directory)?;
    let write_program = |program: Program, line_count| -> Result<(ProgramFiles, String)> {
        let files = ProgramFiles::write_sources(directory, program, line_count)?;
        let mut line_counts = files.count_lines("pmir")?.to_string();
        if includes_llvm {
            files.write_llvm_ir()?;
            line_counts += &format!(", {}", files.count_lines("ll")?);
        }
        Ok((files, format!("{} ({line_counts})", program.name)))
    };
    let metric_titles = METRICS.map(|metric| format!("{}, other / pmir", metric.title));
    let titles = ["Program (lines of pmir, of LLVM IR)", "Job"].map(String::from);
    print_header(titles.into_iter().chain(metric_titles.clone()));
    let mut summary = GroupSummary::default();

    let (small, title) = write_program(Program { name: "small", ..PROGRAMS[0] }, 50)?;
    let mut commands = vec![pmir.create_command("run")];
    let actual_output = commands[0].arg(small.get_path("pmir")).read_stdout()?;
    for reference in &references {
        if reference.create_run_command(&small).read_stdout()? != actual_output {
            return Err(format!("`pmir run` and {} print different output", reference.get_name()).into());
        }
        commands.push(reference.create_run_command(&small));
    }
    report_job(&title, "run", &references, &measure_interleaved(&mut commands, args.runs * 10)?, &mut summary);

    for program in PROGRAMS {
        let (files, title) = write_program(program, args.lines)?;
        for level in ["-O0", "-O2"] {
            let mut commands = vec![files.create_pmir_command(&pmir, level, PMIR_OBJECT)];
            commands.extend(references.iter().map(|reference| reference.create_build_command(&files, level)));
            let usages = measure_interleaved(&mut commands, args.runs)?;
            for reference in &references {
                files.compare_with_object(reference.get_object_extension())?;
            }
            report_job(&title, level, &references, &usages, &mut summary);
        }
    }
    summary.print_table(&metric_titles);
    Ok(())
}
