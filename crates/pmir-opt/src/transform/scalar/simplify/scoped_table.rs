//! The scoped hash table of available expressions and of the facts that dominating branches establish.

use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::analysis::is_non_null;
use crate::tuning::TUNING;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// Maps an operation, its result type and its operands to an equal value.
    Expression(Op, Type, [Option<Value>; 3]),
    /// Maps a value to the constant that it equals.
    Value(Value),
    /// Maps a pointer to the instruction that proves it non-null.
    NonNull(Value),
}

impl Key {
    pub fn for_expression(op: Op, ty: Type, operands: &[Value]) -> Self {
        Self::Expression(op, ty, std::array::from_fn(|index| operands.get(index).copied()))
    }

    /// Strips the casts from `pointer`, since the result of one is null exactly when its operand is.
    pub fn for_non_null(body: &Body, mut pointer: Value) -> Self {
        for _ in 0..TUNING.max_cast_lookup_depth {
            let (Op::Upcast | Op::Downcast | Op::Launder) = body[pointer].op else { break };
            pointer = body[pointer].pointer();
        }
        Self::NonNull(pointer)
    }
}

/// A hash table with one scope for each block on the path from the root of the dominator tree to the current block.
#[derive(Default)]
pub(super) struct ScopedTable {
    /// One node for each distinct constant, so that expressions with equal constant operands have equal keys.
    constants: FxHashMap<(Constant, Type), Value>,
    entries: FxHashMap<Key, Value>,
    /// Each inserted key, with the entry that it shadows.
    undo_log: Vec<(Key, Option<Value>)>,
    /// The length of `undo_log` at the start of each open scope.
    scope_starts: Vec<usize>,
    /// Whether a [`Key::Value`] was ever inserted. Until then, operands need no lookup.
    has_value_entries: bool,
}

impl ScopedTable {
    pub fn with_capacity(capacity: usize) -> Self {
        let mut table = Self::default();
        table.entries.reserve(capacity);
        table
    }

    /// Pops the scopes at `depth` and deeper, and pushes a new one.
    pub fn enter_scope(&mut self, depth: usize) {
        if let Some(&start) = self.scope_starts.get(depth) {
            for (key, shadowed) in self.undo_log.drain(start..).rev() {
                match shadowed {
                    Some(value) => self.entries.insert(key, value),
                    None => self.entries.remove(&key),
                };
            }
        }
        self.scope_starts.truncate(depth);
        self.scope_starts.push(self.undo_log.len());
    }

    pub fn insert(&mut self, key: Key, value: Value) {
        self.undo_log.push((key, self.entries.insert(key, value)));
    }

    /// Returns the existing entry of `key`. If there is none, inserts `value` and returns `None`.
    pub fn get_or_insert(&mut self, key: Key, value: Value) -> Option<Value> {
        let existing = self.entries.get(&key).copied();
        if existing.is_none() {
            self.insert(key, value);
        }
        existing
    }

    /// Records that `value` equals `constant` in the current scope.
    pub fn insert_constant(&mut self, body: &Body, value: Value, constant: Value) {
        if body.constant(value).is_none() {
            let constant = self.canonicalize_value(body, constant);
            self.has_value_entries = true;
            self.insert(Key::Value(value), constant);
        }
    }

    /// Returns the unique node of the constant that `value` is known to equal, or else `value`.
    pub fn canonicalize_value(&mut self, body: &Body, value: Value) -> Value {
        let node = &body[value];
        if let Op::Const(constant) = node.op {
            *self.constants.entry((constant, node.ty)).or_insert(value)
        } else if self.has_value_entries {
            self.entries.get(&Key::Value(value)).copied().unwrap_or(value)
        } else {
            value
        }
    }

    pub fn is_non_null(&self, body: &Body, pointer: Value) -> bool {
        is_non_null(body, pointer) || self.entries.contains_key(&Key::for_non_null(body, pointer))
    }
}
