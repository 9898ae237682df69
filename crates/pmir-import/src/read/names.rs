//! The IR's names for C++'s scopes and types.

use pmir_ir::{Name, Path};

use super::Reader;
use crate::clang::{Cursor, Kind};
use crate::spell::is_hidden_namespace;

impl<'s> Reader<'_, 's> {
    pub(super) fn name(&self, text: &str) -> Name {
        self.model.decls.names.intern(&text.replace('`', "'"))
    }

    /// The path of `declaration`, if it is called `name`.
    pub(super) fn member_path(&mut self, declaration: Cursor<'s>, name: &str) -> Path {
        let mut path = self.scope_path(declaration);
        path.push(self.name(name));
        path
    }

    fn scope_path(&mut self, declaration: Cursor<'s>) -> Path {
        declaration.parent().map(|parent| self.path(parent)).unwrap_or_default()
    }

    /// The path of a namespace, class or enum. No two classes or enums share one.
    pub(super) fn path(&mut self, scope: Cursor<'s>) -> Path {
        if scope.kind() == Kind::TranslationUnit {
            return Path::new();
        }
        if let Some(path) = self.paths.get(&scope.id()) {
            return path.clone();
        }
        let mut path = self.scope_path(scope);
        match scope.kind() {
            Kind::Class | Kind::Union | Kind::Enum => {
                let is_unnamed = scope.is_unnamed();
                let stem = if is_unnamed { "unnamed #".to_owned() } else { self.type_name(scope) };
                path.push(self.name(&stem));
                let uses = self.path_uses.entry(path.clone()).or_default();
                *uses += 1;
                let name = match *uses {
                    number if is_unnamed => format!("unnamed #{number}"),
                    1 => stem,
                    number => format!("{stem} #{number}"),
                };
                path.pop();
                path.push(self.name(&name));
            }
            Kind::Namespace if is_hidden_namespace(scope) => {}
            Kind::LinkageSpecification => {}
            _ => path.push(self.name(&scope.name())),
        }
        self.paths.insert(scope.id(), path.clone());
        path
    }

    fn type_name(&self, declaration: Cursor<'s>) -> String {
        match self.standard_names.get(&declaration.id()) {
            Some(name) => (*name).to_owned(),
            None => self.readable(self.speller.own_name(declaration)),
        }
    }

    /// C++ text as a name: with `std::string` for `std::basic_string<char>`, and without file names.
    pub(super) fn readable(&self, mut text: String) -> String {
        if text.contains("std::basic_") {
            for (instance, name) in &self.abbreviations {
                if text.contains(instance) {
                    text = text.replace(instance, name);
                }
            }
        }
        // Clang calls an unnamed type `(lambda at file:1:2)`.
        while let Some(at) = text.find(" at ")
            && let Some(length) = text[at..].find(')')
        {
            text.replace_range(at..at + length, "");
        }
        text
    }
}
