//! The checked heap. Each allocation is a block of host memory, which foreign code can access directly, together with
//! shadow state: an initialisation mask, the provenance of stored pointers, and the types of its objects.
//!
//! This module allocates, frees and checks accesses. A freed allocation keeps its record for a while, so that a use
//! after free can be reported with both source locations.
#![allow(unsafe_code, reason = "the program's bytes are shared with C")]

mod contents;
pub(crate) mod escape;
pub(crate) mod foreign_frees;
pub(crate) mod objects;
pub(crate) mod restrictions;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::ptr;

use pmir_ir::Span;
use rustc_hash::FxHashSet;

use crate::error::{InterpResult, Stop};
use crate::interner::Interner;
use crate::memory::escape::EscapeState;
use crate::memory::foreign_frees::ForeignFrees;
use crate::memory::objects::ObjectMetadata;
use crate::memory::restrictions::{AccessLock, ArrayEnd};
use crate::value::{AllocId, Epoch, Immediate, Pointer, Provenance};

/// The number of padding bytes after each allocation. They keep a past-the-end address distinct from the next
/// allocation, and are filled with [`CANARY`] to detect buffer overflows in foreign code.
const RED_ZONE_SIZE: usize = 32;
const CANARY: u8 = 0xa5;
/// The number of freed allocations whose records are kept for diagnostics.
const MAX_FREED_RECORDS: usize = 1024;
/// The maximum size of a freed block that stays reserved while its record exists, so that an address returned by
/// foreign code still identifies it.
const QUARANTINE_LIMIT: u64 = 1 << 16;
const PAGE_SIZE: u64 = 4096;
/// Linux maps nothing below this address.
const MIN_ADDRESS: u64 = 1 << 16;

/// The kind of an allocation, which determines how it may be accessed and freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StorageKind {
    Stack,
    Global,
    Constant,
    Malloc,
    New,
    NewArray,
    Exception,
    VarArgs,
    /// The callee's copy of an argument object or a return slot.
    CallTemporary,
    /// An entity that has an address but no readable bytes, such as a vtable.
    Opaque,
}

impl StorageKind {
    fn is_heap(self) -> bool {
        matches!(self, StorageKind::Malloc | StorageKind::New | StorageKind::NewArray)
    }

    fn get_description(self) -> &'static str {
        match self {
            StorageKind::Stack => "a stack slot",
            StorageKind::Global => "a global",
            StorageKind::Constant => "a constant",
            StorageKind::Malloc => "memory from `malloc`",
            StorageKind::New => "memory from `new`",
            StorageKind::NewArray => "memory from `new_array`",
            StorageKind::Exception => "an exception object",
            StorageKind::VarArgs => "the list of variadic arguments",
            StorageKind::CallTemporary => "a by-value parameter or result",
            StorageKind::Opaque => "a vtable, a function or an object of the C++ library",
        }
    }
}

pub(crate) struct Allocation {
    generation: u32,
    pub base: u64,
    pub size: u64,
    pub storage: StorageKind,
    /// The instruction or declaration that created the allocation.
    pub origin: Span,
    /// The instruction that freed the allocation, or `None` while it is live.
    freed: Option<Span>,
    /// Whether the address has been cast to an integer, stored, or passed to foreign code.
    exposed: bool,
    escape_state: EscapeState,
    /// Whether the allocation still owns its block of host memory.
    has_block: bool,
    /// A mask with a set bit for each initialised bit, or `None` if the whole allocation is initialised.
    init_mask: Option<Vec<u8>>,
    /// The stored values that their bytes do not fully describe, by offset: pointers with their provenance, symbolic
    /// member pointers, and uninitialised values with their origin.
    shadow_values: BTreeMap<u64, Immediate>,
    /// Whether a 64-bit integer that could be an address has been stored in the allocation.
    may_contain_address: bool,
    /// The objects that active calls have copied, by offset.
    locks: BTreeMap<u64, AccessLock>,
    pub objects: ObjectMetadata,
}

/// A range of bytes that [`Memory::check_access`] has validated. It must be used before any allocation is freed.
#[derive(Clone, Copy)]
pub(crate) struct MemoryRange {
    /// The index of the allocation, or `None` for foreign memory.
    index: Option<u32>,
    pub offset: u64,
    address: u64,
    pub size: u64,
}

impl MemoryRange {
    fn as_indices(self) -> Range<usize> {
        self.offset as usize..(self.offset + self.size) as usize
    }

    /// Returns the `size` bytes that start at `offset` within this range.
    pub fn slice_range(self, offset: u64, size: u64) -> MemoryRange {
        assert!(offset + size <= self.size);
        MemoryRange { offset: self.offset + offset, address: self.address + offset, size, ..self }
    }

    pub fn is_empty(self) -> bool {
        self.size == 0
    }

    pub fn overlaps(self, other: MemoryRange) -> bool {
        self.address < other.address + other.size && other.address < self.address + self.size
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AccessKind {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct Memory {
    allocations: Vec<Allocation>,
    /// The indices of freed allocations, oldest first.
    freed_indices: VecDeque<u32>,
    /// The indices of the exposed allocations that still own their blocks, by base address.
    by_address: BTreeMap<u64, u32>,
    /// The numbers of the pages that foreign code has returned pointers into.
    foreign_pages: FxHashSet<u64>,
    pub current_epoch: Epoch,
    array_ends: Interner<ArrayEnd>,
    foreign_frees: ForeignFrees,
    /// Whether the C++ runtime library is loaded. Its `new` and `delete` are observed as `malloc` and `free`.
    has_cpp_runtime: bool,
}

impl Memory {
    pub fn new(has_cpp_runtime: bool) -> Self {
        let mut memory = Self::default();
        memory.has_cpp_runtime = has_cpp_runtime;
        memory
    }

    /// Allocates `size` uninitialised bytes, or returns `None` if the host is out of memory.
    pub fn try_allocate(&mut self, size: u64, align: u64, storage: StorageKind, origin: Span) -> Option<Pointer> {
        let padded_size = usize::try_from(size).ok()?.checked_add(RED_ZONE_SIZE)?;
        let init_mask = bytemuck::try_zeroed_vec(size as usize).ok()?;
        // SAFETY: `calloc` and `memalign` accept any size and return null on failure. Only the new block is cleared.
        let bytes = unsafe {
            if align <= 16 {
                libc::calloc(padded_size, 1)
            } else {
                let bytes = libc::memalign(align as usize, padded_size);
                if bytes.is_null() { bytes } else { libc::memset(bytes, 0, padded_size) }
            }
        };
        if bytes.is_null() {
            return None;
        }
        // SAFETY: the red zone is the last `RED_ZONE_SIZE` bytes of the new block.
        unsafe { ptr::write_bytes(bytes.cast::<u8>().add(size as usize), CANARY, RED_ZONE_SIZE) };
        let mut allocation = Allocation {
            generation: 0,
            base: bytes as u64,
            size,
            storage,
            origin,
            freed: None,
            exposed: false,
            escape_state: EscapeState::Private,
            has_block: true,
            init_mask: Some(init_mask),
            shadow_values: BTreeMap::new(),
            may_contain_address: false,
            locks: BTreeMap::new(),
            objects: ObjectMetadata::default(),
        };
        let reused_index =
            if self.freed_indices.len() > MAX_FREED_RECORDS { self.freed_indices.pop_front() } else { None };
        let index = reused_index.unwrap_or(self.allocations.len() as u32);
        if reused_index.is_some() {
            self.release_block(index);
            allocation.generation = self.allocations[index as usize].generation.wrapping_add(1);
            self.allocations[index as usize] = allocation;
        } else {
            self.allocations.push(allocation);
        }
        Some(self.get_base_pointer(index))
    }

    pub fn allocate(&mut self, size: u64, align: u64, storage: StorageKind, origin: Span) -> InterpResult<Pointer> {
        self.try_allocate(size, align, storage, origin)
            .ok_or_else(|| Stop::new_unsupported(format!("allocate {size} bytes for {}", storage.get_description())))
    }

    /// Allocates a NUL-terminated copy of `bytes`.
    pub fn allocate_string(&mut self, bytes: &[u8], storage: StorageKind) -> InterpResult<Pointer> {
        let string = self.allocate(bytes.len() as u64 + 1, 1, storage, Span::NONE)?;
        // SAFETY: the new allocation is one byte longer than `bytes`, and cannot overlap them.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), string.address as *mut u8, bytes.len()) };
        self.mark_initialised(string);
        Ok(string)
    }

    fn get_base_pointer(&self, index: u32) -> Pointer {
        let Allocation { generation, base, .. } = self.allocations[index as usize];
        let provenance = Provenance::Allocation(AllocId { index, generation });
        Pointer { address: base, provenance, epoch: self.current_epoch, array_end: None }
    }

    /// Marks the whole of the new, zero-filled allocation at `start` as initialised.
    pub fn mark_initialised(&mut self, start: Pointer) {
        if let Some(allocation) = self.find_allocation_mut(start) {
            allocation.init_mask = None;
        }
    }

    /// Frees the allocation at `start`, which must be of the kind `storage`. `span` is the freeing instruction.
    pub fn deallocate(&mut self, start: Pointer, storage: StorageKind, span: Span) -> InterpResult {
        let Some(index) = self.resolve_allocation(start, "freeing")? else {
            return Err(Stop::new_ub(format!("freeing foreign memory as {}", storage.get_description())));
        };
        let allocation = &mut self.allocations[index as usize];
        if !allocation.locks.is_empty() {
            allocation.check_unlocked("freeing", 0, allocation.size)?;
        }
        let is_escaped_heap = allocation.escape_state == EscapeState::Escaped && allocation.storage.is_heap();
        let may_mix_allocators = self.has_cpp_runtime && is_escaped_heap && storage.is_heap();
        if allocation.storage != storage && !may_mix_allocators {
            let message = format!("freeing {} as {}", allocation.storage.get_description(), storage.get_description());
            return Err(Stop::new_ub(message).with_label(allocation.origin, "allocated here"));
        }
        if start.address != allocation.base {
            let offset = format_byte_count(start.address.wrapping_sub(allocation.base) as i64);
            let message = format!("freeing a pointer that is {offset} from its allocation's start");
            return Err(Stop::new_ub(message).with_label(allocation.origin, "allocated here"));
        }
        if is_escaped_heap {
            self.foreign_frees.unwatch_block(allocation.base);
        }
        if allocation.escape_state == EscapeState::Private || allocation.size > QUARANTINE_LIMIT {
            self.release_block(index);
        }
        self.mark_freed(index, span);
        Ok(())
    }

    /// Marks the allocation `index` as freed at `span`, and drops the state that diagnostics do not need.
    fn mark_freed(&mut self, index: u32, span: Span) {
        let allocation = &mut self.allocations[index as usize];
        allocation.freed = Some(span);
        allocation.init_mask = None;
        allocation.shadow_values.clear();
        allocation.objects = ObjectMetadata::default();
        self.freed_indices.push_back(index);
    }

    /// Takes ownership of the host block of the allocation `index`, and returns its address if the allocation still
    /// owned it.
    fn take_block(&mut self, index: u32) -> Option<u64> {
        let allocation = &mut self.allocations[index as usize];
        if !allocation.has_block {
            return None;
        }
        allocation.has_block = false;
        let block = allocation.base;
        // If foreign code has freed the block, another allocation may already have the same address.
        if allocation.exposed
            && let Entry::Occupied(entry) = self.by_address.entry(block)
            && *entry.get() == index
        {
            entry.remove();
        }
        Some(block)
    }

    fn release_block(&mut self, index: u32) {
        if let Some(block) = self.take_block(index) {
            // SAFETY: `block` came from `calloc` or `memalign`, and `take_block` returns it only once.
            unsafe { libc::free(block as *mut _) };
        }
    }

    fn find_exposed_index(&self, address: u64) -> Option<u32> {
        let (&base, &index) = self.by_address.range(..=address).next_back()?;
        (address - base <= self.allocations[index as usize].size).then_some(index)
    }

    /// Returns the index of the live allocation that `pointer` may access, or `None` for foreign memory. `action` names
    /// the access in an error message.
    #[inline]
    fn resolve_allocation(&self, pointer: Pointer, action: &str) -> InterpResult<Option<u32>> {
        match pointer.provenance {
            Provenance::Allocation(AllocId { index, generation }) => {
                let allocation = &self.allocations[index as usize];
                match allocation.freed {
                    _ if allocation.generation != generation => Err(Stop::new_ub(format!("{action} freed memory"))),
                    None => Ok(Some(index)),
                    Some(freed) => Err(allocation.report_use_after_free(action, freed)),
                }
            }
            _ if pointer.address < PAGE_SIZE => Err(Stop::new_ub(format!("{action} through a null pointer"))),
            Provenance::Foreign => Ok(None),
            Provenance::Unknown => {
                let page = pointer.address / PAGE_SIZE;
                match self.find_exposed_index(pointer.address) {
                    None if !(page - 1..=page + 1).any(|neighbour| self.foreign_pages.contains(&neighbour)) => {
                        Err(Stop::new_ub(format!("{action} at an address outside every allocation")))
                    }
                    None => Ok(None),
                    Some(index) => self.resolve_allocation(self.get_base_pointer(index), action),
                }
            }
        }
    }

    /// Returns the provenance of the exposed allocation that contains `address` or ends at it.
    pub fn find_provenance(&self, address: u64) -> Option<Provenance> {
        self.find_exposed_index(address).map(|index| self.get_base_pointer(index).provenance)
    }

    /// Returns the index of the live allocation of `pointer`. Unlike [`Memory::resolve_allocation`], it never builds an
    /// error.
    #[inline]
    fn find_live_index(&self, pointer: Pointer) -> Option<u32> {
        let index = match pointer.provenance {
            Provenance::Allocation(id) if self.allocations[id.index as usize].generation == id.generation => id.index,
            Provenance::Allocation(_) | Provenance::Foreign => return None,
            Provenance::Unknown => self.find_exposed_index(pointer.address)?,
        };
        self.allocations[index as usize].freed.is_none().then_some(index)
    }

    /// Returns the live allocation that `pointer` belongs to.
    pub fn find_allocation(&self, pointer: Pointer) -> Option<&Allocation> {
        self.find_live_index(pointer).map(|index| &self.allocations[index as usize])
    }

    pub fn find_allocation_mut(&mut self, pointer: Pointer) -> Option<&mut Allocation> {
        self.find_live_index(pointer).map(|index| &mut self.allocations[index as usize])
    }

    /// Checks that `size` bytes at `pointer` are live, in bounds and accessible, and returns their range.
    #[inline]
    pub fn check_access(&self, pointer: Pointer, size: u64, access: AccessKind) -> InterpResult<MemoryRange> {
        let action = match access {
            AccessKind::Read => "reading",
            AccessKind::Write => "writing",
        };
        let index = self.resolve_allocation(pointer, action)?;
        let mut offset = 0;
        if let Some(index) = index {
            let allocation = &self.allocations[index as usize];
            offset = pointer.address.wrapping_sub(allocation.base);
            if offset > allocation.size || size > allocation.size - offset {
                return Err(allocation.report_out_of_bounds(action, offset, size));
            }
            if matches!((access, allocation.storage), (AccessKind::Write, StorageKind::Constant)) {
                return Err(allocation.report_constant_write(action));
            }
            if !allocation.locks.is_empty() {
                allocation.check_unlocked(action, offset, size)?;
            }
        }
        if pointer.array_end.is_some() {
            self.check_array_end(pointer, size)?;
        }
        Ok(MemoryRange { index, offset, address: pointer.address, size })
    }

    /// Exposes the allocation of `pointer`, so that a pointer that is cast from an integer may access it.
    pub fn expose_provenance(&mut self, pointer: Pointer) {
        match pointer.provenance {
            Provenance::Allocation(AllocId { index, generation }) => {
                let allocation = &mut self.allocations[index as usize];
                if !allocation.exposed && allocation.generation == generation && allocation.freed.is_none() {
                    allocation.exposed = true;
                    self.by_address.insert(allocation.base, index);
                }
            }
            Provenance::Foreign => drop(self.foreign_pages.insert(pointer.address / PAGE_SIZE)),
            Provenance::Unknown => {}
        }
    }
}

fn format_byte_count(count: impl Into<i128>) -> String {
    let count = count.into();
    format!("{count} byte{}", if count.abs() == 1 { "" } else { "s" })
}

impl Allocation {
    #[cold]
    fn report_use_after_free(&self, action: &str, freed: Span) -> Stop {
        let (description, freed_label) = match self.storage {
            StorageKind::Stack | StorageKind::VarArgs => {
                ("a stack slot whose function has returned", "the function returned here")
            }
            StorageKind::CallTemporary => {
                ("a by-value parameter or result whose call has ended", "the call ended here")
            }
            _ => ("freed memory", "freed here"),
        };
        Stop::new_ub(format!("{action} {description}"))
            .with_label(self.origin, "allocated here")
            .with_label(freed, freed_label)
    }

    #[cold]
    fn report_constant_write(&self, action: &str) -> Stop {
        Stop::new_ub(format!("{action} to a constant")).with_label(self.origin, "defined here")
    }

    #[cold]
    fn report_out_of_bounds(&self, action: &str, offset: u64, size: u64) -> Stop {
        let description = self.storage.get_description();
        let (offset, size, length) = (offset as i64, format_byte_count(size), self.size);
        if self.storage == StorageKind::Opaque {
            return Stop::new_unsupported(format!("access the bytes of {description}"));
        }
        Stop::new_ub(format!(
            "{action} outside the allocation: {size} at offset {offset} of {description}, which has {length}"
        ))
        .with_label(self.origin, "allocated here")
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for index in 0..self.allocations.len() {
            // Foreign code may still use an escaped allocation, such as a buffer that was passed to `setvbuf`.
            let allocation = &self.allocations[index];
            if allocation.freed.is_some() || allocation.escape_state != EscapeState::Escaped {
                self.release_block(index as u32);
            }
        }
    }
}

#[cfg(test)]
mod tests;
