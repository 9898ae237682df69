//! Measures pmir against other compilers, the *peers*, and against a baseline build of pmir, and prints the tables.

use std::path::PathBuf;
use std::process::Command;

use pmir_test_support::{Pmir, Result};

use crate::measure::{Usage, measure_command};

/// The arguments that select what pmir is compared with.
#[derive(clap::Args)]
pub struct ComparisonArgs {
    /// Also measure this pmir binary, in the same run; a ratio above 1 means that it costs more than the current one
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Do not build or run the C++ and LLVM peers
    #[arg(long)]
    no_peers: bool,
}

impl ComparisonArgs {
    /// Returns the binary that `--baseline` names, if any.
    pub(super) fn locate_baseline(&self) -> Result<Option<Pmir>> {
        let Some(path) = &self.baseline else { return Ok(None) };
        let path =
            path.canonicalize().map_err(|error| format!("cannot find the baseline {}: {error}", path.display()))?;
        Ok(Some(Pmir(path)))
    }

    pub(super) fn includes_peers(&self) -> bool {
        !self.no_peers
    }
}

/// Returns each command's minimum usage over `run_count` runs, but at least one. The commands run round-robin, so that
/// a change in the machine's speed affects them equally.
pub(super) fn measure_interleaved(commands: &mut [Command], run_count: usize) -> Result<Vec<Usage>> {
    let mut minimums = commands.iter_mut().map(measure_command).collect::<Result<Vec<_>>>()?;
    for _ in 1..run_count {
        for (minimum, command) in minimums.iter_mut().zip(&mut *commands) {
            *minimum = minimum.min_per_field(measure_command(command)?);
        }
    }
    Ok(minimums)
}

/// Prints one row of a Markdown table.
pub(super) fn print_row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

/// Prints the header of a Markdown table.
pub(super) fn print_header(titles: impl IntoIterator<Item = String>) {
    let titles: Vec<_> = titles.into_iter().collect();
    let separators = vec!["---".to_owned(); titles.len()];
    print_row(titles);
    print_row(separators);
}

/// The ratios of a table's rows, by group.
#[derive(Default)]
pub(super) struct GroupSummary(Vec<Group>);

struct Group {
    name: String,
    /// For each row, one ratio for each reference that pmir is compared with.
    rows: Vec<Vec<f64>>,
}

impl GroupSummary {
    pub(super) fn add_row(&mut self, group_name: &str, ratios: Vec<f64>) {
        match self.0.iter_mut().find(|group| group.name == group_name) {
            Some(group) => group.rows.push(ratios),
            None => self.0.push(Group { name: group_name.to_owned(), rows: vec![ratios] }),
        }
    }

    /// Prints the geometric mean and the minimum of each group's ratios, which are in the order of `ratio_titles`.
    pub(super) fn print_table(&self, ratio_titles: &[String]) {
        if ratio_titles.is_empty() {
            return;
        }
        println!();
        let titles = ratio_titles.iter().flat_map(|title| [format!("{title}, geometric mean"), "Worst row".to_owned()]);
        print_header(["Group".to_owned()].into_iter().chain(titles));
        for Group { name, rows } in &self.0 {
            let mut cells = vec![name.clone()];
            for column in 0..ratio_titles.len() {
                let ratios = rows.iter().map(|ratios| ratios[column]);
                let mean = (ratios.clone().map(f64::ln).sum::<f64>() / rows.len() as f64).exp();
                cells.extend([mean, ratios.fold(f64::INFINITY, f64::min)].map(|ratio| format!("{ratio:.2}x")));
            }
            print_row(cells);
        }
    }
}

/// Fails if one of the `selected` names is not among the `known` names of this `kind`.
pub(crate) fn check_selection(kind: &str, selected: &[String], known: &[&str]) -> Result {
    match selected.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(format!("there is no {kind} `{name}`; choose from {}", known.join(", ")).into()),
        None => Ok(()),
    }
}
