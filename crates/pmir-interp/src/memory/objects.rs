//! The per-allocation record of object types and vptr writes, which the object lifetime checks maintain.

use std::collections::BTreeMap;

use pmir_ir::{Span, Type};

use crate::value::Epoch;

/// Every map is keyed by the byte offset in the allocation.
#[derive(Default)]
pub(crate) struct ObjectMetadata {
    /// The types of the outermost objects, which never overlap.
    pub types: BTreeMap<u64, Type>,
    /// The values that each vptr has had in a fully constructed object, oldest first.
    pub histories: BTreeMap<u64, Vec<VptrVersion>>,
    /// The last value that `set_vptrs` or a global's initialiser stored in each vptr.
    pub written_vptrs: BTreeMap<u64, u64>,
    /// The vptrs that a bytewise copy has overwritten.
    pub copied_vptrs: BTreeMap<u64, CopiedVptr>,
}

#[derive(Clone, Copy)]
pub(crate) struct VptrVersion {
    pub first_epoch: Epoch,
    pub vptr: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct CopiedVptr {
    pub vptr: u64,
    /// The instruction that made the copy.
    pub span: Span,
}
