//! The entry point of `cargo xtask`, which runs the project's tests, benchmarks and stress checks.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use xtask::{bench, package, qemu, stress, test};

/// Development commands. The environment variable `PMIR` names the binary to use; by default, a release binary is
/// built.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
struct Cli {
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Run every test, installing the Debian packages that they need when run as root
    Test(test::Args),
    /// Install from git and from the output of `cargo package`, and smoke-test both installations
    Package,
    /// Run the test files on the JIT of an AArch64 build of pmir, under qemu
    Qemu(qemu::Args),
    /// Benchmark pmir against other compilers: run every benchmark, or the one named
    Bench {
        #[command(subcommand)]
        job: Option<bench::Job>,
    },
    /// Run the long differential checks: all of them, or the one named
    Stress {
        #[command(subcommand)]
        job: Option<stress::Job>,
    },
}

/// Returns the job from the command line, or every job with its default arguments if there is none.
fn select_jobs<Job: Subcommand>(selected: Option<Job>) -> Vec<Job> {
    if let Some(job) = selected {
        return vec![job];
    }
    let command = Job::augment_subcommands(clap::Command::new("job"));
    let parse_with_defaults = |name: &str| Job::from_arg_matches(&command.clone().get_matches_from(["job", name]));
    command
        .get_subcommands()
        .map(|job| parse_with_defaults(job.get_name()).unwrap_or_else(|error| error.exit()))
        .collect()
}

fn main() -> ExitCode {
    let result = match Cli::parse().task {
        Task::Test(args) => test::run_command(&args),
        Task::Package => package::run_command(),
        Task::Bench { job } => select_jobs(job).into_iter().try_for_each(bench::Job::run_command),
        Task::Qemu(args) => qemu::run_command(&args),
        Task::Stress { job } => select_jobs(job).into_iter().try_for_each(stress::Job::run_command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
