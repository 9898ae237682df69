//! SSA construction (mem2reg), for the builder's variables, promoted stack slots and values of duplicated blocks.
//!
//! The client expresses a variable as loads and stores of a temporary stack slot. Following Cytron et al., the variable
//! receives a block parameter at each join in the iterated dominance frontier of its stores, and a preorder traversal
//! of the dominator tree then replaces each load by the reaching definition.
//!
//! ```text
//! a:    store %v, 1; jump join          a:        jump join(1)
//! b:    store %v, 2; jump join    =>    b:        jump join(2)
//! join: return (load %v)                join(%x): return %x
//! ```
//!
//! This is sound because the slot's address is used only by those loads and stores. The cost is nearly linear in the
//! size of the body and of the result. SSA form itself can be quadratic: n variables that differ along n edges into one
//! block need n² arguments. [`SsaUpdater::promote_within_budget`] leaves such variables in memory.

use std::cmp::Reverse;
use std::mem::take;

use crate::{Block, Body, Cfg, Constant, Dominators, Op, SourceInfo, Span, Type, Types, Value};
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::frontiers::Frontiers;
use super::ssa_pruning::{Phi, UninitializedLoad, prune_phis};
use super::{UseReplacer, iter_uses};

/// The number of edge arguments that each load or store entitles its variable to, outside the shared budget.
const ARGUMENTS_PER_ACCESS: usize = 8;
/// The number of edge arguments that the variables of any function may share.
const BASE_BUDGET: usize = 1 << 16;
/// The increase of that budget for each instruction of the function.
const BUDGET_PER_INSTRUCTION: usize = 8;
/// Up to this number of blocks, pruning a parameter at every join is faster than computing dominance frontiers.
const MAX_BLOCKS_WITHOUT_FRONTIERS: usize = 8;

/// The loads and stores of one variable. Blocks are in reverse postorder.
#[derive(Clone, Default)]
struct Accesses {
    access_count: usize,
    /// The blocks that store to the variable.
    defining_blocks: SmallVec<Block, 4>,
    /// The blocks that have an upward-exposed load: one that no store in the same block precedes.
    live_in_blocks: SmallVec<Block, 4>,
}

/// What the variables represent, which determines the preconditions and the budget.
#[derive(Clone, Copy, PartialEq)]
enum VariableKind {
    /// Demoted SSA values. Every path to a load executes a store, and all must be promoted.
    DemotedValue,
    /// Stack slots, which may be uninitialised and may stay in memory.
    StackSlot,
    /// Variables of a front end, which may be uninitialised and must all be promoted.
    Declared,
}

struct Variable {
    ty: Type,
    /// The name of the block parameters that are created for the variable.
    name: Span,
}

/// A load or a store of a variable.
struct Access {
    variable_index: usize,
    /// `None` for a load.
    stored_value: Option<Value>,
}

/// The result of [`SsaUpdater::construct_ssa`].
#[derive(Default)]
struct Promotion {
    /// The new block parameters, in order of creation.
    phis: SmallVec<Phi, 8>,
    /// The loads that were deleted.
    loads: SmallVec<Value, 8>,
    /// The reaching definition of each of `loads`. The caller applies it.
    replacer: UseReplacer,
    /// The slots that exceeded the budget. They are in no block.
    retained_slots: Vec<Value>,
}

/// A set of variables to convert to SSA form. Each is identified by its slot: an `alloca` node that is in no block and
/// is used only as the pointer of loads and stores.
#[derive(Default)]
pub struct SsaUpdater {
    /// The index in `variables` of each slot.
    variable_indices: FxHashMap<Value, usize>,
    variables: SmallVec<Variable, 8>,
}

impl SsaUpdater {
    /// Adds a variable of type `ty`, and returns its slot. `name` names the block parameters created for it.
    pub fn add_variable(&mut self, body: &mut Body, ty: Type, name: Span) -> Value {
        let slot = body.add_node(Op::Alloca(ty), Type::VOID_PTR, &[], SourceInfo::NONE);
        self.variable_indices.insert(slot, self.variables.len());
        self.variables.push(Variable { ty, name });
        slot
    }

    /// Creates a load of `slot`, which the caller must insert into a block.
    pub fn create_load(&self, body: &mut Body, slot: Value) -> Value {
        body.add_node(Op::Load, self.variables[self.variable_indices[&slot]].ty, &[slot], SourceInfo::NONE)
    }

    /// Creates a store of `value` to `slot`, which the caller must insert into a block.
    pub fn create_store(body: &mut Body, slot: Value, value: Value) -> Value {
        body.add_node(Op::Store, Type::VOID, &[slot, value], SourceInfo::NONE)
    }

    /// Prepares regions for duplication: each value that is used outside its defining region is passed through a
    /// variable. `region_of` identifies a block's region by one of its blocks. Call [`promote`](Self::promote) after
    /// duplicating.
    pub fn demote_live_outs(body: &mut Body, cfg: &Cfg, region_of: impl Fn(Block) -> Option<Block>) -> Self {
        let mut defining_region: SecondaryMap<Value, Option<Block>> = SecondaryMap::with_capacity(body.nodes.len());
        for &block in &cfg.order {
            let Some(region) = region_of(block) else { continue };
            body[block]
                .params
                .iter()
                .chain(&body[block].insts)
                .for_each(|&value| defining_region[value] = Some(region));
        }
        let mut updater = Self::default();
        let mut slots = FxHashMap::default();
        let mut loads = FxHashMap::default();
        for &block in &cfg.order {
            let region = region_of(block);
            let external_uses: Vec<_> = iter_uses(body, block)
                .filter(|&used| defining_region[used].is_some() && defining_region[used] != region)
                .collect();
            if external_uses.is_empty() {
                continue;
            }
            let mut new_loads = Vec::new();
            loads.clear();
            for used in external_uses {
                let slot =
                    *slots.entry(used).or_insert_with(|| updater.add_variable(body, body[used].ty, body.names[used]));
                loads.entry(used).or_insert_with(|| *new_loads.push_mut(updater.create_load(body, slot)));
            }
            let data = &mut body.blocks[block];
            let reload = |arg: &mut Value| *arg = loads.get(arg).copied().unwrap_or(*arg);
            for &inst in data.insts.iter() {
                body.nodes[inst].args.iter_mut().for_each(reload);
            }
            data.edges.iter_mut().flat_map(|edge| &mut edge.args).for_each(reload);
            data.insts.splice(0..0, new_loads);
        }
        // The result of an unwinding call is stored before the call. That is sound after promotion, because no use is
        // reachable through the unwind edge.
        for &block in cfg.order.iter().filter(|&&block| region_of(block).is_some()) {
            let defined = body[block].params.iter().chain(&body[block].insts);
            let stores: Vec<_> = defined.filter_map(|value| Some((*slots.get(value)?, *value))).collect();
            for (slot, value) in stores {
                let store = Self::create_store(body, slot, value);
                super::insert_before_last(body, block, store);
            }
        }
        updater
    }

    /// Converts the variables to SSA values, and eliminates dead code. Every path to a load must execute a store.
    pub fn promote(mut self, body: &mut Body) {
        self.promote_and_eliminate_dead_code(body, VariableKind::DemotedValue);
    }

    /// Converts the variables to SSA values, and eliminates dead code. If the edge arguments exceed the budget, the
    /// expensive variables become `alloca`s instead. Returns whether any variable was promoted.
    pub fn promote_within_budget(mut self, types: &Types, body: &mut Body) -> bool {
        let retained = self.promote_and_eliminate_dead_code(body, VariableKind::StackSlot);
        for &slot in &retained {
            let Op::Alloca(ty) = body[slot].op else { unreachable!("a slot is an `alloca`") };
            body[slot].ty = types.pointer_to(ty);
        }
        body[Body::ENTRY].insts.splice(0..0, retained);
        !self.variable_indices.is_empty()
    }

    /// Converts the variables to minimal pruned SSA form, and changes no other code, so `body` need not be verified.
    /// Its unreachable blocks must be empty.
    ///
    /// Returns an error if a load may read an uninitialised variable.
    pub(crate) fn promote_declared(
        mut self,
        body: &mut Body,
        cfg: &Cfg,
        dominators: &Dominators,
    ) -> Result<(), UninitializedLoad> {
        let Promotion { phis, loads, mut replacer, .. } =
            self.construct_ssa(body, cfg, dominators, VariableKind::Declared);
        prune_phis(body, cfg, &phis, &loads, &mut replacer)?;
        replacer.apply(body);
        // Some checks scan the whole arena, and a variable may have a type that an `alloca` cannot, such as `exn`.
        for &slot in self.variable_indices.keys() {
            body[slot].op = Op::Const(Constant::Null);
        }
        Ok(())
    }

    /// Returns the slots that were not promoted, which are in no block.
    fn promote_and_eliminate_dead_code(&mut self, body: &mut Body, kind: VariableKind) -> Vec<Value> {
        if self.variables.is_empty() {
            return Vec::new();
        }
        let cfg = Cfg::new(body);
        super::clear_unreachable_blocks(body, &cfg);
        let mut promotion = self.construct_ssa(body, &cfg, &Dominators::new(body, &cfg), kind);
        promotion.replacer.apply(body);
        super::eliminate_dead_instructions(body, &cfg, Vec::new());
        promotion.retained_slots
    }

    /// Inserts block parameters and their arguments, and deletes the loads and stores of the promoted variables.
    fn construct_ssa(&mut self, body: &mut Body, cfg: &Cfg, dominators: &Dominators, kind: VariableKind) -> Promotion {
        let mut promotion =
            Promotion { replacer: UseReplacer::with_capacity(body.nodes.len()), ..Promotion::default() };
        let joins = self.find_joins(body, cfg, dominators, kind);
        if kind == VariableKind::StackSlot {
            let retained = self.variable_indices.extract_if(|_, variable_index| joins[*variable_index].is_none());
            promotion.retained_slots.extend(retained.map(|(slot, _)| slot));
            promotion.retained_slots.sort();
        }

        let mut block_phis: SecondaryMap<Block, SmallVec<Phi, 2>> = SecondaryMap::new();
        for (variable_index, (joins, variable)) in joins.into_iter().zip(&self.variables).enumerate() {
            for block in joins.into_iter().flatten() {
                let param_index = body[block].params.len();
                let param = body.add_param(block, variable.ty);
                if variable.name != Span::NONE {
                    body.names[param] = variable.name;
                }
                let phi = Phi { block, param_index, param, variable_index };
                block_phis[block].push(phi);
                promotion.phis.push(phi);
            }
        }

        let mut definitions: SmallVec<Option<Value>, 16> = std::iter::repeat_n(None, self.variables.len()).collect();
        // The undo log restores the definitions when the traversal leaves a subtree of the dominator tree.
        let mut undo_log = SmallVec::<(usize, Option<Value>), 16>::new();
        let mut scope_starts = SmallVec::<usize, 16>::new();
        for &block in &dominators.preorder {
            if let Some(&scope_start) = scope_starts.get(dominators.depth(block)) {
                for (variable_index, previous) in undo_log.drain(scope_start..).rev() {
                    definitions[variable_index] = previous;
                }
            }
            scope_starts.truncate(dominators.depth(block));
            scope_starts.push(undo_log.len());
            for phi in &block_phis[block] {
                undo_log.push((phi.variable_index, definitions[phi.variable_index].replace(phi.param)));
            }
            let mut insts = take(&mut body[block].insts);
            insts.retain(|&inst| {
                let Some(Access { variable_index, stored_value }) = self.get_access(body, inst) else { return true };
                if let Some(value) = stored_value {
                    undo_log.push((variable_index, definitions[variable_index].replace(value)));
                } else {
                    let definition = self.get_definition(body, &definitions, variable_index);
                    promotion.replacer.replace_all_uses(inst, definition);
                    promotion.loads.push(inst);
                }
                false
            });
            body[block].insts = insts;
            for edge_index in 0..body[block].edges.len() {
                for phi in &block_phis[body[block].edges[edge_index].target] {
                    let definition = self.get_definition(body, &definitions, phi.variable_index);
                    body[block].edges[edge_index].args.push(definition);
                }
            }
        }
        promotion
    }

    /// Whether `inst` loads or stores one of the variables.
    pub fn is_access(&self, body: &Body, inst: Value) -> bool {
        self.get_access(body, inst).is_some()
    }

    fn get_access(&self, body: &Body, inst: Value) -> Option<Access> {
        let node = &body[inst];
        let stored_value = match node.op {
            Op::Load => None,
            Op::Store => Some(node.stored_value()),
            _ => return None,
        };
        Some(Access { variable_index: *self.variable_indices.get(&node.pointer())?, stored_value })
    }

    /// Returns the reaching definition of a variable, or a new `undef` if there is none.
    fn get_definition(&self, body: &mut Body, definitions: &[Option<Value>], variable_index: usize) -> Value {
        let ty = self.variables[variable_index].ty;
        definitions[variable_index].unwrap_or_else(|| body.add_constant(Constant::Undef, ty))
    }

    fn collect_accesses(&self, body: &Body, cfg: &Cfg) -> Vec<Accesses> {
        let mut all_accesses = vec![Accesses::default(); self.variables.len()];
        for &block in &cfg.order {
            for access in body[block].insts.iter().filter_map(|&inst| self.get_access(body, inst)) {
                let Accesses { access_count, defining_blocks, live_in_blocks } =
                    &mut all_accesses[access.variable_index];
                *access_count += 1;
                if defining_blocks.last() != Some(&block) {
                    let blocks = if access.stored_value.is_some() { defining_blocks } else { live_in_blocks };
                    blocks.push(block);
                }
            }
        }
        all_accesses
    }

    /// Returns, for each variable, the blocks that need a parameter for it, or `None` if it stays in memory.
    ///
    /// If the budget is exhausted, every variable that was charged to it stays in memory. Otherwise each later run of
    /// the `promote` pass would add another budget of arguments.
    fn find_joins(
        &self,
        body: &Body,
        cfg: &Cfg,
        dominators: &Dominators,
        kind: VariableKind,
    ) -> Vec<Option<SmallVec<Block, 4>>> {
        if kind == VariableKind::Declared && cfg.order.len() <= MAX_BLOCKS_WITHOUT_FRONTIERS {
            let joins = cfg.order.iter().copied().filter(|&block| cfg.predecessors(block).len() > 1);
            return vec![Some(joins.collect()); self.variables.len()];
        }
        let all_accesses = self.collect_accesses(body, cfg);
        let mut all_joins = vec![Some(SmallVec::new()); self.variables.len()];
        let mut scope_depths = Vec::new();
        for (variable_index, accesses) in
            all_accesses.iter().enumerate().filter(|(_, accesses)| !accesses.live_in_blocks.is_empty())
        {
            scope_depths.push((variable_index, dominators.depth(accesses.find_scope(dominators, kind))));
        }
        if scope_depths.is_empty() {
            return all_joins;
        }
        scope_depths.sort_by_key(|&(_, depth)| Reverse(depth));

        let mut budget = match kind {
            VariableKind::DemotedValue | VariableKind::Declared => usize::MAX / 2,
            VariableKind::StackSlot => BASE_BUDGET + BUDGET_PER_INSTRUCTION * super::iter_instructions(body).count(),
        };
        let mut costly_variables = Vec::new();
        let mut frontiers = Frontiers::new(cfg, dominators);
        let mut last_visitor = vec![usize::MAX; body.blocks.len()];
        for (variable_index, scope_depth) in scope_depths {
            let Accesses { access_count, defining_blocks, live_in_blocks } = &all_accesses[variable_index];
            let allowance = ARGUMENTS_PER_ACCESS * access_count;
            let (mut worklist, mut joins, mut cost) = (defining_blocks.clone(), SmallVec::new(), 0);
            frontiers.start_variable(scope_depth);
            while let Some(block) = worklist.pop() {
                while cost <= allowance + budget
                    && let Some(join) = frontiers.take_join(block)
                {
                    let is_read = || {
                        live_in_blocks
                            .binary_search_by_key(&cfg.position(join), |&live_in_block| cfg.position(live_in_block))
                            .is_ok()
                    };
                    let is_dead = body[join].edges.is_empty() && !is_read();
                    if !is_dead && std::mem::replace(&mut last_visitor[join.index()], variable_index) != variable_index
                    {
                        cost += cfg.predecessors(join).len();
                        joins.push(join);
                        worklist.push(join);
                    }
                }
            }
            if cost > allowance {
                budget = budget.saturating_sub(cost - allowance);
                costly_variables.push(variable_index);
            }
            all_joins[variable_index] = Some(joins);
        }
        if budget == 0 {
            for variable_index in costly_variables {
                all_joins[variable_index] = None;
            }
        }
        all_joins
    }
}

impl Accesses {
    /// Returns a block that strictly dominates every block that needs a parameter for the variable.
    fn find_scope(&self, dominators: &Dominators, kind: VariableKind) -> Block {
        let blocks = self.defining_blocks.iter().chain(&self.live_in_blocks).copied();
        let common = blocks.reduce(|a, b| dominators.nearest_common_dominator(a, b)).unwrap_or(Body::ENTRY);
        let is_stored_first =
            self.defining_blocks.first() == Some(&common) && self.live_in_blocks.first() != Some(&common);
        // Otherwise a load may see a store from an earlier iteration of a loop around `common`.
        if kind == VariableKind::DemotedValue || is_stored_first { common } else { Body::ENTRY }
    }
}
