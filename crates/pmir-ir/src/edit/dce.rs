//! Dead-code elimination by mark and sweep.
//!
//! Instructions with side effects are the roots. A live instruction makes its operands live, and a live block parameter
//! makes the corresponding argument of each incoming edge live. Everything else is deleted, including cycles of
//! parameters that only use each other. The cost is linear in the size of the body.

use crate::{Block, Body, Cfg, Op, Value};
use cranelift_entity::EntityRef;

use super::clear_unreachable_blocks;

/// Deletes the unreachable blocks, and the dead instructions and block parameters, of `body`.
pub fn eliminate_dead_code(body: &mut Body) {
    let cfg = Cfg::new(body);
    clear_unreachable_blocks(body, &cfg);
    eliminate_dead_instructions(body, &cfg, Vec::new());
}

/// Deletes dead instructions and block parameters. The values initially in `worklist` are additional roots.
pub fn eliminate_dead_instructions(body: &mut Body, cfg: &Cfg, mut worklist: Vec<Value>) {
    let mut params: Vec<(Block, u32)> = Vec::new();
    for &block in &cfg.order {
        worklist.extend(body[block].insts.iter().filter(|&&inst| !body[inst].op.is_removable()));
        if block != Body::ENTRY && !body[block].params.is_empty() {
            params.resize(body.nodes.len(), (Body::ENTRY, 0));
            for (param, index) in body[block].params.iter().zip(0..) {
                params[param.index()] = (block, index);
            }
        }
        // A landing pad must keep its exception parameter, even if that is unused.
        if let Some(edge) = body.unwind_edge(block) {
            worklist.push(body[edge.target].params[0]);
        }
    }
    let mut live = vec![false; body.nodes.len()];
    while let Some(value) = worklist.pop() {
        if std::mem::replace(&mut live[value.index()], true) {
            continue;
        }
        worklist.extend(body[value].args.iter().filter(|arg| !live[arg.index()]));
        if let (Op::Param, Some(&(block, index))) = (body[value].op, params.get(value.index())) {
            worklist.extend(
                cfg.predecessors(block).iter().map(|from| body[from.block].edges[from.edge].args[index as usize]),
            );
        }
    }
    for &block in &cfg.order {
        body[block].insts.retain(|inst| live[inst.index()]);
        if block != Body::ENTRY {
            retain_params(body, cfg, block, |param| live[param.index()]);
        }
    }
}

/// Removes each parameter of `block` for which `keep` is false, and its argument on every incoming edge.
pub fn retain_params(body: &mut Body, cfg: &Cfg, block: Block, keep: impl Fn(Value) -> bool) {
    if body[block].params.iter().all(|&param| keep(param)) {
        return;
    }
    let params = std::mem::take(&mut body[block].params);
    for from in cfg.predecessors(block) {
        let mut params = params.iter();
        body[from.block].edges[from.edge].args.retain(|_| params.next().is_some_and(|&param| keep(param)));
    }
    body[block].params = params.into_iter().filter(|&param| keep(param)).collect();
}
