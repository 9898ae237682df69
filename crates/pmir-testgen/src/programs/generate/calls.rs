//! Direct, indirect, variadic and recursive calls.
//!
//! A helper function is defined at its first call and becomes callable only when it is complete, so helpers cannot
//! recurse.

use super::Generator;
use super::builder::{Role, Value};
use super::control::MAX_EXECUTION_COUNT;
use super::types::{Scalar, Ty};

#[derive(Clone)]
pub struct Helper {
    name: String,
    parameters: Vec<Ty>,
    result: Ty,
    execution_count: usize,
}

impl Generator {
    pub(super) fn emit_call_statement(&mut self) {
        match self.rng.random_below(12) {
            0 | 1 => {
                let (function, argument) =
                    (self.generate_bound_value(&Ty::Function, 2), self.generate_operand(Scalar::U64, 0));
                self.mix_into_hash(&format!("(call {function}({argument}))"), Scalar::U64);
            }
            2 => self.emit_variadic_call(),
            3 => self.emit_recursive_call(),
            4 => self.emit_nontrivial_class_call(),
            _ => self.emit_helper_call(None),
        }
    }

    pub(super) fn name_parameters(&mut self, types: &[Ty]) -> (Vec<Value>, String) {
        let parameters: Vec<_> = types.iter().map(|ty| Value::new(self.create_name("%p"), ty.clone())).collect();
        let text = parameters.iter().map(|Value { name, ty }| format!("{name}: {ty}")).collect::<Vec<_>>().join(", ");
        (parameters, text)
    }

    /// Calls an existing or a new helper. `borrowed` is its second argument, which the helper must not capture.
    pub(super) fn emit_helper_call(&mut self, borrowed: Option<(&str, Ty)>) {
        let is_callable = |helper: &&Helper| {
            helper.execution_count * self.builder.execution_count <= MAX_EXECUTION_COUNT
                && borrowed.as_ref().is_none_or(|(_, ty)| helper.parameters.get(1) == Some(ty))
                && helper.parameters.iter().all(|ty| self.can_generate(ty))
        };
        let candidates: Vec<_> = self.helpers.iter().filter(is_callable).cloned().collect();
        let helper = if !candidates.is_empty() && self.rng.random_bool(50) {
            self.rng.choose(&candidates).clone()
        } else {
            self.define_helper(borrowed.as_ref().map(|(_, ty)| ty.clone()))
        };
        self.builder.max_execution_count =
            self.builder.max_execution_count.max(helper.execution_count * self.builder.execution_count);
        let constant = |ty: &Ty| match *ty {
            _ if self.rng.random_bool(60) => None,
            Ty::Scalar(scalar) => Some(self.generate_literal(scalar)),
            Ty::Member(member) => Some(self.generate_member_constant(member)),
            _ => None,
        };
        let constant_arguments: Vec<_> = helper.parameters.iter().map(constant).collect();
        for _ in 0..self.rng.random_range(1..3) {
            let argument = |(index, ty)| match (&borrowed, &constant_arguments[index]) {
                (Some((name, _)), _) if index == 1 => name.to_string(),
                (_, Some(constant)) if index > 0 => String::clone(constant),
                _ => self.generate_value(ty, 1),
            };
            let arguments: Vec<_> = helper.parameters.iter().enumerate().map(argument).collect();
            let result = self.bind_throwing(&format!("call {}({})", helper.name, arguments.join(", ")));
            self.bind_visible(&result, &helper.result);
            if let Ty::Scalar(scalar) = helper.result {
                self.mix_into_hash(&result, scalar);
            }
        }
    }

    fn define_helper(&mut self, second_parameter: Option<Ty>) -> Helper {
        let mut types: Vec<_> = [Ty::U64].into_iter().chain(second_parameter).collect();
        let extra_count = if self.rng.random_bool(8) { self.rng.random_range(6..14) } else { self.rng.random_below(3) };
        types.extend((0..extra_count).map(|_| self.choose_type()));
        let result = match self.choose_type() {
            ty @ (Ty::Scalar(_) | Ty::Member(_)) if self.rng.random_bool(40) => ty,
            _ => Ty::U64,
        };
        let (name, (parameters, list)) = (self.create_name("@$f"), self.name_parameters(&types));
        let header = format!("{}fn {name}({list}) -> {result}", self.choose_function_attributes());
        let execution_count = self.define_function(&header, Role::Unrestricted, &parameters, |generator| {
            generator.builder.may_return = result == Ty::U64;
            for Value { name, ty } in &parameters[1..] {
                match *ty {
                    Ty::Scalar(scalar) => generator.mix_into_hash(name, scalar),
                    Ty::Object(class) => generator.emit_object_use(name, class),
                    _ => {}
                }
            }
            generator.emit_statements(3);
            if result != Ty::U64 {
                generator.emit_hash_store();
            }
            let value = if result == Ty::U64 { generator.current_hash() } else { generator.generate_value(&result, 1) };
            generator.emit_line(format!("return {value}"));
        });
        let helper = Helper { name, parameters: types, result, execution_count };
        self.helpers.push(helper.clone());
        helper
    }

    fn define_leaf_function(&mut self) -> String {
        let name = format!("@$leaf{}", self.rng.random_below(3));
        if self.defined_names.insert(name.clone()) {
            let header = format!("{}fn {name}(%x: u64) -> u64", self.choose_function_attributes());
            self.define_function(&header, Role::Leaf, &[Value::new("%x", Ty::U64)], |generator| {
                generator.emit_arithmetic_statement();
                generator.emit_line(format!("return {}", generator.current_hash()));
            });
        }
        name
    }

    pub(super) fn generate_function_pointer(&mut self) -> String {
        if self.rng.random_bool(40) {
            self.generate_table_load(&Ty::Function, Self::define_leaf_function)
        } else {
            self.define_leaf_function()
        }
    }

    /// Passes a copy of `record` by value, after scalars that consume argument registers, and assigns the result to it.
    pub(super) fn emit_record_call(&mut self, record: &str) {
        let scalars = if self.rng.random_bool(25) { self.rng.random_range(4..10) } else { self.rng.random_below(2) };
        let types: Vec<_> =
            [Ty::U64].into_iter().chain((0..scalars).map(|_| Ty::Scalar(self.choose_scalar_type()))).collect();
        let (name, (parameters, list)) = (self.create_name("@$f"), self.name_parameters(&types));
        let header = format!(
            "{}fn {name}({list}, %in: $Record, %last: i32) -> %out: $Record",
            self.choose_function_attributes()
        );
        self.define_function(&header, Role::Leaf, &parameters, |generator| {
            generator.mix_into_hash("%last", Scalar::I32);
            generator.emit_record_access("%in");
            generator.emit_line("copy %out, %in");
            generator.emit_record_access("%out");
            generator.emit_hash_store();
            generator.emit_line("return");
        });
        let arguments: Vec<_> = types.iter().map(|ty| self.generate_value(ty, 0)).collect();
        let (argument, result) = (self.bind_value("alloca $Record"), self.bind_value("alloca $Record"));
        self.emit_line(format!("copy {argument}, {record}"));
        self.emit_line(format!("call {name}({}, {argument}, -5) into {result}", arguments.join(", ")));
        self.emit_line(format!("copy {record}, {result}"));
    }

    /// Mixes the hash into the global `@$sum`, for a function that does not return its hash.
    pub(super) fn emit_hash_store(&mut self) {
        self.emit_line(format!("store @$sum, (add (mul (load @$sum), 33), {})", self.current_hash()));
    }

    /// Passes and returns a non-trivial class, which is passed indirectly and whose copies and destructions are
    /// observable.
    fn emit_nontrivial_class_call(&mut self) {
        let function = self.define_once("@$renew", |generator| {
            format!(
                "class $Part {{ n: u64; ctor(%n: u64) {{ store (field %this, $Part::n), %n; return }} }}
class $Token {{
  part: $Part
  ctor(%n: u64) {{ init_field $Token::part(%n); return }}
  ctor(%from: &const $Token) {{ delegate $Token((add (load (field (field %from, $Token::part), $Part::n)), 1)); return }}
  dtor {{ store @$sum, (add (mul (load @$sum), 5), (load (field (field %this, $Token::part), $Part::n))); return }}
}}
{}fn @$renew(%in: $Token) -> %out: $Token {{
  construct $Token(%out, %in)
  store (field (field %in, $Token::part), $Part::n), 9
  return
}}",
                generator.choose_function_attributes()
            )
        });
        let (argument, result) = (self.bind_value("alloca $Token"), self.bind_value("alloca $Token"));
        self.emit_line(format!("construct $Token({argument}, {})", self.current_hash()));
        self.emit_line(format!("call {function}({argument}) into {result}; destroy {argument}; destroy {result}"));
    }

    fn emit_variadic_call(&mut self) {
        let scalars: Vec<_> = (0..self.rng.random_range(1..12)).map(|_| *self.rng.choose(Scalar::ALL)).collect();
        let name = self.create_name("@$f");
        self.define_function(
            &format!("fn {name}(%x: u64, ...) -> u64"),
            Role::Leaf,
            &[Value::new("%x", Ty::U64)],
            |generator| {
                let list = generator.bind_value("alloca va_list");
                generator.emit_line(format!("va_start {list}"));
                for &scalar in &scalars {
                    let promoted = match scalar.kind {
                        super::types::ScalarKind::Float => Scalar::F64,
                        _ if scalar.bits < 32 => Scalar::I32,
                        _ if scalar.bits == 32 => Scalar::U32,
                        _ => scalar,
                    };
                    generator.mix_into_hash(&format!("(va_arg {list} : {promoted})"), promoted);
                }
                generator.emit_line(format!("return {}", generator.current_hash()));
            },
        );
        let arguments: Vec<_> = scalars.iter().map(|&scalar| self.generate_operand(scalar, 0)).collect();
        self.mix_into_hash(&format!("(call {name}({}, {}))", self.current_hash(), arguments.join(", ")), Scalar::U64);
    }

    /// Calls a recursive function, each activation of which requires its own stack slot.
    fn emit_recursive_call(&mut self) {
        let name = self.create_name("@$f");
        let header = format!("{}fn {name}(%x: u64, %n: u64, %outer: *u64) -> u64", self.choose_function_attributes());
        let parameters =
            [Value::new("%x", Ty::U64), Value::new("%n", Ty::U64), Value::new("%outer", Ty::new_cell(&Ty::U64))];
        self.define_function(&header, Role::Leaf, &parameters, |generator| {
            generator.emit_conditional_exit("(eq %n, 0)", |generator| generator.emit_line("return %x"));
            generator.emit_line("%own = alloca u64; store %own, %x");
            generator.emit_access("%outer", Scalar::U64);
            generator
                .mix_into_hash(&format!("(call {name}({}, (sub %n, 1), %own))", generator.current_hash()), Scalar::U64);
            generator.emit_line(format!("return (add {}, (load %own))", generator.current_hash()));
        });
        let (depth, cell) = (self.generate_bounded_value(4), self.generate_value(&Ty::new_cell(&Ty::U64), 0));
        self.mix_into_hash(&format!("(call {name}({}, {depth}, {cell}))", self.current_hash()), Scalar::U64);
    }
}
