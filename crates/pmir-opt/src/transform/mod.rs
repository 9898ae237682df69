//! The optimisation passes. No pass imports another.

pub(crate) mod dispatch;
pub(crate) mod interprocedural;
pub(crate) mod loops;
pub(crate) mod scalar;
