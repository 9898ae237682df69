//! Adds class definitions and their members to the declarations, and completes the classes.

use std::borrow::Cow;

use cranelift_entity::EntityRef;
use pmir_ir::*;

use super::DeclarationCollector;
use crate::parse::error::ParseError;
use crate::parse::item::{ClassItem, Member};
use crate::parse::merge;
use crate::parse::name::{SourceName, make_member_key};
use crate::parse::scope::Entity;

impl<'s> DeclarationCollector<'s, '_> {
    pub(super) fn define_class(&mut self, item: &mut ClassItem<'s>) {
        let (id, key) = (item.id, self.scope.class_keys[item.id].clone());
        if item.is_invalid {
            self.scope.invalid_names.insert(key.clone());
            self.scope.has_invalid_class = true;
        }
        let class = &mut self.decls.classes[id];
        if item.kind == ClassKind::Incomplete {
            if class.kind == ClassKind::Incomplete && class.attributes == ClassAttributes::default() {
                class.attributes = item.attributes.clone();
            }
            return;
        }
        if class.kind != ClassKind::Incomplete {
            return self.merge_class_redefinition(item, key);
        }
        (class.kind, class.span, class.bases) = (item.kind, item.span, std::mem::take(&mut item.bases));
        class.attributes =
            ClassAttributes { symbol: item.attributes.symbol.or(class.attributes.symbol), ..item.attributes };
        let path = class.path.clone();
        // Each member stores its qualified name, so the memory use is the product of the name length and the member
        // count.
        let qualifier_bytes = self.member_qualifier_bytes + key.len() * item.members.len();
        if qualifier_bytes > limits::MEMBER_QUALIFIER_BYTES {
            let message = format!(
                "with this class, the qualified names of the module's members exceed {} MiB, which is the limit",
                limits::MEMBER_QUALIFIER_BYTES >> 20
            );
            let help = format!("each of its {} members repeats its name of {} bytes", item.members.len(), key.len());
            self.report_error(Diagnostic::error(item.span, message).help(help));
            self.scope.invalid_names.insert(key);
            self.scope.has_invalid_class = true;
            return;
        }
        self.member_qualifier_bytes = qualifier_bytes;
        for member in std::mem::take(&mut item.members) {
            let qualify_name = |name: &SourceName| {
                let mut path = path.clone();
                path.push(self.decls.names.intern(name.last_segment()));
                (ItemName::Cxx(path), Cow::Owned(make_member_key(&key, name.last_segment())))
            };
            match member {
                Member::Field(field) => {
                    let name = field.name.map(|name| make_member_key(&key, &self.decls[name]));
                    let field = self.decls.fields.push(field);
                    self.decls.classes[id].fields.push(field);
                    if let Some(name) = name {
                        self.add_entity(name.into(), Entity::Field(field));
                    }
                }
                Member::Static(member) => {
                    let (name, key) = qualify_name(&member.name);
                    let global = self.add_global(name, key, Some(id), member);
                    self.decls.classes[id].statics.push(global);
                }
                Member::Function(member) => {
                    let (name, key) = qualify_name(&member.name);
                    if member.is_invalid {
                        self.add_invalid_function(name, key, member);
                        continue;
                    }
                    let function = self.add_function(name, key, member);
                    self.decls.classes[id].functions.push(function);
                }
            }
        }
    }

    fn merge_class_redefinition(&mut self, item: &mut ClassItem<'s>, key: Cow<'s, str>) {
        if self.scope.invalid_names.contains(&key) {
            return;
        }
        let (name, first) = (self.decls.class_name(item.id), self.decls[item.id].span);
        let file = |span| self.sources.file(span).map(|file| file.start);
        let error = if file(first) == file(item.span) {
            Diagnostic::error(item.span, format!("class `{name}` is defined twice")).label(first, "first defined here")
        } else if let Some((first, redefinition)) = merge::find_class_difference(self.decls, item) {
            Diagnostic::error(redefinition, format!("class `{name}` is defined differently in two files"))
                .label(redefinition, "the first difference")
                .label(first, "the other definition")
                .help("its attributes, bases and members must be the same, in the same order")
        } else {
            let functions = item.members.drain(..).filter_map(|member| match member {
                Member::Function(function) => Some(function.definition),
                _ => None,
            });
            let functions = self.decls[item.id].functions.iter().zip(functions);
            return self.bodies.extend(functions.filter_map(|(&id, definition)| Some((id, definition?))));
        };
        self.report_error(error);
        self.scope.invalid_names.insert(key);
        self.scope.has_invalid_class = true;
    }

    pub(super) fn complete_classes(&mut self) {
        let declared_function_count = self.decls.functions.len();
        let errors = complete_classes(self.decls);
        self.scope.has_invalid_class |= !errors.is_empty();
        self.errors.extend(errors.into_iter().map(ParseError::from));
        // Variants are numerous and their names need backticks, so skip them unless the source contains a backtick.
        if !self.sources.files().iter().any(|file| file.text.contains('`')) {
            return;
        }
        self.scope.entities.reserve(self.decls.functions.len() - declared_function_count);
        for id in (declared_function_count..self.decls.functions.len()).map(FuncId::new) {
            if let FunctionKind::Variant { class, .. } = self.decls[id].kind {
                let key = make_member_key(&self.scope.class_keys[class], &self.decls[self.decls[id].name.last()]);
                self.add_entity(key.into(), Entity::Functions([id].into_iter().collect()));
            }
        }
    }
}
