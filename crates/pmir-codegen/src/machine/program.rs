//! The symbols that are reachable from a set of roots, with their definitions, in an order that is independent of
//! thread scheduling.

use std::borrow::Cow;

use pmir_abi::Symbol;
use pmir_ir::{Diagnostic, Linkage};
use rustc_hash::FxHashMap;

use super::data_limit::check_total_size;
use super::function::FunctionCompiler;
use super::traversal::{DefinedSymbol, define_reachable, define_symbol};
use super::{Contents, Definition, FunctionInfo};
use crate::symbols::{CodegenUnit, Namespace, SymbolEntry, SymbolId};

/// A symbol, with its definition unless it is imported.
pub struct ProgramItem<'a> {
    pub entry: &'a SymbolEntry,
    /// The name of `entry`, with a suffix if it is local and another item has that name too.
    pub unique_name: Option<Cow<'a, str>>,
    pub definition: Option<Definition>,
}

/// The contents of an object file or a JIT image.
pub struct Program<'a> {
    /// They are sorted by [`SymbolEntry::rank`], and within a rank in breadth-first order from the roots.
    pub items: Vec<ProgramItem<'a>>,
    /// The index in `items` of each symbol, by [`SymbolId::index`].
    indices: Vec<u32>,
}

/// The item index of a symbol that was interned but is unreachable.
const ABSENT: u32 = u32::MAX;

impl<'a> Program<'a> {
    /// Compiles the contents of an object file.
    pub fn compile_exports(unit: &'a CodegenUnit<'a>) -> Result<Self, Vec<Diagnostic>> {
        Self::compile_reachable(unit, &unit.collect_exports())
    }

    /// Compiles `roots` and every symbol that they reference.
    pub fn compile_reachable(unit: &'a CodegenUnit<'a>, roots: &[Symbol]) -> Result<Self, Vec<Diagnostic>> {
        check_total_size(unit).map_err(|error| vec![error])?;
        let roots: Vec<_> = roots.iter().map(|&root| unit.intern(root)).collect();
        Self::from_definitions(unit, &roots, define_reachable(unit, &roots))
    }

    /// Compiles only `symbol`. The symbols that it references become items without a definition.
    pub fn compile_symbol(unit: &'a CodegenUnit<'a>, symbol: Symbol) -> Result<Self, Vec<Diagnostic>> {
        let id = unit.intern(symbol);
        let mut defined = Vec::new();
        if unit.symbols[id].try_claim() {
            defined.push(DefinedSymbol {
                id,
                result: define_symbol(unit, id, &mut FunctionCompiler::default(), &mut |_| {}),
            });
        }
        Self::from_definitions(unit, &[id], defined)
    }

    /// Sorts the symbols, merges those that have the same name, and collects all errors.
    fn from_definitions(
        unit: &'a CodegenUnit<'a>,
        roots: &[SymbolId],
        defined: Vec<DefinedSymbol>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut results: Vec<_> = std::iter::repeat_with(|| None).take(unit.symbols.len()).collect();
        for DefinedSymbol { id, result } in defined {
            results[id.index()] = Some(result);
        }
        let mut order = order_breadth_first(roots, &results);
        order.sort_by_cached_key(|&id| unit.symbols[id].rank());

        let mut program = Program { items: Vec::with_capacity(order.len()), indices: vec![ABSENT; results.len()] };
        let mut by_name: FxHashMap<(Namespace, &str), u32> = FxHashMap::default();
        by_name.reserve(order.len());
        let mut errors = Vec::new();
        for id in order {
            let entry = &unit.symbols[id];
            errors.extend(entry.error.as_deref().cloned());
            let definition = results[id.index()].take().transpose().unwrap_or_else(|error| {
                errors.push(error);
                None
            });
            let next_index = program.items.len() as u32;
            let name = entry.name.as_deref();
            let index = name.map_or(next_index, |name| *by_name.entry((entry.namespace, name)).or_insert(next_index));
            program.indices[id.index()] = index;
            match program.items.get(index as usize) {
                None => program.items.push(ProgramItem { entry, unique_name: name.map(Cow::Borrowed), definition }),
                Some(first) => errors.extend(check_name_conflict(first.entry, entry)),
            }
        }
        program.rename_conflicting_locals(&by_name);
        errors.sort_by_key(|error| error.span);
        errors.dedup();
        if errors.is_empty() { Ok(program) } else { Err(errors) }
    }

    /// Concatenates the text of the functions that were lowered for [`Contents::Clif`].
    pub fn join_clif(&self) -> String {
        let mut texts = Vec::new();
        for item in &self.items {
            if let Some(Definition { contents: Contents::Clif { text, .. }, .. }) = &item.definition {
                texts.push(text.as_str());
            }
        }
        texts.join("\n")
    }

    fn rename_conflicting_locals(&mut self, by_name: &FxHashMap<(Namespace, &str), u32>) {
        let is_used_in = |namespaces: &[Namespace], name: &str| {
            namespaces.iter().any(|&namespace| by_name.contains_key(&(namespace, name)))
        };
        for (index, item) in self.items.iter_mut().enumerate() {
            let preferred_namespaces: &[Namespace] = match item.entry.namespace {
                Namespace::Linker => continue,
                Namespace::Module => &[Namespace::Linker],
                Namespace::Generated => &[Namespace::Linker, Namespace::Module],
            };
            if let Some(name) = item.unique_name.as_mut().filter(|name| is_used_in(preferred_namespaces, name)) {
                let mut new_name = format!("{name}.{index}");
                while is_used_in(&[Namespace::Linker, Namespace::Module, Namespace::Generated], &new_name) {
                    new_name.push('_');
                }
                *name = Cow::Owned(new_name);
            }
        }
    }

    /// Returns the index of `id` in [`Program::items`].
    pub fn item_index(&self, id: SymbolId) -> usize {
        self.indices[id.index()] as usize
    }

    /// The symbols that another file must define, with their names.
    pub fn imports(&self) -> impl Iterator<Item = (&'a str, &'a SymbolEntry)> {
        let entries = self.items.iter().map(|item| item.entry).filter(|entry| entry.linkage.is_none());
        entries.map(|entry| (entry.name.as_deref().expect("an import has a name"), entry))
    }

    /// The items that have machine code, with their indices.
    pub fn functions(&self) -> impl Iterator<Item = (usize, &ProgramItem<'a>, &FunctionInfo)> {
        let items = self.items.iter().enumerate();
        items.filter_map(|(index, item)| Some((index, item, item.definition.as_ref()?.function_info.as_deref()?)))
    }
}

/// Returns the error, if any, for two entries that have the same name. If only one is a definition, it is `first`.
fn check_name_conflict(first: &SymbolEntry, second: &SymbolEntry) -> Option<Diagnostic> {
    let name = first.name.as_deref().unwrap_or_default();
    let problem = match (first.linkage, second.linkage) {
        _ if first.thread_local != second.thread_local => "is thread-local in only one place",
        // Two declarations of one function have the same stub.
        _ if first.namespace == Namespace::Generated => return None,
        (_, None) | (Some(Linkage::Inline), Some(Linkage::Inline)) => return None,
        _ => "is defined twice",
    };
    Some(Diagnostic::error(second.span, format!("the symbol `{name}` {problem}")).label(first.span, "also here"))
}

/// Returns the symbols that are reachable from `roots`. `results` is indexed by [`SymbolId::index`].
fn order_breadth_first(roots: &[SymbolId], results: &[Option<Result<Definition, Diagnostic>>]) -> Vec<SymbolId> {
    let mut is_visited = vec![false; results.len()];
    let mut enqueue = |order: &mut Vec<SymbolId>, id: SymbolId| {
        if !std::mem::replace(&mut is_visited[id.index()], true) {
            order.push(id);
        }
    };
    let mut order = Vec::new();
    for &root in roots {
        enqueue(&mut order, root);
    }
    let mut next_index = 0;
    while let Some(&id) = order.get(next_index) {
        next_index += 1;
        if let Some(Ok(definition)) = &results[id.index()] {
            for target in definition.references() {
                enqueue(&mut order, target);
            }
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::super::data::define_pointer;
    use super::*;
    use crate::symbols::Storage;

    #[test]
    fn order_follows_references_and_ignores_symbol_indices() {
        let create_pointer = |target| Some(Ok(define_pointer(SymbolId(target))));
        // Symbol 0 is an import, symbol 1 is unreachable, and symbols 2 and 4 form a cycle.
        let results = [None, create_pointer(0), create_pointer(4), create_pointer(0), create_pointer(2)];
        assert_eq!(order_breadth_first(&[4, 3, 4].map(SymbolId), &results), [4, 3, 2, 0].map(SymbolId));
    }

    #[test]
    fn only_inline_definitions_and_imports_may_repeat_a_name() {
        let has_conflict = |linkages: [Option<Linkage>; 2]| {
            let [first, second] = linkages.map(|linkage| {
                let mut entry =
                    SymbolEntry::new_local(Symbol::RuntimeFunction("f").into(), Some("f".into()), Storage::Code);
                entry.linkage = linkage;
                entry
            });
            check_name_conflict(&first, &second).is_some()
        };
        let (external, inline) = (Some(Linkage::External), Some(Linkage::Inline));
        assert!(has_conflict([external, external]) && has_conflict([external, inline]));
        assert!(!has_conflict([inline, inline]) && !has_conflict([external, None]));
    }
}
