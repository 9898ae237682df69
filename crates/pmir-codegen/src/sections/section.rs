//! A buffer for an unwind or debug section, which records its addresses as relocations.

use gimli::LittleEndian;
use gimli::write::{Address, EndianVec, RelocateWriter, Relocation, RelocationTarget};

/// The contents of a section. The symbol of each relocation is the index of an item in the program.
#[derive(Clone)]
pub struct Section {
    pub bytes: EndianVec<LittleEndian>,
    pub relocations: Vec<Relocation>,
}

impl Default for Section {
    fn default() -> Self {
        Self { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }
}

impl RelocateWriter for Section {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

impl Section {
    /// Applies the relocations, which must all be absolute. `get_address` maps an item index to its address.
    pub fn resolve(self, get_address: impl Fn(usize) -> usize) -> Vec<u8> {
        let mut bytes = self.bytes.into_vec();
        for Relocation { offset, size, target, addend, .. } in self.relocations {
            let base = if let RelocationTarget::Symbol(item_index) = target { get_address(item_index) } else { 0 };
            let value = (base as u64).wrapping_add_signed(addend).to_le_bytes();
            bytes[offset..][..size.into()].copy_from_slice(&value[..size.into()]);
        }
        bytes
    }
}

/// Returns the relocatable address of the item at `item_index`.
pub fn to_item_address(item_index: usize) -> Address {
    Address::Symbol { symbol: item_index, addend: 0 }
}

#[cfg(test)]
mod tests {
    use gimli::write::Writer;

    use super::*;

    #[test]
    fn resolve_adds_the_addend_to_the_item_address() {
        let mut section = Section::default();
        section.write_u8(0xaa).unwrap();
        section.write_address(Address::Symbol { symbol: 2, addend: -1 }, 4).unwrap();
        assert_eq!(section.resolve(|item_index| item_index << 8), [0xaa, 0xff, 0x01, 0, 0]);
    }
}
