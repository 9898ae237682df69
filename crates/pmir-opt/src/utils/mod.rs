//! Transformations that several passes share.

mod direct_calls;
mod preheaders;
mod simplify_cfg;

pub(crate) use direct_calls::*;
pub(crate) use preheaders::*;
pub(crate) use simplify_cfg::*;
