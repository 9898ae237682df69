//! Class results constructed in potentially overlapping subobjects, whose tail padding contains other fields.

use super::Generator;
use super::builder::{Role, Value};
use super::shapes::Shape;
use super::types::{Scalar, Ty};

/// A class whose data size is less than its size. Its fields are named `f0` and so on.
struct ResultClass {
    name: String,
    fields: Vec<Scalar>,
}

/// A complete object that contains a result class and the fields `t0` and so on.
struct Container {
    /// The address of the subobject of the result class.
    subobject: String,
    /// The address of the subobject that declares the other fields, and its class.
    tail: String,
    tail_class: String,
}

fn format_fields(prefix: &str, fields: &[Scalar]) -> String {
    let fields: Vec<_> = fields.iter().zip(0..).map(|(scalar, index)| format!("{prefix}{index}: {scalar}")).collect();
    fields.join("; ")
}

impl Generator {
    pub(super) fn emit_overlapping_result(&mut self, planned: Shape) {
        let subobject_kind =
            self.choose_variant(planned, &[Shape::ResultInBase, Shape::ResultInVirtualBase, Shape::ResultInField]);
        let passing = self.choose_variant(planned, &[Shape::ResultInRegisters, Shape::ResultInMemory]);
        let class = self.define_result_class(passing);
        let factory = self.define_factory(&class);
        let tail_fields: Vec<_> = (0..self.rng.random_range(1..4)).map(|_| self.choose_small_scalar_type(4)).collect();
        let container = self.construct_container(&class.name, subobject_kind, &tail_fields);
        let mut cells = Vec::new();
        for (index, &scalar) in tail_fields.iter().enumerate() {
            let cell = self.bind_value(&format!("field {}, {}::t{index}", container.tail, container.tail_class));
            let value = self.generate_operand(scalar, 0);
            self.emit_line(format!("store {cell}, {value}"));
            cells.push((cell, scalar));
        }
        for (index, &scalar) in class.fields.iter().enumerate() {
            cells.push((self.bind_value(&format!("field {}, {}::f{index}", container.subobject, class.name)), scalar));
        }
        self.maybe_emit_loop(20, |generator| {
            generator.emit_factory_call_into(&factory, &class.name, &container.subobject);
            for (cell, scalar) in &cells {
                generator.mix_into_hash(&format!("(load {cell})"), *scalar);
            }
        });
    }

    /// Returns a number type that is smaller than `byte_limit`.
    fn choose_small_scalar_type(&mut self, byte_limit: usize) -> Scalar {
        let candidates: Vec<_> =
            Scalar::ALL.iter().copied().filter(|scalar| scalar.byte_count() < byte_limit).collect();
        *self.rng.choose(&candidates)
    }

    fn define_result_class(&mut self, passing: Shape) -> ResultClass {
        let is_large = passing == Shape::ResultInMemory && self.rng.random_bool(60);
        let is_nontrivial = passing == Shape::ResultInMemory && !is_large;
        let mut fields = Vec::new();
        if is_large {
            fields.extend((0..self.rng.random_range(2..7)).map(|_| *self.rng.choose(&[Scalar::U64, Scalar::F64])));
        } else if self.rng.random_bool(88) {
            fields.push(*self.rng.choose(&[Scalar::U64, Scalar::I64, Scalar::F64, Scalar::I32]));
        }
        if let Some(alignment) = fields.first().map(|scalar| scalar.byte_count()) {
            fields.push(self.choose_small_scalar_type(alignment));
            if self.rng.random_bool(40) {
                fields.push(Scalar::U8);
            }
        }
        // The tail padding of a POD class is never reused.
        let (attributes, special_member) = match (is_nontrivial, self.rng.random_bool(50)) {
            (true, true) => ("#[nonpod, nontrivial] ", ""),
            (true, false) => ("", "dtor { return }; "),
            (false, true) => ("#[nonpod] ", ""),
            (false, false) => ("", "ctor() { return }; "),
        };
        let name = self.create_name("$Result");
        self.add_item(format!("{attributes}class {name} {{ {special_member}{} }}", format_fields("f", &fields)));
        ResultClass { name, fields }
    }

    /// Defines a function from a `u64` to `class` that initialises every field.
    fn define_factory(&mut self, class: &ResultClass) -> String {
        let (name, class_name) = (self.create_name("@$make"), &class.name);
        let header = format!("{}fn {name}(%x: u64) -> %out: {class_name}", self.choose_function_attributes());
        self.define_function(&header, Role::Leaf, &[Value::new("%x", Ty::U64)], |generator| {
            if generator.rng.random_bool(20) {
                let inner = generator.define_factory(class);
                return generator.emit_line(format!("call {inner}((not %x)) into %out; return"));
            }
            let is_copied = generator.rng.random_bool(30);
            let object = if is_copied { generator.bind_value(&format!("alloca {class_name}")) } else { "%out".into() };
            let is_zeroed = generator.rng.random_bool(30);
            if is_zeroed {
                generator.emit_line(format!("zero {object}"));
            }
            generator.emit_line(format!("construct {class_name}({object})"));
            for (index, &scalar) in class.fields.iter().enumerate() {
                if !is_zeroed || generator.rng.random_bool(60) {
                    let value = generator.generate_operand(scalar, 0);
                    generator.emit_line(format!("store (field {object}, {class_name}::f{index}), {value}"));
                }
            }
            if is_copied {
                generator.emit_line(format!("copy %out, {object}"));
            }
            generator.emit_line("return");
        });
        name
    }

    /// Calls `factory` directly, through a function pointer or through a virtual method.
    fn emit_factory_call_into(&mut self, factory: &str, class: &str, return_slot: &str) {
        let argument = self.current_hash();
        let call = match self.rng.random_below(5) {
            0 => {
                let (pointer, linkage) = (self.create_name("@$factory"), self.choose_linkage());
                self.add_item(format!("{linkage}global {pointer}: *fn(u64) -> {class} = {factory}"));
                format!("call (load {pointer})({argument})")
            }
            1 => {
                let (receiver, linkage) = (self.create_name("$Factory"), self.choose_linkage());
                self.add_item(format!(
                    "{linkage}class {receiver} {{
  virtual fn make(%x: u64) -> %out: {class} {{ call {factory}(%x) into %out; return }}
}}
{linkage}global @{receiver}_instance: {receiver} = construct()"
                ));
                format!("vcall {receiver}::make(@{receiver}_instance, {argument})")
            }
            _ => format!("call {factory}({argument})"),
        };
        self.emit_line(format!("{call} into {return_slot}"));
    }

    /// Constructs an object in which `tail_fields` follow a subobject of `result_class`, possibly a nested one.
    fn construct_container(&mut self, result_class: &str, subobject_kind: Shape, tail_fields: &[Scalar]) -> Container {
        let [class, wrapper, tail_base] = ["$Container", "$Wrapper", "$Tail"].map(|stem| self.create_name(stem));
        let is_wrapped = self.rng.random_bool(25);
        let is_field_of_wrapper = is_wrapped && self.rng.random_bool(50);
        if is_field_of_wrapper {
            self.add_item(format!("#[nonpod] class {wrapper} {{ #[no_unique_address] inner: {result_class} }}"));
        } else if is_wrapped {
            self.add_item(format!("class {wrapper} : {result_class} {{}}"));
        }
        let head = if is_wrapped { &wrapper } else { result_class };
        let fields = format_fields("t", tail_fields);
        let has_tail_base = match subobject_kind {
            Shape::ResultInVirtualBase => true,
            Shape::ResultInBase => self.rng.random_bool(30),
            _ => false,
        };
        if has_tail_base {
            self.add_item(format!("class {tail_base} {{ {fields} }}"));
        }
        self.add_item(match subobject_kind {
            Shape::ResultInField => format!("class {class} {{ #[no_unique_address] head: {head}; {fields} }}"),
            Shape::ResultInVirtualBase => format!("class {class} : virtual {head}, virtual {tail_base} {{}}"),
            _ if has_tail_base => format!("class {class} : {head}, {tail_base} {{}}"),
            _ => format!("class {class} : {head} {{ {fields} }}"),
        });
        let storage = self.allocate_storage(&class);
        let object = self.bind_value(&format!("construct {class}({storage})"));
        let mut subobject = match subobject_kind {
            Shape::ResultInField => format!("(field {object}, {class}::head)"),
            _ => format!("(upcast {object} : *{head})"),
        };
        if is_field_of_wrapper {
            subobject = format!("(field {subobject}, {wrapper}::inner)");
        } else if is_wrapped {
            subobject = format!("(upcast {subobject} : *{result_class})");
        }
        let subobject = self.bind_value(&subobject);
        match has_tail_base {
            true => Container {
                subobject,
                tail: self.bind_value(&format!("upcast {object} : *{tail_base}")),
                tail_class: tail_base,
            },
            false => Container { subobject, tail: object, tail_class: class },
        }
    }
}
