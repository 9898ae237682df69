//! The expected symbols are those that g++ emits for the equivalent C++ declarations.

use pmir_ir::Origin;

use crate::test_module::TestModule;
use crate::{Symbol, Target};

/// Returns the symbols of the user-declared functions in `text`, in declaration order.
fn mangle_functions(text: &str, target: Target) -> Vec<String> {
    let module = TestModule::new(text, target);
    let abi = module.abi();
    let functions = abi.functions.keys().filter(|&id| abi[id].origin == Origin::UserDeclared);
    functions.map(|id| abi.mangle_symbol(Symbol::Function(id)).unwrap()).collect()
}

#[test]
fn repeated_components_are_substituted() {
    let text = "class geo::Point { x: i32 }\nfn geo::join(*geo::Point, *const geo::Point, *geo::Point)";
    assert_eq!(mangle_functions(text, Target::X86_64), ["_ZN3geo4joinEPNS_5PointEPKS0_S1_"]);
}

#[test]
fn operator_code_depends_on_operand_count() {
    let text = "class geo::Point { fn `operator-`() const -> i32; fn `operator-`(&const geo::Point) const -> i32 }";
    assert_eq!(mangle_functions(text, Target::X86_64), ["_ZNK3geo5PointngEv", "_ZNK3geo5PointmiERKS0_"]);
}

#[test]
fn member_pointer_types_include_class_and_qualifiers() {
    let text = "class geo::Point { x: i32 }\nfn apply(ptrmem<geo::Point, i32>, ptrmem<geo::Point, fn(i32) const>)";
    assert_eq!(mangle_functions(text, Target::X86_64), ["_Z5applyMN3geo5PointEiMS0_KFviE"]);
}

#[test]
fn components_of_explicit_type_symbol_are_substituted() {
    let text = "#[symbol(\"3BoxIiE\")] class `Box<int>` { fn swap(&`Box<int>`) }";
    assert_eq!(mangle_functions(text, Target::X86_64), ["_ZN3BoxIiE4swapERS0_"]);
}

#[test]
fn va_list_parameter_is_target_specific() {
    let text = "fn logv(*const char, *va_list)";
    assert_eq!(mangle_functions(text, Target::X86_64), ["_Z4logvPKcP13__va_list_tag"]);
    assert_eq!(mangle_functions(text, Target::Aarch64), ["_Z4logvPKcSt9__va_list"]);
}

#[test]
fn external_name_that_is_not_an_identifier_is_an_error() {
    let module = TestModule::new("fn `a b`()", Target::X86_64);
    let function = module.abi().functions.keys().next().unwrap();
    let error = module.abi().mangle_symbol(Symbol::Function(function)).unwrap_err();
    assert!(error.message.contains("`a b` is not a C++ identifier"), "{}", error.message);
}
