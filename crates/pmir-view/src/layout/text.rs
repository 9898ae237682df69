//! Renders a class report as plain text.

use super::table::ClassReport;

pub(super) fn render_text(report: &ClassReport) -> String {
    let mut output = format!("{}\n", report.title);
    for note in &report.notes {
        output.extend(["  ", note, "\n"]);
    }
    for table in &report.tables {
        output.extend(["\n  ", &table.title, "\n"]);
        for line in table.format_lines() {
            output.extend(["    ", &line, "\n"]);
        }
    }
    output
}
