//! Binds value names and resolves forward references.
//!
//! An instruction cannot be type-checked before its operands, but a block may use a value that is defined later in the
//! text. When a statement uses an undefined name, the parser suspends its block and continues with the next label. The
//! block resumes at that statement once all the names that it uses are defined. Each statement is therefore parsed at
//! most twice.
//!
//! If only suspended blocks remain, one undefined name is reported and poisoned, which lets its users resume.

use pmir_ir::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{BodyParser, ErrorExtent};

/// The position at which a suspended block resumes.
#[derive(Clone, Copy)]
pub(super) struct ResumePoint {
    /// The labelled block in the source text.
    pub source_block: Block,
    /// The block that receives instructions. It differs from `source_block` after a call with an unwind edge.
    pub block: Block,
    pub offset: u32,
}

/// A use of an undefined name in `source_block`.
#[derive(Clone, Copy)]
struct ForwardReference {
    name: Span,
    source_block: Block,
}

struct SuspendedBlock {
    resume: ResumePoint,
    unresolved_use_count: usize,
}

#[derive(Default)]
pub(super) struct ValueNames<'a> {
    defined: FxHashMap<&'a str, Value>,
    /// The undefined name at which the current statement failed, if any.
    pub unresolved_use: Option<Span>,
    /// The suspended blocks.
    suspended: Vec<SuspendedBlock>,
    /// Maps each undefined name to the indices in `suspended` of the blocks that use it.
    waiting: FxHashMap<&'a str, Vec<usize>>,
    ready: Vec<ResumePoint>,
    /// The span and block of each definition in the unparsed part of a suspended block.
    skipped: FxHashMap<&'a str, (Span, Block)>,
    forward_references: Vec<ForwardReference>,
    /// The forward references to report when no block can resume, by decreasing priority: names with no definition,
    /// names defined later in the same block, and all others.
    error_candidates: [Vec<ForwardReference>; 3],
}

impl<'a> ValueNames<'a> {
    pub fn with_capacity(names: usize) -> Self {
        Self { defined: FxHashMap::with_capacity_and_hasher(names, FxBuildHasher), ..Self::default() }
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        self.defined.get(name).copied()
    }

    /// Binds `name` to `value`, marks the blocks that this unblocks as ready, and returns the previous binding.
    pub fn define_name(&mut self, name: &'a str, value: Value) -> Option<Value> {
        if !self.waiting.is_empty() {
            for index in self.waiting.remove(name).unwrap_or_default() {
                let block = &mut self.suspended[index];
                block.unresolved_use_count -= 1;
                if block.unresolved_use_count == 0 {
                    self.ready.push(block.resume);
                }
            }
        }
        self.defined.insert(name, value)
    }

    /// Suspends the block at `resume` until every name in `uses` is defined.
    pub fn suspend_block(&mut self, resume: ResumePoint, uses: &[(&'a str, Span)]) {
        for &(text, name) in uses {
            self.waiting.entry(text).or_default().push(self.suspended.len());
            self.forward_references.push(ForwardReference { name, source_block: resume.source_block });
        }
        self.suspended.push(SuspendedBlock { resume, unresolved_use_count: uses.len() });
    }

    pub fn record_skipped_definition(&mut self, text: &'a str, name: Span, source_block: Block) {
        self.skipped.entry(text).or_insert((name, source_block));
    }
}

impl BodyParser<'_> {
    /// Binds the name at the span `name`, which includes the `%`, to `value`, and reports a redefinition.
    pub(super) fn define_value(&mut self, name: Span, value: Value) {
        self.body.names[value] = Span { start: name.start + 1, ..name };
        let text = self.cursor.span_text(name);
        let Some(first) = self.values.define_name(text, value) else { return };
        let error = match self.body.names[first] {
            Span::NONE if self.body[first].ty == Type::ERROR => return,
            Span::NONE => {
                Diagnostic::error(name, "`%this` is already defined").help("a method has it without declaring it")
            }
            other => {
                let other = Span { start: other.start - 1, ..other };
                Diagnostic::error(name.max(other), format!("`{text}` is defined twice"))
                    .label(name.min(other), "first defined here")
                    .help("a value is defined once; a mutable variable is a block parameter or an `alloca`")
            }
        };
        self.cursor.report_error(error);
        self.poison_name(name);
        self.record_error_extent(ErrorExtent::Structure);
    }

    /// Binds the name at the span `name` to a value of the error type, which suppresses errors in its uses.
    pub(super) fn poison_name(&mut self, name: Span) {
        let value = self.body.add_constant(Constant::Undef, Type::ERROR);
        self.values.define_name(self.cursor.span_text(name), value);
        self.record_error_extent(ErrorExtent::Statements);
    }

    /// Returns a suspended block that can resume, after the whole body has been scanned. If none is ready, reports
    /// undefined names until one is.
    pub(super) fn pop_resumable_block(&mut self) -> Option<ResumePoint> {
        loop {
            if let Some(resume) = self.values.ready.pop() {
                return Some(resume);
            }
            while let Some(reference) = self.values.forward_references.pop() {
                let rank = match self.values.skipped.get(self.cursor.span_text(reference.name)) {
                    None => 0,
                    Some(&(_, source_block)) if source_block == reference.source_block => 1,
                    Some(_) => 2,
                };
                self.values.error_candidates[rank].push(reference);
            }
            let name = self.values.error_candidates.iter_mut().find_map(Vec::pop)?.name;
            if self.values.get(self.cursor.span_text(name)).is_none() {
                self.report_undefined_value(name);
                self.poison_name(name);
            }
        }
    }

    pub(super) fn report_undefined_value(&mut self, name: Span) {
        let text = self.cursor.span_text(name);
        let error = Diagnostic::error(name, format!("there is no value `{text}`"));
        let error = match self.values.skipped.get(text) {
            Some(&(definition, _)) => Diagnostic::error(name, format!("`{text}` is used before it is defined"))
                .label(definition, "defined here")
                .help("define it first; a value that goes round a loop is a block's parameter"),
            None if self.function.is_none() => error.help("an initialiser has no named values: nest the instruction"),
            None if text == "%this" => error.help("only a constructor, a destructor or a non-static method has one"),
            None if text == "%self" && self.values.get("%this").is_some() => error.help("did you mean `%this`?"),
            None if let Some(help) = self.format_member_access_help(text) => error.help(help),
            None if self.type_scope.scope.entities.contains_key(&*text.replacen('%', "@", 1)) => {
                error.help(format!("did you mean `@{}`?", &text[1..]))
            }
            None if self.has_suggestion_budget() => {
                let valid_names = self.values.defined.iter().filter(|&(_, &value)| self.body[value].ty != Type::ERROR);
                error.suggest(text, valid_names.map(|(&name, _)| name).chain(self.values.skipped.keys().copied()))
            }
            None => error,
        };
        self.cursor.report_error(error);
    }
}
