//! Encodes a function's language-specific data area (LSDA), which tells `__gxx_personality_v0` what to do at each call.
//!
//! An LSDA consists of a header, the call-site table, the action table and the type table. The personality routine
//! calls `std::terminate` at a call that the call-site table omits, which implements `noexcept`.

use cranelift_codegen::{MachCallSiteItem, MachExceptionHandler};
use gimli::leb128::write::{uleb128_size, unsigned};
use gimli::{DW_EH_PE_omit, DW_EH_PE_uleb128};

use crate::lower::{Action, ActionTable, CatchType, UncoveredCalls};
use crate::symbols::EhAddressing;

/// An LSDA whose type table still needs relocation.
pub struct Lsda {
    /// Everything before the type table.
    pub bytes: Vec<u8>,
    /// The type table in memory order, which is descending order of selectors.
    pub types: Vec<CatchType>,
    /// The code offsets of the landing pads.
    #[cfg_attr(not(feature = "disassembler"), allow(dead_code))]
    pub landing_pads: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct LandingPad {
    code_offset: u32,
    action: Action,
}

/// A call in the machine code.
pub struct CallSite {
    return_offset: u32,
    landing_pad: Option<LandingPad>,
}

impl From<MachCallSiteItem<'_>> for CallSite {
    /// Lowering gives each `try_call` one handler, whose exception tag is its [`Action`].
    fn from(call: MachCallSiteItem<'_>) -> Self {
        let landing_pad = match call.exception_handlers {
            [MachExceptionHandler::Tag(tag, target)] => {
                Some(LandingPad { code_offset: target.as_offset(), action: Action(tag.as_u32()) })
            }
            _ => None,
        };
        Self { return_offset: call.ret_addr, landing_pad }
    }
}

/// A range of code in which all calls have the same landing pad.
struct CallRange {
    start: u32,
    end: u32,
    landing_pad: Option<LandingPad>,
}

/// Returns the LSDA of a function whose `calls` are in address order, or `None` if it needs no personality routine.
pub fn build_lsda(
    actions: &ActionTable,
    calls: impl Iterator<Item = CallSite>,
    uncovered_calls: UncoveredCalls,
    eh_addressing: EhAddressing,
) -> Option<Lsda> {
    let ranges = merge_call_sites(calls);
    let landing_pads: Vec<u32> = ranges.iter().filter_map(|range| Some(range.landing_pad?.code_offset)).collect();
    if ranges.is_empty() || (landing_pads.is_empty() && uncovered_calls == UncoveredCalls::Unwinds) {
        return None;
    }
    let mut call_site_table = Vec::new();
    for CallRange { start, end, landing_pad } in ranges {
        let fields = match (landing_pad, uncovered_calls) {
            (Some(LandingPad { code_offset, action }), _) => [start, end - start, code_offset, action.0],
            (None, UncoveredCalls::Unwinds) => [start, end - start, 0, 0],
            (None, UncoveredCalls::Terminates) => continue,
        };
        for field in fields {
            write_uleb128(&mut call_site_table, field as usize);
        }
    }
    // The offset is relative to the end of its own field, which the encoding byte of the call-site table follows.
    let type_table_end = 1
        + uleb128_size(call_site_table.len() as u64)
        + call_site_table.len()
        + actions.records().len()
        + actions.types().len() * eh_addressing.address_size();
    let mut bytes = vec![DW_EH_PE_omit.0, eh_addressing.indirect_encoding().0];
    write_uleb128(&mut bytes, type_table_end);
    bytes.push(DW_EH_PE_uleb128.0);
    write_uleb128(&mut bytes, call_site_table.len());
    bytes.extend(call_site_table);
    bytes.extend(actions.records());
    Some(Lsda { bytes, types: actions.types().iter().rev().copied().collect(), landing_pads })
}

/// Each range starts at the end of the previous one and ends at a return address, so adjacent calls can share a range.
fn merge_call_sites(calls: impl Iterator<Item = CallSite>) -> Vec<CallRange> {
    let mut ranges: Vec<CallRange> = Vec::new();
    for CallSite { return_offset, landing_pad } in calls {
        match ranges.last_mut() {
            Some(last) if last.landing_pad == landing_pad => last.end = return_offset,
            last => {
                let start = last.map_or(0, |last| last.end);
                ranges.push(CallRange { start, end: return_offset, landing_pad });
            }
        }
    }
    ranges
}

fn write_uleb128(bytes: &mut Vec<u8>, value: usize) {
    unsigned(bytes, value as u64).expect("writing to a `Vec` cannot fail");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::SymbolId;

    fn create_call(return_offset: u32, action: Option<Action>) -> CallSite {
        CallSite { return_offset, landing_pad: action.map(|action| LandingPad { code_offset: 200, action }) }
    }

    #[test]
    fn adjacent_calls_with_one_landing_pad_share_an_entry() {
        let mut actions = ActionTable::default();
        let catch_all = actions.add_handler(None, Action::CLEANUP);
        let action = actions.add_handler(Some(SymbolId(9)), catch_all);
        let calls = [create_call(5, None), create_call(10, Some(action)), create_call(20, Some(action))];
        let lsda = build_lsda(&actions, calls.into_iter(), UncoveredCalls::Unwinds, EhAddressing::Relative).unwrap();
        let (header, call_sites, records) = ([0xff, 0x9b, 23, 1, 9], [0, 5, 0, 0, 5, 15, 0xc8, 1, 3], [1, 0, 2, 0x7d]);
        assert_eq!(lsda.bytes, [&header[..], &call_sites, &records].concat());
        assert_eq!(lsda.types, [Some(SymbolId(9)), None]);
        assert_eq!(lsda.landing_pads, [200]);
    }

    #[test]
    fn function_without_landing_pads_needs_an_lsda_only_if_noexcept() {
        let build = |uncovered_calls| {
            build_lsda(
                &ActionTable::default(),
                [create_call(5, None)].into_iter(),
                uncovered_calls,
                EhAddressing::Absolute,
            )
        };
        assert!(build(UncoveredCalls::Unwinds).is_none());
        assert_eq!(build(UncoveredCalls::Terminates).unwrap().bytes, [0xff, 0, 2, 1, 0]);
    }
}
