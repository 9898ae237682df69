//! Branches, switches and loops, both in the forms that the optimiser matches and in arbitrary ones.

use std::collections::BTreeSet;

use super::Generator;
use super::builder::Value;
use super::types::{Scalar, ScalarKind, Ty};

/// The limit on a block's estimated execution count in one run of a program, which bounds the nesting of loops.
pub const MAX_EXECUTION_COUNT: usize = 48;

impl Generator {
    pub(super) fn emit_control_statement(&mut self) {
        let may_loop = self.builder.execution_count * 4 <= MAX_EXECUTION_COUNT;
        match self.rng.random_below(18) {
            0..=3 if may_loop => self.emit_counted_loop(|generator| generator.emit_statements(3)),
            4 if may_loop => self.emit_irreducible_loop(),
            5 if may_loop => self.emit_state_machine(),
            6 | 7 => self.emit_switch(),
            8 => self.emit_threadable_join(),
            9 => self.emit_early_exit(),
            10 | 11 => self.emit_if_else(),
            14 | 15 => self.emit_small_diamond(),
            16 if may_loop => self.emit_conditionally_constant_loop(),
            _ => {
                let condition = self.generate_condition();
                self.emit_if(&condition, |generator| {
                    if generator.rng.random_bool(15) {
                        generator.emit_line("cold");
                    }
                    generator.emit_statements(2);
                });
            }
        }
    }

    fn emit_arm(&mut self, label: &str, next: &str, leading: &[&str]) {
        self.emit_side_block(label, |generator| {
            generator.maybe_mix_condition();
            generator.emit_statements(2);
            generator.emit_jump(next, leading);
        });
    }

    fn emit_if_else(&mut self) {
        let (then_label, else_label, after) =
            (self.create_name("then"), self.create_name("else"), self.create_name("after"));
        let condition = self.generate_condition();
        self.emit_line(format!("branch {condition}, {then_label}, {else_label}"));
        self.emit_arm(&then_label, &after, &[]);
        self.emit_arm(&else_label, &after, &[]);
        self.start_join_block(&after, []);
    }

    /// Emits a diamond whose arms are small enough for if-conversion.
    fn emit_small_diamond(&mut self) {
        let (ty, after, arms) =
            (self.choose_type(), self.create_name("after"), [(); 2].map(|()| self.create_name("arm")));
        let condition = self.generate_condition();
        self.emit_line(format!("branch {condition}, {}, {}", arms[0], arms[1]));
        for arm in &arms {
            self.emit_side_block(arm, |generator| {
                let depth = generator.rng.random_below(2);
                let value = generator.generate_value(&ty, depth);
                generator.emit_jump(&after, &[&value]);
            });
        }
        let [chosen] = self.start_join_block(&after, [&ty.to_string()]);
        self.bind_visible(&chosen, &ty);
        if let Ty::Scalar(scalar) = ty {
            self.mix_into_hash(&chosen, scalar);
        }
    }

    /// Emits a loop with a variable that is either constant only under an optimistic analysis, or changes in some
    /// iterations.
    fn emit_conditionally_constant_loop(&mut self) {
        let scalar = *self.rng.choose(Scalar::INTEGERS);
        let start = format!("(const {} : {scalar})", self.generate_literal(scalar));
        let start = self.bind_value(&start);
        self.builder.variables.push(Value::new(start.clone(), Ty::Scalar(scalar)));
        let index = self.builder.variables.len() - 1;
        self.emit_counted_loop(|generator| {
            let current = generator.builder.variables[index].name.clone();
            let changes = if generator.rng.random_bool(70) {
                format!("(ne {current}, {start})")
            } else {
                generator.generate_biased_condition(4)
            };
            generator.emit_if(&changes, |generator| {
                generator.builder.variables[index].name = generator.bind_value(&format!("add {current}, 1"))
            });
            generator.mix_into_hash(&current, scalar);
        });
        let last = self.builder.variables.pop().expect("the variable was pushed above").name;
        self.mix_into_hash(&last, scalar);
    }

    /// Wraps `body` in a loop with a probability of `percent` / 100, unless that would exceed [`MAX_EXECUTION_COUNT`].
    pub(super) fn maybe_emit_loop(&mut self, percent: usize, body: impl FnOnce(&mut Self)) {
        if self.builder.execution_count * 4 <= MAX_EXECUTION_COUNT && self.rng.random_bool(percent) {
            self.emit_counted_loop(body)
        } else {
            body(self)
        }
    }

    /// Emits a join for jump threading: a constant block argument decides the next branch, and whether another is
    /// `undef`.
    fn emit_threadable_join(&mut self) {
        let (then_label, after) = (self.create_name("then"), self.create_name("after"));
        let (condition, payload) = (self.generate_condition(), self.generate_bound_value(&Ty::U64, 1));
        self.emit_line(format!(
            "branch {condition}, {then_label}, {}",
            self.format_edge(&after, &["0", "(undef : u64)"])
        ));
        self.emit_arm(&then_label, &after, &["1", &payload]);
        let [flag, payload] = self.start_join_block(&after, ["i32", "u64"]);
        if self.rng.random_bool(50) {
            self.emit_arithmetic_statement();
        }
        self.emit_if(&format!("(ne {flag}, 0)"), |generator| generator.mix_into_hash(&payload, Scalar::U64));
    }

    fn emit_switch(&mut self) {
        let scalar = *self.rng.choose(Scalar::INTEGERS);
        let (after, arms) = (self.create_name("after"), [(); 2].map(|()| self.create_name("case")));
        let (mut value, mut cases) =
            (format!("(convert {} : {scalar})", self.generate_bounded_value(8)), BTreeSet::new());
        let start = if scalar.kind == ScalarKind::Signed && self.rng.random_bool(50) { 3 } else { 0 };
        if start > 0 {
            value = format!("(sub {value}, {start})");
        }
        for _ in 0..self.rng.random_range(2..9) {
            cases.insert((self.rng.random_below(8) as i64 - start).to_string());
        }
        if self.rng.random_bool(40) {
            let distant_case = self.generate_literal(scalar);
            value = format!("(select {}, {distant_case}, {value})", self.generate_biased_condition(4));
            cases.insert(distant_case);
        }
        let targets = [arms[0].clone(), arms[1].clone(), self.format_edge(&after, &[])];
        let mut cases: Vec<_> = cases.iter().map(|case| format!("{case}: {}", self.rng.choose(&targets))).collect();
        self.rng.shuffle(&mut cases);
        self.emit_line(format!("switch {value} [{}] else {}", cases.join(", "), arms[0]));
        self.emit_arm(&arms[0], &after, &[]);
        if cases.iter().any(|case| case.ends_with(&arms[1])) {
            self.emit_arm(&arms[1], &after, &[]);
        }
        self.start_join_block(&after, []);
    }

    /// Emits an early return, or a `trap` or `unreachable` whose condition is never true.
    fn emit_early_exit(&mut self) {
        if self.builder.may_return && self.builder.landing_pads.is_empty() {
            let condition = self.generate_biased_condition(4);
            return self.emit_conditional_exit(&condition, |generator| {
                generator.emit_line(format!("return {}", generator.current_hash()))
            });
        }
        if !self.builder.may_trap {
            return self.emit_arithmetic_statement();
        }
        let (hash, terminator) = (self.current_hash(), *self.rng.choose(&["trap", "unreachable"]));
        self.emit_conditional_exit(&format!("(ne (and (mul {hash}, (add {hash}, 1)), 1), 0)"), |generator| {
            generator.emit_line(terminator)
        });
    }

    pub(super) fn with_iteration_count(&mut self, iteration_count: usize, emit_body: impl FnOnce(&mut Self)) {
        self.builder.execution_count *= iteration_count;
        self.builder.max_execution_count = self.builder.max_execution_count.max(self.builder.execution_count);
        self.with_scope(emit_body);
        self.builder.execution_count /= iteration_count;
    }

    pub(super) fn emit_counted_loop(&mut self, body: impl FnOnce(&mut Self)) {
        let scalar = if self.rng.random_bool(60) { Scalar::U64 } else { *self.rng.choose(Scalar::INTEGERS) };
        let limit = match self.rng.random_below(3) {
            0 => format!("(const {} : {scalar})", self.rng.random_range(1..9)),
            1 => format!("(convert {} : {scalar})", self.generate_bounded_value(8)),
            _ => format!("(convert (add {}, 2) : {scalar})", self.generate_bounded_value(4)),
        };
        let limit = self.bind_value(&limit);
        let (header, body_label, after) =
            (self.create_name("loop"), self.create_name("body"), self.create_name("after"));
        let (is_top_tested, counts_down) = (self.rng.random_bool(60), self.rng.random_bool(20));
        let format_condition =
            |counter: &str| if counts_down { format!("(gt {counter}, 1)") } else { format!("(lt {counter}, {limit})") };
        let start = if counts_down { format!("(add {limit}, 1)") } else { "0".into() };
        self.emit_jump(&header, &[&start]);
        self.with_iteration_count(4, |generator| {
            let [counter] = generator.start_join_block(&header, [&scalar.to_string()]);
            generator.builder.scope.push(Value::new(counter.clone(), Ty::Scalar(scalar)));
            if is_top_tested {
                generator.emit_line(format!(
                    "branch {}, {body_label}, {}",
                    format_condition(&counter),
                    generator.format_edge(&after, &[])
                ));
                generator.start_block(&body_label);
            }
            if generator.rng.random_bool(10) {
                let condition = generator.generate_biased_condition(8);
                generator.emit_conditional_exit(&condition, |generator| generator.emit_jump(&after, &[]));
            }
            body(generator);
            let next = generator.bind_value(&format!("{} {counter}, 1", if counts_down { "sub" } else { "add" }));
            if is_top_tested {
                generator.emit_jump(&header, &[&next]);
            } else {
                generator.emit_line(format!(
                    "branch {}, {}, {}",
                    format_condition(&next),
                    generator.format_edge(&header, &[&next]),
                    generator.format_edge(&after, &[])
                ));
            }
        });
        self.start_join_block(&after, []);
    }

    /// Selects `pointer` or null, and emits a use behind a null check, above which the optimiser must not hoist it.
    pub(super) fn emit_null_checked_use(&mut self, pointer: &str, emit_use: impl FnOnce(&mut Self, &str)) {
        let condition = self.generate_condition();
        let pointer = self.bind_value(&format!("select {condition}, null, {pointer}"));
        self.maybe_emit_loop(70, |generator| {
            generator.emit_if(&format!("(ne {pointer}, null)"), |generator| emit_use(generator, &pointer))
        });
    }

    /// Emits a cycle with two entry blocks and random edges, which is usually irreducible. A counter bounds its
    /// iterations.
    fn emit_irreducible_loop(&mut self) {
        let labels: Vec<_> = (0..self.rng.random_range(2..4)).map(|_| self.create_name("knot")).collect();
        let (after, condition) = (self.create_name("after"), self.generate_condition());
        self.emit_line(format!(
            "branch {condition}, {}, {}",
            self.format_edge(&labels[0], &["5"]),
            self.format_edge(&labels[1], &["6"])
        ));
        for (index, label) in labels.iter().enumerate() {
            self.with_iteration_count(3, |generator| {
                let [remaining] = generator.start_join_block(label, ["i32"]);
                generator.emit_statements(1);
                generator.emit_conditional_exit(&format!("(eq {remaining}, 0)"), |generator| {
                    generator.emit_jump(&after, &[])
                });
                let (decremented, condition) =
                    (generator.bind_value(&format!("sub {remaining}, 1")), generator.generate_condition());
                let (next, random_successor) = (&labels[(index + 1) % labels.len()], generator.rng.choose(&labels));
                generator.emit_line(format!(
                    "branch {condition}, {}, {}",
                    generator.format_edge(next, &[&decremented]),
                    generator.format_edge(random_successor, &[&decremented])
                ));
            });
        }
        self.start_join_block(&after, []);
    }

    /// Emits a loop around a switch whose arms select the next state, for DFA jump threading.
    fn emit_state_machine(&mut self) {
        let (header, after, states) =
            (self.create_name("machine"), self.create_name("after"), [(); 2].map(|()| self.create_name("state")));
        self.emit_jump(&header, &["0", "6"]);
        self.with_iteration_count(3, |generator| {
            let [state, remaining] = generator.start_join_block(&header, ["u8", "i32"]);
            let decremented = generator.bind_value(&format!("sub {remaining}, 1"));
            generator.emit_line(format!(
                "switch {state} [0: {}, 1: {}] else {}",
                states[0],
                states[1],
                generator.format_edge(&after, &[])
            ));
            generator.emit_side_block(&states[0], |generator| {
                generator.emit_statements(1);
                let condition = generator.generate_condition();
                let (advance_edge, repeat_edge) = (
                    generator.format_edge(&header, &["1", &decremented]),
                    generator.format_edge(&header, &["0", &decremented]),
                );
                generator.emit_line(format!(
                    "branch (and {condition}, (gt {decremented}, 0)), {repeat_edge}, {advance_edge}"
                ));
            });
            generator.emit_arm(
                &states[1],
                &header,
                &[&format!("(select (gt {decremented}, 0), (const 0 : u8), 2)"), &decremented],
            );
        });
        self.start_join_block(&after, []);
    }
}
