//! Variadic arguments. They are stored in one allocation, eight bytes each, and a `va_list` is a cursor into it.

use pmir_ir::Type;

use crate::error::{InterpResult, Stop};
use crate::machine::Machine;
use crate::memory::{AccessKind, StorageKind};
use crate::value::{Immediate, Pointer, Provenance, Repr, TypedValue, promote_argument};

impl Machine<'_> {
    /// Stores the promoted variadic arguments `values` in an allocation of the callee's frame.
    pub(crate) fn store_variadic_arguments(&mut self, values: &[Immediate], reprs: &[Repr]) -> InterpResult<Pointer> {
        let list = self.memory.allocate(8 * values.len() as u64, 8, StorageKind::VarArgs, self.get_current_span())?;
        self.frame_storage.push((list, StorageKind::VarArgs));
        for (index, (&value, &repr)) in values.iter().zip(reprs).enumerate() {
            let TypedValue { value, repr } = promote_argument(value, repr);
            if repr.size() > 8 {
                return Err(Stop::new_unsupported("pass a method pointer to `...`"));
            }
            let address = list.add_offset(8 * index as i64);
            self.store_value(address, repr, value)?;
            self.record_argument_type(address, repr);
        }
        Ok(list)
    }

    /// Points the `va_list` at `list` to the first variadic argument of the current frame.
    pub(crate) fn start_va_list(&mut self, list: Pointer) -> InterpResult {
        let arguments = self.current_frame().variadic_arguments.expect("`va_start` is in a variadic function");
        let range = self.memory.check_access(list, self.abi.size_of(Type::VA_LIST), AccessKind::Write)?;
        self.memory.fill_range(range, 0, 0);
        self.write_immediate(range.slice_range(0, 8), Repr::Pointer, Immediate::Pointer(arguments))
    }

    /// Returns the address of the next argument of the `va_list` at `list`, which `va_start` must have initialised.
    pub(crate) fn load_va_list_cursor(&mut self, list: Pointer) -> InterpResult<Pointer> {
        let cursor = self.load_value(list, Repr::Pointer)?.to_pointer()?;
        if cursor.provenance == Provenance::Foreign {
            return Err(Stop::new_unsupported("read a `va_list` that C initialised"));
        }
        self.memory.check_access(cursor, 0, AccessKind::Read)?;
        Ok(cursor)
    }

    /// Loads the next argument of the `va_list` at `list` as a `repr`, and advances the list.
    pub(crate) fn load_variadic_argument(&mut self, list: Pointer, repr: Repr) -> InterpResult<Immediate> {
        let cursor = self.load_va_list_cursor(list)?;
        let Some(actual) = self.find_argument_type(cursor) else {
            return Err(Stop::new_ub("`va_arg` past the last argument"));
        };
        if !Repr::Scalar(actual).is_abi_compatible(Repr::Scalar(repr.as_scalar())) {
            let (expected, actual) = (repr.as_scalar().name(), actual.name());
            return Err(Stop::new_ub(format!("`va_arg` of the wrong type: `{actual}` read as `{expected}`")));
        }
        self.store_value(list, Repr::Pointer, Immediate::Pointer(cursor.add_offset(8)))?;
        self.load_value(cursor, repr)
    }
}
