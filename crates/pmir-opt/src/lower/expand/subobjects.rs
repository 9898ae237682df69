//! Emits the construction steps of one constructor or destructor entry point: its bases, its vptrs and its fields.

use pmir_ir::edit::Emitter;
use pmir_ir::*;

use super::Expander;
use super::lifetime::ConstructorArguments;

/// The entry point whose body is being emitted.
#[derive(Clone, Copy)]
pub(super) struct EntryPointBuilder<'a> {
    pub expander: &'a Expander<'a>,
    pub class: ClassId,
    pub variant: Variant,
    pub this: Value,
    /// The VTT parameter, which only a base variant of a class with virtual bases has.
    pub vtt: Option<Value>,
}

/// A construction step and its constructor call, like an entry of a C++ member initialiser list.
#[derive(Clone, Copy)]
pub(super) struct MemberInitializer<'a> {
    pub step: ConstructionStep,
    pub ctor: Option<FuncId>,
    pub arguments: ConstructorArguments<'a>,
}

impl EntryPointBuilder<'_> {
    /// The construction steps of this variant. Only the complete one constructs virtual bases.
    pub fn collect_steps(&self) -> Vec<ConstructionStep> {
        let mut steps = self.expander.abi.collect_construction_steps(self.class);
        steps.retain(|step| self.variant == Variant::Complete || !matches!(step, ConstructionStep::VirtualBase(_)));
        steps
    }

    /// The default initialisation of each of `steps`.
    pub fn create_default_initializers(&self, steps: &[ConstructionStep]) -> Vec<MemberInitializer<'static>> {
        let abi = self.expander.abi;
        let create_initializer = |&step: &ConstructionStep| MemberInitializer {
            step,
            ctor: abi.step_class(step).and_then(|class| abi[class].facts.default_ctor),
            arguments: ConstructorArguments::Values(&[]),
        };
        steps.iter().map(create_initializer).collect()
    }

    /// The non-trivial destructor of the subobject that `step` constructs.
    pub fn find_destructor(&self, step: ConstructionStep) -> Option<FuncId> {
        let abi = self.expander.abi;
        self.expander.find_nontrivial_destructor(abi[abi.step_class(step)?].ty)
    }

    /// Computes the address of the subobject of `object` that `step` constructs.
    fn emit_subobject_address(&self, emitter: &mut Emitter, object: Value, step: ConstructionStep) -> Value {
        let abi = self.expander.abi;
        match step {
            ConstructionStep::Field(field) => {
                emitter.emit(Op::Field(field), abi.types.pointer_to(abi[field].ty), &[object])
            }
            ConstructionStep::Base(base) => {
                emitter.emit_offset(object, abi.get_base_offset(self.class, base), abi.class_pointer(base))
            }
            ConstructionStep::VirtualBase(base) => {
                let offset = abi.layout(self.class).virtual_base_offset(base).expect("the step names a virtual base");
                emitter.emit_offset(object, offset as i64, abi.class_pointer(base))
            }
            ConstructionStep::Vptrs => object,
        }
    }

    /// Calls the base variant of `structor` on the base subobject at `address`, with its sub-VTT if it needs one.
    fn emit_base_call(
        &self,
        emitter: &mut Emitter,
        step: ConstructionStep,
        structor: FuncId,
        address: Value,
        explicit_args: &[Value],
    ) {
        let abi = self.expander.abi;
        let mut args = vec![address];
        if let Some(base) = abi.step_class(step)
            && let Some(index) = abi.find_sub_vtt_index(self.class, base, step == ConstructionStep::VirtualBase(base))
        {
            let vtt_type = abi.types.pointer_to(Type::VOID_PTR);
            let vtt = self.vtt.unwrap_or_else(|| emitter.add_constant(Constant::Vtt(self.class), vtt_type));
            let index = emitter.add_bits(index as u64, Type::I64);
            args.push(emitter.emit(Op::Index, vtt_type, &[vtt, index]));
        }
        args.extend_from_slice(explicit_args);
        emitter.emit_call(abi[structor].variant(Variant::Base).expect("the function is not trivial"), &args);
    }

    pub fn emit_set_vptrs(&self, emitter: &mut Emitter) {
        let args: Values = std::iter::once(self.this).chain(self.vtt).collect();
        emitter.emit_void(Op::SetVptrs, &args);
    }

    fn emit_initializer(&self, emitter: &mut Emitter, initializer: MemberInitializer) {
        let MemberInitializer { step, ctor, arguments } = initializer;
        if step == ConstructionStep::Vptrs {
            return self.emit_set_vptrs(emitter);
        }
        let nontrivial_ctor = self.expander.filter_nontrivial(ctor);
        if nontrivial_ctor.is_none() && matches!(arguments, ConstructorArguments::Values([])) {
            return;
        }
        let address = self.emit_subobject_address(emitter, self.this, step);
        match (step, nontrivial_ctor, arguments) {
            (ConstructionStep::Field(_), ..) | (_, None, _) => {
                self.expander.construct_object(emitter, address, ctor, arguments);
            }
            (_, Some(ctor), ConstructorArguments::Values(args)) => {
                self.emit_base_call(emitter, step, ctor, address, args)
            }
            (_, Some(ctor), ConstructorArguments::CopyOf(source)) => {
                self.emit_base_call(emitter, step, ctor, address, &[source])
            }
        }
    }

    pub fn destroy_subobject(&self, emitter: &mut Emitter, step: ConstructionStep) {
        let Some(dtor) = self.find_destructor(step) else { return };
        let address = self.emit_subobject_address(emitter, self.this, step);
        if let ConstructionStep::Field(_) = step {
            self.expander.destroy_object(emitter, address);
        } else {
            self.emit_base_call(emitter, step, dtor, address, &[]);
        }
    }

    /// Calls `emit` for each of `initializers`. If one throws, the subobjects before it are destroyed.
    fn emit_with_cleanups(
        &self,
        emitter: &mut Emitter,
        initializers: &[MemberInitializer],
        emit: impl Fn(&mut Emitter, MemberInitializer),
    ) {
        let last_throwing_index =
            initializers.iter().rposition(|initializer| self.expander.may_throw(initializer.ctor));
        emitter.with_cleanup_scope(|emitter| {
            for (index, &initializer) in initializers.iter().enumerate() {
                emit(emitter, initializer);
                let later_one_throws = last_throwing_index.is_some_and(|last_index| index < last_index);
                if later_one_throws && self.find_destructor(initializer.step).is_some() {
                    emitter.push_cleanup(|emitter| self.destroy_subobject(emitter, initializer.step));
                }
            }
        });
    }

    /// Constructs all the subobjects of `initializers` or, if one throws, none.
    pub fn emit_initializers(&self, emitter: &mut Emitter, initializers: &[MemberInitializer]) {
        self.emit_with_cleanups(emitter, initializers, |emitter, initializer| {
            self.emit_initializer(emitter, initializer)
        });
    }

    /// Destroys the subobjects of `steps` in reverse order. If a destructor throws, the others are still destroyed.
    pub fn destroy_subobjects(&self, emitter: &mut Emitter, steps: &[ConstructionStep]) {
        let may_throw = steps.iter().any(|&step| self.expander.may_throw(self.find_destructor(step)));
        let mut unwind_edges = Vec::new();
        for &step in steps {
            unwind_edges.push(emitter.unwind.clone());
            if may_throw {
                emitter.push_cleanup(|emitter| self.destroy_subobject(emitter, step));
            }
        }
        for (&step, unwind_edge) in steps.iter().zip(unwind_edges).rev() {
            emitter.unwind = unwind_edge;
            self.destroy_subobject(emitter, step);
        }
    }

    /// Emits the body of an implicitly defined copy constructor, which copies scalar fields too.
    pub fn emit_memberwise_copy(&self, emitter: &mut Emitter, source: Value) {
        let abi = self.expander.abi;
        let mut steps = self.collect_steps();
        steps.retain(|step| !matches!(step, ConstructionStep::Field(_)));
        for &field in &abi[self.class].fields {
            if abi[field].name.is_some() {
                steps.push(ConstructionStep::Field(field));
            }
        }
        let create_initializer = |step| MemberInitializer {
            step,
            ctor: abi.step_class(step).and_then(|class| abi[class].facts.copy_ctor),
            arguments: ConstructorArguments::CopyOf(source),
        };
        let initializers: Vec<_> = steps.into_iter().map(create_initializer).collect();
        self.emit_with_cleanups(emitter, &initializers, |emitter, initializer| {
            let source_subobject = match initializer.step {
                ConstructionStep::Field(field) if abi[field].bit_width.is_some() => {
                    let bits = emitter.emit(Op::LoadBits(field), abi.types.value_form(abi[field].ty), &[source]);
                    return emitter.emit_void(Op::StoreBits(field), &[self.this, bits]);
                }
                // The source may itself be a base subobject, so the offset of its virtual base is dynamic.
                ConstructionStep::VirtualBase(base) => self.emit_virtual_base_cast(emitter, source, base),
                step => self.emit_subobject_address(emitter, source, step),
            };
            let arguments = ConstructorArguments::CopyOf(source_subobject);
            self.emit_initializer(emitter, MemberInitializer { arguments, ..initializer });
        });
    }

    /// Upcasts through one direct base at a time, since `virtual_base` may also be a non-virtual base of the class.
    fn emit_virtual_base_cast(&self, emitter: &mut Emitter, mut object: Value, virtual_base: ClassId) -> Value {
        let abi = self.expander.abi;
        let mut class = self.class;
        while class != virtual_base {
            let bases = &abi[class].bases;
            let direct = bases.iter().find(|base| base.is_virtual && base.class == virtual_base);
            let inherits_it = |base: &&Base| abi[base.class].facts.virtual_bases.contains(&virtual_base);
            let next = direct.or_else(|| bases.iter().find(inherits_it));
            class = next.expect("a virtual base is inherited through some direct base").class;
            object = emitter.emit(Op::Upcast, abi.class_pointer(class), &[object]);
        }
        object
    }
}
