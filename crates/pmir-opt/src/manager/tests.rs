use std::fmt::Write;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use pmir_abi::Target;
use pmir_ir::edit::iter_instructions;
use pmir_ir::{DebugScope, Level, Op, SourceMap};

use super::*;
use crate::options::World;

struct TestModule {
    module: Module,
    tables: AbiTables,
}

impl TestModule {
    /// Returns `None` if `source` is not a valid module.
    fn try_parse(source: &str) -> Option<Self> {
        let mut sources = SourceMap::default();
        sources.add("test.pmir", source.into()).unwrap();
        let (module, errors) = pmir_text::parse(sources);
        if !errors.is_empty() || !pmir_ir::verify(&module).is_empty() {
            return None;
        }
        let tables = AbiTables::new(&module.decls, Target::X86_64).ok()?;
        let is_valid = tables.view(&module.decls).check_module(&module).is_empty();
        is_valid.then_some(Self { module, tables })
    }

    fn parse(source: &str) -> Self {
        Self::try_parse(source).expect("the test's source is valid")
    }

    fn run_pipeline(&mut self, pipeline: &Pipeline, options: &PassOptions) -> PassResult<Vec<Remark>> {
        run(&mut self.module, &self.tables, pipeline, options, &mut ())
    }

    fn print(&self) -> String {
        pmir_text::print(&self.module)
    }
}

/// Returns the text of `source` after the comma-separated `passes`, each of which is verified.
fn run_passes(source: &str, passes: &str) -> String {
    let mut module = TestModule::parse(source);
    module
        .run_pipeline(&Pipeline::parse(passes).unwrap(), &PassOptions { verify_each: true, ..Default::default() })
        .unwrap();
    module.print()
}

/// Records each execution of a pass.
#[derive(Default)]
struct Trace {
    pass_names: Vec<&'static str>,
    whole_module_run_count: usize,
    nested_function_count: usize,
}

impl Trace {
    fn record(source: &str, pipeline: &Pipeline, options: &PassOptions) -> Self {
        let (mut module, mut trace) = (TestModule::parse(source), Self::default());
        run(&mut module.module, &module.tables, pipeline, options, &mut trace).unwrap();
        trace
    }
}

impl Observer for Trace {
    fn after_pass(&mut self, pass: &'static Pass, _: Duration, _: &Module) {
        self.pass_names.push(pass.name);
        self.whole_module_run_count += 1;
    }

    fn after_nested_pass(&mut self, pass: &'static Pass, _: Duration, _: &Module, functions: &[FuncId]) {
        self.pass_names.push(pass.name);
        self.nested_function_count += functions.len();
    }
}

/// Generates `@f0` to `@f{depth}`, each of which calls the previous one. Only `@f0` computes anything.
fn generate_call_chain(depth: usize) -> String {
    let mut source = String::from("fn @f0(%x: i32) -> i32 { return (mul %x, %x) }\n");
    for index in 1..=depth {
        writeln!(source, "fn @f{index}(%x: i32) -> i32 {{ return (call @f{}(%x)) }}", index - 1).unwrap();
    }
    source
}

fn collect_source_paths(directory: &Path, paths: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            collect_source_paths(&path, paths);
        } else if path.extension().is_some_and(|extension| extension == "pmir") {
            paths.push(path);
        }
    }
}

fn check_passes_are_independent(world: World) {
    let mut paths = Vec::new();
    for directory in ["../../ir-tests", "../../bench"] {
        collect_source_paths(&Path::new(env!("CARGO_MANIFEST_DIR")).join(directory), &mut paths);
    }
    let (pipeline, options) = (Pipeline::for_level(Level::O2), PassOptions { world, ..Default::default() });
    let mut compared_count = 0;
    for path in paths {
        let Ok(source) = fs::read_to_string(&path) else { continue };
        let Some(mut in_one_run) = TestModule::try_parse(&source) else { continue };
        if in_one_run.run_pipeline(&pipeline, &options).is_err() {
            continue;
        }
        let mut in_separate_runs = TestModule::parse(&source);
        let verifying_options = PassOptions { verify_each: true, ..options.clone() };
        for pass in pipeline.passes() {
            let result = in_separate_runs.run_pipeline(&Pipeline::parse(pass.name).unwrap(), &verifying_options);
            assert!(result.is_ok(), "{}: {result:?}", path.display());
        }
        assert_eq!(in_one_run.print(), in_separate_runs.print(), "{}", path.display());
        compared_count += 1;
    }
    assert!(compared_count > 100, "only {compared_count} modules were compared");
}

#[test]
fn each_pass_gives_the_same_result_alone_in_an_open_world() {
    check_passes_are_independent(World::Open);
}

#[test]
fn each_pass_gives_the_same_result_alone_in_a_closed_world() {
    check_passes_are_independent(World::Closed);
}

const CONSTANT_CALL: &str = "fn @twice(%x: i32) -> i32 { return (add %x, %x) }
    fn @main() -> i32 { return (call @twice(21)) }";

#[test]
fn the_observer_sees_the_cleanup_after_inlining() {
    let trace = Trace::record(CONSTANT_CALL, &Pipeline::parse("inline").unwrap(), &PassOptions::default());
    assert_eq!(trace.pass_names, ["expand", "inline", "simplify", "promote", "forward", "stores", "inline"]);
}

#[test]
fn the_pass_limit_stops_between_inlining_and_its_cleanup() {
    let mut module = TestModule::parse(CONSTANT_CALL);
    let options = PassOptions { pass_limit: Some(1), ..Default::default() };
    module.run_pipeline(&Pipeline::parse("inline").unwrap(), &options).unwrap();
    assert!(module.print().contains("add 21, 21"), "{}", module.print());
    assert!(run_passes(CONSTANT_CALL, "inline").contains("return 42"));
}

#[test]
fn the_work_on_a_call_chain_is_linear_in_its_depth() {
    let [shallow, deep] = [10, 1000].map(|depth| {
        Trace::record(&generate_call_chain(depth), &Pipeline::for_level(Level::O2), &PassOptions::default())
    });
    assert_eq!(deep.whole_module_run_count, shallow.whole_module_run_count);
    assert_eq!(deep.nested_function_count, 100 * shallow.nested_function_count);
}

#[test]
fn the_output_does_not_depend_on_the_thread_count() {
    let source = include_str!("../../../../bench/treewalk.pmir");
    let [sequential, parallel] = [1, 8].map(|thread_count| {
        pmir_ir::parallel::set_thread_limit(NonZero::new(thread_count));
        let mut module = TestModule::parse(source);
        module.run_pipeline(&Pipeline::for_level(Level::O2), &PassOptions::default()).unwrap();
        module.print()
    });
    assert_eq!(sequential, parallel);
}

#[test]
fn attributes_are_inferred_through_mutual_recursion() {
    let generate_source = |statement: &str| {
        format!(
            "fn @unknown()
            fn @even(%n: i32) {{ call @odd(%n); return }}
            fn @odd(%n: i32) {{ {statement}call @even(%n); return }}
            fn @caller(%p: *i32) -> i32 {{ store %p, 7; call @even(1); return (load %p) }}"
        )
    };
    assert!(run_passes(&generate_source(""), "forward").contains("return 7"));
    assert!(!run_passes(&generate_source("call @unknown(); "), "forward").contains("return 7"));
}

#[test]
fn a_call_in_a_loop_is_inlined_before_the_budget_is_spent_elsewhere() {
    let define = |name: &str, size: usize| {
        let body = "volatile_store %p, 1\n".repeat(size);
        format!("fn @{name}(%p: *i32) {{\n{body}return }}\n")
    };
    let calls = "call @small(%p)\n".repeat(60);
    let caller = format!(
        "fn @caller(%p: *i32, %c: bool) {{\n{calls}jump again\nagain:\ncall @large(%p)\nbranch %c, again, done\ndone:\nreturn }}"
    );
    let output = run_passes(&(define("small", 20) + &define("large", 90) + &caller), "inline");
    assert!(!output.contains("call @large") && output.contains("call @small"), "{output}");
}

/// Returns the inlined functions around the `mul` in the last function of a call chain, from the innermost outwards.
fn collect_inlined_scopes(depth: usize, debug_info: bool) -> Vec<String> {
    let mut test_module = TestModule::parse(&generate_call_chain(depth));
    let options = PassOptions { debug_info, ..Default::default() };
    test_module.run_pipeline(&Pipeline::parse("inline").unwrap(), &options).unwrap();
    let decls = &test_module.module.decls;
    let body = test_module.module.body(FuncId::from_u32(depth as u32)).unwrap();
    let multiplication = iter_instructions(body).find(|&inst| matches!(body[inst].op, Op::Binary(_))).unwrap();
    let (mut location, mut scopes) = (body[multiplication].debug_location, Vec::new());
    while let Some(data) = location.map(|location| decls.debug_locations[location]) {
        let (DebugScope::InlinedFunction(function), Some(call_site)) = (data.scope, data.inlined_at) else { break };
        scopes.push(decls.function_name(function));
        location = call_site.debug_location;
    }
    scopes
}

#[test]
fn inlining_records_scopes_only_with_debug_information() {
    assert_eq!(collect_inlined_scopes(2, true), ["@f0", "@f1"]);
    assert!(collect_inlined_scopes(2, false).is_empty());
}

#[test]
fn a_long_chain_of_inlined_scopes_is_truncated_but_keeps_the_innermost() {
    let scopes = collect_inlined_scopes(200, true);
    assert!(scopes.len() <= TUNING.inline_max_debug_frame_count && scopes[0] == "@f0", "{scopes:?}");
}
