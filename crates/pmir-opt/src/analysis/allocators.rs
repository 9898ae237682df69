//! What the optimiser assumes about the allocation functions of the runtime libraries.

use pmir_abi::{Abi, AllocationFamily, AllocationFunction, AllocationKind, AllocationParameter, Symbol};
use pmir_ir::{Decls, FuncId, Module, Op};

/// Whether the library function named `symbol` returns storage that no other pointer aliases. The aligned forms and
/// the allocator of exception objects are conservatively treated as unknown functions.
pub(super) fn is_noalias_allocator(symbol: &str) -> bool {
    AllocationFunction::from_symbol(symbol).is_some_and(|function| {
        function.returns_fresh_storage()
            && function.family != AllocationFamily::Exception
            && !function.has_parameter(AllocationParameter::Alignment)
    })
}

/// Whether `op` calls the `operator new` that allocates a single object.
pub(super) fn is_object_allocation(decls: &Decls, op: Op) -> bool {
    let Op::Call(callee) = op else { return false };
    let function = decls[callee].explicit_symbol().and_then(|symbol| AllocationFunction::from_symbol(&decls[symbol]));
    function
        .is_some_and(|function| function.family == AllocationFamily::New && function.kind == AllocationKind::Allocate)
}

/// Whether `module` defines one of the [allocators](is_noalias_allocator), and so may have other pointers to their
/// storage.
pub(super) fn is_allocator_replaced(abi: Abi, module: &Module) -> bool {
    let is_allocator = |id: FuncId| match abi[id].explicit_symbol() {
        Some(symbol) => is_noalias_allocator(&abi[symbol]),
        // Only an operator can mangle to an allocator's symbol, which saves mangling every other name.
        None => {
            abi[abi[id].name.last()].starts_with("operator")
                && abi.mangle_symbol(Symbol::Function(id)).is_ok_and(|symbol| is_noalias_allocator(&symbol))
        }
    };
    module.bodies.iter().any(|(id, body)| (body.is_some() || module.deleted_functions.contains(id)) && is_allocator(id))
}
