//! Helpers that several test modules share.

use pmir::builder::BuildResult;
use pmir::ir::{Signature, Type};
use pmir::{Host, Level, Module, Options};

pub fn create_unary_signature() -> Signature {
    Signature::new([Type::I64], Type::I64)
}

/// Compiles `module` at `level`, and returns `@f(x)` for each `x` in `inputs`.
#[expect(unsafe_code, reason = "generated code is entered here")]
pub fn compile_and_call(module: Module, level: Level, inputs: &[i64]) -> Vec<i64> {
    let compiled = module.compile(&Options { level, verify_each: true, ..Options::default() }).unwrap();
    // SAFETY: each test gives `@f` this signature, and it uses only its own memory.
    unsafe {
        let jit = compiled.jit(Host::default()).unwrap();
        let function: extern "C" fn(i64) -> i64 = jit.get("@f").unwrap();
        inputs.iter().map(|&input| function(input)).collect()
    }
}

#[track_caller]
pub fn assert_rejected<T>(result: BuildResult<T>, expected: &str) {
    let error = result.err().expect("the builder should reject the call").to_string();
    assert!(error.contains(expected), "{error}");
}

pub fn repeat_line(count: usize, format_line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| format_line(index) + "\n").collect()
}

#[track_caller]
pub fn assert_single_error<T: std::fmt::Debug>(result: pmir::Result<T>, expected_text: &str) {
    let error = result.expect_err("the module exceeds a limit");
    let is_expected = |message: &pmir::Message| message.text.contains(expected_text) && message.location.is_some();
    assert!(matches!(error.messages(), [message] if is_expected(message)), "{error}");
}
