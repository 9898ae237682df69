//! The well-formedness rules for types, which depend on the context that a type is used in.

use crate::*;

/// The context in which a type is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeUse {
    /// An object of known size: a stack slot, an array element, or the operand of `sizeof`.
    Object,
    /// A field or defined global: an object or a reference.
    Variable,
    /// A global that is defined elsewhere, whose class may be incomplete.
    ExternalVariable,
    /// An SSA value.
    Value,
    /// The type of a method, which may be `const`.
    Method,
    /// The pointee of a pointer, or the operand of `typeinfo`.
    Pointee,
}

impl Decls {
    /// Checks that `ty` is well-formed and valid in the context `used_as`. [`Type::ERROR`] is valid in every context.
    pub fn check_type(&self, ty: Type, used_as: TypeUse, span: Span) -> Result<(), Diagnostic> {
        let checker = TypeChecker { decls: self, span };
        match (used_as, &self[ty]) {
            (_, TypeKind::Scalar(_) | TypeKind::Error) | (TypeUse::Value, TypeKind::Exn) => Ok(()),
            (TypeUse::Value, &TypeKind::Bound(function)) => match self.types.signature(function) {
                Some(signature) => checker.check_signature(signature, 1),
                None => Err(checker
                    .create_error(ty, "is not a type")
                    .help("`bound` takes a function type: `bound<fn() -> i32>`")),
            },
            (TypeUse::Value, TypeKind::Pointer(..) | TypeKind::PtrMem(..) | TypeKind::Enum(..)) => {
                checker.check_components(ty, 0)
            }
            (TypeUse::Value, _) => Err(checker.create_error(ty, "is not the type of a value").help(
                "values are numbers, pointers and member pointers; classes and arrays live in memory, so use a pointer",
            )),
            (TypeUse::Method, TypeKind::Function(signature)) => checker.check_signature(signature, 0),
            (TypeUse::Method | TypeUse::Pointee, _) => checker.check_pointee(ty, 0),
            (TypeUse::Variable | TypeUse::ExternalVariable, TypeKind::Pointer(..)) => checker.check_components(ty, 0),
            (TypeUse::ExternalVariable, _) => checker.check_storable(ty, 0),
            (TypeUse::Object | TypeUse::Variable, _) => {
                checker.check_storable(ty, 0).and_then(|()| self.check_complete(ty, span))
            }
        }
    }

    /// Checks that `ty` is neither an incomplete class nor an array of one.
    pub fn check_complete(&self, ty: Type, span: Span) -> Result<(), Diagnostic> {
        match self.element_class(ty) {
            Some(class) if self[class].kind == ClassKind::Incomplete => {
                let name = self.class_name(class);
                Err(Diagnostic::error(
                    span,
                    format!("class `{name}` is incomplete, so its size and members are unknown"),
                )
                .label(self[class].span, "declared here without a body")
                .help(format!("define it, as in `class {name} {{ … }}`, or use it only through a `*{name}`")))
            }
            _ => Ok(()),
        }
    }

    /// Checks that `ty` is neither an abstract class nor an array of one.
    pub fn check_concrete(&self, ty: Type, span: Span) -> Result<(), Diagnostic> {
        let Some(class) = self.element_class(ty) else { return Ok(()) };
        let Some(pure) = self[class].facts.pure_final_overrider else { return Ok(()) };
        let (name, method) = (self.class_name(class), self.function_name(pure));
        let help = if self[pure].class() == Some(class) {
            format!("use a derived class that overrides `{method}`, or remove its `= 0`")
        } else {
            format!("override `{method}` in `{name}`, or use a derived class that does")
        };
        let error = Diagnostic::error(span, format!("cannot construct an object of the abstract class `{name}`"))
            .label(self[pure].span, format!("`{method}` is pure, and nothing overrides it in `{name}`"));
        let Some(intended) = self.find_intended_overrider(class, pure) else { return Err(error.help(help)) };
        let same_params = self.signature(intended).params == self.signature(pure).params;
        let same_const = self.signature(intended).constness == self.signature(pure).constness;
        let difference = if same_params && !same_const { "`const`" } else { "its parameters" };
        Err(error
            .label(self[intended].span, format!("this does not override it: it differs in {difference}"))
            .help(format!("an overrider of `{method}` has the type `{}`", self.type_name(self[pure].ty))))
    }

    /// Finds a method of `class` or of an intermediate base that has the name of `pure`, but overrides no function of
    /// its class. It was probably meant to.
    fn find_intended_overrider(&self, class: ClassId, pure: FuncId) -> Option<FuncId> {
        /// Bounds the search, which is repeated for each use of the class.
        const MAX_SEARCHED_FUNCTIONS: usize = 256;
        let owner = self[pure].class()?;
        let overrides = |id: FuncId| {
            let mut keys =
                self[owner].functions.iter().take(MAX_SEARCHED_FUNCTIONS).map(|&other| self[other].override_key);
            self[id].is_virtual() && keys.any(|key| key == self[id].override_key)
        };
        let functions =
            self.iter_self_and_bases(class).flat_map(|class| &self[class].functions).take(MAX_SEARCHED_FUNCTIONS);
        functions.copied().filter(|&id| self[id].name.last() == self[pure].name.last()).find(|&id| {
            matches!(self[id].kind, FunctionKind::Method(of) if of != owner && self.derives_from(of, owner))
                && !overrides(id)
        })
    }
}

/// Checks the `N` of an `align(N)`.
pub(crate) fn check_alignment(align: Option<u32>, span: Span) -> Result<(), Diagnostic> {
    match align {
        Some(align) if !align.is_power_of_two() || align > limits::ALIGNMENT => Err(Diagnostic::error(
            span,
            format!("an alignment must be a power of two up to {}, not {align}", limits::ALIGNMENT),
        )),
        _ => Ok(()),
    }
}

struct TypeChecker<'a> {
    decls: &'a Decls,
    span: Span,
}

impl TypeChecker<'_> {
    fn create_error(&self, ty: Type, problem: &str) -> Diagnostic {
        Diagnostic::error(self.span, format!("`{}` {problem}", self.decls.type_name(ty)))
    }

    fn check_pointee(&self, ty: Type, depth: usize) -> Result<(), Diagnostic> {
        match &self.decls[ty] {
            TypeKind::Void => Ok(()),
            TypeKind::Function(signature) if signature.constness == Constness::Const => {
                Err(self.create_error(ty, "is `const`, which only the type of a non-static method can be"))
            }
            TypeKind::Function(signature) => self.check_signature(signature, depth),
            _ => self.check_storable(ty, depth),
        }
    }

    fn check_storable(&self, ty: Type, depth: usize) -> Result<(), Diagnostic> {
        let help = match self.decls[ty] {
            TypeKind::Void => "`void` has no values; for raw bytes use `u8`",
            TypeKind::Function(_) => "keep a pointer to the function instead: `*fn(…)`",
            TypeKind::Exn => "an `exn` is an SSA value only; pass it as a block parameter",
            TypeKind::Bound(_) => {
                "a bound method is an SSA value only; keep the object pointer and the member pointer instead, and \
                 apply `ptrmem_ref` where the call is"
            }
            TypeKind::Pointer(PointerKind::Reference | PointerKind::RvalueReference, ..) => {
                "references stand only in signatures and fields; use a pointer here"
            }
            _ => return self.check_components(ty, depth),
        };
        Err(self.create_error(ty, "cannot be kept in memory").help(help))
    }

    fn check_components(&self, ty: Type, depth: usize) -> Result<(), Diagnostic> {
        if depth > limits::TYPE_DEPTH {
            let message = format!("this type nests more than {} deep, which is the limit", limits::TYPE_DEPTH);
            return Err(Diagnostic::error(self.span, message));
        }
        match self.decls[ty] {
            TypeKind::Pointer(kind, _, Type::VOID) if kind != PointerKind::Raw => {
                Err(self.create_error(ty, "is a reference to nothing").help("use `*void`"))
            }
            TypeKind::Pointer(_, _, pointee) => self.check_pointee(pointee, depth + 1),
            TypeKind::PtrMem(_, _, member) => match self.decls.types.signature(member) {
                Some(signature) => self.check_signature(signature, depth + 1),
                None => self.check_storable(member, depth + 1),
            },
            TypeKind::Array(_, element) => {
                self.check_storable(element, depth + 1)?;
                let (innermost, count) = self.decls.types.flatten_array_type(ty);
                let min_element_bytes = innermost.scalar().map_or(1, |scalar| scalar.bits() / 8);
                if count.saturating_mul(min_element_bytes.into()) > limits::OBJECT_BYTES {
                    let help = format!("an object may have at most {} bytes", limits::OBJECT_BYTES);
                    return Err(self.create_error(ty, "is too large").help(help));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_signature(&self, signature: &Signature, depth: usize) -> Result<(), Diagnostic> {
        let result = Some(signature.result).filter(|&result| result != Type::VOID);
        signature.params.iter().copied().chain(result).try_for_each(|ty| {
            let help = match self.decls[ty] {
                TypeKind::Void => "a function without parameters is written `fn()`",
                TypeKind::Array(..) | TypeKind::Function(_) | TypeKind::VaList => "use a pointer to it",
                TypeKind::Exn => "an `exn` stays within its function",
                TypeKind::Bound(_) => "pass the object pointer and the member pointer instead",
                _ => return self.check_components(ty, depth + 1),
            };
            Err(self.create_error(ty, "cannot be passed to a function or returned").help(help))
        })
    }
}
