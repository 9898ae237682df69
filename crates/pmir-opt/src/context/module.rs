//! What a module pass receives: the module, and the caches of all analyses.
//!
//! Every analysis is a function of the module as it is when [`ModulePassContext::require_analyses`] is called, so no
//! pass can tell which passes ran before it. Invalidation only marks analyses as stale. The summaries of functions are
//! then recomputed one by one, and the other module analyses are derived from them or recomputed as a whole.

use std::mem::take;
use std::sync::{Arc, Mutex};

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_abi::{Abi, AbiTables};
use pmir_ir::{Body, FuncId, Module, Phase};
use rayon::prelude::*;

use super::{Changed, FunctionAnalyses, FunctionContext};
use crate::analysis::{
    Bodies, CallGraph, ClassHierarchy, FunctionSummary, MethodPointerSets, ModuleAnalyses, ModuleAnalysis,
    ModuleContext, PartialObjects, Reachability, collect_callees_in_loops, find_definitions, find_local_classes,
    find_runtime_functions, infer_attributes,
};
use crate::options::{PassOptions, Remark, World};

/// The argument of a module pass.
pub(crate) struct ModulePassContext<'a> {
    pub module: &'a mut Module,
    pub tables: &'a AbiTables,
    pub options: &'a PassOptions,
    remarks: Mutex<Vec<Remark>>,
    analyses: ModuleAnalyses,
    function_analyses: SecondaryMap<FuncId, FunctionAnalyses>,
    /// The functions whose entry in `analyses.summaries` is up to date.
    summarized_functions: EntitySet<FuncId>,
    /// Whether `analyses.attributes` is the result of inference on the current summaries.
    has_current_attributes: bool,
    /// Whether a body has changed since the last call of [`Self::require_analyses`].
    has_stale_analyses: bool,
    /// The functions that the running module pass has changed, if it has listed them.
    changed_functions: Option<Vec<FuncId>>,
    /// Cached for a closed world. Only `expand` can change it.
    runtime_functions: Option<EntitySet<FuncId>>,
}

/// A function that has been taken out of the module, for one thread to work on.
struct WorkItem {
    id: FuncId,
    body: Box<Body>,
    analyses: FunctionAnalyses,
}

impl<'a> ModulePassContext<'a> {
    pub fn new(module: &'a mut Module, tables: &'a AbiTables, options: &'a PassOptions) -> Self {
        if module.phase == Phase::Source {
            PartialObjects::record_classes(module);
        }
        Self {
            analyses: ModuleAnalyses::new(tables.view(&module.decls), module, options.world),
            module,
            tables,
            options,
            remarks: Mutex::default(),
            function_analyses: SecondaryMap::new(),
            summarized_functions: EntitySet::new(),
            has_current_attributes: false,
            has_stale_analyses: false,
            changed_functions: None,
            runtime_functions: None,
        }
    }

    /// The remarks that the passes have emitted, in source order.
    pub fn into_remarks(self) -> Vec<Remark> {
        let mut remarks = self.remarks.into_inner().expect("no thread panics while it holds the lock");
        remarks.sort();
        remarks.dedup();
        remarks
    }

    pub fn abi(&self) -> Abi<'_> {
        self.tables.view(&self.module.decls)
    }

    /// Borrows the bodies mutably, and the rest of the module and its analyses immutably.
    pub fn split(&mut self) -> (ModuleContext<'_>, &mut Bodies) {
        let Module { decls, bodies, initializers, .. } = &mut *self.module;
        (ModuleContext::new(self.tables.view(decls), self.options, initializers, &self.analyses, &self.remarks), bodies)
    }

    /// The functions that have a body, in ascending order.
    pub fn collect_definitions(&self) -> Vec<FuncId> {
        self.module.bodies.iter().filter(|(_, body)| body.is_some()).map(|(id, _)| id).collect()
    }

    /// Calls `visit` on each of `functions` in parallel, with the bodies of all other functions. Returns the results
    /// in the same order.
    pub fn map_functions<R: Send>(
        &mut self,
        functions: &[FuncId],
        visit: impl Fn(&mut FunctionContext, &Bodies) -> R + Sync,
    ) -> Vec<R> {
        let mut batch = Vec::with_capacity(functions.len());
        for &id in functions {
            let body = self.module.bodies[id].take().expect("a function pass runs on definitions");
            batch.push(WorkItem { id, body, analyses: take(&mut self.function_analyses[id]) });
        }
        let (context, other_bodies) = self.split();
        let visit_item = |item: &mut WorkItem| {
            visit(&mut FunctionContext::new(&context, item.id, &mut item.body, &mut item.analyses), other_bodies)
        };
        let results = batch.par_iter_mut().with_min_len(context.min_task_len).map(visit_item).collect();
        for WorkItem { id, body, analyses } in batch {
            self.module.bodies[id] = Some(body);
            self.function_analyses[id] = analyses;
        }
        results
    }

    /// Runs `transform` on every function, as part of a module pass.
    pub fn run_on_each_function(&mut self, transform: impl Fn(&mut FunctionContext) -> Changed + Sync) -> Changed {
        let results = self.map_functions(&self.collect_definitions(), |function, _| {
            let changed = transform(function);
            function.invalidate_analyses();
            changed
        });
        Changed::from(results.contains(&Changed::Yes))
    }

    /// Renumbers the bodies of `functions` in reverse postorder, and frees their unused nodes.
    pub fn compact_bodies(&mut self, functions: &[FuncId]) {
        self.map_functions(functions, |function, _| {
            pmir_ir::edit::compact_body(function.body);
            function.invalidate_analyses();
        });
        self.invalidate_module_analyses(functions);
    }

    /// Declares that the running module pass has changed or deleted the bodies of `functions`, which are in ascending
    /// order, and nothing else. The analyses of all other functions are then preserved.
    pub fn report_changed_functions(&mut self, functions: Vec<FuncId>) -> Changed {
        Changed::from(!self.changed_functions.insert(functions).is_empty())
    }

    /// Invalidates the analyses after a module pass. Returns the definitions that it may have changed.
    pub fn finish_module_pass(&mut self, changed: Changed) -> Vec<FuncId> {
        let listed_functions = self.changed_functions.take();
        if changed == Changed::No {
            return Vec::new();
        }
        let Some(mut functions) = listed_functions else {
            self.analyses.defined = find_definitions(self.abi(), self.module, self.options.world);
            self.analyses.min_task_len = self.module.min_task_len();
            self.analyses.local_classes = None;
            self.runtime_functions = None;
            self.function_analyses.clear();
            self.summarized_functions.clear();
            self.has_stale_analyses = true;
            return self.collect_definitions();
        };
        self.invalidate_module_analyses(&functions);
        for &function in &functions {
            self.function_analyses[function] = FunctionAnalyses::default();
            if self.module.body(function).is_none() {
                self.analyses.defined.remove(function);
                self.analyses.summaries[function] = FunctionSummary::default();
            }
        }
        functions.retain(|&function| self.module.body(function).is_some());
        functions
    }

    /// Marks the module analyses as stale, because the bodies of `functions` have changed.
    pub fn invalidate_module_analyses(&mut self, functions: &[FuncId]) {
        for &function in functions {
            self.summarized_functions.remove(function);
            self.has_stale_analyses = true;
        }
    }

    /// Brings `required` up to date, and hides all other module analyses.
    pub fn require_analyses(&mut self, required: &'static [ModuleAnalysis]) {
        if take(&mut self.has_stale_analyses) {
            self.analyses.clear_derived_results();
        }
        self.analyses.visible = required;
        for &analysis in required {
            self.compute_analysis(analysis);
        }
    }

    fn compute_analysis(&mut self, analysis: ModuleAnalysis) {
        match analysis {
            ModuleAnalysis::Attributes => {
                let functions = self.collect_definitions();
                self.update_summaries(&functions);
                if !self.has_current_attributes {
                    infer_attributes(&functions, &self.analyses.summaries, &mut self.analyses.attributes);
                    self.has_current_attributes = true;
                }
            }
            ModuleAnalysis::Calls => {
                if self.analyses.call_graph.is_none() {
                    self.rebuild_call_graph();
                }
            }
            ModuleAnalysis::ReachableFunctions => {
                if self.analyses.reachability.is_none() {
                    if self.options.world == World::Closed && self.runtime_functions.is_none() {
                        self.runtime_functions = Some(find_runtime_functions(self.abi(), self.module));
                    }
                    let reachability =
                        Reachability::compute(self.abi(), self.module, &self.options.roots, |function| {
                            self.may_be_called_externally(function)
                        });
                    self.analyses.reachability = Some(reachability);
                }
            }
            ModuleAnalysis::DynamicTypes => {
                if self.analyses.class_hierarchy.is_none() && self.has_dispatch() {
                    let abi = self.tables.view(&self.module.decls);
                    let find_local = || find_local_classes(abi, self.module, self.options.world);
                    let local_classes = self.analyses.local_classes.get_or_insert_with(find_local).clone();
                    self.analyses.class_hierarchy = Some(ClassHierarchy::new(abi, self.module, local_classes));
                }
            }
            ModuleAnalysis::MethodPointers => {
                if self.analyses.method_pointer_sets.is_none() && self.has_dispatch() {
                    self.analyses.method_pointer_sets = Some(MethodPointerSets::new(self.abi(), self.module));
                }
            }
            ModuleAnalysis::CallFrequency => {
                if self.analyses.frequently_called.is_none() && self.has_dispatch() {
                    self.compute_analysis(ModuleAnalysis::Calls);
                    let graph = self.call_graph();
                    let mut callers = self.collect_definitions();
                    callers.retain(|&function| !graph.callees(function).is_empty());
                    let callees = self.map_functions(&callers, |function, _| {
                        let flow = function.control_flow_if_cyclic();
                        flow.map_or_default(|flow| collect_callees_in_loops(function.body, &flow))
                    });
                    self.analyses.frequently_called = Some(graph.find_frequently_called(callees.concat()));
                }
            }
        }
    }

    /// Whether any function has a virtual call, an indirect call or a `dyncast`.
    fn has_dispatch(&mut self) -> bool {
        let functions = self.collect_definitions();
        self.update_summaries(&functions);
        functions.iter().any(|&function| self.analyses.summaries[function].has_dispatch)
    }

    fn update_summaries(&mut self, functions: &[FuncId]) {
        let mut stale_functions = functions.to_vec();
        stale_functions.retain(|&function| !self.summarized_functions.contains(function));
        let summaries = self.map_functions(&stale_functions, |function, _| {
            FunctionSummary::compute(function.context, function.id, function.body)
        });
        for (function, summary) in stale_functions.into_iter().zip(summaries) {
            self.has_current_attributes &= summary.effects == self.analyses.summaries[function].effects;
            self.analyses.summaries[function] = summary;
            self.summarized_functions.insert(function);
        }
    }

    /// Updates the attributes and inline costs of `functions` from their bodies and the attributes of their callees.
    /// Unlike [`Self::require_analyses`], this does not visit the rest of the module.
    pub fn infer_attributes_of(&mut self, functions: &[FuncId]) {
        self.update_summaries(functions);
        infer_attributes(functions, &self.analyses.summaries, &mut self.analyses.attributes);
        self.has_current_attributes = false;
    }

    /// Recomputes the call graph, and no other analysis.
    pub fn rebuild_call_graph(&mut self) {
        let functions = self.collect_definitions();
        self.update_summaries(&functions);
        self.analyses.call_graph = Some(Arc::new(CallGraph::new(&functions, &self.analyses.summaries)));
    }

    /// Requires [`ModuleAnalysis::Calls`].
    pub fn call_graph(&self) -> Arc<CallGraph> {
        self.analyses.call_graph.clone().expect("the pass requires the call graph")
    }

    /// Requires [`ModuleAnalysis::ReachableFunctions`].
    pub fn reachability(&self) -> &Reachability {
        self.analyses.get(ModuleAnalysis::ReachableFunctions, &self.analyses.reachability)
    }

    /// Whether code outside the module may call `function`, if that is externally visible. Requires
    /// [`ModuleAnalysis::ReachableFunctions`].
    pub fn may_be_called_externally(&self, function: FuncId) -> bool {
        self.runtime_functions.as_ref().is_none_or(|functions| functions.contains(function))
    }
}
