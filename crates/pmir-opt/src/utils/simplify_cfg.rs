//! Control-flow graph simplification.
//!
//! One run bypasses the blocks that contain only a `jump`, empties the unreachable blocks, removes the block parameters
//! that have a single value, and merges each block into a predecessor that is its only one and jumps to it:
//!
//! ```text
//! branch %c, ^a, ^b
//! ^a: jump ^join(%x)
//! ^b: jump ^join(%x)          =>      return %x
//! ^join(%y): return %y
//! ```
//!
//! No step changes which instructions execute, or their order. A parameter's single value dominates all predecessors of
//! its block, and so all of its uses. The cost is linear in the size of the body.

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_ir::edit::{UseReplacer, clear_unreachable_blocks, iter_uses, replace_terminator_with_jump, retain_params};
use pmir_ir::{Block, Body, Cfg, Edge, Op, Value};

use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;

/// The result of [`simplify_cfg`].
pub(crate) struct CfgSimplification {
    pub changed: Changed,
    /// Whether an edge was redirected or a value replaced.
    pub may_enable_folds: bool,
}

/// Simplifies the control-flow graph of `function`, and invalidates its analyses if that changes.
pub(crate) fn simplify_cfg(function: &mut FunctionContext) -> CfgSimplification {
    if function.body[Body::ENTRY].edges.is_empty()
        && function.body.blocks.values().skip(1).all(|data| data.insts.is_empty())
    {
        return CfgSimplification { changed: Changed::No, may_enable_folds: false };
    }
    let cfg = function.cfg();
    let has_redirected_edges = bypass_empty_blocks(function.body, &cfg);
    if has_redirected_edges {
        function.invalidate_analyses();
    }
    let changed = remove_unreachable_blocks(function);
    let cfg = function.cfg();
    let mut replacements = UseReplacer::default();
    remove_trivial_params(function.body, &cfg, &mut replacements);
    let has_merged_blocks = merge_blocks(function.body, &cfg, &mut replacements);
    if has_merged_blocks {
        function.invalidate_analyses();
    }
    let may_enable_folds = replacements.apply(function.body) || has_redirected_edges;
    CfgSimplification { changed: changed | Changed::from(may_enable_folds || has_merged_blocks), may_enable_folds }
}

/// Empties the unreachable blocks of `function`. Its cached analyses stay valid, as they ignore those blocks.
pub(crate) fn remove_unreachable_blocks(function: &mut FunctionContext) -> Changed {
    let cfg = function.cfg();
    let changed = function.body.blocks.iter().any(|(block, data)| !data.insts.is_empty() && !cfg.is_reachable(block));
    clear_unreachable_blocks(function.body, &cfg);
    Changed::from(changed)
}

/// Removes each block parameter that receives the same value along every edge, apart from itself.
fn remove_trivial_params(body: &mut Body, cfg: &Cfg, replacements: &mut UseReplacer) {
    // The parameter of a loop header may become trivial only after those of inner loops have been removed.
    for _ in 0..TUNING.cfg_max_param_iterations {
        let mut has_removed_param = false;
        for &block in &cfg.order[1..] {
            let mut trivial_params = Vec::new();
            for (index, &param) in body[block].params.iter().enumerate() {
                let incoming = cfg.predecessors(block).iter().map(|from| body[from.block].edges[from.edge].args[index]);
                let mut values =
                    incoming.map(|argument| replacements.resolve(argument)).filter(|&value| value != param);
                let Some(first) = values.next() else { continue };
                let is_same = |other: Value| {
                    other == first
                        || body.constant(first).is_some_and(|constant| body.constant(other) == Some(constant))
                };
                if body[first].op != Op::Thrown
                    && values.all(is_same)
                    && !is_result_on_critical_edge(body, cfg, block, first)
                {
                    replacements.replace_all_uses(param, first);
                    trivial_params.push(param);
                }
            }
            has_removed_param |= !trivial_params.is_empty();
            trivial_params.sort();
            retain_params(body, cfg, block, |param| trivial_params.binary_search(&param).is_err());
        }
        if !has_removed_param {
            break;
        }
    }
}

/// Whether `value` is the result of a call whose normal edge is one of several into `block`. It then exists only along
/// that edge, and does not dominate `block`.
fn is_result_on_critical_edge(body: &Body, cfg: &Cfg, block: Block, value: Value) -> bool {
    let predecessors = cfg.predecessors(block);
    predecessors.len() > 1 && predecessors.iter().any(|from| body.last_inst(from.block) == value)
}

/// Redirects edges past blocks that contain only a `jump`, and turns a branch whose edges are all equal into a `jump`.
/// Returns whether it has changed an edge.
fn bypass_empty_blocks(body: &mut Body, cfg: &Cfg) -> bool {
    let mut live_out_params = None;
    let mut changed = false;
    // In postorder, a chain of empty blocks is bypassed in one step.
    for &block in cfg.order.iter().rev() {
        for edge_index in 0..body[block].edges.len() {
            let successor = body[block].edges[edge_index].target;
            let is_empty = body[successor].insts.len() == 1 && body[body.last_inst(successor)].op == Op::Jump;
            if !is_empty
                || successor == block
                || body[successor].jump_edge().target == successor
                || body.ends_in_call(block)
            {
                continue;
            }
            let params = &body[successor].params;
            if !params.is_empty() {
                let live_out = live_out_params.get_or_insert_with(|| find_live_out_params(body, cfg));
                if params.iter().any(|&param| live_out.contains(param)) {
                    continue;
                }
            }
            let (arguments, next_edge) = (&body[block].edges[edge_index].args, body[successor].jump_edge());
            if next_edge.args.len() * arguments.len() > TUNING.cfg_max_substitution_cost {
                continue;
            }
            let substitute =
                |value: &Value| params.iter().position(|param| param == value).map_or(*value, |index| arguments[index]);
            body[block].edges[edge_index] =
                Edge { target: next_edge.target, args: next_edge.args.iter().map(substitute).collect() };
            changed = true;
        }
        if matches!(body[body.last_inst(block)].op, Op::Branch | Op::Switch)
            && let [first_edge, other_edges @ ..] = &body[block].edges[..]
            && other_edges.iter().all(|edge| edge == first_edge)
        {
            replace_terminator_with_jump(body, block, first_edge.clone());
            changed = true;
        }
    }
    changed
}

/// The block parameters that are used outside their own block.
fn find_live_out_params(body: &Body, cfg: &Cfg) -> EntitySet<Value> {
    let mut defining_blocks = SecondaryMap::<Value, Option<Block>>::with_capacity(body.nodes.len());
    let mut live_out = EntitySet::new();
    for &block in &cfg.order {
        for &param in &body[block].params {
            defining_blocks[param] = Some(block);
        }
        live_out
            .extend(iter_uses(body, block).filter(|&value| defining_blocks[value].is_some_and(|other| other != block)));
    }
    live_out
}

/// Merges each block into its only predecessor, if that ends in a `jump`. Returns whether it has merged any.
fn merge_blocks(body: &mut Body, cfg: &Cfg, replacements: &mut UseReplacer) -> bool {
    let mut changed = false;
    for &block in &cfg.order {
        while let [edge] = &body[block].edges[..]
            && body[body.last_inst(block)].op == Op::Jump
            && cfg.predecessors(edge.target).len() == 1
        {
            for (param, argument) in pmir_ir::edit::merge_successor(body, block) {
                replacements.replace_all_uses(param, argument);
            }
            changed = true;
        }
    }
    changed
}
