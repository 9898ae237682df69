//! The pass viewer: an HTML page that shows each function after each pass, side by side.

use std::collections::BTreeMap;

use pmir_ir::{FuncId, Module, Span};
use pmir_text::Printer;
use serde_json::{Map, Value as Json, json};
use similar::{Algorithm, DiffOp};

/// The text of a function after one or more consecutive stages. The page shows it as a column.
struct Snapshot {
    /// The stage that produced this text, followed by the stages that left it unchanged.
    stages: Vec<String>,
    text: String,
    form: Form,
    /// Maps the name of each value to its source offset, which identifies the value across snapshots.
    origins: Map<String, Json>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Pmir,
    /// Cranelift IR or assembly.
    Lowered,
}

struct FunctionHistory {
    name: String,
    snapshots: Vec<Snapshot>,
}

/// Records the text of a module's functions after each compilation stage.
#[derive(Default)]
pub struct PassLog {
    name_filters: Vec<String>,
    functions: BTreeMap<FuncId, FunctionHistory>,
}

impl PassLog {
    /// Creates a log for the functions whose names contain one of `name_filters`, or for all functions if it is empty.
    pub fn new(name_filters: Vec<String>) -> Self {
        Self { name_filters, functions: BTreeMap::new() }
    }

    /// The functions that have been recorded.
    pub fn functions(&self) -> Vec<FuncId> {
        self.functions.keys().copied().collect()
    }

    /// Records the functions of `module` after `stage` has run.
    pub fn record_module(&mut self, stage: &str, module: &Module) {
        self.record_functions(stage, module, &Printer::new(module), module.decls.functions.keys());
    }

    /// Records only `functions` after `stage` has run. `printer` must be a printer for `module`.
    pub fn record_functions(
        &mut self,
        stage: &str,
        module: &Module,
        printer: &Printer,
        functions: impl Iterator<Item = FuncId>,
    ) {
        for function in functions {
            let Some(body) = module.body(function) else {
                self.add_snapshot(function, stage, "// no body any more".into(), Form::Pmir, Map::new());
                continue;
            };
            let name = module.decls.function_name(function);
            if !self.name_filters.is_empty() && !self.name_filters.iter().any(|filter| name.contains(filter)) {
                continue;
            }
            self.functions.entry(function).or_insert(FunctionHistory { name, snapshots: Vec::new() });
            let (text, value_names) = printer.print_function_with_names(function);
            let mut origins = Map::new();
            for (value_name, value) in value_names {
                let span = if body[value].span == Span::NONE { body.names[value] } else { body[value].span };
                if span != Span::NONE {
                    origins.insert(format!("%{value_name}"), span.start.into());
                }
            }
            self.add_snapshot(function, stage, text, Form::Pmir, origins);
        }
    }

    /// Records Cranelift IR or assembly for `function`. A line of `text` may contain its source offset as `@HEX`.
    pub fn record_lowered(&mut self, stage: &str, function: FuncId, text: String) {
        if !text.is_empty() {
            self.add_snapshot(function, stage, text, Form::Lowered, Map::new());
        }
    }

    fn add_snapshot(&mut self, function: FuncId, stage: &str, text: String, form: Form, origins: Map<String, Json>) {
        let Some(history) = self.functions.get_mut(&function) else { return };
        match history.snapshots.last_mut() {
            Some(last) if last.text == text => last.stages.push(stage.into()),
            _ => history.snapshots.push(Snapshot { stages: vec![stage.into()], text, form, origins }),
        }
    }

    /// Renders the self-contained page. User text is embedded only in JSON strings, and displayed as DOM text nodes.
    pub fn render_html(&self) -> String {
        let functions: Json = self.functions.values().map(serialize_history).collect();
        let data = functions.to_string().replace('<', r"\u003c");
        let (style, script) = (include_str!("page.css"), include_str!("page.js"));
        format!(include_str!("page.html"), style = style, data = data, script = script)
    }
}

/// Removes the numbers of unnamed values and blocks from `line`. Deleting one renumbers all later ones, which would
/// otherwise appear as changes.
fn strip_numbering(line: &str) -> String {
    let mut stripped = String::new();
    for character in line.chars() {
        let is_after_prefix = stripped.ends_with('%') || stripped.ends_with(" b") || stripped == "b";
        if !(is_after_prefix && character.is_ascii_digit()) {
            stripped.push(character);
        }
    }
    stripped
}

/// The changed lines of one snapshot, as 0-based indices.
#[derive(Clone, Default)]
struct LineChanges {
    /// The lines that the snapshot's stage added.
    added: Vec<usize>,
    /// The lines that the next snapshot's stage removes.
    removed: Vec<usize>,
}

/// Compares consecutive snapshots. A lowered snapshot is not compared with its predecessor, since every line differs.
fn compute_line_changes(snapshots: &[Snapshot]) -> Vec<LineChanges> {
    let mut changes = vec![LineChanges::default(); snapshots.len()];
    for (index, [old, new]) in snapshots.array_windows().enumerate() {
        if new.form == Form::Lowered {
            continue;
        }
        let old_lines: Vec<_> = old.text.lines().map(strip_numbering).collect();
        let new_lines: Vec<_> = new.text.lines().map(strip_numbering).collect();
        for edit in similar::capture_diff_slices(Algorithm::Patience, &old_lines, &new_lines) {
            if !matches!(edit, DiffOp::Equal { .. }) {
                changes[index].removed.extend(edit.old_range());
                changes[index + 1].added.extend(edit.new_range());
            }
        }
    }
    changes
}

/// Converts `history` to the `FunctionHistory` type of `page.js`.
fn serialize_history(history: &FunctionHistory) -> Json {
    let mut columns = Vec::new();
    for (snapshot, changes) in history.snapshots.iter().zip(compute_line_changes(&history.snapshots)) {
        columns.push(json!({
            "stages": snapshot.stages,
            "text": snapshot.text,
            "ir": snapshot.form == Form::Pmir,
            "origins": snapshot.origins,
            "added": changes.added,
            "removed": changes.removed,
        }));
    }
    json!({ "name": history.name, "columns": columns })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renumbering_and_lowering_are_not_reported_as_changes() {
        let snapshots = [
            ("%1 = neg %x\n%2 = add %x, 1\njump b2", Form::Pmir),
            ("%1 = add %x, 1\njump b1\nreturn", Form::Pmir),
            ("ret", Form::Lowered),
        ]
        .map(|(text, form)| Snapshot { stages: Vec::new(), text: text.into(), form, origins: Map::new() });
        let changes: Vec<_> =
            compute_line_changes(&snapshots).into_iter().map(|changes| (changes.added, changes.removed)).collect();
        assert_eq!(changes, [(vec![], vec![0]), (vec![2], vec![]), (vec![], vec![])]);
    }
}
