//! Prints top-level declarations and class members.

use pmir_ir::*;

use super::body::{BodyPrinter, ValueNames};
use super::{Printer, write_display};
use crate::parse::VARIANT_KEYS;

/// A builder for the comma-separated contents of a `#[…]` list.
struct AttributeList<'a> {
    decls: &'a Decls,
    text: String,
}

impl AttributeList<'_> {
    fn with_flags(mut self, flags: &[(bool, &str)]) -> Self {
        for (_, name) in flags.iter().filter(|(is_set, _)| *is_set) {
            self.text.extend([if self.text.is_empty() { "" } else { ", " }, name]);
        }
        self
    }

    fn with_linkage(self, linkage: Linkage) -> Self {
        self.with_flags(&[(linkage == Linkage::Internal, "internal"), (linkage == Linkage::Inline, "inline")])
    }

    fn with_align(self, align: Option<u32>) -> Self {
        let Some(align) = align else { return self };
        self.with_flags(&[(true, &format!("align({align})"))])
    }

    fn quote_symbol(&self, symbol: Name) -> String {
        let mut text = String::new();
        write_string_literal(&mut text, self.decls[symbol].as_bytes());
        text
    }

    fn with_symbol(self, symbol: Option<Name>) -> Self {
        let Some(text) = symbol.map(|symbol| format!("symbol({})", self.quote_symbol(symbol))) else { return self };
        self.with_flags(&[(true, &text)])
    }

    fn with_variant_symbols(self, symbols: [Option<Name>; 3]) -> Self {
        let entry = |(key, symbol): (&str, Option<Name>)| Some(format!("{key} = {}", self.quote_symbol(symbol?)));
        let entries: Vec<_> = VARIANT_KEYS.into_iter().zip(symbols).filter_map(entry).collect();
        if entries.is_empty() { self } else { self.with_flags(&[(true, &format!("symbol({})", entries.join(", ")))]) }
    }

    fn write_to(self, out: &mut String) {
        if !self.text.is_empty() {
            out.extend(["#[", &self.text, "] "]);
        }
    }
}

impl<'a> Printer<'a> {
    fn new_attribute_list(&self) -> AttributeList<'_> {
        AttributeList { decls: self.decls, text: String::new() }
    }

    pub(super) fn write_enum(&self, out: &mut String, id: EnumId) {
        let Enum { path, underlying, symbol, .. } = &self.decls[id];
        self.new_attribute_list().with_symbol(*symbol).write_to(out);
        out.push_str("enum ");
        self.decls.write_path(out, path);
        out.extend([" : ", underlying.name()]);
    }

    pub(super) fn write_class(&self, out: &mut String, id: ClassId) {
        let (decls, class) = (self.decls, &self.decls[id]);
        let ClassAttributes { is_final, packed, nonpod, nontrivial, align, linkage, symbol } = class.attributes;
        let flags = [(is_final, "final"), (packed, "packed"), (nonpod, "nonpod"), (nontrivial, "nontrivial")];
        self.new_attribute_list()
            .with_linkage(linkage)
            .with_flags(&flags)
            .with_align(align)
            .with_symbol(symbol)
            .write_to(out);
        out.push_str(if class.kind == ClassKind::Union { "union " } else { "class " });
        decls.write_path(out, &class.path);
        if class.kind == ClassKind::Incomplete {
            return;
        }
        for (index, base) in class.bases.iter().enumerate() {
            let access = match base.access {
                Access::Public => "",
                Access::Protected => "protected ",
                Access::Private => "private ",
            };
            out.extend([if index == 0 { " : " } else { ", " }, if base.is_virtual { "virtual " } else { "" }, access]);
            decls.write_path(out, &decls[base.class].path);
        }
        out.push_str(" {");
        let empty_body_end = out.len();
        for &field in &class.fields {
            out.push_str("\n  ");
            self.write_field(out, &decls[field]);
        }
        for &global in &class.statics {
            out.push_str("\n  ");
            self.write_global_attributes(out, global);
            out.push_str(if decls[global].constness == Constness::Const { "static constant " } else { "static " });
            decls.write_name(out, decls[global].name.last());
            out.push_str(": ");
            decls.write_type(out, decls[global].ty);
        }
        let is_user_declared = |&&id: &&FuncId| {
            decls[id].origin == Origin::UserDeclared && !matches!(decls[id].kind, FunctionKind::Variant { .. })
        };
        for &function in class.functions.iter().filter(is_user_declared) {
            out.push_str("\n  ");
            self.write_member_function(out, function);
        }
        out.push_str(if out.len() == empty_body_end { "}" } else { "\n}" });
    }

    fn write_field(&self, out: &mut String, field: &Field) {
        let FieldAttributes { packed, no_unique_address, align } = field.attributes;
        self.new_attribute_list()
            .with_flags(&[(packed, "packed"), (no_unique_address, "no_unique_address")])
            .with_align(align)
            .write_to(out);
        match field.name {
            Some(name) => self.decls.write_name(out, name),
            None => out.push('_'),
        }
        out.push_str(": ");
        self.decls.write_type(out, field.ty);
        if let Some(width) = field.bit_width {
            write_display(out, format_args!(" : {width}"));
        }
    }

    fn write_member_function(&self, out: &mut String, id: FuncId) {
        let function = &self.decls[id];
        self.write_function_attributes(out, id);
        out.push_str(if function.is_virtual() { "virtual " } else { "" });
        match function.kind {
            FunctionKind::Dtor(_) => out.push_str("dtor"),
            FunctionKind::Ctor(_) => out.push_str("ctor"),
            kind => {
                out.push_str(if matches!(kind, FunctionKind::Static(_)) { "static fn " } else { "fn " });
                self.decls.write_name(out, function.name.last());
            }
        }
        if !matches!(function.kind, FunctionKind::Dtor(_)) {
            self.decls.write_signature(out, self.decls.signature(id));
        }
        out.push_str(match function.dispatch {
            Dispatch::Direct | Dispatch::Virtual => "",
            Dispatch::Pure => " = 0",
            Dispatch::Deleted => " = delete",
        });
    }

    fn write_function_attributes(&self, out: &mut String, id: FuncId) {
        let function = &self.decls[id];
        let FunctionAttributes {
            linkage,
            symbol,
            variant_symbols,
            is_final,
            noinline,
            cold,
            noreturn,
            noexcept,
            startup,
        } = function.attributes;
        let is_dtor = matches!(function.kind, FunctionKind::Dtor(_));
        let flags = [
            (is_final, "final"),
            (noinline, "noinline"),
            (cold, "cold"),
            (noreturn, "noreturn"),
            (noexcept && !is_dtor, "noexcept"),
            (!noexcept && is_dtor, "throws"),
            (startup, "startup"),
        ];
        let symbol = symbol.or(self.names.function_aliases.get(&id).map(|_| function.name.last()));
        self.new_attribute_list()
            .with_linkage(linkage)
            .with_flags(&flags)
            .with_symbol(symbol)
            .with_variant_symbols(variant_symbols)
            .write_to(out);
    }

    /// Returns whether the top-level declaration of `function` needs attributes. A member's attributes are printed in
    /// its class.
    fn has_top_level_attributes(&self, function: &Function) -> bool {
        let FunctionKind::Variant { of, .. } = function.kind else { return function.class().is_none() };
        let without_symbols =
            |attributes| FunctionAttributes { symbol: None, variant_symbols: [None; 3], ..attributes };
        without_symbols(function.attributes.clone()) != without_symbols(self.decls[of].attributes.clone())
    }

    pub(super) fn write_function(&self, out: &mut String, id: FuncId) -> ValueNames<'a> {
        let (decls, function) = (self.decls, &self.decls[id]);
        if self.has_top_level_attributes(function) {
            self.write_function_attributes(out, id);
        }
        match function.kind {
            FunctionKind::Ctor(class) | FunctionKind::Dtor(class) => {
                out.push_str(if function.kind == FunctionKind::Ctor(class) { "ctor " } else { "dtor " });
                decls.write_path(out, &decls[class].path);
            }
            _ => {
                out.push_str("fn ");
                self.write_function_name(out, id);
            }
        }
        match self.module.body(id) {
            Some(body) => BodyPrinter::new(self, out, body, Some(id)).write_definition(id),
            None => {
                decls.write_signature(out, decls.signature(id));
                ValueNames::new()
            }
        }
    }

    fn write_global_attributes(&self, out: &mut String, id: GlobalId) {
        let GlobalAttributes { linkage, symbol, thread_local, align } = self.decls[id].attributes;
        let symbol = symbol.or(self.names.global_aliases.get(&id).map(|_| self.decls[id].name.last()));
        self.new_attribute_list()
            .with_linkage(linkage)
            .with_flags(&[(thread_local, "thread_local")])
            .with_align(align)
            .with_symbol(symbol)
            .write_to(out);
    }

    pub(super) fn write_global(&self, out: &mut String, id: GlobalId) {
        let global = &self.decls[id];
        if global.class.is_none() {
            self.write_global_attributes(out, id);
        }
        out.push_str(if global.constness == Constness::Const { "constant " } else { "global " });
        self.write_global_name(out, id);
        out.push_str(": ");
        self.decls.write_type(out, global.ty);
        if let Some(initializer) = self.module.initializer(id) {
            out.push_str(" = ");
            BodyPrinter::new(self, out, &initializer.body, None).write_initializer(&initializer.init, global.ty, true);
        }
    }
}
