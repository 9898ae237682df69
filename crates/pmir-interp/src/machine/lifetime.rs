//! Object lifetimes: the types of the objects in each allocation, and the detection of stale pointers.
//!
//! Memory is untyped, so the recorded types are incomplete, and a check fails only if they prove an error. Each vptr
//! has a history of values, and each pointer has the [`Epoch`] of its creation. A pointer is stale if the vptr had a
//! different value in that epoch, which means that the storage has been reused for another dynamic type.

use pmir_ir::{ClassId, ClassKind, FieldId, FuncId, FunctionKind, Scalar, Span, Type, TypeKind};

use crate::error::{InterpResult, Stop};
use crate::hierarchy::{ObjectView, SearchMode};
use crate::machine::Machine;
use crate::machine::constructions::FIRST_DEFERRED_EPOCH;
use crate::machine::dispatch::VptrField;
use crate::memory::objects::{CopiedVptr, ObjectMetadata, VptrVersion};
use crate::memory::{AccessKind, Allocation, MemoryRange, StorageKind};
use crate::value::{Epoch, Immediate, Pointer, Repr};

impl Machine<'_> {
    /// Returns the metadata of the allocation of `pointer`, and the offset of `pointer` in that allocation.
    fn get_metadata_mut(&mut self, pointer: Pointer) -> Option<(&mut ObjectMetadata, u64)> {
        let allocation = self.memory.find_allocation_mut(pointer)?;
        Some((&mut allocation.objects, pointer.address.wrapping_sub(allocation.base)))
    }

    /// Returns the type of the outermost object that contains `pointer`, and the offset of `pointer` in that object.
    fn find_enclosing_object(&self, pointer: Pointer) -> Option<(Type, i64)> {
        let allocation = self.memory.find_allocation(pointer)?;
        let offset = pointer.address.wrapping_sub(allocation.base);
        let (&start, &ty) = allocation.objects.types.range(..=offset).next_back()?;
        (offset - start < self.abi.size_of(ty)).then_some((ty, (offset - start) as i64))
    }

    /// Records `ty` as the type of the new stack slot or global at `start`.
    pub(crate) fn record_declared_type(&mut self, start: Pointer, ty: Type) {
        if self.has_source_checks()
            && self.abi.types.class(self.abi.types.flatten_array_type(ty).0).is_some()
            && let Some((objects, offset)) = self.get_metadata_mut(start)
        {
            objects.types.insert(offset, ty);
        }
    }

    /// Records `ty` as the type of the result of `operator new`. A `new` without a constructor leaves no other evidence
    /// of its type.
    pub(crate) fn record_new_object(&mut self, start: Pointer, ty: Type) {
        let is_fresh =
            |allocation: &&Allocation| allocation.base == start.address && allocation.objects.types.is_empty();
        let Some(allocation) = self.memory.find_allocation(start).filter(is_fresh) else { return };
        let (size, element_size) = (allocation.size, self.abi.size_of(ty));
        match allocation.storage {
            StorageKind::New if size == element_size => self.record_declared_type(start, ty),
            StorageKind::NewArray
                if self.abi.types.class(ty).is_some() && size > 0 && size.is_multiple_of(element_size) =>
            {
                self.record_declared_type(start, self.abi.types.intern(TypeKind::Array(size / element_size, ty)));
            }
            _ => {}
        }
    }

    /// Records the vptrs that a copy from `source` is about to change in `target`, which starts at `to`.
    pub(crate) fn record_copied_vptrs(&mut self, to: Pointer, target: MemoryRange, source: MemoryRange) {
        if !self.has_source_checks() {
            return;
        }
        let changes_vptr = |&(offset_delta, Pointer { address, .. }): &(u64, Pointer)| {
            self.vptrs.find_class(address).is_some()
                && self.memory.read_word(target.slice_range(offset_delta, 8)).to_initialised() != Some(address)
        };
        let copied: Vec<_> = self.memory.iter_pointers(source).filter(changes_vptr).collect();
        for (offset_delta, vptr) in copied {
            let span = self.get_current_span();
            if let Some((objects, offset)) = self.get_metadata_mut(to.add_offset(offset_delta as i64)) {
                objects.copied_vptrs.insert(offset, CopiedVptr { vptr: vptr.address, span });
            }
        }
    }

    /// Records that `set_vptrs` or a global's initialiser stored `vptr` at `object`.
    pub(crate) fn record_written_vptr(&mut self, object: Pointer, vptr: u64) {
        if let Some((objects, offset)) = self.get_metadata_mut(object) {
            objects.written_vptrs.insert(offset, vptr);
            objects.copied_vptrs.remove(&offset);
        }
    }

    /// Whether `vptr`, the current contents of `object`, is the value that `set_vptrs` or an initialiser last wrote
    /// there. Saving and restoring an object's own bytes therefore keeps it valid.
    pub(crate) fn is_written_vptr(&self, object: Pointer, vptr: u64) -> bool {
        let Some(allocation) = self.memory.find_allocation(object).filter(|_| self.has_source_checks()) else {
            return true;
        };
        allocation.objects.written_vptrs.get(&object.address.wrapping_sub(allocation.base)) == Some(&vptr)
    }

    /// Returns the instruction that copied `vptr` into `object`, if a bytewise copy wrote it.
    pub(crate) fn find_vptr_copy(&self, object: Pointer, vptr: u64) -> Option<Span> {
        let allocation = self.memory.find_allocation(object)?;
        let copy = allocation.objects.copied_vptrs.get(&object.address.wrapping_sub(allocation.base))?;
        (copy.vptr == vptr).then_some(copy.span)
    }

    pub(crate) fn record_argument_type(&mut self, address: Pointer, repr: Repr) {
        if let Some((objects, offset)) = self.get_metadata_mut(address) {
            objects.types.insert(offset, repr.as_scalar().ty());
        }
    }

    /// Returns the type of the variadic argument that is stored at `address`.
    pub(crate) fn find_argument_type(&self, address: Pointer) -> Option<Scalar> {
        self.find_enclosing_object(address)?.0.scalar()
    }

    /// Removes the records of the objects that overlap a new object of `class` at `object`. Returns false, and removes
    /// nothing, if a subobject of `class` is already recorded there.
    fn remove_overlapping_objects(&mut self, object: Pointer, class: ClassId, size: u64, mode: SearchMode) -> bool {
        let enclosing = self.find_enclosing_object(object);
        if enclosing
            .is_some_and(|(ty, inner_offset)| self.hierarchy.has_subobject(self.abi, ty, inner_offset, class, mode))
        {
            return false;
        }
        if let Some((objects, offset)) = self.get_metadata_mut(object) {
            let start = offset - enclosing.map_or(0, |(_, inner_offset)| inner_offset as u64);
            objects.types.extract_if(start..offset.saturating_add(size), |_, _| true).for_each(drop);
        }
        true
    }

    /// Returns `this` with the epoch that it has in a variant of the constructor or destructor `structor`.
    pub(crate) fn enter_structor(&mut self, structor: FuncId, this: Immediate) -> Immediate {
        let Immediate::Pointer(this) = this else { return this };
        let mut epoch = Epoch::ALWAYS;
        if let FunctionKind::Ctor(class) = self.abi[structor].kind {
            self.remove_overlapping_objects(this, class, self.abi.layout(class).non_virtual_size, SearchMode::Possible);
            epoch = self.constructions.begin_constructor(this, self.abi[class].facts.dynamic, self.frames.len());
        }
        Immediate::Pointer(Pointer { epoch, ..this })
    }

    /// Records that a call has copied its result, of the class type `ty`, to `return_slot`.
    pub(crate) fn record_returned_object(&mut self, return_slot: Pointer, ty: Type) {
        let class = self.abi.types.class(ty).expect("only a class has a return slot");
        self.remove_overlapping_objects(return_slot, class, self.abi.data_size_of(ty), SearchMode::Possible);
    }

    /// Records the end of a call of `structor`. After the outermost destructor, the object's vptr is uninitialised.
    pub(crate) fn leave_structor(&mut self, structor: FuncId, this: Immediate) {
        if let FunctionKind::Ctor(_) = self.abi[structor].kind {
            self.constructions.end_constructor(self.frames.len());
        }
        let caller = self.frames.last().map(|frame| self.abi[frame.function].kind);
        if let (FunctionKind::Dtor(class), Immediate::Pointer(this)) = (self.abi[structor].kind, this)
            && self.abi[class].facts.dynamic
            && !matches!(caller, Some(FunctionKind::Variant { .. }))
            && let Ok(range) = self.memory.check_access(this, 8, AccessKind::Write)
        {
            self.memory.write_word(range, self.memory.read_word(range).bits, u64::MAX);
        }
    }

    /// Executes `built`: starts the lifetime of `object` as a `ty`, and begins a new epoch if its dynamic type has
    /// changed.
    pub(crate) fn begin_lifetime(&mut self, object: Pointer, ty: Type) -> InterpResult<Pointer> {
        let Some(class) = self.abi.types.class(ty).filter(|_| self.has_source_checks()) else {
            return Ok(Pointer { epoch: Epoch::ALWAYS, ..object });
        };
        if self.remove_overlapping_objects(object, class, self.abi.size_of(ty), SearchMode::MostDerived) {
            self.record_declared_type(object, ty);
        }
        let next_epoch = Epoch((self.memory.current_epoch.0 + 1).min(FIRST_DEFERRED_EPOCH - 1));
        for &VptrField { offset: offset_delta, value: vptr } in self.get_vptrs(ObjectView::new_complete(class))?.iter()
        {
            let Some((objects, offset)) = self.get_metadata_mut(object.add_offset(offset_delta)) else { break };
            let history = objects.histories.entry(offset).or_default();
            match history.last() {
                None => history.push(VptrVersion { first_epoch: Epoch::default(), vptr: vptr.address }),
                Some(last) if last.vptr == vptr.address => {}
                Some(_) => {
                    history.push(VptrVersion { first_epoch: next_epoch, vptr: vptr.address });
                    self.memory.current_epoch = next_epoch;
                }
            }
        }
        self.constructions.finish_object(object, self.memory.current_epoch);
        Ok(Pointer { epoch: self.memory.current_epoch, ..object })
    }

    /// Returns `value` with the current epoch. A pointer to an object under construction or destruction never becomes
    /// stale.
    pub(crate) fn launder_value(&self, value: Immediate) -> Immediate {
        let Immediate::Pointer(pointer) = value else { return value };
        let is_constructed = self.get_vptr_history(pointer).last().is_some_and(|last| {
            self.memory
                .check_access(pointer, 8, AccessKind::Read)
                .is_ok_and(|range| self.memory.read_word(range).to_initialised() == Some(last.vptr))
        });
        Immediate::Pointer(Pointer {
            epoch: if is_constructed { self.memory.current_epoch } else { Epoch::ALWAYS },
            ..pointer
        })
    }

    /// Adjusts the epoch of `pointer`, the address of `field`. As in C++, a union member refers to the object that is
    /// currently there. If it may contain a vptr, it also refers to any object that replaces that one.
    #[inline]
    pub(crate) fn adjust_field_epoch(&self, pointer: Pointer, field: FieldId) -> Pointer {
        let abi = self.abi;
        if !matches!(abi[abi[field].class].kind, ClassKind::Union) {
            return pointer;
        }
        // A class that contains a vptr has no trivial copy constructor.
        let may_contain_vptr = abi.element_class(abi[field].ty).is_some_and(|class| abi[class].facts.passed_by_address);
        Pointer { epoch: if may_contain_vptr { Epoch::ALWAYS } else { self.memory.current_epoch }, ..pointer }
    }

    fn get_vptr_history(&self, object: Pointer) -> &[VptrVersion] {
        let Some(allocation) = self.memory.find_allocation(object) else { return &[] };
        allocation.objects.histories.get(&object.address.wrapping_sub(allocation.base)).map_or(&[], Vec::as_slice)
    }

    /// Checks that `vptr`, the current vptr of `object`, is the one that it had in the epoch of the pointer.
    pub(crate) fn check_not_stale(&self, object: Pointer, vptr: u64) -> InterpResult {
        let epoch = self.constructions.resolve_epoch(object.epoch);
        if epoch >= self.memory.current_epoch {
            return Ok(());
        }
        let history = self.get_vptr_history(object);
        // During construction or destruction, the vptr differs from the last recorded value.
        if history.last().is_none_or(|last| last.vptr != vptr) {
            return Ok(());
        }
        let original_vptr = history[history.partition_point(|version| version.first_epoch <= epoch) - 1].vptr;
        if original_vptr == vptr {
            return Ok(());
        }
        let get_class_name = |vptr| self.abi.class_name(self.vptrs.find_class(vptr).expect("only vptrs are recorded"));
        let (old, new) = (get_class_name(original_vptr), get_class_name(vptr));
        let message = format!("dispatch through a stale pointer: its `{old}` has been replaced by a `{new}`");
        Err(Stop::new_ub(message).with_help("dispatch through the result of `construct` or `launder`"))
    }

    /// Whether there is provably no subobject of class `expected` at `offset_delta` bytes from `object`, which is a
    /// `*class`.
    pub(crate) fn is_subobject_absent(
        &mut self,
        object: Pointer,
        class: ClassId,
        offset_delta: i64,
        expected: ClassId,
    ) -> bool {
        if !self.has_source_checks() || (class, offset_delta) == (expected, 0) {
            return false;
        }
        let abi = self.abi;
        let Some(allocation) = self.memory.find_allocation(object) else { return false };
        let start = object.add_offset(offset_delta).address.wrapping_sub(allocation.base);
        if start.saturating_add(abi.layout(expected).non_virtual_size) > allocation.size {
            return true;
        }
        self.find_enclosing_object(object).is_some_and(|(ty, inner_offset)| {
            self.hierarchy.has_subobject(abi, ty, inner_offset, class, SearchMode::Certain)
                && !self.hierarchy.has_subobject(
                    abi,
                    ty,
                    inner_offset.wrapping_add(offset_delta),
                    expected,
                    SearchMode::Possible,
                )
        })
    }

    /// Adds a label to `stop` that shows the allocation of `object`, and its type if that is known.
    pub(crate) fn add_object_label(&self, stop: Stop, object: Pointer) -> Stop {
        let Some(allocation) = self.memory.find_allocation(object) else { return stop };
        let text = match self.find_enclosing_object(object) {
            Some((ty, _)) => format!("the object is a `{}`, allocated here", self.abi.type_name(ty)),
            None => "the object is allocated here".into(),
        };
        stop.with_label(allocation.origin, &text)
    }
}
