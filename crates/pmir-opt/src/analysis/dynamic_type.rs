//! Evaluates virtual calls and casts at compile time, for an object whose dynamic type is known.
//!
//! A [`KnownVptr`] identifies an address point in a vtable group. The queries read the entries that the program would
//! load through that vptr, from the same tables that code generation emits, so they agree with the runtime lookup:
//!
//! ```text
//! vcall @Shape::area(%p)    // the vptr of %p is that of the Shape at offset 16 in a Circle
//!                           // => CallTarget { function: @Circle::area, this: -16 }
//! ```
//!
//! Resolving a call takes one table lookup, and a `dyncast` one search of the subobjects.

use pmir_abi::{Abi, SlotContent, VtableEntry, VtableId};
use pmir_ir::*;

use super::ModuleContext;

/// The value of a vptr: an address point in a vtable group.
#[derive(Clone, Copy)]
pub(crate) struct KnownVptr {
    vtable: VtableId,
    /// The offset of the vptr from the start of the object that `vtable` describes.
    offset: i64,
}

/// The callee of a devirtualised call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallTarget {
    pub function: FuncId,
    /// The `this` adjustment: the bytes to add to the pointer that was dispatched on.
    pub this: i64,
}

/// The result of a cast for one dynamic type.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CastResult {
    /// The cast succeeds, and adds this many bytes to its operand.
    Offset(i64),
    Null,
}

/// The pointer whose vptr `inst` reads.
pub(crate) fn get_dispatched_object(abi: Abi, body: &Body, inst: Value) -> Option<Value> {
    let node = &body[inst];
    let is_polymorphic =
        || abi.types.pointee_class(body[node.pointer()].ty).is_some_and(|class| abi[class].facts.polymorphic);
    match node.op {
        Op::VCall(_) => Some(node.receiver()),
        Op::Vptr => Some(node.pointer()),
        Op::DynCast | Op::TypeId if is_polymorphic() => Some(node.pointer()),
        Op::Upcast if abi.compute_static_offset(body, inst).is_none() => Some(node.pointer()),
        _ => None,
    }
}

impl KnownVptr {
    /// Returns `None` if the object that `vtable` describes has no vptr at `offset`.
    pub fn new(abi: Abi, vtable: VtableId, offset: i64) -> Option<Self> {
        abi.vtable(vtable).find_address_point(offset).map(|_| Self { vtable, offset })
    }

    /// The dynamic type.
    pub fn class(self) -> ClassId {
        self.vtable.class()
    }

    /// The vptr that is `bytes` away from this one in the same object, if there is one.
    pub fn offset_by(self, abi: Abi, bytes: i64) -> Option<Self> {
        Self::new(abi, self.vtable, self.offset.wrapping_add(bytes))
    }

    /// The final overrider of `method`. Returns `None` if it is pure or deleted, or if the slot is for another method.
    pub fn resolve_method(self, abi: Abi, method: FuncId) -> Option<CallTarget> {
        let entry = abi.vtable(self.vtable).find_entry(self.offset, abi.get_vtable_slot_offset(method) as i64)?;
        let VtableEntry::Function(overrider, SlotContent::Direct | SlotContent::Thunk(_)) = entry else { return None };
        (abi[overrider.function].override_key == abi[method].override_key)
            .then_some(CallTarget { function: overrider.function, this: overrider.this_offset })
    }

    /// The result of `inst`, an `upcast` or a `dyncast`. Returns `None` if the vtable lacks the entry that it reads.
    pub fn resolve_cast(self, abi: Abi, body: &Body, inst: Value) -> Option<CastResult> {
        let source = abi.types.pointee_class(body[body[inst].pointer()].ty)?;
        let Some(target) = abi.types.pointee_class(body[inst].ty) else {
            return Some(CastResult::Offset(-self.offset));
        };
        if body[inst].op == Op::DynCast && !abi.derives_from(source, target) {
            let target_offset = abi.evaluate_dyncast(self.vtable, source, self.offset, target);
            return Some(target_offset.map_or(CastResult::Null, |offset| CastResult::Offset(offset - self.offset)));
        }
        let cast = abi.compute_upcast(source, target);
        let virtual_base_offset = match cast
            .virtual_adjustment
            .map(|step| abi.vtable(self.vtable).find_entry(self.offset, step.vbase_offset_offset))
        {
            None => 0,
            Some(Some(VtableEntry::VbaseOffset(_, offset))) => offset,
            Some(_) => return None,
        };
        Some(CastResult::Offset(virtual_base_offset + cast.offset))
    }
}

impl CallTarget {
    /// Whether a direct call would link, and its result can be converted to `ty` as in a covariant thunk.
    pub fn is_callable(self, context: &ModuleContext, ty: Type) -> bool {
        let abi = context.abi;
        // A library may hide its copy of an inline function.
        if !context.defined.contains(self.function) && abi.function_linkage(self.function) != Linkage::External {
            return false;
        }
        let result_type = abi.call_result(abi.signature(self.function));
        let classes = abi.types.pointee_class(result_type).zip(abi.types.pointee_class(ty));
        abi.types.are_compatible(result_type, ty)
            || classes.is_some_and(|(derived, base)| abi.find_unambiguous_base_path(derived, base).is_ok())
    }
}

/// The target of a virtual call of `method` with the result type `ty`, if `method` is `final` or `vptr` is known.
pub(crate) fn resolve_final_call(
    context: &ModuleContext,
    vptr: Option<KnownVptr>,
    method: FuncId,
    ty: Type,
) -> Option<CallTarget> {
    let abi = context.abi;
    let target = if abi[method].attributes.is_final && abi[method].dispatch == Dispatch::Virtual {
        CallTarget { function: method, this: 0 }
    } else {
        vptr?.resolve_method(abi, method)?
    };
    target.is_callable(context, ty).then_some(target)
}

/// The target of a call through a pointer to the virtual `method` on an object of `class`, if either is `final` and
/// the result already has the type `ty`.
pub(crate) fn resolve_final_method_pointer(
    context: &ModuleContext,
    class: ClassId,
    method: CallTarget,
    ty: Type,
) -> Option<CallTarget> {
    let abi = context.abi;
    let is_final = abi[class].attributes.is_final && abi[class].facts.dynamic;
    let vptr = if is_final { KnownVptr::new(abi, VtableId::Complete(class), method.this) } else { None };
    let target = resolve_final_call(context, vptr, method.function, ty)?;
    let needs_no_cast = abi.types.are_compatible(abi.call_result(abi.signature(target.function)), ty);
    needs_no_cast.then_some(CallTarget { this: method.this.wrapping_add(target.this), ..target })
}

/// The bytes that `cast`, which is a cast or a constant `offset`, adds to an operand whose vptr is `vptr`.
pub(crate) fn compute_cast_offset(abi: Abi, body: &Body, vptr: KnownVptr, cast: Value) -> Option<i64> {
    match abi.compute_static_offset(body, cast) {
        Some((_, bytes)) => Some(bytes),
        None if body[cast].op == Op::Upcast => match vptr.resolve_cast(abi, body, cast)? {
            CastResult::Offset(bytes) => Some(bytes),
            CastResult::Null => None,
        },
        None => None,
    }
}
