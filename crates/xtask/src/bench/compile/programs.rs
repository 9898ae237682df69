//! The generators of the three benchmark programs. Every function is externally visible and reachable from `main`.

use super::builder::{ProgramBuilder, Variable};

/// A benchmark program that can be generated at any size.
#[derive(Clone, Copy)]
pub struct Program {
    /// The stem of its files, and the title of its rows.
    pub name: &'static str,
    /// Generates the program with at least the given number of lines of pmir.
    pub generate: fn(usize) -> ProgramBuilder,
}

/// The benchmark programs, in the order of the table's rows.
pub const PROGRAMS: [Program; 3] = [
    Program { name: "arithmetic", generate: generate_arithmetic },
    Program { name: "records", generate: generate_records },
    Program { name: "classes", generate: generate_classes },
];

/// Calls `emit_unit` with 0, 1, 2 and so on until the pmir has at least `min_line_count` lines. Call N must define
/// `entryN`.
fn generate_program(seed: u64, min_line_count: usize, emit_unit: fn(&mut ProgramBuilder, usize)) -> ProgramBuilder {
    let mut builder = ProgramBuilder::new(seed);
    let mut unit_count = 0;
    while builder.count_lines() < min_line_count {
        // Counting the lines takes linear time, so the batch grows with the program.
        let batch_size = 1 + unit_count / 50;
        for unit_index in unit_count..unit_count + batch_size {
            emit_unit(&mut builder, unit_index);
        }
        unit_count += batch_size;
    }
    builder.finish(unit_count)
}

fn define_free_function(builder: &mut ProgramBuilder, name: &str, body: impl FnOnce(&mut ProgramBuilder)) {
    builder.define_function(
        &format!("fn @{name}(%a: u64, %b: u64)"),
        &format!("extern \"C\" u64 {name}(u64 a, u64 b)"),
        body,
    );
}

fn emit_repeatedly(
    builder: &mut ProgramBuilder,
    max_count: usize,
    mut emit_statement: impl FnMut(&mut ProgramBuilder),
) {
    for _ in 0..=builder.rng.random_below(max_count) {
        emit_statement(builder);
    }
}

/// Generates many small functions with integer arithmetic, branches, loops and calls.
fn generate_arithmetic(min_line_count: usize) -> ProgramBuilder {
    generate_program(1, min_line_count, |builder, unit_index| {
        define_free_function(builder, &format!("leaf{unit_index}"), |builder| {
            emit_repeatedly(builder, 12, ProgramBuilder::emit_arithmetic)
        });
        let emit_simple_statement = |builder: &mut ProgramBuilder| {
            if builder.rng.random_bool(88) {
                return builder.emit_arithmetic();
            }
            let [Variable { index: v, value: x }, Variable { index: w, value: y }] = builder.choose_variables();
            let leaf = builder.rng.random_below(unit_index + 1);
            builder.emit_assignment(v, &format!("call @leaf{leaf}({x}, {y})"), &format!("leaf{leaf}(v{v}, v{w})"));
        };
        define_free_function(builder, &format!("entry{unit_index}"), |builder| {
            for _ in 0..6 {
                match builder.rng.random_below(4) {
                    0 => builder.emit_if_else(|builder| emit_repeatedly(builder, 4, emit_simple_statement)),
                    1 => builder.emit_loop(|builder| emit_repeatedly(builder, 8, emit_simple_statement)),
                    _ => emit_repeatedly(builder, 6, emit_simple_statement),
                }
            }
        });
    })
}

/// Emits a load or store of one of the first `field_count` fields of `*object`, which is `%object` in pmir.
fn emit_field_access(builder: &mut ProgramBuilder, class: &str, object: &str, field_count: usize) {
    let [Variable { index: v, value: x }, _] = builder.choose_variables();
    let field = builder.rng.random_below(field_count);
    let address = builder.emit_instruction(&format!("field %{object}, {class}::f{field}"));
    if builder.rng.random_bool(35) {
        return builder.emit_lines(&format!("  store {address}, {x}"), &format!("  {object}->f{field} = v{v};"));
    }
    let loaded = builder.emit_instruction(&format!("load {address}"));
    builder.emit_assignment(v, &format!("add {x}, {loaded}"), &format!("v{v} + {object}->f{field}"));
}

fn emit_record_access(builder: &mut ProgramBuilder, record: &str) {
    let [Variable { index: v, value: x }, Variable { index: w, value: y }] = builder.choose_variables();
    match builder.rng.random_below(8) {
        0..3 => builder.emit_arithmetic(),
        3..6 => emit_field_access(builder, record, "r", 6),
        6 => {
            let (table, index) = (
                builder.emit_instruction(&format!("field %r, {record}::table")),
                builder.emit_instruction(&format!("and {y}, 63")),
            );
            let cell = builder.emit_instruction(&format!("element {table}, {index}"));
            let (old, new) = (
                builder.emit_instruction(&format!("load {cell}")),
                builder.emit_instruction(&format!("convert {x} : u32")),
            );
            builder.emit_lines(
                &format!("  store {cell}, {new}"),
                &format!("  old = r->table[v{w} & 63], r->table[v{w} & 63] = v{v};"),
            );
            let wide = builder.emit_instruction(&format!("convert {old} : u64"));
            builder.emit_assignment(v, &format!("xor {x}, {wide}"), &format!("v{v} ^ old"));
        }
        _ => {
            let mean = builder.emit_instruction(&format!("field %r, {record}::mean"));
            let (old, small) = (
                builder.emit_instruction(&format!("load {mean}")),
                builder.emit_instruction(&format!("convert {x} : i32")),
            );
            let (kept, sample) = (
                builder.emit_instruction(&format!("mul {old}, 0.5")),
                builder.emit_instruction(&format!("convert {small} : f64")),
            );
            let new = builder.emit_instruction(&format!("add {kept}, {sample}"));
            builder.emit_lines(&format!("  store {mean}, {new}"), &format!("  r->mean = r->mean * 0.5 + int(v{v});"));
        }
    }
}

/// Generates large functions with switches that access fields, arrays and floating-point values in memory.
fn generate_records(min_line_count: usize) -> ProgramBuilder {
    generate_program(2, min_line_count, |builder, unit_index| {
        let record = format!("Record{unit_index}");
        let fields = "f0: u64; f1: u64; f2: u64; f3: u64; f4: u64; f5: u64; mean: f64; table: [64 x u32]";
        builder.emit_lines(
            &format!("class {record} {{ {fields} }}\nglobal @record{unit_index}: {record} = zero"),
            &format!(
                "struct {record} {{ u64 f0, f1, f2, f3, f4, f5; double mean; unsigned table[64]; }} record{unit_index};"
            ),
        );
        let pmir_header = format!("fn @step{unit_index}(%r: *{record}, %a: u64, %b: u64)");
        builder.define_function(
            &pmir_header,
            &format!("extern \"C\" u64 step{unit_index}({record} *r, u64 a, u64 b)"),
            |builder| {
                builder.emit_lines("", "  unsigned old;");
                let emit_accesses = |builder: &mut ProgramBuilder| {
                    emit_repeatedly(builder, 6, |builder| emit_record_access(builder, &record))
                };
                for _ in 0..6 {
                    match builder.rng.random_below(3) {
                        0 => builder.emit_loop(|builder| builder.emit_switch(emit_accesses)),
                        1 => builder.emit_loop(|builder| builder.emit_if_else(emit_accesses)),
                        _ => emit_accesses(builder),
                    }
                }
            },
        );
        define_free_function(builder, &format!("entry{unit_index}"), |builder| {
            let pmir = format!("call @step{unit_index}(@record{unit_index}, %a, %b)");
            builder.emit_assignment(0, &pmir, &format!("step{unit_index}(&record{unit_index}, a, b)"));
        });
    })
}

/// Defines a class with two fields, a constructor, a virtual destructor and the virtual `methods`.
fn define_class(builder: &mut ProgramBuilder, name: &str, bases: &str, methods: &[&str]) {
    let format_methods = |line: fn(&str) -> String| methods.iter().map(|method| line(method)).collect::<String>();
    let pmir_methods = format_methods(|method| format!("  virtual fn {method}(u64, u64) -> u64\n"));
    let cpp_methods = format_methods(|method| format!("  virtual u64 {method}(u64, u64);\n"));
    builder.emit_lines(
        &format!(
            "class {name} {bases}{{\n  f0: u64\n  f1: u64\n  ctor()\n  virtual dtor\n{pmir_methods}}}
ctor {name}() {{
  %0 = field %this, {name}::f0
  store %0, 3
  %1 = field %this, {name}::f1
  store %1, 5
  return
}}
dtor {name} {{
  return
}}"
        ),
        &format!(
            "struct {name} {bases}{{\n  u64 f0, f1;\n  {name}();\n  virtual ~{name}();\n{cpp_methods}}};
{name}::{name}() {{ f0 = 3; f1 = 5; }}
{name}::~{name}() {{}}"
        ),
    );
    for method in methods {
        let pmir_header = format!("fn {name}::{method}(%a: u64, %b: u64)");
        builder.define_function(&pmir_header, &format!("u64 {name}::{method}(u64 a, u64 b)"), |builder| {
            emit_repeatedly(builder, 3, |builder| emit_field_access(builder, name, "this", 2));
            emit_repeatedly(builder, 3, ProgramBuilder::emit_arithmetic);
            if builder.rng.random_bool(30) {
                builder.emit_if_else(|builder| emit_field_access(builder, name, "this", 2));
            }
        });
    }
}

/// Generates hierarchies with multiple and virtual bases, used through `new`, `delete`, virtual calls and member
/// pointers.
fn generate_classes(min_line_count: usize) -> ProgramBuilder {
    generate_program(3, min_line_count, |builder, unit_index| {
        let [base, mixin, single, both, shared] =
            ["Base", "Mixin", "Single", "Both", "Shared"].map(|role| format!("{role}{unit_index}"));
        define_class(builder, &base, "", &["open", "read", "write", "close"]);
        define_class(builder, &mixin, "", &["visit", "notify"]);
        define_class(builder, &single, &format!(": {base} "), &["read", "write", "seek"]);
        define_class(builder, &both, &format!(": {mixin}, {base} "), &["open", "read", "notify"]);
        define_class(builder, &shared, &format!(": virtual {base} "), &["write", "close"]);
        let pmir_header = format!("fn @use{unit_index}(%p: *{base}, %a: u64, %b: u64)");
        builder.define_function(
            &pmir_header,
            &format!("extern \"C\" u64 use{unit_index}({base} *p, u64 a, u64 b)"),
            |builder| {
                for method in ["open", "read", "write"] {
                    let [Variable { index: v, value: x }, Variable { index: w, value: y }] = builder.choose_variables();
                    builder.emit_assignment(
                        v,
                        &format!("vcall {base}::{method}(%p, {x}, {y})"),
                        &format!("p->{method}(v{v}, v{w})"),
                    );
                }
                let [Variable { index: v, value: x }, Variable { index: w, value: y }] = builder.choose_variables();
                let [read, close] =
                    ["read", "close"].map(|method| builder.emit_instruction(&format!("ptrmem_cst {base}::{method}")));
                let less = builder.emit_instruction(&format!("lt {x}, {y}"));
                let chosen = builder.emit_instruction(&format!("select {less}, {read}, {close}"));
                let bound = builder.emit_instruction(&format!("ptrmem_ref %p, {chosen}"));
                let cpp = format!("(p->*(v{v} < v{w} ? &{base}::read : &{base}::close))(v{v}, v{w})");
                builder.emit_assignment(v, &format!("call {bound}({x}, {y})"), &cpp);
                builder.emit_lines("  delete %p", "  delete p;");
            },
        );
        define_free_function(builder, &format!("entry{unit_index}"), |builder| {
            for derived in [&single, &both, &shared] {
                let [Variable { index: v, value: x }, Variable { index: w, value: y }] = builder.choose_variables();
                let object = builder.emit_instruction(&format!("new {derived}()"));
                let object = builder.emit_instruction(&format!("upcast {object} : *{base}"));
                let cpp = format!("use{unit_index}(new {derived}, v{v}, v{w})");
                builder.emit_assignment(v, &format!("call @use{unit_index}({object}, {x}, {y})"), &cpp);
            }
        });
    })
}
