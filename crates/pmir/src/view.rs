//! Class layouts as text, JSON or SVG, as `pmir layout` prints them.

use pmir_view::layout;
pub use pmir_view::layout::{Format, Model};

use crate::error::WithSources;
use crate::{Module, Result, Target};

impl Module {
    /// Renders the layouts, vtables and VTTs of the classes `class_names`, or of all classes if that is empty.
    /// With a `model`, it shows that object model and compares the costs of all three.
    pub fn render_layouts(
        &self,
        class_names: &[String],
        target: Target,
        format: Format,
        model: Option<Model>,
    ) -> Result<String> {
        let classes = layout::select_classes(self.decls(), class_names).with_sources(&self.ir)?;
        layout::render_layouts(self.decls(), &classes, layout::RenderOptions { target, format, model })
            .with_sources(&self.ir)
    }
}
