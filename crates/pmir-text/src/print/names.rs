//! Generates unique value and label names that preserve the source names where possible.

use rustc_hash::FxHashMap;

/// A name that consists of a stem and an optional numeric suffix.
#[derive(Clone, Copy)]
pub(super) struct UniqueName<'a> {
    pub stem: &'a str,
    suffix: Option<(&'static str, u32)>,
}

impl UniqueName<'_> {
    pub fn write_to(self, out: &mut String) {
        out.push_str(self.stem);
        if let Some((separator, number)) = self.suffix {
            out.push_str(separator);
            super::write_display(out, number);
        }
    }
}

/// Generates the names in one namespace of a function: either values or labels.
pub(super) struct NameUniquer<'a> {
    /// Maps each source name to the number of names generated from it.
    source_names: FxHashMap<&'a str, u32>,
    /// The stem used for an entity without a source name.
    unnamed_prefix: &'static str,
    unnamed_count: u32,
    separator: &'static str,
    scratch: String,
}

impl<'a> NameUniquer<'a> {
    /// Creates a uniquer. `source_names` must contain every name that will be requested, so that no generated name
    /// collides with a later request.
    pub fn new(
        source_names: impl Iterator<Item = &'a str>,
        unnamed_prefix: &'static str,
        separator: &'static str,
    ) -> Self {
        let source_names = source_names.map(|name| (name, 0)).collect();
        Self { source_names, unnamed_prefix, unnamed_count: 0, separator, scratch: String::new() }
    }

    /// Returns a name, based on `source_name`, that has not been returned before.
    pub fn make_unique(&mut self, source_name: Option<&'a str>) -> UniqueName<'a> {
        loop {
            let count = match source_name {
                Some(name) => self.source_names.entry(name).or_default(),
                None => &mut self.unnamed_count,
            };
            let number = std::mem::replace(count, *count + 1);
            let name = match source_name {
                Some(stem) if number == 0 => return UniqueName { stem, suffix: None },
                Some(stem) => UniqueName { stem, suffix: Some((self.separator, number)) },
                None => UniqueName { stem: self.unnamed_prefix, suffix: Some(("", number)) },
            };
            self.scratch.clear();
            name.write_to(&mut self.scratch);
            if !self.source_names.contains_key(self.scratch.as_str()) {
                return name;
            }
        }
    }
}
