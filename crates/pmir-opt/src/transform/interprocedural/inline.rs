//! `inline`: the inliner's cost model, and the replacement of a call by a copy of its callee.
//!
//! The pass manager calls the inliner on each level of the call graph from the bottom up, so a callee has already been
//! simplified when its size is measured. In one caller, the inliner
//!
//! 1. gives each direct call a [`Priority`] and a size threshold, from its block and its arguments;
//! 2. sorts the calls whose callee is within the threshold, by priority and then by size;
//! 3. accepts them in that order while the caller's [`Budget`] lasts, and copies their callees.
//!
//! ```text
//! fn @twice(%x: i32) -> i32 { return (add %x, %x) }
//! %b = call @twice(%a)                                 =>    %b = add %a, %a
//! ```
//!
//! A copy behaves like the call, since an exception from it takes the call's unwind edge, or terminates the program if
//! the callee is `noexcept`. Interposable, variadic and `returns_twice`-calling functions are never copied, and nor
//! is a function of the caller's own SCC.
//!
//! The budget bounds the growth of a caller, apart from two exemptions: a tiny callee is no larger than its call, and
//! a callee with a single call is deleted afterwards. The latter applies to an instruction a bounded number of times,
//! so the total work is linear in the size of the module.

use std::sync::{Mutex, MutexGuard};

use cranelift_entity::{EntityRef, EntitySet};
use pmir_ir::edit::{Emitter, RewriteResult, rewrite_instructions};
use pmir_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Bodies, InlineCost, ModuleContext};
use crate::context::{Changed, FunctionContext, ModulePassContext};
use crate::tuning::TUNING;

/// The state of one bottom-up traversal.
pub(crate) struct Inliner {
    address_taken: EntitySet<FuncId>,
    /// One entry for each function. A thread writes only the entry of its own caller, and reads those of callees in
    /// lower levels, so the order of the threads has no effect.
    histories: Vec<Mutex<InlineHistory>>,
}

/// What earlier inlining into a function means for later decisions.
#[derive(Default)]
struct InlineHistory {
    /// It is `None` until the function is first visited.
    budget: Option<Budget>,
    /// The length of the longest chain of single-call functions that has been merged into it.
    single_call_depth: u8,
}

/// By how much a caller may still grow.
#[derive(Clone, Copy)]
struct Budget {
    size: u32,
    frame_size: u64,
}

/// The reason for inlining a call, from the most to the least profitable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// The callee is no larger than the call.
    Tiny,
    /// The call is in a loop, or inlining it enables devirtualisation.
    Hot,
    Normal,
}

struct CallSite {
    inst: Value,
    priority: Priority,
    cost: InlineCost,
    /// If the callee is inlined because this is its only call, the resulting [`InlineHistory::single_call_depth`].
    single_call_depth: Option<u8>,
}

impl Inliner {
    pub fn new(pass_context: &ModulePassContext) -> Self {
        Self {
            address_taken: pass_context.reachability().address_taken.clone(),
            histories: pass_context.module.decls.functions.keys().map(|_| Mutex::default()).collect(),
        }
    }

    /// Inlines calls in `function`. `callee_bodies` lacks the bodies of its SCC.
    pub fn inline_calls(&self, function: &mut FunctionContext, callee_bodies: &Bodies) -> Changed {
        let call_sites = self.collect_call_sites(function, callee_bodies);
        let selected_calls = self.select_calls(function, call_sites);
        if selected_calls.is_empty() {
            return Changed::No;
        }
        let context = function.context;
        Changed::from(rewrite_instructions(&context.abi, function.body, |emitter, inst| match emitter.body[inst].op {
            Op::Call(callee) if selected_calls.contains(&inst) => {
                let callee_body = callee_bodies[callee].as_deref().expect("a selected callee has a body");
                inline_call(context, emitter, inst, callee, callee_body)
            }
            _ => RewriteResult::Keep,
        }))
    }

    fn lock_history(&self, function: FuncId) -> MutexGuard<'_, InlineHistory> {
        self.histories[function.index()].lock().expect("no thread panics while it holds the lock")
    }

    /// The calls in `function` that are worth inlining if the budget allows.
    fn collect_call_sites(&self, function: &FunctionContext, callee_bodies: &Bodies) -> Vec<CallSite> {
        let (context, body) = (function.context, &*function.body);
        let mut call_sites = Vec::new();
        let mut control_flow = None;
        for (block, data) in body.blocks.iter() {
            let mut is_cold = None;
            for &inst in &data.insts {
                let Op::Call(callee) = body[inst].op else { continue };
                let cost = context.get_inline_cost(callee);
                if !cost.can_inline || callee_bodies[callee].is_none() {
                    continue;
                }
                if cost.size <= TUNING.inline_always_threshold {
                    call_sites.push(CallSite { inst, priority: Priority::Tiny, cost, single_call_depth: None });
                    continue;
                }
                if *is_cold.get_or_insert_with(|| is_cold_block(&context.abi, body, block)) {
                    continue;
                }
                let flow = control_flow.get_or_insert_with(|| function.control_flow_if_cyclic());
                let is_in_loop = flow.as_ref().is_some_and(|flow| flow.loops.innermost(block).is_some());
                let (priority, threshold) = if is_in_loop || enables_devirtualization(context, body, inst, callee) {
                    (Priority::Hot, TUNING.inline_hot_threshold)
                } else {
                    (Priority::Normal, TUNING.inline_default_threshold)
                };
                let single_call_depth = self.get_single_call_depth(context, callee, cost);
                if cost.size <= threshold || single_call_depth.is_some() {
                    call_sites.push(CallSite { inst, priority, cost, single_call_depth });
                }
            }
        }
        call_sites
    }

    /// See [`CallSite::single_call_depth`].
    fn get_single_call_depth(&self, context: &ModuleContext, callee: FuncId, cost: InlineCost) -> Option<u8> {
        if context.call_graph().call_count(callee) != 1
            || self.address_taken.contains(callee)
            || cost.size > TUNING.inline_single_call_threshold
        {
            return None;
        }
        let depth = self.lock_history(callee).single_call_depth + 1;
        (depth <= TUNING.inline_max_single_call_depth).then_some(depth)
    }

    /// Spends the budget of `function` on `call_sites`. Returns the call instructions to inline.
    fn select_calls(&self, function: &FunctionContext, mut call_sites: Vec<CallSite>) -> FxHashSet<Value> {
        call_sites.sort_by_key(|site| (site.priority, site.cost.size));
        let mut history = self.lock_history(function.id);
        let mut budget = history.budget.unwrap_or_else(|| Budget::new(function));
        let mut selected_calls = FxHashSet::default();
        for site in call_sites {
            let is_exempt = site.priority == Priority::Tiny || site.single_call_depth.is_some();
            let size = if is_exempt { 0 } else { site.cost.size };
            if size <= budget.size && site.cost.frame_size <= budget.frame_size {
                budget.size -= size;
                budget.frame_size -= site.cost.frame_size;
                history.single_call_depth = history.single_call_depth.max(site.single_call_depth.unwrap_or(0));
                selected_calls.insert(site.inst);
            }
        }
        history.budget = Some(budget);
        selected_calls
    }
}

impl Budget {
    fn new(caller: &FunctionContext) -> Self {
        let caller_size = caller.context.get_inline_cost(caller.id).size;
        let is_recursive = caller.context.call_graph().is_recursive(caller.id);
        Self {
            size: caller_size.saturating_mul(2).saturating_add(TUNING.inline_base_budget),
            frame_size: if is_recursive {
                TUNING.inline_max_recursive_frame_growth
            } else {
                TUNING.inline_max_frame_growth
            },
        }
    }
}

/// Whether inlining `call` gives `callee` a constant call target, or shows the caller which vptrs an object gets.
fn enables_devirtualization(context: &ModuleContext, body: &Body, call: Value, callee: FuncId) -> bool {
    let abi = context.abi;
    let is_constant_target = |&argument: &Value| {
        matches!(
            body.constant(argument),
            Some(Constant::Function(_) | Constant::PtrMem(PtrMemCst::Method(..)) | Constant::Vtt(_))
        )
    };
    let takes_vtt = match abi[callee].kind {
        FunctionKind::Variant { class, variant: Variant::Base, .. } => !abi[class].facts.virtual_bases.is_empty(),
        _ => false,
    };
    (takes_vtt && context.get_inline_cost(callee).is_leaf) || body[call].arguments().iter().any(is_constant_target)
}

fn inline_call(
    context: &ModuleContext,
    emitter: &mut Emitter,
    call: Value,
    callee: FuncId,
    callee_body: &Body,
) -> RewriteResult {
    if context.abi[callee].attributes.noexcept && context.get_body_attributes(callee).may_throw {
        emitter.unwind = Some(emitter.create_terminate_edge());
    }
    let call_node = emitter.body[call].clone();
    let first_copy_index = emitter.body.nodes.len();
    let result = emitter.inline_body(callee_body, call_node.arguments());
    if context.options.debug_info {
        let copies = emitter.body.nodes.values_mut().skip(first_copy_index);
        record_call_site(&context.abi.debug_locations, copies, callee, call_node.source_info());
    }
    match result {
        Some(result) => RewriteResult::Replace(result),
        None if call_node.ty == Type::VOID => RewriteResult::Remove,
        // The callee never returns, so the uses of the result are unreachable.
        None => RewriteResult::Replace(emitter.add_constant(Constant::Undef, call_node.ty)),
    }
}

/// Gives each of `copies` a debug location in the scope of `callee`, inlined at `call_site`.
fn record_call_site<'a>(
    locations: &DebugLocations,
    copies: impl Iterator<Item = &'a mut Node>,
    callee: FuncId,
    call_site: SourceInfo,
) {
    let mut inlined_locations = FxHashMap::default();
    for node in copies {
        // The jumps that replace the callee's returns belong to the caller.
        if node.source_info() != call_site && node.source_info() != SourceInfo::NONE {
            let old_location = node.debug_location;
            let create_location = || create_inlined_location(locations, old_location, callee, call_site);
            node.debug_location = Some(*inlined_locations.entry(old_location).or_insert_with(create_location));
        }
    }
}

/// The chain of call sites is copied at every level, which is quadratic in its length. So a chain that has reached the
/// limit keeps only its innermost scope.
fn create_inlined_location(
    locations: &DebugLocations,
    location: Option<DebugLocation>,
    callee: FuncId,
    call_site: SourceInfo,
) -> DebugLocation {
    let chain = std::iter::successors(location, |&frame| locations[frame].inlined_at?.debug_location);
    if let Some(location) = location
        && let DebugLocationData { position, scope: DebugScope::InlinedFunction(innermost), .. } = locations[location]
        && chain.count() >= TUNING.inline_max_debug_frame_count
    {
        let without_chain = position.map(|position| locations.intern_position(position));
        return locations.intern_inlined(without_chain, innermost, call_site);
    }
    locations.intern_inlined(location, callee, call_site)
}
