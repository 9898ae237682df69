//! The declarations of classes, unions and enums. Sizes and offsets depend on the target, and are computed by
//! `pmir-abi`.

use cranelift_entity::entity_impl;
use rustc_hash::FxHashMap;

use crate::item_table::define_item_id;
use crate::typing::Overloads;
use crate::{FuncId, GlobalId, Linkage, Name, Path, Scalar, Span, Type};

define_item_id! {
    /// A class or union.
    ClassId, "class"
}

define_item_id! {
    /// A non-static data member.
    FieldId, "field"
}

/// A handle to an [`Enum`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EnumId(u32);
entity_impl!(EnumId, "enum");

/// Whether a class is defined, and whether it is a union.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassKind {
    /// Declared without a definition, so its members and size are unknown.
    Incomplete,
    /// Defined with `class`.
    Class,
    /// Defined with `union`: all fields have offset 0.
    Union,
}

/// The access specifier of a base. It affects only RTTI, `dyncast` and the matching of exception handlers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// `public`, which is the default.
    Public,
    /// `protected`
    Protected,
    /// `private`
    Private,
}

/// A base specifier: one direct base of a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Base {
    /// The base class.
    pub class: ClassId,
    /// Whether the base is inherited virtually.
    pub is_virtual: bool,
    /// The access specifier.
    pub access: Access,
    /// The location of the base specifier.
    pub span: Span,
}

/// The attributes of a class.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassAttributes {
    /// `final`: the class cannot be a base.
    pub is_final: bool,
    /// `packed`: the fields have alignment 1.
    pub packed: bool,
    /// `nonpod`: the class is not POD for the purpose of layout.
    pub nonpod: bool,
    /// `nontrivial`: the class is non-trivial for the purposes of calls, so it is passed by address.
    pub nontrivial: bool,
    /// `align(N)`: the minimum alignment in bytes.
    pub align: Option<u32>,
    /// `internal` or `inline`, which the members inherit.
    pub linkage: Linkage,
    /// `symbol("…")`: the mangled type name.
    pub symbol: Option<Name>,
}

/// A class or union.
#[derive(Clone, Debug)]
pub struct Class {
    /// The qualified name.
    #[doc(hidden)]
    pub path: Path,
    /// The type of an object of this class.
    pub ty: Type,
    /// Whether it is a class, a union or incomplete.
    pub kind: ClassKind,
    /// The declared attributes.
    pub attributes: ClassAttributes,
    /// The direct bases, in declaration order.
    pub bases: Vec<Base>,
    /// The non-static data members, in declaration order.
    pub fields: Vec<FieldId>,
    /// The member functions: the user-declared ones in declaration order, then the implicitly declared ones.
    pub functions: Vec<FuncId>,
    /// The static data members.
    pub statics: Vec<GlobalId>,
    /// The location of the name in the declaration.
    pub span: Span,
    /// The derived properties, which [`complete_classes`](crate::complete_classes) computes.
    pub facts: ClassFacts,
}

/// The properties that the C++ rules derive from the declaration of a class.
#[derive(Clone, Debug, Default)]
pub struct ClassFacts {
    /// Whether the class declares or inherits a virtual function.
    pub polymorphic: bool,
    /// Whether the class has a vptr, because it is polymorphic or has a virtual base.
    pub dynamic: bool,
    /// The direct and indirect virtual bases, in construction order.
    pub virtual_bases: Vec<ClassId>,
    /// The index in [`Class::bases`] of each direct base. It is empty if a linear search is faster.
    #[doc(hidden)]
    pub direct_base_indices: FxHashMap<ClassId, u32>,
    /// The number of direct fields, excluding unnamed bit-fields.
    pub named_field_count: usize,
    /// A pure virtual function that is still a final overrider, if the class is abstract.
    pub pure_final_overrider: Option<FuncId>,
    /// The user-declared and implicitly defined constructors.
    pub ctors: Overloads,
    /// The default constructor, whether user-declared or implicitly defined.
    pub default_ctor: Option<FuncId>,
    /// The copy constructor, whether user-declared or implicitly defined.
    pub copy_ctor: Option<FuncId>,
    /// The user-declared move constructor. It is never implicitly defined.
    pub move_ctor: Option<FuncId>,
    /// The destructor, whether user-declared or implicitly defined. Every complete class has one.
    pub dtor: Option<FuncId>,
    /// Whether objects are passed and returned by address, because the class is `nontrivial`, or has a non-trivial
    /// destructor, copy constructor or move constructor.
    pub passed_by_address: bool,
}

/// The attributes of a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FieldAttributes {
    /// `packed`: the field has alignment 1.
    pub packed: bool,
    /// `no_unique_address`: the field may overlap other subobjects, as a base may.
    pub no_unique_address: bool,
    /// `align(N)`: the minimum alignment in bytes.
    pub align: Option<u32>,
}

/// A non-static data member.
#[derive(Clone, Debug)]
pub struct Field {
    /// The declaring class.
    pub class: ClassId,
    /// `None` for an unnamed bit-field.
    pub name: Option<Name>,
    /// The declared type.
    pub ty: Type,
    /// The width in bits, if the field is a bit-field.
    pub bit_width: Option<u32>,
    /// The declared attributes.
    pub attributes: FieldAttributes,
    /// The location of the name in the declaration.
    pub span: Span,
}

/// An enumeration type. It has no enumerators, and differs from its underlying type only in symbol names and RTTI.
#[derive(Clone, Debug)]
pub struct Enum {
    /// The qualified name.
    #[doc(hidden)]
    pub path: Path,
    /// The underlying integer type, which is the type of its SSA values.
    pub underlying: Scalar,
    /// `symbol("…")`: the mangled type name.
    pub symbol: Option<Name>,
    /// The location of the name in the declaration.
    pub span: Span,
}
