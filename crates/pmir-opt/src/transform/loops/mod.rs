//! Loop optimisations.

pub(crate) mod licm;
pub(crate) mod predication;
pub(crate) mod rotation;
pub(crate) mod tail_duplication;
