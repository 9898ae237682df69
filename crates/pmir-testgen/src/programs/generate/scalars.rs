//! Arithmetic expressions and statements, biased towards boundary values.

use super::Generator;
use super::builder::{HASH_INDEX, Value};
use super::types::{Scalar, ScalarKind, Ty};

const FLOATS: &[&str] = &[
    "0.0",
    "-0.0",
    "1.0",
    "-1.0",
    "0.5",
    "2.0",
    "-2.5",
    "0.1",
    "inf",
    "-inf",
    "nan",
    "127.5",
    "-129.0",
    "256.0",
    "65535.9",
    "16777217.0",
    "2147483648.0",
    "-2147483649.0",
    "4294967296.0",
    "9223372036854775808.0",
    "18446744073709551616.0",
    "1e-40",
    "3e38",
];
const COMPARISONS: &[&str] = &["eq", "ne", "lt", "le", "gt", "ge"];

impl Generator {
    pub(super) fn generate_literal(&mut self, scalar: Scalar) -> String {
        let unused_bit_count = 64 - scalar.bits;
        let bits = match self.rng.random_below(8) {
            0..=2 => self.rng.random_below(10) as u64,
            3 => (self.rng.random_below(4) as u64).wrapping_neg(),
            4 => (1u64 << (scalar.bits - 1)).wrapping_add(self.rng.random_below(3) as u64).wrapping_sub(1),
            5 => (1u64 << self.rng.random_below(scalar.bits as usize)) - self.rng.random_below(2) as u64,
            6 => u64::from(scalar.bits) + self.rng.random_below(3) as u64 - 1,
            _ => self.rng.next_u64(),
        };
        match scalar.kind {
            ScalarKind::Bool => (bits & 1 == 1).to_string(),
            ScalarKind::Float => self.rng.choose(FLOATS).to_string(),
            ScalarKind::Signed => ((bits << unused_bit_count) as i64 >> unused_bit_count).to_string(),
            ScalarKind::Unsigned => (bits << unused_bit_count >> unused_bit_count).to_string(),
            ScalarKind::Character => (bits & 0xff).to_string(),
        }
    }

    fn generate_constant(&mut self, scalar: Scalar) -> String {
        format!("(const {} : {scalar})", self.generate_literal(scalar))
    }

    pub(super) fn generate_operand(&mut self, scalar: Scalar, depth: usize) -> String {
        self.generate_value(&Ty::Scalar(scalar), depth)
    }

    /// Generates a value that is usually not a compile-time constant.
    fn generate_runtime_value(&mut self, scalar: Scalar) -> String {
        match self.choose_visible_value(&Ty::Scalar(scalar)) {
            Some(name) if self.rng.random_bool(75) => name,
            _ if scalar == Scalar::U64 => self.current_hash(),
            _ if scalar == Scalar::BOOL => self.generate_condition(),
            _ if scalar.kind == ScalarKind::Float => {
                let from = *self.rng.choose(Scalar::INTEGERS);
                format!("(convert {} : {scalar})", self.generate_runtime_value(from))
            }
            _ => format!("(convert {} : {scalar})", self.generate_runtime_value(Scalar::U64)),
        }
    }

    /// Generates a condition that is true with a probability of about 1 / `period`, which must be a power of two.
    pub(super) fn generate_biased_condition(&mut self, period: u64) -> String {
        format!(
            "(eq (and {}, {}), 0)",
            self.generate_runtime_value(Scalar::U64),
            (period - 1) << self.rng.random_below(8)
        )
    }

    /// Generates a condition that is true in some executions and false in others.
    pub(super) fn generate_condition(&mut self) -> String {
        match self.rng.random_below(10) {
            0 | 1 => format!("(not {})", self.generate_flag()),
            2 | 3 => {
                let (a, b) = (self.generate_flag(), self.generate_flag());
                format!("({} {a}, {b})", self.rng.choose(&["and", "or", "xor"]))
            }
            _ => self.generate_flag(),
        }
    }

    /// Reuses a visible `bool`, or generates a new one that later statements may test again.
    fn generate_flag(&mut self) -> String {
        let flag = match self.choose_visible_value(&Ty::Scalar(Scalar::BOOL)) {
            Some(name) if self.rng.random_bool(40) => return name,
            _ if self.rng.random_bool(60) => self.generate_biased_condition(2),
            _ => self.generate_related_comparisons(),
        };
        self.bind_visible(&flag, &Ty::Scalar(Scalar::BOOL))
    }

    /// Generates a comparison, and makes another comparison of the same operands visible. A branch on the first may or
    /// may not imply the second, which tests the propagation of conditions.
    fn generate_related_comparisons(&mut self) -> String {
        let scalar = *self.rng.choose(Scalar::PUNNABLE);
        let (a, b) = (self.generate_runtime_value(scalar), self.generate_bound_value(&Ty::Scalar(scalar), 0));
        let a = self.bind_visible(&a, &Ty::Scalar(scalar));
        let (x, y) = if self.rng.random_bool(70) { (&a, &b) } else { (&b, &a) };
        self.builder
            .scope
            .push(Value::new(format!("({} {x}, {y})", self.rng.choose(COMPARISONS)), Ty::Scalar(Scalar::BOOL)));
        format!("({} {a}, {b})", self.rng.choose(COMPARISONS))
    }

    /// Sometimes mixes a visible `bool` into the hash. At the start of a branch's successor, the optimiser may have
    /// inferred its value.
    pub(super) fn maybe_mix_condition(&mut self) {
        if self.rng.random_bool(40)
            && let Some(flag) = self.choose_visible_value(&Ty::Scalar(Scalar::BOOL))
        {
            self.mix_into_hash(&flag, Scalar::BOOL);
        }
    }

    /// Generates a `u64` in `0..limit`.
    pub(super) fn generate_bounded_value(&mut self, limit: usize) -> String {
        match self.rng.random_below(4) {
            0 => format!("(const {} : u64)", self.rng.random_below(limit)),
            _ if limit.is_power_of_two() => {
                format!("(and {}, {})", self.generate_runtime_value(Scalar::U64), limit - 1)
            }
            _ => format!("(rem {}, {limit})", self.generate_runtime_value(Scalar::U64)),
        }
    }

    /// Generates an index in `0..limit`, of any integer type.
    pub(super) fn generate_index(&mut self, limit: usize) -> String {
        let index = self.generate_bounded_value(limit);
        if self.rng.random_bool(70) {
            index
        } else {
            format!("(convert {index} : {})", self.rng.choose(Scalar::INTEGERS))
        }
    }

    fn generate_comparison(&mut self, depth: usize) -> String {
        let scalar = self.choose_scalar_type();
        let (a, b) = (self.generate_runtime_value(scalar), self.generate_operand(scalar, depth));
        let (a, b) = if self.rng.random_bool(75) { (a, b) } else { (b, a) };
        format!("({} {a}, {b})", self.rng.choose(COMPARISONS))
    }

    /// Replaces a NaN `value` with a fixed number, because NaN payloads differ between targets.
    pub(super) fn canonicalise_nan(&mut self, value: &str, scalar: Scalar) -> String {
        if scalar.kind != ScalarKind::Float {
            return value.into();
        }
        let value = self.bind_value(value);
        format!("(select (eq {value}, {value}), {value}, 42.0)")
    }

    /// Converts `value` to a `u64` without losing any bits.
    pub(super) fn widen_to_u64(&mut self, value: &str, scalar: Scalar) -> String {
        match (scalar.kind, scalar.bits) {
            (ScalarKind::Unsigned, 64) => value.into(),
            (ScalarKind::Float, 64) => format!("(bitcast {} : u64)", self.canonicalise_nan(value, scalar)),
            (ScalarKind::Float, _) => {
                format!("(convert (bitcast {} : u32) : u64)", self.canonicalise_nan(value, scalar))
            }
            _ => format!("(convert {value} : u64)"),
        }
    }

    pub(super) fn generate_scalar(&mut self, scalar: Scalar, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return match self.rng.random_below(10) {
                0..=3 => self.generate_constant(scalar),
                // Load a boundary value from a table, so that it is not folded.
                4 => self.generate_table_load(&Ty::Scalar(scalar), |generator| generator.generate_literal(scalar)),
                _ => self.generate_runtime_value(scalar),
            };
        };
        match (self.rng.random_below(12), scalar.kind) {
            (0 | 1, _) => {
                let from = *self.rng.choose(Scalar::ALL);
                format!("(convert {} : {scalar})", self.generate_operand(from, depth))
            }
            (2, _) => {
                let (a, b) = (self.generate_operand(scalar, depth), self.generate_operand(scalar, depth));
                format!("(select {}, {a}, {b})", self.generate_condition())
            }
            (3..=6, ScalarKind::Bool) => self.generate_comparison(depth),
            (7 | 8, ScalarKind::Bool) => {
                let integer = *self.rng.choose(Scalar::INTEGERS);
                self.generate_binary(&["add_overflows", "sub_overflows", "mul_overflows"], integer, depth)
            }
            (9, ScalarKind::Bool) => self.generate_unary(&["not"], scalar, depth),
            (_, ScalarKind::Bool) => self.generate_binary(&["and", "or", "xor"], scalar, depth),
            (3, _) => {
                let same_size_types: Vec<_> =
                    Scalar::PUNNABLE.iter().filter(|other| other.bits == scalar.bits).collect();
                let from = **self.rng.choose(&same_size_types);
                let value = self.generate_operand(from, depth);
                format!("(bitcast {} : {scalar})", self.canonicalise_nan(&value, from))
            }
            (4, ScalarKind::Float) => self.generate_unary(&["neg", "sqrt"], scalar, depth),
            (_, ScalarKind::Float) => {
                self.generate_binary(&["add", "sub", "mul", "div", "add", "mul", "rem"], scalar, depth)
            }
            (4, _) => self.generate_unary(&["neg", "not", "bswap", "clz", "ctz", "popcount"], scalar, depth),
            (5, _) => self.generate_division(scalar, depth),
            (6 | 7, _) => {
                self.generate_binary(&["shl", "shr", "shl", "shr", "rotl", "rotr", "mul_high"], scalar, depth)
            }
            _ => self.generate_binary(&["add", "sub", "mul", "and", "or", "xor"], scalar, depth),
        }
    }

    fn generate_unary(&mut self, ops: &[&str], scalar: Scalar, depth: usize) -> String {
        format!("({} {})", self.rng.choose(ops), self.generate_operand(scalar, depth))
    }

    fn generate_binary(&mut self, ops: &[&str], scalar: Scalar, depth: usize) -> String {
        let nested_operand = self.generate_operand(scalar, depth);
        let other_depth = if self.rng.random_bool(25) { depth } else { 0 };
        let other = self.generate_operand(scalar, other_depth);
        let (a, b) = if self.rng.random_bool(75) { (nested_operand, other) } else { (other, nested_operand) };
        format!("({} {a}, {b})", self.rng.choose(ops))
    }

    fn generate_division(&mut self, scalar: Scalar, depth: usize) -> String {
        let (op, a) = (*self.rng.choose(&["div", "rem"]), self.generate_operand(scalar, depth));
        let literal = self.generate_literal(scalar);
        if self.rng.random_bool(60) && literal != "0" && (op == "rem" || !["-1", "255"].contains(&&*literal)) {
            return format!("({op} {a}, {literal})");
        }
        let b = self.generate_bound_value(&Ty::Scalar(scalar), 0);
        format!("({op} {a}, (select {}, {b}, 7))", Self::format_division_guard(op, &b))
    }

    /// Formats a condition under which `op`, which is `div` or `rem`, cannot trap for `divisor`.
    fn format_division_guard(op: &str, divisor: &str) -> String {
        match op {
            "rem" => format!("(ne {divisor}, 0)"),
            _ => format!("(and (ne {divisor}, 0), (ne (not {divisor}), 0))"),
        }
    }

    pub(super) fn emit_arithmetic_statement(&mut self) {
        let variable_index = self.rng.random_below(self.builder.variables.len());
        if variable_index != HASH_INDEX {
            let ty = self.builder.variables[variable_index].ty.clone();
            self.builder.variables[variable_index].name = self.generate_bound_value(&ty, 2);
        } else if self.rng.random_bool(20) {
            let (from, to) = (*self.rng.choose(Scalar::ALL), *self.rng.choose(Scalar::ALL));
            let value = self.generate_operand(from, 0);
            self.mix_into_hash(&format!("(convert {value} : {to})"), to);
        } else if self.rng.random_bool(8) {
            // This division would trap if the optimiser hoisted it above its guard.
            let (op, scalar) = (*self.rng.choose(&["div", "rem"]), *self.rng.choose(Scalar::INTEGERS));
            let (a, b) = (self.generate_runtime_value(scalar), self.generate_bounded_value(2));
            let b = self.bind_value(&format!("convert {b} : {scalar}"));
            self.emit_if(&Self::format_division_guard(op, &b), |generator| {
                generator.mix_into_hash(&format!("({op} {a}, {b})"), scalar)
            });
        } else {
            let (scalar, depth) = (*self.rng.choose(Scalar::ALL), self.rng.random_range(1..4));
            let value = self.generate_bound_value(&Ty::Scalar(scalar), depth);
            self.mix_into_hash(&value, scalar);
        }
    }
}
