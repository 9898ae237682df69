//! Runs a check against the C++ compilers on batches of seeds in parallel, and aggregates the results.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use pmir_test_support::{Result, ToolchainTarget, repository_root};
use rayon::prelude::*;

use crate::build_directory::BuildDirectory;

/// The error message contains at most this many failures. The log file contains all of them.
const MAX_PRINTED_FAILURES: usize = 30;

/// The options that the layout check and the cross-link check share.
#[derive(Clone, Debug, clap::Args)]
pub struct BatchOptions {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The targets to compile for
    #[arg(long = "target", value_enum, default_values_t = ToolchainTarget::ALL)]
    pub targets: Vec<ToolchainTarget>,
    /// The directory that keeps sources and objects, for debugging and as a cache for the next run
    #[arg(long, default_value_os_t = repository_root().join("target/stress"))]
    pub directory: PathBuf,
}

/// The statistics and failures of one or more batches.
#[derive(Debug, Default)]
pub struct Report {
    /// Named statistics, which are printed at the end of the run.
    pub counters: BTreeMap<String, usize>,
    pub failures: Vec<String>,
}

impl Report {
    /// Adds `amount` to the counter `name`.
    pub fn add_count(&mut self, name: impl Into<String>, amount: usize) {
        *self.counters.entry(name.into()).or_default() += amount;
    }

    /// Adds the result of one batch. A batch that could not be built or run counts as one failure.
    fn merge_batch(&mut self, batch: Result<Report>) {
        match batch {
            Ok(Report { counters, failures }) => {
                for (name, amount) in counters {
                    self.add_count(name, amount);
                }
                self.failures.extend(failures);
            }
            Err(error) => self.failures.push(error.to_string()),
        }
    }
}

impl BatchOptions {
    /// Calls `check_batch` on `seed_count` seeds for each target, `batch_size` seeds at a time, and prints the totals.
    /// Returns an error if any batch has a failure.
    pub(crate) fn run_batches(
        &self,
        check_name: &str,
        seed_count: u64,
        batch_size: u64,
        check_batch: impl Fn(&BuildDirectory, Range<u64>) -> Result<Report> + Sync,
    ) -> Result {
        let end_seed = self.seed + seed_count;
        let first_seeds: Vec<_> = (self.seed..end_seed).step_by(batch_size as usize).collect();
        let mut failures = Vec::new();
        for &target in &self.targets {
            let run_batch = |&first_seed: &u64| {
                let seeds = first_seed..end_seed.min(first_seed + batch_size);
                let name = format!("{check_name}-{first_seed}-{}", seeds.end - 1);
                check_batch(&BuildDirectory::open(&self.directory, target, &name)?, seeds)
            };
            let results: Vec<_> = first_seeds.par_iter().with_max_len(1).map(run_batch).collect();
            let mut total = Report::default();
            for result in results {
                total.merge_batch(result);
            }
            let (triple, failure_count) = (target.triple(), total.failures.len());
            println!("{check_name}, {triple}, seeds {} to {}: {failure_count} failures", self.seed, end_seed - 1);
            for (name, count) in &total.counters {
                println!("{count:>10}  {name}");
            }
            failures.extend(total.failures.into_iter().map(|failure| format!("{triple}: {failure}")));
        }
        if failures.is_empty() {
            return Ok(());
        }
        let log_path = self.directory.join(format!("{check_name}.log"));
        std::fs::write(&log_path, failures.join("\n"))?;
        let excerpt = failures[..failures.len().min(MAX_PRINTED_FAILURES)].join("\n");
        let summary = format!("{} failures, logged in {}", failures.len(), log_path.display());
        Err(format!("{excerpt}\n{summary}; `--seed N --count 1` reproduces one").into())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use pmir_test_support::ScratchDir;

    use super::*;

    #[test]
    fn every_seed_is_checked_once_and_a_failed_batch_is_logged() {
        let scratch = ScratchDir::default();
        let options = BatchOptions { seed: 5, targets: vec![ToolchainTarget::X86_64], directory: scratch.dir().into() };
        let checked_seeds = Mutex::new(Vec::new());
        let result = options.run_batches("example", 7, 3, |_, seeds| {
            checked_seeds.lock().unwrap().extend(seeds.clone());
            if seeds.contains(&8) { Err("injected".into()) } else { Ok(Report::default()) }
        });
        let mut checked_seeds = checked_seeds.into_inner().unwrap();
        checked_seeds.sort();
        assert_eq!(checked_seeds, [5, 6, 7, 8, 9, 10, 11]);
        assert!(result.is_err());
        assert_eq!(scratch.read("example.log"), "x86_64-linux-gnu: injected");
    }
}
