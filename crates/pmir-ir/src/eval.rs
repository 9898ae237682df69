//! The semantics of scalar operations, shared by constant folding and the interpreter.
//!
//! A value is a bit pattern, zero-extended from the width of its type. The caller must first resolve `char` and `wchar`
//! to the target's signed or unsigned type.

use crate::{BinaryOp, Comparison, Overflow, Scalar, UnaryOp};

/// The reason that an integer division traps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DivisionTrap {
    /// The divisor is zero.
    ByZero,
    /// The minimum value of a signed type was divided by -1.
    Overflow,
}

/// Decodes `bits` as an integer or `bool` of type `ty`.
pub fn decode_integer(ty: Scalar, bits: u64) -> i128 {
    let unused_bit_count = 64 - ty.bits();
    if ty.is_signed().expect("the target has resolved the type") {
        (((bits << unused_bit_count) as i64) >> unused_bit_count).into()
    } else {
        bits.into()
    }
}

/// Decodes `bits` as a floating-point number of type `ty`.
pub fn decode_float(ty: Scalar, bits: u64) -> f64 {
    if ty == Scalar::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

// An `f64` has more than twice the precision of an `f32`, so computing in `f64` and then rounding to `f32` causes no
// double-rounding error.
fn encode_float(ty: Scalar, value: f64) -> u64 {
    if ty == Scalar::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn get_value_range(ty: Scalar) -> std::ops::RangeInclusive<i128> {
    let min = decode_integer(ty, 1 << (ty.bits() - 1)).min(0);
    min..=min + i128::from(ty.mask())
}

/// Evaluates `op` on `lhs` and `rhs`, which have the type `ty`.
pub fn evaluate_binary(op: BinaryOp, ty: Scalar, lhs: u64, rhs: u64) -> Result<u64, DivisionTrap> {
    if ty.is_float() {
        let (lhs, rhs) = (decode_float(ty, lhs), decode_float(ty, rhs));
        let result = match op {
            BinaryOp::Add => lhs + rhs,
            BinaryOp::Sub => lhs - rhs,
            BinaryOp::Mul => lhs * rhs,
            BinaryOp::Div => lhs / rhs,
            BinaryOp::Rem => lhs % rhs,
            _ => unreachable!("the verifier rejects `{}` of floats", op.mnemonic()),
        };
        return Ok(encode_float(ty, result));
    }
    let (lhs_value, rhs_value, width) = (decode_integer(ty, lhs), decode_integer(ty, rhs), ty.bits());
    let count = rhs as u32 % width;
    let rotate_left = |count: u32| (u128::from(lhs) << count | u128::from(lhs) >> (width - count)) as i128;
    let exact = match op {
        BinaryOp::Add => lhs_value + rhs_value,
        BinaryOp::Sub => lhs_value - rhs_value,
        BinaryOp::Mul => lhs_value.wrapping_mul(rhs_value),
        BinaryOp::MulHigh => lhs_value.wrapping_mul(rhs_value) >> width,
        BinaryOp::Div | BinaryOp::Rem if rhs_value == 0 => return Err(DivisionTrap::ByZero),
        BinaryOp::Div if !get_value_range(ty).contains(&(lhs_value / rhs_value)) => return Err(DivisionTrap::Overflow),
        BinaryOp::Div => lhs_value / rhs_value,
        BinaryOp::Rem => lhs_value % rhs_value,
        BinaryOp::And => lhs_value & rhs_value,
        BinaryOp::Or => lhs_value | rhs_value,
        BinaryOp::Xor => lhs_value ^ rhs_value,
        BinaryOp::Shl => lhs_value << count,
        BinaryOp::Shr => lhs_value >> count,
        BinaryOp::Rotl => rotate_left(count),
        BinaryOp::Rotr => rotate_left(width - count),
    };
    Ok(exact as u64 & ty.mask())
}

/// Evaluates `op` on `operand`, which has the type `ty`.
pub fn evaluate_unary(op: UnaryOp, ty: Scalar, lhs: u64) -> u64 {
    let unused_bit_count = 64 - ty.bits();
    let result = match op {
        UnaryOp::Neg if ty.is_float() => lhs ^ 1 << (ty.bits() - 1),
        UnaryOp::Neg => lhs.wrapping_neg(),
        UnaryOp::Not => !lhs,
        UnaryOp::Sqrt => encode_float(ty, decode_float(ty, lhs).sqrt()),
        UnaryOp::Bswap => lhs.swap_bytes() >> unused_bit_count,
        UnaryOp::Clz => (lhs.leading_zeros() - unused_bit_count).into(),
        UnaryOp::Ctz => lhs.trailing_zeros().min(ty.bits()).into(),
        UnaryOp::Popcount => lhs.count_ones().into(),
    };
    result & ty.mask()
}

/// Compares `lhs` with `rhs`, which have the type `ty`. Pointers are compared as `u64`.
pub fn evaluate_comparison(op: Comparison, ty: Scalar, lhs: u64, rhs: u64) -> bool {
    let order = if ty.is_float() {
        decode_float(ty, lhs).partial_cmp(&decode_float(ty, rhs))
    } else {
        Some(decode_integer(ty, lhs).cmp(&decode_integer(ty, rhs)))
    };
    order.map_or(op == Comparison::Ne, |order| match op {
        Comparison::Eq => order.is_eq(),
        Comparison::Ne => order.is_ne(),
        Comparison::Lt => order.is_lt(),
        Comparison::Le => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::Ge => order.is_ge(),
    })
}

/// Whether the exact result of `op` on `lhs` and `rhs` is outside the range of `ty`.
pub fn evaluate_overflow(op: Overflow, ty: Scalar, lhs: u64, rhs: u64) -> bool {
    let (lhs_value, rhs_value) = (decode_integer(ty, lhs), decode_integer(ty, rhs));
    let exact = match op {
        Overflow::Add => lhs_value + rhs_value,
        Overflow::Sub => lhs_value - rhs_value,
        Overflow::Mul => lhs_value.saturating_mul(rhs_value),
    };
    !get_value_range(ty).contains(&exact)
}

/// Converts `operand` between scalar types. A float saturates when it is converted to an integer.
pub fn convert(from: Scalar, to: Scalar, lhs: u64) -> u64 {
    if from == to {
        return lhs;
    }
    if from.is_float() {
        let value = decode_float(from, lhs);
        return match to {
            Scalar::Bool => (value != 0.0).into(),
            Scalar::F32 | Scalar::F64 => encode_float(to, value),
            _ => (value as i128).clamp(*get_value_range(to).start(), *get_value_range(to).end()) as u64 & to.mask(),
        };
    }
    let value = decode_integer(from, lhs);
    match to {
        Scalar::Bool => (value != 0).into(),
        // Converting through `f64` would round twice.
        Scalar::F32 => (value as f32).to_bits().into(),
        Scalar::F64 => (value as f64).to_bits(),
        _ => value as u64 & to.mask(),
    }
}
