//! The expected sizes and offsets are those that g++ computes for the equivalent C++ classes on x86-64.

use super::{Bits, PrimaryBase};
use crate::Target;
use crate::test_module::{DIAMOND, TestModule};

/// Checks the size of the class `Test` in `text`, and the bit offset of each of its named fields.
#[track_caller]
fn assert_layout(text: &str, expected_size: u64, expected_offsets: &[Bits]) {
    let module = TestModule::new(text, Target::X86_64);
    let (abi, class) = (module.abi(), module.find_class("Test"));
    let named_fields = abi[class].fields.iter().filter(|&&field| abi[field].name.is_some());
    let offsets: Vec<Bits> = named_fields.map(|&field| abi.field_bit_offset(field)).collect();
    assert_eq!(abi.layout(class).size, expected_size);
    assert_eq!(offsets, expected_offsets);
}

#[test]
fn tail_padding_of_pod_base_is_not_reused() {
    assert_layout("class Base { a: i32; b: char }\nclass Test : Base { c: char }", 12, &[Bits::from_bytes(8)]);
}

#[test]
fn tail_padding_of_non_pod_base_is_reused() {
    assert_layout("class Base { a: i32; b: char; ctor() }\nclass Test : Base { c: char }", 8, &[Bits::from_bytes(5)]);
}

#[test]
fn empty_subobjects_of_one_type_have_distinct_offsets() {
    assert_layout("class Empty {}\nclass Test : Empty { e: Empty; x: i32 }", 8, &[1, 4].map(Bits::from_bytes));
}

#[test]
fn empty_no_unique_address_field_overlaps_the_next_field() {
    assert_layout("class Empty {}\nclass Test { #[no_unique_address] e: Empty; x: i32 }", 4, &[Bits(0), Bits(0)]);
}

#[test]
fn bit_fields_do_not_straddle_storage_units() {
    assert_layout("class Test { a: u8 : 3; b: u32 : 30; _: u32 : 0; c: u8 : 1 }", 12, &[0, 32, 64].map(Bits));
}

#[test]
fn virtual_base_is_allocated_after_the_non_virtual_part() {
    let module = TestModule::new(DIAMOND, Target::X86_64);
    let [a, b, d] = ["A", "B", "D"].map(|name| module.find_class(name));
    let layout = module.abi().layout(d);
    assert_eq!((layout.size, layout.non_virtual_size), (56, 40));
    assert_eq!(layout.primary_base, Some(PrimaryBase { class: b, is_virtual: false }));
    assert_eq!(layout.base_offsets, [0, 16]);
    assert_eq!(layout.virtual_base_offset(a), Some(40));
    assert_eq!(module.abi().collect_vptr_offsets(d), [0, 16, 40]);
}
