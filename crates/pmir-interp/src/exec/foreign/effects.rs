//! Checks the pointer arguments of a C function against its prototype before the call, and marks its output buffers as
//! initialised after the call.

use pmir_ir::FuncId;

use crate::error::{InterpResult, Stop};
use crate::host::prototypes::{ArgumentClass, OutputLength, Param, Prototype, Size};
use crate::machine::Machine;
use crate::memory::{AccessKind, MemoryRange};
use crate::value::{MaskedBits, Pointer, Repr, TypedValue, extend_bits};

/// The number of bytes that a call writes to an [`OutputBuffer`].
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Bytes(u64),
    /// The call writes `result * item_size + terminator_size` bytes, but at most `capacity`.
    Counted {
        item_size: u64,
        terminator_size: u64,
        capacity: u64,
    },
    /// The call writes a NUL-terminated string.
    Text,
}

#[derive(Clone, Copy)]
pub(super) struct OutputBuffer {
    pub start: Pointer,
    pub extent: Extent,
    /// The minimum result for which the call writes the buffer.
    pub min_result: i64,
}

impl OutputBuffer {
    pub fn new_unconditional(start: Pointer, extent: Extent) -> Self {
        Self { start, extent, min_result: i64::MIN }
    }
}

/// The expected effects of one call of a function that has a [`Prototype`].
#[derive(Default)]
pub(super) struct CallEffects {
    pub outputs: Vec<OutputBuffer>,
    pub comparator: Option<FuncId>,
}

fn get_argument(arguments: &[TypedValue], index: usize) -> InterpResult<TypedValue> {
    let report_missing = || Stop::new_ub("call through the wrong type: the C function takes more arguments");
    arguments.get(index).copied().ok_or_else(report_missing)
}

impl Machine<'_> {
    /// Checks the declaration of `function` against the C prototype of `symbol`, if that is known. The declaration may
    /// return `void` in place of the real result.
    pub(crate) fn check_prototype(&self, function: FuncId, symbol: &str) -> InterpResult {
        let Some(prototype) = Prototype::from_symbol(symbol) else { return Ok(()) };
        let (declared, classify) =
            (self.abi.signature(function), |ty| ArgumentClass::from_repr(Repr::from_type(self.abi, ty)));
        let (declared_count, expected_count) = (declared.params.len(), prototype.params.len());
        let pairs = declared.params.iter().zip(prototype.params);
        let message = if declared_count < expected_count && !declared.variadic
            || declared_count > expected_count && !prototype.is_variadic()
        {
            format!("takes {expected_count} argument{}", if expected_count == 1 { "" } else { "s" })
        } else if let Some(((_, param), number)) =
            pairs.zip(1..).find(|&((&ty, param), _)| classify(ty) != param.get_class())
        {
            format!("takes {} as argument {number}", param.get_class().get_description())
        } else if ![ArgumentClass::Void, prototype.result].contains(&classify(declared.result)) {
            format!("returns {}", prototype.result.get_description())
        } else {
            return Ok(());
        };
        let message = Stop::new_ub(format!("call through the wrong type: C's `{symbol}` {message}"));
        Err(message.with_label(self.abi[function].span, "declared here"))
    }

    /// Checks the signature of `function`, which C calls as a comparator.
    pub(super) fn check_comparator(&self, function: FuncId) -> InterpResult {
        let (signature, classify) =
            (self.abi.signature(function), |&ty| ArgumentClass::from_repr(Repr::from_type(self.abi, ty)));
        if signature.params.iter().map(classify).eq([ArgumentClass::Long; 2])
            && classify(&signature.result) == ArgumentClass::Int
        {
            return Ok(());
        }
        let name = self.abi.function_name(function);
        let message = format!("call through the wrong type: C calls `{name}` with two pointers, and expects an `i32`");
        Err(Stop::new_ub(message).with_label(self.abi[function].span, "declared here"))
    }

    pub(super) fn check_arguments(
        &mut self,
        prototype: Prototype,
        arguments: &[TypedValue],
    ) -> InterpResult<CallEffects> {
        let mut effects = CallEffects::default();
        for (index, &param) in prototype.params.iter().enumerate() {
            let start = get_argument(arguments, index)?.value.to_pointer()?;
            let mut add_output = |extent| effects.outputs.push(OutputBuffer::new_unconditional(start, extent));
            match param {
                Param::Plain(_) => {}
                Param::Text => drop(self.memory.read_string(start, u64::MAX)?),
                Param::BoundedText(size) => drop(self.memory.read_string(start, self.evaluate_size(size, arguments)?)?),
                Param::Array(size) => {
                    self.check_buffer(start, self.evaluate_size(size, arguments)?, AccessKind::Read)?;
                }
                Param::WrittenOut(size) => self.check_written_buffer(start, self.evaluate_size(size, arguments)?)?,
                Param::Compared(size) => {
                    let other = get_argument(arguments, index + 1)?.value.to_pointer()?;
                    self.check_compared_buffers(start, other, self.evaluate_size(size, arguments)?)?;
                }
                Param::Permuted(size) => {
                    self.check_buffer(start, self.evaluate_size(size, arguments)?, AccessKind::Write)?;
                    self.memory.mark_escaped(start);
                }
                Param::Buffer(size, filled) => {
                    let capacity = self.check_buffer(start, self.evaluate_size(size, arguments)?, AccessKind::Write)?;
                    add_output(match filled {
                        OutputLength::All => Extent::Bytes(capacity),
                        OutputLength::Counted => Extent::Counted { item_size: 1, terminator_size: 0, capacity },
                        OutputLength::Items(size) => Extent::Counted {
                            item_size: self.evaluate_size(Size::FromArgument(size), arguments)?,
                            terminator_size: 0,
                            capacity,
                        },
                        OutputLength::Printed => Extent::Counted { item_size: 1, terminator_size: 1, capacity },
                    });
                }
                Param::UnboundedBuffer => {
                    self.check_buffer(start, 1, AccessKind::Write)?;
                    add_output(Extent::Counted { item_size: 1, terminator_size: 1, capacity: u64::MAX });
                }
                Param::PointerResult if start.is_null() => {}
                Param::PointerResult => add_output(Extent::Bytes(self.check_buffer(start, 8, AccessKind::Write)?)),
                Param::Comparator => effects.comparator = self.symbols.find_function_at(start.address),
                Param::Format(dialect) => {
                    self.check_format(dialect, start, &arguments[index + 1..], &mut effects.outputs)?;
                }
                Param::ListFormat(dialect) => {
                    let list_arguments =
                        self.load_va_list_arguments(get_argument(arguments, index + 1)?.value.to_pointer()?)?;
                    self.check_format(dialect, start, &list_arguments, &mut effects.outputs)?;
                }
            }
        }
        Ok(effects)
    }

    /// Marks the bytes that a call wrote to `outputs` as initialised. `result` is `None` if the declaration returns
    /// `void`.
    pub(super) fn record_outputs(&mut self, outputs: &[OutputBuffer], result: Option<i64>) -> InterpResult {
        for output in outputs.iter().filter(|output| result.is_none_or(|result| result >= output.min_result)) {
            let Some(available) = self.memory.get_bytes_from(output.start) else { continue };
            let size = match (output.extent, result) {
                (Extent::Bytes(size), _) => size,
                (Extent::Counted { item_size, terminator_size, capacity }, Some(count)) => {
                    (count.max(0) as u64).saturating_mul(item_size).saturating_add(terminator_size).min(capacity)
                }
                (Extent::Counted { capacity, .. }, None) => capacity.min(available.len() as u64),
                (Extent::Text, _) => {
                    available.iter().position(|&byte| byte == 0).map_or(available.len(), |zero| zero + 1) as u64
                }
            };
            self.memory.record_foreign_write(output.start, size)?;
        }
        Ok(())
    }

    fn evaluate_size(&self, size: Size, arguments: &[TypedValue]) -> InterpResult<u64> {
        let get_size_argument = |index| {
            let TypedValue { value, repr } = get_argument(arguments, index)?;
            let bits = value.to_bits()?;
            // A negative `int` size is treated as zero.
            Ok(if repr.size() == 8 { bits } else { (extend_bits(bits, 32, repr.as_scalar()) as i32).max(0) as u64 })
        };
        match size {
            Size::FromArgument(index) => get_size_argument(index),
            Size::Product(lhs, rhs) => Ok(get_size_argument(lhs)?.saturating_mul(get_size_argument(rhs)?)),
            Size::Strings(indices) => indices.iter().try_fold(1, |sum, &index| {
                Ok(sum
                    + self.memory.read_string(get_argument(arguments, index)?.value.to_pointer()?, u64::MAX)?.len()
                        as u64)
            }),
        }
    }

    /// Checks that `size` bytes at `start` are accessible, and returns `size`.
    pub(super) fn check_buffer(&self, start: Pointer, size: u64, access: AccessKind) -> InterpResult<u64> {
        if size == 0 { Ok(0) } else { self.memory.check_access(start, size, access).map(|_| size) }
    }

    fn check_written_buffer(&self, start: Pointer, size: u64) -> InterpResult {
        if size == 0 {
            return Ok(());
        }
        let range = self.memory.check_access(start, size, AccessKind::Read)?;
        if (0..size).all(|offset| self.memory.read_word(range.slice_range(offset, 1)).uninit_mask == 0xff) {
            return Err(self.memory.report_uninit_read(range, "writing out bytes that are all uninitialised"));
        }
        Ok(())
    }

    fn check_compared_buffers(&self, lhs: Pointer, rhs: Pointer, size: u64) -> InterpResult {
        if size == 0 {
            return Ok(());
        }
        let (lhs, rhs) = (
            self.memory.check_access(lhs, size, AccessKind::Read)?,
            self.memory.check_access(rhs, size, AccessKind::Read)?,
        );
        for offset in 0..size {
            let read_byte = |range: MemoryRange| match self.memory.read_word(range.slice_range(offset, 1)) {
                MaskedBits { bits, uninit_mask: 0 } => Ok(bits),
                _ => Err(self
                    .memory
                    .report_uninit_read(range, &format!("comparing an uninitialised byte, at offset {offset}"))),
            };
            if read_byte(lhs)? != read_byte(rhs)? {
                break;
            }
        }
        Ok(())
    }

    /// Returns the remaining arguments of the `va_list` at `list`.
    fn load_va_list_arguments(&mut self, list: Pointer) -> InterpResult<Vec<TypedValue>> {
        let (mut cursor, mut arguments) = (self.load_va_list_cursor(list)?, Vec::new());
        while let Some(scalar) = self.find_argument_type(cursor) {
            let repr = Repr::Scalar(scalar);
            let stored_repr = if ArgumentClass::from_repr(repr) == ArgumentClass::Long { Repr::Pointer } else { repr };
            arguments.push(TypedValue { value: self.load_value(cursor, stored_repr)?, repr });
            cursor = cursor.add_offset(8);
        }
        Ok(arguments)
    }
}
