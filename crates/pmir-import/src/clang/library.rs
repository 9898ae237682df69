//! Finding libclang and its functions.

use std::ffi::{CStr, OsString, c_char, c_int, c_longlong, c_uint, c_ulonglong};
use std::path::PathBuf;
use std::sync::OnceLock;

use clang_sys::*;
use libloading::Library;

use crate::Error;

/// The first libclang that can list the bases and methods of a template instance.
pub const MINIMUM_VERSION: u32 = 21;
/// The library's name holds its version, so the newest one that is looked for must be stated.
const NEWEST_VERSION: u32 = 32;

macro_rules! functions {
    ($($name:ident($($param:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case, reason = "the fields have their symbols' names")]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($param),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            fn bind(library: Library) -> Result<Self, &'static str> {
                // SAFETY: each type is that of the function in libclang's headers, and the library outlives them.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name)).map_err(|_| stringify!($name))?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    clang_visitCXXMethods(CXType, CXFieldVisitor, CXClientData) -> c_uint;
    clang_visitCXXBaseClasses(CXType, CXFieldVisitor, CXClientData) -> c_uint;
    clang_Type_visitFields(CXType, CXFieldVisitor, CXClientData) -> c_uint;
    clang_visitChildren(CXCursor, CXCursorVisitor, CXClientData) -> c_uint;
    clang_getCString(CXString) -> *const c_char;
    clang_disposeString(CXString);
    clang_disposeStringSet(*mut CXStringSet);
    clang_createIndex(c_int, c_int) -> CXIndex;
    clang_disposeIndex(CXIndex);
    clang_IndexAction_create(CXIndex) -> CXIndexAction;
    clang_IndexAction_dispose(CXIndexAction);
    clang_indexSourceFile(
        CXIndexAction, CXClientData, *mut IndexerCallbacks, c_uint, CXIndexOptFlags, *const c_char,
        *const *const c_char, c_int, *mut CXUnsavedFile, c_uint, *mut CXTranslationUnit, CXTranslationUnit_Flags
    ) -> CXErrorCode;
    clang_parseTranslationUnit(
        CXIndex, *const c_char, *const *const c_char, c_int, *mut CXUnsavedFile, c_uint, CXTranslationUnit_Flags
    ) -> CXTranslationUnit;
    clang_disposeTranslationUnit(CXTranslationUnit);
    clang_indexLoc_getCXSourceLocation(CXIdxLoc) -> CXSourceLocation;
    clang_getExpansionLocation(CXSourceLocation, *mut CXFile, *mut c_uint, *mut c_uint, *mut c_uint);
    clang_getFileName(CXFile) -> CXString;
    clang_File_tryGetRealPathName(CXFile) -> CXString;
    clang_getNumDiagnostics(CXTranslationUnit) -> c_uint;
    clang_getDiagnostic(CXTranslationUnit, c_uint) -> CXDiagnostic;
    clang_getDiagnosticSeverity(CXDiagnostic) -> CXDiagnosticSeverity;
    clang_getDiagnosticSpelling(CXDiagnostic) -> CXString;
    clang_getDiagnosticLocation(CXDiagnostic) -> CXSourceLocation;
    clang_disposeDiagnostic(CXDiagnostic);
    clang_Cursor_getTranslationUnit(CXCursor) -> CXTranslationUnit;
    clang_getCursorLocation(CXCursor) -> CXSourceLocation;
    clang_getCursorSpelling(CXCursor) -> CXString;
    clang_getCursorDisplayName(CXCursor) -> CXString;
    clang_getCursorPrettyPrinted(CXCursor, CXPrintingPolicy) -> CXString;
    clang_Cursor_getMangling(CXCursor) -> CXString;
    clang_Cursor_getCXXManglings(CXCursor) -> *mut CXStringSet;
    clang_getCursorSemanticParent(CXCursor) -> CXCursor;
    clang_getCanonicalCursor(CXCursor) -> CXCursor;
    clang_getCursorDefinition(CXCursor) -> CXCursor;
    clang_getCursorReferenced(CXCursor) -> CXCursor;
    clang_getSpecializedCursorTemplate(CXCursor) -> CXCursor;
    clang_getOverriddenCursors(CXCursor, *mut *mut CXCursor, *mut c_uint);
    clang_getNumOverloadedDecls(CXCursor) -> c_uint;
    clang_getOverloadedDecl(CXCursor, c_uint) -> CXCursor;
    clang_disposeOverriddenCursors(*mut CXCursor);
    clang_Cursor_isNull(CXCursor) -> c_int;
    clang_getCursorType(CXCursor) -> CXType;
    clang_getTypedefDeclUnderlyingType(CXCursor) -> CXType;
    clang_getEnumDeclIntegerType(CXCursor) -> CXType;
    clang_getEnumConstantDeclUnsignedValue(CXCursor) -> c_ulonglong;
    clang_getCursorLinkage(CXCursor) -> CXLinkageKind;
    clang_getCursorAvailability(CXCursor) -> CXAvailabilityKind;
    clang_getCursorTLSKind(CXCursor) -> CXTLSKind;
    clang_getCXXAccessSpecifier(CXCursor) -> CX_CXXAccessSpecifier;
    clang_getFieldDeclBitWidth(CXCursor) -> c_int;
    clang_Cursor_getOffsetOfField(CXCursor) -> c_longlong;
    clang_getOffsetOfBase(CXCursor, CXCursor) -> c_longlong;
    clang_isVirtualBase(CXCursor) -> c_uint;
    clang_isInvalidDeclaration(CXCursor) -> c_uint;
    clang_isCursorDefinition(CXCursor) -> c_uint;
    clang_Cursor_hasAttrs(CXCursor) -> c_uint;
    clang_Cursor_isAnonymous(CXCursor) -> c_uint;
    clang_Cursor_isInlineNamespace(CXCursor) -> c_uint;
    clang_Cursor_isFunctionInlined(CXCursor) -> c_uint;
    clang_CXXMethod_isConst(CXCursor) -> c_uint;
    clang_CXXMethod_isStatic(CXCursor) -> c_uint;
    clang_CXXMethod_isVirtual(CXCursor) -> c_uint;
    clang_CXXMethod_isPureVirtual(CXCursor) -> c_uint;
    clang_CXXMethod_isDefaulted(CXCursor) -> c_uint;
    clang_CXXConstructor_isCopyConstructor(CXCursor) -> c_uint;
    clang_CXXConstructor_isMoveConstructor(CXCursor) -> c_uint;
    clang_Cursor_Evaluate(CXCursor) -> CXEvalResult;
    clang_EvalResult_getKind(CXEvalResult) -> CXEvalResultKind;
    clang_EvalResult_getAsLongLong(CXEvalResult) -> c_longlong;
    clang_EvalResult_getAsDouble(CXEvalResult) -> f64;
    clang_EvalResult_dispose(CXEvalResult);
    clang_getCanonicalType(CXType) -> CXType;
    clang_getUnqualifiedType(CXType) -> CXType;
    clang_getTypeSpelling(CXType) -> CXString;
    clang_getTypeDeclaration(CXType) -> CXCursor;
    clang_getPointeeType(CXType) -> CXType;
    clang_getArrayElementType(CXType) -> CXType;
    clang_getArraySize(CXType) -> c_longlong;
    clang_Type_getClassType(CXType) -> CXType;
    clang_getResultType(CXType) -> CXType;
    clang_getNumArgTypes(CXType) -> c_int;
    clang_getArgType(CXType, c_uint) -> CXType;
    clang_getFunctionTypeCallingConv(CXType) -> CXCallingConv;
    clang_getExceptionSpecificationType(CXType) -> c_int;
    clang_Type_getCXXRefQualifier(CXType) -> CXRefQualifierKind;
    clang_isFunctionTypeVariadic(CXType) -> c_uint;
    clang_isConstQualifiedType(CXType) -> c_uint;
    clang_isVolatileQualifiedType(CXType) -> c_uint;
    clang_isRestrictQualifiedType(CXType) -> c_uint;
    clang_isPODType(CXType) -> c_uint;
    clang_Type_getSizeOf(CXType) -> c_longlong;
    clang_Type_getAlignOf(CXType) -> c_longlong;
    clang_Type_getTemplateArgumentAsType(CXType, c_uint) -> CXType;
}

/// The library stays loaded: LLVM cannot be unloaded safely.
static API: OnceLock<Api> = OnceLock::new();

/// Loads libclang, unless it is loaded.
pub fn load() -> Result<(), Error> {
    if API.get().is_some() {
        return Ok(());
    }
    let mut too_old = None;
    for name in candidates() {
        // SAFETY: libclang's initialisers have no preconditions.
        let Ok(library) = (unsafe { Library::new(&name) }) else { continue };
        match Api::bind(library) {
            Ok(api) => {
                API.get_or_init(|| api);
                return Ok(());
            }
            Err(missing) => too_old = Some(Error::LibclangTooOld { library: name.into(), missing }),
        }
    }
    Err(too_old.unwrap_or(Error::LibclangMissing))
}

/// The libraries to try, best first. `LIBCLANG_PATH` names a file or its directory.
fn candidates() -> Vec<OsString> {
    let versioned = (MINIMUM_VERSION..=NEWEST_VERSION).rev().map(|n| format!("libclang-{n}.so.{n}"));
    let names = versioned.chain(["libclang.so".to_owned(), "libclang.so.1".to_owned()]);
    match std::env::var_os("LIBCLANG_PATH").map(PathBuf::from) {
        Some(directory) if directory.is_dir() => names.map(|name| directory.join(name).into()).collect(),
        Some(file) => vec![file.into()],
        None => names.map(OsString::from).collect(),
    }
}

pub fn api() -> &'static Api {
    API.get().expect("a session has loaded libclang")
}

/// Calls a libclang function. Its handles must belong to a live session, as every `Cursor`, `Ty` and `File` does.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: the lifetime of each wrapper keeps its session, and so its handles, alive.
        unsafe { ($crate::clang::library::api().$name)($($argument),*) }
    };
}
pub(super) use call;

/// The text of a string that libclang still owns.
pub fn borrow_string(string: CXString) -> String {
    let text = call!(clang_getCString(string));
    // SAFETY: a string that is not null ends in a zero, and lives until it is disposed of.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// The text of a string that libclang has handed over.
pub fn take_string(string: CXString) -> String {
    let text = borrow_string(string);
    call!(clang_disposeString(string));
    text
}
