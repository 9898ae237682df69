//! Interned names and string literals.
//!
//! Threads intern concurrently, so the index of a handle differs between runs. Handles are therefore unordered, and no
//! output may depend on the iteration order of a map that is keyed by one.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Index;
use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

/// An append-only table with one entry for each distinct key.
pub(crate) struct Interner<K, V> {
    indices: DashMap<K, u32, FxBuildHasher>,
    entries: boxcar::Vec<V>,
}

impl<K: Hash + Eq, V> Default for Interner<K, V> {
    fn default() -> Self {
        Self { indices: DashMap::with_hasher_and_shard_amount(FxBuildHasher, 16), entries: boxcar::Vec::new() }
    }
}

impl<K: Hash + Eq, V> Interner<K, V> {
    pub(crate) fn find<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<u32>
    where
        K: Borrow<Q>,
    {
        self.indices.get(key).map(|index| *index)
    }

    /// Returns the index of `key`, and calls `entry` with that index if the key is new. `entry` runs under a lock, so
    /// it must not intern.
    pub(crate) fn insert(&self, key: K, entry: impl FnOnce(u32) -> V) -> u32 {
        *self.indices.entry(key).or_insert_with(|| self.entries.push_with(|index| entry(index as u32)) as u32)
    }

    /// Appends an entry that cannot be found by its key.
    pub(crate) fn push_unindexed(&self, entry: V) {
        self.entries.push(entry);
    }

    #[inline]
    pub(crate) fn get(&self, index: u32) -> &V {
        &self.entries[index as usize]
    }
}

macro_rules! text_table {
    ($(#[$handle_doc:meta])* $handle:ident, $(#[$table_doc:meta])* $table:ident, $text:ty) => {
        $(#[$handle_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $handle(u32);

        $(#[$table_doc])*
        #[derive(Default)]
        pub struct $table(Interner<Arc<$text>, Arc<$text>>);

        impl $table {
            /// The handle of `text`, added if it is new.
            pub fn intern(&self, text: &$text) -> $handle {
                self.find(text).unwrap_or_else(|| {
                    let text: Arc<$text> = text.into();
                    $handle(self.0.insert(text.clone(), |_| text))
                })
            }

            /// The handle of `text`, if it has been interned.
            pub fn find(&self, text: &$text) -> Option<$handle> {
                self.0.find(text).map($handle)
            }
        }

        impl Index<$handle> for $table {
            type Output = $text;

            #[inline]
            fn index(&self, handle: $handle) -> &$text {
                self.0.get(handle.0)
            }
        }
    };
}

text_table! {
    /// One identifier or symbol, without quotes.
    Name,
    /// A module's names.
    Names,
    str
}

text_table! {
    /// A string literal's bytes, without the final zero.
    StringId,
    /// A module's string literals.
    Strings,
    [u8]
}
