//! Loop-invariant code motion (LICM) and load promotion (the pass `hoist`).
//!
//! The pass moves each instruction whose operands are defined outside a loop to the loop's preheader. A load moves only
//! if no write in the loop may alias it. If the loop does write the location, the load is promoted instead: an SSA
//! variable is loaded once in the preheader and updated after each write. Stores stay in the loop. They are not on the
//! critical path, and memory then needs no update at the loop's exits.
//!
//! ```text
//!   jump loop                                   %step = mul %a, %b
//! loop:                                         jump loop((load %p))
//!   %sum = add (load %p), (mul %a, %b)   =>   loop(%old: i32):
//!   store %p, %sum                              %sum = add %old, %step
//!   branch (lt %sum, %n), loop, done            store %p, %sum
//!                                               branch (lt %sum, %n), loop(%sum), done
//! ```
//!
//! # Soundness
//!
//! A hoisted instruction executes even if the loop would have skipped it. It must therefore be speculatable, or be a
//! load that is guaranteed to execute or whose location is dereferenceable. A promoted variable always equals memory,
//! because each write that may alias it either stores exactly that location or is followed by a reload.
//!
//! # Cost
//!
//! Each instruction is visited once for each enclosing loop, up to `max_loop_height`. A load is compared with at most
//! `licm_max_write_count` writes, and a loop promotes at most `licm_max_promoted_count` locations.

use std::mem::take;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use pmir_ir::edit::{SsaUpdater, compute_defining_blocks, insert_before_last};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::analysis::{
    AliasAnalysis, ControlFlow, LoopId, LoopInstruction, MemoryLocation, ModRefSet, ModuleContext, can_speculate,
    collect_loop_instructions, estimate_cost, get_retyped_pointer, may_run_other_code,
};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;
use crate::utils::insert_preheaders;

pub(crate) fn hoist_invariants(function: &mut FunctionContext) -> Changed {
    let mut changed = insert_preheaders(function);
    let Some(flow) = function.control_flow_if_cyclic() else { return changed };
    let mut hoister = Hoister {
        context: function.context,
        flow: &flow,
        aliases: function.alias_analysis(),
        defining_blocks: compute_defining_blocks(function.body),
        ssa: SsaUpdater::default(),
    };
    for loop_id in flow.loops.ids() {
        if let Some(preheader) = flow.get_preheader(function.body, loop_id) {
            changed |= hoister.optimize_loop(function.body, loop_id, preheader);
        }
    }
    hoister.ssa.promote(function.body);
    changed
}

/// An instruction of the loop that may write memory.
struct Write {
    block: Block,
    inst: Value,
    mod_set: ModRefSet,
}

/// A memory location whose value an SSA variable mirrors throughout the loop.
struct PromotedLocation {
    location: MemoryLocation,
    ty: Type,
    variable: Value,
}

/// The load promotions of one loop.
#[derive(Default)]
struct Promotions {
    locations: Vec<PromotedLocation>,
    /// For each write, the instructions to insert after it, which update the variables.
    updates: FxHashMap<Value, Vec<Value>>,
}

struct Hoister<'a> {
    context: &'a ModuleContext<'a>,
    flow: &'a ControlFlow,
    aliases: AliasAnalysis<'a>,
    defining_blocks: SecondaryMap<Value, PackedOption<Block>>,
    ssa: SsaUpdater,
}

impl Hoister<'_> {
    fn optimize_loop(&mut self, body: &mut Body, loop_id: LoopId, preheader: Block) -> Changed {
        let abi = self.context.abi;
        let mut insts = collect_loop_instructions(abi, body, self.flow, loop_id);
        insts.retain(|entry| !self.ssa.is_access(body, entry.inst));
        let writes = self.collect_writes(body, &insts);
        let preserves_vptrs = insts.iter().all(|entry| {
            get_retyped_pointer(&abi, body, entry.inst).is_none() && !may_run_other_code(body[entry.inst].op)
        });
        let mut changed = Changed::No;
        let mut promotions = Promotions::default();
        for entry @ LoopInstruction { block, inst, must_execute } in insts {
            if !body[inst].args.iter().all(|&operand| self.is_invariant(loop_id, operand)) {
                continue;
            }
            let op = body[inst].op;
            let can_hoist = match (op, &writes) {
                (Op::Vptr, _) => must_execute && preserves_vptrs,
                // Hoisting a stack slot makes the addresses within it invariant.
                (Op::Alloca(_), _) => true,
                (Op::Load, Some(writes)) => self.visit_load(body, &entry, preheader, writes, &mut promotions),
                _ => can_speculate(&abi, body, inst),
            };
            // An instruction of a cold block would usually not have executed at all.
            if can_hoist
                && (must_execute || estimate_cost(body, inst) == 0 || !is_cold_block(&self.context.abi, body, block))
            {
                self.defining_blocks[inst] = preheader.into();
                insert_before_last(body, preheader, inst);
                changed = Changed::Yes;
            }
        }
        for &block in self.flow.loops[loop_id].blocks() {
            for inst in take(&mut body[block].insts) {
                if self.defining_blocks[inst] != preheader.into() {
                    body[block].insts.push(inst);
                    body[block].insts.extend(promotions.updates.get(&inst).into_iter().flatten());
                }
            }
        }
        changed | Changed::from(!promotions.locations.is_empty())
    }

    fn is_invariant(&self, loop_id: LoopId, value: Value) -> bool {
        self.defining_blocks[value].expand().is_none_or(|block| !self.flow.loops.contains(loop_id, block))
    }

    /// Returns `None` if `insts` contains more than `licm_max_write_count` writes.
    fn collect_writes(&self, body: &Body, insts: &[LoopInstruction]) -> Option<Vec<Write>> {
        let mut writes = Vec::new();
        for &LoopInstruction { block, inst, .. } in insts {
            let mod_set = self.aliases.get_mod_set(body, inst);
            if !matches!(mod_set, ModRefSet::Empty) {
                if writes.len() == TUNING.licm_max_write_count {
                    return None;
                }
                writes.push(Write { block, inst, mod_set });
            }
        }
        Some(writes)
    }

    /// Returns whether `load`, whose pointer is invariant, can be hoisted. If it cannot, promotes it where possible.
    fn visit_load(
        &mut self,
        body: &mut Body,
        load: &LoopInstruction,
        preheader: Block,
        writes: &[Write],
        promotions: &mut Promotions,
    ) -> bool {
        let (ty, pointer) = (body[load.inst].ty, body[load.inst].pointer());
        let location = self.aliases.get_scalar_location(body, pointer, ty);
        let types = &self.context.abi.types;
        if let Some(promoted) = promotions
            .locations
            .iter()
            .find(|other| other.location.must_alias(&location) && types.are_compatible(other.ty, ty))
        {
            body[load.inst].set_operand(OperandRole::Pointer, promoted.variable);
            return false;
        }
        if !load.must_execute && !self.aliases.is_dereferenceable(body, &location) {
            return false;
        }
        if self.aliases.is_immutable(body, &location) {
            return true;
        }
        let clobbers: Vec<_> =
            writes.iter().filter(|write| self.aliases.may_access(&write.mod_set, &location)).collect();
        if clobbers.is_empty() {
            return true;
        }
        let can_track = |write: &&Write| {
            self.get_stored_value(body, write, &location, ty).is_some() || self.can_reload_after(body, write, &location)
        };
        if promotions.locations.len() >= TUNING.licm_max_promoted_count || !clobbers.iter().all(can_track) {
            return false;
        }

        let variable = self.ssa.add_variable(body, ty, body.names[load.inst]);
        for inst in self.create_reload(body, preheader, pointer, variable, ty) {
            insert_before_last(body, preheader, inst);
        }
        for write in clobbers {
            let updates = promotions.updates.entry(write.inst).or_default();
            match self.get_stored_value(body, write, &location, ty) {
                Some(value) => updates.push(SsaUpdater::create_store(body, variable, value)),
                None => updates.extend(self.create_reload(body, write.block, pointer, variable, ty)),
            }
        }
        body[load.inst].set_operand(OperandRole::Pointer, variable);
        promotions.locations.push(PromotedLocation { location, ty, variable });
        false
    }

    /// Returns the stored value, if `write` is a store of a `ty` to exactly `location`.
    fn get_stored_value(&self, body: &Body, write: &Write, location: &MemoryLocation, ty: Type) -> Option<Value> {
        let node = &body[write.inst];
        let (Op::Store, ModRefSet::Location(written)) = (node.op, &write.mod_set) else { return None };
        let value = node.stored_value();
        (written.must_alias(location) && self.context.abi.types.are_compatible(body[value].ty, ty)).then_some(value)
    }

    /// Whether a reload after `write` is cheap and safe. A call may free the memory unless it is dereferenceable.
    fn can_reload_after(&self, body: &Body, write: &Write, location: &MemoryLocation) -> bool {
        self.aliases.is_dereferenceable(body, location)
            && is_cold_block(&self.context.abi, body, write.block)
            && body.last_inst(write.block) != write.inst
    }

    /// Creates a load through `pointer` and its assignment to `variable`, for the caller to insert in `block`.
    fn create_reload(
        &mut self,
        body: &mut Body,
        block: Block,
        pointer: Value,
        variable: Value,
        ty: Type,
    ) -> [Value; 2] {
        let load = body.add_node(Op::Load, ty, &[pointer], SourceInfo::NONE);
        self.defining_blocks[load] = block.into();
        [load, SsaUpdater::create_store(body, variable, load)]
    }
}
