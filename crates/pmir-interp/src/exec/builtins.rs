//! The implementations of the [`Builtin`] functions: allocation, exceptions, guards of static locals, and program exit.

use pmir_abi::{AllocationFamily, AllocationFunction, AllocationKind, AllocationParameter};

use crate::error::{InterpResult, Stop};
use crate::exec::calls::CallOutcome;
use crate::host::builtins::Builtin;
use crate::machine::exceptions::ExceptionType;
use crate::machine::{ExitHandler, Machine};
use crate::memory::{AccessKind, StorageKind};
use crate::value::{Immediate, Pointer, Repr};

/// The alignment that `malloc`, `operator new` and `__cxa_allocate_exception` guarantee.
const DEFAULT_ALIGN: u64 = 16;
/// The value of a guard variable whose object is initialised.
const GUARD_DONE: u64 = 1;
/// The value of a guard variable while its object is being initialised.
const GUARD_BUSY: u64 = 0x100;

impl Machine<'_> {
    pub(crate) fn call_builtin(&mut self, builtin: Builtin, arguments: &[Immediate]) -> InterpResult<CallOutcome> {
        let get_bits = |index| get_builtin_argument(arguments, index)?.to_bits();
        let get_pointer = |index| get_builtin_argument(arguments, index)?.to_pointer();
        let mut result = Immediate::from_bits(0u8);
        match builtin {
            Builtin::Allocation(function) => return self.call_allocation_function(function, arguments),
            Builtin::UsableSize => result = Immediate::from_bits(self.get_usable_size(get_pointer(0)?)?),
            Builtin::MemCopy(op) => {
                self.copy_bytes(get_pointer(0)?, get_pointer(1)?, get_bits(2)?, op)?;
                result = get_builtin_argument(arguments, 0)?;
            }
            Builtin::MemSet => {
                self.set_bytes(get_pointer(0)?, get_builtin_argument(arguments, 1)?, get_bits(2)?)?;
                result = get_builtin_argument(arguments, 0)?;
            }
            Builtin::Throw => {
                let Some(ty) = self.statics.find_type_at(get_bits(1)?) else {
                    return Err(Stop::new_unsupported(
                        "throw a type whose `std::type_info` did not come from `typeinfo`",
                    ));
                };
                return self.throw_exception(get_pointer(0)?, ExceptionType::Declared(ty), get_pointer(2)?);
            }
            Builtin::Rethrow => return self.rethrow_exception(),
            Builtin::EndCatch => return self.end_catch(),
            Builtin::ThrowBadArrayNewLength => {
                return self.throw_library_exception(ExceptionType::BAD_ARRAY_NEW_LENGTH);
            }
            Builtin::GuardAcquire => result = Immediate::from_bits(self.acquire_guard(get_pointer(0)?)?),
            Builtin::GuardRelease => self.set_guard(get_pointer(0)?, GUARD_DONE)?,
            Builtin::GuardAbort => self.set_guard(get_pointer(0)?, 0)?,
            Builtin::CxaAtExit => {
                self.exit_handlers.push(ExitHandler { function: get_pointer(0)?, argument: Some(get_pointer(1)?) });
            }
            Builtin::AtExit => self.exit_handlers.push(ExitHandler { function: get_pointer(0)?, argument: None }),
            Builtin::Exit => {
                let status = get_bits(0)? as i32;
                self.run_exit_handlers()?;
                return Err(Stop::Exit(status));
            }
            Builtin::ImmediateExit => return Err(Stop::Exit(get_bits(0)? as i32)),
            Builtin::Abort(reason) => return Err(Stop::new_termination(reason)),
        }
        Ok(CallOutcome::Returned(result))
    }

    fn call_allocation_function(
        &mut self,
        function: &AllocationFunction,
        arguments: &[Immediate],
    ) -> InterpResult<CallOutcome> {
        let (mut pointer, mut size, mut count, mut align) = (Pointer::NULL, 0, 1, DEFAULT_ALIGN);
        for (index, parameter) in function.parameters.iter().enumerate() {
            let argument = get_builtin_argument(arguments, index)?;
            match parameter {
                AllocationParameter::Pointer | AllocationParameter::Output => pointer = argument.to_pointer()?,
                AllocationParameter::Size => size = argument.to_bits()?,
                AllocationParameter::Count => count = argument.to_bits()?,
                AllocationParameter::Alignment => align = argument.to_bits()?,
            }
        }
        let storage = match function.family {
            AllocationFamily::Malloc => StorageKind::Malloc,
            AllocationFamily::New => StorageKind::New,
            AllocationFamily::NewArray => StorageKind::NewArray,
            AllocationFamily::Exception => StorageKind::Exception,
        };
        Ok(CallOutcome::Returned(match function.kind {
            AllocationKind::Allocate if storage == StorageKind::Exception => {
                Immediate::Pointer(self.memory.allocate(size, align, storage, self.get_current_span())?)
            }
            AllocationKind::Allocate => match self.memory.try_allocate(size, align, storage, self.get_current_span()) {
                None if function.may_throw() => return self.throw_library_exception(ExceptionType::BAD_ALLOC),
                start => Immediate::Pointer(start.unwrap_or(Pointer::NULL)),
            },
            AllocationKind::AllocateZeroed => {
                let start = self.allocate_or_null(size.saturating_mul(count), align);
                self.memory.mark_initialised(start);
                Immediate::Pointer(start)
            }
            AllocationKind::AllocateIndirect => {
                Immediate::from_bits(self.allocate_indirect(pointer, size, align)? as u32)
            }
            AllocationKind::Reallocate => Immediate::Pointer(self.reallocate_block(pointer, size)?),
            AllocationKind::Deallocate => {
                if function.has_parameter(AllocationParameter::Size) {
                    self.check_deleted_size(pointer, storage, size)?;
                }
                if storage == StorageKind::Malloc && self.memory.is_foreign(pointer) {
                    self.free_foreign(pointer);
                } else {
                    self.free_unless_null(pointer, storage)?;
                }
                Immediate::from_bits(0u8)
            }
        }))
    }

    /// Implements `posix_memalign`, which stores the new pointer at `output` and returns an error code.
    fn allocate_indirect(&mut self, output: Pointer, size: u64, align: u64) -> InterpResult<i32> {
        if !align.is_power_of_two() || align < 8 {
            return Ok(libc::EINVAL);
        }
        let start = self.allocate_or_null(size, align);
        if start.is_null() {
            return Ok(libc::ENOMEM);
        }
        self.store_value(output, Repr::Pointer, Immediate::Pointer(start))?;
        Ok(0)
    }

    fn allocate_or_null(&mut self, size: u64, align: u64) -> Pointer {
        self.memory.try_allocate(size, align, StorageKind::Malloc, self.get_current_span()).unwrap_or(Pointer::NULL)
    }

    fn free_unless_null(&mut self, start: Pointer, storage: StorageKind) -> InterpResult {
        if start.is_null() { Ok(()) } else { self.memory.deallocate(start, storage, self.get_current_span()) }
    }

    fn get_usable_size(&mut self, start: Pointer) -> InterpResult<u64> {
        self.memory.check_live(start)?;
        Ok(match self.memory.find_allocation(start) {
            Some(allocation) => allocation.size,
            None => self.get_foreign_usable_size(start),
        })
    }

    fn reallocate_block(&mut self, old: Pointer, size: u64) -> InterpResult<Pointer> {
        if self.memory.is_foreign(old) {
            return Ok(self.reallocate_foreign(old, size));
        }
        if size == 0 && !old.is_null() {
            // glibc frees the block and returns null if the new size is zero.
            return self.free_unless_null(old, StorageKind::Malloc).map(|()| Pointer::from_address(0));
        }
        let new = self.allocate_or_null(size, DEFAULT_ALIGN);
        if !new.is_null() {
            if let Some(allocation) =
                self.memory.find_allocation(old).filter(|allocation| allocation.base == old.address)
            {
                let get_preserved_range =
                    |start| self.memory.check_access(start, allocation.size.min(size), AccessKind::Read);
                self.memory.copy_range(get_preserved_range(new)?, get_preserved_range(old)?);
            }
            self.free_unless_null(old, StorageKind::Malloc)?;
        }
        Ok(new)
    }

    /// Checks the `size` argument of a sized `operator delete`. A mismatch means that the object was deleted through a
    /// base class that has no virtual destructor.
    fn check_deleted_size(&self, start: Pointer, storage: StorageKind, size: u64) -> InterpResult {
        match self.memory.find_allocation(start) {
            Some(allocation) if allocation.storage == storage && allocation.size != size => {
                let message = format!("deleting {} bytes as an object of {size}", allocation.size);
                Err(Stop::new_ub(message).with_label(allocation.origin, "allocated here"))
            }
            _ => Ok(()),
        }
    }

    fn acquire_guard(&mut self, guard: Pointer) -> InterpResult<bool> {
        let range = self.memory.check_access(guard, 2, AccessKind::Write)?;
        match self.memory.read_word(range).bits {
            0 => self.memory.write_word(range, GUARD_BUSY, 0),
            GUARD_BUSY => return Err(Stop::new_termination("terminate: recursive initialisation of a static")),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_guard(&mut self, guard: Pointer, state: u64) -> InterpResult {
        self.memory.write_word(self.memory.check_access(guard, 2, AccessKind::Write)?, state, 0);
        Ok(())
    }

    /// Runs the exit handlers in reverse order of registration, including those that they register.
    pub(crate) fn run_exit_handlers(&mut self) -> InterpResult {
        while let Some(ExitHandler { function, argument }) = self.exit_handlers.pop() {
            self.call_and_run(self.resolve_function_pointer(function)?, argument.map(Immediate::Pointer).as_slice())?;
        }
        Ok(())
    }
}

fn get_builtin_argument(arguments: &[Immediate], index: usize) -> InterpResult<Immediate> {
    let report_missing = || Stop::new_ub("call through the wrong type: the library's function takes more arguments");
    arguments.get(index).copied().ok_or_else(report_missing)
}
