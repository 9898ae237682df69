//! Which classes and enums the import needs, and how much of each.

use pmir_ir::Access;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::clang::{Cursor, Kind, Literal, NodeId, Shape, Ty};
use crate::probe::{self, Answer, Question, Traits};
use crate::scan::Scan;
use crate::spell;

/// How much of a class or enum is imported. It falls with each step away from the requested headers, because the
/// members of a template instance name further instances without end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    /// It stays incomplete.
    Name,
    /// Bases, fields, virtual methods, and what it takes to make, copy and destroy one.
    Layout,
    /// All members: it is passed by value in the interface of a class that is `Used`.
    Members,
    /// All members: a requested declaration names it.
    Used,
    /// A requested header declares it.
    Requested,
}

impl Need {
    /// The need for a type that a member of such a class names by value.
    fn of_value(self) -> Need {
        match self {
            Need::Requested => Need::Used,
            Need::Used => Need::Members,
            _ => Need::Layout,
        }
    }

    /// The need for a type that a member of such a class points to.
    fn of_pointee(self) -> Need {
        match self {
            Need::Requested => Need::Used,
            Need::Used => Need::Layout,
            _ => Need::Name,
        }
    }
}

/// A class or enum that the import mentions.
pub struct Entity<'s> {
    pub ty: Ty<'s>,
    pub need: Need,
    pub mangled_name: Option<String>,
    pub traits: Option<Traits>,
    pub data_size: Option<u64>,
    /// The static data members of a template instance.
    pub statics: Vec<Cursor<'s>>,
    /// The need that Clang has been asked about.
    asked: Option<Need>,
    /// The need that its members' types have been noted for.
    explored: Need,
    statics_asked: bool,
}

/// The search for everything that the requested declarations depend on.
pub struct Discovery<'s> {
    pub scan: Scan<'s>,
    /// In the order found.
    pub entities: Vec<Entity<'s>>,
    /// The requested declarations that are neither classes nor enums nor typedefs, each entity once.
    pub free: Vec<Cursor<'s>>,
    /// What Clang answered for the constants whose initialisers make calls.
    pub values: FxHashMap<NodeId, Literal>,
    /// Those constants, by the number of their question.
    computed: Vec<Cursor<'s>>,
    computed_asked: usize,
    indices: FxHashMap<NodeId, usize>,
    seen: FxHashSet<(NodeId, Need)>,
    seen_free: FxHashSet<NodeId>,
    to_explore: Vec<usize>,
    to_ask: Vec<usize>,
    questions: usize,
}

impl<'s> Discovery<'s> {
    pub fn new(scan: Scan<'s>) -> Self {
        let requested = scan.requested.clone();
        let (entities, free, indices, seen, seen_free, to_explore, to_ask) = Default::default();
        let (values, computed, computed_asked) = Default::default();
        let mut this = Self {
            scan,
            entities,
            free,
            values,
            computed,
            computed_asked,
            indices,
            seen,
            seen_free,
            to_explore,
            to_ask,
            questions: 0,
        };
        requested.into_iter().for_each(|declaration| this.request(declaration));
        this
    }

    /// Takes in the last round's answers, and gives the next round's questions, if any are left.
    pub fn next_round(&mut self, answers: &[Cursor<'s>]) -> Option<String> {
        answers.iter().filter_map(|&class| Answer::read(class)).for_each(|answer| self.accept(answer));
        let values = answers.iter().filter_map(|&class| probe::read_value(class));
        self.values.extend(values.filter_map(|(number, value)| Some((self.computed.get(number)?.id(), value))));
        while let Some(index) = self.to_explore.pop() {
            self.explore(index);
        }
        let mut text = String::from(if self.questions == 0 { probe::PRELUDE } else { "" });
        let before = self.questions;
        for index in std::mem::take(&mut self.to_ask) {
            if let Some(question) = self.question(index)
                && let Some(subject) = self.scan.speller.source(self.entities[index].ty)
            {
                question.write(&mut text, self.questions, &subject);
                self.questions += 1;
            }
        }
        for (number, constant) in self.computed.iter().enumerate().skip(self.computed_asked) {
            probe::ask_value(
                &mut text,
                number,
                &format!("::{}{}", self.scan.speller.scope(*constant), constant.name()),
            );
            self.questions += 1;
        }
        self.computed_asked = self.computed.len();
        (self.questions > before).then_some(text)
    }

    /// Notes a variable's type, and whether to ask for its value.
    fn note_variable(&mut self, variable: Cursor<'s>, need: Need) {
        self.note(variable.ty(), need);
        let is_number = variable.ty().is_const() && matches!(variable.ty().shape(), Shape::Scalar(_) | Shape::Enum(_));
        let mut parts = if is_number { variable.children() } else { Vec::new() };
        while let Some(part) = parts.pop() {
            if part.kind() == Kind::Call {
                return self.computed.push(variable);
            }
            parts.extend(part.children());
        }
    }

    fn accept(&mut self, answer: Answer<'s>) {
        let Some(&index) = self.indices.get(&answer.subject.id()) else { return };
        let entity = &mut self.entities[index];
        entity.mangled_name = entity.mangled_name.take().or(answer.mangled_name);
        entity.traits = entity.traits.or(answer.traits);
        entity.data_size = entity.data_size.or(answer.data_size);
        entity.statics.extend(&answer.statics);
        let need = entity.need;
        answer.statics.into_iter().for_each(|variable| self.note_variable(variable, need));
        self.to_explore.push(index);
        self.to_ask.push(index);
    }

    /// What is still to be asked about an entity.
    fn question(&mut self, index: usize) -> Option<Question> {
        let entity = &mut self.entities[index];
        let asked = entity.asked.replace(entity.need);
        let reaches = |need| entity.need >= need && asked < Some(need);
        let mut question = Question::default();
        if let Some(record) = entity.ty.record() {
            let is_complete = entity.ty.size().is_some();
            question.traits = reaches(Need::Layout) && (is_complete || record.pattern().is_some());
            question.assignment = reaches(Need::Members) && is_complete && record.pattern().is_none();
            if entity.need >= Need::Used && is_complete && !std::mem::replace(&mut entity.statics_asked, true) {
                let members = hidden_members(record).into_iter();
                let statics = members.filter(|it| it.kind() == Kind::Variable && it.access() == Access::Public);
                question.statics = statics.map(Cursor::name).collect();
            }
        }
        (asked.is_none() || question.traits || question.assignment || !question.statics.is_empty()).then_some(question)
    }

    /// Notes a declaration in a requested header, or a member of a requested class that is not a method.
    fn request(&mut self, declaration: Cursor<'s>) {
        let in_class = declaration.parent().is_some_and(|parent| parent.is_record());
        match declaration.kind() {
            // The out-of-line definition of a member, which is found through its class.
            Kind::Variable | Kind::FunctionTemplate if in_class => {}
            _ if declaration.access() == Access::Private || is_in_template(declaration) => {}
            _ if is_reserved(declaration) => self.add_free(declaration),
            Kind::Class | Kind::Union | Kind::Enum => {
                // An instance that is named here has members from elsewhere, and a class that is only declared here
                // belongs to another header.
                let need = match declaration.pattern() {
                    _ if !declaration.is_definition() && declaration.kind() != Kind::Enum => Need::Name,
                    Some(_) => Need::Used,
                    None => Need::Requested,
                };
                self.want(declaration.ty(), need);
            }
            Kind::Typedef => self.note(declaration.aliased(), Need::Requested),
            Kind::Function | Kind::Variable => {
                match declaration.kind() {
                    _ if declaration.is_deleted() || declaration.pattern().is_some() => {}
                    Kind::Variable => self.note_variable(declaration, Need::Requested),
                    _ => self.note(declaration.ty(), Need::Requested),
                }
                self.add_free(declaration);
            }
            _ => self.add_free(declaration),
        }
    }

    fn add_free(&mut self, declaration: Cursor<'s>) {
        if declaration.kind() != Kind::Typedef && self.seen_free.insert(declaration.id()) {
            self.free.push(declaration);
        }
    }

    fn want(&mut self, ty: Ty<'s>, need: Need) {
        let ty = ty.unqualified();
        let index = *self.indices.entry(ty.id()).or_insert(self.entities.len());
        if index == self.entities.len() {
            let (mangled_name, traits, data_size, statics, asked, statics_asked) = Default::default();
            let explored = Need::Name;
            self.entities.push(Entity {
                ty,
                need,
                mangled_name,
                traits,
                data_size,
                statics,
                asked,
                explored,
                statics_asked,
            });
        } else if self.entities[index].need < need {
            self.entities[index].need = need;
        } else {
            return;
        }
        self.to_explore.push(index);
        self.to_ask.push(index);
    }

    /// Notes the classes and enums in `ty`, which a member of a class with the need `user` names.
    fn note(&mut self, ty: Ty<'s>, user: Need) {
        if self.seen.insert((ty.id(), user)) {
            self.note_as(ty, user.of_value(), user);
        }
    }

    fn note_as(&mut self, ty: Ty<'s>, need: Need, user: Need) {
        match ty.shape() {
            Shape::Record(record) if spell::is_va_list_record(record) => {}
            Shape::Record(_) | Shape::Enum(_) => self.want(ty, need),
            Shape::Pointer(_, to) => self.note_as(to, user.of_pointee(), user),
            Shape::Array(_, element) => self.note_as(element, need.max(Need::Layout), user),
            Shape::Function => ty.params().chain([ty.result()]).for_each(|part| self.note(part, user)),
            Shape::MemberPointer(class, member) => {
                self.note_as(class, user.of_pointee(), user);
                self.note_as(member, user.of_pointee(), user);
            }
            _ => {}
        }
    }

    /// Notes what a class's members name, if it is complete by now.
    fn explore(&mut self, index: usize) {
        let Entity { ty, need, explored, .. } = self.entities[index];
        let Some(record) = ty.record().filter(|_| need > explored && ty.size().is_some()) else { return };
        self.entities[index].explored = need;
        let through = |member: Cursor, need| if member.access() == Access::Private { Need::Layout } else { need };
        for base in ty.bases() {
            self.want(base.ty(), through(base, need.min(Need::Used)));
        }
        for field in ty.fields() {
            match field.ty().record() {
                Some(inner) if inner.is_unnamed() => self.want(field.ty(), through(field, need)),
                _ => self.note(field.ty(), through(field, need)),
            }
        }
        for method in ty.methods().into_iter().filter(|&method| is_needed(method, need)) {
            self.note(method.ty(), through(method, need));
            // A covariant result may take a slot of its own, which depends on where its bases lie.
            if let Shape::Pointer(_, to) = method.ty().result().shape()
                && to.record().is_some()
                && !method.overridden().is_empty()
            {
                self.want(to, Need::Layout);
            }
        }
        if need >= Need::Members {
            record.children().into_iter().for_each(|member| self.explore_member(member, need));
        }
    }

    fn explore_member(&mut self, member: Cursor<'s>, need: Need) {
        match member.kind() {
            Kind::Friend if need == Need::Requested => {
                let functions = member.children().into_iter().filter(|friend| friend.kind() == Kind::Function);
                functions.for_each(|function| self.request(function));
            }
            _ if member.access() == Access::Private => {}
            Kind::Variable => self.note_variable(member, need),
            Kind::Class | Kind::Union if need == Need::Requested => self.request(member),
            Kind::Enum => self.want(member.ty(), need),
            _ => {}
        }
    }
}

/// Whether a method of a class with this need is imported, if it can be.
pub fn is_needed(method: Cursor, need: Need) -> bool {
    let is_special = || method.is_copy_constructor() || method.is_move_constructor() || method.ty().params().len() == 0;
    match method.kind() {
        _ if method.is_virtual() => true,
        Kind::Destructor => true,
        _ if method.access() == Access::Private || method.is_deleted() => false,
        Kind::Method if method.access() == Access::Protected && is_reserved(method) => false,
        _ if need >= Need::Members => true,
        Kind::Constructor => is_special(),
        // `new` and `delete` use these without naming them.
        _ => method.is_static() && is_allocation_function(&method.name()),
    }
}

/// Whether `new` or `delete` looks for a member of this name.
pub fn is_allocation_function(name: &str) -> bool {
    matches!(name.trim_end_matches("[]"), "operator new" | "operator delete")
}

/// The members of the template that `record` is an instance of, where libclang does not list the instance's own.
pub fn hidden_members(record: Cursor) -> Vec<Cursor> {
    let is_instantiated = || record.ty().methods().iter().any(|method| method.pattern().is_some());
    let lists_members = || record.children().iter().any(|child| matches!(child.kind(), Kind::Method | Kind::Variable));
    match record.pattern() {
        Some(pattern) if !lists_members() && (is_instantiated() || record.file() == pattern.file()) => {
            pattern.definition().unwrap_or(pattern).children()
        }
        _ => Vec::new(),
    }
}

/// Whether it is a member of a template, defined outside it.
fn is_in_template(declaration: Cursor) -> bool {
    std::iter::successors(declaration.parent(), |scope| scope.parent())
        .any(|scope| matches!(scope.kind(), Kind::ClassTemplate | Kind::Other))
}

/// Whether it is a detail of the standard library, which is imported only where something else needs it.
pub fn is_reserved(declaration: Cursor) -> bool {
    let scopes = std::iter::successors(declaration.parent(), |scope| scope.parent());
    let namespaces: Vec<_> = scopes.filter(|scope| scope.kind() == Kind::Namespace).map(Cursor::name).collect();
    match namespaces.last().map(String::as_str) {
        Some("std") => declaration.name().starts_with('_') || namespaces.iter().any(|name| name == "__detail"),
        Some(outermost) => outermost.starts_with("__gnu_"),
        None => false,
    }
}
