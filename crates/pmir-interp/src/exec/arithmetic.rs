//! Arithmetic, and the propagation of uninitialised bits.
//!
//! As in MemorySanitizer, bitwise operations, shifts and integer conversions propagate the mask bit by bit: `and x,
//! 0xff` is initialised if the low byte of `x` is. Every other operation uses all bits of its operands. Such a use is
//! an error under `Checks::Source`, and has an uninitialised result under `Checks::Optimised`.

use pmir_ir::{Comparison, Effect, Op, Scalar, UnaryOp, eval};

use crate::error::{InterpResult, Stop};
use crate::machine::Machine;
use crate::machine::body::Instruction;
use crate::value::{Immediate, MaskedBits};

#[inline]
fn to_masked_bits(value: Immediate, scalar: Scalar) -> MaskedBits {
    match value {
        Immediate::Bits { bits, uninit_mask: 0, .. } => MaskedBits { bits, uninit_mask: 0 },
        Immediate::Bits { bits, uninit_mask, .. } => MaskedBits { bits, uninit_mask: uninit_mask & scalar.mask() },
        Immediate::Pointer(pointer) => MaskedBits { bits: pointer.address, uninit_mask: 0 },
        _ => MaskedBits { bits: 0, uninit_mask: scalar.mask() },
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn execute_binary(&self, inst: &Instruction) -> InterpResult<Immediate> {
        self.apply_operator(inst, self.read_register(inst, inst.node.lhs()), self.read_register(inst, inst.node.rhs()))
    }

    #[inline]
    pub(super) fn execute_unary(&self, inst: &Instruction) -> InterpResult<Immediate> {
        self.apply_operator(inst, self.read_register(inst, inst.node.operand()), Immediate::from_bits(0u64))
    }

    pub(super) fn execute_compare(&mut self, inst: &Instruction, comparison: Comparison) -> InterpResult<Immediate> {
        match (self.read_register(inst, inst.node.lhs()), self.read_register(inst, inst.node.rhs())) {
            (Immediate::MemberPointer(lhs), Immediate::MemberPointer(rhs)) => {
                Ok(Immediate::from_bits(self.are_member_pointers_equal(lhs, rhs)? == (comparison == Comparison::Eq)))
            }
            (lhs, rhs) => self.apply_operator(inst, lhs, rhs),
        }
    }

    pub(super) fn execute_select(&self, inst: &Instruction) -> InterpResult<Immediate> {
        let condition = self.read_register(inst, inst.node.condition()).to_bits()?;
        Ok(self.read_register(inst, if condition != 0 { inst.node.if_true() } else { inst.node.if_false() }))
    }

    /// Applies the operator of `inst` to `lhs` and `rhs`. A unary operator ignores `rhs`.
    #[inline]
    fn apply_operator(&self, inst: &Instruction, lhs: Immediate, rhs: Immediate) -> InterpResult<Immediate> {
        let scalar = inst.info.operand_repr.as_scalar();
        let (lhs, rhs) = (to_masked_bits(lhs, scalar), to_masked_bits(rhs, scalar));
        if lhs.uninit_mask | rhs.uninit_mask != 0 {
            return self.propagate_uninit_bits(inst, scalar, lhs, rhs);
        }
        evaluate_operator(inst, scalar, lhs.bits, rhs.bits).map(Immediate::from_bits)
    }

    #[cold]
    fn propagate_uninit_bits(
        &self,
        inst: &Instruction,
        scalar: Scalar,
        lhs: MaskedBits,
        rhs: MaskedBits,
    ) -> InterpResult<Immediate> {
        use pmir_ir::BinaryOp::*;
        let operand = self.find_uninit_operand(inst).unwrap_or(Immediate::UNINIT);
        if self.has_source_checks() && (lhs.uninit_mask == scalar.mask() || rhs.uninit_mask == scalar.mask()) {
            return Err(operand.report_uninit_use());
        }
        let either_mask = lhs.uninit_mask | rhs.uninit_mask;
        let uninit_mask = match inst.node.op {
            Op::Binary(And) => either_mask & (lhs.bits | lhs.uninit_mask) & (rhs.bits | rhs.uninit_mask),
            Op::Binary(Or) => either_mask & (!lhs.bits | lhs.uninit_mask) & (!rhs.bits | rhs.uninit_mask),
            Op::Binary(Xor) | Op::Unary(UnaryOp::Not) => either_mask,
            Op::Binary(Shl | Shr | Rotl | Rotr) | Op::Unary(UnaryOp::Bswap) if rhs.uninit_mask == 0 => {
                evaluate_operator(inst, scalar, lhs.uninit_mask, rhs.bits)?
            }
            Op::Convert if scalar.is_integer() && inst.info.repr.as_scalar().is_integer() => {
                evaluate_operator(inst, scalar, lhs.uninit_mask, 0)?
            }
            Op::Binary(Div | Rem) if rhs.uninit_mask != 0 && scalar.is_integer() => {
                return Err(self.read_register(inst, inst.node.rhs()).report_uninit_use());
            }
            // The conservative default is that the operation uses every bit.
            _ => return self.use_uninit_operand(operand),
        };
        let bits = evaluate_operator(inst, scalar, lhs.bits, rhs.bits)?;
        Ok(Immediate::Bits { bits, uninit_mask, origin: operand.origin() })
    }

    /// Returns the result of a pure operation that uses every bit of the uninitialised `operand`.
    fn use_uninit_operand(&self, operand: Immediate) -> InterpResult<Immediate> {
        if self.has_source_checks() {
            Err(operand.report_uninit_use())
        } else {
            Ok(Immediate::new_uninit(operand.origin()))
        }
    }

    /// Handles the error `stop` of `inst`. The optimiser may execute a pure operation or an `upcast` speculatively, so
    /// an uninitialised operand of one is propagated to its result where the checks allow that.
    #[cold]
    pub(super) fn recover_speculated(&self, inst: &Instruction, stop: Stop) -> InterpResult<Immediate> {
        let may_be_speculated = inst.node.op.effect() == Effect::Pure || inst.node.op == Op::Upcast;
        match self.find_uninit_operand(inst) {
            Some(operand) if may_be_speculated => self.use_uninit_operand(operand),
            _ => Err(stop),
        }
    }

    fn find_uninit_operand(&self, inst: &Instruction) -> Option<Immediate> {
        inst.node.args.iter().map(|&operand| self.read_register(inst, operand)).find(|value| !value.is_initialised())
    }
}

#[inline]
fn evaluate_operator(inst: &Instruction, scalar: Scalar, lhs: u64, rhs: u64) -> InterpResult<u64> {
    Ok(match inst.node.op {
        Op::Binary(op) => match eval::evaluate_binary(op, scalar, lhs, rhs) {
            Ok(bits) => bits,
            Err(eval::DivisionTrap::Overflow) => return Err(Stop::new_trap("division overflow")),
            Err(_) => return Err(Stop::new_trap("division by zero")),
        },
        Op::Unary(op) => eval::evaluate_unary(op, scalar, lhs),
        Op::Compare(op) => eval::evaluate_comparison(op, scalar, lhs, rhs).into(),
        Op::Overflows(op) => eval::evaluate_overflow(op, scalar, lhs, rhs).into(),
        Op::Convert => eval::convert(scalar, inst.info.repr.as_scalar(), lhs),
        op => unreachable!("`{}` is not an arithmetic operation", op.mnemonic()),
    })
}
