//! Interprocedural optimisations.

pub(crate) mod constant_propagation;
pub(crate) mod global_dce;
pub(crate) mod inline;
