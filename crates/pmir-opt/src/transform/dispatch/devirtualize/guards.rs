//! Emits the guards and the join block that every kind of guarded dispatch uses.

use pmir_ir::edit::Emitter;
use pmir_ir::*;

use crate::analysis::{CallTarget, Receiver};

/// The successor of all arms of a guarded dispatch. It has one parameter, unless the result type is `void`.
pub(super) struct JoinBlock(Block);

impl JoinBlock {
    pub fn new(emitter: &mut Emitter, result_type: Type) -> Self {
        let params: &[Type] = if result_type == Type::VOID { &[] } else { &[result_type] };
        Self(emitter.body.add_block(params))
    }

    /// Ends the current arm.
    pub fn emit_jump(&self, emitter: &mut Emitter, result: Option<Value>) {
        let result = if emitter.body[self.0].params.is_empty() { None } else { result };
        emitter.emit_jump(self.0, result.as_slice());
    }

    /// Makes this the current block of `emitter`, and returns the result of the dispatch.
    pub fn into_result(self, emitter: &mut Emitter) -> Option<Value> {
        emitter.block = self.0;
        emitter.body[self.0].params.first().copied()
    }
}

/// Records that the dispatch proves `object` dereferenceable, so that predication may load its fields speculatively.
/// The result of an `offset` is excluded, since it may come from a `ptrmem_plus`, for which only the member must exist.
pub(super) fn emit_readable_marker(emitter: &mut Emitter, object: Value) {
    let class = emitter.decls.types.pointee_class(emitter.body[object].ty);
    if class.is_some_and(|class| emitter.decls[class].kind != ClassKind::Incomplete)
        && emitter.body[object].op != Op::Offset
    {
        emitter.emit_void(Op::Readable, &[object]);
    }
}

/// Returns whether `vptr` equals the vptr of any of `receivers`.
pub(super) fn emit_vptr_guard(emitter: &mut Emitter, vptr: Value, receivers: &[Receiver]) -> Value {
    emitter.emit_is_any_of(vptr, receivers.iter().map(|receiver| receiver.vptr()))
}

/// Emits a guard and a direct call for each of `groups`. The current block is then the one in which all guards failed.
/// `arguments` starts with the receiver, and `vptr` is its vptr.
pub(super) fn emit_guarded_calls(
    emitter: &mut Emitter,
    groups: &[(CallTarget, Vec<Receiver>)],
    vptr: Value,
    arguments: &[Value],
    result_type: Type,
    join: &JoinBlock,
) {
    let (&object, explicit_arguments) = arguments.split_first().expect("a method call has a receiver");
    for (target, receivers) in groups {
        let is_match = emit_vptr_guard(emitter, vptr, receivers);
        emitter.emit_if(is_match, |emitter| {
            let result = target.emit_call(emitter, object, explicit_arguments, result_type);
            join.emit_jump(emitter, Some(result));
        });
    }
}

/// Returns the number of vptr comparisons that guard `groups`.
pub(super) fn count_receivers<K>(groups: &[(K, Vec<Receiver>)]) -> usize {
    groups.iter().map(|(_, receivers)| receivers.len()).sum()
}
