//! Finds the functions that are reachable from the module's roots, and those whose address is taken.
//!
//! The roots are the externally visible definitions, the startup functions and the roots in the options. A
//! breadth-first traversal, parallel within each depth, follows three kinds of edge:
//!
//! - the references that code generation emits, which [`Abi::for_each_reference`] lists;
//! - the references that devirtualisation may introduce, such as the methods of a class that `built` names;
//! - the edges between a class's tables and its key function, which are emitted together.
//!
//! ```text
//! @main --call--> @make_circle --set_vptrs--> vtable of Circle --> @Circle::area    // live and address-taken
//!                 @make_square --set_vptrs--> vtable of Square --> @Square::area    // dead
//! ```
//!
//! A virtual call has no edge: it can only reach a function in a vtable that some live code or data refers to, or that
//! another module defines. Each symbol is visited once, so the cost is linear in the live code and data.

use std::sync::OnceLock;

use cranelift_entity::EntitySet;
use pmir_abi::{Abi, Reference, Symbol, VtableId};
use pmir_ir::*;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::find_initializer_vtables;

#[derive(Default)]
pub(crate) struct Reachability {
    pub live: EntitySet<FuncId>,
    /// The functions that may be entered other than by a direct call in this module. They include the roots.
    pub address_taken: EntitySet<FuncId>,
}

impl Reachability {
    /// An externally visible function is a root if `may_be_called_externally` holds for it.
    pub fn compute(
        abi: Abi,
        module: &Module,
        roots: &[FuncId],
        may_be_called_externally: impl Fn(FuncId) -> bool,
    ) -> Self {
        let mut references: Vec<_> = roots.iter().map(|&root| Reference::Address(Symbol::Function(root))).collect();
        references
            .extend(collect_implicit_roots(abi, module, may_be_called_externally).into_iter().map(Reference::Address));
        let graph = ReferenceGraph { abi, module, definitions_by_name: OnceLock::new() };
        let mut result = Self::default();
        let mut visited_data = FxHashSet::default();
        while !references.is_empty() {
            let mut worklist = Vec::new();
            for reference in references {
                let symbol = match reference {
                    Reference::Call(function) => Symbol::Function(function),
                    Reference::Address(symbol) => symbol,
                };
                if let Reference::Address(Symbol::Function(function)) = reference {
                    result.address_taken.insert(function);
                }
                let is_new = match symbol {
                    Symbol::Function(function) => result.live.insert(function),
                    _ => visited_data.insert(symbol),
                };
                if is_new {
                    worklist.push(symbol);
                }
            }
            references = worklist
                .par_iter()
                .with_min_len(16)
                .flat_map_iter(|&symbol| graph.collect_successors(symbol))
                .collect();
        }
        result
    }
}

/// The externally visible definitions that the runtime libraries may call, including `@main`.
pub(crate) fn find_runtime_functions(abi: Abi, module: &Module) -> EntitySet<FuncId> {
    let is_runtime_function = |&id: &FuncId| {
        let symbol = Symbol::Function(id);
        matches!(abi.get_definition_linkage(module, symbol), Some(Linkage::External | Linkage::Inline))
            && abi.is_runtime_symbol(symbol)
    };
    let candidates: Vec<_> = module.bodies.keys().collect();
    let found: Vec<_> =
        candidates.into_par_iter().with_min_len(module.min_task_len()).filter(is_runtime_function).collect();
    let mut functions = EntitySet::new();
    functions.extend(found);
    functions
}

fn collect_implicit_roots(abi: Abi, module: &Module, may_be_called_externally: impl Fn(FuncId) -> bool) -> Vec<Symbol> {
    let is_exported = |symbol| abi.get_definition_linkage(module, symbol) == Some(Linkage::External);
    let mut roots = Vec::new();
    for (id, body) in module.bodies.iter() {
        let symbol = Symbol::Function(id);
        if body.is_some() && (abi[id].attributes.startup || (may_be_called_externally(id) && is_exported(symbol))) {
            roots.push(symbol);
        }
    }
    // Globals are never deleted, so whatever a visible one points to must be kept.
    roots.extend(abi.globals.keys().map(Symbol::Global).filter(|&global| is_exported(global)));
    // Devirtualisation may call the methods of these classes even if the global that names them is unreachable.
    roots.extend(find_initializer_vtables(module).map(get_complete_vtable));
    roots
}

fn get_complete_vtable(class: ClassId) -> Symbol {
    Symbol::Vtable(VtableId::Complete(class))
}

struct ReferenceGraph<'a> {
    abi: Abi<'a>,
    module: &'a Module,
    definitions_by_name: OnceLock<FxHashMap<String, Symbol>>,
}

impl ReferenceGraph<'_> {
    fn collect_successors(&self, symbol: Symbol) -> Vec<Reference> {
        let (abi, module) = (self.abi, self.module);
        let mut references = Vec::new();
        let mut implied_symbols = Vec::new();
        match symbol {
            Symbol::Function(function) => {
                let Some(body) = module.body(function) else { return self.resolve_declaration(symbol) };
                self.add_devirtualization_targets(body, &mut implied_symbols);
                self.add_tables_of_key_function(function, &mut implied_symbols);
            }
            Symbol::Global(global) => {
                let Some(initializer) = module.initializer(global) else { return self.resolve_declaration(symbol) };
                self.add_devirtualization_targets(&initializer.body, &mut implied_symbols);
            }
            Symbol::Thunk(_) => {}
            _ => match abi.get_definition_linkage(module, symbol) {
                Some(Linkage::Inline) => implied_symbols.extend(self.find_key_function(symbol)),
                // Devirtualisation may call a function in a vtable even if another module defines the vtable.
                None if !matches!(symbol, Symbol::Vtable(_)) => return references,
                _ => {}
            },
        }
        abi.for_each_reference(module, symbol, |reference| references.push(reference));
        references.extend(implied_symbols.into_iter().map(Reference::Address));
        references
    }

    /// Adds the symbols that `body` does not refer to yet, but may once its dispatch is resolved.
    fn add_devirtualization_targets(&self, body: &Body, symbols: &mut Vec<Symbol>) {
        let abi = self.abi;
        let get_dynamic_class = |ty: Type| abi.types.pointee_class(ty).filter(|&class| abi[class].facts.dynamic);
        for inst in edit::iter_instructions(body) {
            let node = &body[inst];
            if node.op == Op::Built {
                symbols.extend(get_dynamic_class(node.ty).map(get_complete_vtable));
            } else if node.op == Op::PtrMemRef && abi.types.pointee(node.ty).is_none() {
                // A method pointer that becomes constant is resolved through the vtable of a final class.
                let class = get_dynamic_class(body[node.pointer()].ty);
                symbols.extend(class.filter(|&class| abi[class].attributes.is_final).map(get_complete_vtable));
            }
        }
        // A call through a pointer to a final method becomes a direct call. An unused constant only adds a false edge.
        for node in body.nodes.values() {
            if let Op::Const(Constant::PtrMem(PtrMemCst::Method(method, _))) = node.op
                && abi[method].attributes.is_final
            {
                symbols.push(Symbol::Function(method));
            }
        }
    }

    /// If `function` is a key function, adds the tables that are emitted with it.
    fn add_tables_of_key_function(&self, function: FuncId, symbols: &mut Vec<Symbol>) {
        let abi = self.abi;
        let declared = if let FunctionKind::Variant { of, .. } = abi[function].kind { of } else { function };
        if abi[declared].is_virtual()
            && abi.function_linkage(declared) != Linkage::Inline
            && let Some(class) = abi[declared].class()
            && abi.find_key_function(class) == Some(declared)
            && abi.get_definition_linkage(self.module, get_complete_vtable(class)) != Some(Linkage::Internal)
        {
            symbols.push(get_complete_vtable(class));
            if !abi[class].facts.virtual_bases.is_empty() {
                symbols.push(Symbol::Vtt(class));
            }
        }
    }

    /// The key function that must be kept for the module to define `table`.
    fn find_key_function(&self, table: Symbol) -> Option<Symbol> {
        let class = match table {
            Symbol::TypeInfo(ty) => self.abi.types.class(ty)?,
            Symbol::Vtable(VtableId::Complete(class)) | Symbol::Vtt(class) => class,
            _ => return None,
        };
        let key_function = self.abi.find_key_function(class)?;
        Some(Symbol::Function(self.abi[key_function].variant(Variant::Base).unwrap_or(key_function)))
    }

    /// A reference to the definition that has the same linker symbol as `declaration`, if there is one.
    fn resolve_declaration(&self, declaration: Symbol) -> Vec<Reference> {
        let Ok(name) = self.abi.mangle_symbol(declaration) else { return Vec::new() };
        let definitions = self.definitions_by_name.get_or_init(|| self.index_definitions());
        definitions.get(&name).copied().map(Reference::Address).into_iter().collect()
    }

    /// Indexes the definitions by linker symbol. Two mangled function names never collide, so those are needed only
    /// if some function has an explicit symbol that is a mangled name.
    fn index_definitions(&self) -> FxHashMap<String, Symbol> {
        let (abi, module) = (self.abi, self.module);
        let has_explicit_mangled_name = |function: &Function| {
            !function.is_runtime_declaration
                && function.explicit_symbol().is_some_and(|name| abi[name].starts_with("_Z"))
        };
        let needs_mangled_names = abi.functions.values().any(has_explicit_mangled_name);
        let is_indexed =
            |&id: &FuncId| module.body(id).is_some() && (needs_mangled_names || abi[id].explicit_symbol().is_some());
        let functions = abi.functions.keys().filter(is_indexed).map(Symbol::Function);
        // An exported global is a root already.
        let is_discardable = |&global: &Symbol| {
            matches!(abi.get_definition_linkage(module, global), Some(Linkage::Inline | Linkage::Internal))
        };
        let globals = abi.globals.keys().map(Symbol::Global).filter(is_discardable);
        functions.chain(globals).filter_map(|symbol| Some((abi.mangle_symbol(symbol).ok()?, symbol))).collect()
    }
}
