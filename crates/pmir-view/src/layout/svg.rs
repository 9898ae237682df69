//! Renders class reports as one SVG diagram. Each object is on the left, the tables that it points to are on its right,
//! and the other tables are below.

use std::fmt::Write;
use std::ops::Range;

use pmir_abi::Bits;
use pmir_ir::ClassId;
use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::table::{COLUMN_SEPARATOR, ClassReport, Row, RowStyle, Table};

// All lengths are in pixels.

/// A glyph of the 13-pixel monospace font is slightly narrower than this, and is stretched to fit.
const CHARACTER_WIDTH: usize = 8;
const ROW_HEIGHT: usize = 20;
const BASELINE: usize = 14;
const INSET: usize = 8;
const MARGIN: usize = 20;
const GUTTER: usize = 72;
/// A ruler shows one word, with a pixel for each bit.
const RULER_WIDTH: usize = 64;
/// The minimum width at which the tables below the object wrap.
const MIN_PAGE_WIDTH: usize = 900;

#[derive(Clone, Copy)]
struct RowColours {
    background: &'static str,
    ruler: &'static str,
}

#[derive(Clone, Copy)]
enum TextStyle {
    Regular,
    Bold,
    Faint,
}

impl TextStyle {
    fn as_css_class(self) -> &'static str {
        match self {
            Self::Regular => "plain",
            Self::Bold => "strong",
            Self::Faint => "faint",
        }
    }
}

/// The colours that are assigned cyclically to classes, in order of first appearance.
const CLASS_COLOURS: [RowColours; 8] = [
    RowColours { background: "#dbeafe", ruler: "#3b82f6" },
    RowColours { background: "#dcfce7", ruler: "#22a55a" },
    RowColours { background: "#fef3c7", ruler: "#d98a06" },
    RowColours { background: "#f3e8ff", ruler: "#a855f7" },
    RowColours { background: "#ffe4e6", ruler: "#f43f5e" },
    RowColours { background: "#ccfbf1", ruler: "#14a896" },
    RowColours { background: "#ffedd5", ruler: "#f97316" },
    RowColours { background: "#e0e7ff", ruler: "#6366f1" },
];
const PADDING_COLOURS: RowColours = RowColours { background: "#f3f4f6", ruler: "#c4c9d1" };

const PREAMBLE: &str = r##"<style>
text { font: 13px "DejaVu Sans Mono", Menlo, Consolas, monospace; fill: #111827; white-space: pre }
.strong { font-weight: bold }
.faint { fill: #5b6370 }
.frame { fill: none; stroke: #9ca3af }
.arrow { fill: none; stroke: #374151; stroke-width: 1.5; marker-end: url(#tip) }
</style>
<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z" fill="#374151"/></marker>
<rect width="100%" height="100%" fill="#fff"/>
"##;

pub(super) fn render_svg(reports: impl Iterator<Item = ClassReport>) -> String {
    let mut canvas = Canvas::default();
    for report in reports {
        canvas.draw_report(&report);
    }
    let (width, height) = (canvas.right + MARGIN, canvas.bottom + MARGIN);
    let size = format!(r#"width="{width}" height="{height}" viewBox="0 0 {width} {height}""#);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" xml:space=\"preserve\" {size}>\n{PREAMBLE}{}</svg>\n",
        canvas.output
    )
}

#[derive(Default)]
struct Canvas {
    output: String,
    right: usize,
    bottom: usize,
    colour_indices: FxHashMap<ClassId, usize>,
}

/// The bounding box of a rendered table.
#[derive(Clone, Copy)]
struct Frame {
    left: usize,
    right: usize,
    first_row_top: usize,
    bottom: usize,
}

impl Frame {
    /// Returns the vertical centre of row `row_index`, or of the headings if the table has no rows.
    fn get_row_centre(self, row_index: usize) -> usize {
        (self.first_row_top + row_index * ROW_HEIGHT).min(self.bottom - ROW_HEIGHT) + ROW_HEIGHT / 2
    }
}

fn get_ruler_width(table: &Table) -> usize {
    if table.rows.iter().any(|row| row.bits.is_some()) { RULER_WIDTH + INSET } else { 0 }
}

fn compute_table_width(table: &Table) -> usize {
    let character_count =
        table.compute_column_widths().iter().sum::<usize>() + (table.columns.len() - 1) * COLUMN_SEPARATOR.len();
    (get_ruler_width(table) + character_count * CHARACTER_WIDTH + 2 * INSET).max(table.title.width() * CHARACTER_WIDTH)
}

impl Canvas {
    fn draw_report(&mut self, report: &ClassReport) {
        self.draw_text(
            MARGIN,
            self.bottom + if self.bottom == 0 { MARGIN } else { 2 * MARGIN },
            TextStyle::Bold,
            &report.title,
        );
        for note in &report.notes {
            self.draw_text(MARGIN, self.bottom, TextStyle::Faint, note);
        }

        let (object, top) = (&report.tables[0], self.bottom + INSET);
        let last_pointee_index =
            object.rows.iter().filter_map(|row| row.pointee).map(|pointee| pointee.table_index).max().unwrap_or(0);
        let mut frames = vec![self.draw_table(object, MARGIN, top)];
        for table in &report.tables[1..=last_pointee_index] {
            let top = frames[1..].last().map_or(top, |above| above.bottom + MARGIN);
            frames.push(self.draw_table(table, frames[0].right + GUTTER, top));
        }
        for (row_index, row) in object.rows.iter().enumerate() {
            if let Some(pointee) = row.pointee {
                self.draw_arrow(frames[0], row_index, frames[pointee.table_index], pointee.row_index);
            }
        }

        let page_width = frames.iter().map(|frame| frame.right).fold(MIN_PAGE_WIDTH, usize::max);
        let (mut left, mut top) = (MARGIN, self.bottom + MARGIN);
        for table in &report.tables[last_pointee_index + 1..] {
            if left > MARGIN && left + compute_table_width(table) > page_width {
                (left, top) = (MARGIN, self.bottom + MARGIN);
            }
            left = self.draw_table(table, left, top).right + MARGIN;
        }
    }

    fn draw_arrow(&mut self, source: Frame, source_row_index: usize, target: Frame, target_row_index: usize) {
        let (x0, y0) = (source.right, source.get_row_centre(source_row_index));
        let (x1, y1) = (target.left, target.get_row_centre(target_row_index));
        let (first_control_x, second_control_x) = (x0 + GUTTER / 2, x0 + GUTTER / 3);
        // The curve ends in a horizontal segment, so that the arrowhead is horizontal.
        let curve_end_x = x1 - 12;
        let path = format!("M{x0} {y0}C{first_control_x} {y0} {second_control_x} {y1} {curve_end_x} {y1}H{x1}");
        _ = writeln!(self.output, r#"<path class="arrow" d="{path}"/>"#);
    }

    fn draw_table(&mut self, table: &Table, left: usize, top: usize) -> Frame {
        let (width, first_row_top) = (compute_table_width(table), top + 2 * ROW_HEIGHT);
        let frame =
            Frame { left, right: left + width, first_row_top, bottom: first_row_top + table.rows.len() * ROW_HEIGHT };
        let text_left = left + INSET + get_ruler_width(table);
        let mut lines = table.format_lines().into_iter();
        self.draw_text(left, top, TextStyle::Bold, &table.title);
        self.draw_text(text_left, top + ROW_HEIGHT, TextStyle::Faint, &lines.next().unwrap_or_default());
        for (index, (row, line)) in table.rows.iter().zip(lines).enumerate() {
            let top = first_row_top + index * ROW_HEIGHT;
            if let Some(colours) = self.assign_colours(row) {
                self.fill_rectangle(left..frame.right, top..top + ROW_HEIGHT - 1, colours.background);
                if let Some(bits) = &row.bits {
                    self.draw_ruler(left + INSET, top + 5, bits, colours.ruler);
                }
            }
            let style = match row.style {
                RowStyle::Heading(_) => TextStyle::Bold,
                RowStyle::Padding => TextStyle::Faint,
                RowStyle::Default | RowStyle::Member(_) => TextStyle::Regular,
            };
            self.draw_text(text_left, top, style, &line);
        }
        let (y, height) = (top + ROW_HEIGHT, frame.bottom - top - ROW_HEIGHT);
        _ = writeln!(self.output, r#"<rect class="frame" x="{left}" y="{y}" width="{width}" height="{height}"/>"#);
        self.right = self.right.max(frame.right);
        frame
    }

    fn assign_colours(&mut self, row: &Row) -> Option<RowColours> {
        let next_index = self.colour_indices.len();
        match row.style {
            RowStyle::Default => None,
            RowStyle::Padding => Some(PADDING_COLOURS),
            RowStyle::Member(class) | RowStyle::Heading(class) => {
                Some(CLASS_COLOURS[*self.colour_indices.entry(class).or_insert(next_index) % CLASS_COLOURS.len()])
            }
        }
    }

    /// Draws a one-word ruler, and highlights the part of `bits` that is in its first word.
    fn draw_ruler(&mut self, left: usize, top: usize, bits: &Range<Bits>, colour: &str) {
        let start = bits.start.0 % RULER_WIDTH as u64;
        let end = (start + bits.end.0 - bits.start.0).min(RULER_WIDTH as u64);
        self.fill_rectangle(left..left + RULER_WIDTH, top..top + 10, "#fff");
        self.fill_rectangle(left + start as usize..left + end as usize, top..top + 10, colour);
        let byte_grid = "v10h8v-10h-8m8 0".repeat(8);
        _ = writeln!(self.output, r#"<path class="frame" stroke-width=".5" d="M{left} {top}{byte_grid}"/>"#);
    }

    fn fill_rectangle(&mut self, x: Range<usize>, y: Range<usize>, colour: &str) {
        let (width, height) = (x.len(), y.len());
        _ = writeln!(
            self.output,
            r#"<rect x="{}" y="{}" width="{width}" height="{height}" fill="{colour}"/>"#,
            x.start, y.start
        );
    }

    fn draw_text(&mut self, left: usize, top: usize, style: TextStyle, text: &str) {
        let class = style.as_css_class();
        let (baseline, length) = (top + BASELINE, text.width() * CHARACTER_WIDTH);
        _ = write!(self.output, r#"<text class="{class}" x="{left}" y="{baseline}" textLength="{length}">"#);
        for character in text.chars() {
            match character {
                '<' => self.output.push_str("&lt;"),
                '>' => self.output.push_str("&gt;"),
                '&' => self.output.push_str("&amp;"),
                '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => self.output.push(char::REPLACEMENT_CHARACTER),
                _ => self.output.push(character),
            }
        }
        self.output.push_str("</text>\n");
        (self.right, self.bottom) = (self.right.max(left + length), self.bottom.max(top + ROW_HEIGHT));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_control_characters_are_escaped() {
        let mut canvas = Canvas::default();
        canvas.draw_text(0, 0, TextStyle::Regular, "<a&b>\x01");
        assert!(canvas.output.ends_with(">&lt;a&amp;b&gt;\u{fffd}</text>\n"), "{}", canvas.output);
    }
}
