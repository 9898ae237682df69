//! Declares the functions and variables of the C++ runtime library that expanded code refers to.
//!
//! Bodies are expanded in parallel, and threads cannot add declarations. So every runtime function is declared first,
//! and the declarations that no body has used are removed afterwards.

use std::sync::atomic::{AtomicBool, Ordering};

use cranelift_entity::EntityRef;
use pmir_abi::{AbiTables, AllocationFamily, AllocationFunction, AllocationKind, AllocationParameter, Symbol};
use pmir_ir::edit::{Emitter, create_unique_symbol};
use pmir_ir::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

const DSO_HANDLE: &str = "__dso_handle";

/// How a call of a runtime function can end.
#[derive(Clone, Copy, PartialEq)]
enum ExitBehavior {
    Returns,
    MayThrow,
    AlwaysThrows,
}

macro_rules! runtime_functions {
    ($($name:ident $symbol:literal ($($param:ident),*) $result:ident $exit:ident,)*) => {
        /// A function of the runtime library.
        #[derive(Clone, Copy)]
        pub(super) enum RuntimeFunction {
            Allocator(&'static AllocationFunction),
            $($name,)*
        }

        impl RuntimeFunction {
            fn iter_all() -> impl Iterator<Item = Self> {
                let is_cpp = |function: &&AllocationFunction| function.family != AllocationFamily::Malloc;
                AllocationFunction::ALL.iter().filter(is_cpp).map(Self::Allocator).chain([$(Self::$name),*])
            }

            fn symbol(self) -> &'static str {
                match self {
                    Self::Allocator(function) => function.symbol,
                    $(Self::$name => $symbol,)*
                }
            }

            fn build_signature(self) -> Signature {
                match self {
                    Self::Allocator(function) => function.build_signature(),
                    $(Self::$name => Signature::new([$(Type::$param),*], Type::$result),)*
                }
            }

            fn exit_behavior(self) -> ExitBehavior {
                match self {
                    Self::Allocator(function) if function.may_throw() => ExitBehavior::MayThrow,
                    Self::Allocator(_) => ExitBehavior::Returns,
                    $(Self::$name => ExitBehavior::$exit,)*
                }
            }
        }
    };
}

runtime_functions! {
    ThrowBadArrayNewLength "__cxa_throw_bad_array_new_length" () VOID AlwaysThrows,
    Throw "__cxa_throw" (VOID_PTR, VOID_PTR, VOID_PTR) VOID AlwaysThrows,
    Rethrow "__cxa_rethrow" () VOID AlwaysThrows,
    EndCatch "__cxa_end_catch" () VOID MayThrow,
    GuardAcquire "__cxa_guard_acquire" (VOID_PTR) I32 MayThrow,
    GuardRelease "__cxa_guard_release" (VOID_PTR) VOID Returns,
    GuardAbort "__cxa_guard_abort" (VOID_PTR) VOID Returns,
    AtExit "__cxa_atexit" (VOID_PTR, VOID_PTR, VOID_PTR) I32 Returns,
}

impl RuntimeFunction {
    pub fn find_allocator(family: AllocationFamily, kind: AllocationKind, parameters: &[AllocationParameter]) -> Self {
        let function = AllocationFunction::find_overload(family, kind, parameters);
        Self::Allocator(function.expect("the runtime library has every usual allocation function"))
    }
}

/// The module's declaration of a [`RuntimeFunction`].
struct Declaration {
    id: FuncId,
    /// The function type that the runtime library defines. The module may have declared another.
    expected_type: Type,
    is_used: AtomicBool,
}

/// The runtime library's declarations in one module.
pub(super) struct Runtime {
    declarations: FxHashMap<&'static str, Declaration>,
    /// The index of the first function that [`Runtime::declare`] added.
    first_added_index: usize,
    /// The guard variable of each global that has one.
    guards: FxHashMap<GlobalId, GlobalId>,
    dso_handle: Option<GlobalId>,
}

impl Runtime {
    /// Declares every runtime function, and the runtime variables that the bodies need.
    pub fn declare(module: &mut Module, tables: &AbiTables) -> Result<Self, Vec<Diagnostic>> {
        rename_shadowing_definitions(module, tables);
        let decls = &mut module.decls;
        let first_added_index = decls.functions.len();
        let symbols: Vec<_> =
            RuntimeFunction::iter_all().map(|function| decls.names.intern(function.symbol())).collect();
        let mut existing = FxHashMap::default();
        for (id, function) in decls.functions.iter() {
            if matches!(function.name, ItemName::Symbol(_))
                && let Some(symbol) = function.explicit_symbol()
                && symbols.contains(&symbol)
            {
                existing.insert(symbol, id);
            }
        }
        let used_names = find_used_names(decls, &symbols);
        let mut declarations = FxHashMap::default();
        for (runtime_function, symbol) in RuntimeFunction::iter_all().zip(symbols) {
            let expected_type = decls.types.function(runtime_function.build_signature());
            let id = existing.get(&symbol).copied().unwrap_or_else(|| {
                let mut function =
                    Function::new(ItemName::Symbol(symbol), FunctionKind::Free, expected_type, Span::NONE);
                function.is_runtime_declaration = true;
                if used_names.contains(&symbol) {
                    function.name = create_unique_symbol(decls, &decls[symbol]);
                    function.attributes.symbol = Some(symbol);
                }
                function.attributes.noexcept = runtime_function.exit_behavior() == ExitBehavior::Returns;
                function.attributes.noreturn = runtime_function.exit_behavior() == ExitBehavior::AlwaysThrows;
                decls.functions.push(function)
            });
            let declaration = Declaration { id, expected_type, is_used: AtomicBool::new(false) };
            declarations.insert(runtime_function.symbol(), declaration);
        }
        let mut runtime = Self { declarations, first_added_index, guards: FxHashMap::default(), dso_handle: None };
        runtime.declare_variables(module, tables)?;
        Ok(runtime)
    }

    fn declare_variables(&mut self, module: &mut Module, tables: &AbiTables) -> Result<(), Vec<Diagnostic>> {
        let needs_variable =
            |op: &Op| matches!(op, Op::GuardAcquire(_) | Op::GuardRelease(_) | Op::GuardAbort(_) | Op::DestroyAtExit);
        let bodies: Vec<_> = module.bodies.values().flatten().collect();
        let ops: Vec<Op> = (bodies.par_iter().with_min_len(module.min_task_len()))
            .flat_map_iter(|body| body.nodes.values().map(|node| node.op).filter(needs_variable))
            .collect();
        for op in ops {
            match op {
                Op::GuardAcquire(global) | Op::GuardRelease(global) | Op::GuardAbort(global)
                    if !self.guards.contains_key(&global) =>
                {
                    self.guards.insert(global, define_guard(module, tables, global).map_err(|error| vec![error])?);
                }
                Op::DestroyAtExit if self.dso_handle.is_none() => {
                    self.dso_handle = Some(declare_dso_handle(&mut module.decls));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Calls `function`. Any pointer may be passed for a `*void` parameter.
    pub fn emit_call(&self, emitter: &mut Emitter, function: RuntimeFunction, args: &[Value]) -> Value {
        let &Declaration { id, expected_type, ref is_used } = &self.declarations[function.symbol()];
        is_used.store(true, Ordering::Relaxed);
        let types = &emitter.decls.types;
        let signature = types.signature(expected_type).expect("the type is a function type");
        let mut args: Values =
            args.iter().zip(&signature.params).map(|(&arg, &ty)| emitter.emit_bitcast(arg, ty)).collect();
        let declared_type = emitter.decls[id].ty;
        if types.are_compatible(declared_type, expected_type) {
            return emitter.emit_call(id, &args);
        }
        // The module has declared the symbol with another signature.
        let address = emitter.add_constant(Constant::Function(id), types.pointer_to(declared_type));
        args.insert(0, emitter.emit_bitcast(address, types.pointer_to(expected_type)));
        emitter.emit(Op::CallIndirect, signature.result, &args)
    }

    pub fn get_guard(&self, global: GlobalId) -> GlobalId {
        self.guards[&global]
    }

    pub fn dso_handle(&self) -> GlobalId {
        self.dso_handle.expect("`__dso_handle` is declared if any body registers a destructor")
    }

    /// Removes the added declarations that no body calls, and renumbers the calls of the others.
    pub fn finish(self, module: &mut Module) {
        // A second expansion recognises a registered destructor by its call of `__cxa_atexit`, so that call must remain.
        let at_exit = self.declarations[RuntimeFunction::AtExit.symbol()].id;
        if module.body(at_exit).is_some() {
            module.decls.functions[at_exit].attributes.noinline = true;
        }

        let mut added: Vec<_> = self.declarations.into_values().collect();
        added.retain(|declaration| declaration.id.index() >= self.first_added_index);
        added.sort_by_key(|declaration| declaration.id);
        let functions = &mut module.decls.functions;
        let mut new_ids = Vec::new();
        for (function, declaration) in functions.split_off(self.first_added_index).into_iter().zip(added) {
            new_ids.push(functions.next_key());
            if declaration.is_used.into_inner() {
                functions.push(function);
            }
        }
        if functions.len() == self.first_added_index {
            return;
        }
        let min_task_len = module.min_task_len();
        let mut bodies: Vec<_> = module.bodies.values_mut().flatten().collect();
        bodies.par_iter_mut().with_min_len(min_task_len).for_each(|body| {
            for node in body.nodes.values_mut() {
                if let Op::Call(callee) = &mut node.op
                    && let Some(index) = callee.index().checked_sub(self.first_added_index)
                {
                    *callee = new_ids[index];
                }
            }
        });
    }
}

/// Changes the symbol of each internal definition that would otherwise capture references to the runtime library.
/// The module's own declarations of that symbol still refer to the definition.
fn rename_shadowing_definitions(module: &mut Module, tables: &AbiTables) {
    let abi = tables.view(&module.decls);
    let may_shadow = |function: &Function| {
        function.explicit_symbol().is_some()
            || function.kind == FunctionKind::Free && abi[function.name.last()].starts_with("operator")
    };
    let iter_candidates = || {
        let functions = abi.functions.keys().filter(|&id| may_shadow(&abi[id])).map(Symbol::Function);
        functions.chain(abi.globals.keys().map(Symbol::Global))
    };
    let is_library_symbol =
        |name: &str| name == DSO_HANDLE || RuntimeFunction::iter_all().any(|function| function.symbol() == name);
    let shadowed_names: Vec<String> = iter_candidates()
        .filter(|&symbol| abi.get_definition_linkage(module, symbol) == Some(Linkage::Internal))
        .filter_map(|symbol| abi.mangle_symbol(symbol).ok().filter(|name| is_library_symbol(name)))
        .collect();
    let mut renamings = Vec::new();
    for old_name in shadowed_names {
        let new_name = create_unique_symbol(&abi, &format!("{old_name}.local")).last();
        let has_old_name = |&symbol: &Symbol| abi.mangle_symbol(symbol).is_ok_and(|name| name == old_name);
        renamings.extend(iter_candidates().filter(has_old_name).map(|symbol| (symbol, new_name)));
    }
    for (symbol, new_name) in renamings {
        match symbol {
            Symbol::Function(id) => module.decls.functions[id].attributes.symbol = Some(new_name),
            Symbol::Global(id) => module.decls.globals[id].attributes.symbol = Some(new_name),
            _ => unreachable!("a candidate is a function or a global"),
        }
    }
}

/// Those of `names` that a function or global has as its `@name`, whatever its symbol is.
fn find_used_names(decls: &Decls, names: &[Name]) -> Vec<Name> {
    let function_names = decls.functions.values().map(|function| &function.name);
    let global_names = decls.globals.values().map(|global| &global.name);
    function_names
        .chain(global_names)
        .filter(|name| matches!(name, ItemName::Symbol(name) if names.contains(name)))
        .map(ItemName::last)
        .collect()
}

/// Defines the zero-initialised guard variable of `global`. Only that of an `inline` global is shared between modules.
fn define_guard(module: &mut Module, tables: &AbiTables, global: GlobalId) -> Result<GlobalId, Diagnostic> {
    let decls = &mut module.decls;
    let symbol = tables.view(decls).mangle_symbol(Symbol::Guard(global))?;
    let linkage = if decls.global_linkage(global) == Linkage::Inline { Linkage::Inline } else { Linkage::Internal };
    let thread_local = decls[global].attributes.thread_local;
    let attributes = GlobalAttributes { linkage, thread_local, ..Default::default() };
    let guard = add_global(decls, &symbol, Type::U64, attributes);
    let initializer = Initializer { body: Body::new(&[], Span::NONE), init: Init::Zero, span: decls[global].span };
    module.initializers[guard] = Some(Box::new(initializer));
    Ok(guard)
}

fn declare_dso_handle(decls: &mut Decls) -> GlobalId {
    let symbol = decls.names.intern(DSO_HANDLE);
    let has_symbol = |global: &Global| match global.attributes.symbol {
        Some(explicit_symbol) => explicit_symbol == symbol,
        None => global.name == ItemName::Symbol(symbol),
    };
    if let Some((id, _)) = decls.globals.iter().find(|(_, global)| has_symbol(global)) {
        return id;
    }
    let is_name_used = !find_used_names(decls, &[symbol]).is_empty();
    let id = add_global(decls, DSO_HANDLE, Type::U8, GlobalAttributes::default());
    if is_name_used {
        decls.globals[id].name = create_unique_symbol(decls, DSO_HANDLE);
        decls.globals[id].attributes.symbol = Some(symbol);
    }
    id
}

fn add_global(decls: &mut Decls, symbol: &str, ty: Type, attributes: GlobalAttributes) -> GlobalId {
    let name = ItemName::Symbol(decls.names.intern(symbol));
    decls.globals.push(Global { name, class: None, ty, constness: Constness::Mutable, attributes, span: Span::NONE })
}
