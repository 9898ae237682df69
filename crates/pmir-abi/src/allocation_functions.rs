//! The allocation and deallocation functions of the C and C++ runtime libraries, like LLVM's `MemoryBuiltins`.
//!
//! The optimiser, the code generator and the interpreter derive their knowledge of these functions from one table,
//! [`AllocationFunction::ALL`]. A function that is absent from it is an ordinary external function.

use pmir_ir::{Signature, Type};

/// A set of allocation functions and the deallocation functions that match them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocationFamily {
    /// `malloc`, its variants, and `free`.
    Malloc,
    /// `operator new` and `operator delete`.
    New,
    /// `operator new[]` and `operator delete[]`.
    NewArray,
    /// `__cxa_allocate_exception` and `__cxa_free_exception`.
    Exception,
}

/// The effect of an allocation function on the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocationKind {
    /// Returns a pointer to uninitialised storage that no other pointer aliases.
    Allocate,
    /// Returns a pointer to zero-filled storage that no other pointer aliases.
    AllocateZeroed,
    /// Stores a pointer to uninitialised storage through [`AllocationParameter::Output`], and returns an error code.
    AllocateIndirect,
    /// Moves the contents of [`AllocationParameter::Pointer`] to a new allocation, and returns a pointer to that.
    Reallocate,
    /// Frees [`AllocationParameter::Pointer`].
    Deallocate,
}

/// The role of a parameter of an allocation function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocationParameter {
    /// The existing allocation.
    Pointer,
    /// The size in bytes of the allocation, or of one element if the function also takes a [`Self::Count`].
    Size,
    /// The number of elements.
    Count,
    /// The alignment in bytes.
    Alignment,
    /// The address that receives the pointer to the new allocation.
    Output,
}

/// An allocation or deallocation function of the runtime libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocationFunction {
    /// The linker symbol, which is the same on both targets.
    pub symbol: &'static str,
    /// The function's effect on the heap.
    pub kind: AllocationKind,
    /// Storage must be allocated and freed by functions of the same family.
    pub family: AllocationFamily,
    /// The role of each parameter, in order.
    pub parameters: &'static [AllocationParameter],
}

macro_rules! allocation_functions {
    ($($symbol:literal $kind:ident $family:ident ($($parameter:ident),*);)*) => {
        &[$(AllocationFunction {
            symbol: $symbol,
            kind: AllocationKind::$kind,
            family: AllocationFamily::$family,
            parameters: &[$(AllocationParameter::$parameter),*],
        }),*]
    };
}

impl AllocationFunction {
    /// Every known function. The `nothrow` operators are omitted, since the library defines them in terms of these.
    pub const ALL: &[Self] = allocation_functions! {
        "_Znwm" Allocate New (Size);
        "_Znam" Allocate NewArray (Size);
        "_ZnwmSt11align_val_t" Allocate New (Size, Alignment);
        "_ZnamSt11align_val_t" Allocate NewArray (Size, Alignment);
        "_ZdlPv" Deallocate New (Pointer);
        "_ZdlPvm" Deallocate New (Pointer, Size);
        "_ZdlPvSt11align_val_t" Deallocate New (Pointer, Alignment);
        "_ZdlPvmSt11align_val_t" Deallocate New (Pointer, Size, Alignment);
        "_ZdaPv" Deallocate NewArray (Pointer);
        "_ZdaPvm" Deallocate NewArray (Pointer, Size);
        "_ZdaPvSt11align_val_t" Deallocate NewArray (Pointer, Alignment);
        "_ZdaPvmSt11align_val_t" Deallocate NewArray (Pointer, Size, Alignment);
        "__cxa_allocate_exception" Allocate Exception (Size);
        "__cxa_free_exception" Deallocate Exception (Pointer);
        "malloc" Allocate Malloc (Size);
        "calloc" AllocateZeroed Malloc (Count, Size);
        "realloc" Reallocate Malloc (Pointer, Size);
        "aligned_alloc" Allocate Malloc (Alignment, Size);
        "memalign" Allocate Malloc (Alignment, Size);
        "posix_memalign" AllocateIndirect Malloc (Output, Alignment, Size);
        "free" Deallocate Malloc (Pointer);
    };

    /// Returns the function whose linker symbol is `symbol`.
    pub fn from_symbol(symbol: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|function| function.symbol == symbol)
    }

    /// Returns the first function of `family` and `kind` that takes exactly `parameters`.
    pub fn find_overload(
        family: AllocationFamily,
        kind: AllocationKind,
        parameters: &[AllocationParameter],
    ) -> Option<&'static Self> {
        let mut functions = Self::ALL.iter();
        functions
            .find(|function| function.family == family && function.kind == kind && function.parameters == parameters)
    }

    /// Returns the index of the parameter that has `role`.
    pub fn get_parameter_index(&self, role: AllocationParameter) -> Option<usize> {
        self.parameters.iter().position(|&parameter| parameter == role)
    }

    /// Whether one of the parameters has `role`.
    pub fn has_parameter(&self, role: AllocationParameter) -> bool {
        self.parameters.contains(&role)
    }

    /// Whether the result points to new storage, which contains no pointers and which no other pointer aliases.
    pub fn returns_fresh_storage(&self) -> bool {
        matches!(self.kind, AllocationKind::Allocate | AllocationKind::AllocateZeroed)
    }

    /// Whether the function reports failure by throwing `std::bad_alloc`. All other functions are `noexcept`.
    pub fn may_throw(&self) -> bool {
        self.kind == AllocationKind::Allocate
            && matches!(self.family, AllocationFamily::New | AllocationFamily::NewArray)
    }

    /// Builds the IR signature of the function.
    pub fn build_signature(&self) -> Signature {
        use {AllocationKind::*, AllocationParameter::*};
        let get_type = |parameter: &AllocationParameter| match parameter {
            Pointer | Output => Type::VOID_PTR,
            Size | Count | Alignment => Type::U64,
        };
        let result = match self.kind {
            Allocate | AllocateZeroed | Reallocate => Type::VOID_PTR,
            AllocateIndirect => Type::I32,
            Deallocate => Type::VOID,
        };
        Signature::new(self.parameters.iter().map(get_type).collect::<Vec<_>>(), result)
    }

    /// Returns the operator that the library's definition of this operator calls (C++ \[new.delete\]): a sized
    /// `delete` calls the unsized one, and an array operator calls the single-object one.
    pub fn find_default_callee(&self) -> Option<&'static Self> {
        if self.kind == AllocationKind::Deallocate && self.has_parameter(AllocationParameter::Size) {
            let mut parameters = self.parameters.to_vec();
            parameters.retain(|&parameter| parameter != AllocationParameter::Size);
            Self::find_overload(self.family, self.kind, &parameters)
        } else if self.family == AllocationFamily::NewArray {
            Self::find_overload(AllocationFamily::New, self.kind, self.parameters)
        } else {
            None
        }
    }
}

/// Whether `symbol` is a global `operator new`, `new[]`, `delete` or `delete[]` with any parameters. This includes the
/// `nothrow` and placement forms, which [`AllocationFunction::ALL`] omits.
pub fn is_global_allocation_operator(symbol: &str) -> bool {
    matches!(symbol.get(..4), Some("_Znw" | "_Zna" | "_Zdl" | "_Zda"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operator_rows_match_their_mangled_names() {
        for function in AllocationFunction::ALL {
            let mut expected = String::from(match (function.family, function.kind) {
                (AllocationFamily::New, AllocationKind::Allocate) => "_Znw",
                (AllocationFamily::NewArray, AllocationKind::Allocate) => "_Zna",
                (AllocationFamily::New, _) => "_Zdl",
                (AllocationFamily::NewArray, _) => "_Zda",
                _ => {
                    assert!(!is_global_allocation_operator(function.symbol));
                    continue;
                }
            });
            for parameter in function.parameters {
                expected += match parameter {
                    AllocationParameter::Pointer => "Pv",
                    AllocationParameter::Size => "m",
                    _ => "St11align_val_t",
                };
            }
            assert_eq!(function.symbol, expected);
        }
    }

    #[test]
    fn default_callees_drop_the_size_before_the_array_form() {
        let first = AllocationFunction::from_symbol("_ZdaPvmSt11align_val_t");
        let chain = std::iter::successors(first, |function| function.find_default_callee());
        let symbols: Vec<_> = chain.map(|function| function.symbol).collect();
        assert_eq!(symbols, ["_ZdaPvmSt11align_val_t", "_ZdaPvSt11align_val_t", "_ZdlPvSt11align_val_t"]);
    }
}
