//! Runs a small, fixed set of the seeds of `cargo xtask stress programs` and `cargo xtask stress folds`.

use pmir_test_support::ToolchainTarget;
use pmir_testgen::engines::{Comparison, Engine};
use pmir_testgen::programs::Shape;
use pmir_testgen::{folds, programs};

use crate::common::{RunCommand, Scratch, binary, has_tools};

/// Runs `check` on `target`, if its programs can be linked and run here.
fn check_on_target<T>(
    target: ToolchainTarget,
    engines: &[Engine],
    check: impl FnOnce(Comparison) -> pmir_test_support::Result<T>,
) -> Option<T> {
    let pmir = &binary();
    has_tools(target.required_tools())
        .then(|| check(Comparison { pmir, target, engines }).unwrap_or_else(|error| panic!("{error}")))
}

#[test]
fn programs_agree_on_x86_64() {
    let check = |engines: Comparison| programs::check_programs(engines, 0..500, 125, Shape::list_all());
    if let Some(coverage) = check_on_target(ToolchainTarget::X86_64, Engine::ALL, check) {
        let counts = &coverage.opcode_counts;
        assert!(counts["total"] >= 200 * coverage.interpreted_count, "the programs have become short: {counts:?}");
        assert_eq!(coverage.find_unexecuted_opcodes(pmir::ir::Op::mnemonics()), [""; 0]);
        for shape in Shape::list_all() {
            assert!(coverage.shape_counts[shape] > 0, "no program has the shape {}", shape.get_name());
        }
    }
}

#[test]
fn programs_agree_on_aarch64() {
    check_on_target(ToolchainTarget::Aarch64, Engine::ALL, |engines| {
        programs::check_programs(engines, 1000..1125, 125, Shape::list_all())
    });
}

#[test]
fn every_pass_changes_some_program() {
    let scratch = Scratch::default();
    let file = scratch.write("programs.pmir", &programs::generate_modules(0..150, Shape::list_all())[0]);
    let output =
        scratch.pmir("opt").args(["-O2", "--whole-program", "--print-changed"]).arg(file).capture_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    for name in pmir_opt::PASSES.iter().map(|pass| pass.name) {
        let has_changed = ["changed", "removed"].iter().any(|verb| log.contains(&format!("// {name} {verb} ")));
        assert!(has_changed, "no random program is changed by `{name}`");
    }
}

#[test]
fn member_pointer_folds_agree() {
    for target in [ToolchainTarget::X86_64, ToolchainTarget::Aarch64] {
        check_on_target(target, &[Engine::Unoptimised], |engines| folds::check_folds(engines, 41));
    }
}
