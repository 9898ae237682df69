//! Types and names as C++ source text.
//!
//! Clang's own spelling of a type is not always valid outside the header. It prints the arguments of an explicit
//! instantiation as they were written, without their namespaces, and leaves out the `struct` that `stat` needs.

use std::cell::RefCell;
use std::rc::Rc;

use pmir_ir::PointerKind;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::clang::{Cursor, Kind, NodeId, Shape, Ty};

/// Spells types so that they mean the same at the end of the headers.
#[derive(Default)]
pub struct Speller {
    /// The names of functions and variables: each hides a class of the same name.
    pub value_names: FxHashSet<String>,
    known: RefCell<FxHashMap<NodeId, Rc<Spelling>>>,
}

struct Spelling {
    text: String,
    /// Clang's, if it is another.
    clangs: Option<String>,
}

impl Speller {
    /// How C++ source can name `ty`, unless it involves a type without a name.
    pub fn source(&self, ty: Ty) -> Option<String> {
        let is_va_list = |ty: Ty| ty.record().is_some_and(is_va_list_record);
        if is_va_list(ty) || matches!(ty.shape(), Shape::Pointer(PointerKind::Raw, to) if is_va_list(to)) {
            return Some("__builtin_va_list".to_owned());
        }
        let text = &self.spelling(ty).text;
        let marks = ["(unnamed ", "(anonymous ", "(lambda ", "(local to ", "__va_list_tag"];
        (!marks.iter().any(|mark| text.contains(mark))).then(|| text.clone())
    }

    /// `ty` for people to read.
    pub fn text(&self, ty: Ty) -> String {
        self.spelling(ty).text.clone()
    }

    /// The name of a class or enum within its scope, with its template arguments.
    pub fn own_name(&self, declaration: Cursor) -> String {
        let shown = declaration.display_name();
        let Some((template, arguments)) = shown.strip_suffix('>').and_then(|it| it.split_once('<')) else {
            return shown;
        };
        let instance = declaration.ty();
        let argument = |(index, shown): (u32, &str)| match instance.template_argument(index) {
            Some(ty) => self.text(ty),
            None => shown.to_owned(),
        };
        format!("{template}<{}>", (0..).zip(split_arguments(arguments)).map(argument).collect::<Vec<_>>().join(", "))
    }

    /// The qualified name of the scope that declares `cursor`, with a final `::`.
    pub fn scope(&self, cursor: Cursor) -> String {
        match cursor.parent() {
            Some(parent) if parent.is_record() || parent.kind() == Kind::Enum => {
                format!("{}::", without_keyword(&self.spelling(parent.ty()).text))
            }
            Some(parent) if parent.kind() == Kind::TranslationUnit => String::new(),
            Some(parent) if parent.kind() == Kind::LinkageSpecification || is_hidden_namespace(parent) => {
                self.scope(parent)
            }
            Some(parent) if parent.kind() == Kind::Namespace => format!("{}{}::", self.scope(parent), parent.name()),
            Some(function) => format!("{}(local to {})::", self.scope(function), function.name()),
            None => String::new(),
        }
    }

    fn spelling(&self, ty: Ty) -> Rc<Spelling> {
        if let Some(known) = self.known.borrow().get(&ty.id()) {
            return known.clone();
        }
        let clangs = ty.spelling();
        let text = match ty.shape() {
            _ if ty.unqualified().id() != ty.id() => self.mend(clangs.clone(), ty),
            Shape::Record(declaration) | Shape::Enum(declaration) if !declaration.is_unnamed() => {
                format!("{}{}{}", self.keyword(declaration), self.scope(declaration), self.own_name(declaration))
            }
            Shape::Record(_) | Shape::Enum(_) => clangs.clone(),
            _ => self.mend(clangs.clone(), ty),
        };
        let spelling = Rc::new(Spelling { clangs: (clangs != text).then_some(clangs), text });
        self.known.borrow_mut().insert(ty.id(), spelling.clone());
        spelling
    }

    /// Replaces Clang's spelling of each class and enum that `ty` is made of.
    fn mend(&self, mut text: String, ty: Ty) -> String {
        let mut named: Vec<_> = core(ty).into_iter().map(|part| self.spelling(part)).collect();
        named.retain(|spelling| spelling.clangs.is_some());
        named.sort_by(|a, b| (b.text.len(), &b.text).cmp(&(a.text.len(), &a.text)));
        named.dedup_by(|a, b| a.text == b.text);
        for spelling in named {
            text = replace_name(&text, spelling.clangs.as_deref().unwrap_or_default(), &spelling.text);
        }
        text
    }

    fn keyword(&self, declaration: Cursor) -> &'static str {
        let name = declaration.name();
        // What a typedef names cannot share its name with anything.
        let is_tag = || declaration.printed().split('{').next().is_some_and(|head| head.contains(&name));
        match declaration.kind() {
            _ if declaration.pattern().is_some() || !self.value_names.contains(&name) || !is_tag() => "",
            Kind::Union => "union ",
            Kind::Enum => "enum ",
            _ => "struct ",
        }
    }
}

/// The classes and enums that `ty` is made of, not looking into template arguments.
fn core(ty: Ty) -> Vec<Ty> {
    match ty.shape() {
        Shape::Record(_) | Shape::Enum(_) => vec![ty.unqualified()],
        Shape::Pointer(_, inner) | Shape::Array(_, inner) => core(inner),
        Shape::MemberPointer(class, member) => [class, member].into_iter().flat_map(core).collect(),
        Shape::Function => ty.params().chain([ty.result()]).flat_map(core).collect(),
        _ => Vec::new(),
    }
}

/// Splits a list of template arguments at its own commas.
fn split_arguments(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_separator = move |c: char| {
        match c {
            '\'' => is_quoted = !is_quoted,
            '<' | '(' | '[' | '{' if !is_quoted => depth += 1,
            '>' | ')' | ']' | '}' if !is_quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !is_quoted
    };
    list.split(is_separator).map(str::trim).filter(|argument| !argument.is_empty())
}

/// Replaces `old` where it is a whole name.
fn replace_name(text: &str, old: &str, new: &str) -> String {
    let joins = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(old) {
        let after = &text[start + old.len()..];
        if !text[..start].ends_with(joins) && (!after.starts_with(joins) || after.starts_with("::*")) {
            replaced += &text[done..start];
            replaced += if after.starts_with("::") { without_keyword(new) } else { new };
            done = start + old.len();
        }
    }
    replaced + &text[done..]
}

/// A class's spelling as it stands before `::`.
pub fn without_keyword(class: &str) -> &str {
    ["struct ", "union ", "enum "].iter().find_map(|keyword| class.strip_prefix(keyword)).unwrap_or(class)
}

/// Whether it is a namespace that nobody writes, such as `std::__cxx11`.
pub fn is_hidden_namespace(scope: Cursor) -> bool {
    scope.kind() == Kind::Namespace
        && (scope.is_unnamed() || (scope.is_inline_namespace() && scope.name().starts_with('_')))
}

/// Whether it is the structure that a `va_list` is made of, on either target.
pub fn is_va_list_record(record: Cursor) -> bool {
    record.file().is_none() && matches!(record.name().as_str(), "__va_list_tag" | "__va_list")
}
