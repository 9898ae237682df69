//! Builds `.eh_frame` and `.gcc_except_table`. Cranelift's own tables have no personality routine, and would need text
//! relocations.

use gimli::write::{Address, EhFrame, FrameTable, Writer};

use super::{Section, to_item_address};
use crate::machine::{ExceptionInfo, Program};
use crate::symbols::CodegenUnit;

/// The pseudo item index with which a relocation refers to the start of [`UnwindTables::except_table`].
pub const EXCEPT_TABLE: usize = usize::MAX;

/// The sections that the unwinder and the personality routine read.
pub struct UnwindTables {
    pub eh_frame: Section,
    pub except_table: Section,
}

/// Builds an FDE for every function of `program`, and an LSDA for those that need one.
pub fn build_unwind_tables(unit: &CodegenUnit<'_>, program: &Program) -> UnwindTables {
    let addressing = unit.eh_addressing();
    let mut base_cie = unit.isa().create_systemv_cie().expect("both targets use DWARF unwinding");
    base_cie.fde_address_encoding = addressing.direct_encoding();
    let mut frames = FrameTable::default();
    let mut personality_cie_id = None;
    let base_cie_id = frames.add_cie(base_cie.clone());
    let mut except_table = Section::default();
    for (index, _, info) in program.functions() {
        let mut fde = info.frame.build_fde(to_item_address(index));
        let Some(ExceptionInfo { personality, lsda }) = &info.exceptions else {
            frames.add_fde(base_cie_id, fde);
            continue;
        };
        let cie = *personality_cie_id.get_or_insert_with(|| {
            let mut cie = base_cie.clone();
            cie.personality = Some((addressing.indirect_encoding(), to_item_address(program.item_index(*personality))));
            cie.lsda_encoding = Some(addressing.direct_encoding());
            frames.add_cie(cie)
        });
        fde.lsda = Some(Address::Symbol { symbol: EXCEPT_TABLE, addend: except_table.len() as i64 });
        frames.add_fde(cie, fde);
        except_table.write(&lsda.bytes).expect(ENCODABLE);
        for ty in &lsda.types {
            let written = match ty.map(|ty| to_item_address(program.item_index(ty))) {
                Some(address) => except_table.write_eh_pointer(address, addressing.direct_encoding(), 8),
                None => except_table.write_udata(0, addressing.address_size() as u8),
            };
            written.expect(ENCODABLE);
        }
    }
    let mut eh_frame = EhFrame(Section::default());
    frames.write_eh_frame(&mut eh_frame).expect(ENCODABLE);
    UnwindTables { eh_frame: eh_frame.0, except_table }
}

const ENCODABLE: &str = "gimli supports these encodings";
