//! The opcode table. Each row states an operation's mnemonic, the roles of its operands, its side effect, and the
//! memory that it accesses. No column has a default, so a new opcode cannot be mistaken for a harmless one.

mod effects;
mod operands;
mod operators;

pub use effects::{Effect, Footprint, MemoryEffects};
pub use operands::OperandRole;
pub use operators::{AtomicOp, BinaryOp, Comparison, Overflow, UnaryOp};

use crate::{ClassId, Constant, FieldId, FuncId, GlobalId, Type};

/// The [`MemoryEffects`] of a row. An effect that does not imply them must list them.
macro_rules! memory_effects {
    (Pure) => { MemoryEffects { reads: Nothing, writes: Nothing } };
    (Calls) => { MemoryEffects { reads: Anything, writes: Anything } };
    (Reads { reads: $reads:expr }) => { MemoryEffects { reads: $reads, writes: Nothing } };
    (Writes { $($footprints:tt)* }) => { MemoryEffects { $($footprints)* } };
    (Terminates { $($footprints:tt)* }) => { MemoryEffects { $($footprints)* } };
}

macro_rules! ops {
    (
        families {$(
            $(#[$family_doc:meta])*
            $family:ident($operator:ty) [$($family_role:ident),*] $family_effect:ident $({ $($family_memory:tt)* })?,
        )*}
        $(
            needs_expansion = $needs_expansion:literal {$(
                $(#[$doc:meta])*
                $variant:ident $(($($name:ident: $payload:ty),*))? $mnemonic:literal [$($role:ident),*]
                $effect:ident $({ $($memory:tt)* })?,
            )*}
        )*
    ) => {
        /// The operation of a node. Each variant's documentation lists the [roles](OperandRole) of its operands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $(
                #[doc = concat!("Operands: `", stringify!([$($family_role),*]), "`.")]
                $(#[$family_doc])*
                $family($operator),
            )*
            $($(
                #[doc = concat!("`", $mnemonic, "`. Operands: `", stringify!([$($role),*]), "`.")]
                $(#[$doc])*
                $variant $(($($payload),*))?,
            )*)*
        }

        const _: () = {
            $(assert!(OperandRole::are_in_order(&[$(OperandRole::$family_role),*]));)*
            $($(assert!(OperandRole::are_in_order(&[$(OperandRole::$role),*]));)*)*
        };

        impl Op {
            /// The opcode in the text form.
            pub fn mnemonic(self) -> &'static str {
                match self {
                    $(Op::$family(operator) => operator.mnemonic(),)*
                    $($(Op::$variant { .. } => $mnemonic,)*)*
                }
            }

            /// The mnemonic of every operation. Some operations share one.
            pub fn mnemonics() -> impl Iterator<Item = &'static str> {
                [$($($mnemonic,)*)*].into_iter()$(.chain(<$operator>::ALL.iter().map(|operator| operator.mnemonic())))*
            }

            /// The roles of the operands, in order. The last may be optional, or a list.
            #[inline]
            pub fn operand_roles(self) -> &'static [OperandRole] {
                match self {
                    $(Op::$family(_) => &[$(OperandRole::$family_role),*],)*
                    $($(Op::$variant { .. } => &[$(OperandRole::$role),*],)*)*
                }
            }

            /// The kind of side effect.
            #[inline]
            pub fn effect(self) -> Effect {
                match self {
                    Op::Binary(BinaryOp::Div | BinaryOp::Rem) => Effect::MayTrap,
                    $(Op::$family(_) => Effect::$family_effect,)*
                    $($(Op::$variant { .. } => Effect::$effect,)*)*
                }
            }

            /// The memory that the operation may read and write.
            #[inline]
            #[allow(unused_variables, reason = "every row names its payload, and only some footprints use it")]
            pub fn memory_effects(self) -> MemoryEffects {
                use Footprint::*;
                use OperandRole::{Pointer, SourcePointer};
                match self {
                    $(Op::$family(_) => memory_effects!($family_effect $({ $($family_memory)* })?),)*
                    $($(Op::$variant $(($($name),*))? => memory_effects!($effect $({ $($memory)* })?),)*)*
                }
            }

            /// Whether the `expand` pass replaces the operation, so that no later [phase](crate::Phase) contains it.
            #[inline]
            pub fn needs_expansion(self) -> bool {
                match self {
                    $(Op::$family(_) => false,)*
                    $($(Op::$variant { .. } => $needs_expansion,)*)*
                }
            }
        }
    };
}

ops! {
    families {
        Binary(BinaryOp) [Lhs, Rhs] Pure,
        Unary(UnaryOp) [Operand] Pure,
        Compare(Comparison) [Lhs, Rhs] Pure,
        Overflows(Overflow) [Lhs, Rhs] Pure,
        Atomic(AtomicOp) [Pointer, StoredValue] Writes { reads: Anything, writes: Anything },
    }

    needs_expansion = false {
        /// It is in no block, and any instruction of the body may use it.
        Const(constant: Constant) "const" [] Pure,
        /// A block parameter.
        Param "param" [] Pure,
        /// The exception. It is in no block, and is only used as the first argument of an unwind edge.
        Thrown "thrown" [] Pure,

        Select "select" [Condition, IfTrue, IfFalse] Pure,
        Convert "convert" [Operand] Pure,
        /// It traps if the operand is a field pointer with offset -1.
        Bitcast "bitcast" [Operand] Pure,
        SizeOf(ty: Type) "sizeof" [] Pure,
        AlignOf(ty: Type) "alignof" [] Pure,
        /// The payload is the derived class, then the base.
        BaseOffset(derived: ClassId, base: ClassId) "base_offset" [] Pure,

        /// A stack slot of this type.
        Alloca(ty: Type) "alloca" [] Reads { reads: Nothing },
        Load "load" [Pointer] Reads { reads: Scalar(Pointer) },
        Store "store" [Pointer, StoredValue] Writes { reads: Nothing, writes: Scalar(Pointer) },
        Field(field: FieldId) "field" [Pointer] Pure,
        LoadBits(field: FieldId) "load_bits" [Pointer] Reads { reads: BitField(Pointer, field) },
        StoreBits(field: FieldId) "store_bits" [Pointer, StoredValue]
            Writes { reads: BitField(Pointer, field), writes: BitField(Pointer, field) },
        Index "index" [Pointer, Index] Pure,
        Element "element" [Pointer, Index] Pure,
        Offset "offset" [Pointer, Offset] Pure,
        Copy "copy" [Pointer, SourcePointer] Writes { reads: Object(SourcePointer), writes: Object(Pointer) },
        Zero "zero" [Pointer] Writes { reads: Nothing, writes: Object(Pointer) },
        /// The source and the destination must not overlap.
        MemCopy "mem_copy" [Pointer, SourcePointer, Length]
            Writes { reads: Bytes(SourcePointer), writes: Bytes(Pointer) },
        MemMove "mem_move" [Pointer, SourcePointer, Length]
            Writes { reads: Bytes(SourcePointer), writes: Bytes(Pointer) },
        MemSet "mem_set" [Pointer, StoredValue, Length] Writes { reads: Nothing, writes: Bytes(Pointer) },
        VolatileLoad "volatile_load" [Pointer] Writes { reads: Anything, writes: Anything },
        VolatileStore "volatile_store" [Pointer, StoredValue] Writes { reads: Anything, writes: Anything },
        AtomicLoad "atomic_load" [Pointer] Writes { reads: Anything, writes: Anything },
        AtomicStore "atomic_store" [Pointer, StoredValue] Writes { reads: Anything, writes: Anything },
        /// It returns the old value.
        AtomicCas "atomic_cas" [Pointer, Expected, Replacement] Writes { reads: Anything, writes: Anything },
        Fence "fence" [] Writes { reads: Anything, writes: Anything },
        VaStart "va_start" [Pointer] Writes { reads: Anything, writes: Anything },
        VaArg "va_arg" [Pointer] Writes { reads: Anything, writes: Anything },

        /// The offset of a virtual base is read from the vtable.
        Upcast "upcast" [Pointer] Reads { reads: Vptr(Pointer) },
        Downcast "downcast" [Pointer] Pure,
        DynCast "dyncast" [Pointer] Reads { reads: Allocation(Pointer) },
        TypeId "typeid" [Pointer] Reads { reads: Vptr(Pointer) },
        Launder "launder" [Pointer] Reads { reads: Nothing },

        /// PTRMEM_PLUS_EXPR.
        PtrMemPlus "ptrmem_plus" [MemberPointer, Offset] Pure,
        /// PTRMEM_REF. Applying a method pointer may read the vptr of the adjusted object.
        PtrMemRef "ptrmem_ref" [Pointer, Member] Reads { reads: Anything },

        Call(callee: FuncId) "call" [Arguments] Calls,
        CallIndirect "call" [Callee, TrailingArguments] Calls,
        VCall(method: FuncId) "vcall" [Arguments] Calls,

        /// It sets every vptr of the pointee's class: as in a complete object, or from a VTT as in a base subobject.
        SetVptrs "set_vptrs" [Pointer, Vtt] Writes { reads: Nothing, writes: AllVptrs(Pointer) },
        /// It returns its operand, and records that a complete object of the pointee's class was just constructed there.
        Built "built" [Pointer] Writes { reads: Nothing, writes: Nothing },
        /// It returns the vptr of a dynamic object, as a `*void`.
        Vptr "vptr" [Pointer] Reads { reads: Vptr(Pointer) },
        /// It returns the `ptr` word of a non-null method pointer, as a `u64`.
        PtrMemWord "ptrmem_word" [MemberPointer] Pure,
        /// It returns the `this` adjustment or the field offset of a non-null member pointer, as an `i64`.
        PtrMemOffset "ptrmem_offset" [MemberPointer] Pure,

        /// A hint that the block is rarely executed.
        Cold "cold" [] Writes { reads: Nothing, writes: Nothing },
        /// An assumption that the non-virtual part of the pointee's class is dereferenceable.
        Readable "readable" [Pointer] Writes { reads: Nothing, writes: Nothing },

        BeginCatch "begin_catch" [Exception] Writes { reads: Anything, writes: Anything },

        /// It has one edge.
        Jump "jump" [] Terminates { reads: Nothing, writes: Nothing },
        /// It has the edge for a true condition, then that for a false one.
        Branch "branch" [Condition] Terminates { reads: Nothing, writes: Nothing },
        /// It has an edge for each case, then the default edge.
        Switch "switch" [Selector, Cases] Terminates { reads: Nothing, writes: Nothing },
        Return "return" [ReturnValue] Terminates { reads: Nothing, writes: Nothing },
        Trap "trap" [] Terminates { reads: Nothing, writes: Nothing },
        Unreachable "unreachable" [] Terminates { reads: Nothing, writes: Nothing },
        /// It has an edge for each case, then the default edge. A case is a `typeinfo`, or null for `...`.
        Catch "catch" [Exception, Cases] Terminates { reads: Nothing, writes: Nothing },
        /// The exception leaves the function.
        Resume "resume" [Exception] Terminates { reads: Nothing, writes: Nothing },
        /// It calls `std::terminate`. `unwind terminate` is an edge to a landing pad that contains only this.
        Terminate "terminate" [Exception] Terminates { reads: Anything, writes: Anything },
    }

    needs_expansion = true {
        /// It returns its pointer. There is no constructor for a type that is neither a class nor an array of one.
        Construct(constructor: Option<FuncId>) "construct" [Pointer, TrailingArguments] Calls,
        New(constructor: Option<FuncId>) "new" [Arguments] Calls,
        NewArray "new_array" [ElementCount] Calls,
        Destroy "destroy" [Pointer] Calls,
        /// It does not dispatch on a virtual destructor.
        DestroyExact "destroy_exact" [Pointer] Calls,
        DestroyAtExit "destroy_at_exit" [Pointer] Writes { reads: Anything, writes: Anything },
        Delete "delete" [Pointer] Calls,
        DeleteArray "delete_array" [Pointer] Calls,
        /// The base is the constructor's class.
        InitBase(constructor: FuncId) "init_base" [Arguments] Calls,
        InitField(field: FieldId, constructor: FuncId) "init_field" [Arguments] Calls,
        /// Another constructor of the same class performs every construction step.
        Delegate(constructor: FuncId) "delegate" [Arguments] Calls,
        IsComplete "is_complete" [] Pure,
        /// It returns true if the caller must initialise the global.
        GuardAcquire(global: GlobalId) "guard_acquire" [] Calls,
        GuardRelease(global: GlobalId) "guard_release" [] Writes { reads: Anything, writes: Anything },
        GuardAbort(global: GlobalId) "guard_abort" [] Writes { reads: Anything, writes: Anything },
        EndCatch "end_catch" [] Calls,
        /// It may have an unwind edge. Without a constructor, the only argument is the thrown value.
        Throw(ty: Type, constructor: Option<FuncId>) "throw" [Arguments]
            Terminates { reads: Anything, writes: Anything },
        /// It may have an unwind edge.
        Rethrow "rethrow" [] Terminates { reads: Anything, writes: Anything },
    }
}

impl Op {
    /// Whether the operation may have an unwind edge.
    #[inline]
    pub fn may_unwind(self) -> bool {
        self.effect() == Effect::Calls || matches!(self, Op::Throw(..) | Op::Rethrow)
    }

    /// Whether the operation is dead when its result is unused.
    #[inline]
    pub fn is_removable(self) -> bool {
        matches!(self.effect(), Effect::Pure | Effect::MayTrap | Effect::Reads)
    }
}
