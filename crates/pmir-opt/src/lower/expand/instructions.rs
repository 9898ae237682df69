//! Expands the instructions that any function may contain. Those of constructors alone are in [`super::structors`].

use pmir_abi::{AllocationFamily, AllocationKind, AllocationParameter};
use pmir_ir::edit::{Emitter, RewriteResult, rewrite_instructions};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use super::Expander;
use super::allocation::AllocationForm;
use super::lifetime::ConstructorArguments;
use super::runtime::RuntimeFunction;

/// Whether [`Expander::expand_instructions`] may change `body`.
pub(super) fn may_change(body: &Body) -> bool {
    body.nodes.values().any(|node| node.op.needs_expansion() || node.op == Op::BeginCatch)
}

impl Expander<'_> {
    pub fn expand_instructions(&self, body: &mut Body) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        if !may_change(body) {
            return errors;
        }
        let pointer_catches = self.find_pointer_catches(body);
        rewrite_instructions(&self.abi, body, |emitter, inst| {
            if let Some(&pointer_type) = pointer_catches.get(&inst) {
                return RewriteResult::Replace(self.expand_pointer_catch(emitter, inst, pointer_type));
            }
            if !emitter.body[inst].op.needs_expansion() {
                return RewriteResult::Keep;
            }
            self.expand_instruction(emitter, &emitter.body[inst].clone()).unwrap_or_else(|error| {
                errors.push(error);
                RewriteResult::Keep
            })
        });
        errors
    }

    fn expand_instruction(&self, emitter: &mut Emitter, node: &Node) -> Result<RewriteResult, Diagnostic> {
        match node.op {
            Op::Construct(ctor) => {
                let arguments = ConstructorArguments::Values(node.arguments());
                return Ok(RewriteResult::Replace(self.construct_object(emitter, node.pointer(), ctor, arguments)));
            }
            Op::New(_) | Op::NewArray => return self.expand_new(emitter, node).map(RewriteResult::Replace),
            Op::Destroy => match self.find_virtual_destructor(emitter, node.pointer(), Variant::Complete) {
                Some(dtor) => emitter.emit_void(Op::VCall(dtor), &[node.pointer()]),
                None => self.destroy_object(emitter, node.pointer()),
            },
            Op::DestroyExact => self.destroy_object(emitter, node.pointer()),
            Op::Delete => self.expand_delete(emitter, node, AllocationForm::Single)?,
            Op::DeleteArray => self.expand_delete(emitter, node, AllocationForm::Array)?,
            Op::DestroyAtExit => self.expand_destroy_at_exit(emitter, node.pointer())?,
            Op::GuardAcquire(global) => return Ok(RewriteResult::Replace(self.expand_guard_acquire(emitter, global))),
            Op::GuardRelease(global) => self.emit_guard_call(emitter, RuntimeFunction::GuardRelease, global),
            Op::GuardAbort(global) => self.emit_guard_call(emitter, RuntimeFunction::GuardAbort, global),
            Op::EndCatch => {
                self.runtime.emit_call(emitter, RuntimeFunction::EndCatch, &[]);
            }
            Op::Rethrow => {
                self.runtime.emit_call(emitter, RuntimeFunction::Rethrow, &[]);
                emitter.emit_terminator(Op::Unreachable, &[], []);
            }
            Op::Throw(ty, ctor) => self.expand_throw(emitter, ty, ctor, node.arguments()),
            op => unreachable!("`{}` needs expansion, but is not expanded here or in a constructor", op.mnemonic()),
        }
        Ok(RewriteResult::Remove)
    }

    fn expand_new(&self, emitter: &mut Emitter, node: &Node) -> Result<Value, Diagnostic> {
        let ty = self.abi.types.pointee(node.ty).expect("`new` returns a pointer");
        if let Op::New(ctor) = node.op {
            let (_, element_count) = self.abi.types.flatten_array_type(ty);
            let element_count = emitter.add_bits(element_count, Type::U64);
            let allocator = self.create_allocator(ty, AllocationForm::Single, node.span)?;
            return allocator.emit_new(emitter, element_count, ctor, node.arguments(), node.ty);
        }
        let allocator = self.create_allocator(ty, AllocationForm::Array, node.span)?;
        let element_count = allocator.emit_checked_element_count(emitter, ty, node.element_count());
        let ctor = self.abi.element_class(ty).and_then(|class| self.abi[class].facts.default_ctor);
        allocator.emit_new(emitter, element_count, ctor, &[], node.ty)
    }

    fn expand_delete(&self, emitter: &mut Emitter, node: &Node, form: AllocationForm) -> Result<(), Diagnostic> {
        let object = node.pointer();
        let join_block = emitter.body.add_block(&[]);
        let is_null = emitter.emit_is_null(object);
        emitter.emit_exit_if(is_null, Edge::new(join_block, &[]));
        if form == AllocationForm::Single
            && let Some(dtor) = self.find_virtual_destructor(emitter, object, Variant::Deleting)
        {
            emitter.emit_void(Op::VCall(dtor), &[object]);
        } else {
            let allocator = self.create_allocator(self.get_pointee_type(emitter, object), form, node.span)?;
            allocator.emit_delete(emitter, object)?;
        }
        emitter.emit_jump(join_block, &[]);
        emitter.block = join_block;
        Ok(())
    }

    /// The `variant` of the destructor of `object`'s class, if that destructor is virtual.
    fn find_virtual_destructor(&self, emitter: &Emitter, object: Value, variant: Variant) -> Option<FuncId> {
        let dtor = self.abi[self.abi.types.pointee_class(emitter.body[object].ty)?].facts.dtor?;
        self.abi[dtor].variant(variant).filter(|_| self.abi[dtor].is_virtual())
    }

    /// Itanium exception ABI 2.4. If the constructor throws, the exception object is freed.
    fn expand_throw(&self, emitter: &mut Emitter, ty: Type, ctor: Option<FuncId>, args: &[Value]) {
        let types = &self.abi.types;
        let find_allocator =
            |kind, parameter| RuntimeFunction::find_allocator(AllocationFamily::Exception, kind, &[parameter]);
        let size = emitter.add_bits(self.abi.size_of(ty), Type::U64);
        let allocate = find_allocator(AllocationKind::Allocate, AllocationParameter::Size);
        let storage = self.runtime.emit_call(emitter, allocate, &[size]);
        let address = emitter.emit_offset(storage, 0, types.pointer_to(ty));
        emitter.with_cleanup_scope(|emitter| {
            if self.may_throw(ctor) {
                let free = find_allocator(AllocationKind::Deallocate, AllocationParameter::Pointer);
                emitter.push_cleanup(|emitter| {
                    self.runtime.emit_call(emitter, free, &[storage]);
                });
            }
            self.construct_object(emitter, address, ctor, ConstructorArguments::Values(args));
        });
        let type_info = emitter.add_constant(Constant::TypeInfo(ty), types.const_pointer_to(Type::VOID));
        let dtor = match self.find_nontrivial_destructor(ty) {
            Some(dtor) => emitter.add_function_address(self.select_complete_entry_point(dtor)),
            None => emitter.add_constant(Constant::Null, Type::VOID_PTR),
        };
        self.runtime.emit_call(emitter, RuntimeFunction::Throw, &[storage, type_info, dtor]);
        emitter.emit_terminator(Op::Unreachable, &[], []);
    }

    /// Itanium ABI 3.3.6: registers the destructor of the object, or of each element, with `__cxa_atexit`.
    fn expand_destroy_at_exit(&self, emitter: &mut Emitter, address: Value) -> Result<(), Diagnostic> {
        let Some(dtor) = self.find_nontrivial_destructor(self.get_pointee_type(emitter, address)) else {
            return Ok(());
        };
        if let Some(Constant::Global(global)) = emitter.body.constant(address)
            && self.abi[global].attributes.thread_local
        {
            let message = "a `thread_local` cannot be destroyed at the program's exit";
            return Err(Diagnostic::error(emitter.source_info.span, message).help(
                "start it as `zero`; in each thread, `construct` it and register it with `@__cxa_thread_atexit`",
            ));
        }
        self.emit_for_each_element(emitter, address, |emitter, element| {
            let callback = emitter.add_function_address(self.select_complete_entry_point(dtor));
            let dso_handle = emitter.add_global_address(self.runtime.dso_handle());
            self.runtime.emit_call(emitter, RuntimeFunction::AtExit, &[callback, element, dso_handle]);
        });
        Ok(())
    }

    /// Itanium ABI 3.3.3: the first byte of the guard is set once the object is initialised, so the fast path needs no
    /// call.
    fn expand_guard_acquire(&self, emitter: &mut Emitter, global: GlobalId) -> Value {
        let guard = emitter.add_global_address(self.runtime.get_guard(global));
        let first_byte = emitter.emit_offset(guard, 0, self.abi.types.pointer_to(Type::U8));
        let state = emitter.emit(Op::AtomicLoad, Type::U8, &[first_byte]);
        let one = emitter.add_bits(1, Type::U8);
        let low_bit = emitter.emit_binary(BinaryOp::And, state, one);
        let is_initialized = emitter.emit_compare(Comparison::Eq, low_bit, one);
        let not_acquired = emitter.add_bits(0, Type::BOOL);
        let join_block = emitter.body.add_block(&[Type::BOOL]);
        emitter.emit_exit_if(is_initialized, Edge::new(join_block, &[not_acquired]));
        emitter.emit_void(Op::Cold, &[]);
        let status = self.runtime.emit_call(emitter, RuntimeFunction::GuardAcquire, &[guard]);
        let is_acquired = emitter.emit(Op::Convert, Type::BOOL, &[status]);
        emitter.emit_jump(join_block, &[is_acquired]);
        emitter.block = join_block;
        emitter.body[join_block].params[0]
    }

    fn emit_guard_call(&self, emitter: &mut Emitter, function: RuntimeFunction, global: GlobalId) {
        let guard = emitter.add_global_address(self.runtime.get_guard(global));
        self.runtime.emit_call(emitter, function, &[guard]);
    }

    /// Finds each `begin_catch` that returns the address of a caught pointer, with the type of that pointer.
    ///
    /// A handler's type is propagated from its `catch` edge, in reverse postorder, to the first `begin_catch`.
    fn find_pointer_catches(&self, body: &Body) -> FxHashMap<Value, Type> {
        let types = &self.abi.types;
        let get_pointer_type = |case: Value| match body.constant(case) {
            Some(Constant::TypeInfo(ty)) if types.pointee(ty).is_some() => Some(ty),
            _ => None,
        };
        let catches_pointer =
            |node: &Node| node.op == Op::Catch && node.cases().iter().any(|&case| get_pointer_type(case).is_some());
        let mut pointer_catches = FxHashMap::default();
        if !body.nodes.values().any(catches_pointer) {
            return pointer_catches;
        }
        let cfg = Cfg::new(body);
        let mut type_at_block_end: FxHashMap<Block, Type> = FxHashMap::default();
        for &block in &cfg.order {
            let incoming_type = cfg.predecessors(block).iter().find_map(|predecessor| {
                let terminator = &body[body.last_inst(predecessor.block)];
                if terminator.op == Op::Catch {
                    get_pointer_type(*terminator.cases().get(predecessor.edge)?)
                } else {
                    type_at_block_end.get(&predecessor.block).copied()
                }
            });
            let Some(pointer_type) = incoming_type else { continue };
            let Some(&begin_catch) = body[block].insts.iter().find(|&&inst| body[inst].op == Op::BeginCatch) else {
                type_at_block_end.insert(block, pointer_type);
                continue;
            };
            if types.are_compatible(body[begin_catch].ty, types.pointer_to(pointer_type)) {
                pointer_catches.insert(begin_catch, pointer_type);
            }
        }
        pointer_catches
    }

    /// For a pointer, `__cxa_begin_catch` returns the converted value rather than its address, so the value is stored in
    /// a stack slot.
    fn expand_pointer_catch(&self, emitter: &mut Emitter, begin_catch: Value, pointer_type: Type) -> Value {
        let caught = emitter.emit(Op::BeginCatch, pointer_type, &[emitter.body[begin_catch].exception()]);
        let stack_slot = emitter.emit(Op::Alloca(pointer_type), self.abi.types.pointer_to(pointer_type), &[]);
        emitter.emit_void(Op::Store, &[stack_slot, caught]);
        stack_slot
    }
}
