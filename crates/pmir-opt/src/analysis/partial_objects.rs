//! Finds the classes for which `ptrmem_ref` does not prove that the whole object is dereferenceable.
//!
//! If the object of a `ptrmem_ref` is the result of an `offset`, only the member needs to exist. Folding a
//! `ptrmem_plus` creates such an operand too. The exemption is syntactic, and passes do not preserve it: they fold a
//! zero offset, and merge offsets into block parameters and selects.
//!
//! ```text
//! %object = offset %p, 0 : *Pair      =>    ptrmem_ref %p, %member
//! ptrmem_ref %object, %member
//! ```
//!
//! The source module is therefore scanned once, in linear time, before any pass runs. The module stores classes
//! instead of values, which stays sound because the replacement of a value has the same type.

use cranelift_entity::EntitySet;
use pmir_ir::edit::iter_instructions;
use pmir_ir::*;

pub(crate) struct PartialObjects {
    classes: EntitySet<ClassId>,
}

impl PartialObjects {
    pub fn new(module: &Module) -> Self {
        Self { classes: module.partial_object_classes.clone() }
    }

    /// Adds to [`Module::partial_object_classes`]. No pass may have folded the bodies since the previous call.
    pub fn record_classes(module: &mut Module) {
        let (types, classes) = (&module.decls.types, &mut module.partial_object_classes);
        for body in module.bodies.values().flatten() {
            for node in iter_instructions(body).map(|inst| &body[inst]) {
                if node.op == Op::PtrMemRef && body[node.pointer()].op == Op::Offset {
                    classes.extend(types.pointee_class(body[node.pointer()].ty));
                } else if node.op == Op::PtrMemPlus
                    // A sum of constants folds to a constant instead of an `offset`.
                    && node.args.iter().any(|&operand| body.constant(operand).is_none())
                    && let TypeKind::PtrMem(class, ..) = types[body[node.member_pointer()].ty]
                {
                    classes.insert(class);
                }
            }
        }
    }

    /// Whether a `ptrmem_ref` on `object` proves that all of its class is dereferenceable.
    pub fn is_whole_object(&self, decls: &Decls, body: &Body, object: Value) -> bool {
        body[object].op != Op::Offset
            && decls.types.pointee_class(body[object].ty).is_some_and(|class| !self.classes.contains(class))
    }
}
