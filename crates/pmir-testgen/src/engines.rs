//! Runs many small test cases as one module on several engines, and bisects a failure to a single case.
//!
//! Cases share a module because starting the compiler and the linker costs more than compiling one case.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use clap::ValueEnum;
use pmir_test_support::{Pmir, Result, RunCommand, ToolchainTarget, repository_root};

const TIMEOUT_SECONDS: &str = "300";

/// A failure message quotes at most this many lines of standard error.
const MAX_STDERR_LINES: usize = 30;

/// A compiler configuration under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    /// `-O0`, which only folds constants
    #[value(name = "O0")]
    Unoptimised,
    /// `-O2` on the whole program
    #[value(name = "O2")]
    ClosedWorld,
    /// `-O2` on an object file that may be linked with unknown code
    #[value(name = "O2-open")]
    OpenWorld,
}

impl Engine {
    /// Every engine that can be compared with a [`Reference`].
    pub const ALL: &[Engine] = &[Engine::Unoptimised, Engine::ClosedWorld, Engine::OpenWorld];
}

/// The configuration that produces a module's expected output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Reference {
    /// The interpreter, which also detects undefined behaviour
    #[value(name = "interp")]
    Interpreter,
    /// `-O0`, for a module that the interpreter cannot run
    #[value(name = "O0")]
    Unoptimised,
    /// `-O0`, with every run linked as an executable, for a module that replaces functions of libc
    #[value(name = "O0-linked")]
    UnoptimisedExecutable,
}

/// Returns the command-line spelling of `value`.
pub(crate) fn get_option_name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is hidden").get_name().into()
}

/// A test case, whose entry point is `@{name}_run(u64) -> u64`.
pub struct Case {
    /// The prefix of its symbols, which must be unique in a [`Batch`].
    pub name: String,
    /// The pmir source of its top-level items.
    pub text: String,
    /// Statements that `@main` executes after it has printed the results of every case. They may end the process.
    pub epilogue: String,
}

/// Test cases that share a module.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// Top-level items that every case may use.
    pub prelude: &'a str,
    /// The cases, in order of execution.
    pub cases: &'a [Case],
    /// The arguments for which each case's entry point is called.
    pub inputs: &'a [u64],
    /// The terminator of `@main`, which executes after the output is flushed.
    pub terminator: &'a str,
    /// The source of the expected output.
    pub reference: Reference,
}

impl Batch<'_> {
    /// Generates a module whose `@main` prints one line for each case, with its result for each input.
    pub fn generate_module(self) -> String {
        let mut text = format!("fn @printf(*const char, ...) -> i32\nfn @fflush(*void) -> i32\n{}", self.prelude);
        let mut main_body = String::new();
        for Case { name, text: items, .. } in self.cases {
            text.push_str(items);
            let _ = writeln!(main_body, "  call @show(\"{name}\", @{name}_run)");
        }
        for case in self.cases.iter().filter(|case| !case.epilogue.is_empty()) {
            let _ = writeln!(main_body, "  {}", case.epilogue);
        }
        let calls: Vec<_> = self.inputs.iter().map(|input| format!("(call %run((call @opaque({input}))))")).collect();
        let (specifiers, calls, terminator) = (" %lx".repeat(calls.len()), calls.join(", "), self.terminator);
        text + &format!(
            "fn @opaque(%x: u64) -> u64 {{ %slot = alloca u64; volatile_store %slot, %x; return (volatile_load %slot) }}
#[noinline] fn @show(%name: *const char, %run: *fn(u64) -> u64) {{
  call @printf(\"%s{specifiers}\\n\", %name, {calls})
  return
}}
fn @main() -> i32 {{\n{main_body}  call @fflush(null)\n  {terminator}\n}}\n"
        )
    }
}

/// How often the interpreter executed each opcode. The key `total` maps to the sum.
pub type OpcodeCounts = BTreeMap<String, u64>;

/// The result of running one module on the reference and on each engine.
pub enum Verdict {
    /// Every engine produced the expected output. The counts are empty unless the reference is the interpreter.
    Agreed(OpcodeCounts),
    /// The reference rejected the module, failed, or detected undefined behaviour, as the message describes.
    Invalid(String),
    /// The engine failed or produced different output, as the message describes.
    Disagreed(Engine, String),
}

/// A differential test configuration.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    /// The binary under test.
    pub pmir: &'a Pmir,
    /// The target of the compiled code, which the interpreter also simulates.
    pub target: ToolchainTarget,
    /// The engines to compare with the reference.
    pub engines: &'a [Engine],
}

impl Comparison<'_> {
    /// Creates the command `pmir SUBCOMMAND INPUT`. It is single-threaded, because batches already run in parallel.
    fn create_pmir_command(self, subcommand: &str, input: &Path) -> Command {
        let mut command = self.pmir.create_command(subcommand);
        command.arg(input).args(["-j", "1"]);
        command
    }

    /// Builds and runs `source`. Returns the program's output, or that of the first build step that fails.
    fn run_engine(self, engine: Engine, reference: Reference, source: &Path, directory: &Path) -> Result<Output> {
        let level = if engine == Engine::Unoptimised { "-O0" } else { "-O2" };
        if self.target.is_host() && engine != Engine::OpenWorld && reference != Reference::UnoptimisedExecutable {
            return run_with_timeout(self.create_pmir_command("run", source).args([level, "--verify-each"]), directory);
        }
        let (object, executable) = (directory.join("case.o"), directory.join("case"));
        let mut build = self.create_pmir_command("build", source);
        build.args([level, "--verify-each"]);
        if engine == Engine::OpenWorld {
            let output =
                run_with_timeout(build.args(["--target", self.target.triple(), "-c", "-o"]).arg(&object), directory)?;
            if !output.status.success() {
                return Ok(output);
            }
            build = self.create_pmir_command("build", &object);
        }
        let output =
            run_with_timeout(build.args(["--target", self.target.triple(), "-o"]).arg(&executable), directory)?;
        if !output.status.success() {
            return Ok(output);
        }
        run_with_timeout(&self.target.create_run_command(&executable), directory)
    }

    /// Runs the module `text` on `reference` and then on each engine, and stops at the first disagreement.
    pub fn compare_engines(self, text: &str, reference: Reference) -> Result<Verdict> {
        let scratch = tempfile::tempdir()?;
        let (directory, source) = (scratch.path(), scratch.path().join("case.pmir"));
        fs::write(&source, text)?;
        let is_interpreted = reference == Reference::Interpreter;
        let expected = if is_interpreted {
            let flags = ["--engine", "interp", "--count-ops", "--target", self.target.triple()];
            run_with_timeout(self.create_pmir_command("run", &source).args(flags), directory)?
        } else {
            self.run_engine(Engine::Unoptimised, reference, &source, directory)?
        };
        let stderr = String::from_utf8_lossy(&expected.stderr);
        let is_deliberate_abort = stderr.contains("error: trap: explicit") || stderr.contains("error: terminate:");
        if !(expected.status.success() || is_interpreted && is_deliberate_abort) {
            return Ok(Verdict::Invalid(format_exit(&expected)));
        }
        for &engine in self.engines {
            if engine == Engine::Unoptimised && !is_interpreted {
                continue;
            }
            let actual = self.run_engine(engine, reference, &source, directory)?;
            if actual.stdout != expected.stdout || actual.status.success() != expected.status.success() {
                let difference = format_first_difference(&expected.stdout, &actual.stdout);
                return Ok(Verdict::Disagreed(engine, difference + &format_exit(&actual)));
            }
        }
        let mut counts = OpcodeCounts::new();
        for (opcode, count) in stderr.lines().filter_map(|line| line.strip_prefix("executed ")?.split_once(' ')) {
            counts.insert(opcode.into(), count.parse()?);
        }
        Ok(Verdict::Agreed(counts))
    }

    /// Checks `batch`. On a failure it bisects the cases, saves the smallest failing module, and returns an error that
    /// contains the module's path. That module has several cases if neither half of it fails by itself.
    pub fn check_batch(self, mut batch: Batch) -> Result<OpcodeCounts> {
        let (failed_engine, mut problem) = match self.compare_engines(&batch.generate_module(), batch.reference)? {
            Verdict::Agreed(counts) => return Ok(counts),
            Verdict::Invalid(problem) => (None, problem),
            Verdict::Disagreed(engine, problem) => (Some(engine), problem),
        };
        let comparison = Comparison { engines: failed_engine.as_slice(), ..self };
        'bisect: while batch.cases.len() > 1 {
            let (first_half, second_half) = batch.cases.split_at(batch.cases.len() / 2);
            for half in [first_half, second_half].map(|cases| Batch { cases, ..batch }) {
                if let Verdict::Invalid(message) | Verdict::Disagreed(_, message) =
                    comparison.compare_engines(&half.generate_module(), half.reference)?
                {
                    (batch, problem) = (half, message);
                    continue 'bisect;
                }
            }
            break;
        }
        let engine = failed_engine.map_or("the reference".into(), get_option_name);
        let (triple, reference) = (self.target.triple(), get_option_name(batch.reference));
        let summary = format!("{engine} fails on {triple}, with --reference {reference}\n{problem}");
        let path = save_reproducer(&format!("{}-{triple}", batch.cases[0].name), &summary, &batch.generate_module())?;
        Err(format!("{}: {summary}", path.display()).into())
    }
}

/// Runs the program and arguments of `command` in `directory`, and kills it after [`TIMEOUT_SECONDS`].
fn run_with_timeout(command: &Command, directory: &Path) -> Result<Output> {
    let mut timeout = Command::new("timeout");
    timeout.args(["--signal=KILL", TIMEOUT_SECONDS]).arg(command.get_program()).args(command.get_args());
    timeout.current_dir(directory).capture_output()
}

/// Formats the exit status and the start of standard error, omitting the interpreter's opcode counts.
fn format_exit(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("executed ")).take(MAX_STDERR_LINES).collect();
    format!("{}\n{}", output.status, lines.join("\n"))
}

/// Formats the first line of `expected` that differs in `actual`. The result is empty if there is none.
fn format_first_difference(expected: &[u8], actual: &[u8]) -> String {
    let (expected, actual) = (String::from_utf8_lossy(expected), String::from_utf8_lossy(actual));
    for (expected_line, actual_line) in expected.lines().zip(actual.lines().chain(["nothing"])) {
        if expected_line != actual_line {
            return format!("expected {expected_line}\nprinted  {actual_line}\n");
        }
    }
    String::new()
}

/// Writes `module` to `target/stress/NAME.pmir`, with `summary` as a leading comment, and returns the path.
fn save_reproducer(name: &str, summary: &str, module: &str) -> Result<PathBuf> {
    let directory = repository_root().join("target/stress");
    fs::create_dir_all(&directory)?;
    let path = directory.join(name).with_extension("pmir");
    fs::write(&path, summary.lines().map(|line| format!("// {line}\n")).collect::<String>() + module)?;
    Ok(path)
}

/// Sums the opcode counts of `results`. If any batch failed, returns an error that lists every failure.
pub(crate) fn merge_results(results: Vec<Result<OpcodeCounts>>) -> Result<OpcodeCounts> {
    let (mut total, mut errors) = (OpcodeCounts::new(), Vec::new());
    for result in results {
        match result {
            Ok(counts) => {
                for (opcode, count) in counts {
                    *total.entry(opcode).or_default() += count;
                }
            }
            Err(error) => errors.push(error.to_string()),
        }
    }
    if !errors.is_empty() {
        return Err(format!("{} batches failed\n\n{}", errors.len(), errors.join("\n\n")).into());
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merge_sums_counts_and_reports_every_failure() {
        let create_counts = |count| OpcodeCounts::from([("add".into(), count)]);
        assert_eq!(merge_results(vec![Ok(create_counts(2)), Ok(create_counts(3))]).unwrap(), create_counts(5));
        let error = merge_results(vec![Err("a".into()), Ok(create_counts(1)), Err("b".into())]).unwrap_err();
        assert_eq!(error.to_string(), "2 batches failed\n\na\n\nb");
    }

    #[test]
    fn missing_line_is_reported_as_the_first_difference() {
        assert_eq!(format_first_difference(b"p0 1\np1 2\n", b"p0 1\n"), "expected p1 2\nprinted  nothing\n");
    }
}
