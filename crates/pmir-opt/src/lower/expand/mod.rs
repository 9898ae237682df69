//! `expand`: lowers C++ object lifetime, allocation, `throw` and static guards to ordinary calls.
//!
//! This is the work of Clang's `CGClass` and `CGExprCXX`. Dispatch, casts and member pointers stay as they are, because
//! the optimiser needs them.
//!
//! ```text
//! %p = new C(%x)    =>    %storage = call @_Znwm(16)
//!                         %object = offset %storage, 0 : *C
//!                         call C::`ctor.complete`(%object, %x) unwind free_storage
//!                         %p = built %object
//! ```
//!
//! # Algorithm
//!
//! 1. The dynamic initialisation of globals moves into one startup function ([`startup`]).
//! 2. The runtime functions and guard variables are declared ([`runtime`]), since threads cannot add declarations.
//! 3. The instructions of every ordinary body are expanded, in parallel ([`instructions`]).
//! 4. Each user-declared constructor and destructor is replaced by its ABI entry points ([`structors`]). An implicitly
//!    defined one is only generated when it is referenced or virtual. Since that can reference further ones, this step
//!    repeats until its worklist is empty.
//!
//! The output follows the Itanium C++ ABI, and defines the meaning of the expanded operations: the interpreter runs it
//! too. The pass is idempotent, so a printed expanded module can be compiled again. Its cost is linear in its output.

mod allocation;
mod conditional_catch;
mod constants;
mod instructions;
mod lifetime;
mod runtime;
mod startup;
mod structors;
mod subobjects;

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_abi::{Abi, AbiTables};
use pmir_ir::edit::clear_unreachable_blocks;
use pmir_ir::{Body, Cfg, Constant, Decls, Diagnostic, FuncId, FunctionKind, Module, Op, Origin, Phase};
use rayon::prelude::*;

use self::runtime::Runtime;
use crate::context::{Changed, ModulePassContext};

type Bodies = SecondaryMap<FuncId, Option<Box<Body>>>;

/// The read-only state that all threads of the pass share.
struct Expander<'a> {
    abi: Abi<'a>,
    runtime: &'a Runtime,
    /// The constructors and destructors that have a body in the module.
    defined_structors: EntitySet<FuncId>,
    /// The constructors whose complete and base variants differ, because they use `is_complete` or `delegate`.
    variant_dependent_constructors: EntitySet<FuncId>,
}

pub(crate) fn run(pass_context: &mut ModulePassContext) -> Result<Changed, Vec<Diagnostic>> {
    expand_module(pass_context.module, pass_context.tables)?;
    let changed = Changed::from(pass_context.module.phase < Phase::Expanded);
    pass_context.module.phase = pass_context.module.phase.max(Phase::Expanded);
    Ok(changed)
}

fn expand_module(module: &mut Module, tables: &AbiTables) -> Result<(), Vec<Diagnostic>> {
    constants::mark_dynamically_initialized(module);
    startup::create_startup_function(module);
    let min_task_len = module.min_task_len();
    if module.decls.classes.is_empty() && !module.bodies.values().flatten().any(|body| instructions::may_change(body)) {
        return Ok(());
    }
    conditional_catch::rewrite_conditional_catches(module);
    let runtime = Runtime::declare(module, tables)?;
    let Module { decls, bodies, initializers, .. } = module;
    let structor_bodies = take_structor_bodies(decls, bodies);
    let expander = Expander::new(tables.view(decls), &runtime, &structor_bodies);

    let mut ordinary_bodies: Vec<_> = bodies.values_mut().flatten().collect();
    let mut errors: Vec<_> = (ordinary_bodies.par_iter_mut().with_min_len(min_task_len))
        .flat_map_iter(|body| expander.expand_instructions(body))
        .collect();
    let mut required: Vec<FuncId> = (ordinary_bodies.par_iter().with_min_len(min_task_len))
        .flat_map_iter(|body| expander.collect_implicit_callees(body))
        .collect();
    for initializer in initializers.values().flatten() {
        required.extend(expander.collect_implicit_callees(&initializer.body));
    }
    // It is not known yet which vtables are emitted, so every implicitly defined function with a vtable slot is required.
    for (id, function) in decls.functions.iter() {
        let is_entry_point = matches!(function.kind, FunctionKind::Variant { .. });
        if function.origin == Origin::ImplicitlyDefined && is_entry_point && function.is_virtual() {
            required.push(id);
        }
    }
    errors.extend(expander.define_entry_points(bodies, &structor_bodies, required, min_task_len));

    runtime.finish(module);
    errors.extend(tables.view(&module.decls).check_module_table_sizes(module).err());
    errors.sort_by_key(|error| error.span);
    errors.dedup();
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// Removes the bodies of constructors and destructors from `bodies`. Only their entry points are emitted.
fn take_structor_bodies(decls: &Decls, bodies: &mut Bodies) -> Vec<(FuncId, Box<Body>)> {
    let mut structor_bodies = Vec::new();
    for (id, body) in bodies.iter_mut() {
        if matches!(decls[id].kind, FunctionKind::Ctor(_) | FunctionKind::Dtor(_))
            && let Some(mut body) = body.take()
        {
            // As in the verifier, an unreachable `init_base` or `init_field` does not count as an explicit step.
            let cfg = Cfg::new(&body);
            clear_unreachable_blocks(&mut body, &cfg);
            structor_bodies.push((id, body));
        }
    }
    structor_bodies
}

impl<'a> Expander<'a> {
    fn new(abi: Abi<'a>, runtime: &'a Runtime, structor_bodies: &[(FuncId, Box<Body>)]) -> Self {
        let mut defined_structors = EntitySet::new();
        let mut variant_dependent_constructors = EntitySet::new();
        for (id, body) in structor_bodies {
            defined_structors.insert(*id);
            if body.nodes.values().any(|node| matches!(node.op, Op::IsComplete | Op::Delegate(_))) {
                variant_dependent_constructors.insert(*id);
            }
        }
        Self { abi, runtime, defined_structors, variant_dependent_constructors }
    }

    /// Defines the entry points of `structor_bodies`, the implicitly defined functions in `required`, and those that
    /// these reference in turn.
    fn define_entry_points(
        &self,
        bodies: &mut Bodies,
        structor_bodies: &[(FuncId, Box<Body>)],
        mut required: Vec<FuncId>,
        min_task_len: usize,
    ) -> Vec<Diagnostic> {
        let mut worklist: Vec<(FuncId, Option<&Body>)> = Vec::new();
        for (id, body) in structor_bodies {
            worklist.extend(self.abi[*id].variants.iter().flatten().map(|&variant| (variant, Some(&**body))));
        }
        let mut visited = EntitySet::new();
        let mut errors = Vec::new();
        loop {
            for id in required.drain(..) {
                if bodies[id].is_none() && visited.insert(id) {
                    worklist.push((id, None));
                }
            }
            if worklist.is_empty() {
                return errors;
            }
            let entry_points: Vec<_> = (worklist.par_drain(..).with_min_len(min_task_len))
                .map(|(id, user_body)| (id, self.build_entry_point(id, user_body)))
                .collect();
            for (id, entry_point) in entry_points {
                required.extend(self.collect_implicit_callees(&entry_point.body));
                errors.extend(entry_point.errors);
                bodies[id] = Some(Box::new(entry_point.body));
            }
        }
    }

    /// The implicitly defined functions that `body` calls or takes the address of.
    fn collect_implicit_callees(&self, body: &Body) -> Vec<FuncId> {
        let callees = body.nodes.values().filter_map(|node| match node.op {
            Op::Call(callee) | Op::Const(Constant::Function(callee)) => Some(callee),
            _ => None,
        });
        callees.filter(|&callee| self.abi[callee].origin == Origin::ImplicitlyDefined).collect()
    }
}
