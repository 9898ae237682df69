//! Parses the initialiser of a global variable, which follows its `=`.

use pmir_ir::typing::Operand;
use pmir_ir::*;

use super::BodyParser;
use super::instruction::PartialInstruction;
use crate::lexer::Token;
use crate::parse::cursor::ParseResult;
use crate::parse::hints::HintContext;

fn is_byte_type(ty: Type) -> bool {
    matches!(ty, Type::CHAR | Type::I8 | Type::U8)
}

impl BodyParser<'_> {
    /// Parses the initialiser of `global` and returns it with its span.
    pub(super) fn parse_initializer(&mut self, global: GlobalId) -> ParseResult<(Init, Span)> {
        let start = self.cursor.span;
        let init = if self.cursor.is_at_word("construct") {
            self.parse_constructor_initializer(global)
        } else {
            self.parse_initial_value(self.decls[global].ty)
        };
        if init.is_err() {
            self.cursor.attach_hint(HintContext::Operands, start);
        }
        if let Some(name) = self.values.unresolved_use {
            self.report_undefined_value(name);
        }
        let (init, span) = (init?, self.cursor.span_from(start));
        self.cursor.skip_separators();
        self.cursor.expect_token(Token::End, "the end of the line")?;
        self.body[Body::ENTRY].insts = std::mem::take(&mut self.pending_instructions);
        Ok((init, span))
    }

    fn parse_constructor_initializer(&mut self, global: GlobalId) -> ParseResult<Init> {
        let partial = PartialInstruction { start: self.cursor.consume_token(), first_operand_index: 0 };
        let address = self.add_constant_node(Constant::Global(global), None, partial.start)?;
        self.push_value(address, partial.start);
        let ctor = self.parse_constructor_call(self.decls[global].ty, 1, partial)?;
        self.finish_instruction(Op::Construct(ctor), Some(self.body[address].ty), partial).and(Ok(Init::Construct))
    }

    /// Parses a constant value of type `ty`. The verifier checks the number of elements in a list.
    fn parse_initial_value(&mut self, ty: Type) -> ParseResult<Init> {
        let decls = self.decls;
        match (self.cursor.token, &decls[ty]) {
            (Token::OpenBracket, &TypeKind::Array(_, element)) => {
                self.parse_initializer_list(Token::CloseBracket, || element)
            }
            (Token::OpenBrace, &TypeKind::Class(class)) => {
                let mut fields = decls[class].fields.iter().filter(|&&field| decls[field].name.is_some());
                self.parse_initializer_list(Token::CloseBrace, || {
                    fields.next().map_or(Type::ERROR, |&field| decls[field].ty)
                })
            }
            (Token::String, &TypeKind::Array(length, element)) if is_byte_type(decls.types.erased(element)) => {
                self.parse_string_initializer(length)
            }
            (Token::OpenBracket, TypeKind::Error) => self.parse_initializer_list(Token::CloseBracket, || Type::ERROR),
            (Token::OpenBrace, TypeKind::Error) => self.parse_initializer_list(Token::CloseBrace, || Type::ERROR),
            (Token::OpenBracket | Token::OpenBrace, _) => {
                let error = self.cursor.diagnose_unexpected(&format!("a `{}`", decls.type_name(ty)));
                self.cursor.fail_with(error.help("`[…]` lists an array's elements, and `{…}` a class's fields"))
            }
            _ if self.cursor.consume_word("zero") => Ok(Init::Zero),
            _ if self.cursor.is_at_word("construct") => {
                let error = self.cursor.diagnose_unexpected("a constant");
                self.cursor.fail_with(error.help("`construct(…)` can initialise only an entire global"))
            }
            _ => self.parse_scalar_initializer(ty).map(Init::Value),
        }
    }

    fn parse_initializer_list(&mut self, close: Token, mut next_type: impl FnMut() -> Type) -> ParseResult<Init> {
        // An initialiser list is the only construct in which newlines between braces are ignored.
        let braces = u32::from(close == Token::CloseBrace);
        self.cursor.enter_nesting()?;
        self.cursor.bracket_depth += braces;
        self.cursor.consume_token();
        let mut items = Vec::new();
        while !self.cursor.is_at(close) {
            items.push(self.parse_initial_value(next_type())?);
            self.cursor.expect_list_separator(close)?;
        }
        self.cursor.bracket_depth -= braces;
        self.cursor.consume_token();
        self.cursor.leave_nesting();
        Ok(Init::List(items))
    }

    /// Parses a string literal that initialises an array of `length` bytes. The remaining elements are zero.
    fn parse_string_initializer(&mut self, length: u64) -> ParseResult<Init> {
        let span = self.cursor.consume_token();
        let bytes = self.cursor.unescape_bytes(Span { start: span.start + 1, end: span.end - 1 })?;
        if bytes.len() as u64 <= length {
            return Ok(Init::Text(self.decls.strings.intern(&bytes)));
        }
        let help = format!("with its terminating NUL it needs {} elements", bytes.len() + 1);
        let message = format!("a string of {} bytes does not fit in an array of {length}", bytes.len());
        self.cursor.fail_with(Diagnostic::error(span, message).help(help))
    }

    fn parse_scalar_initializer(&mut self, ty: Type) -> ParseResult<Value> {
        self.parse_operand()?;
        let (operand, (node, span)) = self.operands.pop().zip(self.operand_nodes.pop()).expect("an operand was parsed");
        let Operand::Literal(literal) = operand else { return Ok(node.expect("a value operand has a node")) };
        let constant = self.report_type_error(literal.coerce(self.decls, ty, span))?;
        Ok(self.body.add_node(Op::Const(constant), self.decls.types.value_form(ty), &[], span.into()))
    }
}
