//! Suppresses the trap of a division whose result is dead, because compiled code may delete such a division.
//!
//! Liveness is the mark phase of aggressive dead-code elimination: the instructions with side effects are live, and so
//! are the operands and incoming block arguments of live values. It is computed once for a body, in linear time, when a
//! division first traps.

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use pmir_ir::{Body, Effect, Value};

use crate::error::{FaultKind, InterpResult, Stop};
use crate::machine::Machine;
use crate::machine::body::Instruction;
use crate::value::Immediate;

impl Machine<'_> {
    /// Sets the result of `inst` to [`Immediate::Dead`] if it failed with `stop` because it is a dead division, or
    /// because it uses the result of one. Otherwise, returns `stop`.
    #[cold]
    pub(super) fn suppress_dead_trap(&mut self, inst: &Instruction, stop: Stop) -> InterpResult {
        if !inst.node.op.is_removable() {
            return Err(stop);
        }
        let has_trapped = inst.node.op.effect() == Effect::MayTrap
            && matches!(&stop, Stop::Fault(fault) if fault.kind == FaultKind::Trap);
        let is_dead =
            has_trapped && !inst.code.live.get_or_init(|| compute_live_values(inst.code.body)).contains(inst.id);
        let has_dead_operand =
            inst.node.args.iter().any(|&operand| matches!(self.read_register(inst, operand), Immediate::Dead));
        if !is_dead && !has_dead_operand {
            return Err(stop);
        }
        self.registers[inst.register_base + inst.id.index()] = Immediate::Dead;
        Ok(())
    }
}

fn compute_live_values(body: &Body) -> EntitySet<Value> {
    let mut incoming = SecondaryMap::<Value, Vec<Value>>::new();
    let mut worklist = Vec::new();
    for block in body.blocks.values() {
        worklist.extend(block.insts.iter().copied().filter(|&inst| !body[inst].op.is_removable()));
        for edge in &block.edges {
            for (&param, &argument) in body[edge.target].params.iter().zip(&edge.args) {
                incoming[param].push(argument);
            }
        }
    }
    let mut live = EntitySet::new();
    while let Some(value) = worklist.pop() {
        if live.insert(value) {
            worklist.extend(body[value].args.iter().chain(&incoming[value]));
        }
    }
    live
}
