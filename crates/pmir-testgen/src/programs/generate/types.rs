//! The types of the values that the generator tracks.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScalarKind {
    Bool,
    Signed,
    Unsigned,
    /// `char` or `wchar`, whose signedness depends on the target.
    Character,
    Float,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scalar {
    name: &'static str,
    pub bits: u32,
    pub kind: ScalarKind,
}

impl Scalar {
    pub const BOOL: Scalar = Scalar::new("bool", 8, ScalarKind::Bool);
    pub const U8: Scalar = Scalar::new("u8", 8, ScalarKind::Unsigned);
    pub const I32: Scalar = Scalar::new("i32", 32, ScalarKind::Signed);
    pub const U32: Scalar = Scalar::new("u32", 32, ScalarKind::Unsigned);
    pub const I64: Scalar = Scalar::new("i64", 64, ScalarKind::Signed);
    pub const U64: Scalar = Scalar::new("u64", 64, ScalarKind::Unsigned);
    pub const F32: Scalar = Scalar::new("f32", 32, ScalarKind::Float);
    pub const F64: Scalar = Scalar::new("f64", 64, ScalarKind::Float);

    /// The integer types, then the floating-point types, then `bool`.
    pub const ALL: &[Scalar] = &[
        Scalar::new("i8", 8, ScalarKind::Signed),
        Scalar::U8,
        Scalar::new("i16", 16, ScalarKind::Signed),
        Scalar::new("u16", 16, ScalarKind::Unsigned),
        Scalar::I32,
        Scalar::U32,
        Scalar::I64,
        Scalar::U64,
        Scalar::new("char", 8, ScalarKind::Character),
        Scalar::new("wchar", 32, ScalarKind::Character),
        Scalar::F32,
        Scalar::F64,
        Scalar::BOOL,
    ];
    pub const INTEGERS: &[Scalar] = Self::ALL.split_at(10).0;
    /// The types in which every bit pattern is a valid value, so that they can be type-punned.
    pub const PUNNABLE: &[Scalar] = Self::ALL.split_at(12).0;

    const fn new(name: &'static str, bits: u32, kind: ScalarKind) -> Self {
        Self { name, bits, kind }
    }

    pub fn byte_count(self) -> usize {
        self.bits as usize / 8
    }

    pub fn is_integer(self) -> bool {
        !matches!(self.kind, ScalarKind::Bool | ScalarKind::Float)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

/// The type of a member pointer that is either null or valid for every object of its class.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MemberType {
    pub class: usize,
    /// The field's type, or `None` for a pointer to a method.
    pub field: Option<Scalar>,
    pub is_nullable: bool,
}

impl fmt::Display for MemberType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.field {
            Some(field) => write!(formatter, "ptrmem<$C{}, {field}>", self.class),
            None => write!(formatter, "ptrmem<$C{}, fn(u64) -> u64>", self.class),
        }
    }
}

/// A type, with the invariants that its values satisfy. Every pointer refers to live, initialised storage.
#[derive(Clone, PartialEq, Eq)]
pub enum Ty {
    Scalar(Scalar),
    /// A pointer to 32 bytes with an alignment of 8, which may be accessed as any type.
    Buffer,
    /// A pointer to the program's trivially copyable class, `$Record`.
    Record,
    /// A pointer to an object of the class with this index, which outlives the current function.
    Object(usize),
    Member(MemberType),
    /// A pointer to a leaf function that never throws.
    Function,
    /// A pointer to a mutable memory location of the given type.
    Cell(Box<Ty>),
}

impl Ty {
    pub const U64: Ty = Ty::Scalar(Scalar::U64);

    /// Formats the type so that it can be part of an identifier.
    pub fn format_identifier(&self) -> String {
        self.to_string().replace(|character: char| !character.is_alphanumeric(), "_")
    }

    pub fn new_cell(pointee: &Ty) -> Ty {
        Ty::Cell(Box::new(pointee.clone()))
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Ty::Scalar(scalar) => scalar.fmt(formatter),
            Ty::Buffer => formatter.write_str("*[4 x u64]"),
            Ty::Record => formatter.write_str("*$Record"),
            Ty::Object(class) => write!(formatter, "*$C{class}"),
            Ty::Member(member) => member.fmt(formatter),
            Ty::Function => formatter.write_str("*fn(u64) -> u64"),
            Ty::Cell(pointee) => write!(formatter, "*{pointee}"),
        }
    }
}
