//! Untyped literals, and their coercion to constants of an expected type.

use crate::*;

/// A literal whose type has not been determined yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    /// `42`, `-7`, `0xff`
    Int(i128),
    /// `1.5`, `inf`, `nan`. The text is rounded separately to each width, to avoid double rounding.
    Float(f64, f32),
    /// `true`, `false`
    Bool(bool),
    /// `null`
    Null,
    /// `"text"`
    String(StringId),
}

impl Literal {
    /// The type of the literal if there is no expected type: `i32`, `f64`, `bool`, `*void` or `*const char`.
    pub fn default_type(self, decls: &Decls) -> Type {
        match self {
            Literal::Int(_) => Type::I32,
            Literal::Float(..) => Type::F64,
            Literal::Bool(_) => Type::BOOL,
            Literal::Null => Type::VOID_PTR,
            Literal::String(_) => decls.types.const_pointer_to(Type::CHAR),
        }
    }

    /// Converts the literal to a constant of type `ty`, or returns `None` if `ty` cannot represent it.
    pub fn to_constant(self, decls: &Decls, ty: Type) -> Option<Constant> {
        let scalar = ty.scalar().or_else(|| decls.types.erased(ty).scalar());
        let bits = match (self, scalar) {
            (Literal::Int(value), Some(Scalar::F32)) => (value as f32).to_bits().into(),
            (Literal::Int(value), Some(Scalar::F64)) => (value as f64).to_bits(),
            (Literal::Int(value), Some(scalar))
                if scalar.is_integer() && get_literal_range(scalar).contains(&value) =>
            {
                value as u64 & scalar.mask()
            }
            (Literal::Float(wide, narrow), Some(Scalar::F32)) if !overflows_f32(wide, narrow) => {
                narrow.to_bits().into()
            }
            (Literal::Float(wide, _), Some(Scalar::F64)) => wide.to_bits(),
            (Literal::Bool(value), Some(Scalar::Bool)) => value.into(),
            (_, Some(_)) => return None,
            (_, None) => {
                return match (self, &decls[ty]) {
                    (_, TypeKind::Error) => Some(Constant::Undef),
                    (Literal::Null, TypeKind::Pointer(..)) => Some(Constant::Null),
                    (Literal::Null, TypeKind::PtrMem(..)) => Some(Constant::PtrMem(PtrMemCst::Null)),
                    (Literal::String(text), TypeKind::Pointer(_, _, Type::CHAR)) => Some(Constant::String(text)),
                    _ => None,
                };
            }
        };
        Some(Constant::Bits(bits))
    }

    /// Converts the literal to a constant of type `ty`, or returns an error at `span` if `ty` cannot represent it.
    pub fn coerce(self, decls: &Decls, ty: Type, span: Span) -> Result<Constant, Diagnostic> {
        self.to_constant(decls, ty).ok_or_else(|| self.create_coercion_error(decls, ty, span))
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Literal::Int(_) => "an integer literal",
            Literal::Float(..) => "a float literal",
            Literal::Bool(_) => "a `bool`",
            Literal::Null => "`null`",
            Literal::String(_) => "a string",
        }
    }

    fn create_coercion_error(self, decls: &Decls, ty: Type, span: Span) -> Diagnostic {
        let name = decls.type_name(ty);
        let scalar = decls.types.erased(ty).scalar();
        if let (Literal::Int(value), Some(scalar)) = (self, scalar.filter(|scalar| scalar.is_integer())) {
            let (min, max) = get_literal_range(scalar).into_inner();
            let wide = if value > i64::MAX.into() { "u64" } else { "i64" };
            let mut help = "use a value in that range, or a type that can represent this one".to_owned();
            if scalar == Scalar::I32 {
                help += &format!("; if its place sets no type, write `(const {value} : {wide})`");
            }
            return Diagnostic::error(span, format!("the literal `{value}` does not fit `{name}`"))
                .label(span, format!("`{name}` holds {min} to {max}"))
                .help(help);
        }
        if let (Literal::Float(value, _), Some(Scalar::F32)) = (self, scalar) {
            return Diagnostic::error(span, format!("the literal `{value:e}` does not fit `{name}`"))
                .label(span, format!("`{name}` holds up to {:e}", f32::MAX))
                .help("use `f64`, or write `inf`");
        }
        let error = Diagnostic::error(span, format!("expected `{name}`, found {}", self.describe()));
        match (self, &decls[ty]) {
            (Literal::Int(_), TypeKind::Scalar(Scalar::Bool)) => error.help("write `true` or `false`"),
            (Literal::Int(0), TypeKind::Pointer(..) | TypeKind::PtrMem(..)) => error.help("write `null`"),
            (Literal::String(_), TypeKind::Pointer(..)) => {
                error.help(format!("a string is a `*const char`; write `(bitcast \"…\" : {name})`"))
            }
            _ => error,
        }
    }
}

/// Whether a finite literal rounds to infinity as an `f32`.
fn overflows_f32(wide: f64, narrow: f32) -> bool {
    narrow.is_infinite() && (f64::from(f32::MAX)..f64::INFINITY).contains(&wide.abs())
}

/// The integer literals that `scalar` accepts. `char` and `wchar` accept both the signed and the unsigned range.
fn get_literal_range(scalar: Scalar) -> std::ops::RangeInclusive<i128> {
    let half = 1i128 << (scalar.bits() - 1);
    match scalar.is_signed() {
        Some(true) => -half..=half - 1,
        Some(false) => 0..=2 * half - 1,
        None => -half..=2 * half - 1,
    }
}
