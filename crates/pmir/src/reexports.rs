//! The items of the inner crates that are part of the public API.

/// Types, declarations and opcodes: what a [builder] takes, and what
/// [`Module::decls`](crate::Module::decls) returns.
///
/// [`Op`](ir::Op), [`TypeKind`](ir::TypeKind) and the other enums gain variants as the IR grows, so a `match` on one
/// of them needs a wildcard arm.
pub mod ir {
    pub use pmir_ir::{
        Access, AtomicOp, Base, BinaryOp, Class, ClassId, ClassKind, Comparison, Constant, Constness, Decls,
        Diagnostic, Dispatch, EnumId, Field, FieldId, FuncId, Function, FunctionKind, Global, GlobalId, ItemName,
        Linkage, Location, Name, Op, Origin, Overflow, PointerKind, PtrMemCst, Scalar, Signature, Span, StringId, Type,
        TypeKind, Types, UnaryOp, Variant,
    };
}

/// Builds a module without going through text.
///
/// Declare classes, functions and globals with a [`ModuleBuilder`](builder::ModuleBuilder), define each function with
/// a [`FunctionBuilder`](builder::FunctionBuilder), and pass the result to [`Module::build`](crate::Module::build).
/// Each instruction is type-checked as it is added.
pub mod builder {
    pub use pmir_ir::builder::{
        Arg, Attribute, BuildError, BuildResult, Data, FunctionBuilder, Item, Label, ModuleBuilder, Successor, Val,
        Variable,
    };
}

/// The results of queries on [`Layouts::abi`](crate::Layouts::abi): class layouts, vtables, VTTs, symbols and argument
/// locations, as the Itanium C++ ABI and the target's psABI define them.
pub mod abi {
    pub use pmir_abi::{
        Abi, AddressPoint, Argument, ArgumentLocation, BaseCast, Bits, CallLayout, ClassLayout, Overrider, PassingMode,
        Piece, PrimaryBase, RegisterClass, ResultLocation, SlotContent, Symbol, Thunk, VirtualBase, VirtualStep,
        VtableEntries, VtableEntry, VtableGroup, VtableId, Vtt, VttEntry, Word,
    };
}
