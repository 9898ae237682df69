//! From the [`Model`] to a module.

use pmir_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::companion::Companion;
use crate::model::{Callable, Model, Record, RecordField, Variable};
use crate::{NOT_CALLABLE, Omission};

/// What earlier attempts showed that the IR cannot take as it was read, each with the reason.
#[derive(Default)]
pub struct Retreats {
    /// Classes whose fields become one run of bytes.
    pub as_bytes: FxHashMap<ClassId, String>,
    /// Classes that stay incomplete.
    pub incomplete: FxHashMap<ClassId, String>,
    /// Classes that the IR would pass otherwise than Clang.
    pub passed_otherwise: FxHashSet<ClassId>,
    /// Functions and globals, by their spans.
    pub refused: FxHashMap<Span, String>,
}

/// One attempt at the module, before its classes are finished.
pub struct Declared {
    pub module: Module,
    pub companion: Companion,
    pub omissions: Vec<Omission>,
}

/// A class of this size or more travels in memory on both targets, whatever it holds.
const ALWAYS_IN_MEMORY: u64 = 65;

/// What follows for a class from its parts and from the retreats.
#[derive(Clone, Copy)]
struct Standing {
    is_complete: bool,
    /// Some of its bytes hold what the IR cannot see.
    is_opaque: bool,
    is_passable: bool,
}

struct Declarer<'m> {
    model: &'m Model,
    retreats: &'m Retreats,
    standings: FxHashMap<ClassId, Standing>,
    out: Declared,
    /// The functions and globals so far, as the parser would tell them apart.
    overloads: FxHashSet<(ItemName, Type)>,
    globals: FxHashSet<ItemName>,
}

/// Fills in `decls`, whose classes are all incomplete and which has no fields, functions or globals.
pub fn declare(decls: Decls, model: &Model, retreats: &Retreats) -> Declared {
    let module = Module { decls, ..Module::default() };
    let out = Declared { module, companion: Companion::default(), omissions: Vec::new() };
    let (standings, overloads, globals) = Default::default();
    let mut declarer = Declarer { model, retreats, standings, out, overloads, globals };
    for class in declarer.decls().classes.keys() {
        if let Some(record) = model.records.get(&class) {
            declarer.declare_class(class, record);
        }
    }
    model.functions.iter().for_each(|function| declarer.declare_function(function));
    model.variables.iter().for_each(|variable| declarer.declare_variable(variable));
    declarer.out
}

impl Declarer<'_> {
    fn decls(&self) -> &Decls {
        &self.out.module.decls
    }

    fn omit(&mut self, what: String, reason: impl Into<String>) {
        self.out.omissions.push(Omission { what, reason: reason.into() });
    }

    fn standing(&mut self, class: ClassId) -> Standing {
        if let Some(&known) = self.standings.get(&class) {
            return known;
        }
        let mut standing = Standing { is_complete: false, is_opaque: false, is_passable: false };
        if let Some(record) = self.model.records.get(&class).filter(|_| !self.retreats.incomplete.contains_key(&class))
        {
            standing.is_complete = true;
            standing.is_opaque = self.retreats.as_bytes.contains_key(&class) || !record.passing_is_known;
            for (base, _) in &record.bases {
                let base = self.standing(base.class);
                standing.is_complete &= base.is_complete;
                standing.is_opaque |= base.is_opaque;
            }
            for field in &record.fields {
                let Ok(ty) = field.ty else {
                    standing.is_opaque = true;
                    continue;
                };
                let inner = self.decls().element_class(ty).map(|inner| self.standing(inner));
                // Compilers differ on how a class with an array of no length is passed.
                let has_no_length = self.decls().types.flatten_array_type(ty).1 == 0;
                standing.is_opaque |= has_no_length || inner.is_some_and(|it| it.is_opaque || !it.is_complete);
            }
            standing.is_passable = standing.is_complete
                && record.passing_is_known
                && !self.retreats.passed_otherwise.contains(&class)
                && (!standing.is_opaque || record.attributes.nontrivial || record.size >= ALWAYS_IN_MEMORY);
        }
        self.standings.insert(class, standing);
        standing
    }

    /// Why a call could not be made through `ty` or a function type in it, if so.
    fn passing_problem(&mut self, ty: Type) -> Option<String> {
        match self.decls()[ty].clone() {
            TypeKind::Pointer(_, _, to) | TypeKind::Array(_, to) | TypeKind::PtrMem(_, _, to) => {
                self.passing_problem(to)
            }
            TypeKind::Function(signature) => signature.params.iter().chain([&signature.result]).find_map(|&part| {
                let Some(class) = self.decls().types.class(part) else { return self.passing_problem(part) };
                let problem = match self.standing(class) {
                    Standing { is_passable: true, .. } => return None,
                    Standing { is_complete: false, .. } => "is incomplete",
                    _ => "the IR might pass otherwise than C++",
                };
                Some(format!("it takes or gives {} by value, which {problem}", self.decls().class_name(class)))
            }),
            _ => None,
        }
    }

    fn declare_class(&mut self, class: ClassId, record: &Record) {
        let name = self.decls().class_name(class);
        if !self.standing(class).is_complete {
            let reason = self.retreats.incomplete.get(&class).map_or("so does one of its bases", String::as_str);
            return self.omit(name, format!("it stays incomplete: {reason}"));
        }
        let declared = &mut self.out.module.decls.classes[class];
        declared.kind = record.kind;
        declared.attributes = record.attributes.clone();
        declared.bases = record.bases.iter().map(|&(base, _)| base).collect();
        match self.retreats.as_bytes.get(&class) {
            Some(reason) => {
                self.omit(format!("the fields of {name}"), format!("they are opaque bytes: {reason}"));
                self.declare_bytes(class, record);
            }
            None => record.fields.iter().for_each(|field| self.declare_field(class, field)),
        }
        record.functions.iter().for_each(|function| self.declare_function(function));
        record.statics.iter().for_each(|variable| self.declare_variable(variable));
    }

    fn declare_bytes(&mut self, class: ClassId, record: &Record) {
        let (start, end) = record.field_extent();
        let attributes = &mut self.out.module.decls.classes[class].attributes;
        (attributes.packed, attributes.align) = (false, u32::try_from(record.align).ok());
        let (name, ty) = (self.decls().names.intern("opaque"), self.bytes(end - start));
        let align = Some(record.align.min(1 << start.trailing_zeros().min(16)) as u32);
        self.add_field(class, Some(name), ty, None, FieldAttributes { align, ..FieldAttributes::default() });
    }

    fn declare_field(&mut self, class: ClassId, field: &RecordField) {
        let checked = field.ty.clone().and_then(|ty| match self.decls().element_class(ty) {
            Some(inner) if !self.standing(inner).is_complete => {
                Err(format!("{} is incomplete", self.decls().class_name(inner)))
            }
            _ => Ok(ty),
        });
        let (mut attributes, mut bit_width) = (field.attributes, field.bit_width);
        let (ty, reason) = match checked.map(|ty| (ty, self.passing_problem(ty))) {
            Ok((ty, None)) => (ty, None),
            // These are pointers, and words travel as they do.
            Ok((_, Some(problem))) => {
                (self.decls().types.intern(TypeKind::Array(field.size / 8, Type::U64)), Some(problem))
            }
            Err(reason) => {
                (attributes.align, bit_width) = (u32::try_from(field.align).ok(), None);
                (self.bytes(field.size), Some(reason))
            }
        };
        let name = field.name.or_else(|| bit_width.is_none().then(|| self.decls().names.intern("opaque")));
        let id = self.add_field(class, name, ty, bit_width, attributes);
        if let Some(reason) = reason {
            self.omit(self.decls().field_name(id), format!("it is opaque bytes: {reason}"));
        }
    }

    fn bytes(&self, size: u64) -> Type {
        self.decls().types.intern(TypeKind::Array(size, Type::U8))
    }

    fn add_field(
        &mut self,
        class: ClassId,
        name: Option<Name>,
        ty: Type,
        bit_width: Option<u32>,
        attributes: FieldAttributes,
    ) -> FieldId {
        let decls = &mut self.out.module.decls;
        let id = decls.fields.push(Field { class, name, ty, bit_width, attributes, span: decls[class].span });
        decls.classes[class].fields.push(id);
        id
    }

    fn describe(&self, function: &Function) -> String {
        let mut text = self.decls().item_name(&function.name);
        self.decls().write_signature(&mut text, self.signature(function));
        text
    }

    fn signature(&self, function: &Function) -> &Signature {
        self.decls().types.signature(function.ty).expect("a function has a function type")
    }

    fn declare_function(&mut self, callable: &Callable) {
        let mut function = callable.function.clone();
        let refusal = self.retreats.refused.get(&function.span).cloned();
        match refusal.or_else(|| self.passing_problem(function.ty)) {
            Some(reason) if function.is_virtual() => {
                self.omit(self.describe(&function), format!("it keeps its slot, but cannot be called: {reason}"));
                self.reduce_to_slot(&mut function);
            }
            Some(reason) => return self.omit(self.describe(&function), reason),
            None => {}
        }
        // Members differ in C++ unless they are constructors. Other functions may come from two inline namespaces.
        let key = match (&function.name, function.kind) {
            // C has one function of a name, whatever namespaces declare it.
            (ItemName::Symbol(_), _) => Type::VOID,
            (_, FunctionKind::Free) => {
                self.decls().types.function(Signature { result: Type::VOID, ..self.signature(&function).clone() })
            }
            _ => function.ty,
        };
        if !self.overloads.insert((function.name.clone(), key)) {
            if key != Type::VOID {
                self.omit(self.describe(&function), "the IR cannot tell it from another overload");
            }
            return;
        }
        let decls = &mut self.out.module.decls;
        let id = decls.functions.push(function);
        if let Some(class) = decls[id].class() {
            decls.classes[class].functions.push(id);
        }
        if callable.is_empty {
            let span = decls[id].span;
            let mut body = Body::new(&decls.entry_types(id), span);
            body.terminate(Body::ENTRY, Op::Return, &[], [], span.into());
            self.out.module.bodies[id] = Some(Box::new(body));
        }
        callable.entries.iter().for_each(|entry| self.out.companion.add(entry.clone()));
    }

    /// Moves a virtual method's parameters into its name, where they still decide what it overrides.
    fn reduce_to_slot(&self, function: &mut Function) {
        let (decls, signature) = (self.decls(), self.signature(function).clone());
        let ItemName::Cxx(path) = &mut function.name else { return };
        let last = path.last_mut().expect("a path is not empty");
        let is_conversion = &decls[*last] == "operator cast";
        let result = if is_conversion { signature.result } else { Type::VOID };
        let mut name = decls[*last].to_owned();
        decls.write_signature(&mut name, &Signature { result, constness: Constness::Mutable, ..signature.clone() });
        *last = decls.names.intern(&format!("{} {NOT_CALLABLE}", name.replace('`', "")));
        let result = decls.types.pointee_class(signature.result).map_or(Type::VOID, |_| signature.result);
        function.ty = decls.types.function(Signature { constness: signature.constness, ..Signature::new([], result) });
    }

    fn declare_variable(&mut self, variable: &Variable) {
        let global = variable.global.clone();
        let refusal = self.retreats.refused.get(&global.span).cloned();
        if let Some(reason) = refusal.or_else(|| self.passing_problem(global.ty)) {
            return self.omit(self.decls().item_name(&global.name), reason);
        }
        if !self.globals.insert(global.name.clone()) {
            if let ItemName::Cxx(_) = global.name {
                self.omit(self.decls().item_name(&global.name), "another global has the same name in the IR");
            }
            return;
        }
        let (class, ty, span) = (global.class, global.ty, global.span);
        let decls = &mut self.out.module.decls;
        let id = decls.globals.push(global);
        if let Some(class) = class {
            decls.classes[class].statics.push(id);
        }
        if let Some(bits) = variable.value {
            let mut body = Body::new(&[], span);
            let init = Init::Value(body.add_constant(Constant::Bits(bits), decls.types.value_form(ty)));
            self.out.module.initializers[id] = Some(Box::new(Initializer { body, init, span }));
        }
        variable.entry.iter().for_each(|entry| self.out.companion.add(entry.clone()));
    }
}
