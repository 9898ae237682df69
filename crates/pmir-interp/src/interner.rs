//! Four-byte handles for the large and rarely used parts of a value, which keep every register small.

use std::hash::Hash;
use std::num::NonZeroU32;
use std::ops::Index;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interned(NonZeroU32);

pub(crate) struct Interner<T> {
    handles: FxHashMap<T, Interned>,
    items: Vec<T>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { handles: FxHashMap::default(), items: Vec::new() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn intern(&mut self, item: T) -> Interned {
        *self.handles.entry(item).or_insert_with_key(|item| {
            let handle = Interned(NonZeroU32::MIN.saturating_add(self.items.len() as u32));
            self.items.push(item.clone());
            handle
        })
    }
}

impl<T> Index<Interned> for Interner<T> {
    type Output = T;

    fn index(&self, handle: Interned) -> &T {
        &self.items[handle.0.get() as usize - 1]
    }
}
