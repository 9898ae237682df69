//! Functions whose control flow or number of live values is large.
//!
//! They call C's `random` and `srandom`, which every engine can run and no pass can analyse.

use super::shapes::{append_main, concat_items, format_work_function};

const DECLARATIONS: &str = "fn @random() -> i64\n#[noexcept] fn @srandom(u32)\n";
const CONDITION: &str = "(lt (call @random()), 2147483647)";

/// Generates a program with `items`, whose `@work` has `body`.
fn wrap_body(items: &str, body: &str) -> String {
    append_main(format!("{DECLARATIONS}{items}fn @work(%v0: i64) -> i64 {{\n{body}}}\n"))
}

/// Formats a body that acquires `count` resources, releases them in reverse, and has a chain of exception cleanups.
fn format_cleanup_chain(count: usize, acquire: impl Fn(usize) -> String, release: impl Fn(usize) -> String) -> String {
    let acquisitions = concat_items(count, |index| match index.checked_sub(1) {
        Some(previous) => format!("  {} unwind landing_pad{previous}\n", acquire(index)),
        None => format!("  {}\n", acquire(index)),
    });
    let releases = concat_items(count, |index| format!("  {}\n", release(count - 1 - index)));
    let cleanups = concat_items(count - 1, |index| {
        let terminator = match index.checked_sub(1) {
            Some(previous) => format!("jump cleanup{previous}(%exception{index})"),
            None => "resume %exception0".to_owned(),
        };
        format!(
            "landing_pad{index}(%caught{index}: exn):
  jump cleanup{index}(%caught{index})
cleanup{index}(%exception{index}: exn):
  {}
  {terminator}\n",
            release(index)
        )
    });
    format!("{acquisitions}{releases}  return %v0\n{cleanups}")
}

/// Generates `count` local objects of a class whose destructor has `destructor_body`.
fn generate_guards(count: usize, destructor_body: &str) -> String {
    let class = format!(
        "class Guard {{
  id: i64
  ctor() {{ store (field %this, Guard::id), (call @random()); return }}
  dtor {{
{destructor_body}
  }}
}}\n"
    );
    let locals = concat_items(count, |index| format!("  %guard{index} = alloca Guard\n"));
    let chain = format_cleanup_chain(
        count,
        |index| format!("construct Guard(%guard{index})"),
        |index| format!("destroy %guard{index}"),
    );
    wrap_body(&class, &(locals + &chain))
}

/// The guard is passed to C, so it stays in memory.
pub(super) fn generate_cleanup_chain(count: usize) -> String {
    let body = "    call @memchr((bitcast %this : *const void), 0, 8)\n    return";
    generate_guards(count, body) + "#[noexcept] fn @memchr(*const void, i32, u64) -> *void\n"
}

pub(super) fn generate_inline_destructor_chain(count: usize) -> String {
    let body = "    %id = load (field %this, Guard::id)
    branch (eq %id, 0), done, release
  release:
    call @srandom((convert %id : u32))
    jump done
  done:
    return";
    generate_guards(count, body)
}

pub(super) fn generate_heap_cleanup_chain(count: usize) -> String {
    let chain = format_cleanup_chain(
        count,
        |index| format!("%block{index} = call @strdup(\"text\")"),
        |index| format!("call @free(%block{index})"),
    );
    wrap_body("fn @strdup(*const char) -> *void\n#[noexcept] fn @free(*void)\n", &chain)
}

fn declare_locals(count: usize) -> String {
    concat_items(count, |index| format!("  %local{index} = alloca i64; store %local{index}, 0\n"))
}

fn return_sum_of_locals(count: usize) -> String {
    let additions = concat_items(count, |index| format!("  %v{} = add %v{index}, (load %local{index})\n", index + 1));
    format!("{additions}  return %v{count}\n")
}

pub(super) fn generate_conditional_assignments(count: usize) -> String {
    let assignments = concat_items(count, |index| {
        format!(
            "  branch {CONDITION}, then{index}, join{index}
then{index}:
  store %local{index}, (call @random())
  jump join{index}
join{index}:\n"
        )
    });
    wrap_body("", &(declare_locals(count) + &assignments + &return_sum_of_locals(count)))
}

pub(super) fn generate_early_exits(count: usize) -> String {
    let assignments = concat_items(count, |index| {
        format!("  store %local{index}, (call @random())\n  branch {CONDITION}, next{index}, failure\nnext{index}:\n")
    });
    let body = format!("{}{assignments}  return 0\nfailure:\n{}", declare_locals(count), return_sum_of_locals(count));
    wrap_body("", &body)
}

pub(super) fn generate_nested_ifs(count: usize) -> String {
    let branches =
        concat_items(count, |index| format!("  branch {CONDITION}, then{index}, join{index}(%v0)\nthen{index}:\n"));
    let joins = concat_items(count - 1, |outer| {
        let inner = outer + 1;
        format!("join{inner}(%result{inner}: i64):\n  jump join{outer}((mul %result{inner}, 3))\n")
    });
    let last = count - 1;
    wrap_body("", &format!("{branches}  jump join{last}(0)\n{joins}join0(%result0: i64):\n  return %result0\n"))
}

fn join_items(count: usize, separator: &str, format_item: impl Fn(usize) -> String) -> String {
    (0..count).map(format_item).collect::<Vec<_>>().join(separator)
}

pub(super) fn generate_fallthrough_cases(count: usize) -> String {
    let targets = join_items(count, ",\n", |index| format!("{index}: case{index}(%v0)"));
    let cases = concat_items(count, |index| {
        format!("case{index}(%value{index}: i64):\n  jump case{}((mul %value{index}, {}))\n", index + 1, 2 * index + 3)
    });
    let exit = format!("case{count}(%result: i64):\n  return %result\n");
    wrap_body("", &format!("  switch %v0 [{targets}] else case{count}(0)\n{cases}{exit}"))
}

pub(super) fn generate_landing_pads(count: usize) -> String {
    let targets = join_items(count, ",\n", |index| format!("{index}: case{index}"));
    let cases = concat_items(count, |index| {
        format!("case{index}:\n  call @random() unwind landing_pad({index})\n  jump loop\n")
    });
    let body = format!(
        "  jump loop
loop:
  switch (call @random()) [{targets}] else done
{cases}landing_pad(%exception: exn, %index: u32):
  call @srandom(%index)
  resume %exception
done:
  return %v0\n"
    );
    wrap_body("", &body)
}

pub(super) fn generate_block_parameters(count: usize) -> String {
    let arguments = join_items(count, ", ", |_| "%v0".to_owned());
    let parameters = join_items(count, ", ", |index| format!("%value{index}: i64"));
    let rotated = concat_items(count - 1, |index| format!("%value{}, ", index + 1));
    let body = format!(
        "  jump loop({arguments})
loop({parameters}):
  branch (lt (call @random()), %value0), loop({rotated}(add %value0, 1)), done
done:
  return %value0\n"
    );
    wrap_body("", &body)
}

/// Generates a program that contains `statement` but never executes it, because `@seed` is not 0.
fn wrap_unexecuted_statement(items: &str, statement: &str) -> String {
    wrap_body(
        items,
        &format!("  branch (eq %v0, 0), run, done\nrun:\n  {statement}\n  jump done\ndone:\n  return %v0\n"),
    )
}

pub(super) fn generate_doubling_calls(depth: usize) -> String {
    let levels = concat_items(depth, |level| {
        format!("fn @run_level{level}() {{ call @run_level{0}(); call @run_level{0}(); return }}\n", level + 1)
    });
    wrap_unexecuted_statement(&format!("{levels}fn @run_level{depth}() {{ cold; return }}\n"), "call @run_level0()")
}

pub(super) fn generate_doubling_constructors(depth: usize) -> String {
    let levels = concat_items(depth, |level| format!("class C{} {{ first: C{level}; second: C{level} }}\n", level + 1));
    let items = format!("class C0 {{ value: u8; ctor() {{ return }} }}\n{levels}global @object: *C{depth} = null\n");
    wrap_unexecuted_statement(&items, &format!("volatile_store @object, (new C{depth}())"))
}

pub(super) fn generate_long_line(count: usize) -> String {
    let statements = concat_items(count, |index| format!("%v{} = xor %v{index}, {index}; ", index + 1));
    append_main(format_work_function(count, &statements))
}
