//! The module builder: types, free functions, globals, and the checks for duplicate names and foreign handles.

use rustc_hash::FxHashSet;

use super::handles::Handle;
use super::{BuildError, BuildResult, FunctionBuilder};
use crate::lookup::split_path;
use crate::*;

/// Builds a [`Module`].
///
/// Names are spelled as in the text form: `"geo::Shape"` is a C++ entity, and `"@main"` is exactly that symbol. The
/// classes are completed when the first body or initialiser is defined, and cannot change afterwards. Functions,
/// globals and enums may be added at any time.
#[derive(Default)]
pub struct ModuleBuilder {
    pub(super) module: Module,
    /// The result of class completion, or `None` while classes may still change.
    class_completion: Option<BuildResult>,
    declared_names: FxHashSet<DeclaredName>,
    pub(super) span: Span,
    debug_location: Option<DebugLocation>,
}

/// An entry in the table that detects duplicate declarations.
#[derive(PartialEq, Eq, Hash)]
enum DeclaredName {
    /// A class, an enum, a global or a symbol, which cannot be overloaded.
    Item(ItemName),
    /// One C++ function, with its type without the result.
    Overload(ItemName, Type),
    /// A name that has at least one C++ function.
    Overloaded(ItemName),
}

impl ModuleBuilder {
    /// Creates a builder for an empty module.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a builder that adds to a verified `module`, whose classes are already complete.
    pub fn extend(module: Module) -> Self {
        let decls = &module.decls;
        let types = decls.classes.values().map(|class| &class.path).chain(decls.enums.values().map(|item| &item.path));
        let globals = decls.globals.values().map(|global| global.name.clone());
        let items = types.map(|path| ItemName::Cxx(path.clone())).chain(globals).map(DeclaredName::Item);
        let functions = decls.functions.iter().flat_map(|(id, Function { name, .. })| match name {
            ItemName::Symbol(_) => [Some(DeclaredName::Item(name.clone())), None],
            ItemName::Cxx(_) => {
                [DeclaredName::Overloaded(name.clone()), DeclaredName::Overload(name.clone(), decls.overload_key(id).1)]
                    .map(Some)
            }
        });
        let declared_names = items.chain(functions.flatten()).collect();
        let module = Module { phase: Phase::Source, ..module };
        Self { module, class_completion: Some(Ok(())), declared_names, span: Span::NONE, debug_location: None }
    }

    /// The declarations that have been added so far.
    pub fn decls(&self) -> &Decls {
        &self.module.decls
    }

    /// Sets the source location of subsequent declarations and instructions, for diagnostics and debug information.
    pub fn at(&mut self, file: &str, line: u32, column: u32) {
        let decls = &mut self.module.decls;
        let position = Position { file: decls.names.intern(file), line, column };
        self.span = decls.sources.add_external_span(file, position);
        self.debug_location = Some(decls.debug_locations.intern_position(position));
    }

    /// The source information of the next node, as [`ModuleBuilder::at`] last set it.
    pub(super) fn source_info(&self) -> SourceInfo {
        SourceInfo { span: self.span, debug_location: self.debug_location }
    }

    /// Returns the pointer type `*to`.
    pub fn pointer(&self, to: Type) -> BuildResult<Type> {
        self.pointer_as(PointerKind::Raw, Constness::Mutable, to)
    }

    /// Returns a pointer or reference type, such as `*const to` or `&to`.
    pub fn pointer_as(&self, kind: PointerKind, constness: Constness, to: Type) -> BuildResult<Type> {
        self.check_handle(&to)?;
        self.intern_checked_type(TypeKind::Pointer(kind, constness, to), TypeUse::ExternalVariable)
    }

    /// Returns the array type `[length x element]`.
    pub fn array(&self, length: u64, element: Type) -> BuildResult<Type> {
        self.check_handle(&element)?;
        self.intern_checked_type(TypeKind::Array(length, element), TypeUse::ExternalVariable)
    }

    /// Returns the function type that has `signature`.
    pub fn function_type(&self, signature: Signature) -> BuildResult<Type> {
        self.check_handle(&signature)?;
        self.intern_checked_type(TypeKind::Function(signature), TypeUse::Method)
    }

    /// Returns the type `ptrmem<class, member>`, which is a method pointer if `member` is a function type.
    pub fn member_pointer(&self, class: ClassId, member: Type) -> BuildResult<Type> {
        self.check_handle(&(class, member))?;
        self.intern_checked_type(TypeKind::PtrMem(class, Constness::Mutable, member), TypeUse::Value)
    }

    /// Declares an enum with the given `underlying` integer type, and returns its type.
    pub fn enumeration(&mut self, name: &str, underlying: Scalar) -> BuildResult<Type> {
        if underlying.is_float() {
            return Err(self.create_error(format!("the enum `{name}` needs an integer type")));
        }
        let path = self.reserve_type_name(name)?;
        let id = self.module.decls.enums.push(Enum { path, underlying, symbol: None, span: self.span });
        Ok(self.decls().types.intern(TypeKind::Enum(id, underlying)))
    }

    /// Declares a free function. It is external unless it is [defined](Self::define).
    pub fn function(&mut self, name: &str, signature: Signature) -> BuildResult<FuncId> {
        let key = self.function_type(Signature { result: Type::VOID, ..signature.clone() })?;
        self.check_handle(&signature)?;
        let ty = self.intern_checked_type(TypeKind::Function(signature), TypeUse::Pointee)?;
        let item = self.parse_item_name(name)?;
        if matches!(item, ItemName::Symbol(_)) {
            self.reserve_name(&item)?;
        } else if self.declared_names.contains(&DeclaredName::Item(item.clone()))
            || !self.declared_names.insert(DeclaredName::Overload(item.clone(), key))
        {
            return Err(self.create_redeclaration_error(&item));
        }
        self.declared_names.insert(DeclaredName::Overloaded(item.clone()));
        Ok(self.module.decls.functions.push(Function::new(item, FunctionKind::Free, ty, self.span)))
    }

    /// Declares a global variable or constant. It is external unless it is [initialised](Self::initialize).
    pub fn global(&mut self, name: &str, ty: Type, constness: Constness) -> BuildResult<GlobalId> {
        self.check_handle(&ty)?;
        let name = self.parse_item_name(name)?;
        self.reserve_name(&name)?;
        Ok(self.add_global(name, None, ty, constness))
    }

    /// Returns a builder for the body of `function`. This completes the classes.
    pub fn define(&mut self, function: FuncId) -> BuildResult<FunctionBuilder<'_>> {
        self.check_handle(&function)?;
        self.finish_classes()?;
        if self.module.body(function).is_some() {
            return Err(self.create_error(format!("`{}` is defined twice", self.decls().function_name(function))));
        }
        Ok(FunctionBuilder::new(self, function))
    }

    /// Checks the classes and declares their implicit members. Later calls return the same result.
    pub fn finish_classes(&mut self) -> BuildResult {
        let decls = &mut self.module.decls;
        let finish = || match complete_classes(decls) {
            errors if errors.is_empty() => Ok(()),
            errors => Err(BuildError::new(decls, errors)),
        };
        self.class_completion.get_or_insert_with(finish).clone()
    }

    /// Verifies the module, and returns it.
    pub fn finish(mut self) -> BuildResult<Module> {
        self.finish_classes()?;
        match verify(&self.module) {
            errors if errors.is_empty() => Ok(self.module),
            errors => Err(BuildError::new(self.decls(), errors)),
        }
    }

    pub(super) fn add_global(
        &mut self,
        name: ItemName,
        class: Option<ClassId>,
        ty: Type,
        constness: Constness,
    ) -> GlobalId {
        let attributes = GlobalAttributes::default();
        self.module.decls.globals.push(Global { name, class, ty, constness, attributes, span: self.span })
    }

    pub(super) fn wrap_diagnostic(&self, error: Diagnostic) -> BuildError {
        BuildError::new(self.decls(), vec![error])
    }

    pub(super) fn create_error(&self, message: impl Into<String>) -> BuildError {
        self.wrap_diagnostic(Diagnostic::error(self.span, message))
    }

    /// Returns an error if `handle` was issued by another module.
    pub(super) fn check_handle(&self, handle: &impl Handle) -> BuildResult {
        if handle.belongs_to(self.decls()) {
            Ok(())
        } else {
            Err(self.create_error("this handle belongs to another module"))
        }
    }

    pub(super) fn check_classes_mutable(&self) -> BuildResult {
        match self.class_completion {
            None => Ok(()),
            Some(_) => {
                Err(self
                    .create_error("the classes are finished: declare them all before the first body or initialiser"))
            }
        }
    }

    pub(super) fn intern_checked_type(&self, kind: TypeKind, used_as: TypeUse) -> BuildResult<Type> {
        let ty = self.decls().types.intern(kind);
        self.decls().check_type(ty, used_as, self.span).map_err(|error| self.wrap_diagnostic(error))?;
        Ok(ty)
    }

    pub(super) fn intern_name(&self, text: &str) -> BuildResult<Name> {
        if text.is_empty() || text.contains('\0') {
            return Err(self.create_error("a name cannot be empty, or contain a zero byte"));
        }
        Ok(self.decls().names.intern(text))
    }

    fn parse_item_name(&self, text: &str) -> BuildResult<ItemName> {
        match text.strip_prefix('@') {
            Some(symbol) => self.intern_name(symbol).map(ItemName::Symbol),
            None => split_path(text).map(|name| self.intern_name(name)).collect::<BuildResult<_>>().map(ItemName::Cxx),
        }
    }

    pub(super) fn reserve_type_name(&mut self, text: &str) -> BuildResult<Path> {
        let ItemName::Cxx(path) = self.parse_item_name(text)? else {
            return Err(self.create_error(format!("`{text}` is a symbol, and cannot name a type")));
        };
        self.reserve_name(&ItemName::Cxx(path.clone()))?;
        Ok(path)
    }

    fn reserve_name(&mut self, name: &ItemName) -> BuildResult {
        let is_function = self.declared_names.contains(&DeclaredName::Overloaded(name.clone()));
        if is_function || !self.declared_names.insert(DeclaredName::Item(name.clone())) {
            return Err(self.create_redeclaration_error(name));
        }
        Ok(())
    }

    fn create_redeclaration_error(&self, name: &ItemName) -> BuildError {
        self.create_error(format!("`{}` is declared twice", self.decls().item_name(name)))
    }
}
