//! The ways in which code and unwind tables refer to a symbol.

use gimli::{DW_EH_PE_absptr, DW_EH_PE_indirect, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DwEhPe};

/// How code computes a symbol's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AddressMode {
    /// As a displacement from the program counter.
    PcRelative,
    /// By a load from the global offset table.
    Got,
    /// As a 64-bit immediate, for an import of JIT code.
    Absolute,
}

/// How `.eh_frame` and `.gcc_except_table` encode addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EhAddressing {
    /// As 32-bit displacements. A symbol that another library may define is referenced through a pointer to it.
    Relative,
    /// As 64-bit addresses, since the JIT's tables may be at any distance from its code.
    Absolute,
}

impl EhAddressing {
    /// The encoding of the address of a function or an LSDA.
    pub fn direct_encoding(self) -> DwEhPe {
        match self {
            EhAddressing::Relative => DW_EH_PE_pcrel | DW_EH_PE_sdata4,
            EhAddressing::Absolute => DW_EH_PE_absptr,
        }
    }

    /// The encoding of the address of the personality routine or a caught type.
    pub fn indirect_encoding(self) -> DwEhPe {
        match self {
            EhAddressing::Relative => self.direct_encoding() | DW_EH_PE_indirect,
            EhAddressing::Absolute => self.direct_encoding(),
        }
    }

    /// The size in bytes of an encoded address.
    pub fn address_size(self) -> usize {
        match self {
            EhAddressing::Relative => 4,
            EhAddressing::Absolute => 8,
        }
    }
}
