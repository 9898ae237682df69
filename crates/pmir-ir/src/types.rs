//! Types, which are interned so that equal types have equal handles.
//!
//! A type has three forms. The *declared* form determines symbol names. The *value* form is the type of an SSA value: a
//! reference becomes a pointer, and an enum its underlying integer. The *erased* form applies that at every level and
//! removes `const`. Two types are compatible if and only if their erased forms are equal.

use std::hash::{Hash, Hasher};
use std::ops::Index;
use std::sync::OnceLock;

use crate::intern::Interner;
use crate::{ClassId, EnumId, OwnerId};

/// A type in a module's [`Types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    index: u32,
    /// The table that issued the handle, or `OwnerId::NONE` for a built-in type.
    owner: OwnerId,
}

impl Hash for Type {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.index);
    }
}

macro_rules! scalars {
    ($($variant:ident $constant:ident $name:literal $bits:literal,)*) => {
        /// A number or `bool`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Scalar {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Scalar {
            /// Every scalar.
            pub const ALL: &[Scalar] = &[$(Scalar::$variant,)*];

            /// The keyword of the type in the text form.
            pub fn name(self) -> &'static str {
                match self { $(Scalar::$variant => $name,)* }
            }

            /// The width of the type in memory, in bits.
            #[inline]
            pub fn bits(self) -> u32 {
                match self { $(Scalar::$variant => $bits,)* }
            }
        }

        impl Type {
            $(#[doc = concat!("`", $name, "`")] pub const $constant: Type = Scalar::$variant.ty();)*
        }
    };
}

scalars! {
    Bool BOOL "bool" 8,
    Char CHAR "char" 8,
    WChar WCHAR "wchar" 32,
    I8 I8 "i8" 8,
    I16 I16 "i16" 16,
    I32 I32 "i32" 32,
    I64 I64 "i64" 64,
    U8 U8 "u8" 8,
    U16 U16 "u16" 16,
    U32 U32 "u32" 32,
    U64 U64 "u64" 64,
    F32 F32 "f32" 32,
    F64 F64 "f64" 64,
    LongLong LONG_LONG "longlong" 64,
    ULongLong ULONG_LONG "ulonglong" 64,
    Char8 CHAR8 "char8" 8,
    Char16 CHAR16 "char16" 16,
    Char32 CHAR32 "char32" 32,
}

impl Scalar {
    /// The [`Type`] of this scalar, which is the same in every module.
    pub const fn ty(self) -> Type {
        Type::built_in(self as u32)
    }

    /// The scalar's value form. Types such as `longlong` differ from theirs only in symbol names.
    #[inline]
    pub fn value_form(self) -> Scalar {
        match self {
            Scalar::LongLong => Scalar::I64,
            Scalar::ULongLong => Scalar::U64,
            Scalar::Char8 => Scalar::U8,
            Scalar::Char16 => Scalar::U16,
            Scalar::Char32 => Scalar::U32,
            other => other,
        }
    }

    /// Whether it is `f32` or `f64`.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F32 | Scalar::F64)
    }

    /// Whether it is neither a float nor `bool`.
    #[inline]
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Scalar::Bool
    }

    /// Whether it is a signed integer, or `None` for `char` and `wchar`, whose signedness depends on the target.
    #[inline]
    pub fn is_signed(self) -> Option<bool> {
        match self.value_form() {
            Scalar::Char | Scalar::WChar => None,
            other => Some(matches!(other, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64)),
        }
    }

    /// The bits that a value of this type may have set.
    #[inline]
    pub fn mask(self) -> u64 {
        if self == Scalar::Bool { 1 } else { u64::MAX >> (64 - self.bits()) }
    }
}

impl Type {
    /// `void`: the type of an instruction with no result.
    pub const VOID: Type = Type::built_in(Scalar::ALL.len() as u32);
    /// `exn`: an exception in flight.
    pub const EXN: Type = Type::built_in(Self::VOID.index + 1);
    /// `va_list`: the state of an iteration over variadic arguments.
    pub const VA_LIST: Type = Type::built_in(Self::VOID.index + 2);
    /// `*void`
    pub const VOID_PTR: Type = Type::built_in(Self::VOID.index + 3);
    /// The type of an entity whose error has been reported. It suppresses follow-up errors.
    pub const ERROR: Type = Type::built_in(Self::VOID.index + 4);

    const fn built_in(index: u32) -> Self {
        Self { index, owner: OwnerId::NONE }
    }

    /// The scalar that this type is. An enum is a scalar only in its value form.
    #[inline]
    pub fn scalar(self) -> Option<Scalar> {
        Scalar::ALL.get(self.index as usize).copied()
    }
}

/// Whether a type, a method or a global is `const`-qualified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Constness {
    /// Unqualified.
    #[default]
    Mutable,
    /// Qualified with `const`.
    Const,
}

/// Whether a pointer type is a raw pointer or a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PointerKind {
    /// `*T`
    Raw,
    /// `&T`
    Reference,
    /// `&&T`
    RvalueReference,
}

/// A function's type, without `this`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The parameter types, excluding variadic arguments.
    pub params: Vec<Type>,
    /// The result type, or [`Type::VOID`] if there is none.
    pub result: Type,
    /// Whether `...` follows the parameters.
    pub variadic: bool,
    /// A method's trailing `const`.
    pub constness: Constness,
}

impl Signature {
    /// A signature that is neither variadic nor `const`.
    pub fn new(params: impl Into<Vec<Type>>, result: Type) -> Self {
        Self { params: params.into(), result, variadic: false, constness: Constness::Mutable }
    }
}

/// The structure of a [`Type`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    /// A number or `bool`.
    Scalar(Scalar),
    /// `void`
    Void,
    /// An exception in flight.
    Exn,
    /// The state of an iteration over variadic arguments.
    VaList,
    /// See [`Type::ERROR`].
    Error,
    /// A pointer or reference to a possibly `const` type.
    Pointer(PointerKind, Constness, Type),
    /// `[N x T]`
    Array(u64, Type),
    /// `fn(A) -> R`
    Function(Signature),
    /// A class or union.
    Class(ClassId),
    /// An enum, with its underlying integer.
    Enum(EnumId, Scalar),
    /// PTRMEM_TYPE: `ptrmem<C, const T>`. It points to a method if `T` is a function type.
    PtrMem(ClassId, Constness, Type),
    /// `bound<F>`, where `F` is a function type.
    Bound(Type),
}

struct Entry {
    kind: TypeKind,
    erased: Type,
    pointer: OnceLock<Type>,
}

/// The type table of a module. Any thread may intern a type.
pub struct Types {
    entries: Interner<TypeKind, Entry>,
    owner: OwnerId,
}

impl Default for Types {
    fn default() -> Self {
        let types = Types { entries: Interner::default(), owner: OwnerId::default() };
        let void_ptr = TypeKind::Pointer(PointerKind::Raw, Constness::Mutable, Type::VOID);
        let others = [TypeKind::Void, TypeKind::Exn, TypeKind::VaList, void_ptr, TypeKind::Error];
        for kind in Scalar::ALL.iter().map(|&scalar| TypeKind::Scalar(scalar)).chain(others) {
            let erased = Types::find_built_in(&types.erase(&kind)).expect("a built-in type erases to another");
            types.entries.push_unindexed(Entry { kind, erased, pointer: OnceLock::new() });
        }
        types
    }
}

impl Index<Type> for Types {
    type Output = TypeKind;

    #[inline]
    fn index(&self, ty: Type) -> &TypeKind {
        &self.entries.get(ty.index).kind
    }
}

impl Types {
    /// Returns the handle of `kind`, and adds the type if it is new.
    pub fn intern(&self, kind: TypeKind) -> Type {
        let to_handle = |index| Type { index, owner: self.owner };
        if let Some(existing) = Self::find_built_in(&kind).or_else(|| self.entries.find(&kind).map(to_handle)) {
            return existing;
        }
        let erased_kind = self.erase(&kind);
        let erased = (erased_kind != kind).then(|| self.intern(erased_kind));
        let entry =
            |index| Entry { kind: kind.clone(), erased: erased.unwrap_or(to_handle(index)), pointer: OnceLock::new() };
        to_handle(self.entries.insert(kind.clone(), entry))
    }

    /// Returns the constant handle of `kind`, if it is a built-in type.
    fn find_built_in(kind: &TypeKind) -> Option<Type> {
        Some(match *kind {
            TypeKind::Scalar(scalar) => scalar.ty(),
            TypeKind::Void => Type::VOID,
            TypeKind::Exn => Type::EXN,
            TypeKind::VaList => Type::VA_LIST,
            TypeKind::Pointer(PointerKind::Raw, Constness::Mutable, Type::VOID) => Type::VOID_PTR,
            TypeKind::Error => Type::ERROR,
            _ => return None,
        })
    }

    /// Whether `ty` is built in, or was interned in this table.
    pub fn contains(&self, ty: Type) -> bool {
        [self.owner, OwnerId::NONE].contains(&ty.owner)
    }

    fn erase(&self, kind: &TypeKind) -> TypeKind {
        match *kind {
            TypeKind::Scalar(scalar) | TypeKind::Enum(_, scalar) => TypeKind::Scalar(scalar.value_form()),
            TypeKind::Pointer(_, _, pointee) => {
                TypeKind::Pointer(PointerKind::Raw, Constness::Mutable, self.erased(pointee))
            }
            TypeKind::Array(length, element) => TypeKind::Array(length, self.erased(element)),
            TypeKind::PtrMem(class, _, member) => TypeKind::PtrMem(class, Constness::Mutable, self.erased(member)),
            TypeKind::Bound(function) => TypeKind::Bound(self.erased(function)),
            TypeKind::Function(ref signature) => TypeKind::Function(Signature {
                params: signature.params.iter().map(|&param| self.erased(param)).collect(),
                result: self.erased(signature.result),
                variadic: signature.variadic,
                constness: Constness::Mutable,
            }),
            _ => kind.clone(),
        }
    }

    /// The erased form of `ty`.
    #[inline]
    pub fn erased(&self, ty: Type) -> Type {
        self.entries.get(ty.index).erased
    }

    /// Whether the types `a` and `b` are compatible, so that a value of one may be used as the other.
    #[inline]
    pub fn are_compatible(&self, a: Type, b: Type) -> bool {
        a == b || self.erased(a) == self.erased(b)
    }

    /// The type of the SSA value that represents a `ty`. An object of class type is represented by its address.
    #[inline]
    pub fn value_form(&self, ty: Type) -> Type {
        match self[ty] {
            TypeKind::Scalar(scalar) | TypeKind::Enum(_, scalar) => scalar.value_form().ty(),
            TypeKind::Pointer(kind, constness, pointee) if kind != PointerKind::Raw => {
                self.intern(TypeKind::Pointer(PointerKind::Raw, constness, pointee))
            }
            TypeKind::Class(_) => self.pointer_to(ty),
            _ => ty,
        }
    }

    /// Returns the type `*ty`.
    #[inline]
    pub fn pointer_to(&self, ty: Type) -> Type {
        *self
            .entries
            .get(ty.index)
            .pointer
            .get_or_init(|| self.intern(TypeKind::Pointer(PointerKind::Raw, Constness::Mutable, ty)))
    }

    /// Returns the type `*const ty`.
    pub fn const_pointer_to(&self, ty: Type) -> Type {
        self.intern(TypeKind::Pointer(PointerKind::Raw, Constness::Const, ty))
    }

    /// Returns the function type that has `signature`.
    pub fn function(&self, signature: Signature) -> Type {
        self.intern(TypeKind::Function(signature))
    }

    /// The pointee type of `ty`, if it is a pointer or a reference.
    #[inline]
    pub fn pointee(&self, ty: Type) -> Option<Type> {
        if let TypeKind::Pointer(_, _, pointee) = self[ty] { Some(pointee) } else { None }
    }

    /// The class of `ty`, if it is a class type.
    #[inline]
    pub fn class(&self, ty: Type) -> Option<ClassId> {
        if let TypeKind::Class(class) = self[ty] { Some(class) } else { None }
    }

    /// The class that `ty` points to.
    #[inline]
    pub fn pointee_class(&self, ty: Type) -> Option<ClassId> {
        self.class(self.pointee(ty)?)
    }

    /// The signature of a function type.
    #[inline]
    pub fn signature(&self, ty: Type) -> Option<&Signature> {
        if let TypeKind::Function(signature) = &self[ty] { Some(signature) } else { None }
    }

    /// The signature that a function pointer, method pointer or bound method is called with.
    pub fn callee_signature(&self, ty: Type) -> Option<&Signature> {
        match self[ty] {
            TypeKind::Pointer(_, _, pointee) | TypeKind::PtrMem(_, _, pointee) | TypeKind::Bound(pointee) => {
                self.signature(pointee)
            }
            _ => None,
        }
    }

    /// Whether `ty` is a pointer to a method.
    #[inline]
    pub fn is_method_pointer(&self, ty: Type) -> bool {
        matches!(self[ty], TypeKind::PtrMem(_, _, member) if self.signature(member).is_some())
    }

    /// The array length that bounds the index of an `element` whose first operand has the type `array_pointer`.
    ///
    /// `None` means that only the allocation bounds the index. That is so for `[0 x T]` and for `[1 x T]`, which C and
    /// C++ programs use as a flexible array member. The rule depends on the type alone, and not on whether the operand
    /// is a class's last `field`, so that it is invariant under calls, block parameters and every optimisation.
    #[inline]
    pub fn get_element_bound(&self, array_pointer: Type) -> Option<u64> {
        if let TypeKind::Array(length @ 2.., _) = self[self.pointee(array_pointer)?] { Some(length) } else { None }
    }

    /// Returns the innermost element type of the nested arrays `ty`, and the saturated total element count. For any
    /// other type, it returns `ty` and 1.
    pub fn flatten_array_type(&self, mut ty: Type) -> (Type, u64) {
        let mut count = 1u64;
        while let TypeKind::Array(length, element) = self[ty] {
            (ty, count) = (element, count.saturating_mul(length));
        }
        (ty, count)
    }
}
