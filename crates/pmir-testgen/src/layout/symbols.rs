//! Reads the symbols of an object file in a compiler-independent form, and groups them by class.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolKind};
use pmir_test_support::Result;

/// Identifies a class among the hierarchies of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClassKey {
    pub seed: u64,
    pub class_index: usize,
}

/// A symbol's binding (`weak` or `global`), followed by each 64-bit word of its data as a number or a relocation target.
/// A function has only its binding.
pub type Definition = Vec<String>;

/// The definitions that belong to one class, by symbol name.
pub type ClassSymbols = BTreeMap<String, Definition>;

/// The non-local symbols of one object file.
#[derive(Default)]
pub struct ObjectSymbols {
    /// The key is `None` for the symbols whose names contain no class.
    pub defined: BTreeMap<Option<ClassKey>, ClassSymbols>,
    pub undefined: BTreeSet<String>,
}

impl ObjectSymbols {
    /// Reads the object at `path`. Each line of `program_output`, a bit-field's position, becomes a pseudo-symbol.
    pub fn read_object(path: &Path, program_output: &str) -> Result<Self> {
        let bytes = fs::read(path)?;
        let file = object::File::parse(&*bytes)?;
        let mut relocations = HashMap::new();
        for section in file.sections().filter(|section| section.kind() != SectionKind::Text) {
            for (offset, relocation) in section.relocations() {
                if let RelocationTarget::Symbol(symbol) = relocation.target() {
                    relocations.insert((section.index(), offset), (symbol, relocation.addend()));
                }
            }
        }
        let mut symbols = Self::default();
        for symbol in file.symbols() {
            let name = symbol.name()?;
            if name.starts_with("DW.ref.") || name.ends_with("_vtt") {
                continue;
            }
            let Some(section_index) = symbol.section_index() else {
                if symbol.is_undefined() {
                    symbols.undefined.insert(name.into());
                }
                continue;
            };
            // The ABI does not specify the linkage of a construction vtable.
            let binding = if name.starts_with("_ZTC") || symbol.is_weak() {
                "weak"
            } else if symbol.is_global() {
                "global"
            } else {
                continue;
            };
            let mut definition = vec![binding.to_string()];
            if symbol.kind() != SymbolKind::Text {
                let (start, size) = (symbol.address(), symbol.size());
                let zeros = vec![0; size as usize];
                let data = file.section_by_index(section_index)?.data_range(start, size)?.unwrap_or(&zeros);
                if name.starts_with("_ZTS") {
                    definition.push(data.escape_ascii().to_string());
                } else {
                    for (word, offset) in data.chunks(8).zip((start..).step_by(8)) {
                        definition.push(match relocations.get(&(section_index, offset)) {
                            Some(&(target, 0)) => file.symbol_by_index(target)?.name()?.to_string(),
                            Some(&(target, addend)) => format!("{}+{addend}", file.symbol_by_index(target)?.name()?),
                            None => decode_little_endian(word).to_string(),
                        });
                    }
                }
            }
            symbols.insert_definition(name, definition);
        }
        for (name, position) in program_output.lines().filter_map(|line| line.split_once(' ')) {
            symbols.insert_definition(name, vec!["printed".into(), position.into()]);
        }
        Ok(symbols)
    }

    fn insert_definition(&mut self, name: &str, definition: Definition) {
        self.defined.entry(find_owning_class(name)).or_default().insert(name.into(), definition);
    }

    /// Removes and returns the definitions that belong to the class `key`.
    pub fn take_class(&mut self, key: Option<ClassKey>) -> ClassSymbols {
        self.defined.remove(&key).unwrap_or_default()
    }
}

/// Decodes at most eight bytes, zero-extending a shorter value.
fn decode_little_endian(bytes: &[u8]) -> i64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | i64::from(byte))
}

/// Returns the first class whose name occurs in `symbol`. For a nested name, it returns the innermost class.
pub fn find_owning_class(symbol: &str) -> Option<ClassKey> {
    let (mut key, mut suffix) = (0..symbol.len()).find_map(|start| parse_class_name(symbol.get(start..)?))?;
    // In a mangled name, each component is preceded by its length.
    while let Some(inner) = parse_class_name(suffix.trim_start_matches(|c: char| c.is_ascii_digit())) {
        (key, suffix) = inner;
    }
    Some(key)
}

/// Parses the prefix `K{seed}_{index}_` of `text`, and also returns the text after it.
fn parse_class_name(text: &str) -> Option<(ClassKey, &str)> {
    let (seed, suffix) = text.strip_prefix('K')?.split_once('_')?;
    let (class_index, suffix) = suffix.split_once('_')?;
    Some((ClassKey { seed: seed.parse().ok()?, class_index: class_index.parse().ok()? }, suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbol_belongs_to_its_innermost_enclosing_class_and_not_to_a_parameter_type() {
        assert_eq!(find_owning_class("_ZN5K7_1_5K7_3_3getEP5K7_2_"), Some(ClassKey { seed: 7, class_index: 3 }));
        assert_eq!(find_owning_class("main"), None);
    }
}
