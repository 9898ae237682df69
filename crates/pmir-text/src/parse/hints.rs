//! Foreign-syntax hints: help messages for tokens that are valid in C++, Rust, LLVM IR or Cranelift IR but not in pmir.

/// The syntactic context in which an unexpected token was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HintContext<'a> {
    /// At the start of a top-level item.
    Item,
    /// At the start of a class's member.
    Member,
    /// After a class name or a function's parameter list, before the `{`.
    Header,
    /// After a constructor's parameters.
    ConstructorHeader,
    /// At the start of a type.
    Type,
    /// Immediately after a type.
    TypeSuffix,
    /// At the start of an instruction.
    Opcode,
    /// After a value at the start of an instruction, where an infix operator would be.
    Infix,
    /// Among the operands of any instruction, or in an initialiser.
    Operands,
    /// Among the operands of the instruction with this mnemonic.
    OperandsOf(&'a str),
}

#[derive(Clone, Copy)]
enum Hint {
    /// The equivalent pmir spelling of the token.
    Spelling(&'static str),
    Help(&'static str),
}

use Hint::*;
use HintContext::*;

/// A wildcard in [`HINTS`] that matches any number, string or `%name`.
const OPERAND: &str = "<operand>";

/// Each row contains a context, a space-separated list of tokens, and the hint for those tokens in that context.
#[rustfmt::skip]
const HINTS: &[(HintContext, &str, Hint)] = &[
    (Item, "struct", Help("a struct is a `class`")),
    (Item, "function func def define declare", Help("a function is written `fn @name(%x: i32) -> i32`, with or without a body")),
    (Item, "void int bool char long unsigned float double auto", Help("the name comes before the type, as in `fn @name(%x: i32) -> i32` or `global @name: i32 = 0`")),
    (Item, "const constexpr", Spelling("constant")),
    (Item, "var let", Spelling("global")),
    (Item, "extern", Help("leave it out: what has no body or initialiser is defined elsewhere")),
    (Item, "pub public export", Help("leave it out: whatever is not `#[internal]` is visible")),
    (Item, "static", Help("write `#[internal]` to hide it from other modules; a member is `static` only inside its class")),
    (Item, "virtual", Help("`virtual` is allowed only inside the class")),
    (Item, "inline", Spelling("#[inline]")),
    (Item, "thread_local", Spelling("#[thread_local]")),
    (Item, "[ __attribute__", Help("an attribute is written as in `#[noreturn]`")),
    (Item, "namespace mod using use", Help("there are no namespace blocks: write each name in full, as in `class geo::Shape`")),
    (Item, "typedef type", Help("there are no type aliases: write the type wherever it is used")),
    (Item, "template", Help("there are no templates: declare each instance, as in `` class `Box<int>` ``")),
    (Item, "}", Help("this `}` closes nothing")),

    (Member, "~", Help("a destructor is written `dtor`")),
    (Member, "friend", Help("leave it out: access is never checked")),
    (Member, "explicit", Help("leave it out: nothing converts implicitly")),
    (Member, "class struct union enum", Help("a nested type is declared at top level, as in `class Outer::Inner`")),

    (Header, "override", Help("leave it out: a method with the name and parameters of a base's virtual one overrides it")),
    (Header, "final", Help("write `#[final]` before the declaration")),
    (Header, "noexcept nounwind", Help("write `#[noexcept]` before the declaration")),
    (Header, ":", Help("the result follows `->`, as in `fn @f() -> i32`")),
    (Header, "const", Help("`const` comes before the `->`")),
    (Header, "extends", Help("the bases follow `:`, as in `class D : B`")),
    (ConstructorHeader, ":", Help("the body initialises the bases and fields, with `init_base`, `init_field` and `store`")),

    (Type, "int signed int32_t", Spelling("i32")),
    (Type, "unsigned uint uint32_t", Spelling("u32")),
    (Type, "int8_t", Spelling("i8")),
    (Type, "byte uint8_t", Spelling("u8")),
    (Type, "short int16_t", Spelling("i16")),
    (Type, "uint16_t", Spelling("u16")),
    (Type, "long int64_t ptrdiff_t intptr_t ssize_t isize", Spelling("i64")),
    (Type, "uint64_t size_t uintptr_t usize", Spelling("u64")),
    (Type, "float", Spelling("f32")),
    (Type, "double", Spelling("f64")),
    (Type, "wchar_t", Spelling("wchar")),
    (Type, "ptr", Spelling("*void")),
    (Type, "i1 boolean", Spelling("bool")),
    (Type, "str string", Spelling("*const char")),
    (Type, "mut", Help("leave it out: `*T` and `&T` may change what they point to")),
    (Type, "const", Help("`const` goes after `*` or `&`, as in `*const char`")),
    (TypeSuffix, "* &", Help("a pointer is written `*T`, and a reference `&T`")),
    (TypeSuffix, "[", Help("an array is written `[4 x T]`; `new_array T, n` allocates one of any length")),

    (Opcode, "ret", Spelling("return")),
    (Opcode, "br brif goto jmp", Help("did you mean `jump` or `branch`?")),
    (Opcode, "br_table match", Spelling("switch")),
    (Opcode, "if else {", Help("a body has no inner braces: write `branch %condition, yes, no`, and label the blocks `yes:` and `no:`")),
    (Opcode, "while for loop do break continue", Help("a loop is a block, such as `loop(%i: i32):`, that a `jump` or `branch` leads back to")),
    (Opcode, "try invoke try_call", Help("write `call @f(…) unwind pad`, and `catch` in the block `pad(%e: exn):`")),
    (Opcode, "landingpad", Help("a landing pad is a block whose first parameter is the exception: `pad(%e: exn):`")),
    (Opcode, "phi", Help("blocks have parameters instead, as in `loop(%i: i32):`")),
    (Opcode, "let var auto", Help("a value is defined by `%name = …` alone; a variable is an `alloca`")),
    (Opcode, "icmp fcmp cmp", Help("the comparisons are `eq`, `ne`, `lt`, `le`, `gt` and `ge`")),
    (Opcode, "iconst f32const f64const", Help("a literal can be used directly as an operand, or `const 1 : i32`")),
    (Opcode, "iadd fadd iadd_imm", Spelling("add")),
    (Opcode, "isub fsub", Spelling("sub")),
    (Opcode, "imul fmul", Spelling("mul")),
    (Opcode, "sdiv udiv fdiv", Spelling("div")),
    (Opcode, "mod srem urem frem", Spelling("rem")),
    (Opcode, "ineg fneg", Spelling("neg")),
    (Opcode, "ishl", Spelling("shl")),
    (Opcode, "lshr ashr ushr sshr sar", Spelling("shr")),
    (Opcode, "sext zext trunc fpext fptrunc sitofp uitofp fptosi fptoui sextend uextend ireduce cast", Help("write `convert %value : TYPE`; signedness comes from the types")),
    (Opcode, "ptrtoint inttoptr reinterpret_cast const_cast", Spelling("bitcast")),
    (Opcode, "static_cast", Help("write `convert` for a number, and `upcast` or `downcast` for a pointer")),
    (Opcode, "dynamic_cast", Spelling("dyncast")),
    (Opcode, "getelementptr gep", Help("write `field` for a member, `element` for an array's element, or `index` for `p + i`")),
    (Opcode, "call_indirect", Spelling("call")),
    (Opcode, "memcpy", Spelling("mem_copy")),
    (Opcode, "memmove", Spelling("mem_move")),
    (Opcode, "memset", Spelling("mem_set")),
    (Opcode, "cmpxchg", Spelling("atomic_cas")),
    (Opcode, "(", Help("only an instruction that is an operand stands in parentheses")),

    (Infix, "+ - * / %", Help("the opcode comes first, as in `add %a, 1`: `add`, `sub`, `mul`, `div` or `rem`")),
    (Infix, "& && | ^", Help("the opcode comes first, as in `and %a, 1`: `and`, `or` or `xor`")),
    (Infix, "< > = !", Help("the opcode comes first, as in `lt %a, 1`: `eq`, `ne`, `lt`, `le`, `gt`, `ge`, `shl` or `shr`")),
    (Infix, "?", Help("write `select %condition, a, b`")),
    (Infix, "(", Help("a call starts with `call`")),
    (Infix, "[", Help("write `index %p, i` for an element's address, and `load` it")),
    (Infix, "->", Help("write `field %object, Class::member` for a member's address, and `load` it")),
    (Infix, ":", Help("a result's type comes last, as in `%x = add 1, 2 : i64`")),

    (Operands, "nullptr NULL nil", Spelling("null")),
    (Operands, "zeroinitializer", Spelling("zero")),
    (Operands, "this self", Spelling("%this")),
    (Operands, "nsw nuw exact", Help("leave it out: integers always wrap")),
    (Operands, "align", Help("leave it out: `load` and `store` work at any alignment")),
    (Operands, "to as", Help("the result's type follows `:`, as in `convert %x : i64`")),
    (Operands, "->", Help("a member is accessed with `(field %object, Class::member)`")),
    (Operands, "&", Help("leave it out: the name of a function or global is its address")),
    (OperandsOf("ptrmem_cst"), "&", Help("leave it out: `ptrmem_cst C::m` is C++'s `&C::m`")),
    (OperandsOf("throw"), OPERAND, Help("name the exception's type, as in `throw i32(1)`")),
    (OperandsOf("delete"), "[", Spelling("delete_array")),
    (OperandsOf("alloca"), ",", Help("several elements are an array, as in `alloca [4 x i32]`")),
    (OperandsOf("switch"), "{ ,", Help("the cases stand in brackets: `switch %v [0: a, 1: b] else c`")),
    (OperandsOf("switch"), "default _", Help("the default follows the cases: `switch %v [0: a] else b`")),
    (OperandsOf("catch"), "{ ,", Help("the handlers stand in brackets: `catch %e [Error: a] else b`")),
];

/// Returns the help message for `token` in `context`, if [`HINTS`] has one.
#[cold]
pub(super) fn find_hint(context: HintContext, token: &str) -> Option<String> {
    let is_operand = token.starts_with(|first: char| first.is_ascii_digit() || first == '"' || first == '%');
    let is_listed = |listed: &str| listed == token || (is_operand && listed == OPERAND);
    let &(.., hint) =
        HINTS.iter().find(|(row_context, tokens, _)| *row_context == context && tokens.split(' ').any(is_listed))?;
    Some(match hint {
        Spelling(spelling) => format!("did you mean `{spelling}`?"),
        Help(text) => text.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::InstructionFormat;

    #[test]
    fn opcode_hints_map_foreign_mnemonics_to_valid_ones() {
        for &(context, tokens, hint) in HINTS {
            match (context, hint) {
                (Opcode, Spelling(opcode)) | (OperandsOf(opcode), _) => {
                    assert!(InstructionFormat::from_opcode(opcode).is_some(), "{opcode}")
                }
                _ => {}
            }
            assert!(
                context != Opcode || tokens.split(' ').all(|token| InstructionFormat::from_opcode(token).is_none()),
                "{tokens}"
            );
        }
    }
}
