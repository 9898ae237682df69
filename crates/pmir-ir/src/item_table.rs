//! The tables of a module's classes, fields, functions and globals, and the handles into them.
//!
//! A handle is an index and the identity of the table that issued it. The builder compares that identity, so that it
//! rejects a handle of another module even if the index is in range. Equality, order and hashing use the index alone,
//! so no output depends on an identity.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU32, Ordering};

use cranelift_entity::EntityRef;

/// The identity of a table or builder that issues handles. [`Default`] returns a new one; they repeat after 2^32 calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwnerId(NonZeroU32);

impl OwnerId {
    /// The owner of a built-in type, and of a handle that was made from a bare index.
    pub(crate) const NONE: OwnerId = OwnerId(NonZeroU32::MAX);
}

impl Default for OwnerId {
    fn default() -> Self {
        static COUNTER: AtomicU32 = AtomicU32::new(0);
        Self(NonZeroU32::MIN.saturating_add(COUNTER.fetch_add(1, Ordering::Relaxed) % (u32::MAX - 1)))
    }
}

/// A handle into an [`ItemTable`].
pub trait ItemId: EntityRef {
    /// The handle of the item at `index` in the table `owner`.
    fn with_owner(index: usize, owner: OwnerId) -> Self;

    /// The table that issued the handle.
    fn owner(self) -> OwnerId;
}

/// Defines an [`ItemId`] that displays as `$prefix` and its index.
macro_rules! define_item_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name {
            index: u32,
            owner: $crate::OwnerId,
        }

        impl $crate::ItemId for $name {
            #[inline]
            fn with_owner(index: usize, owner: $crate::OwnerId) -> Self {
                Self { index: index as u32, owner }
            }

            #[inline]
            fn owner(self) -> $crate::OwnerId {
                self.owner
            }
        }

        impl cranelift_entity::EntityRef for $name {
            #[inline]
            fn new(index: usize) -> Self {
                $crate::ItemId::with_owner(index, $crate::OwnerId::NONE)
            }

            #[inline]
            fn index(self) -> usize {
                self.index as usize
            }
        }

        impl $name {
            /// The handle with this index, in any module.
            #[inline]
            pub fn from_u32(index: u32) -> Self {
                Self { index, owner: $crate::OwnerId::NONE }
            }

            /// The index of the item in its table.
            #[inline]
            pub fn as_u32(self) -> u32 {
                self.index
            }
        }

        impl PartialEq for $name {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.index == other.index
            }
        }

        impl Eq for $name {}

        impl PartialOrd for $name {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Ord for $name {
            #[inline]
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.index.cmp(&other.index)
            }
        }

        impl std::hash::Hash for $name {
            #[inline]
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                state.write_u32(self.index);
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                write!(formatter, concat!($prefix, "{}"), self.index)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                std::fmt::Display::fmt(self, formatter)
            }
        }
    };
}
pub(crate) use define_item_id;

/// A [`cranelift_entity::PrimaryMap`] whose keys record that this table issued them. A clone accepts the same keys.
#[derive(Clone, Debug)]
pub struct ItemTable<K, V> {
    items: Vec<V>,
    owner: OwnerId,
    key: std::marker::PhantomData<K>,
}

impl<K, V> Default for ItemTable<K, V> {
    fn default() -> Self {
        Self { items: Vec::new(), owner: OwnerId::default(), key: std::marker::PhantomData }
    }
}

impl<K: ItemId, V> ItemTable<K, V> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there is no item.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Whether `key` is in range, and no other table issued it.
    pub fn is_valid(&self, key: K) -> bool {
        [self.owner, OwnerId::NONE].contains(&key.owner()) && key.index() < self.len()
    }

    /// The item of `key`, if that [is valid](Self::is_valid).
    pub fn get(&self, key: K) -> Option<&V> {
        self.is_valid(key).then(|| &self[key])
    }

    /// The key that the next [`push`](Self::push) returns.
    pub fn next_key(&self) -> K {
        K::with_owner(self.len(), self.owner)
    }

    /// Appends `item`, and returns its key.
    pub fn push(&mut self, item: V) -> K {
        let key = self.next_key();
        self.items.push(item);
        key
    }

    /// Removes and returns the items from `index` on.
    pub fn split_off(&mut self, index: usize) -> Vec<V> {
        self.items.split_off(index)
    }

    /// Iterates over the keys, in order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = K> + ExactSizeIterator + Clone + use<K, V> {
        let owner = self.owner;
        (0..self.len()).map(move |index| K::with_owner(index, owner))
    }

    /// Iterates over the items, in order.
    pub fn values(&self) -> std::slice::Iter<'_, V> {
        self.items.iter()
    }

    /// Iterates over the items mutably, in order.
    pub fn values_mut(&mut self) -> std::slice::IterMut<'_, V> {
        self.items.iter_mut()
    }

    /// Iterates over the keys and items, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, &V)> + ExactSizeIterator + Clone {
        self.keys().zip(&self.items)
    }

    /// Iterates over the keys and mutable items, in order.
    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = (K, &mut V)> + ExactSizeIterator {
        self.keys().zip(&mut self.items)
    }
}

impl<'a, K: ItemId + 'a, V> IntoIterator for &'a ItemTable<K, V> {
    type Item = (K, &'a V);
    type IntoIter = Box<dyn Iterator<Item = (K, &'a V)> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl<K: ItemId, V> Index<K> for ItemTable<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, key: K) -> &V {
        &self.items[key.index()]
    }
}

impl<K: ItemId, V> IndexMut<K> for ItemTable<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.items[key.index()]
    }
}
