//! Declarations.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::ptr::null_mut;

use clang_sys::*;
use pmir_ir::Access;

use super::library::{borrow_string, call, take_string};
use super::{Session, Ty};

/// A declaration, attribute or base specifier.
#[derive(Clone, Copy)]
pub struct Cursor<'s>(pub(super) CXCursor, PhantomData<&'s Session>);

/// The identity of a declaration or type. It is an address, so nothing may be ordered by it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeId(pub(super) usize);

/// A source file, under one of its names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct File<'s>(pub(super) CXFile, pub(super) PhantomData<&'s Session>);

/// The kinds of cursor that matter here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    TranslationUnit,
    Namespace,
    LinkageSpecification,
    Class,
    Union,
    Enum,
    Enumerator,
    Typedef,
    Function,
    Method,
    Conversion,
    Constructor,
    Destructor,
    Variable,
    Friend,
    Using,
    ClassTemplate,
    FunctionTemplate,
    NameExpression,
    Call,
    Aligned,
    Packed,
    Final,
    Other,
}

/// The value of a constant initialiser.
#[derive(Clone, Copy)]
pub enum Literal {
    Integer(i64),
    Float(f64),
}

macro_rules! flags {
    ($($method:ident $function:ident,)*) => {$(
        pub fn $method(self) -> bool {
            call!($function(self.0)) != 0
        }
    )*};
}

impl<'s> Cursor<'s> {
    pub(super) fn new(raw: CXCursor) -> Self {
        Self(raw, PhantomData)
    }

    fn unless_null(raw: CXCursor) -> Option<Self> {
        let invalid = (CXCursor_InvalidFile..=CXCursor_InvalidCode).contains(&raw.kind);
        (!invalid && call!(clang_Cursor_isNull(raw)) == 0).then(|| Self::new(raw))
    }

    /// Gathers what one of libclang's `visit` functions for the parts of a class finds.
    pub(super) fn gather(visit: impl FnOnce(CXFieldVisitor, CXClientData) -> u32) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        visit(push, (&raw mut found).cast());
        found
    }

    pub fn children(self) -> Vec<Self> {
        extern "C" fn push_child(child: CXCursor, _parent: CXCursor, found: CXClientData) -> CXChildVisitResult {
            push(child, found);
            CXChildVisit_Continue
        }
        Self::gather(|_, found| call!(clang_visitChildren(self.0, push_child, found)))
    }

    pub fn kind(self) -> Kind {
        match self.0.kind {
            CXCursor_TranslationUnit => Kind::TranslationUnit,
            CXCursor_Namespace => Kind::Namespace,
            CXCursor_LinkageSpec => Kind::LinkageSpecification,
            CXCursor_StructDecl | CXCursor_ClassDecl => Kind::Class,
            CXCursor_UnionDecl => Kind::Union,
            CXCursor_EnumDecl => Kind::Enum,
            CXCursor_EnumConstantDecl => Kind::Enumerator,
            CXCursor_TypedefDecl | CXCursor_TypeAliasDecl => Kind::Typedef,
            CXCursor_FunctionDecl => Kind::Function,
            CXCursor_CXXMethod => Kind::Method,
            CXCursor_ConversionFunction => Kind::Conversion,
            CXCursor_Constructor => Kind::Constructor,
            CXCursor_Destructor => Kind::Destructor,
            CXCursor_VarDecl => Kind::Variable,
            CXCursor_FriendDecl => Kind::Friend,
            CXCursor_UsingDeclaration => Kind::Using,
            CXCursor_ClassTemplate => Kind::ClassTemplate,
            CXCursor_FunctionTemplate => Kind::FunctionTemplate,
            CXCursor_DeclRefExpr => Kind::NameExpression,
            CXCursor_CallExpr => Kind::Call,
            CXCursor_AlignedAttr => Kind::Aligned,
            CXCursor_PackedAttr => Kind::Packed,
            CXCursor_CXXFinalAttr => Kind::Final,
            _ => Kind::Other,
        }
    }

    flags! {
        is_virtual_base clang_isVirtualBase,
        is_invalid clang_isInvalidDeclaration,
        is_definition clang_isCursorDefinition,
        has_attributes clang_Cursor_hasAttrs,
        is_unnamed clang_Cursor_isAnonymous,
        is_inline_namespace clang_Cursor_isInlineNamespace,
        is_inline clang_Cursor_isFunctionInlined,
        is_const clang_CXXMethod_isConst,
        is_static clang_CXXMethod_isStatic,
        is_virtual clang_CXXMethod_isVirtual,
        is_pure clang_CXXMethod_isPureVirtual,
        is_defaulted clang_CXXMethod_isDefaulted,
        is_copy_constructor clang_CXXConstructor_isCopyConstructor,
        is_move_constructor clang_CXXConstructor_isMoveConstructor,
    }

    pub fn is_record(self) -> bool {
        matches!(self.kind(), Kind::Class | Kind::Union)
    }

    /// The same for every declaration of one entity.
    pub fn id(self) -> NodeId {
        NodeId(call!(clang_getCanonicalCursor(self.0)).data[0] as usize)
    }

    pub fn name(self) -> String {
        take_string(call!(clang_getCursorSpelling(self.0)))
    }

    /// The name with a function's parameters or an instance's template arguments.
    pub fn display_name(self) -> String {
        take_string(call!(clang_getCursorDisplayName(self.0)))
    }

    /// The declaration as Clang prints it, attributes included.
    pub fn printed(self) -> String {
        take_string(call!(clang_getCursorPrettyPrinted(self.0, null_mut())))
    }

    /// The symbol; for a constructor or destructor, that of the complete-object variant.
    pub fn symbol(self) -> String {
        take_string(call!(clang_Cursor_getMangling(self.0)))
    }

    /// A constructor's or destructor's symbols: base, then complete and deleting where it has them.
    pub fn variant_symbols(self) -> Vec<String> {
        let set = call!(clang_Cursor_getCXXManglings(self.0));
        // SAFETY: the set is null, or valid until it is disposed of.
        let Some(&CXStringSet { Strings: strings, Count: count }) = (unsafe { set.as_ref() }) else { return vec![] };
        // SAFETY: it holds `count` strings.
        let symbols = (0..count as usize).map(|index| borrow_string(unsafe { *strings.add(index) })).collect();
        call!(clang_disposeStringSet(set));
        symbols
    }

    /// The scope that it belongs to.
    pub fn parent(self) -> Option<Self> {
        Self::unless_null(call!(clang_getCursorSemanticParent(self.0)))
    }

    pub fn definition(self) -> Option<Self> {
        Self::unless_null(call!(clang_getCursorDefinition(self.0)))
    }

    /// What an expression names.
    pub fn referenced(self) -> Option<Self> {
        Self::unless_null(call!(clang_getCursorReferenced(self.0)))
    }

    /// What a using-declaration names.
    pub fn used_declarations(self) -> Vec<Self> {
        let Some(set) = self.referenced() else { return Vec::new() };
        (0..call!(clang_getNumOverloadedDecls(set.0)))
            .map(|index| Self::new(call!(clang_getOverloadedDecl(set.0, index))))
            .collect()
    }

    /// The template, or member of a template, that it is made from.
    pub fn pattern(self) -> Option<Self> {
        Self::unless_null(call!(clang_getSpecializedCursorTemplate(self.0)))
    }

    /// The methods that it overrides directly.
    pub fn overridden(self) -> Vec<Self> {
        let (mut cursors, mut count) = (null_mut(), 0);
        call!(clang_getOverriddenCursors(self.0, &raw mut cursors, &raw mut count));
        // SAFETY: libclang gave `count` cursors.
        let overridden = (0..count as usize).map(|index| Self::new(unsafe { *cursors.add(index) })).collect();
        if count > 0 {
            call!(clang_disposeOverriddenCursors(cursors));
        }
        overridden
    }

    pub fn file(self) -> Option<File<'s>> {
        File::at(call!(clang_getCursorLocation(self.0))).map(|(file, _)| file)
    }

    pub fn ty(self) -> Ty<'s> {
        Ty::new(call!(clang_getCursorType(self.0)))
    }

    /// The alignment of its type as written, which a typedef may have changed.
    pub fn written_align(self) -> Option<u64> {
        let written = call!(clang_getCursorType(self.0));
        call!(clang_Type_getAlignOf(written)).try_into().ok()
    }

    /// What a typedef stands for.
    pub fn aliased(self) -> Ty<'s> {
        Ty::new(call!(clang_getTypedefDeclUnderlyingType(self.0)))
    }

    /// An enum's underlying type.
    pub fn underlying(self) -> Ty<'s> {
        Ty::new(call!(clang_getEnumDeclIntegerType(self.0)))
    }

    /// An enumerator's value, zero-extended from its type's width.
    pub fn enumerator_bits(self) -> u64 {
        call!(clang_getEnumConstantDeclUnsignedValue(self.0))
    }

    /// A variable's initial value, if it is a constant number.
    pub fn evaluate(self) -> Option<Literal> {
        let result = call!(clang_Cursor_Evaluate(self.0));
        if result.is_null() {
            return None;
        }
        let literal = match call!(clang_EvalResult_getKind(result)) {
            CXEval_Int => Some(Literal::Integer(call!(clang_EvalResult_getAsLongLong(result)))),
            CXEval_Float => Some(Literal::Float(call!(clang_EvalResult_getAsDouble(result)))),
            _ => None,
        };
        call!(clang_EvalResult_dispose(result));
        literal
    }

    pub fn has_external_linkage(self) -> bool {
        call!(clang_getCursorLinkage(self.0)) == CXLinkage_External
    }

    pub fn is_deleted(self) -> bool {
        call!(clang_getCursorAvailability(self.0)) == CXAvailability_NotAvailable
    }

    /// Whether it is `__thread`: one for each thread, with a constant initialiser.
    pub fn is_static_thread_local(self) -> bool {
        call!(clang_getCursorTLSKind(self.0)) == CXTLS_Static
    }

    /// Whether it is `thread_local`, and so may be initialised on first use.
    pub fn is_dynamic_thread_local(self) -> bool {
        call!(clang_getCursorTLSKind(self.0)) == CXTLS_Dynamic
    }

    /// What is not a member counts as public.
    pub fn access(self) -> Access {
        match call!(clang_getCXXAccessSpecifier(self.0)) {
            CX_CXXPrivate => Access::Private,
            CX_CXXProtected => Access::Protected,
            _ => Access::Public,
        }
    }

    pub fn bit_width(self) -> Option<u32> {
        call!(clang_getFieldDeclBitWidth(self.0)).try_into().ok()
    }

    pub fn field_offset_bits(self) -> Option<u64> {
        call!(clang_Cursor_getOffsetOfField(self.0)).try_into().ok()
    }

    /// Where a direct base lies in a complete object of this class.
    pub fn base_offset_bits(self, base: Self) -> Option<u64> {
        call!(clang_getOffsetOfBase(self.0, base.0)).try_into().ok()
    }

    pub fn has_attribute(self, attribute: Kind) -> bool {
        self.has_attributes() && self.children().iter().any(|child| child.kind() == attribute)
    }
}

extern "C" fn push(cursor: CXCursor, found: CXClientData) -> CXVisitorResult {
    // SAFETY: `gather` passes its own vector, which nothing else touches during the visit.
    unsafe { &mut *found.cast::<Vec<Cursor>>() }.push(Cursor::new(cursor));
    CXVisit_Continue
}

impl File<'_> {
    /// The file and byte offset of a place, outside any macro.
    pub(super) fn at(location: CXSourceLocation) -> Option<(Self, u32)> {
        let (mut file, mut offset) = (null_mut(), 0);
        call!(clang_getExpansionLocation(location, &raw mut file, null_mut(), null_mut(), &raw mut offset));
        (!file.is_null()).then_some((Self(file, PhantomData), offset))
    }

    /// The name that it was found under.
    pub fn name(self) -> String {
        take_string(call!(clang_getFileName(self.0)))
    }

    /// Its absolute path, without links.
    pub fn real_path(self) -> PathBuf {
        take_string(call!(clang_File_tryGetRealPathName(self.0))).into()
    }
}
