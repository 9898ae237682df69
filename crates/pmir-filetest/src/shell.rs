//! Executes `RUN:` lines without a shell, for the subset of lit's language that has pipes, `&&`, redirections and `not`.
//!
//! The commands of a pipeline run one after another, and a temporary file carries the output of each to the next.

use std::fs::{self, File, OpenOptions};
use std::io::{Seek, Write};
use std::process::Command;

use crate::annotations::RunLine;
use crate::command_line::{Stream, Token, check_expansions, expand_substitutions, tokenize_command};
use crate::process::{read_captured, read_limited};
use crate::{Failure, Outcome, Test, filecheck};

/// The exit status of a Rust program that panicked, which `not` does not count as a clean failure.
const PANIC_EXIT_CODE: i32 = 101;

/// Runs the file's `RUN:` lines in order, up to the first that fails.
pub fn execute_run_lines(test: &Test, outcome: &mut Outcome) {
    for RunLine { line, text } in &test.annotations.run_lines {
        if let Err(failure) = execute_line(test, text) {
            let message = format!("RUN: {text}\n{}", failure.message);
            outcome.failures.push(Failure::at_line(failure.line.unwrap_or(*line), message));
            return;
        }
        outcome.passed_count += 1;
    }
}

fn execute_line(test: &Test, text: &str) -> Result<(), Failure> {
    check_expansions(text).map_err(Failure::new)?;
    for pipeline in tokenize_command(text).map_err(Failure::new)?.split(|token| *token == Token::And) {
        let mut input = File::open("/dev/null")?;
        for command_tokens in pipeline.split(|token| *token == Token::Pipe) {
            input = execute_command(test, command_tokens, input)?;
        }
    }
    Ok(())
}

/// A command's standard streams.
struct Streams {
    input: File,
    output: File,
    error: File,
}

impl Streams {
    fn get_mut(&mut self, stream: Stream) -> &mut File {
        match stream {
            Stream::Output => &mut self.output,
            Stream::Error => &mut self.error,
        }
    }

    fn open_file(&self, test: &Test, name: Option<&Token>, options: &OpenOptions) -> Result<File, Failure> {
        let Some(Token::Word(name)) = name else { return Err(Failure::new("a file name must follow `<` or `>`")) };
        let name = expand_substitutions(test, name);
        let file = match name.as_str() {
            // Opening these by path would return the streams of the test runner, not those of the command.
            "/dev/stdin" => self.input.try_clone(),
            "/dev/stdout" => self.output.try_clone(),
            "/dev/stderr" => self.error.try_clone(),
            _ => options.open(test.working_directory.path().join(&name)),
        };
        file.map_err(|error| Failure::new(format!("cannot open {name}: {error}")))
    }

    /// Applies the redirections among `tokens` from left to right, and returns the other words.
    fn apply_redirections(&mut self, test: &Test, tokens: &[Token]) -> Result<Vec<String>, Failure> {
        let mut words = Vec::new();
        let mut tokens = tokens.iter();
        while let Some(token) = tokens.next() {
            let mut options = OpenOptions::new();
            match *token {
                Token::Word(ref word) => words.push(expand_substitutions(test, word)),
                Token::Read => self.input = self.open_file(test, tokens.next(), options.read(true))?,
                Token::Write(stream) => {
                    *self.get_mut(stream) =
                        self.open_file(test, tokens.next(), options.write(true).create(true).truncate(true))?
                }
                Token::Append(stream) => {
                    *self.get_mut(stream) = self.open_file(test, tokens.next(), options.append(true).create(true))?
                }
                Token::Duplicate { stream, source } => *self.get_mut(stream) = self.get_mut(source).try_clone()?,
                Token::Pipe | Token::And => unreachable!("the line was split at these"),
            }
        }
        Ok(words)
    }
}

/// Runs one command of a pipeline, and returns the input of the next.
fn execute_command(test: &Test, tokens: &[Token], input: File) -> Result<File, Failure> {
    let (mut pipe, error_log) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut streams = Streams { input, output: pipe.try_clone()?, error: error_log.try_clone()? };
    let words = streams.apply_redirections(test, tokens)?;
    let not_count = words.iter().take_while(|word| *word == "not").count();
    let must_fail = not_count % 2 == 1;
    let [program, args @ ..] = &words[not_count..] else { return Err(Failure::new("a command is missing")) };
    let unexpected_success = || Failure::new(format!("`{program}` should have failed"));
    if program == "FileCheck" {
        match (run_file_check(test, args, &streams.input)?, must_fail) {
            (MatchResult::Match, true) => return Err(unexpected_success()),
            (MatchResult::Match, false) => {}
            (MatchResult::Mismatch(failure), true) => writeln!(streams.error, "error: {}", failure.message)?,
            (MatchResult::Mismatch(failure), false) => return Err(failure),
        }
    } else {
        let mut command = if program == "pmir" { Command::new(&test.runner.pmir) } else { Command::new(program) };
        let status =
            test.run_command(command.args(args).stdin(streams.input).stdout(streams.output).stderr(streams.error))?;
        match (status.code(), must_fail) {
            (Some(0), true) => return Err(unexpected_success()),
            (Some(0), false) => {}
            (Some(code), true) if code != PANIC_EXIT_CODE => {}
            _ => {
                let is_merged = tokens.contains(&Token::Duplicate { stream: Stream::Error, source: Stream::Output });
                let log = String::from_utf8_lossy_owned(read_captured(if is_merged { &pipe } else { &error_log })?);
                return Err(Failure::new(format!("`{program}` ended with {status}\n{log}").trim_end()));
            }
        }
    }
    pipe.rewind()?;
    Ok(pipe)
}

/// The result of FileCheck for valid checks.
enum MatchResult {
    Match,
    Mismatch(Failure),
}

/// Runs the built-in FileCheck. Invalid or unsupported checks are an error rather than a mismatch, so that they do not
/// satisfy `not`.
fn run_file_check(test: &Test, args: &[String], input: &File) -> Result<MatchResult, Failure> {
    let options = filecheck::FileCheckOptions::parse(args).map_err(Failure::new)?;
    let read_file = |name: &str| {
        let bytes = fs::read(test.working_directory.path().join(name));
        bytes.map_err(|error| Failure::new(format!("cannot read {name}: {error}")))
    };
    let input = match options.input_file.as_deref() {
        None | Some("-" | "/dev/stdin") => read_limited(input)?,
        Some(name) => read_file(name)?,
    };
    let checks = read_file(&options.check_file)?;
    let result = filecheck::check_input(&String::from_utf8_lossy(&checks), &String::from_utf8_lossy(&input), &options);
    let Err(mismatch) = result else { return Ok(MatchResult::Match) };
    let is_test_file = test.path.as_os_str() == options.check_file.as_str();
    let failure = Failure { line: mismatch.line.filter(|_| is_test_file), message: mismatch.message };
    if mismatch.is_invalid_check { Err(failure) } else { Ok(MatchResult::Mismatch(failure)) }
}
