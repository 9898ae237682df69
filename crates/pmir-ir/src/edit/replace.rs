//! Replace-all-uses, and traversals of the uses and definitions of a body.
//!
//! A body has no use lists, so [`UseReplacer`] records replacements in a union-find forest and applies all of them in
//! one traversal. A pass therefore costs one traversal, however many values it replaces.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};

use crate::{Block, Body, Value};

/// A set of pending replacements of one value by another.
#[derive(Default)]
pub struct UseReplacer {
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    has_replacements: bool,
}

impl UseReplacer {
    /// Creates an empty set that can replace any of the first `value_count` values without reallocating.
    pub fn with_capacity(value_count: usize) -> Self {
        Self { replacements: SecondaryMap::with_capacity(value_count), has_replacements: false }
    }

    /// Records that every use of `old` must use `new`, which must not resolve to `old`. The definition of `old` stays.
    pub fn replace_all_uses(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        debug_assert_ne!(old, new);
        self.replacements[old] = new.into();
        self.has_replacements = true;
    }

    /// Whether a replacement is recorded for `value`.
    pub fn is_replaced(&self, value: Value) -> bool {
        self.replacements[value].is_some()
    }

    /// Returns the end of the chain of replacements that starts at `value`, and compresses that chain.
    pub fn resolve(&mut self, value: Value) -> Value {
        let mut root = value;
        while let Some(next) = self.replacements[root].expand() {
            root = next;
        }
        let mut current = value;
        while current != root {
            current = std::mem::replace(&mut self.replacements[current], root.into()).unwrap();
        }
        root
    }

    /// [Resolves](Self::resolve) each of `values` in place.
    pub fn resolve_all(&mut self, values: &mut [Value]) {
        if self.has_replacements {
            for value in values {
                *value = self.resolve(*value);
            }
        }
    }

    /// Rewrites the uses in `body`, and returns whether any replacement was recorded.
    pub fn apply(&mut self, body: &mut Body) -> bool {
        if self.has_replacements {
            map_uses(body, |value| self.resolve(value));
        }
        self.has_replacements
    }
}

/// Replaces each operand and edge argument in the blocks of `body` by the result of `map`.
pub fn map_uses(body: &mut Body, mut map: impl FnMut(Value) -> Value) {
    for block in body.blocks.values_mut() {
        for &inst in &block.insts {
            for arg in &mut body.nodes[inst].args {
                *arg = map(*arg);
            }
        }
        for arg in block.edges.iter_mut().flat_map(|edge| &mut edge.args) {
            *arg = map(*arg);
        }
    }
}

/// Iterates over the operands and edge arguments of `block`, with duplicates.
pub fn iter_uses(body: &Body, block: Block) -> impl Iterator<Item = Value> {
    let operands = body[block].insts.iter().flat_map(|&inst| &body[inst].args);
    operands.chain(body[block].edges.iter().flat_map(|edge| &edge.args)).copied()
}

/// Iterates over the instructions of every block, including unreachable blocks.
pub fn iter_instructions(body: &Body) -> impl Iterator<Item = Value> {
    body.blocks.values().flat_map(|block| block.insts.iter().copied())
}

/// Returns the values that occur as an operand or an edge argument.
pub fn collect_used_values(body: &Body) -> EntitySet<Value> {
    let mut used = EntitySet::with_capacity(body.nodes.len());
    used.extend(body.blocks.keys().flat_map(|block| iter_uses(body, block)));
    used
}

/// Maps each block parameter and instruction to its block. Constants have no block.
pub fn compute_defining_blocks(body: &Body) -> SecondaryMap<Value, PackedOption<Block>> {
    let mut defining_blocks = SecondaryMap::with_capacity(body.nodes.len());
    for (block, data) in body.blocks.iter() {
        for &value in data.params.iter().chain(&data.insts) {
            defining_blocks[value] = block.into();
        }
    }
    defining_blocks
}
