//! Classifies the default constructor of a class, and finds why an implicitly defined one is non-trivial.

use pmir_abi::Abi;
use pmir_ir::{ClassId, Origin};

pub(super) enum DefaultConstructor {
    UserDeclared,
    /// The constructor is implicitly defined, and is non-trivial for these reasons.
    ImplicitlyDefined(Vec<NonTrivialReason>),
    Trivial,
    /// A base or field is not default-constructible.
    Deleted,
    /// Other user-declared constructors suppress the implicit declaration.
    NotDeclared,
}

pub(super) struct NonTrivialReason {
    pub(super) kind: ReasonKind,
    /// The name of the first base, field or function to which `kind` applies.
    pub(super) name: String,
}

#[derive(Clone, Copy)]
pub(super) enum ReasonKind {
    Base,
    Field,
    VirtualFunction,
    VirtualBase,
}

impl ReasonKind {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::Field => "field",
            Self::VirtualFunction => "virtual function",
            Self::VirtualBase => "virtual base",
        }
    }
}

impl DefaultConstructor {
    pub(super) fn from_class(abi: Abi, class: ClassId) -> Self {
        match abi[class].facts.default_ctor.map(|constructor| abi[constructor].origin) {
            None => Self::NotDeclared,
            Some(Origin::UserDeclared) => Self::UserDeclared,
            Some(Origin::ImplicitlyDefined) => Self::ImplicitlyDefined(collect_reasons(abi, class)),
            Some(Origin::Trivial) => Self::Trivial,
            Some(Origin::ImplicitlyDeleted(_)) => Self::Deleted,
        }
    }

    /// Returns the value of the JSON key `state`, which the text format also shows.
    pub(super) fn as_str(&self) -> &'static str {
        match self {
            Self::UserDeclared => "written",
            Self::ImplicitlyDefined(_) => "supplied",
            Self::Trivial => "trivial",
            Self::Deleted => "impossible",
            Self::NotDeclared => "none",
        }
    }

    pub(super) fn reasons(&self) -> &[NonTrivialReason] {
        if let Self::ImplicitlyDefined(reasons) = self { reasons } else { &[] }
    }
}

fn collect_reasons(abi: Abi, class_id: ClassId) -> Vec<NonTrivialReason> {
    let class = &abi[class_id];
    let is_non_trivial = |class: ClassId| {
        abi[class].facts.default_ctor.is_none_or(|constructor| abi[constructor].origin != Origin::Trivial)
    };
    let mut reasons = Vec::new();
    if let Some(base) = class.bases.iter().find(|base| is_non_trivial(base.class)) {
        reasons.push(NonTrivialReason { kind: ReasonKind::Base, name: abi.class_name(base.class) });
    }
    if let Some(&field) =
        class.fields.iter().find(|&&field| abi.element_class(abi[field].ty).is_some_and(is_non_trivial))
    {
        reasons.push(NonTrivialReason { kind: ReasonKind::Field, name: abi.field_name(field) });
    }
    let mut functions = abi.iter_self_and_bases(class_id).flat_map(|class| &abi.decls[class].functions);
    if let Some(&function) = functions.find(|&&function| abi[function].is_virtual()) {
        reasons.push(NonTrivialReason { kind: ReasonKind::VirtualFunction, name: abi.function_name(function) });
    }
    if let Some(&base) = class.facts.virtual_bases.first() {
        reasons.push(NonTrivialReason { kind: ReasonKind::VirtualBase, name: abi.class_name(base) });
    }
    reasons
}
