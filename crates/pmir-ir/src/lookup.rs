//! Looks up declarations by their qualified names: `geo::Shape`, `` Box::`operator+` ``, `@main`.
//!
//! Each lookup is a linear search of the module, so a caller that needs many declarations should iterate instead.

use crate::*;

/// Splits a qualified name at each `::` that is outside backticks, and removes the backticks.
pub(crate) fn split_path(text: &str) -> impl Iterator<Item = &str> {
    let mut remaining = Some(text);
    std::iter::from_fn(move || {
        let text = remaining?;
        let quoted = text.strip_prefix('`').and_then(|inner| match inner.split_once("`::") {
            Some((name, after)) => Some((name, Some(after))),
            None => Some((inner.strip_suffix('`')?, None)),
        });
        let name;
        (name, remaining) =
            quoted.or_else(|| text.split_once("::").map(|(name, after)| (name, Some(after)))).unwrap_or((text, None));
        Some(name)
    })
}

impl Decls {
    fn find_path(&self, text: &str) -> Option<Path> {
        split_path(text).map(|name| self.names.find(name)).collect()
    }

    fn find_item_name(&self, text: &str) -> Option<ItemName> {
        match text.strip_prefix('@') {
            Some(symbol) => self.names.find(symbol).map(ItemName::Symbol),
            None => self.find_path(text).map(ItemName::Cxx),
        }
    }

    fn find_class_by_path(&self, path: &[Name]) -> Option<ClassId> {
        self.classes.keys().find(|&class| self[class].path[..] == *path)
    }

    /// Finds the class or union whose qualified name is `name`.
    pub fn find_class(&self, name: &str) -> Option<ClassId> {
        self.find_class_by_path(&self.find_path(name)?)
    }

    /// Finds the field `C::m`, where `C` must be the declaring class.
    pub fn find_field(&self, name: &str) -> Option<FieldId> {
        let path = self.find_path(name)?;
        let (&last, class) = path.split_last()?;
        self[self.find_class_by_path(class)?].fields.iter().copied().find(|&field| self[field].name == Some(last))
    }

    /// Finds every overload of the function or method `name`.
    pub fn find_functions(&self, name: &str) -> Vec<FuncId> {
        let name = self.find_item_name(name);
        self.functions.keys().filter(|&function| Some(&self[function].name) == name.as_ref()).collect()
    }

    /// Finds the global variable, constant or static data member `name`.
    pub fn find_global(&self, name: &str) -> Option<GlobalId> {
        let name = self.find_item_name(name)?;
        self.globals.keys().find(|&global| self[global].name == name)
    }
}
