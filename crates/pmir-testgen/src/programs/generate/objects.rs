//! Construction and destruction of objects, virtual calls and casts.

use super::Generator;
use super::builder::Value;
use super::types::{Scalar, Ty};

impl Generator {
    /// Returns the name and static class of each visible object whose class is `class` or derives from it.
    pub(super) fn find_visible_objects(&self, class: usize) -> impl Iterator<Item = (String, usize)> {
        self.visible_values().filter_map(move |Value { name, ty }| match *ty {
            Ty::Object(static_class) if self.classes[static_class].ancestors.contains(&class) => {
                Some((name.clone(), static_class))
            }
            _ => None,
        })
    }

    /// Chooses a class for which an object is visible.
    pub(super) fn choose_visible_class(&mut self) -> Option<usize> {
        self.choose_class(|generator, class| generator.find_visible_objects(class).next().is_some())
    }

    pub(super) fn choose_class(&mut self, predicate: impl Fn(&Self, usize) -> bool) -> Option<usize> {
        let classes: Vec<_> = (0..self.classes.len()).filter(|&class| predicate(self, class)).collect();
        (!classes.is_empty()).then(|| *self.rng.choose(&classes))
    }

    pub(super) fn choose_concrete_class(&mut self) -> usize {
        let last = self.classes.len() - 1;
        match self.choose_class(|generator, class| generator.classes[class].pure.is_empty()) {
            Some(class) if self.rng.random_bool(70) => class,
            _ => last,
        }
    }

    /// Converts `object` to its base `to` one direct base at a time, because a single cast could be ambiguous.
    fn generate_upcast(&mut self, object: &str, mut from: usize, to: usize) -> String {
        let mut object = object.to_string();
        while from != to {
            let is_on_path = |generator: &Self, class: usize| {
                generator.classes[from].bases.iter().any(|base| base.class == class)
                    && generator.classes[class].ancestors.contains(&to)
            };
            from = self.choose_class(is_on_path).expect("some direct base leads to an ancestor");
            object = format!("(upcast {object} : *$C{from})");
        }
        object
    }

    /// Converts `object` to a random base, or its own class, that satisfies `predicate`. Also returns that class's
    /// index.
    fn upcast_to_matching_base(
        &mut self,
        object: &str,
        class: usize,
        predicate: impl Fn(&Self, usize) -> bool,
    ) -> Option<(String, usize)> {
        let base = self.choose_class(|generator, base| {
            generator.classes[class].ancestors.contains(&base) && predicate(generator, base)
        })?;
        Some((self.generate_upcast(object, class, base), base))
    }

    pub(super) fn upcast_to_random_base(&mut self, object: &str, class: usize) -> (String, usize) {
        self.upcast_to_matching_base(object, class, |_, _| true).expect("a class is its own ancestor")
    }

    pub(super) fn generate_object(&mut self, class: usize) -> String {
        let candidates: Vec<_> = self.find_visible_objects(class).collect();
        let choose_object = |generator: &mut Self| {
            let (name, static_class) = generator.rng.choose(&candidates);
            generator.generate_upcast(name, *static_class, class)
        };
        if candidates.len() < 2 || self.rng.random_bool(75) {
            return choose_object(self);
        }
        let length = self.rng.random_range(2..5);
        let array = self.bind_value(&format!("alloca [{length} x *$C{class}]"));
        for index in 0..length {
            let object = choose_object(self);
            self.emit_line(format!("store (element {array}, {index}), {object}"));
        }
        format!("(load (element {array}, {}))", self.generate_index(length))
    }

    /// Constructs the objects that live for the whole run, and returns the statements that destroy them.
    pub(super) fn construct_long_lived_objects(&mut self) -> Vec<String> {
        let mut cleanups = Vec::new();
        if self.classes.is_empty() {
            return cleanups;
        }
        for _ in 0..self.rng.random_range(1..4) {
            let class = self.choose_concrete_class();
            let (construction, cleanup) = match self.rng.random_below(5) {
                0 | 1 => (format!("new $C{class}()"), Some("delete")),
                2 | 3 => (format!("construct $C{class}((alloca $C{class}))"), Some("destroy")),
                _ => {
                    let (name, linkage) = (self.create_name("@$object"), self.choose_linkage());
                    self.add_item(format!("{linkage}global {name}: $C{class} = construct()"));
                    (name, None)
                }
            };
            let object = self.bind_visible(&construction, &Ty::Object(class));
            if let Some(opcode) = cleanup {
                cleanups.push(format!("{opcode} {object}"));
            }
        }
        cleanups
    }

    pub(super) fn emit_field_access(&mut self, object: &str, class: usize) {
        if let Some((base, owner)) =
            self.upcast_to_matching_base(object, class, |generator, base| !generator.classes[base].fields.is_empty())
        {
            let index = self.rng.random_below(self.classes[owner].fields.len());
            let address = self.bind_value(&format!("field {base}, $C{owner}::f{index}"));
            self.emit_access(&address, self.classes[owner].fields[index]);
        }
    }

    pub(super) fn emit_virtual_call(&mut self, object: &str, class: usize, is_allowed: impl Fn(usize) -> bool) {
        let methods = |generator: &Self, class: usize| -> Vec<_> {
            generator.classes[class].declared_methods.iter().copied().filter(|&method| is_allowed(method)).collect()
        };
        if let Some((base, owner)) =
            self.upcast_to_matching_base(object, class, |generator, base| !methods(generator, base).is_empty())
        {
            let choices = methods(self, owner);
            let method = *self.rng.choose(&choices);
            let call = if self.rng.random_bool(8) && self.classes[owner].pure.is_empty() { "call" } else { "vcall" };
            let result = self.bind_throwing(&format!("{call} $C{owner}::m{method}({base}, {})", self.current_hash()));
            self.mix_into_hash(&result, Scalar::U64);
        }
    }

    fn emit_covariant_call(&mut self, object: &str, class: usize) {
        if let Some((base, owner)) =
            self.upcast_to_matching_base(object, class, |generator, base| generator.classes[base].declares_result)
        {
            let result = self.bind_value(&format!("vcall $C{owner}::r({base}, {})", self.current_hash()));
            let offset = format!("(sub (bitcast {result} : i64), (bitcast @$result : i64))");
            self.mix_into_hash(&format!("(select (eq {result}, null), 1, {offset})"), Scalar::I64);
        }
    }

    /// Mixes a test of the dynamic type of `object`, or its offset in the complete object, into the hash.
    pub(super) fn emit_type_query(&mut self, object: &str, class: usize) {
        if !self.classes[class].is_polymorphic() {
            return;
        }
        if self.rng.random_bool(50) {
            let tested_class = self
                .choose_class(|generator, other| generator.classes[other].ancestors.contains(&class))
                .unwrap_or(class);
            self.mix_into_hash(&format!("(eq (typeid {object}), (typeinfo $C{tested_class}))"), Scalar::BOOL);
        } else {
            self.mix_into_hash(
                &format!("(sub (bitcast {object} : i64), (bitcast (dyncast {object} : *void) : i64))"),
                Scalar::I64,
            );
        }
    }

    fn emit_dynamic_cast(&mut self, object: &str, class: usize) {
        let target = self.choose_class(|generator, other| !generator.classes[class].ancestors.contains(&other));
        let Some(target) = target.filter(|_| self.classes[class].is_polymorphic()) else { return };
        let source = if self.rng.random_bool(15) {
            format!("(select {}, null, {object})", self.generate_biased_condition(4))
        } else {
            object.into()
        };
        let cast = self.bind_value(&format!("dyncast {source} : *$C{target}"));
        self.emit_if(&format!("(ne {cast}, null)"), |generator| {
            generator.mix_into_hash(&format!("(sub (bitcast {cast} : i64), (bitcast {object} : i64))"), Scalar::I64);
            generator.emit_virtual_call(&cast, target, |_| true);
        });
    }

    /// Emits an upcast to a direct base and a downcast back, on a pointer that may be null.
    fn emit_static_casts(&mut self, object: &str, class: usize) {
        let Some(&base) = self.classes[class].bases.last() else { return };
        let source = format!("select {}, null, {object}", self.generate_condition());
        let source = self.bind_value(&source);
        if let Some(&indirect_base) = self.classes[base.class].bases.last() {
            // The null check tests the source, so only the second upcast requires the first to preserve null.
            let indirect_pointer =
                self.bind_value(&format!("upcast (upcast {source} : *$C{}) : *$C{}", base.class, indirect_base.class));
            self.emit_if(&format!("(ne {source}, null)"), |generator| {
                generator.emit_field_access(&indirect_pointer, indirect_base.class)
            });
        }
        let base_pointer = self.bind_value(&format!("upcast {source} : *$C{}", base.class));
        self.mix_into_hash(&format!("(eq {base_pointer}, null)"), Scalar::BOOL);
        if !base.is_virtual {
            let base_pointer = if self.rng.random_bool(50) {
                self.generate_opaque(&Ty::Object(base.class), &base_pointer)
            } else {
                base_pointer
            };
            let derived_pointer = self.bind_value(&format!("downcast {base_pointer} : *$C{class}"));
            self.emit_if(&format!("(ne {derived_pointer}, null)"), |generator| {
                generator.emit_field_access(&derived_pointer, class)
            });
        }
    }

    /// Emits a random use of `object` that does not capture it.
    pub(super) fn emit_object_use(&mut self, object: &str, class: usize) {
        match self.rng.random_below(26) {
            0..=2 => self.emit_field_access(object, class),
            3..=6 => {
                let (base, base_class) = self.upcast_to_random_base(object, class);
                let base = self.bind_value(&base);
                self.emit_dynamic_cast(&base, base_class);
            }
            7 => self.emit_type_query(object, class),
            8 | 22 | 23 => self.emit_static_casts(object, class),
            9 if self.classes[class].is_polymorphic() && self.classes[class].pure.is_empty() => {
                self.emit_line(format!("readable {object}"));
                self.mix_into_hash(&format!("(eq (vptr {object}), (vtable $C{class}, 0))"), Scalar::BOOL);
            }
            10 | 11 if self.budget > 0 => {
                self.budget -= 1;
                let (base, base_class) = self.upcast_to_random_base(object, class);
                let base = self.bind_value(&base);
                self.emit_helper_call(Some((&base, Ty::Object(base_class))));
            }
            12..=14 if self.has_theme(super::Theme::Members) => self.emit_member_pointer_use(object, class),
            15 | 16 if self.classes[class].result.is_some() => self.emit_covariant_call(object, class),
            17..=19 if let Some(part) = self.classes[class].part => {
                let inner = self.bind_value(&format!("field {object}, $C{class}::part"));
                self.emit_object_use(&inner, part);
            }
            20 | 21 => self.emit_null_checked_use(object, |generator, object| {
                generator.emit_virtual_call(object, class, |_| true)
            }),
            _ => self.emit_virtual_call(object, class, |_| true),
        }
    }

    pub(super) fn emit_object_statement(&mut self) {
        let class = self.choose_visible_class().expect("the caller checked that an object is visible");
        let object = if self.rng.random_bool(20) {
            self.emit_cell_store(&Ty::Object(class));
            let cell = self.generate_value(&Ty::new_cell(&Ty::Object(class)), 0);
            self.bind_visible(&format!("load {cell}"), &Ty::Object(class))
        } else {
            self.generate_bound_value(&Ty::Object(class), 2)
        };
        self.emit_object_use(&object, class);
        if self.rng.random_bool(60) {
            let object =
                if self.rng.random_bool(50) { self.generate_opaque(&Ty::Object(class), &object) } else { object };
            let object = self.bind_value(&object);
            self.maybe_emit_loop(60, |generator| generator.emit_virtual_call(&object, class, |_| true));
        }
    }

    fn emit_uses_with_cleanup(&mut self, object: &str, class: usize, cleanup: &str) {
        self.with_cleanup(cleanup, |generator| {
            generator.emit_object_use(object, class);
            if generator.budget > 0 && generator.rng.random_bool(40) {
                generator.emit_statements(1);
            }
            generator.emit_virtual_call(object, class, |_| true);
        });
    }

    /// Converts `object` to a base with a virtual destructor, if it has one.
    fn upcast_for_destruction(&mut self, object: &str, class: usize) -> String {
        let base =
            self.upcast_to_matching_base(object, class, |generator, base| generator.classes[base].has_virtual_dtor);
        self.bind_value(&base.map_or(object.into(), |(base, _)| base))
    }

    pub(super) fn emit_lifetime_statement(&mut self) {
        let class = self.choose_concrete_class();
        let argument = if self.classes[class].has_second_ctor { self.current_hash() } else { String::new() };
        let extra_arguments = if argument.is_empty() { String::new() } else { format!(", {argument}") };
        match self.rng.random_below(13) {
            0 | 1 => {
                let object = self.bind_throwing(&format!("construct $C{class}((alloca $C{class}){extra_arguments})"));
                let cleanup = if self.rng.random_bool(30) {
                    format!("destroy_exact {object}")
                } else {
                    format!("destroy {}", self.upcast_for_destruction(&object, class))
                };
                self.emit_uses_with_cleanup(&object, class, &cleanup);
            }
            2 | 3 => {
                let object = self.bind_throwing(&format!("new $C{class}({argument})"));
                let cleanup = format!("delete {}", self.upcast_for_destruction(&object, class));
                self.emit_uses_with_cleanup(&object, class, &cleanup);
            }
            4 => {
                let count = self.generate_bounded_value(3);
                let count = self.bind_value(&count);
                let array = self.bind_value(&format!("new_array $C{class}, (add {count}, 1)"));
                let last = self.bind_value(&format!("index {array}, {count}"));
                self.emit_uses_with_cleanup(&last, class, &format!("delete_array {array}"));
            }
            5 => {
                let array = self.bind_value(&format!("construct [2 x $C{class}]((alloca [2 x $C{class}]))"));
                let index = self.generate_index(2);
                let element = self.bind_value(&format!("element {array}, {index}"));
                self.emit_uses_with_cleanup(&element, class, &format!("destroy {array}"));
            }
            6 => self.emit_static_object(class, &extra_arguments),
            7 | 8 => self.emit_factory_call(),
            9 if self.can_generate(&Ty::Object(class)) => {
                let source = self.generate_value(&Ty::Object(class), 1);
                let copy = self.bind_value(&format!("construct $C{class}((alloca $C{class}), {source})"));
                self.emit_uses_with_cleanup(&copy, class, &format!("destroy {copy}"));
            }
            _ => self.emit_storage_reuse(class),
        }
    }

    /// Uses an object whose dynamic type a factory function selects at run time.
    fn emit_factory_call(&mut self) {
        let (first, name) = (self.choose_concrete_class(), self.create_name("@$make"));
        let (first_object, base) = self.upcast_to_random_base(&format!("(new $C{first}())"), first);
        let predicate = |generator: &Self, class: usize| {
            generator.classes[class].pure.is_empty() && generator.classes[class].ancestors.contains(&base)
        };
        let second = self.choose_class(predicate).unwrap_or(first);
        let (other, attributes) =
            (self.generate_upcast(&format!("(new $C{second}())"), second, base), self.choose_function_attributes());
        self.add_item(format!(
            "{attributes}fn {name}(%which: bool) -> *$C{base} {{\n  branch %which, one, other\none:\n  return {first_object}\nother:\n  return {other}\n}}"
        ));
        let condition = self.generate_condition();
        let object = self.bind_value(&format!("call {name}({condition})"));
        if self.classes[base].has_virtual_dtor {
            self.emit_uses_with_cleanup(&object, base, &format!("delete {object}"))
        } else {
            self.emit_object_use(&object, base)
        }
    }

    fn emit_static_object(&mut self, class: usize, extra_arguments: &str) {
        let name = self.create_name("@$static");
        self.add_item(format!("#[internal] global {name}: $C{class} = zero"));
        self.emit_if(&format!("(guard_acquire {name})"), |generator| {
            generator.with_unwind_cleanup(&format!("guard_abort {name}"), |generator| {
                if generator.has_theme(super::Theme::Exceptions) {
                    generator.emit_conditional_throw();
                }
                generator.bind_throwing(&format!("construct $C{class}({name}{extra_arguments})"));
            });
            generator.emit_line(format!("destroy_at_exit {name}; guard_release {name}"));
        });
        self.emit_object_use(&name, class);
    }

    /// Constructs two objects successively in the same storage. The second may be constructed in another function.
    fn emit_storage_reuse(&mut self, first: usize) {
        let (second, union_name) = (self.choose_concrete_class(), self.create_name("$Room"));
        self.add_item(format!("union {union_name} {{ a: $C{first}; b: $C{second} }}"));
        let slot = self.bind_value(&format!("alloca {union_name}"));
        let old_object = self.bind_value(&format!("construct $C{first}((bitcast {slot} : *$C{first}))"));
        self.emit_uses_with_cleanup(&old_object, first, &format!("destroy {old_object}"));
        let address = format!("(bitcast {old_object} : *$C{second})");
        let new_object = if self.rng.random_bool(50) {
            self.bind_value(&format!("construct $C{second}({address})"))
        } else {
            let (name, attributes) = (self.create_name("@$rebuild"), self.choose_function_attributes());
            self.add_item(format!("{attributes}fn {name}(%p: *$C{second}) {{ construct $C{second}(%p); return }}"));
            self.emit_line(format!("call {name}({address})"));
            self.bind_value(&format!("launder {address}"))
        };
        self.emit_uses_with_cleanup(&new_object, second, &format!("destroy {new_object}"));
    }
}
