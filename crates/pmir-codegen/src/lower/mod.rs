//! Lowers one function to Cranelift IR (CLIF). Each submodule lowers one family of operations.
//!
//! Blocks are visited once, in reverse postorder, so every operand is lowered before its uses. A pmir value becomes at
//! most two CLIF values (see [`values`]). A symbol becomes an external name whose index is its [`SymbolId`]; lowering
//! interns symbols but never defines them. The cost is linear in the size of the body.

mod action_table;
mod arithmetic;
mod bit_fields;
mod bulk_memory;
mod call;
mod control;
mod convention;
mod cross_cast;
mod entry;
mod exceptions;
mod member_pointer;
mod memory;
mod memory_joins;
mod object_model;
mod returns_twice;
mod switch;
mod tail_padding;
mod values;
mod variadic;

use std::sync::Arc;

pub use action_table::{Action, ActionTable, CatchType};
use convention::LoweredSignature;
use cranelift_codegen::ir::{self as clif, InstBuilder, SourceLoc};
use cranelift_entity::SecondaryMap;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use pmir_abi::Abi;
use pmir_ir::{Block, Body, Cfg, Constant, Diagnostic, FuncId, Level, Op, SourceInfo, Span, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use values::LoweredValue;

use crate::isa::OptRestriction;
use crate::options::Destination;
use crate::symbols::{CodegenUnit, Helper, SymbolId};
use crate::trap::TrapReason;

/// What a function's code is generated from.
#[derive(Clone, Copy)]
pub enum FunctionSource {
    Body(FuncId),
    CovariantThunk(pmir_abi::Thunk),
    Helper(Helper),
}

/// How code uses a symbol. The discriminant is the namespace of the symbol's CLIF external name.
#[derive(Clone, Copy)]
pub enum SymbolUse {
    Call,
    Address,
}

/// What the unwinder does at a call that has no landing pad.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UncoveredCalls {
    /// The exception propagates to the caller.
    Unwinds,
    /// The personality routine calls `std::terminate`, since the function is `noexcept`.
    Terminates,
}

/// The facts about a lowered function that CLIF cannot express.
pub struct LoweringResult {
    pub restriction: OptRestriction,
    pub actions: ActionTable,
    pub uncovered_calls: UncoveredCalls,
    /// The source of each Cranelift `SourceLoc`, indexed by its bits. It is empty without debug information.
    pub source_infos: Vec<SourceInfo>,
}

/// The allocations that a thread reuses for each function that it lowers.
#[derive(Default)]
pub struct LoweringContext {
    builder: FunctionBuilderContext,
    tables: LoweringTables,
}

#[derive(Default)]
struct LoweringTables {
    values: SecondaryMap<Value, LoweredValue>,
    blocks: SecondaryMap<Block, Option<clif::Block>>,
    callees: FxHashMap<(SymbolId, clif::SigRef), clif::FuncRef>,
    addresses: FxHashMap<(SymbolId, i64), clif::GlobalValue>,
    signatures: FxHashMap<clif::Signature, clif::SigRef>,
    /// The key is the function type, and whether there is a `this` parameter. Entries stay valid across functions.
    conventions: FxHashMap<(Type, bool), Arc<LoweredSignature>>,
}

/// The alignment of Cranelift's stack frames, and so the maximum alignment of its stack slots and stack arguments.
const STACK_ALIGN: u64 = 16;
/// The maximum number of compared addresses that LICM can hoist without causing spills.
const MAX_HOISTED_ADDRESSES: usize = 6;
/// The maximum total size of one function's stack slots.
const MAX_FRAME_BYTES: u64 = 1 << 30;

/// The state for lowering one function.
struct Lowering<'a> {
    unit: &'a CodegenUnit<'a>,
    abi: Abi<'a>,
    body: &'a Body,
    builder: FunctionBuilder<'a>,
    tables: &'a mut LoweringTables,
    result: LoweringResult,
    /// This is `None` in thunks and helpers, which have no pmir body.
    entry_state: Option<entry::EntryState>,
    /// The first action record of each landing pad.
    landing_pad_actions: FxHashMap<Block, Action>,
    /// The stack slot for the arguments of each block that [`memory_joins::find_memory_joins`] returns.
    memory_join_slots: FxHashMap<Block, values::Address>,
    /// The vtables, functions and methods that values are compared with. It is filled only at `-O2`.
    compared_addresses: FxHashSet<Constant>,
    /// The extending load behind each loaded integer of 8 or 16 bits. It is filled only at `-O2`.
    extended_loads: FxHashMap<clif::Value, memory::ExtendedLoad>,
    save_area: Option<returns_twice::SaveArea>,
    /// The span of the current instruction, for errors and traps.
    span: Span,
    /// Whether the current block is cold.
    is_cold: bool,
    /// Whether a call without a landing pad may throw.
    may_unwind: bool,
    frame_bytes: u64,
    error: Option<Diagnostic>,
}

/// Lowers `source` into `function`, which must be empty.
pub fn lower_function(
    unit: &CodegenUnit<'_>,
    source: FunctionSource,
    function: &mut clif::Function,
    context: &mut LoweringContext,
) -> Result<LoweringResult, Diagnostic> {
    let LoweringContext { builder, tables } = context;
    tables.values.clear();
    tables.blocks.clear();
    clear_and_shrink(&mut tables.callees);
    clear_and_shrink(&mut tables.addresses);
    clear_and_shrink(&mut tables.signatures);
    let empty_body = Body::default();
    let mut lowering = Lowering {
        unit,
        abi: unit.abi,
        body: if let FunctionSource::Body(id) = source {
            unit.module.body(id).expect("only a function with a body is lowered")
        } else {
            &empty_body
        },
        builder: FunctionBuilder::new(function, builder),
        tables,
        result: LoweringResult {
            restriction: OptRestriction::None,
            actions: ActionTable::default(),
            uncovered_calls: UncoveredCalls::Unwinds,
            source_infos: Vec::new(),
        },
        entry_state: None,
        landing_pad_actions: FxHashMap::default(),
        memory_join_slots: FxHashMap::default(),
        compared_addresses: FxHashSet::default(),
        extended_loads: FxHashMap::default(),
        save_area: None,
        span: Span::NONE,
        is_cold: false,
        may_unwind: false,
        frame_bytes: 0,
        error: None,
    };
    match source {
        FunctionSource::Body(id) => lowering.lower_body(id),
        FunctionSource::CovariantThunk(thunk) => lowering.emit_covariant_thunk(thunk),
        FunctionSource::Helper(Helper::CrossCast) => lowering.emit_cross_cast_helper(),
        FunctionSource::Helper(Helper::FindBase) => lowering.emit_find_base_helper(),
    }
    lowering.builder.seal_all_blocks();
    lowering.builder.finalize(unit.isa().frontend_config());
    lowering.error.map_or(Ok(lowering.result), Err)
}

/// Clearing a hash table costs time proportional to its capacity, so one large function must not leave it large.
fn clear_and_shrink<K: Eq + std::hash::Hash, V>(table: &mut FxHashMap<K, V>) {
    table.clear();
    table.shrink_to(64);
}

impl Lowering<'_> {
    fn ins(&mut self) -> impl InstBuilder<'_> {
        self.builder.ins()
    }

    fn is_optimising(&self) -> bool {
        self.unit.options.level == Level::O2
    }

    /// Records an error at the current instruction, unless there is one already. Lowering continues, but its result is
    /// discarded.
    fn report_error(&mut self, message: &str) {
        self.error.get_or_insert_with(|| Diagnostic::error(self.span, message));
    }

    fn lower_body(&mut self, function: FuncId) {
        let (body, cfg) = (self.body, Cfg::new(self.body));
        let cold_blocks = pmir_ir::find_cold_blocks(self.abi.decls, body, &cfg);
        self.span = body.span;
        self.lower_entry(function);
        self.allocate_save_area(&cfg);
        let memory_joins = memory_joins::find_memory_joins(body, &cfg);
        for &block in &cfg.order[1..] {
            self.is_cold = cold_blocks.contains(block);
            if memory_joins.contains(block) {
                self.declare_memory_join(block);
            } else {
                self.declare_block(block);
            }
        }
        self.compute_actions(&cfg);
        for &block in &cfg.order {
            if let Some(lowered) = self.tables.blocks[block] {
                self.builder.switch_to_block(lowered);
            }
            self.is_cold = cold_blocks.contains(block);
            self.load_parameters(block);
            for &param in &body[block].params {
                self.define_value(param, self.tables.values[param]);
            }
            for &inst in &body[block].insts {
                self.set_source_info(body[inst].source_info());
                let lowered = self.lower_instruction(block, inst);
                // A call that ends its block has already defined its result, before the jump along its normal edge.
                if inst != body.last_inst(block) {
                    self.define_value(inst, lowered);
                }
            }
        }
        if self.result.restriction == OptRestriction::None && self.compared_addresses.len() > MAX_HOISTED_ADDRESSES {
            self.result.restriction = OptRestriction::NoLicm;
        }
        if self.abi[function].attributes.noexcept && self.may_unwind {
            self.result.uncovered_calls = UncoveredCalls::Terminates;
        }
    }

    fn set_source_info(&mut self, source_info: SourceInfo) {
        if source_info.span != Span::NONE {
            self.span = source_info.span;
            if self.unit.options.debug_info {
                // Printed Cranelift IR shows the bits, from which the pass viewer finds the instruction's span.
                let is_printed = self.unit.destination == Destination::Clif;
                let bits = if is_printed { source_info.span.start } else { self.result.source_infos.len() as u32 };
                self.builder.set_srcloc(SourceLoc::new(bits));
                self.result.source_infos.push(source_info);
            }
        }
    }

    /// Lowers `inst`, which is in `block`, and returns its result.
    #[expect(clippy::unit_arg, reason = "`().into()` is the result of an instruction that produces no value")]
    fn lower_instruction(&mut self, block: Block, inst: Value) -> LoweredValue {
        let (abi, body) = (self.abi, self.body);
        let node = &body[inst];
        match node.op {
            Op::Binary(op) => self.lower_binary(op, node.lhs(), node.rhs()).into(),
            Op::Unary(op) => self.lower_unary(op, node.operand()).into(),
            Op::Compare(comparison) => self.lower_compare(comparison, node.lhs(), node.rhs()).into(),
            Op::Overflows(op) => self.lower_overflow_check(op, node.lhs(), node.rhs()).into(),
            Op::Select => self.lower_select(node.condition(), node.if_true(), node.if_false()),
            Op::Convert => self.lower_convert(node.operand(), node.ty).into(),
            Op::Bitcast => self.lower_bitcast(node.operand(), node.ty),
            Op::SizeOf(ty) => self.emit_i64_constant(abi.size_of(ty) as i64).into(),
            Op::AlignOf(ty) => self.emit_i64_constant(abi.align_of(ty) as i64).into(),
            Op::BaseOffset(derived, base) => self.emit_i64_constant(abi.get_base_offset(derived, base)).into(),

            Op::Alloca(ty) => self.allocate_object(ty).into(),
            Op::Field(_) | Op::Index | Op::Element | Op::Offset => self.lower_pointer_arithmetic(inst).into(),
            Op::Load
                if self.is_optimising() && node.ty.scalar().is_some_and(|ty| ty.is_integer() && ty.bits() < 32) =>
            {
                self.lower_extending_load(inst).into()
            }
            Op::Load => self.lower_load(node.pointer(), node.ty, memory::DEFAULT_FLAGS),
            Op::Store => self.lower_store(node.pointer(), node.stored_value(), memory::DEFAULT_FLAGS).into(),
            Op::VolatileLoad => self.lower_load(node.pointer(), node.ty, memory::VOLATILE_FLAGS),
            Op::VolatileStore => self.lower_store(node.pointer(), node.stored_value(), memory::VOLATILE_FLAGS).into(),
            Op::LoadBits(field) => self.lower_load_bits(node.pointer(), field, node.ty).into(),
            Op::StoreBits(field) => self.lower_store_bits(node.pointer(), field, node.stored_value()).into(),
            Op::Copy => self.lower_copy(node.pointer(), node.source_pointer()).into(),
            Op::Zero => self.lower_zero(node.pointer()).into(),
            Op::MemCopy => self.lower_mem_transfer("memcpy", node).into(),
            Op::MemMove => self.lower_mem_transfer("memmove", node).into(),
            Op::MemSet => self.lower_mem_set(node).into(),
            Op::Atomic(op) => self.lower_atomic_rmw(op, node).into(),
            Op::AtomicLoad => self.lower_atomic_load(node).into(),
            Op::AtomicStore => self.lower_atomic_store(node).into(),
            Op::AtomicCas => self.lower_atomic_cas(node).into(),
            Op::Fence => {
                self.ins().fence();
                LoweredValue::Void
            }
            Op::VaStart => self.lower_va_start(node.pointer()).into(),
            Op::VaArg => self.lower_va_arg(node.pointer(), node.ty).into(),

            Op::Upcast | Op::Downcast | Op::DynCast => self.lower_class_cast(inst),
            Op::TypeId => self.lower_typeid(node.pointer()).into(),
            Op::Vptr => self.lower_vptr(node.pointer()).into(),
            Op::SetVptrs => self.lower_set_vptrs(node.pointer(), node.vtt()).into(),
            Op::Launder | Op::Built => self.use_value(node.pointer()),
            Op::Cold | Op::Readable => LoweredValue::Void,

            Op::PtrMemPlus => self.lower_ptrmem_plus(node.member_pointer(), node.offset(), node.ty),
            Op::PtrMemRef => self.lower_ptrmem_ref(node.pointer(), node.member()),
            Op::PtrMemWord => self.use_words(node.member_pointer())[0].into(),
            Op::PtrMemOffset => self.lower_ptrmem_offset(node.member_pointer()).into(),

            Op::Call(function) => self.lower_direct_call(block, inst, function),
            Op::CallIndirect => self.lower_indirect_call(block, inst),
            Op::VCall(method) => self.lower_virtual_call(block, inst, method),
            Op::BeginCatch => self.lower_begin_catch(node.exception()).into(),

            Op::Jump => self.lower_jump(body[block].jump_edge()).into(),
            Op::Branch => self.lower_branch(node.condition(), &body[block]).into(),
            Op::Switch => self.lower_switch(node.selector(), node.cases(), &body[block].edges).into(),
            Op::Return => self.lower_return(node.return_value()).into(),
            Op::Trap => self.emit_trap(TrapReason::Explicit).into(),
            Op::Unreachable => self.lower_unreachable().into(),
            Op::Catch => self.lower_catch(block, node.exception()).into(),
            Op::Resume => self.lower_resume(node.exception()).into(),
            Op::Terminate => self.lower_terminate(node.exception()).into(),

            Op::Const(_) | Op::Param | Op::Thrown => {
                unreachable!("`{}` is an operand, and is never in a block", node.op.mnemonic())
            }
            Op::Construct(_)
            | Op::New(_)
            | Op::NewArray
            | Op::Destroy
            | Op::DestroyExact
            | Op::DestroyAtExit
            | Op::Delete
            | Op::DeleteArray
            | Op::InitBase(_)
            | Op::InitField(..)
            | Op::Delegate(_)
            | Op::IsComplete
            | Op::GuardAcquire(_)
            | Op::GuardRelease(_)
            | Op::GuardAbort(_)
            | Op::EndCatch
            | Op::Throw(..)
            | Op::Rethrow => unreachable!("the pass `expand` replaces `{}`", node.op.mnemonic()),
        }
    }
}
