//! Formats names and types in the syntax of the text form, for the printer and for diagnostics.

use std::fmt::Write;

use crate::*;

/// The keywords that must be quoted as the first segment of a path.
const LEADING_KEYWORDS: &[&str] = &[
    "void",
    "exn",
    "va_list",
    "fn",
    "ptrmem",
    "bound",
    "const",
    "virtual",
    "public",
    "protected",
    "private",
    "zero",
    "construct",
    "at",
    "unwind",
    "into",
    "else",
    "_",
];

const LITERALS: &[&str] = &["null", "true", "false", "inf", "nan"];

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn write_segment(out: &mut String, text: &str, is_reserved: bool) {
    if !is_reserved && is_identifier(text) && !LITERALS.contains(&text) {
        return out.push_str(text);
    }
    out.push('`');
    for character in text.chars() {
        if character.is_ascii() { write_escaped(out, character as u8, b'`') } else { out.push(character) }
    }
    out.push('`');
}

fn write_escaped(out: &mut String, byte: u8, quote: u8) {
    match byte {
        b'\n' => out.push_str("\\n"),
        b'\t' => out.push_str("\\t"),
        b'\r' => out.push_str("\\r"),
        0 => out.push_str("\\0"),
        _ if byte == b'\\' || byte == quote => out.extend(['\\', byte as char]),
        b' '..=b'~' => out.push(byte as char),
        _ => _ = write!(out, "\\x{byte:02x}"),
    }
}

/// Appends `bytes` as a string literal, quotes included.
pub fn write_string_literal(out: &mut String, bytes: &[u8]) {
    out.push('"');
    for &byte in bytes {
        write_escaped(out, byte, b'"');
    }
    out.push('"');
}

fn collect_string(write: impl FnOnce(&mut String)) -> String {
    let mut out = String::new();
    write(&mut out);
    out
}

impl Decls {
    /// Appends an unqualified `name` to `out`, in backticks if it is not an identifier.
    pub fn write_name(&self, out: &mut String, name: Name) {
        write_segment(out, &self[name], &self[name] == "_");
    }

    /// Appends a qualified name, such as `geo::Shape`, to `out`.
    pub fn write_path(&self, out: &mut String, path: &[Name]) {
        let Some((&first, remaining)) = path.split_first() else { return };
        let first = &self[first];
        let is_reserved = LEADING_KEYWORDS.contains(&first) || Scalar::ALL.iter().any(|scalar| scalar.name() == first);
        write_segment(out, first, is_reserved);
        for &name in remaining {
            out.push_str("::");
            self.write_name(out, name);
        }
    }

    /// Appends the name of a function or global to `out`: `@name`, `@"any text"` or `geo::area`.
    pub fn write_item_name(&self, out: &mut String, name: &ItemName) {
        match *name {
            ItemName::Cxx(ref path) => self.write_path(out, path),
            ItemName::Symbol(symbol) => {
                out.push('@');
                match &self[symbol] {
                    identifier if is_identifier(identifier) => out.push_str(identifier),
                    other => write_string_literal(out, other.as_bytes()),
                }
            }
        }
    }

    /// Appends `ty` to `out`.
    pub fn write_type(&self, out: &mut String, ty: Type) {
        let write_qualified = |out: &mut String, constness, ty| {
            out.push_str(if constness == Constness::Const { "const " } else { "" });
            self.write_type(out, ty);
        };
        match self[ty] {
            TypeKind::Scalar(scalar) => out.push_str(scalar.name()),
            TypeKind::Void => out.push_str("void"),
            TypeKind::Exn => out.push_str("exn"),
            TypeKind::VaList => out.push_str("va_list"),
            TypeKind::Error => out.push_str("{unknown}"),
            TypeKind::Pointer(kind, constness, to) => {
                out.push_str(match kind {
                    PointerKind::Raw => "*",
                    PointerKind::Reference => "&",
                    PointerKind::RvalueReference => "&&",
                });
                write_qualified(out, constness, to);
            }
            TypeKind::Array(length, element) => {
                _ = write!(out, "[{length} x ");
                self.write_type(out, element);
                out.push(']');
            }
            TypeKind::Function(ref signature) => {
                out.push_str("fn");
                self.write_signature(out, signature);
            }
            TypeKind::Class(class) => self.write_path(out, &self[class].path),
            TypeKind::Enum(id, _) => self.write_path(out, &self[id].path),
            TypeKind::PtrMem(class, constness, member) => {
                out.push_str("ptrmem<");
                self.write_path(out, &self[class].path);
                out.push_str(", ");
                write_qualified(out, constness, member);
                out.push('>');
            }
            TypeKind::Bound(function) => {
                out.push_str("bound<");
                self.write_type(out, function);
                out.push('>');
            }
        }
    }

    /// Appends `signature` to `out`, in the form `(A, B) const -> R`.
    pub fn write_signature(&self, out: &mut String, signature: &Signature) {
        out.push('(');
        for (index, &param) in signature.params.iter().enumerate() {
            out.push_str(if index == 0 { "" } else { ", " });
            self.write_type(out, param);
        }
        if signature.variadic {
            out.push_str(if signature.params.is_empty() { "..." } else { ", ..." });
        }
        out.push_str(if signature.constness == Constness::Const { ") const" } else { ")" });
        if signature.result != Type::VOID {
            out.push_str(" -> ");
            self.write_type(out, signature.result);
        }
    }

    /// Formats `ty` in the syntax of the text form.
    pub fn type_name(&self, ty: Type) -> String {
        collect_string(|out| self.write_type(out, ty))
    }

    /// Formats `path` in the syntax of the text form.
    pub fn path_name(&self, path: &[Name]) -> String {
        collect_string(|out| self.write_path(out, path))
    }

    /// Formats `name` in the syntax of the text form.
    pub fn item_name(&self, name: &ItemName) -> String {
        collect_string(|out| self.write_item_name(out, name))
    }

    /// The qualified name of `class`.
    pub fn class_name(&self, class: ClassId) -> String {
        self.path_name(&self[class].path)
    }

    /// The qualified name of `function`, without its signature: `@main`, `C::m`, `C::ctor`.
    pub fn function_name(&self, function: FuncId) -> String {
        self.item_name(&self[function].name)
    }

    /// The name that distinguishes `function` from its overloads: `C::m[fn(i32) const]`.
    pub fn overload_name(&self, function: FuncId) -> String {
        format!("{}[{}]", self.function_name(function), self.type_name(self[function].ty))
    }

    /// The qualified name of `global`.
    pub fn global_name(&self, global: GlobalId) -> String {
        self.item_name(&self[global].name)
    }

    /// The qualified name of `field`: `C::m`, or `C::_` for an unnamed bit-field.
    pub fn field_name(&self, field: FieldId) -> String {
        let mut out = self.class_name(self[field].class) + "::";
        match self[field].name {
            Some(name) => self.write_name(&mut out, name),
            None => out.push('_'),
        }
        out
    }
}

impl ItemName {
    /// The unqualified name: the symbol, or the last segment of the path.
    pub fn last(&self) -> Name {
        match self {
            ItemName::Symbol(name) => *name,
            ItemName::Cxx(path) => *path.last().expect("a path has a name"),
        }
    }
}
