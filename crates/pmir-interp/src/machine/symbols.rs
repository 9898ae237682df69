//! Symbol resolution within the module, and the addresses of functions.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use pmir_abi::Symbol;
use pmir_ir::{FuncId, GlobalId, Linkage, Signature, Span, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::{InterpResult, Stop};
use crate::host::ForeignFunction;
use crate::host::builtins::Builtin;
use crate::machine::Machine;
use crate::machine::body::PreparedBody;
use crate::memory::StorageKind;
use crate::value::Pointer;

/// What a call of a function executes.
#[derive(Clone)]
pub(crate) enum Definition<'a> {
    /// A body in the module, which belongs to the function itself or to another function with the same symbol.
    PreparedBody(FuncId, Rc<PreparedBody<'a>>),
    Builtin(Builtin),
    /// The module's replacement of the `operator new` or `operator delete` that the library's operator forwards to. If
    /// `drops_size` is set, the replacement does not take the size argument.
    Replacement {
        function: FuncId,
        drops_size: bool,
    },
    ForeignFunction(Rc<ForeignFunction>),
}

/// Whether the signature of a call lists `this` as its first parameter.
#[derive(Clone, Copy)]
pub(crate) enum ReceiverPassing {
    Explicit,
    Implicit,
}

#[derive(Default)]
pub(crate) struct Symbols<'a> {
    pub definitions: SecondaryMap<FuncId, Option<Definition<'a>>>,
    addresses: SecondaryMap<FuncId, Option<Pointer>>,
    by_address: FxHashMap<u64, SmallVec<FuncId, 1>>,
    /// The module's definitions by symbol. Each map is built when an external declaration is first resolved.
    defined_functions: Option<FxHashMap<String, FuncId>>,
    defined_globals: Option<FxHashMap<String, GlobalId>>,
    /// Placeholder addresses for the functions that neither the module nor a library defines.
    placeholders: FxHashMap<String, Pointer>,
}

impl<'a> Symbols<'a> {
    /// Returns the functions whose address has been taken and is `address`.
    pub fn iter_functions_at(&self, address: u64) -> impl Iterator<Item = FuncId> {
        self.by_address.get(&address).into_iter().flatten().copied()
    }

    pub fn find_function_at(&self, address: u64) -> Option<FuncId> {
        self.iter_functions_at(address).next()
    }

    /// Returns the bodies that have been prepared for a call.
    pub fn iter_prepared_bodies(&self) -> impl Iterator<Item = &PreparedBody<'a>> {
        self.definitions.iter().filter_map(|(function, definition)| match definition {
            Some(Definition::PreparedBody(owner, code)) if *owner == function => Some(&**code),
            _ => None,
        })
    }
}

impl<'a> Machine<'a> {
    pub(crate) fn get_function_symbol(&self, function: FuncId) -> InterpResult<String> {
        self.abi.mangle_symbol(Symbol::Function(function)).map_err(Stop::from_diagnostic)
    }

    pub(crate) fn get_global_symbol(&self, global: GlobalId) -> InterpResult<String> {
        self.abi.mangle_symbol(Symbol::Global(global)).map_err(Stop::from_diagnostic)
    }

    pub(crate) fn mangle_type(&self, ty: Type) -> InterpResult<String> {
        self.abi.mangle_type_name(ty).map_err(Stop::from_diagnostic)
    }

    pub(crate) fn find_defined_function(&mut self, symbol: &str) -> Option<FuncId> {
        if self.symbols.defined_functions.is_none() {
            let defined = self.module.decls.functions.keys().filter(|&function| self.module.body(function).is_some());
            let named = defined.filter_map(|function| Some((self.get_function_symbol(function).ok()?, function)));
            self.symbols.defined_functions = Some(named.collect());
        }
        self.symbols.defined_functions.as_ref()?.get(symbol).copied()
    }

    /// Returns the module's externally visible definition of `symbol`, which interposes the library's definition.
    pub(crate) fn find_replacement(&mut self, symbol: &str) -> Option<FuncId> {
        self.find_defined_function(symbol).filter(|&function| self.abi.function_linkage(function) != Linkage::Internal)
    }

    pub(crate) fn find_defined_global(&mut self, symbol: &str) -> Option<GlobalId> {
        if self.symbols.defined_globals.is_none() {
            let defined = self.module.decls.globals.keys().filter(|&global| self.module.initializer(global).is_some());
            let named = defined.filter_map(|global| Some((self.get_global_symbol(global).ok()?, global)));
            self.symbols.defined_globals = Some(named.collect());
        }
        self.symbols.defined_globals.as_ref()?.get(symbol).copied()
    }

    /// Returns the address of `function`. Foreign code can call it, unless it is a method or is undefined.
    pub(crate) fn get_function_address(&mut self, function: FuncId) -> InterpResult<Pointer> {
        if let Some(cached) = self.symbols.addresses[function] {
            return Ok(cached);
        }
        let address = if self.module.body(function).is_some() {
            match self.abi[function].this_class() {
                Some(_) => self.memory.allocate(0, 2, StorageKind::Opaque, Span::NONE)?,
                None => Pointer::from_address(self.host.create_callback(self.abi, function)?),
            }
        } else {
            let symbol = self.get_function_symbol(function)?;
            if let Some(defined) = self.find_defined_function(&symbol) {
                self.get_function_address(defined)?
            } else if let Some(address) = self.host.find_symbol(&symbol) {
                Pointer::from_address(address)
            } else if let Some(&cached) = self.symbols.placeholders.get(&symbol) {
                cached
            } else {
                let placeholder = self.memory.allocate(0, 2, StorageKind::Opaque, Span::NONE)?;
                *self.symbols.placeholders.entry(symbol).or_insert(placeholder)
            }
        };
        self.symbols.by_address.entry(address.address).or_default().push(function);
        self.symbols.addresses[function] = Some(address);
        Ok(address)
    }

    /// Returns the function that `pointer` points to, for a call by the runtime library.
    pub(crate) fn resolve_function_pointer(&self, pointer: Pointer) -> InterpResult<FuncId> {
        (self.symbols.find_function_at(pointer.address))
            .ok_or_else(|| Stop::new_ub("call through a pointer that is no function's address"))
    }

    /// Whether `function` may be called with `signature`.
    pub(crate) fn is_callable_as(&self, function: FuncId, signature: &Signature, receiver: ReceiverPassing) -> bool {
        let (actual, types) = (self.abi.signature(function), &self.abi.types);
        let this_type = match receiver {
            ReceiverPassing::Explicit => self.abi[function].this_class().map(|class| self.abi.class_pointer(class)),
            ReceiverPassing::Implicit => None,
        };
        let actual_params = this_type.iter().chain(&actual.params).map(|&ty| types.erased(ty));
        actual.variadic == signature.variadic
            && types.are_compatible(actual.result, signature.result)
            && actual_params.eq(signature.params.iter().map(|&ty| types.erased(ty)))
    }
}
