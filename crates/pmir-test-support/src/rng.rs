//! A seeded pseudorandom number generator.
//!
//! It is implemented here because a seed identifies a test case, so its sequence must not change with the platform or
//! with the version of a dependency.

use std::ops::Range;

/// The SplitMix64 generator. Every method but `shuffle` consumes exactly one 64-bit output.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// Creates a generator. `seed` is hashed first, so that consecutive seeds produce unrelated sequences.
    pub fn new(seed: u64) -> Self {
        Self(Self(seed).next_u64())
    }

    /// Advances the state and returns 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Returns an integer in `0..limit`. Panics if `limit` is 0.
    pub fn random_below(&mut self, limit: usize) -> usize {
        (self.next_u64() % limit as u64) as usize
    }

    /// Returns an integer in `range`. Panics if `range` is empty.
    pub fn random_range(&mut self, range: Range<usize>) -> usize {
        range.start + self.random_below(range.len())
    }

    /// Returns true with a probability of `percent` / 100.
    pub fn random_bool(&mut self, percent: usize) -> bool {
        self.random_below(100) < percent
    }

    /// Returns a random element of `items`. Panics if `items` is empty.
    pub fn choose<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.random_below(items.len())]
    }

    /// Permutes `items` with the Fisher-Yates algorithm.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last_index in (1..items.len()).rev() {
            items.swap(last_index, self.random_below(last_index + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_zero_produces_the_splitmix64_reference_sequence() {
        let mut rng = Rng(0);
        assert_eq!([rng.next_u64(), rng.next_u64()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }

    #[test]
    fn random_range_produces_exactly_the_values_of_the_range() {
        let mut rng = Rng::new(1);
        let values: std::collections::BTreeSet<_> = (0..100).map(|_| rng.random_range(3..6)).collect();
        assert_eq!(values, [3, 4, 5].into());
    }

    #[test]
    fn shuffle_produces_a_permutation() {
        let mut items: Vec<_> = (0..20).collect();
        Rng::new(2).shuffle(&mut items);
        assert!(!items.is_sorted());
        items.sort();
        assert!(items.into_iter().eq(0..20));
    }
}
