//! Reserves one address range for a module's code and data, so that every reference within it fits a 32-bit
//! displacement.

use std::io;

use cranelift_jit::{ArenaMemoryProvider, BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::ModuleResult;
use pmir_ir::{Diagnostic, Span};

use super::JitError;
use crate::error::create_backend_error;
use crate::machine::{MIN_RESERVED_BYTES, Program, ProgramItem};

/// The maximum alignment that Cranelift's arena supports on every host.
pub const MIN_PAGE_BYTES: u64 = 4096;
pub const MAX_PAGE_BYTES: u64 = 65536;
/// The size of the veneer that Cranelift reserves for a call on AArch64.
const VENEER_SIZE: u64 = 16;

/// Wraps Cranelift's arena to support alignments above the page size.
pub struct Arena(ArenaMemoryProvider);

impl Arena {
    /// Reserves enough address space for `program`.
    pub fn for_program(program: &Program<'_>) -> Result<Self, JitError> {
        let estimate_size = |item: &ProgramItem<'_>| {
            let definition = item.definition.as_ref();
            definition.map_or(0, |definition| {
                definition
                    .size()
                    .saturating_add(definition.align + 16 + VENEER_SIZE * definition.relocations.len() as u64)
            })
        };
        let total_size = program.items.iter().map(estimate_size).fold(0, u64::saturating_add);
        let find_largest_span =
            || program.items.iter().max_by_key(|item| estimate_size(item)).map_or(Span::NONE, |item| item.entry.span);
        if total_size > i32::MAX as u64 - 8 * MAX_PAGE_BYTES {
            return Err(JitError::NeedsLinker(Diagnostic::error(
                find_largest_span(),
                "the JIT can load at most 2 GiB of code and data",
            )));
        }
        if total_size >= MIN_RESERVED_BYTES && !can_map_writable(total_size as usize) {
            let message = format!("cannot allocate {total_size} bytes for the module's code and data");
            return Err(Diagnostic::error(find_largest_span(), message).into());
        }
        // The arena grows by whole pages, and may leave the end of one unused.
        let reserved_size = 2 * total_size + 8 * MAX_PAGE_BYTES;
        ArenaMemoryProvider::new_with_size(reserved_size as usize)
            .map(Arena)
            .map_err(|error| create_backend_error(Span::NONE, error).into())
    }
}

/// Whether the system grants `size` bytes of writable memory. Cranelift's arena panics if it does not.
fn can_map_writable(size: usize) -> bool {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new and anonymous, and it is removed before anything uses it.
    unsafe {
        let address = libc::mmap(std::ptr::null_mut(), size, protection, flags, -1, 0);
        address != libc::MAP_FAILED && libc::munmap(address, size) == 0
    }
}

impl JITMemoryProvider for Arena {
    fn allocate(&mut self, size: usize, align: u64, kind: JITMemoryKind) -> io::Result<*mut u8> {
        let padding = align.saturating_sub(MIN_PAGE_BYTES) as usize;
        let start = self.0.allocate(size + padding, align.min(MIN_PAGE_BYTES), kind)?;
        Ok(start.map_addr(|address| address.next_multiple_of(align as usize)))
    }

    unsafe fn free_memory(&mut self) {
        // SAFETY: this method has the same precondition as the one that it calls.
        unsafe { JITMemoryProvider::free_memory(&mut self.0) }
    }

    fn finalize(&mut self, protection: BranchProtection) -> ModuleResult<()> {
        JITMemoryProvider::finalize(&mut self.0, protection)
    }
}
