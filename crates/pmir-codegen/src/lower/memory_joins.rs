//! Chooses the blocks whose arguments are passed in a stack slot, to keep Cranelift's time linear.
//!
//! The register allocator coalesces each block parameter with its arguments, and on x86-64 each arithmetic result with
//! an operand. Coalescing is quadratic in the size of the resulting web of values. A union-find structure approximates
//! the webs, and a block is a memory join if its parameters would make one too large. Its stores and loads separate
//! the parameters from the arguments.

use cranelift_entity::{EntityRef, EntitySet};
use pmir_ir::{Block, Body, Cfg, Op, Value};

/// The maximum number of block parameters in one web.
const MAX_WEB_SIZE: usize = 1024;
/// The maximum number of arguments that one parameter is coalesced with.
const MAX_PREDECESSORS: usize = 512;
/// Cranelift's removal of constant parameters is quadratic in those of one block, and a block may have only 65,536.
const MAX_PARAMETERS: usize = 256;

/// Returns the blocks of `body` whose arguments must be passed in a stack slot.
pub fn find_memory_joins(body: &Body, cfg: &Cfg) -> EntitySet<Block> {
    let blocks = cfg.order[1..].iter().copied().filter(|&block| !body[block].params.is_empty());
    let parameter_count: usize = blocks.clone().map(|block| body[block].params.len()).sum();
    let mut webs = (parameter_count > MAX_WEB_SIZE).then(|| Webs::new(body, cfg));
    let mut memory_joins = EntitySet::new();
    for block in blocks {
        if body[block].params.len() > MAX_PARAMETERS
            || cfg.predecessors(block).len() > MAX_PREDECESSORS
            || webs.as_mut().is_some_and(|webs| !webs.try_add_block(body, cfg, block))
        {
            memory_joins.insert(block);
        }
    }
    memory_joins
}

/// Disjoint sets of values, by value index.
struct Webs {
    parents: Vec<usize>,
    /// For each root, the parameters that have been added to its web.
    sizes: Vec<usize>,
}

impl Webs {
    /// Creates the webs that arithmetic instructions form, without any block parameter.
    fn new(body: &Body, cfg: &Cfg) -> Self {
        let mut webs = Self { parents: (0..body.nodes.len()).collect(), sizes: vec![0; body.nodes.len()] };
        for &inst in cfg.order.iter().flat_map(|&block| &body[block].insts) {
            if let Op::Binary(_) | Op::Unary(_) | Op::Select | Op::Convert | Op::Bitcast = body[inst].op {
                let roots = webs.find_roots(body, body[inst].args.iter().copied().chain([inst]));
                webs.merge_roots(&roots);
            }
        }
        webs
    }

    /// Merges each parameter of `block` with its arguments. Returns `false` at the first that exceeds `MAX_WEB_SIZE`.
    fn try_add_block(&mut self, body: &Body, cfg: &Cfg, block: Block) -> bool {
        for (index, &param) in body[block].params.iter().enumerate() {
            let arguments = cfg.predecessors(block).iter().map(|from| body[from.block].edges[from.edge].args[index]);
            let roots = self.find_roots(body, arguments.chain([param]));
            if roots.iter().map(|&root| self.sizes[root]).sum::<usize>() >= MAX_WEB_SIZE {
                return false;
            }
            self.merge_roots(&roots);
            self.sizes[roots[0]] += 1;
        }
        true
    }

    /// Returns the distinct roots of `values`. Constants and thrown exceptions are in no web, as each use is a new
    /// value.
    fn find_roots(&mut self, body: &Body, values: impl Iterator<Item = Value>) -> Vec<usize> {
        let values = values.filter(|&value| !matches!(body[value].op, Op::Const(_) | Op::Thrown));
        let mut roots: Vec<_> = values.map(|value| self.find_root(value.index())).collect();
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    fn find_root(&mut self, mut index: usize) -> usize {
        while self.parents[index] != index {
            self.parents[index] = self.parents[self.parents[index]];
            index = self.parents[index];
        }
        index
    }

    /// Makes the first of `roots` the root of all.
    fn merge_roots(&mut self, roots: &[usize]) {
        for &root in &roots[1..] {
            self.parents[root] = roots[0];
            self.sizes[roots[0]] += self.sizes[root];
        }
    }
}

#[cfg(test)]
mod tests {
    use pmir_ir::{Edge, SourceInfo, Span, Type};

    use super::*;

    /// Counts the memory joins in a chain of blocks, each of which receives its predecessor's parameter or the
    /// function's.
    fn count_memory_joins(block_count: usize, passes_function_parameter: bool) -> usize {
        let mut body = Body::new(&[Type::I64], Span::NONE);
        let mut previous = Body::ENTRY;
        for _ in 0..block_count {
            let block = body.add_block(&[Type::I64]);
            let argument = body[if passes_function_parameter { Body::ENTRY } else { previous }].params[0];
            body.terminate(previous, Op::Jump, &[], [Edge::new(block, &[argument])], SourceInfo::NONE);
            previous = block;
        }
        find_memory_joins(&body, &Cfg::new(&body)).iter().count()
    }

    #[test]
    fn no_web_exceeds_the_maximum_size() {
        assert_eq!(count_memory_joins(MAX_WEB_SIZE, false), 0);
        assert_eq!(count_memory_joins(3 * MAX_WEB_SIZE + 10, false), 3);
        assert_eq!(count_memory_joins(MAX_WEB_SIZE + 10, true), 10);
    }
}
