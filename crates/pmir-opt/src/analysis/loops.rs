//! Natural loops and their nesting forest.
//!
//! A back edge is an edge whose target, the loop's header, dominates its source. Headers are visited in postorder, so
//! inner loops are found first. From the back edges of a header, a backward traversal assigns each unassigned block to
//! the new loop. When it meets a block of an earlier loop, the outermost loop found so far around that block becomes a
//! child, and the traversal continues from its header.
//!
//! ```text
//! entry -> a -> b -> c -> exit     inner loop: header b, blocks [b]
//!          ^   ^_|   |             outer loop: header a, blocks [a, b, c], height 1
//!          |_________|
//! ```
//!
//! A cycle with several entries has no back edge, and so is not a loop: passes must not assume that code outside every
//! loop executes once. With union-find for the outermost loops, the cost is almost linear in the number of edges.

use std::ops::Index;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use pmir_ir::{Block, Cfg, Dominators};

use crate::tuning::TUNING;

/// A loop of one body. An inner loop compares less than the loops that contain it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LoopId(u32);
entity_impl!(LoopId, "loop");

/// A header, and the blocks that reach one of its back edges without passing through it.
pub(crate) struct Loop {
    header: Block,
    parent: Option<LoopId>,
    blocks: Vec<Block>,
    height: usize,
}

impl Loop {
    pub fn header(&self) -> Block {
        self.header
    }

    /// The blocks in reverse postorder, including those of inner loops. It is empty if the loop's height is at least
    /// `max_loop_height`, so that each block is listed a bounded number of times.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The number of levels of loops nested in this one: 0 for an innermost loop.
    pub fn height(&self) -> usize {
        self.height
    }
}

/// The loops of a body.
pub(crate) struct Loops {
    loops: PrimaryMap<LoopId, Loop>,
    innermost: SecondaryMap<Block, PackedOption<LoopId>>,
}

impl Loops {
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let mut loops = PrimaryMap::<LoopId, Loop>::new();
        let mut innermost = SecondaryMap::<Block, PackedOption<LoopId>>::new();
        // A union-find forest whose roots are the outermost loops found so far.
        let mut ancestors = PrimaryMap::<LoopId, LoopId>::new();
        for &header in cfg.order.iter().rev() {
            let predecessors = cfg.predecessors(header).iter().map(|from| from.block);
            let mut worklist: Vec<Block> = predecessors.filter(|&from| dominators.dominates(header, from)).collect();
            if worklist.is_empty() {
                continue;
            }
            let id = loops.push(Loop { header, parent: None, blocks: Vec::new(), height: 0 });
            ancestors.push(id);
            innermost[header] = id.into();
            while let Some(mut block) = worklist.pop() {
                if let Some(mut inner) = innermost[block].expand() {
                    while ancestors[inner] != inner {
                        ancestors[inner] = ancestors[ancestors[inner]];
                        inner = ancestors[inner];
                    }
                    if inner == id {
                        continue;
                    }
                    loops[inner].parent = Some(id);
                    ancestors[inner] = id;
                    block = loops[inner].header;
                    loops[id].height = loops[id].height.max(loops[inner].height + 1);
                } else {
                    innermost[block] = id.into();
                }
                worklist.extend(cfg.predecessors(block).iter().map(|from| from.block));
            }
        }
        for &block in &cfg.order {
            let mut enclosing = innermost[block].expand();
            while let Some(id) = enclosing
                && loops[id].height < TUNING.max_loop_height
            {
                loops[id].blocks.push(block);
                enclosing = loops[id].parent;
            }
        }
        Self { loops, innermost }
    }

    /// Every loop, each before those that contain it.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = LoopId> + use<> {
        self.loops.keys()
    }

    /// The innermost loop that contains `block`.
    pub fn innermost(&self, block: Block) -> Option<LoopId> {
        self.innermost[block].expand()
    }

    /// The loop whose header is `block`.
    pub fn find_by_header(&self, block: Block) -> Option<LoopId> {
        self.innermost(block).filter(|&id| self[id].header == block)
    }

    /// Whether `block` is in the loop `id` or in one of its inner loops.
    pub fn contains(&self, id: LoopId, block: Block) -> bool {
        let enclosing = std::iter::successors(self.innermost(block), |&inner| self[inner].parent);
        enclosing.take_while(|&inner| inner <= id).any(|inner| inner == id)
    }
}

impl Index<LoopId> for Loops {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id]
    }
}
