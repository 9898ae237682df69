//! Devirtualisation: the passes that replace virtual calls, indirect calls and dynamic casts with direct code.

pub(crate) mod devirtualize;
pub(crate) mod final_methods;
pub(crate) mod single_implementation;
