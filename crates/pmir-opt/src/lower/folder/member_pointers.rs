//! The member-pointer folds that the language guarantees, for operands that are not all constants.
//!
//! `ptrmem_plus` maps null to null, and otherwise adds to the offset. So two of them compose into one, and the result is
//! null exactly if the operand is.

use pmir_ir::*;

use super::{Folder, Rules};
use crate::analysis::{CallTarget, resolve_final_method_pointer};

/// The operands of a `ptrmem_plus`.
struct MemberPointerSum {
    member_pointer: Value,
    offset: Value,
}

impl<R: Rules> Folder<'_, R> {
    pub(super) fn fold_member_pointer(&mut self, inst: Value) -> Option<Value> {
        let node = &self.body[inst];
        match node.op {
            Op::PtrMemPlus => self.fold_ptrmem_plus(inst, node.member_pointer(), node.offset()),
            Op::PtrMemRef => self.fold_ptrmem_ref(inst, node.pointer(), node.member()),
            Op::Compare(Comparison::Eq | Comparison::Ne) => {
                let (lhs, rhs) = (node.lhs(), node.rhs());
                self.fold_null_test(inst, lhs, rhs).or_else(|| self.fold_null_test(inst, rhs, lhs))
            }
            Op::CallIndirect => self.fold_bound_call(inst),
            _ => None,
        }
    }

    fn is_null(&self, pointer: Value) -> bool {
        self.body.constant(pointer) == Some(Constant::PtrMem(PtrMemCst::Null))
    }

    fn match_ptrmem_plus(&self, pointer: Value) -> Option<MemberPointerSum> {
        let node = &self.body[pointer];
        (node.op == Op::PtrMemPlus)
            .then(|| MemberPointerSum { member_pointer: node.member_pointer(), offset: node.offset() })
    }

    fn fold_ptrmem_plus(&mut self, inst: Value, pointer: Value, offset: Value) -> Option<Value> {
        if self.is_null(pointer) {
            return Some(self.body.add_constant(Constant::PtrMem(PtrMemCst::Null), self.body[inst].ty));
        }
        let Some(inner) = self.match_ptrmem_plus(pointer) else {
            return self.replace_if_same_type(inst, pointer).filter(|_| self.body.bits(offset) == Some(0));
        };
        let sum = match (self.body.bits(inner.offset), self.body.bits(offset)) {
            (Some(0), _) => offset,
            (_, Some(0)) => inner.offset,
            _ => self.emit(Op::Binary(BinaryOp::Add), Type::I64, &[inner.offset, offset]),
        };
        self.rewrite_in_place(inst, Op::PtrMemPlus, &[inner.member_pointer, sum])
    }

    /// A null `pointer` is undefined here, so the offset of a `ptrmem_plus` can be added to `object` without a null check.
    fn fold_ptrmem_ref(&mut self, inst: Value, object: Value, pointer: Value) -> Option<Value> {
        let abi = self.context.abi;
        if let Some(MemberPointerSum { member_pointer, offset }) = self.match_ptrmem_plus(pointer) {
            let TypeKind::PtrMem(class, ..) = abi[self.body[member_pointer].ty] else { return None };
            // The adjusted object need not have that class, but devirtualisation would assume so if the class is final.
            if abi[class].attributes.is_final && abi.types.is_method_pointer(self.body[member_pointer].ty) {
                return None;
            }
            let adjusted = self.emit(Op::Offset, abi.class_pointer(class), &[object, offset]);
            return self.rewrite_in_place(inst, Op::PtrMemRef, &[adjusted, member_pointer]);
        }
        let (_, offset) = abi.compute_static_offset(self.body, inst)?;
        let offset = self.body.add_bits(offset as u64, Type::I64);
        self.rewrite_in_place(inst, Op::Offset, &[object, offset])
    }

    /// Compares the operand of a `ptrmem_plus` with null, in place of its result.
    fn fold_null_test(&mut self, inst: Value, pointer: Value, other: Value) -> Option<Value> {
        let MemberPointerSum { member_pointer, .. } = self.match_ptrmem_plus(pointer)?;
        if !self.is_null(other) {
            return None;
        }
        let null = self.body.add_constant(Constant::PtrMem(PtrMemCst::Null), self.body[member_pointer].ty);
        self.rewrite_in_place(inst, self.body[inst].op, &[member_pointer, null])
    }

    /// Turns a call of a bound constant method pointer into a direct or a virtual call.
    fn fold_bound_call(&mut self, inst: Value) -> Option<Value> {
        let abi = self.context.abi;
        let callee = self.body[inst].callee();
        let binding = &self.body[callee];
        if binding.op != Op::PtrMemRef {
            return None;
        }
        let object = binding.pointer();
        let Constant::PtrMem(PtrMemCst::Method(method, offset)) = self.body.constant(binding.member())? else {
            return None;
        };
        let named_target = CallTarget { function: method, this: offset };
        let direct_target = match abi.types.pointee_class(self.body[object].ty) {
            Some(class) if abi[method].is_virtual() => {
                resolve_final_method_pointer(self.context, class, named_target, self.body[inst].ty)
            }
            _ => Some(named_target),
        };
        // A virtual method is looked up where it is bound, so a `vcall` is equivalent only if no vptr has changed since.
        let CallTarget { function, this } = match direct_target {
            Some(target) => target,
            None if self.valid_bindings.contains(&callee) => named_target,
            None => return None,
        };
        let mut args = Values::from([self.emit_offset(object, this, abi.class_pointer(abi[function].this_class()?))]);
        args.extend(self.body[inst].arguments());
        self.rewrite_in_place(
            inst,
            if direct_target.is_some() { Op::Call(function) } else { Op::VCall(function) },
            &args,
        )
    }
}
