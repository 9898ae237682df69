//! Parses operands, and resolves the names of functions, globals and fields.

use pmir_ir::typing::{Literal, Operand, Overloads, choose_member_pointer};
use pmir_ir::*;

use super::BodyParser;
use crate::lexer::Token;
use crate::parse::cursor::{ErrorReported, ParseResult};
use crate::parse::name::SourceName;
use crate::parse::scope::Entity;

impl<'a> BodyParser<'a> {
    /// Parses an operand and pushes it on the operand stack.
    pub(super) fn parse_operand(&mut self) -> ParseResult<()> {
        let start = self.cursor.span;
        let value = match self.cursor.token {
            Token::Value => self.parse_value_name()?,
            Token::OpenParen => self.parse_nested_instruction()?,
            _ => match self.parse_literal()? {
                Some(literal) => {
                    self.push_literal(literal, self.cursor.span_from(start));
                    return Ok(());
                }
                None => {
                    let constant = self.parse_address()?;
                    self.add_constant_node(constant, None, self.cursor.span_from(start))?
                }
            },
        };
        self.push_value(value, self.cursor.span_from(start));
        Ok(())
    }

    pub(super) fn push_value(&mut self, value: Value, span: Span) {
        self.operands.push(Operand::Value(self.body[value].ty));
        self.operand_nodes.push((Some(value), span));
    }

    pub(super) fn push_literal(&mut self, literal: Literal, span: Span) {
        self.operands.push(Operand::Literal(literal));
        self.operand_nodes.push((None, span));
    }

    /// Parses `(a, b, …)` and pushes each argument on the operand stack.
    pub(super) fn parse_arguments(&mut self) -> ParseResult<()> {
        self.cursor.expect_token(Token::OpenParen, "`(` and the arguments")?;
        while !self.cursor.consume_if(Token::CloseParen) {
            self.parse_operand()?;
            self.cursor.expect_list_separator(Token::CloseParen)?;
        }
        Ok(())
    }

    fn parse_value_name(&mut self) -> ParseResult<Value> {
        let value = self.values.get(self.cursor.token_text());
        let span = self.cursor.consume_token();
        if value.is_none() {
            // The caller suspends the block or reports the undefined name.
            self.values.unresolved_use = Some(span);
        }
        value.ok_or(ErrorReported)
    }

    fn parse_nested_instruction(&mut self) -> ParseResult<Value> {
        self.cursor.enter_nesting()?;
        self.cursor.consume_token();
        let value = self.parse_instruction()?;
        let Node { op, ty, span, .. } = self.body[value];
        if ty == Type::VOID || op.effect() == Effect::Terminates {
            let error =
                Diagnostic::error(span, format!("this `{}` gives no value, so it cannot be an operand", op.mnemonic()));
            return self.cursor.fail_with(error.help("give it a line of its own"));
        }
        if self.cursor.is_at_word("unwind") {
            let error = self.cursor.diagnose_unexpected("`)`");
            return self
                .cursor
                .fail_with(error.help("`unwind` ends the whole statement, and covers what is nested in it"));
        }
        self.cursor.expect_token(Token::CloseParen, "`)`")?;
        self.cursor.leave_nesting();
        Ok(value)
    }

    /// Parses the name of a function or global and returns its address constant.
    pub(super) fn parse_address(&mut self) -> ParseResult<Constant> {
        let name = self.cursor.parse_item_name("an operand")?;
        match self.resolve_entity(&name, "function or global")? {
            &Entity::Global(global) => Ok(Constant::Global(global)),
            Entity::Functions(overloads) => {
                let function = self.parse_overload_selection(overloads, None, name.span)?;
                if self.decls[function].this_class().is_none() {
                    return Ok(Constant::Function(function));
                }
                let error =
                    Diagnostic::error(name.span, format!("`{}` is a method, not a value", name.to_display_string()));
                self.cursor
                    .fail_with(error.help(format!("a pointer to it is `(ptrmem_cst {})`", name.to_display_string())))
            }
            Entity::Field(_) => {
                let name_text = name.to_display_string();
                let error = Diagnostic::error(name.span, format!("`{name_text}` is a field, not a value"));
                self.cursor.fail_with(
                    error.help(format!("write `(field %object, {name_text})` or `(ptrmem_cst {name_text})`")),
                )
            }
        }
    }

    /// Parses the optional `[fn(…)]` that selects an overload.
    pub(super) fn parse_overload_signature(&mut self) -> ParseResult<Option<Type>> {
        if !self.cursor.is_at(Token::OpenBracket) || !self.cursor.text_after_token().trim_start().starts_with("fn") {
            return Ok(None);
        }
        self.cursor.consume_token();
        let ty = self.cursor.parse_function_type(self.type_scope)?;
        self.cursor.expect_token(Token::CloseBracket, "`]`")?;
        Ok(Some(ty))
    }

    /// Parses an optional overload signature and selects the matching element of `overloads`. Without a signature, the
    /// member pointer type `annotation` selects it.
    pub(super) fn parse_overload_selection(
        &mut self,
        overloads: &Overloads,
        annotation: Option<Type>,
        span: Span,
    ) -> ParseResult<FuncId> {
        let signature = self.parse_overload_signature()?;
        self.resolve_overload(overloads, signature, annotation, span)
    }

    pub(super) fn resolve_overload(
        &mut self,
        overloads: &Overloads,
        signature: Option<Type>,
        annotation: Option<Type>,
        span: Span,
    ) -> ParseResult<FuncId> {
        let member = annotation.and_then(|ty| match self.decls[ty] {
            TypeKind::PtrMem(_, _, member) if overloads.len() > 1 => Some(member),
            _ => None,
        });
        self.report_type_error(match signature.or(member) {
            Some(signature) => overloads.choose_by_signature(self.decls, signature, span),
            None => choose_member_pointer(self.decls, overloads, None, span),
        })
    }

    /// Looks up `name`. If it is undeclared, the error calls the expected kind of entity `description`.
    pub(super) fn resolve_entity(&mut self, name: &SourceName, description: &str) -> ParseResult<&'a Entity> {
        let scope = self.type_scope.scope;
        if !scope.invalid_names.is_empty() && scope.invalid_names.contains(&*name.key) {
            return Err(ErrorReported);
        }
        match scope.entities.get(&*name.key) {
            Some(entity) => Ok(entity),
            None if scope.is_invalid(&name.key) => Err(ErrorReported),
            None => {
                let error = self.diagnose_unknown_entity(name, description);
                self.cursor.fail_with(error)
            }
        }
    }

    /// Reports that `name` resolves to `entity`, which is not of the kind `expected`.
    pub(super) fn report_wrong_entity_kind<T>(
        &mut self,
        name: &SourceName,
        entity: &Entity,
        expected: &str,
    ) -> ParseResult<T> {
        let (found, declared) = match *entity {
            Entity::Functions(ref overloads) => ("a function", self.decls[overloads[0]].span),
            Entity::Global(global) if self.decls[global].class.is_some() => {
                ("a static member", self.decls[global].span)
            }
            Entity::Global(global) => ("a global", self.decls[global].span),
            Entity::Field(field) => ("a field", self.decls[field].span),
        };
        let error =
            Diagnostic::error(name.span, format!("expected {expected}, but `{}` is {found}", name.to_display_string()));
        self.cursor.fail_with(error.label(declared, "declared here"))
    }

    pub(super) fn parse_field_name(&mut self) -> ParseResult<FieldId> {
        let name = self.cursor.parse_path("a field, such as `Point::x`")?;
        match self.resolve_entity(&name, "field")? {
            &Entity::Field(field) => Ok(field),
            other => self.report_wrong_entity_kind(&name, other, "a field"),
        }
    }

    pub(super) fn parse_global_name(&mut self) -> ParseResult<GlobalId> {
        let name = self.cursor.parse_item_name("a global")?;
        match self.resolve_entity(&name, "global")? {
            &Entity::Global(global) => Ok(global),
            other => self.report_wrong_entity_kind(&name, other, "a global"),
        }
    }

    /// Parses a function name and returns its overload set and span.
    pub(super) fn parse_function_name(&mut self) -> ParseResult<(&'a Overloads, Span)> {
        let name = self.cursor.parse_item_name("a function")?;
        match self.resolve_entity(&name, "function")? {
            Entity::Functions(overloads) => Ok((overloads, name.span)),
            other => self.report_wrong_entity_kind(&name, other, "a function"),
        }
    }
}
