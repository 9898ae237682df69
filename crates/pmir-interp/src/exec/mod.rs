//! Instruction execution: the main loop and the dispatch on opcodes.
//!
//! The loop is iterative. A call pushes a frame and a return pops one, so the program's recursion does not consume the
//! host's stack. Only callbacks from foreign code and exit handlers re-enter the loop.

mod addresses;
mod arithmetic;
mod builtins;
mod calls;
mod definitions;
pub(crate) mod foreign;
mod liveness;
mod memory_ops;
mod unwind;

use std::rc::Rc;

use cranelift_entity::EntityRef;
use pmir_ir::{Edge, FuncId, Op};

use crate::error::{InterpResult, Stop};
use crate::exec::calls::{Arguments, CallOutcome};
use crate::machine::Machine;
use crate::machine::body::Instruction;
use crate::value::{Callee, Immediate, Repr};

/// The register value of an instruction that has no result.
const NO_RESULT: Immediate = Immediate::UNINIT;

/// Where execution continues after an instruction.
enum ControlFlow {
    NextInstruction,
    /// The instruction has already moved the position within the current frame.
    SameFrame,
    /// A frame may have been pushed or popped.
    OtherFrame,
    /// The function that [`Machine::call_and_run`] called has returned this value.
    Finished(Immediate),
}

impl<'a> Machine<'a> {
    /// Calls `function` on behalf of the embedder, foreign code or the runtime library, and runs until it returns.
    pub(crate) fn call_and_run(&mut self, function: FuncId, values: &[Immediate]) -> InterpResult<Immediate> {
        let outer_depth = std::mem::replace(&mut self.entry_depth, self.frames.len());
        let result = match self.enter_function(Callee::new_direct(function), Arguments { values, variadic: &[] }) {
            Ok(CallOutcome::Returned(value)) => Ok(value),
            Ok(CallOutcome::ControlTransferred) => self.run_until_return(),
            Err(stop) => Err(stop),
        };
        self.entry_depth = outer_depth;
        result
    }

    fn run_until_return(&mut self) -> InterpResult<Immediate> {
        loop {
            let frame = self.current_frame();
            let (shared_code, register_base) = (Rc::clone(&frame.code), frame.register_base);
            let code = &*shared_code;
            let mut id = frame.current_inst();
            loop {
                self.step_count += 1;
                if self.step_count > self.step_limit {
                    return Err(Stop::new_unsupported(format!("exceed its limit of {} instructions", self.step_limit)));
                }
                let inst = Instruction::new(code, register_base, id);
                inst.info.execution_count.update(|count| count + 1);
                let flow = match self.execute_instruction(&inst) {
                    Ok(flow) => flow,
                    Err(stop) => {
                        self.suppress_dead_trap(&inst, stop)?;
                        ControlFlow::NextInstruction
                    }
                };
                id = match flow {
                    ControlFlow::NextInstruction => {
                        let frame = self.current_frame_mut();
                        frame.inst_index += 1;
                        frame.current_inst()
                    }
                    ControlFlow::SameFrame => self.current_frame().current_inst(),
                    ControlFlow::OtherFrame => break,
                    ControlFlow::Finished(value) => return Ok(value),
                };
            }
        }
    }

    /// Executes `inst` and writes its result register. The match lists every opcode, so that a new opcode does not
    /// compile until it has a meaning here.
    #[inline]
    fn execute_instruction(&mut self, inst: &Instruction<'_, 'a>) -> InterpResult<ControlFlow> {
        let node = inst.node;
        let result = match node.op {
            Op::Binary(_) | Op::Overflows(_) => self.execute_binary(inst),
            Op::Unary(_) | Op::Convert => self.execute_unary(inst),
            Op::Compare(comparison) => self.execute_compare(inst, comparison),
            Op::Select => self.execute_select(inst),
            Op::Bitcast => {
                self.bitcast_value(self.read_register(inst, node.operand()), inst.info.operand_repr, inst.info.repr)
            }
            Op::SizeOf(_) | Op::AlignOf(_) => Ok(Immediate::from_bits(inst.info.byte_count)),

            Op::Field(field) => self.execute_field(inst, field),
            Op::Index | Op::Element => self.execute_index(inst),
            Op::Offset => self.execute_offset(inst),
            Op::BaseOffset(derived, base) => Ok(self.execute_base_offset(derived, base)),
            Op::Upcast => self.execute_static_cast(inst, Self::cast_to_base),
            Op::Downcast => self.execute_static_cast(inst, Self::cast_to_derived),
            Op::DynCast => self.execute_dyncast(inst),
            Op::TypeId => self.execute_typeid(inst),
            Op::PtrMemPlus => self.execute_ptrmem_plus(inst),
            Op::PtrMemRef => self.execute_ptrmem_ref(inst),
            Op::PtrMemWord => self.execute_ptrmem_word(inst),
            Op::PtrMemOffset => self.read_member_pointer_operand(inst).map(|member| self.get_member_offset(member)),

            Op::Alloca(ty) => self.execute_alloca(inst, ty),
            Op::Load | Op::VolatileLoad | Op::AtomicLoad => self.execute_load(inst),
            Op::Store | Op::VolatileStore | Op::AtomicStore => self.execute_store(inst),
            Op::LoadBits(field) => self.load_bits(self.read_pointer_operand(inst)?, field),
            Op::StoreBits(field) => self.execute_store_bits(inst, field),
            Op::Copy => self.execute_copy(inst, inst.info.byte_count),
            Op::MemCopy | Op::MemMove => self.execute_copy(inst, self.read_register(inst, node.length()).to_bits()?),
            Op::MemSet => self.execute_mem_set(inst),
            Op::Zero => self.execute_zero(inst),
            Op::Atomic(op) => self.execute_atomic_update(inst, op),
            Op::AtomicCas => self.execute_atomic_cas(inst),
            Op::VaStart => self.start_va_list(self.read_pointer_operand(inst)?).map(|()| NO_RESULT),
            Op::VaArg => self.load_variadic_argument(self.read_pointer_operand(inst)?, inst.info.repr),
            Op::Fence | Op::Cold => Ok(NO_RESULT),

            Op::Launder => Ok(self.launder_value(self.read_register(inst, node.pointer()))),
            Op::Built => {
                self.begin_lifetime(self.read_pointer_operand(inst)?, self.get_pointee(node.ty)).map(Immediate::Pointer)
            }
            Op::SetVptrs => self.execute_set_vptrs(inst),
            Op::Vptr => self.load_value(self.read_pointer_operand(inst)?, Repr::Pointer),
            Op::Readable => self.execute_readable(inst),
            Op::BeginCatch => self.begin_catch(self.read_register(inst, node.exception())),

            Op::Call(function) => return self.execute_direct_call(inst, function),
            Op::VCall(method) => return self.execute_virtual_call(inst, method),
            Op::CallIndirect => return self.execute_indirect_call(inst),
            Op::Return => return self.execute_return(inst),
            Op::Jump => return Ok(self.branch_along(self.current_block().jump_edge())),
            Op::Branch => return self.execute_branch(inst),
            Op::Switch => return self.execute_switch(inst),
            Op::Catch => return self.execute_catch(inst),
            Op::Resume => return self.execute_resume(inst),
            Op::Terminate => {
                let exception = self.read_register(inst, node.exception());
                return Err(self.report_termination(exception, "reaches `terminate`"));
            }
            Op::Trap => return Err(Stop::new_trap("explicit trap")),
            Op::Unreachable => return Err(Stop::new_ub("reached `unreachable`")),

            Op::Const(_) | Op::Param | Op::Thrown => unreachable!("`{}` is not an instruction", node.op.mnemonic()),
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
            | Op::Rethrow => {
                return Err(Stop::new_unsupported(format!("run `{}` before the `expand` pass", node.op.mnemonic())));
            }
        };
        self.registers[inst.register_base + inst.id.index()] = match result {
            Ok(value) => value,
            Err(stop) => self.recover_speculated(inst, stop)?,
        };
        Ok(ControlFlow::NextInstruction)
    }

    #[inline]
    fn branch_along(&mut self, edge: &Edge) -> ControlFlow {
        self.take_edge(edge);
        ControlFlow::SameFrame
    }

    fn execute_branch(&mut self, inst: &Instruction) -> InterpResult<ControlFlow> {
        let block = self.current_block();
        let condition = self.read_register(inst, inst.node.condition()).to_bits()?;
        Ok(self.branch_along(if condition != 0 { block.true_edge() } else { block.false_edge() }))
    }

    fn execute_switch(&mut self, inst: &Instruction) -> InterpResult<ControlFlow> {
        let block = self.current_block();
        let selector = self.read_register(inst, inst.node.selector()).to_bits()?;
        Ok(self.branch_along(match inst.code.cases.get(&(inst.id, selector)) {
            Some(&case_index) => &block.case_edges()[case_index],
            None => block.default_edge(),
        }))
    }
}
