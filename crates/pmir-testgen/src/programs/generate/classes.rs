//! Generates a small class hierarchy with multiple and virtual inheritance, and its methods.

use std::collections::BTreeSet;

use super::builder::{HASH_INDEX, Role, Value};
use super::types::{MemberType, Scalar, Ty};
use super::{Generator, Theme};

/// The number of virtual methods, named `m0` and so on. Each may call those before it, and only the last may throw.
pub const METHOD_COUNT: usize = 3;

/// The result classes of covariant methods. Each `$RN` derives from the previous one, at a non-zero offset.
const COVARIANT_RESULTS: &str = "class $R0 { n: u64 }
class $Front { pad: u64 }
class $R1 : $Front, $R0 {}
class $R2 : virtual $R1 {}
global @$result: $R2 = construct()";

#[derive(Clone, Copy)]
pub struct Base {
    pub class: usize,
    pub is_virtual: bool,
}

#[derive(Clone, Default)]
pub struct Class {
    pub bases: Vec<Base>,
    /// The indices of this class and of its direct and indirect bases.
    pub ancestors: BTreeSet<usize>,
    virtual_bases: BTreeSet<usize>,
    /// The types of the scalar fields, which are named `f0` and so on.
    pub fields: Vec<Scalar>,
    /// The type of the optional field `next`, a pointer to a member of this class.
    pub next: Option<MemberType>,
    /// The virtual methods that the class itself declares.
    pub declared_methods: BTreeSet<usize>,
    /// The virtual methods that the class declares or inherits.
    pub methods: BTreeSet<usize>,
    /// The virtual methods whose final overrider may be pure.
    pub pure: BTreeSet<usize>,
    /// Whether the class declares the non-virtual method `n`.
    pub has_non_virtual_method: bool,
    /// Whether the class has a second constructor, which takes a `u64` and may throw.
    pub has_second_ctor: bool,
    pub has_virtual_dtor: bool,
    /// The class of the optional field `part`.
    pub part: Option<usize>,
    /// The index in [`COVARIANT_RESULTS`] of the class that the declared or inherited method `r` returns.
    pub result: Option<usize>,
    pub declares_result: bool,
}

impl Class {
    pub fn is_polymorphic(&self) -> bool {
        self.has_virtual_dtor || self.result.is_some() || !self.methods.is_empty()
    }
}

/// The source of a member function's initial hash, `%x`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HashSource {
    Parameter,
    /// The function has no parameters, so it loads `@$sum`.
    Global,
}

impl Generator {
    pub(super) fn define_classes(&mut self) {
        let class_count = if self.budget > 15 { self.rng.random_range(4..8) } else { self.rng.random_range(2..5) };
        let virtual_percent = *self.rng.choose(&[0, 0, 30, 70]);
        for index in 0..class_count {
            let class = self.plan_class(index, index + 1 == class_count, virtual_percent);
            self.classes.push(class);
        }
        let internal_percent = *self.rng.choose(&[0, 0, 50, 100]);
        for index in 0..class_count {
            self.define_class(index, internal_percent);
        }
    }

    fn plan_class(&mut self, index: usize, is_last: bool, virtual_percent: usize) -> Class {
        let mut class = Class { ancestors: [index].into(), ..Class::default() };
        let mut candidates: Vec<_> = (0..index).collect();
        self.rng.shuffle(&mut candidates);
        candidates.truncate(*self.rng.choose(if is_last { &[1, 2, 2, 2, 3] } else { &[0, 1, 1, 1, 2] }));
        let mut multiply_inherited = BTreeSet::<usize>::new();
        for base in candidates {
            let (is_virtual, inherited) = (self.rng.random_bool(virtual_percent), &self.classes[base]);
            class.bases.push(Base { class: base, is_virtual });
            multiply_inherited.extend(class.methods.intersection(&inherited.methods));
            class.ancestors.extend(&inherited.ancestors);
            class.virtual_bases.extend(&inherited.virtual_bases);
            if is_virtual {
                class.virtual_bases.insert(base);
            }
            class.methods.extend(&inherited.methods);
            class.pure.extend(&inherited.pure);
            class.has_virtual_dtor |= inherited.has_virtual_dtor;
        }
        let is_non_polymorphic = class.methods.is_empty() && self.rng.random_bool(12);
        let introduced = self.rng.random_below(METHOD_COUNT);
        for method in 0..METHOD_COUNT {
            let is_required = multiply_inherited.contains(&method) && !class.virtual_bases.is_empty()
                || is_last && class.pure.contains(&method);
            let percent = if class.methods.contains(&method) {
                70
            } else if class.bases.is_empty() && method == introduced {
                100
            } else {
                12
            };
            if is_required || !is_non_polymorphic && self.rng.random_bool(percent) {
                class.declared_methods.insert(method);
                class.pure.remove(&method);
                if class.methods.insert(method) && !is_last && self.rng.random_bool(15) {
                    class.pure.insert(method);
                }
            }
        }
        let scalars = [Scalar::I32, Scalar::I32, Scalar::U64, Scalar::U64, Scalar::U8, Scalar::F64];
        class.fields = (0..*self.rng.choose(&[0, 1, 1, 1, 2])).map(|_| *self.rng.choose(&scalars)).collect();
        if self.has_theme(Theme::Objects) {
            let inherited: Vec<_> = class.bases.iter().filter_map(|base| self.classes[base.class].result).collect();
            class.result = inherited.iter().copied().max();
            class.declares_result =
                inherited.len() > 1 || !is_non_polymorphic && self.rng.random_bool(10 + 60 * inherited.len());
            if class.declares_result {
                class.result = Some(class.result.map_or(0, |min_level| self.rng.random_range(min_level..3)));
            }
            class.part = self
                .choose_class(|generator, other| generator.classes[other].pure.is_empty())
                .filter(|_| self.rng.random_bool(15));
        }
        class.has_non_virtual_method = self.rng.random_bool(if self.has_theme(Theme::Members) { 50 } else { 10 });
        class.has_second_ctor = self.has_theme(Theme::Objects) && self.rng.random_bool(25);
        class.has_virtual_dtor |= self.has_theme(Theme::Objects) && !is_non_polymorphic && self.rng.random_bool(20);
        class
    }

    fn define_class(&mut self, index: usize, internal_percent: usize) {
        if self.has_theme(Theme::Members) && self.rng.random_bool(25) {
            self.classes[index].next = Some(self.choose_member_type(index));
        }
        let class = self.classes[index].clone();
        let is_leaf = !self.classes[index + 1..].iter().any(|other| other.ancestors.contains(&index));
        let mut members: Vec<_> =
            class.fields.iter().zip(0..).map(|(scalar, field_index)| format!("f{field_index}: {scalar}")).collect();
        members.extend(class.next.map(|ty| format!("next: {ty}")));
        members.extend(class.part.map(|part| format!("part: $C{part}")));
        if let Some(level) = class.result.filter(|_| class.declares_result) {
            self.define_once("$R0", |_| COVARIANT_RESULTS.into());
            let result = format!("(select (eq (and %x, 3), {}), null, (upcast @$result : *$R{level}))", index % 4);
            members.push(format!("virtual fn r(%x: u64) -> *$R{level} {{ return {result} }}"));
        }
        for &method in &class.declared_methods {
            let attribute =
                if is_leaf && self.rng.random_bool(20) { "#[final] " } else { self.choose_inline_attribute() };
            let pure = if class.pure.contains(&method) { " = 0" } else { "" };
            members.push(format!("{attribute}virtual fn m{method}(u64) -> u64{pure}"));
            if pure.is_empty() {
                self.define_method(index, &format!("m{method}"), method);
            }
        }
        if class.has_non_virtual_method {
            members.push(format!("{}fn n(u64) -> u64", self.choose_inline_attribute()));
            self.define_method(index, "n", METHOD_COUNT);
        }
        if !class.fields.is_empty() || class.next.is_some() || class.has_second_ctor {
            members.push(format!("{}ctor()", self.choose_inline_attribute()));
            self.define_ctor(index, HashSource::Global);
        }
        if class.has_second_ctor {
            members.push("ctor(u64)".into());
            self.define_ctor(index, HashSource::Parameter);
        }
        let inherits_virtual_dtor = class.bases.iter().any(|base| self.classes[base.class].has_virtual_dtor);
        if class.has_virtual_dtor && !inherits_virtual_dtor
            || self.has_theme(Theme::Objects) && self.rng.random_bool(25)
        {
            members.push(if class.has_virtual_dtor { "virtual dtor" } else { "dtor" }.into());
            self.define_member_function(&format!("dtor $C{index}"), HashSource::Global, |generator| {
                generator.emit_dispatch_during_construction(index);
                generator.emit_hash_store();
                generator.emit_line("return");
            });
        }
        self.rng.shuffle(&mut members);
        let mut base_specifiers = Vec::new();
        for base in &class.bases {
            let access = if self.rng.random_bool(12) { "private " } else { "" };
            let virtual_keyword = if base.is_virtual { "virtual " } else { "" };
            base_specifiers.push(format!("{access}{virtual_keyword}$C{}", base.class));
        }
        let bases = base_specifiers.join(", ");
        let internal = if self.rng.random_bool(internal_percent) { "#[internal] " } else { "" };
        let final_attribute =
            if is_leaf && class.pure.is_empty() && self.rng.random_bool(35) { "#[final] " } else { "" };
        let colon = if bases.is_empty() { "" } else { " : " };
        self.add_item(format!("{internal}{final_attribute}class $C{index}{colon}{bases} {{ {} }}", members.join("; ")));
    }

    fn choose_inline_attribute(&mut self) -> &'static str {
        if self.rng.random_bool(20) { "#[noinline] " } else { "" }
    }

    fn define_member_function(&mut self, header: &str, hash_source: HashSource, body: impl FnOnce(&mut Self)) {
        self.define_function(header, Role::Leaf, &[Value::new("%x", Ty::U64)], |generator| {
            if hash_source == HashSource::Global {
                let salt = generator.rng.random_below(1000);
                generator.emit_line(format!("%x = add (load @$sum), {salt}"));
            }
            body(generator);
        });
    }

    /// Defines a method that may call the virtual methods whose indices are below `rank`, which prevents recursion.
    fn define_method(&mut self, class: usize, name: &str, rank: usize) {
        self.define_member_function(
            &format!("fn $C{class}::{name}(%x: u64) -> u64"),
            HashSource::Parameter,
            |generator| {
                let salt = generator.rng.random_below(1000);
                generator.builder.variables[HASH_INDEX].name = generator.bind_value(&format!("add %x, {salt}"));
                if generator.rng.random_bool(70) {
                    generator.emit_field_access("%this", class);
                }
                if generator.rng.random_bool(20) {
                    generator.emit_virtual_call("%this", class, |method| method < rank.min(METHOD_COUNT - 1));
                }
                if rank >= METHOD_COUNT - 1 && generator.has_theme(Theme::Exceptions) && generator.rng.random_bool(60) {
                    generator.emit_conditional_throw();
                }
                generator.emit_line(format!("return {}", generator.current_hash()));
            },
        );
    }

    fn define_ctor(&mut self, index: usize, hash_source: HashSource) {
        let has_parameter = hash_source == HashSource::Parameter;
        let class = self.classes[index].clone();
        let header = format!("ctor $C{index}({})", if has_parameter { "%x: u64" } else { "" });
        self.define_member_function(&header, hash_source, |generator| {
            if has_parameter && generator.rng.random_bool(30) {
                generator.emit_line(format!("delegate $C{index}()"));
            } else {
                let explicit =
                    class.bases.iter().find(|base| has_parameter && generator.classes[base.class].has_second_ctor);
                if let Some(base) = explicit {
                    generator.emit_line(format!("init_base $C{}((add %x, 1))", base.class));
                }
                if !class.virtual_bases.is_empty() && generator.rng.random_bool(40) {
                    generator.mix_into_hash("(is_complete)", Scalar::BOOL);
                }
                for (field_index, &scalar) in class.fields.iter().enumerate() {
                    let value = generator.generate_operand(scalar, 0);
                    generator.emit_line(format!("store (field %this, $C{index}::f{field_index}), {value}"));
                }
                if let Some(ty) = class.next {
                    let value = generator.generate_member_constant(ty);
                    generator.emit_line(format!("store (field %this, $C{index}::next), {value}"));
                }
            }
            if generator.has_theme(Theme::Objects) && generator.rng.random_bool(40) {
                generator.emit_dispatch_during_construction(index);
                generator.emit_hash_store();
            }
            if has_parameter && generator.has_theme(Theme::Exceptions) {
                generator.emit_conditional_throw();
            }
            generator.emit_line("return");
        });
    }

    /// Emits a virtual call during construction or destruction, either directly or in a separate function.
    fn emit_dispatch_during_construction(&mut self, class: usize) {
        if !self.classes[class].pure.is_empty() {
            return;
        }
        let never_throws = |method| method < METHOD_COUNT - 1;
        if self.rng.random_bool(50) || !self.classes[class].is_polymorphic() {
            return self.emit_virtual_call("%this", class, never_throws);
        }
        let (base, base_class) = self.upcast_to_random_base("%this", class);
        let name = self.create_name("@$peek");
        let header =
            format!("{}fn {name}(%x: u64, %object: *$C{base_class}) -> u64", self.choose_function_attributes());
        self.define_member_function(&header, HashSource::Parameter, |generator| {
            generator.emit_virtual_call("%object", base_class, never_throws);
            if generator.rng.random_bool(30) {
                generator.emit_type_query("%object", base_class);
            }
            generator.emit_line(format!("return {}", generator.current_hash()));
        });
        self.mix_into_hash(&format!("(call {name}({}, {base}))", self.current_hash()), Scalar::U64);
    }
}
