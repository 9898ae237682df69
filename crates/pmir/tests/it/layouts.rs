//! Layout queries by name.

use pmir::{Module, Target, Word};

#[test]
fn queries_return_layouts_or_errors() -> pmir::Result {
    let text = "class Opaque
                class A { a: i64; bits: u8 : 2; fn get(); ctor(); static n: i32 }
                class B { virtual dtor; virtual fn f() }
                class D : B, A {}
                class V : virtual D {}";
    let module = Module::parse("q.pmir", text)?;
    let layouts = module.layouts(Target::X86_64)?;
    assert_eq!(layouts.member_pointer("D", "A::a")?, [Word::Int(8)]);
    assert_eq!(layouts.member_pointer("D", "A::get")?, [Word::Address("_ZN1A3getEv".into()), Word::Int(8)]);
    assert_eq!(layouts.member_pointer("D", "B::f")?, [Word::Int(17), Word::Int(0)]);
    assert_eq!(layouts.slot("B::`dtor.deleting`")?, 8);
    let base = layouts.base("V", "A")?;
    assert_eq!(base.offset, 16);
    assert_eq!(base.virtual_base, Some(pmir::VirtualBaseOffset { slot_offset: -24, non_virtual_offset: 8 }));
    assert_eq!([layouts.symbol("A::n")?, layouts.symbol("A::`ctor.base`")?], ["_ZN1A1nE", "_ZN1AC2Ev"]);
    assert_eq!([layouts.vtable_symbol("D")?, layouts.type_info_symbol("A")?], ["_ZTV1D", "_ZTI1A"]);
    for (error, expected) in [
        (layouts.class("Opaque").err(), "incomplete"),
        (layouts.field("A::bitz").err(), "did you mean `A::bits`"),
        (layouts.base("A", "B").err(), "not a base"),
        (layouts.slot("B::dtor").err(), "several entry points"),
        (layouts.member_pointer("V", "A::a").err(), "virtual base"),
        (layouts.member_pointer("A", "A::bits").err(), "bit-field"),
        (layouts.vtable_symbol("A").err(), "no vtable"),
    ] {
        assert!(error.is_some_and(|error| error.to_string().contains(expected)), "{expected}");
    }
    Ok(())
}
