//! Decides when the dynamic type at an address is invariant, so that a vptr need not be reloaded after a call.
//!
//! C++ requires `std::launder` to reach a new object of another type through an old pointer ([basic.life]), so all
//! dispatch through one pointer finds one dynamic type. The optimiser compares addresses, not pointers, so it must
//! exclude the two cases in which a program reuses an address without `launder`: a member of a union, and an object in
//! a buffer of another type. The first is a property of the class. For the second, the definition of the pointer is
//! followed backwards, and must not cast from an unrelated type, except from the result of `operator new`.
//!
//! ```text
//! %a = upcast *Shape, %circle      // invariant
//! %b = bitcast *Shape, %buffer     // not invariant: the buffer may be reused
//! ```
//!
//! Construction is linear in the number of fields and bases, and a query takes constant time.

use cranelift_entity::EntitySet;
use pmir_ir::*;

use super::is_object_allocation;
use crate::tuning::TUNING;

pub(crate) struct TypeStability {
    /// The classes that are the type of a subobject of some union.
    union_member_classes: EntitySet<ClassId>,
}

impl TypeStability {
    pub fn new(decls: &Decls) -> Self {
        let mut union_member_classes = EntitySet::new();
        // In this order, a class is visited before its bases and the classes of its members.
        for &class in decls.class_order.iter().rev() {
            if decls[class].kind == ClassKind::Union || union_member_classes.contains(class) {
                union_member_classes.extend(decls[class].bases.iter().map(|base| base.class));
                let member_types =
                    decls[class].fields.iter().map(|&field| decls.types.flatten_array_type(decls[field].ty).0);
                union_member_classes.extend(member_types.filter_map(|ty| decls.types.class(ty)));
            }
        }
        Self { union_member_classes }
    }

    /// Whether `object` may point into a union.
    pub fn may_be_in_union(&self, decls: &Decls, body: &Body, object: Value) -> bool {
        decls.types.pointee_class(body[object].ty).is_some_and(|class| self.union_member_classes.contains(class))
    }

    /// Whether all dispatch at the address of `object` finds one dynamic type, even across calls.
    pub fn has_invariant_type(&self, decls: &Decls, body: &Body, object: Value) -> bool {
        let get_class = |pointer: Value| decls.types.pointee_class(body[pointer].ty);
        let Some(mut class) = get_class(object) else { return false };
        if self.union_member_classes.contains(class) {
            return false;
        }
        let mut pointer = object;
        for _ in 0..TUNING.max_pointer_lookup_depth {
            let op = body[pointer].op;
            if !matches!(op, Op::Field(_) | Op::Element | Op::Upcast | Op::Downcast | Op::Offset | Op::Bitcast) {
                return true;
            }
            pointer = body[pointer].pointer();
            let is_related = |other| decls.derives_from(other, class) || decls.derives_from(class, other);
            if matches!(op, Op::Offset | Op::Bitcast)
                && !is_object_allocation(decls, body[pointer].op)
                && !get_class(pointer).is_some_and(is_related)
            {
                return false;
            }
            class = get_class(pointer).unwrap_or(class);
        }
        false
    }
}
