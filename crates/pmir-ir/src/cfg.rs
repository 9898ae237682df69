//! The control-flow graph: the reverse postorder of the reachable blocks, and the predecessors of each.
//!
//! One iterative depth-first search finds the order and counts the incoming edges; the predecessor lists are then laid
//! out in one array. The cost is linear in the number of edges.

use cranelift_entity::EntityRef;

use crate::{Block, Body};

const UNREACHABLE: u32 = u32::MAX;

/// An incoming edge of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predecessor {
    /// The source block of the edge.
    pub block: Block,
    /// The index of the edge in the source block's [`edges`](crate::BlockData::edges).
    pub edge: usize,
}

/// A snapshot of the control flow of a body. Later changes to the edges do not update it.
pub struct Cfg {
    /// The reachable blocks in reverse postorder, in which each block follows its dominators.
    pub order: Vec<Block>,
    /// The index in `order` of each block, or `UNREACHABLE`.
    positions: Vec<u32>,
    /// The predecessors of block `i` are `predecessors[predecessor_starts[i]..predecessor_starts[i + 1]]`.
    predecessor_starts: Vec<u32>,
    predecessors: Vec<Predecessor>,
}

impl Cfg {
    /// Computes the graph of the blocks that are reachable from the entry of `body`.
    pub fn new(body: &Body) -> Self {
        let block_count = body.blocks.len();
        let mut positions = vec![UNREACHABLE; block_count];
        let mut predecessor_starts = vec![0u32; block_count + 1];
        let mut order = Vec::with_capacity(block_count);
        // Edges are visited in reverse, so that the target of a block's first edge follows it in reverse postorder.
        let mut stack = vec![(Body::ENTRY, body[Body::ENTRY].edges.iter())];
        positions[0] = 0;
        while let Some((block, edges)) = stack.last_mut() {
            let Some(edge) = edges.next_back() else {
                order.push(*block);
                stack.pop();
                continue;
            };
            predecessor_starts[edge.target.index()] += 1;
            if std::mem::replace(&mut positions[edge.target.index()], 0) == UNREACHABLE {
                stack.push((edge.target, body[edge.target].edges.iter()));
            }
        }
        order.reverse();
        for index in 1..=block_count {
            predecessor_starts[index] += predecessor_starts[index - 1];
        }
        let mut predecessors =
            vec![Predecessor { block: Body::ENTRY, edge: 0 }; predecessor_starts[block_count] as usize];
        for (position, &block) in order.iter().enumerate().rev() {
            positions[block.index()] = position as u32;
            for (edge, successor) in body[block].edges.iter().enumerate().rev() {
                predecessor_starts[successor.target.index()] -= 1;
                predecessors[predecessor_starts[successor.target.index()] as usize] = Predecessor { block, edge };
            }
        }
        Self { order, positions, predecessor_starts, predecessors }
    }

    /// The edges from reachable blocks to `block`, in reverse postorder of their sources.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Predecessor] {
        &self.predecessors
            [self.predecessor_starts[block.index()] as usize..self.predecessor_starts[block.index() + 1] as usize]
    }

    /// Whether `block` is reachable from the entry. A block that was added after the snapshot is not.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.positions.get(block.index()).is_some_and(|&position| position != UNREACHABLE)
    }

    /// The index of a reachable block in [`Cfg::order`].
    #[inline]
    pub fn position(&self, block: Block) -> usize {
        self.positions[block.index()] as usize
    }
}
