//! Reductions that remove blocks and edges. The printer omits the blocks that become unreachable.

use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::Selection;
use crate::editor::{BodyEditor, for_each_body};

/// Replaces a function's body by a single `return`.
pub(crate) fn stub_bodies(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        if (editor.body.blocks.len() > 1 || editor.body[Body::ENTRY].insts.len() > 1) && selection.select_next() {
            editor.set_return(Body::ENTRY);
            let insts = &mut editor.body[Body::ENTRY].insts;
            insts.drain(..insts.len() - 1);
        }
    });
}

/// Replaces a terminator by a jump along one of its edges. `pick` maps the number of edges to that edge's index.
pub(crate) fn fold_branches(module: &mut Module, selection: &mut Selection, pick: fn(usize) -> usize) {
    for_each_body(module, |editor| {
        for block in editor.blocks.clone() {
            let edges = &editor.body[block].edges;
            let is_throw = editor.body.unwind_edge(block).is_some() && !editor.body.ends_in_call(block);
            if is_throw && selection.select_next() {
                editor.body[block].edges.clear();
            } else if edges.len() > 1
                && (pick(edges.len()) == 0 || editor.body.unwind_edge(block).is_none())
                && selection.select_next()
            {
                editor.set_terminator(block, Op::Jump, &[], Some(edges[pick(edges.len())].clone()));
            }
        }
    });
}

/// Replaces a terminator by a `return` of zero.
pub(crate) fn return_early(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        for block in editor.blocks.clone() {
            if editor.body[editor.body.last_inst(block)].op != Op::Return && selection.select_next() {
                editor.set_return(block);
            }
        }
    });
}

/// Removes a case of a `switch` or a handler of a `catch`.
pub(crate) fn drop_cases(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        for &block in &editor.blocks {
            let last = editor.body.last_inst(block);
            if matches!(editor.body[last].op, Op::Switch | Op::Catch) {
                let dropped: Vec<bool> = (1..editor.body[last].args.len()).map(|_| selection.select_next()).collect();
                let (mut cases, mut edges) = ([&false].into_iter().chain(&dropped), dropped.iter());
                editor.body[last].args.retain(|_| cases.next() != Some(&true));
                editor.body[block].edges.retain(|_| edges.next() != Some(&true));
            }
        }
    });
}

/// Replaces a terminator by a `return` of the last scalar value that its block defines.
pub(crate) fn return_last_value(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        let result = editor.decls.call_result(editor.decls.signature(editor.function));
        if result.scalar().is_none() {
            return;
        }
        for block in editor.blocks.clone() {
            let BlockData { params, insts, .. } = &editor.body[block];
            let last = params.iter().chain(insts).copied().rfind(|&value| editor.body[value].ty.scalar().is_some());
            if let Some(last) = last
                && selection.select_next()
            {
                let converted = editor.body.add_node(Op::Convert, result, &[last], SourceInfo::NONE);
                editor.set_terminator(block, Op::Return, &[converted], None);
                edit::insert_before_last(editor.body, block, converted);
            }
        }
    });
}

/// Replaces an unwinding instruction by a jump to its landing pad, if that has no other predecessor.
pub(crate) fn jump_to_landing_pads(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        let cfg = Cfg::new(editor.body);
        for &block in &cfg.order {
            if let Some(mut edge) = editor.body.unwind_edge(block).cloned()
                && cfg.predecessors(edge.target).len() == 1
                && selection.select_next()
            {
                edge.args.remove(0);
                let exception = editor.body[edge.target].params.remove(0);
                let undefined = editor.add_small_constant(Type::EXN, 0);
                editor.replace_instruction(exception, undefined);
                editor.body[block].insts.pop();
                editor.body.terminate(block, Op::Jump, &[], [edge], SourceInfo::NONE);
            }
        }
    });
}

/// Makes a loop whose header is also its exit execute exactly one iteration, along one of the header's edges.
pub(crate) fn remove_back_edges(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        let cfg = Cfg::new(editor.body);
        let dominators = Dominators::new(editor.body, &cfg);
        for &header in &cfg.order {
            let find_latch = |header_edge: &Edge| {
                let sources =
                    cfg.predecessors(header).iter().filter(|_| !dominators.dominates(header_edge.target, header));
                sources.copied().find(|from| dominators.dominates(header_edge.target, from.block))
            };
            let header_edges = editor.body[header].edges.clone();
            let exit = header_edges.iter().rfind(|header_edge| find_latch(header_edge).is_none());
            for (header_edge, latch) in
                header_edges.iter().filter_map(|header_edge| Some((header_edge, find_latch(header_edge)?)))
            {
                if let Some(exit) = exit
                    && selection.select_next()
                {
                    let exit_blocks =
                        cfg.order.iter().copied().filter(|&block| dominators.dominates(exit.target, block));
                    redirect_back_edge(editor, header, latch, exit.clone(), exit_blocks);
                    editor.set_terminator(header, Op::Jump, &[], Some(header_edge.clone()));
                }
            }
        }
    });
}

/// Replaces the back edge `latch` by `exit`. In `exit_blocks`, the parameters of `header` are replaced by the back
/// edge's arguments.
fn redirect_back_edge(
    editor: &mut BodyEditor,
    header: Block,
    latch: Predecessor,
    mut exit: Edge,
    exit_blocks: impl Iterator<Item = Block>,
) {
    let Some(back_edge) = editor.body[latch.block].edges.get(latch.edge) else { return };
    let arguments: FxHashMap<Value, Value> =
        editor.body[header].params.iter().copied().zip(back_edge.args.clone()).collect();
    let update = |value: &mut Value| *value = arguments.get(value).copied().unwrap_or(*value);
    for block in exit_blocks {
        editor.body[block].edges.iter_mut().flat_map(|edge| &mut edge.args).for_each(update);
        for inst in editor.body[block].insts.clone() {
            editor.body[inst].args.iter_mut().for_each(update);
        }
    }
    exit.args.iter_mut().for_each(update);
    editor.body[latch.block].edges[latch.edge] = exit;
}

/// Replaces a block parameter by the argument of the block's first incoming edge.
pub(crate) fn drop_block_parameters(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        let cfg = Cfg::new(editor.body);
        for &block in &cfg.order[1..] {
            for index in (0..editor.body[block].params.len()).rev() {
                if editor.body[editor.body[block].params[index]].ty != Type::EXN && selection.select_next() {
                    let take_argument =
                        |from: &Predecessor| editor.body[from.block].edges[from.edge].args.remove(index);
                    let arguments: Vec<Value> = cfg.predecessors(block).iter().map(take_argument).collect();
                    let param = editor.body[block].params.remove(index);
                    editor.replace_instruction(param, arguments[0]);
                }
            }
        }
    });
}

/// Merges a block into its only predecessor, if that ends in a `jump`.
pub(crate) fn merge_blocks(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        let cfg = Cfg::new(editor.body);
        let is_jump = |block: Block| editor.body[editor.body.last_inst(block)].op == Op::Jump;
        let is_mergeable =
            |&block: &Block| is_jump(block) && cfg.predecessors(editor.body[block].jump_edge().target).len() == 1;
        let chosen: Vec<Block> =
            cfg.order.iter().copied().filter(is_mergeable).filter(|_| selection.select_next()).collect();
        for block in chosen.into_iter().rev() {
            editor.merge_successor(block);
        }
    });
}
