//! The number of operands that each operation takes, and the expected type of each.

use super::{Literal, Operand, OperandSource, TypingContext, format_count};
use crate::*;

/// The operand layout of a call or construction: leading operands, declared parameters, and an optional return slot.
struct CallShape<'a> {
    /// The number of operands before the declared parameters: `this`, the callee or the constructed object.
    leading_count: usize,
    signature: &'a Signature,
    has_return_slot: bool,
}

impl<'a> TypingContext<'a> {
    /// Returns the type that `literal` takes as the operand at `index`.
    pub fn infer_literal_type(&self, index: usize, literal: Literal) -> Type {
        if let Some(expected) = self.get_expected_type(index) {
            return expected;
        }
        match (self.op, index, literal) {
            // Only the first two operands can determine the type of another.
            _ if self.operands.iter().take(2).any(|&operand| operand == Operand::Value(Type::ERROR)) => Type::ERROR,
            _ if self.annotation == Some(Type::ERROR) => Type::ERROR,
            (Op::Index | Op::Element, 1, Literal::Int(_)) | (Op::NewArray, 0, Literal::Int(_)) => Type::I64,
            _ => literal.default_type(self.decls),
        }
    }

    /// The signature of the function or constructor that the instruction calls.
    pub fn callee_signature(&self) -> Option<&'a Signature> {
        match self.op {
            Op::CallIndirect => self.decls.types.callee_signature(self.operands.first()?.default_type(self.decls)),
            _ => self.callee().map(|callee| self.decls.signature(callee)),
        }
    }

    /// Checks that a call has an `into` operand if and only if it returns a class.
    pub fn check_into(&self, has_into: bool) -> Result<(), Diagnostic> {
        let Some(result) = self.callee_signature().map(|signature| signature.result) else { return Ok(()) };
        let name = || self.decls.type_name(result);
        match (self.decls.types.class(result).is_some(), has_into) {
            (true, false) => Err(self
                .create_error(format!("this call returns the class `{}`, which needs a return slot", name()))
                .help(format!("add `into %place`, where `%place = alloca {}`", name()))),
            (false, true) if result != Type::ERROR => {
                Err(self.create_error(format!("`into` is for a class result, but this call returns `{}`", name())))
            }
            _ => Ok(()),
        }
    }

    /// The function or constructor that the instruction calls directly or virtually.
    pub fn callee(&self) -> Option<FuncId> {
        use Op::*;
        match self.op {
            Call(callee) | VCall(callee) | InitBase(callee) | InitField(_, callee) | Delegate(callee) => Some(callee),
            Construct(ctor) | New(ctor) | Throw(_, ctor) => ctor,
            Binary(_) | Unary(_) | Compare(_) | Overflows(_) | Atomic(_) | Const(_) | Param | Thrown | Select
            | Convert | Bitcast | SizeOf(_) | AlignOf(_) | BaseOffset(..) | Alloca(_) | Load | Store | Field(_)
            | LoadBits(_) | StoreBits(_) | Index | Element | Offset | Copy | Zero | MemCopy | MemMove | MemSet
            | VolatileLoad | VolatileStore | AtomicLoad | AtomicStore | AtomicCas | Fence | VaStart | VaArg
            | Upcast | Downcast | DynCast | TypeId | Launder | PtrMemPlus | PtrMemRef | CallIndirect | SetVptrs
            | Built | Vptr | PtrMemWord | PtrMemOffset | Cold | Readable | BeginCatch | Jump | Branch | Switch
            | Return | Trap | Unreachable | Catch | Resume | Terminate | NewArray | Destroy | DestroyExact
            | DestroyAtExit | Delete | DeleteArray | IsComplete | GuardAcquire(_) | GuardRelease(_) | GuardAbort(_)
            | EndCatch | Rethrow => None,
        }
    }

    pub(super) fn has_erroneous_type(&self) -> bool {
        self.operands.contains(&Operand::Value(Type::ERROR)) || self.annotation == Some(Type::ERROR)
    }

    fn get_call_shape(&self) -> Option<CallShape<'a>> {
        let signature = self.callee_signature()?;
        let leading_count = match self.op {
            Op::Call(callee) | Op::VCall(callee) => self.decls[callee].this_class().is_some().into(),
            Op::CallIndirect | Op::Construct(_) => 1,
            _ => 0,
        };
        Some(CallShape {
            leading_count,
            signature,
            has_return_slot: self.decls.types.class(signature.result).is_some(),
        })
    }

    /// The type of the operand at `index`, unless it is a literal or absent.
    fn get_value_type(&self, index: usize) -> Option<Type> {
        if let Operand::Value(ty) = *self.operands.get(index)? { Some(ty) } else { None }
    }

    /// The type of the SSA value that a load from a `ty` returns, or `None` if a `ty` cannot be loaded.
    fn get_loaded_type(&self, ty: Type) -> Option<Type> {
        let is_value = matches!(
            self.decls[ty],
            TypeKind::Scalar(_) | TypeKind::Enum(..) | TypeKind::Pointer(..) | TypeKind::PtrMem(..) | TypeKind::Error
        );
        is_value.then(|| self.decls.types.value_form(ty))
    }

    /// Infers the common type of the two operands that start at `first_index`: that of a value among them, otherwise
    /// `hint`, otherwise the default type of the widest literal.
    fn infer_common_type(&self, first_index: usize, hint: Option<Type>) -> Option<Type> {
        let operands = self.operands.get(first_index..self.operands.len().min(first_index + 2))?;
        let widest = || {
            let non_integer = operands
                .iter()
                .find(|operand| matches!(operand, Operand::Literal(Literal::Float(..) | Literal::String(_))));
            non_integer.or(operands.first()).map(|operand| operand.default_type(self.decls))
        };
        (first_index..first_index + 2)
            .find_map(|index| self.get_value_type(index))
            .or_else(|| self.get_loaded_type(hint?))
            .or_else(widest)
    }

    /// Returns the type that the operand at `index` must be compatible with, if the operation and its other operands
    /// determine one.
    pub(super) fn get_expected_type(&self, index: usize) -> Option<Type> {
        use Op::*;
        let (decls, types) = (self.decls, &self.decls.types);
        let get_pointee = |pointer: Option<Type>| self.get_loaded_type(types.pointee(pointer?)?);
        match (self.op, index) {
            (Binary(_) | Unary(_), _) => self.infer_common_type(0, self.annotation),
            (Compare(_) | Overflows(_), _) => self.infer_common_type(0, None),
            (Select | Branch, 0) => Some(Type::BOOL),
            (Select, _) => self.infer_common_type(1, self.annotation),
            (Store | VolatileStore | AtomicStore | Atomic(_) | AtomicCas, 1..) => {
                get_pointee(Some(self.operands[0].default_type(decls)))
            }
            (Field(field) | LoadBits(field) | StoreBits(field), 0) => Some(decls.class_pointer(decls[field].class)),
            (StoreBits(field), 1) => self.get_loaded_type(decls[field].ty),
            (Offset | PtrMemPlus, 1) => Some(Type::I64),
            (PtrMemPlus, 0) if self.get_value_type(0).is_none() => self.annotation,
            (PtrMemRef, 0) => match decls[self.get_value_type(1)?] {
                TypeKind::PtrMem(class, ..) => Some(decls.class_pointer(class)),
                _ => None,
            },
            (Copy, 1) => self.get_value_type(0),
            (MemSet, 1) => Some(Type::U8),
            (MemCopy | MemMove | MemSet, 2) => Some(Type::U64),
            (VaStart | VaArg, 0) => Some(types.pointer_to(Type::VA_LIST)),
            (SetVptrs, 1) => Some(types.pointer_to(Type::VOID_PTR)),
            (BeginCatch | Catch | Resume | Terminate, 0) => Some(Type::EXN),
            (Switch, 1..) => Some(self.operands[0].default_type(decls)),
            (Return, 0) => Some(decls.call_result(decls.signature(self.function?))).filter(|&ty| ty != Type::VOID),
            (Construct(_), 0) => self.annotation,
            (Construct(None), 1) | (New(None), 0) => get_pointee(self.annotation.or(self.get_value_type(0))),
            (Throw(ty, None), 0) => self.get_loaded_type(ty),
            (Call(callee) | VCall(callee), 0) if let Some(class) = decls[callee].this_class() => {
                Some(decls.class_pointer(class))
            }
            (
                Call(_) | VCall(_) | CallIndirect | Construct(_) | New(_) | Throw(..) | InitBase(_) | InitField(..)
                | Delegate(_),
                _,
            ) => self.get_parameter_type(index),
            // The remaining operands have no single expected type. `infer_default_result` checks their category.
            (
                Atomic(_) | Const(_) | Param | Thrown | Convert | Bitcast | SizeOf(_) | AlignOf(_) | BaseOffset(..)
                | Alloca(_) | Load | Store | Field(_) | LoadBits(_) | StoreBits(_) | Index | Element | Offset | Copy
                | Zero | MemCopy | MemMove | MemSet | VolatileLoad | VolatileStore | AtomicLoad | AtomicStore
                | AtomicCas | Fence | VaStart | VaArg | Upcast | Downcast | DynCast | TypeId | Launder | PtrMemPlus
                | PtrMemRef | SetVptrs | Built | Vptr | PtrMemWord | PtrMemOffset | Cold | Readable | BeginCatch | Jump
                | Branch | Switch | Return | Trap | Unreachable | Catch | Resume | Terminate | NewArray | Destroy
                | DestroyExact | DestroyAtExit | Delete | DeleteArray | IsComplete | GuardAcquire(_) | GuardRelease(_)
                | GuardAbort(_) | EndCatch | Rethrow,
                _,
            ) => None,
        }
    }

    /// Returns the type of the declared parameter or return slot that the call operand at `index` is passed as.
    fn get_parameter_type(&self, index: usize) -> Option<Type> {
        let call = self.get_call_shape()?;
        let param_index = index.checked_sub(call.leading_count)?;
        let is_return_slot = call.has_return_slot && index + 1 == self.operands.len();
        let ty = if is_return_slot { call.signature.result } else { *call.signature.params.get(param_index)? };
        Some(self.decls.types.value_form(ty))
    }

    pub(super) fn check_operand_count(&self) -> Result<(), Diagnostic> {
        use Op::*;
        let operand_count = self.operands.len();
        let (min_count, max_count) = match self.op {
            Return => return self.check_return(),
            Call(_)
            | CallIndirect
            | VCall(_)
            | Construct(Some(_))
            | New(Some(_))
            | Throw(_, Some(_))
            | InitBase(_)
            | InitField(..)
            | Delegate(_) => return self.check_argument_count(),
            Const(_) | Param | Thrown | SizeOf(_) | AlignOf(_) | BaseOffset(..) | Alloca(_) | Fence | IsComplete
            | GuardAcquire(_) | GuardRelease(_) | GuardAbort(_) | Cold | EndCatch | Jump | Trap | Unreachable
            | Rethrow => (0, 0),
            Unary(_) | Convert | Bitcast | Load | Field(_) | LoadBits(_) | Zero | VolatileLoad | AtomicLoad
            | VaStart | VaArg | Upcast | Downcast | DynCast | TypeId | Launder | NewArray | Destroy | DestroyExact
            | DestroyAtExit | Delete | DeleteArray | Built | Vptr | Readable | PtrMemWord | PtrMemOffset
            | BeginCatch | Branch | Resume | Terminate => (1, 1),
            Throw(_, None) => (1, 1),
            Binary(_) | Compare(_) | Overflows(_) | Atomic(_) | Store | StoreBits(_) | Index | Element | Offset
            | Copy | VolatileStore | AtomicStore | PtrMemPlus | PtrMemRef => (2, 2),
            Select | MemCopy | MemMove | MemSet | AtomicCas => (3, 3),
            New(None) => (0, 1),
            Construct(None) | SetVptrs => (1, 2),
            Switch | Catch => (1, usize::MAX),
        };
        if (min_count..=max_count).contains(&operand_count) {
            return Ok(());
        }
        let expected = format_count(operand_count.clamp(min_count, max_count), "operand");
        Err(self.create_error(format!("`{}` takes {expected}, not {operand_count}", self.op.mnemonic())))
    }

    fn check_argument_count(&self) -> Result<(), Diagnostic> {
        let Some(call) = self.get_call_shape() else {
            return Err(match self.operands.first().map(|callee| callee.default_type(self.decls)) {
                Some(ty) => self.create_error(format!("a `{}` cannot be called", self.decls.type_name(ty))),
                None => self.create_error("`call` needs a callee".into()),
            });
        };
        if self.op == Op::CallIndirect
            && self.get_value_type(0).is_some_and(|callee| self.decls.types.is_method_pointer(callee))
        {
            return Err(self
                .create_error("a member pointer cannot be called without an object".into())
                .help("bind it first: `call (ptrmem_ref %object, %pointer)(…)`"));
        }
        let implicit_count = usize::from(call.has_return_slot) + usize::from(self.op == Op::CallIndirect);
        let expected = call.leading_count + call.signature.params.len() + usize::from(call.has_return_slot);
        let operand_count = self.operands.len();
        if operand_count == expected || (operand_count > expected && call.signature.variadic) {
            return Ok(());
        }
        let name =
            self.callee().map_or("this function".into(), |callee| format!("`{}`", self.decls.function_name(callee)));
        let at_least = if call.signature.variadic { "at least " } else { "" };
        let (expected, operand_count) =
            (format_count(expected - implicit_count, "argument"), operand_count.saturating_sub(implicit_count));
        let mut error = self.create_error(format!("{name} takes {at_least}{expected}, not {operand_count}"));
        if let Some(callee) = self.callee() {
            error = error.label(self.decls[callee].span, "declared here");
            if call.leading_count == 1 {
                error = error.help("the first argument is the object, `this`");
            }
        }
        Err(error)
    }

    fn check_return(&self) -> Result<(), Diagnostic> {
        let Some(function) = self.function else {
            return Err(self.create_error("an initialiser cannot `return`".into()));
        };
        let result = self.decls.signature(function).result;
        let (name, result_name) = (|| self.decls.function_name(function), || self.decls.type_name(result));
        let error = match (self.get_expected_type(0), self.operands.len()) {
            (None, 0) | (Some(_), 1) | (Some(Type::ERROR), _) => return Ok(()),
            (Some(_), _) => self.create_error(format!("`{}` must return one `{}`", name(), result_name())),
            (None, _) if result == Type::VOID => self
                .create_error(format!("`{}` returns nothing", name()))
                .help("to return a value, give the function a `-> T`"),
            (None, _) => self
                .create_error(format!("the class result of `{}` is built in place, not returned", name()))
                .help(format!(
                    "name the return slot, as in `-> %out: {}`, construct the result there, and write a bare `return`",
                    result_name()
                )),
        };
        Err(error.label(self.decls[function].span, "declared here"))
    }

    /// Checks each value operand against its expected type. Literals are checked when they are coerced.
    pub(super) fn check_operand_types<'s>(
        &self,
        source: &dyn Fn(usize) -> OperandSource<'s>,
    ) -> Result<(), Diagnostic> {
        for index in 0..self.operands.len() {
            let Some(found) = self.get_value_type(index) else { continue };
            match self.get_expected_type(index) {
                _ if found == Type::VOID => {
                    return Err(self.create_error(format!(
                        "{} is an instruction that gives no value",
                        self.describe_operand(index)
                    )));
                }
                Some(expected) if expected != Type::ERROR && !self.decls.types.are_compatible(expected, found) => {
                    return Err(self.create_operand_mismatch_error(index, expected, found, source));
                }
                None if matches!(self.decls[found], TypeKind::Exn | TypeKind::Bound(_))
                    && self.get_call_shape().is_some_and(|call| index >= call.leading_count) =>
                {
                    return Err(
                        self.create_error(format!("`{}` cannot be passed to a function", self.decls.type_name(found)))
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[cold]
    fn create_operand_mismatch_error<'s>(
        &self,
        index: usize,
        expected: Type,
        found: Type,
        source: &dyn Fn(usize) -> OperandSource<'s>,
    ) -> Diagnostic {
        let error = self.decls.create_mismatch_error_at(&self.describe_operand(index), expected, found, source(index));
        if let Some(callee) = self.callee().or(self.function.filter(|_| self.op == Op::Return)) {
            return error.label(self.decls[callee].span, "declared here");
        }
        let determining_index = match (self.op, index) {
            (Op::Select, 2) | (Op::PtrMemRef, 0) => 1,
            (Op::Binary(_) | Op::Compare(_) | Op::Overflows(_) | Op::Copy, 1) => 0,
            (Op::Store | Op::VolatileStore | Op::AtomicStore | Op::Atomic(_) | Op::AtomicCas, 1..) => 0,
            _ => return error,
        };
        match (self.get_value_type(determining_index), source(determining_index).span) {
            (Some(ty), span) if span != error.span => {
                error.label(span, format!("this is `{}`", self.decls.type_name(ty)))
            }
            _ => error,
        }
    }

    fn describe_operand(&self, index: usize) -> String {
        match (self.op, self.get_call_shape(), self.callee()) {
            (Op::Return, ..) => "the returned value".into(),
            (Op::Store | Op::StoreBits(_) | Op::VolatileStore | Op::AtomicStore, ..) if index == 1 => {
                "the stored value".into()
            }
            (Op::Branch | Op::Select, ..) if index == 0 => "the condition".into(),
            (_, Some(call), _) if call.has_return_slot && index + 1 == self.operands.len() => {
                "the place after `into`".into()
            }
            (_, _, Some(callee)) => format!("argument {} of `{}`", index + 1, self.decls.function_name(callee)),
            (Op::CallIndirect, ..) if index > 0 => format!("argument {index}"),
            (op, ..) => format!("operand {} of `{}`", index + 1, op.mnemonic()),
        }
    }
}
