//! Functions that exceed the compiler's size budgets compute the correct results on every engine.

use crate::common::{RunCommand, Scratch};

fn join_lines(indices: impl Iterator<Item = i64>, format_line: impl Fn(i64) -> String) -> String {
    indices.map(|index| format_line(index) + "\n").collect()
}

fn join_operands(indices: impl Iterator<Item = i64>, format_operand: impl Fn(i64) -> String) -> String {
    indices.map(format_operand).collect::<Vec<_>>().join(", ")
}

/// Returns the text of `source` after `passes`, verified after each.
fn optimise_source(source: &str, passes: &str) -> String {
    let scratch = Scratch::default();
    scratch.write("input.pmir", source);
    scratch.pmir("opt").args(["input.pmir", "--verify-each", passes]).assert_success()
}

/// Checks `@compute(argument) == expected` for each pair, in every engine, at both levels and on both targets.
#[track_caller]
fn assert_results(source: &str, cases: &[(i64, i64)]) {
    let directives: String =
        cases.iter().map(|(argument, expected)| format!("// EXPECT: @compute({argument}) == {expected}\n")).collect();
    let scratch = Scratch::default();
    scratch.write("input.pmir", directives + source);
    scratch.pmir("test").arg("input.pmir").assert_success();
}

/// Generates a function with `count` locals, and after each assignment an exit to a block that sums them all.
fn generate_early_exits(count: i64) -> String {
    let locals = join_lines(0..count, |i| format!("%local{i} = alloca i64; store %local{i}, 1"));
    let steps = join_lines(0..count, |i| {
        format!("store %local{i}, (mul %sum0, {i})\nbranch (eq %sum0, {i}), failure, next{i}\nnext{i}:")
    });
    let sums = join_lines(0..count, |i| format!("%sum{} = add %sum{i}, (load %local{i})", i + 1));
    format!("fn @compute(%sum0: i64) -> i64 {{\n{locals}{steps}return -1\nfailure:\n{sums}return %sum{count}\n}}\n")
}

#[test]
fn locals_stay_in_memory_only_where_ssa_form_is_quadratic() {
    assert!(!optimise_source(&generate_early_exits(100), "-O2").contains("alloca"));
    let source = generate_early_exits(500);
    assert!(optimise_source(&source, "-O2").len() < 2 * source.len());
    let compute_expected = |exit: i64| (exit, exit + exit * (0..=exit).sum::<i64>() + (499 - exit));
    assert_results(&source, &[compute_expected(0), compute_expected(321), compute_expected(499), (500, -1)]);
}

const THROW_IF_EQUAL: &str = "
#[noinline] fn @throw_if_equal(%a: i64, %b: i64) -> i64 {
  branch (eq %a, %b), fail, done
fail:
  throw i64(%a)
done:
  return (add %a, %b)
}
";

/// The end of a function that catches `%exception` and returns `%result`.
const CATCH_AND_RETURN: &str = "
  catch %exception [...: caught] else pass
caught:
  begin_catch %exception
  end_catch
  return %result
pass:
  resume %exception
}
";

/// Each value is live from its call to its cleanup, and the cleanups' parameters form one chain.
#[test]
fn cleanup_chain_reloads_every_spilled_value() {
    const COUNT: i64 = 1100;
    let calls = join_lines(1..=COUNT, |i| {
        format!("%value{i} = call @throw_if_equal(%failing, {i}) unwind cleanup{}(0)\nstore %slot{i}, %value{i}", i - 1)
    });
    let slots = join_lines(1..=COUNT, |i| format!("%slot{i} = alloca i64"));
    let cleanups = join_lines(1..COUNT, |i| {
        format!(
            "cleanup{i}(%exception{i}: exn, %sum{i}: i64):
             jump cleanup{}(%exception{i}, (add %sum{i}, (mul %value{i}, (load %slot{i}))))",
            i - 1
        )
    });
    let source = format!(
        "{THROW_IF_EQUAL}fn @compute(%failing: i64) -> i64 {{\n{slots}{calls}return -1
         {cleanups}cleanup0(%exception: exn, %result: i64):{CATCH_AND_RETURN}"
    );
    let compute_expected = |failing: i64| (failing, (1..failing).map(|i| (failing + i) * (failing + i)).sum());
    assert_results(&source, &[compute_expected(1), compute_expected(600), compute_expected(COUNT), (0, -1)]);
}

#[test]
fn a_landing_pad_with_many_predecessors_receives_its_arguments() {
    let calls = join_lines(0..600, |i| {
        format!("%value{} = call @throw_if_equal(%value0, {i}) unwind landing_pad(%value{i})", i + 1)
    });
    let source = format!(
        "{THROW_IF_EQUAL}fn @compute(%value0: i64) -> i64 {{\n{calls}return -1
         landing_pad(%exception: exn, %result: i64):{CATCH_AND_RETURN}"
    );
    assert_results(&source, &[(0, 0), (5, 9), (599, 1197), (600, -1)]);
}

#[test]
fn a_loop_rotates_many_block_parameters() {
    const COUNT: i64 = 300;
    let initial = join_operands(0..COUNT, |i| (7 * i).to_string());
    let parameters = join_operands(0..COUNT, |i| format!("%value{i}: i64"));
    let rotated = join_operands(1..COUNT, |i| format!("%value{i}"));
    let source = format!(
        "fn @compute(%iterations: i64) -> i64 {{
           jump loop(0, {initial})
         loop(%index: i64, {parameters}):
           branch (lt %index, %iterations), loop((add %index, 1), {rotated}, (add %value0, 1)), done
         done:
           return %value0
         }}\n"
    );
    assert_results(
        &source,
        &[0, 299, 1000].map(|iterations| (iterations, 7 * (iterations % COUNT) + iterations / COUNT)),
    );
}

#[test]
fn a_long_fallthrough_chain_computes_its_result() {
    const COUNT: i64 = 2500;
    let targets = join_operands(0..COUNT, |i| format!("{i}: case{i}(%selector)"));
    let cases = join_lines(0..COUNT, |i| format!("case{i}(%value{i}: i64):\njump case{}((add %value{i}, {i}))", i + 1));
    let source = format!(
        "fn @compute(%selector: i64) -> i64 {{\nswitch %selector [{targets}] else case{COUNT}(-1)
         {cases}case{COUNT}(%result: i64):\nreturn %result\n}}\n"
    );
    let compute_expected = |selector: i64| (selector, selector + (selector..COUNT).sum::<i64>());
    assert_results(&source, &[compute_expected(0), compute_expected(1024), compute_expected(COUNT - 1), (COUNT, -1)]);
}

#[test]
fn too_many_function_parameters_are_a_located_error() {
    let scratch = Scratch::default();
    let parameters = join_operands(0..65_537, |i| format!("\n%parameter{i}: i64"));
    scratch.write("input.pmir", format!("fn @compute({parameters}) -> i64 {{ return %parameter65536 }}"));
    let stderr = scratch.pmir("build").args(["-c", "input.pmir"]).assert_exit_code(1);
    assert!(stderr.contains("at most 65,536 words of parameters") && stderr.contains("input.pmir:1:"), "{stderr}");
}

/// So many edges lead to `done` that its arguments go through memory, and `-O0` changes its register allocator.
#[test]
fn block_with_many_predecessors_receives_its_arguments() {
    let cases: Vec<_> = (0..600).map(|n| format!("{}: case{n}", n * n)).collect();
    let block = |n| format!("case{n}: branch %flag, done({n}, 0.5, null), done(-{n}, 2.0, (ptrmem_cst A::c))\n");
    let text = format!(
        "// NOT-ON: linked: the lowering is the same
         // EXPECT: @pick(358801, true) == 299.5
         // EXPECT: @pick(49, false) == 14.0
         // EXPECT: @pick(50, false) == 8.0
         class A {{ c: char }}
         fn @pick(%key: i32, %flag: bool) -> f64 {{
           switch %key [{}] else done(1, 8.0, null)
         {}done(%n: i16, %scale: f64, %member: ptrmem<A, char>):
           %product = mul (convert %n : f64), %scale
           return (select (eq %member, null), %product, (neg %product))
         }}",
        cases.join(", "),
        (0..600).map(block).collect::<String>(),
    );
    let scratch = Scratch::default();
    scratch.pmir("test").arg(scratch.write("join.pmir", text)).assert_success();
}
