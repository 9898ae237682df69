//! The prototypes of well-known C library functions, and how each function accesses its pointer arguments.

use pmir_abi::{AllocationFamily, AllocationFunction, AllocationKind};

use crate::value::Repr;

/// The class of a C argument or result, which is all that a prototype check compares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ArgumentClass {
    Void,
    /// An integer of up to 32 bits.
    Int,
    /// An integer of 64 bits, or an address.
    Long,
    Float,
    Double,
}

impl ArgumentClass {
    pub fn from_repr(repr: Repr) -> Self {
        match (repr.as_scalar().is_float(), repr.size()) {
            (_, 0) => ArgumentClass::Void,
            (true, 4) => ArgumentClass::Float,
            (true, _) => ArgumentClass::Double,
            (false, ..=4) => ArgumentClass::Int,
            (false, _) => ArgumentClass::Long,
        }
    }

    pub fn get_description(self) -> &'static str {
        match self {
            ArgumentClass::Void => "nothing",
            ArgumentClass::Int => "a 32-bit integer",
            ArgumentClass::Long => "a 64-bit integer or a pointer",
            ArgumentClass::Float => "an `f32`",
            ArgumentClass::Double => "an `f64`",
        }
    }
}

/// The size in bytes of a buffer, computed from the arguments at the given indices.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    FromArgument(usize),
    Product(usize, usize),
    /// The total length of these strings, plus one for the NUL terminator.
    Strings(&'static [usize]),
}

/// The part of an output buffer that a call initialises.
#[derive(Clone, Copy)]
pub(crate) enum OutputLength {
    All,
    /// The result is the number of bytes.
    Counted,
    /// The result is the number of items, and the argument at this index is the size of one item.
    Items(usize),
    /// The result is the number of bytes, excluding a NUL terminator.
    Printed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FormatDialect {
    Print,
    Scan,
}

/// How a function uses one argument. It does not retain a pointer, unless the variant says so.
#[derive(Clone, Copy)]
pub(crate) enum Param {
    /// A number, or a pointer through which the function does not modify the program's memory.
    Plain(ArgumentClass),
    /// An initialised string that is NUL-terminated within its allocation.
    Text,
    /// An initialised string of which at most this many bytes are read.
    BoundedText(Size),
    /// A readable buffer, which may be uninitialised.
    Array(Size),
    /// A buffer that is written to a file. It may contain padding, but must not be entirely uninitialised.
    WrittenOut(Size),
    /// A buffer that is read up to the first byte that differs from the buffer in the next argument.
    Compared(Size),
    /// A buffer whose elements are permuted, so that its allocation escapes.
    Permuted(Size),
    /// An output buffer of this capacity.
    Buffer(Size, OutputLength),
    /// An output buffer of unknown capacity, which receives formatted text.
    UnboundedBuffer,
    /// An optional output parameter that receives a pointer.
    PointerResult,
    /// A function that takes two pointers and returns an `int`.
    Comparator,
    /// A format string for the variadic arguments that follow it.
    Format(FormatDialect),
    /// A format string for the `va_list` that follows it.
    ListFormat(FormatDialect),
}

impl Param {
    pub fn get_class(self) -> ArgumentClass {
        if let Param::Plain(class) = self { class } else { ArgumentClass::Long }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Prototype {
    pub result: ArgumentClass,
    pub params: &'static [Param],
}

impl Prototype {
    pub fn is_variadic(self) -> bool {
        matches!(self.params.last(), Some(Param::Format(_)))
    }

    pub fn from_symbol(symbol: &str) -> Option<Self> {
        use {ArgumentClass::*, FormatDialect::*, OutputLength::*, Param::*, Size::*};
        const INT: Param = Plain(Int);
        const LONG: Param = Plain(Long);
        const POINTER: Param = LONG;
        if let Some(function) = AllocationFunction::from_symbol(symbol)
            && function.family == AllocationFamily::Malloc
        {
            let result = match function.kind {
                AllocationKind::Allocate | AllocationKind::AllocateZeroed | AllocationKind::Reallocate => Long,
                AllocationKind::AllocateIndirect => Int,
                AllocationKind::Deallocate => Void,
            };
            return Some(Self { result, params: &[LONG; 3][..function.parameters.len()] });
        }
        let (result, params): (_, &[_]) = match symbol.trim_start_matches("__isoc99_") {
            "malloc_usable_size" | "labs" | "llabs" | "ftell" => (Long, &[LONG]),
            "rewind" => (Void, &[POINTER]),
            "memcpy" | "memmove" => (Long, &[POINTER, POINTER, LONG]),
            "memset" => (Long, &[POINTER, INT, LONG]),
            "exit" | "_exit" | "_Exit" => (Void, &[INT]),
            "abs" | "putchar" | "toupper" | "tolower" | "close" => (Int, &[INT]),
            "atexit" | "fclose" | "fflush" | "fgetc" | "getc" | "feof" | "ferror" => (Int, &[POINTER]),
            "fputc" | "putc" | "ungetc" => (Int, &[INT, POINTER]),
            "sqrt" | "sin" | "cos" | "tan" | "exp" | "log" | "floor" | "ceil" | "fabs" => (Double, &[Plain(Double)]),
            "sqrtf" | "sinf" | "cosf" | "tanf" | "expf" | "logf" | "floorf" | "ceilf" => (Float, &[Plain(Float)]),
            "pow" | "fmod" | "atan2" | "hypot" => (Double, &[Plain(Double), Plain(Double)]),

            "strlen" | "strdup" | "getenv" | "atol" | "atoll" => (Long, &[Text]),
            "puts" | "atoi" => (Int, &[Text]),
            "atof" => (Double, &[Text]),
            "fputs" => (Int, &[Text, POINTER]),
            "strchr" | "strrchr" => (Long, &[Text, INT]),
            "strcmp" | "strcasecmp" => (Int, &[Text, Text]),
            "strstr" | "strspn" | "strcspn" | "strpbrk" | "fopen" => (Long, &[Text, Text]),
            "strnlen" | "strndup" => (Long, &[BoundedText(FromArgument(1)), LONG]),
            "strtol" | "strtoul" | "strtoll" | "strtoull" => (Long, &[Text, PointerResult, INT]),
            "strtod" => (Double, &[Text, PointerResult]),
            "strcpy" | "stpcpy" => (Long, &[Buffer(Strings(&[1]), All), Text]),
            "strcat" => (Long, &[Buffer(Strings(&[0, 1]), All), Text]),
            "strncpy" => (Long, &[Buffer(FromArgument(2), All), BoundedText(FromArgument(2)), LONG]),
            "memcmp" | "bcmp" => (Int, &[Compared(FromArgument(2)), Array(FromArgument(2)), LONG]),
            "qsort" => (Void, &[Permuted(Product(1, 2)), LONG, LONG, Comparator]),
            "bsearch" => (Long, &[POINTER, Array(Product(2, 3)), LONG, LONG, Comparator]),

            "read" => (Long, &[INT, Buffer(FromArgument(2), Counted), LONG]),
            "write" => (Long, &[INT, WrittenOut(FromArgument(2)), LONG]),
            "fread" => (Long, &[Buffer(Product(1, 2), Items(1)), LONG, LONG, POINTER]),
            "fwrite" => (Long, &[WrittenOut(Product(1, 2)), LONG, LONG, POINTER]),
            "fgets" => (Long, &[Buffer(FromArgument(1), All), INT, POINTER]),

            "printf" => (Int, &[Format(Print)]),
            "fprintf" => (Int, &[POINTER, Format(Print)]),
            "dprintf" => (Int, &[INT, Format(Print)]),
            "sprintf" => (Int, &[UnboundedBuffer, Format(Print)]),
            "snprintf" => (Int, &[Buffer(FromArgument(1), Printed), LONG, Format(Print)]),
            "asprintf" => (Int, &[PointerResult, Format(Print)]),
            "vprintf" => (Int, &[ListFormat(Print), POINTER]),
            "vfprintf" => (Int, &[POINTER, ListFormat(Print), POINTER]),
            "vsprintf" => (Int, &[UnboundedBuffer, ListFormat(Print), POINTER]),
            "vsnprintf" => (Int, &[Buffer(FromArgument(1), Printed), LONG, ListFormat(Print), POINTER]),
            "scanf" => (Int, &[Format(Scan)]),
            "fscanf" => (Int, &[POINTER, Format(Scan)]),
            "sscanf" => (Int, &[Text, Format(Scan)]),
            "vsscanf" => (Int, &[Text, ListFormat(Scan), POINTER]),
            _ => return None,
        };
        Some(Self { result, params })
    }
}

/// Returns the reason why the interpreter cannot call the C function `symbol`, if there is one.
pub(crate) fn find_unsupported_reason(symbol: &str) -> Option<&'static str> {
    match symbol.trim_start_matches('_') {
        "pthread_create" | "thrd_create" | "clone" | "vfork" => Some("it runs one thread"),
        "setjmp" | "sigsetjmp" | "longjmp" | "siglongjmp" | "longjmp_chk" | "getcontext" | "setcontext"
        | "makecontext" | "swapcontext" | "pthread_exit" | "thrd_exit" => Some("it keeps its own call stack"),
        _ => None,
    }
}
