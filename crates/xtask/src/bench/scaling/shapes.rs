//! Input generators that each scale one dimension of a module. Every input has a `@main` that uses all of it and
//! returns 0.

use super::declaration_shapes::*;
use super::function_shapes::*;

/// A family of inputs that is parameterised by its size.
pub struct Shape {
    /// The dimension that is scaled.
    pub name: &'static str,
    /// The size of the large input.
    pub size: usize,
    /// Generates the source files of an input of the given size.
    pub generate_files: fn(usize) -> Vec<String>,
    /// The degree of the polynomial in `size` that bounds the tables that the ABI requires.
    pub degree: i32,
}

impl Shape {
    const fn new(name: &'static str, size: usize, generate_files: fn(usize) -> Vec<String>) -> Self {
        Self { name, size, generate_files, degree: 1 }
    }

    const fn with_degree(self, degree: i32) -> Self {
        Self { degree, ..self }
    }
}

/// The shapes, in the order of the table's rows.
pub const SHAPES: &[Shape] = &[
    Shape::new("functions", 20_000, |n| vec![generate_functions(n)]),
    Shape::new("instructions", 100_000, |n| vec![generate_instructions(n)]),
    Shape::new("memory", 100_000, |n| vec![generate_memory_accesses(n)]),
    Shape::new("blocks", 10_000, |n| vec![generate_blocks(n)]),
    Shape::new("loops", 3_000, |n| vec![generate_loops(n)]),
    Shape::new("cases", 10_000, |n| vec![generate_switch_cases(n)]),
    Shape::new("classes", 10_000, |n| vec![generate_hierarchy(n, |_| None)]),
    Shape::new("deep", 1_000, |n| vec![generate_inheritance_chain(n)]),
    Shape::new("wide", 10_000, |n| vec![generate_hierarchy(n, |class| if class == 0 { None } else { Some(0) })]),
    Shape::new("bases", 10_000, |n| vec![generate_direct_bases(n)]),
    Shape::new("methods", 2_000, |n| vec![generate_virtual_methods(n)]),
    Shape::new("table", 1_000_000, |n| vec![generate_table(n)]),
    Shape::new("calls", 10_000, |n| vec![generate_call_chain(n)]),
    Shape::new("files", 1_000, generate_files),
    Shape::new("cleanups", 5_000, |n| vec![generate_cleanup_chain(n)]),
    Shape::new("inline-cleanups", 2_000, |n| vec![generate_inline_destructor_chain(n)]),
    Shape::new("heap-cleanups", 2_000, |n| vec![generate_heap_cleanup_chain(n)]),
    Shape::new("conditional-locals", 5_000, |n| vec![generate_conditional_assignments(n)]),
    Shape::new("early-exits", 2_000, |n| vec![generate_early_exits(n)]),
    Shape::new("nested-ifs", 5_000, |n| vec![generate_nested_ifs(n)]),
    Shape::new("fallthrough", 10_000, |n| vec![generate_fallthrough_cases(n)]),
    Shape::new("landing-pads", 5_000, |n| vec![generate_landing_pads(n)]),
    Shape::new("block-parameters", 5_000, |n| vec![generate_block_parameters(n)]),
    Shape::new("doubling-calls", 40, |n| vec![generate_doubling_calls(n)]),
    Shape::new("doubling-constructors", 26, |n| vec![generate_doubling_constructors(n)]),
    Shape::new("long-line", 100_000, |n| vec![generate_long_line(n)]),
    Shape::new("namespaces", 100_000, |n| vec![generate_nested_namespaces(n)]),
    Shape::new("global-bytes", 30_000_000, |n| vec![generate_large_globals(n)]),
    Shape::new("overloads", 20_000, |n| vec![generate_overloads(n)]),
    Shape::new("overrider-chain", 250, |n| vec![generate_overrider_chain(n)]).with_degree(2),
    Shape::new("new-method-chain", 150, |n| vec![generate_new_method_chain(n)]).with_degree(3),
    Shape::new("virtual-diamonds", 30, |n| vec![generate_virtual_diamonds(n)]).with_degree(4),
    Shape::new("virtual-chain", 60, |n| vec![generate_virtual_inheritance_chain(n)]).with_degree(4),
];

pub(super) fn concat_items(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

/// Appends a `@main` to `items`, which define `@work`. It calls `@work` with a value that no pass can fold.
pub(super) fn append_main(items: String) -> String {
    items
        + "global @seed: i64 = 1
fn @main() -> i32 {
  volatile_store @seed, (call @work((volatile_load @seed)))
  return 0
}
"
}

/// Generates a `@work` that passes its argument through `@f0`, `@f1` and so on, which it loads from a table.
fn generate_table_dispatch(count: usize) -> String {
    format!(
        "constant @all: [{count} x *fn(i64) -> i64] = [\n{}  @f{}\n]
fn @work(%x: i64) -> i64 {{
  jump loop(0, %x)
loop(%i: i64, %y: i64):
  branch (lt %i, {count}), body, done
body:
  jump loop((add %i, 1), (call (load (element @all, %i))(%y)))
done:
  return %y
}}
",
        concat_items(count - 1, |i| format!("  @f{i},\n")),
        count - 1
    )
}

fn format_small_function(i: usize) -> String {
    format!("fn @f{i}(%x: i64) -> i64 {{\n  %y = mul %x, {}\n  return (xor %y, (shr %x, 3))\n}}\n", 2 * i + 3)
}

fn generate_functions(count: usize) -> String {
    append_main(concat_items(count, format_small_function) + &generate_table_dispatch(count))
}

/// Formats a `@work` with `body`, whose parameter is `%v0` and whose result is `%v{count}`.
pub(super) fn format_work_function(count: usize, body: &str) -> String {
    format!("fn @work(%v0: i64) -> i64 {{\n{body}  return %v{count}\n}}\n")
}

fn generate_instructions(count: usize) -> String {
    let step =
        |i: usize| format!("  %v{} = {} %v{i}, %v{}\n", i + 1, ["add", "mul", "xor"][i % 3], i.saturating_sub(5));
    append_main(format_work_function(count, &concat_items(count, step)))
}

fn generate_memory_accesses(count: usize) -> String {
    let steps = count / 5;
    let step = |i: usize| {
        let (written, read) = (i % 4096, i * 7 % 4096);
        format!(
            "  store (element @cells, {written}), %v{i}\n  %v{} = add %v{i}, (load (element @cells, {read}))\n",
            i + 1
        )
    };
    append_main(format_work_function(steps, &concat_items(steps, step)) + "global @cells: [4096 x i64] = zero\n")
}

fn generate_blocks(count: usize) -> String {
    let steps = count / 2;
    let step = |i: usize| {
        let next = i + 1;
        format!(
            "  branch (lt %v{i}, {}), then{i}, join{i}(%v{i})
then{i}:
  jump join{i}((xor (mul %v{i}, 3), {i}))
join{i}(%v{next}: i64):\n",
            i * 977
        )
    };
    append_main(format_work_function(steps, &concat_items(steps, step)))
}

fn generate_loops(count: usize) -> String {
    let step = |i: usize| {
        let next = i + 1;
        format!(
            "  jump loop{i}(0, %v{i})
loop{i}(%i{i}: i64, %v{next}: i64):
  branch (lt %i{i}, (and %v{i}, 7)), body{i}, done{i}
body{i}:
  jump loop{i}((add %i{i}, 1), (add (mul %v{next}, 3), %i{i}))
done{i}:\n"
        )
    };
    append_main(format_work_function(count, &concat_items(count, step)))
}

fn generate_switch_cases(count: usize) -> String {
    let list: Vec<_> = (0..count).map(|i| format!("{}: case{i}", i * 3 + i / 100 * 1000)).collect();
    let arms = concat_items(count, |i| format!("case{i}:\n  jump done((mul %v0, {}))\n", i + 2));
    append_main(format_work_function(
        1,
        &format!("  switch %v0 [{}] else done(0)\n{arms}done(%v1: i64):\n", list.join(",\n")),
    ))
}

/// Generates classes that each have a field and a virtual method, and are each constructed and called.
fn generate_hierarchy(count: usize, base: fn(usize) -> Option<usize>) -> String {
    let class = |i| {
        let base = base(i).map(|base| format!(" : C{base}")).unwrap_or_default();
        format!(
            "class C{i}{base} {{
  value: i64
  virtual fn get() -> i64
}}
fn C{i}::get() -> i64 {{ return (load (field %this, C{i}::value)) }}
fn @f{i}(%x: i64) -> i64 {{
  %p = construct C{i}((alloca C{i}))
  store (field %p, C{i}::value), %x
  return (vcall C{i}::get(%p))
}}\n"
        )
    };
    append_main(concat_items(count, class) + &generate_table_dispatch(count))
}

/// Generates a single-inheritance chain. Only the last class is constructed, as constructing each would take quadratic
/// time.
fn generate_inheritance_chain(count: usize) -> String {
    let class = |i: usize| {
        let base = i.checked_sub(1).map(|base| format!(" : C{base}")).unwrap_or_default();
        format!("class C{i}{base} {{ value: i64; virtual fn get() -> i64 }}\nfn C{i}::get() -> i64 {{ return {i} }}\n")
    };
    let calls = concat_items(count, |i| format!("  %v{} = add %v{i}, (vcall C{i}::get((upcast %p : *C{i})))\n", i + 1));
    append_main(
        concat_items(count, class) + &format_work_function(count, &format!("  %p = new C{}()\n{calls}", count - 1)),
    )
}

fn generate_direct_bases(count: usize) -> String {
    let base = |i| format!("class B{i} {{ value: i64; virtual fn m{i}() -> i64 {{ return {i} }} }}\n");
    let list: Vec<_> = (0..count).map(|i| format!("B{i}")).collect();
    let overriders = concat_items(count, |i| format!("  fn m{i}() -> i64 {{ return 1 }}\n"));
    let calls =
        concat_items(count, |i| format!("  %v{} = add %v{i}, (vcall B{i}::m{i}((upcast %p : *B{i})))\n", i + 1));
    let classes = format!("{}class All : {} {{\n{overriders}}}\n", concat_items(count, base), list.join(", "));
    append_main(classes + &format_work_function(count, &format!("  %p = new All()\n{calls}")))
}

fn generate_virtual_methods(count: usize) -> String {
    let list = |op| concat_items(count, |i| format!("  virtual fn m{i}(%x: i64) -> i64 {{ return ({op} %x, {i}) }}\n"));
    let calls = concat_items(count, |i| format!("  %v{} = vcall Base::m{i}(%p, %v{i})\n", i + 1));
    let classes = format!("class Base {{\n{}}}\nclass Derived : virtual Base {{\n{}}}\n", list("add"), list("xor"));
    append_main(classes + &format_work_function(count, &format!("  %p = upcast (new Derived()) : *Base\n{calls}")))
}

fn generate_table(count: usize) -> String {
    let items = concat_items(count - 1, |i| format!("{},{}", i * 7919 % 65_521, if i % 16 == 15 { '\n' } else { ' ' }));
    append_main(
        format!("constant @table: [{count} x i64] = [{items}0]\n")
            + &format_work_function(1, "  %v1 = load (element @table, %v0)\n"),
    )
}

fn generate_call_chain(count: usize) -> String {
    let link = |i: usize| {
        let inner = if i + 1 == count { "%x".into() } else { format!("(call @f{}(%x))", i + 1) };
        format!("#[inline] fn @f{i}(%x: i64) -> i64 {{ return (xor (mul {inner}, 3), {i}) }}\n")
    };
    append_main(concat_items(count, link) + &format_work_function(1, "  %v1 = call @f0(%v0)\n"))
}

/// Generates files that each repeat one class definition, as if from a header, and define ten functions.
fn generate_files(count: usize) -> Vec<String> {
    let shared =
        "class Shared { value: i64; virtual fn get() -> i64 { return (load (field %this, Shared::value)) } }\n";
    let file = |number: usize| shared.to_owned() + &concat_items(10, |i| format_small_function(number * 10 + i));
    (0..count).map(file).chain([append_main(generate_table_dispatch(count * 10))]).collect()
}
