//! The typing rules, which the parser, the printer, the builder and the verifier share.
//!
//! To type an instruction, resolve its callee among the overloads, describe it as a [`TypingContext`], infer its result
//! type, and coerce each literal operand to the type that [`TypingContext::infer_literal_type`] returns.
//!
//! An operand of type [`Type::ERROR`] causes no further error. Every match on [`Op`] that decides a rule lists all
//! opcodes, so a new opcode does not compile until it has its rules.

mod constants;
mod literal;
mod mismatch;
mod operands;
mod overload;
mod overload_set;
mod result_type;

pub use constants::{check_constant, get_address_type, get_constant_type};
pub use literal::Literal;
pub use mismatch::OperandSource;
pub use overload::{Arguments, choose_by_signature, choose_constructor, choose_member_pointer, choose_overload};
pub use overload_set::Overloads;

use crate::{Decls, FuncId, Op, Span, Type};

/// An operand of an instruction, before its literals have been given types.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// An SSA value of this type.
    Value(Type),
    /// A literal, which takes the expected type of its operand position.
    Literal(Literal),
}

impl Operand {
    /// The type of the operand if its position has no expected type.
    pub fn default_type(self, decls: &Decls) -> Type {
        match self {
            Operand::Value(ty) => ty,
            Operand::Literal(literal) => literal.default_type(decls),
        }
    }
}

/// An instruction to be typed, with the declarations and the function that determine its rules.
#[derive(Clone, Copy)]
pub struct TypingContext<'a> {
    /// The module's declarations, after class completion.
    pub decls: &'a Decls,
    /// The enclosing function, or `None` in an initialiser.
    pub function: Option<FuncId>,
    /// The operation, which is neither a constant nor a parameter.
    pub op: Op,
    /// The operands, in the order that [`Op`] documents.
    pub operands: &'a [Operand],
    /// The explicit result type, `: T`. For `construct T`, `new T` and `new_array T` it is `*T`.
    pub annotation: Option<Type>,
    /// The location that diagnostics refer to.
    pub span: Span,
}

/// Whether the text form of `op` must end in `: T`.
pub fn needs_annotation(op: Op) -> bool {
    use Op::*;
    match op {
        Convert | Bitcast | Offset | VaArg | Upcast | Downcast | DynCast | PtrMemPlus | BeginCatch => true,
        Binary(_) | Unary(_) | Compare(_) | Overflows(_) | Atomic(_) | Const(_) | Param | Thrown | Select
        | SizeOf(_) | AlignOf(_) | BaseOffset(..) | Alloca(_) | Load | Store | Field(_) | LoadBits(_)
        | StoreBits(_) | Index | Element | Copy | Zero | MemCopy | MemMove | MemSet | VolatileLoad | VolatileStore
        | AtomicLoad | AtomicStore | AtomicCas | Fence | VaStart | TypeId | Launder | PtrMemRef | Call(_)
        | CallIndirect | VCall(_) | SetVptrs | Built | Vptr | PtrMemWord | PtrMemOffset | Cold | Readable | Jump
        | Branch | Switch | Return | Trap | Unreachable | Catch | Resume | Terminate | Construct(_) | New(_)
        | NewArray | Destroy | DestroyExact | DestroyAtExit | Delete | DeleteArray | InitBase(_) | InitField(..)
        | Delegate(_) | IsComplete | GuardAcquire(_) | GuardRelease(_) | GuardAbort(_) | EndCatch | Throw(..)
        | Rethrow => false,
    }
}

/// Formats `count` with `noun` in the singular or the plural: "1 operand", "2 operands".
pub(crate) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
