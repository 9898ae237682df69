//! Class hierarchy analysis with rapid type analysis: the dynamic types that an object of a given class can have.
//!
//! A class is *instantiated* if some body sets its vptrs or an initialiser names its vtable. That includes an abstract
//! base, whose vtable is in use during construction and destruction. A class is *local* if no other module can construct
//! it or derive from it. The receivers of a class are its subobjects in all of its instantiated subclasses:
//!
//! ```text
//! class Shape; class Circle: Shape; class Square: Shape      // only Circle is constructed
//! receivers of Shape: [Circle at offset 0]
//! ```
//!
//! The list is exhaustive if every subclass is local and none uses a construction vtable, since only constructors,
//! destructors and initialisers write vptrs. Otherwise it is a guess, which needs a fallback. Construction is linear in
//! the size of the module. The receivers of a class are computed on request, from a bounded number of subclasses.

use std::sync::OnceLock;

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use pmir_abi::{Abi, Symbol, VtableId, is_runtime_symbol};
use pmir_ir::edit::iter_instructions;
use pmir_ir::*;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::KnownVptr;
use crate::options::World;
use crate::tuning::TUNING;

/// The classes that only this module can construct or derive from.
pub(crate) fn find_local_classes(abi: Abi, module: &Module, world: World) -> EntitySet<ClassId> {
    let decls = &module.decls;
    let may_load_code = ["dlopen", "dlmopen", "dlsym"].iter().any(|name| decls.names.find(name).is_some());
    // A member function that is only declared is defined in a library, which then knows the class.
    let is_defined = |&id: &FuncId| {
        let needs_body = decls[id].origin == Origin::UserDeclared
            && matches!(decls[id].dispatch, Dispatch::Direct | Dispatch::Virtual);
        let entry_point = decls[id].variant(Variant::Base).unwrap_or(id);
        !needs_body || module.body(entry_point).is_some() || module.deleted_functions.contains(entry_point)
    };
    // The runtime library knows the classes in its namespaces. A global that is declared with the symbol of a vtable
    // lets an initialiser create objects without naming their class.
    let has_external_vtable_users = |class: ClassId| {
        let symbol = abi.mangle_symbol(Symbol::Vtable(VtableId::Complete(class)));
        symbol.is_ok_and(|symbol| is_runtime_symbol(&symbol) || decls.names.find(&symbol).is_some())
    };
    let is_closed = world == World::Closed && !may_load_code;
    let mut local_classes = EntitySet::new();
    for (id, class) in &decls.classes {
        if class.attributes.linkage == Linkage::Internal
            || (is_closed && class.functions.iter().all(is_defined) && !has_external_vtable_users(id))
        {
            local_classes.insert(id);
        }
    }
    local_classes
}

/// The classes whose vtable an initialiser names. Their objects can exist although no constructor runs.
pub(crate) fn find_initializer_vtables(module: &Module) -> impl Iterator<Item = ClassId> {
    let nodes = module.initializers.values().flatten().flat_map(|initializer| initializer.body.nodes.values());
    nodes.filter_map(|node| if let Op::Const(Constant::Vtable(class, _)) = node.op { Some(class) } else { None })
}

/// One possible value of a vptr: that of the subobject at `offset` in a complete object of `class`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receiver {
    pub class: ClassId,
    pub offset: u64,
}

impl Receiver {
    /// One receiver for each subobject of the class `base` in a complete object of `class`.
    pub fn collect_subobjects(abi: Abi, base: ClassId, class: ClassId) -> Vec<Self> {
        if abi.has_one_vptr(class) && abi[base].facts.dynamic && abi.derives_from(class, base) {
            return vec![Self { class, offset: 0 }];
        }
        let graph = abi.subobjects(class);
        graph.find_by_class(base).map(|index| Self { class, offset: graph[index].offset }).collect()
    }

    pub fn to_known_vptr(self, abi: Abi) -> Option<KnownVptr> {
        KnownVptr::new(abi, VtableId::Complete(self.class), self.offset as i64)
    }

    /// The constant that the vptr compares equal to.
    pub fn vptr(self) -> Constant {
        Constant::Vtable(self.class, self.offset)
    }
}

/// The possible values of the vptr of one class.
#[derive(Default)]
pub(crate) struct Receivers {
    pub known: Vec<Receiver>,
    /// Why there may be other receivers, as the text of a remark.
    pub incomplete_reason: Option<&'static str>,
}

/// A `set_vptrs` instruction.
struct VptrStore {
    class: ClassId,
    uses_vtt: bool,
}

pub(crate) struct ClassHierarchy {
    local_classes: EntitySet<ClassId>,
    instantiated_classes: EntitySet<ClassId>,
    /// The classes whose construction vtables some object may point to.
    classes_with_construction_vtables: EntitySet<ClassId>,
    direct_subclasses: SecondaryMap<ClassId, Vec<ClassId>>,
    receivers: Vec<OnceLock<Receivers>>,
}

impl ClassHierarchy {
    pub fn new(abi: Abi, module: &Module, local_classes: EntitySet<ClassId>) -> Self {
        let mut instantiated_classes = EntitySet::new();
        let mut classes_with_construction_vtables = EntitySet::new();
        for store in collect_vptr_stores(abi, module) {
            if store.uses_vtt {
                classes_with_construction_vtables.insert(store.class);
            } else {
                instantiated_classes.insert(store.class);
            }
        }
        instantiated_classes.extend(find_initializer_vtables(module));
        let mut direct_subclasses = SecondaryMap::<ClassId, Vec<ClassId>>::new();
        for (id, class) in &abi.classes {
            for base in &class.bases {
                direct_subclasses[base.class].push(id);
            }
            // Other modules probably construct the classes whose vtables this one exports.
            if class.facts.dynamic
                && !local_classes.contains(id)
                && class.facts.pure_final_overrider.is_none()
                && abi.defines_key_function(module, id) == Some(true)
            {
                instantiated_classes.insert(id);
            }
        }
        let receivers = abi.classes.keys().map(|_| OnceLock::new()).collect();
        Self { local_classes, instantiated_classes, classes_with_construction_vtables, direct_subclasses, receivers }
    }

    /// The possible values of the vptr of an object or subobject of `class`.
    pub fn get_receivers(&self, abi: Abi, class: ClassId) -> &Receivers {
        self.receivers[class.index()].get_or_init(|| self.compute_receivers(abi, class))
    }

    fn compute_receivers(&self, abi: Abi, class: ClassId) -> Receivers {
        let Some(subclasses) = self.collect_subclasses(class) else {
            return Receivers { known: Vec::new(), incomplete_reason: Some("the class has too many subclasses") };
        };
        let mut receivers = Receivers::default();
        for subclass in subclasses {
            if !self.local_classes.contains(subclass) {
                receivers.incomplete_reason = Some("code outside this module may build or derive from the class");
            } else if self.classes_with_construction_vtables.contains(subclass) {
                receivers.incomplete_reason.get_or_insert("the object may be under construction");
            }
            if self.instantiated_classes.contains(subclass) {
                receivers.known.extend(Receiver::collect_subobjects(abi, class, subclass));
            }
        }
        receivers
    }

    /// `class` and all classes derived from it, in ascending order. Returns `None` if there are too many.
    fn collect_subclasses(&self, class: ClassId) -> Option<Vec<ClassId>> {
        let mut subclasses = vec![class];
        let mut visited = FxHashSet::default();
        let mut next_index = 0;
        while let Some(&base) = subclasses.get(next_index) {
            if subclasses.len() + self.direct_subclasses[base].len() > TUNING.max_subclass_count {
                return None;
            }
            for &derived in &self.direct_subclasses[base] {
                if visited.insert(derived) {
                    subclasses.push(derived);
                }
            }
            next_index += 1;
        }
        subclasses.sort();
        Some(subclasses)
    }
}

fn collect_vptr_stores(abi: Abi, module: &Module) -> Vec<VptrStore> {
    let collect_in_body = |body: &Body| {
        let mut stores = Vec::new();
        for node in iter_instructions(body).map(|inst| &body[inst]) {
            if node.op == Op::SetVptrs
                && let Some(class) = abi.types.pointee_class(body[node.pointer()].ty)
            {
                stores.push(VptrStore { class, uses_vtt: node.vtt().is_some() });
            }
        }
        stores
    };
    let bodies: Vec<_> = module.bodies.values().flatten().collect();
    bodies.par_iter().with_min_len(module.min_task_len()).flat_map_iter(|body| collect_in_body(body)).collect()
}
