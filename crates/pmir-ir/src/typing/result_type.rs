//! The constraints that each operation puts on its operands, and the type of its result.

use super::overload::create_array_arguments_error;
use super::{Operand, OperandSource, TypingContext, get_address_type};
use crate::*;

type CheckResult<T = Type> = Result<T, Diagnostic>;

/// A set of value types that an operand may belong to.
#[derive(Clone, Copy)]
enum TypeCategory {
    Integer,
    Float,
    Number,
    Bits,
    Scalar,
    Ordered,
    Comparable,
    Atomic,
    Pointer,
    MemberPointer,
}

impl TypeCategory {
    fn contains(self, kind: &TypeKind) -> bool {
        match (self, kind) {
            (TypeCategory::Integer, TypeKind::Scalar(scalar)) => scalar.is_integer(),
            (TypeCategory::Float, TypeKind::Scalar(scalar)) => scalar.is_float(),
            (TypeCategory::Number, TypeKind::Scalar(scalar)) => *scalar != Scalar::Bool,
            (TypeCategory::Bits | TypeCategory::Atomic, TypeKind::Scalar(scalar)) => !scalar.is_float(),
            (TypeCategory::Scalar | TypeCategory::Ordered | TypeCategory::Comparable, TypeKind::Scalar(_))
            | (
                TypeCategory::Ordered | TypeCategory::Comparable | TypeCategory::Atomic | TypeCategory::Pointer,
                TypeKind::Pointer(..),
            )
            | (TypeCategory::Comparable | TypeCategory::MemberPointer, TypeKind::PtrMem(..))
            | (_, TypeKind::Error) => true,
            _ => false,
        }
    }

    fn describe(self) -> &'static str {
        match self {
            TypeCategory::Integer => "an integer",
            TypeCategory::Float => "a float",
            TypeCategory::Number => "a number",
            TypeCategory::Bits => "an integer or `bool`",
            TypeCategory::Scalar => "a number or `bool`",
            TypeCategory::Ordered => "a number or pointer",
            TypeCategory::Comparable => "a number, pointer or member pointer",
            TypeCategory::Atomic => "an integer, `bool` or pointer",
            TypeCategory::Pointer => "a pointer",
            TypeCategory::MemberPointer => "a member pointer",
        }
    }
}

impl TypingContext<'_> {
    /// Type-checks the instruction, and returns its result type, or [`Type::VOID`] if it has no result.
    ///
    /// The ranges of literals are checked when they are coerced, and rules that are not about types by the verifier.
    pub fn infer_result_type(&self) -> CheckResult {
        self.infer_result_type_with_sources(&|_| OperandSource::within(self.span))
    }

    /// Type-checks the instruction, and uses `source` to point diagnostics at the text of individual operands.
    pub fn infer_result_type_with_sources<'s>(&self, source: &dyn Fn(usize) -> OperandSource<'s>) -> CheckResult {
        if self.has_erroneous_type() {
            return Ok(Type::ERROR);
        }
        self.check_operand_count()?;
        self.check_operand_types(source)?;
        let inferred = self.infer_default_result()?;
        match self.annotation {
            Some(annotated) if annotated != inferred && inferred != Type::ERROR => {
                if !self.decls.types.are_compatible(annotated, inferred) {
                    let (inferred, annotated) = (self.decls.type_name(inferred), self.decls.type_name(annotated));
                    return Err(self
                        .create_error(format!("this `{}` gives `{inferred}`, not `{annotated}`", self.op.mnemonic())));
                }
                Ok(self.decls.types.value_form(annotated))
            }
            _ => Ok(inferred),
        }
    }

    pub(super) fn create_error(&self, message: String) -> Diagnostic {
        Diagnostic::error(self.span, message)
    }

    fn get_operand_type(&self, index: usize) -> Type {
        match self.operands[index] {
            Operand::Value(ty) => ty,
            Operand::Literal(literal) => self.infer_literal_type(index, literal),
        }
    }

    fn create_operand_error(&self, what: &str, found: Type) -> Diagnostic {
        self.create_error(format!("`{}` needs {what}, not `{}`", self.op.mnemonic(), self.decls.type_name(found)))
    }

    fn check_category(&self, ty: Type, category: TypeCategory) -> CheckResult {
        if category.contains(&self.decls[ty]) {
            return Ok(ty);
        }
        let error = self.create_operand_error(category.describe(), ty);
        Err(match (self.op, &self.decls[ty]) {
            (Op::Binary(_), TypeKind::Pointer(..)) => {
                error.help("move a pointer with `index` or `offset`, or read through it with `load`")
            }
            (Op::Binary(_), TypeKind::PtrMem(..)) => error.help("move a member pointer with `ptrmem_plus`"),
            (Op::Compare(_), TypeKind::PtrMem(..)) => error.help("member pointers have only `eq` and `ne`"),
            (Op::PtrMemRef, TypeKind::Pointer(..))
                if matches!(self.decls[self.get_operand_type(0)], TypeKind::PtrMem(..)) =>
            {
                error.help("the object comes first, and then the member pointer")
            }
            (Op::Convert, TypeKind::Pointer(..)) => {
                error.help("pointers convert with `bitcast`, `upcast` or `downcast`")
            }
            _ => error,
        })
    }

    /// Returns the explicit result type `: T`, which this operation requires.
    fn check_annotation(&self) -> CheckResult {
        let mnemonic = self.op.mnemonic();
        let missing = || {
            self.create_error(format!("`{mnemonic}` needs its result type"))
                .help(format!("write `{mnemonic} … : TYPE`"))
        };
        let ty = self.annotation.ok_or_else(missing)?;
        self.decls.check_type(ty, TypeUse::Value, self.span)?;
        Ok(self.decls.types.value_form(ty))
    }

    /// Returns the pointee type of `pointer`.
    fn check_pointer(&self, pointer: Type) -> CheckResult {
        self.decls.types.pointee(pointer).ok_or_else(|| self.create_operand_error("a pointer", pointer))
    }

    /// Returns the pointee type of `pointer`, which must be a complete object type.
    fn check_object_pointer(&self, pointer: Type) -> CheckResult {
        let object = self.check_pointer(pointer)?;
        if matches!(self.decls[object], TypeKind::Void | TypeKind::Function(_)) {
            return Err(self
                .create_operand_error("a pointer to an object", pointer)
                .help("give the pointer a type with `bitcast`"));
        }
        self.decls.check_complete(object, self.span)?;
        Ok(object)
    }

    /// Returns the class that `pointer` points to, which must be complete.
    fn check_class_pointer(&self, pointer: Type) -> CheckResult<ClassId> {
        let class = self
            .decls
            .types
            .pointee_class(pointer)
            .ok_or_else(|| self.create_operand_error("a pointer to a class", pointer))?;
        self.decls.check_complete(self.decls[class].ty, self.span)?;
        Ok(class)
    }

    /// Returns the type of the value that the first operand points to, which must be in `category`.
    fn check_memory_access(&self, category: TypeCategory) -> CheckResult {
        let pointer = self.get_operand_type(0);
        let is_pointer = |index| self.decls.types.pointee(self.get_operand_type(index)).is_some();
        if self.operands.len() == 2 && !is_pointer(0) && is_pointer(1) {
            return Err(self
                .create_operand_error("a pointer", pointer)
                .help("the address comes first, and then the value"));
        }
        let object = self.check_object_pointer(pointer)?;
        let help = match self.decls[object] {
            TypeKind::Class(_) => "a class is no SSA value: reach a member with `field`, or move the whole with `copy`",
            TypeKind::Array(..) => {
                "an array is no SSA value: reach an element with `element`, or move the whole with `copy`"
            }
            _ => return self.check_category(self.decls.types.value_form(object), category),
        };
        Err(self.create_operand_error(&format!("a pointer to {}", category.describe()), pointer).help(help))
    }

    /// Checks the categories of the operands, and returns the result type before any annotation is applied.
    fn infer_default_result(&self) -> CheckResult {
        let (decls, types) = (self.decls, &self.decls.types);
        let check_first = |category| self.check_category(self.get_operand_type(0), category);
        let discard_type = |_| Type::VOID;
        Ok(match self.op {
            Op::Const(_) | Op::Param | Op::Thrown => self.check_annotation()?,
            Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div | BinaryOp::Rem)
            | Op::Unary(UnaryOp::Neg) => check_first(TypeCategory::Number)?,
            Op::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) | Op::Unary(UnaryOp::Not) => {
                check_first(TypeCategory::Bits)?
            }
            Op::Unary(UnaryOp::Sqrt) => check_first(TypeCategory::Float)?,
            Op::Binary(BinaryOp::Shl | BinaryOp::Shr | BinaryOp::Rotl | BinaryOp::Rotr | BinaryOp::MulHigh)
            | Op::Unary(UnaryOp::Bswap | UnaryOp::Clz | UnaryOp::Ctz | UnaryOp::Popcount) => {
                check_first(TypeCategory::Integer)?
            }
            Op::Compare(Comparison::Eq | Comparison::Ne) => {
                check_first(TypeCategory::Comparable).and(Ok(Type::BOOL))?
            }
            Op::Compare(Comparison::Lt | Comparison::Le | Comparison::Gt | Comparison::Ge) => {
                check_first(TypeCategory::Ordered).and(Ok(Type::BOOL))?
            }
            Op::Overflows(_) => check_first(TypeCategory::Integer).and(Ok(Type::BOOL))?,
            Op::Select if self.get_operand_type(1) == Type::EXN => {
                return Err(self.create_error("`select` cannot choose an `exn`".into()));
            }
            Op::Select => self.get_operand_type(1),
            Op::Convert => check_first(TypeCategory::Scalar)
                .and_then(|_| self.check_category(self.check_annotation()?, TypeCategory::Scalar))?,
            Op::Bitcast => self.check_bitcast()?,
            Op::SizeOf(ty) | Op::AlignOf(ty) => decls.check_type(ty, TypeUse::Object, self.span).and(Ok(Type::U64))?,
            Op::BaseOffset(derived, base) => self.check_non_virtual_base(derived, base).and(Ok(Type::I64))?,
            Op::Alloca(ty) => decls
                .check_type(ty, TypeUse::Object, self.span)
                .map(|()| get_address_type(decls, ty, Constness::Mutable))?,

            Op::Load => self.check_memory_access(TypeCategory::Comparable)?,
            Op::Store => self.check_memory_access(TypeCategory::Comparable).map(discard_type)?,
            Op::VolatileLoad => self.check_memory_access(TypeCategory::Ordered)?,
            Op::VolatileStore => self.check_memory_access(TypeCategory::Ordered).map(discard_type)?,
            Op::AtomicLoad | Op::AtomicCas | Op::Atomic(AtomicOp::Swap) => {
                self.check_memory_access(TypeCategory::Atomic)?
            }
            Op::AtomicStore => self.check_memory_access(TypeCategory::Atomic).map(discard_type)?,
            Op::Atomic(AtomicOp::Add | AtomicOp::Sub | AtomicOp::And | AtomicOp::Or | AtomicOp::Xor) => {
                self.check_memory_access(TypeCategory::Integer)?
            }
            Op::Field(field) => get_address_type(decls, self.check_field_access(field)?, Constness::Mutable),
            Op::LoadBits(field) => types.value_form(self.check_field_access(field)?),
            Op::StoreBits(field) => self.check_field_access(field).map(discard_type)?,
            Op::Index => {
                self.check_object_pointer(self.get_operand_type(0))?;
                self.check_category(self.get_operand_type(1), TypeCategory::Integer)
                    .and(Ok(self.get_operand_type(0)))?
            }
            Op::Element => {
                let TypeKind::Array(_, element) = decls[self.check_object_pointer(self.get_operand_type(0))?] else {
                    return Err(self
                        .create_operand_error("a pointer to an array", self.get_operand_type(0))
                        .help("for `p + i`, use `index`"));
                };
                self.check_category(self.get_operand_type(1), TypeCategory::Integer)
                    .and(Ok(types.pointer_to(element)))?
            }
            Op::Offset => check_first(TypeCategory::Pointer)
                .and_then(|_| self.check_category(self.check_annotation()?, TypeCategory::Pointer))?,
            Op::MemCopy | Op::MemMove => check_first(TypeCategory::Pointer)
                .and_then(|_| self.check_category(self.get_operand_type(1), TypeCategory::Pointer))
                .map(discard_type)?,
            Op::MemSet => check_first(TypeCategory::Pointer).map(discard_type)?,
            Op::Copy | Op::Zero | Op::Destroy | Op::DestroyExact | Op::DestroyAtExit | Op::Delete | Op::DeleteArray => {
                self.check_object_pointer(self.get_operand_type(0)).map(discard_type)?
            }
            Op::VaArg => match self.check_annotation()? {
                ty if ty == Type::F64 || types.pointee(ty).is_some() => ty,
                ty if ty.scalar().is_some_and(|scalar| scalar.is_integer() && scalar.bits() >= 32) => ty,
                ty => {
                    return Err(self
                        .create_operand_error("a pointer, an `f64` or an integer of 32 or 64 bits", ty)
                        .help("arguments to `...` are promoted: read an `i32` or `f64`, then `convert` it"));
                }
            },

            Op::Upcast | Op::Downcast | Op::DynCast => self.check_class_cast()?,
            Op::TypeId => {
                self.check_class_pointer(self.get_operand_type(0)).and(Ok(types.const_pointer_to(Type::VOID)))?
            }
            Op::Launder => check_first(TypeCategory::Pointer)?,
            Op::PtrMemPlus => self.check_ptrmem_plus()?,
            Op::PtrMemRef => match decls[self.check_category(self.get_operand_type(1), TypeCategory::MemberPointer)?] {
                TypeKind::PtrMem(_, _, member) if types.signature(member).is_some() => {
                    types.intern(TypeKind::Bound(member))
                }
                TypeKind::PtrMem(_, constness, member) => get_address_type(decls, member, constness),
                _ => Type::ERROR,
            },
            Op::PtrMemWord if types.is_method_pointer(self.get_operand_type(0)) => Type::U64,
            Op::PtrMemWord => return Err(self.create_operand_error("a pointer to a method", self.get_operand_type(0))),
            Op::PtrMemOffset => check_first(TypeCategory::MemberPointer).and(Ok(Type::I64))?,

            Op::Call(_) | Op::VCall(_) | Op::CallIndirect => {
                self.callee_signature().map_or(Type::ERROR, |signature| decls.call_result(signature))
            }
            Op::Construct(ctor) => self.check_construction(self.get_operand_type(0), ctor, self.operands.len() - 1)?,
            Op::New(ctor) => self.check_construction(self.check_annotation()?, ctor, self.operands.len())?,
            Op::NewArray => check_first(TypeCategory::Integer)
                .and_then(|_| self.check_object_pointer(self.check_annotation()?))
                .and(self.check_annotation())?,
            Op::Throw(ty, _) if matches!(decls[ty], TypeKind::Array(..) | TypeKind::VaList) => {
                return Err(self.create_operand_error("a class, number, pointer or member pointer", ty));
            }
            Op::Throw(ty, ctor) => {
                decls.check_type(ty, TypeUse::Object, self.span)?;
                self.check_construction(types.pointer_to(ty), ctor, self.operands.len()).map(discard_type)?
            }
            Op::InitField(field, _) if decls[field].ty == Type::ERROR => Type::VOID,
            Op::InitField(field, ctor) => self
                .check_construction(types.pointer_to(decls[field].ty), Some(ctor), self.operands.len())
                .map(discard_type)?,
            Op::IsComplete | Op::GuardAcquire(_) => Type::BOOL,
            Op::SetVptrs | Op::Readable => self.check_class_pointer(self.get_operand_type(0)).and(Ok(Type::VOID))?,
            Op::Built => self.check_object_pointer(self.get_operand_type(0)).and(Ok(self.get_operand_type(0)))?,
            Op::Vptr => check_first(TypeCategory::Pointer).and(Ok(Type::VOID_PTR))?,
            Op::BeginCatch if self.annotation.is_none() => Type::VOID_PTR,
            Op::BeginCatch => self.check_category(self.check_annotation()?, TypeCategory::Pointer)?,
            Op::Switch => check_first(TypeCategory::Bits).map(discard_type)?,
            Op::Fence
            | Op::VaStart
            | Op::InitBase(_)
            | Op::Delegate(_)
            | Op::GuardRelease(_)
            | Op::GuardAbort(_)
            | Op::Cold
            | Op::EndCatch
            | Op::Jump
            | Op::Branch
            | Op::Return
            | Op::Trap
            | Op::Unreachable
            | Op::Rethrow
            | Op::Catch
            | Op::Resume
            | Op::Terminate => Type::VOID,
        })
    }

    fn check_bitcast(&self) -> CheckResult {
        let bytes = |ty: Type| {
            let non_scalar_size = if self.decls.types.is_method_pointer(ty) { 16 } else { 8 };
            self.check_category(ty, TypeCategory::Comparable)
                .map(|ty| ty.scalar().map_or(non_scalar_size, |scalar| scalar.bits() / 8))
        };
        let (from, to) = (self.get_operand_type(0), self.check_annotation()?);
        let (from_bytes, to_bytes) = (bytes(from)?, bytes(to)?);
        if from_bytes == to_bytes {
            return Ok(to);
        }
        let (from, to) = (self.decls.type_name(from), self.decls.type_name(to));
        Err(self
            .create_error(format!(
                "`bitcast` keeps the size, but `{from}` has {} bits and `{to}` has {}",
                from_bytes * 8,
                to_bytes * 8
            ))
            .help("a number changes its width with `convert`"))
    }

    /// Returns the type of the field `id`, if the operation can access that kind of field.
    fn check_field_access(&self, id: FieldId) -> CheckResult {
        let field = &self.decls[id];
        let (problem, help) = match (self.op, field.bit_width) {
            (Op::Field(_), Some(_)) => ("is a bit-field, and has no address", "use `load_bits` or `store_bits`"),
            (Op::LoadBits(_) | Op::StoreBits(_), None) => ("is not a bit-field", "use `field`, with `load` or `store`"),
            _ if field.name.is_none() => ("is only padding", "give the bit-field a name"),
            _ => return Ok(field.ty),
        };
        Err(self
            .create_error(format!("`{}` {problem}", self.decls.field_name(id)))
            .label(field.span, "declared here")
            .help(help))
    }

    fn check_ptrmem_plus(&self) -> CheckResult {
        let from = self.check_category(self.get_operand_type(0), TypeCategory::MemberPointer)?;
        let to = self.check_category(self.check_annotation()?, TypeCategory::MemberPointer)?;
        match (&self.decls[from], &self.decls[to]) {
            (&TypeKind::PtrMem(_, constness, old), &TypeKind::PtrMem(class, _, new))
                if !self.decls.types.are_compatible(old, new) =>
            {
                let corrected = self.decls.types.intern(TypeKind::PtrMem(class, constness, old));
                let [old, new, corrected] = [old, new, corrected].map(|ty| self.decls.type_name(ty));
                Err(self
                    .create_error(format!("`ptrmem_plus` cannot change the member type from `{old}` to `{new}`"))
                    .help(format!("it changes only the class and the offset: write `: {corrected}`")))
            }
            _ => Ok(to),
        }
    }

    fn check_class_cast(&self) -> CheckResult {
        if matches!(self.decls[self.get_operand_type(0)], TypeKind::PtrMem(..)) {
            return Err(self
                .create_operand_error("a pointer to a class", self.get_operand_type(0))
                .help("a member pointer changes its class with `ptrmem_plus p, (base_offset D, B) : ptrmem<D, T>`"));
        }
        let (from, result) = (self.check_class_pointer(self.get_operand_type(0))?, self.check_annotation()?);
        if self.op == Op::DynCast && !self.decls[from].facts.polymorphic {
            return Err(self
                .create_error(format!(
                    "`dyncast` needs a polymorphic class, but `{}` has no virtual function",
                    self.decls.class_name(from)
                ))
                .label(self.decls[from].span, "declared here")
                .help("give it a `virtual dtor`, or use `upcast` or `downcast`"));
        }
        if self.op == Op::DynCast && self.decls.types.are_compatible(result, Type::VOID_PTR) {
            return Ok(result);
        }
        let to = self.check_class_pointer(result)?;
        match self.op {
            Op::Downcast => self.check_non_virtual_base(to, from)?,
            Op::DynCast if !self.decls.derives_from(from, to) => {}
            _ => _ = self.check_base(from, to)?,
        }
        Ok(result)
    }

    /// Returns the inheritance path from `derived` to its unambiguous base `base`.
    fn check_base(&self, derived: ClassId, base: ClassId) -> CheckResult<BasePath> {
        let decls = self.decls;
        decls.check_complete(decls[derived].ty, self.span)?;
        decls.find_base_path(derived, base).map_err(|base_error| {
            let (derived_name, base_name) = (decls.class_name(derived), decls.class_name(base));
            let BaseError::Ambiguous(paths) = base_error else {
                let error = self.create_error(format!("`{base_name}` is not a base of `{derived_name}`"));
                return match self.op {
                    _ if !decls.derives_from(base, derived) => {
                        error.label(decls[derived].span, "its bases are listed here")
                    }
                    Op::Upcast => error.help("it is the other way round: use `downcast`"),
                    Op::Downcast => error.help("it is the other way round: use `upcast`"),
                    _ => error.help("the derived class comes first"),
                };
            };
            let mut error = self.create_error(format!("`{base_name}` is an ambiguous base of `{derived_name}`"));
            let divergence_index = paths[0].steps.iter().zip(&paths[1].steps).take_while(|(a, b)| a.class == b.class).count();
            for (path, ordinal) in paths.iter().zip(["one", "another"]) {
                let class_names: Vec<String> = path.classes().map(|class| decls.class_name(class)).collect();
                error = error.label(path.steps[divergence_index].span, format!("{ordinal} lies at {}", class_names.join(" -> ")));
            }
            let intermediate = decls.class_name(paths[0].steps[divergence_index].class);
            error.help(match self.op {
                Op::BaseOffset(..) => format!(
                    "go step by step: add `base_offset {derived_name}, {intermediate}` and `base_offset {intermediate}, {base_name}`"
                ),
                Op::Downcast => format!("go step by step: `downcast (downcast %p : *{intermediate}) : *{derived_name}`"),
                _ => format!("go step by step: `upcast (upcast %p : *{intermediate}) : *{base_name}`"),
            })
        })
    }

    /// Checks that `base` is at the same offset in every `derived`.
    fn check_non_virtual_base(&self, derived: ClassId, base: ClassId) -> CheckResult<()> {
        let path = self.check_base(derived, base)?;
        let Some(step) = path.virtual_base() else { return Ok(()) };
        let (mnemonic, name) = (self.op.mnemonic(), self.decls.class_name(step.class));
        let alternative = if self.op == Op::Downcast { "dyncast" } else { "upcast" };
        Err(self
            .create_error(format!("`{mnemonic}` cannot cross the virtual base `{name}`"))
            .label(step.span, "virtual here")
            .help(format!("the offset of a virtual base depends on the complete object; use `{alternative}`")))
    }

    /// Checks that `ctor`, with `argument_count` arguments, can construct the pointee of `pointer`.
    fn check_construction(&self, pointer: Type, ctor: Option<FuncId>, argument_count: usize) -> CheckResult {
        let object = self.check_object_pointer(pointer)?;
        let name = || self.decls.type_name(object);
        if ctor.map(|ctor| self.decls[ctor].kind) != self.decls.element_class(object).map(FunctionKind::Ctor) {
            return Err(self.create_error(format!(
                "this `{}` names no constructor of `{}`",
                self.op.mnemonic(),
                name()
            )));
        }
        if argument_count > 0 && matches!(self.decls[object], TypeKind::Array(..) | TypeKind::VaList) {
            return Err(create_array_arguments_error(self.decls, object, self.span));
        }
        Ok(pointer)
    }
}
