//! The dominator tree.
//!
//! As in the iterative algorithm of Cooper, Harvey and Kennedy, blocks are visited in reverse postorder, and a block's
//! immediate dominator is the nearest common ancestor of its predecessors. A reducible graph needs one iteration; an
//! irreducible one is iterated to a fixed point. Skew-binary jump pointers make an ancestor query logarithmic, and
//! preorder intervals make a dominance query constant-time.

use cranelift_entity::EntityRef;

use crate::{Block, Body, Cfg};

#[derive(Clone, Copy, Default)]
struct TreeNode {
    parent: u32,
    /// The jump pointer: an ancestor, chosen so that any ancestor is reachable in a logarithmic number of steps.
    skip: u32,
    depth: u32,
}

/// The dominator tree of the reachable blocks of a body.
pub struct Dominators {
    /// The reachable blocks in preorder of the tree, so that the blocks that each dominates immediately follow it.
    pub preorder: Vec<Block>,
    tree: Vec<TreeNode>,
    /// For each block, the interval of `preorder` that its subtree occupies.
    ranges: Vec<(u32, u32)>,
}

impl Dominators {
    /// Computes the dominator tree of `body`, whose control-flow graph is `cfg`.
    pub fn new(body: &Body, cfg: &Cfg) -> Self {
        let mut dominators =
            Self { preorder: Vec::new(), tree: vec![TreeNode::default(); body.blocks.len()], ranges: Vec::new() };
        let mut previous: Option<Self> = None;
        loop {
            // The source of a retreating edge is not in the tree yet. It is represented by its nearest dominator in the
            // previous iteration's tree that is.
            for (position, &block) in cfg.order.iter().enumerate().skip(1) {
                let sources = cfg.predecessors(block).iter().filter_map(|from| {
                    if cfg.position(from.block) < position {
                        return Some(from.block);
                    }
                    let previous = previous.as_ref().filter(|previous| !previous.dominates(block, from.block))?;
                    previous.ancestors(from.block).find(|&ancestor| cfg.position(ancestor) < position)
                });
                let parent = sources
                    .reduce(|a, b| dominators.nearest_common_dominator(a, b))
                    .expect("a reachable block has a forward edge");
                dominators.attach_to_parent(block, parent);
            }
            dominators.assign_preorder_ranges(cfg);
            let has_converged = cfg.order.iter().all(|&block| {
                let Some(parent) = dominators.immediate_dominator(block) else { return true };
                cfg.predecessors(block).iter().all(|from| dominators.dominates(parent, from.block))
            });
            if has_converged {
                return dominators;
            }
            previous =
                Some(Self { preorder: Vec::new(), tree: dominators.tree.clone(), ranges: dominators.ranges.clone() });
        }
    }

    fn attach_to_parent(&mut self, block: Block, parent: Block) {
        let parent_node = self.tree[parent.index()];
        let skip_node = self.tree[parent_node.skip as usize];
        let has_equal_jumps =
            parent_node.depth - skip_node.depth == skip_node.depth - self.tree[skip_node.skip as usize].depth;
        let skip = if has_equal_jumps { skip_node.skip } else { parent.as_u32() };
        self.tree[block.index()] = TreeNode { parent: parent.as_u32(), skip, depth: parent_node.depth + 1 };
    }

    fn assign_preorder_ranges(&mut self, cfg: &Cfg) {
        let mut sizes = vec![1u32; self.tree.len()];
        for &block in cfg.order[1..].iter().rev() {
            sizes[self.tree[block.index()].parent as usize] += sizes[block.index()];
        }
        self.ranges = vec![(u32::MAX, 0); self.tree.len()];
        self.preorder = cfg.order.clone();
        self.ranges[0] = (0, 1);
        for &block in &cfg.order[1..] {
            let next = &mut self.ranges[self.tree[block.index()].parent as usize].1;
            let start = std::mem::replace(next, *next + sizes[block.index()]);
            self.ranges[block.index()] = (start, start + 1);
            self.preorder[start as usize] = block;
        }
    }

    /// The immediate dominator of `block`, or `None` for the entry block.
    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        (block != Body::ENTRY).then(|| Block::from_u32(self.tree[block.index()].parent))
    }

    /// `block` and its dominators, nearest first.
    pub fn ancestors(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(Some(block), |&block| self.immediate_dominator(block))
    }

    /// The depth of `block` in the tree, which is the number of its strict dominators.
    pub fn depth(&self, block: Block) -> usize {
        self.tree[block.index()].depth as usize
    }

    /// Whether every path from the entry to the reachable block `b` contains `a`. A block dominates itself.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let (start, end) = self.ranges[a.index()];
        (start..end).contains(&self.ranges[b.index()].0)
    }

    /// The indices in [`Dominators::preorder`] of the blocks that `block` dominates.
    pub fn get_preorder_range(&self, block: Block) -> std::ops::Range<usize> {
        let (start, end) = self.ranges[block.index()];
        start as usize..end as usize
    }

    /// The deepest block that dominates both `a` and `b`.
    pub fn nearest_common_dominator(&self, a: Block, b: Block) -> Block {
        let (mut a, mut b) = (a.index(), b.index());
        while a != b {
            if self.tree[a].depth < self.tree[b].depth {
                (a, b) = (b, a);
            }
            let (deeper, other) = (self.tree[a], self.tree[b]);
            if deeper.depth > other.depth {
                a = if self.tree[deeper.skip as usize].depth >= other.depth { deeper.skip } else { deeper.parent }
                    as usize;
            } else if deeper.skip != other.skip {
                (a, b) = (deeper.skip as usize, other.skip as usize);
            } else {
                (a, b) = (deeper.parent as usize, other.parent as usize);
            }
        }
        Block::new(a)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Edge, Span};

    fn is_reachable_without(body: &Body, target: Block, excluded: Block) -> bool {
        let (mut seen, mut stack) = (vec![excluded], vec![Body::ENTRY]);
        while let Some(block) = stack.pop() {
            if !seen.contains(&block) {
                seen.push(block);
                stack.extend(body[block].edges.iter().map(|edge| edge.target));
            }
        }
        seen[1..].contains(&target)
    }

    #[test]
    fn dominance_matches_its_definition_on_random_graphs() {
        let mut state = 1u64;
        let mut generate_below = |bound: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        for _ in 0..3000 {
            let mut body = Body::new(&[], Span::NONE);
            let blocks: Vec<_> = (0..1 + generate_below(14)).map(|_| body.add_block(&[])).collect();
            for data in body.blocks.values_mut() {
                data.edges =
                    (0..1 + generate_below(2)).map(|_| Edge::new(blocks[generate_below(blocks.len())], &[])).collect();
            }
            let cfg = Cfg::new(&body);
            let dominators = Dominators::new(&body, &cfg);
            for &a in &cfg.order {
                for &b in &cfg.order {
                    assert_eq!(dominators.dominates(a, b), !is_reachable_without(&body, b, a), "{a} {b} {body:?}");
                }
            }
        }
    }
}
