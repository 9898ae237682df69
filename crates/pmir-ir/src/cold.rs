//! Decides which blocks are cold, that is, expected to execute rarely.
//!
//! A block is cold by itself if it is a landing pad, has a `cold` marker, calls a `cold` or `noreturn` function, or
//! leaves the function abnormally. [`find_cold_blocks`] propagates that forwards, in one pass in reverse postorder: a
//! block is also cold if all its predecessors are, ignoring back edges.
//!
//! ```text
//! ^check: branch %failed, ^report, ^next
//! ^report: cold; jump ^retry      // cold by itself
//! ^retry: jump ^next              // cold, as its only predecessor is
//! ^next: ...                      // hot, as ^check is
//! ```
//!
//! The result guides only heuristics and block placement, so no answer is unsound. The cost is linear in the body.

use cranelift_entity::EntitySet;

use crate::{Block, Body, Cfg, Decls, Op, Type};

/// Whether the contents of `block` show that it is cold, regardless of its predecessors.
pub fn is_cold_block(decls: &Decls, body: &Body, block: Block) -> bool {
    let is_landing_pad = body[block].params.first().is_some_and(|&param| body[param].ty == Type::EXN);
    is_landing_pad || body[block].insts.iter().any(|&inst| is_cold_operation(decls, body[inst].op))
}

/// Returns the blocks for which [`is_cold_block`] holds, and those that are reached only through them. The entry block
/// executes in every call, so it is never in the result.
pub fn find_cold_blocks(decls: &Decls, body: &Body, cfg: &Cfg) -> EntitySet<Block> {
    let mut cold_blocks = EntitySet::new();
    for &block in &cfg.order[1..] {
        let mut forward_predecessors =
            cfg.predecessors(block).iter().filter(|from| cfg.position(from.block) < cfg.position(block));
        if forward_predecessors.all(|from| cold_blocks.contains(from.block)) || is_cold_block(decls, body, block) {
            cold_blocks.insert(block);
        }
    }
    cold_blocks
}

/// An operation that is not listed counts as hot, which is the conservative answer.
fn is_cold_operation(decls: &Decls, op: Op) -> bool {
    match op {
        Op::Call(callee) => decls[callee].attributes.cold || decls[callee].attributes.noreturn,
        _ => matches!(op, Op::Cold | Op::Trap | Op::Unreachable | Op::Resume | Op::Terminate),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Edge, SourceInfo, Span};

    #[test]
    fn coldness_propagates_until_a_join_with_a_hot_predecessor() {
        let mut body = Body::new(&[Type::BOOL], Span::NONE);
        let condition = body.params()[0];
        let [marked, successor, join] = [(); 3].map(|()| body.add_block(&[]));
        let edges = [Edge::new(marked, &[]), Edge::new(join, &[])];
        body.terminate(Body::ENTRY, Op::Branch, &[condition], edges, SourceInfo::NONE);
        let marker = body.add_node(Op::Cold, Type::VOID, &[], SourceInfo::NONE);
        body[marked].insts.push(marker);
        body.terminate(marked, Op::Jump, &[], [Edge::new(successor, &[])], SourceInfo::NONE);
        body.terminate(successor, Op::Jump, &[], [Edge::new(join, &[])], SourceInfo::NONE);
        body.terminate(join, Op::Return, &[], [], SourceInfo::NONE);

        let decls = Decls::default();
        assert!(!is_cold_block(&decls, &body, successor));
        assert_eq!(find_cold_blocks(&decls, &body, &Cfg::new(&body)).iter().collect::<Vec<_>>(), [marked, successor]);
    }
}
