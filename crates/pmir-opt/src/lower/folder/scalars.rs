//! Constant folding: operations on constant operands, and queries of the target's layout.

use pmir_ir::*;
use smallvec::SmallVec;

use super::{Folder, Rules};
use crate::analysis::ModuleContext;

/// Returns the result of `node` for these constant `operands`, or `None` if it is not known at compile time.
pub(crate) fn evaluate_constant(
    context: &ModuleContext,
    body: &Body,
    node: &Node,
    operands: &[Constant],
) -> Option<Constant> {
    use Constant::{Bits, Null, PtrMem};
    let abi = context.abi;
    let resolve_scalar = |ty: Type| ty.scalar().map(|scalar| abi.target.resolve_scalar(scalar));
    let get_operand_type = || resolve_scalar(body[*node.args.first()?].ty);
    // The targets differ in the sign and payload of a NaN that arithmetic produces, so such a result is not folded.
    let reject_nan = |bits: u64| {
        let ty = resolve_scalar(node.ty)?;
        (!ty.is_float() || !eval::decode_float(ty, bits).is_nan()).then_some(Bits(bits))
    };
    let fold_equality = |op: Comparison, is_equal: bool| match op {
        Comparison::Eq | Comparison::Ne => Some(Bits((is_equal == (op == Comparison::Eq)).into())),
        _ => None,
    };
    match (node.op, operands) {
        (Op::Binary(op), &[Bits(a), Bits(b)]) => reject_nan(eval::evaluate_binary(op, get_operand_type()?, a, b).ok()?),
        (Op::Unary(op), &[Bits(a)]) => reject_nan(eval::evaluate_unary(op, get_operand_type()?, a)),
        (Op::Convert, &[Bits(a)]) => reject_nan(eval::convert(get_operand_type()?, resolve_scalar(node.ty)?, a)),
        (Op::Overflows(op), &[Bits(a), Bits(b)]) => {
            Some(Bits(eval::evaluate_overflow(op, get_operand_type()?, a, b).into()))
        }
        (Op::Compare(op), &[Bits(a), Bits(b)]) => {
            Some(Bits(eval::evaluate_comparison(op, get_operand_type()?, a, b).into()))
        }
        (Op::Compare(op), &[a, b]) => fold_equality(op, compare_constants(context, a, b)?),
        (Op::Select, &[Bits(condition), a, b]) => Some(if condition != 0 { a } else { b }),
        (Op::Bitcast, &[operand]) => fold_bitcast(context, operand, body[node.operand()].ty, node.ty),
        (Op::Upcast | Op::Downcast | Op::DynCast, &[Null]) => Some(Null),
        (Op::SizeOf(ty), _) => Some(Bits(abi.size_of(ty))),
        (Op::AlignOf(ty), _) => Some(Bits(abi.align_of(ty))),
        (Op::BaseOffset(derived, base), _) => Some(Bits(abi.get_base_offset(derived, base) as u64)),
        (Op::PtrMemPlus, &[PtrMem(pointer), Bits(addend)]) => {
            Some(PtrMem(abi.fold_ptrmem_plus(pointer, addend as i64)))
        }
        (Op::PtrMemOffset, &[PtrMem(pointer)]) => Some(Bits(abi.get_ptrmem_offset(pointer)? as u64)),
        (Op::PtrMemWord, &[PtrMem(PtrMemCst::Method(method, offset))]) => {
            match abi.encode_method_pointer(method, offset)[0] {
                pmir_abi::Word::Int(word) => Some(Bits(word as u64)),
                pmir_abi::Word::Address(..) => None,
            }
        }
        _ => None,
    }
}

/// Whether two constants of one type other than a float are equal, or `None` if that is not known before linking.
pub(crate) fn compare_constants(context: &ModuleContext, a: Constant, b: Constant) -> Option<bool> {
    use Constant::*;
    match (a, b) {
        (PtrMem(a), PtrMem(b)) => context.abi.fold_ptrmem_eq(a, b, |id| context.defined.contains(id)),
        (Bits(a), Bits(b)) => Some(a == b),
        (Undef | String(_), String(_)) | (Undef, _) | (_, Undef) => None,
        _ if a == b => Some(true),
        (Null, _) | (_, Null) => Some(false),
        (Vtable(..), Vtable(..)) => Some(false),
        (TypeInfo(a), TypeInfo(b)) => Some(context.abi.get_type_info_symbol(a) == context.abi.get_type_info_symbol(b)),
        _ => None,
    }
}

fn fold_bitcast(context: &ModuleContext, operand: Constant, from: Type, to: Type) -> Option<Constant> {
    let abi = context.abi;
    let bits = match operand {
        Constant::Bits(bits) => bits,
        Constant::Null => 0,
        Constant::PtrMem(_) if abi.types.is_method_pointer(from) => return None,
        // A bitcast of a field pointer with offset -1 must trap at run time.
        Constant::PtrMem(pointer) => match abi.get_ptrmem_offset(pointer) {
            Some(pmir_abi::NULL_FIELD_POINTER) => return None,
            offset => offset.unwrap_or(pmir_abi::NULL_FIELD_POINTER) as u64,
        },
        _ => return None,
    };
    match abi[to] {
        TypeKind::Scalar(scalar) => (bits & scalar.mask() == bits).then_some(Constant::Bits(bits)),
        TypeKind::Pointer(..) if bits == 0 => Some(Constant::Null),
        TypeKind::PtrMem(..) if bits as i64 == pmir_abi::NULL_FIELD_POINTER => Some(Constant::PtrMem(PtrMemCst::Null)),
        _ => None,
    }
}

impl<R: Rules> Folder<'_, R> {
    pub(super) fn fold_scalar(&mut self, inst: Value) -> Option<Value> {
        let (abi, node) = (self.context.abi, &self.body[inst]);
        if !node.op.is_removable() {
            return None;
        }
        let operands: Option<SmallVec<_, 3>> = node.args.iter().map(|&arg| self.body.constant(arg)).collect();
        if let Some(constant) =
            operands.and_then(|operands| evaluate_constant(self.context, self.body, node, &operands))
        {
            return Some(self.body.add_constant(constant, node.ty));
        }
        match (node.op, &node.args[..]) {
            (Op::Select, &[condition, if_true, if_false]) => {
                self.body.bits(condition).map(|condition| if condition != 0 { if_true } else { if_false })
            }
            (Op::Convert | Op::Upcast | Op::Downcast, &[operand]) => self.replace_if_same_type(inst, operand),
            (Op::Bitcast, &[operand]) if !matches!(abi[node.ty], TypeKind::PtrMem(..)) => {
                self.replace_if_same_type(inst, operand)
            }
            (Op::Offset, &[pointer, bytes]) if self.body.bits(bytes) == Some(0) => {
                self.replace_if_same_type(inst, pointer)
            }
            _ => None,
        }
    }
}
