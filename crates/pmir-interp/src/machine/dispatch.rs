//! Vptrs, virtual dispatch and class casts.
//!
//! The interpreter has no vtables. A vptr is the address of an opaque allocation, which identifies an [`ObjectView`]
//! and an offset in it. Dispatch looks up that descriptor, and searches the subobject graph for the final overrider.
//! The result is cached for each pair of a vptr and a method.

use std::cell::OnceCell;
use std::rc::Rc;

use pmir_abi::{Abi, VtableId};
use pmir_ir::{ClassId, Dispatch, FuncId, FunctionKind, Span, Type};
use rustc_hash::FxHashMap;

use crate::error::{InterpResult, Stop};
use crate::hierarchy::{ObjectView, Overriders, SubobjectGraph, SubobjectId};
use crate::interner::Interner;
use crate::machine::Machine;
use crate::machine::symbols::ReceiverPassing;
use crate::memory::{AccessKind, StorageKind};
use crate::value::{Callee, ConversionId, Immediate, MaskedBits, Pointer, Repr};

/// The dynamic type and the subobject that a vptr value identifies.
#[derive(Clone)]
struct VptrDescriptor {
    address: u64,
    view: ObjectView,
    /// The graph is built on the first dispatch, because most vptrs in a long chain of constructors are never used.
    graph: Rc<OnceCell<SubobjectGraph>>,
    /// The offset of the vptr in the complete object.
    offset: i64,
}

impl VptrDescriptor {
    fn get_graph(&self, abi: Abi) -> &SubobjectGraph {
        self.graph.get_or_init(|| SubobjectGraph::new(abi, self.view))
    }
}

/// A vptr of an object, and the value that it must have.
#[derive(Clone, Copy)]
pub(crate) struct VptrField {
    /// The byte offset from the start of the object.
    pub offset: i64,
    pub value: Pointer,
}

/// The result of virtual dispatch.
#[derive(Clone, Copy)]
pub(crate) struct DispatchTarget {
    pub callee: Callee,
    pub this_adjustment: i64,
}

#[derive(Default)]
pub(crate) struct Vptrs {
    by_view: FxHashMap<ObjectView, Rc<[VptrField]>>,
    by_address: FxHashMap<u64, VptrDescriptor>,
    vtts: FxHashMap<ClassId, Pointer>,
    /// Maps the address of each VTT entry to the base subobject that it is used to construct.
    sub_vtts: FxHashMap<u64, ObjectView>,
    /// The cached result of dispatch for a vptr value and a method.
    overriders: FxHashMap<(u64, FuncId), DispatchTarget>,
    /// For each covariant conversion, the sequence of classes that the result is cast through, starting with the
    /// overrider's.
    conversions: Interner<Rc<[ClassId]>>,
    /// The cached adjustment of a `dyncast`, by vptr value, source class and target class. It is `None` if the cast
    /// fails.
    casts: FxHashMap<(u64, ClassId, ClassId), Option<i64>>,
}

impl Vptrs {
    /// Returns the dynamic type of an object whose vptr has the value `address`.
    pub fn find_class(&self, address: u64) -> Option<ClassId> {
        self.by_address.get(&address).map(|vptr| vptr.view.class)
    }
}

impl Machine<'_> {
    pub(crate) fn get_vptrs(&mut self, view: ObjectView) -> InterpResult<Rc<[VptrField]>> {
        if let Some(cached) = self.vptrs.by_view.get(&view) {
            return Ok(Rc::clone(cached));
        }
        let (graph, mut vptrs) = (Rc::default(), Vec::new());
        for offset in self.hierarchy.compute_vptr_offsets(self.abi, view) {
            let pointer = self.memory.allocate(0, 8, StorageKind::Opaque, Span::NONE)?;
            let address = pointer.address;
            self.vptrs.by_address.insert(address, VptrDescriptor { address, view, graph: Rc::clone(&graph), offset });
            vptrs.push(VptrField { offset: offset - view.offset, value: pointer });
        }
        Ok(Rc::clone(self.vptrs.by_view.entry(view).or_insert(vptrs.into())))
    }

    /// Evaluates the constant `vtable class, offset`.
    pub(crate) fn get_vtable_address(&mut self, class: ClassId, offset: u64) -> InterpResult<Pointer> {
        let vptrs = self.get_vptrs(ObjectView::new_complete(class))?;
        let found = vptrs.iter().find(|vptr| vptr.offset == offset as i64).map(|vptr| vptr.value);
        found.ok_or_else(|| Stop::new_ub(format!("`{}` has no vptr at byte {offset}", self.abi.class_name(class))))
    }

    pub(crate) fn get_vtt_address(&mut self, class: ClassId) -> InterpResult<Pointer> {
        if let Some(&cached) = self.vptrs.vtts.get(&class) {
            return Ok(cached);
        }
        let entries = &self.abi.vtt(class).entries;
        let vtt = self.memory.allocate(8 * entries.len() as u64, 8, StorageKind::Constant, Span::NONE)?;
        for (entry, index) in entries.iter().zip(0..) {
            let offset = if let VtableId::Construction { offset, .. } = entry.vtable { offset as i64 } else { 0 };
            let view = ObjectView { class: entry.vtable.class(), offset, complete: class };
            self.vptrs.sub_vtts.insert(vtt.address + 8 * index, view);
        }
        self.vptrs.vtts.insert(class, vtt);
        Ok(vtt)
    }

    pub(crate) fn set_vptrs(&mut self, object: Pointer, class: ClassId, vtt: Option<Pointer>) -> InterpResult {
        let view = match vtt.map(|vtt| self.vptrs.sub_vtts.get(&vtt.address)) {
            None => ObjectView::new_complete(class),
            Some(Some(&view)) if view.class == class => view,
            Some(_) => {
                return Err(Stop::new_ub(format!("the operand is not a VTT for a `{}`", self.abi.class_name(class))));
            }
        };
        for &VptrField { offset, value: vptr } in self.get_vptrs(view)?.iter() {
            self.store_value(object.add_offset(offset), Repr::Pointer, Immediate::Pointer(vptr))?;
            self.record_written_vptr(object.add_offset(offset), vptr.address);
        }
        Ok(())
    }

    fn read_vptr(&self, object: Pointer) -> InterpResult<&VptrDescriptor> {
        let MaskedBits { bits: address, uninit_mask } =
            self.memory.read_word(self.memory.check_access(object, 8, AccessKind::Read)?);
        let message = match (self.vptrs.by_address.get(&address), uninit_mask) {
            (Some(_), 0) if !self.is_written_vptr(object, address) => {
                let message = "dispatch through a vptr that was copied: only constructors and destructors write one";
                let copy = self.find_vptr_copy(object, address).unwrap_or(Span::NONE);
                return Err(Stop::new_ub(message).with_label(copy, "copied here"));
            }
            (Some(vptr), 0) => return self.check_not_stale(object, address).map(|()| vptr),
            (None, 0) if self.memory.is_foreign(object) => {
                return Err(Stop::new_unsupported("dispatch on an object that compiled C++ constructed"));
            }
            (Some(_), _) => "dispatch through a stale pointer: the object has been destroyed",
            (None, 0) => "dispatch on an object that has no vptr: it was never constructed, or has been overwritten",
            (None, _) => "dispatch on an uninitialised object: it was never constructed",
        };
        Err(self.add_object_label(Stop::new_ub(message), object))
    }

    /// Returns the vptr of `object`, and the subobject of `class` that `object` points to.
    fn identify_subobject(&self, object: Pointer, class: ClassId) -> InterpResult<(&VptrDescriptor, SubobjectId)> {
        let vptr = self.read_vptr(object)?;
        let subobject = vptr.get_graph(self.abi).find_subobject(class, vptr.offset).ok_or_else(|| {
            let (actual, expected) = (self.abi.class_name(vptr.view.class), self.abi.class_name(class));
            let message =
                format!("dispatch on an object that lacks the class: this `{actual}` has no `{expected}` here");
            self.add_object_label(Stop::new_ub(message), object)
        })?;
        Ok((vptr, subobject))
    }

    /// Resolves a virtual call of `method` on `object`.
    pub(crate) fn resolve_virtual_call(&mut self, object: Pointer, method: FuncId) -> InterpResult<DispatchTarget> {
        let abi = self.abi;
        let key = (self.read_vptr(object)?.address, method);
        let target = match self.vptrs.overriders.get(&key) {
            Some(&cached) => cached,
            None => {
                let (vptr, subobject) =
                    self.identify_subobject(object, abi[method].this_class().expect("a method has a class"))?;
                let Overriders { functions, owner_offset } =
                    vptr.get_graph(abi).find_overriders(abi, subobject, method);
                let this_adjustment = owner_offset - vptr.offset;
                let callee =
                    Callee { function: functions[0], named: method, conversion: self.plan_conversion(&functions) };
                *self.vptrs.overriders.entry(key).or_insert(DispatchTarget { callee, this_adjustment })
            }
        };
        let kind = match abi[target.callee.function].dispatch {
            Dispatch::Pure => "pure",
            Dispatch::Deleted => "deleted",
            _ => return Ok(target),
        };
        Err(Stop::new_termination(format!(
            "{kind} virtual method called: `{}`",
            abi.function_name(target.callee.function)
        )))
    }

    /// Returns a method whose vtable slot is at the byte offset `slot` for `object`, preferring one of the type
    /// `bound`.
    pub(crate) fn find_method_in_slot(&self, object: Pointer, slot: u64, bound: Type) -> InterpResult<FuncId> {
        let (abi, vptr) = (self.abi, self.read_vptr(object)?);
        let signature = abi.types.callee_signature(bound).expect("a bound method has a signature");
        let candidates =
            vptr.get_graph(self.abi).subobjects.values().filter(|subobject| subobject.offset == vptr.offset);
        candidates
            .flat_map(|subobject| abi[subobject.class].functions.iter().copied())
            .filter(|&method| abi[method].is_virtual() && matches!(abi[method].kind, FunctionKind::Method(_)))
            .filter(|&method| abi.get_vtable_slot_offset(method) == slot)
            .max_by_key(|&method| self.is_callable_as(method, signature, ReceiverPassing::Implicit))
            .ok_or_else(|| Stop::new_ub("`ptrmem_ref` on an object that lacks the virtual method"))
    }

    /// Plans the covariant conversion of the result of the first of `overriders`. If the direct upcast is ambiguous, it
    /// passes through the result type of each intermediate overrider, as in g++.
    fn plan_conversion(&mut self, overriders: &[FuncId]) -> Option<ConversionId> {
        let abi = self.abi;
        let results = overriders.iter().map(|&function| abi.types.pointee_class(abi.signature(function).result));
        let mut classes: Vec<_> = results.collect::<Option<_>>()?;
        classes.dedup();
        let [first, .., last] = classes[..] else { return None };
        if abi.find_unambiguous_base_path(first, last).is_ok() {
            classes = vec![first, last];
        }
        Some(self.vptrs.conversions.intern(classes.into()))
    }

    pub(crate) fn convert_covariant_result(
        &mut self,
        result: Immediate,
        conversion: ConversionId,
    ) -> InterpResult<Immediate> {
        let classes = Rc::clone(&self.vptrs.conversions[conversion]);
        let mut object = result.to_pointer()?;
        for &[derived, base] in classes.array_windows() {
            object = self.cast_to_base(object, derived, base)?;
        }
        Ok(Immediate::Pointer(object))
    }

    pub(crate) fn cast_to_base(&mut self, object: Pointer, from: ClassId, to: ClassId) -> InterpResult<Pointer> {
        if object.is_null() {
            return Ok(object);
        }
        let path = self.hierarchy.find_base_path(self.abi, from, to).expect("a verified base is unambiguous");
        let Some(virtual_base) = path.virtual_base else {
            return Ok(self.memory.derive_subobject(object, path.offset));
        };
        let (vptr, _) = self.identify_subobject(object, from)?;
        Ok(object
            .add_offset(vptr.get_graph(self.abi).get_virtual_base(virtual_base).offset - vptr.offset + path.offset))
    }

    pub(crate) fn cast_to_derived(&mut self, object: Pointer, from: ClassId, to: ClassId) -> InterpResult<Pointer> {
        if object.is_null() {
            return Ok(object);
        }
        let adjustment =
            -self.hierarchy.find_base_path(self.abi, to, from).expect("a verified base is unambiguous").offset;
        if self.is_subobject_absent(object, from, adjustment, to) {
            let message = format!("`downcast` on an object that lacks the class `{}`", self.abi.class_name(to));
            return Err(self.add_object_label(Stop::new_ub(message), object));
        }
        Ok(object.add_offset(adjustment))
    }

    /// Performs a `dyncast` to the class `to`, or to `*void` if `to` is `None`.
    pub(crate) fn cast_dynamically(
        &mut self,
        object: Pointer,
        from: ClassId,
        to: Option<ClassId>,
    ) -> InterpResult<Pointer> {
        if object.is_null() {
            return Ok(object);
        }
        if let Some(base) = to.filter(|&to| self.hierarchy.find_base_path(self.abi, from, to).is_some()) {
            return self.cast_to_base(object, from, base);
        }
        let (vptr, subobject) = self.identify_subobject(object, from)?;
        let vptr = vptr.clone();
        let Some(to) = to else { return Ok(object.add_offset(vptr.view.offset - vptr.offset)) };
        let compute_adjustment =
            || vptr.get_graph(self.abi).find_cast_target(subobject, to).map(|target| target.offset - vptr.offset);
        let adjustment = *self.vptrs.casts.entry((vptr.address, from, to)).or_insert_with(compute_adjustment);
        Ok(adjustment.map_or(Pointer::NULL, |adjustment| object.add_offset(adjustment)))
    }

    /// Returns the dynamic type of `object`, whose static type is `declared`.
    pub(crate) fn get_dynamic_type(&self, object: Pointer, declared: Type) -> InterpResult<Type> {
        match self.abi.types.class(declared).filter(|&class| self.abi[class].facts.polymorphic) {
            Some(class) => Ok(self.abi[self.identify_subobject(object, class)?.0.view.class].ty),
            None => Ok(declared),
        }
    }
}
