//! Emits a region as straight-line code.
//!
//! The blocks are cloned in reverse postorder, and each block parameter becomes a chain of selects on the predicates of
//! the incoming edges. Neither target has predicated memory accesses, so the address is selected instead: if the
//! block's predicate is false, a load reads zeros and a store writes to a scratch stack slot.

use pmir_ir::edit::Emitter;
use pmir_ir::*;
use rustc_hash::FxHashMap;

use super::predicate::{Atom, Literal, Predicate};
use super::profiling::ZERO_OFFSETS;
use super::region::Region;
use crate::analysis::{ModuleContext, strip_offsets};

/// The scratch slot accepts an access of up to 16 bytes at each offset in [`ZERO_OFFSETS`].
const SCRATCH_SIZE: u64 = (ZERO_OFFSETS.end - ZERO_OFFSETS.start + 16) as u64;

#[derive(Clone)]
struct PredicatedEdge {
    /// The condition under which the edge is taken.
    predicate: Predicate,
    args: Values,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum AccessKind {
    Load,
    Store,
}

struct Linearizer<'a, 'e> {
    context: &'a ModuleContext<'a>,
    emitter: &'a mut Emitter<'e>,
    region: &'a Region,
    /// Maps the values of the region to their clones.
    value_map: FxHashMap<Value, Value>,
    zeros: Value,
    /// The address in the scratch slot that corresponds to `zeros`, once a store needs it.
    scratch: Option<Value>,
}

/// Emits `region` at the end of the current block. The terminator of its entry has moved to `fallback`, which executes
/// if the region takes a cold exit. `zeros` points to memory that is zero at [`ZERO_OFFSETS`].
pub(super) fn emit_predicated_region(
    context: &ModuleContext,
    emitter: &mut Emitter,
    region: &Region,
    fallback: Block,
    zeros: Value,
) {
    let mut linearizer = Linearizer { context, emitter, region, value_map: FxHashMap::default(), zeros, scratch: None };
    let mut incoming_edges: FxHashMap<Block, Vec<PredicatedEdge>> = FxHashMap::default();
    incoming_edges
        .insert(fallback, vec![PredicatedEdge { predicate: Predicate::from_bool(true), args: Values::new() }]);
    for &block in [fallback].iter().chain(region.interior_blocks()) {
        let incoming = incoming_edges.remove(&block).expect("every block has a predecessor in the region");
        let predicate = linearizer.emit_block(block, incoming);
        for (edge_index, edge) in linearizer.emitter.body[block].edges.iter().enumerate() {
            incoming_edges.entry(edge.target).or_default().push(PredicatedEdge {
                predicate: linearizer.compute_edge_predicate(block, edge_index, &predicate),
                args: edge.args.iter().map(|&arg| linearizer.map_value(arg)).collect(),
            });
        }
    }
    let incoming = incoming_edges.remove(&region.join).expect("the join has a predecessor in the region");
    let join_edge = Edge { target: region.join, args: linearizer.emit_argument_selects(&incoming) };
    let has_cold_exit = !incoming_edges.is_empty();
    if has_cold_exit {
        let conditions: Vec<_> = incoming.iter().map(|edge| edge.predicate.emit_value(emitter)).collect();
        let reaches_join = emitter.emit_reduction(BinaryOp::Or, conditions);
        emitter.emit_exit_if(reaches_join, join_edge);
        emitter.emit_jump(fallback, &[]);
    } else {
        emitter.emit_terminator(Op::Jump, &[], [join_edge]);
    }
}

impl Linearizer<'_, '_> {
    fn map_value(&self, value: Value) -> Value {
        self.value_map.get(&value).copied().unwrap_or(value)
    }

    /// Emits the parameters and instructions of `block`, and returns its predicate.
    fn emit_block(&mut self, block: Block, incoming: Vec<PredicatedEdge>) -> Predicate {
        let args = self.emit_argument_selects(&incoming);
        self.value_map.extend(self.emitter.body[block].params.iter().copied().zip(args));
        let mut predicate = Predicate::from_bool(false);
        for edge in incoming {
            predicate.add_terms(edge.predicate);
        }
        predicate.materialize_if_large(self.emitter);
        self.clone_instructions(block, &predicate);
        predicate
    }

    fn compute_edge_predicate(&self, block: Block, edge_index: usize, block_predicate: &Predicate) -> Predicate {
        let body = &*self.emitter.body;
        let terminator = &body[body.last_inst(block)];
        let literal = match terminator.op {
            Op::Branch => {
                let literal = Literal::from_condition(body, self.map_value(terminator.condition()));
                if edge_index == 0 { literal } else { literal.negate() }
            }
            Op::Switch => {
                let is_default = edge_index == terminator.cases().len();
                let cases = if is_default { terminator.cases() } else { &terminator.cases()[edge_index..=edge_index] };
                let constants = cases.iter().filter_map(|&case| body.constant(case)).collect();
                Literal {
                    atom: Atom::IsAnyOf(self.map_value(terminator.selector()), constants),
                    is_negated: is_default,
                }
            }
            Op::Jump => return block_predicate.clone(),
            op => unreachable!("a block of a region ends in `{}`", op.mnemonic()),
        };
        block_predicate.conjoin_literal(self.context, &literal)
    }

    /// Returns the arguments of whichever edge in `incoming` is taken. The edge with the most expensive predicate is
    /// the default, so that predicate is not evaluated.
    fn emit_argument_selects(&mut self, incoming: &[PredicatedEdge]) -> Values {
        let mut edges = incoming.to_vec();
        edges.sort_by_key(|edge| edge.predicate.estimate_cost());
        let default_edge = edges.pop().expect("a block has an incoming edge");
        // The selects of earlier edges take precedence, so a later predicate may assume that those are false.
        for index in 0..edges.len() {
            let (earlier, later) = edges.split_at_mut(index + 1);
            for edge in later.iter_mut().filter(|edge| !edge.args.is_empty()) {
                edge.predicate.assume_false(&earlier[index].predicate);
            }
        }
        let mut args = Values::new();
        for (arg_index, &default) in default_edge.args.iter().enumerate() {
            let ty = self.emitter.body[default].ty;
            // x86-64 has no conditional move for floats.
            let select_type = match ty {
                Type::F32 => Type::U32,
                Type::F64 => Type::U64,
                _ => ty,
            };
            let mut selected = self.emitter.emit_bitcast(default, select_type);
            for edge in edges.iter().rev().skip_while(|edge| edge.args[arg_index] == default) {
                let is_taken = edge.predicate.emit_value(self.emitter);
                let value = self.emitter.emit_bitcast(edge.args[arg_index], select_type);
                selected = self.emitter.emit_select(is_taken, value, selected);
            }
            args.push(self.emitter.emit_bitcast(selected, ty));
        }
        args
    }

    /// Clones `block` without its terminator and its `readable` markers, which hold only if `predicate` is true.
    fn clone_instructions(&mut self, block: Block, predicate: &Predicate) {
        let mut insts = self.emitter.body[block].insts.clone();
        insts.pop();
        insts.retain(|&inst| self.emitter.body[inst].op != Op::Readable);
        let mut redirected_bases = FxHashMap::default();
        for inst in insts {
            let mut node = self.emitter.body[inst].clone();
            for operand in &mut node.args {
                *operand = self.map_value(*operand);
            }
            self.emitter.source_info = node.source_info();
            let unsafe_access = match node.op {
                Op::Store => Some(AccessKind::Store),
                Op::Load | Op::Vptr if !self.is_dereferenceable(node.pointer(), node.ty) => Some(AccessKind::Load),
                _ => None,
            };
            if let Some(kind) = unsafe_access
                && !predicate.is_always_true()
            {
                let (base, offset) = self.strip_small_offsets(node.pointer());
                let base = *redirected_bases
                    .entry((base, kind))
                    .or_insert_with(|| self.emit_redirected_address(base, predicate, kind));
                let mut pointer_type = self.emitter.body[node.pointer()].ty;
                if node.op == Op::Vptr {
                    // The redirected address is not an object, so it is read with an ordinary load.
                    node.op = Op::Load;
                    pointer_type = self.emitter.decls.types.pointer_to(node.ty);
                }
                node.set_operand(OperandRole::Pointer, self.emitter.emit_offset(base, offset, pointer_type));
            }
            self.value_map.insert(inst, self.emitter.emit(node.op, node.ty, &node.args));
        }
    }

    fn is_dereferenceable(&self, pointer: Value, ty: Type) -> bool {
        let (base, first_byte) = strip_offsets(self.context.abi, self.emitter.body, pointer);
        let last_byte = first_byte.saturating_add(self.context.abi.size_of(ty) as i64 - 1);
        let mut ranges = self.region.dereferenceable.iter();
        ranges.any(|range| range.base == base && range.bytes.contains(&first_byte) && range.bytes.contains(&last_byte))
    }

    /// Splits `pointer` into a base and an offset in [`ZERO_OFFSETS`], so that adjacent accesses share one `select`.
    fn strip_small_offsets(&self, mut pointer: Value) -> (Value, i64) {
        let mut total_offset = 0i64;
        while let Some((base, offset)) = self.context.abi.compute_static_offset(self.emitter.body, pointer)
            && ZERO_OFFSETS.contains(&total_offset.saturating_add(offset))
        {
            pointer = base;
            total_offset += offset;
        }
        (pointer, total_offset)
    }

    /// Returns `base` if `predicate` is true, and otherwise an address at which an access of `kind` has no effect.
    fn emit_redirected_address(&mut self, base: Value, predicate: &Predicate, kind: AccessKind) -> Value {
        let emitter = &mut *self.emitter;
        let dummy_address = match kind {
            AccessKind::Load => self.zeros,
            AccessKind::Store => *self.scratch.get_or_insert_with(|| {
                let ty = emitter.decls.types.intern(TypeKind::Array(SCRATCH_SIZE / 8, Type::U64));
                let stack_slot = emitter.emit(Op::Alloca(ty), emitter.decls.types.pointer_to(ty), &[]);
                emitter.emit_offset(stack_slot, -ZERO_OFFSETS.start, Type::VOID_PTR)
            }),
        };
        let is_executed = predicate.emit_value(emitter);
        let dummy_address = emitter.emit_bitcast(dummy_address, emitter.body[base].ty);
        emitter.emit_select(is_executed, base, dummy_address)
    }
}
