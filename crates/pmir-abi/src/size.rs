//! Computes the sizes and alignments of types (2.2) and array cookies (2.7), and checks the object size limit.

use pmir_ir::limits::OBJECT_BYTES;
use pmir_ir::{Diagnostic, Span, Type, TypeKind};

use crate::{Abi, WORD};

/// The alignment that `operator new` guarantees without a `std::align_val_t` argument.
pub const DEFAULT_NEW_ALIGNMENT: u64 = 16;

impl Abi<'_> {
    /// Returns `sizeof(ty)`, saturating on overflow, or 0 for an unsized type.
    pub fn size_of(self, ty: Type) -> u64 {
        let (element, count) = self.types.flatten_array_type(ty);
        let size = match self[element] {
            TypeKind::Scalar(scalar) | TypeKind::Enum(_, scalar) => u64::from(scalar.bits() / 8),
            TypeKind::Class(class) => self.try_layout(class).map_or(0, |layout| layout.size),
            TypeKind::PtrMem(..) if self.types.is_method_pointer(element) => 2 * WORD,
            TypeKind::Bound(_) => 2 * WORD,
            TypeKind::Pointer(..) | TypeKind::PtrMem(..) | TypeKind::Exn => WORD,
            TypeKind::VaList => self.target.va_list().size,
            TypeKind::Void | TypeKind::Error | TypeKind::Function(_) | TypeKind::Array(..) => 0,
        };
        size.saturating_mul(count)
    }

    /// Returns `alignof(ty)`, or 1 for an unsized type.
    pub fn align_of(self, ty: Type) -> u64 {
        let (element, _) = self.types.flatten_array_type(ty);
        match self.types.class(element) {
            Some(class) => self.try_layout(class).map_or(1, |layout| layout.align),
            None => self.size_of(element).clamp(1, WORD),
        }
    }

    /// Returns the size of `ty` without reusable tail padding. `copy` writes exactly this number of bytes.
    pub fn data_size_of(self, ty: Type) -> u64 {
        match self.types.class(ty).and_then(|class| self.try_layout(class)) {
            Some(layout) if layout.is_empty => 0,
            Some(layout) => layout.data_size,
            None => self.size_of(ty),
        }
    }

    /// Returns the alignment of `global`, including its `align` attribute and the x86-64 psABI's minimum for arrays.
    pub fn get_global_align(self, global: pmir_ir::GlobalId) -> u64 {
        let ty = self[global].ty;
        let is_large_array = matches!(self[ty], TypeKind::Array(..)) && self.size_of(ty) >= 16;
        let min_align = if is_large_array && self.target == crate::Target::X86_64 { 16 } else { 1 };
        self.align_of(ty).max(self[global].attributes.align.map_or(min_align, u64::from))
    }

    /// Returns the size of the cookie that `new_array element` allocates before the array, or 0 if it needs none (2.7).
    /// The cookie's last word contains the number of innermost elements. `delete_takes_size` is whether the class's
    /// `operator delete[]` has a size parameter.
    pub fn get_array_cookie_size(self, element: Type, delete_takes_size: bool) -> u64 {
        let Some(class) = self.element_class(element) else { return 0 };
        let has_nontrivial_dtor =
            self[class].facts.dtor.is_some_and(|dtor| self[dtor].origin != pmir_ir::Origin::Trivial);
        if has_nontrivial_dtor || delete_takes_size { self.align_of(element).max(WORD) } else { 0 }
    }

    /// Returns an error at `span` if `ty` or its element type is larger than [`OBJECT_BYTES`].
    pub(crate) fn check_size(self, ty: Type, span: Span) -> Result<(), Diagnostic> {
        match self[ty] {
            _ if self.size_of(ty) > OBJECT_BYTES => Err(diagnose_too_large(span, "this array")),
            TypeKind::Array(0, element) => self.check_size(element, span),
            _ => Ok(()),
        }
    }
}

pub(crate) fn diagnose_too_large(span: Span, description: &str) -> Diagnostic {
    Diagnostic::error(span, format!("{description} is too large"))
        .help(format!("an object may take {OBJECT_BYTES} bytes (2^47)"))
}
