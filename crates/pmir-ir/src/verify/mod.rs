//! The IR verifier. It accepts the output of every pass, and every module that it accepts can be compiled.
//!
//! Functions and globals are verified in parallel. A body is checked in stages, each of which assumes that the previous
//! ones passed: block structure; types and dominance; and then handler chains, construction order and catch types.

mod catch_types;
mod construction;
mod declarations;
mod delegation;
mod dominance;
mod edges;
mod initializer;
mod instructions;

use std::cell::OnceCell;

use rayon::prelude::*;

use crate::parallel::{Workload, run_in_pool};
use crate::*;

/// Returns every error in `module`, in source order. Its classes must have been completed.
///
/// Nothing is reported for a value of type [`Type::ERROR`], so the verifier may run after a failed parse.
pub fn verify(module: &Module) -> Vec<Diagnostic> {
    run_in_pool(Workload::for_scanning(module), || verify_in_pool(module))
}

fn verify_in_pool(module: &Module) -> Vec<Diagnostic> {
    let decls = &module.decls;
    let functions: Vec<FuncId> = decls.functions.keys().collect();
    let globals: Vec<GlobalId> = decls.globals.keys().collect();
    let min_task_len = module.min_task_len();
    let mut errors: Vec<Diagnostic> =
        functions.par_iter().with_min_len(min_task_len).flat_map_iter(|&id| verify_function(module, id)).collect();
    let check_global = |&id: &GlobalId| initializer::check_global(decls, id, module.initializer(id)).err();
    errors.par_extend(globals.par_iter().with_min_len(min_task_len).filter_map(check_global));
    delegation::check_cycles(module, &mut errors);
    errors.sort_by_key(|error| error.span.start);
    errors.dedup_by(|later, earlier| later.span == earlier.span && later.span != Span::NONE);
    errors
}

fn verify_function(module: &Module, function: FuncId) -> Vec<Diagnostic> {
    match (declarations::check_function(module, function), module.body(function)) {
        (Err(error), _) => vec![error],
        (Ok(()), Some(body)) => {
            let mut errors = verify_body(&module.decls, function, body);
            errors.extend(check_phase(module.phase, body).err());
            errors
        }
        (Ok(()), None) => Vec::new(),
    }
}

/// Checks that `body` contains only the operations that `phase` allows.
fn check_phase(phase: Phase, body: &Body) -> CheckResult {
    if phase == Phase::Source {
        return Ok(());
    }
    for &block in &Cfg::new(body).order {
        for node in body[block].insts.iter().map(|&inst| &body[inst]) {
            if node.op.needs_expansion() {
                let message = format!("`{}` is not allowed in an expanded module", node.op.mnemonic());
                return Err(Diagnostic::error(node.span, message));
            }
        }
    }
    Ok(())
}

/// Returns every error in `body`, which is the definition of `function`.
pub fn verify_body(decls: &Decls, function: FuncId, body: &Body) -> Vec<Diagnostic> {
    let checker = Checker { decls, function: Some(function), body };
    if let Err(error) = checker.check_targets() {
        return add_function_name(decls, function, vec![error]);
    }
    verify_body_with_analyses(decls, function, body, &Cfg::new(body), &OnceCell::new())
}

/// Like [`verify_body`], for a caller that already has the `cfg` of `body`, and possibly its `dominators`.
pub(crate) fn verify_body_with_analyses(
    decls: &Decls,
    function: FuncId,
    body: &Body,
    cfg: &Cfg,
    dominators: &OnceCell<Dominators>,
) -> Vec<Diagnostic> {
    let checker = Checker { decls, function: Some(function), body };
    add_function_name(decls, function, checker.check_function(cfg, dominators))
}

/// Prefixes the name of `function` to each of `errors` that has no source text to display.
fn add_function_name(decls: &Decls, function: FuncId, mut errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    for error in &mut errors {
        if decls.sources.file(error.span).is_none() {
            error.message = format!("in `{}`: {}", decls.function_name(function), error.message);
        }
    }
    errors
}

type CheckResult = Result<(), Diagnostic>;

/// The context for verifying the body of a function or, if `function` is `None`, of an initialiser.
#[derive(Clone, Copy)]
struct Checker<'a> {
    decls: &'a Decls,
    function: Option<FuncId>,
    body: &'a Body,
}

impl Checker<'_> {
    fn check_function(self, cfg: &Cfg, dominators: &OnceCell<Dominators>) -> Vec<Diagnostic> {
        let body = self.body;
        let blocks = || body.blocks.keys().filter(|&block| cfg.is_reachable(block) || !body[block].insts.is_empty());
        let mut errors: Vec<Diagnostic> = blocks().filter_map(|block| self.check_terminator(block).err()).collect();
        if !errors.is_empty() {
            return errors;
        }
        errors.extend(self.check_entry().err());
        for block in blocks() {
            errors.extend(self.check_params(block).err());
            errors.extend(body[block].insts.iter().filter_map(|&inst| self.check_instruction(inst).err()));
            errors.extend(self.check_edges(block).err());
        }
        self.check_dominance(cfg, dominators, &mut errors);
        if errors.is_empty() && body.nodes.values().all(|node| node.ty != Type::ERROR) {
            errors.extend(Handlers::with_cfg(body, cfg).error);
            errors.extend(self.check_steps(cfg).err());
            self.check_caught_types(cfg, &mut errors);
        }
        errors
    }

    /// Returns the span of `value`, or that of the function if `value` has none.
    fn get_value_span(self, value: Value) -> Span {
        [self.body[value].span, self.body.names[value]]
            .into_iter()
            .find(|&span| span != Span::NONE)
            .unwrap_or(self.body.span)
    }

    fn get_block_span(self, block: Block) -> Span {
        Some(self.body[block].label).filter(|&span| span != Span::NONE).unwrap_or(self.body.span)
    }

    fn create_error(self, value: Value, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.get_value_span(value), message)
    }

    fn describe_value(self, value: Value) -> String {
        match self.decls.sources.text(self.body.names[value]) {
            Some(name) => format!("`%{name}`"),
            None => format!("the result of a `{}` ({value})", self.body[value].op.mnemonic()),
        }
    }

    fn describe_block(self, block: Block) -> String {
        match self.decls.sources.text(self.body[block].label) {
            Some(label) => format!("block `{label}`"),
            None if block == Body::ENTRY => "the first block".to_owned(),
            None => block.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builder::{BuildResult, ModuleBuilder};

    #[test]
    fn an_operation_that_needs_expansion_is_valid_only_in_the_source_phase() -> BuildResult {
        let mut builder = ModuleBuilder::new();
        let function = builder.function("@f", Signature::new([], Type::VOID))?;
        let mut f = builder.define(function)?;
        f.new_object(Type::I32, &[])?;
        f.ret_void()?;
        f.finish()?;
        let mut module = builder.finish()?;
        for phase in [Phase::Expanded, Phase::Folded] {
            module.phase = phase;
            let messages: Vec<_> = verify(&module).into_iter().map(|error| error.message).collect();
            assert_eq!(messages, ["`new` is not allowed in an expanded module"]);
        }
        Ok(())
    }
}
