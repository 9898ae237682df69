//! Properties of single values and instructions. Each query inspects a bounded number of nodes.

use pmir_abi::Abi;
use pmir_ir::*;

use crate::tuning::TUNING;

/// Whether `inst` may be executed on a path on which the program does not execute it.
pub(crate) fn can_speculate(decls: &Decls, body: &Body, inst: Value) -> bool {
    let node = &body[inst];
    match node.op {
        // A floating-point remainder is a library call.
        Op::Binary(BinaryOp::Rem) if is_float(body, inst) => false,
        Op::Binary(BinaryOp::Div | BinaryOp::Rem) => !may_division_trap(body, node),
        // Encoding a field pointer traps if its offset is -1.
        Op::Bitcast => !matches!(decls[body[node.operand()].ty], TypeKind::PtrMem(..)),
        op => op.effect() == Effect::Pure,
    }
}

/// Whether control may fail to reach the instruction after `inst`: a call may not return, an atomic access may wait
/// forever, and a division or the encoding of a field pointer may trap.
pub(crate) fn may_not_return(abi: Abi, body: &Body, inst: Value) -> bool {
    let node = &body[inst];
    match node.op {
        Op::Store => abi.may_have_offset_minus_one(body[node.stored_value()].ty),
        Op::Bitcast => abi.may_have_offset_minus_one(body[node.operand()].ty),
        Op::Binary(BinaryOp::Div | BinaryOp::Rem) => may_division_trap(body, node),
        op => op.effect() == Effect::MayTrap || may_run_other_code(op),
    }
}

/// Whether `op` may run code outside the body, or synchronise with another thread or a signal handler. Afterwards,
/// escaped memory may contain other values and objects of other types.
pub(crate) fn may_run_other_code(op: Op) -> bool {
    op.memory_effects().writes == Footprint::Anything
}

/// An integer division may trap unless its divisor is a constant other than 0 and -1.
fn may_division_trap(body: &Body, division: &Node) -> bool {
    let Some(scalar) = division.ty.scalar() else { return true };
    !scalar.is_float() && body.bits(division.rhs()).is_none_or(|divisor| divisor == 0 || divisor == scalar.mask())
}

/// Decomposes `pointer` into a base pointer and a constant offset in bytes.
pub(crate) fn strip_offsets(abi: Abi, body: &Body, mut pointer: Value) -> (Value, i64) {
    let mut total_offset = 0i64;
    for _ in 0..TUNING.max_pointer_lookup_depth {
        let Some((base, offset)) = abi.compute_static_offset(body, pointer) else { break };
        pointer = base;
        total_offset = total_offset.wrapping_add(offset);
    }
    (pointer, total_offset)
}

/// Whether an indirect call of `function` through a pointer of type `pointer_type` is equivalent to a direct call.
pub(crate) fn is_directly_callable(decls: &Decls, function: FuncId, pointer_type: Type) -> bool {
    let has_same_signature =
        decls.types.pointee(pointer_type).is_some_and(|ty| decls.types.are_compatible(ty, decls[function].ty));
    has_same_signature && decls[function].this_class().is_none()
}

pub(crate) fn is_float(body: &Body, value: Value) -> bool {
    body[value].ty.scalar().is_some_and(Scalar::is_float)
}

/// The predicate that is true exactly when the instruction `compare` is false. An ordered comparison of floats has
/// none, because it is false for a NaN in both directions.
pub(crate) fn get_inverse_comparison(body: &Body, compare: Value) -> Option<Comparison> {
    use Comparison::*;
    let Op::Compare(comparison) = body[compare].op else { return None };
    Some(match comparison {
        Eq => Ne,
        Ne => Eq,
        _ if is_float(body, body[compare].lhs()) => return None,
        Lt => Ge,
        Le => Gt,
        Gt => Le,
        Ge => Lt,
    })
}

/// Whether the definition of `pointer` proves that it is not null.
pub(crate) fn is_non_null(body: &Body, mut pointer: Value) -> bool {
    for _ in 0..TUNING.max_pointer_lookup_depth {
        match body[pointer].op {
            Op::Const(constant) => return !matches!(constant, Constant::Null | Constant::Undef),
            Op::Alloca(_) | Op::Built | Op::Vptr | Op::TypeId => return true,
            Op::Field(_) | Op::Element | Op::Upcast | Op::Downcast | Op::Launder => pointer = body[pointer].pointer(),
            _ => break,
        }
    }
    false
}
