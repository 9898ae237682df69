//! Builds one function directly in SSA form.
//!
//! The builder tracks the values that dominate the insertion point, and a list of mutable *variables*. Every edge to a
//! join block passes all variables as block arguments, so no SSA construction is needed.

use super::Generator;
use super::exceptions::LandingPad;
use super::types::{Scalar, Ty};

/// The index of the hash in [`FunctionBuilder::variables`].
pub const HASH_INDEX: usize = 0;

/// An operand that statements may use.
#[derive(Clone)]
pub struct Value {
    /// The name of an SSA value or a global, or a side-effect-free expression.
    pub name: String,
    pub ty: Ty,
}

impl Value {
    pub fn new(name: impl Into<String>, ty: Ty) -> Self {
        Self { name: name.into(), ty }
    }
}

/// The statements that a function may contain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Unrestricted,
    /// The function makes no call that could throw or recurse into it.
    Leaf,
}

pub struct FunctionBuilder {
    pub role: Role,
    text: String,
    /// The values that dominate the insertion point.
    pub scope: Vec<Value>,
    /// The current SSA value of each variable. The first variable is the hash.
    pub variables: Vec<Value>,
    /// The enclosing landing pads, innermost last.
    pub landing_pads: Vec<LandingPad>,
    /// The nesting depth of the current statement.
    pub depth: usize,
    /// The estimated number of times that the insertion point executes in one run of the program.
    pub execution_count: usize,
    /// The maximum of `execution_count` in the function so far.
    pub max_execution_count: usize,
    /// Whether the function returns the hash, so that an early `return` is valid anywhere.
    pub may_return: bool,
    /// Whether a block may end in `trap` or `unreachable`, which would be an exit of the enclosing loops.
    pub may_trap: bool,
}

impl FunctionBuilder {
    pub fn new(role: Role, execution_count: usize) -> Self {
        Self {
            role,
            text: String::new(),
            scope: Vec::new(),
            variables: Vec::new(),
            landing_pads: Vec::new(),
            depth: 0,
            execution_count,
            max_execution_count: execution_count,
            may_return: false,
            may_trap: true,
        }
    }
}

impl Generator {
    /// Defines a function with `header`. The first of `parameters` must be a `u64`, which becomes the initial hash.
    /// Returns the maximum estimated execution count of any of its blocks in one call.
    pub(super) fn define_function(
        &mut self,
        header: &str,
        role: Role,
        parameters: &[Value],
        body: impl FnOnce(&mut Self),
    ) -> usize {
        let execution_count = self.builder.execution_count;
        let outer = std::mem::replace(&mut self.builder, FunctionBuilder::new(role, execution_count));
        (self.builder.scope, self.builder.variables) = (parameters.to_vec(), parameters[..1].to_vec());
        self.builder.depth = outer.depth;
        body(self);
        let finished = std::mem::replace(&mut self.builder, outer);
        self.add_item(format!("{header} {{\n{}}}", finished.text));
        finished.max_execution_count / execution_count
    }

    pub(super) fn emit_line(&mut self, text: impl AsRef<str>) {
        self.builder.text.extend(["  ", text.as_ref(), "\n"]);
    }

    /// Assigns `expression`, or an instruction without parentheses, to a new SSA value, and returns that value's name.
    pub(super) fn bind_value(&mut self, expression: &str) -> String {
        if expression.starts_with(['%', '@']) {
            return expression.into();
        }
        let name = self.create_name("%v");
        let instruction = expression.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(expression);
        self.emit_line(format!("{name} = {instruction}"));
        name
    }

    /// Like [`Self::bind_value`], and also makes the value available to later statements in the current scope.
    pub(super) fn bind_visible(&mut self, expression: &str, ty: &Ty) -> String {
        let name = self.bind_value(expression);
        self.builder.scope.push(Value::new(name.clone(), ty.clone()));
        name
    }

    pub(super) fn generate_bound_value(&mut self, ty: &Ty, depth: usize) -> String {
        let value = self.generate_value(ty, depth);
        self.bind_visible(&value, ty)
    }

    pub(super) fn visible_values(&self) -> impl Iterator<Item = &Value> {
        self.builder.scope.iter().chain(&self.builder.variables)
    }

    /// Chooses a visible value or variable of type `ty`, if there is one.
    pub(super) fn choose_visible_value(&mut self, ty: &Ty) -> Option<String> {
        let candidates: Vec<_> =
            self.visible_values().filter(|value| value.ty == *ty).map(|value| value.name.clone()).collect();
        (!candidates.is_empty()).then(|| self.rng.choose(&candidates).clone())
    }

    /// Calls `emit_body`, and then hides the values that it made visible, which may not dominate later statements.
    pub(super) fn with_scope<T>(&mut self, emit_body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.builder.scope.len();
        let result = emit_body(self);
        self.builder.scope.truncate(outer);
        result
    }

    pub(super) fn current_hash(&self) -> String {
        self.builder.variables[HASH_INDEX].name.clone()
    }

    /// Mixes `value` into the hash, so that the program's result depends on it.
    pub(super) fn mix_into_hash(&mut self, value: &str, scalar: Scalar) {
        let word = self.widen_to_u64(value, scalar);
        let (op, rotation) = (*self.rng.choose(&["add", "xor", "sub"]), self.rng.random_range(1..64));
        self.builder.variables[HASH_INDEX].name =
            self.bind_value(&format!("{op} (rotl {}, {rotation}), {word}", self.current_hash()));
    }

    pub(super) fn declare_variables(&mut self) {
        for _ in 0..self.rng.random_below(3) {
            let ty = self.choose_type();
            let initial_value = self.generate_bound_value(&ty, 1);
            self.builder.variables.push(Value::new(initial_value, ty));
        }
    }

    pub(super) fn mix_variables(&mut self) {
        for Value { name, ty } in self.builder.variables.clone().into_iter().skip(1) {
            if let Ty::Scalar(scalar) = ty {
                self.mix_into_hash(&name, scalar);
            }
        }
    }

    /// Formats an edge to `label`, whose arguments are `leading` followed by the variables.
    pub(super) fn format_edge(&self, label: &str, leading: &[&str]) -> String {
        let arguments: Vec<_> = leading
            .iter()
            .copied()
            .chain(self.builder.variables.iter().map(|variable| variable.name.as_str()))
            .collect();
        format!("{label}({})", arguments.join(", "))
    }

    pub(super) fn emit_jump(&mut self, label: &str, leading: &[&str]) {
        self.emit_line(format!("jump {}", self.format_edge(label, leading)));
    }

    /// Starts a block that has a single predecessor, and therefore needs no parameters.
    pub(super) fn start_block(&mut self, label: &str) {
        self.builder.text.extend([label, ":\n"]);
    }

    /// Starts the target block of edges from [`Self::format_edge`]. Returns its leading parameters, of the types
    /// `leading`.
    pub(super) fn start_join_block<const N: usize>(&mut self, label: &str, leading: [&str; N]) -> [String; N] {
        let names = leading.map(|_| self.create_name("%v"));
        let mut parameters: Vec<_> = names.iter().zip(leading).map(|(name, ty)| format!("{name}: {ty}")).collect();
        for index in 0..self.builder.variables.len() {
            let name = self.create_name("%v");
            parameters.push(format!("{name}: {}", self.builder.variables[index].ty));
            self.builder.variables[index].name = name;
        }
        self.start_block(&format!("{label}({})", parameters.join(", ")));
        names
    }

    /// Emits a block that `emit_body` terminates, and then restores the scope and the variables.
    pub(super) fn emit_side_block(&mut self, label: &str, emit_body: impl FnOnce(&mut Self)) {
        let variables = self.builder.variables.clone();
        self.start_block(label);
        self.with_scope(emit_body);
        self.builder.variables = variables;
    }

    /// Emits a conditional block that `emit_then` fills, and continues in the join block.
    pub(super) fn emit_if(&mut self, condition: &str, emit_then: impl FnOnce(&mut Self)) {
        let (then_label, after) = (self.create_name("then"), self.create_name("after"));
        self.emit_line(format!("branch {condition}, {then_label}, {}", self.format_edge(&after, &[])));
        self.emit_side_block(&then_label, |generator| {
            generator.maybe_mix_condition();
            emit_then(generator);
            generator.emit_jump(&after, &[]);
        });
        self.start_join_block(&after, []);
    }

    /// Branches on `condition` to a block that `emit_exit` terminates, and continues in the false successor.
    pub(super) fn emit_conditional_exit(&mut self, condition: &str, emit_exit: impl FnOnce(&mut Self)) {
        let (exit_label, continue_label) = (self.create_name("out"), self.create_name("on"));
        self.emit_line(format!("branch {condition}, {exit_label}, {continue_label}"));
        self.emit_side_block(&exit_label, emit_exit);
        self.start_block(&continue_label);
        self.maybe_mix_condition();
    }
}
