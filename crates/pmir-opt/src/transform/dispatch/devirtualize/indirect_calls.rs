//! Promotes a call through a function pointer or a method pointer to guarded direct calls.
//!
//! The candidates come from the first of these sources that applies:
//!
//! 1. The pointer is loaded from a constant table. The call becomes a `switch` on the table index.
//! 2. The pointer is a `select` of constants. The candidates are complete, so the call may need no fallback.
//! 3. The module creates few method pointer constants of the pointer's type. The indirect call stays as the fallback,
//!    since memory is untyped and may contain any other value.

use pmir_ir::edit::Emitter;
use pmir_ir::*;

use super::constant_sets::{TableLookup, collect_selected_constants};
use super::guards::{JoinBlock, count_receivers, emit_guarded_calls, emit_readable_marker};
use super::{DevirtualizeResult, Devirtualizer};
use crate::analysis::{
    CallTarget, ModuleContext, VirtualTargets, get_retyped_pointer, group_by_key, is_directly_callable,
    may_run_other_code,
};
use crate::tuning::TUNING;

/// The `ptrmem_ref` that binds a method pointer to an object.
#[derive(Clone, Copy)]
struct Binding {
    bound_method: Value,
    object: Value,
    /// Whether the object may have been destroyed or replaced between the binding and the call. A virtual method must
    /// then not be looked up again.
    may_be_stale: bool,
}

struct IndirectCallSite {
    /// The function pointer or method pointer.
    pointer: Value,
    /// `None` for a function pointer.
    binding: Option<Binding>,
    /// The arguments, without the receiver.
    arguments: Values,
    result_type: Type,
}

impl IndirectCallSite {
    /// Decomposes `call`, which is about to be appended to the current block of `emitter`.
    fn from_call(emitter: &Emitter, call: Value) -> DevirtualizeResult<Self> {
        let (decls, body) = (emitter.decls, &*emitter.body);
        let callee = body[call].callee();
        let mut site = Self {
            pointer: callee,
            binding: None,
            arguments: body[call].arguments().into(),
            result_type: body[call].ty,
        };
        if let TypeKind::Bound(_) = decls[body[callee].ty] {
            if body[callee].op != Op::PtrMemRef {
                return Err("the method is bound on several paths");
            }
            let preserves_dynamic_types =
                |&inst: &Value| get_retyped_pointer(decls, body, inst).is_none() && !may_run_other_code(body[inst].op);
            let preceding =
                body[emitter.block].insts.iter().copied().rev().take(TUNING.devirtualization_max_binding_distance);
            let may_be_stale = !preceding.take_while(preserves_dynamic_types).any(|inst| inst == callee);
            site.pointer = body[callee].member();
            site.binding = Some(Binding { bound_method: callee, object: body[callee].pointer(), may_be_stale });
        }
        Ok(site)
    }

    /// The object of a method call. A call of a free function ignores this value.
    fn receiver(&self) -> Value {
        self.binding.map_or(self.pointer, |binding| binding.object)
    }

    fn has_stale_binding(&self) -> bool {
        self.binding.is_some_and(|binding| binding.may_be_stale)
    }

    /// Whether the call can be replaced if its pointer equals `constant`. Calling null is undefined, so null qualifies.
    fn can_promote(&self, decls: &Decls, body: &Body, constant: Constant) -> bool {
        match constant {
            Constant::Function(function) => is_directly_callable(decls, function, body[self.pointer].ty),
            Constant::PtrMem(PtrMemCst::Method(method, _)) => !self.has_stale_binding() || !decls[method].is_virtual(),
            _ => matches!(constant, Constant::Null | Constant::PtrMem(_)),
        }
    }

    /// Binding a method proves that its object exists, but only until other code may have freed it.
    fn mark_receiver_readable(&self, context: &ModuleContext, emitter: &mut Emitter) {
        if let Some(Binding { object, may_be_stale: false, .. }) = self.binding
            && context.partial_objects.is_whole_object(emitter.decls, emitter.body, object)
        {
            emit_readable_marker(emitter, object);
        }
    }

    /// Emits the original call. Binding the method again, where that is valid, moves its cost off the guarded paths.
    fn emit_fallback(&self, emitter: &mut Emitter, join: &JoinBlock) {
        let callee = match self.binding {
            None => self.pointer,
            Some(binding) if binding.may_be_stale => binding.bound_method,
            Some(binding) => {
                emitter.emit(Op::PtrMemRef, emitter.body[binding.bound_method].ty, &[binding.object, self.pointer])
            }
        };
        let operands: Values = std::iter::once(callee).chain(self.arguments.iter().copied()).collect();
        let result = emitter.emit(Op::CallIndirect, self.result_type, &operands);
        join.emit_jump(emitter, Some(result));
    }

    /// Returns the arguments of a virtual call of `callee`, starting with the adjusted receiver.
    fn emit_virtual_call_arguments(&self, emitter: &mut Emitter, callee: CallTarget) -> Values {
        let class = emitter.decls[callee.function].this_class().expect("a virtual function is a method");
        let receiver = emitter.emit_offset(self.receiver(), callee.this, emitter.decls.class_pointer(class));
        std::iter::once(receiver).chain(self.arguments.iter().copied()).collect()
    }
}

/// A constant that the pointer is compared with.
struct Candidate {
    constant: Constant,
    callee: CallTarget,
    /// The overriders to guard, if `callee` is virtual.
    overriders: Option<VirtualTargets>,
}

/// Whether a set of constants contains every value that the pointer can have.
#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    Complete,
    Partial,
}

/// Returns the function that `constant` refers to, which may be virtual, or `None` for null.
fn get_callee(constant: Constant) -> Option<CallTarget> {
    match constant {
        Constant::PtrMem(PtrMemCst::Method(function, this)) => Some(CallTarget { function, this }),
        Constant::Function(function) => Some(CallTarget { function, this: 0 }),
        _ => None,
    }
}

impl Devirtualizer<'_> {
    /// Emits the replacement of the indirect call `call`, and returns its result. An error emits nothing.
    pub(super) fn promote_indirect_call(
        &mut self,
        emitter: &mut Emitter,
        call: Value,
    ) -> DevirtualizeResult<Option<Value>> {
        let site = IndirectCallSite::from_call(emitter, call)?;
        let (abi, body) = (self.context.abi, &*emitter.body);
        let can_promote = |constant: &Constant| site.can_promote(&abi, body, *constant);
        if let Some(table) = TableLookup::from_load(self.context, body, site.pointer)
            && table.entries.iter().all(can_promote)
        {
            return self.emit_table_switch(emitter, &site, &table);
        }
        if let Some(constants) = collect_selected_constants(body, site.pointer)
            && constants.iter().all(can_promote)
        {
            return self.promote_to_constants(emitter, &site, &constants, Coverage::Complete);
        }
        let constants = self.context.method_pointer_sets().get_constants(abi, body[site.pointer].ty);
        let constants: Vec<_> =
            constants.iter().map(|&constant| Constant::PtrMem(constant)).filter(can_promote).collect();
        self.promote_to_constants(emitter, &site, &constants, Coverage::Partial)
    }

    /// Returns the function that a call of `callee` executes, unless it is virtual and may have several overriders.
    fn resolve_callee(&self, callee: CallTarget, result_type: Type) -> Option<CallTarget> {
        if !self.context.abi[callee.function].is_virtual() {
            return Some(callee);
        }
        let overrider = VirtualTargets::compute(self.context, callee.function, result_type).get_single_target()?;
        Some(CallTarget { this: callee.this.wrapping_add(overrider.this), ..overrider })
    }

    /// Emits the arm in which the pointer is known to refer to `callee`.
    fn emit_known_call(
        &mut self,
        emitter: &mut Emitter,
        site: &IndirectCallSite,
        callee: CallTarget,
        join: &JoinBlock,
    ) {
        let result = if let Some(target) = self.resolve_callee(callee, site.result_type) {
            Some(target.emit_call(emitter, site.receiver(), &site.arguments, site.result_type))
        } else {
            let arguments = site.emit_virtual_call_arguments(emitter, callee);
            match self.promote_virtual_call(emitter, callee.function, &arguments, site.result_type) {
                Ok(result) => result,
                Err(_) => Some(emitter.emit(Op::VCall(callee.function), site.result_type, &arguments)),
            }
        };
        join.emit_jump(emitter, result);
    }

    /// Emits a `switch` on the index of `table`, with one arm for each distinct callee.
    fn emit_table_switch(
        &mut self,
        emitter: &mut Emitter,
        site: &IndirectCallSite,
        table: &TableLookup,
    ) -> DevirtualizeResult<Option<Value>> {
        let entries = table.entries.iter().zip(0..);
        let groups = group_by_key(entries.filter_map(|(&entry, index)| Some((get_callee(entry)?, index))));
        let mut total_cost = 0;
        let mut profitable_count = 0;
        for &(callee, _) in &groups {
            let cost = match self.resolve_callee(callee, site.result_type) {
                Some(target) => self.estimate_target_cost(target.function),
                None => Some(TUNING.devirtualization_case_call_cost),
            };
            profitable_count += usize::from(cost.is_some());
            total_cost += cost.unwrap_or(TUNING.devirtualization_case_call_cost);
        }
        if groups.is_empty() || (groups.len() > 1 && 2 * profitable_count < groups.len()) {
            return Err("too few of its table's entries are small leaves to inline");
        }
        self.consume_budget(total_cost / TUNING.devirtualization_table_cost_divisor)?;
        self.context.emit_remark(
            emitter.source_info.span,
            format!("a switch on the index chooses among the {} entries of its table", groups.len()),
        );

        site.mark_receiver_readable(self.context, emitter);
        let join = JoinBlock::new(emitter, site.result_type);
        let index_type = emitter.body[table.index].ty;
        let mut operands = vec![table.index];
        let mut edges = Vec::new();
        for (group_index, (callee, indices)) in groups.iter().enumerate() {
            let arm = emitter.body.add_block(&[]);
            emitter.with_block(arm, |emitter| self.emit_known_call(emitter, site, *callee, &join));
            // An index outside the table is undefined, so the last callee is the default.
            if group_index + 1 == groups.len() {
                edges.push(Edge::new(arm, &[]));
                break;
            }
            for &index in indices {
                operands.push(emitter.add_constant(Constant::Bits(index), index_type));
                edges.push(Edge::new(arm, &[]));
            }
        }
        emitter.emit_terminator(Op::Switch, &operands, edges);
        Ok(join.into_result(emitter))
    }

    /// Emits a comparison of the pointer with each of `constants` that refers to a small leaf.
    fn promote_to_constants(
        &mut self,
        emitter: &mut Emitter,
        site: &IndirectCallSite,
        constants: &[Constant],
        coverage: Coverage,
    ) -> DevirtualizeResult<Option<Value>> {
        let callees: Vec<_> =
            constants.iter().filter_map(|&constant| Some((constant, get_callee(constant)?))).collect();
        match callees[..] {
            [(_, callee)] if coverage == Coverage::Complete => {
                let join = JoinBlock::new(emitter, site.result_type);
                self.emit_known_call(emitter, site, callee, &join);
                return Ok(join.into_result(emitter));
            }
            [] if site.has_stale_binding() => {
                return Err("the object's type may have changed since the method was bound");
            }
            [] => return Err("the module makes no constant of its type"),
            _ if callees.len() > TUNING.devirtualization_max_candidate_count => {
                return Err("the module makes too many constants of its type");
            }
            _ => {}
        }

        let mut candidates = Vec::new();
        let mut total_cost = 0;
        let mut has_removed_targets = false;
        for (constant, callee) in callees {
            let mut overriders = None;
            // Pointers to virtual methods of different classes may be equal, so only the vptr identifies the target.
            let cost = if self.context.abi[callee.function].is_virtual() {
                let targets =
                    overriders.insert(VirtualTargets::compute(self.context, callee.function, site.result_type));
                let retained = self.retain_inlinable_targets(targets);
                has_removed_targets |= retained.has_removed_targets;
                let guard_count = count_receivers(&targets.groups);
                (1..=TUNING.devirtualization_max_guard_count).contains(&guard_count).then_some(retained.cost)
            } else {
                self.estimate_target_cost(callee.function)
            };
            if let Some(cost) = cost {
                total_cost += cost;
                candidates.push(Candidate { constant, callee, overriders });
            } else {
                has_removed_targets = true;
            }
        }
        if candidates.is_empty() {
            return Err("no target is a small leaf to inline");
        }
        self.consume_budget(total_cost)?;
        let needs_fallback = coverage == Coverage::Partial
            || has_removed_targets
            || candidates.iter().any(|candidate| candidate.overriders.is_some());
        let suffix = if needs_fallback { "; the indirect call is the fallback" } else { "" };
        self.context.emit_remark(
            emitter.source_info.span,
            format!("tests of the pointer choose among {} inlined targets{suffix}", candidates.len()),
        );

        let join = JoinBlock::new(emitter, site.result_type);
        site.mark_receiver_readable(self.context, emitter);
        let unguarded = if needs_fallback { None } else { candidates.pop() };
        for candidate in &candidates {
            self.emit_guarded_candidate(emitter, site, candidate, &join);
        }
        if let Some(candidate) = unguarded {
            self.emit_known_call(emitter, site, candidate.callee, &join);
        } else {
            // The fallback is cold only if no known target reaches it.
            if !has_removed_targets {
                emitter.emit_void(Op::Cold, &[]);
            }
            site.emit_fallback(emitter, &join);
        }
        Ok(join.into_result(emitter))
    }

    /// Emits the guard and the call of `candidate`. The current block is then the one in which the guard failed.
    fn emit_guarded_candidate(
        &mut self,
        emitter: &mut Emitter,
        site: &IndirectCallSite,
        candidate: &Candidate,
        join: &JoinBlock,
    ) {
        let match_block = emitter.body.add_block(&[]);
        let mismatch_block = emitter.body.add_block(&[]);
        let is_match = emitter.emit_is_any_of(site.pointer, [candidate.constant]);
        emitter.emit_terminator(Op::Branch, &[is_match], [Edge::new(match_block, &[]), Edge::new(mismatch_block, &[])]);
        emitter.block = match_block;
        if let Some(overriders) = &candidate.overriders {
            let arguments = site.emit_virtual_call_arguments(emitter, candidate.callee);
            let vptr = emitter.emit(Op::Vptr, Type::VOID_PTR, &arguments[..1]);
            emit_guarded_calls(emitter, &overriders.groups, vptr, &arguments, site.result_type, join);
            emitter.emit_jump(mismatch_block, &[]);
        } else {
            self.emit_known_call(emitter, site, candidate.callee, join);
        }
        emitter.block = mismatch_block;
    }
}
