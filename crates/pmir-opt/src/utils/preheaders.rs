//! Inserts loop preheaders.
//!
//! A preheader is the only predecessor of a loop's header from outside the loop, and has no other successor, so code
//! placed in it runs exactly once each time the loop is entered. A new one forwards its parameters to the header:
//!
//! ```text
//! branch %c, ^loop(0), ^exit     =>     branch %c, ^preheader(0), ^exit
//!                                       ^preheader(%i): jump ^loop(%i)
//! ```
//!
//! The cost is linear in the number of edges into headers.

use pmir_ir::*;

use crate::context::{Changed, FunctionContext};

/// Gives a preheader to each loop that lists its blocks, and invalidates the analyses if it adds any.
pub(crate) fn insert_preheaders(function: &mut FunctionContext) -> Changed {
    let Some(flow) = function.control_flow_if_cyclic() else { return Changed::No };
    let body = &mut *function.body;
    let mut changed = Changed::No;
    for loop_id in flow.loops.ids() {
        if flow.loops[loop_id].blocks().is_empty() || flow.get_preheader(body, loop_id).is_some() {
            continue;
        }
        let header = flow.loops[loop_id].header();
        let param_types: Vec<_> = body[header].params.iter().map(|&param| body[param].ty).collect();
        let preheader = body.add_block(&param_types);
        let edge = Edge::new(header, &body[preheader].params);
        body.terminate(preheader, Op::Jump, &[], [edge], SourceInfo::NONE);
        for from in flow.entry_edges(header) {
            body[from.block].edges[from.edge].target = preheader;
        }
        changed = Changed::Yes;
    }
    if changed == Changed::Yes {
        function.invalidate_analyses();
    }
    changed
}
