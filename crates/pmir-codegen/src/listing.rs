//! Prints a program as assembly text: disassembled code with labels and symbols in place of addresses, and data as
//! directives.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use capstone::arch::{BuildsCapstone, arm64, x86};
use capstone::{Capstone, Insn};
use cranelift_codegen::binemit::Reloc;
use pmir_abi::{Abi, Symbol, Target};
use pmir_ir::{Diagnostic, FuncId, Linkage, Module, SourceMap};
use rayon::prelude::*;

use crate::machine::{Contents, Definition, ExceptionInfo, LineEntry, Program, ProgramItem, Relocation};
use crate::options::{CodegenOptions, Destination};
use crate::symbols::{CodegenUnit, Storage};

/// Returns the contents of [`emit_object`](crate::emit_object) as assembly text, which is not valid assembler input.
pub fn emit_listing(module: &Module, abi: Abi<'_>, options: &CodegenOptions) -> Result<String, Vec<Diagnostic>> {
    let unit = CodegenUnit::new(module, abi, options, Destination::Listing);
    Ok(print_program(&unit, &Program::compile_exports(&unit)?, CommentStyle::Lines))
}

/// Returns the assembly text of `function`, even if it is unreachable. The result is empty for a declaration.
///
/// Each instruction's line ends in `// @HEX`, the start of the span of the pmir node that it comes from.
pub fn emit_function_listing(
    module: &Module,
    abi: Abi<'_>,
    options: &CodegenOptions,
    function: FuncId,
) -> Result<String, Vec<Diagnostic>> {
    let unit = CodegenUnit::new(module, abi, &CodegenOptions { debug_info: true, ..*options }, Destination::Listing);
    Ok(print_program(&unit, &Program::compile_symbol(&unit, Symbol::Function(function))?, CommentStyle::SpanStarts))
}

/// The form of the comment that shows an instruction's source, if there is debug information.
#[derive(Clone, Copy)]
enum CommentStyle {
    Lines,
    SpanStarts,
}

fn print_program(unit: &CodegenUnit<'_>, program: &Program<'_>, comment_style: CommentStyle) -> String {
    let target = unit.abi.target;
    let create_printer = || Printer {
        program,
        sources: &unit.module.decls.sources,
        comment_style,
        target,
        disassembler: create_disassembler(target),
    };
    let items = program.items.par_iter().enumerate();
    let texts: Vec<_> =
        items.map_init(create_printer, |printer, (index, item)| printer.print_item(index, item)).flatten().collect();
    texts.join("\n")
}

fn create_disassembler(target: Target) -> Capstone {
    match target {
        Target::X86_64 => Capstone::new().x86().mode(x86::ArchMode::Mode64).build(),
        Target::Aarch64 => Capstone::new().arm64().mode(arm64::ArchMode::Arm).build(),
    }
    .expect("both targets are built in")
}

struct Printer<'a> {
    program: &'a Program<'a>,
    sources: &'a SourceMap,
    comment_style: CommentStyle,
    target: Target,
    disassembler: Capstone,
}

/// The code offsets that a function's own instructions refer to.
#[derive(Default)]
struct Labels {
    code: BTreeSet<u64>,
    /// The offsets of jump tables and constants.
    data: BTreeSet<u64>,
}

fn format_label(offset: u64) -> String {
    format!(".L{offset:x}")
}

impl Printer<'_> {
    fn format_name(&self, index: usize) -> String {
        match self.program.items[index].unique_name.as_deref() {
            None => format!(".Ldata{index}"),
            Some(name) if name.chars().all(|c| c.is_ascii_alphanumeric() || "_.$".contains(c)) => name.to_owned(),
            Some(name) => format!("{name:?}"),
        }
    }

    fn print_item(&self, index: usize, item: &ProgramItem<'_>) -> Option<String> {
        let definition = item.definition.as_ref()?;
        let name = self.format_name(index);
        let section = match item.entry.storage {
            Storage::Code => ".text",
            Storage::ReadOnly if definition.relocations.is_empty() => ".section .rodata",
            Storage::ReadOnly => ".section .data.rel.ro",
            Storage::Writable => ".data",
            Storage::ThreadLocal => ".section .tdata",
        };
        let mut text = format!("\t{section}\n\t.balign {}\n", definition.align);
        match item.entry.linkage {
            Some(Linkage::External) => text += &format!("\t.globl {name}\n"),
            Some(Linkage::Inline) => text += &format!("\t.weak {name}\n"),
            _ => {}
        }
        text += &format!("{name}:\n");
        match &definition.contents {
            Contents::Bytes(bytes) if item.entry.storage == Storage::Code => {
                self.print_code(bytes, definition, &mut text)
            }
            Contents::Bytes(bytes) => self.print_data(bytes, &definition.relocations, &mut text),
            _ => text += &format!("\t.zero {}\n", definition.size()),
        }
        Some(text)
    }

    fn format_symbol(&self, relocation: &Relocation, bias: i64) -> String {
        let name = self.format_name(self.program.item_index(relocation.target));
        match relocation.addend + bias {
            0 => name,
            addend => format!("{name}{addend:+}"),
        }
    }

    fn print_data(&self, bytes: &[u8], relocations: &[Relocation], text: &mut String) {
        let mut start = 0;
        for relocation in relocations {
            print_bytes(&bytes[start..relocation.offset as usize], text);
            *text += &format!("\t.quad {}\n", self.format_symbol(relocation, 0));
            start = relocation.offset as usize + 8;
        }
        print_bytes(&bytes[start..], text);
    }

    fn print_code(&self, bytes: &[u8], definition: &Definition, text: &mut String) {
        let mut labels = Labels::default();
        if let Some(ExceptionInfo { lsda, .. }) = definition.exceptions() {
            labels.code.extend(lsda.landing_pads.iter().copied().map(u64::from));
        }
        let block_starts = definition.function_info.as_ref().map_or(&[][..], |info| &info.block_starts);
        let mut lines: Vec<(u64, String)> = Vec::new();
        let mut relocations = definition.relocations.iter().peekable();
        let (mut offset, mut after_indirect_jump) = (0u64, false);
        while let Some(remaining) = bytes.get(offset as usize..).filter(|remaining| !remaining.is_empty()) {
            let start = offset;
            if labels.data.contains(&start) {
                let next_block = block_starts.get(block_starts.partition_point(|&block| u64::from(block) <= start));
                let limit = next_block.map_or(bytes.len() as u64, |&block| block.into());
                let is_table = std::mem::take(&mut after_indirect_jump);
                offset = list_embedded_data(bytes, start..limit, is_table, &mut labels, &mut lines);
                if offset > start {
                    continue;
                }
            }
            let before_data =
                labels.data.range(start..).next().and_then(|&data| remaining.get(..(data - start) as usize));
            if let Some(padding) = before_data.filter(|bytes| bytes.iter().all(|&byte| byte == 0)) {
                offset += padding.len() as u64;
                lines.push((start, format!(".zero {}", padding.len())));
                continue;
            }
            let decoded = self.disassembler.disasm_count(remaining, start, 1);
            let Some(inst) = decoded.as_ref().ok().and_then(|insts| insts.first()) else {
                offset += 1;
                lines.push((start, format!(".byte {}", remaining[0])));
                continue;
            };
            offset += inst.len() as u64;
            let mnemonic = inst.mnemonic().unwrap_or_default();
            let operands = match relocations.next_if(|relocation| u64::from(relocation.offset) < offset) {
                Some(relocation) => self.format_relocated_operands(inst, relocation),
                None => self.format_labelled_operands(inst, &mut labels),
            };
            after_indirect_jump = matches!(mnemonic, "jmp" | "br") && !operands.starts_with(".L");
            lines.push((start, format!("{mnemonic} {operands}")));
        }
        for (offset, line) in lines {
            if labels.code.contains(&offset) || labels.data.contains(&offset) {
                *text += &format!("{}:\n", format_label(offset));
            }
            let comment = self.format_comment(definition, offset).unwrap_or_default();
            *text += &format!("\t{}{comment}\n", line.trim_end());
        }
    }

    fn format_comment(&self, definition: &Definition, offset: u64) -> Option<String> {
        let lines = &definition.function_info.as_ref()?.lines;
        let &LineEntry { source_info, .. } =
            lines[..lines.partition_point(|line| u64::from(line.code_offset) <= offset)].last()?;
        Some(match self.comment_style {
            CommentStyle::SpanStarts => format!("  // @{:04x}", source_info.span.start),
            CommentStyle::Lines => {
                let location = self.sources.locate(source_info.span)?;
                format!("  // {}:{}", location.file.escape_debug(), location.line)
            }
        })
    }

    /// Returns the operands of `inst`, with the symbol of `relocation` in place of the zero that the linker overwrites.
    fn format_relocated_operands(&self, inst: &Insn<'_>, relocation: &Relocation) -> String {
        let operands = inst.op_str().unwrap_or_default();
        let symbol = self.format_symbol(relocation, if self.target == Target::X86_64 { 4 } else { 0 });
        let replace_last_operand = |operand: String| {
            operands.rsplit_once(", ").map_or(operand.clone(), |(first, _)| format!("{first}, {operand}"))
        };
        let add_displacement = |modifier: &str| operands.replace(']', &format!(", {modifier}{symbol}]"));
        match relocation.kind {
            Reloc::X86PCRel4 => operands.replace(']', &format!(" + {symbol}]")),
            Reloc::X86GOTPCRel4 => operands.replace(']', &format!(" + {symbol}@GOTPCREL]")),
            Reloc::ElfX86_64TlsGd => operands.replace(']', &format!(" + {symbol}@TLSGD]")),
            Reloc::Aarch64AddAbsLo12Nc => replace_last_operand(format!(":lo12:{symbol}")),
            Reloc::Aarch64AdrGotPage21 => replace_last_operand(format!(":got:{symbol}")),
            Reloc::Aarch64Ld64GotLo12Nc => add_displacement(":got_lo12:"),
            Reloc::Aarch64TlsDescAdrPage21 => replace_last_operand(format!(":tlsdesc:{symbol}")),
            Reloc::Aarch64TlsDescLd64Lo12 => add_displacement(":tlsdesc_lo12:"),
            Reloc::Aarch64TlsDescAddLo12 => replace_last_operand(format!(":tlsdesc_lo12:{symbol}")),
            Reloc::Aarch64TlsDescCall => operands.to_owned(),
            _ => replace_last_operand(symbol),
        }
    }

    /// Returns the operands of `inst`, with a label in place of any code offset. The offset is added to `labels`.
    fn format_labelled_operands(&self, inst: &Insn<'_>, labels: &mut Labels) -> String {
        let (mnemonic, operands) = (inst.mnemonic().unwrap_or_default(), inst.op_str().unwrap_or_default());
        if let Some((before, remaining)) = operands.split_once("[rip + ")
            && let Some((distance, after)) = remaining.split_once(']')
            && let Some(distance) = parse_integer(distance)
        {
            let target = inst.address() + inst.len() as u64 + distance;
            labels.data.insert(target);
            return format!("{before}[rip + {}]{after}", format_label(target));
        }
        let label_set = match mnemonic {
            "adr" | "ldr" if !operands.contains('[') => &mut labels.data,
            "b" | "cbz" | "cbnz" | "tbz" | "tbnz" => &mut labels.code,
            _ if mnemonic.starts_with('j') || mnemonic.starts_with("b.") => &mut labels.code,
            _ => return operands.to_owned(),
        };
        let (before, last) = operands.split_at(operands.rfind(' ').map_or(0, |space| space + 1));
        let Some(target) = parse_integer(last.trim_start_matches('#')) else { return operands.to_owned() };
        label_set.insert(target);
        format!("{before}{}", format_label(target))
    }
}

fn parse_integer(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
}

/// Lists the jump table or constant at the start of `range`, and returns its end: the next label, or the end of
/// `range`. Padding or an island may follow a table before either; its first word is not an offset into `code`.
fn list_embedded_data(
    code: &[u8],
    range: Range<u64>,
    is_table: bool,
    labels: &mut Labels,
    lines: &mut Vec<(u64, String)>,
) -> u64 {
    let (start, mut offset) = (range.start, range.start);
    while let Some(&word) = code[offset as usize..range.end as usize].first_chunk() {
        let word = i32::from_le_bytes(word);
        if is_table {
            let target = start.wrapping_add_signed(word.into());
            if target >= code.len() as u64 || (start..offset + 4).contains(&target) {
                break;
            }
            labels.code.insert(target);
            lines.push((offset, format!(".long {} - {}", format_label(target), format_label(start))));
        } else {
            lines.push((offset, format!(".long {word:#x}")));
        }
        offset += 4;
        if labels.code.contains(&offset) || labels.data.contains(&offset) {
            break;
        }
    }
    offset
}

fn print_bytes(bytes: &[u8], text: &mut String) {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let _ = match bytes {
        [] => Ok(()),
        [string @ .., 0] if !string.is_empty() && string.iter().all(is_text) => {
            writeln!(text, "\t.asciz \"{}\"", string.escape_ascii())
        }
        _ => {
            let (words, remaining) = bytes.as_chunks();
            let words = words.iter().try_for_each(|&word| writeln!(text, "\t.quad {}", i64::from_le_bytes(word)));
            words.and_then(|()| remaining.iter().try_for_each(|byte| writeln!(text, "\t.byte {byte}")))
        }
    };
}
