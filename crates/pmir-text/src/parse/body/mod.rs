//! Parses and type-checks function bodies and global initialisers in a single pass.
//!
//! The parser builds IR nodes directly, without a syntax tree. Operands are pushed on a stack and popped when their
//! instruction is type-checked. [`values`] handles forward references to values; forward references to labels create
//! the block on first use.

mod constant;
mod diagnostics;
mod initializer;
mod instruction;
mod label;
mod operand;
mod statement;
mod values;

use pmir_ir::typing::{Literal, Operand};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, ErrorReported, ParseResult};
use super::error::ParseError;
use super::item::Definition;
use super::scope::Scope;
use super::types::TypeScope;
use values::ValueNames;

/// The maximum number of errors in one body for which a spelling suggestion is computed.
const MAX_SUGGESTIONS: usize = 20;

/// The typical number of source bytes per node, used to reserve capacity. About half of the nodes are named.
const BYTES_PER_NODE: usize = 16;

/// The module-level state that all body parsers share.
pub(super) struct BodyContext<'a> {
    decls: &'a Decls,
    scope: &'a Scope<'a>,
}

impl<'a> BodyContext<'a> {
    pub fn new(decls: &'a Decls, scope: &'a Scope<'a>) -> Self {
        Self { decls, scope }
    }
}

/// The result of parsing one function body or initialiser.
pub(super) struct ParsedDefinition<T> {
    /// The parsed definition. After an error it is a partial definition for the verifier, or `None` if it is unusable.
    pub result: Option<Box<T>>,
    pub errors: Vec<ParseError>,
}

/// A literal block argument. Its type is resolved at the end of the body, because the target block's parameters may be
/// declared later.
struct EdgeLiteral {
    node: Value,
    literal: Literal,
    target: Block,
    index: usize,
}

struct BodyParser<'a> {
    cursor: Cursor<'a>,
    decls: &'a Decls,
    type_scope: TypeScope<'a>,
    /// The function being parsed, or `None` in a global initialiser.
    function: Option<FuncId>,
    body: Body,
    values: ValueNames<'a>,
    /// Maps each label to its block and the span of its first occurrence.
    labels: FxHashMap<&'a str, (Block, Span)>,
    /// The landing pad shared by every `unwind terminate`, created on first use.
    terminate_landing_pad: Option<Block>,
    /// The instructions of the current statement in evaluation order, not yet appended to a block.
    pending_instructions: Vec<Value>,
    /// The successor edges of the current statement's terminator.
    edges: Vec<Edge>,
    /// The operand stack of the instructions being parsed, outermost instruction first.
    operands: Vec<Operand>,
    /// The node and span of each element of `operands`. A literal has no node until its type is known.
    operand_nodes: Vec<(Option<Value>, Span)>,
    edge_literals: Vec<EdgeLiteral>,
    error_extent: ErrorExtent,
}

/// How much of a body is affected by errors, including suppressed follow-on errors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ErrorExtent {
    None,
    /// Some statements were dropped. Verifier errors in the remaining statements are still valid.
    Statements,
    /// Block boundaries or name bindings are unreliable, so the body cannot be verified.
    Structure,
}

/// Parses the body of `function`.
pub(super) fn parse_function_body<'a>(
    context: &BodyContext<'a>,
    function: FuncId,
    definition: &Definition<'a>,
) -> ParsedDefinition<Body> {
    let mut parser = BodyParser::new(context, Some(function), definition, &context.decls.entry_types(function));
    parser.define_parameter_names(function, definition);
    parser.parse_blocks(definition.text);
    parser.finish(Some)
}

pub(super) fn parse_global_initializer<'a>(
    context: &BodyContext<'a>,
    global: GlobalId,
    definition: &Definition<'a>,
) -> ParsedDefinition<Initializer> {
    let mut parser = BodyParser::new(context, None, definition, &[]);
    let init = parser.parse_initializer(global);
    parser.finish(|body| init.ok().map(|(init, span)| Initializer { body, init, span }))
}

impl<'a> BodyParser<'a> {
    fn new(context: &BodyContext<'a>, function: Option<FuncId>, definition: &Definition<'a>, params: &[Type]) -> Self {
        let mut body = Body { span: definition.name, ..Body::default() };
        let byte_count = (definition.text.end - definition.text.start) as usize;
        let node_count = byte_count / BYTES_PER_NODE + params.len();
        let name_count = if function.is_some() { node_count / 2 + params.len() } else { 0 };
        body.nodes.reserve_exact(node_count);
        // Most functions have one block, and the first `push` would allocate capacity for four.
        body.blocks.reserve_exact(1);
        body.add_block(params);
        Self {
            cursor: Cursor::new(definition.file, definition.text),
            decls: context.decls,
            type_scope: TypeScope { types: &context.decls.types, scope: context.scope },
            function,
            body,
            values: ValueNames::with_capacity(name_count),
            labels: FxHashMap::default(),
            terminate_landing_pad: None,
            pending_instructions: Vec::new(),
            edges: Vec::new(),
            operands: Vec::new(),
            operand_nodes: Vec::new(),
            edge_literals: Vec::new(),
            error_extent: ErrorExtent::None,
        }
    }

    fn finish<T>(mut self, wrap: impl FnOnce(Body) -> Option<T>) -> ParsedDefinition<T> {
        let is_valid = self.error_extent == ErrorExtent::None && self.cursor.errors.is_empty();
        let is_usable = is_valid || (self.function.is_some() && self.error_extent != ErrorExtent::Structure);
        if !is_valid {
            // A node of the error type makes the verifier skip the rules that need the complete body.
            self.body.add_constant(Constant::Undef, Type::ERROR);
        }
        let result = if is_usable { wrap(self.body).map(Box::new) } else { None };
        ParsedDefinition { result, errors: self.cursor.errors }
    }

    fn record_error_extent(&mut self, error_extent: ErrorExtent) {
        self.error_extent = self.error_extent.max(error_extent);
    }

    fn define_parameter_names(&mut self, function: FuncId, definition: &Definition) {
        let params = self.body[Body::ENTRY].params.clone();
        let (this, named) = params.split_at(self.decls[function].this_class().is_some().into());
        if let [this] = *this {
            self.body[this].span = definition.name;
            self.values.define_name("%this", this);
        }
        for (&param, &name) in named.iter().zip(&definition.params).filter(|&(_, &name)| name != Span::NONE) {
            self.body[param].span = name;
            self.define_value(name, param);
        }
    }

    /// Reports the type error in `checked`, if any. It is suppressed if an invalid class may have caused it.
    fn report_type_error<T>(&mut self, checked: Result<T, Diagnostic>) -> ParseResult<T> {
        match checked {
            Ok(value) => Ok(value),
            Err(_) if self.type_scope.scope.has_invalid_class => Err(ErrorReported),
            Err(error) => self.cursor.fail_with(error),
        }
    }

    fn parse_type(&mut self) -> ParseResult<Type> {
        self.cursor.parse_type(self.type_scope)
    }

    fn has_suggestion_budget(&self) -> bool {
        self.cursor.errors.len() < MAX_SUGGESTIONS
    }
}
