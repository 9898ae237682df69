//! Parses literals and constant-producing instructions.

use pmir_ir::typing::{Literal, check_constant, get_constant_type};
use pmir_ir::*;

use super::BodyParser;
use crate::format::ConstantFormat;
use crate::lexer::Token;
use crate::parse::cursor::{ErrorReported, ParseResult, parse_integer, truncate_for_message};
use crate::parse::scope::Entity;

impl BodyParser<'_> {
    /// Parses a literal, or returns `None` without consuming input if the current token does not start one.
    pub(super) fn parse_literal(&mut self) -> ParseResult<Option<Literal>> {
        let (text, span) = (self.cursor.token_text(), self.cursor.span);
        let literal = match (self.cursor.token, text) {
            (Token::Word, "nan") | (Token::Number, "-nan") => return self.parse_nan().map(Some),
            (Token::Number, _) | (Token::Word, "inf") => match parse_number(text) {
                Some(number) => number,
                None => {
                    let error = Diagnostic::error(span, format!("`{}` is not a number", truncate_for_message(text)));
                    return self.cursor.fail_with(
                        error.help("numbers look like `42`, `-7`, `0xff`, `1.5` or `1e-3`, without a suffix"),
                    );
                }
            },
            (Token::String, _) => {
                let bytes = self.cursor.unescape_bytes(Span { start: span.start + 1, end: span.end - 1 })?;
                Literal::String(self.decls.strings.intern(&bytes))
            }
            (Token::Word, "true") => Literal::Bool(true),
            (Token::Word, "false") => Literal::Bool(false),
            (Token::Word, "null") => Literal::Null,
            _ => return Ok(None),
        };
        self.cursor.consume_token();
        Ok(Some(literal))
    }

    /// Parses `nan` or `-nan`, with an optional payload as in `nan(0x1)`.
    fn parse_nan(&mut self) -> ParseResult<Literal> {
        let sign = u64::from(self.cursor.is_at(Token::Number));
        self.cursor.consume_token();
        let (mut f64_bits, mut f32_bits) = (1 << 51, 1 << 22);
        if self.cursor.consume_if(Token::OpenParen) {
            let span = self.cursor.span;
            f64_bits = self.cursor.parse_integer_literal("the fraction of a NaN")?;
            if !(1..1 << 52).contains(&f64_bits) {
                return self
                    .cursor
                    .fail_with(Diagnostic::error(span, "the fraction of a NaN has 52 bits, and is not zero"));
            }
            f32_bits = if f64_bits < 1 << 23 { f64_bits } else { f32_bits };
            self.cursor.expect_token(Token::CloseParen, "`)`")?;
        }
        let f32_bits = (sign << 31 | f32_bits) as u32 | f32::INFINITY.to_bits();
        Ok(Literal::Float(f64::from_bits(sign << 63 | f64_bits | f64::INFINITY.to_bits()), f32::from_bits(f32_bits)))
    }

    /// Parses an optional type annotation, `: T`.
    pub(super) fn parse_annotation(&mut self) -> ParseResult<Option<Type>> {
        if self.cursor.consume_if(Token::Colon) { self.parse_type().map(Some) } else { Ok(None) }
    }

    /// Parses the operands of a constant-producing instruction whose mnemonic is at `start`.
    pub(super) fn parse_constant(&mut self, format: ConstantFormat, start: Span) -> ParseResult<Value> {
        let constant = match format {
            ConstantFormat::MemberPointer => return self.parse_member_pointer(start),
            ConstantFormat::Literal => match self.parse_literal()? {
                Some(Literal::String(text)) => Constant::String(text),
                Some(literal) => return self.parse_literal_type(literal, start),
                None if self.cursor.token.is_item_name() => self.parse_address()?,
                None => return self.cursor.fail_expected("a literal"),
            },
            ConstantFormat::TypeInfo => Constant::TypeInfo(self.parse_type()?),
            ConstantFormat::Vtt => Constant::Vtt(self.cursor.parse_class_name(self.type_scope)?),
            ConstantFormat::Vtable => {
                let class = self.cursor.parse_class_name(self.type_scope)?;
                self.cursor.expect_token(Token::Comma, "`,` and the vptr's offset")?;
                Constant::Vtable(class, self.cursor.parse_integer_literal("the vptr's offset")?)
            }
            ConstantFormat::Address => {
                let (overloads, span) = self.parse_function_name()?;
                Constant::Function(self.parse_overload_selection(overloads, None, span)?)
            }
            ConstantFormat::Undef => Constant::Undef,
        };
        let annotation = self.parse_annotation()?;
        self.add_constant_node(constant, annotation, self.cursor.span_from(start))
    }

    fn parse_literal_type(&mut self, literal: Literal, start: Span) -> ParseResult<Value> {
        let ty = self.parse_annotation()?.unwrap_or_else(|| literal.default_type(self.decls));
        let span = self.cursor.span_from(start);
        let constant = self.report_type_error(literal.coerce(self.decls, ty, span))?;
        self.add_constant_node(constant, Some(ty), span)
    }

    fn parse_member_pointer(&mut self, start: Span) -> ParseResult<Value> {
        let name =
            if self.cursor.consume_word("null") { None } else { Some(self.cursor.parse_path("a member, or `null`")?) };
        let member = name.as_ref().map(|name| self.resolve_entity(name, "member")).transpose()?;
        let signature = self.parse_overload_signature()?;
        let offset = if self.cursor.consume_if(Token::Comma) {
            Some(self.cursor.parse_integer_literal("an offset in bytes")?)
        } else {
            None
        };
        let annotation = self.parse_annotation()?;
        let span = self.cursor.span_from(start);
        let constant = match (name.zip(member), signature) {
            (None, None) => PtrMemCst::Null,
            (Some((_, &Entity::Field(field))), _) if self.decls[field].ty == Type::ERROR => return Err(ErrorReported),
            (Some((_, &Entity::Field(field))), None) => {
                offset.map_or(PtrMemCst::OwnField(field), |offset| PtrMemCst::Field(field, offset))
            }
            (Some((_, Entity::Functions(overloads))), _) => {
                PtrMemCst::Method(self.resolve_overload(overloads, signature, annotation, span)?, offset.unwrap_or(0))
            }
            (Some((name, other)), None) => return self.report_wrong_entity_kind(&name, other, "a non-static member"),
            (_, Some(_)) => return self.cursor.fail_with(Diagnostic::error(span, "only a method has a signature")),
        };
        self.add_constant_node(Constant::PtrMem(constant), annotation, span)
    }

    /// Adds a node for `constant`. Its type is `annotation` if present, and otherwise the constant's intrinsic type.
    pub(super) fn add_constant_node(
        &mut self,
        constant: Constant,
        annotation: Option<Type>,
        span: Span,
    ) -> ParseResult<Value> {
        if let Some(ty) = annotation {
            self.report_type_error(self.decls.check_type(ty, TypeUse::Value, span))?;
        }
        let annotated_type = annotation.map(|ty| self.decls.types.value_form(ty));
        let Some(ty) = annotated_type.or_else(|| get_constant_type(self.decls, constant)) else {
            let error = match constant {
                Constant::PtrMem(PtrMemCst::Method(function, _)) => Diagnostic::error(
                    span,
                    format!("`{}` is not a member of a class", self.decls.function_name(function)),
                ),
                _ => Diagnostic::error(span, "this constant needs its type").help("add `: TYPE`"),
            };
            return self.cursor.fail_with(error);
        };
        self.report_type_error(check_constant(self.decls, constant, ty, span))?;
        Ok(self.body.add_node(Op::Const(constant), ty, &[], span.into()))
    }
}

fn parse_number(text: &str) -> Option<Literal> {
    if let Some(integer) = parse_integer(text) {
        return Some(Literal::Int(integer));
    }
    // Parsing at each precision avoids double rounding.
    Some(Literal::Float(text.parse().ok()?, text.parse().ok()?))
}
