//! Store-to-load forwarding, redundant-load elimination and dynamic type propagation (the pass `forward`).
//!
//! This is a forward dataflow analysis over a list of facts, each of which gives the content of a memory location: a
//! value, the result of a `vptr`, or a dynamic type. A load or a store generates a fact, and a write that may alias the
//! location kills it. A block starts with the intersection of the facts of its forward predecessors. A load with an
//! available value is replaced, a store of the value that is already there is removed, and a dispatch on an object of
//! known dynamic type is resolved.
//!
//! ```text
//! store %p, %x                        store %p, %x
//! %y = load %p                  =>    %s = built %object
//! %s = built %object                  call Square::scale(%object, %x)
//! vcall Square::scale(%s, %y)
//! ```
//!
//! # Soundness
//!
//! A loop header kills every fact that any instruction of the loop kills, so no iteration is needed. Ordinary stores
//! do not kill vptr facts, because only constructors and destructors write vptrs. A call kills them unless the type is
//! invariant: dispatch through one pointer always finds the same dynamic type ([basic.life]), except in a union.
//!
//! # Cost
//!
//! The list has at most `load_elimination_max_facts` entries. Each instruction is visited once, and once more for each
//! enclosing loop, up to `max_loop_height`.
//!
//! [basic.life]: https://eel.is/c++draft/basic.life

use std::mem::take;

use cranelift_entity::SecondaryMap;
use pmir_abi::VtableId;
use pmir_ir::edit::{UseReplacer, iter_instructions};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::analysis::{
    AliasAnalysis, KnownVptr, MemoryLocation, ModRefSet, ModuleContext, get_dispatched_object, may_run_other_code,
};
use crate::context::{Changed, FunctionContext};
use crate::tuning::TUNING;
use crate::utils::resolve_known_dispatch;

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Value(Value),
    /// The result of a `vptr` instruction.
    Vptr(Value),
    /// The location is an object whose vptrs point into this vtable group.
    DynamicType(VtableId),
}

#[derive(Clone, Copy)]
struct Fact {
    location: MemoryLocation,
    content: Content,
    /// Whether the fact is about a pointer with an invariant dynamic type, so that calls do not kill it.
    is_invariant: bool,
    /// Whether other code may have written the location, so that the fact holds only because it is invariant.
    relies_on_invariance: bool,
}

pub(crate) fn eliminate_redundant_loads(function: &mut FunctionContext) -> Changed {
    let (context, body) = (function.context, &*function.body);
    if !iter_instructions(body)
        .any(|inst| body[inst].op == Op::Load || get_dispatched_object(context.abi, body, inst).is_some())
    {
        return Changed::No;
    }
    let flow = function.control_flow();
    let mut eliminator = LoadEliminator {
        context,
        aliases: function.alias_analysis(),
        sets_vptrs: iter_instructions(body).any(|inst| body[inst].op == Op::SetVptrs),
        facts: Vec::new(),
        replacer: UseReplacer::default(),
        known_vptrs: FxHashMap::default(),
        changed: false,
    };
    let body = &mut *function.body;
    let mut exit_facts: SecondaryMap<Block, Vec<Fact>> = SecondaryMap::with_capacity(body.blocks.len());
    let mut visited_edge_counts: SecondaryMap<Block, usize> = SecondaryMap::with_capacity(body.blocks.len());
    for &block in &flow.cfg.order {
        eliminator.facts.clear();
        for (index, predecessor) in flow.entry_edges(block).enumerate() {
            let predecessor = predecessor.block;
            if index == 0 {
                eliminator.facts.extend_from_slice(&exit_facts[predecessor]);
            } else {
                intersect_facts(&mut eliminator.facts, &exit_facts[predecessor]);
            }
            // Freeing the facts after their last use bounds the memory of a large function.
            visited_edge_counts[predecessor] += 1;
            if visited_edge_counts[predecessor] == body[predecessor].edges.len() {
                exit_facts[predecessor] = Vec::new();
            }
        }
        if let Some(loop_id) = flow.loops.find_by_header(block) {
            eliminator.kill_facts_in_loop(body, flow.loops[loop_id].blocks());
        }
        eliminator.visit_block(body, block);
        if !body[block].edges.is_empty() {
            exit_facts[block] = eliminator.facts.clone();
        }
    }
    eliminator.replacer.apply(body);
    let resolved = resolve_known_dispatch(context, body, &eliminator.known_vptrs, "the object is built in sight");
    Changed::from(eliminator.changed || resolved)
}

fn intersect_facts(facts: &mut Vec<Fact>, other_facts: &[Fact]) {
    facts.retain_mut(|fact| {
        let is_same = |other: &&Fact| other.content == fact.content && other.location.must_alias(&fact.location);
        let Some(other) = other_facts.iter().find(is_same) else { return false };
        fact.is_invariant &= other.is_invariant;
        fact.relies_on_invariance |= other.relies_on_invariance;
        true
    });
}

struct LoadEliminator<'a> {
    context: &'a ModuleContext<'a>,
    aliases: AliasAnalysis<'a>,
    /// Whether the function contains a constructor or destructor, during which a pointer's dynamic type changes.
    sets_vptrs: bool,
    /// The facts at the current instruction, oldest first.
    facts: Vec<Fact>,
    replacer: UseReplacer,
    /// For each dispatch on an object of known dynamic type, the vptr of that object.
    known_vptrs: FxHashMap<Value, KnownVptr>,
    changed: bool,
}

impl LoadEliminator<'_> {
    fn visit_block(&mut self, body: &mut Body, block: Block) {
        let mut insts = take(&mut body[block].insts);
        let old_count = insts.len();
        insts.retain(|&inst| self.visit_instruction(body, inst));
        self.changed |= insts.len() != old_count;
        body[block].insts = insts;
        for &argument in body[block].edges.iter().flat_map(|edge| &edge.args) {
            self.changed |= self.replacer.resolve(argument) != argument;
        }
    }

    /// Applies the transfer function of `inst`, and returns whether `inst` is still needed.
    fn visit_instruction(&mut self, body: &mut Body, inst: Value) -> bool {
        for operand in &mut body[inst].args {
            let replacement = self.replacer.resolve(*operand);
            self.changed |= replacement != *operand;
            *operand = replacement;
        }
        self.aliases.record_pointer(body, inst);
        let is_resolved = self.record_known_vptr(body, inst);
        match body[inst].op {
            Op::Load | Op::Vptr if !is_resolved => return self.visit_load(body, inst),
            Op::Store => return self.visit_store(body, inst),
            Op::Built | Op::SetVptrs => self.visit_construction(body, inst),
            _ => self.kill_facts(body, inst),
        }
        true
    }

    /// Returns whether `inst` dispatches on an object of known dynamic type, and if so adds it to `known_vptrs`.
    fn record_known_vptr(&mut self, body: &Body, inst: Value) -> bool {
        let abi = self.context.abi;
        let Some(object) = get_dispatched_object(abi, body, inst) else { return false };
        let address = self.aliases.get_address(body, object);
        if self.context.type_stability.may_be_in_union(&abi, body, object) {
            // The invariance may concern a pointer to another member of the union.
            self.facts.retain(|fact| !fact.relies_on_invariance || fact.location.base != address.base);
        }
        for fact in self.facts.iter().rev().filter(|fact| fact.location.base == address.base) {
            if let Content::DynamicType(vtable) = fact.content
                && let Some(vptr) = KnownVptr::new(abi, vtable, address.offset.wrapping_sub(fact.location.offset))
            {
                self.known_vptrs.insert(inst, vptr);
                return true;
            }
        }
        false
    }

    /// Returns whether `inst`, a `load` or a `vptr`, is still needed.
    fn visit_load(&mut self, body: &Body, inst: Value) -> bool {
        let node = &body[inst];
        let location = self.aliases.get_scalar_location(body, node.pointer(), node.ty);
        let (available, content) = if node.op == Op::Load {
            (self.find_available_value(body, &location, node.ty), Content::Value(inst))
        } else {
            (self.find_available_vptr(&location), Content::Vptr(inst))
        };
        if let Some(available) = available {
            self.replacer.replace_all_uses(inst, available);
            return false;
        }
        let is_invariant = !self.sets_vptrs && self.has_invariant_type(body, node.pointer());
        self.insert_fact(Fact { location, content, is_invariant, relies_on_invariance: false });
        true
    }

    /// Returns whether `store` is still needed.
    fn visit_store(&mut self, body: &Body, store: Value) -> bool {
        let value = body[store].stored_value();
        let location = self.aliases.get_scalar_location(body, body[store].pointer(), body[value].ty);
        if self.find_available_value(body, &location, body[value].ty) == Some(value) {
            return false;
        }
        self.kill_facts(body, store);
        let content = Content::Value(value);
        self.insert_fact(Fact { location, content, is_invariant: false, relies_on_invariance: false });
        true
    }

    /// Records the dynamic type that `inst`, a `built` or a `set_vptrs`, establishes.
    fn visit_construction(&mut self, body: &Body, inst: Value) {
        self.kill_facts(body, inst);
        let (abi, node) = (self.context.abi, &body[inst]);
        let object = node.pointer();
        if node.op == Op::Built {
            // The result conveys only the dynamic type, which the new fact records.
            self.replacer.replace_all_uses(inst, object);
        } else if node.vtt().is_some() {
            return;
        }
        let Some(class) = abi.types.pointee_class(body[object].ty).filter(|&class| abi[class].facts.dynamic) else {
            return;
        };
        let location = self.aliases.get_address(body, object).with_size(abi.layout(class).size);
        self.facts
            .retain(|fact| !(matches!(fact.content, Content::DynamicType(_)) && fact.location.must_alias(&location)));
        let content = Content::DynamicType(VtableId::Complete(class));
        let is_invariant = node.op == Op::Built && self.has_invariant_type(body, object);
        self.insert_fact(Fact { location, content, is_invariant, relies_on_invariance: false });
    }

    /// `blocks` is empty for a loop nest that is too deep to analyse, which kills every fact.
    fn kill_facts_in_loop(&mut self, body: &Body, blocks: &[Block]) {
        if blocks.is_empty() {
            self.facts.clear();
        }
        for &inst in blocks.iter().flat_map(|&block| &body[block].insts) {
            self.kill_facts(body, inst);
        }
    }

    /// Removes the facts that `inst` may invalidate.
    fn kill_facts(&mut self, body: &Body, inst: Value) {
        let op = body[inst].op;
        if self.facts.is_empty() || (op.is_removable() && op != Op::Launder) {
            return;
        }
        let aliases = &self.aliases;
        let mod_set = aliases.get_mod_set(body, inst);
        let retyped_location = aliases.get_retyped_location(body, inst);
        if matches!((mod_set, retyped_location), (ModRefSet::Empty, None)) {
            return;
        }
        self.facts.retain_mut(|fact| {
            if let Content::Value(_) = fact.content {
                return aliases.is_immutable(body, &fact.location) || !aliases.may_access(&mod_set, &fact.location);
            }
            if retyped_location.is_some_and(|location| aliases.may_alias(&location, &fact.location)) {
                return false;
            }
            if may_run_other_code(op) && aliases.may_access(&mod_set, &fact.location) {
                fact.relies_on_invariance = true;
                return fact.is_invariant;
            }
            true
        });
    }

    fn has_invariant_type(&self, body: &Body, object: Value) -> bool {
        self.context.type_stability.has_invariant_type(&self.context.abi, body, object)
    }

    /// If the list is full, evicts the oldest value in preference to a type, which enables devirtualisation.
    fn insert_fact(&mut self, fact: Fact) {
        if self.facts.len() == TUNING.load_elimination_max_facts {
            let oldest_value = self.facts.iter().position(|fact| matches!(fact.content, Content::Value(_)));
            self.facts.remove(oldest_value.unwrap_or(0));
        }
        self.facts.push(fact);
    }

    /// Iterates over the known contents of `location`, newest first.
    fn iter_contents(&self, location: &MemoryLocation) -> impl Iterator<Item = Content> {
        self.facts.iter().rev().filter(|fact| fact.location.must_alias(location)).map(|fact| fact.content)
    }

    fn find_available_value(&self, body: &Body, location: &MemoryLocation, ty: Type) -> Option<Value> {
        self.iter_contents(location).find_map(|content| match content {
            Content::Value(value) if self.context.abi.types.are_compatible(body[value].ty, ty) => Some(value),
            _ => None,
        })
    }

    fn find_available_vptr(&self, location: &MemoryLocation) -> Option<Value> {
        self.iter_contents(location).find_map(|content| match content {
            Content::Vptr(value) => Some(value),
            _ => None,
        })
    }
}
