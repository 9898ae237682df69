//! Generates the bytes and relocations of globals, string literals and the ABI's tables.

use cranelift_codegen::binemit::Reloc;
use pmir_abi::{NULL_FIELD_POINTER, Symbol, Thunk, VtableId, WORD, Word, ZeroStep};
use pmir_ir::{
    Body, Constant, Diagnostic, FieldId, FunctionKind, GlobalId, Init, Linkage, Op, Span, Type, TypeKind, Value,
};

use super::data_limit::{MAX_INITIALISED_BYTES, is_zero_filled};
use super::{Contents, Definition, Relocation};
use crate::symbols::{CodegenUnit, NO_VPTR_MESSAGE, SymbolAddress, SymbolId, resolve_constant_address};

/// Defines `text` with a terminating zero byte.
pub fn define_c_string(text: &[u8]) -> Definition {
    Definition::new([text, &[0]].concat(), 1, Vec::new())
}

/// Defines a guard variable in its initial state.
pub fn define_guard() -> Definition {
    define_zeros(WORD, WORD)
}

/// Defines a pointer to `target`.
pub fn define_pointer(target: SymbolId) -> Definition {
    Definition::new(vec![0; WORD as usize], WORD, vec![Relocation { offset: 0, kind: Reloc::Abs8, target, addend: 0 }])
}

/// Defines `symbol`, which is a vtable group, a VTT or a `std::type_info`.
pub fn define_table(unit: &CodegenUnit<'_>, symbol: Symbol) -> Definition {
    let abi = unit.abi;
    let mut words = abi.build_table_words(symbol).expect("`symbol` is a table");
    if let Symbol::Vtable(VtableId::Construction { .. }) = symbol {
        // No call uses the destructor slots of a construction vtable, so g++ leaves them null, and may not emit an
        // inline destructor at all.
        for word in &mut words {
            if let Word::Address(Symbol::Function(function) | Symbol::Thunk(Thunk { function, .. }), _) = *word
                && matches!(abi[function].kind, FunctionKind::Variant { .. })
                && abi.function_linkage(function) == Linkage::Inline
                && unit.module.body(function).is_none()
            {
                *word = Word::Int(0);
            }
        }
    }
    let mut writer = DataWriter::new(unit, words.len() as u64 * WORD);
    writer.write_words(0, &words);
    writer.finish(WORD)
}

/// Defines `global` from its initialiser, which must have been folded.
pub fn define_global(unit: &CodegenUnit<'_>, global: GlobalId) -> Result<Definition, Diagnostic> {
    let abi = unit.abi;
    let initializer = unit.module.initializer(global).expect("only a defined global is emitted");
    let (ty, align) = (abi[global].ty, abi.get_global_align(global));
    // Even an empty array has an address of its own.
    let size = abi.size_of(ty).max(1);
    if is_zero_filled(unit, global) {
        return Ok(define_zeros(size, align));
    }
    if size > MAX_INITIALISED_BYTES {
        return Err(Diagnostic::error(abi[global].span, "a global that is not all zero bytes may have at most 1 GiB"));
    }
    let mut writer = DataWriter::new(unit, size);
    writer.write_initializer(0, ty, &initializer.init, &initializer.body).map_err(|error| match error.span {
        Span::NONE => Diagnostic { span: initializer.span, ..error },
        _ => error,
    })?;
    Ok(writer.finish(align))
}

fn define_zeros(size: u64, align: u64) -> Definition {
    Definition { contents: Contents::Zeros(size), align, relocations: Vec::new(), function_info: None }
}

/// A buffer that starts as zero bytes. It must be written in ascending order, which keeps the relocations sorted.
struct DataWriter<'a> {
    unit: &'a CodegenUnit<'a>,
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
}

impl<'a> DataWriter<'a> {
    fn new(unit: &'a CodegenUnit<'a>, size: u64) -> Self {
        Self { unit, bytes: vec![0; size as usize], relocations: Vec::new() }
    }

    fn finish(self, align: u64) -> Definition {
        Definition::new(self.bytes, align, self.relocations)
    }

    fn write_integer(&mut self, position: u64, size: u64, bits: u64) {
        self.bytes[position as usize..][..size as usize].copy_from_slice(&bits.to_le_bytes()[..size as usize]);
    }

    fn write_address(&mut self, position: u64, target: SymbolId, addend: i64) {
        self.relocations.push(Relocation { offset: position as u32, kind: Reloc::Abs8, target, addend });
    }

    fn write_words(&mut self, start: u64, words: &[Word]) {
        for (position, &word) in (start..).step_by(WORD as usize).zip(words) {
            match word {
                Word::Int(number) => self.write_integer(position, WORD, number as u64),
                Word::Address(symbol, addend) => self.write_address(position, self.unit.intern(symbol), addend),
            }
        }
    }

    fn write_zero_steps(&mut self, position: u64, plan: &[ZeroStep]) {
        for step in plan {
            match *step {
                ZeroStep::Fill { offset, size, byte } => {
                    self.bytes[(position + offset) as usize..][..size as usize].fill(byte)
                }
                ZeroStep::Repeat { offset, count, stride, ref plan } => {
                    for index in 0..count {
                        self.write_zero_steps(position + offset + index * stride, plan);
                    }
                }
            }
        }
    }

    fn write_initializer(&mut self, position: u64, ty: Type, init: &Init, body: &Body) -> Result<(), Diagnostic> {
        let abi = self.unit.abi;
        match (init, &abi[ty]) {
            (Init::Zero, _) if abi.zero_is_all_zero_bytes(ty) => {}
            (Init::Zero, _) => self.write_zero_steps(position, &abi.get_zero_plan(ty)),
            (&Init::Value(value), _) => self.write_constant(position, ty, value, body)?,
            (&Init::Text(text), _) => self.bytes[position as usize..][..abi[text].len()].copy_from_slice(&abi[text]),
            (Init::List(items), &TypeKind::Array(_, element)) => {
                let stride = abi.size_of(element);
                for (index, item) in (0..).zip(items) {
                    self.write_initializer(position + index * stride, element, item, body)?;
                }
            }
            (Init::List(items), &TypeKind::Class(class)) => {
                for (&field, item) in abi[class].fields.iter().filter(|&&field| abi[field].name.is_some()).zip(items) {
                    match (abi[field].bit_width, item) {
                        (Some(width), &Init::Value(value)) => {
                            self.write_bit_field(position, field, width, value, body)?
                        }
                        _ => self.write_initializer(position + abi.field_offset(field), abi[field].ty, item, body)?,
                    }
                }
            }
            _ => unreachable!("a verified, expanded initialiser has its type's shape"),
        }
        Ok(())
    }

    fn write_bit_field(
        &mut self,
        position: u64,
        field: FieldId,
        width: u32,
        value: Value,
        body: &Body,
    ) -> Result<(), Diagnostic> {
        let bits = body.bits(value).ok_or_else(|| create_non_constant_error(body[value].span))?;
        let start = self.unit.abi.field_bit_offset(field).0;
        for bit in (0..u64::from(width.min(u64::BITS))).filter(|bit| bits >> bit & 1 == 1) {
            self.bytes[(position + (start + bit) / 8) as usize] |= 1 << ((start + bit) % 8);
        }
        Ok(())
    }

    fn write_constant(&mut self, position: u64, ty: Type, value: Value, body: &Body) -> Result<(), Diagnostic> {
        let (abi, span) = (self.unit.abi, body[value].span);
        // After folding, a `bitcast` remains only where an address initialises an integer.
        let (mut base, mut addend) = (if body[value].op == Op::Bitcast { body[value].operand() } else { value }, 0i64);
        while let Some((inner, offset)) = abi.compute_static_offset(body, base) {
            (base, addend) = (inner, addend.wrapping_add(offset));
        }
        let is_member_pointer = matches!(abi[ty], TypeKind::PtrMem(..));
        match body.constant(base).ok_or_else(|| create_non_constant_error(span))? {
            Constant::Bits(bits) => self.write_integer(position, abi.size_of(ty), bits.wrapping_add_signed(addend)),
            Constant::PtrMem(member) => {
                if abi.get_ptrmem_offset(member) == Some(NULL_FIELD_POINTER) && !abi.types.is_method_pointer(ty) {
                    return Err(Diagnostic::error(span, "a field pointer at offset -1 cannot be stored")
                        .help("in memory, -1 is the null field pointer"));
                }
                self.write_words(position, &abi.encode_ptrmem(ty, member));
            }
            Constant::Null if is_member_pointer => self.write_zero_steps(position, &abi.get_zero_plan(ty)),
            Constant::Null => self.write_integer(position, WORD, addend as u64),
            Constant::Undef => {}
            constant => {
                let SymbolAddress { key, offset } =
                    resolve_constant_address(abi, constant).ok_or_else(|| Diagnostic::error(span, NO_VPTR_MESSAGE))?;
                let target = self.unit.intern(key);
                if self.unit.symbols[target].thread_local {
                    return Err(
                        create_non_constant_error(span).help("a thread-local global has an address for each thread")
                    );
                }
                self.write_address(position, target, offset.wrapping_add(addend));
            }
        }
        Ok(())
    }
}

fn create_non_constant_error(span: Span) -> Diagnostic {
    Diagnostic::error(span, "this initialiser is not a constant or an address")
}
