//! Collects the items of all files into the module's declarations, and merges redeclarations.
//!
//! Type names are declared first, so that the item headers can be parsed in parallel. Classes are then defined before
//! functions and globals, because a top-level definition may refer to a member. Constructor and destructor variants
//! come last, because class completion declares them.

mod class;

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use cranelift_entity::{EntityRef, SecondaryMap};
use pmir_ir::*;
use rayon::prelude::*;

use super::cursor::{Cursor, ParseResult};
use super::error::ParseError;
use super::item::{self, Definition, FunctionItem, GlobalItem, Item};
use super::merge;
use super::name::{SourceName, make_member_key};
use super::overload_index::OverloadIndex;
use super::preparse::{Keyword, PreparsedItem};
use super::scope::{Entity, Namespace, Scope, make_function_key};
use super::types::TypeScope;

/// The module's symbol table, and the definitions that remain to be parsed.
#[derive(Default)]
pub(super) struct Declarations<'s> {
    pub scope: Scope<'s>,
    pub bodies: Vec<(FuncId, Definition<'s>)>,
    pub initializers: Vec<(GlobalId, Definition<'s>)>,
    /// The bodies of functions with invalid signatures. They are parsed only for diagnostics, and no name resolves to
    /// them.
    pub invalid_function_bodies: Vec<(FuncId, Definition<'s>)>,
}

pub(super) struct DeclarationCollector<'s, 'a> {
    decls: &'a mut Decls,
    sources: &'s SourceMap,
    errors: &'a mut Vec<ParseError>,
    scope: Scope<'s>,
    bodies: Vec<(FuncId, Definition<'s>)>,
    initializers: Vec<(GlobalId, Definition<'s>)>,
    overload_index: OverloadIndex,
    /// The running total that [`limits::MEMBER_QUALIFIER_BYTES`] bounds.
    member_qualifier_bytes: usize,
    invalid_function_bodies: Vec<(FuncId, Definition<'s>)>,
}

impl<'s, 'a> DeclarationCollector<'s, 'a> {
    /// Adds the declarations of `preparsed_items` to `decls` and completes the classes. Each parallel task parses at
    /// least `min_task_len` items.
    pub fn collect_declarations(
        decls: &'a mut Decls,
        sources: &'s SourceMap,
        mut preparsed_items: Vec<PreparsedItem<'s>>,
        min_task_len: usize,
        errors: &'a mut Vec<ParseError>,
    ) -> Declarations<'s> {
        let mut collector = Self {
            decls,
            sources,
            errors,
            scope: Scope::default(),
            bodies: Vec::new(),
            initializers: Vec::new(),
            overload_index: OverloadIndex::default(),
            member_qualifier_bytes: 0,
            invalid_function_bodies: Vec::new(),
        };
        preparsed_items.retain(|preparsed| collector.declare_type_name(preparsed));
        let (names, type_scope) =
            (&collector.decls.names, TypeScope { types: &collector.decls.types, scope: &collector.scope });
        let mut items: Vec<_> = preparsed_items
            .par_iter()
            .with_min_len(min_task_len)
            .map(|preparsed| item::parse_top_level_item(preparsed, names, type_scope))
            .collect();
        let count_names = |(item, _): &(ParseResult<Item>, _)| {
            if let Ok(Item::Class(class)) = item { class.members.len() } else { 1 }
        };
        collector.scope.entities.reserve(items.iter().map(count_names).sum());

        // Define classes first, because a top-level definition may refer to a member.
        for (preparsed, (item, errors)) in preparsed_items.iter().zip(&mut items) {
            collector.errors.append(errors);
            match item {
                Ok(Item::Class(class)) => collector.define_class(class),
                Ok(_) => {}
                Err(_) => collector.mark_item_invalid(preparsed),
            }
        }
        let mut variants = Vec::new();
        for (item, _) in items {
            match item {
                Ok(Item::Function(function)) if is_variant(&function) => variants.push(function),
                Ok(Item::Function(function)) => collector.declare_function(function),
                Ok(Item::Global(global)) => collector.declare_global(global),
                Ok(Item::Class(_)) | Err(_) => {}
            }
        }
        collector.sort_globals();
        collector.complete_classes();
        for variant in variants {
            collector.declare_function(variant);
        }

        let decls = &*collector.decls;
        let allows_redefinition = |class: Option<ClassId>, linkage: Linkage| {
            linkage == Linkage::Inline || class.is_some_and(|class| decls[class].attributes.linkage == Linkage::Inline)
        };
        let function = |id: FuncId| {
            (decls.function_name(id), allows_redefinition(decls[id].class(), decls[id].attributes.linkage))
        };
        let global =
            |id: GlobalId| (decls.global_name(id), allows_redefinition(decls[id].class, decls[id].attributes.linkage));
        merge::deduplicate_definitions(&mut collector.bodies, function, collector.errors);
        merge::deduplicate_definitions(&mut collector.initializers, global, collector.errors);
        Declarations {
            scope: collector.scope,
            bodies: collector.bodies,
            initializers: collector.initializers,
            invalid_function_bodies: collector.invalid_function_bodies,
        }
    }

    fn report_error(&mut self, error: impl Into<ParseError>) {
        self.errors.push(error.into());
    }

    /// Reports that `name` conflicts with the declaration at `first`, as `reason` describes, and suppresses errors in
    /// its uses.
    fn report_conflict(&mut self, name: &SourceName<'s>, first: Span, reason: &str) {
        let error = Diagnostic::error(
            first.max(name.span),
            format!("`{}` is declared twice, {reason}", name.to_display_string()),
        );
        self.report_error(error.label(first.min(name.span), "first declared here"));
        self.scope.invalid_names.insert(name.key.clone());
    }

    /// Declares the class or enum name of `preparsed`, if it has one. Returns whether the item still needs to be
    /// parsed.
    fn declare_type_name(&mut self, preparsed: &PreparsedItem<'s>) -> bool {
        let name = &preparsed.name;
        let previous = match preparsed.keyword {
            Some(Keyword::Class | Keyword::Union | Keyword::Enum) => self.scope.types.get(&name.key).copied(),
            Some(_) => return true,
            None => {
                self.scope.invalid_names.insert(name.key.clone());
                return false;
            }
        };
        if let Some(error) = super::types::diagnose_reserved_name(preparsed.file, name) {
            self.report_error(error);
            return false;
        }
        let is_enum = preparsed.keyword == Some(Keyword::Enum);
        match previous.map(|ty| self.decls[ty].clone()) {
            Some(TypeKind::Class(class)) if is_enum => {
                self.report_conflict(name, self.decls[class].span, "as a class and as an enum")
            }
            Some(TypeKind::Enum(id, _)) if !is_enum => {
                self.report_conflict(name, self.decls[id].span, "as an enum and as a class")
            }
            Some(TypeKind::Enum(id, _)) => self.declare_enum(preparsed, Some(id)),
            Some(_) => return true,
            None if is_enum => self.declare_enum(preparsed, None),
            None => {
                let class = self.decls.add_class(name.to_path(&self.decls.names), name.span);
                self.scope.types.insert(name.key.clone(), self.decls[class].ty);
                self.scope.class_keys[class] = name.key.clone();
                return true;
            }
        }
        false
    }

    fn declare_enum(&mut self, preparsed: &PreparsedItem<'s>, previous: Option<EnumId>) {
        let mut cursor = Cursor::new(preparsed.file, preparsed.span);
        let parsed = item::parse_enum(&mut cursor, preparsed, &self.decls.names);
        self.errors.append(&mut cursor.errors);
        match (parsed, previous.map(|id| &self.decls[id])) {
            (Err(_), _) => _ = self.scope.invalid_names.insert(preparsed.name.key.clone()),
            (Ok(new), Some(old)) if (new.underlying, new.symbol) == (old.underlying, old.symbol) => {}
            (Ok(_), Some(old)) => {
                self.report_conflict(&preparsed.name, old.span, "with different underlying types or symbols")
            }
            (Ok(new), None) => {
                let kind = TypeKind::Enum(self.decls.enums.next_key(), new.underlying);
                self.decls.enums.push(new);
                self.scope.types.insert(preparsed.name.key.clone(), self.decls.types.intern(kind));
            }
        }
    }

    fn mark_item_invalid(&mut self, preparsed: &PreparsedItem<'s>) {
        if matches!(preparsed.keyword, Some(Keyword::Ctor | Keyword::Dtor)) {
            return;
        }
        self.scope.invalid_names.insert(preparsed.name.key.clone());
        if let Some(class) = self.scope.find_class(&preparsed.name.key, &self.decls.types) {
            self.scope.has_invalid_class = true;
            if self.decls[class].kind == ClassKind::Incomplete {
                self.decls.classes[class].kind = ClassKind::Class;
            }
        }
    }

    /// Binds `key` to `entity`, or extends its overload set. [`complete_classes`] reports conflicting member names.
    fn add_entity(&mut self, key: Cow<'s, str>, entity: Entity) {
        match self.scope.entities.entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(entity),
            Entry::Occupied(mut entry) => match (entry.get_mut(), entity) {
                (Entity::Functions(overloads), Entity::Functions(added)) => {
                    self.overload_index.add_overload(self.decls, overloads, added[0]);
                    overloads.push(added[0]);
                }
                _ => _ = self.scope.invalid_names.insert(entry.key().clone()),
            },
        }
    }

    fn add_global(
        &mut self,
        name: ItemName,
        key: Cow<'s, str>,
        class: Option<ClassId>,
        item: GlobalItem<'s>,
    ) -> GlobalId {
        let GlobalItem { ty, constness, attributes, definition, .. } = item;
        let id = self.decls.globals.push(Global { name, class, ty, constness, attributes, span: item.name.span });
        self.initializers.extend(definition.map(|definition| (id, definition)));
        self.add_entity(key, Entity::Global(id));
        id
    }

    fn add_function(&mut self, name: ItemName, key: Cow<'s, str>, item: FunctionItem<'s>) -> FuncId {
        let key = make_function_key(key, item.kind);
        let function = Function::new(name, item.kind, item.ty, item.name.span);
        let id =
            self.decls.functions.push(Function { dispatch: item.dispatch, attributes: item.attributes, ..function });
        self.bodies.extend(item.definition.map(|definition| (id, definition)));
        self.add_entity(key, Entity::Functions([id].into_iter().collect()));
        id
    }

    fn add_invalid_function(&mut self, name: ItemName, key: Cow<'s, str>, item: FunctionItem<'s>) {
        self.scope.invalid_names.insert(key);
        if let Some(definition) = item.definition {
            let id = self.decls.functions.push(Function::new(name, item.kind, item.ty, item.name.span));
            self.invalid_function_bodies.push((id, definition));
        }
    }

    /// Returns whether `name` may be a member of a class whose declaration was rejected entirely.
    fn is_in_invalid_class(&self, name: &SourceName) -> bool {
        !self.scope.invalid_names.is_empty()
            && name
                .parent_key()
                .is_some_and(|parent| self.scope.is_invalid(parent) && !self.scope.types.contains_key(parent))
    }

    fn get_entity_span(&self, entity: &Entity) -> Span {
        match *entity {
            Entity::Functions(ref overloads) => self.decls[overloads[0]].span,
            Entity::Global(global) => self.decls[global].span,
            Entity::Field(field) => self.decls[field].span,
        }
    }

    fn report_undeclared_member(&mut self, name: &SourceName<'s>, class: ClassId, description: &str) {
        if !self.scope.is_invalid(&name.key) {
            let error =
                Diagnostic::error(name.span, format!("`{}` declares no {description}", self.decls.class_name(class)));
            let error = error.label(self.decls[class].span, "a member is declared inside its class first");
            self.report_error(match name.last_segment() {
                word @ ("ctor" | "dtor") => error.help(format!("add its `{word}` there, without a body")).into(),
                _ => ParseError::from_unknown_name(error, Namespace::Entities, &name.key),
            });
            self.scope.invalid_names.insert(name.key.clone());
        }
    }

    fn declare_function(&mut self, mut item: FunctionItem<'s>) {
        let structor = match item.kind {
            FunctionKind::Ctor(_) => Some(("ctor", "constructor")),
            FunctionKind::Dtor(_) => Some(("dtor", "destructor")),
            _ => None,
        };
        if let Some((word, _)) = structor {
            item.name.key = make_member_key(&item.name.key, word).into();
        }
        let name = &item.name;
        if self.is_in_invalid_class(name) {
            return;
        }
        if item.is_invalid {
            return self.add_invalid_function(name.to_item_name(&self.decls.names), name.key.clone(), item);
        }
        let overloads = match self.scope.entities.get(&*make_function_key(Cow::Borrowed(&name.key), item.kind)) {
            Some(Entity::Functions(overloads)) => &overloads[..],
            Some(other) => {
                return self.report_conflict(name, self.get_entity_span(other), "as a variable and as a function");
            }
            None => &[],
        };
        let decls = &*self.decls;
        let previous_declaration = match name.symbol() {
            Some(_) => overloads.first().copied(),
            None => self.overload_index.find_redeclared(decls, overloads, item.ty),
        };
        let Some(id) = previous_declaration else {
            let (FunctionKind::Method(class) | FunctionKind::Ctor(class) | FunctionKind::Dtor(class)) = item.kind
            else {
                self.add_function(name.to_item_name(&decls.names), name.key.clone(), item);
                return;
            };
            let description = structor
                .map_or_else(|| format!("function `{}`", name.last_segment()), |(_, description)| description.into());
            if overloads.is_empty() || self.scope.is_invalid(&name.key) {
                return self.report_undeclared_member(name, class, &description);
            }
            let message = format!(
                "`{}` declares no {description} of type `{}`",
                decls.class_name(class),
                decls.type_name(item.ty)
            );
            let label = |error: Diagnostic, &id: &FuncId| {
                error.label(decls[id].span, format!("this one is `{}`", decls.type_name(decls[id].ty)))
            };
            return self.report_error(overloads.iter().take(4).fold(Diagnostic::error(name.span, message), label));
        };
        let first = decls[id].span;
        if decls[id].ty != item.ty && !(name.symbol().is_some() && decls.types.are_compatible(decls[id].ty, item.ty)) {
            return self.report_conflict(
                name,
                first,
                &self.format_type_conflict(first, decls[id].ty, name.span, item.ty),
            );
        }
        if let Err(description) = merge::merge_function_attributes(&mut self.decls.functions[id], &item.attributes) {
            return self.report_conflict(name, first, &format!("with a different {description}"));
        }
        if let Some(definition) = item.definition {
            self.decls.functions[id].ty = item.ty;
            self.bodies.push((id, definition));
        }
    }

    fn format_type_conflict(&self, a: Span, a_type: Type, b: Span, b_type: Type) -> String {
        let (first, second) = if a < b { (a_type, b_type) } else { (b_type, a_type) };
        format!("as `{}` and as `{}`", self.decls.type_name(first), self.decls.type_name(second))
    }

    fn declare_global(&mut self, item: GlobalItem<'s>) {
        let name = &item.name;
        let id = match self.scope.entities.get(&name.key) {
            Some(&Entity::Global(id)) => id,
            Some(&Entity::Field(field)) => {
                let error =
                    Diagnostic::error(name.span, format!("`{}` is not a static member", name.to_display_string()));
                return self.report_error(error.label(self.decls[field].span, "write `static` before this"));
            }
            Some(other) => {
                return self.report_conflict(name, self.get_entity_span(other), "as a function and as a variable");
            }
            None => {
                return match name.parent_key().and_then(|parent| self.scope.find_class(parent, &self.decls.types)) {
                    Some(class) => {
                        self.report_undeclared_member(name, class, &format!("static member `{}`", name.last_segment()))
                    }
                    None => _ = self.add_global(name.to_item_name(&self.decls.names), name.key.clone(), None, item),
                };
            }
        };
        let (first, ty) = (self.decls[id].span, self.decls[id].ty);
        if ty != item.ty && !(name.symbol().is_some() && self.decls.types.are_compatible(ty, item.ty)) {
            return self.report_conflict(name, first, &self.format_type_conflict(first, ty, name.span, item.ty));
        }
        let global = &mut self.decls.globals[id];
        // An in-class `static` declaration may omit `constant`, so the definition determines constness.
        if global.class.is_some() && global.constness == Constness::Mutable {
            global.constness = item.constness;
        }
        if global.constness != item.constness {
            return self.report_conflict(name, first, "as a `global` and as a `constant`");
        }
        match merge::merge_global_attributes(&mut global.attributes, &item.attributes) {
            Ok(()) => self.initializers.extend(item.definition.map(|definition| (id, definition))),
            Err(description) => self.report_conflict(name, first, &format!("with a different {description}")),
        }
    }

    /// Renumbers the globals in definition order, which is also their initialisation order.
    fn sort_globals(&mut self) {
        let mut definition_order: Vec<_> = self.decls.globals.iter().map(|(id, global)| (global.span, id)).collect();
        for (id, definition) in self.initializers.iter().rev() {
            definition_order[id.index()].0 = definition.name;
        }
        if definition_order.is_sorted() {
            return;
        }
        definition_order.sort_unstable();
        let (mut globals, mut new_ids) = (pmir_ir::ItemTable::default(), SecondaryMap::with_default(GlobalId::new(0)));
        for (_, old) in definition_order {
            new_ids[old] = globals.push(self.decls[old].clone());
        }
        self.decls.globals = globals;
        for entity in self.scope.entities.values_mut() {
            if let Entity::Global(id) = entity {
                *id = new_ids[*id];
            }
        }
        for id in self.decls.classes.values_mut().flat_map(|class| &mut class.statics) {
            *id = new_ids[*id];
        }
        for (id, _) in &mut self.initializers {
            *id = new_ids[*id];
        }
    }
}

/// Returns whether `function` is a constructor or destructor variant, such as `` C::`ctor.base` ``. Class completion
/// declares those.
fn is_variant(function: &FunctionItem) -> bool {
    matches!(function.kind, FunctionKind::Method(_))
        && matches!(function.name.last_segment().get(..5), Some("ctor." | "dtor."))
}
