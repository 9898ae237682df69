//! Block cloning within a body, and compaction of a body's arenas.

use crate::{Block, Body, Cfg, Edge, Node, Span, Value};
use rustc_hash::FxHashMap;

/// The mapping from original values and blocks to their clones. A value or block without an entry is shared between the
/// original and the clone.
///
/// Uses outside the cloned blocks still refer to the originals; call
/// [`SsaUpdater::demote_live_outs`](super::SsaUpdater::demote_live_outs) first if there are any.
#[derive(Default)]
pub struct BlockCloner {
    /// The clone of each block parameter and instruction.
    pub values: FxHashMap<Value, Value>,
    /// The clone of each block of a region.
    pub blocks: FxHashMap<Block, Block>,
}

impl BlockCloner {
    /// Returns the clone of `value`, or `value` itself if it was not cloned.
    pub fn map_value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    /// Adds an empty block with clones of the parameters of `block`.
    fn clone_params(&mut self, body: &mut Body, block: Block) -> Block {
        let copy = body.add_block(&[]);
        body[copy].label = body[block].label;
        for param in body[block].params.clone() {
            let new = body.add_param(copy, body[param].ty);
            copy_name(body, param, new);
            self.values.insert(param, new);
        }
        copy
    }

    /// Appends clones of the instructions and edges of `block` to `copy`.
    fn clone_instructions(&mut self, body: &mut Body, block: Block, copy: Block) {
        for index in 0..body[block].insts.len() {
            let inst = body[block].insts[index];
            let new = body.nodes.push(body[inst].clone());
            copy_name(body, inst, new);
            body[copy].insts.push(new);
            self.values.insert(inst, new);
        }
        // Operands are mapped afterwards, because the store that `demote_live_outs` adds for the result of an unwinding
        // call precedes that call.
        for &inst in &body.blocks[copy].insts {
            for arg in &mut body.nodes[inst].args {
                *arg = self.map_value(*arg);
            }
        }
        let edges = body[block].edges.iter().map(|edge| Edge {
            target: self.blocks.get(&edge.target).copied().unwrap_or(edge.target),
            args: edge.args.iter().map(|&arg| self.map_value(arg)).collect(),
        });
        body[copy].edges = edges.collect();
    }

    /// Clones `block`. The clone's edges have the same targets as the original's.
    pub fn clone_block(body: &mut Body, block: Block) -> Block {
        let mut cloner = Self::default();
        let copy = cloner.clone_params(body, block);
        cloner.clone_instructions(body, block, copy);
        copy
    }

    /// Clones `blocks`, in which each block must follow its dominators. Edges between them are redirected to the
    /// clones.
    pub fn clone_region(body: &mut Body, blocks: &[Block]) -> Self {
        let mut cloner = Self::default();
        for &block in blocks {
            let copy = cloner.clone_params(body, block);
            cloner.blocks.insert(block, copy);
        }
        for &block in blocks {
            cloner.clone_instructions(body, block, cloner.blocks[&block]);
        }
        cloner
    }
}

fn copy_name(body: &mut Body, from: Value, to: Value) {
    if body.names[from] != Span::NONE {
        body.names[to] = body.names[from];
    }
}

/// Deletes the unused nodes and unreachable blocks of `body`, and renumbers the blocks in reverse postorder.
pub fn compact_body(body: &mut Body) {
    let order = Cfg::new(body).order;
    let mut old = std::mem::take(body);
    body.span = old.span;
    let mut blocks = vec![Body::ENTRY; old.blocks.len()];
    for &block in &order {
        blocks[block.as_u32() as usize] = body.blocks.push(std::mem::take(&mut old[block]));
    }
    let mut values = vec![None; old.nodes.len()];
    let Body { nodes, names, blocks: new_blocks, .. } = body;
    nodes.reserve(new_blocks.values().map(|block| block.insts.len() * 3 / 2 + block.params.len()).sum());
    // In reverse postorder a definition precedes its uses, so only constants are first encountered as operands.
    let mut move_node = |value: Value, nodes: &mut cranelift_entity::PrimaryMap<Value, Node>| {
        *values[value.as_u32() as usize].get_or_insert_with(|| {
            let new = nodes.push(Node { args: std::mem::take(&mut old[value].args), ..old[value] });
            if old.names[value] != Span::NONE {
                names[new] = old.names[value];
            }
            new
        })
    };
    for block in new_blocks.values_mut() {
        for param in &mut block.params {
            *param = move_node(*param, nodes);
        }
        for inst in &mut block.insts {
            *inst = move_node(*inst, nodes);
            for index in 0..nodes[*inst].args.len() {
                nodes[*inst].args[index] = move_node(nodes[*inst].args[index], nodes);
            }
        }
        for edge in &mut block.edges {
            edge.target = blocks[edge.target.as_u32() as usize];
            for arg in &mut edge.args {
                *arg = move_node(*arg, nodes);
            }
        }
    }
}
