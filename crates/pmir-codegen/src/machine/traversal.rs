//! Defines every symbol that is reachable from a set of roots.
//!
//! A symbol's references are known only after it is lowered, so this is a worklist algorithm that compiles as it goes.
//! `SymbolEntry::try_claim` assigns each symbol to exactly one thread. The order of the results depends on
//! scheduling, and `program` sorts them.

use std::sync::{Mutex, PoisonError};

use pmir_abi::Symbol;
use pmir_ir::Diagnostic;
use rayon::Scope;

use super::Definition;
use super::function::FunctionCompiler;
use super::{data, stubs};
use crate::lower::FunctionSource;
use crate::symbols::{CodegenUnit, SymbolId, SymbolKey};

pub struct DefinedSymbol {
    pub id: SymbolId,
    pub result: Result<Definition, Diagnostic>,
}

/// Defines `roots` and all symbols that they reference, directly or indirectly.
pub fn define_reachable(unit: &CodegenUnit<'_>, roots: &[SymbolId]) -> Vec<DefinedSymbol> {
    if unit.module.is_small() { define_sequentially(unit, roots) } else { define_in_parallel(unit, roots) }
}

/// Generates the contents of `id`. For a function, `on_reference` receives each referenced symbol before Cranelift
/// runs, so that other threads can start on those.
pub fn define_symbol(
    unit: &CodegenUnit<'_>,
    id: SymbolId,
    compiler: &mut FunctionCompiler,
    on_reference: &mut dyn FnMut(SymbolId),
) -> Result<Definition, Diagnostic> {
    let mut compile = |source| compiler.compile(unit, id, source, on_reference);
    match unit.symbols[id].key {
        SymbolKey::Abi(Symbol::Function(function)) => compile(FunctionSource::Body(function)),
        SymbolKey::Abi(Symbol::Thunk(thunk)) if thunk.result.is_identity() => stubs::define_thunk(unit, thunk),
        SymbolKey::Abi(Symbol::Thunk(thunk)) => {
            stubs::require_complete(unit.abi, thunk, unit.abi.signature(thunk.function).params.iter().copied())?;
            compile(FunctionSource::CovariantThunk(thunk))
        }
        SymbolKey::Helper(helper) => compile(FunctionSource::Helper(helper)),
        SymbolKey::VariadicStub(callee) => Ok(stubs::define_variadic_stub(unit, callee)),
        SymbolKey::IndirectVariadicStub(bytes) => Ok(stubs::define_indirect_variadic_stub(bytes)),
        SymbolKey::RealignStub { bytes, align } => Ok(stubs::define_realign_stub(bytes, align)),
        SymbolKey::Abi(Symbol::Global(global)) => data::define_global(unit, global),
        SymbolKey::Abi(Symbol::Guard(_)) => Ok(data::define_guard()),
        SymbolKey::Abi(Symbol::TypeName(ty)) => Ok(data::define_c_string(unit.abi.mangle_type_name(ty)?.as_bytes())),
        SymbolKey::Abi(table @ (Symbol::Vtable(_) | Symbol::Vtt(_) | Symbol::TypeInfo(_))) => {
            Ok(data::define_table(unit, table))
        }
        SymbolKey::Abi(Symbol::RuntimeFunction(name) | Symbol::RuntimeData(name)) => {
            unreachable!("`{name}` is an import")
        }
        SymbolKey::String(string) => Ok(data::define_c_string(&unit.abi[string])),
        SymbolKey::IndirectPointer(target) => Ok(data::define_pointer(target)),
    }
}

/// For a small module, waking other threads would take longer than compiling it.
fn define_sequentially(unit: &CodegenUnit<'_>, roots: &[SymbolId]) -> Vec<DefinedSymbol> {
    let mut worker = Worker::default();
    let mut worklist = roots.to_vec();
    while let Some(id) = worklist.pop() {
        if unit.symbols[id].try_claim() {
            let result = define_symbol(unit, id, &mut worker.compiler, &mut |_| {});
            worklist.extend(result.iter().flat_map(Definition::references));
            worker.defined.push(DefinedSymbol { id, result });
        }
    }
    worker.defined
}

fn define_in_parallel(unit: &CodegenUnit<'_>, roots: &[SymbolId]) -> Vec<DefinedSymbol> {
    let workers = (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect();
    let traversal = ParallelTraversal { unit, workers };
    rayon::scope(|scope| {
        for &root in roots {
            traversal.schedule_symbol(scope, root);
        }
    });
    let workers = traversal.workers.into_iter();
    workers.flat_map(|worker| worker.into_inner().expect("`rayon::scope` propagates any panic").defined).collect()
}

#[derive(Default)]
struct Worker {
    compiler: FunctionCompiler,
    defined: Vec<DefinedSymbol>,
}

struct ParallelTraversal<'a> {
    unit: &'a CodegenUnit<'a>,
    /// The state of each thread, by its index in the pool.
    workers: Vec<Mutex<Worker>>,
}

impl ParallelTraversal<'_> {
    /// Spawns a task that defines `id`, unless it is an import or has been claimed.
    fn schedule_symbol<'s>(&'s self, scope: &Scope<'s>, id: SymbolId) {
        if !self.unit.symbols[id].try_claim() {
            return;
        }
        scope.spawn(move |scope| {
            // `define_symbol` never waits for other tasks, so this thread cannot start one while it holds the lock.
            let thread_index = rayon::current_thread_index().expect("a task runs in the pool");
            let mut worker = self.workers[thread_index].lock().unwrap_or_else(PoisonError::into_inner);
            let mut on_reference = |target| self.schedule_symbol(scope, target);
            let result = define_symbol(self.unit, id, &mut worker.compiler, &mut on_reference);
            // Unwind tables and Cranelift's library calls add references that lowering does not report.
            result.iter().flat_map(Definition::references).for_each(on_reference);
            worker.defined.push(DefinedSymbol { id, result });
        });
    }
}
