//! The state that all threads share during one run of the code generator, and the rules that create symbol table
//! entries.

use std::sync::OnceLock;

use cranelift_codegen::isa::OwnedTargetIsa;
use pmir_abi::{Abi, Symbol};
use pmir_ir::{Constness, Diagnostic, FuncId, Init, Linkage, Module, Phase, Span};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{
    AddressMode, EhAddressing, Namespace, Storage, SymbolEntry, SymbolId, SymbolKey, SymbolTable, runtime_names,
};
use crate::isa::{IsaVariant, create_isa};
use crate::options::{CodegenOptions, Destination, Output};

/// A module that is being compiled, with its options and its symbol table.
pub struct CodegenUnit<'a> {
    pub module: &'a Module,
    pub abi: Abi<'a>,
    pub options: CodegenOptions,
    pub destination: Destination,
    pub symbols: SymbolTable,
    /// The defined functions and globals by symbol name, since a declaration may have the same symbol as a definition.
    definitions: FxHashMap<String, Symbol>,
    isas: [OnceLock<OwnedTargetIsa>; IsaVariant::COUNT],
}

impl<'a> CodegenUnit<'a> {
    /// Creates an empty symbol table for `module`, which must have been expanded and folded.
    pub fn new(module: &'a Module, abi: Abi<'a>, options: &CodegenOptions, destination: Destination) -> Self {
        assert!(module.phase >= Phase::Folded, "code generation needs the passes `expand` and `fold`");
        let defined: Vec<Symbol> = list_definitions(module).collect();
        let named = defined.into_par_iter().with_min_len(module.min_task_len());
        let definitions = named.filter_map(|symbol| Some((abi.mangle_symbol(symbol).ok()?, symbol))).collect();
        Self {
            module,
            abi,
            options: *options,
            destination,
            symbols: SymbolTable::default(),
            definitions,
            isas: Default::default(),
        }
    }

    /// The Cranelift backend that most functions use.
    pub fn isa(&self) -> &OwnedTargetIsa {
        self.get_isa(IsaVariant::default_for(self.options.level))
    }

    /// Returns the Cranelift backend for `variant`, which is created on first use.
    pub fn get_isa(&self, variant: IsaVariant) -> &OwnedTargetIsa {
        self.isas[variant.index()]
            .get_or_init(|| create_isa(self.abi.target, self.options.level, self.destination, variant))
    }

    /// The encoding of addresses in the unwind tables.
    pub fn eh_addressing(&self) -> EhAddressing {
        if self.destination == Destination::Jit { EhAddressing::Absolute } else { EhAddressing::Relative }
    }

    /// The functions that run before `main`, in order.
    pub fn startup_functions(&self) -> impl Iterator<Item = FuncId> {
        let marked = self.abi.decls.functions.iter().filter(|(_, function)| function.attributes.startup);
        marked.map(|(id, _)| id).filter(|&id| self.module.body(id).is_some())
    }

    /// Returns the roots of an object file: the symbols that it defines even if nothing in it references them.
    pub fn collect_exports(&self) -> Vec<Symbol> {
        let is_exported =
            |&symbol: &Symbol| self.abi.get_definition_linkage(self.module, symbol) == Some(Linkage::External);
        let items = list_definitions(self.module).filter(is_exported);
        let startup = self.startup_functions().map(Symbol::Function);
        items.chain(startup).chain(self.abi.collect_exported_symbols(self.module)).collect()
    }

    /// Whether the module defines a visible global `operator new` or `operator delete`.
    pub fn replaces_allocation(&self) -> bool {
        self.definitions.iter().any(|(name, &symbol)| {
            pmir_abi::is_global_allocation_operator(name)
                && self.abi.get_definition_linkage(self.module, symbol) == Some(Linkage::External)
        })
    }

    /// Returns the handle of `key`, and creates its entry on first use. An import that this unit defines resolves to
    /// the definition.
    pub fn intern(&self, key: impl Into<SymbolKey>) -> SymbolId {
        let key = key.into();
        if let Some(id) = self.symbols.find(key) {
            return id;
        }
        let mut entry = self.create_entry(key);
        if let Some(definition) = self.resolve_import(&entry) {
            let id = self.intern(definition);
            let defined = &self.symbols[id];
            // An import without a span is one that the compiler has added.
            if entry.span == Span::NONE && entry.storage == Storage::Code && defined.storage != Storage::Code {
                entry.error = Some(Box::new(build_data_called_error(defined)));
            } else if defined.thread_local == entry.thread_local {
                return self.symbols.add_alias(key, id);
            }
            entry.namespace = defined.namespace;
        }
        self.symbols.insert(entry)
    }

    /// Returns the definition in this unit that `entry` refers to, if `entry` is an import and there is one.
    fn resolve_import(&self, entry: &SymbolEntry) -> Option<Symbol> {
        if entry.linkage.is_some() {
            return None;
        }
        let name = entry.name.as_deref()?;
        let symbol = *self.definitions.get(name)?;
        let is_declared_by_module = matches!(entry.key, SymbolKey::Abi(Symbol::Function(_) | Symbol::Global(_)));
        (is_declared_by_module || self.get_namespace(symbol, name) == Namespace::Linker).then_some(symbol)
    }

    /// Returns the namespace of the definition `symbol`. A visible one may interpose on a library's symbol, but not on
    /// the JIT runtime's.
    fn get_namespace(&self, symbol: Symbol, name: &str) -> Namespace {
        let is_jit_symbol = self.destination == Destination::Jit && runtime_names::is_reserved(name);
        match symbol {
            Symbol::Function(_) | Symbol::Global(_) if is_jit_symbol || self.abi.is_internal(symbol) => {
                Namespace::Module
            }
            _ => Namespace::Linker,
        }
    }

    /// Returns the symbol that unwind tables must reference in order to reach `symbol`.
    pub fn intern_for_unwinder(&self, symbol: Symbol) -> SymbolId {
        match self.eh_addressing() {
            EhAddressing::Absolute => self.intern(symbol),
            EhAddressing::Relative => self.intern(SymbolKey::IndirectPointer(self.intern(symbol))),
        }
    }

    fn create_entry(&self, key: SymbolKey) -> SymbolEntry {
        let create_code_entry = |name| SymbolEntry::new_local(key, Some(name), Storage::Code);
        let get_name = |id: SymbolId| self.symbols[id].name.as_deref().unwrap_or_default();
        match key {
            SymbolKey::Abi(symbol) => self.create_abi_entry(symbol),
            SymbolKey::String(_) | SymbolKey::IndirectPointer(_) => {
                SymbolEntry::new_local(key, None, Storage::ReadOnly)
            }
            SymbolKey::VariadicStub(callee) => create_code_entry(format!("{}.variadic", get_name(callee))),
            SymbolKey::IndirectVariadicStub(bytes) => create_code_entry(format!("pmir.variadic.{bytes}")),
            SymbolKey::RealignStub { bytes, align } => create_code_entry(format!("pmir.realign.{bytes}.{align}")),
            SymbolKey::Helper(helper) => create_code_entry(helper.name().to_owned()),
        }
    }

    fn create_abi_entry(&self, symbol: Symbol) -> SymbolEntry {
        let abi = self.abi;
        let storage = if symbol.is_code() { Storage::Code } else { Storage::ReadOnly };
        let mut entry = SymbolEntry::new_local(SymbolKey::Abi(symbol), None, storage);
        entry.linkage = abi.get_definition_linkage(self.module, symbol);
        entry.span = match symbol {
            Symbol::Function(function) => abi[function].span,
            Symbol::Thunk(thunk) => abi[thunk.function].span,
            Symbol::Global(global) | Symbol::Guard(global) => abi[global].span,
            Symbol::Vtable(vtable) => abi[vtable.complete()].span,
            Symbol::Vtt(class) => abi[class].span,
            Symbol::TypeInfo(ty) | Symbol::TypeName(ty) => {
                abi.types.class(ty).map_or(Span::NONE, |class| abi[class].span)
            }
            Symbol::RuntimeFunction(_) | Symbol::RuntimeData(_) => Span::NONE,
        };
        if let Symbol::Global(global) | Symbol::Guard(global) = symbol {
            // A `const` global whose initialiser is `zero` may be constructed at startup, so it must be writable.
            let has_final_value =
                self.module.initializer(global).is_some_and(|initializer| initializer.init != Init::Zero);
            let is_constant =
                symbol == Symbol::Global(global) && abi[global].constness == Constness::Const && has_final_value;
            entry.thread_local = abi[global].attributes.thread_local;
            entry.storage = if !entry.thread_local {
                if is_constant { Storage::ReadOnly } else { Storage::Writable }
            } else if self.destination == Destination::Jit {
                // The JIT replaces the definition with its `TlsIndex`.
                Storage::ReadOnly
            } else {
                Storage::ThreadLocal
            };
        }
        match abi.mangle_symbol(symbol) {
            Ok(name) if name.is_empty() || name.contains('\0') => {
                entry.error =
                    Some(Box::new(Diagnostic::error(entry.span, "a symbol cannot be empty or hold a zero byte")));
            }
            Ok(name) => {
                if entry.linkage.is_some() {
                    entry.namespace = self.get_namespace(symbol, &name);
                }
                entry.name = Some(name.into());
            }
            Err(error) => entry.error = Some(Box::new(error)),
        }
        entry
    }

    /// Returns how code computes the address of `id`.
    pub fn get_address_mode(&self, id: SymbolId) -> AddressMode {
        match (self.symbols[id].linkage, self.destination) {
            (None, Destination::Jit) => AddressMode::Absolute,
            (Some(_), Destination::Jit) | (Some(Linkage::Internal), _) => AddressMode::PcRelative,
            (Some(_), _) if self.options.output == Output::Executable => AddressMode::PcRelative,
            _ => AddressMode::Got,
        }
    }
}

/// Returns the error for a visible `global` whose symbol is that of a library function that generated code calls.
fn build_data_called_error(global: &SymbolEntry) -> Diagnostic {
    let name = global.name.as_deref().unwrap_or_default();
    Diagnostic::error(
        global.span,
        format!("this global replaces the library function `{name}`, which generated code calls"),
    )
    .help("rename the global, or make it `#[internal]`")
}

/// Returns the functions and globals that `module` defines.
fn list_definitions(module: &Module) -> impl Iterator<Item = Symbol> {
    let functions = module.bodies.iter().filter(|(_, body)| body.is_some()).map(|(id, _)| Symbol::Function(id));
    functions.chain(module.initializers.iter().filter(|(_, init)| init.is_some()).map(|(id, _)| Symbol::Global(id)))
}
