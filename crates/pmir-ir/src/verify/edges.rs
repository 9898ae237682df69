//! The rules for block structure: parameters, terminators and edges.

use super::{CheckResult, Checker};
use crate::typing::{OperandSource, format_count};
use crate::*;

impl Checker<'_> {
    /// Checks that the entry block and every edge's target exist, which building a [`Cfg`] requires.
    pub(super) fn check_targets(self) -> CheckResult {
        let body = self.body;
        let targets_exist =
            body.blocks.values().flat_map(|block| &block.edges).all(|edge| body.blocks.is_valid(edge.target));
        if body.blocks.is_empty() || !targets_exist {
            return Err(Diagnostic::error(body.span, "a block is used, but does not exist"));
        }
        Ok(())
    }

    pub(super) fn check_entry(self) -> CheckResult {
        let expected = self.function.map(|function| self.decls.entry_types(function)).unwrap_or_default();
        let params = self.body.params();
        let is_compatible = |(&ty, &param): (&Type, &Value)| {
            self.body[param].ty == Type::ERROR || self.decls.types.are_compatible(ty, self.body[param].ty)
        };
        if expected.len() != params.len() || !expected.iter().zip(params).all(is_compatible) {
            return Err(Diagnostic::error(self.body.span, "the first block's parameters are not the function's"));
        }
        Ok(())
    }

    pub(super) fn check_params(self, block: Block) -> CheckResult {
        self.body[block].params.iter().try_for_each(|&param| match self.body[param].op {
            Op::Param if block == Body::ENTRY => Ok(()),
            Op::Param => self.decls.check_type(self.body[param].ty, TypeUse::Value, self.get_value_span(param)),
            _ => Err(self.create_error(param, format!("{} stands as a block's parameter", self.describe_value(param)))),
        })
    }

    /// Checks that `block` has exactly one terminator, at its end, with the right number of edges.
    pub(super) fn check_terminator(self, block: Block) -> CheckResult {
        let (body, edges) = (self.body, self.body[block].edges.len());
        let create_unterminated_error = |span| {
            Diagnostic::error(span, format!("{} has no terminator", self.describe_block(block))).help(
                "end it with `return`, `jump`, `branch`, `switch`, `trap` or `unreachable`; blocks never fall through",
            )
        };
        let Some((&last, preceding)) = body[block].insts.split_last() else {
            return Err(create_unterminated_error(self.get_block_span(block)));
        };
        if let Some(index) = preceding.iter().position(|&inst| body[inst].op.effect() == Effect::Terminates) {
            return Err(self
                .create_error(body[block].insts[index + 1], "this instruction follows the end of its block")
                .label(self.get_value_span(preceding[index]), "the block ends here")
                .help("start a new block with a label"));
        }
        let Node { op, args, .. } = &body[last];
        let is_valid = match op {
            Op::Jump => edges == 1,
            Op::Branch => edges == 2,
            Op::Switch | Op::Catch => edges == args.len(),
            Op::Throw(..) | Op::Rethrow => edges <= 1,
            Op::Return | Op::Trap | Op::Unreachable | Op::Resume | Op::Terminate => edges == 0,
            // A terminator that is not listed above is rejected.
            _ if op.effect() == Effect::Terminates => false,
            _ if edges == 0 => return Err(create_unterminated_error(self.get_value_span(last))),
            _ => op.may_unwind() && edges == 2,
        };
        if !is_valid {
            return Err(
                self.create_error(last, format!("`{}` cannot have {}", op.mnemonic(), format_count(edges, "edge")))
            );
        }
        Ok(())
    }

    pub(super) fn check_edges(self, block: Block) -> CheckResult {
        let (edges, last) = (&self.body[block].edges, self.body.last_inst(block));
        let is_unwind_edge = self.body[last].op.may_unwind();
        edges
            .iter()
            .enumerate()
            .try_for_each(|(index, edge)| self.check_edge(last, edge, is_unwind_edge && index + 1 == edges.len()))
    }

    /// Locates the edge argument `arg` of the terminator `from`. A body records no span for the use of a named value.
    fn get_argument_source(&self, from: Value, arg: Value) -> OperandSource<'_> {
        let (name, statement) = (self.body.names[arg], self.get_value_span(from));
        if name == Span::NONE {
            let argument_span = self.body[arg].span;
            let is_nested = (statement.start..statement.end).contains(&argument_span.start);
            return OperandSource::within(if is_nested { argument_span } else { statement });
        }
        let with_sigil = Span { start: name.start - 1, ..name };
        OperandSource { span: statement, text: self.decls.sources.text(with_sigil), definition: Some(with_sigil) }
    }

    fn check_edge(self, from: Value, edge: &Edge, is_unwind_edge: bool) -> CheckResult {
        let (body, params) = (self.body, &self.body[edge.target].params);
        let name = || self.describe_block(edge.target);
        let with_target = |error: Diagnostic| error.label(body[edge.target].label, "the block is here");
        if edge.target == Body::ENTRY {
            return Err(self
                .create_error(from, "no edge may lead to a function's first block")
                .help("start the loop in a block of its own"));
        }
        let has_exception = edge.args.first().is_some_and(|&first| body[first].op == Op::Thrown);
        if is_unwind_edge
            && !(has_exception
                && params.first().is_some_and(|&param| matches!(body[param].ty, Type::EXN | Type::ERROR)))
        {
            return Err(with_target(self.create_error(from, format!("{} is not a pad", name())))
                .help("a pad's first parameter receives the exception: `pad(%e: exn):`"));
        }
        let implicit_count = usize::from(is_unwind_edge);
        if edge.args.len() != params.len() {
            let (expected, actual) =
                (format_count(params.len() - implicit_count, "argument"), edge.args.len() - implicit_count);
            return Err(with_target(self.create_error(from, format!("{} takes {expected}, not {actual}", name()))));
        }
        for (index, (&arg, &param)) in edge.args.iter().zip(params).skip(implicit_count).enumerate() {
            self.check_operand(from, arg)?;
            let (found, expected) = (body[arg].ty, body[param].ty);
            if found != Type::ERROR && expected != Type::ERROR && !self.decls.types.are_compatible(found, expected) {
                let description = format!("argument {} of {}", index + 1, name());
                return Err(with_target(self.decls.create_mismatch_error_at(
                    &description,
                    expected,
                    found,
                    self.get_argument_source(from, arg),
                )));
            }
        }
        Ok(())
    }
}
