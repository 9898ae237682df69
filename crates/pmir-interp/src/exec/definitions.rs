//! Resolves a called function to its definition on the first call, and initialises the globals that its body refers to.

use std::rc::Rc;

use cranelift_entity::EntityRef;
use pmir_abi::AllocationFunction;
use pmir_ir::{Body, Constness, FieldId, FuncId, Init, Scalar, Type, TypeKind};

use crate::error::{InterpResult, Stop};
use crate::host::builtins::Builtin;
use crate::host::clear_loader_error;
use crate::machine::Machine;
use crate::machine::body::{Instruction, PreparedBody};
use crate::machine::symbols::Definition;
use crate::memory::StorageKind;
use crate::value::{Immediate, Pointer, Repr};

/// A subobject of a global that has not been initialised yet.
struct PendingInit<'i> {
    init: &'i Init,
    /// The address of the subobject or, for a bit-field, of the enclosing object.
    address: Pointer,
    ty: Type,
    bit_field: Option<FieldId>,
}

impl<'a> Machine<'a> {
    #[inline]
    pub(crate) fn get_definition(&mut self, function: FuncId) -> InterpResult<Definition<'a>> {
        if let Some(cached) = &self.symbols.definitions[function] {
            return Ok(cached.clone());
        }
        let definition = self.find_definition(function)?;
        Ok(self.symbols.definitions[function].insert(definition).clone())
    }

    /// Resolves every external function eagerly if the program uses `dlerror`, because a later lookup would clear the
    /// message that the program reads.
    pub(crate) fn bind_symbols_eagerly(&mut self) {
        let module = self.module;
        if module.decls.names.find("dlerror").is_none() {
            return;
        }
        for function in module.decls.functions.keys().filter(|&function| module.body(function).is_none()) {
            if let Ok(symbol) = self.get_function_symbol(function)
                && self.find_defined_function(&symbol).is_none()
            {
                // An error is reported again if the function is called.
                _ = self.get_definition(function);
            }
        }
        // A failed lookup leaves its own message.
        clear_loader_error();
    }

    #[cold]
    fn find_definition(&mut self, function: FuncId) -> InterpResult<Definition<'a>> {
        if let Some(body) = self.module.body(function) {
            let code = self.prepare_body(body)?;
            self.initialise_globals()?;
            return Ok(Definition::PreparedBody(function, Rc::new(code)));
        }
        let symbol = self.get_function_symbol(function)?;
        if let Some(defined) = self.find_defined_function(&symbol) {
            if !self.are_abi_compatible(function, defined) {
                return Err(self.report_signature_mismatch(defined, self.abi.signature(function)));
            }
            return self.get_definition(defined);
        }
        if let Some(definition) = self.find_replaced_operator(&symbol) {
            return Ok(definition);
        }
        self.check_prototype(function, &symbol)?;
        match Builtin::from_symbol(&symbol) {
            Some(builtin) => Ok(Definition::Builtin(builtin)),
            None => Ok(Definition::ForeignFunction(Rc::new(self.link_foreign_function(function, symbol)?))),
        }
    }

    /// Whether the arguments and the results of the functions `lhs` and `rhs` are passed identically.
    fn are_abi_compatible(&self, lhs: FuncId, rhs: FuncId) -> bool {
        let collect_reprs = |function| {
            let result = self.abi.call_result(self.abi.signature(function));
            let types = self.abi.entry_types(function).into_iter().chain([result]);
            types.map(|ty| Repr::from_type(self.abi, ty)).collect::<Vec<_>>()
        };
        let (lhs, rhs) = (collect_reprs(lhs), collect_reprs(rhs));
        lhs.len() == rhs.len() && lhs.into_iter().zip(rhs).all(|(lhs, rhs)| lhs.is_abi_compatible(rhs))
    }

    /// Follows the chain of operators that the library's `operator new` or `operator delete` named `symbol` forwards
    /// to, and returns the first one that the module replaces.
    fn find_replaced_operator(&mut self, symbol: &str) -> Option<Definition<'a>> {
        let called = AllocationFunction::from_symbol(symbol)?;
        let mut operator = called;
        loop {
            operator = operator.find_default_callee()?;
            if let Some(function) = self.find_replacement(operator.symbol) {
                let drops_size = operator.parameters.len() < called.parameters.len();
                return Some(Definition::Replacement { function, drops_size });
            }
        }
    }

    /// Runs the initialisers of the globals that have been allocated, including those that they refer to.
    fn initialise_globals(&mut self) -> InterpResult {
        while let Some((global, start)) = self.statics.pending.pop() {
            let declared = &self.module.decls[global];
            let initializer = self.module.initializer(global).expect("only a definition is pending");
            self.memory.mark_initialised(start);
            self.record_declared_type(start, declared.ty);
            let (code, register_base) = (self.prepare_body(&initializer.body)?, self.registers.len());
            let outcome = self.evaluate_initializer(&code, &initializer.init, start, declared.ty);
            self.registers.truncate(register_base);
            outcome.map_err(|stop| stop.with_label(initializer.span, "in this initialiser"))?;
            if declared.constness == Constness::Const {
                self.memory.find_allocation_mut(start).expect("a global is never freed").storage =
                    StorageKind::Constant;
            }
        }
        Ok(())
    }

    /// Executes the instructions of an initialiser, whose body is `code`, and stores `init` in the global at `start`.
    fn evaluate_initializer(&mut self, code: &PreparedBody<'a>, init: &Init, start: Pointer, ty: Type) -> InterpResult {
        let (abi, register_base) = (self.abi, self.registers.len());
        self.registers.extend_from_slice(&code.registers);
        for &inst in &code.body[Body::ENTRY].insts {
            self.execute_instruction(&Instruction::new(code, register_base, inst))?;
        }
        let mut worklist = vec![PendingInit { init, address: start, ty, bit_field: None }];
        while let Some(PendingInit { init, address, ty, bit_field }) = worklist.pop() {
            match (init, &abi[ty]) {
                (Init::Zero, _) if abi.zero_is_all_zero_bytes(ty) => {}
                (Init::Zero, _) => self.zero_initialise(address, ty)?,
                (&Init::Value(operand), _) => {
                    let value = match code.body.constant(operand) {
                        Some(constant) => self.evaluate_constant(constant, code.body[operand].ty)?,
                        None => self.registers[register_base + operand.index()],
                    };
                    if let Immediate::Pointer(pointer) = value
                        && self.vptrs.find_class(pointer.address).is_some()
                    {
                        self.record_written_vptr(address, pointer.address);
                    }
                    match bit_field {
                        Some(field) => self.store_bits(address, field, value)?,
                        None => self.store_value(address, Repr::from_type(abi, ty), value)?,
                    }
                }
                (&Init::Text(text), _) => {
                    self.zero_initialise(address, ty)?;
                    for (&byte, offset) in abi.decls[text].iter().zip(0..) {
                        self.store_value(
                            address.add_offset(offset),
                            Repr::Scalar(Scalar::U8),
                            Immediate::from_bits(byte),
                        )?;
                    }
                }
                (Init::List(items), &TypeKind::Array(_, element)) => {
                    let stride = abi.size_of(element) as i64;
                    for (init, index) in items.iter().zip(0..) {
                        let address = address.add_offset(index * stride);
                        worklist.push(PendingInit { init, address, ty: element, bit_field: None });
                    }
                }
                (Init::List(items), &TypeKind::Class(class)) => {
                    let named_fields = abi[class].fields.iter().filter(|&&field| abi[field].name.is_some());
                    for (init, &field) in items.iter().zip(named_fields) {
                        let (address, bit_field) = match abi[field].bit_width {
                            Some(_) => (address, Some(field)),
                            None => (address.add_offset(abi.field_offset(field) as i64), None),
                        };
                        worklist.push(PendingInit { init, address, ty: abi[field].ty, bit_field });
                    }
                }
                _ => return Err(Stop::new_unsupported("run `construct` before the `expand` pass")),
            }
        }
        Ok(())
    }
}
