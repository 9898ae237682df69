//! Calls to foreign functions through libffi, and calls from foreign code back into the program.
//!
//! A call checks its arguments against the function's prototype, if that is known. It then suspends the machine, and
//! lends it through a thread-local pointer to the callbacks and allocator hooks that foreign code invokes. Afterwards
//! it checks for buffer overflows and writes to constants, and marks the output buffers as initialised.
#![allow(unsafe_code, reason = "this module calls foreign code")]

mod callbacks;
pub(crate) mod crash;
mod effects;
mod formats;
mod heap;

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use libffi::middle::Cif;
use pmir_ir::{Constness, FuncId, Scalar, Signature, Type, TypeKind};

use crate::error::{InterpResult, Stop};
use crate::exec::calls::Arguments;
use crate::exec::foreign::effects::CallEffects;
use crate::host::ffi_types::{convert_repr_to_ffi, convert_type_to_ffi};
use crate::host::prototypes::{Prototype, find_unsupported_reason};
use crate::host::{ActiveCall, ForeignFunction, Hooks, find_symbol_name};
use crate::machine::Machine;
use crate::memory::escape::{BufferOverflow, Snapshot};
use crate::memory::{AccessKind, StorageKind};
use crate::value::{Immediate, Pointer, Repr, TypedValue, promote_argument};

/// The entry points through which foreign code calls back into the machine.
pub(crate) const HOOKS: Hooks =
    Hooks { enter_callback: callbacks::enter_callback, find_allocator_hook: heap::find_allocator_hook };

thread_local! {
    /// The machine that is suspended in a foreign call on this thread, or null.
    static SUSPENDED_MACHINE: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) };
}

/// The type of libffi's `ffi_call`, through which a C++ exception may unwind.
type FfiCall = unsafe extern "C-unwind" fn(*mut libffi::raw::ffi_cif, u64, *mut u64, *mut *mut u64);

/// Returns `ffi_call` as an opaque pointer. The libffi crate declares it as `extern "C"`, so if the optimiser could see
/// the callee, it would assume that the call does not unwind and delete the [`ExceptionGuard`]'s landing pad.
fn get_ffi_call() -> FfiCall {
    let address = std::hint::black_box(libffi::raw::ffi_call as *const ());
    // SAFETY: both types have the C calling convention and four word-sized parameters.
    unsafe { std::mem::transmute::<*const (), FfiCall>(address) }
}

/// Reports an exception that unwinds out of a foreign call, which is the only time that it is dropped. Rust cannot
/// catch a foreign exception, so the process exits.
struct ExceptionGuard<'n, 'a> {
    machine: *mut Machine<'a>,
    function_name: &'n str,
}

impl Drop for ExceptionGuard<'_, '_> {
    fn drop(&mut self) {
        SUSPENDED_MACHINE.set(ptr::null_mut());
        // SAFETY: the machine is suspended in `invoke_ffi`, and foreign code no longer borrows it.
        let machine = unsafe { &*self.machine };
        if let Stop::Fault(mut fault) =
            Stop::new_unsupported(format!("follow an exception that `{}` throws", self.function_name))
        {
            machine.report_and_exit(&mut fault);
        }
    }
}

/// Runs `operation` on the machine that is suspended on this thread, if there is one. If it fails, the result is 0 and
/// the error is deferred until the foreign call returns.
fn with_suspended_machine(operation: impl FnOnce(&mut Machine) -> InterpResult<u64>) -> Option<u64> {
    // SAFETY: the machine is suspended in `invoke_ffi`, and clearing the pointer keeps this borrow exclusive.
    let machine = unsafe { SUSPENDED_MACHINE.replace(ptr::null_mut()).cast::<Machine>().as_mut() }?;
    let word = operation(machine).unwrap_or_else(|mut stop| {
        if let Stop::Fault(fault) = &mut stop {
            machine.attach_call_stack(fault);
        }
        machine.host.failure.get_or_insert(stop);
        0
    });
    SUSPENDED_MACHINE.set(ptr::from_mut(machine).cast());
    Some(word)
}

impl Machine<'_> {
    pub(crate) fn link_foreign_function(&self, function: FuncId, symbol: String) -> InterpResult<ForeignFunction> {
        let declared = &self.abi[function];
        let report_unsupported = |reason: &str| {
            Stop::new_unsupported(format!("call `{symbol}`: {reason}")).with_label(declared.span, "declared here")
        };
        if let Some(reason) = find_unsupported_reason(&symbol) {
            return Err(report_unsupported(reason));
        }
        let address =
            self.host.find_symbol(&symbol).ok_or_else(|| report_unsupported("no library that is loaded defines it"))?;
        if declared.this_class().is_some() || symbol.starts_with("_Z") && !declared.attributes.noexcept {
            return Err(report_unsupported("compiled C++ shares neither objects nor exceptions with it"));
        }
        Ok(ForeignFunction { address, prototype: Prototype::from_symbol(&symbol), name: symbol.into() })
    }

    /// Returns the foreign function at `address`, which the module does not declare.
    pub(crate) fn link_undeclared_function(&mut self, address: u64) -> InterpResult<Rc<ForeignFunction>> {
        if let Some(callee) = self.host.undeclared_functions.get(&address) {
            return Ok(Rc::clone(callee));
        }
        let name = find_symbol_name(address).unwrap_or_else(|| format!("{address:#x}"));
        if let Some(reason) = find_unsupported_reason(&name) {
            return Err(Stop::new_unsupported(format!("call `{name}`: {reason}")));
        }
        let callee = Rc::new(ForeignFunction { address, name: name.into(), prototype: None });
        self.host.undeclared_functions.insert(address, Rc::clone(&callee));
        Ok(callee)
    }

    /// Runs `operation` as a call of the foreign function `name`, so that a crash is attributed to that call.
    fn with_foreign_call<T>(
        &mut self,
        name: Rc<str>,
        comparator: Option<FuncId>,
        operation: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.host.calls.push(ActiveCall { name, frame_count: self.frames.len(), comparator });
        self.host.has_run = true;
        let result = operation(self);
        self.host.calls.pop();
        result
    }

    /// Returns the innermost foreign call, unless one of its callbacks is running.
    fn find_running_foreign_call(&self) -> Option<&ActiveCall> {
        self.host.calls.last().filter(|call| call.frame_count == self.frames.len())
    }

    pub(crate) fn call_foreign(
        &mut self,
        callee: &ForeignFunction,
        signature: &Signature,
        arguments: Arguments,
    ) -> InterpResult<Immediate> {
        let abi = self.abi;
        if self.has_source_checks() {
            self.check_references(signature, arguments.values)?;
        }
        let mut passed = Vec::new();
        for (&ty, &value) in signature.params.iter().zip(arguments.values) {
            passed.push(TypedValue { value, repr: Repr::from_type(abi, ty) });
        }
        for (&value, &repr) in arguments.values.iter().skip(signature.params.len()).zip(arguments.variadic) {
            passed.push(promote_argument(value, repr));
        }
        let effects = match callee.prototype {
            Some(prototype) => self.check_arguments(prototype, &passed)?,
            None => CallEffects::default(),
        };
        let snapshots = self.share_arguments(callee, signature, &passed)?;

        let words = self.invoke_ffi(callee, signature, &passed, effects.comparator)?;

        for snapshot in &snapshots {
            self.memory.check_unchanged(snapshot)?;
        }
        let repr = Repr::from_type(abi, signature.result);
        let integer_result = match repr.size() {
            0 => None,
            8 => Some(words[0] as i64),
            _ => Some(i64::from(words[0] as i32)),
        };
        self.record_outputs(&effects.outputs, integer_result)?;
        if abi.types.class(signature.result).is_some()
            && let Some(return_slot) = arguments.values.last()
        {
            let (return_slot, size) = (return_slot.to_pointer()?, abi.data_size_of(signature.result));
            let range = self.memory.check_access(return_slot, size, AccessKind::Write)?;
            for (offset, &word) in (0..size).step_by(8).zip(&words) {
                self.memory.write_word(range.slice_range(offset, (size - offset).min(8)), word, 0);
            }
            self.memory.mark_borrowed(return_slot);
        }
        Ok(match repr {
            Repr::MethodPointer => Immediate::MemberPointer(self.decode_member_pointer(repr, [words[0], words[1]])),
            _ => self.import_value(repr, words[0]),
        })
    }

    /// Marks the allocations that `passed` points to as borrowed, or as escaped if `callee` has no known prototype.
    /// Returns a snapshot of each constant that is passed through a mutable pointer.
    fn share_arguments(
        &mut self,
        callee: &ForeignFunction,
        signature: &Signature,
        passed: &[TypedValue],
    ) -> InterpResult<Vec<Snapshot>> {
        let abi = self.abi;
        let mut snapshots = Vec::new();
        for (index, argument) in passed.iter().enumerate() {
            let declared = signature.params.get(index).map(|&ty| &abi[ty]);
            if let Immediate::Pointer(pointer) = argument.value {
                // A variadic argument may dangle, because `%p` only prints it.
                if declared.is_some() {
                    self.memory.check_live(pointer)?;
                }
                if let Some(TypeKind::Pointer(_, Constness::Mutable, _)) = declared {
                    snapshots.extend(self.memory.take_snapshot(pointer));
                }
                self.memory.mark_borrowed(pointer);
            }
            if callee.prototype.is_none() && !matches!(declared, Some(TypeKind::Pointer(_, _, Type::VA_LIST))) {
                self.memory.mark_value_escaped(argument.value);
            }
        }
        Ok(snapshots)
    }

    /// Marshals the arguments, calls `callee` through libffi, and returns the words of its result.
    fn invoke_ffi(
        &mut self,
        callee: &ForeignFunction,
        signature: &Signature,
        passed: &[TypedValue],
        comparator: Option<FuncId>,
    ) -> InterpResult<Vec<u64>> {
        let (abi, first_temporary) = (self.abi, self.frame_storage.len());
        let get_ffi_type = |ty| {
            convert_type_to_ffi(abi, ty)
                .ok_or_else(|| Stop::new_unsupported(format!("pass a `{}` to or from C", abi.type_name(ty))))
        };
        let (mut types, mut words) = (Vec::new(), Vec::<Vec<u64>>::new());
        for (index, &TypedValue { value, repr }) in passed.iter().enumerate() {
            let declared = signature.params.get(index).copied();
            types.push(declared.map_or_else(|| Ok(convert_repr_to_ffi(repr)), get_ffi_type)?);
            words.push(match declared.map(|ty| (ty, &abi[ty])) {
                Some((ty, TypeKind::Class(_))) => self.read_words(value.to_pointer()?, abi.size_of(ty))?,
                Some((_, TypeKind::Pointer(_, _, Type::VA_LIST))) => {
                    vec![self.create_host_va_list(value.to_pointer()?)?]
                }
                _ => self.encode_value(repr, value)?.into(),
            });
        }
        let result_type = get_ffi_type(signature.result)?;
        let cif = if signature.variadic {
            Cif::try_new_variadic(types, signature.params.len(), result_type)
        } else {
            Cif::try_new(types, result_type)
        };
        let cif = cif.map_err(|_| Stop::new_unsupported("describe this call to libffi"))?;

        let class_size = abi.types.class(signature.result).map_or(0, |_| abi.size_of(signature.result));
        let mut result = vec![0u64; class_size.div_ceil(8).max(4) as usize];
        let mut operands: Vec<_> = words.iter_mut().map(|words| words.as_mut_ptr()).collect();
        self.host.allocator.patch_imports();
        self.with_foreign_call(Rc::clone(&callee.name), comparator, |machine| {
            let outer_machine = SUSPENDED_MACHINE.replace(ptr::from_mut(machine).cast());
            let guard = ExceptionGuard { machine, function_name: &callee.name };
            // SAFETY: `cif` matches the program's declaration, which must be correct as in native code. The buffers of
            // the operands and the result are large enough for their types.
            unsafe { get_ffi_call()(cif.as_raw_ptr(), callee.address, result.as_mut_ptr(), operands.as_mut_ptr()) };
            std::mem::forget(guard);
            SUSPENDED_MACHINE.set(outer_machine);
        });
        self.memory.process_foreign_frees();
        // This check comes first, because even dropping `cif` requires an uncorrupted heap.
        let overflow = self.check_buffer_overflows(passed);
        if let Some(failure) = self.host.failure.take() {
            return Err(failure);
        }
        overflow?;
        self.free_frame_storage(first_temporary, self.get_current_span())?;
        Ok(result)
    }

    fn check_buffer_overflows(&self, passed: &[TypedValue]) -> InterpResult {
        let find_overflow = |argument: &TypedValue| match argument.value {
            Immediate::Pointer(pointer) => self.memory.find_overflow(pointer),
            _ => None,
        };
        match passed.iter().find_map(find_overflow) {
            None => Ok(()),
            Some(BufferOverflow::IntoHeap(Stop::Fault(mut fault))) => self.report_and_exit(&mut fault),
            Some(BufferOverflow::Contained(stop) | BufferOverflow::IntoHeap(stop)) => Err(stop),
        }
    }

    fn read_words(&self, start: Pointer, size: u64) -> InterpResult<Vec<u64>> {
        let range = self.memory.check_access(start, size, AccessKind::Read)?;
        Ok((0..size)
            .step_by(8)
            .map(|offset| self.memory.read_word(range.slice_range(offset, (size - offset).min(8))).bits)
            .collect())
    }

    /// Converts `list` to a `va_list` of the host's ABI, whose register save area is exhausted and whose overflow area
    /// starts at the cursor of `list`.
    fn create_host_va_list(&mut self, list: Pointer) -> InterpResult<u64> {
        let cursor = self.load_va_list_cursor(list)?;
        self.memory.mark_escaped(cursor);
        let words = if cfg!(target_arch = "aarch64") {
            [cursor.address, 0, 0, 0]
        } else {
            // `gp_offset` and `fp_offset` are at the end of the register save area.
            [48 | 176 << 32, cursor.address, 0, 0]
        };
        let host_list = self.memory.allocate(32, 8, StorageKind::VarArgs, self.get_current_span())?;
        self.frame_storage.push((host_list, StorageKind::VarArgs));
        for (offset, word) in (0..).step_by(8).zip(words) {
            self.store_value(host_list.add_offset(offset), Repr::Scalar(Scalar::U64), Immediate::from_bits(word))?;
        }
        Ok(host_list.address)
    }
}
