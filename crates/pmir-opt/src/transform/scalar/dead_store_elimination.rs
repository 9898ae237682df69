//! Dead-store elimination (the pass `stores`).
//!
//! A write is dead if its allocation does not escape and is never read, or if a later write in the same block
//! overwrites it before any instruction may read it. The pass scans each block backwards, with a list of the later
//! writes that have not been read yet. It also removes the `set_vptrs` of an inlined base constructor, if that of the
//! derived class overwrites it.
//!
//! ```text
//! store %p, 1
//! store %q, 2      =>    store %q, 2
//! store %p, 3            store %p, 3
//! ```
//!
//! # Soundness
//!
//! Every read of an allocation that does not escape is an instruction of this function. A later write leaves the list
//! at each instruction that may read its location according to alias analysis, which includes calls, atomics and
//! fences if the memory has escaped.
//!
//! # Cost
//!
//! Each instruction is compared with at most `dse_max_pending_stores` later writes, so the pass is linear.

use std::mem::take;

use cranelift_entity::EntitySet;
use pmir_abi::Abi;
use pmir_ir::edit::{collect_used_values, eliminate_dead_instructions, iter_instructions};
use pmir_ir::*;

use crate::analysis::{AliasAnalysis, MemoryLocation, ModRefSet};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;

pub(crate) fn eliminate_dead_stores(function: &mut FunctionContext) -> Changed {
    let body = &*function.body;
    if !iter_instructions(body).any(|inst| body[inst].op.effect() == Effect::Writes) {
        return Changed::No;
    }
    let (cfg, aliases) = (function.cfg(), function.alias_analysis());
    let eliminator = DeadStoreEliminator {
        abi: function.context.abi,
        read_allocations: collect_read_allocations(&aliases, body),
        used_values: collect_used_values(body),
        aliases,
    };
    let mut changed = Changed::No;
    for &block in &cfg.order {
        changed |= eliminator.eliminate_in_block(function.body, block);
    }
    if changed == Changed::Yes {
        eliminate_dead_instructions(function.body, &cfg, Vec::new());
    }
    changed
}

/// Collects the non-escaping allocations that are read. A `store_bits` reads only the bits that it writes back.
fn collect_read_allocations(aliases: &AliasAnalysis, body: &Body) -> EntitySet<Value> {
    let mut allocations = EntitySet::new();
    for inst in iter_instructions(body).filter(|&inst| !matches!(body[inst].op, Op::StoreBits(_))) {
        if let ModRefSet::Location(location) = aliases.get_ref_set(body, inst)
            && let Some(allocation) = aliases.get_unescaped_allocation(&location)
        {
            allocations.insert(allocation);
        }
    }
    allocations
}

struct Write {
    inst: Value,
    location: MemoryLocation,
}

struct DeadStoreEliminator<'a> {
    abi: Abi<'a>,
    aliases: AliasAnalysis<'a>,
    read_allocations: EntitySet<Value>,
    used_values: EntitySet<Value>,
}

impl DeadStoreEliminator<'_> {
    fn eliminate_in_block(&self, body: &mut Body, block: Block) -> Changed {
        // The later writes that no instruction may have read, nearest first.
        let mut pending: Vec<Write> = Vec::new();
        let mut insts = take(&mut body[block].insts);
        let old_count = insts.len();
        insts.reverse();
        insts.retain(|&inst| self.visit_instruction(body, inst, &mut pending));
        insts.reverse();
        body[block].insts = insts;
        Changed::from(body[block].insts.len() != old_count)
    }

    /// Updates `pending` for `inst`, and returns whether `inst` is live.
    fn visit_instruction(&self, body: &Body, inst: Value, pending: &mut Vec<Write>) -> bool {
        let node = &body[inst];
        if let ModRefSet::Location(location) = self.aliases.get_mod_set(body, inst) {
            let write = Write { inst, location };
            if self.is_never_read(&location) || pending.iter().any(|later| self.overwrites(body, later, &write)) {
                return false;
            }
            if matches!(node.op, Op::Store | Op::Copy | Op::SetVptrs) {
                pending.truncate(TUNING.dse_max_pending_stores - 1);
                pending.insert(0, write);
            }
        } else if node.op == Op::Built
            && !self.used_values.contains(inst)
            && self.is_never_read(&self.aliases.get_address(body, node.pointer()))
        {
            return false;
        }
        let ref_set = self.aliases.get_ref_set(body, inst);
        pending.retain(|later| !self.aliases.may_access(&ref_set, &later.location));
        true
    }

    fn is_never_read(&self, location: &MemoryLocation) -> bool {
        let allocation = self.aliases.get_unescaped_allocation(location);
        allocation.is_some_and(|allocation| !self.read_allocations.contains(allocation))
    }

    /// Whether `later` writes every byte that `earlier` may write.
    fn overwrites(&self, body: &Body, later: &Write, earlier: &Write) -> bool {
        match (body[later.inst].op, body[earlier.inst].op) {
            (Op::SetVptrs, Op::SetVptrs) => self.overwrites_vptrs(body, later, earlier),
            // The location of a `set_vptrs` spans fields that it does not write.
            (Op::SetVptrs, _) => false,
            _ => later.location.contains(&earlier.location),
        }
    }

    /// Whether the object of the `set_vptrs` in `earlier` is a subobject whose vptrs the one in `later` sets too.
    fn overwrites_vptrs(&self, body: &Body, later: &Write, earlier: &Write) -> bool {
        let abi = self.abi;
        let objects = [later, earlier].map(|write| body[write.inst].pointer());
        let [derived, base] =
            objects.map(|object| abi.types.pointee_class(body[object].ty).expect("`set_vptrs` takes a class pointer"));
        if abi.has_one_vptr(derived) {
            return abi.has_one_vptr(base) && later.location.must_alias(&earlier.location);
        }
        let [derived_address, base_address] = objects.map(|object| self.aliases.get_address(body, object));
        if derived_address.base != base_address.base {
            return false;
        }
        let subobjects = abi.subobjects(derived);
        let subobject = subobjects.find(base, base_address.offset.wrapping_sub(derived_address.offset) as u64);
        // With a VTT the object is itself a base subobject, so its virtual bases are not at their static offsets.
        subobject.is_some_and(|subobject| body[later.inst].vtt().is_none() || subobjects[subobject].root == 0)
    }
}
