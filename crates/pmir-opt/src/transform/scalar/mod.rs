//! Scalar optimisations: function passes that simplify values, memory accesses and branches.

pub(crate) mod cast_lowering;
pub(crate) mod codegen_prepare;
pub(crate) mod dead_store_elimination;
pub(crate) mod if_conversion;
pub(crate) mod jump_threading;
pub(crate) mod load_elimination;
pub(crate) mod sccp;
pub(crate) mod simplify;
pub(crate) mod sroa;
