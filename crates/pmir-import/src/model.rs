//! What the headers declare, in the IR's terms but with Clang's facts beside them, and free of libclang.

use pmir_ir::{Base, ClassAttributes, ClassId, ClassKind, Decls, FieldAttributes, Function, Global, Name, Type};
use rustc_hash::FxHashMap;

use crate::Omission;
use crate::companion::Entry;

/// Everything that was read.
#[derive(Default)]
pub struct Model {
    /// Names, types, enums, and every class as an incomplete one.
    pub decls: Decls,
    /// The classes that are to be complete.
    pub records: FxHashMap<ClassId, Record>,
    /// Each class's mangled name.
    pub mangled_names: FxHashMap<ClassId, Name>,
    /// The functions that are not members.
    pub functions: Vec<Callable>,
    /// The globals that are not members, and the enumerators.
    pub variables: Vec<Variable>,
    pub omissions: Vec<Omission>,
}

/// A complete class or union.
pub struct Record {
    pub kind: ClassKind,
    /// With `nonpod` and `nontrivial` set wherever they are true, even if the declarations imply them.
    pub attributes: ClassAttributes,
    pub size: u64,
    pub align: u64,
    /// The size without reusable tail padding, if Clang was asked.
    pub data_size: Option<u64>,
    /// Whether Clang said how it is passed, so that `nontrivial` can be relied on.
    pub passing_is_known: bool,
    /// g++ may put other members in its tail padding, and Clang does not.
    pub pod_only_for_clang: bool,
    /// Each with its offset in bytes.
    pub bases: Vec<(Base, u64)>,
    pub fields: Vec<RecordField>,
    pub functions: Vec<Callable>,
    pub statics: Vec<Variable>,
}

impl Record {
    /// The first byte of its own fields, and the one after the last.
    pub fn field_extent(&self) -> (u64, u64) {
        let end = |field: &RecordField| field.offset_bits + field.bit_width.map_or(field.size * 8, u64::from);
        let start = self.fields.iter().map(|field| field.offset_bits / 8).min().unwrap_or(0);
        let end = self.fields.iter().map(end).max().unwrap_or(0).div_ceil(8);
        // A field that may overlap others does not own its tail padding.
        (start, end.min(self.data_size.unwrap_or(end)).max(start))
    }
}

/// A non-static data member.
pub struct RecordField {
    pub name: Option<Name>,
    /// Its type, or why the IR cannot express it.
    pub ty: Result<Type, String>,
    pub bit_width: Option<u32>,
    pub attributes: FieldAttributes,
    pub offset_bits: u64,
    pub size: u64,
    /// The alignment that it has in this class.
    pub align: u64,
}

/// A function of any kind.
pub struct Callable {
    /// With its symbols spelled out.
    pub function: Function,
    /// It is a trivial default constructor, which has no symbol anywhere, and so is defined in the IR.
    pub is_empty: bool,
    /// What makes the C++ compiler emit it, if no library need hold it.
    pub entries: Vec<Entry>,
}

/// A global, static data member or enumerator.
pub struct Variable {
    pub global: Global,
    /// The bits of a constant that is defined in the IR.
    pub value: Option<u64>,
    pub entry: Option<Entry>,
}
