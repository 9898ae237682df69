//! Object file symbols, and the words of which the ABI's tables consist.

use pmir_ir::{ClassId, FuncId, GlobalId, Type};

use crate::{Abi, Thunk, VtableId};

/// An entity that an object file defines or references. [`Abi::mangle_symbol`] returns its mangled name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A function, a method, or a constructor or destructor variant.
    Function(FuncId),
    /// A global variable or static data member.
    Global(GlobalId),
    /// The guard variable of a global (2.8): a zero-initialised word whose first byte is set once the global is
    /// initialised.
    Guard(GlobalId),
    /// A thunk that adjusts `this` or a covariant result.
    Thunk(Thunk),
    /// The vtable group of a complete object, or a construction vtable group.
    Vtable(VtableId),
    /// The virtual table table (VTT) of a class with virtual bases.
    Vtt(ClassId),
    /// The `std::type_info` of a type. Create it with [`Abi::get_type_info_symbol`], which strips references.
    TypeInfo(Type),
    /// The name string of a `std::type_info`, whose contents [`Abi::mangle_type_name`] returns.
    TypeName(Type),
    /// A function that the C++ runtime library defines.
    RuntimeFunction(&'static str),
    /// A data object that the C++ runtime library defines.
    RuntimeData(&'static str),
}

impl Symbol {
    /// Returns whether the symbol refers to code and not to data.
    pub fn is_code(self) -> bool {
        matches!(self, Symbol::Function(_) | Symbol::Thunk(_) | Symbol::RuntimeFunction(_))
    }
}

/// Eight bytes of constant data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    /// An integer that needs no relocation.
    Int(i64),
    /// The address of a symbol plus an addend, which is 0 for a code symbol.
    Address(Symbol, i64),
}

impl Abi<'_> {
    /// Returns the contents of `symbol` if it is a vtable group, a VTT or a `std::type_info`.
    pub fn build_table_words(self, symbol: Symbol) -> Option<Vec<Word>> {
        match symbol {
            Symbol::Vtable(id) => Some(self.vtable(id).entries.iter().map(|entry| entry.to_word()).collect()),
            Symbol::Vtt(class) => Some(self.vtt(class).entries.iter().map(|entry| entry.to_word()).collect()),
            Symbol::TypeInfo(ty) => Some(self.build_rtti_words(ty)),
            _ => None,
        }
    }
}
