//! Lowers arithmetic, comparisons, `select` and conversions.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, InstructionData, MemFlagsData, Opcode};
use pmir_abi::Target;
use pmir_ir::{BinaryOp, Comparison, Constant, Overflow, PtrMemCst, Scalar, Type, UnaryOp, Value};

use super::Lowering;
use super::values::{LoweredValue, Words, to_clif_type};
use crate::options::Destination;
use crate::trap::TrapReason;

fn is_signed(scalar: Scalar) -> bool {
    scalar.is_signed() == Some(true)
}

impl Lowering<'_> {
    pub(super) fn lower_binary(&mut self, op: BinaryOp, left: Value, right: Value) -> clif::Value {
        let (scalar, lhs, rhs) = (self.get_scalar_type(left), self.use_scalar(left), self.use_scalar(right));
        if scalar.is_float() {
            return match op {
                BinaryOp::Add => self.ins().fadd(lhs, rhs),
                BinaryOp::Sub => self.ins().fsub(lhs, rhs),
                BinaryOp::Mul => self.ins().fmul(lhs, rhs),
                BinaryOp::Div => self.ins().fdiv(lhs, rhs),
                BinaryOp::Rem => self.lower_float_remainder(lhs, rhs),
                BinaryOp::And
                | BinaryOp::Or
                | BinaryOp::Xor
                | BinaryOp::Shl
                | BinaryOp::Shr
                | BinaryOp::Rotl
                | BinaryOp::Rotr
                | BinaryOp::MulHigh => unreachable!("floats have no `{}`", op.mnemonic()),
            };
        }
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && self.unit.destination == Destination::Jit {
            self.emit_division_checks(op, scalar, lhs, rhs, self.body.bits(right));
        }
        match (op, is_signed(scalar)) {
            (BinaryOp::Add, _) => self.ins().iadd(lhs, rhs),
            (BinaryOp::Sub, _) => self.ins().isub(lhs, rhs),
            (BinaryOp::Mul, _) => self.ins().imul(lhs, rhs),
            (BinaryOp::Div, true) => self.ins().sdiv(lhs, rhs),
            (BinaryOp::Div, false) => self.ins().udiv(lhs, rhs),
            (BinaryOp::Rem, true) => self.ins().srem(lhs, rhs),
            (BinaryOp::Rem, false) => self.ins().urem(lhs, rhs),
            (BinaryOp::And, _) => self.ins().band(lhs, rhs),
            (BinaryOp::Or, _) => self.ins().bor(lhs, rhs),
            (BinaryOp::Xor, _) => self.ins().bxor(lhs, rhs),
            (BinaryOp::Shl, _) => self.ins().ishl(lhs, rhs),
            (BinaryOp::Shr, true) => self.ins().sshr(lhs, rhs),
            (BinaryOp::Shr, false) => self.ins().ushr(lhs, rhs),
            (BinaryOp::Rotl, _) => self.ins().rotl(lhs, rhs),
            (BinaryOp::Rotr, _) => self.ins().rotr(lhs, rhs),
            (BinaryOp::MulHigh, true) if scalar.bits() == 64 => self.ins().smulhi(lhs, rhs),
            (BinaryOp::MulHigh, false) if scalar.bits() == 64 => self.ins().umulhi(lhs, rhs),
            (BinaryOp::MulHigh, signed) => {
                let (lhs, rhs) = (self.emit_int_cast(lhs, I64, signed), self.emit_int_cast(rhs, I64, signed));
                let product = self.ins().imul(lhs, rhs);
                let high = self.ins().ushr_imm_u(product, i64::from(scalar.bits()));
                self.ins().ireduce(to_clif_type(scalar), high)
            }
        }
    }

    /// Calls `fmod`, except for the operands with which it would set `errno`: an infinite dividend or a zero divisor.
    fn lower_float_remainder(&mut self, dividend: clif::Value, divisor: clif::Value) -> clif::Value {
        let ty = self.get_clif_type(dividend);
        let (routine, infinity) = match ty {
            F32 => ("fmodf", f32::INFINITY.to_bits().into()),
            _ => ("fmod", f64::INFINITY.to_bits()),
        };
        let (zero, infinity, magnitude) =
            (self.emit_constant(ty, 0), self.emit_constant(ty, infinity), self.ins().fabs(dividend));
        let is_zero = self.ins().fcmp(FloatCC::Equal, divisor, zero);
        let is_infinite = self.ins().fcmp(FloatCC::Equal, magnitude, infinity);
        let is_domain_error = self.ins().bor(is_zero, is_infinite);
        let (invalid, valid, done) = (self.builder.create_block(), self.create_block(), self.create_block());
        self.builder.set_cold_block(invalid);
        self.ins().brif(is_domain_error, invalid, &[], valid, &[]);

        // The product is zero, infinite or NaN, so the quotient is the NaN that `fmod` would return.
        self.builder.switch_to_block(invalid);
        let product = self.ins().fmul(dividend, divisor);
        let nan = self.ins().fdiv(product, product);
        self.ins().jump(done, &[nan.into()]);

        self.builder.switch_to_block(valid);
        let remainder = self.call_runtime(routine, &[dividend, divisor], ty);
        self.ins().jump(done, &[remainder.into()]);

        self.builder.switch_to_block(done);
        self.builder.append_block_param(done, ty)
    }

    /// Emits explicit checks for the operands with which the division instruction would raise a signal, so that the JIT
    /// can report a location.
    fn emit_division_checks(
        &mut self,
        op: BinaryOp,
        scalar: Scalar,
        dividend: clif::Value,
        divisor: clif::Value,
        constant_divisor: Option<u64>,
    ) {
        if constant_divisor.is_none_or(|bits| bits == 0) {
            let is_zero = self.ins().icmp_imm_u(IntCC::Equal, divisor, 0);
            self.emit_trap_if(is_zero, TrapReason::DivisionByZero);
        }
        if op == BinaryOp::Div && is_signed(scalar) && constant_divisor.is_none_or(|bits| bits == scalar.mask()) {
            let min_value = self.emit_constant(to_clif_type(scalar), 1 << (scalar.bits() - 1));
            let (dividend_difference, divisor_difference) =
                (self.ins().bxor(dividend, min_value), self.ins().bnot(divisor));
            let difference = self.ins().bor(dividend_difference, divisor_difference);
            let overflows = self.ins().icmp_imm_u(IntCC::Equal, difference, 0);
            self.emit_trap_if(overflows, TrapReason::DivisionOverflow);
        }
    }

    pub(super) fn lower_unary(&mut self, op: UnaryOp, operand: Value) -> clif::Value {
        let (scalar, value) = (self.get_scalar_type(operand), self.use_scalar(operand));
        match op {
            UnaryOp::Neg if scalar.is_float() => self.ins().fneg(value),
            UnaryOp::Neg => self.ins().ineg(value),
            UnaryOp::Not if scalar == Scalar::Bool => self.ins().icmp_imm_u(IntCC::Equal, value, 0),
            UnaryOp::Not => self.ins().bnot(value),
            UnaryOp::Sqrt => self.ins().sqrt(value),
            UnaryOp::Bswap if scalar.bits() == 8 => value,
            UnaryOp::Bswap => self.ins().bswap(value),
            UnaryOp::Clz => self.ins().clz(value),
            UnaryOp::Ctz => self.ins().ctz(value),
            UnaryOp::Popcount => self.ins().popcnt(value),
        }
    }

    pub(super) fn lower_compare(&mut self, comparison: Comparison, left: Value, right: Value) -> clif::Value {
        if self.is_optimising() {
            for operand in [left, right] {
                if let Some(
                    address @ (Constant::Vtable(..) | Constant::Function(_) | Constant::PtrMem(PtrMemCst::Method(..))),
                ) = self.body.constant(operand)
                {
                    self.compared_addresses.insert(address);
                }
            }
        }
        if self.is_member_pointer(self.body[left].ty) {
            return self.lower_ptrmem_compare(comparison, left, right);
        }
        let (scalar, lhs, rhs) = (self.get_scalar_type(left), self.use_scalar(left), self.use_scalar(right));
        let (float, signed) = match comparison {
            Comparison::Eq => (FloatCC::Equal, IntCC::Equal),
            Comparison::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            Comparison::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            Comparison::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Comparison::Gt => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
            Comparison::Ge => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
        };
        if scalar.is_float() {
            self.ins().fcmp(float, lhs, rhs)
        } else {
            self.ins().icmp(if is_signed(scalar) { signed } else { signed.unsigned() }, lhs, rhs)
        }
    }

    pub(super) fn lower_overflow_check(&mut self, op: Overflow, left: Value, right: Value) -> clif::Value {
        let (scalar, lhs, rhs) = (self.get_scalar_type(left), self.use_scalar(left), self.use_scalar(right));
        let (_, overflows) = match (op, is_signed(scalar)) {
            (Overflow::Add, true) => self.ins().sadd_overflow(lhs, rhs),
            (Overflow::Add, false) => self.ins().uadd_overflow(lhs, rhs),
            (Overflow::Sub, true) => self.ins().ssub_overflow(lhs, rhs),
            (Overflow::Sub, false) => self.ins().usub_overflow(lhs, rhs),
            (Overflow::Mul, true) => self.ins().smul_overflow(lhs, rhs),
            (Overflow::Mul, false) => self.ins().umul_overflow(lhs, rhs),
        };
        overflows
    }

    pub(super) fn lower_select(&mut self, condition: Value, if_true: Value, if_false: Value) -> LoweredValue {
        let (condition, if_true, if_false) =
            (self.use_scalar(condition), self.use_words(if_true), self.use_words(if_false));
        let words: Words = if_true
            .into_iter()
            .zip(if_false)
            .map(|(true_part, false_part)| self.emit_select(condition, true_part, false_part))
            .collect();
        words[..].into()
    }

    fn emit_select(&mut self, condition: clif::Value, if_true: clif::Value, if_false: clif::Value) -> clif::Value {
        let ty = self.get_clif_type(if_true);
        // x86-64 has no conditional move of floats, so Cranelift would branch.
        let select_type = if self.abi.target == Target::X86_64 { ty.as_int() } else { ty };
        let (if_true, if_false) = (self.emit_bitcast(if_true, select_type), self.emit_bitcast(if_false, select_type));
        let selected = self.ins().select(condition, if_true, if_false);
        self.emit_bitcast(selected, ty)
    }

    /// Returns the bits of `value` as the type `to`, which has the same size.
    pub(super) fn emit_bitcast(&mut self, value: clif::Value, to: clif::Type) -> clif::Value {
        if self.get_clif_type(value) == to {
            return value;
        }
        // Cranelift does not fold a bitcast with its inverse, and a chain of float selects has many such pairs.
        let dfg = &self.builder.func.dfg;
        match dfg.value_def(value).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. }) if dfg.value_type(arg) == to => {
                arg
            }
            _ => self.ins().bitcast(to, MemFlagsData::new(), value),
        }
    }

    /// Extends or truncates the integer `value` to the type `to`.
    pub(super) fn emit_int_cast(&mut self, value: clif::Value, to: clif::Type, signed: bool) -> clif::Value {
        let value = match self.extended_loads.get(&value) {
            Some(load) if load.is_signed == signed && to != self.get_clif_type(value) => load.word,
            _ => value,
        };
        match self.get_clif_type(value).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => self.ins().ireduce(to, value),
            std::cmp::Ordering::Less if signed => self.ins().sextend(to, value),
            std::cmp::Ordering::Less => self.ins().uextend(to, value),
        }
    }

    pub(super) fn lower_convert(&mut self, operand: Value, to: Type) -> clif::Value {
        let (from, value) = (self.get_scalar_type(operand), self.use_scalar(operand));
        let to = self.abi.target.resolve_scalar(to.scalar().expect("the result of `convert` is a scalar"));
        let ty = to_clif_type(to);
        match (from.is_float(), to) {
            _ if from == to => value,
            (true, Scalar::Bool) => {
                let zero = self.emit_constant(to_clif_type(from), 0);
                self.ins().fcmp(FloatCC::NotEqual, value, zero)
            }
            (false, Scalar::Bool) => self.ins().icmp_imm_u(IntCC::NotEqual, value, 0),
            (true, Scalar::F64) => self.ins().fpromote(F64, value),
            (true, Scalar::F32) => self.ins().fdemote(F32, value),
            (true, _) if is_signed(to) => self.ins().fcvt_to_sint_sat(ty, value),
            (true, _) => self.ins().fcvt_to_uint_sat(ty, value),
            (false, Scalar::F32 | Scalar::F64) if from == Scalar::U64 => self.ins().fcvt_from_uint(ty, value),
            (false, Scalar::F32 | Scalar::F64) => {
                let wide = if from.bits() == 64 || from == Scalar::U32 { I64 } else { I32 };
                let wide = self.emit_int_cast(value, wide, is_signed(from));
                self.ins().fcvt_from_sint(ty, wide)
            }
            (false, _) => self.emit_int_cast(value, ty, is_signed(from)),
        }
    }

    pub(super) fn lower_bitcast(&mut self, operand: Value, to: Type) -> LoweredValue {
        let mut words = self.convert_to_abi_words(operand);
        words[0] = self.emit_bitcast(words[0], self.get_representation(to).types()[0]);
        if to == Type::BOOL && self.get_clif_type(words[0]) == I8 {
            words[0] = self.ins().band_imm_u(words[0], 1);
        }
        self.convert_from_abi_words(&words, to)
    }
}
