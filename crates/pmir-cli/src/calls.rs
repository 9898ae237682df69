//! Implements `--call` by generating a `@main` that makes the calls and prints their results, so that every engine
//! formats them identically.

mod member_pointer;

use std::cell::LazyCell;
use std::fmt::Write;

use pmir::{Module, Result, Scope, Sources};
use pmir_ir::{self as ir, Constness, FuncId, ItemName, Linkage, Op, Scalar, Type, TypeKind};

use member_pointer::{MemberPointerPrinter, find_referenced_methods};

/// The flags that replace `@main` with a list of calls.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Calling one function")]
pub struct CallFlags {
    /// Instead of running @main, make this call, such as '@f(1, 2)', and print its result. With several calls, the
    /// program's arguments select them by index, starting at 0
    #[arg(long = "call", value_name = "CALL")]
    calls: Vec<String>,
    /// Print each result as `CALL == VALUE : TYPE`
    #[arg(long, requires = "calls")]
    echo: bool,
    /// For `pmir test`: print the result of call INDEX as CONSTANT if the two are equal member pointers
    #[arg(long = "expect", hide = true, value_name = "INDEX=CONSTANT", value_parser = parse_expectation)]
    expectations: Vec<Expectation>,
}

/// The spelling to use for a member pointer, of which several members may have the same representation.
#[derive(Clone)]
struct Expectation {
    call_index: usize,
    constant: String,
}

fn parse_expectation(text: &str) -> std::result::Result<Expectation, &'static str> {
    let parts = text.split_once('=').and_then(|(index, constant)| Some((index.parse().ok()?, constant)));
    let (call_index, constant) = parts.ok_or("write INDEX=CONSTANT")?;
    Ok(Expectation { call_index, constant: constant.into() })
}

/// The file name of the generated source in diagnostics.
const GENERATED_FILE_NAME: &str = "--call";

/// The C library functions that the generated code calls, under names that cannot clash with the program's
/// declarations.
const C_LIBRARY: &str = r#"
#[symbol("printf")] fn `--call`::printf(*const char, ...) -> i32
#[symbol("snprintf")] fn `--call`::snprintf(*char, u64, *const char, ...) -> i32
#[symbol("strtod")] fn `--call`::strtod(*const char, *void) -> f64
#[symbol("atoi")] fn `--call`::atoi(*const char) -> i32
#[symbol("fflush")] fn `--call`::fflush(*void) -> i32
#[symbol("__write")] fn `--call`::write(i32, *const char, u64) -> i64
#[symbol("_Exit")] fn `--call`::exit(i32)
"#;

/// Prints the end of a result and flushes it, and exits with status 1 after a write error.
const FINISH_RESULT: &str = r#"#[internal, noinline] fn @"--call finish"(%text: *const char) {
  %printed = call `--call`::printf("%s", %text)
  branch (lt (or %printed, (call `--call`::fflush(null))), 0), failed, done
failed:
  call `--call`::write(2, "error: cannot write to standard output\n", 39)
  call `--call`::exit(1)
  return
done:
  return
}
"#;

fn find_symbol(module: &ir::Module, symbol: &str) -> Option<FuncId> {
    module.decls.find_functions(&format!("@{symbol}")).first().copied()
}

fn generate_wrapper(call_index: usize, body: &str) -> String {
    format!("#[internal] fn @\"--call {call_index}\"() {{\n{body}\n  return\n}}\n")
}

/// Finds the call instruction of the wrapper `call_index`: the last one before the wrapper starts to print.
fn find_call_node(module: &ir::Module, call_index: usize) -> Option<&ir::Node> {
    let body = module.body(find_symbol(module, &format!("--call {call_index}"))?)?;
    let printf = module.decls.find_functions("`--call`::printf").pop().map(Op::Call);
    let nodes = body[ir::Body::ENTRY].insts.iter().map(|&inst| &body[inst]);
    nodes.take_while(|node| Some(node.op) != printf).filter(|node| node.op.may_unwind()).last()
}

fn quote_string(text: &str) -> String {
    let mut literal = String::new();
    ir::write_string_literal(&mut literal, text.as_bytes());
    literal
}

fn generate_print_text(text: &str) -> String {
    format!("  call `--call`::printf(\"%s\", {})\n", quote_string(text))
}

/// Generates statements that print `%result`, a scalar or pointer of type `ty`, as a literal.
fn generate_print_result(types: &ir::Types, ty: Type) -> String {
    let printf = |arguments: &str| format!("  call `--call`::printf({arguments})\n");
    match types[ty] {
        TypeKind::Scalar(Scalar::Bool) => printf(r#"(select %result, "true", "false")"#),
        TypeKind::Scalar(Scalar::U64) => printf(r#""%lu", %result"#),
        TypeKind::Scalar(Scalar::F32) => generate_print_float("f32", 6),
        TypeKind::Scalar(Scalar::F64) => generate_print_float("f64", 15),
        TypeKind::Scalar(_) => printf(r#""%ld", (convert %result : i64)"#),
        TypeKind::Pointer(_, Constness::Const, Type::CHAR) => PRINT_STRING.into(),
        _ => printf(r#"(select (eq %result, null), "null", "%p"), %result"#),
    }
}

/// Statements that print the string `%result`, with the escapes that [`ir::write_string_literal`] uses.
const PRINT_STRING: &str = r#"  branch (eq %result, null), finish("null"), open
open:
  call `--call`::printf("\"")
  jump next(%result)
next(%cursor: *const char):
  %byte = convert (convert (load %cursor) : u8) : i32
  %default_format = select (lt (convert (sub %byte, 32) : u32), 95), "%c", "\\x%02x"
  switch %byte [0: finish("\""), 9: put("\\t"), 10: put("\\n"), 13: put("\\r"), 34: put("\\%c"), 92: put("\\%c")] else put(%default_format)
put(%format: *const char):
  call `--call`::printf(%format, %byte)
  jump next((index %cursor, 1))
finish(%last: *const char):
  call `--call`::printf("%s", %last)
"#;

/// Generates statements that print the float `%result` with the lowest precision, starting at `digits`, that
/// round-trips.
fn generate_print_float(ty: &str, digits: u32) -> String {
    format!(
        r#"  %text = element (alloca [32 x char]), 0
  branch (eq %result, %result), format({digits}), show("nan")
format(%digits: i32):
  call `--call`::snprintf(%text, 32, "%.*g", %digits, (convert %result : f64))
  %read = convert (call `--call`::strtod(%text, null)) : {ty}
  branch (or (eq %read, %result), (eq %digits, 17)), show(%text), format((add %digits, 1))
show(%shown: *const char):
  call `--call`::printf("%s", %shown)
"#
    )
}

/// Generates a `main` that makes the calls whose indices are its arguments, or every call if it has none.
fn generate_main(call_count: usize) -> String {
    let (mut all_calls, mut cases, mut arms) = (String::new(), Vec::new(), String::new());
    for call_index in 0..call_count {
        let _ = writeln!(all_calls, "  call @\"--call {call_index}\"()");
        let _ = writeln!(arms, "only{call_index}:\n  call @\"--call {call_index}\"()\n  jump loop((add %cursor, 1))");
        cases.push(format!("{call_index}: only{call_index}"));
    }
    format!(
        r#"fn @"--call main"(%argc: i32, %argv: **char) -> i32 {{
  branch (gt %argc, 1), loop(1), all
all:
{all_calls}  return 0
loop(%cursor: i32):
  branch (lt %cursor, %argc), pick, done(0)
pick:
  switch (call `--call`::atoi((load (index %argv, %cursor)))) [{}] else done(2)
{arms}done(%status: i32):
  return %status
}}
"#,
        cases.join(", ")
    )
}

impl CallFlags {
    /// Parses `sources`, with a `@main` that makes the calls if there are any.
    pub fn parse_sources(&self, mut sources: Sources) -> Result<ir::Module> {
        if self.calls.is_empty() {
            return sources.parse_unverified();
        }
        // The printing code depends on each result's type, so a first parse of the bare calls determines the types.
        let mut probe = sources.clone();
        let bare_wrappers = self
            .calls
            .iter()
            .enumerate()
            .map(|(call_index, call)| generate_wrapper(call_index, &format!("  call {call}")));
        probe.add(GENERATED_FILE_NAME, bare_wrappers.collect::<String>());
        let probe = probe.parse()?.into_ir();

        let mut text = String::from(FINISH_RESULT);
        let mut result_types = Vec::new();
        for (call_index, call) in self.calls.iter().enumerate() {
            let ty = find_call_node(&probe, call_index).map_or(Type::VOID, |node| node.ty);
            text += &generate_wrapper(call_index, &self.generate_call_statements(&probe, call_index, call, ty));
            if !result_types.contains(&ty) {
                result_types.push(ty);
            }
        }
        let wrappers =
            (0..self.calls.len()).filter_map(|call_index| find_symbol(&probe, &format!("--call {call_index}")));
        let referenced_methods = LazyCell::new(|| find_referenced_methods(&probe, wrappers));
        for printer in result_types.into_iter().filter_map(|ty| MemberPointerPrinter::new(&probe, ty)) {
            text += &printer.generate_function(&referenced_methods);
        }
        sources.add(GENERATED_FILE_NAME, text + &generate_main(self.calls.len()) + C_LIBRARY);
        let mut module = sources.parse_unverified()?;
        for callee in self.collect_callees(&module) {
            module.decls.functions[callee].attributes.noinline = true;
        }
        if let Some(main) = find_symbol(&module, "main") {
            rename_function(&mut module, main, "main.replaced");
            if module.body(main).is_some() {
                module.decls.functions[main].attributes.linkage = Linkage::Internal;
            }
        }
        let dispatcher = find_symbol(&module, "--call main").expect("the generated source defines it");
        rename_function(&mut module, dispatcher, "main");
        Ok(module)
    }

    fn generate_call_statements(&self, module: &ir::Module, call_index: usize, call: &str, ty: Type) -> String {
        let decls = &module.decls;
        let expectation = self.expectations.iter().find(|expectation| expectation.call_index == call_index);
        let print_value = || match MemberPointerPrinter::new(module, ty) {
            Some(printer) => printer.generate_statements(expectation.map(|expectation| expectation.constant.as_str())),
            None => generate_print_result(&decls.types, ty),
        };
        let has_result = ty != Type::VOID;
        let mut text = if has_result { format!("  %result = call {call}\n") } else { format!("  call {call}\n") };
        text += &generate_print_text(&if self.echo { format!("{call} == ") } else { String::new() });
        let mut suffix = String::new();
        if has_result {
            text += &print_value();
            suffix = "\n".into();
        } else if self.echo {
            text += &generate_print_text("void");
        }
        if self.echo {
            suffix = format!(" : {}\n", decls.type_name(ty));
        }
        text + &format!("  call @\"--call finish\"({})", quote_string(&suffix))
    }

    /// Returns the defined functions that the calls name. They must be neither inlined nor specialised for their
    /// constant arguments, so that the calls test their general code.
    fn collect_callees(&self, module: &ir::Module) -> Vec<FuncId> {
        let callee = |call_index| match find_call_node(module, call_index)?.op {
            Op::Call(callee) => module.body(callee).map(|_| callee),
            _ => None,
        };
        (0..self.calls.len()).filter_map(callee).collect()
    }

    /// Returns the scope of `module` in an executable. Unless `is_whole_program`, another input may define `main`.
    pub fn get_executable_scope(&self, module: &Module, is_whole_program: bool) -> Result<Scope> {
        if !is_whole_program {
            let is_defined = find_symbol(module.ir(), "main").is_some_and(|main| module.ir().body(main).is_some());
            if is_defined {
                // This checks the signature.
                module.main()?;
            }
            return Ok(Scope::Executable);
        }
        Ok(Scope::Whole([vec![module.main()?], self.collect_callees(module.ir())].concat()))
    }
}

fn rename_function(module: &mut ir::Module, function: FuncId, symbol: &str) {
    module.decls.functions[function].name = ItemName::Symbol(module.decls.names.intern(symbol));
}
