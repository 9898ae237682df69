//! Collects the virtual bases of a class in inheritance graph order, and selects its primary base (2.4 I).

use pmir_ir::ClassId;

use super::{BaseLocation, ClassLayout, PrimaryBase, VirtualBase};
use crate::Abi;

/// A base class that is allocated as a unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Component {
    /// The direct non-virtual base at this index in the base list.
    Direct(usize),
    Virtual(ClassId),
}

/// For each virtual base that is an indirect primary base, the component and offset of the first base that has it as
/// its primary base.
pub(super) type IndirectPrimaries = Vec<Option<(Component, u64)>>;

/// Sets the primary base and the virtual bases of `layout`, without their offsets.
pub(super) fn select_primary_base(abi: Abi, class: ClassId, layout: &mut ClassLayout) -> IndirectPrimaries {
    let mut indirect_primaries = IndirectPrimaries::new();
    for (index, base) in abi[class].bases.iter().enumerate() {
        let component = if base.is_virtual { Component::Virtual(base.class) } else { Component::Direct(index) };
        let direct_virtual_base = base.is_virtual.then_some((base.class, None));
        let inherited = abi.layout(base.class).virtual_bases.iter().map(|base| (base.class, base.primary_location));
        for (class, primary_location) in direct_virtual_base.into_iter().chain(inherited) {
            let virtual_index = *layout.virtual_base_index.entry(class).or_insert_with(|| {
                layout.virtual_bases.push(VirtualBase { class, offset: 0, primary_location: None });
                indirect_primaries.push(None);
                indirect_primaries.len() as u32 - 1
            });
            let to_component =
                |BaseLocation { virtual_base, offset }| (virtual_base.map_or(component, Component::Virtual), offset);
            indirect_primaries[virtual_index as usize] =
                indirect_primaries[virtual_index as usize].or(primary_location.map(to_component));
        }
    }

    let direct = abi[class].bases.iter().find(|base| !base.is_virtual && abi[base.class].facts.dynamic);
    let mut nearly_empty = (0..indirect_primaries.len())
        .filter(|&virtual_index| abi.layout(layout.virtual_bases[virtual_index].class).is_nearly_empty);
    if let Some(base) = direct {
        layout.primary_base = Some(PrimaryBase { class: base.class, is_virtual: false });
    } else if let Some(virtual_index) =
        nearly_empty.clone().find(|&virtual_index| indirect_primaries[virtual_index].is_none()).or(nearly_empty.next())
    {
        indirect_primaries[virtual_index] = None;
        layout.virtual_bases[virtual_index].primary_location = Some(BaseLocation { virtual_base: None, offset: 0 });
        layout.primary_base = Some(PrimaryBase { class: layout.virtual_bases[virtual_index].class, is_virtual: true });
    }
    indirect_primaries
}
