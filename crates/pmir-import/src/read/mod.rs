//! From Clang's syntax tree to the [`Model`].

mod allocation;
mod functions;
mod names;
mod records;
mod structors;
mod types;
mod variables;

use pmir_ir::{Path, Type};
use rustc_hash::FxHashMap;

use crate::Omission;
use crate::clang::{Cursor, File, Kind, NodeId, Shape};
use crate::discover::{Discovery, Entity, Need, is_reserved};
use crate::model::Model;
use crate::spell::Speller;

const RESERVED: &str = "a detail of the standard library";

/// The state of reading one syntax tree.
struct Reader<'d, 's> {
    discovery: &'d Discovery<'s>,
    speller: &'d Speller,
    model: Model,
    entities: FxHashMap<NodeId, &'d Entity<'s>>,
    /// The path of each namespace, class and enum, by declaration.
    paths: FxHashMap<NodeId, Path>,
    /// How many classes and enums have wanted each path.
    path_uses: FxHashMap<Path, u32>,
    /// `std::string` and its like, by instance; and the same as pairs of C++ text, the instance first.
    standard_names: FxHashMap<NodeId, &'d str>,
    abbreviations: Vec<(String, String)>,
    converted: FxHashMap<NodeId, Result<types::Converted, String>>,
    /// The incomplete classes that stand for what the IR cannot express, by C++ spelling.
    stand_ins: FxHashMap<String, Type>,
    parts: FxHashMap<NodeId, structors::Parts>,
    fingerprints: FxHashMap<File<'s>, u64>,
}

/// Reads everything that `discovery` found.
pub fn read(discovery: &Discovery) -> Model {
    let standard = &discovery.scan.standard_names;
    let (model, paths, path_uses, converted, stand_ins, parts, fingerprints) = Default::default();
    let mut reader = Reader {
        discovery,
        speller: &discovery.scan.speller,
        model,
        entities: discovery.entities.iter().map(|entity| (entity.ty.id(), entity)).collect(),
        paths,
        path_uses,
        standard_names: standard.iter().rev().map(|(name, instance)| (instance.id(), name.as_str())).collect(),
        abbreviations: standard.iter().map(|(name, it)| (it.ty().spelling(), format!("std::{name}"))).collect(),
        converted,
        stand_ins,
        parts,
        fingerprints,
    };
    // Converting a class or enum declares it, so this fixes the order of the output.
    discovery.entities.iter().for_each(|entity| _ = reader.convert(entity.ty));
    for entity in &discovery.entities {
        match entity.ty.shape() {
            Shape::Record(record) if entity.need > Need::Name => reader.read_record(entity, record),
            Shape::Enum(declaration) if entity.need >= Need::Members && !reader.joins_class(declaration) => {
                let enumerators = reader.read_enumerators(declaration, None);
                reader.model.variables.extend(enumerators);
            }
            _ => {}
        }
    }
    // Where the two have one name, C++ finds a namespace's own member before that of an unnamed one in it.
    let (hidden, own): (Vec<_>, Vec<_>) = discovery
        .free
        .iter()
        .partition(|it| it.parent().is_some_and(|scope| scope.kind() == Kind::Namespace && scope.is_unnamed()));
    own.into_iter().chain(hidden).for_each(|&declaration| reader.read_free(declaration));
    reader.model
}

impl<'s> Reader<'_, 's> {
    fn read_free(&mut self, declaration: Cursor<'s>) {
        let outcome = match declaration.kind() {
            _ if is_reserved(declaration) => Err(RESERVED.to_owned()),
            Kind::Function => self.read_function(declaration).map(|function| self.model.functions.push(function)),
            Kind::Variable => self.read_variable(declaration, None).map(|variable| self.model.variables.push(variable)),
            _ => Err(template_reason(declaration).unwrap_or("not a kind of declaration that the IR has").to_owned()),
        };
        if let Err(reason) = outcome {
            self.omit(declaration, reason);
        }
    }

    fn omit(&mut self, declaration: Cursor<'s>, reason: impl Into<String>) {
        let qualifier = if declaration.is_const() { " const" } else { "" };
        let what = format!("{}{}{qualifier}", self.speller.scope(declaration), declaration.display_name());
        self.omit_named(what, reason);
    }

    fn omit_named(&mut self, what: String, reason: impl Into<String>) {
        self.model.omissions.push(Omission { what: self.readable(what), reason: self.readable(reason.into()) });
    }
}

fn template_reason(declaration: Cursor) -> Option<&'static str> {
    match declaration.kind() {
        Kind::ClassTemplate => Some("a template; a typedef imports an instance"),
        Kind::FunctionTemplate => Some("a template; an inline function can call an instance"),
        _ => None,
    }
}
