//! Compares the vtables that shared libraries export with pmir's, word for word.

use std::path::PathBuf;

use object::{Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use pmir_abi::{Abi, Symbol, VtableEntry, VtableId, WORD, Word};
use pmir_ir::{ClassId, FunctionKind};
use pmir_test_support::Result;
use rustc_hash::FxHashMap;

/// The number of vtables and words that were compared.
#[derive(Default)]
pub struct Counts {
    pub vtable_count: usize,
    pub word_count: usize,
    /// The vtable slots whose function is not exported, which can only be checked to be non-null.
    pub unexported_count: usize,
}

/// A 64-bit word of a shared library's data, after relocation.
#[derive(Clone, Copy, Debug)]
enum LibraryWord<'a> {
    Number(i64),
    /// The address of an undefined symbol.
    Imported(&'a str),
    /// An address in the library.
    Local(u64),
}

struct Binary<'a> {
    file: object::File<'a>,
    /// The address and size of each export.
    exports: FxHashMap<&'a str, (u64, u64)>,
    relocations: FxHashMap<u64, LibraryWord<'a>>,
}

impl<'a> Binary<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let defined = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        let exports =
            defined.filter_map(|symbol| Some((symbol.name().ok()?, (symbol.address(), symbol.size())))).collect();
        let table = file.dynamic_symbol_table().ok_or("not a shared library")?;
        let mut relocations = FxHashMap::default();
        for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let library_word = match relocation.target() {
                RelocationTarget::Symbol(index) => match table.symbol_by_index(index)? {
                    symbol if symbol.is_undefined() => LibraryWord::Imported(symbol.name()?),
                    symbol => LibraryWord::Local(symbol.address().wrapping_add_signed(relocation.addend())),
                },
                _ => LibraryWord::Local(relocation.addend() as u64),
            };
            relocations.insert(offset, library_word);
        }
        Ok(Self { file, exports, relocations })
    }

    fn read_word(&self, address: u64) -> Option<LibraryWord<'a>> {
        self.relocations.get(&address).copied().or_else(|| {
            let bytes = self.file.segments().find_map(|segment| segment.data_range(address, WORD).ok()?)?;
            Some(LibraryWord::Number(i64::from_le_bytes(bytes.try_into().ok()?)))
        })
    }
}

/// Compares each vtable that one of `binaries` exports with pmir's, and appends each difference to `failures`.
pub fn check_vtables(abi: Abi, binaries: &[PathBuf], failures: &mut Vec<String>) -> Result<Counts> {
    let mut counts = Counts::default();
    for path in binaries {
        let bytes = std::fs::read(path)?;
        let binary = Binary::parse(&bytes)?;
        for &class in abi.class_order.iter().filter(|&&class| abi[class].facts.dynamic) {
            let name = mangle_symbol(abi, Symbol::Vtable(VtableId::Complete(class)))?;
            if let Some(&(address, size)) = binary.exports.get(name.as_str()) {
                counts.vtable_count += 1;
                if let Err(error) = compare_vtable(abi, class, &binary, address, size, &mut counts) {
                    failures.push(format!("the vtable of {}: {error}", abi.class_name(class)));
                }
            }
        }
    }
    Ok(counts)
}

fn mangle_symbol(abi: Abi, symbol: Symbol) -> Result<String> {
    Ok(abi.mangle_symbol(symbol).map_err(|error| error.message)?)
}

fn compare_vtable(abi: Abi, class: ClassId, binary: &Binary, address: u64, size: u64, counts: &mut Counts) -> Result {
    let entries = &abi.vtable(VtableId::Complete(class)).entries;
    if entries.len() as u64 * WORD != size {
        return Err(format!("pmir has {} words, the library {}", entries.len(), size / WORD).into());
    }
    for (index, entry) in entries.iter().enumerate() {
        counts.word_count += 1;
        let library_word =
            binary.read_word(address + index as u64 * WORD).ok_or("its address is outside the library's segments")?;
        let is_dtor = matches!(entry, VtableEntry::Function(overrider, _)
            if matches!(abi[overrider.function].kind, FunctionKind::Variant { .. }));
        let name = match (entry.to_word(), library_word) {
            (Word::Int(pmir_value), LibraryWord::Number(library_value)) if pmir_value == library_value => continue,
            (Word::Int(pmir_value), _) => {
                return Err(format!("word {index} is {pmir_value} in pmir, and {library_word:?} in the library").into());
            }
            (Word::Address(symbol, _), _) => mangle_symbol(abi, symbol)?,
        };
        // Without virtual bases, the complete object and base object destructors are aliases.
        let complete_dtor = name.strip_suffix("D2Ev").map(|stem| format!("{stem}D1Ev"));
        let names = || std::iter::once(name.as_str()).chain(complete_dtor.as_deref());
        let mut addresses = names().filter_map(|name| binary.exports.get(name)).map(|&(address, _)| address).peekable();
        let is_equal = match library_word {
            // g++ omits the destructors of an abstract class, because no call can reach them.
            LibraryWord::Number(0) => is_dtor && abi[class].facts.pure_final_overrider.is_some(),
            LibraryWord::Number(_) => false,
            LibraryWord::Imported(library_value) => names().any(|name| name == library_value),
            LibraryWord::Local(_) if addresses.peek().is_none() && !name.starts_with("__cxa_") => {
                counts.unexported_count += 1;
                true
            }
            LibraryWord::Local(library_value) => addresses.any(|address| address == library_value),
        };
        if !is_equal {
            return Err(format!("word {index} is {name} in pmir, and {library_word:x?} in the library").into());
        }
    }
    Ok(())
}
