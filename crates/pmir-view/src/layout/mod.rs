//! Renders the object layout, vtables and member pointers of classes for `pmir layout`.
//!
//! The text and SVG formats render a shared table model. The JSON format is built directly from the ABI tables, because
//! it has numeric values and symbol names rather than formatted cells.

mod default_constructor;
mod json;
mod members;
mod models;
mod object;
mod report;
mod svg;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod vtables;

use pmir_abi::{Abi, AbiTables, Target};
use pmir_ir::{ClassId, ClassKind, Decls, Diagnostic, FuncId, FunctionKind, Span, Variant};

/// The output format of a layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Plain-text tables for a terminal.
    #[default]
    Text,
    /// A single JSON object that contains all classes.
    Json,
    /// A single SVG diagram that contains all classes.
    Svg,
}

/// An object model. Generated code always uses [`Model::Itanium`]; the others exist for comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// An object contains one pointer for each member.
    Slots,
    /// An object contains two pointers, to a per-object data table and to a per-class function table.
    Tables,
    /// The layout of the Itanium C++ ABI.
    Itanium,
}

impl Model {
    /// All models, in the order of the columns of the cost table.
    pub const ALL: [Model; 3] = [Model::Slots, Model::Tables, Model::Itanium];

    /// The value of `--model` that selects this model.
    pub fn name(self) -> &'static str {
        match self {
            Model::Slots => "slots",
            Model::Tables => "tables",
            Model::Itanium => "itanium",
        }
    }
}

/// The options of `pmir layout`.
#[derive(Clone, Copy, Debug)]
pub struct RenderOptions {
    /// The target whose ABI determines the layout.
    pub target: Target,
    /// The output format.
    pub format: Format,
    /// The model to show with a cost comparison, or `None` to show only the Itanium layout.
    pub model: Option<Model>,
}

/// Looks up the complete classes in `names`, ignoring backticks. If `names` is empty, returns all complete classes in
/// declaration order.
pub fn select_classes(decls: &Decls, names: &[String]) -> Result<Vec<ClassId>, Vec<Diagnostic>> {
    let is_complete = |&class: &ClassId| decls[class].kind != ClassKind::Incomplete;
    if names.is_empty() {
        return Ok(decls.classes.keys().filter(is_complete).collect());
    }
    let candidates: Vec<_> =
        decls.classes.keys().map(|class| (decls.class_name(class).replace('`', ""), class)).collect();
    let find_class = |name: &String| match candidates.iter().find(|(candidate, _)| *candidate == name.replace('`', ""))
    {
        Some((_, class)) if is_complete(class) => Ok(*class),
        Some(&(_, class)) => {
            Err(Diagnostic::error(decls[class].span, format!("`{name}` is incomplete, so it has no layout")))
        }
        None => {
            let error = Diagnostic::error(Span::NONE, format!("there is no class `{name}`"));
            Err(match candidates.iter().find(|(candidate, _)| candidate.ends_with(&format!("::{name}"))) {
                Some((qualified_name, _)) => error.help(format!("a class is named in full: `{qualified_name}`")),
                None => error.suggest(name, candidates.iter().map(|(candidate, _)| candidate)),
            })
        }
    };
    names.iter().map(find_class).collect::<Result<_, _>>().map_err(|error| vec![error])
}

/// Renders the layouts of `classes`, which must be complete. `decls` must have been verified.
pub fn render_layouts(decls: &Decls, classes: &[ClassId], options: RenderOptions) -> Result<String, Vec<Diagnostic>> {
    let tables = Target::ALL.iter().map(|&target| AbiTables::new(decls, target)).collect::<Result<Vec<_>, _>>()?;
    let target_abis: Vec<Abi> = tables.iter().map(|tables| tables.view(decls)).collect();
    let abi = *target_abis.iter().find(|abi| abi.target == options.target).expect("every target has tables");
    abi.check_class_table_sizes(classes).map_err(|error| vec![error])?;
    let views = classes.iter().map(|&class| ClassView { abi, target_abis: &target_abis, class });
    let reports = views.clone().map(|view| report::build_report(view, options.model));
    Ok(match options.format {
        Format::Text => reports.map(|report| text::render_text(&report)).collect::<Vec<_>>().join("\n"),
        Format::Json => json::render_json(views, options),
        Format::Svg => svg::render_svg(reports),
    })
}

/// A class to render, with the ABI of the selected target.
#[derive(Clone, Copy)]
struct ClassView<'a> {
    abi: Abi<'a>,
    /// The ABI of every target, since member pointers are shown for all targets.
    target_abis: &'a [Abi<'a>],
    class: ClassId,
}

/// Returns the C++ class-key of `class`.
fn get_class_key(decls: &Decls, class: ClassId) -> &'static str {
    if decls[class].kind == ClassKind::Union { "union" } else { "class" }
}

/// Formats the name and signature of `function`, such as `C::m(i32) const` or `C::dtor() [deleting]`.
fn format_function_label(decls: &Decls, function: FuncId) -> String {
    if let FunctionKind::Variant { of: original, variant, .. } = decls[function].kind {
        let variant_name = if variant == Variant::Deleting { "deleting" } else { "complete" };
        return format!("{} [{variant_name}]", format_function_label(decls, original));
    }
    let mut label = decls.function_name(function);
    decls.write_signature(&mut label, decls.signature(function));
    label
}
