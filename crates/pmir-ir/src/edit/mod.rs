//! The editing operations on a function body, which the builder, the optimiser and the reducer share.
//!
//! | To | Use |
//! | --- | --- |
//! | replace all uses of a value | [`UseReplacer`] |
//! | construct or repair SSA form | [`SsaUpdater`] |
//! | append code that may branch or unwind | [`Emitter`] |
//! | replace an instruction by such code | [`rewrite_instructions`] |
//! | inline a body | [`Emitter::inline_body`] |
//! | duplicate or merge blocks | [`BlockCloner`], [`merge_successor`] |
//! | delete unused code | [`eliminate_dead_code`], [`compact_body`] |
//!
//! Only [`compact_body`] renumbers values and blocks; all other operations leave deleted nodes in the arena. An
//! operation that changes an edge invalidates the caller's [`Cfg`](crate::Cfg) and [`Dominators`](crate::Dominators).

mod blocks;
mod clone;
mod control_flow;
mod dce;
mod emitter;
mod frontiers;
mod inline;
mod replace;
mod rewrite;
mod ssa_pruning;
mod ssa_updater;
mod symbols;
#[cfg(test)]
mod tests;
mod unwind;

pub use blocks::{
    clear_unreachable_blocks, insert_before_last, mark_cold, merge_successor, remove_unwind_edge,
    replace_terminator_with_jump,
};
pub use clone::{BlockCloner, compact_body};
pub use dce::{eliminate_dead_code, eliminate_dead_instructions, retain_params};
pub use emitter::Emitter;
pub use replace::{UseReplacer, collect_used_values, compute_defining_blocks, iter_instructions, iter_uses, map_uses};
pub use rewrite::{RewriteResult, rewrite_instructions};
pub use ssa_updater::SsaUpdater;
pub use symbols::create_unique_symbol;
pub use unwind::may_throw;
