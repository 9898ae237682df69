//! Parses and type-checks instructions.

use pmir_ir::typing::{Arguments, Operand, OperandSource, TypingContext, choose_constructor};
use pmir_ir::*;

use super::BodyParser;
use crate::format::InstructionFormat;
use crate::lexer::Token;
use crate::parse::cursor::{ErrorReported, ParseResult};
use crate::parse::hints::HintContext;

/// An instruction whose mnemonic has been consumed and whose operands are being parsed.
#[derive(Clone, Copy)]
pub(super) struct PartialInstruction {
    /// The span of the mnemonic.
    pub start: Span,
    /// The index of the instruction's first operand on the operand stack.
    pub first_operand_index: usize,
}

impl BodyParser<'_> {
    /// Parses an instruction and appends it to `pending_instructions`, after any instructions nested in its operands.
    pub(super) fn parse_instruction(&mut self) -> ParseResult<Value> {
        let Some(form) = InstructionFormat::from_opcode(self.cursor.token_text()) else {
            return self.cursor.fail_with(self.diagnose_unknown_opcode());
        };
        let partial =
            PartialInstruction { start: self.cursor.consume_token(), first_operand_index: self.operands.len() };
        self.parse_instruction_operands(form, partial).inspect_err(|_| {
            self.cursor.attach_hint(HintContext::OperandsOf(self.cursor.span_text(partial.start)), partial.start);
            self.cursor.attach_hint(HintContext::Operands, partial.start);
        })
    }

    fn parse_instruction_operands(
        &mut self,
        form: InstructionFormat,
        partial: PartialInstruction,
    ) -> ParseResult<Value> {
        let op = match form {
            InstructionFormat::Constant(form) => return self.parse_constant(form, partial.start),
            InstructionFormat::Call | InstructionFormat::VCall => return self.parse_call(form, partial),
            InstructionFormat::Construct | InstructionFormat::New | InstructionFormat::NewArray => {
                return self.parse_object_creation(form, partial);
            }
            InstructionFormat::WithOperands(op) => {
                self.parse_operand_list()?;
                op
            }
            InstructionFormat::WithType(op) => op(self.parse_type()?),
            InstructionFormat::WithGlobal(op) => op(self.parse_global_name()?),
            InstructionFormat::WithField(op) => op(self.parse_field_operands()?),
            InstructionFormat::BaseOffset => {
                let derived = self.cursor.parse_class_name(self.type_scope)?;
                self.cursor.expect_token(Token::Comma, "`,` and the base")?;
                Op::BaseOffset(derived, self.cursor.parse_class_name(self.type_scope)?)
            }
            InstructionFormat::InitBase | InstructionFormat::InitField | InstructionFormat::Delegate => {
                self.parse_member_initializer(form, partial)?
            }
            InstructionFormat::Throw => {
                let ty = self.parse_type()?;
                Op::Throw(ty, self.parse_constructor_call(ty, 0, partial)?)
            }
            InstructionFormat::Jump => {
                self.parse_successor()?;
                Op::Jump
            }
            InstructionFormat::Branch => {
                self.parse_branch()?;
                Op::Branch
            }
            InstructionFormat::Switch => {
                self.parse_cases(Self::parse_switch_case)?;
                Op::Switch
            }
            InstructionFormat::Catch => {
                self.parse_cases(Self::parse_catch_case)?;
                Op::Catch
            }
        };
        let annotation = self.parse_annotation()?;
        self.finish_instruction(op, annotation, partial)
    }

    /// Describes the operands parsed so far to the typing rules.
    fn make_typing_context(&self, op: Op, annotation: Option<Type>, partial: PartialInstruction) -> TypingContext<'_> {
        let (operands, span) = (&self.operands[partial.first_operand_index..], self.cursor.span_from(partial.start));
        TypingContext { decls: self.decls, function: self.function, op, operands, annotation, span }
    }

    /// Returns the source text and definition of the operand at `index` on the operand stack, for diagnostics.
    fn get_operand_source(&self, index: usize) -> OperandSource<'_> {
        let (node, span) = self.operand_nodes[index];
        let name = node.map(|node| self.body.names[node]).filter(|&name| name != Span::NONE);
        let definition = name.map(|name| Span { start: name.start - 1, ..name });
        OperandSource { span, text: Some(self.cursor.span_text(span)), definition }
    }

    /// Returns whether a type error in `op` can be caused by a base or member that an earlier error removed from its
    /// class. The default is `false`, which at worst reports a follow-on error.
    fn depends_on_class_members(&self, op: Op) -> bool {
        use Op::*;
        match op {
            Call(callee) | VCall(callee) => self.decls[callee].class().is_some(),
            Upcast | Downcast | DynCast | BaseOffset(..) => true,
            Construct(_) | New(_) | Throw(..) | InitBase(_) | InitField(..) | Delegate(_) => true,
            _ => false,
        }
    }

    /// Type-checks the instruction, assigns types to its literal operands, and creates its node.
    pub(super) fn finish_instruction(
        &mut self,
        op: Op,
        annotation: Option<Type>,
        partial: PartialInstruction,
    ) -> ParseResult<Value> {
        // Report a syntax error first, because it would also cause a spurious type error.
        if !self.is_at_instruction_end() {
            let follows_operand =
                matches!(self.cursor.token, Token::Value | Token::Number | Token::Symbol | Token::OpenParen);
            let comma = if follows_operand { "`,` or " } else { "" };
            let end = if self.cursor.bracket_depth > 0 { "`)`" } else { "the end of the line" };
            return self.cursor.fail_expected(&format!("{comma}{end}"));
        }
        let value = match self.build_node(op, annotation, partial) {
            Ok(node) => self.body.nodes.push(node),
            Err(error) if self.depends_on_class_members(op) => return self.report_type_error(Err(error)),
            Err(error) => return self.cursor.fail_with(error),
        };
        self.operands.truncate(partial.first_operand_index);
        self.operand_nodes.truncate(partial.first_operand_index);
        self.pending_instructions.push(value);
        Ok(value)
    }

    fn build_node(
        &mut self,
        op: Op,
        annotation: Option<Type>,
        partial: PartialInstruction,
    ) -> Result<Node, Diagnostic> {
        let ty = self
            .make_typing_context(op, annotation, partial)
            .infer_result_type_with_sources(&|index| self.get_operand_source(partial.first_operand_index + index))?;
        let mut args = Values::with_capacity(self.operands.len() - partial.first_operand_index);
        for index in partial.first_operand_index..self.operands.len() {
            let (node, span) = self.operand_nodes[index];
            args.push(match self.operands[index] {
                Operand::Literal(literal) => {
                    let ty = self
                        .make_typing_context(op, annotation, partial)
                        .infer_literal_type(index - partial.first_operand_index, literal);
                    self.body.add_node(Op::Const(literal.coerce(self.decls, ty, span)?), ty, &[], span.into())
                }
                Operand::Value(_) => node.expect("a value operand has a node"),
            });
        }
        Ok(Node { op, ty, args, span: self.cursor.span_from(partial.start), debug_location: None })
    }

    fn parse_operand_list(&mut self) -> ParseResult<()> {
        if self.is_at_instruction_end() || self.cursor.is_at(Token::Colon) {
            return Ok(());
        }
        loop {
            self.parse_operand()?;
            if !self.cursor.consume_if(Token::Comma) {
                return Ok(());
            }
        }
    }

    fn is_at_instruction_end(&self) -> bool {
        self.cursor.is_at_statement_end()
            || (self.cursor.is_at(Token::CloseParen) && self.cursor.bracket_depth > 0)
            || (self.cursor.is_at(Token::Word) && matches!(self.cursor.token_text(), "unwind" | "at"))
    }

    fn parse_field_operands(&mut self) -> ParseResult<FieldId> {
        self.parse_operand()?;
        self.cursor.expect_token(Token::Comma, "`,` and a field")?;
        let field = self.parse_field_name()?;
        if self.cursor.consume_if(Token::Comma) {
            self.parse_operand()?;
        }
        Ok(field)
    }

    fn parse_call(&mut self, form: InstructionFormat, partial: PartialInstruction) -> ParseResult<Value> {
        let is_indirect = matches!(form, InstructionFormat::Call) && !self.cursor.token.is_item_name();
        let direct_callee = if is_indirect {
            self.parse_operand()?;
            None
        } else {
            Some((self.parse_function_name()?.0, self.parse_overload_signature()?))
        };
        self.parse_arguments()?;
        let argument_end = self.operands.len();
        let has_into = self.cursor.consume_word("into");
        if has_into {
            self.parse_operand()?;
        }
        let annotation = self.parse_annotation()?;
        let span = self.cursor.span_from(partial.start);
        let op = match direct_callee {
            None => Op::CallIndirect,
            Some((overloads, signature)) => {
                let into = self.operands.get(argument_end).map(|into| into.default_type(self.decls));
                let arguments =
                    Arguments { operands: &self.operands[partial.first_operand_index..argument_end], into, annotation };
                let callee = self.report_type_error(match signature {
                    Some(signature) => overloads.choose_by_signature(self.decls, signature, span),
                    None => overloads.choose(self.decls, arguments, span),
                })?;
                if matches!(form, InstructionFormat::Call) { Op::Call(callee) } else { Op::VCall(callee) }
            }
        };
        self.report_type_error(self.make_typing_context(op, annotation, partial).check_into(has_into))?;
        self.finish_instruction(op, annotation, partial)
    }

    /// Parses `[signature](arguments)` and resolves the constructor of `ty` that it calls. The first
    /// `leading_operand_count` operands of the instruction are not constructor arguments.
    pub(super) fn parse_constructor_call(
        &mut self,
        ty: Type,
        leading_operand_count: usize,
        partial: PartialInstruction,
    ) -> ParseResult<Option<FuncId>> {
        let signature = self.parse_overload_signature()?;
        self.parse_arguments()?;
        let span = self.cursor.span_from(partial.start);
        let Some(operands) = self.operands.get(partial.first_operand_index + leading_operand_count..) else {
            let error = Diagnostic::error(span, "`construct` needs a pointer to the storage");
            return self.cursor.fail_with(error.help("its first argument is a pointer to the storage"));
        };
        self.report_type_error(choose_constructor(self.decls, ty, signature, operands, span))
    }

    /// Parses `construct`, `new` or `new_array`. Each returns a pointer to the type that it names.
    fn parse_object_creation(&mut self, form: InstructionFormat, partial: PartialInstruction) -> ParseResult<Value> {
        let ty = self.parse_type()?;
        let op = match form {
            InstructionFormat::Construct => Op::Construct(self.parse_constructor_call(ty, 1, partial)?),
            InstructionFormat::New => Op::New(self.parse_constructor_call(ty, 0, partial)?),
            _ => {
                self.cursor.expect_token(Token::Comma, "`,` and the count")?;
                self.parse_operand()?;
                Op::NewArray
            }
        };
        let pointer_type = self.decls.types.pointer_to(ty);
        let result_type = self.parse_annotation()?.unwrap_or(pointer_type);
        if !self.decls.types.are_compatible(pointer_type, result_type) {
            let [pointer_type, result_type] = [pointer_type, result_type].map(|ty| self.decls.type_name(ty));
            let message = format!("this `{}` gives `{pointer_type}`, not `{result_type}`", op.mnemonic());
            return self.cursor.fail_with(Diagnostic::error(self.cursor.span_from(partial.start), message));
        }
        self.finish_instruction(op, Some(result_type), partial)
    }

    /// Parses `init_base`, `init_field` or `delegate`, which correspond to C++ member initialisers.
    fn parse_member_initializer(&mut self, form: InstructionFormat, partial: PartialInstruction) -> ParseResult<Op> {
        let field = if matches!(form, InstructionFormat::InitField) { Some(self.parse_field_name()?) } else { None };
        let ty = match field {
            Some(field) => self.decls[field].ty,
            None => self.decls[self.cursor.parse_class_name(self.type_scope)?].ty,
        };
        match (self.parse_constructor_call(ty, 0, partial)?, field) {
            (Some(ctor), Some(field)) => Ok(Op::InitField(field, ctor)),
            (Some(ctor), None) => {
                Ok(if matches!(form, InstructionFormat::InitBase) { Op::InitBase(ctor) } else { Op::Delegate(ctor) })
            }
            (None, _) if ty == Type::ERROR => Err(ErrorReported),
            (None, _) => {
                let message = format!("`init_field` is for a field of class type, not `{}`", self.decls.type_name(ty));
                let error = Diagnostic::error(self.cursor.span_from(partial.start), message);
                self.report_type_error(Err(error.help("initialise any other field with `store`")))
            }
        }
    }

    fn parse_branch(&mut self) -> ParseResult<()> {
        self.parse_operand()?;
        self.cursor.expect_token(Token::Comma, "`,` and the label for true")?;
        self.parse_successor()?;
        self.cursor.expect_token(Token::Comma, "`,` and the label for false")?;
        self.parse_successor()
    }

    /// Parses `operand [CASE: edge, …] else edge`, calling `parse_case` for each `CASE`.
    fn parse_cases(&mut self, parse_case: fn(&mut Self) -> ParseResult<()>) -> ParseResult<()> {
        self.parse_operand()?;
        self.cursor.expect_token(Token::OpenBracket, "`[` and the cases")?;
        while !self.cursor.consume_if(Token::CloseBracket) {
            parse_case(self)?;
            self.cursor.expect_token(Token::Colon, "`:` and a label")?;
            self.parse_successor()?;
            self.cursor.expect_list_separator(Token::CloseBracket)?;
        }
        if !self.cursor.consume_word("else") {
            return self.cursor.fail_expected("`else` and a label");
        }
        self.parse_successor()
    }

    fn parse_switch_case(&mut self) -> ParseResult<()> {
        let start = self.cursor.span;
        let Some(literal) = self.parse_literal()? else { return self.cursor.fail_expected("a literal") };
        self.push_literal(literal, self.cursor.span_from(start));
        Ok(())
    }

    fn parse_catch_case(&mut self) -> ParseResult<()> {
        let start = self.cursor.span;
        let constant = if self.cursor.consume_if(Token::Ellipsis) {
            Constant::Null
        } else {
            Constant::TypeInfo(self.parse_type()?)
        };
        let span = self.cursor.span_from(start);
        let value = self.add_constant_node(constant, Some(self.decls.types.const_pointer_to(Type::VOID)), span)?;
        self.push_value(value, span);
        Ok(())
    }
}
