//! Landing pads that call `begin_catch` on one path and continue unwinding on another, as a `finally` that returns does.
//!
//! The unwinder's search phase treats a landing pad that reaches `resume` as a cleanup, and does not run it unless a
//! caller has a handler. A landing pad that may stop the exception must be a handler itself. So in a body that has one,
//! each `resume` becomes a rethrow, which leaves every landing pad of the body catching everything:
//!
//! ```text
//! resume %e    =>    begin_catch %e : *void
//!                    rethrow unwind cleanup
//!                  cleanup(%rethrown: exn):
//!                    end_catch
//!                    resume %rethrown
//! ```
//!
//! Rewriting only some of them could leave another landing pad with paths of both kinds.

use pmir_ir::{Block, Body, Cfg, Handlers, Module, Op, Type, UnwindTarget, Value};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub(super) fn rewrite_conditional_catches(module: &mut Module) {
    let min_task_len = module.min_task_len();
    let mut bodies: Vec<_> = module.bodies.values_mut().flatten().collect();
    bodies.par_iter_mut().with_min_len(min_task_len).for_each(|body| {
        if has_conditional_catch(body) {
            for block in body.blocks.keys() {
                if ends_in_resume(body, block) {
                    replace_resume(body, block);
                }
            }
        }
    });
}

fn ends_in_resume(body: &Body, block: Block) -> bool {
    body[block].insts.last().is_some_and(|&last| body[last].op == Op::Resume)
}

/// Walks back from each `begin_catch` to the landing pads and `else` edges that its exception comes from, and returns
/// whether the exception can also continue unwinding from one of them.
fn has_conditional_catch(body: &Body) -> bool {
    if !body.blocks.keys().any(|block| ends_in_resume(body, block))
        || !body.nodes.values().any(|node| node.op == Op::BeginCatch)
    {
        return false;
    }
    let cfg = Cfg::new(body);
    let handlers = Handlers::with_cfg(body, &cfg);
    let mut worklist: Vec<(Block, Value)> = Vec::new();
    for &block in &cfg.order {
        let catches = body[block].insts.iter().filter(|&&inst| body[inst].op == Op::BeginCatch);
        worklist.extend(catches.map(|&inst| (block, body[inst].exception())));
    }
    let mut visited = FxHashSet::default();
    while let Some((block, exception)) = worklist.pop() {
        if !visited.insert((block, exception)) {
            continue;
        }
        let parameter_index = body[block].params.iter().position(|&parameter| parameter == exception);
        for predecessor in cfg.predecessors(block) {
            let (edges, terminator) = (&body[predecessor.block].edges, &body[body.last_inst(predecessor.block)]);
            let source = parameter_index.map_or(exception, |index| edges[predecessor.edge].args[index]);
            let next = if body[source].op == Op::Thrown {
                handlers.get_landing_pad_target(block)
            } else if terminator.op != Op::Catch || terminator.exception() != source {
                worklist.push((predecessor.block, source));
                continue;
            } else if predecessor.edge + 1 == edges.len() {
                handlers.get_else_target(predecessor.block)
            } else {
                UnwindTarget::Stop
            };
            if next != UnwindTarget::Stop {
                return true;
            }
        }
    }
    false
}

fn replace_resume(body: &mut Body, block: Block) {
    let resume = body[block].insts.pop().expect("the block ends in `resume`");
    let (exception, source_info) = (body[resume].exception(), body[resume].source_info());
    let cleanup = body.add_block(&[Type::EXN]);
    let (rethrown, unwind_edge) = (body[cleanup].params[0], body.create_unwind_edge(cleanup, &[]));
    body.append(block, Op::BeginCatch, Type::VOID_PTR, &[exception], source_info);
    body.terminate(block, Op::Rethrow, &[], [unwind_edge], source_info);
    body.append(cleanup, Op::EndCatch, Type::VOID, &[], source_info);
    body.terminate(cleanup, Op::Resume, &[rethrown], [], source_info);
}
