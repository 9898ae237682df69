//! Differential testing of the interpreter, `-O0` and `-O2` on random well-defined programs.

mod generate;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use clap::ValueEnum;
use pmir_test_support::Result;
use rayon::prelude::*;

pub use self::generate::Shape;
use super::engines::{Batch, Comparison, OpcodeCounts, Reference, merge_results};

const INPUTS: &[u64] = &[0, 0x9e37_79b9_7f4a_7c15, 0xffff_ffff_0000_0a5b];
/// The terminators of `@main`. A module that traps or calls `std::terminate` covers opcodes that no returning case can.
const TERMINATORS: &[&str] = &["return 0", "trap", "throw i32(0) unwind terminate"];

/// The programs that share a module. They all have the same [`Reference`].
struct ModulePlan {
    seeds: Vec<u64>,
    terminator: &'static str,
}

/// Distributes `seeds` over modules of at most `programs_per_module` programs.
fn plan_modules(seeds: Range<u64>, programs_per_module: u64) -> Vec<ModulePlan> {
    let mut plans = Vec::new();
    for &reference in Reference::value_variants() {
        let group: Vec<_> = seeds.clone().filter(|&seed| generate::get_reference(seed) == reference).collect();
        // Only the interpreter distinguishes a deliberate trap from a crash.
        let terminators = if reference == Reference::Interpreter { TERMINATORS } else { &TERMINATORS[..1] };
        for (seeds, terminator) in group.chunks(programs_per_module as usize).zip(terminators.iter().cycle()) {
            plans.push(ModulePlan { seeds: seeds.to_vec(), terminator });
        }
    }
    plans
}

impl ModulePlan {
    /// Generates the programs, and passes them as a batch to `use_batch`. Returns its result and the programs' shapes.
    fn generate_batch<T>(&self, enabled_shapes: &[Shape], use_batch: impl FnOnce(Batch) -> T) -> (T, Vec<Shape>) {
        let (mut cases, mut shapes, mut reserved_symbols) = (Vec::new(), Vec::new(), BTreeSet::new());
        if self.terminator != TERMINATORS[0] {
            reserved_symbols.insert(generate::EXIT_RESERVATION);
        }
        for &seed in &self.seeds {
            let program = generate::generate_program(seed, enabled_shapes, &mut reserved_symbols);
            cases.push(program.case);
            shapes.extend(program.shapes);
        }
        let reference = generate::get_reference(self.seeds[0]);
        let prelude = &generate::generate_prelude(reference);
        (use_batch(Batch { prelude, cases: &cases, inputs: INPUTS, terminator: self.terminator, reference }), shapes)
    }
}

/// Generates the modules that run the programs for `seeds`: one module for each [`Reference`] among them.
pub fn generate_modules(seeds: Range<u64>, enabled_shapes: &[Shape]) -> Vec<String> {
    let plans = plan_modules(seeds.clone(), seeds.end - seeds.start);
    plans.iter().map(|plan| plan.generate_batch(enabled_shapes, |batch| batch.generate_module()).0).collect()
}

/// The coverage of a successful run.
#[derive(Debug)]
pub struct Coverage {
    /// The number of programs that the interpreter ran.
    pub interpreted_count: u64,
    /// The opcodes that the interpreter executed in those programs.
    pub opcode_counts: OpcodeCounts,
    /// The number of programs that contain each shape.
    pub shape_counts: BTreeMap<Shape, u64>,
}

/// Checks the programs for `seeds`, with at most `programs_per_module` in one module.
pub fn check_programs(
    comparison: Comparison,
    seeds: Range<u64>,
    programs_per_module: u64,
    enabled_shapes: &[Shape],
) -> Result<Coverage> {
    let check_module = |plan: ModulePlan| {
        plan.generate_batch(enabled_shapes, |batch| {
            let result = comparison.check_batch(batch);
            // A long run reports each failure as soon as it occurs.
            result.inspect_err(|error| eprintln!("{}", error.to_string().lines().next().unwrap_or_default()))
        })
    };
    let plans = plan_modules(seeds.clone(), programs_per_module);
    let (results, shapes): (Vec<_>, Vec<_>) = plans.into_par_iter().with_max_len(1).map(check_module).unzip();
    let mut shape_counts: BTreeMap<_, _> = enabled_shapes.iter().map(|&shape| (shape, 0)).collect();
    for shape in shapes.into_iter().flatten() {
        *shape_counts.entry(shape).or_default() += 1;
    }
    let interpreted_count =
        seeds.filter(|&seed| generate::get_reference(seed) == Reference::Interpreter).count() as u64;
    Ok(Coverage { interpreted_count, opcode_counts: merge_results(results)?, shape_counts })
}

impl Coverage {
    /// Returns those of `mnemonics` that a well-defined program can execute, but that no program did.
    pub fn find_unexecuted_opcodes<'a>(&self, mnemonics: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        // The first three are not instructions, and executing `unreachable` is undefined behaviour.
        const NEVER_EXECUTED: &[&str] = &["const", "param", "thrown", "unreachable"];
        mnemonics.filter(|name| !self.opcode_counts.contains_key(*name) && !NEVER_EXECUTED.contains(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_partition_the_seeds_by_reference() {
        let mut seeds = Vec::new();
        for plan in plan_modules(10..110, 7) {
            let reference = generate::get_reference(plan.seeds[0]);
            assert!(plan.seeds.len() <= 7);
            assert!(plan.seeds.iter().all(|&seed| generate::get_reference(seed) == reference));
            assert!(reference == Reference::Interpreter || plan.terminator == "return 0");
            seeds.extend(plan.seeds);
        }
        seeds.sort();
        assert!(seeds.into_iter().eq(10..110));
    }

    #[test]
    fn modules_are_deterministic_and_contain_no_name_placeholder() {
        let modules = generate_modules(0..40, Shape::list_all());
        assert_eq!(modules, generate_modules(0..40, Shape::list_all()));
        assert!(modules.iter().all(|module| !module.contains('$')));
    }
}
