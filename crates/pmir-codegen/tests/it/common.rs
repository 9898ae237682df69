//! Helpers that compile pmir and C++ sources.

use pmir::{Compiled, Level, Module, Options};
use pmir_test_support::{RunCommand, ScratchDir, Tool};

/// Compiles `text` at `-O0` for the host.
pub fn compile_text(text: &str) -> Compiled {
    Module::parse("test.pmir", text).unwrap().compile(&Options { level: Level::O0, ..Options::default() }).unwrap()
}

pub fn emit_object(text: &str, options: &Options) -> Vec<u8> {
    Module::parse("test.pmir", text).unwrap().compile(options).unwrap().object().unwrap()
}

pub fn run_compiler(compiler: Tool, scratch: &ScratchDir, arguments: &[&str]) {
    compiler.create_command().current_dir(scratch.dir()).args(["-std=c++17", "-fPIC"]).args(arguments).assert_success();
}
