//! Calls and returns: callee resolution, argument checks, and the creation of frames.

use std::rc::Rc;

use cranelift_entity::EntityRef;
use pmir_ir::{Body, FuncId, FunctionKind, PointerKind, Signature, Type, TypeKind};
use smallvec::SmallVec;

use crate::error::{InterpResult, Stop};
use crate::exec::ControlFlow;
use crate::machine::Machine;
use crate::machine::body::{Instruction, PreparedBody};
use crate::machine::by_value::CallExit;
use crate::machine::dispatch::DispatchTarget;
use crate::machine::frame::Frame;
use crate::machine::member_pointers::check_encodable;
use crate::machine::symbols::{Definition, ReceiverPassing};
use crate::memory::AccessKind;
use crate::value::{Callee, Immediate, Pointer, Repr};

const MAX_FRAMES: usize = 1 << 20;
const MAX_REGISTERS: usize = 1 << 24;

/// The state of the machine after a call instruction has been started.
pub(crate) enum CallOutcome {
    Returned(Immediate),
    /// A frame was pushed, or an exception transferred control to a landing pad.
    ControlTransferred,
}

/// The arguments of a call, including `this` and the return slot.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'c> {
    pub values: &'c [Immediate],
    /// The representations of the variadic arguments.
    pub variadic: &'c [Repr],
}

impl<'a> Machine<'a> {
    pub(super) fn execute_direct_call(&mut self, inst: &Instruction, function: FuncId) -> InterpResult<ControlFlow> {
        let values = self.read_arguments(inst)?;
        let this_count = usize::from(self.abi[function].this_class().is_some());
        let variadic = self.collect_variadic_reprs(inst, self.abi.signature(function), this_count);
        let outcome =
            self.enter_function(Callee::new_direct(function), Arguments { values: &values, variadic: &variadic })?;
        Ok(self.continue_after_call(outcome))
    }

    pub(super) fn execute_virtual_call(&mut self, inst: &Instruction, method: FuncId) -> InterpResult<ControlFlow> {
        let mut values = self.read_arguments(inst)?;
        let object = self.read_register(inst, inst.node.receiver()).to_pointer()?;
        let DispatchTarget { callee, this_adjustment } = self.resolve_virtual_call(object, method)?;
        values[0] = Immediate::Pointer(object.add_offset(this_adjustment));
        let variadic = self.collect_variadic_reprs(inst, self.abi.signature(method), 1);
        let outcome = self.enter_function(callee, Arguments { values: &values, variadic: &variadic })?;
        Ok(self.continue_after_call(outcome))
    }

    pub(super) fn execute_indirect_call(&mut self, inst: &Instruction) -> InterpResult<ControlFlow> {
        let mut values = self.read_arguments(inst)?;
        let signature = self.module.decls.types.callee_signature(inst.get_type(inst.node.callee()));
        let signature = signature.expect("a verified callee has a signature");
        let variadic = self.collect_variadic_reprs(inst, signature, 0);
        let outcome = match self.read_register(inst, inst.node.callee()) {
            Immediate::BoundMethod(callee, this) => {
                let callee = self.bound_callees[callee];
                if !self.is_callable_as(callee.named, signature, ReceiverPassing::Implicit) {
                    return Err(self.report_signature_mismatch(callee.named, signature));
                }
                values.insert(0, Immediate::Pointer(this));
                self.enter_function(callee, Arguments { values: &values, variadic: &variadic })?
            }
            callee => {
                self.call_pointer(callee.to_pointer()?, signature, Arguments { values: &values, variadic: &variadic })?
            }
        };
        Ok(self.continue_after_call(outcome))
    }

    fn read_arguments(&self, inst: &Instruction) -> InterpResult<SmallVec<Immediate, 8>> {
        let mut values = SmallVec::new();
        for &argument in inst.node.arguments() {
            values.push(check_encodable(self.read_register(inst, argument))?);
        }
        Ok(values)
    }

    /// Returns the representations of the variadic arguments of the call `inst`. `this_count` is 1 if its arguments
    /// start with `this`, and otherwise 0.
    fn collect_variadic_reprs(&self, inst: &Instruction, signature: &Signature, this_count: usize) -> Vec<Repr> {
        if !signature.variadic {
            return Vec::new();
        }
        let arguments = inst.node.arguments();
        let return_slot_count = usize::from(self.abi.types.class(signature.result).is_some());
        let variadic = &arguments[this_count + signature.params.len()..arguments.len() - return_slot_count];
        variadic.iter().map(|&argument| inst.get_repr(argument)).collect()
    }

    /// Calls the function at `pointer`, which may be a foreign function that the module does not declare.
    fn call_pointer(
        &mut self,
        pointer: Pointer,
        signature: &Signature,
        arguments: Arguments,
    ) -> InterpResult<CallOutcome> {
        let Some(first_declared) = self.symbols.find_function_at(pointer.address) else {
            if self.memory.is_foreign(pointer) {
                let callee = self.link_undeclared_function(pointer.address)?;
                return self.call_foreign(&callee, signature, arguments).map(CallOutcome::Returned);
            }
            if pointer.is_null() {
                return Err(Stop::new_ub("call through a null pointer"));
            }
            return Err(Stop::new_ub("call through a pointer that is no function's address"));
        };
        // One symbol may be declared with several types.
        let is_compatible = |&function: &FuncId| self.is_callable_as(function, signature, ReceiverPassing::Explicit);
        let function = self.symbols.iter_functions_at(pointer.address).find(is_compatible);
        let function = function.ok_or_else(|| self.report_signature_mismatch(first_declared, signature))?;
        self.enter_function(Callee::new_direct(function), arguments)
    }

    fn continue_after_call(&mut self, outcome: CallOutcome) -> ControlFlow {
        match outcome {
            CallOutcome::Returned(result) => {
                self.finish_call(result);
                ControlFlow::SameFrame
            }
            CallOutcome::ControlTransferred => ControlFlow::OtherFrame,
        }
    }

    /// Completes the current frame's call instruction with `result`, and advances past it.
    fn finish_call(&mut self, result: Immediate) {
        let frame = self.frames.last_mut().expect("a call returns to a frame");
        self.registers[frame.register_base + frame.current_inst().index()] = result;
        if frame.is_at_terminator() {
            self.take_edge(self.current_block().normal_edge());
        } else {
            frame.inst_index += 1;
        }
    }

    pub(crate) fn report_signature_mismatch(&self, function: FuncId, called_as: &Signature) -> Stop {
        let abi = self.abi;
        let (name, actual) = (abi.function_name(function), abi.type_name(abi[function].ty));
        let called_as = abi.type_name(abi.types.function(called_as.clone()));
        Stop::new_ub(format!("call through the wrong type: `{name}` is a `{actual}`, not a `{called_as}`"))
            .with_label(abi[function].span, "declared here")
    }

    /// Starts a call of `callee`. A builtin or a foreign function runs to completion, and a body gets a new frame.
    pub(super) fn enter_function(&mut self, callee: Callee, arguments: Arguments) -> InterpResult<CallOutcome> {
        let outcome = match self.get_definition(callee.function)? {
            Definition::PreparedBody(function, code) => {
                self.push_frame(callee, function, code, arguments)?;
                return Ok(CallOutcome::ControlTransferred);
            }
            Definition::Replacement { function, drops_size } => {
                let mut values = arguments.values.to_vec();
                // The size is the second argument of every sized `operator delete`.
                if drops_size && values.len() > 1 {
                    values.remove(1);
                }
                return self.enter_function(Callee { function, ..callee }, Arguments { values: &values, ..arguments });
            }
            Definition::Builtin(builtin) => self.call_builtin(builtin, arguments.values)?,
            Definition::ForeignFunction(function) => {
                let signature = self.module.decls.signature(callee.function);
                CallOutcome::Returned(self.call_foreign(&function, signature, arguments)?)
            }
        };
        if matches!(outcome, CallOutcome::Returned(_)) && self.abi[callee.function].attributes.noreturn {
            return Err(report_noreturn());
        }
        Ok(outcome)
    }

    /// Pushes a frame for `function`, the definition of `callee`, whose prepared body is `code`.
    fn push_frame(
        &mut self,
        callee: Callee,
        function: FuncId,
        code: Rc<PreparedBody<'a>>,
        arguments: Arguments,
    ) -> InterpResult {
        if self.frames.len() == MAX_FRAMES || self.registers.len() > MAX_REGISTERS {
            return Err(Stop::new_trap(&format!("stack overflow, at a depth of {} calls", self.frames.len())));
        }
        let decls = &self.module.decls;
        let (declaration, signature) = (&decls[function], decls.signature(function));
        let entry = &code.body[Body::ENTRY];
        let register_base = self.registers.len();
        let first_allocation = self.frame_storage.len();
        let first_copied_object = self.copied_objects.count_active();
        let this_count = usize::from(declaration.this_class().is_some());
        let mut values = SmallVec::<Immediate, 8>::from(arguments.values);
        let mut variadic_arguments = None;
        if signature.variadic {
            let named_count = this_count + signature.params.len();
            let variadic: Vec<_> = values.drain(named_count..named_count + arguments.variadic.len()).collect();
            variadic_arguments = Some(self.store_variadic_arguments(&variadic, arguments.variadic)?);
        }
        if values.len() != entry.params.len() {
            let name = self.abi.function_name(function);
            return Err(Stop::new_ub(format!(
                "call through the wrong type: `{name}` takes a different number of arguments"
            )));
        }
        if self.has_source_checks() {
            let explicit_values = &mut values[this_count..];
            self.check_references(signature, explicit_values)?;
            self.check_return_slot(signature, explicit_values)?;
            self.copy_objects_in(signature, explicit_values)?;
            if let FunctionKind::Variant { of, .. } = declaration.kind {
                values[0] = self.enter_structor(of, values[0]);
            }
        }
        self.registers.extend_from_slice(&code.registers);
        for (param, value) in entry.params.iter().zip(values) {
            self.registers[register_base + param.index()] = value;
        }
        self.frames.push(Frame {
            function,
            conversion: callee.conversion,
            code,
            register_base,
            block: Body::ENTRY,
            insts: &entry.insts,
            inst_index: 0,
            first_allocation,
            first_copied_object,
            is_noreturn: declaration.attributes.noreturn || decls[callee.function].attributes.noreturn,
            variadic_arguments,
        });
        Ok(())
    }

    fn is_null_reference(&self, ty: Type, value: Immediate) -> bool {
        matches!(value, Immediate::Pointer(pointer) if pointer.is_null())
            && matches!(self.abi[ty], TypeKind::Pointer(kind, ..) if kind != PointerKind::Raw)
    }

    pub(crate) fn check_references(&self, signature: &Signature, values: &[Immediate]) -> InterpResult {
        for (&ty, &value) in signature.params.iter().zip(values) {
            if self.is_null_reference(ty, value) {
                return Err(Stop::new_ub(format!("passing null as a `{}`", self.abi.type_name(ty))));
            }
        }
        Ok(())
    }

    /// Checks that the return slot of a call does not overlap one of its argument objects.
    fn check_return_slot(&self, signature: &Signature, values: &[Immediate]) -> InterpResult {
        let abi = self.abi;
        if abi.types.class(signature.result).is_none() {
            return Ok(());
        }
        let find_object_range = |ty: Type, value: &Immediate| match (abi.types.class(ty), value) {
            (Some(_), &Immediate::Pointer(start)) => self
                .memory
                .check_access(start, abi.data_size_of(ty), AccessKind::Read)
                .ok()
                .filter(|range| !range.is_empty()),
            _ => None,
        };
        let Some(result) = values.last().and_then(|return_slot| find_object_range(signature.result, return_slot))
        else {
            return Ok(());
        };
        let mut objects = signature.params.iter().zip(values).filter_map(|(&ty, value)| find_object_range(ty, value));
        if objects.any(|argument| argument.overlaps(result)) {
            return Err(Stop::new_ub("the result's place overlaps an argument object"));
        }
        Ok(())
    }

    pub(super) fn execute_return(&mut self, inst: &Instruction) -> InterpResult<ControlFlow> {
        let Frame { function, conversion, is_noreturn, .. } = *self.current_frame();
        if is_noreturn {
            return Err(report_noreturn());
        }
        let mut result = Immediate::UNINIT;
        if let Some(operand) = inst.node.return_value() {
            result = check_encodable(self.read_register(inst, operand))?;
            let ty = self.abi.signature(function).result;
            if self.has_source_checks() && self.is_null_reference(ty, result) {
                return Err(Stop::new_ub(format!("returning null as a `{}`", self.abi.type_name(ty))));
            }
        }
        if let Some(conversion) = conversion {
            result = self.convert_covariant_result(result, conversion)?;
        }
        self.pop_frame(CallExit::Return)?;
        if self.frames.len() == self.entry_depth {
            return Ok(ControlFlow::Finished(result));
        }
        self.finish_call(result);
        Ok(ControlFlow::OtherFrame)
    }
}

fn report_noreturn() -> Stop {
    Stop::new_ub("return from a `noreturn` function")
}
