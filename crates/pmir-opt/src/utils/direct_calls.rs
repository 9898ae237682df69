//! Replaces dispatch on an object of known dynamic type by direct calls and constant offsets.

use pmir_ir::edit::{Emitter, RewriteResult, rewrite_instructions};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::analysis::{CallTarget, CastResult, KnownVptr, ModuleContext};

impl CallTarget {
    /// Emits a direct call on `object`, which is ignored for a non-member function, and converts the result to `ty`.
    pub fn emit_call(self, emitter: &mut Emitter, object: Value, arguments: &[Value], ty: Type) -> Value {
        let decls = emitter.decls;
        let this = decls[self.function]
            .this_class()
            .map(|class| emitter.emit_offset(object, self.this, decls.class_pointer(class)));
        let args: Values = this.into_iter().chain(arguments.iter().copied()).collect();
        let result = emitter.emit_call(self.function, &args);
        if decls.types.are_compatible(emitter.body[result].ty, ty) {
            result
        } else {
            emitter.emit(Op::Upcast, ty, &[result])
        }
    }

    /// Emits the direct call that replaces a virtual call with the arguments `args`, whose only target this is.
    pub fn emit_single_target_call(
        self,
        context: &ModuleContext,
        emitter: &mut Emitter,
        args: &[Value],
        ty: Type,
    ) -> Value {
        let name = emitter.decls.function_name(self.function);
        context.emit_remark(
            emitter.source_info.span,
            format!("a direct call of `{name}`: nothing else can be called here"),
        );
        let (&object, arguments) = args.split_first().expect("a virtual call has a receiver");
        self.emit_call(emitter, object, arguments, ty)
    }
}

/// Resolves each instruction in `known_vptrs`, whose object must not be null, with `reason` in its remark. Returns
/// whether any was replaced.
pub(crate) fn resolve_known_dispatch(
    context: &ModuleContext,
    body: &mut Body,
    known_vptrs: &FxHashMap<Value, KnownVptr>,
    reason: &str,
) -> bool {
    if known_vptrs.is_empty() {
        return false;
    }
    rewrite_instructions(&context.abi, body, |emitter, inst| {
        let replacement =
            known_vptrs.get(&inst).and_then(|&vptr| resolve_instruction(context, emitter, inst, vptr, reason));
        replacement.map_or(RewriteResult::Keep, RewriteResult::Replace)
    })
}

fn resolve_instruction(
    context: &ModuleContext,
    emitter: &mut Emitter,
    inst: Value,
    vptr: KnownVptr,
    reason: &str,
) -> Option<Value> {
    let (abi, node) = (context.abi, emitter.body[inst].clone());
    let Node { op, ty, span, .. } = node;
    match op {
        Op::VCall(method) => {
            let target = vptr.resolve_method(abi, method).filter(|target| target.is_callable(context, ty))?;
            context.emit_remark(span, format!("a direct call of `{}`: {reason}", abi.function_name(target.function)));
            Some(target.emit_call(emitter, node.receiver(), &node.arguments()[1..], ty))
        }
        Op::Upcast | Op::DynCast => {
            let result = vptr.resolve_cast(abi, emitter.body, inst)?;
            context.emit_remark(span, format!("`{}` needs no look at the vtable: {reason}", op.mnemonic()));
            Some(match result {
                CastResult::Offset(offset) => emitter.emit_offset(node.pointer(), offset, ty),
                CastResult::Null => emitter.add_constant(Constant::Null, ty),
            })
        }
        Op::TypeId => Some(emitter.add_constant(Constant::TypeInfo(abi[vptr.class()].ty), ty)),
        _ => None,
    }
}
