//! The declarations of functions, methods, constructors and destructors.

use cranelift_entity::entity_impl;

use crate::item_table::define_item_id;
use crate::{ClassId, ItemName, Linkage, Name, Span, Type};

define_item_id! {
    /// A function of any kind.
    FuncId, "fn"
}

/// One entry point of a constructor or destructor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// The complete-object constructor or destructor (C1, D1).
    Complete,
    /// The base-object constructor or destructor (C2, D2), which skips the virtual bases.
    Base,
    /// The deleting destructor (D0), which also frees the storage. Only a virtual destructor has one.
    Deleting,
}

/// The relation of a function to a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// A function that is not a class member.
    Free,
    /// A static member function.
    Static(ClassId),
    /// A non-static method.
    Method(ClassId),
    /// A source-level constructor, named `ctor`. Only its variants have symbols.
    Ctor(ClassId),
    /// A source-level destructor, named `dtor`. Only its variants have symbols.
    Dtor(ClassId),
    /// An entry point of the constructor or destructor `of`, declared implicitly as a method named `ctor.complete`,
    /// `dtor.base` and so on. Expansion creates its body. The base variant of a class with virtual bases has a
    /// first parameter `**void`, the VTT.
    Variant {
        /// The class that declares `of`.
        class: ClassId,
        /// The source-level constructor or destructor.
        of: FuncId,
        /// The kind of entry point.
        variant: Variant,
    },
}

/// How a method is dispatched. The complete and deleting variants of a destructor share its dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dispatch {
    /// Not virtual.
    #[default]
    Direct,
    /// Declared `virtual` or, after class completion, overriding a virtual method.
    Virtual,
    /// Pure virtual: `= 0`.
    Pure,
    /// `= delete`, on a virtual method.
    Deleted,
}

/// Whether a function is user-declared or implicitly defined. A variant has the origin of its constructor or
/// destructor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// User-declared.
    #[default]
    UserDeclared,
    /// Implicitly defined and non-trivial. It has inline linkage.
    ImplicitlyDefined,
    /// Implicitly defined and trivial: it does nothing, or only copies bytes. It has no variants.
    Trivial,
    /// Implicitly deleted, because of the base, field or move constructor that is declared at this span. Using it is an
    /// error.
    ImplicitlyDeleted(Span),
}

/// The attributes of a function. Each variant has a copy of them, with a different `symbol`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionAttributes {
    /// The declared linkage, or `Inline` for a definition inside a class. See [`crate::Decls::function_linkage`].
    pub linkage: Linkage,
    /// `symbol("…")`: the symbol that replaces the mangled name.
    pub symbol: Option<Name>,
    /// `symbol(complete = "…", base = "…", deleting = "…")`, indexed by [`Variant`].
    pub variant_symbols: [Option<Name>; 3],
    /// `final`: the method cannot be overridden.
    pub is_final: bool,
    /// `noinline`: calls are never inlined.
    pub noinline: bool,
    /// `cold`: the function is rarely called.
    pub cold: bool,
    /// `noreturn`: returning from the function is undefined behaviour.
    pub noreturn: bool,
    /// `noexcept`; for a destructor, the absence of `throws`.
    pub noexcept: bool,
    /// `startup`: the function runs before `main`.
    pub startup: bool,
}

/// A function's declaration. Its body, if any, is in [`crate::Module::bodies`].
#[derive(Clone, Debug)]
pub struct Function {
    /// The symbol or qualified name. That of a member starts with the path of its class.
    pub name: ItemName,
    /// Whether it is a free function, or which kind of member.
    pub kind: FunctionKind,
    /// The declared function type, without `this`.
    pub ty: Type,
    /// Whether it is non-virtual, virtual, pure or deleted.
    pub dispatch: Dispatch,
    /// Whether it is user-declared or implicitly defined.
    pub origin: Origin,
    /// Whether the compiler declared it in order to call the C++ runtime library, as it does `operator new`.
    pub is_runtime_declaration: bool,
    /// The declared attributes.
    pub attributes: FunctionAttributes,
    /// For a constructor or destructor, its entry points, indexed by [`Variant`].
    pub variants: [Option<FuncId>; 3],
    /// For a virtual function, the key that it shares with exactly those functions that it could override or be
    /// overridden by. All source-level destructors share one key, as do all complete and all deleting variants.
    pub override_key: Option<OverrideKey>,
    /// The location of the name in the declaration.
    pub span: Span,
}

/// See [`Function::override_key`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OverrideKey(u32);
entity_impl!(OverrideKey, "key");

impl Function {
    /// Creates a user-declared, non-virtual function without attributes.
    pub fn new(name: ItemName, kind: FunctionKind, ty: Type, span: Span) -> Self {
        Self {
            name,
            kind,
            ty,
            dispatch: Dispatch::Direct,
            origin: Origin::UserDeclared,
            is_runtime_declaration: false,
            attributes: FunctionAttributes::default(),
            variants: [None; 3],
            override_key: None,
            span,
        }
    }

    /// The symbol that a `symbol` attribute or an `@name` specifies, or `None` if the symbol is mangled.
    pub fn explicit_symbol(&self) -> Option<Name> {
        match self.name {
            ItemName::Symbol(name) => self.attributes.symbol.or(Some(name)),
            ItemName::Cxx(_) => self.attributes.symbol,
        }
    }

    /// The declaring class of a static or non-static member.
    pub fn class(&self) -> Option<ClassId> {
        if let FunctionKind::Static(class) = self.kind { Some(class) } else { self.this_class() }
    }

    /// The class that `this` points to, for a non-static member.
    pub fn this_class(&self) -> Option<ClassId> {
        match self.kind {
            FunctionKind::Free | FunctionKind::Static(_) => None,
            FunctionKind::Method(class)
            | FunctionKind::Ctor(class)
            | FunctionKind::Dtor(class)
            | FunctionKind::Variant { class, .. } => Some(class),
        }
    }

    /// Whether it has a vtable slot.
    pub fn is_virtual(&self) -> bool {
        self.dispatch != Dispatch::Direct
    }

    /// The entry point `variant` of this constructor or destructor, if it has one.
    pub fn variant(&self, variant: Variant) -> Option<FuncId> {
        self.variants[variant as usize]
    }
}
