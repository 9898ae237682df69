//! Call frame information (CFI) that is correct at every instruction, as signal handlers and profilers need.
//!
//! Cranelift's own is correct only at calls: it does not describe epilogues, and it switches to the frame pointer only
//! after the stack probes have moved the stack pointer. So the prologue's rules are built from its unwind events, and
//! the epilogues are found in the machine code. Each epilogue is enclosed in `remember_state` and `restore_state`.

use cranelift_codegen::MachBufferFinalized;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInst;
use gimli::write::CallFrameInstruction::{self, Cfa, CfaOffset, CfaRegister, Offset};
use gimli::write::CallFrameInstruction::{RememberState, Restore, RestoreState};
use gimli::write::{Address, FrameDescriptionEntry};
use gimli::{AArch64, Register, X86_64};
use pmir_abi::Target;

/// `push %rbp; mov %rsp, %rbp`
pub const X86_PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
/// `mov %rbp, %rsp; pop %rbp; ret`
pub const X86_EPILOGUE: [u8; 5] = [0x48, 0x89, 0xec, 0x5d, 0xc3];
const AARCH64_RET: u32 = 0xd65f_03c0;

/// The size of the saved frame pointer and the return address.
const FRAME_RECORD_SIZE: i32 = 16;

/// The CFI of one function.
pub struct FrameInfo {
    code_size: u32,
    /// Each rule with the code offset from which it applies, in ascending order.
    rules: Vec<(u32, CallFrameInstruction)>,
}

/// A callee-saved register that the prologue stores.
struct SavedRegister {
    register: Register,
    /// The end of the instruction that stores it.
    code_offset: u32,
    cfa_offset: i32,
}

impl FrameInfo {
    /// Describes `code` that changes neither the stack pointer nor a callee-saved register.
    pub fn for_frameless_code(code: &[u8]) -> Self {
        Self { code_size: code.len() as u32, rules: Vec::new() }
    }

    /// Describes x86-64 `code` that has [`X86_PROLOGUE`] and [`X86_EPILOGUE`], and saves no other register.
    pub fn for_x86_stub(code: &[u8]) -> Self {
        Self::with_frame_pointer(Target::X86_64, code, 1, &[])
    }

    /// Describes the function that Cranelift has compiled into `buffer`.
    pub fn for_compiled_code(target: Target, isa: &dyn TargetIsa, buffer: &MachBufferFinalized) -> Self {
        let (mut push_end, mut save_area_offset, mut saved) = (None, 0, Vec::new());
        for (code_offset, event) in buffer.unwind_info() {
            match *event {
                UnwindInst::PushFrameRegs { .. } => push_end = Some(*code_offset),
                UnwindInst::DefineNewFrame { offset_downward_to_clobbers, .. } => {
                    save_area_offset = -FRAME_RECORD_SIZE - offset_downward_to_clobbers as i32;
                }
                UnwindInst::SaveReg { clobber_offset, reg } => {
                    let number = isa.map_regalloc_reg_to_dwarf(reg.into()).expect("DWARF numbers every register");
                    let cfa_offset = save_area_offset + clobber_offset as i32;
                    saved.push(SavedRegister { register: Register(number), code_offset: *code_offset, cfa_offset });
                }
                UnwindInst::StackAlloc { .. } => {}
                _ => unreachable!("lowering uses no tail calls, stack switching or pointer authentication"),
            }
        }
        match push_end {
            Some(push_end) => Self::with_frame_pointer(target, buffer.data(), push_end, &saved),
            None => Self::for_frameless_code(buffer.data()),
        }
    }

    /// `push_end` is the end of the instruction that pushes the frame pointer. The next instruction sets it.
    fn with_frame_pointer(target: Target, code: &[u8], push_end: u32, saved: &[SavedRegister]) -> Self {
        let (frame_pointer, move_size) = match target {
            Target::X86_64 => (X86_64::RBP, 3),
            Target::Aarch64 => (AArch64::X29, 4),
        };
        let mut rules = Vec::with_capacity(8 + 2 * saved.len());
        rules.push((push_end, CfaOffset(FRAME_RECORD_SIZE)));
        rules.push((push_end, Offset(frame_pointer, -FRAME_RECORD_SIZE)));
        if target == Target::Aarch64 {
            rules.push((push_end, Offset(AArch64::X30, -8)));
        }
        rules.push((push_end + move_size, CfaRegister(frame_pointer)));
        rules.extend(saved.iter().map(|save| (save.code_offset, Offset(save.register, save.cfa_offset))));
        let mut frame = Self { code_size: code.len() as u32, rules };
        match target {
            Target::X86_64 => frame.add_x86_epilogues(code, saved),
            Target::Aarch64 => frame.add_aarch64_epilogues(code, saved.len() + 2),
        }
        frame
    }

    /// The saved registers are reloaded before the pattern starts, and the red zone protects their stack slots until
    /// then. Where the pattern matches an immediate or a constant, its rules cover no address that executes.
    fn add_x86_epilogues(&mut self, code: &[u8], saved: &[SavedRegister]) {
        for (start, window) in (0..).zip(code.array_windows()) {
            if *window != X86_EPILOGUE {
                continue;
            }
            let end = start + X86_EPILOGUE.len() as u32;
            self.rules.push((start, RememberState));
            self.rules.extend(saved.iter().map(|save| (start, Restore(save.register))));
            self.rules.extend([(end - 1, Cfa(X86_64::RSP, 8)), (end - 1, Restore(X86_64::RBP)), (end, RestoreState)]);
        }
    }

    fn add_aarch64_epilogues(&mut self, code: &[u8], register_count: usize) {
        let mut offset = 0;
        while offset < self.code_size {
            let rule_count = self.rules.len();
            offset = self.add_aarch64_epilogue(code, offset, register_count).unwrap_or_else(|| {
                self.rules.truncate(rule_count);
                offset + 4
            });
        }
    }

    /// Returns the end of the epilogue, if one starts at `offset`: pops of `register_count` registers, then `ret`.
    /// AArch64 has no red zone, so each register's rule ends as soon as it is popped.
    fn add_aarch64_epilogue(&mut self, code: &[u8], mut offset: u32, register_count: usize) -> Option<u32> {
        let read_instruction = |offset: u32| Some(u32::from_le_bytes(*code.get(offset as usize..)?.first_chunk()?));
        let mut applied_rules = Vec::new();
        let mut popped_count = 0;
        while popped_count < register_count {
            let (first, second) = decode_pop(read_instruction(offset)?)?;
            offset += 4;
            let applied_count = applied_rules.len();
            if popped_count == 0 {
                applied_rules.push(RememberState);
            }
            for register in std::iter::once(first).chain(second) {
                applied_rules.push(Restore(register));
                popped_count += 1;
            }
            if first == AArch64::X29 {
                applied_rules.push(Cfa(AArch64::SP, 0));
            }
            self.rules.extend(applied_rules[applied_count..].iter().map(|rule| (offset, rule.clone())));
            // An island may split the epilogue. Its veneers belong to branches in the function's body.
            if let Some(distance) = decode_forward_branch(read_instruction(offset)?) {
                self.rules.push((offset + 4, RestoreState));
                offset += distance;
                self.rules.extend(applied_rules.iter().map(|rule| (offset, rule.clone())));
            }
        }
        if popped_count != register_count || read_instruction(offset)? != AARCH64_RET {
            return None;
        }
        self.rules.push((offset + 4, RestoreState));
        Some(offset + 4)
    }

    /// Builds the frame description entry for the function at `address`.
    pub fn build_fde(&self, address: Address) -> FrameDescriptionEntry {
        let mut entry = FrameDescriptionEntry::new(address, self.code_size);
        for (offset, rule) in self.rules.iter().filter(|(offset, _)| *offset < self.code_size) {
            entry.add_instruction(*offset, rule.clone());
        }
        entry
    }
}

/// Returns the registers that `instruction` loads, if it is an `ldr` or `ldp` from `[sp], #16`.
fn decode_pop(instruction: u32) -> Option<(Register, Option<Register>)> {
    let (first, second) = ((instruction & 0x1f) as u16, (instruction >> 10 & 0x1f) as u16);
    let vector = |index| Register(AArch64::V0.0 + index);
    match (instruction & 0xffff_ffe0, instruction & 0xffff_83e0) {
        (0xf841_07e0, _) => Some((Register(first), None)),
        (0xfc41_07e0, _) => Some((vector(first), None)),
        (_, 0xa8c1_03e0) => Some((Register(first), Some(Register(second)))),
        (_, 0x6cc1_03e0) => Some((vector(first), Some(vector(second)))),
        _ => None,
    }
}

/// Returns the distance in bytes, if `instruction` is a `b` to a later address.
fn decode_forward_branch(instruction: u32) -> Option<u32> {
    let distance = (instruction & 0x01ff_ffff) * 4;
    (instruction & 0xfe00_0000 == 0x1400_0000 && distance > 0).then_some(distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn island_inside_aarch64_epilogue_keeps_the_rules_of_the_body() {
        let (pop_x19, pop_frame_record, skip_two_words, veneer) = (0xf841_07f3, 0xa8c1_7bfd, 0x1400_0003, 0x1400_0100);
        // The first word is a constant that looks like a pop.
        let words = [pop_x19, pop_x19, skip_two_words, veneer, 0, pop_frame_record, AARCH64_RET, 0];
        let code = words.map(u32::to_le_bytes).concat();
        let mut frame = FrameInfo::for_frameless_code(&code);
        frame.add_aarch64_epilogues(&code, 3);
        let expected = [
            (8, RememberState),
            (8, Restore(AArch64::X19)),
            (12, RestoreState),
            (20, RememberState),
            (20, Restore(AArch64::X19)),
            (24, Restore(AArch64::X29)),
            (24, Restore(AArch64::X30)),
            (24, Cfa(AArch64::SP, 0)),
            (28, RestoreState),
        ];
        assert_eq!(frame.rules, expected);
    }
}
