//! The module-level symbol table.

use std::borrow::Cow;

use cranelift_entity::SecondaryMap;
use pmir_ir::typing::Overloads;
use pmir_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::name::{format_key, split_last_segment};
use super::types::TYPE_WORDS;

/// The maximum number of enclosing scopes that [`Scope::is_invalid`] checks. Each check hashes the whole key, so an
/// unbounded search would be quadratic.
const MAX_ENCLOSING_SCOPES: usize = 8;

/// The declaration to which a non-type name resolves.
#[derive(Debug)]
pub(super) enum Entity {
    Functions(Overloads),
    Global(GlobalId),
    Field(FieldId),
}

/// The namespace in which a name was looked up, and from which a suggestion is selected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Namespace {
    Types,
    Entities,
}

/// The names declared in a module, indexed by [key](super::name::SourceName::key).
#[derive(Default)]
pub(super) struct Scope<'s> {
    pub types: FxHashMap<Cow<'s, str>, Type>,
    pub entities: FxHashMap<Cow<'s, str>, Entity>,
    /// The lookup key of each class, from which its members' keys are built.
    pub class_keys: SecondaryMap<ClassId, Cow<'s, str>>,
    /// The names whose declarations have errors. Errors in the uses of these names and of their members are suppressed.
    pub invalid_names: FxHashSet<Cow<'s, str>>,
    /// Whether an error removed a base or member from a class, so that the typing rules may reject valid code.
    pub has_invalid_class: bool,
}

/// The suffix of a constructor's or destructor's key, which distinguishes it from a field named `ctor` or `dtor`.
const STRUCTOR_SUFFIX: char = '\n';

/// Returns the lookup key of a function of the given `kind` whose name has the key `key`.
pub fn make_function_key(key: Cow<'_, str>, kind: FunctionKind) -> Cow<'_, str> {
    if let FunctionKind::Ctor(_) | FunctionKind::Dtor(_) = kind {
        format!("{key}{STRUCTOR_SUFFIX}").into()
    } else {
        key
    }
}

impl Scope<'_> {
    /// Returns whether the declaration of `key` or of an enclosing scope has an error.
    pub fn is_invalid(&self, key: &str) -> bool {
        let enclosing = std::iter::successors(Some(key), |key| split_last_segment(key).0);
        enclosing.take(MAX_ENCLOSING_SCOPES).any(|key| self.invalid_names.contains(key))
    }

    /// Returns the class named `key`, or `None` if `key` does not name a class.
    pub fn find_class(&self, key: &str, types: &Types) -> Option<ClassId> {
        types.class(*self.types.get(key)?)
    }

    /// Adds to `error` a suggestion of the name in `namespace` that is most similar to `unknown_key`.
    pub fn suggest_name(&self, error: Diagnostic, namespace: Namespace, unknown_key: &str) -> Diagnostic {
        let (mut keys, words): (Vec<&str>, Vec<&str>) = match namespace {
            Namespace::Types => {
                let words = Scalar::ALL.iter().map(|scalar| scalar.name()).chain(TYPE_WORDS);
                (self.types.keys().map(AsRef::as_ref).collect(), words.collect())
            }
            Namespace::Entities => (self.entities.keys().map(AsRef::as_ref).collect(), Vec::new()),
        };
        // Prefer a name that differs only by a missing `@` or qualifier.
        let is_qualified_form =
            |key: &str| key.strip_suffix(unknown_key).is_some_and(|start| start == "@" || start.ends_with("::"));
        let is_unprefixed_form = |key: &str| unknown_key.strip_prefix('@') == Some(key);
        if let Some(key) = keys.iter().filter(|key| is_qualified_form(key) || is_unprefixed_form(key)).min() {
            return error.help(format!("did you mean `{}`?", format_key(key)));
        }
        // Within an existing class, compare unqualified names, because a long common prefix makes every member similar.
        if let (Some(parent), last) = split_last_segment(unknown_key)
            && self.types.contains_key(parent)
        {
            let siblings = keys.iter().map(|key| split_last_segment(key)).filter(|(other, _)| *other == Some(parent));
            return error.suggest(last, siblings.map(|(_, last)| last).filter(|last| !last.ends_with(STRUCTOR_SUFFIX)));
        }
        keys.retain(|key| key.len().abs_diff(unknown_key.len()) <= 4);
        let error = error.suggest(&format_key(unknown_key), keys.into_iter().chain(words).map(format_key));
        if error.help.is_empty() && unknown_key.starts_with('@') {
            return error.help(format!(
                "declare it, even if it is defined elsewhere: `fn {unknown_key}(PARAMETERS) -> RESULT` or `global {unknown_key}: TYPE`"
            ));
        }
        error
    }
}
