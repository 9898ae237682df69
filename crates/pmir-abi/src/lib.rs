//! The Itanium C++ ABI as pure functions over a module's declarations, for x86-64 and AArch64.
//!
//! [`AbiTables::new`] computes the layout of every class. [`AbiTables::view`] returns an [`Abi`], through which all
//! queries are made. Vtables, VTTs and other expensive tables are built on first use and cached. Sizes and offsets are
//! in bytes unless their type is [`Bits`]. Section numbers refer to the [Itanium C++
//! ABI](https://itanium-cxx-abi.github.io/cxx-abi/abi.html).

mod address;
mod allocation_functions;
mod call;
mod cast;
mod check;
mod layout;
mod linkage;
mod mangle;
mod member_pointer;
mod references;
mod returns_twice;
mod rtti;
mod runtime_symbols;
mod scope_tree;
mod size;
mod subobject;
mod symbol;
mod table_limits;
mod target;
#[cfg(test)]
mod test_module;
mod vtable;
mod vtt;
mod zero;

use std::ops::Deref;
use std::sync::OnceLock;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use pmir_ir::{ClassId, Decls, Diagnostic, FieldId, Linkage};
use scope_tree::ScopeTree;

pub use allocation_functions::*;
pub use call::*;
pub use cast::*;
pub use layout::{Bits, ClassLayout, PrimaryBase, VirtualBase};
pub use member_pointer::*;
pub use references::Reference;
pub use rtti::*;
pub use runtime_symbols::is_runtime_symbol;
pub use size::*;
pub use subobject::*;
pub use symbol::*;
pub use target::*;
pub use vtable::*;
pub use vtt::*;
pub use zero::*;

/// The class layouts and cached ABI tables of one module, for one target.
pub struct AbiTables {
    target: Target,
    classes: PrimaryMap<ClassId, ClassTables>,
    field_offsets: SecondaryMap<FieldId, Bits>,
    scope_tree: ScopeTree,
    /// The types of the declared functions that may return twice.
    returns_twice_types: Vec<pmir_ir::Type>,
}

#[derive(Default)]
struct ClassTables {
    layout: Option<ClassLayout>,
    subobjects: OnceLock<Subobjects>,
    vtable: OnceLock<VtableGroup>,
    construction_plan: OnceLock<Box<vtable::GroupPlan>>,
    vtt: OnceLock<Vtt>,
    vtt_indices: OnceLock<vtt::VttIndices>,
    zero_plan: OnceLock<ZeroPlan>,
    shape: OnceLock<vtable::VtableShape>,
    byte_classes: OnceLock<call::ByteClasses>,
    hfa: OnceLock<Option<call::Hfa>>,
    /// Whether the class or an enclosing class has internal linkage.
    is_internal: bool,
}

impl AbiTables {
    /// Computes the layouts of the completed and verified classes of `decls`. Fails if a class or global exceeds the
    /// size limit.
    pub fn new(decls: &Decls, target: Target) -> Result<Self, Vec<Diagnostic>> {
        let is_internal = |class: ClassId| decls[class].attributes.linkage == Linkage::Internal;
        let scope_tree = ScopeTree::new(decls);
        let classes = decls
            .classes
            .values()
            .map(|class| {
                let internal = scope_tree.find_classes_along(&class.path).flatten().any(is_internal);
                ClassTables { is_internal: internal, ..ClassTables::default() }
            })
            .collect();

        let returns_twice_types = returns_twice::find_returns_twice_types(decls);
        let mut tables =
            AbiTables { target, classes, field_offsets: SecondaryMap::new(), scope_tree, returns_twice_types };
        for &class in &decls.class_order {
            let (layout, field_offsets) =
                layout::compute_layout(tables.view(decls), class).map_err(|error| vec![error])?;
            tables.classes[class].layout = Some(layout);
            for (&field, offset) in decls[class].fields.iter().zip(field_offsets) {
                tables.field_offsets[field] = offset;
            }
        }
        let abi = tables.view(decls);
        let errors: Vec<_> =
            decls.globals.values().filter_map(|global| abi.check_size(global.ty, global.span).err()).collect();
        if errors.is_empty() { Ok(tables) } else { Err(errors) }
    }

    /// Returns the target for which the layouts were computed.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Combines the tables with `decls`, the declarations from which they were built. Functions and globals may have
    /// been added since.
    pub fn view<'a>(&'a self, decls: &'a Decls) -> Abi<'a> {
        Abi { target: self.target, decls, tables: self }
    }
}

/// The interface for ABI queries on one module. It dereferences to the module's declarations.
#[derive(Clone, Copy)]
pub struct Abi<'a> {
    /// The target whose psABI applies.
    pub target: Target,
    /// The declarations of the module.
    pub decls: &'a Decls,
    tables: &'a AbiTables,
}

impl Deref for Abi<'_> {
    type Target = Decls;

    fn deref(&self) -> &Decls {
        self.decls
    }
}

impl<'a> Abi<'a> {
    fn class_tables(self, class: ClassId) -> &'a ClassTables {
        &self.tables.classes[class]
    }
}
