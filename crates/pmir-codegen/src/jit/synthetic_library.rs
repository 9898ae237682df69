//! Writes shared libraries without code, through which JIT code uses the dynamic loader's symbol lookup and
//! thread-local storage.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::elf;
use object::write::elf::{FileHeader, ProgramHeader, Sym, Writer};

use super::memory::MAX_PAGE_BYTES;

/// The contents of a library.
#[derive(Default)]
pub struct SyntheticLibrary<'a> {
    /// The `DT_NEEDED` entries, in search order.
    pub needed: &'a [PathBuf],
    /// The symbols that it exports, with their absolute addresses.
    pub symbols: Vec<(&'a str, usize)>,
    /// A function that the loader calls before the initialisers of the dependencies.
    pub initializer: Option<extern "C" fn()>,
    pub tls_segment: Option<TlsSegment<'a>>,
}

/// The initial value of each thread's block: `image`, then zeros up to `size`.
pub struct TlsSegment<'a> {
    pub image: &'a [u8],
    pub size: u64,
    pub align: u64,
}

impl TlsSegment<'_> {
    /// The offset of the image in the file, and from the base address. The headers are before it.
    pub fn get_image_offset(&self) -> u64 {
        512u64.next_multiple_of(self.align)
    }
}

impl SyntheticLibrary<'_> {
    /// Serialises the library as an ELF file with one writable segment.
    pub fn write(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(object::Endianness::Little, true, &mut bytes);
        writer.require_dynstr();
        let needed: Vec<_> =
            self.needed.iter().map(|path| writer.add_dynamic_string(path.as_os_str().as_bytes())).collect();
        writer.reserve_null_dynamic_symbol_index();
        let mut name_ids = Vec::new();
        for (name, _) in &self.symbols {
            writer.reserve_dynamic_symbol_index();
            name_ids.push(writer.add_dynamic_string(name.as_bytes()));
        }
        let symbol_count = self.symbols.len() as u32 + 1;
        // The writer requires these, although the file has no section headers.
        writer.reserve_dynsym_section_index();
        writer.reserve_hash_section_index();
        writer.reserve_dynamic_section_index();
        writer.reserve_file_header();
        writer.reserve_program_headers(3 + u32::from(self.tls_segment.is_some()));
        if let Some(tls) = &self.tls_segment {
            writer.reserve_until(tls.get_image_offset() + tls.image.len() as u64);
        }
        let init_array = writer.reserve(8, 8);
        let mut table = vec![
            (elf::DT_SYMTAB, writer.reserve_dynsym()),
            (elf::DT_SYMENT, size_of::<elf::Sym64<object::Endianness>>() as u64),
            (elf::DT_HASH, writer.reserve_hash(symbol_count, symbol_count)),
            (elf::DT_STRTAB, writer.reserve_dynstr().expect("no name contains a zero byte")),
            (elf::DT_STRSZ, writer.dynstr_len().into()),
        ];
        if self.initializer.is_some() {
            table.extend([
                (elf::DT_INIT_ARRAY, init_array),
                (elf::DT_INIT_ARRAYSZ, 8),
                (elf::DT_FLAGS_1, elf::DF_1_INITFIRST.0),
            ]);
        }
        table.push((elf::DT_NULL, 0));
        let dynamic = writer.reserve_dynamic(needed.len() + table.len());
        let end = writer.reserved_len();

        let e_machine = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };
        let (os_abi, e_flags) = (elf::ELFOSABI_NONE, elf::FileFlags(0));
        let header = FileHeader { os_abi, abi_version: 0, e_type: elf::ET_DYN, e_machine, e_entry: 0, e_flags };
        writer.write_file_header(&header).expect("writing to memory cannot fail");
        writer.write_align_program_headers();
        writer.write_program_header(&create_segment(elf::PT_LOAD, 0, end, MAX_PAGE_BYTES));
        writer.write_program_header(&create_segment(elf::PT_DYNAMIC, dynamic, end - dynamic, 8));
        writer.write_program_header(&create_segment(elf::PT_GNU_STACK, 0, 0, 16));
        if let Some(tls) = &self.tls_segment {
            let segment = create_segment(elf::PT_TLS, tls.get_image_offset(), tls.image.len() as u64, tls.align);
            writer.write_program_header(&ProgramHeader { p_memsz: tls.size, ..segment });
            writer.pad_until(tls.get_image_offset());
            writer.write(tls.image);
        }
        writer.pad_until(init_array);
        writer.write(&self.initializer.map_or(0, |function| function as usize).to_le_bytes());
        writer.write_null_dynamic_symbol();
        for (&(_, address), name_id) in self.symbols.iter().zip(name_ids) {
            writer.write_dynamic_symbol(&Sym {
                st_name: writer.dynamic_string_offset(Some(name_id)),
                section: None,
                st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_NOTYPE),
                st_other: elf::SymbolOther(0),
                st_shndx: elf::SHN_ABS,
                st_value: address as u64,
                st_size: 0,
            });
        }
        let get_hash = |index: u32| Some(elf::hash(self.symbols[index.checked_sub(1)? as usize].0.as_bytes()));
        writer.write_hash(symbol_count, symbol_count, get_hash);
        writer.write_dynstr();
        writer.write_align_dynamic();
        const VALUE_FITS: &str = "a 64-bit file can represent any value";
        for path in needed {
            writer.write_dynamic_string(elf::DT_NEEDED, path).expect(VALUE_FITS);
        }
        for (tag, value) in table {
            writer.write_dynamic(tag, value).expect(VALUE_FITS);
        }
        bytes
    }
}

fn create_segment(p_type: elf::ProgramType, offset: u64, size: u64, p_align: u64) -> ProgramHeader {
    ProgramHeader {
        p_type,
        p_flags: elf::PF_R | elf::PF_W,
        p_offset: offset,
        p_vaddr: offset,
        p_paddr: offset,
        p_filesz: size,
        p_memsz: size,
        p_align,
    }
}
