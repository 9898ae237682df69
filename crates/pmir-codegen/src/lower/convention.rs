//! Builds the CLIF signature that makes Cranelift assign each argument to its location in the platform ABI.
//!
//! Cranelift assigns each parameter to the next register of its class, or else to the next stack word. So a signature
//! lists the integer registers, then the float registers, then the stack words, with a dummy parameter for each
//! register or word that the ABI skips.

use cranelift_codegen::ir::types::{F32, F64, I8X16, I64};
use cranelift_codegen::ir::{self as clif, AbiParam, ArgumentPurpose};
use cranelift_codegen::isa::CallConv;
use pmir_abi::{Abi, ArgumentLocation, CallLayout, PassingMode, Piece, RegisterClass, ResultLocation, Target, WORD};
use pmir_ir::Type;

use super::values::get_integer_type;

/// A larger class on x86-64's stack is a Cranelift struct argument: the caller copies it with `memcpy`, and the callee
/// uses it in place.
const MAX_WORDWISE_BYTES: u64 = 64;

/// The meaning of one CLIF parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ParamRole {
    /// A register that the ABI skips, or that a variadic function saves.
    UnusedRegister(RegisterClass, u8),
    /// A stack word that aligns the next stack argument.
    Padding,
    /// The address of the return slot (`sret`).
    ReturnSlot,
    /// At most one word of the argument with the index `argument`.
    Part { argument: usize, offset: u64, size: u64 },
    /// All complete words of a large class. The callee receives their address.
    StructArgument { argument: usize },
    /// The address of the callee, for the stub that the call goes through on x86-64.
    Callee,
}

/// The parameters that a signature has in addition to the ABI's arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExtraParams {
    None,
    /// Every unused argument register, which the definition of a variadic function saves.
    AllRegisters,
    /// A final [`ParamRole::Callee`] parameter.
    Callee,
}

/// A CLIF signature together with the ABI layout that it implements.
pub struct LoweredSignature {
    pub layout: CallLayout,
    pub signature: clif::Signature,
    /// The role of each of `signature.params`.
    pub roles: Vec<ParamRole>,
}

/// Returns the CLIF type of the register that contains `piece`.
pub fn get_piece_type(piece: &Piece) -> clif::Type {
    match piece.register_class {
        RegisterClass::Float if piece.size == WORD => F64,
        RegisterClass::Float => F32,
        RegisterClass::Integer => get_integer_type(piece.size),
    }
}

fn create_param(ty: clif::Type, mode: PassingMode) -> AbiParam {
    match mode {
        PassingMode::SignExtended => AbiParam::new(ty).sext(),
        PassingMode::ZeroExtended => AbiParam::new(ty).uext(),
        PassingMode::Bytes | PassingMode::Address => AbiParam::new(ty),
    }
}

impl LoweredSignature {
    /// Builds the signature for `layout`. `result` is the function's result type.
    pub fn new(abi: Abi<'_>, layout: CallLayout, result: Type, extras: ExtraParams) -> Self {
        let mut list = ParamList { parameters: Vec::new(), roles: Vec::new() };
        let mut returns = Vec::new();
        match &layout.result {
            ResultLocation::Memory => {
                list.push(AbiParam::special(I64, ArgumentPurpose::StructReturn), ParamRole::ReturnSlot)
            }
            ResultLocation::Registers(pieces) => returns
                .extend(pieces.iter().map(|piece| create_param(get_piece_type(piece), abi.get_passing_mode(result)))),
        }
        let uses_stack = layout.stack_size > 0 || extras == ExtraParams::Callee;
        let first_integer_register = u8::from(layout.result == ResultLocation::Memory && abi.target == Target::X86_64);
        for (register_class, first) in [(RegisterClass::Integer, first_integer_register), (RegisterClass::Float, 0)] {
            let next = list.add_registers(&layout, register_class, first);
            // Cranelift uses the stack only when no integer register remains.
            if (uses_stack && register_class == RegisterClass::Integer) || extras == ExtraParams::AllRegisters {
                list.add_unused_registers(register_class, next..abi.target.argument_register_count(register_class));
            }
        }
        list.add_stack_arguments(&layout);
        if extras == ExtraParams::Callee {
            list.push(AbiParam::new(I64), ParamRole::Callee);
        }
        let signature = clif::Signature { params: list.parameters, returns, call_conv: CallConv::SystemV };
        LoweredSignature { layout, signature, roles: list.roles }
    }

    /// The pieces of a result that is returned in registers. There are none for a result in memory.
    pub fn result_pieces(&self) -> &[Piece] {
        if let ResultLocation::Registers(pieces) = &self.layout.result { pieces } else { &[] }
    }
}

struct ParamList {
    parameters: Vec<AbiParam>,
    roles: Vec<ParamRole>,
}

impl ParamList {
    fn push(&mut self, parameter: AbiParam, role: ParamRole) {
        self.parameters.push(parameter);
        self.roles.push(role);
    }

    fn add_unused_registers(&mut self, register_class: RegisterClass, registers: std::ops::Range<u8>) {
        let ty = if register_class == RegisterClass::Integer { I64 } else { I8X16 };
        for register in registers {
            self.push(AbiParam::new(ty), ParamRole::UnusedRegister(register_class, register));
        }
    }

    /// Adds the pieces that use `register_class`, starting at the register `next`. Returns the first register after
    /// them.
    fn add_registers(&mut self, layout: &CallLayout, register_class: RegisterClass, mut next: u8) -> u8 {
        for (argument, passed) in layout.arguments.iter().enumerate() {
            let ArgumentLocation::Registers(pieces) = &passed.location else { continue };
            for piece in pieces.iter().filter(|piece| piece.register_class == register_class) {
                self.add_unused_registers(register_class, next..piece.register);
                let part = ParamRole::Part { argument, offset: piece.offset, size: piece.size };
                self.push(create_param(get_piece_type(piece), passed.mode), part);
                next = piece.register + 1;
            }
        }
        next
    }

    /// All integer registers are assigned by now, so each integer parameter takes one stack word. A float is passed as
    /// an integer with the same bits.
    fn add_stack_arguments(&mut self, layout: &CallLayout) {
        let mut next_offset = 0;
        for (argument, passed) in layout.arguments.iter().enumerate() {
            let ArgumentLocation::Stack { offset: start, size } = passed.location else { continue };
            for _ in (next_offset..start).step_by(WORD as usize) {
                self.push(AbiParam::new(I64), ParamRole::Padding);
            }
            let bulk_size = if size > MAX_WORDWISE_BYTES { size - size % WORD } else { 0 };
            if bulk_size > 0 {
                let purpose = ArgumentPurpose::StructArgument(bulk_size as u32);
                self.push(AbiParam::special(I64, purpose), ParamRole::StructArgument { argument });
            }
            for offset in (bulk_size..size).step_by(WORD as usize) {
                let size = WORD.min(size - offset);
                self.push(
                    create_param(get_integer_type(size), passed.mode),
                    ParamRole::Part { argument, offset, size },
                );
            }
            next_offset = start + size.next_multiple_of(WORD);
        }
    }
}
