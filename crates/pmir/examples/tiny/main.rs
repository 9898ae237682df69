//! A front end for Tiny, a language with classes, virtual methods, member pointers and exceptions.
//!
//! `cargo run -p pmir --example tiny -- crates/pmir/examples/tiny/shapes.tiny` runs a program by JIT. With `--ir`
//! after the file it prints the module instead.

mod declare;
mod lower;
mod tokens;

use std::process::ExitCode;

use pmir::builder::ModuleBuilder;
use pmir::ir::{Signature, Type};
use pmir::{Host, Module, Options, Scope};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn translate_program(file: &str, text: &str) -> Result<Module> {
    let (mut tokens, mut module) = (tokens::Tokens::new(file, text), ModuleBuilder::new());
    let print = module.function("@tiny_print", Signature::new([Type::I64], Type::VOID))?;
    for definition in declare::declare_program(&mut tokens, &mut module)? {
        lower::lower_body(&mut tokens, &mut module, print, &definition)?;
    }
    // Each class has a virtual destructor, so that `delete` works through any base. pmir adds the base destructor calls.
    let dtors: Vec<_> = module.decls().classes.values().filter_map(|class| class.facts.dtor).collect();
    for dtor in dtors {
        let mut body = module.define(dtor)?;
        body.ret_void()?;
        body.finish()?;
    }
    Ok(Module::build(module)?)
}

#[expect(unsafe_code, reason = "generated code is entered here")]
fn run_module(module: Module, options: Options, print: extern "C" fn(i64)) -> Result<i64> {
    let main = module.function("main[fn() -> i64]")?;
    let compiled = module.compile(&Options { scope: Scope::Whole(vec![main]), ..options })?;
    // SAFETY: `print` and `main` have the declared signatures. Like C++, Tiny does not check pointer accesses.
    unsafe {
        let jit = compiled.jit(Host::default().symbol("tiny_print", print as *const u8))?;
        let main: extern "C-unwind" fn() -> i64 = jit.get("main[fn() -> i64]")?;
        Ok(main())
    }
}

fn run_command_line() -> Result<i64> {
    extern "C" fn print(number: i64) {
        println!("{number}");
    }
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let translate_file = |file| translate_program(file, &std::fs::read_to_string(file)?);
    match &arguments[..] {
        [file] => run_module(translate_file(file)?, Options::default(), print),
        [file, flag] if flag == "--ir" => translate_file(file).map(|module| print!("{module}")).and(Ok(0)),
        _ => Err("usage: tiny FILE [--ir]".into()),
    }
}

fn main() -> ExitCode {
    ExitCode::from(run_command_line().inspect_err(|error| eprintln!("{error}")).unwrap_or(1) as u8)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use pmir::Level;

    use super::*;

    thread_local! {
        static PRINTED: RefCell<Vec<i64>> = const { RefCell::new(Vec::new()) };
    }

    extern "C" fn record_output(number: i64) {
        PRINTED.with_borrow_mut(|printed| printed.push(number));
    }

    #[test]
    fn sample_runs_at_each_level_and_after_reparsing() -> Result {
        let build_module = || translate_program("shapes.tiny", include_str!("shapes.tiny"));
        let reparsed = Module::parse("shapes.pmir", &build_module()?.to_string())?;
        for (module, level) in [(build_module()?, Level::O0), (build_module()?, Level::O2), (reparsed, Level::O2)] {
            assert_eq!(
                run_module(module, Options { level, verify_each: true, ..Options::default() }, record_output)?,
                0
            );
            assert_eq!(PRINTED.take(), [200, 140, 7, 3]);
        }
        Ok(())
    }

    #[test]
    fn builder_errors_have_source_locations() {
        let error =
            translate_program("bad.tiny", "class A {}\nfn main() {\n  print new A;\n}").err().unwrap().to_string();
        assert!(error.starts_with("bad.tiny:3:3: in `main`: mismatched types"), "{error}");
    }
}
