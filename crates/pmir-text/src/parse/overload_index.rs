//! An index of overload sets by type, which finds a function's previous declaration in constant time.

use pmir_ir::*;
use rustc_hash::FxHashMap;

/// Indexes the overload sets with more than one function. A set is identified by its first function.
#[derive(Default)]
pub(super) struct OverloadIndex {
    by_type: FxHashMap<(FuncId, Type), FuncId>,
    by_parameters: FxHashMap<(FuncId, Type), FuncId>,
}

impl OverloadIndex {
    /// Records that `function` is being added to the non-empty set `overloads`.
    pub fn add_overload(&mut self, decls: &Decls, overloads: &[FuncId], function: FuncId) {
        let first = overloads[0];
        if overloads.len() == 1 {
            self.insert_function(decls, first, first);
        }
        self.insert_function(decls, first, function);
    }

    fn insert_function(&mut self, decls: &Decls, first_overload: FuncId, function: FuncId) {
        let ty = decls[function].ty;
        self.by_type.entry((first_overload, ty)).or_insert(function);
        self.by_parameters.entry((first_overload, erase_result_type(decls, ty))).or_insert(function);
    }

    /// Returns the element of `overloads` with the type `ty`, or otherwise one that differs from `ty` only in its
    /// result type.
    pub fn find_redeclared(&self, decls: &Decls, overloads: &[FuncId], ty: Type) -> Option<FuncId> {
        match *overloads {
            [] => None,
            [only] => (decls[only].ty == ty
                || erase_result_type(decls, decls[only].ty) == erase_result_type(decls, ty))
            .then_some(only),
            [first, ..] => (self.by_type.get(&(first, ty)))
                .or_else(|| self.by_parameters.get(&(first, erase_result_type(decls, ty))))
                .copied(),
        }
    }
}

fn erase_result_type(decls: &Decls, function: Type) -> Type {
    let signature = decls.types.signature(function).expect("a function has a function type");
    decls.types.function(Signature { result: Type::VOID, ..signature.clone() })
}
