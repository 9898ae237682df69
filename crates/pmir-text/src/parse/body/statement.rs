//! Parses basic blocks and statements, including the `unwind` and `at` suffixes.

use pmir_ir::*;

use super::values::ResumePoint;
use super::{BodyParser, ErrorExtent};
use crate::format::InstructionFormat;
use crate::lexer::Token;
use crate::parse::cursor::{ErrorReported, ParseResult};

/// Whether the block being parsed has a terminator.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlockState {
    Open,
    /// The block ends in this terminator.
    Terminated(Value),
    /// The last statement had an error, so it may have been a terminator.
    Unknown,
}

impl BodyParser<'_> {
    /// Parses every block of the function body at `text`.
    pub(super) fn parse_blocks(&mut self, text: Span) {
        self.cursor.skip_separators();
        let mut block = Body::ENTRY;
        if self.is_at_label() {
            block = self.parse_label(Some(Body::ENTRY));
        }
        loop {
            if !self.parse_statements(block, block, text) {
                self.skip_block(block);
            }
            if self.cursor.is_at(Token::End) {
                break;
            }
            block = self.parse_label(None);
        }
        while let Some(ResumePoint { source_block, block, offset }) = self.pop_resumable_block() {
            self.cursor.seek(offset);
            self.parse_statements(source_block, block, text);
        }
        self.report_undefined_labels();
        self.resolve_edge_literals();
    }

    /// Parses statements into `block` up to the next label. `source_block` is the labelled block that contains them.
    /// Returns `false` if a forward reference suspends the block.
    fn parse_statements(&mut self, source_block: Block, mut block: Block, text: Span) -> bool {
        let (mut state, mut last_span) = (BlockState::Open, self.body[source_block].label);
        loop {
            self.cursor.skip_separators();
            if self.cursor.is_at(Token::End) || self.is_at_label() {
                break;
            }
            let start = self.cursor.span;
            let (error_count, edge_literal_count) = (self.cursor.errors.len(), self.edge_literals.len());
            let name = self.cursor.is_at_definition().then_some(start);
            let parsed = self.parse_statement(name, &mut block);
            if let Some(unresolved_use) = self.values.unresolved_use.take()
                && !matches!(state, BlockState::Terminated(_))
            {
                self.cursor.errors.truncate(error_count);
                self.edge_literals.truncate(edge_literal_count);
                self.suspend_block(ResumePoint { source_block, block, offset: start.start }, name, unresolved_use);
                return false;
            }
            if parsed.is_err() && self.is_label_without_colon(start, state) {
                self.cursor.errors.truncate(error_count);
                self.recover_label_without_colon();
                state = BlockState::Unknown;
                continue;
            }
            last_span = self.cursor.span_from(start);
            state = match (state, parsed) {
                (BlockState::Terminated(terminator), _) => {
                    self.report_statement_after_terminator(terminator, start, error_count)
                }
                (_, Ok(state)) => state,
                (_, Err(ErrorReported)) => BlockState::Unknown,
            };
            if parsed.is_err() {
                self.skip_invalid_statement(start, name);
            }
        }
        if state == BlockState::Open {
            self.report_missing_terminator(if last_span == Span::NONE {
                Span { start: text.end, end: text.end + 1 }
            } else {
                last_span
            });
        }
        if !matches!(state, BlockState::Terminated(_)) {
            self.body.terminate(block, Op::Unreachable, &[], [], last_span.into());
        }
        true
    }

    /// Skips the invalid statement at `start` and its continuation lines, and poisons the names that it defines.
    #[cold]
    fn skip_invalid_statement(&mut self, mut start: Span, name: Option<Span>) {
        self.record_error_extent(ErrorExtent::Statements);
        let mut defined = Vec::new();
        loop {
            self.cursor.skip_statement(start.start, |cursor| {
                let is_annotated = cursor.span == start && cursor.is_at(Token::Value) && cursor.is_followed_by(':');
                if is_annotated || cursor.is_at_definition() {
                    defined.push(cursor.span);
                }
            });
            if !(self.cursor.is_line_incomplete() && self.cursor.consume_if(Token::Newline)) {
                break;
            }
            if self.cursor.is_at_definition()
                || self.is_at_label()
                || InstructionFormat::from_opcode(self.cursor.token_text()).is_some()
            {
                break;
            }
            start = self.cursor.span;
        }
        defined.retain(|&other| Some(other) == name || self.values.get(self.cursor.span_text(other)).is_none());
        for name in defined {
            self.poison_name(name);
        }
    }

    fn report_statement_after_terminator(&mut self, terminator: Value, start: Span, error_count: usize) -> BlockState {
        self.record_error_extent(ErrorExtent::Structure);
        let Node { op, span, .. } = self.body[terminator];
        if self.cursor.errors.len() == error_count {
            let error = Diagnostic::error(
                start,
                format!("this statement comes after `{}`, which ends its block", op.mnemonic()),
            );
            self.cursor.report_error(error.label(span, "the block ends here").help("start a new block with a label"));
        }
        BlockState::Unknown
    }

    fn report_missing_terminator(&mut self, last_span: Span) {
        let help = match self.cursor.token {
            Token::End => "end it with `return`, `jump`, `branch`, `switch`, `trap` or `unreachable`".into(),
            _ => format!("a block never falls through to the next: add `jump {}`", self.cursor.token_text()),
        };
        self.cursor.report_error(Diagnostic::error(last_span, "this block does not end in a terminator").help(help));
    }

    /// Suspends the block until every undefined name in the current statement is defined, and skips that statement.
    fn suspend_block(&mut self, resume: ResumePoint, defined: Option<Span>, unresolved_use: Span) {
        let mut uses = vec![(self.cursor.span_text(unresolved_use), unresolved_use)];
        self.cursor.skip_statement(resume.offset, |cursor| {
            if cursor.is_at(Token::Value)
                && cursor.span > unresolved_use
                && self.values.get(cursor.token_text()).is_none()
            {
                uses.push((cursor.token_text(), cursor.span));
            }
        });
        self.values.suspend_block(resume, &uses);
        if let Some(name) = defined {
            self.values.record_skipped_definition(self.cursor.span_text(name), name, resume.source_block);
        }
    }

    fn skip_block(&mut self, source_block: Block) {
        loop {
            self.cursor.skip_separators();
            if self.cursor.is_at(Token::End) || self.is_at_label() {
                return;
            }
            if self.cursor.is_at_definition() {
                self.values.record_skipped_definition(self.cursor.token_text(), self.cursor.span, source_block);
            }
            self.cursor.skip_statement(self.cursor.span.start, |_| {});
        }
    }

    fn parse_statement(&mut self, name: Option<Span>, block: &mut Block) -> ParseResult<BlockState> {
        let first_node_index = self.body.nodes.len();
        self.pending_instructions.clear();
        self.edges.clear();
        self.operands.clear();
        self.operand_nodes.clear();
        if name.is_some() {
            self.cursor.consume_token();
            self.cursor.consume_token();
        }
        let value = self.parse_instruction()?;
        let unwind = if self.cursor.consume_word("unwind") { Some(self.parse_unwind_edge()?) } else { None };
        let position = if self.cursor.consume_word("at") { Some(self.parse_source_position()?) } else { None };
        if !matches!(self.cursor.token, Token::Newline | Token::Semicolon | Token::End) {
            return self.cursor.fail_expected("the end of the line");
        }
        if let Some(name) = name {
            if self.body[value].ty == Type::VOID {
                let error = Diagnostic::error(
                    name,
                    format!("this `{}` gives no value to name", self.body[value].op.mnemonic()),
                );
                return self.cursor.fail_with(error.help(format!("remove `{} =`", self.cursor.span_text(name))));
            }
            self.define_value(name, value);
        }
        if let Some(position) = position {
            let location = self.decls.debug_locations.intern_position(position);
            for index in first_node_index..self.body.nodes.len() {
                self.body[Value::from_u32(index as u32)].debug_location = Some(location);
            }
        }
        self.append_statement(block, unwind);
        Ok(if self.body[value].op.effect() == Effect::Terminates {
            BlockState::Terminated(value)
        } else {
            BlockState::Open
        })
    }

    /// Appends the pending instructions to `block`. If `unwind` is given, each instruction that may unwind ends the
    /// block, and `block` is updated to its normal successor.
    fn append_statement(&mut self, block: &mut Block, unwind: Option<Edge>) {
        for &inst in &self.pending_instructions {
            let op = self.body[inst].op;
            self.body[*block].insts.push(inst);
            if op.effect() == Effect::Terminates {
                self.body[*block].edges = self.edges.drain(..).collect();
            }
            let Some(landing_pad) = unwind.as_ref().filter(|_| op.may_unwind()) else { continue };
            let edge = self.body.create_unwind_edge(landing_pad.target, &landing_pad.args);
            if op.effect() == Effect::Terminates {
                self.body[*block].edges.push(edge);
            } else {
                let next = self.body.add_block(&[]);
                self.body[*block].edges = [Edge::new(next, &[]), edge].into();
                *block = next;
            }
        }
    }

    /// Parses the landing pad after `unwind` and its explicit arguments. The exception is the implicit first argument.
    fn parse_unwind_edge(&mut self) -> ParseResult<Edge> {
        if self.cursor.is_at_word("terminate") {
            let span = self.cursor.consume_token();
            let landing_pad = *self.terminate_landing_pad.get_or_insert_with(|| {
                let landing_pad = self.body.add_block(&[Type::EXN]);
                self.body.terminate(
                    landing_pad,
                    Op::Terminate,
                    &self.body[landing_pad].params.clone(),
                    [],
                    span.into(),
                );
                landing_pad
            });
            return Ok(Edge::new(landing_pad, &[]));
        }
        let instruction_count = self.pending_instructions.len();
        let edge = self.parse_edge(1)?;
        if let Some(&call) =
            self.pending_instructions[instruction_count..].iter().find(|&&inst| self.body[inst].op.may_unwind())
        {
            let error = Diagnostic::error(self.body[call].span, "an argument of `unwind` cannot itself unwind");
            return self.cursor.fail_with(error.help("give it a line of its own, above"));
        }
        // Move the landing pad's arguments before the first instruction that may unwind, so that they dominate its
        // edge.
        let first_unwinding_index = self
            .pending_instructions
            .iter()
            .position(|&inst| self.body[inst].op.may_unwind())
            .unwrap_or(instruction_count.saturating_sub(1));
        self.pending_instructions[first_unwinding_index..].rotate_left(instruction_count - first_unwinding_index);
        Ok(edge)
    }

    fn parse_source_position(&mut self) -> ParseResult<Position> {
        let file = self
            .decls
            .names
            .intern(&self.cursor.parse_quoted_name("a file's name in quotes, as in `at \"main.cc\":12:5`")?);
        self.cursor.expect_token(Token::Colon, "`:` and a line")?;
        let line = self.cursor.parse_integer_literal("a line")?;
        self.cursor.expect_token(Token::Colon, "`:` and a column")?;
        Ok(Position { file, line, column: self.cursor.parse_integer_literal("a column")? })
    }
}
