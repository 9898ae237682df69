//! `cargo xtask bench kernels`: compares each kernel in `bench/` with its C++ reference program, built by every peer.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, SectionKind};
use pmir_test_support::{Pmir, Result, RunCommand, Tool, repository_root};

use super::comparison::{ComparisonArgs, GroupSummary, check_selection, measure_interleaved, print_header, print_row};
use crate::measure::Usage;

/// The arguments of `cargo xtask bench kernels`.
#[derive(clap::Args)]
pub struct Args {
    /// Run only these kernels or groups
    kernels: Vec<String>,
    /// Report the minimum over this many runs
    #[arg(long, default_value_t = 3)]
    runs: usize,
    #[command(flatten)]
    comparison: ComparisonArgs,
}

/// One line of `bench/rows.tsv`.
pub struct Row {
    /// The file stem of the kernel's pmir and C++ sources.
    pub kernel: String,
    /// The space-separated command-line arguments.
    pub arguments: String,
    group: String,
    expected_output: String,
}

/// Parses `bench/rows.tsv`.
pub fn read_rows() -> Result<Vec<Row>> {
    let parse = |line: &str| {
        let [kernel, arguments, group, expected_output] =
            line.split('\t').map(String::from).collect::<Vec<_>>().try_into().ok()?;
        Some(Row { kernel, arguments, group, expected_output })
    };
    let table = fs::read_to_string(repository_root().join("bench/rows.tsv"))?;
    table
        .lines()
        .skip(1)
        .map(|line| parse(line).ok_or_else(|| format!("expected four columns in bench/rows.tsv: {line}").into()))
        .collect()
}

/// Returns the path of the source file of `kernel` that has `extension`.
pub fn get_source_path(kernel: &str, extension: &str) -> PathBuf {
    repository_root().join("bench").join(kernel).with_extension(extension)
}

/// A compiler executable and its flags.
struct Compiler {
    name: &'static str,
    executable: PathBuf,
    flags: &'static str,
    source_extension: &'static str,
}

impl Compiler {
    fn for_cpp(name: &'static str, executable: impl Into<PathBuf>, flags: &'static str) -> Self {
        Self { name, executable: executable.into(), flags, source_extension: "cpp" }
    }

    fn for_pmir(name: &'static str, pmir: Pmir) -> Self {
        Self { name, executable: pmir.0, flags: "build -O2", source_extension: "pmir" }
    }

    fn compile_kernel(&self, kernel: &str, extra_flags: &[&str], output_path: &Path) -> Result {
        let mut command = Command::new(&self.executable);
        command.args(self.flags.split(' ')).args(extra_flags);
        if self.source_extension == "cpp" {
            command.arg("-ffp-contract=off");
        }
        command.arg(get_source_path(kernel, self.source_extension)).arg("-o").arg(output_path).run_checked()
    }

    /// Returns the size in bytes of the text sections of the kernel's object file.
    fn measure_code_size(&self, kernel: &str, directory: &Path) -> Result<u64> {
        let object_path = directory.join("size.o");
        self.compile_kernel(kernel, &["-c"], &object_path)?;
        let bytes = fs::read(&object_path)?;
        let object = object::File::parse(&*bytes)?;
        Ok(object.sections().filter(|section| section.kind() == SectionKind::Text).map(|section| section.size()).sum())
    }
}

/// The peer whose code size pmir's is compared with.
const CODE_SIZE_PEER: &str = "Clang -O2";

fn find_peers() -> Vec<Compiler> {
    let lto_flags = "-O3 -flto -fwhole-program-vtables -fvisibility=hidden -fuse-ld=lld-22";
    let mut peers = vec![
        Compiler::for_cpp("g++ -O2", Tool::Gxx.file(), "-O2"),
        Compiler::for_cpp(CODE_SIZE_PEER, Tool::Clang.file(), "-O2"),
        Compiler::for_cpp("Clang LTO", Tool::Clang.file(), lto_flags),
    ];
    match env::var_os("GXX16") {
        Some(executable) => peers.push(Compiler::for_cpp("GCC 16 LTO", executable, "-O3 -flto")),
        None => eprintln!("GCC 16 is skipped: set GXX16 to its g++"),
    }
    peers
}

fn select_rows(selected_names: &[String]) -> Result<Vec<Row>> {
    let mut rows = read_rows()?;
    let mut known_names: Vec<_> = rows.iter().flat_map(|row| [row.kernel.as_str(), row.group.as_str()]).collect();
    known_names.sort_unstable();
    known_names.dedup();
    check_selection("kernel or group", selected_names, &known_names)?;
    if !selected_names.is_empty() {
        rows.retain(|row| selected_names.contains(&row.kernel) || selected_names.contains(&row.group));
    }
    Ok(rows)
}

/// Prints a table of CPU times, a summary of their ratios by group, and a table of code sizes.
pub fn run_command(args: &Args) -> Result {
    let (rows, scratch) = (select_rows(&args.kernels)?, tempfile::tempdir()?);
    let peers = if args.comparison.includes_peers() { find_peers() } else { Vec::new() };
    let baseline = args.comparison.locate_baseline()?.map(|baseline| Compiler::for_pmir("Baseline", baseline));
    let current = Compiler::for_pmir("pmir", Pmir::locate()?);
    let compilers: Vec<&Compiler> = peers.iter().chain(&baseline).chain([&current]).collect();

    let mut ratio_titles = Vec::new();
    if !peers.is_empty() {
        ratio_titles.push("Best peer / pmir".to_owned());
    }
    if baseline.is_some() {
        ratio_titles.push("Baseline / pmir".to_owned());
    }
    let titles = ["Kernel", "Arguments"].into_iter().chain(compilers.iter().map(|compiler| compiler.name));
    print_header(titles.map(String::from).chain(ratio_titles.clone()));
    let rows_by_kernel: Vec<_> = rows.chunk_by(|a, b| a.kernel == b.kernel).collect();
    let mut summary = GroupSummary::default();
    for &kernel_rows in &rows_by_kernel {
        let programs = build_programs(&compilers, &kernel_rows[0].kernel, scratch.path())?;
        for row in kernel_rows {
            let times: Vec<_> = measure_row(&programs, row, args.runs)?.iter().map(|usage| usage.cpu).collect();
            let (current_time, reference_times) = times.split_last().expect("pmir is the last compiler");
            let (peer_times, baseline_time) = reference_times.split_at(peers.len());
            let references = peer_times.iter().min().into_iter().chain(baseline_time);
            let ratios: Vec<_> = references.map(|time| time.div_duration_f64(*current_time)).collect();
            let time_cells = times.iter().map(|time| format!("{} ms", time.as_millis()));
            let ratio_cells = ratios.iter().map(|ratio| format!("{ratio:.2}x"));
            print_row([row.kernel.clone(), row.arguments.clone()].into_iter().chain(time_cells).chain(ratio_cells));
            summary.add_row(&row.group, ratios);
        }
    }
    summary.print_table(&ratio_titles);

    let references: Vec<_> = peers.iter().filter(|peer| peer.name == CODE_SIZE_PEER).chain(&baseline).collect();
    let kernels: Vec<_> = rows_by_kernel.iter().map(|rows| rows[0].kernel.as_str()).collect();
    print_code_sizes(&current, &references, &kernels, scratch.path())
}

/// Builds `kernel` with each of `compilers`, and returns the paths of the executables.
fn build_programs(compilers: &[&Compiler], kernel: &str, directory: &Path) -> Result<Vec<PathBuf>> {
    let mut programs = Vec::new();
    for (index, compiler) in compilers.iter().enumerate() {
        let program = directory.join(format!("{kernel}.{index}"));
        compiler.compile_kernel(kernel, &[], &program)?;
        programs.push(program);
    }
    Ok(programs)
}

/// Checks the output of each of `programs` for `row`, and then measures them.
fn measure_row(programs: &[PathBuf], row: &Row, run_count: usize) -> Result<Vec<Usage>> {
    let create_command = |program: &PathBuf| {
        let mut command = Command::new(program);
        command.args(row.arguments.split(' '));
        command
    };
    for program in programs {
        let output = create_command(program).read_stdout()?;
        if output.trim_end() != row.expected_output {
            return Err(format!(
                "{} {} printed {output}, not {}",
                program.display(),
                row.arguments,
                row.expected_output
            )
            .into());
        }
    }
    measure_interleaved(&mut programs.iter().map(create_command).collect::<Vec<_>>(), run_count)
}

fn print_code_sizes(current: &Compiler, references: &[&Compiler], kernels: &[&str], directory: &Path) -> Result {
    println!();
    let reference_titles = references
        .iter()
        .flat_map(|reference| [format!("{} code", reference.name), format!("pmir / {}", reference.name)]);
    print_header(["Kernel", "pmir code"].map(String::from).into_iter().chain(reference_titles));
    for &kernel in kernels {
        let current_size = current.measure_code_size(kernel, directory)?;
        let mut cells = vec![kernel.to_owned(), format!("{current_size} B")];
        for reference in references {
            let size = reference.measure_code_size(kernel, directory)?;
            cells.extend([format!("{size} B"), format!("{:.2}x", current_size as f64 / size as f64)]);
        }
        print_row(cells);
    }
    Ok(())
}
