//! Generates the entry points of a constructor or destructor (C1, C2, D0, D1 and D2) around its user-written body.
//!
//! A constructor's body may interleave its own code with `init_base` and `init_field`. The construction steps are
//! therefore split into groups: the first runs at entry, and each other one starts with an explicit step and runs where
//! that step is. A stack slot records the last completed group, so that one landing pad can destroy exactly the
//! subobjects that were constructed.

use cranelift_entity::EntitySet;
use pmir_ir::edit::{Emitter, RewriteResult, compact_body, iter_instructions, may_throw};
use pmir_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Expander;
use super::allocation::AllocationForm;
use super::lifetime::ConstructorArguments;
use super::subobjects::{EntryPointBuilder, MemberInitializer};

/// A generated entry point.
pub(super) struct EntryPoint {
    pub body: Body,
    pub errors: Vec<Diagnostic>,
}

impl Expander<'_> {
    /// Generates the entry point `id`. `user_body` is `None` for an implicitly defined constructor or destructor.
    pub fn build_entry_point(&self, id: FuncId, user_body: Option<&Body>) -> EntryPoint {
        let decls = &*self.abi;
        let FunctionKind::Variant { class, of: structor, variant } = decls[id].kind else {
            unreachable!("only entry points are generated")
        };
        let has_virtual_bases = !decls[class].facts.virtual_bases.is_empty();
        let mut body = Body::new(&decls.entry_types(id), user_body.map_or(decls[id].span, |body| body.span));
        let mut params = body.params().to_vec();
        let vtt = if variant == Variant::Base && has_virtual_bases { Some(params.remove(1)) } else { None };
        let builder = EntryPointBuilder { expander: self, class, variant, this: params[0], vtt };
        if let Some(user_body) = user_body {
            for (&param, &user_param) in params.iter().zip(user_body.params()) {
                body.names[param] = user_body.names[user_param];
            }
        }
        let mut errors = Vec::new();
        let mut emitter = Emitter::new(decls, &mut body, Body::ENTRY);
        match (variant, decls[structor].kind, user_body) {
            // No complete object of an abstract class exists, and its virtual bases may lack a default constructor.
            (Variant::Complete, FunctionKind::Ctor(_), _)
                if has_virtual_bases && decls[class].facts.pure_final_overrider.is_some() =>
            {
                emitter.emit_terminator(Op::Trap, &[], []);
                return EntryPoint { body, errors };
            }
            (Variant::Deleting, ..) => {
                let allocator = self.create_allocator(decls[class].ty, AllocationForm::Single, decls[structor].span);
                if let Err(error) = allocator.and_then(|allocator| allocator.emit_delete(&mut emitter, builder.this)) {
                    errors.push(error);
                }
            }
            // C1 forwards to C2, except that variadic arguments cannot be forwarded.
            (Variant::Complete, ..) if self.has_identical_variants(structor) && !decls.signature(structor).variadic => {
                let base_variant = decls[structor].variant(Variant::Base).expect("every structor has a base variant");
                emitter.emit_call(base_variant, &params);
            }
            (_, FunctionKind::Dtor(_), _) => builder.emit_destructor(&mut emitter, structor, user_body),
            (_, _, Some(user_body)) => builder.emit_constructor(&mut emitter, user_body, &params),
            (_, _, None) if params.len() > 1 => builder.emit_memberwise_copy(&mut emitter, params[1]),
            (_, _, None) => {
                builder.emit_initializers(&mut emitter, &builder.create_default_initializers(&builder.collect_steps()))
            }
        }
        emitter.emit_terminator(Op::Return, &[], []);
        errors.extend(self.expand_instructions(&mut body));
        compact_body(&mut body);
        EntryPoint { body, errors }
    }
}

/// Whether an exception could propagate out of `body`.
fn may_unwind_to_caller(decls: &Decls, body: &Body) -> bool {
    iter_instructions(body).any(|inst| body[inst].op == Op::Resume || may_throw(decls, body[inst].op))
}

impl EntryPointBuilder<'_> {
    fn emit_destructor(&self, emitter: &mut Emitter, dtor: FuncId, user_body: Option<&Body>) {
        let decls = emitter.decls;
        let steps = self.collect_steps();
        let user_body = user_body.filter(|body| iter_instructions(body).any(|inst| body[inst].op != Op::Return));
        // Only the destructor's body and the fields' destructors can observe this class's vptrs.
        let destroys_field = |&step: &ConstructionStep| {
            matches!(step, ConstructionStep::Field(_)) && self.find_destructor(step).is_some()
        };
        if steps.contains(&ConstructionStep::Vptrs) && (user_body.is_some() || steps.iter().any(destroys_field)) {
            self.emit_set_vptrs(emitter);
        }
        if let Some(user_body) = user_body {
            emitter.with_cleanup_scope(|emitter| {
                if !decls[dtor].attributes.noexcept && may_unwind_to_caller(decls, user_body) {
                    emitter.push_cleanup(|emitter| {
                        for &step in steps.iter().rev() {
                            self.destroy_subobject(emitter, step);
                        }
                    });
                }
                emitter.inline_body(user_body, &[self.this]);
            });
        }
        self.destroy_subobjects(emitter, &steps);
    }

    /// Splits the construction steps into groups, each of which but the first starts with an explicit step.
    fn group_steps(&self, user_body: &Body) -> Vec<Vec<ConstructionStep>> {
        let explicit_steps: FxHashSet<_> = iter_instructions(user_body)
            .filter_map(|inst| self.expander.abi.find_explicit_step(self.class, user_body[inst].op))
            .collect();
        let mut groups = vec![Vec::new()];
        for step in self.collect_steps() {
            if explicit_steps.contains(&step) {
                groups.push(Vec::new());
            }
            groups.last_mut().expect("there is a first group").push(step);
        }
        groups
    }

    fn emit_constructor(&self, emitter: &mut Emitter, user_body: &Body, params: &[Value]) {
        let decls = emitter.decls;
        let is_delegating = iter_instructions(user_body).any(|inst| matches!(user_body[inst].op, Op::Delegate(_)));
        // A delegating constructor has two states: before and after the target constructor has returned.
        let groups = if is_delegating { vec![Vec::new(); 2] } else { self.group_steps(user_body) };
        let body_with_early_vptrs = self.insert_early_vptr_stores(user_body);
        let user_body = body_with_early_vptrs.as_ref().unwrap_or(user_body);
        self.emit_initializers(emitter, &self.create_default_initializers(&groups[0]));

        // Once the target constructor has returned, an exception runs the class's own destructor.
        let class_dtor = self.expander.find_nontrivial_destructor(decls[self.class].ty).filter(|_| is_delegating);
        let needs_cleanup =
            class_dtor.is_some() || groups.iter().flatten().any(|&step| self.find_destructor(step).is_some());
        let mut progress_slot = None;
        emitter.with_cleanup_scope(|emitter| {
            if needs_cleanup && may_unwind_to_caller(decls, user_body) {
                progress_slot = self.push_group_cleanup(emitter, &groups, class_dtor);
            }
            emitter.inline_body(user_body, params);
        });

        let group_indices: FxHashMap<_, _> =
            groups.iter().enumerate().skip(1).filter_map(|(index, group)| Some((*group.first()?, index))).collect();
        emitter.rewrite_emitted(|emitter, inst| {
            let node = emitter.body[inst].clone();
            let completed_group_index = match node.op {
                Op::IsComplete => {
                    let is_complete = self.variant == Variant::Complete;
                    return RewriteResult::Replace(emitter.add_bits(is_complete.into(), Type::BOOL));
                }
                Op::SetVptrs if body_with_early_vptrs.is_some() && node.args[..] == [self.this] => {
                    self.emit_set_vptrs(emitter);
                    return RewriteResult::Remove;
                }
                Op::Delegate(ctor) => {
                    self.emit_same_variant_call(emitter, ctor, node.arguments());
                    1
                }
                Op::InitBase(ctor) | Op::InitField(_, ctor) => {
                    let step =
                        decls.find_explicit_step(self.class, node.op).expect("the operation is an explicit step");
                    // The base variant has no step for a virtual base.
                    let Some(&group_index) = group_indices.get(&step) else { return RewriteResult::Remove };
                    let mut initializers = self.create_default_initializers(&groups[group_index]);
                    let arguments = ConstructorArguments::Values(node.arguments());
                    initializers[0] = MemberInitializer { step, ctor: Some(ctor), arguments };
                    self.emit_initializers(emitter, &initializers);
                    group_index
                }
                _ => return RewriteResult::Keep,
            };
            if let Some(progress_slot) = progress_slot {
                let group_index = emitter.add_bits(completed_group_index as u64, Type::U32);
                emitter.emit_void(Op::Store, &[progress_slot, group_index]);
            }
            RewriteResult::Remove
        });
    }

    /// A base's arguments may be read from a virtual base that is already constructed, and the cast to it loads an offset
    /// through the vptr. Returns a copy of `user_body` that sets the vptrs before each such cast, as Clang does, or
    /// `None` if there is no such cast.
    fn insert_early_vptr_stores(&self, user_body: &Body) -> Option<Body> {
        let abi = self.expander.abi;
        let (&this, other_params) = user_body.params().split_first().expect("a constructor has `this`");
        let reads_vptr_of_this = |inst: Value| {
            let node = &user_body[inst];
            matches!(node.op, Op::Upcast | Op::DynCast)
                && abi.types.pointee_class(user_body[node.pointer()].ty) == Some(self.class)
                && !other_params.contains(&node.pointer())
                && abi.compute_static_offset(user_body, inst).is_none()
        };
        if !iter_instructions(user_body).any(reads_vptr_of_this) {
            return None;
        }
        let constructs_base = |inst: Value| matches!(user_body[inst].op, Op::InitBase(_) | Op::Delegate(_));
        let cfg = Cfg::new(user_body);
        let mut precedes_base_construction = EntitySet::new();
        let mut worklist = cfg.order.clone();
        worklist.retain(|&block| user_body[block].insts.iter().copied().any(constructs_base));
        while let Some(block) = worklist.pop() {
            for predecessor in cfg.predecessors(block) {
                if precedes_base_construction.insert(predecessor.block) {
                    worklist.push(predecessor.block);
                }
            }
        }
        let mut result = None;
        for &block in &cfg.order {
            let mut is_early = precedes_base_construction.contains(block);
            for (index, &inst) in user_body[block].insts.iter().enumerate().rev() {
                is_early |= constructs_base(inst);
                if is_early && reads_vptr_of_this(inst) {
                    let body: &mut Body = result.get_or_insert_with(|| user_body.clone());
                    let set_vptrs = body.add_node(Op::SetVptrs, Type::VOID, &[this], user_body[inst].source_info());
                    body[block].insts.insert(index, set_vptrs);
                }
            }
        }
        result
    }

    /// Calls this entry point's variant of `structor`, which is another constructor or the destructor of the class.
    fn emit_same_variant_call(&self, emitter: &mut Emitter, structor: FuncId, explicit_args: &[Value]) {
        if self.expander.filter_nontrivial(Some(structor)).is_none() {
            let arguments = ConstructorArguments::Values(explicit_args);
            self.expander.construct_object(emitter, self.this, Some(structor), arguments);
            return;
        }
        let args: Values = std::iter::once(self.this).chain(self.vtt).chain(explicit_args.iter().copied()).collect();
        // An object of an abstract class is always a base subobject, and Clang defines no complete constructor for it.
        let facts = &emitter.decls[self.class].facts;
        let is_always_base = facts.pure_final_overrider.is_some() && facts.virtual_bases.is_empty();
        let variant = if is_always_base { Variant::Base } else { self.variant };
        emitter.emit_call(emitter.decls[structor].variant(variant).expect("the function is not trivial"), &args);
    }

    /// Pushes a cleanup that destroys the completed `groups`. If there are several, returns the stack slot in which the
    /// caller must store the index of the last completed one.
    fn push_group_cleanup(
        &self,
        emitter: &mut Emitter,
        groups: &[Vec<ConstructionStep>],
        class_dtor: Option<FuncId>,
    ) -> Option<Value> {
        let mut progress_slot = None;
        if groups.len() > 1 {
            let stack_slot = emitter.emit(Op::Alloca(Type::U32), emitter.decls.types.pointer_to(Type::U32), &[]);
            let zero = emitter.add_bits(0, Type::U32);
            emitter.emit_void(Op::Store, &[stack_slot, zero]);
            progress_slot = Some(stack_slot);
        }
        emitter.push_cleanup(|emitter| {
            // Each block destroys one group, and falls through to the block of the group before it.
            let blocks: Vec<_> = groups.iter().map(|_| emitter.body.add_block(&[])).collect();
            if let Some(progress_slot) = progress_slot {
                let mut args = vec![emitter.emit(Op::Load, Type::U32, &[progress_slot])];
                args.extend((1..groups.len()).map(|index| emitter.add_bits(index as u64, Type::U32)));
                let edges = blocks[1..].iter().chain(&blocks[..1]).map(|&block| Edge::new(block, &[]));
                emitter.emit_terminator(Op::Switch, &args, edges);
            } else {
                emitter.emit_jump(blocks[0], &[]);
            }
            for (index, group) in groups.iter().enumerate().rev() {
                emitter.block = blocks[index];
                for &step in group.iter().rev() {
                    self.destroy_subobject(emitter, step);
                }
                if index > 0 {
                    if let Some(dtor) = class_dtor {
                        self.emit_same_variant_call(emitter, dtor, &[]);
                    }
                    emitter.emit_jump(blocks[index - 1], &[]);
                }
            }
        });
        progress_slot
    }
}
