//! Reads the global symbols of an ELF file.

use std::collections::BTreeSet;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use crate::{Error, ErrorKind, Result};

/// The global symbols of an object file or a shared library.
#[derive(Default)]
pub struct ElfSymbols {
    pub defined: BTreeSet<String>,
    pub undefined: BTreeSet<String>,
    /// The defined symbols that the program may write to.
    pub variables: BTreeSet<String>,
}

impl ElfSymbols {
    pub fn parse(elf: &[u8]) -> Result<Self> {
        let file = object::File::parse(elf)
            .map_err(|error| Error::new(ErrorKind::Link, format!("invalid ELF file: {error}")))?;
        let mut symbols = Self::default();
        for symbol in file.symbols().filter(|symbol| symbol.is_global()) {
            let Ok(name) = symbol.name() else { continue };
            if symbol.is_undefined() {
                symbols.undefined.insert(name.into());
                continue;
            }
            symbols.defined.insert(name.into());
            let Some(section) = symbol.section_index().and_then(|index| file.section_by_index(index).ok()) else {
                continue;
            };
            // Only the loader writes to these sections.
            if section.name().is_ok_and(|section_name| section_name.starts_with(".data.rel.ro")) {
                continue;
            }
            use SectionKind::{Data, Tls, UninitializedData, UninitializedTls};
            if matches!(section.kind(), Data | UninitializedData | Tls | UninitializedTls) {
                symbols.variables.insert(name.into());
            }
        }
        Ok(symbols)
    }
}
