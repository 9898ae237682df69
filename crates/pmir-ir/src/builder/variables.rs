//! The mutable variables of a function that is being built.
//!
//! A read that follows an assignment in the same block is resolved immediately, and any other read creates a load.
//! When the control-flow graph is complete, each block's final assignments become stores, and the [`SsaUpdater`]
//! replaces the loads. A function without such loads needs no further work.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::edit::{SsaUpdater, insert_before_last};
use crate::*;

/// A read of the value that a variable has on entry to `block`.
struct LiveIn {
    block: Block,
    variable_index: usize,
    load: Value,
}

#[derive(Default)]
pub(super) struct Variables {
    types: SmallVec<Type, 8>,
    /// The value of each accessed variable at the current end of each block.
    current_values: FxHashMap<(Block, usize), Value>,
    live_ins: SmallVec<LiveIn, 8>,
}

impl Variables {
    /// Adds a variable of type `ty`, and returns its index.
    pub fn declare(&mut self, ty: Type) -> usize {
        self.types.push(ty);
        self.types.len() - 1
    }

    pub fn get_type(&self, variable_index: usize) -> Type {
        self.types[variable_index]
    }

    /// Assigns `value` to a variable at the end of `block`.
    pub fn write_variable(&mut self, block: Block, variable_index: usize, value: Value) {
        self.current_values.insert((block, variable_index), value);
    }

    /// Returns the value of a variable at the end of `block`. `span` locates an uninitialised read.
    pub fn read_variable(&mut self, body: &mut Body, block: Block, variable_index: usize, span: Span) -> Value {
        *self.current_values.entry((block, variable_index)).or_insert_with(|| {
            // `construct_ssa` adds the pointer operand, and inserts the load into the block.
            let load = body.add_node(Op::Load, self.types[variable_index], &[], span.into());
            self.live_ins.push(LiveIn { block, variable_index, load });
            load
        })
    }

    /// Converts the variables to SSA form. Returns an error if one may be read before its declaration is executed.
    pub fn construct_ssa(
        mut self,
        body: &mut Body,
        cfg: &Cfg,
        dominators: &OnceCell<Dominators>,
    ) -> Result<(), Diagnostic> {
        if self.live_ins.is_empty() {
            return Ok(());
        }
        let mut updater = SsaUpdater::default();
        let slots: SmallVec<Value, 8> =
            self.types.iter().map(|&ty| updater.add_variable(body, ty, Span::NONE)).collect();
        for LiveIn { block, variable_index, load } in self.live_ins {
            body[load].args.push(slots[variable_index]);
            if cfg.is_reachable(block) {
                body[block].insts.insert(0, load);
            }
            if self.current_values[&(block, variable_index)] == load {
                self.current_values.remove(&(block, variable_index));
            }
        }
        for ((block, variable_index), value) in self.current_values {
            // No other block can observe the assignments of a block without successors.
            if !body[block].edges.is_empty() {
                let store = SsaUpdater::create_store(body, slots[variable_index], value);
                insert_before_last(body, block, store);
            }
        }
        let dominators = dominators.get_or_init(|| Dominators::new(body, cfg));
        updater.promote_declared(body, cfg, dominators).map_err(|load| {
            Diagnostic::error(body[load.0].span, "a variable is read on a path that does not pass its declaration")
        })
    }
}
