//! Derived-to-base pointer conversions, and compile-time evaluation of `dynamic_cast` (2.9.7).

use pmir_ir::ClassId;

use crate::layout::BaseLocation;
use crate::subobject::PathAccess;
use crate::{Abi, Subobjects, VtableId};

/// The value of [`Abi::compute_dyncast_hint`] when the source is not a public base of the target, so that only a cross cast can
/// succeed.
pub const NOT_A_PUBLIC_BASE: i64 = -2;

/// The adjustment that converts a non-null derived pointer to a base pointer: an optional virtual adjustment, followed
/// by a non-virtual one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BaseCast {
    /// The adjustment to the virtual base that is or contains the target base.
    pub virtual_adjustment: Option<VirtualStep>,
    /// The non-virtual byte offset, which is added last.
    pub offset: i64,
}

/// A virtual adjustment, which loads a virtual base offset from the object's vtable and adds it to the pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VirtualStep {
    /// The virtual base that the adjusted pointer points to.
    pub base: ClassId,
    /// The negative byte offset of the virtual base offset from the vtable's address point.
    pub vbase_offset_offset: i64,
}

impl BaseCast {
    /// Returns whether the conversion leaves the pointer unchanged.
    pub fn is_identity(self) -> bool {
        self == BaseCast::default()
    }

    /// Returns the total byte offset, or `None` if it depends on the dynamic type.
    pub fn static_offset(self) -> Option<i64> {
        self.virtual_adjustment.is_none().then_some(self.offset)
    }
}

impl Abi<'_> {
    /// Returns the adjustment from `derived` to `base`, which must be `derived` itself, a direct base or an unambiguous
    /// base.
    pub fn compute_upcast(self, derived: ClassId, base: ClassId) -> BaseCast {
        self.make_base_cast(derived, self.locate_base(derived, base))
    }

    pub(crate) fn make_base_cast(self, derived: ClassId, location: BaseLocation) -> BaseCast {
        let virtual_step = location
            .virtual_base
            .map(|base| VirtualStep { base, vbase_offset_offset: self.get_vbase_offset_offset(derived, base) });
        BaseCast { virtual_adjustment: virtual_step, offset: location.offset as i64 }
    }

    /// Returns the offset of `base` in a complete `derived` object. For a non-virtual base it is valid in any `derived`
    /// subobject, and `downcast` subtracts it.
    pub fn get_base_offset(self, derived: ClassId, base: ClassId) -> i64 {
        let BaseLocation { virtual_base, offset } = self.locate_base(derived, base);
        (offset
            + virtual_base.and_then(|virtual_base| self.layout(derived).virtual_base_offset(virtual_base)).unwrap_or(0))
            as i64
    }

    /// Returns the location of `base` in `derived`.
    pub(crate) fn locate_base(self, derived: ClassId, base: ClassId) -> BaseLocation {
        if derived == base {
            return BaseLocation::ZERO;
        }
        if let Some(index) = self.find_direct_base(derived, base) {
            if self[derived].bases[index].is_virtual {
                return BaseLocation { virtual_base: Some(base), offset: 0 };
            }
            return BaseLocation { virtual_base: None, offset: self.layout(derived).base_offsets[index] };
        }
        let graph = self.subobjects(derived);
        graph.get_base_location(graph.find_by_class(base).next().expect("a verified cast names a base"))
    }

    /// Evaluates `dyncast` from the `source` subobject at `source_offset` to `target`, in an object whose vptrs point
    /// into `vtable`. Returns the offset of the result, or `None` for null. Both offsets are relative to the top of the
    /// object (see [`VtableId::class`]).
    pub fn evaluate_dyncast(
        self,
        vtable: VtableId,
        source: ClassId,
        source_offset: i64,
        target: ClassId,
    ) -> Option<i64> {
        let graph = self.subobjects(vtable.class());
        let offset = |index| self.offset_from_top(vtable, graph, index);
        let source = graph.find_by_class(source).find(|&index| offset(index) == source_offset)?;
        let has_path = |from, to, access| graph.collect_reachable(self, from, access).contains(&to);

        // An upcast to a unique base of `source`.
        let bases = graph.collect_reachable(self, source, PathAccess::Any);
        if let Some(base) = get_single(bases.into_iter().filter(|&base| graph[base].class == target)) {
            return Some(offset(base));
        }
        // A downcast to the only `target` that contains `source`, which must be its public base.
        let containers = graph.find_by_class(target).filter(|&derived| has_path(derived, source, PathAccess::Any));
        if let Some(derived) = get_single(containers)
            && has_path(derived, source, PathAccess::Public)
        {
            return Some(offset(derived));
        }
        // A cross cast between public bases of the most derived object.
        let sibling = get_single(graph.find_by_class(target))?;
        if graph[sibling].is_public && graph[source].is_public { Some(offset(sibling)) } else { None }
    }

    /// Returns the `src2dst_offset` argument of `__dynamic_cast`. It is the offset of `source` in `target` if that is a
    /// unique public non-virtual base, -2 if it is not a public base, -3 if it is a repeated non-virtual one, and
    /// otherwise -1.
    pub fn compute_dyncast_hint(self, source: ClassId, target: ClassId) -> i64 {
        let graph = self.subobjects(target);
        let mut public_bases = graph.find_by_class(source).map(|index| &graph[index]).filter(|base| base.is_public);
        if public_bases.clone().any(|base| base.root != 0) {
            return -1;
        }
        match (public_bases.next(), public_bases.next()) {
            (None, _) => NOT_A_PUBLIC_BASE,
            (Some(base), None) => base.offset as i64,
            _ => -3,
        }
    }

    /// Returns the offset of `subobject` from the top of the object that `vtable` describes. `graph` is the inheritance
    /// graph of the vtable's class.
    pub(crate) fn offset_from_top(self, vtable: VtableId, graph: &Subobjects, subobject: usize) -> i64 {
        let (offset, root) = (graph[subobject].offset as i64, &graph[graph[subobject].root]);
        match vtable {
            VtableId::Construction { complete, offset: top, .. } if root.is_virtual => {
                let root_offset =
                    self.layout(complete).virtual_base_offset(root.class).expect("virtual bases are inherited");
                offset - root.offset as i64 + root_offset as i64 - top as i64
            }
            _ => offset,
        }
    }
}

fn get_single<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    if items.next().is_some() { None } else { Some(first) }
}
