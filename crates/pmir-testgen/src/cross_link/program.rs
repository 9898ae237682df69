//! Generates the functions of a random program, assigns each to one side of the link, and emits the calls between them.

use pmir_test_support::Rng;

use super::body::BodyBuilder;
use super::values::{
    self, format_call, format_digest, format_long, format_operand, format_print, format_print_address,
};
use crate::hierarchy::{DualText, HeaderKind, Hierarchy, Member, Purpose, Scalar, Signature, Type, dual};

/// The state of the generator for one program.
pub struct ProgramGenerator<'a> {
    pub hierarchy: &'a Hierarchy,
    pub rng: Rng,
    declarations: DualText,
    /// The definitions of each of the two object files.
    sides: [DualText; 2],
    /// The probability, in percent, that a definition is assigned to the first side.
    first_side_percent: usize,
    helper_count: usize,
}

/// Generates the two source files that contain the programs for `seeds`. The first also defines `main`.
pub fn generate_sources(seeds: impl Iterator<Item = u64>) -> [DualText; 2] {
    let mut prelude = Hierarchy::generate_prelude();
    let (string_type, pointer_type) =
        (Type::Const(Type::Scalar(Scalar::CHAR).into()).into_pointer(), Type::Const(Type::Void.into()).into_pointer());
    for (name, params, result) in [
        ("note", vec![string_type.clone(), Type::LONG], Type::Void),
        ("note_address", vec![string_type.clone(), pointer_type.clone()], Type::Void),
        ("note_type", vec![string_type, pointer_type], Type::Void),
        ("light", vec![Type::LONG; 2], Type::Void),
        ("shield", vec![Type::LONG], Type::Void),
        ("step", vec![], Type::LONG),
        ("run", vec![Type::LONG, Type::Function(Signature::new([], Type::Void).into()).into_pointer()], Type::Void),
    ] {
        let header = format_c_header(name, &Signature::new(params, result), HeaderKind::Declaration);
        prelude.push_line(dual!("{header}", "{header:#};"));
    }
    let (mut sides, mut main) = ([prelude.clone(), prelude], BodyBuilder::default());
    for seed in seeds {
        let hierarchy = &Hierarchy::generate(seed, Purpose::Program);
        let mut rng = Rng::new(!seed);
        let first_side_percent = *rng.choose(&[10, 30, 50, 50, 70]);
        let declarations = hierarchy.generate_declarations();
        let mut program = ProgramGenerator {
            hierarchy,
            rng,
            declarations,
            sides: Default::default(),
            first_side_percent,
            helper_count: 0,
        };
        program.define_classes();
        let entry = program.define_scenarios();
        main.emit_nothrow(format_call("run", &[format_long(seed as usize), dual!("@{entry}", "{entry}")]));
        for (side, definitions) in sides.iter_mut().zip(&program.sides) {
            side.push(&program.declarations);
            side.push(definitions);
        }
    }
    main.emit_nothrow(DualText::from_shared("return 0"));
    sides[0].push_line(main.finish(&dual!("fn @main() -> i32", "int main()"), ""));
    sides
}

fn format_c_header(name: &str, signature: &Signature, kind: HeaderKind) -> DualText {
    let suffix = signature.format_suffix(kind);
    dual!("fn @{name}{suffix}", "extern \"C\" auto {name}{suffix:#}")
}

/// Formats a use of the parameter at `index`. A class or reference parameter is used by address, as in pmir.
pub fn format_param(signature: &Signature, index: usize) -> DualText {
    match signature.params[index] {
        Type::Class(..) | Type::Reference(_) => dual!("%p{index}", "(&p{index})"),
        _ => dual!("%p{index}", "p{index}"),
    }
}

/// How a member function is called, and the object that it is called on.
pub enum MemberCall<'a> {
    Static,
    Virtual(&'a DualText),
    /// A call by qualified name, which suppresses virtual dispatch.
    Qualified(&'a DualText),
}

impl ProgramGenerator<'_> {
    /// Adds `definition` to a random side, and returns that side's index. An inline definition is added to both.
    pub fn add_definition(&mut self, definition: DualText, is_inline: bool) -> usize {
        let side = usize::from(!self.rng.random_bool(self.first_side_percent));
        if is_inline {
            self.sides[1 - side].push_line(definition.clone());
        }
        self.sides[side].push_line(definition);
        side
    }

    /// Defines a function with C linkage. `emit_body` must emit the final `return`.
    pub fn define_c_function(
        &mut self,
        name: &str,
        signature: &Signature,
        emit_body: impl FnOnce(&mut Self, &mut BodyBuilder),
    ) {
        let mut body = BodyBuilder::default();
        emit_body(self, &mut body);
        let side =
            self.add_definition(body.finish(&format_c_header(name, signature, HeaderKind::Definition), ""), false);
        // C++ needs a declaration before each use, and pmir only where there is no definition.
        let header = format_c_header(name, signature, HeaderKind::Declaration);
        self.declarations.push_line(dual!("", "{header:#};"));
        self.sides[1 - side].push_line(dual!("{header}", ""));
    }

    /// Like [`Self::define_c_function`], but generates a unique name and returns it.
    pub fn define_helper(
        &mut self,
        signature: &Signature,
        emit_body: impl FnOnce(&mut Self, &mut BodyBuilder),
    ) -> String {
        self.helper_count += 1;
        let name = format!("f{}_{}", self.hierarchy.seed, self.helper_count);
        self.define_c_function(&name, signature, emit_body);
        name
    }

    /// Returns the name of a free function that is generated for each class. `role` is `fill`, `hash` or `make`.
    pub fn format_helper_name(&self, class: usize, role: &str) -> String {
        format!("{}{role}", self.hierarchy.classes[class].name)
    }

    /// Generates a random non-negative `long` constant.
    pub fn generate_long(&mut self) -> DualText {
        format_long(self.rng.next_u64() as usize >> 1)
    }

    /// Formats a call that initialises every field of `*object` from `seed`.
    pub fn format_fill_call(&self, class: usize, object: &DualText, seed: &DualText) -> DualText {
        format_call(&self.format_helper_name(class, "fill"), &[object.clone(), seed.clone()])
    }

    /// Formats a call that hashes every field of `*object` to a `long`.
    pub fn format_hash_call(&self, class: usize, object: &DualText) -> DualText {
        format_operand(&format_call(&self.format_helper_name(class, "hash"), std::slice::from_ref(object)))
    }

    /// Formats a call that prints a parameter or result of type `ty`.
    pub fn format_print_value(&self, label: &str, ty: &Type, value: &DualText) -> DualText {
        match ty {
            Type::Class(class, _) => format_print(label, &self.format_hash_call(*class, value)),
            _ if ty.pointee_class().is_some() => format_print_address(label, value),
            _ => format_print(label, &format_digest(ty, value)),
        }
    }

    /// Emits a call of `member` of `class`, and prints its result.
    pub fn emit_member_call(&mut self, body: &mut BodyBuilder, class: usize, member: &Member, call: MemberCall) {
        let ty = self.hierarchy.get_class_type(class);
        let name = &self.hierarchy.prototypes
            [member.prototype_index().expect("`member` is not a constructor or destructor")]
        .name;
        let (callee, object) = match call {
            MemberCall::Static => (dual!("call {ty}::{name}", "{ty:#}::{name:#}"), None),
            MemberCall::Virtual(object) => (dual!("vcall {ty}::{name}", "{object:#}->{name:#}"), Some(object)),
            MemberCall::Qualified(object) => (dual!("call {ty}::{name}", "{object:#}->{ty:#}::{name:#}"), Some(object)),
        };
        self.emit_call(body, &callee, object, &self.hierarchy.get_signature(class, member));
    }

    /// Emits a call of `callee` with random arguments, and prints its result. In pmir, `receiver` is the first
    /// argument.
    pub fn emit_call(
        &mut self,
        body: &mut BodyBuilder,
        callee: &DualText,
        receiver: Option<&DualText>,
        signature: &Signature,
    ) {
        body.emit_scope(|body| {
            let mut args = Vec::new();
            let mut temporary_count = 0;
            for ty in &signature.params {
                let seed = self.generate_long();
                let Type::Class(class, _) = ty else {
                    args.push(values::format_value(ty, &seed));
                    continue;
                };
                let (stack_slot, factory_call) =
                    (body.emit_alloca(ty), format_call(&self.format_helper_name(*class, "make"), &[seed]));
                body.emit_throwing(dual!("{factory_call} into {stack_slot}", ""));
                body.push_cleanup(&stack_slot);
                temporary_count += 1;
                args.push(dual!("{stack_slot}", "{factory_call:#}"));
            }
            if signature.is_variadic {
                args.extend([self.generate_long(), DualText::from_shared("2.5")]);
            }
            let (pmir_args, args) =
                (DualText::join_with_commas(receiver.into_iter().chain(&args)), DualText::join_with_commas(&args));
            let call = dual!("{callee}({pmir_args})", "{callee:#}({args:#})");
            let result = match &signature.result {
                Type::Void => return body.emit_throwing(call),
                ty @ Type::Class(..) => {
                    let stack_slot = body.emit_alloca(ty);
                    body.emit_throwing(dual!("{call} into {stack_slot}", "auto {stack_slot:#} = {call:#}"));
                    body.pop_cleanups(temporary_count);
                    body.push_cleanup(&stack_slot);
                    dual!("{stack_slot}", "(&{stack_slot:#})")
                }
                _ => {
                    let result = body.bind_result(call);
                    body.pop_cleanups(temporary_count);
                    result
                }
            };
            body.emit_nothrow(self.format_print_value("result", &signature.result, &result));
        });
    }
}
