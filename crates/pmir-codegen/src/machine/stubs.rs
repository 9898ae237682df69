//! Hand-assembled stubs that Cranelift cannot generate. Most change one register and then jump to their target, so
//! every argument, variadic or not, stays in its register or stack slot.

use cranelift_codegen::binemit::Reloc;
use pmir_abi::{Abi, RegisterClass, ResultLocation, Symbol, Target, Thunk};
use pmir_ir::{Diagnostic, Signature, Type};

use super::frame::{X86_EPILOGUE, X86_PROLOGUE};
use super::relocation::select_x86_call_kind;
use super::{Definition, FrameInfo, FunctionInfo, Relocation};
use crate::isa::get_function_alignment;
use crate::symbols::{AddressMode, CodegenUnit, SymbolId};

/// Defines `thunk`, which adjusts only `this`.
pub fn define_thunk(unit: &CodegenUnit<'_>, thunk: Thunk) -> Result<Definition, Diagnostic> {
    let code = match unit.abi.target {
        Target::X86_64 => {
            // Only the result type determines the register of `this`, so the parameter types may be incomplete.
            let result = Signature::new([], unit.abi.signature(thunk.function).result);
            require_complete(unit.abi, thunk, [result.result])?;
            let has_return_slot = unit.abi.compute_call_layout(true, &result, &[]).result == ResultLocation::Memory;
            encode_x86_adjustment(if has_return_slot { RSI } else { RDI }, thunk)
        }
        Target::Aarch64 => encode_aarch64_adjustment(thunk),
    };
    Ok(define_with_tail_jump(unit, code, unit.intern(Symbol::Function(thunk.function))))
}

/// Returns an error if a class among `types` is incomplete, since `thunk` needs to know how it is passed.
pub fn require_complete(abi: Abi<'_>, thunk: Thunk, types: impl IntoIterator<Item = Type>) -> Result<(), Diagnostic> {
    let mut classes = types.into_iter().filter_map(|ty| abi.types.class(ty));
    let Some(class) = classes.find(|&class| abi.try_layout(class).is_none()) else { return Ok(()) };
    let (method, class) = (abi.function_name(thunk.function), abi.class_name(class));
    Err(Diagnostic::error(abi[thunk.function].span, format!("`{method}` needs a thunk, but `{class}` is incomplete")))
}

/// Defines the x86-64 stub for a direct call of the variadic function `callee`.
pub fn define_variadic_stub(unit: &CodegenUnit<'_>, callee: SymbolId) -> Definition {
    define_with_tail_jump(unit, encode_vector_count(), callee)
}

/// Defines the x86-64 stub for a call of a variadic function whose address follows `bytes` of stack arguments.
pub fn define_indirect_variadic_stub(bytes: u32) -> Definition {
    let mut code = encode_vector_count();
    code.extend([0xff, 0xa4, 0x24]); // jmp *disp32(%rsp)
    code.extend((bytes + 8).to_le_bytes());
    define_stub(FrameInfo::for_frameless_code(&code), code, 1, Vec::new())
}

/// Defines the x86-64 stub that copies `bytes` of stack arguments to the alignment `align`, and calls the address that
/// follows them.
pub fn define_realign_stub(bytes: u32, align: u32) -> Definition {
    let code = [
        &X86_PROLOGUE[..],
        &[0x41, 0xba], // mov $bytes, %r10d
        &bytes.to_le_bytes(),
        &[0x4c, 0x29, 0xd4], // sub %r10, %rsp
        &[0x48, 0x81, 0xe4], // and $-align, %rsp
        &align.wrapping_neg().to_le_bytes(),
        &[0x4e, 0x8b, 0x5c, 0x15, 0x08],       // 1: mov 8(%rbp,%r10), %r11
        &[0x4e, 0x89, 0x5c, 0x14, 0xf8],       // mov %r11, -8(%rsp,%r10)
        &[0x49, 0x83, 0xea, 0x08, 0x75, 0xf0], // sub $8, %r10; jnz 1b
        &encode_vector_count(),
        &[0xff, 0x95], // call *disp32(%rbp)
        &(bytes + 16).to_le_bytes(),
        &X86_EPILOGUE,
    ]
    .concat();
    define_stub(FrameInfo::for_x86_stub(&code), code, 1, Vec::new())
}

fn define_stub(frame: FrameInfo, bytes: Vec<u8>, align: u64, relocations: Vec<Relocation>) -> Definition {
    let code = FunctionInfo { frame, exceptions: None, lines: Vec::new(), block_starts: Vec::new() };
    Definition { function_info: Some(Box::new(code)), ..Definition::new(bytes, align, relocations) }
}

/// Encodes `mov $8, %al`. The callee needs only an upper bound on the number of vector registers that contain
/// arguments.
fn encode_vector_count() -> Vec<u8> {
    vec![0xb0, Target::X86_64.argument_register_count(RegisterClass::Float)]
}

fn define_with_tail_jump(unit: &CodegenUnit<'_>, mut code: Vec<u8>, target: SymbolId) -> Definition {
    let start = code.len() as u32;
    let (jump, relocation_offset, kind, addend): (&[u8], _, _, _) =
        match (unit.abi.target, unit.get_address_mode(target)) {
            // b target
            (Target::Aarch64, _) => (&[0, 0, 0, 0x14], 0, Reloc::Arm64Call, 0),
            // movabs $target, %r11; jmp *%r11
            (Target::X86_64, AddressMode::Absolute) => {
                (&[0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3], 2, Reloc::Abs8, 0)
            }
            // jmp target
            (Target::X86_64, _) => (&[0xe9, 0, 0, 0, 0], 1, select_x86_call_kind(unit), -4),
        };
    code.extend(jump);
    let relocation = Relocation { offset: start + relocation_offset, kind, target, addend };
    define_stub(
        FrameInfo::for_frameless_code(&code),
        code,
        get_function_alignment(unit.options.level),
        vec![relocation],
    )
}

const RSI: u8 = 6;
const RDI: u8 = 7;

fn encode_x86_adjustment(this_register: u8, thunk: Thunk) -> Vec<u8> {
    let mut code = Vec::new();
    match i32::try_from(thunk.this_offset) {
        Ok(0) => {}
        Ok(offset) => {
            code.extend([0x48, 0x81, 0xc0 | this_register]); // add $imm32, this
            code.extend(offset.to_le_bytes());
        }
        Err(_) => {
            code.extend([0x49, 0xbb]); // movabs $imm64, %r11
            code.extend(thunk.this_offset.to_le_bytes());
            code.extend([0x4c, 0x01, 0xd8 | this_register]); // add %r11, this
        }
    }
    if let Some(slot) = thunk.vcall_offset_offset {
        code.extend([0x4c, 0x8b, 0x18 | this_register]); // mov (this), %r11
        code.extend([0x49, 0x03, 0x83 | this_register << 3]); // add disp32(%r11), this
        code.extend((slot as i32).to_le_bytes());
    }
    code
}

fn encode_aarch64_adjustment(thunk: Thunk) -> Vec<u8> {
    const ADD_X16_TO_X0: u32 = 0x8b10_0000;
    let mut code = Vec::new();
    match thunk.this_offset {
        0 => {}
        offset @ -4095..0 => code.push(0xd100_0000 | (-offset as u32) << 10), // sub x0, x0, #imm12
        offset => code.extend(encode_x16_load(offset).chain([ADD_X16_TO_X0])),
    }
    if let Some(slot) = thunk.vcall_offset_offset {
        code.push(0xf940_0011); // ldr x17, [x0]
        code.extend(encode_x16_load(slot));
        code.extend([0xf870_6a30, ADD_X16_TO_X0]); // ldr x16, [x17, x16]
    }
    code.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Encodes a `movn` that loads `value` into `x16`, with a `movk` for each higher halfword that is not all ones.
fn encode_x16_load(value: i64) -> impl Iterator<Item = u32> {
    let get_halfword = move |index: u32| u32::from((value >> (16 * index)) as u16);
    let higher_halfwords = (1..4).filter(move |&index| get_halfword(index) != 0xffff);
    let first = 0x9280_0010 | (get_halfword(0) ^ 0xffff) << 5;
    std::iter::once(first)
        .chain(higher_halfwords.map(move |index| 0xf280_0010 | index << 21 | get_halfword(index) << 5))
}
