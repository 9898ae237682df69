//! Globals, static data members and enumerators.

use pmir_ir::{
    Access, ClassId, Constness, Global, GlobalAttributes, ItemName, Linkage, Path, PointerKind, Scalar, Type,
};

use super::Reader;
use super::functions::linkage;
use super::records::Owner;
use crate::clang::{Cursor, Kind, Literal, Shape};
use crate::companion::{Entry, Offer};
use crate::model::Variable;

impl<'s> Reader<'_, 's> {
    pub(super) fn read_variable(
        &mut self,
        first: Cursor<'s>,
        owner: Option<&Owner<'_, 's>>,
    ) -> Result<Variable, String> {
        let cursor = self.discovery.scan.latest(first).unwrap_or(first);
        let (cxx_type, own_name) = (cursor.ty(), cursor.name());
        if cursor.display_name() != own_name || (owner.is_none() && cursor.pattern().is_some()) {
            return Err("an instance of a variable template".to_owned());
        }
        let ty = self.convert(cxx_type)?.ty;
        let (path, class) = (self.member_path(cursor, &own_name), owner.map(|owner| owner.class));
        let is_constant = cxx_type.is_const() && !cxx_type.is_volatile();
        let scalar = self.model.decls.types.value_form(ty).scalar().filter(|_| is_constant);
        let answer = self.discovery.values.get(&first.id()).copied();
        let bits =
            scalar.and_then(|scalar| bits(scalar, answer.or_else(|| first.evaluate()).or_else(|| cursor.evaluate())?));
        if let Some(bits) = bits {
            return Ok(self.constant(path, class, ty, bits));
        }
        if !cursor.has_external_linkage() {
            return Err("it is `static`, and not a constant number".to_owned());
        }
        if cursor.is_dynamic_thread_local() {
            return Err("it is `thread_local`, so C++ may initialise it on first use".to_owned());
        }
        let mut symbol = cursor.symbol();
        let is_c = symbol == own_name;
        let entry = (cursor.pattern().is_some() || cursor.definition().is_some())
            .then(|| self.variable_entry(cursor, &mut symbol));
        // A `const` object of a class may still change, in a `mutable` field.
        let never_changes = is_constant && self.model.decls.element_class(ty).is_none();
        let global = Global {
            name: if is_c { ItemName::Symbol(self.name(&own_name)) } else { ItemName::Cxx(path) },
            class,
            ty,
            constness: if never_changes { Constness::Const } else { Constness::Mutable },
            attributes: GlobalAttributes {
                linkage: linkage(entry.is_some()),
                symbol: (symbol != own_name).then(|| self.name(&symbol)),
                thread_local: cursor.is_static_thread_local(),
                align: None,
            },
            span: self.model.decls.sources.reserve(1),
        };
        Ok(Variable { global, value: None, entry })
    }

    /// What makes the companion emit `variable`, which may need another `symbol` for that.
    fn variable_entry(&mut self, variable: Cursor<'s>, symbol: &mut String) -> Entry {
        let name = format!("::{}{}", self.speller.scope(variable), variable.name());
        let is_reference = matches!(variable.ty().shape(), Shape::Pointer(kind, _) if kind != PointerKind::Raw);
        let (is_instance, is_thread_local) = (variable.pattern().is_some(), variable.is_static_thread_local());
        let offer = if is_instance || is_thread_local { Offer::OnRequest } else { Offer::Always };
        match variable.access() {
            // Not for an instance, which may be initialised later than a copy of it.
            Access::Public if is_reference && offer == Offer::Always => {
                symbol.insert_str(0, "pmir_reference_");
                Entry::reference(symbol, &name)
            }
            Access::Public => Entry::variable(symbol, &name, offer),
            _ if is_reference || is_thread_local => Entry::variable(symbol, &name, Offer::OnRequest),
            _ => Entry::protected_variable(symbol, &name, offer),
        }
    }

    /// Whether an enum's enumerators become static members: it has no name to put them under, and is in a class.
    pub(super) fn joins_class(&self, declaration: Cursor<'s>) -> bool {
        declaration.is_unnamed() && declaration.parent().is_some_and(Cursor::is_record)
    }

    /// The enumerators as constants, named `Enum::Enumerator`.
    pub(super) fn read_enumerators(&mut self, declaration: Cursor<'s>, class: Option<ClassId>) -> Vec<Variable> {
        let ty = match self.convert(declaration.ty()) {
            Ok(converted) => converted.ty,
            Err(reason) => {
                self.omit(declaration, reason);
                return Vec::new();
            }
        };
        let mask = self.model.decls.types.value_form(ty).scalar().map_or(u64::MAX, Scalar::mask);
        let enumerators = declaration.children().into_iter().filter(|child| child.kind() == Kind::Enumerator);
        let read = |enumerator: Cursor<'s>| {
            let scoped = if declaration.is_unnamed() { declaration } else { enumerator };
            let path = self.member_path(scoped, &enumerator.name());
            self.constant(path, class, ty, enumerator.enumerator_bits() & mask)
        };
        enumerators.map(read).collect()
    }

    fn constant(&mut self, path: Path, class: Option<ClassId>, ty: Type, bits: u64) -> Variable {
        let attributes = GlobalAttributes { linkage: Linkage::Internal, ..GlobalAttributes::default() };
        let span = self.model.decls.sources.reserve(1);
        let global = Global { name: ItemName::Cxx(path), class, ty, constness: Constness::Const, attributes, span };
        Variable { global, value: Some(bits), entry: None }
    }
}

fn bits(scalar: Scalar, literal: Literal) -> Option<u64> {
    match literal {
        Literal::Integer(value) if !scalar.is_float() => Some(value as u64 & scalar.mask()),
        Literal::Float(value) if scalar == Scalar::F32 => Some((value as f32).to_bits().into()),
        Literal::Float(value) if scalar == Scalar::F64 => Some(value.to_bits()),
        _ => None,
    }
}
