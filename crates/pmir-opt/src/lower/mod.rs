//! The passes that every optimisation level requires, and the folding engine. They use nothing from `transform`.

pub(crate) mod expand;
pub(crate) mod fold;
pub(crate) mod folder;
