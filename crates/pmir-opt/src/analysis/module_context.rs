//! The read-only view of a module that every thread shares while function passes edit bodies.

use std::sync::{Arc, Mutex};

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_abi::{Abi, Symbol};
use pmir_ir::*;

use super::{
    CallGraph, ClassHierarchy, FunctionSummary, InferredAttributes, InlineCost, MethodPointerSets, PartialObjects,
    Reachability, TypeStability, is_allocator_replaced, is_noalias_allocator,
};
use crate::options::{PassOptions, Remark, World};
use crate::tuning::TUNING;

pub(crate) type Bodies = SecondaryMap<FuncId, Option<Box<Body>>>;
type Initializers = SecondaryMap<GlobalId, Option<Box<Initializer>>>;

/// An analysis that reads the bodies of many functions. A function pass cannot compute one, since other threads are
/// editing those bodies, so the table of passes declares which ones it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModuleAnalysis {
    /// The [`InferredAttributes`] of each function. Without it, every call may write and throw.
    Attributes,
    /// The [`CallGraph`], and the [`InlineCost`] of each function.
    Calls,
    /// The live and the address-taken functions.
    ReachableFunctions,
    /// The [`ClassHierarchy`]. Like the following analyses, it is computed only if the module contains dispatch.
    DynamicTypes,
    /// The [`MethodPointerSets`].
    MethodPointers,
    /// The functions that are probably called many times. It includes [`Self::Calls`].
    CallFrequency,
}

/// The cached results of the module analyses.
pub(crate) struct ModuleAnalyses {
    /// The analyses that the running pass has declared.
    pub visible: &'static [ModuleAnalysis],
    pub defined: EntitySet<FuncId>,
    pub min_task_len: usize,
    pub summaries: SecondaryMap<FuncId, FunctionSummary>,
    pub attributes: SecondaryMap<FuncId, InferredAttributes>,
    pub call_graph: Option<Arc<CallGraph>>,
    pub reachability: Option<Reachability>,
    pub class_hierarchy: Option<ClassHierarchy>,
    pub method_pointer_sets: Option<MethodPointerSets>,
    pub frequently_called: Option<EntitySet<FuncId>>,
    /// Only `expand` can change this, since a deleted function still counts as defined.
    pub local_classes: Option<EntitySet<ClassId>>,
    /// No pass can change this field or the following ones.
    type_stability: TypeStability,
    is_allocator_replaced: bool,
    partial_objects: PartialObjects,
}

impl ModuleAnalyses {
    pub fn new(abi: Abi, module: &Module, world: World) -> Self {
        Self {
            visible: &[],
            defined: find_definitions(abi, module, world),
            min_task_len: module.min_task_len(),
            summaries: SecondaryMap::new(),
            attributes: SecondaryMap::new(),
            call_graph: None,
            reachability: None,
            class_hierarchy: None,
            method_pointer_sets: None,
            frequently_called: None,
            local_classes: None,
            type_stability: TypeStability::new(&module.decls),
            is_allocator_replaced: is_allocator_replaced(abi, module),
            partial_objects: PartialObjects::new(module),
        }
    }

    /// Drops the results that a change to any body invalidates.
    pub fn clear_derived_results(&mut self) {
        self.call_graph = None;
        self.reachability = None;
        self.class_hierarchy = None;
        self.method_pointer_sets = None;
        self.frequently_called = None;
    }

    /// Unwraps `result`, which is the field for `analysis`.
    pub fn get<'a, T>(&self, analysis: ModuleAnalysis, result: &'a Option<T>) -> &'a T {
        debug_assert!(self.visible.contains(&analysis), "the table of passes does not declare {analysis:?}");
        result.as_ref().expect("the pass manager has computed the analysis")
    }
}

/// The functions with a body that is not interposable.
pub(crate) fn find_definitions(abi: Abi, module: &Module, world: World) -> EntitySet<FuncId> {
    let mut defined = EntitySet::with_capacity(abi.functions.len());
    for (id, body) in module.bodies.iter() {
        if body.is_some() && !is_interposable(abi, world, Symbol::Function(id), || abi.function_linkage(id)) {
            defined.insert(id);
        }
    }
    defined
}

/// Whether the dynamic linker may replace the definition of `symbol` by one that behaves differently.
fn is_interposable(abi: Abi, world: World, symbol: Symbol, get_linkage: impl FnOnce() -> Linkage) -> bool {
    world == World::Interposable && get_linkage() == Linkage::External && !abi.is_internal(symbol)
}

/// The declarations, initialisers and analyses of a module.
pub(crate) struct ModuleContext<'a> {
    pub abi: Abi<'a>,
    pub options: &'a PassOptions,
    /// The functions with a body that is not interposable. Any other must be treated as a declaration.
    pub defined: &'a EntitySet<FuncId>,
    pub type_stability: &'a TypeStability,
    pub partial_objects: &'a PartialObjects,
    /// The argument for rayon's `with_min_len`: see [`Module::min_task_len`].
    pub min_task_len: usize,
    initializers: &'a Initializers,
    attributes: Option<&'a SecondaryMap<FuncId, InferredAttributes>>,
    analyses: &'a ModuleAnalyses,
    remarks: &'a Mutex<Vec<Remark>>,
}

impl<'a> ModuleContext<'a> {
    pub fn new(
        abi: Abi<'a>,
        options: &'a PassOptions,
        initializers: &'a Initializers,
        analyses: &'a ModuleAnalyses,
        remarks: &'a Mutex<Vec<Remark>>,
    ) -> Self {
        Self {
            abi,
            options,
            defined: &analyses.defined,
            type_stability: &analyses.type_stability,
            partial_objects: &analyses.partial_objects,
            min_task_len: analyses.min_task_len,
            initializers,
            attributes: analyses.visible.contains(&ModuleAnalysis::Attributes).then_some(&analyses.attributes),
            analyses,
            remarks,
        }
    }

    /// Requires [`ModuleAnalysis::DynamicTypes`], and a function that contains dispatch.
    pub fn class_hierarchy(&self) -> &'a ClassHierarchy {
        self.analyses.get(ModuleAnalysis::DynamicTypes, &self.analyses.class_hierarchy)
    }

    /// Requires [`ModuleAnalysis::MethodPointers`], and a function that contains dispatch.
    pub fn method_pointer_sets(&self) -> &'a MethodPointerSets {
        self.analyses.get(ModuleAnalysis::MethodPointers, &self.analyses.method_pointer_sets)
    }

    /// Whether `function` is reachable from a recursive function or from a call in a loop. Requires
    /// [`ModuleAnalysis::CallFrequency`], and a function that contains dispatch.
    pub fn is_frequently_called(&self, function: FuncId) -> bool {
        self.analyses.get(ModuleAnalysis::CallFrequency, &self.analyses.frequently_called).contains(function)
    }

    /// Requires [`ModuleAnalysis::Calls`].
    pub fn call_graph(&self) -> &'a CallGraph {
        self.analyses.call_graph.as_deref().expect("the pass manager has computed the call graph")
    }

    /// What inlining `function` would add to a caller. Requires [`ModuleAnalysis::Calls`].
    pub fn get_inline_cost(&self, function: FuncId) -> InlineCost {
        let mut cost = self.analyses.summaries[function].inline_cost;
        // Inlining a recursive function saves only one of its many calls.
        cost.can_inline &= cost.size <= TUNING.inline_default_threshold || !self.call_graph().is_recursive(function);
        cost
    }

    /// The attributes of this module's body of `function`. They are valid for an inlined copy, and for a call if
    /// `function` [has an exact definition](Self::has_exact_definition).
    pub fn get_body_attributes(&self, function: FuncId) -> InferredAttributes {
        self.attributes.map_or_default(|attributes| attributes[function])
    }

    fn get_call_attributes(&self, op: Op) -> InferredAttributes {
        match op {
            Op::Call(callee) if self.analyses.summaries[callee].effects.is_exact => self.get_body_attributes(callee),
            _ => InferredAttributes::default(),
        }
    }

    /// Whether an exception may propagate out of `op`.
    pub fn may_throw(&self, op: Op) -> bool {
        pmir_ir::edit::may_throw(&self.abi, op) && self.get_call_attributes(op).may_throw
    }

    /// Whether the call `op` may write memory that is visible to its caller.
    pub fn may_call_write(&self, op: Op) -> bool {
        self.get_call_attributes(op).may_write
    }

    /// Whether `op` calls an allocation function of the runtime libraries, whose result aliases no other pointer.
    pub fn is_noalias_call(&self, op: Op) -> bool {
        let Op::Call(callee) = op else { return false };
        !self.analyses.is_allocator_replaced
            && self.abi[callee].explicit_symbol().is_some_and(|symbol| is_noalias_allocator(&self.abi[symbol]))
    }

    /// The initialiser of `global`, unless it is defined in another module or is interposable.
    pub fn get_initializer(&self, global: GlobalId) -> Option<&'a Initializer> {
        let abi = self.abi;
        if is_interposable(abi, self.options.world, Symbol::Global(global), || abi.global_linkage(global)) {
            return None;
        }
        self.initializers[global].as_deref()
    }

    /// Whether a call of `function` runs this module's code for it. The linker may pick another module's copy of an
    /// `inline` function, and that copy may still have side effects that optimisation has removed from this one.
    pub fn has_exact_definition(&self, function: FuncId) -> bool {
        self.defined.contains(function)
            && (self.options.world == World::Closed
                || self.abi.function_linkage(function) != Linkage::Inline
                || self.abi.is_internal(Symbol::Function(function)))
    }

    pub fn emit_remark(&self, span: Span, message: String) {
        self.remarks.lock().expect("no thread panics while it holds the lock").push(Remark { span, message });
    }
}
