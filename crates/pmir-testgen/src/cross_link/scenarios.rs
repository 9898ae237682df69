//! Scenarios, which exercise a program's classes: construction, virtual dispatch, casts, member pointers, copies and
//! exceptions.
//!
//! A scenario first runs normally. It may then run again under handlers, with a countdown in runtime.cpp that makes one
//! of its throw points throw.

use super::body::{BodyBuilder, Handler};
use super::program::{MemberCall, ProgramGenerator, format_param};
use super::values::{
    format_call, format_digest, format_long, format_print, format_print_address, format_upcast, format_value,
};
use crate::hierarchy::{Dispatch, DualText, MemberKind, Signature, Subobject, Type, dual};

impl ProgramGenerator<'_> {
    /// Returns the name of the function that throws when the runtime's countdown expires.
    pub fn format_throw_function_name(&self) -> String {
        format!("f{}_throw", self.hierarchy.seed)
    }

    /// Defines the scenarios and their callers, and returns the name of the program's entry point.
    pub fn define_scenarios(&mut self) -> String {
        let hierarchy = self.hierarchy;
        let concrete: Vec<_> = (0..hierarchy.classes.len()).filter(|&class| !hierarchy.is_abstract(class)).collect();
        // Take the greater of two indices, because later classes have more bases.
        let mut choose_class =
            || (!concrete.is_empty()).then(|| *self.rng.choose(&concrete).max(self.rng.choose(&concrete)));
        let (thrown, tested_classes) =
            (choose_class(), [choose_class(), choose_class(), choose_class(), choose_class()]);
        self.define_throw_function(thrown);
        self.define_helper(&Signature::new([], Type::Void), |generator, body| {
            for class in tested_classes.into_iter().flatten() {
                let scenario = generator.define_scenario(class);
                body.emit_throwing(format_call(&scenario, &[]));
                if generator.rng.random_bool(50) {
                    let catch_function = generator.define_catch_function(&scenario, thrown, true);
                    for kind in 1..=3 {
                        let countdown = format_long(generator.rng.random_range(1..4 * kind + 1));
                        body.emit_nothrow(format_call("light", &[countdown, format_long(kind)]));
                        body.emit_throwing(format_call(&catch_function, &[]));
                    }
                    body.emit_nothrow(format_call("light", &[format_long(0), format_long(0)]));
                }
            }
            body.emit_nothrow(DualText::from_shared("return"));
        })
    }

    fn define_throw_function(&mut self, thrown: Option<usize>) {
        self.define_c_function(
            &self.format_throw_function_name(),
            &Signature::new([], Type::Void),
            |generator, body| {
                let kind = body.bind_result(format_call("step", &[]));
                let format_kind_test =
                    |expected_kind| dual!("(eq {kind}, {expected_kind})", "{kind:#} == {expected_kind}");
                if let Some(ty) = thrown.map(|class| generator.hierarchy.get_class_type(class)) {
                    body.emit_conditional_exit(format_kind_test(1), dual!("throw {ty}()", "throw {ty:#}()"));
                    body.emit_conditional_exit(
                        format_kind_test(2),
                        dual!("throw *{ty}((new {ty}()))", "throw new {ty:#}"),
                    );
                }
                body.emit_conditional_exit(format_kind_test(3), dual!("throw i64(77)", "throw 77L"));
                body.emit_nothrow(DualText::from_shared("return"));
            },
        );
    }

    /// Defines a function that calls `scenario` in a `try` block with a live local, possibly through more such
    /// functions.
    fn define_catch_function(&mut self, scenario: &str, thrown: Option<usize>, is_outermost: bool) -> String {
        let callee = if self.rng.random_bool(60) {
            self.define_catch_function(scenario, thrown, false)
        } else {
            scenario.into()
        };
        self.define_helper(&Signature::new([], Type::Void), |generator, body| {
            let hierarchy = generator.hierarchy;
            let related = thrown.map(|class| hierarchy.collect_subobjects(class)).unwrap_or_default();
            let mut types = Vec::new();
            for _ in 0..generator.rng.random_range(1..4) {
                let unrelated_class = generator.rng.random_below(hierarchy.classes.len());
                let class = if related.is_empty() || generator.rng.random_bool(20) {
                    unrelated_class
                } else {
                    generator.rng.choose(&related).class
                };
                let ty = generator
                    .rng
                    .choose(&[
                        hierarchy.get_class_type(class),
                        hierarchy.get_class_type(class).into_pointer(),
                        Type::LONG,
                    ])
                    .clone();
                if !types.contains(&Some(ty.clone())) {
                    types.push(Some(ty));
                }
            }
            if is_outermost || generator.rng.random_bool(20) {
                types.push(None);
            }
            let rethrows: Vec<_> = types.iter().map(|_| !is_outermost && generator.rng.random_bool(50)).collect();
            let local = Some(generator.rng.random_below(hierarchy.classes.len()))
                .filter(|&class| !hierarchy.is_abstract(class));
            let is_filled = thrown.is_some_and(|class| hierarchy.classes[class].has_member(&MemberKind::DefaultCtor));
            let generator = &*generator;
            let create_reporter = |ty: Option<Type>| {
                move |body: &mut BodyBuilder, caught: DualText| match &ty {
                    None => body.emit_nothrow(format_print("caught anything", &format_long(0))),
                    Some(ty @ Type::Class(..)) if !is_filled => {
                        body.emit_nothrow(format_print(&format!("caught {ty}"), &format_long(0)))
                    }
                    Some(ty) => body.emit_nothrow(generator.format_print_value(&format!("caught {ty}"), ty, &caught)),
                }
            };
            let reporters: Vec<_> = types.iter().cloned().map(create_reporter).collect();
            let handlers = types.into_iter().zip(&reporters).zip(rethrows);
            let handlers: Vec<_> =
                handlers.map(|((ty, emit_body), rethrows)| Handler { ty, emit_body, rethrows }).collect();
            let emit_try_block = |body: &mut BodyBuilder| {
                if let Some(class) = local {
                    body.emit_local_object(&hierarchy.get_class_type(class), &[]);
                }
                body.emit_throwing(format_call(&callee, &[]));
            };
            body.emit_try(emit_try_block, &handlers);
            body.emit_nothrow(DualText::from_shared("return"));
        })
    }

    /// Chooses constructor arguments: none, or a `long` if the class has a constructor that takes one.
    fn choose_ctor_args(&mut self, class: usize) -> Vec<DualText> {
        let is_seeded = self.hierarchy.classes[class].has_member(&MemberKind::SeededCtor) && self.rng.random_bool(50);
        if is_seeded { vec![self.generate_long()] } else { Vec::new() }
    }

    /// Emits a `new` expression for `class`, and returns the pointer.
    pub fn emit_new(&mut self, body: &mut BodyBuilder, class: usize) -> DualText {
        let (ty, args) =
            (self.hierarchy.get_class_type(class), DualText::join_with_commas(self.choose_ctor_args(class)));
        let parenthesised = dual!("", "({args:#})").include_if(!args.cpp.is_empty());
        body.bind_result(dual!("new {ty}({args})", "new {ty:#}{parenthesised:#}"))
    }

    /// Defines a function that constructs an object of `class`, uses it and destroys it, and returns the function's
    /// name.
    fn define_scenario(&mut self, class: usize) -> String {
        self.define_helper(&Signature::new([], Type::Void), |generator, body| {
            let (hierarchy, ty) = (generator.hierarchy, generator.hierarchy.get_class_type(class));
            body.emit_scope(|body| match generator.rng.random_below(6) {
                0 | 1 => {
                    let object = body.emit_local_object(&ty, &generator.choose_ctor_args(class));
                    generator.emit_object_uses(body, class, &object);
                }
                2 => {
                    let length = format_long(generator.rng.random_range(2..4));
                    let array = body.bind_result(dual!("new_array {ty}, {length}", "new {ty:#}[{length:#}]"));
                    generator.emit_object_uses(body, class, &dual!("(index {array}, 1)", "({array:#} + 1)"));
                    generator.emit_inline_or_outlined(body, class, &array, |_, body, array| {
                        body.emit_throwing(dual!("delete_array {array}", "delete[] {array:#}"));
                    });
                }
                _ => {
                    let object = generator.emit_new(body, class);
                    generator.emit_object_uses(body, class, &object);
                    let mut owners = hierarchy.collect_subobjects(class);
                    owners.retain(|owner| owner.class == class || hierarchy.has_virtual_dtor(owner.class));
                    let owner = generator.rng.choose(&owners);
                    generator.emit_inline_or_outlined(
                        body,
                        owner.class,
                        &format_upcast(hierarchy, &object, &owner.path),
                        |_, body, object| {
                            body.emit_throwing(dual!("delete {object}", "delete {object:#}"));
                        },
                    );
                }
            });
            body.emit_nothrow(DualText::from_shared("return"));
        })
    }

    /// Emits statements that use `object`, either inline or in a new function, which may be on the other side of the
    /// link.
    fn emit_inline_or_outlined(
        &mut self,
        body: &mut BodyBuilder,
        class: usize,
        object: &DualText,
        emit_body: impl FnOnce(&mut Self, &mut BodyBuilder, &DualText),
    ) {
        if self.rng.random_bool(40) {
            return emit_body(self, body, object);
        }
        let signature = Signature::new([self.hierarchy.get_class_type(class).into_pointer()], Type::Void);
        let helper = self.define_helper(&signature, |generator, body| {
            emit_body(generator, body, &format_param(&signature, 0));
            body.emit_nothrow(DualText::from_shared("return"));
        });
        body.emit_throwing(format_call(&helper, std::slice::from_ref(object)));
    }

    fn emit_object_uses(&mut self, body: &mut BodyBuilder, class: usize, object: &DualText) {
        let (hierarchy, seed) = (self.hierarchy, self.generate_long());
        body.emit_nothrow(self.format_fill_call(class, object, &seed));
        let subobjects = hierarchy.collect_subobjects(class);
        for _ in 0..self.rng.random_range(2..6) {
            let base = self.rng.choose(&subobjects);
            self.emit_inline_or_outlined(
                body,
                base.class,
                &format_upcast(hierarchy, object, &base.path),
                |generator, body, object| {
                    body.emit_nothrow(format_print_address(&format!("K{} in K{class}", base.class), object));
                    generator.emit_member_calls(body, base.class, object);
                    generator.emit_casts(body, base, object);
                    generator.emit_member_pointer_use(body, base, object);
                    generator.maybe_emit_copy(body, base.class, object);
                },
            );
        }
        body.emit_nothrow(format_print("afterwards", &self.format_hash_call(class, object)));
    }

    fn emit_member_calls(&mut self, body: &mut BodyBuilder, class: usize, object: &DualText) {
        for member in &self.hierarchy.classes[class].members {
            match member.prototype_index().map(|prototype_index| self.hierarchy.prototypes[prototype_index].dispatch) {
                Some(Dispatch::Static) => self.emit_member_call(body, class, member, MemberCall::Static),
                Some(Dispatch::Direct) => self.emit_member_call(body, class, member, MemberCall::Qualified(object)),
                Some(Dispatch::Virtual) => {
                    let call = if self.rng.random_bool(90) {
                        MemberCall::Virtual(object)
                    } else {
                        MemberCall::Qualified(object)
                    };
                    self.emit_member_call(body, class, member, call);
                }
                Some(Dispatch::Deleted) | None => {}
            }
        }
    }

    /// Emits calls that print the dynamic type of `*object` and the address of the complete object.
    pub fn emit_print_dynamic_type(&self, body: &mut BodyBuilder, object: &DualText) {
        body.emit_nothrow(format_call(
            "note_type",
            &[DualText::from_shared("\"type\""), dual!("(typeid {object})", "&typeid(*{object:#})")],
        ));
        body.emit_nothrow(format_print_address(
            "top",
            &dual!("(dyncast {object} : *void)", "dynamic_cast<void*>({object:#})"),
        ));
    }

    fn emit_casts(&mut self, body: &mut BodyBuilder, base: &Subobject, object: &DualText) {
        let hierarchy = self.hierarchy;
        if let [.., derived, _] = base.path[..]
            && !base.is_virtual
        {
            let ty = hierarchy.get_class_type(derived);
            body.emit_nothrow(format_print_address(
                "downcast",
                &dual!("(downcast {object} : *{ty})", "(({ty:#}*){object:#})"),
            ));
        }
        if !hierarchy.is_polymorphic(base.class) {
            return;
        }
        if self.rng.random_bool(30) {
            self.emit_print_dynamic_type(body, object);
        }
        let related = hierarchy.collect_subobjects(base.path[0]);
        let targets = [
            self.rng.random_below(hierarchy.classes.len()),
            self.rng.choose(&related).class,
            self.rng.choose(&related).class,
        ];
        for target in targets.into_iter().filter(|&target| hierarchy.count_subobjects(target, base.class) == 0) {
            let ty = hierarchy.get_class_type(target);
            let cast = dual!("(dyncast {object} : *{ty})", "dynamic_cast<{ty:#}*>({object:#})");
            body.emit_nothrow(format_print_address(&format!("dyncast to K{target}"), &cast));
        }
    }

    /// Takes a pointer to a member of a base or derived class of `base`, converts it to the class of `base`, and uses
    /// it.
    fn emit_member_pointer_use(&mut self, body: &mut BodyBuilder, base: &Subobject, object: &DualText) {
        let hierarchy = self.hierarchy;
        let is_non_virtual = |step: &[usize]| !hierarchy.get_direct_base(step).is_virtual;
        // The inheritance path from the member's class to the class of `base`.
        let mut conversion_path = self.rng.choose(&hierarchy.collect_subobjects(base.class)).path.clone();
        let is_base_to_derived = self.rng.random_bool(70);
        if !is_base_to_derived {
            conversion_path = base.path[self.rng.random_below(base.path.len())..].to_vec();
        }
        if !conversion_path.windows(2).all(is_non_virtual) {
            return;
        }
        if is_base_to_derived {
            conversion_path.reverse();
        }
        let members = self.collect_addressable_members(conversion_path[0], is_base_to_derived);
        if members.is_empty() {
            return;
        }
        let (name, member) = self.rng.choose(&members);
        let ty = |class: usize| Type::Member(hierarchy.classes[class].qualified_name(), member.clone().into());
        let convert = |pointer: DualText| {
            conversion_path.windows(2).fold(pointer, |pointer, step| {
                let (from, to, result) =
                    (hierarchy.get_class_type(step[0]), hierarchy.get_class_type(step[1]), ty(step[1]));
                let offset = if is_base_to_derived {
                    format!("(base_offset {to}, {from})")
                } else {
                    format!("(neg (base_offset {from}, {to}))")
                };
                dual!("(ptrmem_plus {pointer}, {offset} : {result})", "(({result:#}){pointer:#})")
            })
        };
        let (owner, original) = (hierarchy.get_class_type(conversion_path[0]), ty(conversion_path[0]));
        let constant = dual!("(ptrmem_cst {owner}::{name})", "&{owner:#}::{name}");
        let mut pointer = convert(constant.clone());
        if self.rng.random_bool(70) {
            // Preceding arguments sometimes exhaust the registers, so that the member pointer is passed on the stack.
            let padding_count = self.rng.random_below(8);
            let signature =
                Signature::new([vec![Type::LONG; padding_count], vec![original.clone()]].concat(), ty(base.class));
            let converter = self.define_helper(&signature, |_, body| {
                let converted = convert(format_param(&signature, padding_count));
                body.emit_nothrow(dual!("return {converted}", "return {converted:#}"));
            });
            let mut emit_converter_call = |pointer| {
                body.bind_result(format_call(
                    &converter,
                    &[vec![format_long(1); padding_count], vec![pointer]].concat(),
                ))
            };
            let (converted, null) = (emit_converter_call(constant), emit_converter_call(dual!("null", "nullptr")));
            let format_equality =
                |a: &DualText, b: &DualText| format_digest(&Type::LONG, &dual!("(eq {a}, {b})", "({a:#} == {b:#})"));
            body.emit_nothrow(format_print("same member", &format_equality(&converted, &pointer)));
            body.emit_nothrow(format_print("null stays null", &format_equality(&null, &dual!("null", "nullptr"))));
            body.emit_nothrow(format_print("member is null", &format_equality(&converted, &null)));
            pointer = converted;
        }
        let lvalue = dual!("(ptrmem_ref {object}, {pointer})", "({object:#}->*{pointer:#})");
        if let Type::Function(signature) = member {
            self.emit_call(body, &dual!("call {lvalue}", "{lvalue:#}"), None, signature);
        } else {
            body.emit_nothrow(format_print("member", &format_digest(member, &dual!("(load {lvalue})", "{lvalue:#}"))));
            let value = format_value(member, &self.generate_long());
            body.emit_nothrow(dual!("store {lvalue}, {value}", "{lvalue:#} = {value:#}"));
        }
    }

    /// Returns the names and types of the class's methods and scalar fields. A one-byte field may immediately precede a
    /// base, where its offset of -1 is the null member pointer, so the caller can exclude such fields.
    fn collect_addressable_members(&self, index: usize, may_be_one_byte: bool) -> Vec<(String, Type)> {
        let (hierarchy, class) = (self.hierarchy, &self.hierarchy.classes[index]);
        let mut members = Vec::new();
        for (field_index, field) in class.fields.iter().enumerate() {
            let Type::Scalar(scalar) = field.ty else { continue };
            if field.width.is_none() && !class.is_union && (may_be_one_byte || scalar.bits > 8) {
                members.push((format!("f{field_index}"), field.ty.clone()));
            }
        }
        for member in &class.members {
            let Some(prototype_index) = member.prototype_index() else { continue };
            let prototype = &hierarchy.prototypes[prototype_index];
            if matches!(prototype.dispatch, Dispatch::Direct | Dispatch::Virtual) {
                members
                    .push((prototype.name.pmir.clone(), Type::Function(hierarchy.get_signature(index, member).into())));
            }
        }
        members
    }

    /// Sometimes copies a base subobject and assigns the copy back, which must not overwrite the base's tail padding.
    fn maybe_emit_copy(&mut self, body: &mut BodyBuilder, class: usize, object: &DualText) {
        let (hierarchy, ty) = (self.hierarchy, self.hierarchy.get_class_type(class));
        if hierarchy.is_abstract(class) || !self.rng.random_bool(30) {
            return;
        }
        body.emit_scope(|body| {
            let copy = body.emit_local_object(&ty, &[dual!("{object}", "*{object:#}")]);
            body.emit_nothrow(format_print("copy", &self.format_hash_call(class, &copy)));
            if !hierarchy.contains_vptr(class) {
                let seed = self.generate_long();
                body.emit_nothrow(self.format_fill_call(class, &copy, &seed));
                body.emit_nothrow(dual!("copy {object}, {copy}", "*{object:#} = *{copy:#}"));
            }
        });
    }
}
