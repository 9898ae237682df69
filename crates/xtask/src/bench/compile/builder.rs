//! Emits the same random code twice: as pmir without nested expressions, and as a C++ reference program, from which
//! Clang produces the LLVM IR.

use std::fmt::Write;

use pmir_test_support::Rng;

/// The number of `u64` variables in each function.
const VARIABLE_COUNT: usize = 4;

/// Builds a program in both languages.
pub struct ProgramBuilder {
    /// The pmir source text.
    pub pmir: String,
    /// The source text of the equivalent C++ program.
    pub cpp: String,
    pub(super) rng: Rng,
    /// The current SSA value of each C++ variable `v0`, `v1` and so on.
    pub(super) values: [String; VARIABLE_COUNT],
    /// The variables that may be assigned, which the innermost branch or loop passes as block arguments.
    writable: Vec<usize>,
    name_count: usize,
}

/// A snapshot of a variable: its index in the C++ name, and its current pmir value.
pub(super) struct Variable {
    pub index: usize,
    pub value: String,
}

impl ProgramBuilder {
    pub(super) fn new(seed: u64) -> Self {
        let mut builder = Self {
            pmir: String::new(),
            cpp: String::new(),
            rng: Rng::new(seed),
            values: Default::default(),
            writable: Vec::new(),
            name_count: 0,
        };
        builder.emit_lines(
            "fn @printf(*const char, ...) -> i32",
            "using u64 = unsigned long;\nextern \"C\" int printf(const char *, ...);",
        );
        builder
    }

    /// Appends a line to each language's text, unless that line is empty.
    pub(super) fn emit_lines(&mut self, pmir: &str, cpp: &str) {
        for (text, line) in [(&mut self.pmir, pmir), (&mut self.cpp, cpp)] {
            if !line.is_empty() {
                let _ = writeln!(text, "{line}");
            }
        }
    }

    pub(super) fn count_lines(&self) -> usize {
        self.pmir.bytes().filter(|&byte| byte == b'\n').count()
    }

    fn create_name(&mut self, prefix: &str) -> String {
        self.name_count += 1;
        format!("{prefix}{}", self.name_count)
    }

    /// Emits a pmir instruction, and returns the name of its result.
    pub(super) fn emit_instruction(&mut self, text: &str) -> String {
        let result = self.create_name("%");
        let _ = writeln!(self.pmir, "  {result} = {text}");
        result
    }

    /// Assigns `variable` the result of the instruction `pmir` and of the equivalent C++ expression.
    pub(super) fn emit_assignment(&mut self, variable: usize, pmir: &str, cpp: &str) {
        self.values[variable] = self.emit_instruction(pmir);
        self.emit_lines("", &format!("  v{variable} = {cpp};"));
    }

    /// Chooses a writable variable, and a different variable to read.
    pub(super) fn choose_variables(&mut self) -> [Variable; 2] {
        let first = *self.rng.choose(&self.writable);
        let second = (first + self.rng.random_range(1..VARIABLE_COUNT)) % VARIABLE_COUNT;
        [first, second].map(|index| Variable { index, value: self.values[index].clone() })
    }

    /// Defines a function with the `u64` parameters `a` and `b`, whose result depends on all of its variables.
    pub(super) fn define_function(&mut self, pmir_header: &str, cpp_header: &str, body: impl FnOnce(&mut Self)) {
        self.emit_lines(
            &format!("{pmir_header} -> u64 {{"),
            &format!("{cpp_header} {{\n  u64 v0 = a, v1 = b, v2, v3;"),
        );
        (self.name_count, self.writable) = (0, (0..VARIABLE_COUNT).collect());
        (self.values[0], self.values[1]) = ("%a".into(), "%b".into());
        self.emit_assignment(2, "add %a, %b", "a + b");
        self.emit_assignment(3, "xor %a, %b", "a ^ b");
        body(self);
        for (variable, (op, symbol)) in [(1, ("add", '+')), (2, ("xor", '^')), (3, ("sub", '-'))] {
            let pmir = format!("{op} {}, {}", self.values[0], self.values[variable]);
            self.emit_assignment(0, &pmir, &format!("v0 {symbol} v{variable}"));
        }
        self.emit_lines(&format!("  return {}\n}}", self.values[0]), "  return v0;\n}");
    }

    /// Emits one or two integer arithmetic instructions.
    pub(super) fn emit_arithmetic(&mut self) {
        let [Variable { index: v, value: x }, Variable { index: w, value: y }] = self.choose_variables();
        let (constant, shift) = (self.rng.random_range(3..100_000) | 1, self.rng.random_range(1..40));
        match self.rng.random_below(6) {
            0 => self.emit_assignment(v, &format!("add {x}, {y}"), &format!("v{v} + v{w}")),
            1 => self.emit_assignment(v, &format!("xor {x}, {constant}"), &format!("v{v} ^ {constant}")),
            2 => {
                let product = self.emit_instruction(&format!("mul {x}, {constant}"));
                self.emit_assignment(v, &format!("add {product}, {y}"), &format!("v{v} * {constant} + v{w}"));
            }
            3 => {
                let shifted = self.emit_instruction(&format!("shr {y}, {shift}"));
                self.emit_assignment(v, &format!("xor {x}, {shifted}"), &format!("v{v} ^ v{w} >> {shift}"));
            }
            4 => {
                let masked = self.emit_instruction(&format!("and {y}, {constant}"));
                self.emit_assignment(v, &format!("sub {x}, {masked}"), &format!("v{v} - (v{w} & {constant})"));
            }
            _ => {
                let shifted = self.emit_instruction(&format!("shl {y}, {shift}"));
                self.emit_assignment(v, &format!("add {x}, {shifted}"), &format!("v{v} + (v{w} << {shift})"));
            }
        }
    }

    /// Restricts the writable variables to at most two, and returns the previous set.
    fn restrict_writable(&mut self) -> Vec<usize> {
        let outer = self.writable.clone();
        self.rng.shuffle(&mut self.writable);
        self.writable.truncate(2);
        outer
    }

    fn format_block_arguments(&self) -> String {
        self.writable.iter().map(|&variable| &*self.values[variable]).collect::<Vec<_>>().join(", ")
    }

    /// Creates a new SSA value for each writable variable, and formats them as block parameters.
    fn create_block_parameters(&mut self) -> String {
        let mut list = Vec::new();
        for variable in self.writable.clone() {
            self.values[variable] = self.create_name("%");
            list.push(format!("{}: u64", self.values[variable]));
        }
        list.join(", ")
    }

    /// Emits blocks that start from the current values and jump to one join block. Each of `arms` is a pmir label and
    /// the C++ text that starts the arm.
    fn emit_arms(&mut self, arms: &[(String, String)], mut body: impl FnMut(&mut Self)) {
        let (outer, entry_values, join) = (self.restrict_writable(), self.values.clone(), self.create_name("join"));
        for (label, arm_prefix) in arms {
            self.values = entry_values.clone();
            self.emit_lines(&format!("{label}:"), arm_prefix);
            body(self);
            self.emit_lines(&format!("  jump {join}({})", self.format_block_arguments()), "");
        }
        let parameters = self.create_block_parameters();
        self.emit_lines(&format!("{join}({parameters}):"), "  }");
        self.writable = outer;
    }

    /// Emits an `if` and an `else`, calling `body` for each.
    pub(super) fn emit_if_else(&mut self, body: impl FnMut(&mut Self)) {
        let [Variable { index: v, value: x }, Variable { index: w, value: y }] = self.choose_variables();
        let (less, then, otherwise) =
            (self.emit_instruction(&format!("lt {x}, {y}")), self.create_name("then"), self.create_name("else"));
        self.emit_lines(&format!("  branch {less}, {then}, {otherwise}"), "");
        self.emit_arms(&[(then, format!("  if (v{v} < v{w}) {{")), (otherwise, "  } else {".into())], body);
    }

    /// Emits a switch with seven cases and a default, calling `body` for each.
    pub(super) fn emit_switch(&mut self, body: impl FnMut(&mut Self)) {
        let [Variable { index: v, value: x }, _] = self.choose_variables();
        let key = self.emit_instruction(&format!("and {x}, 15"));
        let arm_prefix = |case| if case == 7 { "  break; default:".into() } else { format!("  break; case {case}:") };
        let mut arms: Vec<_> = (0..8).map(|case| (self.create_name("case"), arm_prefix(case))).collect();
        arms[0].1 = format!("  switch (v{v} & 15) {{ case 0:");
        let cases: Vec<_> = arms[..7].iter().zip(0..).map(|((label, _), case)| format!("{case}: {label}")).collect();
        self.emit_lines(&format!("  switch {key} [{}] else {}", cases.join(", "), arms[7].0), "");
        self.emit_arms(&arms, body);
    }

    /// Emits a loop whose trip count is known only at run time.
    pub(super) fn emit_loop(&mut self, body: impl FnOnce(&mut Self)) {
        let [Variable { index: v, value: x }, _] = self.choose_variables();
        let count = self.emit_instruction(&format!("and {x}, 31"));
        let outer = self.restrict_writable();
        let [header, body_label, done, i] = ["loop", "body", "done", "%i"].map(|prefix| self.create_name(prefix));
        self.emit_lines(&format!("  jump {header}(0, {})", self.format_block_arguments()), "");
        let parameters = self.create_block_parameters();
        self.emit_lines(
            &format!("{header}({i}: u64, {parameters}):"),
            &format!("  for (u64 i = 0, n = v{v} & 31; i < n; i++) {{"),
        );
        let (header_values, condition) = (self.values.clone(), self.emit_instruction(&format!("lt {i}, {count}")));
        self.emit_lines(&format!("  branch {condition}, {body_label}, {done}\n{body_label}:"), "");
        body(self);
        let name_count = self.emit_instruction(&format!("add {i}, 1"));
        self.emit_lines(&format!("  jump {header}({name_count}, {})\n{done}:", self.format_block_arguments()), "  }");
        (self.values, self.writable) = (header_values, outer);
    }

    /// Defines a `main` that calls the functions `entry0`, `entry1` and so on, and prints the sum of their results.
    pub(super) fn finish(mut self, entry_count: usize) -> Self {
        let format_entry_names =
            |sigil: &str| (0..entry_count).map(|index| format!("{sigil}entry{index}")).collect::<Vec<_>>().join(", ");
        let pmir = format!(
            r#"constant @entries: [{entry_count} x *fn(u64, u64) -> u64] = [{}]
fn @main() -> i32 {{
  jump loop(0, 1)
loop(%i: u64, %sum: u64):
  branch (lt %i, {entry_count}), body, done
body:
  jump loop((add %i, 1), (add %sum, (call (load (element @entries, %i))(%sum, %i))))
done:
  call @printf("%lu\n", %sum)
  return 0
}}"#,
            format_entry_names("@")
        );
        let cpp = format!(
            r#"extern u64 (*const entries[])(u64, u64) = {{{}}};
int main() {{
  u64 sum = 1;
  for (u64 i = 0; i < {entry_count}; i++) sum += entries[i](sum, i);
  printf("%lu\n", sum);
}}"#,
            format_entry_names("")
        );
        self.emit_lines(&pmir, &cpp);
        self
    }
}
