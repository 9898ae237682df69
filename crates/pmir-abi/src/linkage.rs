//! Determines which module defines each symbol, and with which linkage: key functions and vague linkage (5.2).

use pmir_ir::*;

use crate::{Abi, Symbol, Thunk, VtableId};

impl Abi<'_> {
    /// Returns the key function of `class`: its first virtual function that is neither pure nor inline. The module that
    /// defines it also emits the vtable (5.2.3).
    pub fn find_key_function(self, class: ClassId) -> Option<FuncId> {
        self.virtual_declarations(class).map(|(function, _)| function).find(|&function| {
            self[function].dispatch == Dispatch::Virtual
                && self[function].origin == Origin::UserDeclared
                && self.function_linkage(function) != Linkage::Inline
        })
    }

    /// Returns whether `ty` refers to a class with internal linkage, so that no other module can name it.
    pub(crate) fn is_internal_type(self, ty: Type) -> bool {
        match self[ty] {
            TypeKind::Class(class) => self.class_tables(class).is_internal,
            TypeKind::PtrMem(class, _, inner) => self.class_tables(class).is_internal || self.is_internal_type(inner),
            TypeKind::Pointer(_, _, inner) | TypeKind::Array(_, inner) | TypeKind::Bound(inner) => {
                self.is_internal_type(inner)
            }
            TypeKind::Function(ref signature) => {
                signature.params.iter().chain([&signature.result]).any(|&part| self.is_internal_type(part))
            }
            _ => false,
        }
    }

    /// Returns the linkage with which `module` defines `symbol`, or `None` if another module defines it. An `External`
    /// definition and the [`Abi::collect_exported_symbols`] must be emitted even if they are unused.
    ///
    /// A class's tables are emitted with its key function, so a pass must not remove that function's body while they
    /// are in use.
    pub fn get_definition_linkage(self, module: &Module, symbol: Symbol) -> Option<Linkage> {
        let restrict_linkage = |linkage| if self.is_internal(symbol) { Linkage::Internal } else { linkage };
        match symbol {
            Symbol::Function(function) => {
                module.body(function).map(|_| restrict_linkage(self.function_linkage(function)))
            }
            Symbol::Global(global) | Symbol::Guard(global) => {
                module.initializer(global).map(|_| restrict_linkage(self.global_linkage(global)))
            }
            Symbol::Thunk(thunk) => self.get_thunk_linkage(module, thunk),
            Symbol::Vtable(VtableId::Complete(class)) | Symbol::Vtt(class) => {
                self.get_class_table_linkage(module, class)
            }
            // Compilers disagree on the contents of construction vtables, so each VTT refers to local ones.
            Symbol::Vtable(VtableId::Construction { .. }) => Some(Linkage::Internal),
            Symbol::TypeInfo(ty) | Symbol::TypeName(ty) => self.get_rtti_linkage(module, ty),
            Symbol::RuntimeFunction(_) | Symbol::RuntimeData(_) => None,
        }
    }

    /// Returns whether no other module can name `symbol`, because it is `internal` or its mangled name refers to an
    /// internal class.
    pub fn is_internal(self, symbol: Symbol) -> bool {
        let is_internal_class = |class| self.class_tables(class).is_internal;
        match symbol {
            Symbol::Function(id) | Symbol::Thunk(Thunk { function: id, .. }) => {
                let function = &self[id];
                let is_mangled = matches!(function.name, ItemName::Cxx(_)) && function.attributes.symbol.is_none();
                function.attributes.linkage == Linkage::Internal
                    || function.class().is_some_and(is_internal_class)
                    || is_mangled && self.signature(id).params.iter().any(|&param| self.is_internal_type(param))
            }
            Symbol::Global(global) | Symbol::Guard(global) => {
                self[global].attributes.linkage == Linkage::Internal
                    || self[global].class.is_some_and(is_internal_class)
            }
            Symbol::Vtable(VtableId::Complete(class)) | Symbol::Vtt(class) => is_internal_class(class),
            Symbol::Vtable(VtableId::Construction { .. }) => true,
            Symbol::TypeInfo(ty) | Symbol::TypeName(ty) => self.is_internal_type(ty),
            Symbol::RuntimeFunction(_) | Symbol::RuntimeData(_) => false,
        }
    }

    /// Returns the linkage of `thunk` in `module`. A thunk's mangled name determines its behaviour, so any module can
    /// emit a copy. The exception is an external function with an explicit `symbol`: its declaration may omit
    /// parameters, so the defining module's thunks are used.
    fn get_thunk_linkage(self, module: &Module, thunk: Thunk) -> Option<Linkage> {
        let is_emitted_with_function = || self.get_thunks(thunk.function).contains(&thunk);
        match self.get_definition_linkage(module, Symbol::Function(thunk.function)) {
            None if self[thunk.function].attributes.symbol.is_some() && is_emitted_with_function() => None,
            Some(Linkage::External) if is_emitted_with_function() => Some(Linkage::External),
            Some(Linkage::Internal) => Some(Linkage::Internal),
            _ => Some(Linkage::Inline),
        }
    }

    /// Returns whether `module` defines the key function of `class`, or `None` if the class has no key function.
    pub fn defines_key_function(self, module: &Module, class: ClassId) -> Option<bool> {
        let key = self.find_key_function(class)?;
        Some(self[key].variants.into_iter().flatten().chain([key]).any(|function| module.body(function).is_some()))
    }

    /// Returns the linkage of the vtable, VTT and RTTI of `class`. As in g++, they have vague linkage even with a key
    /// function.
    fn get_class_table_linkage(self, module: &Module, class: ClassId) -> Option<Linkage> {
        if self.class_tables(class).is_internal {
            return Some(Linkage::Internal);
        }
        match self.defines_key_function(module, class) {
            Some(false) => None,
            Some(true) | None => Some(Linkage::Inline),
        }
    }

    fn get_rtti_linkage(self, module: &Module, ty: Type) -> Option<Linkage> {
        // Older versions of libstdc++ do not define the RTTI of `char8_t`.
        let is_defined_by_runtime = |ty| matches!(self[ty], TypeKind::Scalar(_) | TypeKind::Void) && ty != Type::CHAR8;
        match self[ty] {
            _ if is_defined_by_runtime(ty) || self.types.pointee(ty).is_some_and(is_defined_by_runtime) => None,
            _ if self.involves_incomplete_class(ty) || self.is_internal_type(ty) => Some(Linkage::Internal),
            TypeKind::Class(class) => self.get_class_table_linkage(module, class),
            _ => Some(Linkage::Inline),
        }
    }

    /// Returns the tables and thunks that other modules expect `module` to define, in a deterministic order.
    pub fn collect_exported_symbols(self, module: &Module) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        for (id, class) in self.classes.iter().filter(|(_, class)| class.facts.polymorphic) {
            if !self.class_tables(id).is_internal && self.defines_key_function(module, id) == Some(true) {
                symbols.push(Symbol::Vtable(VtableId::Complete(id)));
                if !class.facts.virtual_bases.is_empty() {
                    symbols.push(Symbol::Vtt(id));
                }
                symbols.extend([Symbol::TypeInfo(class.ty), Symbol::TypeName(class.ty)]);
            }
            for &function in &class.functions {
                if self.get_definition_linkage(module, Symbol::Function(function)) == Some(Linkage::External) {
                    symbols.extend(self.get_thunks(function).iter().map(|&thunk| Symbol::Thunk(thunk)));
                }
            }
        }
        symbols
    }
}
