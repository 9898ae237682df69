//! Builds the entries of a vtable group (2.5.2, 2.6.4), and selects its thunks (3.2.3).
//!
//! [`super::shape`] determines the entries of each vtable, and [`super::owners`] the subobjects that have one. For each
//! function slot, the builder finds the final overrider. The slot contains a thunk if the overrider is in a subobject
//! at a different offset, if it is outside the virtual base of the slot, or if its covariant result needs an
//! adjustment.

use pmir_ir::{ClassId, Dispatch, FuncId};
use rustc_hash::FxHashSet;

use super::overriders::{Overriders, SubobjectMethod};
use super::owners::{Owner, VtableOwners};
use super::shape::{OffsetEntry, Slot};
use super::{AddressPoint, Overrider, SlotContent, Thunk, VtableEntry, VtableGroup, VtableId};
use crate::subobject::PathAccess;
use crate::{Abi, BaseCast, Subobjects};

/// The data that all vtable groups of one class share. A base has a construction group for each class derived from it,
/// so its plan is cached, and each of those groups is built in time linear in its own size.
pub(crate) struct GroupPlan {
    owners: VtableOwners,
    overriders: Overriders,
}

impl GroupPlan {
    fn new(abi: Abi, graph: &Subobjects) -> Self {
        Self { owners: VtableOwners::new(abi, graph), overriders: Overriders::new(abi, graph) }
    }
}

pub(crate) fn build_group(abi: Abi, id: VtableId) -> VtableGroup {
    if abi.has_one_vptr(id.class())
        && abi.get_vtable_shape(id.class()).slots.iter().all(|slot| slot.last_caller_level.is_none())
    {
        return build_single_vtable_group(abi, id.class());
    }
    let graph = abi.subobjects(id.class());
    let is_complete = matches!(id, VtableId::Complete(_));
    let plan: &GroupPlan = if is_complete {
        &GroupPlan::new(abi, graph)
    } else {
        abi.class_tables(id.class()).construction_plan.get_or_init(|| Box::new(GroupPlan::new(abi, graph)))
    };
    let builder = GroupBuilder { abi, id, graph, plan };
    let mut group = VtableGroup::default();
    for owner in plan.owners.select_for_group(abi, id) {
        builder.add_vtable(&mut group, owner);
    }
    if is_complete && abi.virtual_declarations(id.class()).next().is_some() {
        builder.collect_thunks(&mut group);
    }
    group
}

/// Builds a group that has one vtable and no thunks. It does not traverse the bases, which avoids quadratic time on a
/// deep single-inheritance chain.
fn build_single_vtable_group(abi: Abi, class: ClassId) -> VtableGroup {
    let entry = |slot: &Slot| {
        let function = abi.get_entry_point(slot.declaration, slot.variant);
        let overrider = Overrider { function, this_offset: 0, result: BaseCast::default() };
        VtableEntry::Function(overrider, get_pure_or_deleted_content(abi, function).unwrap_or(SlotContent::Direct))
    };
    let mut group = VtableGroup::default();
    group.add_vtable(abi, class, class, 0, abi.get_vtable_shape(class).slots.iter().map(entry).collect());
    group
}

/// Returns the slot content for `function` if it is pure or deleted.
fn get_pure_or_deleted_content(abi: Abi, function: FuncId) -> Option<SlotContent> {
    match abi[function].dispatch {
        Dispatch::Pure => Some(SlotContent::Pure),
        Dispatch::Deleted => Some(SlotContent::Deleted),
        Dispatch::Direct | Dispatch::Virtual => None,
    }
}

impl VtableGroup {
    /// Appends the offset to top, the RTTI pointer of `class` and `functions`, for the subobject of type `owner` at
    /// `vptr_offset`. The caller has appended the vcall and vbase offsets.
    fn add_vtable(&mut self, abi: Abi, class: ClassId, owner: ClassId, vptr_offset: i64, functions: Vec<VtableEntry>) {
        self.entries.extend([VtableEntry::OffsetToTop(-vptr_offset), VtableEntry::Rtti(class, abi[class].ty)]);
        let (index, slots) = (self.entries.len(), functions.len());
        self.by_offset.insert(vptr_offset, self.address_points.len());
        self.address_points.push(AddressPoint { class: owner, vptr_offset, index, slot_count: slots });
        self.entries.extend(functions);
    }
}

/// Returns whether the complete `class` has a covariant thunk in `slot` although no class in its primary base chain
/// overrides the function. That requires an overrider in another base that shares a virtual base with the chain.
fn has_covariant_thunk(abi: Abi, class: ClassId, slot: Slot) -> bool {
    if abi[class].facts.virtual_bases.is_empty() {
        return false;
    }
    let graph = abi.subobjects(class);
    let mut chain = std::iter::successors(Some(0), |&index| graph.find_primary_base(abi, index));
    let declaring_subobject =
        chain.nth((abi.get_vtable_shape(class).level - slot.level) as usize).expect("the slot is inherited");
    let method = SubobjectMethod { declaration: slot.declaration, subobject: declaring_subobject };
    let overrider = Overriders::new(abi, graph).find_final_overrider(abi, graph, method);
    abi.needs_return_adjustment(overrider.declaration, slot.declaration)
}

struct GroupBuilder<'a> {
    abi: Abi<'a>,
    id: VtableId,
    graph: &'a Subobjects,
    plan: &'a GroupPlan,
}

impl GroupBuilder<'_> {
    fn get_offset(&self, subobject: usize) -> i64 {
        self.abi.offset_from_top(self.id, self.graph, subobject)
    }

    fn find_overrider(&self, method: SubobjectMethod) -> SubobjectMethod {
        self.plan.overriders.find_final_overrider(self.abi, self.graph, method)
    }

    fn add_vtable(&self, group: &mut VtableGroup, owner: &Owner) {
        let (abi, graph, vptr_offset) = (self.abi, self.graph, self.get_offset(owner.subobject));
        let subobject = &graph[owner.subobject];
        let find_virtual_base = |class| graph.find_virtual_base(class).expect("virtual bases are inherited");
        for &offset in abi.get_offset_entries(subobject.class, subobject.is_virtual).entries.iter().rev() {
            group.entries.push(match offset {
                OffsetEntry::Vbase(base) => {
                    VtableEntry::VbaseOffset(base, self.get_offset(find_virtual_base(base)) - vptr_offset)
                }
                OffsetEntry::Vcall { declaration, virtual_base, offset } => {
                    let class = abi[declaration].this_class().expect("a virtual function is a member");
                    let declaring_subobject = graph.find(class, graph[find_virtual_base(virtual_base)].offset + offset);
                    let declaring_subobject =
                        declaring_subobject.expect("the virtual base contains the declaring class");
                    let overrider =
                        self.find_overrider(SubobjectMethod { declaration, subobject: declaring_subobject });
                    VtableEntry::VcallOffset(declaration, self.get_offset(overrider.subobject) - vptr_offset)
                }
            });
        }
        let functions = self.build_function_entries(owner, |slot| slot.last_caller_level.unwrap_or(slot.level));
        group.add_vtable(abi, self.id.class(), subobject.class, vptr_offset, functions);
    }

    /// Collects the thunks for this class's functions that the vtable of any derived class may reference, whether pmir,
    /// g++ or Clang compiles it.
    fn collect_thunks(&self, group: &mut VtableGroup) {
        let (abi, graph) = (self.abi, self.graph);
        // In a derived class, a virtual primary base may be at a different offset and have its own vtable.
        let candidates = self.plan.owners.candidates.iter();
        let mut entries = Vec::new();
        for owner in candidates.filter(|owner| abi[graph[owner.subobject].class].facts.polymorphic) {
            entries.extend(self.build_function_entries(owner, |slot| slot.last_caller_level.unwrap_or(slot.level)));
            if abi
                .get_vtable_shape(graph[owner.subobject].class)
                .slots
                .iter()
                .any(|slot| slot.last_caller_level.is_some())
            {
                // Clang starts a covariant thunk at the class that declares the slot's function.
                entries.extend(self.build_function_entries(owner, |slot| slot.level));
            }
        }
        let mut seen = FxHashSet::default();
        for entry in entries {
            let VtableEntry::Function(_, SlotContent::Thunk(thunk)) = entry else { continue };
            // g++ builds a thunk that adjusts both `this` and the result from one that adjusts only the result.
            let result_only =
                (!thunk.result.is_identity()).then_some(Thunk { this_offset: 0, vcall_offset_offset: None, ..thunk });
            if abi[thunk.function].this_class() == Some(self.id.class()) {
                let thunks = group.thunks.entry(thunk.function).or_default();
                for thunk in std::iter::once(thunk).chain(result_only) {
                    if seen.insert(thunk) {
                        thunks.push(thunk);
                    }
                }
            }
        }
    }

    /// Builds the function slots of `owner`'s vtable. `get_caller_level` returns the level in the primary base chain
    /// whose `this` pointer the callers of a slot pass.
    fn build_function_entries(&self, owner: &Owner, get_caller_level: fn(Slot) -> u32) -> Vec<VtableEntry> {
        let shape = self.abi.get_vtable_shape(self.graph[owner.subobject].class);
        if shape.slots.is_empty() {
            return Vec::new();
        }
        let primary_chain = owner.get_primary_chain(self.abi, self.graph);
        let (chain, owner) = (&primary_chain.subobjects, owner.subobject);
        // The bases in `chain[..shared_length]` are at the owner's offset, and so share its vptr.
        let is_displaced = |&index: &usize| self.get_offset(chain[index]) != self.get_offset(owner);
        let shared_length =
            primary_chain.virtual_base_indices.iter().copied().find(is_displaced).unwrap_or(chain.len());
        let get_subobject = |level: u32| chain[(shape.level - level) as usize];
        let shares_vptr = |level: u32| ((shape.level - level) as usize) < shared_length;

        let mut entries = Vec::with_capacity(shape.slots.len());
        for &slot in &shape.slots {
            let is_caller = |&level: &u32| !has_covariant_thunk(self.abi, self.graph[get_subobject(level)].class, slot);
            let caller_level = match (slot.level + 1..=get_caller_level(slot)).rev().find(is_caller) {
                Some(level) if shares_vptr(level) => level,
                _ => slot.level,
            };
            let (overrider, content) =
                self.build_slot(slot, owner, get_subobject(slot.level), get_subobject(caller_level));
            let content = if shares_vptr(slot.overrider_level) { content } else { SlotContent::Unused };
            entries.push(VtableEntry::Function(overrider, content));
        }
        entries
    }

    /// Computes the adjustment from `from`, the result class of `overrider`, to the result class of the function in
    /// `declaring_subobject`. That base is ambiguous, so the conversion follows the intermediate overriders, each
    /// of which is an unambiguous step.
    fn compute_ambiguous_return_adjustment(
        &self,
        from: ClassId,
        overrider: SubobjectMethod,
        declaring_subobject: usize,
    ) -> BaseCast {
        let SubobjectMethod { declaration, subobject: overrider_subobject } = overrider;
        let (abi, graph, result_graph) = (self.abi, self.graph, self.abi.subobjects(from));
        let is_on_path =
            |&base: &usize| graph.collect_reachable(abi, base, PathAccess::Any).contains(&declaring_subobject);
        let path = std::iter::successors(Some(overrider_subobject), |&index| {
            graph[index].bases.iter().copied().find(is_on_path)
        });
        let find_declaration = |index: usize| {
            abi.virtual_declarations(graph[index].class).find(|&(_, key)| key == abi.get_override_key(declaration))
        };
        let classes =
            path.filter_map(|index| abi.types.pointee_class(abi.signature(find_declaration(index)?.0).result));
        let target = classes.fold(0, |derived, class| {
            let mut bases = result_graph.collect_reachable(abi, derived, PathAccess::Any).into_iter();
            bases
                .find(|&base| result_graph[base].class == class)
                .expect("a covariant result is derived from the one that it overrides")
        });
        abi.make_base_cast(from, result_graph.get_base_location(target))
    }

    /// Returns the final overrider and the content of `slot` in the vtable of `owner`. The slot's function is declared in
    /// `declaring_subobject`, and is called with a pointer to the subobject `caller`.
    fn build_slot(
        &self,
        slot: Slot,
        owner: usize,
        declaring_subobject: usize,
        caller: usize,
    ) -> (Overrider, SlotContent) {
        let (abi, graph) = (self.abi, self.graph);
        let overrider =
            self.find_overrider(SubobjectMethod { declaration: slot.declaration, subobject: declaring_subobject });
        let SubobjectMethod { declaration, subobject: overrider_subobject } = overrider;
        let function = abi.get_entry_point(declaration, slot.variant);
        let result = match abi.get_covariant_classes(declaration, slot.declaration) {
            None => BaseCast::default(),
            Some((from, to)) if abi.subobjects(from).find_by_class(to).nth(1).is_some() => {
                self.compute_ambiguous_return_adjustment(from, overrider, declaring_subobject)
            }
            Some((from, to)) => abi.compute_upcast(from, to),
        };

        let root = graph[caller].root;
        let (non_virtual_target, vcall_slot) = if root == graph[overrider_subobject].root {
            (overrider_subobject, None)
        } else {
            (
                root,
                Some(
                    abi.get_offset_entries(graph[root].class, true)
                        .get_vcall_offset_offset(abi.get_override_key(declaration)),
                ),
            )
        };
        let this_offset = self.get_offset(non_virtual_target) - self.get_offset(caller);
        let content = match get_pure_or_deleted_content(abi, function) {
            Some(content) => content,
            _ if this_offset == 0 && vcall_slot.is_none() && result.is_identity() => SlotContent::Direct,
            _ => SlotContent::Thunk(Thunk { function, this_offset, vcall_offset_offset: vcall_slot, result }),
        };
        (
            Overrider { function, this_offset: self.get_offset(overrider_subobject) - self.get_offset(owner), result },
            content,
        )
    }
}
