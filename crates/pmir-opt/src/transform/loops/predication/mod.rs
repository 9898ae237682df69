//! Predication with loop multiversioning (the pass `flatten`).
//!
//! A dispatch among very small targets is fastest with branches if the sequence of targets is predictable. Otherwise it
//! is fastest to execute every target and select the result. The compiler cannot know which case applies, so it emits
//! both versions of the loop and lets the program choose:
//!
//! 1. [`region`] finds, in an innermost loop, an acyclic region that dispatches and can be predicated.
//! 2. The loop is cloned, so that the two versions do not compete for registers. The clone keeps its branches.
//! 3. [`linearize`] rewrites the region of the original as straight-line code, using the conditions of [`predicate`].
//! 4. [`profiling`] adds code that simulates a branch predictor during the first iterations, and selects a version.
//!
//! ```text
//!   switch %k [0: a] else b             %x = add %s, 1
//! a:                                    %y = load (select (eq %k, 0), <zeros>, %p)
//!   jump next((add %s, 1))        =>    jump next((select (eq %k, 0), %x, %y))
//! b:
//!   jump next((load %p))
//! ```
//!
//! # Soundness
//!
//! A region contains only speculatable instructions, loads and stores. If the predicate of its block is false, a store
//! is redirected to a scratch stack slot, and a load to a block of zeros unless its address is dereferenceable on every
//! path. If the dispatch takes a cold edge, the predicated code has stored nothing, and the original region executes.
//!
//! # Cost
//!
//! A function has at most `predication_max_loop_count` such loops, each costing at most `predication_max_loop_cost`.
//! Each has a profile record of [`profiling::RECORD_SIZE`] bytes in the global `pmir.sites`.

mod linearize;
mod predicate;
mod profiling;
mod region;

use pmir_ir::edit::{BlockCloner, Emitter, SsaUpdater, eliminate_dead_code, mark_cold};
use pmir_ir::*;
use rayon::prelude::*;

use self::profiling::ProfileRecord;
use self::region::Region;
use crate::analysis::{ControlFlow, LoopId, ModuleContext, estimate_cost};
use crate::context::{Changed, ModulePassContext};
use crate::tuning::TUNING;

/// A loop to multiversion.
struct Candidate {
    loop_id: LoopId,
    /// The block whose terminator starts the dispatch.
    region_entry: Block,
}

/// The candidates of one function.
struct FunctionPlan {
    function: FuncId,
    flow: ControlFlow,
    candidates: Vec<Candidate>,
}

pub(crate) fn predicate_loops(pass_context: &mut ModulePassContext) -> Changed {
    let (context, bodies) = pass_context.split();
    let definitions: Vec<_> = bodies.iter().filter_map(|(id, body)| Some((id, body.as_deref()?))).collect();
    let plans: Vec<_> = definitions
        .par_iter()
        .with_min_len(context.min_task_len)
        .filter_map(|&(function, body)| plan_function(&context, function, body))
        .collect();
    if plans.is_empty() {
        return Changed::No;
    }
    let record_count = plans.iter().map(|plan| plan.candidates.len()).sum();
    let mut records = ProfileRecord::allocate(pass_context.module, record_count);

    let (context, bodies) = pass_context.split();
    let mut tasks = Vec::new();
    for plan in plans {
        let body = bodies[plan.function].take().expect("a planned function has a body");
        let function_records: Vec<_> = records.by_ref().take(plan.candidates.len()).collect();
        tasks.push((plan, body, function_records));
    }
    tasks.par_iter_mut().with_min_len(context.min_task_len).for_each(|(plan, body, records)| {
        multiversion_loops(&context, body, plan, records);
        predicate_regions(&context, body, plan, records);
    });
    for (plan, body, _) in tasks {
        bodies[plan.function] = Some(body);
    }
    Changed::Yes
}

fn plan_function(context: &ModuleContext, function: FuncId, body: &Body) -> Option<FunctionPlan> {
    let flow = ControlFlow::with_loops(body)?;
    let candidates = flow.loops.ids().filter_map(|loop_id| find_candidate(context, body, &flow, loop_id));
    let candidates: Vec<_> = candidates.take(TUNING.predication_max_loop_count).collect();
    if candidates.is_empty() { None } else { Some(FunctionPlan { function, flow, candidates }) }
}

fn find_candidate(context: &ModuleContext, body: &Body, flow: &ControlFlow, loop_id: LoopId) -> Option<Candidate> {
    let blocks = flow.loops[loop_id].blocks();
    if flow.loops[loop_id].height() != 0
        || blocks.len() <= TUNING.predication_min_arm_count
        || !flow.contains_dispatch(&context.abi, body, loop_id)
    {
        return None;
    }
    let mut cost = 0;
    for &inst in blocks.iter().flat_map(|&block| &body[block].insts) {
        cost += estimate_cost(body, inst);
        // Cloning an `alloca` would give the two versions different stack slots.
        if cost > TUNING.predication_max_loop_cost || matches!(body[inst].op, Op::Alloca(_)) {
            return None;
        }
    }
    for &region_entry in blocks {
        if let Some(region) = Region::find(context, body, &flow.cfg, region_entry)
            && region.blocks.iter().all(|&block| flow.loops.contains(loop_id, block))
        {
            return Some(Candidate { loop_id, region_entry });
        }
    }
    None
}

/// The entry blocks of a multiversioned loop.
struct LoopVersions {
    /// Branches to one of the headers, on entry to the loop and after each iteration of the predicated version.
    selector: Block,
    branching_header: Block,
    predicated_header: Block,
}

/// Clones each candidate loop, and routes every edge to its original header through a block that selects the version.
fn multiversion_loops(context: &ModuleContext, body: &mut Body, plan: &FunctionPlan, records: &[ProfileRecord]) {
    let loops = &plan.flow.loops;
    let ssa = SsaUpdater::demote_live_outs(body, &plan.flow.cfg, |block| {
        let loop_id = loops.innermost(block)?;
        plan.candidates.iter().any(|candidate| candidate.loop_id == loop_id).then(|| loops[loop_id].header())
    });
    let mut all_versions = Vec::new();
    for candidate in &plan.candidates {
        let header = loops[candidate.loop_id].header();
        let branching_header = BlockCloner::clone_region(body, loops[candidate.loop_id].blocks()).blocks[&header];
        let param_types: Vec<_> = body[header].params.iter().map(|&param| body[param].ty).collect();
        let selector = body.add_block(&param_types);
        all_versions.push(LoopVersions { selector, branching_header, predicated_header: header });
    }
    for edge in body.blocks.values_mut().flat_map(|block| &mut block.edges) {
        if let Some(versions) = all_versions.iter().find(|versions| versions.predicated_header == edge.target) {
            edge.target = versions.selector;
        }
    }
    for (versions, record) in all_versions.iter().zip(records) {
        let branching_edge = Edge::new(versions.branching_header, &body[versions.selector].params);
        let predicated_edge = Edge::new(versions.predicated_header, &body[versions.selector].params);
        let mut emitter = Emitter::new(&context.abi, body, versions.selector);
        let record = record.emit_address(&mut emitter);
        profiling::emit_version_branch(&mut emitter, record, branching_edge, predicated_edge);
    }
    ssa.promote(body);
}

/// Replaces the dispatch of each candidate with predicated code, and keeps the original blocks as its cold fallback.
fn predicate_regions(context: &ModuleContext, body: &mut Body, plan: &FunctionPlan, records: &[ProfileRecord]) {
    // Rebuilding SSA form has changed the operands, so the regions are analysed again.
    let cfg = Cfg::new(body);
    let regions: Vec<_> =
        plan.candidates.iter().map(|candidate| Region::find(context, body, &cfg, candidate.region_entry)).collect();
    for (region, record) in regions.into_iter().zip(records) {
        let Some(region) = region else { continue };
        let entry = region.entry();
        let fallback = body.add_block(&[]);
        let terminator = body[entry].insts.pop().expect("the entry of a region has a terminator");
        body[fallback].insts.push(terminator);
        body[fallback].edges = std::mem::take(&mut body[entry].edges);
        context.emit_remark(
            body[terminator].span,
            "if the order of targets proves unpredictable, all of them run without a branch".into(),
        );

        let mut emitter = Emitter::new(&context.abi, body, entry);
        emitter.source_info = emitter.body[terminator].source_info();
        let record = record.emit_address(&mut emitter);
        profiling::emit_profiling(&mut emitter, record, &region);
        linearize::emit_predicated_region(context, &mut emitter, &region, fallback, record);
        for &block in region.interior_blocks() {
            mark_cold(body, block);
        }
        mark_cold(body, fallback);
    }
    eliminate_dead_code(body);
}
