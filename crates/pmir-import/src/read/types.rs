//! C++ types as IR types.

use pmir_ir::{ClassId, Constness, Enum, PointerKind, Scalar, Signature, Span, Type, TypeKind, limits};

use super::Reader;
use crate::clang::{Cursor, RefQualifier, Shape, Ty};
use crate::spell;

/// An IR type with the same representation as a C++ type.
#[derive(Clone, Copy)]
pub(super) struct Converted {
    pub ty: Type,
    /// Whether no other C++ type gives it: nothing was lost, such as a `volatile`.
    pub is_exact: bool,
}

/// A function type's parts.
pub(super) struct ConvertedSignature {
    pub signature: Signature,
    /// Whether the parameters are [exact](Converted::is_exact).
    pub params_are_exact: bool,
    pub result_is_exact: bool,
}

impl<'s> Reader<'_, 's> {
    /// `ty` without its own qualifiers, or why the IR cannot express it.
    pub(super) fn convert(&mut self, ty: Ty<'s>) -> Result<Converted, String> {
        let ty = ty.unqualified();
        if let Some(known) = self.converted.get(&ty.id()) {
            return known.clone();
        }
        let converted = self.convert_anew(ty);
        self.converted.insert(ty.id(), converted.clone());
        converted
    }

    /// The class that the record type `ty` is.
    pub(super) fn class(&mut self, ty: Ty<'s>) -> Option<ClassId> {
        let converted = self.convert(ty).ok()?;
        self.model.decls.types.class(converted.ty)
    }

    fn convert_anew(&mut self, ty: Ty<'s>) -> Result<Converted, String> {
        let exact = |ty| Ok(Converted { ty, is_exact: true });
        let (kind, is_exact) = match ty.shape() {
            Shape::Void => return exact(Type::VOID),
            Shape::Scalar(scalar) => return exact(scalar.ty()),
            Shape::Record(record) if spell::is_va_list_record(record) => return exact(Type::VA_LIST),
            Shape::Record(record) => return exact(self.declare_class(ty, record)),
            Shape::Enum(declaration) => return self.declare_enum(ty, declaration),
            Shape::NullPointer => (TypeKind::Pointer(PointerKind::Raw, Constness::Mutable, self.stand_in(ty)), true),
            Shape::Pointer(kind, to) => {
                let inner = self.convert(to).ok().filter(|_| !matches!(to.shape(), Shape::Array(None, _)));
                let inner = inner.unwrap_or_else(|| Converted { ty: self.stand_in(to), is_exact: true });
                (TypeKind::Pointer(kind, constness(to), inner.ty), inner.is_exact && has_plain_qualifiers(to))
            }
            Shape::Array(length, element) => match self.convert(element)? {
                Converted { ty: Type::VA_LIST, .. } if length == Some(1) && element.size() == Some(24) => {
                    return exact(Type::VA_LIST);
                }
                inner => (TypeKind::Array(length.unwrap_or(0), inner.ty), inner.is_exact),
            },
            Shape::Function => {
                let ConvertedSignature { signature, params_are_exact, result_is_exact } = self.convert_signature(ty)?;
                (TypeKind::Function(signature), params_are_exact && result_is_exact && !ty.is_noexcept())
            }
            Shape::MemberPointer(class, member) => {
                let class = self.class(class).ok_or_else(|| inexpressible(ty))?;
                let inner = match member.shape() {
                    Shape::Function => self.convert_method_type(member)?,
                    _ => self.convert(member)?,
                };
                (TypeKind::PtrMem(class, constness(member), inner.ty), inner.is_exact && has_plain_qualifiers(member))
            }
            Shape::Undeduced => return Err("its `auto` is deduced only where C++ code uses it".to_owned()),
            Shape::Other => return Err(inexpressible(ty)),
        };
        Ok(Converted { ty: self.model.decls.types.intern(kind), is_exact })
    }

    /// The signature of a function type, without a method's qualifiers.
    pub(super) fn convert_signature(&mut self, function: Ty<'s>) -> Result<ConvertedSignature, String> {
        if !function.has_default_convention() {
            return Err("the IR has no such calling convention".to_owned());
        }
        let mut params_are_exact = true;
        let mut params = Vec::with_capacity(function.params().len());
        for param in function.params() {
            let Converted { ty, is_exact } = self.convert(param)?;
            params_are_exact &= is_exact;
            // AArch64 passes its `va_list` structure as a pointer to a copy.
            params.push(if ty == Type::VA_LIST { self.model.decls.types.pointer_to(ty) } else { ty });
        }
        let result = self.convert(function.result())?;
        if result.ty == Type::VA_LIST {
            return Err("a `va_list` cannot be returned".to_owned());
        }
        let signature = Signature { variadic: function.is_variadic(), ..Signature::new(params, result.ty) };
        Ok(ConvertedSignature { signature, params_are_exact, result_is_exact: result.is_exact })
    }

    /// The function type in a member pointer. libclang shows its qualifiers only in its spelling.
    fn convert_method_type(&mut self, method: Ty<'s>) -> Result<Converted, String> {
        let ConvertedSignature { mut signature, params_are_exact, result_is_exact } = self.convert_signature(method)?;
        let spelling = method.spelling();
        let qualifiers = spelling
            .strip_prefix(&method.result().spelling())
            .and_then(|rest| rest.trim_end_matches("throw()").rsplit_once(')'))
            .ok_or_else(|| inexpressible(method))?
            .1;
        if qualifiers.contains("const") {
            signature.constness = Constness::Const;
        }
        let is_plain = matches!(qualifiers.trim(), "" | "const") && method.ref_qualifier() == RefQualifier::None;
        let ty = self.model.decls.types.function(signature);
        Ok(Converted { ty, is_exact: params_are_exact && result_is_exact && is_plain })
    }

    fn declare_class(&mut self, ty: Ty<'s>, record: Cursor<'s>) -> Type {
        let path = self.path(record);
        let span = self.model.decls.sources.reserve(1);
        let class = self.model.decls.add_class(path, span);
        if let Some(name) = self.mangled_name(ty) {
            self.model.mangled_names.insert(class, name);
        }
        self.model.decls[class].ty
    }

    fn declare_enum(&mut self, ty: Ty<'s>, declaration: Cursor<'s>) -> Result<Converted, String> {
        let Shape::Scalar(underlying) = declaration.underlying().shape() else { return Err(inexpressible(ty)) };
        let underlying = if underlying == Scalar::Bool { Scalar::U8 } else { underlying };
        if declaration.is_unnamed() {
            return Ok(Converted { ty: underlying.ty(), is_exact: false });
        }
        let (path, symbol) = (self.path(declaration), self.mangled_name(ty));
        let id = self.model.decls.enums.push(Enum { path, underlying, symbol, span: Span::NONE });
        Ok(Converted { ty: self.model.decls.types.intern(TypeKind::Enum(id, underlying)), is_exact: true })
    }

    fn mangled_name(&self, ty: Ty<'s>) -> Option<pmir_ir::Name> {
        Some(self.name(self.entities.get(&ty.id())?.mangled_name.as_ref()?))
    }

    /// An incomplete class named after a type that the IR lacks, for pointers to point to.
    fn stand_in(&mut self, ty: Ty<'s>) -> Type {
        let spelling = self.readable(self.speller.text(ty.unqualified()));
        let decls = &mut self.model.decls;
        *self.stand_ins.entry(spelling).or_insert_with_key(|spelling| {
            // The brackets keep it apart from every real class, and from having its symbol derived.
            let path = [decls.names.intern(&format!("<{spelling}>"))].into_iter().collect();
            let class = decls.add_class(path, Span::NONE);
            decls[class].ty
        })
    }
}

/// Whether the IR can hold a bit-field of this type and width.
pub(super) fn fits_bit_field(kind: &TypeKind, width: u32) -> bool {
    matches!(kind, TypeKind::Scalar(scalar) | TypeKind::Enum(_, scalar) if width <= scalar.bits())
}

/// An alignment as an attribute's argument. One beyond the IR's limit stays beyond it, and is refused later.
pub(super) fn align_attribute(align: u64) -> Option<u32> {
    Some(align.min(u64::from(limits::ALIGNMENT) * 2) as u32)
}

fn inexpressible(ty: Ty) -> String {
    format!("the IR has no type `{}`", ty.spelling())
}

fn constness(ty: Ty) -> Constness {
    if ty.is_const() { Constness::Const } else { Constness::Mutable }
}

fn has_plain_qualifiers(ty: Ty) -> bool {
    !ty.is_volatile() && !ty.is_restrict()
}
