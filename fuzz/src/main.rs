//! The fuzz target. Every input must either be rejected with diagnostics that can be rendered, or compile at `-O0` and
//! `-O2`. After each stage, the module must verify, and its printed text must round-trip through the parser.

#![no_main]

mod mutate;

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use pmir_abi::{AbiTables, Target};
use pmir_ir::{Colour, Diagnostic, Module, SourceMap};
use pmir_opt::{Level, PassOptions, Pipeline};

fuzz_target!(init: use_one_thread(), |text: &str| {
    let target = if text.len().is_multiple_of(2) { Target::X86_64 } else { Target::Aarch64 };
    let Ok(module) = load_module(text) else { return };
    check_round_trip(&module);
    compile_module(module, target, Level::O0);
    compile_module(load_module(text).expect("the same text loads again"), target, Level::O2);
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate::mutate(data, size, max_size, seed)
});

fn use_one_thread() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().expect("no pool exists yet");
}

fn render_errors(module: &Module, errors: &[Diagnostic]) -> String {
    errors.iter().take(3).map(|error| error.render(&module.decls.sources, Colour::Never) + "\n").collect()
}

fn load_module(text: &str) -> Result<Module, String> {
    let mut sources = SourceMap::default();
    for file in text.split("// NEXT FILE") {
        sources.add("fuzz.pmir", file.into()).expect("the text is short");
    }
    let (module, mut errors) = pmir_text::parse(sources);
    if errors.is_empty() {
        errors = pmir_ir::verify(&module);
    }
    if errors.is_empty() { Ok(module) } else { Err(render_errors(&module, &errors)) }
}

fn check_round_trip(module: &Module) {
    let printed = pmir_text::print(module);
    if !printed.contains("// NEXT FILE") {
        let reparsed = load_module(&printed).unwrap_or_else(|errors| panic!("printed text is rejected: {errors}"));
        assert!(printed == pmir_text::print(&reparsed), "printed text does not round-trip");
    }
}

fn compile_module(mut module: Module, target: Target, level: Level) {
    let tables = match AbiTables::new(&module.decls, target) {
        Ok(tables) => tables,
        Err(errors) => return drop(render_errors(&module, &errors)),
    };
    if let Err(errors) =
        pmir_opt::run(&mut module, &tables, &Pipeline::for_level(level), &PassOptions::default(), &mut ())
    {
        return drop(render_errors(&module, &errors));
    }
    let errors = pmir_ir::verify(&module);
    assert!(errors.is_empty(), "the passes of {level:?} broke the module: {}", render_errors(&module, &errors));
    check_round_trip(&module);
    let options = pmir_codegen::CodegenOptions { level, debug_info: level == Level::O0, output: Default::default() };
    if let Err(errors) = pmir_codegen::emit_object(&module, tables.view(&module.decls), &options) {
        let errors = render_errors(&module, &errors);
        assert!(!errors.contains("cannot generate code"), "code generation failed: {errors}");
    }
}
