//! Exception objects, and the rules by which a handler matches an exception (C++ \[except.handle\]).

use pmir_ir::{Constness, Span, Type, TypeKind};
use rustc_hash::FxHashMap;

use crate::error::{InterpResult, Stop};
use crate::hierarchy::ObjectView;
use crate::machine::Machine;
use crate::value::{Immediate, Pointer, Repr};

/// The dynamic type of an exception object, which the module or the C++ library defines.
#[derive(Clone, Copy)]
pub(crate) enum ExceptionType {
    Declared(Type),
    /// A class of the C++ library: its name, and the mangled names of the class and its bases.
    Library(&'static str, &'static [&'static str]),
}

impl ExceptionType {
    pub const BAD_ALLOC: ExceptionType = ExceptionType::Library("std::bad_alloc", &["St9bad_alloc", "St9exception"]);
    pub const BAD_ARRAY_NEW_LENGTH: ExceptionType = ExceptionType::Library(
        "std::bad_array_new_length",
        &["St20bad_array_new_length", "St9bad_alloc", "St9exception"],
    );
}

pub(crate) struct Exception {
    pub object: Pointer,
    pub ty: ExceptionType,
    pub destructor: Pointer,
    pub throw_span: Span,
    /// The adjusted pointer that `begin_catch` returns to the selected handler.
    pub caught_as: Immediate,
    /// The number of handlers that have begun and not ended.
    pub handler_count: u32,
    pub is_rethrown: bool,
}

#[derive(Default)]
pub(crate) struct Exceptions {
    /// The exceptions that have not been destroyed, by the address of their objects.
    pub live: FxHashMap<u64, Exception>,
    /// The exception of each active handler, innermost last.
    pub caught: Vec<u64>,
}

impl Machine<'_> {
    pub(crate) fn get_exception_mut(&mut self, value: Immediate) -> InterpResult<&mut Exception> {
        let Immediate::Exception(address) = value else { return Err(value.report_uninit_use()) };
        self.exceptions
            .live
            .get_mut(&address)
            .ok_or_else(|| Stop::new_ub("use of an exception whose handler has ended"))
    }

    /// Creates the error for a call of `std::terminate` that `exception` causes. `reason` completes the message.
    pub(crate) fn report_termination(&mut self, exception: Immediate, reason: &str) -> Stop {
        let abi = self.abi;
        let exception = match self.get_exception_mut(exception) {
            Ok(exception) => exception,
            Err(stop) => return stop,
        };
        let name = match exception.ty {
            ExceptionType::Declared(ty) => abi.type_name(ty).to_string(),
            ExceptionType::Library(name, _) => name.into(),
        };
        Stop::new_termination(format!("terminate: an exception of type `{name}` {reason}"))
            .with_label(exception.throw_span, "thrown here")
    }

    /// If a handler for the type `handler` matches `exception`, returns the adjusted pointer that `begin_catch` yields.
    /// `None` as `handler` stands for `catch (...)`.
    pub(crate) fn match_handler(
        &mut self,
        handler: Option<Type>,
        exception: Immediate,
    ) -> InterpResult<Option<Immediate>> {
        let abi = self.abi;
        let &mut Exception { object, ty, .. } = self.get_exception_mut(exception)?;
        let complete_object = Immediate::Pointer(object);
        let (handler, thrown) = match (handler, ty) {
            (None, _) => return Ok(Some(complete_object)),
            (Some(handler), ExceptionType::Library(_, names)) => {
                return Ok(names.contains(&self.mangle_type(handler)?.as_str()).then_some(complete_object));
            }
            (Some(handler), ExceptionType::Declared(thrown)) => (handler, thrown),
        };
        let (TypeKind::Pointer(_, from_const, from), TypeKind::Pointer(_, to_const, to)) =
            (&abi[thrown], &abi[handler])
        else {
            if self.is_qualification_conversion(thrown, handler) {
                return Ok(Some(complete_object));
            }
            return Ok(self.find_public_base(object, thrown, handler).map(Immediate::Pointer));
        };
        let pointer = self.load_value(object, Repr::Pointer)?;
        if (*from_const, *to_const) == (Constness::Const, Constness::Mutable) {
            return Ok(None);
        }
        if self.is_qualification_conversion(thrown, handler)
            || *to == Type::VOID && abi.types.signature(*from).is_none()
        {
            return Ok(Some(pointer));
        }
        match (self.find_public_base(Pointer::NULL, *from, *to), abi.types.class(*from).zip(abi.types.class(*to))) {
            (Some(_), Some((from, to))) => {
                self.cast_to_base(pointer.to_pointer()?, from, to).map(|base| Some(Immediate::Pointer(base)))
            }
            _ => Ok(None),
        }
    }

    /// Returns the unambiguous public base `base` of the complete object of type `derived` at `object`.
    fn find_public_base(&mut self, object: Pointer, derived: Type, base: Type) -> Option<Pointer> {
        let (derived, base) = (self.abi.types.class(derived)?, self.abi.types.class(base)?);
        Some(object.add_offset(
            self.hierarchy.get_graph(self.abi, ObjectView::new_complete(derived)).find_public_base(base)?.offset,
        ))
    }

    /// Whether `from` equals `to`, or converts to it by a qualification conversion.
    fn is_qualification_conversion(&self, mut from: Type, mut to: Type) -> bool {
        let mut are_outer_levels_const = true;
        while from != to {
            let ((from_const, next_from), (to_const, next_to)) = match (&self.abi[from], &self.abi[to]) {
                (&TypeKind::Pointer(_, from_const, from), &TypeKind::Pointer(_, to_const, to)) => {
                    ((from_const, from), (to_const, to))
                }
                (&TypeKind::PtrMem(from_class, from_const, from), &TypeKind::PtrMem(to_class, to_const, to))
                    if from_class == to_class =>
                {
                    ((from_const, from), (to_const, to))
                }
                _ => return false,
            };
            if from_const != to_const && (from_const == Constness::Const || !are_outer_levels_const) {
                return false;
            }
            are_outer_levels_const &= to_const == Constness::Const;
            (from, to) = (next_from, next_to);
        }
        true
    }

    pub(crate) fn begin_catch(&mut self, exception: Immediate) -> InterpResult<Immediate> {
        let exception = self.get_exception_mut(exception)?;
        exception.handler_count += 1;
        exception.is_rethrown = false;
        let (address, caught_as) = (exception.object.address, exception.caught_as);
        self.exceptions.caught.push(address);
        Ok(caught_as)
    }
}
