//! Canonical C++ types.

use std::marker::PhantomData;

use clang_sys::*;
use pmir_ir::{PointerKind, Scalar};

use super::library::{call, take_string};
use super::{Cursor, NodeId, Session};

/// A type, with every typedef resolved.
#[derive(Clone, Copy)]
pub struct Ty<'s>(CXType, PhantomData<&'s Session>);

/// What a type is made of.
pub enum Shape<'s> {
    Void,
    Scalar(Scalar),
    NullPointer,
    Pointer(PointerKind, Ty<'s>),
    /// The length, if it is known, and the element.
    Array(Option<u64>, Ty<'s>),
    Function,
    Record(Cursor<'s>),
    Enum(Cursor<'s>),
    /// The class, and the member's type.
    MemberPointer(Ty<'s>, Ty<'s>),
    /// An `auto` whose function has not been instantiated.
    Undeduced,
    /// `long double`, `__int128`, a vector, and so on.
    Other,
}

/// A method's trailing `&` or `&&`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RefQualifier {
    None,
    Lvalue,
    Rvalue,
}

impl RefQualifier {
    /// As it follows a parameter list.
    pub fn suffix(self) -> &'static str {
        match self {
            RefQualifier::None => "",
            RefQualifier::Lvalue => " &",
            RefQualifier::Rvalue => " &&",
        }
    }
}

impl<'s> Ty<'s> {
    pub(super) fn new(raw: CXType) -> Self {
        Self(call!(clang_getCanonicalType(raw)), PhantomData)
    }

    /// The same for equal types; qualifiers count.
    pub fn id(self) -> NodeId {
        NodeId(self.0.data[0] as usize)
    }

    pub fn shape(self) -> Shape<'s> {
        let pointee = || Self::new(call!(clang_getPointeeType(self.0)));
        let declaration = || {
            let declaration = Cursor::new(call!(clang_getTypeDeclaration(self.0)));
            declaration.definition().unwrap_or(declaration)
        };
        Shape::Scalar(match self.0.kind {
            CXType_Bool => Scalar::Bool,
            CXType_Char_S | CXType_Char_U => Scalar::Char,
            CXType_WChar => Scalar::WChar,
            CXType_SChar => Scalar::I8,
            CXType_Short => Scalar::I16,
            CXType_Int => Scalar::I32,
            CXType_Long => Scalar::I64,
            CXType_LongLong => Scalar::LongLong,
            CXType_UChar => Scalar::U8,
            CXType_UShort => Scalar::U16,
            CXType_UInt => Scalar::U32,
            CXType_ULong => Scalar::U64,
            CXType_ULongLong => Scalar::ULongLong,
            CXType_Char16 => Scalar::Char16,
            CXType_Char32 => Scalar::Char32,
            CXType_Float => Scalar::F32,
            CXType_Double => Scalar::F64,
            CXType_Unexposed if self.unqualified().spelling() == "char8_t" => Scalar::Char8,
            CXType_Void => return Shape::Void,
            CXType_NullPtr => return Shape::NullPointer,
            CXType_Pointer => return Shape::Pointer(PointerKind::Raw, pointee()),
            CXType_LValueReference => return Shape::Pointer(PointerKind::Reference, pointee()),
            CXType_RValueReference => return Shape::Pointer(PointerKind::RvalueReference, pointee()),
            CXType_ConstantArray | CXType_IncompleteArray => {
                let length = call!(clang_getArraySize(self.0)).try_into().ok();
                return Shape::Array(length, Self::new(call!(clang_getArrayElementType(self.0))));
            }
            CXType_FunctionProto => return Shape::Function,
            CXType_Record => return Shape::Record(declaration()),
            CXType_Enum => return Shape::Enum(declaration()),
            CXType_MemberPointer => {
                return Shape::MemberPointer(Self::new(call!(clang_Type_getClassType(self.0))), pointee());
            }
            CXType_Auto => return Shape::Undeduced,
            _ => return Shape::Other,
        })
    }

    /// The declaration of the class or union that it is.
    pub fn record(self) -> Option<Cursor<'s>> {
        if let Shape::Record(record) = self.shape() { Some(record) } else { None }
    }

    pub fn spelling(self) -> String {
        take_string(call!(clang_getTypeSpelling(self.0)))
    }

    pub fn unqualified(self) -> Self {
        if self.0.kind == CXType_Invalid { self } else { Self::new(call!(clang_getUnqualifiedType(self.0))) }
    }

    pub fn is_const(self) -> bool {
        call!(clang_isConstQualifiedType(self.0)) != 0
    }

    pub fn is_volatile(self) -> bool {
        call!(clang_isVolatileQualifiedType(self.0)) != 0
    }

    pub fn is_restrict(self) -> bool {
        call!(clang_isRestrictQualifiedType(self.0)) != 0
    }

    /// In C++11's sense, which is not quite the one that layout uses.
    pub fn is_pod(self) -> bool {
        call!(clang_isPODType(self.0)) != 0
    }

    /// `sizeof`, if the type is complete and valid.
    pub fn size(self) -> Option<u64> {
        call!(clang_Type_getSizeOf(self.0)).try_into().ok().filter(|_| !self.record().is_some_and(Cursor::is_invalid))
    }

    /// `alignof`
    pub fn align(self) -> Option<u64> {
        call!(clang_Type_getAlignOf(self.0)).try_into().ok()
    }

    /// An instance's template argument, if it is a type. Each element of a pack counts as one.
    pub fn template_argument(self, index: u32) -> Option<Self> {
        Some(Self::new(call!(clang_Type_getTemplateArgumentAsType(self.0, index))))
            .filter(|ty| ty.0.kind != CXType_Invalid)
    }

    pub fn bases(self) -> Vec<Cursor<'s>> {
        Cursor::gather(|visit, found| call!(clang_visitCXXBaseClasses(self.0, visit, found)))
    }

    pub fn fields(self) -> Vec<Cursor<'s>> {
        Cursor::gather(|visit, found| call!(clang_Type_visitFields(self.0, visit, found)))
    }

    /// The member functions that are not templates, with those implicit ones that Clang has had cause to declare.
    pub fn methods(self) -> Vec<Cursor<'s>> {
        Cursor::gather(|visit, found| call!(clang_visitCXXMethods(self.0, visit, found)))
    }

    pub fn result(self) -> Self {
        Self::new(call!(clang_getResultType(self.0)))
    }

    pub fn params(self) -> impl ExactSizeIterator<Item = Self> {
        let count = call!(clang_getNumArgTypes(self.0)).max(0) as u32;
        (0..count).map(move |index| Self::new(call!(clang_getArgType(self.0, index))))
    }

    pub fn is_variadic(self) -> bool {
        call!(clang_isFunctionTypeVariadic(self.0)) != 0
    }

    pub fn has_default_convention(self) -> bool {
        call!(clang_getFunctionTypeCallingConv(self.0)) == CXCallingConv_C
    }

    /// Whether a function type is known not to throw.
    pub fn is_noexcept(self) -> bool {
        matches!(
            call!(clang_getExceptionSpecificationType(self.0)),
            CXCursor_ExceptionSpecificationKind_BasicNoexcept | CXCursor_ExceptionSpecificationKind_DynamicNone
        )
    }

    pub fn ref_qualifier(self) -> RefQualifier {
        match call!(clang_Type_getCXXRefQualifier(self.0)) {
            CXRefQualifier_LValue => RefQualifier::Lvalue,
            CXRefQualifier_RValue => RefQualifier::Rvalue,
            _ => RefQualifier::None,
        }
    }
}
