//! Constructs and destroys complete objects, and arrays of them.

use pmir_ir::edit::Emitter;
use pmir_ir::*;

use super::Expander;

/// The arguments of a constructor call, after `this`.
#[derive(Clone, Copy)]
pub(super) enum ConstructorArguments<'a> {
    /// These values. For an array, every element receives them.
    Values(&'a [Value]),
    /// A pointer to the object to copy. For an array, each element receives the corresponding source element.
    CopyOf(Value),
}

/// An object or a nested array, viewed as a one-dimensional array of its innermost elements.
struct FlattenedArray {
    first_element: Value,
    element_count: Value,
}

impl Expander<'_> {
    /// The entry point of `structor` to call for a complete object. The base variant saves a call where the complete
    /// one only forwards to it.
    pub fn select_complete_entry_point(&self, structor: FuncId) -> FuncId {
        let function = &self.abi[structor];
        let is_defined_here = function.origin == Origin::ImplicitlyDefined || self.defined_structors.contains(structor);
        let variant =
            if is_defined_here && self.has_identical_variants(structor) { Variant::Base } else { Variant::Complete };
        function.variant(variant).expect("a non-trivial constructor or destructor has entry points")
    }

    /// Whether the complete and base variants of `structor` are equivalent.
    pub fn has_identical_variants(&self, structor: FuncId) -> bool {
        let class = self.abi[structor].this_class().expect("a constructor or destructor has a class");
        self.abi[class].facts.virtual_bases.is_empty() && !self.variant_dependent_constructors.contains(structor)
    }

    /// Returns `structor` unless it is trivial.
    pub fn filter_nontrivial(&self, structor: Option<FuncId>) -> Option<FuncId> {
        structor.filter(|&id| matches!(self.abi[id].origin, Origin::UserDeclared | Origin::ImplicitlyDefined))
    }

    /// Whether `structor` is non-trivial and may throw.
    pub fn may_throw(&self, structor: Option<FuncId>) -> bool {
        self.filter_nontrivial(structor).is_some_and(|id| !self.abi[id].attributes.noexcept)
    }

    /// The non-trivial destructor of `ty`, or of its elements.
    pub fn find_nontrivial_destructor(&self, ty: Type) -> Option<FuncId> {
        self.filter_nontrivial(self.abi[self.abi.element_class(ty)?].facts.dtor)
    }

    pub fn get_pointee_type(&self, emitter: &Emitter, pointer: Value) -> Type {
        self.abi.types.pointee(emitter.body[pointer].ty).expect("the verifier has checked for a pointer")
    }

    /// Constructs an object or an array at `address`, and returns a pointer to it.
    pub fn construct_object(
        &self,
        emitter: &mut Emitter,
        address: Value,
        ctor: Option<FuncId>,
        arguments: ConstructorArguments,
    ) -> Value {
        let Some(ctor) = self.filter_nontrivial(ctor) else {
            match arguments {
                ConstructorArguments::CopyOf(source) => emitter.emit_void(Op::Copy, &[address, source]),
                ConstructorArguments::Values([]) => {}
                // A trivial constructor with an argument is a copy constructor. A scalar has no constructor.
                ConstructorArguments::Values(&[value, ..]) => {
                    emitter.emit_void(if ctor.is_some() { Op::Copy } else { Op::Store }, &[address, value])
                }
            }
            return address;
        };
        if self.abi.types.class(self.get_pointee_type(emitter, address)).is_none() {
            let array = self.flatten_array(emitter, address);
            self.construct_elements(emitter, array.first_element, array.element_count, ctor, arguments);
            return emitter.emit(Op::Launder, emitter.body[address].ty, &[address]);
        }
        let mut args = Values::from([address]);
        match arguments {
            ConstructorArguments::Values(values) => args.extend(values),
            ConstructorArguments::CopyOf(source) => args.push(source),
        }
        emitter.emit_call(self.select_complete_entry_point(ctor), &args);
        emitter.emit(Op::Built, emitter.body[address].ty, &[address])
    }

    /// Constructs the elements in ascending order. If a constructor throws, those before it are destroyed.
    pub fn construct_elements(
        &self,
        emitter: &mut Emitter,
        first_element: Value,
        element_count: Value,
        ctor: FuncId,
        arguments: ConstructorArguments,
    ) {
        let first_source = match arguments {
            ConstructorArguments::CopyOf(source) => Some(self.flatten_array(emitter, source).first_element),
            ConstructorArguments::Values(_) => None,
        };
        let pointer_type = emitter.body[first_element].ty;
        let has_destructor = self.find_nontrivial_destructor(self.get_pointee_type(emitter, first_element)).is_some();
        emitter.emit_ascending_loop(element_count, |emitter, index| {
            let element = emitter.emit(Op::Index, pointer_type, &[first_element, index]);
            let arguments = match first_source {
                Some(first) => ConstructorArguments::CopyOf(emitter.emit(Op::Index, pointer_type, &[first, index])),
                None => arguments,
            };
            emitter.with_cleanup_scope(|emitter| {
                if !self.abi[ctor].attributes.noexcept && has_destructor {
                    emitter.push_cleanup(|emitter| self.destroy_elements(emitter, first_element, index));
                }
                self.construct_object(emitter, element, Some(ctor), arguments);
            });
        });
    }

    /// Destroys the object or array at `address`, without virtual dispatch.
    pub fn destroy_object(&self, emitter: &mut Emitter, address: Value) {
        let ty = self.get_pointee_type(emitter, address);
        let Some(dtor) = self.find_nontrivial_destructor(ty) else { return };
        if self.abi.types.class(ty).is_some() {
            emitter.emit_call(self.select_complete_entry_point(dtor), &[address]);
        } else {
            let array = self.flatten_array(emitter, address);
            self.destroy_elements(emitter, array.first_element, array.element_count);
        }
    }

    /// Destroys the elements in descending order. If a destructor throws, the remaining ones are still destroyed.
    pub fn destroy_elements(&self, emitter: &mut Emitter, first_element: Value, element_count: Value) {
        let Some(dtor) = self.find_nontrivial_destructor(self.get_pointee_type(emitter, first_element)) else { return };
        let destroy_element = |emitter: &mut Emitter, index: Value| {
            let element = emitter.emit(Op::Index, emitter.body[first_element].ty, &[first_element, index]);
            self.destroy_object(emitter, element);
        };
        emitter.emit_descending_loop(element_count, |emitter, index| {
            emitter.with_cleanup_scope(|emitter| {
                if !self.abi[dtor].attributes.noexcept {
                    emitter.push_cleanup(|emitter| emitter.emit_descending_loop(index, destroy_element));
                }
                destroy_element(emitter, index);
            });
        });
    }

    fn flatten_array(&self, emitter: &mut Emitter, address: Value) -> FlattenedArray {
        let (element_type, element_count) = self.abi.types.flatten_array_type(self.get_pointee_type(emitter, address));
        FlattenedArray {
            first_element: emitter.emit_offset(address, 0, self.abi.types.pointer_to(element_type)),
            element_count: emitter.add_bits(element_count, Type::U64),
        }
    }

    /// Calls `emit_body` for the object at `address` or, if it is an array, in a loop over its innermost elements.
    pub fn emit_for_each_element(
        &self,
        emitter: &mut Emitter,
        address: Value,
        emit_body: impl Fn(&mut Emitter, Value),
    ) {
        let FlattenedArray { first_element, element_count } = self.flatten_array(emitter, address);
        if first_element == address {
            return emit_body(emitter, address);
        }
        emitter.emit_ascending_loop(element_count, |emitter, index| {
            let element = emitter.emit(Op::Index, emitter.body[first_element].ty, &[first_element, index]);
            emit_body(emitter, element);
        });
    }
}
