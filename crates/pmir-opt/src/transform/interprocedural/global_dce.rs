//! `prune`: global dead-code elimination.
//!
//! The pass deletes the body of every function that [`Reachability`](crate::analysis::Reachability) does not find
//! live. The declarations stay, so handles remain valid. A vtable that nothing refers to keeps no method alive.
//!
//! ```text
//! #[internal] fn @unused() { call @helper(); return }         fn @main() -> i32 { return 0 }
//! #[internal] fn @helper() { return }                    =>
//! fn @main() -> i32 { return 0 }
//! ```
//!
//! This is sound because the analysis includes every reference that code generation emits or that a later pass can
//! introduce. The cost is linear in the size of the module.

use rayon::prelude::*;

use crate::context::{Changed, ModulePassContext};

/// Freeing a body is cheap, so only this many justify a task of their own.
const BODIES_PER_TASK: usize = 64;

pub(crate) fn run(pass_context: &mut ModulePassContext) -> Changed {
    let mut dead_functions = pass_context.collect_definitions();
    dead_functions.retain(|&function| !pass_context.reachability().live.contains(function));
    let module = &mut *pass_context.module;
    module.deleted_functions.extend(dead_functions.iter().copied());
    let dead_bodies: Vec<_> = dead_functions.iter().map(|&function| module.bodies[function].take()).collect();
    dead_bodies.into_par_iter().with_min_len(BODIES_PER_TASK).for_each(drop);
    pass_context.report_changed_functions(dead_functions)
}
