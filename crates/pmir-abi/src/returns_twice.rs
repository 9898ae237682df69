//! Identifies the calls that may return twice, like those with LLVM's `returns_twice` attribute.

use pmir_ir::{Body, Decls, Function, Op, Type, Value};

use crate::Abi;

/// Returns whether `function` is `setjmp` or another C library function that may return twice.
fn is_returns_twice(decls: &Decls, function: &Function) -> bool {
    function.explicit_symbol().is_some_and(|symbol| {
        matches!(decls[symbol].trim_start_matches('_'), "setjmp" | "sigsetjmp" | "vfork" | "getcontext")
    })
}

pub(crate) fn find_returns_twice_types(decls: &Decls) -> Vec<Type> {
    decls.functions.values().filter(|function| is_returns_twice(decls, function)).map(|function| function.ty).collect()
}

impl Abi<'_> {
    /// Returns whether `inst` may call `setjmp` or another function that returns twice. An indirect call may do so if
    /// the module declares such a function with the callee's type.
    pub fn may_return_twice(self, body: &Body, inst: Value) -> bool {
        match body[inst].op {
            Op::Call(callee) => is_returns_twice(&self, &self[callee]),
            Op::CallIndirect => self.tables.returns_twice_types.iter().any(|&ty| {
                self.types
                    .pointee(body[body[inst].callee()].ty)
                    .is_some_and(|callee| self.types.are_compatible(callee, ty))
            }),
            _ => false,
        }
    }
}
