//! The algebraic identities and canonicalisations of instruction combining.
//!
//! Each function returns the replacement of `inst`, `inst` itself if it was rewritten in place, or `None` if no rule
//! applies. In the canonical form a constant is the right operand, and a constant is added instead of subtracted.
//! No arithmetic identity is applied to floats, because NaNs, signed zeros and rounding invalidate most of them.

use pmir_abi::{VtableId, Word};
use pmir_ir::BinaryOp::*;
use pmir_ir::*;

use super::ScopedTable;
use crate::analysis::{get_inverse_comparison, is_directly_callable, is_float, load_constant_global, strip_offsets};
use crate::lower::folder::Folder;

pub(super) fn simplify_instruction(folder: &mut Folder<ScopedTable>, inst: Value) -> Option<Value> {
    let (abi, body) = (folder.context.abi, &*folder.body);
    let Node { op, ty, ref args, .. } = body[inst];
    match (op, &args[..]) {
        (Op::Binary(op), &[lhs, rhs]) if !is_float(body, inst) => simplify_integer_binary(folder, inst, op, lhs, rhs),
        (Op::Compare(comparison), &[lhs, rhs]) => simplify_comparison(folder, inst, comparison, lhs, rhs),
        (Op::Select, _) => simplify_select(folder, inst),
        (Op::Unary(UnaryOp::Not | UnaryOp::Neg), &[operand]) if body[operand].op == op => Some(body[operand].operand()),
        (Op::Unary(UnaryOp::Not), &[operand]) => {
            let inverse = get_inverse_comparison(body, operand)?;
            folder.rewrite_in_place(inst, Op::Compare(inverse), &[body[operand].lhs(), body[operand].rhs()])
        }
        (Op::Convert, &[inner]) if body[inner].op == Op::Convert => merge_conversions(folder, inst, inner),
        (Op::Bitcast, &[inner]) if body[inner].op == Op::Bitcast => {
            let source = body[inner].operand();
            if [inst, inner, source].iter().any(|&value| abi.types.pointee(body[value].ty).is_none()) {
                return None;
            }
            folder.rewrite_in_place(inst, Op::Bitcast, &[source])
        }
        (Op::Offset, &[inner, offset]) if body[inner].op == Op::Offset => {
            let base = body[inner].pointer();
            let sum = body.bits(offset)?.wrapping_add(body.bits(body[inner].offset())?);
            let sum = folder.body.add_bits(sum, Type::I64);
            folder.rewrite_in_place(inst, Op::Offset, &[base, sum])
        }
        (Op::Index, &[pointer, index]) if body.bits(index) == Some(0) => Some(pointer),
        (Op::Upcast | Op::Downcast, &[pointer]) => {
            let (_, offset) = abi.compute_static_offset(body, inst)?;
            let needs_null_check = offset != 0 && !folder.rules.is_non_null(body, pointer);
            if needs_null_check { None } else { Some(folder.emit_offset(pointer, offset, ty)) }
        }
        (Op::Load, &[pointer]) => fold_constant_load(folder, pointer, ty),
        (Op::CallIndirect, &[callee, ref arguments @ ..]) => {
            let Some(Constant::Function(function)) = body.constant(callee) else { return None };
            if !is_directly_callable(&abi, function, body[callee].ty) {
                return None;
            }
            folder.rewrite_in_place(inst, Op::Call(function), &Values::from(arguments))
        }
        _ => None,
    }
}

/// Rewrites `convert (convert %x)` as one conversion, if `inner` preserves the value or the bits that `inst` uses.
fn merge_conversions(folder: &mut Folder<ScopedTable>, inst: Value, inner: Value) -> Option<Value> {
    let (target, body) = (folder.context.abi.target, &*folder.body);
    let source = body[inner].operand();
    let source_type = target.resolve_scalar(body[source].ty.scalar()?);
    let inner_type = target.resolve_scalar(body[inner].ty.scalar()?);
    let result_type = target.resolve_scalar(body[inst].ty.scalar()?);
    if source_type.is_float() || !inner_type.is_integer() {
        return None;
    }
    let preserves_value = source_type == Scalar::Bool
        || (inner_type.bits() > source_type.bits() && (target.is_signed(inner_type) || !target.is_signed(source_type)));
    let preserves_low_bits = result_type.is_integer() && result_type.bits() <= inner_type.bits();
    if preserves_value || preserves_low_bits { folder.rewrite_in_place(inst, Op::Convert, &[source]) } else { None }
}

fn simplify_integer_binary(
    folder: &mut Folder<ScopedTable>,
    inst: Value,
    op: BinaryOp,
    lhs: Value,
    rhs: Value,
) -> Option<Value> {
    let (ty, body) = (folder.body[inst].ty, &mut *folder.body);
    let scalar = folder.context.abi.target.resolve_scalar(ty.scalar()?);
    // These operations are also associative.
    let is_commutative = matches!(op, Add | Mul | And | Or | Xor);
    let Some(constant) = body.bits(rhs) else {
        return match op {
            _ if is_commutative && body.bits(lhs).is_some() => {
                folder.rewrite_in_place(inst, Op::Binary(op), &[rhs, lhs])
            }
            And | Or if lhs == rhs => Some(lhs),
            Sub | Xor if lhs == rhs => Some(body.add_bits(0, ty)),
            And if ty == Type::BOOL => merge_range_check(folder, inst, lhs, rhs),
            _ => None,
        };
    };
    match (op, constant) {
        (Add | Sub | Or | Xor | Shl | Shr | Rotl | Rotr, 0) | (Mul | Div, 1) => Some(lhs),
        (Mul | And, 0) => Some(rhs),
        (And, _) if constant == scalar.mask() => Some(lhs),
        (Or, _) if constant == scalar.mask() => Some(rhs),
        (Xor, _) if constant == scalar.mask() => folder.rewrite_in_place(inst, Op::Unary(UnaryOp::Not), &[lhs]),
        (Sub, _) => {
            let negated = body.add_bits(constant.wrapping_neg(), ty);
            folder.rewrite_in_place(inst, Op::Binary(Add), &[lhs, negated])
        }
        // Reassociate `(x op c1) op c2` as `x op (c1 op c2)`.
        _ if is_commutative && body[lhs].op == Op::Binary(op) => {
            let variable = body[lhs].lhs();
            let combined = eval::evaluate_binary(op, scalar, body.bits(body[lhs].rhs())?, constant).ok()?;
            let combined = body.add_bits(combined, ty);
            folder.rewrite_in_place(inst, Op::Binary(op), &[variable, combined])
        }
        _ => None,
    }
}

/// Rewrites `x >= low and x <= high` as `x - low <= high - low`, for an unsigned `x` and constant bounds.
fn merge_range_check(
    folder: &mut Folder<ScopedTable>,
    inst: Value,
    lower_check: Value,
    upper_check: Value,
) -> Option<Value> {
    let body = &mut *folder.body;
    if body[lower_check].op != Op::Compare(Comparison::Ge) || body[upper_check].op != Op::Compare(Comparison::Le) {
        return None;
    }
    let (value, low, high) = (body[lower_check].lhs(), body[lower_check].rhs(), body[upper_check].rhs());
    let ty = body[value].ty;
    let is_unsigned = ty.scalar().is_some_and(|scalar| scalar.is_integer() && scalar.is_signed() == Some(false));
    if !is_unsigned || body[upper_check].lhs() != value {
        return None;
    }
    let width = body.bits(high)?.checked_sub(body.bits(low)?)?;
    let width = body.add_bits(width, ty);
    let difference = folder.emit(Op::Binary(Sub), ty, &[value, low]);
    folder.rewrite_in_place(inst, Op::Compare(Comparison::Le), &[difference, width])
}

fn simplify_comparison(
    folder: &mut Folder<ScopedTable>,
    inst: Value,
    comparison: Comparison,
    lhs: Value,
    rhs: Value,
) -> Option<Value> {
    use Comparison::*;
    let body = &mut *folder.body;
    let Some(constant) = body.constant(rhs) else {
        if body.constant(lhs).is_some() {
            let swapped = match comparison {
                Lt => Gt,
                Gt => Lt,
                Le => Ge,
                Ge => Le,
                Eq | Ne => comparison,
            };
            return folder.rewrite_in_place(inst, Op::Compare(swapped), &[rhs, lhs]);
        }
        if lhs == rhs && !is_float(body, lhs) {
            return Some(body.add_bits(matches!(comparison, Eq | Le | Ge).into(), Type::BOOL));
        }
        return None;
    };
    let node = &body[lhs];
    if node.op == Op::Select && body.constant(node.if_true()).is_some() && body.constant(node.if_false()).is_some() {
        let (condition, if_true, if_false) = (node.condition(), node.if_true(), node.if_false());
        let if_true = folder.emit(Op::Compare(comparison), Type::BOOL, &[if_true, rhs]);
        let if_false = folder.emit(Op::Compare(comparison), Type::BOOL, &[if_false, rhs]);
        return folder.rewrite_in_place(inst, Op::Select, &[condition, if_true, if_false]);
    }
    if !matches!(comparison, Eq | Ne) {
        return None;
    }
    match constant {
        Constant::Null if folder.rules.is_non_null(body, lhs) => {
            Some(body.add_bits((comparison == Ne).into(), Type::BOOL))
        }
        Constant::Bits(bits) if node.ty == Type::BOOL => {
            let is_identity = (bits != 0) == (comparison == Eq);
            if is_identity { Some(lhs) } else { folder.rewrite_in_place(inst, Op::Unary(UnaryOp::Not), &[lhs]) }
        }
        Constant::Bits(0) if node.op == Op::Convert && body[node.operand()].ty == Type::BOOL => {
            let boolean = node.operand();
            let false_constant = body.add_bits(0, Type::BOOL);
            folder.rewrite_in_place(inst, Op::Compare(comparison), &[boolean, false_constant])
        }
        _ => None,
    }
}

fn simplify_select(folder: &mut Folder<ScopedTable>, inst: Value) -> Option<Value> {
    let body = &*folder.body;
    let node = &body[inst];
    let (condition, if_true, if_false) = (node.condition(), node.if_true(), node.if_false());
    if if_true == if_false {
        return Some(if_true);
    }
    match (node.ty, body.bits(if_true), body.bits(if_false)) {
        (Type::BOOL, Some(1), Some(0)) => Some(condition),
        (Type::BOOL, Some(0), Some(1)) => folder.rewrite_in_place(inst, Op::Unary(UnaryOp::Not), &[condition]),
        _ if body[condition].op == Op::Unary(UnaryOp::Not) => {
            folder.rewrite_in_place(inst, Op::Select, &[body[condition].operand(), if_false, if_true])
        }
        _ => None,
    }
}

/// Folds a load of type `ty` from a `constant` global, or of an offset entry from a vtable.
fn fold_constant_load(folder: &mut Folder<ScopedTable>, pointer: Value, ty: Type) -> Option<Value> {
    let abi = folder.context.abi;
    let (base, offset) = strip_offsets(abi, folder.body, pointer);
    let constant = match folder.body.constant(base)? {
        Constant::Global(global) => load_constant_global(folder.context, global, offset, ty)?,
        Constant::Vtable(class, vptr) if ty == Type::I64 && offset % 8 == 0 => {
            let Word::Int(word) = abi.vtable(VtableId::Complete(class)).find_entry(vptr as i64, offset)?.to_word()
            else {
                return None;
            };
            Constant::Bits(word as u64)
        }
        _ => return None,
    };
    Some(folder.body.add_constant(constant, ty))
}
