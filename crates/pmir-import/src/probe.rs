//! The questions that only the C++ compiler can answer, as C++ text, and the reading of its answers.
//!
//! A question is an explicit specialisation, because its arguments may name private types.

use std::fmt::Write;

use crate::clang::{Cursor, Kind, Literal, Ty};

/// What every question relies on.
pub const PRELUDE: &str = include_str!("probe.h");

macro_rules! traits {
    ($($(#[$doc:meta])* $name:ident $expression:literal,)*) => {
        /// What Clang says of a complete class.
        #[derive(Clone, Copy)]
        pub struct Traits {
            $($(#[$doc])* pub $name: bool,)*
        }

        const TRAIT_EXPRESSIONS: &[&str] = &[$($expression,)*];

        impl Traits {
            fn from_bits(mut bits: u64) -> Self {
                let mut next = || {
                    bits >>= 1;
                    bits & 1 != 0
                };
                Self { $($name: next(),)* }
            }
        }
    };
}

// Asking whether it can be constructed and destroyed also makes Clang declare the implicit members.
traits! {
    /// POD for the purpose of layout.
    pod "__pmir_pod<__t>::__value",
    /// Trivial for the purposes of calls.
    passed_by_value "__can_pass_in_regs(__t)",
    aggregate "__is_aggregate(__t)",
    is_abstract "__is_abstract(__t)",
    default_constructible "__is_constructible(__t)",
    destructible "__is_destructible(__t)",
    nothrow_destructible "__is_nothrow_destructible(__t)",
    trivial_default_ctor "__has_trivial_constructor(__t)",
    trivial_copy_ctor "__has_trivial_copy(__t)",
    trivial_dtor "__has_trivial_destructor(__t)",
    trivially_copyable "__is_trivially_copyable(__t)",
}

/// What to ask about a class or enum. The mangled name is always asked for.
#[derive(Default)]
pub struct Question {
    /// Instantiate the class, and give its traits.
    pub traits: bool,
    /// Have its implicit assignment operators declared.
    pub assignment: bool,
    /// Find these static data members, which libclang does not list for a template instance.
    pub statics: Vec<String>,
}

/// What Clang answered. Whatever was an error is missing.
pub struct Answer<'s> {
    pub subject: Ty<'s>,
    pub mangled_name: Option<String>,
    pub traits: Option<Traits>,
    /// The size without reusable tail padding.
    pub data_size: Option<u64>,
    pub statics: Vec<Cursor<'s>>,
}

impl Question {
    /// Appends the question about the type spelled `subject`. No two may share a `number`.
    pub fn write(&self, text: &mut String, number: usize, subject: &str) {
        _ = write!(text, "template <> struct __pmir_probe<{number}, {subject}> {{ ");
        _ = write!(text, "typedef __pmir_subject<__pmir_probe>::__type __t; friend void __pmir_name{number}(__t *); ");
        if self.traits {
            // An enumerator whose expression is an error becomes 0, so each true answer has its low bit set.
            text.push_str("enum : unsigned long { __traits = 1");
            for (index, expression) in TRAIT_EXPRESSIONS.iter().enumerate() {
                _ = write!(text, " | {expression} << {}", index + 1);
            }
            text.push_str(" }; enum : unsigned long { __data_size = 1 | __datasizeof(__t) << 1 }; ");
            text.push_str("static_assert(sizeof(__pmir_derived<__t>) != 0, \"\"); ");
        }
        if self.assignment {
            text.push_str("static_assert(__is_assignable(__t &, const __t &) || true, \"\"); ");
        }
        for (index, name) in self.statics.iter().enumerate() {
            // The second use has a constant's initialiser instantiated.
            _ = write!(text, "typedef decltype(__t::{name}) __static{index}; ");
            _ = write!(text, "static_assert(__builtin_constant_p(__t::{name}) || true, \"\"); ");
        }
        text.push_str("};\n");
    }
}

const VALUE: &str = "__pmir_value";

/// Appends the question of what the constant `name` holds. libclang would evaluate its initialiser as if at run time.
pub fn ask_value(text: &mut String, number: usize, name: &str) {
    _ = writeln!(text, "struct {VALUE}{number} {{ static constexpr auto __value = {name}; }};");
}

/// Reads a class that a round defined, if it is the answer to that.
pub fn read_value(class: Cursor) -> Option<(usize, Literal)> {
    Some((class.name().strip_prefix(VALUE)?.parse().ok()?, class.children().first()?.evaluate()?))
}

impl<'s> Answer<'s> {
    /// Reads a class that a round defined, if it is a question.
    pub fn read(class: Cursor<'s>) -> Option<Self> {
        if class.name() != "__pmir_probe" || class.pattern().is_none() {
            return None;
        }
        let subject = class.ty().template_argument(1)?;
        let mut answer = Self { subject, mangled_name: None, traits: None, data_size: None, statics: Vec::new() };
        for part in class.children().into_iter().flat_map(Cursor::children) {
            match part.kind() {
                Kind::Function if !part.is_invalid() => {
                    let prefix = format!("_Z{}{}P", part.name().len(), part.name());
                    answer.mangled_name = part.symbol().strip_prefix(&prefix).map(str::to_owned);
                }
                Kind::Enumerator if part.enumerator_bits() & 1 != 0 => match part.name().as_str() {
                    "__traits" => answer.traits = Some(Traits::from_bits(part.enumerator_bits())),
                    _ => answer.data_size = Some(part.enumerator_bits() >> 1),
                },
                Kind::NameExpression => answer.statics.extend(part.referenced()),
                _ => {}
            }
        }
        Some(answer)
    }
}
