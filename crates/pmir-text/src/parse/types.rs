//! Parses types and parameter lists.

use pmir_ir::*;

use super::cursor::{Cursor, ErrorReported, ParseResult};
use super::error::ParseError;
use super::hints::HintContext;
use super::name::SourceName;
use super::scope::{Namespace, Scope};
use crate::lexer::Token;

/// The keywords that start a built-in type other than a scalar.
pub(super) const TYPE_WORDS: [&str; 6] = ["void", "exn", "va_list", "fn", "ptrmem", "bound"];

/// The type interner and symbol table that parsing a type requires.
#[derive(Clone, Copy)]
pub(super) struct TypeScope<'a> {
    pub types: &'a Types,
    pub scope: &'a Scope<'a>,
}

/// Returns the scalar type named `word`.
pub(super) fn find_scalar(word: &str) -> Option<Scalar> {
    Scalar::ALL.iter().copied().find(|scalar| scalar.name() == word)
}

pub(super) fn is_builtin_type(text: &str) -> bool {
    find_scalar(text).is_some() || TYPE_WORDS.contains(&text)
}

/// Returns an error if the declared type `name` is an unquoted built-in type name.
pub(super) fn diagnose_reserved_name(file: &SourceFile, name: &SourceName) -> Option<Diagnostic> {
    let text = &file.text[(name.span.start - file.start) as usize..(name.span.end - file.start) as usize];
    if !is_builtin_type(text) {
        return None;
    }
    let error = Diagnostic::error(name.span, format!("`{text}` is a built-in type"));
    Some(error.help("put the name between backticks, here and wherever it is used"))
}

impl Cursor<'_> {
    pub fn parse_type(&mut self, type_scope: TypeScope) -> ParseResult<Type> {
        self.enter_nesting()?;
        let ty = match self.token {
            Token::Star => self.parse_pointer_type(PointerKind::Raw, type_scope)?,
            Token::Ampersand => self.parse_pointer_type(PointerKind::Reference, type_scope)?,
            Token::Ampersands => self.parse_pointer_type(PointerKind::RvalueReference, type_scope)?,
            Token::OpenBracket => self.parse_array_type(type_scope)?,
            Token::Word => self.parse_keyword_type(type_scope)?,
            _ => self.parse_named_type(type_scope)?,
        };
        self.leave_nesting();
        // Diagnose C-style declarators such as `i32*` and `i32[4]`. Any other `[` may start an overload signature.
        let is_array_suffix =
            || self.text_after_token().starts_with(|first: char| first.is_ascii_digit() || matches!(first, ']' | '%'));
        if matches!(self.token, Token::Star | Token::Ampersand) || (self.is_at(Token::OpenBracket) && is_array_suffix())
        {
            self.report_error(self.diagnose_unexpected("the end of the type"));
            self.attach_hint(HintContext::TypeSuffix, self.span);
            return Err(ErrorReported);
        }
        Ok(ty)
    }

    fn parse_keyword_type(&mut self, type_scope: TypeScope) -> ParseResult<Type> {
        let builtin = match self.token_text() {
            "void" => Type::VOID,
            "exn" => Type::EXN,
            "va_list" => Type::VA_LIST,
            "fn" => return self.parse_function_type(type_scope),
            "ptrmem" => return self.parse_member_pointer_type(type_scope),
            "bound" => return self.parse_bound_method_type(type_scope),
            "const" => {
                self.report_error(self.diagnose_unexpected("a type"));
                self.attach_hint(HintContext::Type, self.span);
                return Err(ErrorReported);
            }
            word => match find_scalar(word) {
                Some(scalar) => scalar.ty(),
                None => return self.parse_named_type(type_scope),
            },
        };
        self.consume_token();
        Ok(builtin)
    }

    fn parse_named_type(&mut self, type_scope: TypeScope) -> ParseResult<Type> {
        let name = self.parse_path("a type")?;
        self.resolve_type(&name, type_scope)
    }

    fn resolve_type(&mut self, name: &SourceName, type_scope: TypeScope) -> ParseResult<Type> {
        if let Some(&ty) = type_scope.scope.types.get(&*name.key) {
            return Ok(ty);
        }
        if !type_scope.scope.is_invalid(&name.key) {
            let error = Diagnostic::error(name.span, format!("there is no type `{}`", name.to_display_string()));
            self.report_error(ParseError::from_unknown_name(error, Namespace::Types, &name.key));
            self.attach_hint(HintContext::Type, name.span);
        }
        Err(ErrorReported)
    }

    /// Parses and resolves a class name.
    pub fn parse_class_name(&mut self, type_scope: TypeScope) -> ParseResult<ClassId> {
        let name = self.parse_path("a class")?;
        self.resolve_class(&name, type_scope)
    }

    pub fn resolve_class(&mut self, name: &SourceName, type_scope: TypeScope) -> ParseResult<ClassId> {
        if !is_builtin_type(self.span_text(name.span))
            && let Some(class) = type_scope.types.class(self.resolve_type(name, type_scope)?)
        {
            return Ok(class);
        }
        self.fail_with(Diagnostic::error(name.span, format!("`{}` is not a class", name.to_display_string())))
    }

    pub fn parse_constness(&mut self) -> Constness {
        if self.consume_word("const") { Constness::Const } else { Constness::Mutable }
    }

    fn parse_pointer_type(&mut self, kind: PointerKind, type_scope: TypeScope) -> ParseResult<Type> {
        self.consume_token();
        let constness = self.parse_constness();
        let pointee = self.parse_type(type_scope)?;
        Ok(match (kind, constness) {
            (PointerKind::Raw, Constness::Mutable) => type_scope.types.pointer_to(pointee),
            _ => type_scope.types.intern(TypeKind::Pointer(kind, constness, pointee)),
        })
    }

    fn parse_array_type(&mut self, type_scope: TypeScope) -> ParseResult<Type> {
        self.consume_token();
        let length = self.parse_integer_literal("an array's length, as in `[4 x i32]`")?;
        if !self.consume_word("x") {
            return self.fail_expected("`x`, with a space on each side");
        }
        let element = self.parse_type(type_scope)?;
        self.expect_token(Token::CloseBracket, "`]`")?;
        Ok(type_scope.types.intern(TypeKind::Array(length, element)))
    }

    fn parse_member_pointer_type(&mut self, type_scope: TypeScope) -> ParseResult<Type> {
        self.consume_token();
        self.expect_token(Token::Less, "`<`, as in `ptrmem<C, T>`")?;
        let class = self.parse_class_name(type_scope)?;
        self.expect_token(Token::Comma, "`,` and the member's type")?;
        let constness = self.parse_constness();
        let member = self.parse_type(type_scope)?;
        self.expect_token(Token::Greater, "`>`")?;
        Ok(type_scope.types.intern(TypeKind::PtrMem(class, constness, member)))
    }

    fn parse_bound_method_type(&mut self, type_scope: TypeScope) -> ParseResult<Type> {
        self.consume_token();
        self.expect_token(Token::Less, "`<`, as in `bound<fn(A) -> R>`")?;
        let function = self.parse_function_type(type_scope)?;
        self.expect_token(Token::Greater, "`>`")?;
        Ok(type_scope.types.intern(TypeKind::Bound(function)))
    }

    /// Parses a function type, such as `fn(A, B) const -> R`.
    pub fn parse_function_type(&mut self, type_scope: TypeScope) -> ParseResult<Type> {
        if !self.consume_word("fn") {
            return self.fail_expected("a function type, such as `fn(i32) -> i32`");
        }
        let mut signature =
            self.parse_parameter_list(|cursor, types| cursor.parse_type(type_scope).map(|ty| types.push(ty)))?;
        if self.consume_if(Token::Arrow) {
            signature.result = self.parse_type(type_scope)?;
        }
        Ok(type_scope.types.function(signature))
    }

    /// Parses a parameter list such as `(A, B, ...) const`. `parse_parameter` parses each fixed parameter and appends
    /// its type.
    pub fn parse_parameter_list(
        &mut self,
        mut parse_parameter: impl FnMut(&mut Self, &mut Vec<Type>) -> ParseResult<()>,
    ) -> ParseResult<Signature> {
        let mut signature = Signature::new([], Type::VOID);
        self.expect_token(Token::OpenParen, "`(` and the parameters")?;
        self.parse_list(Token::CloseParen, |cursor| {
            if signature.variadic {
                return cursor.fail_expected("`)` after `...`");
            }
            signature.variadic = cursor.consume_if(Token::Ellipsis);
            if !signature.variadic {
                parse_parameter(cursor, &mut signature.params)?;
            }
            Ok(())
        })?;
        signature.constness = self.parse_constness();
        Ok(signature)
    }
}
