//! Finds the single-entry acyclic regions that dispatch, and all of whose blocks can be predicated.
//!
//! Starting from a `branch` or a `switch`, the search adds successors in reverse postorder until only one block is
//! pending, which is the join. Edges to cold blocks leave the region. The search gives up when the region exceeds
//! `predication_max_region_cost` or `predication_max_block_count`.

use std::collections::BTreeSet;
use std::ops::Range;

use pmir_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{ModuleContext, can_speculate, estimate_cost, is_float, may_run_other_code, strip_offsets};
use crate::tuning::TUNING;

pub(super) struct Region {
    /// The blocks in reverse postorder. Only the terminator of the first belongs to the region.
    pub blocks: Vec<Block>,
    /// The block that every exit leads to, except for exits to cold blocks.
    pub join: Block,
    /// The estimated cost of the predicated code.
    pub cost: u32,
    /// The values, available on entry, that the terminators compare with constants.
    pub selectors: Vec<Value>,
    /// The memory that can be loaded whichever path is taken.
    pub dereferenceable: Vec<DereferenceableRange>,
}

pub(super) struct DereferenceableRange {
    pub base: Value,
    /// The byte offsets from `base`.
    pub bytes: Range<i64>,
}

impl Region {
    /// Finds the region that starts with the terminator of `entry`.
    pub fn find(context: &ModuleContext, body: &Body, cfg: &Cfg, entry: Block) -> Option<Self> {
        if !matches!(body[body.last_inst(entry)].op, Op::Branch | Op::Switch)
            || is_cold_block(&context.abi, body, entry)
        {
            return None;
        }
        let mut region = Self::collect_blocks(context, body, cfg, entry)?;
        let edges = region.blocks.iter().flat_map(|&block| &body[block].edges);
        if region.join == entry
            || edges.filter(|edge| edge.target == region.join).count() < TUNING.predication_min_arm_count
            || !region.has_selectable_params(context, body)
        {
            return None;
        }
        region.selectors = region.collect_selectors(context, body)?;
        region.dereferenceable = region.compute_dereferenceable_ranges(context, body);
        Some(region)
    }

    pub fn entry(&self) -> Block {
        self.blocks[0]
    }

    /// All blocks but the entry.
    pub fn interior_blocks(&self) -> &[Block] {
        &self.blocks[1..]
    }

    /// Computes `blocks`, `join` and `cost`.
    fn collect_blocks(context: &ModuleContext, body: &Body, cfg: &Cfg, entry: Block) -> Option<Self> {
        let mut blocks = Vec::new();
        let mut cost = 0;
        let mut pending = BTreeSet::new();
        let mut blocks_after_store = FxHashSet::default();
        let mut block = entry;
        loop {
            let (&terminator, insts) = body[block].insts.split_last()?;
            let mut follows_store = blocks_after_store.contains(&block);
            if block != entry {
                if !cfg.predecessors(block).iter().all(|predecessor| blocks.contains(&predecessor.block)) {
                    return None;
                }
                for &inst in insts {
                    cost += estimate_predicated_cost(context, body, inst)?;
                    follows_store |= body[inst].op == Op::Store;
                }
            }
            cost += body[block].edges.iter().map(|edge| 1 + edge.args.len() as u32).sum::<u32>();
            blocks.push(block);
            if !matches!(body[terminator].op, Op::Jump | Op::Branch | Op::Switch)
                || cost > TUNING.predication_max_region_cost
                || blocks.len() > TUNING.predication_max_block_count
            {
                return None;
            }
            for edge in &body[block].edges {
                if is_cold_block(&context.abi, body, edge.target) {
                    // The fallback executes the region again from its entry, which would repeat the store.
                    if follows_store {
                        return None;
                    }
                    continue;
                }
                let position = cfg.position(edge.target);
                if position <= cfg.position(block) && body[terminator].op != Op::Jump {
                    return None;
                }
                // A back edge sorts last, so that the loop header can be the join.
                pending.insert((position <= cfg.position(entry), position));
                if follows_store {
                    blocks_after_store.insert(edge.target);
                }
            }
            let (_, position) = pending.pop_first()?;
            block = cfg.order[position];
            if pending.is_empty() {
                return Some(Self { blocks, join: block, cost, selectors: Vec::new(), dereferenceable: Vec::new() });
            }
        }
    }

    /// Whether each block parameter that becomes a `select` is a scalar or a pointer.
    fn has_selectable_params(&self, context: &ModuleContext, body: &Body) -> bool {
        let mut params = self.interior_blocks().iter().chain([&self.join]).flat_map(|&block| &body[block].params);
        params.all(|&param| body[param].ty.scalar().is_some() || context.abi.types.pointee(body[param].ty).is_some())
    }

    fn defines_value(&self, body: &Body, value: Value) -> bool {
        let mut blocks = self.interior_blocks().iter().map(|&block| &body[block]);
        blocks.any(|block| block.insts.contains(&value) || block.params.contains(&value))
    }

    /// Returns `None` unless the region is a dispatch: it has a `switch`, or compares a vptr or a method pointer.
    fn collect_selectors(&self, context: &ModuleContext, body: &Body) -> Option<Vec<Value>> {
        let mut selectors = Vec::new();
        let mut is_dispatch = false;
        let mut worklist: Vec<Value> = self.blocks.iter().rev().map(|&block| body.last_inst(block)).collect();
        for _ in 0..4 * TUNING.predication_max_block_count {
            let Some(value) = worklist.pop() else { break };
            let node = &body[value];
            let (selector, constant) = match node.op {
                Op::Branch | Op::Binary(BinaryOp::Or) => {
                    worklist.extend(&node.args);
                    continue;
                }
                Op::Switch => (node.selector(), node.cases().first().and_then(|&case| body.constant(case))),
                Op::Compare(Comparison::Eq | Comparison::Ne) => (node.lhs(), body.constant(node.rhs())),
                _ => continue,
            };
            if matches!(constant, None | Some(Constant::Null))
                || is_float(body, selector)
                || self.defines_value(body, selector)
            {
                continue;
            }
            is_dispatch |= node.op == Op::Switch
                || matches!(constant, Some(Constant::Vtable(..)))
                || context.abi.types.is_method_pointer(body[selector].ty);
            if !selectors.contains(&selector) {
                selectors.push(selector);
            }
        }
        is_dispatch.then_some(selectors)
    }

    /// Returns the objects whose existence every path through the region proves. This is a forward dataflow analysis
    /// that intersects the sets of objects at each join.
    fn compute_dereferenceable_ranges(&self, context: &ModuleContext, body: &Body) -> Vec<DereferenceableRange> {
        let abi = context.abi;
        let mut entry_objects: FxHashMap<Block, Vec<Value>> = FxHashMap::default();
        let mut exit_objects: Option<Vec<Value>> = None;
        for &block in &self.blocks {
            let mut objects = entry_objects.remove(&block).unwrap_or_default();
            for node in body[block].insts.iter().map(|&inst| &body[inst]) {
                match node.op {
                    Op::Readable => objects.push(node.pointer()),
                    Op::PtrMemRef if context.partial_objects.is_whole_object(&abi, body, node.pointer()) => {
                        objects.push(node.pointer())
                    }
                    // Other code may free the objects.
                    op if may_run_other_code(op) => objects.clear(),
                    _ => {}
                }
            }
            for edge in &body[block].edges {
                let intersection = if self.interior_blocks().contains(&edge.target) {
                    entry_objects.entry(edge.target).or_insert_with(|| objects.clone())
                } else {
                    exit_objects.get_or_insert_with(|| objects.clone())
                };
                intersection.retain(|object| objects.contains(object));
            }
        }
        let compute_range = |object: Value| {
            let size = abi.try_layout(abi.types.pointee_class(body[object].ty)?)?.non_virtual_size as i64;
            let (base, offset) = strip_offsets(abi, body, object);
            Some(DereferenceableRange { base, bytes: offset..offset.checked_add(size)? })
        };
        exit_objects.into_iter().flatten().filter_map(compute_range).collect()
    }
}

/// Returns `None` if `inst` cannot execute speculatively, even with its address redirected.
fn estimate_predicated_cost(context: &ModuleContext, body: &Body, inst: Value) -> Option<u32> {
    let (abi, node) = (context.abi, &body[inst]);
    match node.op {
        Op::Readable => Some(0),
        Op::Load | Op::Vptr => Some(1),
        // Storing a field pointer may trap.
        Op::Store if matches!(abi[body[node.stored_value()].ty], TypeKind::PtrMem(..)) => None,
        Op::Store => Some(2),
        // Applying a field pointer is an addition, whereas binding a method may read the vtable.
        Op::PtrMemRef if abi.types.pointee(node.ty).is_some() => Some(1),
        _ if !can_speculate(&abi, body, inst) => None,
        Op::Binary(BinaryOp::Div | BinaryOp::Rem) | Op::Unary(UnaryOp::Sqrt) => Some(5),
        _ => Some(estimate_cost(body, inst)),
    }
}
