//! Maps each mnemonic to its instruction format, which determines the syntax that follows the mnemonic.

use std::sync::LazyLock;

use pmir_ir::*;
use rustc_hash::FxHashMap;

/// The syntax of an instruction after its mnemonic.
#[derive(Clone, Copy)]
pub(crate) enum InstructionFormat {
    /// A comma-separated list of operands, as in `add %a, 1`.
    WithOperands(Op),
    /// One type, as in `sizeof i32`.
    WithType(fn(Type) -> Op),
    /// The name of a global, as in `guard_acquire @flag`.
    WithGlobal(fn(GlobalId) -> Op),
    /// A pointer, a field name and an optional value, as in `field %p, Point::x`.
    WithField(fn(FieldId) -> Op),
    BaseOffset,
    Call,
    VCall,
    Construct,
    New,
    NewArray,
    InitBase,
    InitField,
    Delegate,
    Throw,
    Jump,
    Branch,
    Switch,
    Catch,
    Constant(ConstantFormat),
}

/// The syntax of a constant-producing instruction after its mnemonic.
#[derive(Clone, Copy)]
pub(crate) enum ConstantFormat {
    Literal,
    MemberPointer,
    TypeInfo,
    Vtable,
    Vtt,
    Address,
    Undef,
}

#[rustfmt::skip]
const OPERAND_LIST_OPS: &[Op] = {
    use Op::*;
    &[
        Select, Convert, Bitcast, Load, Store, Index, Element, Offset, Copy, Zero, MemCopy, MemMove, MemSet,
        VolatileLoad, VolatileStore, AtomicLoad, AtomicStore, AtomicCas, Fence, VaStart, VaArg, Upcast, Downcast,
        DynCast, TypeId, Launder, PtrMemPlus, PtrMemRef, Destroy, DestroyExact, DestroyAtExit, Delete, DeleteArray,
        IsComplete, SetVptrs, Built, Vptr, PtrMemWord, PtrMemOffset, Cold, Readable, BeginCatch, EndCatch, Return, Trap,
        Unreachable, Rethrow, Resume, Terminate,
    ]
};

const CUSTOM_FORMATS: &[(&str, InstructionFormat)] = &[
    ("sizeof", InstructionFormat::WithType(Op::SizeOf)),
    ("alignof", InstructionFormat::WithType(Op::AlignOf)),
    ("alloca", InstructionFormat::WithType(Op::Alloca)),
    ("guard_acquire", InstructionFormat::WithGlobal(Op::GuardAcquire)),
    ("guard_release", InstructionFormat::WithGlobal(Op::GuardRelease)),
    ("guard_abort", InstructionFormat::WithGlobal(Op::GuardAbort)),
    ("field", InstructionFormat::WithField(Op::Field)),
    ("load_bits", InstructionFormat::WithField(Op::LoadBits)),
    ("store_bits", InstructionFormat::WithField(Op::StoreBits)),
    ("base_offset", InstructionFormat::BaseOffset),
    ("call", InstructionFormat::Call),
    ("vcall", InstructionFormat::VCall),
    ("construct", InstructionFormat::Construct),
    ("new", InstructionFormat::New),
    ("new_array", InstructionFormat::NewArray),
    ("init_base", InstructionFormat::InitBase),
    ("init_field", InstructionFormat::InitField),
    ("delegate", InstructionFormat::Delegate),
    ("throw", InstructionFormat::Throw),
    ("jump", InstructionFormat::Jump),
    ("branch", InstructionFormat::Branch),
    ("switch", InstructionFormat::Switch),
    ("catch", InstructionFormat::Catch),
    ("const", InstructionFormat::Constant(ConstantFormat::Literal)),
    ("ptrmem_cst", InstructionFormat::Constant(ConstantFormat::MemberPointer)),
    ("typeinfo", InstructionFormat::Constant(ConstantFormat::TypeInfo)),
    ("vtable", InstructionFormat::Constant(ConstantFormat::Vtable)),
    ("vtt", InstructionFormat::Constant(ConstantFormat::Vtt)),
    ("address", InstructionFormat::Constant(ConstantFormat::Address)),
    ("undef", InstructionFormat::Constant(ConstantFormat::Undef)),
];

static FORMATS: LazyLock<FxHashMap<&str, InstructionFormat>> = LazyLock::new(|| {
    let operand_list_ops = (OPERAND_LIST_OPS.iter().copied())
        .chain(BinaryOp::ALL.iter().copied().map(Op::Binary))
        .chain(UnaryOp::ALL.iter().copied().map(Op::Unary))
        .chain(Comparison::ALL.iter().copied().map(Op::Compare))
        .chain(Overflow::ALL.iter().copied().map(Op::Overflows))
        .chain(AtomicOp::ALL.iter().copied().map(Op::Atomic));
    operand_list_ops
        .map(|op| (op.mnemonic(), InstructionFormat::WithOperands(op)))
        .chain(CUSTOM_FORMATS.iter().copied())
        .collect()
});

impl InstructionFormat {
    pub fn from_opcode(opcode: &str) -> Option<InstructionFormat> {
        FORMATS.get(opcode).copied()
    }
}

/// Returns the mnemonics of all instructions in sorted order.
pub fn opcodes() -> Vec<&'static str> {
    let mut opcodes: Vec<_> = FORMATS.keys().copied().collect();
    opcodes.sort_unstable();
    opcodes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_opcode_except_internal_ones_has_a_format() {
        let missing: Vec<_> =
            Op::mnemonics().filter(|mnemonic| InstructionFormat::from_opcode(mnemonic).is_none()).collect();
        assert_eq!(missing, ["param", "thrown"]);
    }
}
