//! The generated contents of one symbol.

use cranelift_codegen::binemit::Reloc;
use pmir_ir::SourceInfo;

use super::{FrameInfo, Lsda};
use crate::symbols::SymbolId;

/// A reference to the address of `target` plus `addend`, at `offset` in a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    pub kind: Reloc,
    pub target: SymbolId,
    pub addend: i64,
}

pub enum Contents {
    Bytes(Vec<u8>),
    /// This many zero bytes, which need no space in an object file.
    Zeros(u64),
    /// A function that was lowered but not compiled, and the symbols that it references.
    Clif {
        text: String,
        references: Vec<SymbolId>,
    },
}

/// The metadata of a function that unwinders, debuggers and listings need.
pub struct FunctionInfo {
    pub frame: FrameInfo,
    /// It is `None` if every exception passes through the function without any action.
    pub exceptions: Option<ExceptionInfo>,
    /// The line table, in ascending order of code offset. It is empty without debug information.
    pub lines: Vec<LineEntry>,
    /// The code offsets of the basic blocks, in ascending order. It is filled only for a listing.
    #[cfg_attr(not(feature = "disassembler"), expect(dead_code))]
    pub block_starts: Vec<u32>,
}

/// A function's personality routine, and the data that the routine reads.
pub struct ExceptionInfo {
    pub personality: SymbolId,
    pub lsda: Lsda,
}

/// The source of the instructions from `code_offset` to the next entry.
#[derive(Clone, Copy)]
pub struct LineEntry {
    pub code_offset: u32,
    pub source_info: SourceInfo,
}

/// The code or data of a symbol.
pub struct Definition {
    pub contents: Contents,
    pub align: u64,
    pub relocations: Vec<Relocation>,
    pub function_info: Option<Box<FunctionInfo>>,
}

impl Definition {
    /// Creates a definition without unwind information.
    pub fn new(bytes: Vec<u8>, align: u64, relocations: Vec<Relocation>) -> Self {
        Self { contents: Contents::Bytes(bytes), align, relocations, function_info: None }
    }

    /// The size in bytes, which is 0 for CLIF.
    pub fn size(&self) -> u64 {
        match &self.contents {
            Contents::Bytes(bytes) => bytes.len() as u64,
            Contents::Zeros(size) => *size,
            Contents::Clif { .. } => 0,
        }
    }

    pub fn exceptions(&self) -> Option<&ExceptionInfo> {
        self.function_info.as_ref()?.exceptions.as_ref()
    }

    /// The symbols that the definition and its unwind tables reference, possibly with duplicates.
    pub fn references(&self) -> impl Iterator<Item = SymbolId> {
        let from_relocations = self.relocations.iter().map(|relocation| relocation.target);
        let personality = self.exceptions().map(|info| info.personality);
        let caught_types = self.exceptions().map_or(&[][..], |info| &info.lsda.types).iter().flatten();
        let from_clif = if let Contents::Clif { references, .. } = &self.contents { &references[..] } else { &[] };
        from_relocations.chain(personality).chain(caught_types.chain(from_clif).copied())
    }
}
