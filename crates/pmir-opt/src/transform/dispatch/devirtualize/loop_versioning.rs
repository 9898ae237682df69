//! Versions a loop on the dynamic type of a loop-invariant receiver.
//!
//! The preheader compares the receiver's vptr with each known value, and enters a clone of the loop in which every
//! dispatch on that receiver is resolved. The original loop remains as a cold fallback, unless the clones cover every
//! possible receiver.
//!
//! ```text
//!   jump loop                        branch (eq (vptr %s), (vtable Square, 0)), square_loop, loop
//! loop:                            square_loop:
//!   vcall Shape::draw(%s)    =>      call Square::draw(...)
//!   branch %c, loop, done            branch %c, square_loop, done
//! ```
//!
//! # Soundness
//!
//! A virtual call on the receiver is guaranteed to execute, so its vptr can be loaded in the preheader. The dynamic
//! type does not change, because the pointer has an invariant type and the loop neither constructs nor launders.
//!
//! # Cost
//!
//! Only an innermost loop that costs at most `devirtualization_max_loop_cost` is versioned, with at most
//! `devirtualization_max_guard_count` clones.

use pmir_abi::Abi;
use pmir_ir::edit::{
    BlockCloner, Emitter, SsaUpdater, compute_defining_blocks, insert_before_last, iter_instructions, mark_cold,
};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use super::Devirtualizer;
use super::guards::emit_vptr_guard;
use crate::analysis::{
    ControlFlow, KnownVptr, LoopId, LoopInstruction, Receiver, VirtualTargets, collect_loop_instructions,
    compute_cast_offset, estimate_cost, get_dispatched_object, get_retyped_pointer,
};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;
use crate::utils::{insert_preheaders, resolve_known_dispatch};

struct VersioningPlan {
    loop_id: LoopId,
    preheader: Block,
    /// The loop-invariant pointer whose vptr selects the version.
    object: Value,
    versions: Vec<LoopVersion>,
    /// Whether `versions` covers every possible receiver, so that the original loop becomes unreachable.
    is_complete: bool,
}

struct LoopVersion {
    receiver: Receiver,
    /// Each dispatch that `receiver` resolves, with the vptr of its operand.
    known_vptrs: Vec<(Value, KnownVptr)>,
}

/// A pointer in a loop, as a sequence of casts of a loop-invariant pointer.
struct CastChain {
    object: Value,
    /// The `upcast` and `offset` instructions, in execution order.
    casts: Vec<Value>,
}

impl CastChain {
    fn from_pointer(body: &Body, mut pointer: Value, is_in_loop: impl Fn(Value) -> bool) -> Option<Self> {
        let mut casts = Vec::new();
        while is_in_loop(pointer) {
            if !matches!(body[pointer].op, Op::Upcast | Op::Offset) {
                return None;
            }
            casts.push(pointer);
            pointer = body[pointer].pointer();
        }
        casts.reverse();
        Some(Self { object: pointer, casts })
    }

    /// Whether a dispatch on the result reads the vptr of `object` itself, as a cast to a virtual base does.
    fn reads_object_vptr(&self, abi: Abi, body: &Body) -> bool {
        self.casts
            .first()
            .is_none_or(|&cast| body[cast].op == Op::Upcast && abi.compute_static_offset(body, cast).is_none())
    }

    /// Returns the vptr of the result, given that `object` is `receiver`.
    fn compute_vptr(&self, abi: Abi, body: &Body, receiver: Receiver) -> Option<KnownVptr> {
        let mut vptr = receiver.to_known_vptr(abi)?;
        for &cast in &self.casts {
            vptr = vptr.offset_by(abi, compute_cast_offset(abi, body, vptr, cast)?)?;
        }
        Some(vptr)
    }
}

impl Devirtualizer<'_> {
    pub(super) fn version_loops(&mut self, function: &mut FunctionContext) -> Changed {
        let body = &*function.body;
        if !iter_instructions(body).any(|inst| matches!(body[inst].op, Op::VCall(_))) {
            return Changed::No;
        }
        let changed = insert_preheaders(function);
        let Some(flow) = function.control_flow_if_cyclic() else { return changed };
        let body = &mut *function.body;
        let defining_blocks = compute_defining_blocks(body);
        let mut plans = Vec::new();
        for loop_id in flow.loops.ids().filter(|&loop_id| flow.loops[loop_id].height() == 0) {
            let is_in_loop =
                |value: Value| defining_blocks[value].expand().is_some_and(|block| flow.loops.contains(loop_id, block));
            if let Some(plan) = self.plan_versions(body, &flow, loop_id, is_in_loop) {
                plans.push(plan);
            }
        }
        if plans.is_empty() {
            return changed;
        }

        // The vptrs are loaded before values are demoted, since another versioned loop may define an object.
        let mut vptrs = Vec::new();
        let mut headers = FxHashMap::default();
        for plan in &plans {
            let vptr = body.add_node(Op::Vptr, Type::VOID_PTR, &[plan.object], SourceInfo::NONE);
            insert_before_last(body, plan.preheader, vptr);
            vptrs.push(vptr);
            headers.insert(plan.loop_id, flow.loops[plan.loop_id].header());
        }
        let ssa =
            SsaUpdater::demote_live_outs(body, &flow.cfg, |block| headers.get(&flow.loops.innermost(block)?).copied());
        let mut known_vptrs = FxHashMap::default();
        for (plan, vptr) in plans.iter().zip(vptrs) {
            self.clone_loop(body, flow.loops[plan.loop_id].blocks(), plan, vptr, &mut known_vptrs);
        }
        ssa.promote(body);
        resolve_known_dispatch(self.context, body, &known_vptrs, "its loop has a copy for each receiver");
        function.invalidate_analyses();
        Changed::Yes
    }

    /// Returns the plan for the loop if versioning it is profitable, and charges its cost to the budget.
    fn plan_versions(
        &mut self,
        body: &Body,
        flow: &ControlFlow,
        loop_id: LoopId,
        is_in_loop: impl Fn(Value) -> bool,
    ) -> Option<VersioningPlan> {
        let abi = self.context.abi;
        let preheader = flow.get_preheader(body, loop_id)?;
        let insts = collect_loop_instructions(abi, body, flow, loop_id);
        let mut loop_cost = 0;
        for &LoopInstruction { inst, .. } in &insts {
            loop_cost += estimate_cost(body, inst);
            if loop_cost > TUNING.devirtualization_max_loop_cost
                || matches!(body[inst].op, Op::Alloca(_))
                || get_retyped_pointer(&abi, body, inst).is_some()
            {
                return None;
            }
        }
        let object = self.find_invariant_receiver(body, &insts, &is_in_loop)?;
        let mut dispatches = Vec::new();
        for &LoopInstruction { inst, .. } in &insts {
            if let Some(pointer) = get_dispatched_object(abi, body, inst)
                && let Some(chain) = CastChain::from_pointer(body, pointer, &is_in_loop)
                && chain.object == object
            {
                dispatches.push((inst, chain));
            }
        }

        let receivers = self.context.class_hierarchy().get_receivers(abi, abi.types.pointee_class(body[object].ty)?);
        let mut versions = Vec::new();
        let mut total_cost = 0;
        for &receiver in &receivers.known {
            let known_vptrs: Vec<_> = dispatches
                .iter()
                .filter_map(|(inst, chain)| Some((*inst, chain.compute_vptr(abi, body, receiver)?)))
                .collect();
            if let Some(inlined_cost) = self.estimate_inlined_cost(body, &known_vptrs) {
                total_cost += loop_cost + inlined_cost;
                versions.push(LoopVersion { receiver, known_vptrs });
            }
        }
        if !(1..=TUNING.devirtualization_max_guard_count).contains(&versions.len())
            || dispatches.iter().all(|(inst, _)| self.has_single_target(&body[*inst]))
        {
            return None;
        }
        self.consume_budget(total_cost).ok()?;
        let is_complete = receivers.incomplete_reason.is_none() && versions.len() == receivers.known.len();
        Some(VersioningPlan { loop_id, preheader, object, versions, is_complete })
    }

    /// Finds a loop-invariant pointer with an invariant dynamic type, whose vptr the loop is guaranteed to read.
    fn find_invariant_receiver(
        &self,
        body: &Body,
        insts: &[LoopInstruction],
        is_in_loop: impl Fn(Value) -> bool,
    ) -> Option<Value> {
        let abi = self.context.abi;
        for &LoopInstruction { inst, must_execute, .. } in insts {
            if must_execute
                && matches!(body[inst].op, Op::VCall(_))
                && let Some(chain) = CastChain::from_pointer(body, body[inst].receiver(), &is_in_loop)
                && chain.reads_object_vptr(abi, body)
                && self.context.type_stability.has_invariant_type(&abi, body, chain.object)
            {
                return Some(chain.object);
            }
        }
        None
    }

    /// Returns the total cost of the calls in `known_vptrs` that resolve to small leaves, or `None` if none does.
    fn estimate_inlined_cost(&self, body: &Body, known_vptrs: &[(Value, KnownVptr)]) -> Option<u32> {
        let mut total_cost = None;
        for &(inst, vptr) in known_vptrs {
            if let Op::VCall(method) = body[inst].op
                && let Some(target) = vptr.resolve_method(self.context.abi, method)
                && let Some(cost) = self.estimate_target_cost(target.function)
            {
                *total_cost.get_or_insert(0) += cost;
            }
        }
        total_cost
    }

    /// Whether `dispatch` is a virtual call that becomes direct without versioning.
    fn has_single_target(&self, dispatch: &Node) -> bool {
        let Op::VCall(method) = dispatch.op else { return false };
        VirtualTargets::compute(self.context, method, dispatch.ty).get_single_target().is_some()
    }

    /// Clones `blocks` for each version in `plan`, and adds the dispatches of the clones to `known_vptrs`.
    fn clone_loop(
        &self,
        body: &mut Body,
        blocks: &[Block],
        plan: &VersioningPlan,
        vptr: Value,
        known_vptrs: &mut FxHashMap<Value, KnownVptr>,
    ) {
        let entry_edge = body[plan.preheader].edges.pop().expect("a preheader ends in a jump");
        body[plan.preheader].insts.pop();
        let mut emitter = Emitter::new(&self.context.abi, body, plan.preheader);
        for (version_index, version) in plan.versions.iter().enumerate() {
            let cloner = BlockCloner::clone_region(emitter.body, blocks);
            known_vptrs.extend(version.known_vptrs.iter().map(|&(inst, vptr)| (cloner.map_value(inst), vptr)));
            let edge = Edge { target: cloner.blocks[&entry_edge.target], args: entry_edge.args.clone() };
            if plan.is_complete && version_index + 1 == plan.versions.len() {
                emitter.emit_terminator(Op::Jump, &[], [edge]);
                return;
            }
            let is_match = emit_vptr_guard(&mut emitter, vptr, &[version.receiver]);
            emitter.emit_exit_if(is_match, edge);
        }
        emitter.emit_terminator(Op::Jump, &[], [entry_edge]);
        for &block in blocks {
            mark_cold(body, block);
        }
    }
}
