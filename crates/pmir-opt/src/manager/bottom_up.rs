//! The bottom-up traversal of the call graph, which interleaves inlining with simplification.
//!
//! The strongly connected components of the call graph are grouped into levels, so that a function calls only lower
//! levels and its own component. For each level in ascending order, with its functions in parallel, the traversal
//!
//! 1. inlines calls by priority;
//! 2. simplifies the functions that changed to a bounded fixed point, which resolves dispatch on known dynamic types;
//! 3. devirtualises their calls of methods with a single implementation;
//! 4. infers their attributes and inline costs, for the callers in higher levels.
//!
//! Steps 2 and 3 may make a call direct, which adds an edge to the call graph. The callee may be in any level, so the
//! graph is rebuilt, and another round visits the function and its transitive callers:
//!
//! ```text
//! %a = call @get_handler()     round 1     %b = call @handler()     round 2     return 7
//! %b = call %a()               ------>     return %b                ------>
//! return %b
//! ```
//!
//! The class hierarchy and the set of address-taken functions are computed once, on entry. They remain conservative,
//! since no step constructs another class or takes another address. So do attributes that await step 4, since no step
//! adds a side effect to a function.
//!
//! The work for a level is proportional to its own functions, and the number of rounds is bounded, so the traversal
//! is linear in the size of the module, whatever the depth of the call graph.

use std::time::Instant;

use cranelift_entity::{EntityRef, EntitySet};
use pmir_ir::edit::iter_instructions;
use pmir_ir::{Body, FuncId, Op, Value};

use super::{Nesting, PassManager, PassResult};
use crate::analysis::CallGraph;
use crate::passes::{Pass, PassId};
use crate::transform::interprocedural::inline::Inliner;
use crate::tuning::TUNING;

impl PassManager<'_> {
    /// Runs the traversal, and reports its inlining steps as `pass`.
    pub(super) fn run_bottom_up(&mut self, pass: &'static Pass) -> PassResult {
        let start = Instant::now();
        self.context.require_analyses(pass.required_analyses);
        let inliner = Inliner::new(&self.context);
        let mut worklist = EntitySet::new();
        worklist.extend(self.context.collect_definitions());
        let mut setup_time = start.elapsed();
        for round in 0..TUNING.bottom_up_max_rounds {
            if round > 0 {
                let start = Instant::now();
                self.context.rebuild_call_graph();
                setup_time += start.elapsed();
            }
            let graph = self.context.call_graph();
            worklist = self.run_round(pass, &inliner, &graph, &worklist)?;
            if worklist.is_empty() {
                break;
            }
        }
        self.observer.after_pass(pass, setup_time, self.context.module);
        Ok(())
    }

    /// Visits the functions in `worklist`. Returns the worklist of the next round.
    fn run_round(
        &mut self,
        pass: &'static Pass,
        inliner: &Inliner,
        graph: &CallGraph,
        worklist: &EntitySet<FuncId>,
    ) -> PassResult<EntitySet<FuncId>> {
        let mut next_worklist = EntitySet::new();
        for level in graph.levels() {
            let mut callers = level.to_vec();
            callers.retain(|&function| worklist.contains(function) && !graph.callees(function).is_empty());
            if callers.is_empty() {
                continue;
            }
            next_worklist.extend(self.optimize_level(pass, inliner, &callers)?);
            for function in callers {
                if graph.callees(function).iter().any(|&callee| next_worklist.contains(callee)) {
                    next_worklist.insert(function);
                }
            }
        }
        Ok(next_worklist)
    }

    /// Optimises `functions`, which are in one level. Returns those in which a call has become direct.
    fn optimize_level(
        &mut self,
        pass: &'static Pass,
        inliner: &Inliner,
        functions: &[FuncId],
    ) -> PassResult<Vec<FuncId>> {
        let changed_functions = self.run_batch(pass, functions, Nesting::BottomUp, |function, callees| {
            inliner.inline_calls(function, callees)
        })?;
        let snapshots =
            self.context.map_functions(&changed_functions, |function, _| IndirectCalls::collect(function.body));
        self.run_cleanup(pass.cleanup, &changed_functions, Nesting::BottomUp)?;

        let (mut indirect_callers, mut indirect_calls) = (Vec::new(), Vec::new());
        for (&function, snapshot) in changed_functions.iter().zip(snapshots) {
            if !snapshot.calls.is_empty() {
                indirect_callers.push(function);
                indirect_calls.push(snapshot);
            }
        }
        self.run_function_pass(PassId::SingleImplementation.definition(), &indirect_callers, Nesting::BottomUp)?;
        let mut devirtualized = Vec::new();
        for (function, snapshot) in indirect_callers.into_iter().zip(indirect_calls) {
            if self.context.module.body(function).is_some_and(|body| snapshot.has_new_direct_call(body)) {
                devirtualized.push(function);
            }
        }

        self.context.compact_bodies(&changed_functions);
        self.context.infer_attributes_of(functions);
        Ok(devirtualized)
    }
}

/// A snapshot of the virtual and indirect calls of a body.
struct IndirectCalls {
    /// The call instructions, in ascending order.
    calls: Vec<Value>,
    node_count: usize,
}

impl IndirectCalls {
    fn collect(body: &Body) -> Self {
        let is_indirect = |&inst: &Value| matches!(body[inst].op, Op::VCall(_) | Op::CallIndirect);
        let mut calls: Vec<_> = iter_instructions(body).filter(is_indirect).collect();
        calls.sort_unstable();
        Self { calls, node_count: body.nodes.len() }
    }

    /// Whether one of the calls is direct in `body`, a simplified version of the same body. Simplification never
    /// duplicates a call, so a direct call in a new node replaces an indirect one.
    fn has_new_direct_call(&self, body: &Body) -> bool {
        iter_instructions(body).any(|inst| {
            matches!(body[inst].op, Op::Call(_))
                && (inst.index() >= self.node_count || self.calls.binary_search(&inst).is_ok())
        })
    }
}
