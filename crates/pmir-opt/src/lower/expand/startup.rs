//! Moves the dynamic initialisation of globals into one startup function, like Clang's `_GLOBAL__sub_I_` function.
//!
//! That function also calls the module's own `#[startup]` functions, so that everything runs in the order of the text.

use cranelift_entity::EntitySet;
use pmir_ir::edit::{Emitter, create_unique_symbol, iter_instructions};
use pmir_ir::*;
use rustc_hash::FxHashMap;

/// A global to initialise, or a function to call, before `main`.
#[derive(Clone, Copy)]
enum Task {
    Global(GlobalId),
    Function(FuncId),
}

pub(super) fn create_startup_function(module: &mut Module) {
    let tasks = collect_tasks(module);
    let Some(&(span, _)) = tasks.iter().find(|(_, task)| matches!(task, Task::Global(_))) else { return };
    let Module { decls, initializers, bodies, .. } = module;
    let mut body = Body::new(&[], span);
    let mut emitter = Emitter::new(decls, &mut body, Body::ENTRY);
    for &(span, task) in &tasks {
        emitter.source_info = span.into();
        match task {
            Task::Global(id) => {
                let initializer = initializers[id].as_mut().expect("only a defined global is a task");
                emit_global_initialization(&mut emitter, id, initializer);
            }
            Task::Function(id) => {
                emitter.emit_call(id, &[]);
            }
        }
    }
    emitter.emit_terminator(Op::Return, &[], []);

    for (_, task) in tasks {
        match task {
            // The constructor and the destructor write to the object even if it is a `constant`.
            Task::Global(id) => decls.globals[id].constness = Constness::Mutable,
            Task::Function(id) => decls.functions[id].attributes.startup = false,
        }
    }
    let ty = decls.types.function(Signature::new([], Type::VOID));
    let mut function = Function::new(create_unique_symbol(decls, "pmir.startup"), FunctionKind::Free, ty, span);
    function.attributes.startup = true;
    function.attributes.linkage = Linkage::Internal;
    bodies[decls.functions.push(function)] = Some(Box::new(body));
}

/// The tasks in the order of the text, each with the span of its definition.
fn collect_tasks(module: &Module) -> Vec<(Span, Task)> {
    let Module { decls, initializers, bodies, .. } = module;
    let (mut tasks, mut registered) = (Vec::new(), EntitySet::new());
    for (id, body) in bodies.iter() {
        let Some(body) = body.as_ref().filter(|_| decls[id].attributes.startup) else { continue };
        tasks.push((body.span, Task::Function(id)));
        registered.extend(find_registered_globals(decls, body));
    }
    for (id, initializer) in initializers.iter().filter_map(|(id, initializer)| Some((id, initializer.as_ref()?))) {
        let is_dynamic = match initializer.init {
            Init::Construct => true,
            Init::List(_) => needs_destruction(decls, id) && !registered.contains(id),
            Init::Zero | Init::Value(_) | Init::Text(_) => false,
        };
        if is_dynamic {
            tasks.push((initializer.span, Task::Global(id)));
        }
    }
    tasks.sort_by_key(|&(span, _)| span);
    tasks
}

/// The globals whose destructor `body` registers with `__cxa_atexit`. An expanded module keeps its initialiser lists,
/// so this stops a second expansion from registering them again.
fn find_registered_globals(decls: &Decls, body: &Body) -> Vec<GlobalId> {
    let mut worklist: Vec<_> =
        iter_instructions(body).filter_map(|inst| get_registered_object(decls, body, inst)).collect();
    let mut incoming: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for edge in body.blocks.values().flat_map(|block| &block.edges) {
        for (&param, &arg) in body[edge.target].params.iter().zip(&edge.args) {
            incoming.entry(param).or_default().push(arg);
        }
    }
    let (mut globals, mut visited) = (Vec::new(), EntitySet::new());
    while let Some(value) = worklist.pop() {
        match body[value].op {
            _ if !visited.insert(value) => {}
            Op::Const(Constant::Global(global)) => globals.push(global),
            Op::Param => worklist.extend(incoming.get(&value).into_iter().flatten()),
            Op::Field(_) => {}
            op if op.effect() == Effect::Pure => worklist.extend(&body[value].args),
            _ => {}
        }
    }
    globals
}

/// The object operand of `inst`, if it calls `__cxa_atexit` with a destructor.
fn get_registered_object(decls: &Decls, body: &Body, inst: Value) -> Option<Value> {
    let get_function = |value: Value| {
        let address = if body[value].op == Op::Bitcast { body[value].operand() } else { value };
        if let Some(Constant::Function(function)) = body.constant(address) { Some(function) } else { None }
    };
    let (callee, callback, object) = match (body[inst].op, &body[inst].args[..]) {
        (Op::Call(callee), &[callback, object, _]) => (callee, callback, object),
        (Op::CallIndirect, &[callee, callback, object, _]) => (get_function(callee)?, callback, object),
        _ => return None,
    };
    let FunctionKind::Variant { of, .. } = decls[get_function(callback)?].kind else { return None };
    let is_destructor = matches!(decls[of].kind, FunctionKind::Dtor(_));
    (is_destructor && &decls[decls[callee].explicit_symbol()?] == "__cxa_atexit").then_some(object)
}

fn needs_destruction(decls: &Decls, id: GlobalId) -> bool {
    let dtor = decls.element_class(decls[id].ty).and_then(|class| decls[class].facts.dtor);
    dtor.is_some_and(|dtor| matches!(decls[dtor].origin, Origin::UserDeclared | Origin::ImplicitlyDefined))
}

/// Every module that defines an `inline` global initialises it, so its initialisation is guarded.
fn emit_global_initialization(emitter: &mut Emitter, id: GlobalId, initializer: &mut Initializer) {
    let join_block = (emitter.decls.global_linkage(id) == Linkage::Inline).then(|| emitter.body.add_block(&[]));
    if let Some(join_block) = join_block {
        let is_acquired = emitter.emit(Op::GuardAcquire(id), Type::BOOL, &[]);
        let is_initialized = emitter.emit(Op::Unary(UnaryOp::Not), Type::BOOL, &[is_acquired]);
        emitter.emit_exit_if(is_initialized, Edge::new(join_block, &[]));
    }
    if initializer.init == Init::Construct {
        emitter.inline_body(&std::mem::replace(&mut initializer.body, Body::new(&[], Span::NONE)), &[]);
        initializer.init = Init::Zero;
    }
    if needs_destruction(emitter.decls, id) {
        let address = emitter.add_global_address(id);
        emitter.emit_void(Op::DestroyAtExit, &[address]);
    }
    if let Some(join_block) = join_block {
        emitter.emit_void(Op::GuardRelease(id), &[]);
        emitter.emit_jump(join_block, &[]);
        emitter.block = join_block;
    }
}
