//! The diagnostic for a type mismatch, with a suggested conversion.

use crate::*;

/// The maximum length of an operand's text that a help message quotes.
const MAX_QUOTED_BYTES: usize = 40;

/// The source text of an operand, for a diagnostic about it.
#[derive(Clone, Copy, Debug, Default)]
pub struct OperandSource<'a> {
    /// The location that the diagnostic refers to.
    pub span: Span,
    /// The operand's text, if it was parsed.
    pub text: Option<&'a str>,
    /// The location of the definition, if the operand is a named value.
    pub definition: Option<Span>,
}

impl OperandSource<'_> {
    /// An operand for which only an enclosing `span` is known.
    pub fn within(span: Span) -> Self {
        Self { span, ..Self::default() }
    }
}

impl Decls {
    /// Creates the error for a value of type `found` where `expected` is required. `description` names the operand.
    pub fn create_mismatch_error(&self, description: &str, expected: Type, found: Type, span: Span) -> Diagnostic {
        self.create_mismatch_error_at(description, expected, found, OperandSource::within(span))
    }

    pub(crate) fn create_mismatch_error_at(
        &self,
        description: &str,
        expected: Type,
        found: Type,
        source: OperandSource,
    ) -> Diagnostic {
        let (expected_name, found_name) = (self.type_name(expected), self.type_name(found));
        let message = format!("mismatched types: {description} must be `{expected_name}`, but is `{found_name}`");
        let mut error = Diagnostic::error(source.span, message);
        let text = source.text.filter(|text| text.len() <= MAX_QUOTED_BYTES && !text.contains('\n')).unwrap_or("…");
        error.labels.extend(source.definition.map(|span| (span, format!("defined here as `{found_name}`"))));
        error.help.extend(self.suggest_conversion(text, expected, found));
        error
    }

    /// Returns help text for converting `value` from the type `found` to the type `expected`.
    fn suggest_conversion(&self, value: &str, expected: Type, found: Type) -> Option<String> {
        let classes = self.types.pointee_class(expected).zip(self.types.pointee_class(found));
        let is_array_of = |array: Type, expected_element| matches!(self[array], TypeKind::Array(_, element) if self.types.are_compatible(element, expected_element));
        let cast = |opcode: &str, extra_operands: &str| {
            format!(
                "nothing converts implicitly; write `({opcode} {value}{extra_operands} : {})`",
                self.type_name(expected)
            )
        };
        Some(match (&self[expected], &self[found]) {
            (TypeKind::Scalar(Scalar::Bool), TypeKind::Scalar(_)) => format!("compare it: `(ne {value}, 0)`"),
            (TypeKind::Scalar(Scalar::Bool), TypeKind::Pointer(..) | TypeKind::PtrMem(..)) => {
                format!("compare it: `(ne {value}, null)`")
            }
            (TypeKind::Scalar(_), TypeKind::Scalar(_)) => cast("convert", ""),
            (_, &TypeKind::Pointer(_, _, to)) if self.types.are_compatible(to, expected) => {
                format!("it is an address; read the value with `(load {value})`")
            }
            (&TypeKind::Pointer(_, _, to), &TypeKind::Pointer(_, _, array)) if is_array_of(array, to) => {
                format!("take the address of the first element: `(element {value}, 0)`")
            }
            _ if classes.is_some_and(|(expected, found)| self.derives_from(found, expected)) => cast("upcast", ""),
            _ if classes.is_some_and(|(expected, found)| self.derives_from(expected, found)) => cast("downcast", ""),
            (TypeKind::Pointer(..), TypeKind::Pointer(..)) if classes.is_none() => cast("bitcast", ""),
            (&TypeKind::PtrMem(_, _, a), &TypeKind::PtrMem(_, _, b)) if self.types.are_compatible(a, b) => {
                cast("ptrmem_plus", ", OFFSET")
            }
            _ => return None,
        })
    }
}
