//! Iterated dominance frontiers, in time proportional to the edges that enter them.
//!
//! The frontiers of all blocks together can be quadratic in size, as in a deep loop nest or a chain of conditionals
//! whose arms fall through, so they are never materialised. A join is in the frontier of a block exactly if it is no
//! deeper in the dominator tree than the block, and one of its edges leaves the block's subtree. A subtree is a range
//! of the preorder, so with the edges sorted by the preorder of their sources, a query is a range-minimum search in a
//! segment tree.

use std::ops::Range;

use crate::{Block, Cfg, Dominators};

/// The key of an edge that no query matches.
const DISABLED: usize = usize::MAX;

/// An edge into a block with several predecessors.
struct JoinEdge {
    source_preorder: usize,
    join: Block,
    /// The depth of the shallowest dominator of the source whose subtree this is the first edge to leave for `join`.
    /// A query therefore matches one edge of a join, however many the subtree has.
    min_depth: usize,
}

/// Answers frontier queries for one variable after another.
pub(super) struct Frontiers<'a> {
    dominators: &'a Dominators,
    /// Sorted by `source_preorder`.
    edges: Vec<JoinEdge>,
    /// The segment tree. Leaf `edges.len() + i` is the `min_depth` of edge `i`, or `DISABLED`.
    min_depths: Vec<usize>,
    /// The edges that have never been enabled, with the deepest join last.
    pending: Vec<usize>,
    /// The edges that have been returned for the current variable.
    visited: Vec<usize>,
}

impl<'a> Frontiers<'a> {
    pub fn new(cfg: &Cfg, dominators: &'a Dominators) -> Self {
        let (mut edges, mut sources) = (Vec::new(), Vec::new());
        for &join in cfg.order.iter().filter(|&&block| cfg.predecessors(block).len() > 1) {
            sources.clear();
            sources.extend(cfg.predecessors(join).iter().map(|from| from.block));
            sources.sort_unstable_by_key(|&source| dominators.get_preorder_range(source).start);
            for (index, &source) in sources.iter().enumerate() {
                let min_depth = match index {
                    0 => dominators.depth(join),
                    _ => dominators.depth(dominators.nearest_common_dominator(sources[index - 1], source)) + 1,
                };
                if min_depth <= dominators.depth(source) {
                    let source_preorder = dominators.get_preorder_range(source).start;
                    edges.push(JoinEdge { source_preorder, join, min_depth });
                }
            }
        }
        edges.sort_by_key(|edge| edge.source_preorder);
        let mut pending: Vec<_> = (0..edges.len()).collect();
        pending.sort_by_key(|&index| dominators.depth(edges[index].join));
        Self { dominators, min_depths: vec![DISABLED; 2 * edges.len()], edges, pending, visited: Vec::new() }
    }

    /// Starts a variable whose queries return only joins deeper than `scope_depth`, which must not exceed that of the
    /// previous variable.
    pub fn start_variable(&mut self, scope_depth: usize) {
        while let Some(index) =
            self.pending.pop_if(|index| self.dominators.depth(self.edges[*index].join) > scope_depth)
        {
            self.visited.push(index);
        }
        while let Some(index) = self.visited.pop() {
            self.set_key(index, self.edges[index].min_depth);
        }
    }

    /// A join in the frontier of `block`, or `None` once each has been returned for the current variable. A join may
    /// be returned again for another block, but at most once for each of its edges.
    pub fn take_join(&mut self, block: Block) -> Option<Block> {
        let Range { start, end } = self.dominators.get_preorder_range(block);
        let [start, end] = [start, end].map(|bound| self.edges.partition_point(|edge| edge.source_preorder < bound));
        let index = self.find_edge(start..end, self.dominators.depth(block))?;
        self.set_key(index, DISABLED);
        self.visited.push(index);
        Some(self.edges[index].join)
    }

    /// An edge in `range` whose key is at most `depth`.
    fn find_edge(&self, range: Range<usize>, depth: usize) -> Option<usize> {
        let leaf_start = self.edges.len();
        let has_match = |node: usize| self.min_depths[node] <= depth;
        let (mut start, mut end) = (leaf_start + range.start, leaf_start + range.end);
        let mut node = loop {
            if start >= end {
                return None;
            }
            if start % 2 == 1 && has_match(start) {
                break start;
            }
            if end % 2 == 1 && has_match(end - 1) {
                break end - 1;
            }
            (start, end) = (start.div_ceil(2), end / 2);
        };
        while node < leaf_start {
            node = if has_match(2 * node) { 2 * node } else { 2 * node + 1 };
        }
        Some(node - leaf_start)
    }

    fn set_key(&mut self, index: usize, key: usize) {
        let mut node = self.edges.len() + index;
        self.min_depths[node] = key;
        while node > 1 {
            node /= 2;
            self.min_depths[node] = self.min_depths[2 * node].min(self.min_depths[2 * node + 1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::{Body, Edge, Span};

    use super::*;

    #[test]
    fn queries_match_the_definition_on_random_graphs() {
        let mut state = 1u64;
        let mut generate_below = |bound: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        for _ in 0..1000 {
            let mut body = Body::new(&[], Span::NONE);
            let blocks: Vec<_> = (0..1 + generate_below(20)).map(|_| body.add_block(&[])).collect();
            for data in body.blocks.values_mut() {
                let edge_count = 1 + generate_below(3);
                data.edges = (0..edge_count).map(|_| Edge::new(blocks[generate_below(blocks.len())], &[])).collect();
            }
            let cfg = Cfg::new(&body);
            let dominators = Dominators::new(&body, &cfg);
            let mut frontiers = Frontiers::new(&cfg, &dominators);
            for scope_depth in (0..4).rev() {
                for &block in &cfg.order {
                    let is_in_frontier = |&join: &Block| {
                        cfg.predecessors(join).iter().any(|from| dominators.dominates(block, from.block))
                            && (block == join || !dominators.dominates(block, join))
                            && dominators.depth(join) > scope_depth
                    };
                    let expected: BTreeSet<_> = cfg.order.iter().copied().filter(is_in_frontier).collect();
                    frontiers.start_variable(scope_depth);
                    let mut actual: Vec<_> = std::iter::from_fn(|| frontiers.take_join(block)).collect();
                    actual.sort();
                    assert_eq!(actual, Vec::from_iter(expected), "{block} {body:?}");
                }
            }
        }
    }
}
