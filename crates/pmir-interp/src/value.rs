//! The run-time values of SSA registers: scalars with a mask of uninitialised bits, pointers with provenance, and
//! symbolic member pointers.

use pmir_abi::Abi;
use pmir_ir::{FieldId, FuncId, Scalar, Type, TypeKind, eval};

use crate::error::{InterpResult, Stop, UninitOrigin};
use crate::interner::Interned;

/// The handle of an allocation. Entries of the allocation table are reused, and `generation` detects a stale handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AllocId {
    pub index: u32,
    pub generation: u32,
}

/// The memory that a pointer is allowed to access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provenance {
    /// The pointer was derived from this allocation, and may access no other.
    Allocation(AllocId),
    /// The pointer was cast from an integer, and may access any exposed allocation, like Miri's wildcard provenance.
    Unknown,
    /// The pointer refers to memory that foreign code owns, whose accesses are not checked.
    Foreign,
}

/// A logical timestamp, which is incremented whenever storage is reused for another dynamic type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(pub u32);

impl Epoch {
    /// The epoch of a pointer that never becomes stale, such as `this` in a destructor.
    pub const ALWAYS: Epoch = Epoch(u32::MAX);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pointer {
    pub address: u64,
    pub provenance: Provenance,
    /// The epoch in which the pointer was created. Dispatch is valid only on the dynamic type of that epoch.
    pub epoch: Epoch,
    /// The past-the-end address that the pointer was derived from, which it must not access.
    pub array_end: Option<Interned>,
}

impl Pointer {
    pub const NULL: Pointer = Pointer::from_address(0);

    pub const fn from_address(address: u64) -> Self {
        Self { address, provenance: Provenance::Unknown, epoch: Epoch::ALWAYS, array_end: None }
    }

    pub fn is_null(self) -> bool {
        self.address == 0
    }

    pub fn add_offset(self, bytes: i64) -> Self {
        Self { address: self.address.wrapping_add_signed(bytes), ..self }
    }
}

/// The function that a method pointer refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MethodTarget {
    Named(FuncId),
    /// A virtual method that was decoded from bytes, so only its byte offset in the vtable is known.
    Slot(u64),
    /// A non-virtual method that was decoded from bytes, so only its address is known.
    Address(u64),
}

/// The symbolic form of a pointer to member, which is independent of the ABI's encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemberPointer {
    Null,
    /// The field, unless the pointer was decoded from bytes, and its byte offset.
    Field(Option<FieldId>, i64),
    /// The method and its `this` adjustment in bytes.
    Method(MethodTarget, i64),
}

/// The handle of an interned sequence of upcasts, which converts a covariant result.
pub(crate) type ConversionId = Interned;

/// The target of a call, after virtual dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Callee {
    pub function: FuncId,
    /// The statically named function, which `function` may override.
    pub named: FuncId,
    /// The conversion from the covariant result type of `function` to the result type of `named`.
    pub conversion: Option<ConversionId>,
}

impl Callee {
    pub fn new_direct(function: FuncId) -> Self {
        Self { function, named: function, conversion: None }
    }
}

/// The value of an SSA register.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Immediate {
    /// A zero-extended number or `bool`, or a value of any type that has a nonzero `uninit_mask`.
    Bits {
        bits: u64,
        uninit_mask: u64,
        origin: UninitOrigin,
    },
    Pointer(Pointer),
    MemberPointer(MemberPointer),
    /// The result of `ptrmem_ref` on a method pointer: an interned [`Callee`] and its adjusted `this`.
    BoundMethod(Interned, Pointer),
    /// An exception in flight, identified by the address of its exception object.
    Exception(u64),
    /// The result of a trapping division that is dead code, or a value that was computed from such a result.
    Dead,
}

impl Immediate {
    pub const UNINIT: Immediate = Immediate::new_uninit(UninitOrigin::NONE);

    pub const fn new_uninit(origin: UninitOrigin) -> Self {
        Immediate::Bits { bits: 0, uninit_mask: u64::MAX, origin }
    }

    pub fn from_bits(bits: impl Into<u64>) -> Self {
        Immediate::Bits { bits: bits.into(), uninit_mask: 0, origin: UninitOrigin::NONE }
    }

    pub fn is_initialised(self) -> bool {
        !matches!(self, Immediate::Bits { uninit_mask: 1.., .. })
    }

    /// Returns the bits of a number or the address of a pointer. It fails if any bit is uninitialised.
    #[inline]
    pub fn to_bits(self) -> InterpResult<u64> {
        match self {
            Immediate::Bits { bits, uninit_mask: 0, .. } => Ok(bits),
            Immediate::Pointer(pointer) => Ok(pointer.address),
            _ => Err(self.report_uninit_use()),
        }
    }

    #[inline]
    pub fn to_pointer(self) -> InterpResult<Pointer> {
        if let Immediate::Pointer(pointer) = self { Ok(pointer) } else { self.to_bits().map(Pointer::from_address) }
    }

    pub fn to_member_pointer(self) -> InterpResult<MemberPointer> {
        if let Immediate::MemberPointer(member) = self { Ok(member) } else { Err(self.report_uninit_use()) }
    }

    pub fn origin(self) -> UninitOrigin {
        if let Immediate::Bits { origin, .. } = self { origin } else { UninitOrigin::NONE }
    }

    /// Creates the error for a use of this uninitialised value.
    #[cold]
    pub fn report_uninit_use(self) -> Stop {
        Stop::new_ub("use of an uninitialised value").with_origin(self.origin())
    }
}

/// The in-memory representation of a first-class type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repr {
    /// A scalar type, with `char` and `wchar` resolved for the target.
    Scalar(Scalar),
    Pointer,
    FieldPointer,
    MethodPointer,
    /// A type that cannot be loaded or stored, such as `void` or a class.
    Other,
}

impl Repr {
    pub fn from_type(abi: Abi, ty: Type) -> Self {
        match abi[ty] {
            TypeKind::Scalar(scalar) | TypeKind::Enum(_, scalar) => {
                Repr::Scalar(abi.target.resolve_scalar(scalar.value_form()))
            }
            TypeKind::Pointer(..) => Repr::Pointer,
            TypeKind::PtrMem(..) if abi.types.is_method_pointer(ty) => Repr::MethodPointer,
            TypeKind::PtrMem(..) => Repr::FieldPointer,
            _ => Repr::Other,
        }
    }

    pub fn size(self) -> u64 {
        match self {
            Repr::Scalar(scalar) => u64::from(scalar.bits() / 8),
            Repr::Pointer | Repr::FieldPointer => 8,
            Repr::MethodPointer => 16,
            Repr::Other => 0,
        }
    }

    /// Whether values of `self` and `other` are passed identically. The signedness of an integer is ignored.
    pub fn is_abi_compatible(self, other: Self) -> bool {
        match (self, other) {
            (Repr::Scalar(lhs), Repr::Scalar(rhs)) => self.size() == other.size() && lhs.is_float() == rhs.is_float(),
            _ => self == other,
        }
    }

    /// Returns the scalar type for arithmetic and comparisons, in which a pointer is a `u64`.
    pub fn as_scalar(self) -> Scalar {
        if let Repr::Scalar(scalar) = self { scalar } else { Scalar::U64 }
    }
}

/// Returns a mask of the low `width` bits, where `width` is at most 64.
pub(crate) fn get_low_mask(width: u32) -> u64 {
    u64::MAX.checked_shr(64 - width).unwrap_or(0)
}

/// Sign-extends or zero-extends the low `width` bits of `bits`, according to the signedness of `scalar`.
pub(crate) fn extend_bits(bits: u64, width: u32, scalar: Scalar) -> u64 {
    if scalar.is_signed() == Some(true) {
        ((bits << (64 - width)) as i64 >> (64 - width)) as u64
    } else {
        bits & get_low_mask(width)
    }
}

/// Applies C's default argument promotions to a variadic argument.
pub(crate) fn promote_argument(value: Immediate, repr: Repr) -> TypedValue {
    let (Immediate::Bits { bits, uninit_mask, origin }, Repr::Scalar(scalar)) = (value, repr) else {
        return TypedValue { value, repr };
    };
    let (bits, promoted) = match scalar {
        Scalar::F32 => (eval::convert(Scalar::F32, Scalar::F64, bits), Scalar::F64),
        _ if scalar.bits() < 32 => (extend_bits(bits, scalar.bits(), scalar) & Scalar::I32.mask(), Scalar::I32),
        _ => return TypedValue { value, repr },
    };
    let value = if uninit_mask == 0 { Immediate::from_bits(bits) } else { Immediate::new_uninit(origin) };
    TypedValue { value, repr: Repr::Scalar(promoted) }
}

/// A value together with its representation.
#[derive(Clone, Copy)]
pub(crate) struct TypedValue {
    pub value: Immediate,
    pub repr: Repr,
}

/// Up to 64 bits, of which those that are set in `uninit_mask` are uninitialised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MaskedBits {
    pub bits: u64,
    pub uninit_mask: u64,
}

impl MaskedBits {
    /// Returns the bits if all of them are initialised.
    pub fn to_initialised(self) -> Option<u64> {
        if self.uninit_mask == 0 { Some(self.bits) } else { None }
    }
}
