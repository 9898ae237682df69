//! The side effects of an operation, and the memory that it accesses.

use super::OperandRole;

/// The kind of side effect that an operation has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// None: equal operands produce equal results, and it can be executed speculatively.
    Pure,
    /// Equal operands produce equal results, but it may trap, so it is not executed speculatively. It is dead if its
    /// result is unused.
    MayTrap,
    /// It reads memory, or returns a pointer that is distinct from every other. It is dead if its result is unused.
    Reads,
    /// It writes memory or must be kept for another reason, but runs no other code of the program.
    Writes,
    /// It may run arbitrary code, and throw.
    Calls,
    /// It ends a block.
    Terminates,
}

/// The memory that an operation may read, or may write. An [`OperandRole`] names the operand that points to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Footprint {
    /// No memory.
    Nothing,
    /// As many bytes as the loaded or stored value has.
    Scalar(OperandRole),
    /// The bytes that contain a bit-field of the pointee.
    BitField(OperandRole, crate::FieldId),
    /// The data size of the pointee's type.
    Object(OperandRole),
    /// As many bytes as the [`OperandRole::Length`] operand says.
    Bytes(OperandRole),
    /// The vptr at the start of the pointee.
    Vptr(OperandRole),
    /// Every vptr of the pointee and of its bases.
    AllVptrs(OperandRole),
    /// Any part of the allocation that contains the pointee.
    Allocation(OperandRole),
    /// Any memory whose address has escaped. Accesses that order others, such as atomic and volatile ones, have this
    /// footprint too, so that no access is moved across them.
    Anything,
}

impl Footprint {
    /// The operand that points to the memory. The operation does not capture that pointer.
    #[inline]
    pub fn pointer_role(self) -> Option<OperandRole> {
        match self {
            Self::Scalar(role)
            | Self::BitField(role, _)
            | Self::Object(role)
            | Self::Bytes(role)
            | Self::Vptr(role)
            | Self::AllVptrs(role)
            | Self::Allocation(role) => Some(role),
            Self::Nothing | Self::Anything => None,
        }
    }
}

/// An upper bound on the memory accesses of an operation. An analysis may refine it from the operands' types or the
/// callee's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryEffects {
    /// The memory that it may read.
    pub reads: Footprint,
    /// The memory that it may write.
    pub writes: Footprint,
}
