//! Translates Cranelift's relocations, and makes the code position-independent.
//!
//! Cranelift generates PC-relative addresses for all symbols. Where an address must come from the GOT, the instruction
//! is patched into a load, which is the inverse of linker relaxation.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, LibCall, UserExternalName};
use cranelift_codegen::{MachReloc, RelocTarget};
use pmir_abi::Symbol;

use super::Relocation;
use crate::lower::SymbolUse;
use crate::options::Destination;
use crate::symbols::{AddressMode, CodegenUnit, SymbolId};

/// Translates `source`, and patches its instruction in `code`. `names` is the function's table of external names.
pub fn translate_relocation(
    unit: &CodegenUnit<'_>,
    names: &[UserExternalName],
    source: &MachReloc,
    code: &mut [u8],
) -> Relocation {
    let intern_runtime_function = |name| (unit.intern(Symbol::RuntimeFunction(name)), false);
    let (target, is_address) = match source.target {
        RelocTarget::ExternalName(ExternalName::User(name)) => {
            let name = &names[name.as_u32() as usize];
            (SymbolId(name.index), name.namespace == SymbolUse::Address as u32)
        }
        RelocTarget::ExternalName(ExternalName::LibCall(LibCall::Memcpy)) => intern_runtime_function("memcpy"),
        RelocTarget::ExternalName(ExternalName::LibCall(LibCall::ElfTlsGetAddr)) => {
            intern_runtime_function("__tls_get_addr")
        }
        _ => unreachable!("no instruction that lowering uses needs another symbol"),
    };
    let mut relocation = Relocation { offset: source.offset, kind: source.kind, target, addend: source.addend };
    if is_address && unit.get_address_mode(target) == AddressMode::Got {
        redirect_to_got(&mut relocation, code);
    }
    match relocation.kind {
        Reloc::X86CallPCRel4 => relocation.kind = select_x86_call_kind(unit),
        // Cranelift copies a large stack argument through the absolute address of `memcpy`, whatever its settings.
        Reloc::Abs8 if unit.destination != Destination::Jit => {
            let movabs = code[source.offset as usize - 2..]
                .first_chunk_mut()
                .expect("the address is the immediate of a `movabs`");
            replace_movabs_with_got_load(movabs);
            relocation = Relocation { offset: source.offset + 4, kind: Reloc::X86GOTPCRel4, target, addend: -4 };
        }

        _ => {}
    }
    relocation
}

/// Patches the instruction of `relocation` so that it loads the address from the GOT. Thread-local relocations use the
/// GOT already, and are unchanged.
fn redirect_to_got(relocation: &mut Relocation, code: &mut [u8]) {
    let offset = relocation.offset as usize;
    match relocation.kind {
        Reloc::X86PCRel4 => {
            code[offset - 2] = 0x8b; // `lea` becomes `mov`
            relocation.kind = Reloc::X86GOTPCRel4;
        }
        Reloc::Aarch64AdrPrelPgHi21 => relocation.kind = Reloc::Aarch64AdrGotPage21,
        Reloc::Aarch64AddAbsLo12Nc => {
            code[offset + 2..offset + 4].copy_from_slice(&[0x40, 0xf9]); // `add` becomes `ldr`
            relocation.kind = Reloc::Aarch64Ld64GotLo12Nc;
        }
        _ => {}
    }
}

/// Returns the relocation kind of a direct call or jump. In the JIT, its target is always in range and needs no veneer.
pub fn select_x86_call_kind(unit: &CodegenUnit<'_>) -> Reloc {
    if unit.destination == Destination::Jit { Reloc::X86PCRel4 } else { Reloc::X86CallPCRel4 }
}

/// Turns `movabs $imm64, %reg` into `nop; mov disp32(%rip), %reg`.
fn replace_movabs_with_got_load(instruction: &mut [u8; 10]) {
    let (register_high_bit, register_low_bits) = (instruction[0] & 1, instruction[1] & 7);
    let (rex, modrm) = (0x48 | register_high_bit << 2, 0x05 | register_low_bits << 3);
    *instruction = [0x0f, 0x1f, 0x00, rex, 0x8b, modrm, 0, 0, 0, 0];
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirect_relocation(kind: Reloc, offset: u32, code: &mut [u8]) -> Reloc {
        let mut relocation = Relocation { offset, kind, target: SymbolId(0), addend: 0 };
        redirect_to_got(&mut relocation, code);
        relocation.kind
    }

    #[test]
    fn x86_lea_becomes_a_got_load() {
        let mut code = [0x48, 0x8d, 0x3d, 0, 0, 0, 0]; // lea 0(%rip), %rdi
        assert_eq!(redirect_relocation(Reloc::X86PCRel4, 3, &mut code), Reloc::X86GOTPCRel4);
        assert_eq!(code, [0x48, 0x8b, 0x3d, 0, 0, 0, 0]); // mov 0(%rip), %rdi
    }

    #[test]
    fn aarch64_add_becomes_a_got_load_with_the_same_registers() {
        let mut code = 0x9100_0063u32.to_le_bytes(); // add x3, x3, #0
        assert_eq!(redirect_relocation(Reloc::Aarch64AddAbsLo12Nc, 0, &mut code), Reloc::Aarch64Ld64GotLo12Nc);
        assert_eq!(u32::from_le_bytes(code), 0xf940_0063); // ldr x3, [x3]
    }

    #[test]
    fn movabs_becomes_a_got_load_into_the_same_extended_register() {
        let mut code = [0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0]; // movabs $0, %r11
        replace_movabs_with_got_load(&mut code);
        assert_eq!(code, [0x0f, 0x1f, 0x00, 0x4c, 0x8b, 0x1d, 0, 0, 0, 0]); // nop; mov 0(%rip), %r11
    }
}
