use std::assert_matches;

use super::*;
use crate::error::FaultKind;

fn allocate_block(memory: &mut Memory, size: u64) -> Pointer {
    memory.allocate(size, 8, StorageKind::Malloc, Span::NONE).unwrap()
}

#[track_caller]
fn expect_ub<T>(result: InterpResult<T>, expected: &str) {
    let Err(Stop::Fault(fault)) = result else { panic!("expected undefined behaviour: {expected}") };
    assert_eq!(fault.kind, FaultKind::Undefined);
    assert!(fault.diagnostic.message.contains(expected), "{}", fault.diagnostic.message);
}

#[test]
fn accesses_are_bounded_by_the_allocation() {
    let mut memory = Memory::default();
    let start = allocate_block(&mut memory, 8);
    assert!(memory.check_access(start.add_offset(4), 4, AccessKind::Read).is_ok());
    expect_ub(memory.check_access(start.add_offset(5), 4, AccessKind::Read), "4 bytes at offset 5");
    expect_ub(memory.check_access(start.add_offset(-1), 1, AccessKind::Write), "1 byte at offset -1");
}

#[test]
fn use_after_free_is_detected_after_the_record_is_reused() {
    let mut memory = Memory::default();
    let dangling = allocate_block(&mut memory, 8);
    memory.deallocate(dangling, StorageKind::Malloc, Span::NONE).unwrap();
    for _ in 0..MAX_FREED_RECORDS {
        let start = allocate_block(&mut memory, 8);
        memory.deallocate(start, StorageKind::Malloc, Span::NONE).unwrap();
    }
    let reused = allocate_block(&mut memory, 8);
    assert_matches!(reused.provenance, Provenance::Allocation(AllocId { index: 0, generation: 1 }));
    expect_ub(memory.check_access(dangling, 8, AccessKind::Read), "reading freed memory");
}

#[test]
fn deallocation_checks_the_storage_kind_and_the_base_address() {
    let mut memory = Memory::default();
    let start = allocate_block(&mut memory, 8);
    expect_ub(memory.deallocate(start, StorageKind::New, Span::NONE), "from `malloc` as memory from `new`");
    expect_ub(memory.deallocate(start.add_offset(4), StorageKind::Malloc, Span::NONE), "4 bytes from");
}

#[test]
fn integer_address_accesses_only_an_exposed_allocation() {
    let mut memory = Memory::default();
    let start = allocate_block(&mut memory, 8);
    let wildcard = Pointer::from_address(start.address);
    expect_ub(memory.check_access(wildcard, 8, AccessKind::Read), "outside every allocation");
    memory.expose_provenance(start);
    assert!(memory.check_access(wildcard, 8, AccessKind::Read).is_ok());
}

#[test]
fn copy_preserves_the_uninitialised_bits() {
    let mut memory = Memory::default();
    let start = allocate_block(&mut memory, 4);
    let range = memory.check_access(start, 4, AccessKind::Write).unwrap();
    memory.write_word(range.slice_range(0, 1), 0x05, 0xf0);
    memory.copy_range(range.slice_range(2, 2), range.slice_range(0, 2));
    let copy = memory.read_word(range.slice_range(2, 2));
    assert_eq!((copy.bits, copy.uninit_mask), (0x05, 0xfff0));
}

#[test]
fn escape_propagates_through_stored_pointers() {
    let mut memory = Memory::default();
    let (outer, inner) = (allocate_block(&mut memory, 8), allocate_block(&mut memory, 8));
    let [outer_range, inner_range] =
        [outer, inner].map(|start| memory.check_access(start, 8, AccessKind::Write).unwrap());
    memory.set_shadow_value(outer_range, Immediate::Pointer(inner));
    assert_eq!(memory.read_word(inner_range).to_initialised(), None);
    memory.mark_escaped(outer);
    assert_eq!(memory.read_word(inner_range).to_initialised(), Some(0));
    for start in [outer, inner] {
        memory.deallocate(start, StorageKind::Malloc, Span::NONE).unwrap();
    }
}
