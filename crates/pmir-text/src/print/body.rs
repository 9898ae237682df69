//! Prints function bodies, with one instruction per statement, and global initialisers.

use cranelift_entity::SecondaryMap;
use pmir_ir::*;

use super::names::{NameUniquer, UniqueName};
use super::{Printer, write_display};
use crate::lexer::is_word;

/// Maps each value to the name with which it was last printed.
pub(super) type ValueNames<'a> = SecondaryMap<Value, Option<UniqueName<'a>>>;

pub(super) struct BodyPrinter<'a, 'o> {
    pub printer: &'o Printer<'a>,
    pub decls: &'a Decls,
    pub body: &'a Body,
    /// The function being printed, or `None` in an initialiser, whose instructions are printed nested.
    pub function: Option<FuncId>,
    pub out: &'o mut String,
    value_uniquer: NameUniquer<'a>,
    names: ValueNames<'a>,
    labels: SecondaryMap<Block, Option<UniqueName<'a>>>,
    /// The labelled block being printed. Its unlabelled continuation blocks share its label.
    current_block: Block,
    /// Maps each constant to the last labelled block in which it was printed as a statement.
    constant_blocks: SecondaryMap<Value, Option<Block>>,
}

impl<'a, 'o> BodyPrinter<'a, 'o> {
    pub fn new(printer: &'o Printer<'a>, out: &'o mut String, body: &'a Body, function: Option<FuncId>) -> Self {
        let decls = printer.decls;
        let source_names = body.names.values().filter_map(|&span| get_source_name(decls, span));
        let value_uniquer = NameUniquer::new(source_names, "", ".");
        Self {
            printer,
            decls,
            body,
            function,
            out,
            value_uniquer,
            names: ValueNames::new(),
            labels: SecondaryMap::new(),
            current_block: Body::ENTRY,
            constant_blocks: SecondaryMap::new(),
        }
    }

    /// Writes the signature and body of `function`, and returns the printed value names.
    pub fn write_definition(mut self, function: FuncId) -> ValueNames<'a> {
        self.write_signature(function);
        self.out.push_str(" {\n");
        let (body, cfg) = (self.body, Cfg::new(self.body));
        let is_continuation = |block: Block| match cfg.predecessors(block) {
            [only] => only.edge == 0 && body.ends_in_call(only.block) && body[block].params.is_empty(),
            _ => false,
        };
        let is_unwind_edge = |predecessor: &Predecessor| {
            predecessor.edge + 1 == body[predecessor.block].edges.len() && body.unwind_edge(predecessor.block).is_some()
        };
        let is_implied =
            |block: Block| self.is_terminate_landing_pad(block) && cfg.predecessors(block).iter().all(is_unwind_edge);
        let printed_blocks: Vec<Block> = cfg.order.iter().copied().filter(|&block| !is_implied(block)).collect();

        let label = |block: Block| get_source_name(self.decls, body[block].label);
        let mut label_uniquer = NameUniquer::new(printed_blocks.iter().filter_map(|&block| label(block)), "b", "_");
        for &block in printed_blocks.iter().skip(1).filter(|&&block| !is_continuation(block)) {
            self.labels[block] = Some(label_uniquer.make_unique(label(block)));
        }
        for block in printed_blocks {
            self.write_block(block);
        }
        self.out.push('}');
        self.names
    }

    fn is_terminate_landing_pad(&self, block: Block) -> bool {
        let BlockData { params, insts, label, .. } = &self.body[block];
        matches!(insts[..], [only] if self.body[only].op == Op::Terminate && self.body[only].args == *params)
            && *label == Span::NONE
            && block != Body::ENTRY
    }

    fn write_signature(&mut self, function: FuncId) {
        let (decls, signature) = (self.decls, self.decls.signature(function));
        let mut params = self.body.params().iter().copied();
        if decls[function].this_class().is_some()
            && let Some(this) = params.next()
        {
            self.names[this] = Some(self.value_uniquer.make_unique(Some("this")));
        }
        if matches!(decls[function].kind, FunctionKind::Dtor(_)) {
            return;
        }
        self.out.push('(');
        self.write_parameters(signature.params.iter().copied().zip(&mut params));
        if signature.variadic {
            self.out.push_str(if signature.params.is_empty() { "..." } else { ", ..." });
        }
        self.out.push_str(if signature.constness == Constness::Const { ") const" } else { ")" });
        if signature.result != Type::VOID {
            self.out.push_str(" -> ");
            match params.next() {
                Some(return_slot) => self.write_parameters([(signature.result, return_slot)].into_iter()),
                None => decls.write_type(self.out, signature.result),
            }
        }
    }

    fn write_parameters(&mut self, params: impl Iterator<Item = (Type, Value)>) {
        for (index, (ty, param)) in params.enumerate() {
            self.out.push_str(if index == 0 { "" } else { ", " });
            self.write_value_name(param);
            self.out.push_str(": ");
            self.decls.write_type(self.out, ty);
        }
    }

    fn write_block(&mut self, block: Block) {
        let (body, data) = (self.body, &self.body[block]);
        if self.labels[block].is_some() {
            self.current_block = block;
            self.write_label(block);
            if !data.params.is_empty() {
                self.out.push('(');
                self.write_parameters(data.params.iter().map(|&param| (body[param].ty, param)));
                self.out.push(')');
            }
            self.out.push_str(":\n");
        }
        let Some((&last, leading_insts)) = data.insts.split_last() else { return };
        for &inst in leading_insts {
            self.write_statement(inst, &[], None);
        }
        let unwind = body.unwind_edge(block);
        let edges = &data.edges[..data.edges.len() - usize::from(unwind.is_some())];
        match edges {
            [normal] if body.ends_in_call(block) => {
                self.write_statement(last, &[], unwind);
                if self.labels[normal.target].is_some() {
                    self.write_edge_constants(normal, 0);
                    self.out.push_str("  jump ");
                    self.write_edge(normal, 0);
                    self.out.push('\n');
                }
            }
            _ => self.write_statement(last, edges, unwind),
        }
    }

    fn write_statement(&mut self, inst: Value, edges: &[Edge], unwind: Option<&Edge>) {
        let node = &self.body[inst];
        let plan = self.plan_instruction(node);
        for (&arg, _) in node.args.iter().zip(&plan.is_inline).filter(|&(_, &inline)| !inline) {
            self.write_constant_definition(arg);
        }
        for edge in edges {
            self.write_edge_constants(edge, 0);
        }
        if let Some(edge) = unwind {
            self.write_edge_constants(edge, 1);
        }
        self.out.push_str("  ");
        if node.ty != Type::VOID {
            self.write_value_name(inst);
            self.out.push_str(" = ");
        }
        self.write_instruction(node, &plan, edges);
        if let Some(edge) = unwind {
            self.out.push_str(" unwind ");
            match self.labels[edge.target] {
                Some(_) => self.write_edge(edge, 1),
                None => self.out.push_str("terminate"),
            }
        }
        if let Some(Position { file, line, column }) = self.decls.debug_locations.position(node.debug_location) {
            self.out.push_str(" at ");
            write_string_literal(self.out, self.decls[file].as_bytes());
            write_display(self.out, format_args!(":{line}:{column}"));
        }
        self.out.push('\n');
    }

    /// Writes a statement that defines `value`, if it is a constant that the current block has not defined yet.
    fn write_constant_definition(&mut self, value: Value) {
        let Some(constant) = self.body.constant(value) else { return };
        if self.constant_blocks[value].replace(self.current_block) != Some(self.current_block) {
            self.names[value] = None;
            self.out.push_str("  ");
            self.write_value_name(value);
            self.out.push_str(" = ");
            self.write_constant_instruction(constant, self.body[value].ty);
            self.out.push('\n');
        }
    }

    fn write_edge_constants(&mut self, edge: &Edge, implicit_argument_count: usize) {
        for &arg in edge.args.iter().skip(implicit_argument_count) {
            if !self.can_inline_as(arg, self.body[arg].ty) {
                self.write_constant_definition(arg);
            }
        }
    }

    /// Writes `LABEL(arguments)`, omitting the first `implicit_argument_count` arguments.
    pub fn write_edge(&mut self, edge: &Edge, implicit_argument_count: usize) {
        self.write_label(edge.target);
        for (index, &arg) in edge.args.iter().skip(implicit_argument_count).enumerate() {
            self.out.push_str(if index == 0 { "(" } else { ", " });
            self.write_operand(arg, self.can_inline_as(arg, self.body[arg].ty));
        }
        self.out.push_str(if edge.args.len() > implicit_argument_count { ")" } else { "" });
    }

    fn write_label(&mut self, block: Block) {
        // A branch target has no label only if it is the entry block, which the verifier rejects.
        let Some(label) = self.labels[block] else { return self.out.push_str("entry") };
        let quote = if is_word(label.stem) && label.stem != "terminate" { "" } else { "`" };
        self.out.push_str(quote);
        label.write_to(self.out);
        self.out.push_str(quote);
    }

    fn write_value_name(&mut self, value: Value) {
        let fresh = || self.value_uniquer.make_unique(get_source_name(self.decls, self.body.names[value]));
        self.out.push('%');
        self.names[value].get_or_insert_with(fresh).write_to(self.out);
    }

    pub fn write_operand(&mut self, value: Value, inline: bool) {
        let node = &self.body[value];
        match node.op {
            Op::Const(constant) if inline => self.write_inline_constant(constant, node.ty),
            _ if self.function.is_some() => self.write_value_name(value),
            op => {
                self.out.push('(');
                match op {
                    Op::Const(constant) => self.write_constant_instruction(constant, node.ty),
                    _ => self.write_instruction(node, &self.plan_instruction(node), &[]),
                }
                self.out.push(')');
            }
        }
    }

    /// Writes `init`, a value of type `ty`. A long outermost array has one line per element, or per 16 scalar elements.
    pub fn write_initializer(&mut self, init: &Init, ty: Type, is_outermost: bool) {
        let decls = self.decls;
        match init {
            Init::Zero => self.out.push_str("zero"),
            Init::Value(value) => self.write_operand(*value, self.can_inline_as(*value, decls.types.value_form(ty))),
            Init::Text(text) => write_string_literal(self.out, &decls[*text]),
            Init::Construct => {
                let node = &self.body[self.body.last_inst(Body::ENTRY)];
                self.out.push_str("construct");
                self.write_call_arguments(node, &self.plan_instruction(node), 1);
            }
            Init::List(items) => {
                let class = decls.types.class(ty);
                let fields = class.into_iter().flat_map(|class| &decls[class].fields).map(|&field| &decls[field]);
                let element = if let TypeKind::Array(_, element) = decls[ty] { element } else { Type::ERROR };
                let types =
                    fields.filter(|field| field.name.is_some()).map(|field| field.ty).chain(std::iter::repeat(element));
                let items_per_line = if decls.types.erased(element).scalar().is_some() { 16 } else { 1 };
                let is_multiline = is_outermost && class.is_none() && items.len() > items_per_line.max(2);
                self.out.push(if class.is_some() { '{' } else { '[' });
                for (index, (item, ty)) in items.iter().zip(types).enumerate() {
                    if index > 0 {
                        self.out.push(',');
                    }
                    if is_multiline && index % items_per_line == 0 {
                        self.out.push_str("\n  ");
                    } else if index > 0 {
                        self.out.push(' ');
                    }
                    self.write_initializer(item, ty, false);
                }
                self.out.extend([if is_multiline { "\n" } else { "" }, if class.is_some() { "}" } else { "]" }]);
            }
        }
    }
}

fn get_source_name(decls: &Decls, span: Span) -> Option<&str> {
    if span == Span::NONE { None } else { decls.sources.text(span) }
}
