//! Block predicates: the condition under which a block of a region executes, in disjunctive normal form.
//!
//! A value equals at most one constant, which keeps predicates small. In a chain of comparisons, the third target has
//! the path condition `x != a and x != b and x == c`, which reduces to `x == c`.

use pmir_ir::edit::Emitter;
use pmir_ir::*;

use crate::analysis::{ModuleContext, is_float};
use crate::lower::folder::compare_constants;
use crate::tuning::TUNING;

/// An atomic condition.
#[derive(Clone, PartialEq)]
pub(super) enum Atom {
    /// The value equals one of the constants.
    IsAnyOf(Value, Vec<Constant>),
    /// The `bool` is true.
    IsTrue(Value),
}

impl Atom {
    /// Whether `self` and `other` cannot both be true.
    fn is_disjoint_from(&self, context: &ModuleContext, other: &Atom) -> bool {
        let (Atom::IsAnyOf(value, constants), Atom::IsAnyOf(other_value, other_constants)) = (self, other) else {
            return false;
        };
        value == other_value
            && constants
                .iter()
                .all(|&a| other_constants.iter().all(|&b| compare_constants(context, a, b) == Some(false)))
    }

    /// Recognises `(v == a or v == b) or v == c`, where the constants are vtable addresses, as devirtualisation emits.
    fn from_vptr_disjunction(body: &Body, condition: Value) -> Option<Self> {
        let mut vptr = None;
        let mut constants = Vec::new();
        let mut remainder = condition;
        while constants.len() < TUNING.predication_max_disjunct_count {
            let is_disjunction = body[remainder].op == Op::Binary(BinaryOp::Or);
            let compare = &body[if is_disjunction { body[remainder].rhs() } else { remainder }];
            if compare.op != Op::Compare(Comparison::Eq) || *vptr.get_or_insert(compare.lhs()) != compare.lhs() {
                return None;
            }
            let Some(constant @ Constant::Vtable(..)) = body.constant(compare.rhs()) else { return None };
            constants.push(constant);
            if !is_disjunction {
                return Some(Self::IsAnyOf(compare.lhs(), constants));
            }
            remainder = body[remainder].lhs();
        }
        None
    }
}

/// An atom or its negation.
#[derive(Clone, PartialEq)]
pub(super) struct Literal {
    pub atom: Atom,
    pub is_negated: bool,
}

impl Literal {
    pub fn from_condition(body: &Body, condition: Value) -> Self {
        let node = &body[condition];
        if let Op::Compare(comparison @ (Comparison::Eq | Comparison::Ne)) = node.op
            && !is_float(body, node.lhs())
            && let Some(constant) = body.constant(node.rhs())
        {
            return Self { atom: Atom::IsAnyOf(node.lhs(), vec![constant]), is_negated: comparison == Comparison::Ne };
        }
        let atom = Atom::from_vptr_disjunction(body, condition).unwrap_or(Atom::IsTrue(condition));
        Self { atom, is_negated: false }
    }

    pub fn negate(self) -> Self {
        Self { is_negated: !self.is_negated, ..self }
    }

    fn emit_value(&self, emitter: &mut Emitter) -> Value {
        let value = match &self.atom {
            Atom::IsAnyOf(value, constants) => emitter.emit_is_any_of(*value, constants.iter().copied()),
            Atom::IsTrue(value) => *value,
        };
        if self.is_negated { emitter.emit(Op::Unary(UnaryOp::Not), Type::BOOL, &[value]) } else { value }
    }
}

/// A disjunction of terms, each of which is a conjunction of literals.
#[derive(Clone, PartialEq)]
pub(super) struct Predicate {
    terms: Vec<Vec<Literal>>,
}

impl Predicate {
    pub fn from_bool(value: bool) -> Self {
        Self { terms: if value { vec![Vec::new()] } else { Vec::new() } }
    }

    pub fn is_always_true(&self) -> bool {
        self.terms.iter().any(Vec::is_empty)
    }

    /// Returns the number of comparisons that evaluate the predicate.
    pub fn estimate_cost(&self) -> usize {
        let count_comparisons = |literal: &Literal| match &literal.atom {
            Atom::IsAnyOf(_, constants) => constants.len(),
            Atom::IsTrue(_) => 1,
        };
        self.terms.iter().flatten().map(count_comparisons).sum()
    }

    /// Returns the conjunction of `self` and `literal`, without contradictory terms and implied literals.
    pub fn conjoin_literal(&self, context: &ModuleContext, literal: &Literal) -> Self {
        let mut result = Self::from_bool(false);
        for term in &self.terms {
            let is_disjoint = |other: &Literal| literal.atom.is_disjoint_from(context, &other.atom);
            let is_atom_false = term.iter().any(|other| !other.is_negated && is_disjoint(other));
            if is_atom_false && !literal.is_negated {
                continue;
            }
            let mut term = term.clone();
            if !literal.is_negated {
                term.retain(|other| !(other.is_negated && is_disjoint(other)));
            }
            if !is_atom_false {
                term.push(literal.clone());
            }
            result.add_term(term);
        }
        result
    }

    /// Replaces `self` with the disjunction of `self` and `other`.
    pub fn add_terms(&mut self, other: Self) {
        for term in other.terms {
            self.add_term(term);
        }
    }

    fn add_term(&mut self, term: Vec<Literal>) {
        if !self.terms.contains(&term) {
            self.terms.push(term);
        }
    }

    /// Removes the literals that are true whenever `other` is false.
    pub fn assume_false(&mut self, other: &Self) {
        for other_term in &other.terms {
            let [false_literal] = &other_term[..] else { continue };
            for term in &mut self.terms {
                term.retain(|literal| {
                    literal.atom != false_literal.atom || literal.is_negated == false_literal.is_negated
                });
            }
        }
    }

    /// Replaces a predicate of more than `predication_max_term_count` terms with its value, which bounds its growth.
    pub fn materialize_if_large(&mut self, emitter: &mut Emitter) {
        if self.terms.len() > TUNING.predication_max_term_count {
            self.terms = vec![vec![Literal { atom: Atom::IsTrue(self.emit_value(emitter)), is_negated: false }]];
        }
    }

    pub fn emit_value(&self, emitter: &mut Emitter) -> Value {
        let mut term_values = Vec::new();
        for term in &self.terms {
            let literal_values: Vec<_> = term.iter().map(|literal| literal.emit_value(emitter)).collect();
            term_values.push(emitter.emit_reduction(BinaryOp::And, literal_values));
        }
        emitter.emit_reduction(BinaryOp::Or, term_values)
    }
}
