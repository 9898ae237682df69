//! The expected locations are those in the assembly that g++ emits for the equivalent C++ calls.

use super::{ArgumentLocation, PassingMode, RegisterClass, ResultLocation};
use crate::Target;
use crate::test_module::TestModule;

const CLASSES: &str = "
class Mixed { d: f64; i: i32 }
class Floats { a: f32; b: f32; c: f32 }
class Pair { a: i64; b: i64 }
class Large { a: [3 x i64] }
";

/// Formats the locations of a call with `signature`. `i0` and `f0` are the first integer and floating-point argument
/// registers, and `&` marks an argument that is passed by address.
fn format_call_layout(signature: &str, target: Target) -> String {
    let module = TestModule::new(&format!("{CLASSES}fn @callee{signature}"), target);
    let abi = module.abi();
    let callee = abi.functions.keys().find(|&id| abi[id].class().is_none()).unwrap();
    let call = abi.compute_call_layout(false, abi.signature(callee), &[]);
    let mut locations = Vec::new();
    if call.result == ResultLocation::Memory {
        locations.push("sret".to_owned());
    }
    for argument in &call.arguments {
        let prefix = if argument.mode == PassingMode::Address { "&" } else { "" };
        match &argument.location {
            ArgumentLocation::Stack { offset, .. } => locations.push(format!("{prefix}stack+{offset}")),
            ArgumentLocation::Registers(pieces) => {
                for piece in pieces {
                    let class = if piece.register_class == RegisterClass::Integer { 'i' } else { 'f' };
                    locations.push(format!("{prefix}{class}{}", piece.register));
                }
            }
        }
    }
    locations.join(" ")
}

#[test]
fn only_x86_64_classifies_each_eightbyte() {
    assert_eq!(format_call_layout("(Mixed)", Target::X86_64), "f0 i0");
    assert_eq!(format_call_layout("(Mixed)", Target::Aarch64), "i0 i1");
}

#[test]
fn hfa_uses_one_register_per_member_on_aarch64() {
    assert_eq!(format_call_layout("(Floats)", Target::X86_64), "f0 f1");
    assert_eq!(format_call_layout("(Floats)", Target::Aarch64), "f0 f1 f2");
}

#[test]
fn large_class_is_passed_on_the_stack_or_by_address() {
    assert_eq!(format_call_layout("(Large)", Target::X86_64), "stack+0");
    assert_eq!(format_call_layout("(Large)", Target::Aarch64), "&i0");
}

#[test]
fn x86_64_back_fills_registers_after_a_stack_argument() {
    let signature = "(i64, i64, i64, i64, i64, Pair, i64)";
    assert_eq!(format_call_layout(signature, Target::X86_64), "i0 i1 i2 i3 i4 stack+0 i5");
    assert_eq!(format_call_layout(signature, Target::Aarch64), "i0 i1 i2 i3 i4 i5 i6 i7");
}

#[test]
fn return_slot_consumes_an_argument_register_only_on_x86_64() {
    assert_eq!(format_call_layout("(i64) -> Large", Target::X86_64), "sret i1");
    assert_eq!(format_call_layout("(i64) -> Large", Target::Aarch64), "sret i0");
}
