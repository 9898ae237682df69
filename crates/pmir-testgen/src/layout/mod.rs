//! Compares the ABI that pmir, g++ and Clang compute for the same random hierarchies.
//!
//! `source` emits each hierarchy in both languages, so that sizes, offsets, member pointers, vtables, construction
//! vtables, VTTs, RTTI and mangled names all appear in the object file. `symbols` reads the three object files and
//! groups their symbols by class, and `oracle` decides whether pmir's are correct.

mod oracle;
mod source;
mod symbols;

use std::ops::Range;
use std::path::PathBuf;

use pmir_test_support::{Compiler, Pmir, Result};

use self::oracle::{DivergenceState, PerCompiler, check_class};
use self::symbols::{ClassKey, ObjectSymbols, find_owning_class};
use crate::batches::{BatchOptions, Report};
use crate::build_directory::BuildDirectory;
use crate::hierarchy::{Hierarchy, Purpose};

const BATCH_SIZE: u64 = 100;

/// Compares the objects that `pmir`, g++ and Clang build for `hierarchy_count` hierarchies on each target.
pub fn check_hierarchies(pmir: &Pmir, hierarchy_count: u64, options: &BatchOptions) -> Result {
    options.run_batches("layout", hierarchy_count, BATCH_SIZE, |directory, seeds| check_batch(pmir, directory, seeds))
}

fn check_batch(pmir: &Pmir, directory: &BuildDirectory, seeds: Range<u64>) -> Result<Report> {
    let hierarchies: Vec<_> = seeds.map(|seed| Hierarchy::generate(seed, Purpose::Layout)).collect();
    let mut objects = compile_hierarchies(pmir, directory, &hierarchies)?;
    let mut report = Report::default();
    check_undefined_symbols(&objects, &mut report);

    let mut take_symbols = |key| PerCompiler {
        gxx: objects.gxx.take_class(key),
        clang: objects.clang.take_class(key),
        pmir: objects.pmir.take_class(key),
    };
    check_class("a symbol of no class", &take_symbols(None), &mut DivergenceState::default(), &mut report);
    for hierarchy in &hierarchies {
        let seed = hierarchy.seed;
        report.add_count("hierarchies", 1);
        report.add_count("classes", hierarchy.classes.len());
        let mut states = Vec::new();
        for class_index in 0..hierarchy.classes.len() {
            let mut state = compute_divergence_state(hierarchy, class_index, &states);
            let symbols = take_symbols(Some(ClassKey { seed, class_index }));
            check_class(&format!("seed {seed}, class {class_index}"), &symbols, &mut state, &mut report);
            states.push(state);
        }
    }
    assert!(objects.to_array().iter().all(|object| object.defined.is_empty()), "a symbol names an unknown class");
    Ok(report)
}

fn compile_hierarchies(
    pmir: &Pmir,
    directory: &BuildDirectory,
    hierarchies: &[Hierarchy],
) -> Result<PerCompiler<ObjectSymbols>> {
    let source = source::generate_source(hierarchies);
    let runtime = directory.compile_cpp(Compiler::Gxx, "report", include_str!("report.cpp"))?;
    let read_symbols = |object: PathBuf| {
        // Most functions are only declared, and `main` calls none of them.
        let link_flags = ["-no-pie", "-Wl,--unresolved-symbols=ignore-all"];
        ObjectSymbols::read_object(&object, &directory.link_and_run(&[&object, &runtime], &link_flags)?)
    };
    let pmir_source = directory.write_file("batch.pmir", &source.pmir)?;
    Ok(PerCompiler {
        gxx: read_symbols(directory.compile_cpp(Compiler::Gxx, "batch", &source.cpp)?)?,
        clang: read_symbols(directory.compile_cpp(Compiler::Clang, "batch", &source.cpp)?)?,
        pmir: read_symbols(directory.compile_pmir(pmir, "batch", &[&pmir_source], &["-O0"])?)?,
    })
}

/// Reports each symbol that pmir leaves undefined although g++ defines it and Clang does not import it.
fn check_undefined_symbols(PerCompiler { gxx, clang, pmir }: &PerCompiler<ObjectSymbols>, report: &mut Report) {
    for name in &pmir.undefined {
        let is_defined_by_gxx = gxx.defined.get(&find_owning_class(name)).is_some_and(|class| class.contains_key(name));
        if is_defined_by_gxx && !clang.undefined.contains(name) {
            report.failures.push(format!("pmir uses {name} without defining it"));
        }
    }
}

/// Combines a class's own possible divergences with those of the classes that its symbols depend on.
/// `earlier_states` contains the state of every class before `class_index`.
fn compute_divergence_state(
    hierarchy: &Hierarchy,
    class_index: usize,
    earlier_states: &[DivergenceState],
) -> DivergenceState {
    let class = &hierarchy.classes[class_index];
    let mut state =
        DivergenceState { possible: hierarchy.find_divergences(class_index).into_iter().collect(), is_observed: false };
    // The thunks of a covariant method depend on the base offsets of its result class.
    let result_classes =
        class.members.iter().filter_map(|member| hierarchy.get_signature(class_index, member).result.pointee_class());
    for dependency in class.component_classes().chain(result_classes.filter(|&result| result < class_index)) {
        state.possible.extend(&earlier_states[dependency].possible);
        state.is_observed |= earlier_states[dependency].is_observed;
    }
    state
}
