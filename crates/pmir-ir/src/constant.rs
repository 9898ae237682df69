//! Compile-time and link-time constants.

use crate::{ClassId, FieldId, FuncId, GlobalId, StringId, Type};

/// A literal or an address. Its type is that of the node that contains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// The bits of a number or `bool`, zero-extended from its width.
    Bits(u64),
    /// A null pointer.
    Null,
    /// The address of a string literal.
    String(StringId),
    /// The address of a function. That of a method or variant may only be called with its exact type, or stored as a
    /// `*void`.
    Function(FuncId),
    /// The address of a global. For a thread-local global, it is that of the current thread's instance.
    Global(GlobalId),
    /// `typeinfo T`: the address of the type's `std::type_info`.
    TypeInfo(Type),
    /// `vtable C, n`: the value of the vptr at byte offset `n` of a complete `C`, as a `*void`.
    Vtable(ClassId, u64),
    /// `vtt C`: the address of the class's VTT, as a `**void`.
    Vtt(ClassId),
    /// A member pointer constant (PTRMEM_CST).
    PtrMem(PtrMemCst),
    /// `undef`: the value of uninitialised memory. It may be replaced by any value of its type.
    Undef,
}

/// PTRMEM_CST: a member and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PtrMemCst {
    /// The null member pointer.
    Null,
    /// `&C::m`: a field at its offset within its declaring class, which depends on the target.
    OwnField(FieldId),
    /// A field at this offset from the start of the pointer's class.
    Field(FieldId, i64),
    /// A method, and the adjustment in bytes that is added to `this`.
    Method(FuncId, i64),
}
