//! A builder method for each common instruction. [`FunctionBuilder::emit`] appends any other.

use super::{Arg, BuildResult, FunctionBuilder, Successor, Val};
use crate::*;

/// Defines methods whose parameters are the operands and, after a semicolon, the result type.
macro_rules! instruction_methods {
    ($($name:ident($($operand:ident),* $(; $ty:ident)?) -> $result:ty = $op:expr;)*) => {$(
        #[doc = concat!("Appends the instruction `", stringify!($name), "`.")]
        pub fn $name(&mut self, $($operand: impl Into<Arg>,)* $($ty: Type)?) -> BuildResult<$result> {
            self.emit($op, &[$($operand.into()),*], None$(.or(Some($ty)))?).map(InstructionResult::from_value)
        }
    )*};
}

/// The return type of an instruction method: [`Val`], or `()` if the instruction has no result.
trait InstructionResult {
    fn from_value(value: Val) -> Self;
}

impl InstructionResult for Val {
    fn from_value(value: Val) -> Val {
        value
    }
}

impl InstructionResult for () {
    fn from_value(_: Val) {}
}

fn prepend_operand(first: impl Into<Arg>, operands: &[Arg]) -> Vec<Arg> {
    [&[first.into()], operands].concat()
}

/// Arithmetic, memory and casts.
impl FunctionBuilder<'_> {
    instruction_methods! {
        add(lhs, rhs) -> Val = Op::Binary(BinaryOp::Add);
        sub(lhs, rhs) -> Val = Op::Binary(BinaryOp::Sub);
        mul(lhs, rhs) -> Val = Op::Binary(BinaryOp::Mul);
        div(lhs, rhs) -> Val = Op::Binary(BinaryOp::Div);
        rem(lhs, rhs) -> Val = Op::Binary(BinaryOp::Rem);
        and(lhs, rhs) -> Val = Op::Binary(BinaryOp::And);
        or(lhs, rhs) -> Val = Op::Binary(BinaryOp::Or);
        xor(lhs, rhs) -> Val = Op::Binary(BinaryOp::Xor);
        shl(lhs, count) -> Val = Op::Binary(BinaryOp::Shl);
        shr(lhs, count) -> Val = Op::Binary(BinaryOp::Shr);
        neg(operand) -> Val = Op::Unary(UnaryOp::Neg);
        not(operand) -> Val = Op::Unary(UnaryOp::Not);
        sqrt(operand) -> Val = Op::Unary(UnaryOp::Sqrt);
        eq(lhs, rhs) -> Val = Op::Compare(Comparison::Eq);
        ne(lhs, rhs) -> Val = Op::Compare(Comparison::Ne);
        lt(lhs, rhs) -> Val = Op::Compare(Comparison::Lt);
        le(lhs, rhs) -> Val = Op::Compare(Comparison::Le);
        gt(lhs, rhs) -> Val = Op::Compare(Comparison::Gt);
        ge(lhs, rhs) -> Val = Op::Compare(Comparison::Ge);
        select(condition, if_true, if_false) -> Val = Op::Select;
        convert(operand; to) -> Val = Op::Convert;
        bitcast(operand; to) -> Val = Op::Bitcast;
        load(pointer) -> Val = Op::Load;
        store(pointer, value) -> () = Op::Store;
        index(pointer, index) -> Val = Op::Index;
        element(array, index) -> Val = Op::Element;
        offset(pointer, bytes; to) -> Val = Op::Offset;
        copy(to, from) -> () = Op::Copy;
        zero(pointer) -> () = Op::Zero;
        upcast(pointer; to) -> Val = Op::Upcast;
        downcast(pointer; to) -> Val = Op::Downcast;
        dyncast(pointer; to) -> Val = Op::DynCast;
        typeid(pointer) -> Val = Op::TypeId;
        destroy(pointer) -> () = Op::Destroy;
        delete(pointer) -> () = Op::Delete;
        delete_array(pointer) -> () = Op::DeleteArray;
        ptrmem_plus(pointer, offset; to) -> Val = Op::PtrMemPlus;
        ptrmem_ref(object, pointer) -> Val = Op::PtrMemRef;
        begin_catch(exception; pointer) -> Val = Op::BeginCatch;
        end_catch() -> () = Op::EndCatch;
    }

    /// Allocates an uninitialised stack slot for a `ty`, and returns its address.
    pub fn alloca(&mut self, ty: Type) -> BuildResult<Val> {
        self.emit(Op::Alloca(ty), &[], None)
    }

    /// Returns the size of `ty` in bytes, as a `u64`.
    pub fn size_of(&mut self, ty: Type) -> BuildResult<Val> {
        self.emit(Op::SizeOf(ty), &[], None)
    }

    /// Returns the address of `field` within `object`.
    pub fn field(&mut self, object: Val, field: FieldId) -> BuildResult<Val> {
        self.emit(Op::Field(field), &[object.into()], None)
    }

    /// Returns the byte offset of the non-virtual base `base` within `derived`, as an `i64`.
    pub fn base_offset(&mut self, derived: ClassId, base: ClassId) -> BuildResult<Val> {
        self.emit(Op::BaseOffset(derived, base), &[], None)
    }
}

/// Constants.
impl FunctionBuilder<'_> {
    /// Returns a `*const char` to a copy of `text` with a terminating zero byte.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> BuildResult<Val> {
        self.add_constant(Constant::String(self.module.decls().strings.intern(text.as_ref())), None)
    }

    /// The address of `function`.
    pub fn function_address(&mut self, function: FuncId) -> BuildResult<Val> {
        self.module.check_handle(&function).and_then(|()| self.add_constant(Constant::Function(function), None))
    }

    /// The address of `global`.
    pub fn global_address(&mut self, global: GlobalId) -> BuildResult<Val> {
        self.module.check_handle(&global).and_then(|()| self.add_constant(Constant::Global(global), None))
    }

    /// The `std::type_info` of `ty`.
    pub fn typeinfo(&mut self, ty: Type) -> BuildResult<Val> {
        self.module.check_handle(&ty).and_then(|()| self.add_constant(Constant::TypeInfo(ty), None))
    }

    /// Returns a member pointer constant (PTRMEM_CST) of type `ty`. By default, its class is the one that declares the
    /// member.
    pub fn ptrmem_cst(&mut self, member: PtrMemCst, ty: Option<Type>) -> BuildResult<Val> {
        self.module.check_handle(&(member, ty)).and_then(|()| self.add_constant(Constant::PtrMem(member), ty))
    }

    /// Returns the data member pointer `&C::field`.
    pub fn field_pointer(&mut self, field: FieldId) -> BuildResult<Val> {
        self.ptrmem_cst(PtrMemCst::OwnField(field), None)
    }

    /// Returns the member function pointer `&C::method`.
    pub fn method_pointer(&mut self, method: FuncId) -> BuildResult<Val> {
        self.ptrmem_cst(PtrMemCst::Method(method, 0), None)
    }
}

/// Calls and object lifetimes. The arguments of a call start with `this`, and end with the return slot of a class
/// result. A constructor is selected by overload resolution; to specify one, use [`emit`](Self::emit).
impl FunctionBuilder<'_> {
    /// Calls `function` directly, even if it is virtual.
    pub fn call(&mut self, function: FuncId, arguments: &[Arg]) -> BuildResult<Val> {
        self.emit(Op::Call(function), arguments, None)
    }

    /// Calls `method` through the vtable.
    pub fn vcall(&mut self, method: FuncId, arguments: &[Arg]) -> BuildResult<Val> {
        self.emit(Op::VCall(method), arguments, None)
    }

    /// Calls a function pointer, or a bound method returned by [`ptrmem_ref`](Self::ptrmem_ref).
    pub fn call_indirect(&mut self, callee: Val, arguments: &[Arg]) -> BuildResult<Val> {
        self.emit(Op::CallIndirect, &prepend_operand(callee, arguments), None)
    }

    /// Constructs an object of the pointee type at `address`, and returns `address`.
    pub fn construct(&mut self, address: Val, arguments: &[Arg]) -> BuildResult<Val> {
        let object = self.module.decls().types.pointee(self.type_of(address)?).unwrap_or(Type::VOID);
        self.emit(
            Op::Construct(self.resolve_constructor(object, arguments)?),
            &prepend_operand(address, arguments),
            None,
        )
    }

    /// Allocates and constructs an object, like C++ `new ty(arguments)`.
    pub fn new_object(&mut self, ty: Type, arguments: &[Arg]) -> BuildResult<Val> {
        self.emit(Op::New(self.resolve_constructor(ty, arguments)?), arguments, Some(self.module.pointer(ty)?))
    }

    /// Allocates and default-constructs an array, like C++ `new ty[count]`.
    pub fn new_array(&mut self, ty: Type, count: impl Into<Arg>) -> BuildResult<Val> {
        self.emit(Op::NewArray, &[count.into()], Some(self.module.pointer(ty)?))
    }

    /// Constructs the base subobject `base` from `arguments`. It is valid only in a constructor.
    pub fn init_base(&mut self, base: ClassId, arguments: &[Arg]) -> BuildResult {
        let ctor = self.resolve_class_constructor(self.module.class_type(base)?, arguments)?;
        self.emit(Op::InitBase(ctor), arguments, None).map(drop)
    }

    /// Constructs the class-typed `field` from `arguments`. It is valid only in a constructor.
    pub fn init_field(&mut self, field: FieldId, arguments: &[Arg]) -> BuildResult {
        self.module.check_handle(&field)?;
        let ctor = self.resolve_class_constructor(self.module.decls()[field].ty, arguments)?;
        self.emit(Op::InitField(field, ctor), arguments, None).map(drop)
    }

    fn resolve_class_constructor(&self, ty: Type, arguments: &[Arg]) -> BuildResult<FuncId> {
        let create_non_class_error = || {
            self.create_error(format!("`{}` is not a class, and has no constructor", self.module.decls().type_name(ty)))
        };
        self.resolve_constructor(ty, arguments)?.ok_or_else(create_non_class_error)
    }
}

/// Terminators.
impl FunctionBuilder<'_> {
    /// Jumps unconditionally to `to`.
    pub fn jump<'a>(&mut self, to: impl Into<Successor<'a>>) -> BuildResult {
        self.emit_terminator(Op::Jump, &[], &[to.into()])
    }

    /// Branches to `then` if `condition` is true, and to `otherwise` if it is false.
    pub fn branch<'a>(
        &mut self,
        condition: impl Into<Arg>,
        then: impl Into<Successor<'a>>,
        otherwise: impl Into<Successor<'a>>,
    ) -> BuildResult {
        self.emit_terminator(Op::Branch, &[condition.into()], &[then.into(), otherwise.into()])
    }

    /// Branches to the case whose literal equals `value`, or to `otherwise` if there is none.
    pub fn switch<'a>(
        &mut self,
        value: Val,
        cases: &[(Arg, Successor<'a>)],
        otherwise: impl Into<Successor<'a>>,
    ) -> BuildResult {
        self.emit_multiway_branch(Op::Switch, value, cases, otherwise.into())
    }

    /// Returns `value`.
    pub fn ret(&mut self, value: impl Into<Arg>) -> BuildResult {
        self.emit_terminator(Op::Return, &[value.into()], &[])
    }

    /// Returns from a function that has no result, or that has constructed its class result in the return slot.
    pub fn ret_void(&mut self) -> BuildResult {
        self.emit_terminator(Op::Return, &[], &[])
    }

    /// Aborts the program with a trap instruction.
    pub fn trap(&mut self) -> BuildResult {
        self.emit_terminator(Op::Trap, &[], &[])
    }

    /// Marks the insertion point as unreachable. Reaching it is undefined behaviour.
    pub fn unreachable(&mut self) -> BuildResult {
        self.emit_terminator(Op::Unreachable, &[], &[])
    }

    /// Throws an exception, like C++ `throw ty(arguments)`.
    pub fn throw(&mut self, ty: Type, arguments: &[Arg]) -> BuildResult {
        self.emit_terminator(Op::Throw(ty, self.resolve_constructor(ty, arguments)?), arguments, &[])
    }

    /// Rethrows the exception that the innermost active handler caught.
    pub fn rethrow(&mut self) -> BuildResult {
        self.emit_terminator(Op::Rethrow, &[], &[])
    }

    /// Branches to the first handler whose type matches `exception`, or to `otherwise`. A type of `None` matches every
    /// exception.
    pub fn catch<'a>(
        &mut self,
        exception: Val,
        handlers: &[(Option<Type>, Successor<'a>)],
        otherwise: impl Into<Successor<'a>>,
    ) -> BuildResult {
        let case = |&(ty, to): &(Option<Type>, Successor<'a>)| {
            Ok((ty.map_or(Ok(Arg::NULL), |ty| self.typeinfo(ty).map(Arg::from))?, to))
        };
        let cases = handlers.iter().map(case).collect::<BuildResult<Vec<_>>>()?;
        self.emit_multiway_branch(Op::Catch, exception, &cases, otherwise.into())
    }

    /// Propagates `exception` to the caller.
    pub fn resume(&mut self, exception: Val) -> BuildResult {
        self.emit_terminator(Op::Resume, &[exception.into()], &[])
    }

    /// Calls `std::terminate` while `exception` is in flight.
    pub fn terminate(&mut self, exception: Val) -> BuildResult {
        self.emit_terminator(Op::Terminate, &[exception.into()], &[])
    }

    fn emit_multiway_branch<'a>(
        &mut self,
        op: Op,
        value: Val,
        cases: &[(Arg, Successor<'a>)],
        otherwise: Successor<'a>,
    ) -> BuildResult {
        let (keys, mut successors): (Vec<Arg>, Vec<Successor<'a>>) = cases.iter().copied().unzip();
        successors.push(otherwise);
        self.emit_terminator(op, &prepend_operand(value, &keys), &successors)
    }
}
