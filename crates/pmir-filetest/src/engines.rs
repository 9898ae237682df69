//! Executes a test file on every available combination of engine, optimisation level and target.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

use pmir::{Level, Linker, Target, emulator};
use rayon::prelude::*;

use crate::command_line::expand_substitutions;
use crate::process::{CommandOutput, is_installed};
use crate::{Failure, Outcome, Test};

/// An execution engine, with its optimisation level and target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Interpreter,
    Jit(Level),
    Linked(Level, Target),
}

/// A set of engines, as named on a `NOT-ON:` line or by `--engine`.
#[derive(Clone, Copy)]
pub enum Selector {
    /// The interpreter, spelled `interp`.
    Interpreter,
    /// The JIT at every optimisation level, spelled `jit`.
    Jit,
    /// Linked executables at every level and for every target, spelled `linked`.
    Linked,
    /// The compiling engines at one optimisation level, spelled `O0` or `O2`.
    Level(Level),
    /// The engines for one target, spelled `x86_64` or `aarch64`.
    Target(Target),
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name {
            "interp" => Self::Interpreter,
            "jit" => Self::Jit,
            "linked" => Self::Linked,
            "O0" => Self::Level(Level::O0),
            "O2" => Self::Level(Level::O2),
            "x86_64" => Self::Target(Target::X86_64),
            "aarch64" => Self::Target(Target::Aarch64),
            _ => return Err(format!("`{name}` is none of interp, jit, linked, O0, O2, x86_64 and aarch64")),
        })
    }
}

/// Returns the architecture name of `target`, as in `NAME.aarch64.out`.
pub fn get_architecture_name(target: Target) -> &'static str {
    match target {
        Target::X86_64 => "x86_64",
        Target::Aarch64 => "aarch64",
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Engine::Interpreter => write!(formatter, "interp"),
            Engine::Jit(level) => write!(formatter, "jit -{level:?}"),
            Engine::Linked(level, target) => write!(formatter, "linked {} -{level:?}", get_architecture_name(target)),
        }
    }
}

impl Engine {
    fn list_all() -> Vec<Engine> {
        let mut engines = vec![Engine::Interpreter];
        for level in [Level::O0, Level::O2] {
            engines.push(Engine::Jit(level));
            engines.extend(Target::ALL.map(|target| Engine::Linked(level, target)));
        }
        engines
    }

    /// The target whose expected results apply to this engine.
    pub fn target(self) -> Target {
        if let Engine::Linked(_, target) = self { target } else { Target::host() }
    }

    fn is_selected_by(self, selector: Selector) -> bool {
        match (selector, self) {
            (Selector::Level(level), Engine::Jit(engine_level) | Engine::Linked(engine_level, _)) => {
                level == engine_level
            }
            (Selector::Target(target), _) => target == self.target(),
            (Selector::Interpreter, Engine::Interpreter)
            | (Selector::Jit, Engine::Jit(_))
            | (Selector::Linked, Engine::Linked(..)) => true,
            _ => false,
        }
    }

    /// Returns the linker driver or emulator that this engine requires, if it is not installed.
    fn find_missing_tool(self) -> Option<String> {
        let Engine::Linked(_, target) = self else { return None };
        std::iter::once(Linker::default_driver(target))
            .chain(emulator(target).into_iter().take(1))
            .find(|tool| !is_installed(tool))
    }
}

/// A test file prepared for one engine, which can be executed any number of times.
pub struct Launcher<'a> {
    test: &'a Test<'a>,
    /// The command line, to which the program's arguments are appended.
    command_line: Vec<OsString>,
}

impl<'a> Launcher<'a> {
    /// Links the file if the engine needs that. `flags` are passed to `pmir run` or `pmir build`.
    pub fn new(test: &'a Test<'a>, engine: Engine, flags: &[String]) -> Result<Self, Failure> {
        let create_launcher = |subcommand: &str, engine_flags: &[&str]| {
            let mut command_line: Vec<OsString> = vec![test.runner.pmir.clone().into(), subcommand.into()];
            command_line.push(test.path.clone().into());
            command_line.extend(test.annotations.link_arguments.iter().map(|word| resolve_link_argument(test, word)));
            command_line.extend(flags.iter().map(String::as_str).chain(engine_flags.iter().copied()).map(Into::into));
            Launcher { test, command_line }
        };
        match engine {
            Engine::Interpreter => Ok(create_launcher("run", &["--engine", "interp", "--"])),
            Engine::Jit(level) => {
                Ok(create_launcher("run", &["--engine", "jit", &format!("-{level:?}"), "--verify-each", "--"]))
            }
            Engine::Linked(level, target) => {
                let (level, triple) = (format!("-{level:?}"), target.name());
                let name = format!("{triple}{level}");
                let build_output =
                    create_launcher("build", &[&level, "--target", triple, "-o", &name]).run_program(&[])?;
                if !build_output.status.success() {
                    return Err(Failure::new(format!("`pmir build` ended with {}", build_output.describe_exit())));
                }
                let emulation = emulator(target).into_iter().map(Into::into);
                Ok(Self {
                    test,
                    command_line: emulation.chain([test.working_directory.path().join(name).into()]).collect(),
                })
            }
        }
    }

    /// Runs the program with `args` and waits for it to exit.
    pub fn run_program(&self, args: &[String]) -> Result<CommandOutput, Failure> {
        self.test.capture_command(Command::new(&self.command_line[0]).args(&self.command_line[1..]).args(args))
    }
}

/// Expands `word` from a `LINK:` line. A word that is not a flag is a path relative to the directory of the test.
fn resolve_link_argument(test: &Test, word: &str) -> OsString {
    let word = PathBuf::from(expand_substitutions(test, word));
    if word.as_os_str().as_encoded_bytes().starts_with(b"-") { word } else { test.directory().join(word) }.into()
}

/// Whether a `NOT-ON:` line of `test` names `target`.
pub fn is_target_excluded(test: &Test, target: Target) -> bool {
    test.annotations.exclusions.iter().any(|&selector| matches!(selector, Selector::Target(named) if named == target))
}

/// Returns the engines on which `test` runs, and records those with a missing tool in `outcome` as skipped.
fn select_engines(test: &Test, outcome: &mut Outcome) -> Vec<Engine> {
    let mut allowed = Engine::list_all();
    allowed.retain(|engine| !test.annotations.exclusions.iter().any(|&selector| engine.is_selected_by(selector)));
    if allowed.is_empty() {
        outcome.failures.push(Failure::new("`NOT-ON:` leaves no engine"));
    }
    let mut selected = Vec::new();
    for engine in allowed {
        if test.runner.engine_filter.is_some_and(|selector| !engine.is_selected_by(selector)) {
            continue;
        }
        match engine.find_missing_tool() {
            Some(tool) => outcome.skipped.push(format!("no {tool}")),
            None => selected.push(engine),
        }
    }
    selected
}

/// Calls `execute` in parallel for each engine of `test`. Returns the successful results, and records the failures in
/// `outcome`.
pub fn run_on_engines<T: Send>(
    test: &Test,
    outcome: &mut Outcome,
    execute: impl Fn(Engine) -> Result<T, Failure> + Sync,
) -> Vec<(Engine, T)> {
    let engines = select_engines(test, outcome);
    let results: Vec<_> = engines.into_par_iter().map(|engine| (engine, execute(engine))).collect();
    let mut successes = Vec::new();
    let mut failures = Vec::new();
    for (engine, result) in results {
        match result {
            Ok(value) => successes.push((engine, value)),
            Err(failure) => failures.push((engine, failure)),
        }
    }
    report_failures(outcome, failures);
    successes
}

/// Records `failures` in `outcome`. Identical failures are merged into one that lists their engines.
pub fn report_failures(outcome: &mut Outcome, failures: Vec<(Engine, Failure)>) {
    let mut groups: Vec<(Failure, Vec<String>)> = Vec::new();
    for (engine, failure) in failures {
        match groups.iter_mut().find(|(first, _)| first.line == failure.line && first.message == failure.message) {
            Some((_, engines)) => engines.push(engine.to_string()),
            None => groups.push((failure, vec![engine.to_string()])),
        }
    }
    for (Failure { line, message }, engines) in groups {
        outcome.failures.push(Failure { line, message: format!("on {}: {message}", engines.join(", ")) });
    }
}
