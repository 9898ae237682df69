//! Expands a `dyncast` into vptr guards, each of which selects a constant offset or null.
//!
//! No run-time search remains if the subclasses of either the source or the target class are all known. In the first
//! case the guards cover every operand. In the second they cover every operand for which the cast succeeds.

use pmir_ir::edit::{Emitter, iter_instructions};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use super::guards::{count_receivers, emit_vptr_guard};
use super::{DevirtualizeResult, Devirtualizer};
use crate::analysis::{CastResult, Receiver, group_by_key};
use crate::tuning::TUNING;

/// What a cast does when all guards fail.
enum DefaultCase {
    Known(CastResult),
    /// The original `dyncast` executes, because the receivers are incomplete for this reason.
    RuntimeSearch(&'static str),
}

struct CastPlan {
    guarded_groups: Vec<(CastResult, Vec<Receiver>)>,
    default_case: DefaultCase,
}

impl Devirtualizer<'_> {
    /// Emits the replacement of `cast`, and returns its result. An error emits nothing.
    pub(super) fn expand_dynamic_cast(
        &mut self,
        emitter: &mut Emitter,
        cast: Value,
        null_checks: &mut NullChecks,
    ) -> DevirtualizeResult<Value> {
        let CastPlan { guarded_groups, default_case } = self.plan_dynamic_cast(emitter.body, cast)?;
        let guard_count = count_receivers(&guarded_groups);
        if guard_count > 2 * TUNING.devirtualization_max_guard_count {
            return Err("it has too many receivers");
        }
        self.consume_budget(guard_count as u32 + TUNING.devirtualization_guard_cost)?;
        let mut remark = format!("`dyncast` is {guard_count} vptr tests");
        if let DefaultCase::RuntimeSearch(reason) = default_case {
            remark += &format!("; the search is the fallback, since {reason}");
        }
        self.context.emit_remark(emitter.source_info.span, remark);

        let (ty, object) = (emitter.body[cast].ty, emitter.body[cast].pointer());
        let join = emitter.body.add_block(&[ty, Type::BOOL]);
        let emit_result = |emitter: &mut Emitter, result: CastResult| {
            let pointer = match result {
                CastResult::Offset(offset) => emitter.emit_offset(object, offset, ty),
                CastResult::Null => emitter.add_constant(Constant::Null, ty),
            };
            let succeeded = emitter.add_bits((result != CastResult::Null).into(), Type::BOOL);
            emitter.emit_jump(join, &[pointer, succeeded]);
        };
        let is_null = emitter.emit_is_null(object);
        emitter.emit_if(is_null, |emitter| emit_result(emitter, CastResult::Null));
        let vptr = emitter.emit(Op::Vptr, Type::VOID_PTR, &[object]);
        for (result, receivers) in &guarded_groups {
            let is_match = emit_vptr_guard(emitter, vptr, receivers);
            emitter.emit_if(is_match, |emitter| emit_result(emitter, *result));
        }
        match default_case {
            DefaultCase::Known(result) => emit_result(emitter, result),
            DefaultCase::RuntimeSearch(_) => {
                emitter.emit_void(Op::Cold, &[]);
                let pointer = emitter.emit(Op::DynCast, ty, &[object]);
                let null = emitter.add_constant(Constant::Null, ty);
                let succeeded = emitter.emit_compare(Comparison::Ne, pointer, null);
                emitter.emit_jump(join, &[pointer, succeeded]);
            }
        }
        emitter.block = join;
        let [pointer, succeeded] = emitter.body[join].params[..] else { unreachable!("the join has two parameters") };
        null_checks.success_flags.push((cast, succeeded));
        Ok(pointer)
    }

    fn plan_dynamic_cast(&self, body: &Body, cast: Value) -> DevirtualizeResult<CastPlan> {
        let (abi, hierarchy) = (self.context.abi, self.context.class_hierarchy());
        let classes =
            abi.types.pointee_class(body[body[cast].pointer()].ty).zip(abi.types.pointee_class(body[cast].ty));
        let (source, target) =
            classes.filter(|&(source, target)| !abi.derives_from(source, target)).ok_or("it needs no search")?;
        let (sources, targets) = (hierarchy.get_receivers(abi, source), hierarchy.get_receivers(abi, target));

        // Every object for which the cast succeeds has a `target` subobject, so either set of classes covers those.
        let has_only_complete_targets = sources.incomplete_reason.is_some() && targets.incomplete_reason.is_none();
        let receivers = if has_only_complete_targets || sources.known.is_empty() {
            let mut classes: Vec<_> = targets.known.iter().map(|receiver| receiver.class).collect();
            classes.dedup();
            classes.into_iter().flat_map(|class| Receiver::collect_subobjects(abi, source, class)).collect()
        } else {
            sources.known.clone()
        };
        let mut results = Vec::new();
        for receiver in receivers {
            let result = receiver.to_known_vptr(abi).and_then(|vptr| vptr.resolve_cast(abi, body, cast));
            results.push((result.ok_or("a receiver has no vtable")?, receiver));
        }
        let mut groups = group_by_key(results);
        groups.sort_by_key(|(result, receivers)| (receivers.len(), *result == CastResult::Null));
        let default_case = match (sources.incomplete_reason, targets.incomplete_reason) {
            (None, _) => DefaultCase::Known(groups.pop().map_or(CastResult::Null, |(result, _)| result)),
            (Some(_), None) => {
                groups.retain(|(result, _)| *result != CastResult::Null);
                DefaultCase::Known(CastResult::Null)
            }
            (Some(reason), Some(_)) if groups.is_empty() => return Err(reason),
            (Some(reason), Some(_)) => DefaultCase::RuntimeSearch(reason),
        };
        Ok(CastPlan { guarded_groups: groups, default_case })
    }
}

/// The comparisons of dynamic casts with null. They are rewritten to test a success flag, which is constant on each
/// edge into the join block, so that jump threading can resolve them.
#[derive(Default)]
pub(super) struct NullChecks {
    /// The comparisons of each cast.
    comparisons: FxHashMap<Value, Vec<Value>>,
    /// Each expanded cast, with the `bool` that is true if its result is not null.
    success_flags: Vec<(Value, Value)>,
}

impl NullChecks {
    pub fn collect(body: &Body) -> Self {
        let mut checks = Self::default();
        for inst in iter_instructions(body) {
            let node = &body[inst];
            if matches!(node.op, Op::Compare(Comparison::Eq | Comparison::Ne))
                && body[node.lhs()].op == Op::DynCast
                && body.constant(node.rhs()) == Some(Constant::Null)
            {
                checks.comparisons.entry(node.lhs()).or_default().push(inst);
            }
        }
        checks
    }

    /// Replaces each comparison of an expanded cast and null with the same comparison of its flag and `false`.
    pub fn rewrite_comparisons(self, body: &mut Body) {
        for (cast, succeeded) in self.success_flags {
            for &comparison in self.comparisons.get(&cast).into_iter().flatten() {
                body[comparison].args = Values::from([succeeded, body.add_bits(0, Type::BOOL)]);
            }
        }
    }
}
