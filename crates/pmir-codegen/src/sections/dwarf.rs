//! Builds the DWARF sections: one compilation unit, with a subprogram and a line sequence for each function.

use gimli::write::{AttributeValue, DwarfUnit, FileId, LineProgram, LineString, Range, RangeList, Sections, Writer};
use gimli::{Encoding, Format, LineEncoding, SectionId, constants::*};
use pmir_abi::Symbol;
use pmir_ir::{Decls, ItemName, Linkage, Location, SourceInfo, Span};
use rustc_hash::FxHashMap;

use super::{Section, to_item_address};
use crate::machine::{Definition, FunctionInfo, LineEntry, Program};
use crate::symbols::{CodegenUnit, SymbolKey};

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };

/// Returns the debug sections of `program` that are not empty.
pub fn build_debug_sections(unit: &CodegenUnit<'_>, program: &Program<'_>) -> Vec<(SectionId, Section)> {
    let decls = &unit.module.decls;
    let main_file = decls.sources.files().first().map_or("", |file| &file.name);
    let mut dwarf = DwarfUnit::new(ENCODING);
    // File names stay as they were given, so that the object does not depend on the directory.
    let (directory, file) = (LineString::String(to_dwarf_string(".")), LineString::String(to_dwarf_string(main_file)));
    let lines = LineProgram::new(ENCODING, LineEncoding::default(), directory, None, file, None);
    let mut lines = LineTableBuilder { decls, program: lines, files: FxHashMap::default() };
    let root = dwarf.unit.root();
    let mut ranges = Vec::new();
    for (index, item, info) in program.functions() {
        let SymbolKey::Abi(Symbol::Function(function)) = item.entry.key else { continue };
        let length = item.definition.as_ref().map_or(0, Definition::size);
        ranges.push(Range::StartLength { begin: to_item_address(index), length });
        let id = dwarf.unit.add(root, DW_TAG_subprogram);
        let entry = dwarf.unit.get_mut(id);
        let symbol = AttributeValue::String(to_dwarf_string(item.entry.name.as_deref().unwrap_or_default()));
        if let ItemName::Cxx(_) = decls[function].name {
            entry.set(DW_AT_name, AttributeValue::String(to_dwarf_string(&decls.function_name(function))));
            entry.set(DW_AT_linkage_name, symbol);
        } else {
            entry.set(DW_AT_name, symbol);
        }
        entry.set(DW_AT_external, AttributeValue::Flag(item.entry.linkage != Some(Linkage::Internal)));
        entry.set(DW_AT_low_pc, AttributeValue::Address(to_item_address(index)));
        entry.set(DW_AT_high_pc, AttributeValue::Udata(length));
        let span = unit.module.body(function).map_or(item.entry.span, |body| body.span);
        if let Some(start) = lines.add_function(index, length, span, info) {
            entry.set(DW_AT_decl_file, AttributeValue::FileIndex(Some(lines.intern_file(start.file))));
            entry.set(DW_AT_decl_line, AttributeValue::Udata(start.line.into()));
        }
    }
    if ranges.is_empty() {
        return Vec::new();
    }
    dwarf.unit.line_program = lines.program;
    let ranges = dwarf.unit.ranges.add(RangeList(ranges));
    let entry = dwarf.unit.get_mut(root);
    entry.set(DW_AT_producer, AttributeValue::String(to_dwarf_string("pmir")));
    entry.set(DW_AT_language, AttributeValue::Language(DW_LANG_C_plus_plus));
    entry.set(DW_AT_name, AttributeValue::String(to_dwarf_string(main_file)));
    entry.set(DW_AT_comp_dir, AttributeValue::String(to_dwarf_string(".")));
    entry.set(DW_AT_low_pc, AttributeValue::Address(gimli::write::Address::Constant(0)));
    entry.set(DW_AT_ranges, AttributeValue::RangeListRef(ranges));

    let mut sections = Sections::new(Section::default());
    dwarf.write(&mut sections).expect("the unit is well formed");
    let mut written = Vec::new();
    let Ok(()) = sections.for_each_mut(|id, section| {
        if section.len() > 0 {
            written.push((id, std::mem::take(section)));
        }
        Ok::<(), std::convert::Infallible>(())
    });
    written
}

/// Converts `name` to a DWARF string, which may be neither empty nor contain a zero byte.
fn to_dwarf_string(name: &str) -> Vec<u8> {
    if name.is_empty() { "<unnamed>".into() } else { name.replace('\0', "?").into() }
}

struct LineTableBuilder<'a> {
    decls: &'a Decls,
    program: LineProgram,
    files: FxHashMap<&'a str, FileId>,
}

impl<'a> LineTableBuilder<'a> {
    fn intern_file(&mut self, name: &'a str) -> FileId {
        let directory = self.program.default_directory();
        *self
            .files
            .entry(name)
            .or_insert_with(|| self.program.add_file(LineString::String(to_dwarf_string(name)), directory, None))
    }

    fn locate_in_front_end(&self, source_info: SourceInfo) -> Option<Location<'a>> {
        let position = self.decls.debug_locations.position(source_info.debug_location)?;
        Some(Location { file: &self.decls[position.file], line: position.line, column: position.column })
    }

    fn locate_in_pmir(&self, source_info: SourceInfo) -> Option<Location<'a>> {
        self.decls.sources.locate(source_info.span)
    }

    /// Adds the rows of the function at `item_index`, and returns the location of the first. If a front end has
    /// attached any debug location, an instruction without one continues the previous row, so that stepping stays in
    /// the front end's source.
    fn add_function(
        &mut self,
        item_index: usize,
        length: u64,
        span: Span,
        info: &FunctionInfo,
    ) -> Option<Location<'a>> {
        let first_attached = info.lines.iter().find_map(|line| self.locate_in_front_end(line.source_info));
        let locate = if first_attached.is_some() { Self::locate_in_front_end } else { Self::locate_in_pmir };
        let first_location = first_attached.or_else(|| self.locate_in_pmir(span.into()))?;
        self.program.begin_sequence(Some(to_item_address(item_index)));
        self.add_row(0, first_location, false);
        let mut previous = None;
        for &LineEntry { code_offset: offset, source_info } in &info.lines {
            let Some(location) = locate(self, source_info) else { continue };
            if previous != Some((location.file, location.line)) {
                self.add_row(offset, location, previous.is_none());
                previous = Some((location.file, location.line));
            }
        }
        self.program.end_sequence(length);
        Some(first_location)
    }

    fn add_row(&mut self, offset: u32, location: Location<'a>, prologue_end: bool) {
        let file = self.intern_file(location.file);
        let row = self.program.row();
        (row.address_offset, row.file, row.prologue_end) = (offset.into(), file, prologue_end);
        (row.line, row.column) = (location.line.into(), location.column.into());
        self.program.generate_row();
    }
}
