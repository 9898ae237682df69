//! The symbol table, to which any thread may add an entry.

use std::ops::Index;
use std::sync::atomic::{AtomicBool, Ordering};

use cranelift_entity::EntityRef;
use dashmap::DashMap;
use pmir_abi::Symbol;
use pmir_ir::{Diagnostic, Linkage, Span, StringId};
use rustc_hash::FxBuildHasher;

/// The identity of a symbol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SymbolKey {
    /// A function, global or table that the C++ ABI names.
    Abi(Symbol),
    /// A string literal.
    String(StringId),
    /// A read-only pointer to a symbol, which unwind tables reference in place of the symbol.
    IndirectPointer(SymbolId),
    /// An x86-64 stub that sets `%al` and jumps to a variadic function.
    VariadicStub(SymbolId),
    /// An x86-64 stub that sets `%al` and jumps to the address that follows this many bytes of stack arguments.
    IndirectVariadicStub(u32),
    /// An x86-64 stub that copies `bytes` of stack arguments to the alignment `align`, which is above 16, and calls the
    /// address that follows them.
    RealignStub {
        bytes: u32,
        align: u32,
    },
    Helper(Helper),
}

/// A function that is generated directly as CLIF. Each module that uses one gets a local copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Helper {
    /// Implements a `dyncast` to a class of which the source is not a public base.
    CrossCast,
    /// Searches an object's base subobjects for [`Helper::CrossCast`].
    FindBase,
}

impl Helper {
    /// The name of its symbol.
    pub fn name(self) -> &'static str {
        match self {
            Helper::CrossCast => "pmir.cross_cast",
            Helper::FindBase => "pmir.find_base",
        }
    }
}

impl From<Symbol> for SymbolKey {
    fn from(symbol: Symbol) -> Self {
        SymbolKey::Abi(symbol)
    }
}

/// A handle of a [`SymbolEntry`]. Its index depends on thread scheduling, so no output may depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId(pub u32);

impl SymbolId {
    /// A dense index below [`SymbolTable::len`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The kind of section that contains a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Code,
    ReadOnly,
    Writable,
    ThreadLocal,
}

/// A set of symbols in which one name means one symbol. Equal names in different namespaces are unrelated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Namespace {
    /// Imports, and the definitions that they may resolve to.
    Linker,
    /// The module's functions and globals that only its own declarations can refer to.
    Module,
    /// The stubs and helpers of the code generator.
    Generated,
}

/// The properties of a symbol that do not depend on its contents.
pub struct SymbolEntry {
    pub key: SymbolKey,
    /// It is `None` for anonymous data, which only relocations refer to.
    pub name: Option<Box<str>>,
    pub namespace: Namespace,
    /// It is `None` for an import.
    pub linkage: Option<Linkage>,
    pub storage: Storage,
    /// Whether each thread has its own copy. In the JIT, the symbol's address is then the argument of `__tls_get_addr`.
    pub thread_local: bool,
    /// The declaration, or [`Span::NONE`] for a symbol that the compiler added.
    pub span: Span,
    /// The error to report if the program references the symbol.
    pub error: Option<Box<Diagnostic>>,
    claimed: AtomicBool,
}

impl SymbolEntry {
    /// Creates an entry with internal linkage.
    pub fn new_local(key: SymbolKey, name: Option<String>, storage: Storage) -> Self {
        let (name, linkage, claimed) = (name.map(Into::into), Some(Linkage::Internal), AtomicBool::new(false));
        let namespace = if matches!(key, SymbolKey::Abi(_)) { Namespace::Linker } else { Namespace::Generated };
        Self { key, name, namespace, linkage, storage, thread_local: false, span: Span::NONE, error: None, claimed }
    }

    /// Returns `true` to exactly one caller, which must then define the symbol. Always returns `false` for an import.
    pub fn try_claim(&self) -> bool {
        self.linkage.is_some() && !self.claimed.swap(true, Ordering::Relaxed)
    }

    pub fn rank(&self) -> SymbolRank {
        match self.key {
            _ if self.linkage.is_none() && self.span == Span::NONE => SymbolRank::ImplicitImport,
            _ if self.linkage.is_none() => SymbolRank::DeclaredImport,
            SymbolKey::Abi(Symbol::Function(function)) => SymbolRank::Function(function.index()),
            SymbolKey::Abi(Symbol::Global(global)) => SymbolRank::Global(global.index()),
            _ if self.storage == Storage::Code => SymbolRank::GeneratedCode,
            _ => SymbolRank::GeneratedData,
        }
    }
}

/// The sort key for the symbols of an object. Functions and globals are ordered by their indices in the module.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolRank {
    Function(usize),
    GeneratedCode,
    Global(usize),
    GeneratedData,
    DeclaredImport,
    ImplicitImport,
}

/// A concurrent, append-only map from keys to entries.
pub struct SymbolTable {
    ids: DashMap<SymbolKey, SymbolId, FxBuildHasher>,
    entries: boxcar::Vec<SymbolEntry>,
}

impl Default for SymbolTable {
    fn default() -> Self {
        Self { ids: DashMap::with_hasher_and_shard_amount(FxBuildHasher, 32), entries: boxcar::Vec::new() }
    }
}

impl SymbolTable {
    /// Returns the handle of `key`, if it has been interned.
    pub fn find(&self, key: SymbolKey) -> Option<SymbolId> {
        self.ids.get(&key).map(|id| *id)
    }

    /// Adds `entry` and returns its handle. If another thread has added the same key, returns that entry's handle.
    pub fn insert(&self, entry: SymbolEntry) -> SymbolId {
        *self.ids.entry(entry.key).or_insert_with(|| SymbolId(self.entries.push(entry) as u32))
    }

    /// Makes `key` resolve to the existing symbol `id`, and returns `id`.
    pub fn add_alias(&self, key: SymbolKey, id: SymbolId) -> SymbolId {
        self.ids.insert(key, id);
        id
    }

    /// The number of entries, excluding aliases.
    pub fn len(&self) -> usize {
        self.entries.count()
    }
}

impl Index<SymbolId> for SymbolTable {
    type Output = SymbolEntry;

    fn index(&self, id: SymbolId) -> &SymbolEntry {
        &self.entries[id.index()]
    }
}

#[cfg(test)]
mod tests {
    use pmir_ir::{FuncId, GlobalId};

    use super::*;

    fn create_entry(key: impl Into<SymbolKey>, storage: Storage) -> SymbolEntry {
        SymbolEntry::new_local(key.into(), None, storage)
    }

    #[test]
    fn ranks_order_code_before_data_and_definitions_before_imports() {
        let create_function = |index| create_entry(Symbol::Function(FuncId::new(index)), Storage::Code);
        let entries = [
            create_function(1),
            create_function(2),
            create_entry(SymbolKey::Helper(Helper::CrossCast), Storage::Code),
            create_entry(Symbol::Global(GlobalId::new(0)), Storage::Writable),
            create_entry(SymbolKey::IndirectPointer(SymbolId(0)), Storage::ReadOnly),
            SymbolEntry { linkage: None, span: Span { start: 1, end: 2 }, ..create_function(0) },
            SymbolEntry { linkage: None, ..create_entry(Symbol::RuntimeFunction("memcpy"), Storage::Code) },
        ];
        assert!(entries.is_sorted_by(|first, second| first.rank() < second.rank()));
    }

    #[test]
    fn key_is_interned_once_and_claimed_once() {
        let (table, key) = (SymbolTable::default(), SymbolKey::Helper(Helper::FindBase));
        let id = table.insert(create_entry(key, Storage::Code));
        assert_eq!(table.insert(create_entry(key, Storage::Code)), id);
        assert_eq!(table.len(), 1);
        assert_eq!([table[id].try_claim(), table[id].try_claim()], [true, false]);
    }
}
