//! Defines the member functions and helper functions of each class. Every member function prints its name, `this` and
//! its arguments, so the output is a trace of the calls.

use super::body::BodyBuilder;
use super::program::{MemberCall, ProgramGenerator, format_param};
use super::values::{
    format_call, format_digest, format_hash, format_long, format_print, format_print_address, format_upcast,
    format_value,
};
use crate::hierarchy::{
    Dispatch, DualText, HeaderKind, Member, MemberKind, Signature, Subobject, Type, VirtualMethod, dual,
};

/// A scalar or class object that is a field, or an innermost element of an array field.
struct Leaf {
    ty: Type,
    /// The address in pmir, and the lvalue in C++.
    lvalue: DualText,
    is_bit_field: bool,
}

impl Leaf {
    fn format_address(&self) -> DualText {
        let lvalue = &self.lvalue;
        dual!("{lvalue}", "&{lvalue:#}")
    }

    fn opcode_suffix(&self) -> &'static str {
        if self.is_bit_field { "_bits" } else { "" }
    }
}

impl ProgramGenerator<'_> {
    /// Defines the member functions of each class, and its `fill`, `hash` and `make` helpers.
    pub fn define_classes(&mut self) {
        for (index, class) in self.hierarchy.classes.iter().enumerate() {
            self.define_class_helpers(index);
            for member in &class.members {
                match member
                    .prototype_index()
                    .map(|prototype_index| self.hierarchy.prototypes[prototype_index].dispatch)
                {
                    Some(Dispatch::Deleted) => {}
                    Some(dispatch) => self.define_member_function(index, member, dispatch),
                    None => self.define_special_member(index, member),
                }
            }
        }
    }

    /// Flattens the named fields of `*object`, excluding inherited ones. For a union, only the first is used.
    fn collect_leaves(&self, index: usize, object: &DualText) -> Vec<Leaf> {
        let (class, owner) = (&self.hierarchy.classes[index], self.hierarchy.get_class_type(index));
        let is_named = class.fields.iter().enumerate().filter(|(_, field)| field.is_named);
        let mut leaves = Vec::new();
        for (field_index, field) in is_named.take(if class.is_union { 1 } else { usize::MAX }) {
            let (mut ty, is_bit_field) = (&field.ty, field.width.is_some());
            let lvalue = dual!("{object}, {owner}::f{field_index}", "{object:#}->f{field_index}");
            let mut lvalues = vec![if is_bit_field { lvalue } else { dual!("(field {lvalue})", "{lvalue:#}") }];
            while let Type::Array(length, element) = ty {
                let expand_array =
                    |array| (0..*length).map(move |index| dual!("(element {array}, {index})", "{array:#}[{index}]"));
                (ty, lvalues) = (element, lvalues.into_iter().flat_map(expand_array).collect());
            }
            leaves.extend(lvalues.into_iter().map(|lvalue| Leaf { ty: ty.clone(), lvalue, is_bit_field }));
        }
        leaves
    }

    fn define_class_helpers(&mut self, class: usize) {
        let (hierarchy, ty) = (self.hierarchy, self.hierarchy.get_class_type(class));
        let signature = Signature::new([ty.clone().into_pointer(), Type::LONG], Type::Void);
        let (object, seed) = (format_param(&signature, 0), format_param(&signature, 1));
        let leaves = self.collect_leaves(class, &object);
        let bases = hierarchy.classes[class].bases.iter();
        let bases: Vec<_> =
            bases.map(|base| (base.class, format_upcast(hierarchy, &object, &[class, base.class]))).collect();

        self.define_c_function(&self.format_helper_name(class, "fill"), &signature, |generator, body| {
            for (base, object) in &bases {
                let seed = format_hash(&seed, &generator.generate_long());
                body.emit_nothrow(generator.format_fill_call(*base, object, &seed));
            }
            for leaf in &leaves {
                let (seed, lvalue, suffix) =
                    (format_hash(&seed, &generator.generate_long()), &leaf.lvalue, leaf.opcode_suffix());
                body.emit_nothrow(match &leaf.ty {
                    Type::Class(class, _) => generator.format_fill_call(*class, &leaf.format_address(), &seed),
                    ty => {
                        let value = format_value(ty, &seed);
                        dual!("store{suffix} {lvalue}, {value}", "{lvalue:#} = {value:#}")
                    }
                });
            }
            body.emit_nothrow(DualText::from_shared("return"));
        });

        let signature = Signature::new([ty.clone().into_pointer()], Type::LONG);
        self.define_c_function(&self.format_helper_name(class, "hash"), &signature, |generator, body| {
            let hash_leaf = |leaf: &Leaf| match (&leaf.ty, &leaf.lvalue, leaf.opcode_suffix()) {
                (Type::Class(class, _), ..) => generator.format_hash_call(*class, &leaf.format_address()),
                (ty, lvalue, suffix) => format_digest(ty, &dual!("(load{suffix} {lvalue})", "{lvalue:#}")),
            };
            let parts = bases
                .iter()
                .map(|(base, object)| generator.format_hash_call(*base, object))
                .chain(leaves.iter().map(hash_leaf));
            let hash_value = parts.fold(format_long(class), |hash_value, part| format_hash(&hash_value, &part));
            body.emit_nothrow(dual!("return {hash_value}", "return {hash_value:#}"));
        });

        if !hierarchy.is_abstract(class) {
            let signature = Signature::new([Type::LONG], ty.clone());
            self.define_c_function(&self.format_helper_name(class, "make"), &signature, |generator, body| {
                // Both compilers apply the named return value optimisation to this local.
                body.emit_nothrow(dual!("construct {ty}(%out)", "{ty:#} out"));
                body.emit_nothrow(generator.format_fill_call(
                    class,
                    &dual!("%out", "&out"),
                    &format_param(&signature, 0),
                ));
                body.emit_nothrow(dual!("return", "return out"));
            });
        }
    }

    /// Emits calls that print `this`, and the hash of its fields if a constructor has initialised them.
    fn emit_print_this(&self, body: &mut BodyBuilder, label: &str, class: usize) {
        body.emit_nothrow(format_print_address(label, &format_this(self, class)));
        if self.hierarchy.classes[class].has_member(&MemberKind::DefaultCtor) {
            body.emit_nothrow(format_print("  holding", &self.format_hash_call(class, &format_this(self, class))));
        }
    }

    /// Usually emits a call of the function that throws when the runtime's countdown expires.
    fn maybe_emit_throw_point(&mut self, body: &mut BodyBuilder) {
        if self.rng.random_bool(70) {
            body.emit_throwing(format_call(&self.format_throw_function_name(), &[]));
        }
    }

    fn define_member_function(&mut self, class: usize, member: &Member, dispatch: Dispatch) {
        let (hierarchy, mut body) = (self.hierarchy, BodyBuilder::default());
        let (signature, label) =
            (hierarchy.get_signature(class, member), format!("K{class}::m{}", member.prototype_index().unwrap_or(0)));
        if dispatch != Dispatch::Static {
            self.emit_print_this(&mut body, &label, class);
        }
        for (index, ty) in signature.params.iter().enumerate() {
            body.emit_nothrow(self.format_print_value(
                &format!("  {label} p{index}"),
                ty,
                &format_param(&signature, index),
            ));
        }
        if signature.is_variadic {
            let last_param_index = signature.params.len() - 1;
            body.emit_nothrow(dual!(
                "%list = alloca va_list; va_start %list",
                "__builtin_va_list list; __builtin_va_start(list, p{last_param_index})"
            ));
            body.emit_nothrow(format_print(
                "  first extra",
                &dual!("(va_arg %list : i64)", "__builtin_va_arg(list, long)"),
            ));
            body.emit_nothrow(format_print(
                "  second extra",
                &dual!(
                    "(bitcast (va_arg %list : f64) : i64)",
                    "__builtin_bit_cast(long, __builtin_va_arg(list, double))"
                ),
            ));
        }
        self.maybe_emit_throw_point(&mut body);
        let (ty, seed) = (&signature.result, self.generate_long());
        let value = match (ty, ty.pointee_class()) {
            (Type::Void, _) => DualText::default(),
            (Type::Class(result, _), _) => {
                let factory_call = format_call(&self.format_helper_name(*result, "make"), &[seed]);
                body.emit_throwing(dual!("{factory_call} into %out", ""));
                dual!("", "{factory_call:#}")
            }
            (_, Some(result)) => match hierarchy.collect_subobjects(class).iter().find(|base| base.class == result) {
                _ if self.rng.random_bool(10) => dual!("null", "nullptr"),
                Some(base) => format_upcast(hierarchy, &format_this(self, class), &base.path),
                None if hierarchy.is_abstract(result) => dual!("null", "nullptr"),
                None => self.emit_new(&mut body, result),
            },
            _ => format_value(ty, &seed),
        };
        body.emit_nothrow(dual!("return {value}", "return {value:#}"));
        self.add_definition(
            body.finish(&hierarchy.format_header(class, member, HeaderKind::Definition), ""),
            member.is_inline,
        );
    }

    fn define_special_member(&mut self, class: usize, member: &Member) {
        let (hierarchy, mut body, object) = (self.hierarchy, BodyBuilder::default(), format_this(self, class));
        let (signature, is_dtor) = (hierarchy.get_signature(class, member), member.kind == MemberKind::Dtor);
        let mut initialisers = String::new();
        if is_dtor {
            body.emit_nothrow(format_call("shield", &[format_long(1)]));
        } else {
            let seed = match member.kind {
                MemberKind::SeededCtor => format_param(&signature, 0),
                MemberKind::CopyCtor => {
                    let (source, ty) = (format_param(&signature, 0), hierarchy.get_class_type(class));
                    self.format_hash_call(class, &dual!("{source}", "({ty:#}*){source:#}"))
                }
                _ => self.generate_long(),
            };
            let explicit_initialisers = self.choose_initialisers(class, member);
            for (index, initialiser) in explicit_initialisers.iter().enumerate() {
                let argument = format_hash(&seed, &format_long(index));
                body.emit_nothrow(dual!("{initialiser}({argument})", ""));
                initialisers += &format!("{} {initialiser:#}({argument:#})", if index == 0 { " :" } else { "," });
            }
            // Print the seed, because the initialisation below overwrites what the initialisers have stored.
            body.emit_nothrow(format_print("  seed", &seed));
            body.emit_nothrow(self.format_fill_call(class, &object, &seed));
        }
        self.emit_print_this(&mut body, &format!("K{class} {:?}", member.kind), class);
        for _ in 0..self.rng.random_below(3) {
            self.emit_dispatch_during_construction(&mut body, class, &object);
        }
        if is_dtor {
            body.emit_nothrow(format_call("shield", &[DualText::from_shared(-1)]));
        } else {
            self.maybe_emit_throw_point(&mut body);
        }
        body.emit_nothrow(DualText::from_shared("return"));
        self.add_definition(
            body.finish(&hierarchy.format_header(class, member, HeaderKind::Definition), &initialisers),
            member.is_inline,
        );
    }

    /// Chooses the constructor's explicit initialisers, in execution order. Each takes one `long` argument.
    fn choose_initialisers(&mut self, index: usize, member: &Member) -> Vec<DualText> {
        let (hierarchy, class) = (self.hierarchy, &self.hierarchy.classes[index]);
        let is_seeded = |class: usize| hierarchy.classes[class].has_member(&MemberKind::SeededCtor);
        let initialiser = |opcode: &str, class| {
            let ty = hierarchy.get_class_type(class);
            dual!("{opcode} {ty}", "{ty:#}")
        };
        if member.kind != MemberKind::SeededCtor && is_seeded(index) && self.rng.random_bool(30) {
            return vec![initialiser("delegate", index)];
        }
        let virtual_bases =
            hierarchy.collect_subobjects(index).into_iter().filter(|base| base.is_virtual).map(|base| base.class);
        let bases = virtual_bases.chain(class.bases.iter().filter(|base| !base.is_virtual).map(|base| base.class));
        let mut explicit_initialisers: Vec<_> =
            bases.filter(|&base| is_seeded(base)).map(|base| initialiser("init_base", base)).collect();
        for (field_index, field) in class.fields.iter().enumerate() {
            if matches!(field.ty, Type::Class(class, _) if is_seeded(class)) {
                let ty = hierarchy.get_class_type(index);
                explicit_initialisers.push(dual!("init_field {ty}::f{field_index}", "f{field_index}"));
            }
        }
        let mut chosen = Vec::new();
        for initialiser in explicit_initialisers {
            if self.rng.random_bool(70) {
                chosen.push(initialiser);
            }
        }
        chosen
    }

    /// Emits a virtual call or a type query through a base of an object under construction or destruction.
    fn emit_dispatch_during_construction(&mut self, body: &mut BodyBuilder, class: usize, object: &DualText) {
        let subobjects = self.hierarchy.collect_subobjects(class);
        let methods = self.hierarchy.collect_virtual_methods(&subobjects);
        if methods.is_empty() {
            return;
        }
        let VirtualMethod { subobject_index, prototype_index } = *self.rng.choose(&methods);
        let Subobject { class: base, path, .. } = &subobjects[subobject_index];
        let object = format_upcast(self.hierarchy, object, path);
        let is_callable = self.hierarchy.prototypes[prototype_index].dispatch == Dispatch::Virtual;
        if is_callable
            && !self.hierarchy.find_final_overriders(&subobjects, subobject_index, prototype_index)[0].is_pure
            && self.rng.random_bool(75)
        {
            let method =
                self.hierarchy.classes[*base].find_method(prototype_index).expect("the subobject declares the method");
            self.emit_member_call(body, *base, method, MemberCall::Virtual(&object));
        } else {
            self.emit_print_dynamic_type(body, &object);
        }
    }
}

/// Formats `this`, with any `const` cast away.
fn format_this(program: &ProgramGenerator, class: usize) -> DualText {
    let ty = program.hierarchy.get_class_type(class);
    dual!("%this", "(({ty:#}*)this)")
}
