//! A trie of the namespaces and classes of a module, which finds the classes along a path in linear time.

use pmir_ir::{ClassId, Decls, Name};
use rustc_hash::FxHashMap;

/// The edges of the trie. The key is the index of the enclosing scope and the name in that scope.
pub(crate) struct ScopeTree(FxHashMap<(u32, Name), Scope>);

#[derive(Clone, Copy)]
struct Scope {
    index: u32,
    /// `None` for a namespace.
    class: Option<ClassId>,
}

const GLOBAL_SCOPE_INDEX: u32 = 0;

impl ScopeTree {
    pub(crate) fn new(decls: &Decls) -> Self {
        let mut scopes = FxHashMap::default();
        scopes.reserve(decls.classes.len());
        for (id, class) in &decls.classes {
            let mut parent_index = GLOBAL_SCOPE_INDEX;
            for (depth, &name) in (1..).zip(&class.path) {
                let new_scope = Scope { index: scopes.len() as u32 + 1, class: None };
                let scope = scopes.entry((parent_index, name)).or_insert(new_scope);
                if depth == class.path.len() {
                    scope.class = Some(id);
                }
                parent_index = scope.index;
            }
        }
        Self(scopes)
    }

    /// For each non-empty prefix of `path`, shortest first, the class that it names.
    pub(crate) fn find_classes_along(&self, path: &[Name]) -> impl Iterator<Item = Option<ClassId>> {
        let mut parent_index = Some(GLOBAL_SCOPE_INDEX);
        path.iter().map(move |&name| {
            let scope = self.0.get(&(parent_index?, name));
            parent_index = scope.map(|scope| scope.index);
            scope?.class
        })
    }
}
