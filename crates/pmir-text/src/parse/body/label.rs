//! Parses block labels, block parameters and control-flow edges.

use pmir_ir::typing::Operand;
use pmir_ir::*;

use super::statement::BlockState;
use super::{BodyParser, EdgeLiteral, ErrorExtent};
use crate::format::InstructionFormat;
use crate::lexer::Token;
use crate::parse::cursor::{ErrorReported, ParseResult};

const LABEL_COLON: &str = "`:` after the label";

impl BodyParser<'_> {
    /// Returns whether the input starts with `NAME:` or `NAME(%x`. No instruction has either prefix.
    pub(super) fn is_at_label(&self) -> bool {
        let whitespace = [' ', '\t', '\r'];
        let suffix = self.cursor.text_after_token().trim_start_matches(whitespace);
        let has_parameters = |list: &str| list.trim_start().starts_with(['%', ')']);
        matches!(self.cursor.token, Token::Word | Token::QuotedPath)
            && (suffix.starts_with(':')
                || suffix.strip_prefix('(').is_some_and(|list| has_parameters(list) && !is_parenthesized_operand(list)))
    }

    /// Parses a label name and returns its span, excluding any backticks.
    fn parse_label_name(&mut self) -> ParseResult<Span> {
        let quoted_text = self.cursor.token_text().strip_prefix('`').and_then(|text| text.strip_suffix('`'));
        let is_quoted = self.cursor.is_at(Token::QuotedPath)
            && quoted_text.is_some_and(|text| !text.is_empty() && !text.contains('`'));
        if !self.cursor.is_at(Token::Word) && !is_quoted {
            let error = self.cursor.diagnose_unexpected("a label");
            return self.cursor.fail_with(if self.cursor.is_at(Token::Value) {
                error.help("a label has no `%`")
            } else {
                error
            });
        }
        let span = self.cursor.consume_token();
        Ok(Span { start: span.start + u32::from(is_quoted), end: span.end - u32::from(is_quoted) })
    }

    fn get_or_create_block(&mut self, name: Span) -> Block {
        self.labels.entry(self.cursor.span_text(name)).or_insert_with(|| (self.body.add_block(&[]), name)).0
    }

    /// Parses a label and its block parameters. `entry` is the entry block if the label precedes every statement.
    pub(super) fn parse_label(&mut self, entry: Option<Block>) -> Block {
        let start = self.cursor.span.start;
        let name = self.parse_label_name();
        let block = match (name, entry) {
            (Ok(name), Some(entry)) => self.labels.entry(self.cursor.span_text(name)).or_insert((entry, name)).0,
            (Ok(name), None) => self.get_or_create_block(name),
            (Err(ErrorReported), _) => self.body.add_block(&[]),
        };
        let block = name.map_or(block, |name| self.define_label(block, name));
        if name.and_then(|_| self.parse_block_parameters(block)).is_err() {
            let mut names = Vec::new();
            self.cursor.skip_statement(start, |cursor| {
                if cursor.is_at(Token::Value) {
                    names.push(cursor.span);
                }
            });
            names.retain(|&name| self.values.get(self.cursor.span_text(name)).is_none());
            for name in names {
                self.poison_name(name);
            }
            self.record_error_extent(ErrorExtent::Structure);
            self.body[block].params.clear();
        }
        block
    }

    /// Returns whether the invalid statement at `start` is a single word that is more likely a label than a mnemonic.
    pub(super) fn is_label_without_colon(&self, start: Span, state: BlockState) -> bool {
        let word = self.cursor.token_text();
        self.cursor.span == start
            && self.cursor.is_at(Token::Word)
            && InstructionFormat::from_opcode(word).is_none()
            && self.cursor.fork_at(start.end).is_at(Token::Newline)
            && match state {
                _ if self.labels.contains_key(word) => true,
                BlockState::Open => false,
                BlockState::Terminated(_) => true,
                BlockState::Unknown => self.diagnose_unknown_opcode().help.is_empty(),
            }
    }

    /// Reports the missing colon and defines the label anyway, so that edges to it cause no follow-on errors.
    pub(super) fn recover_label_without_colon(&mut self) {
        let name = self.cursor.consume_token();
        let block = self.get_or_create_block(name);
        if self.body[block].label == Span::NONE {
            self.body[block].label = name;
        }
        self.cursor.report_error(self.cursor.diagnose_unexpected(LABEL_COLON));
        self.record_error_extent(ErrorExtent::Structure);
    }

    /// Assigns the label `name` to `block`. If the label is a redefinition, reports it and returns a new block.
    fn define_label(&mut self, mut block: Block, name: Span) -> Block {
        if self.body[block].label != Span::NONE {
            let error =
                Diagnostic::error(name, format!("the label `{}` is defined twice", self.cursor.span_text(name)));
            self.cursor.report_error(error.label(self.body[block].label, "first defined here"));
            self.record_error_extent(ErrorExtent::Structure);
            block = self.body.add_block(&[]);
        }
        self.body[block].label = name;
        block
    }

    fn parse_block_parameters(&mut self, block: Block) -> ParseResult<()> {
        if self.cursor.consume_if(Token::OpenParen) {
            while !self.cursor.consume_if(Token::CloseParen) {
                let name = self.cursor.expect_token(Token::Value, "a parameter, such as `%x: i32`")?;
                if block == Body::ENTRY {
                    let error = Diagnostic::error(name, "the first block's parameters are the function's");
                    return self.cursor.fail_with(error.help("start the body with a `jump` to this block"));
                }
                self.cursor.expect_token(Token::Colon, "`:` and a type")?;
                let start = self.cursor.span;
                let ty = self.parse_type()?;
                self.report_type_error(self.decls.check_type(ty, TypeUse::Value, self.cursor.span_from(start)))?;
                let param = self.body.add_param(block, self.decls.types.value_form(ty));
                self.body[param].span = name;
                self.define_value(name, param);
                self.cursor.expect_list_separator(Token::CloseParen)?;
            }
        }
        self.cursor.expect_token(Token::Colon, LABEL_COLON).map(drop)
    }

    /// Parses `LABEL` or `LABEL(arguments)` and appends it to the successors of the current terminator.
    pub(super) fn parse_successor(&mut self) -> ParseResult<()> {
        let edge = self.parse_edge(0)?;
        self.edges.push(edge);
        Ok(())
    }

    /// Parses an edge whose first explicit argument is passed to the block parameter at `first_param_index`.
    pub(super) fn parse_edge(&mut self, first_param_index: usize) -> ParseResult<Edge> {
        let name = self.parse_label_name()?;
        if self.cursor.is_at(Token::Value) && self.cursor.span_text(name) == "label" {
            let error = Diagnostic::error(name.to(self.cursor.span), "an edge names its block and nothing more");
            let label_text = self.cursor.token_text().trim_start_matches('%');
            return self.cursor.fail_with(error.help(format!("leave out `label` and the `%`: write `{label_text}`")));
        }
        let mut edge = Edge::new(self.get_or_create_block(name), &[]);
        if !self.cursor.is_at(Token::OpenParen) {
            return Ok(edge);
        }
        let first_operand_index = self.operands.len();
        self.parse_arguments()?;
        for (operand, (node, span)) in
            self.operands.drain(first_operand_index..).zip(self.operand_nodes.drain(first_operand_index..))
        {
            let node =
                node.unwrap_or_else(|| self.body.add_node(Op::Const(Constant::Bits(0)), Type::I32, &[], span.into()));
            if let Operand::Literal(literal) = operand {
                self.edge_literals.push(EdgeLiteral {
                    node,
                    literal,
                    target: edge.target,
                    index: first_param_index + edge.args.len(),
                });
            }
            edge.args.push(node);
        }
        Ok(edge)
    }

    pub(super) fn report_undefined_labels(&mut self) {
        let is_defined = |block: Block| self.body[block].label != Span::NONE;
        let mut missing: Vec<Span> =
            self.labels.values().filter(|(block, _)| !is_defined(*block)).map(|&(_, use_span)| use_span).collect();
        missing.sort_unstable();
        if !missing.is_empty() {
            self.error_extent = ErrorExtent::Structure;
        }
        for use_span in missing {
            let text = self.cursor.span_text(use_span);
            let error = Diagnostic::error(use_span, format!("there is no label `{text}` in this function"));
            let labels = self.labels.iter().filter(|(_, (block, _))| is_defined(*block)).map(|(&label, _)| label);
            self.cursor.report_error(if self.has_suggestion_budget() { error.suggest(text, labels) } else { error });
        }
    }

    pub(super) fn resolve_edge_literals(&mut self) {
        for EdgeLiteral { node, literal, target, index } in std::mem::take(&mut self.edge_literals) {
            // The verifier reports an argument that has no parameter.
            let Some(&param) = self.body[target].params.get(index) else { continue };
            let ty = self.body[param].ty;
            let (constant, ty) = match literal.coerce(self.decls, ty, self.body[node].span) {
                Ok(constant) => (constant, ty),
                Err(error) => {
                    self.cursor.report_error(error);
                    (Constant::Undef, Type::ERROR)
                }
            };
            (self.body[node].op, self.body[node].ty) = (Op::Const(constant), ty);
        }
    }
}

/// Returns whether `list`, the text after a `(`, starts with `%x)` or `%x,`. That is a parenthesised operand and not a
/// parameter list.
fn is_parenthesized_operand(list: &str) -> bool {
    let after_name = list
        .trim_start()
        .strip_prefix('%')
        .map(|name| name.trim_start_matches(|c: char| c.is_alphanumeric() || "_$.".contains(c)));
    after_name.is_some_and(|suffix| suffix.starts_with([')', ',']) && !suffix.starts_with("):"))
}
