//! The control-flow graph of a body, with its dominator tree and its loops.

use std::sync::Arc;

use pmir_ir::*;

use super::{LoopId, Loops};

/// A snapshot of the control flow of a body.
pub(crate) struct ControlFlow {
    pub cfg: Arc<Cfg>,
    pub dominators: Arc<Dominators>,
    pub loops: Loops,
}

impl ControlFlow {
    /// Computes the analyses without a cache, unless `body` has no cycle.
    pub fn with_loops(body: &Body) -> Option<Self> {
        let cfg = (body.blocks.len() > 1).then(|| Cfg::new(body)).filter(has_cycle)?;
        let dominators = Dominators::new(body, &cfg);
        Some(Self::from_parts(Arc::new(cfg), Arc::new(dominators)))
    }

    pub fn from_parts(cfg: Arc<Cfg>, dominators: Arc<Dominators>) -> Self {
        let loops = Loops::new(&cfg, &dominators);
        Self { cfg, dominators, loops }
    }

    /// The edges into `header` that are not back edges.
    pub fn entry_edges(&self, header: Block) -> impl Iterator<Item = Predecessor> {
        self.cfg.predecessors(header).iter().copied().filter(move |from| !self.dominators.dominates(header, from.block))
    }

    /// The only block that enters the loop, if it ends in a `jump`.
    pub fn get_preheader(&self, body: &Body, loop_id: LoopId) -> Option<Block> {
        let mut entries = self.entry_edges(self.loops[loop_id].header());
        let entry = entries.next()?;
        if entries.next().is_some() || self.loops[loop_id].blocks().is_empty() {
            return None;
        }
        (body[body.last_inst(entry.block)].op == Op::Jump).then_some(entry.block)
    }

    /// Whether the loop selects among the targets of a devirtualised call, which justifies duplicating more code.
    pub fn contains_dispatch(&self, decls: &Decls, body: &Body, loop_id: LoopId) -> bool {
        let is_guard = |node: &Node| match node.op {
            Op::Compare(_) => decls.types.is_method_pointer(body[node.lhs()].ty),
            op => matches!(op, Op::Readable | Op::Vptr),
        };
        self.loops[loop_id].blocks().iter().flat_map(|&block| &body[block].insts).any(|&inst| is_guard(&body[inst]))
    }

    /// The last block that every iteration executes: the nearest common dominator of the latches and exiting blocks.
    pub fn find_last_mandatory_block(&self, body: &Body, loop_id: LoopId) -> Block {
        let header = self.loops[loop_id].header();
        let ends_iteration = |edge: &Edge| edge.target == header || !self.loops.contains(loop_id, edge.target);
        let last_blocks =
            self.loops[loop_id].blocks().iter().copied().filter(|&block| body[block].edges.iter().any(ends_iteration));
        last_blocks.reduce(|a, b| self.dominators.nearest_common_dominator(a, b)).unwrap_or(header)
    }
}

/// Whether `cfg` has a retreating edge.
pub(crate) fn has_cycle(cfg: &Cfg) -> bool {
    let is_header =
        |&block: &Block| cfg.predecessors(block).iter().any(|from| cfg.position(from.block) >= cfg.position(block));
    cfg.order.iter().any(is_header)
}
