//! Implements thread-local globals in the JIT.
//!
//! They are the thread-local segment of a [`SyntheticLibrary`], so each thread's copy lives exactly as long as in a
//! linked program: through `pthread` key destructors and exit handlers. In JIT code, the symbol of a thread-local
//! global, defined or imported, is the address of its [`TlsIndex`].

use std::io;

use super::loader::{self, Library};
use super::synthetic_library::{SyntheticLibrary, TlsSegment};
use crate::machine::{Contents, Definition, Program, Relocation};
use crate::symbols::SymbolId;

/// The argument of `__tls_get_addr`.
#[repr(C)]
pub struct TlsIndex {
    module_id: usize,
    offset: usize,
}

unsafe extern "C" {
    /// The address of the calling thread's copy of a variable.
    pub fn __tls_get_addr(index: *const TlsIndex) -> *mut u8;
}

impl TlsIndex {
    /// Returns the index of the library's thread-local variable whose copy for the calling thread is at `address`.
    pub fn find(address: usize) -> Option<Self> {
        let mut index = None;
        loader::for_each_object(&mut |object| {
            // SAFETY: the loader passes the address and length of the object's program headers.
            let headers = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
            if let Some(segment) = headers.iter().find(|header| header.p_type == libc::PT_TLS)
                && !object.dlpi_tls_data.is_null()
                && let Some(offset) = address.checked_sub(object.dlpi_tls_data as usize)
                && (offset as u64) < segment.p_memsz
            {
                index = Some(Self { module_id: object.dlpi_tls_modid, offset });
            }
        });
        index
    }
}

/// The thread-local globals of one module. Dropping it frees every thread's copy.
pub struct ThreadLocals {
    library: Library,
    /// The relocations of the initial values, each with its offset from the library's base address.
    relocations: Vec<(u64, Relocation)>,
}

impl ThreadLocals {
    /// Moves the thread-local globals of `program`, if it has any, to a new library. Each definition is replaced by its
    /// [`TlsIndex`].
    pub fn load(program: &mut Program<'_>) -> io::Result<Option<Self>> {
        let items = program.items.iter_mut().filter(|item| item.entry.thread_local);
        let mut globals: Vec<&mut Definition> = items.filter_map(|item| item.definition.as_mut()).collect();
        if globals.is_empty() {
            return Ok(None);
        }
        // Zero-filled globals are sorted to the end of the segment, where they need no bytes in the file.
        globals.sort_by_key(|global| matches!(global.contents, Contents::Zeros(_)));
        let (mut image, mut offsets, mut size, mut align) = (Vec::new(), Vec::new(), 0u64, 1);
        for global in &globals {
            let offset = size.next_multiple_of(global.align);
            if let Contents::Bytes(bytes) = &global.contents {
                image.resize(offset as usize, 0);
                image.extend(bytes);
            }
            offsets.push(offset);
            size = offset + global.size();
            align = align.max(global.align);
        }
        let segment = TlsSegment { image: &image, size, align };
        let image_offset = segment.get_image_offset();
        let contents = SyntheticLibrary { tls_segment: Some(segment), ..Default::default() };
        let (_file, path) = loader::create_memory_file(&contents.write())?;
        // SAFETY: the library has no initialiser and no dependency.
        let library = unsafe { Library::load(&path, libc::RTLD_LOCAL) }?;

        let module_id = library.get_tls_module_id() as u64;
        let mut relocations = Vec::new();
        for (global, offset) in globals.into_iter().zip(offsets) {
            relocations.extend(
                global
                    .relocations
                    .iter()
                    .map(|&relocation| (image_offset + offset + u64::from(relocation.offset), relocation)),
            );
            let index = [module_id.to_le_bytes(), offset.to_le_bytes()].concat();
            *global = Definition::new(index, align_of::<TlsIndex>() as u64, Vec::new());
        }
        Ok(Some(Self { library, relocations }))
    }

    /// Writes the addresses in the initial values. A thread copies those at its first access, which must come later.
    pub fn relocate(&self, get_address: impl Fn(SymbolId) -> usize) {
        let base_address = self.library.get_base_address();
        for &(offset, Relocation { target, addend, .. }) in &self.relocations {
            let value = get_address(target).wrapping_add_signed(addend as isize);
            // SAFETY: the offset is that of an address within the image, which is writable.
            unsafe { ((base_address + offset as usize) as *mut usize).write_unaligned(value) };
        }
    }
}
