//! Local changes to basic blocks and their edges. None of them updates a [`Cfg`].

use crate::{Block, BlockData, Body, Cfg, Edge, Op, SourceInfo, Type, Value};

/// Replaces the terminator of `block` by a `jump` along `edge`, keeping its source information.
pub fn replace_terminator_with_jump(body: &mut Body, block: Block, edge: Edge) {
    let last = body.last_inst(block);
    body[last].op = Op::Jump;
    body[last].args.clear();
    body[block].edges.clear();
    body[block].edges.push(edge);
}

/// Appends the target of the `jump` that ends `block` to `block`, which must be its only predecessor. Returns each
/// parameter of the target with the argument that must replace it.
pub fn merge_successor(body: &mut Body, block: Block) -> impl Iterator<Item = (Value, Value)> + use<> {
    let edge = body[block].jump_edge().clone();
    let successor = std::mem::take(&mut body[edge.target]);
    let data = &mut body[block];
    data.insts.pop();
    data.insts.extend(successor.insts);
    data.edges = successor.edges;
    successor.params.into_iter().zip(edge.args)
}

/// Removes the unwind edge of the call that ends `block`, and appends a `jump` along its normal edge.
pub fn remove_unwind_edge(body: &mut Body, block: Block) {
    body[block].edges.truncate(1);
    body.append(block, Op::Jump, Type::VOID, &[], body[body.last_inst(block)].source_info());
}

/// Inserts a `cold` hint at the start of `block`.
pub fn mark_cold(body: &mut Body, block: Block) {
    let cold = body.add_node(Op::Cold, Type::VOID, &[], SourceInfo::NONE);
    body[block].insts.insert(0, cold);
}

/// Inserts `inst` immediately before the last instruction of `block`.
pub fn insert_before_last(body: &mut Body, block: Block, inst: Value) {
    let insts = &mut body[block].insts;
    insts.insert(insts.len() - 1, inst);
}

/// Empties the unreachable blocks, so that an iteration over all blocks visits only reachable code.
pub fn clear_unreachable_blocks(body: &mut Body, cfg: &Cfg) {
    if cfg.order.len() == body.blocks.len() {
        return;
    }
    for (block, data) in body.blocks.iter_mut() {
        if !cfg.is_reachable(block) {
            *data = BlockData::default();
        }
    }
}
