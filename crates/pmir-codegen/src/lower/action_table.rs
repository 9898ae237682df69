//! The action table of a function's LSDA: for each landing pad, the types that its handlers catch, in order.
//!
//! An action record is two SLEB128 numbers: a selector, and the distance to the next record or 0. Equal records are
//! interned, so the chains of nested handlers share their suffixes and the table is linear in the number of handlers.

use gimli::leb128::write::signed;
use rustc_hash::FxHashMap;

use crate::symbols::SymbolId;

/// The `std::type_info` that a handler catches, or `None` for `catch (...)`.
pub type CatchType = Option<SymbolId>;

/// The first record of a chain, encoded as in the call-site table: its byte offset plus 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Action(pub u32);

impl Action {
    /// The action of a landing pad that only runs cleanups.
    pub const CLEANUP: Action = Action(0);
}

/// The selector of a record that enters the landing pad without catching the exception.
const CLEANUP_SELECTOR: i64 = 0;

#[derive(Default)]
pub struct ActionTable {
    /// The caught types. The selector of each is its index plus 1.
    types: Vec<CatchType>,
    selectors: FxHashMap<CatchType, i64>,
    records: Vec<u8>,
    interned_records: FxHashMap<(i64, Option<Action>), Action>,
}

impl ActionTable {
    /// Returns the selector that a landing pad receives when the exception matches `ty`.
    pub fn intern_selector(&mut self, ty: CatchType) -> i64 {
        *self.selectors.entry(ty).or_insert_with(|| {
            self.types.push(ty);
            self.types.len() as i64
        })
    }

    /// Returns the chain that tests for `ty` and then continues with `outer`.
    pub fn add_handler(&mut self, ty: CatchType, outer: Action) -> Action {
        let next = match (ty, outer) {
            // `catch (...)` always matches, so it ends the chain.
            (None, _) => None,
            (Some(_), Action::CLEANUP) => Some(self.intern_record(CLEANUP_SELECTOR, None)),
            (Some(_), _) => Some(outer),
        };
        let selector = self.intern_selector(ty);
        self.intern_record(selector, next)
    }

    fn intern_record(&mut self, selector: i64, next: Option<Action>) -> Action {
        *self.interned_records.entry((selector, next)).or_insert_with(|| {
            let action = Action(self.records.len() as u32 + 1);
            signed(&mut self.records, selector).expect("writing to a `Vec` cannot fail");
            let distance = next.map_or(0, |next| i64::from(next.0 - 1) - self.records.len() as i64);
            signed(&mut self.records, distance).expect("writing to a `Vec` cannot fail");
            action
        })
    }

    /// The encoded action records.
    pub fn records(&self) -> &[u8] {
        &self.records
    }

    /// The caught types, in ascending order of their selectors.
    pub fn types(&self) -> &[CatchType] {
        &self.types
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_handlers_share_the_suffix_of_their_chains() {
        let mut table = ActionTable::default();
        let outer = table.add_handler(Some(SymbolId(7)), Action::CLEANUP);
        let inner = table.add_handler(Some(SymbolId(8)), outer);
        assert_eq!(table.add_handler(Some(SymbolId(7)), Action::CLEANUP), outer);
        assert_eq!((outer, inner), (Action(3), Action(5)));
        // 0x7d is -3, the distance from a record's second byte to the previous record.
        assert_eq!(table.records(), [0, 0, 1, 0x7d, 2, 0x7d]);
    }

    #[test]
    fn catch_all_ends_the_chain() {
        let mut table = ActionTable::default();
        assert_eq!(table.add_handler(None, Action::CLEANUP), Action(1));
        assert_eq!(table.records(), [1, 0]);
    }
}
