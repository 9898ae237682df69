//! Checks the format strings of `printf` and `scanf` against their arguments.

use crate::error::{InterpResult, Stop};
use crate::exec::foreign::effects::{Extent, OutputBuffer};
use crate::host::prototypes::{ArgumentClass, FormatDialect};
use crate::machine::Machine;
use crate::memory::AccessKind;
use crate::value::{Immediate, Pointer, Repr, TypedValue};

const WIDE_CHAR_SIZE: u64 = 4;

/// The length modifier of a conversion specification, such as the `l` of `%ld`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LengthModifier {
    Char,
    Short,
    Plain,
    Long,
    /// `ll` or `L`, which glibc treats as equivalent.
    LongLong,
}

impl LengthModifier {
    fn get_integer_size(self) -> u64 {
        match self {
            LengthModifier::Char => 1,
            LengthModifier::Short => 2,
            LengthModifier::Plain => 4,
            LengthModifier::Long | LengthModifier::LongLong => 8,
        }
    }
}

/// A cursor over a format string and its arguments.
struct FormatCursor<'f> {
    remaining: &'f [u8],
    /// The format string from the `%` of the current conversion specification to the end.
    conversion: &'f [u8],
    arguments: &'f [TypedValue],
    next_argument_index: usize,
}

impl FormatCursor<'_> {
    /// Advances past the next `%`, and returns whether there was one.
    fn advance_to_conversion(&mut self) -> bool {
        let Some(index) = self.remaining.iter().position(|&byte| byte == b'%') else { return false };
        (self.conversion, self.remaining) = (&self.remaining[index..], &self.remaining[index + 1..]);
        true
    }

    fn consume_byte(&mut self) -> Option<u8> {
        self.remaining.split_off_first().copied()
    }

    fn consume_any(&mut self, any_of: &[u8]) -> bool {
        self.remaining.first().is_some_and(|byte| any_of.contains(byte)) && self.consume_byte().is_some()
    }

    fn parse_number(&mut self) -> Option<u64> {
        let digits =
            self.remaining.split_off(..self.remaining.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
        digits
            .iter()
            .map(|digit| u64::from(digit - b'0'))
            .reduce(|number, digit| number.saturating_mul(10).saturating_add(digit))
    }

    /// Parses an optional `N$`, and returns the zero-based index of the argument that it selects.
    fn parse_position(&mut self) -> Option<usize> {
        let checkpoint = self.remaining;
        let position = self.parse_number().filter(|_| self.consume_any(b"$"));
        if position.is_none() {
            self.remaining = checkpoint;
        }
        position.map(|position| (position as usize).wrapping_sub(1))
    }

    fn parse_length(&mut self) -> LengthModifier {
        if self.consume_any(b"h") {
            if self.consume_any(b"h") { LengthModifier::Char } else { LengthModifier::Short }
        } else if self.consume_any(b"l") {
            if self.consume_any(b"l") { LengthModifier::LongLong } else { LengthModifier::Long }
        } else if self.consume_any(b"Lq") {
            LengthModifier::LongLong
        } else if self.consume_any(b"jzZt") {
            LengthModifier::Long
        } else {
            LengthModifier::Plain
        }
    }

    fn report_error(&self, problem: &str) -> Stop {
        let text = String::from_utf8_lossy(&self.conversion[..self.conversion.len() - self.remaining.len()]);
        Stop::new_ub(format!("the format's `{text}` {problem}"))
    }

    /// Consumes the argument at `position`, or else the next one, and checks that it has `class`. `expected` describes
    /// the required type in an error message.
    fn take_argument(
        &mut self,
        position: Option<usize>,
        class: ArgumentClass,
        expected: &str,
    ) -> InterpResult<Immediate> {
        let index = position.unwrap_or(self.next_argument_index);
        self.next_argument_index += 1;
        let actual = match self.arguments.get(index) {
            None => return Err(self.report_error("has no argument")),
            Some(argument) if ArgumentClass::from_repr(argument.repr) == class => return Ok(argument.value),
            Some(TypedValue { repr: Repr::Scalar(scalar), .. }) => format!("`{}`", scalar.name()),
            Some(_) => "a pointer".into(),
        };
        Err(self.report_error(&format!("takes {expected}, not {actual}")))
    }

    fn take_integer(&mut self, position: Option<usize>, length: LengthModifier) -> InterpResult<u64> {
        match length.get_integer_size() {
            8 => self.take_argument(position, ArgumentClass::Long, "a 64-bit integer")?.to_bits(),
            _ => self.take_argument(position, ArgumentClass::Int, ArgumentClass::Int.get_description())?.to_bits(),
        }
    }

    fn take_pointer(&mut self, position: Option<usize>) -> InterpResult<Pointer> {
        self.take_argument(position, ArgumentClass::Long, "a pointer")?.to_pointer()
    }

    /// Parses a field width or a precision of `printf`. Returns `None` if it is a negative `*` argument.
    fn parse_width(&mut self) -> InterpResult<Option<u64>> {
        if !self.consume_any(b"*") {
            return Ok(Some(self.parse_number().unwrap_or(0)));
        }
        let position = self.parse_position();
        Ok(u64::try_from(self.take_integer(position, LengthModifier::Plain)? as i32).ok())
    }
}

fn is_float_specifier(conversion: u8) -> bool {
    b"aefg".contains(&conversion.to_ascii_lowercase())
}

impl Machine<'_> {
    /// Checks `arguments` against the format string `text`, and appends the buffers that the call writes to `outputs`.
    pub(super) fn check_format(
        &mut self,
        dialect: FormatDialect,
        text: Pointer,
        arguments: &[TypedValue],
        outputs: &mut Vec<OutputBuffer>,
    ) -> InterpResult {
        let text = self.memory.read_string(text, u64::MAX)?;
        let mut format = FormatCursor { remaining: &text, conversion: &text, arguments, next_argument_index: 0 };
        let is_recognised = match dialect {
            FormatDialect::Print => self.check_printf_format(&mut format, outputs)?,
            FormatDialect::Scan => self.check_scanf_format(&mut format, outputs)?,
        };
        if !is_recognised {
            for argument in arguments {
                self.memory.mark_value_escaped(argument.value);
            }
        }
        Ok(())
    }

    /// Checks a `printf` format. Returns false at an unknown conversion specifier, which may be an extension.
    fn check_printf_format(&self, format: &mut FormatCursor, outputs: &mut Vec<OutputBuffer>) -> InterpResult<bool> {
        while format.advance_to_conversion() {
            let position = format.parse_position();
            while format.consume_any(b"-+ #0'I") {}
            format.parse_width()?;
            let precision = if format.consume_any(b".") { format.parse_width()? } else { None };
            let length = format.parse_length();
            match format.consume_byte() {
                Some(b'%' | b'm') => {}
                Some(b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b' | b'B') => {
                    format.take_integer(position, length)?;
                }
                Some(b'c') => drop(format.take_integer(position, LengthModifier::Plain)?),
                Some(b's') if length == LengthModifier::Plain => {
                    self.memory.read_string(format.take_pointer(position)?, precision.unwrap_or(u64::MAX))?;
                }
                Some(b's' | b'p') => drop(format.take_pointer(position)?),
                Some(b'n') => {
                    let start = format.take_pointer(position)?;
                    let size = self.check_buffer(start, length.get_integer_size(), AccessKind::Write)?;
                    outputs.push(OutputBuffer::new_unconditional(start, Extent::Bytes(size)));
                }
                Some(byte) if is_float_specifier(byte) && length == LengthModifier::LongLong => {
                    return Err(format.report_error("takes a `long double`, which pmir does not have"));
                }
                Some(byte) if is_float_specifier(byte) => {
                    format
                        .take_argument(position, ArgumentClass::Double, ArgumentClass::Double.get_description())?
                        .to_bits()?;
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Checks a `scanf` format. Returns false at an unknown conversion specifier.
    fn check_scanf_format(&self, format: &mut FormatCursor, outputs: &mut Vec<OutputBuffer>) -> InterpResult<bool> {
        let mut assignment_count = 0;
        while format.advance_to_conversion() {
            let position = format.parse_position();
            let (is_suppressed, width, allocates) =
                (format.consume_any(b"*"), format.parse_number(), format.consume_any(b"m"));
            let length = format.parse_length();
            let Some(conversion) = format.consume_byte() else { return Ok(false) };
            if conversion == b'[' {
                format.consume_any(b"^");
                // A `]` that comes first is a member of the set.
                format.consume_byte();
                while format.consume_byte().is_some_and(|byte| byte != b']') {}
            }
            let extent = match conversion {
                b'%' => continue,
                _ if is_suppressed => continue,
                _ if allocates => Extent::Bytes(8),
                b'p' => Extent::Bytes(8),
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'n' => Extent::Bytes(length.get_integer_size()),
                b'c' if length == LengthModifier::Plain => Extent::Bytes(width.unwrap_or(1)),
                b'c' => Extent::Bytes(width.unwrap_or(1).saturating_mul(WIDE_CHAR_SIZE)),
                b's' | b'[' if length == LengthModifier::Plain => Extent::Text,
                _ if is_float_specifier(conversion) && length == LengthModifier::LongLong => Extent::Bytes(16),
                _ if is_float_specifier(conversion) => Extent::Bytes(length.get_integer_size()),
                _ => return Ok(false),
            };
            let start = format.take_pointer(position)?;
            self.check_buffer(start, if let Extent::Bytes(size) = extent { size } else { 1 }, AccessKind::Write)?;
            if conversion == b'n' {
                outputs.push(OutputBuffer::new_unconditional(start, extent));
            } else {
                assignment_count += 1;
                outputs.push(OutputBuffer { start, extent, min_result: assignment_count });
            }
        }
        Ok(true)
    }
}
