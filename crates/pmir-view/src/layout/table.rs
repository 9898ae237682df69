//! The table model that the text and SVG renderers share.

use std::ops::Range;

use pmir_abi::Bits;
use pmir_ir::ClassId;
use unicode_width::UnicodeWidthStr;

/// The text between two columns.
pub(super) const COLUMN_SEPARATOR: &str = "  ";

/// The layout of one class, formatted as tables.
pub(super) struct ClassReport {
    pub(super) title: String,
    pub(super) notes: Vec<String>,
    /// The first table is the object layout. The tables that its rows point to follow directly.
    pub(super) tables: Vec<Table>,
}

pub(super) struct Table {
    pub(super) title: String,
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub(super) struct Column {
    heading: &'static str,
    alignment: Alignment,
}

#[derive(Clone, Copy)]
enum Alignment {
    Left,
    Right,
}

impl Column {
    pub(super) const fn new_left(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Left }
    }

    pub(super) const fn new_right(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Right }
    }
}

pub(super) struct Row {
    /// The text for each column of the table.
    pub(super) cells: Vec<String>,
    pub(super) style: RowStyle,
    /// The bit range that the row occupies in the object, which the SVG renderer draws on a ruler.
    pub(super) bits: Option<Range<Bits>>,
    /// The row that this row points to, which the SVG renderer connects with an arrow.
    pub(super) pointee: Option<RowReference>,
}

impl Row {
    pub(super) fn new(style: RowStyle, cells: impl Into<Vec<String>>) -> Self {
        Self { cells: cells.into(), style, bits: None, pointee: None }
    }
}

/// Identifies a row within a [`ClassReport`].
#[derive(Clone, Copy)]
pub(super) struct RowReference {
    pub(super) table_index: usize,
    pub(super) row_index: usize,
}

/// Determines the colour and font of a row in SVG.
#[derive(Clone, Copy)]
pub(super) enum RowStyle {
    Default,
    /// A member or vtable entry, in the colour of its class.
    Member(ClassId),
    /// A base or address point, which introduces the rows of its class.
    Heading(ClassId),
    Padding,
}

impl Table {
    pub(super) fn new(title: impl Into<String>, columns: &[Column], rows: Vec<Row>) -> Self {
        Self { title: title.into(), columns: columns.into(), rows }
    }

    /// Returns the width of each column, in terminal cells.
    pub(super) fn compute_column_widths(&self) -> Vec<usize> {
        let mut widths: Vec<_> = self.columns.iter().map(|column| column.heading.width()).collect();
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = cell.width().max(*width);
            }
        }
        widths
    }

    /// Returns a line for the column headings and then a line for each row, with aligned columns.
    pub(super) fn format_lines(&self) -> Vec<String> {
        let widths = self.compute_column_widths();
        let headings: Vec<_> = self.columns.iter().map(|column| column.heading).collect();
        let mut lines = vec![self.format_line(&headings, &widths)];
        lines.extend(self.rows.iter().map(|row| self.format_line(&row.cells, &widths)));
        lines
    }

    fn format_line(&self, cells: &[impl AsRef<str>], widths: &[usize]) -> String {
        let mut line = String::new();
        for ((cell, width), column) in cells.iter().zip(widths).zip(&self.columns) {
            let cell = cell.as_ref();
            let padding = " ".repeat(width - cell.width());
            match column.alignment {
                Alignment::Left => line.extend([cell, &padding, COLUMN_SEPARATOR]),
                Alignment::Right => line.extend([&padding, cell, COLUMN_SEPARATOR]),
            }
        }
        line.trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_aligned_by_display_width() {
        let rows = [["名前名", "1"], ["a", "12345"]].map(|cells| Row::new(RowStyle::Default, cells.map(String::from)));
        let table = Table::new("", &[Column::new_left("name"), Column::new_right("size")], rows.into());
        assert_eq!(table.format_lines(), ["name     size", "名前名      1", "a       12345"]);
    }
}
