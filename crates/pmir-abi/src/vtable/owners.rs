//! Which subobjects own a vtable in a group (2.5.2).
//!
//! A dynamic subobject owns a vtable unless it shares the vptr of a derived subobject as its primary base. A
//! non-virtual primary base always shares it. A virtual one shares it only if the complete object has both at the same
//! offset, so that is the only question to ask again for each construction group of a class.

use std::iter::successors;
use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use super::VtableId;
use crate::{Abi, Subobjects};

/// The subobjects of one class that own a vtable in some complete object.
pub(super) struct VtableOwners {
    /// The possible owners, in inheritance graph order.
    pub(super) candidates: Vec<Owner>,
    virtual_primaries: Vec<VirtualPrimary>,
}

/// A dynamic subobject that is not the non-virtual primary base of another.
pub(super) struct Owner {
    pub(super) subobject: usize,
    primary_chain: OnceLock<PrimaryChain>,
}

struct VirtualPrimary {
    derived: usize,
    base: usize,
}

/// A subobject followed by its direct and indirect primary bases.
pub(super) struct PrimaryChain {
    pub(super) subobjects: Vec<usize>,
    /// The indices in `subobjects` of the virtual bases. Only there can the offset change.
    pub(super) virtual_base_indices: Vec<usize>,
}

impl VtableOwners {
    pub(super) fn new(abi: Abi, graph: &Subobjects) -> Self {
        let mut is_non_virtual_primary = vec![false; graph.len()];
        let (mut candidates, mut virtual_primaries) = (Vec::new(), Vec::new());
        // A subobject precedes its non-virtual bases.
        for subobject in (0..graph.len()).filter(|&index| abi[graph[index].class].facts.dynamic) {
            match graph.find_primary_base(abi, subobject) {
                Some(base) if graph[base].is_virtual => {
                    virtual_primaries.push(VirtualPrimary { derived: subobject, base })
                }
                Some(base) => is_non_virtual_primary[base] = true,
                None => {}
            }
            if !is_non_virtual_primary[subobject] {
                candidates.push(Owner { subobject, primary_chain: OnceLock::new() });
            }
        }
        Self { candidates, virtual_primaries }
    }

    /// Returns the owners of the vtables in the group `id`, in the order of their vtables.
    pub(super) fn select_for_group(&self, abi: Abi, id: VtableId) -> Vec<&Owner> {
        let graph = abi.subobjects(id.class());
        let get_offset = |subobject| abi.offset_from_top(id, graph, subobject);
        let shared_primaries: FxHashSet<usize> = (self.virtual_primaries.iter())
            .filter(|primary| get_offset(primary.base) == get_offset(primary.derived))
            .map(|primary| primary.base)
            .collect();
        let is_complete = matches!(id, VtableId::Complete(_));
        let mut owners: Vec<&Owner> = (self.candidates.iter())
            .filter(|owner| !shared_primaries.contains(&owner.subobject))
            .filter(|owner| is_complete || graph.depends_on_complete_object(abi, owner.subobject))
            .collect();
        owners.sort_by_key(|owner| graph[owner.subobject].root);
        owners
    }
}

impl Owner {
    pub(super) fn get_primary_chain(&self, abi: Abi, graph: &Subobjects) -> &PrimaryChain {
        self.primary_chain.get_or_init(|| {
            let subobjects: Vec<_> =
                successors(Some(self.subobject), |&derived| graph.find_primary_base(abi, derived)).collect();
            let virtual_base_indices =
                (0..subobjects.len()).filter(|&index| graph[subobjects[index]].is_virtual).collect();
            PrimaryChain { subobjects, virtual_base_indices }
        })
    }
}
