//! The pass manager.
//!
//! For each pass of a pipeline, the manager computes the module analyses that the pass declares, runs the pass, and
//! invalidates the analyses of whatever it has changed. It then runs the pass's [`Cleanup`] on the changed functions.
//! A function pass runs on a batch of functions in parallel. No function of a batch can read the body of another, so
//! the output does not depend on the number of threads.
//!
//! Passes communicate only through the module, so splitting a pipeline between two runs of the manager does not change
//! its result. Every execution of a pass, including a cleanup, goes through [`PassManager::run_batch`] or
//! [`PassManager::run_module_pass`], where it is counted against the pass limit, timed, reported and verified.

mod bottom_up;
#[cfg(test)]
mod tests;
mod verification;

use std::time::{Duration, Instant};

use pmir_abi::AbiTables;
use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::{Diagnostic, FuncId, Module, Phase};

use crate::analysis::Bodies;
use crate::context::{Changed, FunctionContext, ModulePassContext};
use crate::options::{PassOptions, Remark};
use crate::passes::{Cleanup, Pass, PassId, PassKind};
use crate::pipeline::{Pipeline, SIMPLIFICATION_EPILOGUE, SIMPLIFICATION_LOOP};
use crate::tuning::TUNING;

/// Receives a notification after each execution of a pass.
pub trait Observer {
    /// Called after `pass` has run on the whole of `module`, which took `time`.
    fn after_pass(&mut self, pass: &'static Pass, time: Duration, module: &Module);

    /// Called after `pass` has run on `functions` only, as a cleanup or on one level of the call graph. No declaration
    /// has changed since the last [`Self::after_pass`]. The number of these calls grows with the depth of the call
    /// graph, so an implementation should not scan `module`.
    fn after_nested_pass(&mut self, pass: &'static Pass, time: Duration, module: &Module, functions: &[FuncId]);
}

impl Observer for () {
    fn after_pass(&mut self, _: &'static Pass, _: Duration, _: &Module) {}

    fn after_nested_pass(&mut self, _: &'static Pass, _: Duration, _: &Module, _: &[FuncId]) {}
}

/// Runs `pipeline` on `module`, which must have been verified. Returns the remarks in source order.
pub fn run(
    module: &mut Module,
    tables: &AbiTables,
    pipeline: &Pipeline,
    options: &PassOptions,
    observer: &mut dyn Observer,
) -> Result<Vec<Remark>, Vec<Diagnostic>> {
    run_in_pool(Workload::for_compiling(module), || {
        let context = ModulePassContext::new(module, tables, options);
        let mut manager = PassManager { context, observer, remaining_runs: options.pass_limit.unwrap_or(usize::MAX) };
        for pass in pipeline.passes() {
            manager.run_pass(pass)?;
        }
        Ok(manager.context.into_remarks())
    })
}

type PassResult<T = ()> = Result<T, Vec<Diagnostic>>;

/// The role of one execution of a function pass.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    /// An element of the pipeline, which runs on every function.
    TopLevel,
    /// Part of the cleanup after an element of the pipeline.
    Cleanup,
    /// Part of the bottom-up traversal, which updates the module analyses itself.
    BottomUp,
}

struct PassManager<'a> {
    context: ModulePassContext<'a>,
    observer: &'a mut dyn Observer,
    /// The number of executions of optimisation passes that the pass limit still allows.
    remaining_runs: usize,
}

impl PassManager<'_> {
    fn run_pass(&mut self, pass: &'static Pass) -> PassResult {
        if !matches!(pass.kind, PassKind::Lowering(_)) {
            if self.context.module.phase < Phase::Expanded {
                self.run_pass(PassId::Expand.definition())?;
            }
            if self.remaining_runs == 0 {
                return Ok(());
            }
        }
        let changed_functions = match pass.kind {
            PassKind::Lowering(run) => self.run_module_pass(pass, run)?,
            PassKind::Module(run) => {
                self.remaining_runs -= 1;
                self.run_module_pass(pass, |context| Ok(run(context)))?
            }
            PassKind::Function(_) => {
                let functions = self.context.collect_definitions();
                self.run_function_pass(pass, &functions, Nesting::TopLevel)?
            }
            PassKind::BottomUp => return self.run_bottom_up(pass),
        };
        self.run_cleanup(pass.cleanup, &changed_functions, Nesting::Cleanup)
    }

    /// Runs a pass on the whole module. Returns the functions that it may have changed.
    fn run_module_pass(
        &mut self,
        pass: &'static Pass,
        run: impl FnOnce(&mut ModulePassContext) -> PassResult<Changed>,
    ) -> PassResult<Vec<FuncId>> {
        let verify_each = self.context.options.verify_each;
        // Nothing depends on the report of a lowering but the invalidation, and it also changes declarations.
        let checks_report = verify_each && matches!(pass.kind, PassKind::Module(_));
        let old_bodies = checks_report.then(|| self.context.module.bodies.clone());
        let start = Instant::now();
        self.context.require_analyses(pass.required_analyses);
        let changed = run(&mut self.context)?;
        let changed_functions = self.context.finish_module_pass(changed);
        self.observer.after_pass(pass, start.elapsed(), self.context.module);
        if verify_each {
            verification::verify_module(pass, self.context.module)?;
        }
        if let Some(old_bodies) = old_bodies {
            verification::check_module_report(pass, &old_bodies, self.context.module, changed, &changed_functions)?;
        }
        Ok(changed_functions)
    }

    /// Runs a function pass on `functions`. Returns those that it has changed.
    fn run_function_pass(
        &mut self,
        pass: &'static Pass,
        functions: &[FuncId],
        nesting: Nesting,
    ) -> PassResult<Vec<FuncId>> {
        let PassKind::Function(run) = pass.kind else { unreachable!("`{}` is not a function pass", pass.name) };
        self.run_batch(pass, functions, nesting, |function, _| run(function))
    }

    /// Executes `run` on each of `functions` as one run of `pass`. It also receives the bodies outside the batch.
    /// Returns the functions that it has changed, in the same order.
    fn run_batch(
        &mut self,
        pass: &'static Pass,
        functions: &[FuncId],
        nesting: Nesting,
        run: impl Fn(&mut FunctionContext, &Bodies) -> Changed + Sync,
    ) -> PassResult<Vec<FuncId>> {
        if self.remaining_runs == 0 || (functions.is_empty() && nesting != Nesting::TopLevel) {
            return Ok(Vec::new());
        }
        self.remaining_runs -= 1;
        let start = Instant::now();
        if nesting != Nesting::BottomUp {
            self.context.require_analyses(pass.required_analyses);
        }
        let verify_each = self.context.options.verify_each;
        let results = self.context.map_functions(functions, |function, other_bodies| {
            let old_body = verify_each.then(|| function.body.clone());
            let changed = run(function, other_bodies);
            let errors =
                old_body.map_or_default(|old_body| verification::verify_function(pass, &old_body, function, changed));
            if changed == Changed::Yes {
                function.invalidate_analyses();
            }
            (changed, errors)
        });
        let (mut changed_functions, mut errors) = (Vec::new(), Vec::new());
        for (&function, (changed, function_errors)) in functions.iter().zip(results) {
            if changed == Changed::Yes {
                changed_functions.push(function);
            }
            errors.extend(function_errors);
        }
        self.context.invalidate_module_analyses(&changed_functions);
        if pass.cleanup == Cleanup::Compact && errors.is_empty() {
            self.context.compact_bodies(functions);
        }
        match nesting {
            Nesting::TopLevel => self.observer.after_pass(pass, start.elapsed(), self.context.module),
            Nesting::Cleanup | Nesting::BottomUp => {
                self.observer.after_nested_pass(pass, start.elapsed(), self.context.module, functions)
            }
        }
        if errors.is_empty() { Ok(changed_functions) } else { Err(errors) }
    }

    fn run_cleanup(&mut self, cleanup: Cleanup, functions: &[FuncId], nesting: Nesting) -> PassResult {
        match cleanup {
            Cleanup::None | Cleanup::Compact => {}
            Cleanup::Simplify => _ = self.run_function_pass(PassId::Simplify.definition(), functions, nesting)?,
            Cleanup::FixedPoint => self.simplify_to_fixed_point(functions, nesting)?,
        }
        Ok(())
    }

    fn simplify_to_fixed_point(&mut self, functions: &[FuncId], nesting: Nesting) -> PassResult {
        let simplify = PassId::Simplify.definition();
        self.run_function_pass(simplify, functions, nesting)?;
        let mut worklist = functions.to_vec();
        for _ in 0..TUNING.simplification_max_iterations {
            let mut changed_functions = Vec::new();
            for id in SIMPLIFICATION_LOOP {
                changed_functions.extend(self.run_function_pass(id.definition(), &worklist, nesting)?);
            }
            changed_functions.sort_unstable();
            changed_functions.dedup();
            worklist = changed_functions;
            self.run_function_pass(simplify, &worklist, nesting)?;
        }
        for id in SIMPLIFICATION_EPILOGUE {
            self.run_function_pass(id.definition(), functions, nesting)?;
        }
        Ok(())
    }
}
