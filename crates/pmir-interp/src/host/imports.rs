//! Interposes functions that the shared libraries of the process import, by patching their GOT entries and other
//! dynamic relocations.
//!
//! Defining `malloc` in this crate would have the same effect, but for every program that links the crate, even if it
//! never runs the interpreter.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::{Elf64_Phdr, Elf64_Rela, Elf64_Sym, dl_phdr_info};

const DT_NULL: u64 = 0;
const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;

/// The addresses of an imported function and of the hook that replaces it.
#[derive(Clone, Copy)]
pub(crate) struct ImportReplacement {
    pub old: u64,
    pub new: u64,
}

pub(crate) struct Interposer {
    find_replacement: fn(&[u8]) -> Option<ImportReplacement>,
    /// The dynamic loader's count of loaded objects (`dlpi_adds`) when the relocations were last patched.
    patched_load_count: u64,
    load_count: u64,
}

impl Interposer {
    /// Creates an interposer that calls `find_replacement` for each imported symbol.
    pub fn new(find_replacement: fn(&[u8]) -> Option<ImportReplacement>) -> Self {
        Self { find_replacement, patched_load_count: 0, load_count: 0 }
    }

    /// Patches every loaded object except the one that contains this code. It returns early if no object has been
    /// loaded since the previous call.
    pub fn patch_imports(&mut self) {
        // SAFETY: `visit_object` casts the data pointer back to `Self`.
        unsafe { libc::dl_iterate_phdr(Some(visit_object), std::ptr::from_mut(self).cast()) };
        self.patched_load_count = self.load_count;
    }
}

unsafe extern "C" fn visit_object(info: *mut dl_phdr_info, _: usize, interposer: *mut c_void) -> c_int {
    // SAFETY: the loader keeps the object in `info` mapped during this call, and `patch_imports` passed `interposer`.
    unsafe {
        let (info, interposer) = (&*info, &mut *interposer.cast::<Interposer>());
        interposer.load_count = info.dlpi_adds;
        if interposer.load_count == interposer.patched_load_count {
            return 1;
        }
        let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let object = ElfObject { base: info.dlpi_addr, segments };
        if object.find_load_segment(visit_object as *const () as u64).is_none() {
            object.patch_relocations(interposer.find_replacement);
        }
    }
    0
}

/// A loaded ELF object.
struct ElfObject<'a> {
    base: u64,
    segments: &'a [Elf64_Phdr],
}

impl ElfObject<'_> {
    fn get_segment_range(&self, segment: &Elf64_Phdr) -> Range<u64> {
        self.base + segment.p_vaddr..self.base + segment.p_vaddr + segment.p_memsz
    }

    fn find_segment_range(&self, kind: u32) -> Option<Range<u64>> {
        self.segments.iter().find(|segment| segment.p_type == kind).map(|segment| self.get_segment_range(segment))
    }

    fn find_load_segment(&self, address: u64) -> Option<&Elf64_Phdr> {
        self.segments
            .iter()
            .find(|segment| segment.p_type == libc::PT_LOAD && self.get_segment_range(segment).contains(&address))
    }

    fn find_dynamic_value(&self, tag: u64) -> Option<u64> {
        // SAFETY: the dynamic segment is mapped, and consists of pairs of a tag and a value.
        let entries = self
            .find_segment_range(libc::PT_DYNAMIC)?
            .step_by(16)
            .map(|address| unsafe { *(address as *const [u64; 2]) });
        entries.take_while(|entry| entry[0] != DT_NULL).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// Returns the address in the dynamic entry `tag`. The loader has already relocated it, unless the dynamic segment
    /// is read-only.
    fn find_dynamic_address(&self, tag: u64) -> Option<u64> {
        self.find_dynamic_value(tag).map(|value| if value < self.base { self.base + value } else { value })
    }

    fn get_relocations(&self, table: u64, size: u64) -> &[Elf64_Rela] {
        let Some((start, size)) = self.find_dynamic_address(table).zip(self.find_dynamic_value(size)) else {
            return &[];
        };
        // SAFETY: the loader has read the same table, and both hosts use relocations with addends.
        unsafe { std::slice::from_raw_parts(start as *const Elf64_Rela, size as usize / size_of::<Elf64_Rela>()) }
    }

    fn patch_relocations(&self, find_replacement: fn(&[u8]) -> Option<ImportReplacement>) {
        let Some((symbols, names)) = self.find_dynamic_address(DT_SYMTAB).zip(self.find_dynamic_address(DT_STRTAB))
        else {
            return;
        };
        for (table, size) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)] {
            for relocation in self.get_relocations(table, size).iter().filter(|relocation| relocation.r_info >> 32 != 0)
            {
                // SAFETY: the symbol index of a relocation is within the symbol table, and `st_name` is within the
                // string table.
                let name = unsafe {
                    let symbol = &*(symbols as *const Elf64_Sym).add((relocation.r_info >> 32) as usize);
                    CStr::from_ptr((names + u64::from(symbol.st_name)) as *const c_char)
                };
                let address = self.base + relocation.r_offset;
                let Some(ImportReplacement { old, new }) = find_replacement(name.to_bytes()) else { continue };
                let Some(entry) = self.get_got_entry(address) else { continue };
                // A PLT slot may still be unbound. Any other target may be a variable that the library has since
                // modified.
                if table == DT_JMPREL || entry.load(Ordering::Relaxed) == old {
                    self.write_got_entry(entry, new);
                }
            }
        }
    }

    fn get_got_entry(&self, address: u64) -> Option<&AtomicU64> {
        let is_data = self.find_load_segment(address)?.p_flags & libc::PF_W != 0;
        // SAFETY: `address` is aligned, and is within a writable segment.
        (is_data && address.is_multiple_of(8)).then(|| unsafe { AtomicU64::from_ptr(address as *mut u64) })
    }

    fn write_got_entry(&self, entry: &AtomicU64, value: u64) {
        // SAFETY: `sysconf` has no preconditions.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let get_page_start = |address: u64| address - address % page_size;
        let page = get_page_start(entry.as_ptr() as u64);
        // SAFETY: `page` is in the object's data segment, and remains readable.
        let protect = |protection| unsafe { libc::mprotect(page as *mut _, page_size as usize, protection) } == 0;
        let relro_pages = self
            .find_segment_range(libc::PT_GNU_RELRO)
            .map_or(0..0, |range| get_page_start(range.start)..get_page_start(range.end));
        if !relro_pages.contains(&page) {
            entry.store(value, Ordering::Relaxed);
        } else if protect(libc::PROT_READ | libc::PROT_WRITE) {
            entry.store(value, Ordering::Relaxed);
            protect(libc::PROT_READ);
        }
    }
}
