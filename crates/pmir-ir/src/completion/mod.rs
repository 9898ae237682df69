//! Class completion: the semantic analysis of class declarations.
//!
//! Each class is first checked in isolation. The classes are then sorted so that bases and the classes of fields come
//! first, and in that order each receives its overriding relations, implicit special members and entry points.

mod implicit;
mod members;
mod order;
mod overriding;

use crate::{Decls, Diagnostic};

/// Checks and completes every class. Call it once, after all classes are declared and before any body is built.
///
/// It marks overriders as virtual, and computes [`ClassFacts`](crate::ClassFacts), [`Decls::class_order`] and
/// [`Function::override_key`](crate::Function::override_key). It appends to each class the implicitly defined
/// constructors and destructor, followed by the variants of all non-trivial ones.
///
/// Even if it returns errors, the hierarchy is acyclic and within the [limits](crate::limits): an invalid base is
/// removed, and an invalid field receives [`Type::ERROR`](crate::Type::ERROR).
pub fn complete_classes(decls: &mut Decls) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for class in decls.classes.keys() {
        members::check_members(decls, class, &mut errors);
    }
    let order = order::sort_classes(decls, &mut errors);
    let mut overriding = overriding::OverrideResolver::new(decls);
    for &class in &order {
        members::index_members(decls, class);
        implicit::declare_dtor(decls, class);
        overriding.resolve_overrides(decls, class, &mut errors);
        implicit::complete_special_members(decls, class, &mut overriding);
        members::check_concrete_fields(decls, class, &mut errors);
    }
    decls.class_order = order;
    errors.sort_by_key(|error| error.span.start);
    errors
}
