//! The expected tables are those that `g++ -fdump-lang-class` prints for the equivalent C++ classes.

use crate::test_module::{DIAMOND, TestModule};
use crate::{Symbol, Target, VtableId, Word};

/// Formats the words of the table `symbol`, separated by spaces.
fn format_table(module: &TestModule, symbol: Symbol) -> String {
    let abi = module.abi();
    let format_word = |word| match word {
        Word::Int(value) => value.to_string(),
        Word::Address(symbol, 0) => abi.mangle_symbol(symbol).unwrap(),
        Word::Address(symbol, addend) => format!("{}+{addend}", abi.mangle_symbol(symbol).unwrap()),
    };
    abi.build_table_words(symbol).unwrap().into_iter().map(format_word).collect::<Vec<_>>().join(" ")
}

#[test]
fn vtable_group_contains_offsets_and_virtual_thunk() {
    let module = TestModule::new(DIAMOND, Target::X86_64);
    assert_eq!(
        format_table(&module, Symbol::Vtable(VtableId::Complete(module.find_class("D")))),
        "40 0 _ZTI1D _ZN1D1gEv 24 -16 _ZTI1D _ZN1C1fEv -24 -40 _ZTI1D _ZTv0_n24_N1C1fEv"
    );
}

#[test]
fn construction_vtable_uses_base_overriders_and_complete_object_offsets() {
    let module = TestModule::new(DIAMOND, Target::X86_64);
    let id = VtableId::Construction { complete: module.find_class("D"), base: module.find_class("B"), offset: 0 };
    assert_eq!(format_table(&module, Symbol::Vtable(id)), "40 0 _ZTI1B _ZN1B1gEv 0 -40 _ZTI1B _ZN1A1fEv");
}

#[test]
fn vtt_lists_sub_vtts_before_secondary_vptrs() {
    let module = TestModule::new(DIAMOND, Target::X86_64);
    assert_eq!(
        format_table(&module, Symbol::Vtt(module.find_class("D"))),
        "_ZTV1D+24 _ZTC1D0_1B+24 _ZTC1D0_1B+56 _ZTC1D16_1C+24 _ZTC1D16_1C+56 _ZTV1D+88 _ZTV1D+56"
    );
}
