//! Builds virtual table tables (VTTs, 2.6.2), and lists the vptr stores of constructors and destructors (2.6.3).

use std::sync::OnceLock;

use pmir_ir::ClassId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::vtable::build_group;
use crate::{Abi, BaseCast, Subobjects, Symbol, VtableGroup, VtableId, Word};

/// The table of vptr values that a class with virtual bases passes to the constructors and destructors of its bases.
#[derive(Debug, Default)]
pub struct Vtt {
    /// The entries, in the order that 2.6.2 specifies.
    pub entries: Vec<VttEntry>,
    /// The construction vtable groups that the entries point into, in order of first use.
    pub construction_vtables: Vec<VtableId>,
    groups: FxHashMap<VtableId, OnceLock<VtableGroup>>,
}

/// The entry indices of a class's VTT. Every base constructor call needs them, so they are computed without building
/// the construction vtables.
#[derive(Default)]
pub(crate) struct VttIndices {
    /// The start index of the sub-VTT of each direct or virtual base, keyed by its class and whether it is virtual.
    sub_vtts: FxHashMap<(ClassId, bool), usize>,
    /// The subobjects that have secondary virtual pointers, in ascending order. Their entries are the last in the
    /// sub-VTT.
    secondary_vptrs: Vec<usize>,
    /// The entry count when used as a sub-VTT, which excludes the VTTs of the virtual bases.
    length: usize,
}

impl VttIndices {
    fn new(abi: Abi, class: ClassId) -> Self {
        let mut indices = VttIndices::default();
        let mut next_index = 1;
        for base in abi[class].bases.iter().filter(|base| !base.is_virtual) {
            next_index += indices.add_sub_vtt(abi, base.class, false, next_index);
        }
        let graph = abi.subobjects(class);
        indices.secondary_vptrs = find_secondary_vptrs(abi, graph).collect();
        next_index += indices.secondary_vptrs.len();
        indices.length = next_index;
        for base in &abi.layout(class).virtual_bases {
            next_index += indices.add_sub_vtt(abi, base.class, true, next_index);
        }
        indices
    }

    fn find_secondary_vptr_entry(&self, subobject: usize) -> Option<usize> {
        let index = self.secondary_vptrs.binary_search(&subobject).ok()?;
        Some(self.length - self.secondary_vptrs.len() + index)
    }

    /// Records that the sub-VTT of `base` begins at `start`, and returns its length, which is 0 if `base` has no
    /// virtual bases.
    fn add_sub_vtt(&mut self, abi: Abi, base: ClassId, is_virtual: bool, start: usize) -> usize {
        if abi.layout(base).virtual_bases.is_empty() {
            return 0;
        }
        self.sub_vtts.insert((base, is_virtual), start);
        abi.get_vtt_indices(base).length
    }
}

/// A VTT entry, which points to an address point of a vtable group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VttEntry {
    /// The vtable group that the entry points into.
    pub vtable: VtableId,
    /// The byte offset of the address point in `vtable`.
    pub byte_offset: u64,
}

impl VttEntry {
    /// Returns the in-memory representation of this entry.
    pub fn to_word(self) -> Word {
        Word::Address(Symbol::Vtable(self.vtable), self.byte_offset as i64)
    }
}

/// One of the vptr stores to which `set_vptrs p` is lowered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VptrStore {
    /// The adjustment from `p` to the vptr. A virtual adjustment reads the primary vptr of `p`, which the first store
    /// initialises.
    pub path: BaseCast,
    /// The source of the stored pointer.
    pub value: VptrValue,
}

/// The source of the value that a [`VptrStore`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VptrValue {
    /// The address point at this byte offset in the class's complete-object vtable group.
    AddressPoint(u64),
    /// The entry at this index in the VTT argument.
    FromVtt(usize),
}

impl Vtt {
    pub(crate) fn get_construction_group(&self, abi: Abi, id: VtableId) -> &VtableGroup {
        self.groups[&id].get_or_init(|| build_group(abi, id))
    }

    /// Appends the sub-VTT of the class of `vtable`, whose offset in the complete object is `top`. It excludes the VTTs
    /// of virtual bases.
    fn append_sub_vtt(&mut self, abi: Abi, vtable: VtableId, top: u64) {
        let graph = abi.subobjects(vtable.class());
        let group = match vtable {
            VtableId::Complete(_) => OnceLock::new(),
            VtableId::Construction { .. } => {
                self.construction_vtables.push(vtable);
                OnceLock::from(build_group(abi, vtable))
            }
        };
        let entry = |subobject| {
            let group = group.get().unwrap_or_else(|| abi.vtable(vtable));
            let point = group.find_address_point(abi.offset_from_top(vtable, graph, subobject));
            VttEntry { vtable, byte_offset: point.expect("a VTT names only vptrs of its group").byte_offset() }
        };
        self.entries.push(entry(0));
        for base in graph[0].bases.iter().map(|&base| &graph[base]).filter(|base| !base.is_virtual) {
            self.append_base_sub_vtt(abi, vtable.complete(), base.class, top + base.offset);
        }
        self.entries.extend(abi.get_vtt_indices(vtable.class()).secondary_vptrs.iter().copied().map(entry));
        self.groups.insert(vtable, group);
    }

    fn append_base_sub_vtt(&mut self, abi: Abi, complete: ClassId, base: ClassId, offset: u64) {
        if !abi.layout(base).virtual_bases.is_empty() {
            self.append_sub_vtt(abi, VtableId::Construction { complete, base, offset }, offset);
        }
    }
}

/// Returns the proper bases that need a secondary virtual pointer (2.6.2): those whose vptr depends on the complete
/// object and that are not a non-virtual primary base.
fn find_secondary_vptrs(abi: Abi, graph: &Subobjects) -> impl Iterator<Item = usize> {
    (1..graph.len()).filter(move |&index| {
        let base = &graph[index];
        abi[base.class].facts.dynamic
            && graph.depends_on_complete_object(abi, index)
            && base.parent.is_none_or(|parent| graph.find_primary_base(abi, parent) != Some(index))
    })
}

impl<'a> Abi<'a> {
    /// Returns the VTT of `class`, which must have virtual bases.
    pub fn vtt(self, class: ClassId) -> &'a Vtt {
        self.class_tables(class).vtt.get_or_init(|| {
            let mut vtt = Vtt::default();
            vtt.append_sub_vtt(self, VtableId::Complete(class), 0);
            for base in &self.layout(class).virtual_bases {
                vtt.append_base_sub_vtt(self, class, base.class, base.offset);
            }
            vtt
        })
    }

    /// Returns the index in the VTT of `class` of the sub-VTT that is passed to the base-object constructor or
    /// destructor of `base`, a virtual base if `is_virtual` and otherwise a direct base. Returns `None` if `base` has
    /// no virtual bases.
    pub fn find_sub_vtt_index(self, class: ClassId, base: ClassId, is_virtual: bool) -> Option<usize> {
        self.layout(base).virtual_bases.first()?;
        self.get_vtt_indices(class).sub_vtts.get(&(base, is_virtual)).copied()
    }

    /// Returns the number of entries in the VTT of `class`, excluding the sub-VTTs of its bases.
    pub(crate) fn count_direct_vtt_entries(self, class: ClassId) -> u64 {
        1 + self.get_vtt_indices(class).secondary_vptrs.len() as u64
    }

    fn get_vtt_indices(self, class: ClassId) -> &'a VttIndices {
        self.class_tables(class).vtt_indices.get_or_init(|| VttIndices::new(self, class))
    }

    /// Returns the value of the vptr at `vptr_offset` in a complete `class` object, which is the constant `vtable C,
    /// n`.
    pub fn get_vptr_word(self, class: ClassId, vptr_offset: u64) -> Option<Word> {
        let vtable = VtableId::Complete(class);
        let point = self.vtable(vtable).find_address_point(vptr_offset.try_into().ok()?)?;
        Some(VttEntry { vtable, byte_offset: point.byte_offset() }.to_word())
    }

    /// Returns the stores of `set_vptrs p` for a complete `class` object, in execution order.
    pub fn collect_vptr_stores(self, class: ClassId) -> Vec<VptrStore> {
        let store = |point: &crate::AddressPoint| VptrStore {
            path: BaseCast { virtual_adjustment: None, offset: point.vptr_offset },
            value: VptrValue::AddressPoint(point.byte_offset()),
        };
        self.vtable(VtableId::Complete(class)).address_points.iter().map(store).collect()
    }

    /// Returns the stores of `set_vptrs p, vtt` for a `class` base subobject, in execution order.
    pub fn collect_vptr_stores_from_vtt(self, class: ClassId) -> Vec<VptrStore> {
        let (graph, vtt, group) =
            (self.subobjects(class), self.get_vtt_indices(class), self.vtable(VtableId::Complete(class)));
        let mut seen = FxHashSet::default();
        let mut stores = Vec::new();
        for (index, base) in graph.iter().enumerate().filter(|(_, base)| self[base.class].facts.dynamic) {
            if !seen.insert((base.root, base.offset)) {
                continue;
            }
            let path = self.make_base_cast(class, graph.get_base_location(index));
            let value = match vtt.find_secondary_vptr_entry(index) {
                Some(entry) => VptrValue::FromVtt(entry),
                None if index == 0 => VptrValue::FromVtt(0),
                None => VptrValue::AddressPoint(
                    group.find_address_point(path.offset).expect("a dynamic base has an address point").byte_offset(),
                ),
            };
            stores.push(VptrStore { path, value });
        }
        stores
    }
}
