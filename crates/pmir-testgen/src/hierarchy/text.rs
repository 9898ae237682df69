//! Text and types that have a spelling in both languages. `{}` formats the pmir spelling, and `{:#}` the C++ one.

use std::fmt::{self, Display};

/// Equivalent source text in pmir and in C++.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DualText {
    pub pmir: String,
    pub cpp: String,
}

/// Constructs a [`DualText`] from a pmir format string and a C++ format string.
macro_rules! dual {
    ($pmir:literal, $cpp:literal) => {
        $crate::hierarchy::DualText { pmir: format!($pmir), cpp: format!($cpp) }
    };
}
pub(crate) use dual;

impl DualText {
    /// Constructs text that is identical in both languages.
    pub fn from_shared(text: impl Display) -> Self {
        dual!("{text}", "{text}")
    }

    /// Joins `items` into a comma-separated list.
    pub fn join_with_commas<T: Display>(items: impl IntoIterator<Item = T>) -> Self {
        let (pmir, cpp): (Vec<_>, Vec<_>) =
            items.into_iter().map(|item| (format!("{item}"), format!("{item:#}"))).unzip();
        Self { pmir: pmir.join(", "), cpp: cpp.join(", ") }
    }

    pub fn push(&mut self, text: &DualText) {
        self.pmir += &text.pmir;
        self.cpp += &text.cpp;
    }

    /// Appends `text` and a newline, except in a language where `text` is empty.
    pub fn push_line(&mut self, text: DualText) {
        for (buffer, line) in [(&mut self.pmir, text.pmir), (&mut self.cpp, text.cpp)] {
            if !line.is_empty() {
                *buffer += &line;
                buffer.push('\n');
            }
        }
    }

    /// Returns `self` if `condition` is true, and otherwise empty text.
    pub fn include_if(self, condition: bool) -> Self {
        if condition { self } else { Self::default() }
    }
}

impl Display for DualText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if f.alternate() { &self.cpp } else { &self.pmir })
    }
}

/// An arithmetic type or `bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    /// The spelling in a pmir declaration, which determines the mangling.
    pub pmir: &'static str,
    /// The spelling of the SSA value type in a pmir function body.
    pub value_type: &'static str,
    pub cpp: &'static str,
    /// The maximum width of a bit-field of this type.
    pub bits: usize,
}

const fn define_scalar(pmir: &'static str, value_type: &'static str, cpp: &'static str, bits: usize) -> Scalar {
    Scalar { pmir, value_type, cpp, bits }
}

impl Scalar {
    pub const BOOL: Self = define_scalar("bool", "bool", "bool", 1);
    pub const LONG: Self = define_scalar("i64", "i64", "long", 64);
    pub const CHAR: Self = define_scalar("char", "char", "char", 8);
    /// The type of `sizeof`.
    pub const SIZE: Self = define_scalar("u64", "u64", "unsigned long", 64);
    pub const FLOATS: [Self; 2] = [define_scalar("f32", "f32", "float", 32), define_scalar("f64", "f64", "double", 64)];
    /// The integer types whose size and signedness do not depend on the target.
    pub const INTEGERS: [Self; 8] = [
        define_scalar("i8", "i8", "signed char", 8),
        define_scalar("u8", "u8", "unsigned char", 8),
        define_scalar("i16", "i16", "short", 16),
        define_scalar("u16", "u16", "unsigned short", 16),
        define_scalar("i32", "i32", "int", 32),
        define_scalar("u32", "u32", "unsigned", 32),
        Self::LONG,
        Self::SIZE,
    ];
    /// The remaining integral types.
    pub const OTHERS: [Self; 8] = [
        Self::BOOL,
        Self::CHAR,
        define_scalar("wchar", "wchar", "wchar_t", 32),
        define_scalar("longlong", "i64", "long long", 64),
        define_scalar("ulonglong", "u64", "unsigned long long", 64),
        define_scalar("char8", "u8", "char8_t", 8),
        define_scalar("char16", "u16", "char16_t", 16),
        define_scalar("char32", "u32", "char32_t", 32),
    ];
}

/// Whether a function header belongs to a declaration or to a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderKind {
    Declaration,
    Definition,
}

/// A function type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub params: Vec<Type>,
    /// Whether `...` follows the parameters.
    pub is_variadic: bool,
    /// Whether the function is a `const` method.
    pub is_const: bool,
    pub result: Type,
}

impl Signature {
    /// Constructs a signature that is neither variadic nor `const`.
    pub fn new(params: impl Into<Vec<Type>>, result: Type) -> Self {
        Self { params: params.into(), is_variadic: false, is_const: false, result }
    }

    /// Formats the text that follows a function's name. A definition names its parameters `p0`, `p1` and so on.
    pub fn format_suffix(&self, kind: HeaderKind) -> DualText {
        let is_definition = kind == HeaderKind::Definition;
        let format_param = |(index, ty): (usize, &Type)| {
            if is_definition { dual!("%p{index}: {ty}", "{ty:#} p{index}") } else { ty.to_dual_text() }
        };
        let ellipsis = self.is_variadic.then(|| DualText::from_shared("..."));
        let params = DualText::join_with_commas(self.params.iter().enumerate().map(format_param).chain(ellipsis));
        let constness = if self.is_const { " const" } else { "" };
        let result = match &self.result {
            Type::Void => dual!("", " -> void"),
            ty @ Type::Class(..) if is_definition => dual!(" -> %out: {ty}", " -> {ty:#}"),
            ty => dual!(" -> {ty}", " -> {ty:#}"),
        };
        dual!("({params}){constness}{result}", "({params:#}){constness}{result:#}")
    }
}

/// A type. Its C++ spelling is always a type specifier, using alias templates if necessary, so a name can follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    Scalar(Scalar),
    /// An enum, with its underlying type.
    Enum(String, Scalar),
    /// A class of the hierarchy, with its index and qualified name.
    Class(usize, String),
    /// `const T`, which occurs only as the target of a pointer, reference or member pointer.
    Const(Box<Type>),
    /// `T*`
    Pointer(Box<Type>),
    /// `T&`
    Reference(Box<Type>),
    /// `T&&`
    RvalueReference(Box<Type>),
    /// `T[N]`
    Array(usize, Box<Type>),
    Function(Box<Signature>),
    /// A pointer to a member of the named class.
    Member(String, Box<Type>),
}

impl Type {
    pub const LONG: Self = Self::Scalar(Scalar::LONG);

    pub fn into_pointer(self) -> Self {
        Self::Pointer(self.into())
    }

    /// Returns the class index if this is a class type, or an array of one with any number of dimensions.
    pub fn element_class(&self) -> Option<usize> {
        match self {
            Self::Class(class, _) => Some(*class),
            Self::Array(_, element) => element.element_class(),
            _ => None,
        }
    }

    /// Returns the class index if this is a pointer to a class.
    pub fn pointee_class(&self) -> Option<usize> {
        if let Self::Pointer(pointee) = self { pointee.element_class() } else { None }
    }

    /// Returns the product of the array dimensions, or 1 if this is not an array.
    pub fn element_count(&self) -> usize {
        if let Self::Array(length, element) = self { length * element.element_count() } else { 1 }
    }

    pub fn to_dual_text(&self) -> DualText {
        match self {
            Self::Void => DualText::from_shared("void"),
            Self::Scalar(Scalar { pmir, cpp, .. }) => dual!("{pmir}", "{cpp}"),
            Self::Enum(name, _) | Self::Class(_, name) => dual!("{name}", "::{name}"),
            Self::Const(ty) => dual!("const {ty}", "{ty:#} const"),
            Self::Pointer(ty) => dual!("*{ty}", "{ty:#}*"),
            Self::Reference(ty) => dual!("&{ty}", "{ty:#}&"),
            Self::RvalueReference(ty) => dual!("&&{ty}", "{ty:#}&&"),
            Self::Array(length, ty) => dual!("[{length} x {ty}]", "Type<{ty:#}[{length}]>"),
            Self::Function(signature) => {
                let suffix = signature.format_suffix(HeaderKind::Declaration);
                dual!("fn{suffix}", "Type<auto {suffix:#}>")
            }
            Self::Member(class, ty) => dual!("ptrmem<{class}, {ty}>", "Member<::{class}, {ty:#}>"),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_dual_text().fmt(f)
    }
}
