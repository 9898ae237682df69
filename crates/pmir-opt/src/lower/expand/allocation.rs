//! Expands `new` and `delete`: the selection of the allocation and deallocation functions (C++ \[expr.new\] and
//! \[expr.delete\]), and array cookies (Itanium ABI 2.7).

use pmir_abi::{AllocationFamily, AllocationKind, AllocationParameter, DEFAULT_NEW_ALIGNMENT};
use pmir_ir::edit::Emitter;
use pmir_ir::*;

use super::Expander;
use super::lifetime::ConstructorArguments;
use super::runtime::RuntimeFunction;

/// The offset of the element count from the first element of an array with a cookie.
const ELEMENT_COUNT_OFFSET: i64 = -8;

/// Whether an expression allocates one object or an array.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AllocationForm {
    Single,
    Array,
}

impl AllocationForm {
    fn operator_name(self, kind: AllocationKind) -> &'static str {
        match (self, kind) {
            (Self::Single, AllocationKind::Deallocate) => "operator delete",
            (Self::Array, AllocationKind::Deallocate) => "operator delete[]",
            (Self::Single, _) => "operator new",
            (Self::Array, _) => "operator new[]",
        }
    }

    fn family(self) -> AllocationFamily {
        match self {
            Self::Single => AllocationFamily::New,
            Self::Array => AllocationFamily::NewArray,
        }
    }
}

/// A usual (non-placement) allocation or deallocation function of a class.
#[derive(Clone, Copy)]
struct UsualOperator {
    function: FuncId,
    /// Whether a deallocation function takes the size.
    is_sized: bool,
    /// Whether it takes a `std::align_val_t`.
    is_aligned: bool,
}

/// The result of looking up an operator's name in a class.
struct OperatorLookup {
    declaring_class: ClassId,
    usual_operators: Vec<UsualOperator>,
}

/// The deallocation function of a type.
#[derive(Clone, Copy)]
enum Deallocation {
    Global,
    Class(UsualOperator),
    /// This class declares only placement forms. `new` is still valid, and frees nothing if a constructor throws.
    HiddenBy(ClassId),
}

/// Emits the allocation and deallocation of one type.
pub(super) struct Allocator<'a> {
    expander: &'a Expander<'a>,
    form: AllocationForm,
    /// The type itself, or the innermost element type of an array.
    element_type: Type,
    deallocation: Deallocation,
    /// The class's destroying `operator delete`, which C++ would prefer.
    destroying_delete: Option<FuncId>,
    cookie_size: u64,
}

fn is_align_val_t(decls: &Decls, ty: Type) -> bool {
    let TypeKind::Enum(id, Scalar::U64) = decls[ty] else { return false };
    let Enum { path, symbol, .. } = &decls[id];
    match *symbol {
        Some(symbol) => &decls[symbol] == "St11align_val_t",
        None => path.iter().map(|&name| &decls[name]).eq(["std", "align_val_t"]),
    }
}

/// Returns `function` as a usual operator of `kind`, or `None` if it is a placement form.
fn match_usual_operator(decls: &Decls, function: FuncId, kind: AllocationKind) -> Option<UsualOperator> {
    let signature = decls.signature(function);
    let (&first, others) = signature.params.split_first()?;
    let is_delete = kind == AllocationKind::Deallocate;
    let expected = if is_delete { (Type::VOID_PTR, Type::VOID) } else { (Type::U64, Type::VOID_PTR) };
    if (first, signature.result) != expected || !matches!(decls[function].kind, FunctionKind::Static(_)) {
        return None;
    }
    let is_sized = is_delete && others.first() == Some(&Type::U64);
    match others[usize::from(is_sized)..] {
        [] => Some(UsualOperator { function, is_sized, is_aligned: false }),
        [last] if is_align_val_t(decls, last) => Some(UsualOperator { function, is_sized, is_aligned: true }),
        _ => None,
    }
}

impl Expander<'_> {
    pub fn create_allocator(&self, ty: Type, form: AllocationForm, span: Span) -> Result<Allocator<'_>, Diagnostic> {
        let (element_type, _) = self.abi.types.flatten_array_type(ty);
        let form = if element_type == ty { form } else { AllocationForm::Array };
        let mut deallocation = Deallocation::Global;
        let mut destroying_delete = None;
        let mut delete_takes_size = false;
        if let Some(lookup) = self.look_up_operator(element_type, form, AllocationKind::Deallocate, span)? {
            let selected = self.select_operator(element_type, &lookup);
            deallocation = selected.map_or(Deallocation::HiddenBy(lookup.declaring_class), Deallocation::Class);
            // The array needs a cookie if the selected function takes a size, or the best unaligned one does.
            let unaligned = lookup.usual_operators.iter().filter(|operator| !operator.is_aligned);
            let best_unaligned = unaligned.min_by_key(|operator| operator.is_sized);
            delete_takes_size = selected.iter().chain(best_unaligned).any(|operator| operator.is_sized);
            destroying_delete = self.find_destroying_delete(lookup.declaring_class, form);
        }
        let cookie_size = match form {
            AllocationForm::Single => 0,
            AllocationForm::Array => self.abi.get_array_cookie_size(element_type, delete_takes_size),
        };
        Ok(Allocator { expander: self, form, element_type, deallocation, destroying_delete, cookie_size })
    }

    fn find_destroying_delete(&self, class: ClassId, form: AllocationForm) -> Option<FuncId> {
        let abi = self.abi;
        abi[class].functions.iter().copied().find(|&id| {
            &abi[abi[id].name.last()] == form.operator_name(AllocationKind::Deallocate)
                && abi.signature(id).params.first().is_some_and(|&first| abi.types.pointee_class(first).is_some())
        })
    }

    /// Looks up an operator in the class `ty` and its bases. Returns `None` if the global one applies.
    fn look_up_operator(
        &self,
        ty: Type,
        form: AllocationForm,
        kind: AllocationKind,
        span: Span,
    ) -> Result<Option<OperatorLookup>, Diagnostic> {
        let decls = &*self.abi;
        let operator_name = form.operator_name(kind);
        let (Some(class), Some(name)) = (decls.types.class(ty), decls.names.find(operator_name)) else {
            return Ok(None);
        };
        let get_overloads =
            |class: ClassId| decls[class].functions.iter().copied().filter(move |&id| decls[id].name.last() == name);
        let candidates: Vec<_> =
            decls.iter_self_and_bases(class).filter(|&class| get_overloads(class).next().is_some()).collect();
        let is_hidden =
            |base: ClassId| candidates.iter().any(|&other| other != base && decls.derives_from(other, base));
        let mut visible = candidates.iter().copied().filter(|&candidate| !is_hidden(candidate));
        let Some(declaring_class) = visible.next() else { return Ok(None) };
        if let Some(other) = visible.next() {
            let message = format!("`{operator_name}` is ambiguous in `{}`", decls.class_name(class));
            return Err(Diagnostic::error(span, message)
                .label(decls[declaring_class].span, "this base declares one")
                .label(decls[other].span, "and so does this one"));
        }
        // An aligned `operator new` is a candidate only for an over-aligned type.
        let allows_alignment = kind == AllocationKind::Deallocate || self.is_over_aligned(ty);
        let usual_operators = get_overloads(declaring_class)
            .filter_map(|function| match_usual_operator(decls, function, kind))
            .filter(|operator| allows_alignment || !operator.is_aligned)
            .collect();
        Ok(Some(OperatorLookup { declaring_class, usual_operators }))
    }

    fn is_over_aligned(&self, ty: Type) -> bool {
        self.abi.align_of(ty) > DEFAULT_NEW_ALIGNMENT
    }

    /// Prefers the operator that takes an alignment exactly if `ty` is over-aligned, and then the unsized one.
    fn select_operator(&self, ty: Type, lookup: &OperatorLookup) -> Option<UsualOperator> {
        let is_over_aligned = self.is_over_aligned(ty);
        let operators = lookup.usual_operators.iter().copied();
        operators.min_by_key(|operator| (operator.is_aligned != is_over_aligned, operator.is_sized))
    }
}

impl Allocator<'_> {
    fn report_missing_operator(&self, class: ClassId, kind: AllocationKind, span: Span) -> Diagnostic {
        let (abi, name) = (self.expander.abi, self.form.operator_name(kind));
        let signature = if kind == AllocationKind::Deallocate { "(*void)" } else { "(u64) -> *void" };
        Diagnostic::error(span, format!("`{}` has no usual `{name}`", abi.class_name(class)))
            .label(abi[class].span, "this class hides the global one")
            .help(format!("declare ``static fn `{name}`{signature}``"))
    }

    /// The class-specific `operator new`, if there is one.
    fn find_class_operator_new(&self, span: Span) -> Result<Option<UsualOperator>, Diagnostic> {
        let kind = AllocationKind::Allocate;
        let Some(lookup) = self.expander.look_up_operator(self.element_type, self.form, kind, span)? else {
            return Ok(None);
        };
        match self.expander.select_operator(self.element_type, &lookup) {
            Some(operator) => Ok(Some(operator)),
            None => Err(self.report_missing_operator(lookup.declaring_class, kind, span)),
        }
    }

    fn add_alignment(&self, emitter: &mut Emitter) -> Value {
        emitter.add_bits(self.expander.abi.align_of(self.element_type), Type::U64)
    }

    /// Computes the number of bytes for `element_count` elements and the cookie.
    fn emit_size(&self, emitter: &mut Emitter, element_count: Value) -> Value {
        let element_size = self.expander.abi.size_of(self.element_type);
        if let Some(element_count) = emitter.body.bits(element_count) {
            let size = element_count.wrapping_mul(element_size).wrapping_add(self.cookie_size);
            return emitter.add_bits(size, Type::U64);
        }
        let element_size = emitter.add_bits(element_size, Type::U64);
        let cookie_size = emitter.add_bits(self.cookie_size, Type::U64);
        let array_size = emitter.emit_binary(BinaryOp::Mul, element_count, element_size);
        emitter.emit_binary(BinaryOp::Add, array_size, cookie_size)
    }

    /// Computes the number of innermost elements in `length` values of `ty`. The emitted code throws
    /// `std::bad_array_new_length` if their size would overflow.
    pub fn emit_checked_element_count(&self, emitter: &mut Emitter, ty: Type, length: Value) -> Value {
        let abi = self.expander.abi;
        let length = emitter.emit(Op::Convert, Type::U64, &[length]);
        let max_length = emitter.add_bits((i64::MAX as u64 - self.cookie_size) / abi.size_of(ty).max(1), Type::U64);
        let is_too_long = emitter.emit_compare(Comparison::Gt, length, max_length);
        emitter.emit_if(is_too_long, |emitter| {
            self.expander.runtime.emit_call(emitter, RuntimeFunction::ThrowBadArrayNewLength, &[]);
            emitter.emit_terminator(Op::Unreachable, &[], []);
        });
        let (_, elements_per_value) = abi.types.flatten_array_type(ty);
        let elements_per_value = emitter.add_bits(elements_per_value, Type::U64);
        emitter.emit_binary(BinaryOp::Mul, length, elements_per_value)
    }

    /// Calls the allocation function, which is `operator` or else the global one.
    fn emit_allocation(&self, emitter: &mut Emitter, operator: Option<UsualOperator>, element_count: Value) -> Value {
        let is_aligned = operator.map_or(self.expander.is_over_aligned(self.element_type), |found| found.is_aligned);
        let mut parameters = vec![AllocationParameter::Size];
        let mut args = vec![self.emit_size(emitter, element_count)];
        if is_aligned {
            parameters.push(AllocationParameter::Alignment);
            args.push(self.add_alignment(emitter));
        }
        if let Some(operator) = operator {
            return emitter.emit_call(operator.function, &args);
        }
        let function = RuntimeFunction::find_allocator(self.form.family(), AllocationKind::Allocate, &parameters);
        self.expander.runtime.emit_call(emitter, function, &args)
    }

    /// Allocates and constructs `element_count` elements, and returns a pointer of `result_type` to the first.
    pub fn emit_new(
        &self,
        emitter: &mut Emitter,
        element_count: Value,
        ctor: Option<FuncId>,
        args: &[Value],
        result_type: Type,
    ) -> Result<Value, Diagnostic> {
        let expander = self.expander;
        let operator = self.find_class_operator_new(emitter.source_info.span)?;
        let storage = self.emit_allocation(emitter, operator, element_count);
        // A non-throwing allocation function reports failure by returning null.
        let mut join_block = None;
        if operator.is_some_and(|operator| expander.abi[operator.function].attributes.noexcept) {
            let block = emitter.body.add_block(&[result_type]);
            let has_failed = emitter.emit_is_null(storage);
            let null = emitter.add_constant(Constant::Null, result_type);
            emitter.emit_exit_if(has_failed, Edge::new(block, &[null]));
            join_block = Some(block);
        }
        let element_pointer_type = expander.abi.types.pointer_to(self.element_type);
        let first_element = emitter.emit_offset(storage, self.cookie_size as i64, element_pointer_type);
        if self.cookie_size != 0 {
            emitter.emit_store(first_element, ELEMENT_COUNT_OFFSET, element_count);
        }
        let object = emitter.with_cleanup_scope(|emitter| {
            if expander.may_throw(ctor) {
                emitter.push_cleanup(|emitter| self.emit_deallocation(emitter, first_element, Some(element_count)));
            }
            let arguments = ConstructorArguments::Values(args);
            if let (Some(ctor), AllocationForm::Array) = (expander.filter_nontrivial(ctor), self.form) {
                expander.construct_elements(emitter, first_element, element_count, ctor, arguments);
                let array = emitter.emit_offset(first_element, 0, result_type);
                return emitter.emit(Op::Launder, result_type, &[array]);
            }
            let address = emitter.emit_offset(first_element, 0, result_type);
            expander.construct_object(emitter, address, ctor, arguments)
        });
        let Some(join_block) = join_block else { return Ok(object) };
        emitter.emit_jump(join_block, &[object]);
        emitter.block = join_block;
        Ok(emitter.body[join_block].params[0])
    }

    /// Destroys and frees the non-null `object`. The storage is freed even if a destructor throws.
    pub fn emit_delete(&self, emitter: &mut Emitter, object: Value) -> Result<(), Diagnostic> {
        let (expander, span) = (self.expander, emitter.source_info.span);
        if let Some(operator) = self.destroying_delete {
            return Err(Diagnostic::error(span, "a destroying `operator delete` is not supported here")
                .label(expander.abi[operator].span, "C++ would call this one")
                .help("`call` it by name, or have C++ code delete the object"));
        }
        if let Deallocation::HiddenBy(class) = self.deallocation {
            return Err(self.report_missing_operator(class, AllocationKind::Deallocate, span));
        }
        let first_element = emitter.emit_offset(object, 0, expander.abi.types.pointer_to(self.element_type));
        // An array without a cookie has trivially destructible elements, and an unsized deallocation function.
        let element_count = match self.form {
            AllocationForm::Single => Some(emitter.add_bits(1, Type::U64)),
            AllocationForm::Array if self.cookie_size == 0 => None,
            AllocationForm::Array => Some(emitter.emit_load(first_element, ELEMENT_COUNT_OFFSET, Type::U64)),
        };
        emitter.with_cleanup_scope(|emitter| {
            if expander.may_throw(expander.find_nontrivial_destructor(self.element_type)) {
                emitter.push_cleanup(|emitter| self.emit_deallocation(emitter, first_element, element_count));
            }
            match (self.form, element_count) {
                (AllocationForm::Array, Some(count)) => expander.destroy_elements(emitter, first_element, count),
                _ => expander.destroy_object(emitter, first_element),
            }
        });
        self.emit_deallocation(emitter, first_element, element_count);
        Ok(())
    }

    fn emit_deallocation(&self, emitter: &mut Emitter, first_element: Value, element_count: Option<Value>) {
        let (is_sized, is_aligned) = match self.deallocation {
            Deallocation::HiddenBy(_) => return,
            Deallocation::Class(operator) => (operator.is_sized, operator.is_aligned),
            Deallocation::Global => (self.has_known_size(), self.expander.is_over_aligned(self.element_type)),
        };
        let mut parameters = vec![AllocationParameter::Pointer];
        let mut args = vec![emitter.emit_offset(first_element, -(self.cookie_size as i64), Type::VOID_PTR)];
        if is_sized && let Some(element_count) = element_count {
            parameters.push(AllocationParameter::Size);
            args.push(self.emit_size(emitter, element_count));
        }
        if is_aligned {
            parameters.push(AllocationParameter::Alignment);
            args.push(self.add_alignment(emitter));
        }
        if let Deallocation::Class(operator) = self.deallocation {
            emitter.emit_call(operator.function, &args);
        } else {
            let function = RuntimeFunction::find_allocator(self.form.family(), AllocationKind::Deallocate, &parameters);
            self.expander.runtime.emit_call(emitter, function, &args);
        }
    }

    /// Whether a `delete` can compute the size of the allocation.
    fn has_known_size(&self) -> bool {
        self.form == AllocationForm::Single || self.cookie_size != 0
    }
}
