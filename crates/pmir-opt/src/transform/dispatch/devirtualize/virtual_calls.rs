//! Promotes a virtual call to guarded direct calls.
//!
//! The receivers are grouped by overrider, and the groups are tested in order of size. If they cover every possible
//! receiver, the largest group needs no guard. Otherwise the virtual call remains as the fallback.

use pmir_ir::edit::Emitter;
use pmir_ir::*;

use super::guards::{JoinBlock, count_receivers, emit_guarded_calls, emit_readable_marker};
use super::{DevirtualizeResult, Devirtualizer};
use crate::analysis::VirtualTargets;
use crate::tuning::TUNING;

/// The result of [`Devirtualizer::retain_inlinable_targets`].
pub(super) struct RetainedTargets {
    /// The cost of the remaining targets and their guards.
    pub cost: u32,
    pub has_removed_targets: bool,
}

impl Devirtualizer<'_> {
    /// Removes the targets that are not small leaves from `targets`.
    pub(super) fn retain_inlinable_targets(&self, targets: &mut VirtualTargets) -> RetainedTargets {
        let mut retained = RetainedTargets { cost: 0, has_removed_targets: false };
        for (target, receivers) in std::mem::take(&mut targets.groups) {
            if let Some(cost) = self.estimate_target_cost(target.function) {
                retained.cost += cost + receivers.len() as u32;
                targets.groups.push((target, receivers));
            } else {
                retained.has_removed_targets = true;
            }
        }
        retained
    }

    /// Emits the replacement of a virtual call of `method`, and returns its result. An error emits nothing.
    pub(super) fn promote_virtual_call(
        &mut self,
        emitter: &mut Emitter,
        method: FuncId,
        arguments: &[Value],
        result_type: Type,
    ) -> DevirtualizeResult<Option<Value>> {
        let context = self.context;
        let mut targets = VirtualTargets::compute(context, method, result_type);
        if let Some(target) = targets.get_single_target() {
            return Ok(Some(target.emit_single_target_call(context, emitter, arguments, result_type)));
        }
        if targets.groups.is_empty() {
            return Err(targets.incomplete_reason.unwrap_or("no object that could take it is ever built"));
        }
        let RetainedTargets { cost, has_removed_targets } = self.retain_inlinable_targets(&mut targets);
        let fallback_reason =
            targets.incomplete_reason.or(has_removed_targets.then_some("others are not small leaves"));
        let mut guarded_groups = targets.groups;
        let target_count = guarded_groups.len();
        guarded_groups.sort_by_key(|(_, receivers)| receivers.len());
        let unguarded_group = if fallback_reason.is_none() { guarded_groups.pop() } else { None };
        if guarded_groups.is_empty() {
            return Err("no target is a small leaf to inline");
        }
        if count_receivers(&guarded_groups) > TUNING.devirtualization_max_guard_count {
            return Err("it has too many receivers");
        }
        self.consume_budget(cost)?;
        let mut remark = format!("vptr tests choose among {target_count} inlined targets");
        if let Some(reason) = fallback_reason {
            remark += &format!("; the vtable is the fallback, since {reason}");
        }
        context.emit_remark(emitter.source_info.span, remark);

        let (&object, explicit_arguments) = arguments.split_first().expect("a method call has a receiver");
        emit_readable_marker(emitter, object);
        let vptr = emitter.emit(Op::Vptr, Type::VOID_PTR, &[object]);
        let join = JoinBlock::new(emitter, result_type);
        emit_guarded_calls(emitter, &guarded_groups, vptr, arguments, result_type, &join);
        let result = if let Some((target, _)) = unguarded_group {
            target.emit_call(emitter, object, explicit_arguments, result_type)
        } else {
            // The fallback is cold only if no known receiver reaches it.
            if !has_removed_targets {
                emitter.emit_void(Op::Cold, &[]);
            }
            emitter.emit(Op::VCall(method), result_type, arguments)
        };
        join.emit_jump(emitter, Some(result));
        Ok(join.into_result(emitter))
    }
}
