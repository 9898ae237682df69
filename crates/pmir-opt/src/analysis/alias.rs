//! Alias analysis, capture analysis, and the mod/ref sets of instructions.
//!
//! Memory has no type, so the analysis distinguishes allocations, and offsets within one. A single traversal in reverse
//! postorder maps each derived pointer to a [`MemoryLocation`], and marks a local allocation (a stack slot, or the
//! result of `malloc` or `new`) as escaped if a pointer into it is used other than to derive, access or compare.
//! Locations with different underlying objects do not alias if
//!
//! - one is in a local allocation that does not escape;
//! - one is in a local allocation, and the other in another, in a global, or behind a parameter;
//! - both are in globals that this module defines.
//!
//! ```text
//! %slot = alloca i32
//! store %slot, 1
//! store %param, 2       // does not alias %slot, which is newer than any parameter
//! call @unknown()       // does not modify %slot, which has not escaped
//! ```
//!
//! This is sound because an access must stay in the allocation of its pointer, and because capture analysis is
//! flow-insensitive and treats every use that it does not know as an escape. The footprint of each operation comes from
//! [`Op::memory_effects`], so a new opcode needs no change here. Construction is linear in the size of the body, and a
//! query takes constant time.

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_ir::*;

use super::memory_location::UNBOUNDED;
use super::{BasePointer, MemoryLocation, ModuleContext};

/// The memory that an instruction may modify, or may reference.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ModRefSet {
    Empty,
    Location(MemoryLocation),
    /// All memory except the local allocations that do not escape.
    Escaped,
}

/// The pointer to the storage whose dynamic type `inst` may change: the operand of `set_vptrs` or `launder`, the object
/// of a constructor or destructor, or the return slot of a call.
pub(crate) fn get_retyped_pointer(decls: &Decls, body: &Body, inst: Value) -> Option<Value> {
    let node = &body[inst];
    let signature = match node.op {
        Op::SetVptrs | Op::Launder => return Some(node.pointer()),
        Op::Call(callee) | Op::VCall(callee) if matches!(decls[callee].kind, FunctionKind::Variant { .. }) => {
            return Some(node.receiver());
        }
        Op::Call(callee) | Op::VCall(callee) => decls.signature(callee),
        Op::CallIndirect => decls.types.callee_signature(body[node.callee()].ty)?,
        _ => return None,
    };
    decls.types.class(signature.result)?;
    node.arguments().last().copied()
}

pub(crate) struct AliasAnalysis<'a> {
    context: &'a ModuleContext<'a>,
    /// For each pointer that is derived from another, its index in `locations`.
    location_indices: SecondaryMap<Value, Option<u32>>,
    locations: Vec<MemoryLocation>,
    local_allocations: EntitySet<Value>,
    escaped_allocations: EntitySet<Value>,
    params: Values,
}

impl<'a> AliasAnalysis<'a> {
    pub fn new(context: &'a ModuleContext<'a>, body: &Body, cfg: &Cfg) -> Self {
        let mut analysis = Self {
            context,
            location_indices: SecondaryMap::new(),
            locations: Vec::new(),
            local_allocations: EntitySet::new(),
            escaped_allocations: EntitySet::new(),
            params: body.params().into(),
        };
        let mut calls_returns_twice = false;
        for &block in &cfg.order {
            for &inst in &body[block].insts {
                calls_returns_twice |= context.abi.may_return_twice(body, inst);
                let is_derived = analysis.record_pointer(body, inst);
                if analysis.local_allocations.is_empty() {
                    continue;
                }
                for (index, &operand) in body[inst].args.iter().enumerate().skip(is_derived.into()) {
                    if may_capture_operand(body[inst].op, index) {
                        analysis.mark_escaped(body, operand);
                    }
                }
            }
            for &argument in body[block].edges.iter().flat_map(|edge| &edge.args) {
                analysis.mark_escaped(body, argument);
            }
        }
        if calls_returns_twice {
            // Any later call may return to the `returns_twice` call, along an edge that is not in the CFG.
            analysis.escaped_allocations = analysis.local_allocations.clone();
        }
        analysis
    }

    fn mark_escaped(&mut self, body: &Body, pointer: Value) {
        if let Some(allocation) = self.get_local_allocation(&self.get_address(body, pointer)) {
            self.escaped_allocations.insert(allocation);
        }
    }

    /// Computes the address that `inst` produces from that of its pointer operand. Returns whether it is derived from
    /// that operand. The result of any other operation is its own underlying object.
    pub fn record_pointer(&mut self, body: &Body, inst: Value) -> bool {
        let (abi, node) = (self.context.abi, &body[inst]);
        let Some(pointee) = abi.types.pointee(node.ty) else { return false };
        let get_source = || self.get_address(body, node.pointer());
        let location = match (node.op, abi.compute_static_offset(body, inst)) {
            (_, Some((_, bytes))) if bytes.unsigned_abs() < UNBOUNDED as u64 >> 8 => {
                get_source().add_constant_offset(bytes)
            }
            (Op::Built | Op::Launder, _) => get_source(),
            (Op::Bitcast, _) if abi.types.pointee(body[node.operand()].ty).is_some() => {
                get_source().add_constant_offset(0)
            }
            (Op::Element, _) => {
                let max_index = abi.types.get_element_bound(body[node.pointer()].ty);
                get_source().add_variable_offset(inst, abi.size_of(pointee), max_index)
            }
            (Op::Index, _) => get_source().add_variable_offset(inst, abi.size_of(pointee), None),
            (Op::Offset, _) => get_source().add_unconstrained_offset(inst),
            (Op::Field(_) | Op::Upcast | Op::Downcast | Op::DynCast | Op::PtrMemRef, _) => {
                get_source().add_variable_offset(inst, 1, None)
            }
            (op, _) => {
                if matches!(op, Op::Alloca(_)) || self.context.is_noalias_call(op) {
                    self.local_allocations.insert(inst);
                }
                return false;
            }
        };
        self.location_indices[inst] = Some(self.locations.len() as u32);
        self.locations.push(location);
        true
    }

    /// The empty location that `pointer` points to.
    pub fn get_address(&self, body: &Body, pointer: Value) -> MemoryLocation {
        match (self.location_indices[pointer], body[pointer].op) {
            (Some(index), _) => self.locations[index as usize],
            (None, Op::Const(Constant::Global(global))) => MemoryLocation::new(BasePointer::Global(global)),
            (None, _) => MemoryLocation::new(BasePointer::Value(pointer)),
        }
    }

    /// The location that a load or store of type `ty` through `pointer` accesses.
    pub fn get_scalar_location(&self, body: &Body, pointer: Value, ty: Type) -> MemoryLocation {
        self.get_address(body, pointer).with_size(self.context.abi.size_of(ty)).exclude_past_the_end()
    }

    /// The storage that may have another dynamic type after `inst`.
    pub fn get_retyped_location(&self, body: &Body, inst: Value) -> Option<MemoryLocation> {
        let pointer = get_retyped_pointer(&self.context.abi, body, inst)?;
        if body[inst].op == Op::Launder {
            // A downcast of the laundered pointer can reach the rest of its object.
            return Some(self.get_address(body, pointer).widen_to_allocation());
        }
        Some(self.get_location_with_bases(body, pointer))
    }

    /// The object that `pointer` points to, including its virtual bases, whose offsets are unknown.
    fn get_location_with_bases(&self, body: &Body, pointer: Value) -> MemoryLocation {
        let abi = self.context.abi;
        match abi.types.pointee_class(body[pointer].ty).and_then(|class| abi.try_layout(class)) {
            Some(layout) if layout.virtual_bases.is_empty() => self.get_address(body, pointer).with_size(layout.size),
            _ => self.get_address(body, pointer).widen_to_allocation(),
        }
    }

    /// The memory that `inst` may write.
    pub fn get_mod_set(&self, body: &Body, inst: Value) -> ModRefSet {
        let op = body[inst].op;
        if op.effect() == Effect::Calls && !self.context.may_call_write(op) {
            return ModRefSet::Empty;
        }
        self.resolve_footprint(body, &body[inst], op.memory_effects().writes)
    }

    /// The memory that `inst` may read.
    pub fn get_ref_set(&self, body: &Body, inst: Value) -> ModRefSet {
        let (abi, node) = (self.context.abi, &body[inst]);
        match node.op {
            // Only a cast to a virtual base, and the binding of a method, read a vptr.
            Op::Upcast if abi.compute_static_offset(body, inst).is_some() => ModRefSet::Empty,
            Op::PtrMemRef if !abi.types.is_method_pointer(body[node.member()].ty) => ModRefSet::Empty,
            op => self.resolve_footprint(body, node, op.memory_effects().reads),
        }
    }

    fn resolve_footprint(&self, body: &Body, node: &Node, footprint: Footprint) -> ModRefSet {
        let abi = self.context.abi;
        let get_address = |role| self.get_address(body, node.operand_with_role(role));
        let get_pointee = |role| abi.types.pointee(body[node.operand_with_role(role)].ty);
        ModRefSet::Location(match footprint {
            Footprint::Nothing => return ModRefSet::Empty,
            Footprint::Anything => return ModRefSet::Escaped,
            Footprint::Scalar(role) => {
                let ty = if node.ty == Type::VOID { body[node.stored_value()].ty } else { node.ty };
                self.get_scalar_location(body, node.operand_with_role(role), ty)
            }
            Footprint::BitField(role, field) => {
                let start = abi.field_bit_offset(field);
                let size = (start.bit_index() + abi[field].bit_width.unwrap_or(0)).div_ceil(8);
                get_address(role).add_constant_offset(start.byte_offset() as i64).with_size(size.into())
            }
            Footprint::Object(role) => {
                get_address(role).with_size(get_pointee(role).map_or(0, |ty| abi.data_size_of(ty)))
            }
            Footprint::Bytes(role) => get_address(role).with_size(body.bits(node.length()).unwrap_or(u64::MAX)),
            Footprint::Vptr(role) => get_address(role).with_size(pmir_abi::WORD),
            Footprint::AllVptrs(role) => match get_pointee(role).and_then(|ty| abi.types.class(ty)) {
                Some(class) if abi.has_one_vptr(class) => get_address(role).with_size(pmir_abi::WORD),
                _ => self.get_location_with_bases(body, node.operand_with_role(role)),
            },
            Footprint::Allocation(role) => get_address(role).widen_to_allocation(),
        })
    }

    fn get_local_allocation(&self, location: &MemoryLocation) -> Option<Value> {
        match location.underlying_object {
            BasePointer::Value(object) if self.local_allocations.contains(object) => Some(object),
            BasePointer::Value(_) | BasePointer::Global(_) => None,
        }
    }

    /// The allocation that contains `location`, if only the instructions of this body can access it.
    pub fn get_unescaped_allocation(&self, location: &MemoryLocation) -> Option<Value> {
        self.get_local_allocation(location).filter(|&allocation| !self.escaped_allocations.contains(allocation))
    }

    /// Whether `set` may include a byte of `location`.
    pub fn may_access(&self, set: &ModRefSet, location: &MemoryLocation) -> bool {
        match set {
            ModRefSet::Empty => false,
            ModRefSet::Location(other) => self.may_alias(other, location),
            ModRefSet::Escaped => self.get_unescaped_allocation(location).is_none(),
        }
    }

    pub fn may_alias(&self, a: &MemoryLocation, b: &MemoryLocation) -> bool {
        match (a.underlying_object, b.underlying_object) {
            (first, second) if first == second => a.may_overlap(b),
            // A global that another module defines may be an alias of any other.
            (BasePointer::Global(first), BasePointer::Global(second)) => {
                self.context.get_initializer(first).is_none() || self.context.get_initializer(second).is_none()
            }
            _ => !self.is_distinct_allocation(a, b) && !self.is_distinct_allocation(b, a),
        }
    }

    /// Whether `location` is in a local allocation that `other`, which has another underlying object, cannot be in.
    fn is_distinct_allocation(&self, location: &MemoryLocation, other: &MemoryLocation) -> bool {
        let Some(allocation) = self.get_local_allocation(location) else { return false };
        !self.escaped_allocations.contains(allocation)
            || match other.underlying_object {
                BasePointer::Global(_) => true,
                BasePointer::Value(object) => {
                    self.local_allocations.contains(object)
                        || (self.params.contains(&object) && !other.has_variable_offset)
                }
            }
    }

    /// Whether no store can change `location`, because it is in a `constant` or in a vtable.
    pub fn is_immutable(&self, body: &Body, location: &MemoryLocation) -> bool {
        match location.underlying_object {
            // A call may run the dynamic initialisation of a constant that another module defines.
            BasePointer::Global(global) => {
                self.context.abi[global].constness == Constness::Const && self.context.get_initializer(global).is_some()
            }
            BasePointer::Value(object) => {
                matches!(body[object].op, Op::Vptr | Op::Const(Constant::Vtable(..) | Constant::Vtt(_)))
            }
        }
    }

    /// Whether `location` can be read speculatively, because it is within a global or a stack slot.
    pub fn is_dereferenceable(&self, body: &Body, location: &MemoryLocation) -> bool {
        let ty = match location.underlying_object {
            BasePointer::Global(global) => self.context.abi[global].ty,
            BasePointer::Value(object) => {
                let Op::Alloca(ty) = body[object].op else { return false };
                ty
            }
        };
        let max_offset = self.context.abi.size_of(ty) as i64 - location.size;
        location.base == location.underlying_object && (0..=max_offset).contains(&location.offset)
    }
}

/// Whether `op` may let the operand at `operand_index` escape. That is the default, for an operand that the opcode
/// table does not list as the address of an access.
fn may_capture_operand(op: Op, operand_index: usize) -> bool {
    let MemoryEffects { reads, writes } = op.memory_effects();
    let is_address = |footprint: Footprint| footprint.pointer_role().is_some_and(|role| role.index() == operand_index);
    !(is_address(reads) || is_address(writes) || matches!(op, Op::Compare(_) | Op::Readable))
}
