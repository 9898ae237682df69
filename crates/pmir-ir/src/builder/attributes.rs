//! The attributes of declarations, and which kinds of item accept each.

use super::{BuildResult, ModuleBuilder};
use crate::*;

/// An attribute of a declaration. Each has the same meaning as in the text form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attribute<'a> {
    /// `final`
    Final,
    /// `align(N)`
    Align(u32),
    /// `packed`
    Packed,
    /// `no_unique_address`
    NoUniqueAddress,
    /// `nonpod`
    NonPod,
    /// `nontrivial`
    NonTrivial,
    /// `symbol("…")`
    Symbol(&'a str),
    /// The symbol of one entry point of a constructor or destructor, as in `symbol(complete = "…")`.
    VariantSymbol(Variant, &'a str),
    /// `internal` or `inline`
    Linkage(Linkage),
    /// `noinline`
    NoInline,
    /// `cold`
    Cold,
    /// `noreturn`
    NoReturn,
    /// `noexcept`
    NoExcept,
    /// `throws`
    Throws,
    /// `startup`
    Startup,
    /// `thread_local`
    ThreadLocal,
}

macro_rules! items {
    ($($variant:ident($id:ty),)*) => {
        /// A declaration that can have attributes. Each kind of handle converts to it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Item {
            $(#[doc = concat!("A [`", stringify!($id), "`].")] $variant($id),)*
        }

        $(impl From<$id> for Item {
            fn from(id: $id) -> Item {
                Item::$variant(id)
            }
        })*
    };
}

items! {
    Class(ClassId),
    Field(FieldId),
    Function(FuncId),
    Global(GlobalId),
}

impl ModuleBuilder {
    /// Applies `attribute` to a class, field, function or global. Returns an error if that kind of item does not accept
    /// it.
    pub fn attribute(&mut self, item: impl Into<Item>, attribute: Attribute<'_>) -> BuildResult {
        let symbol = match attribute {
            Attribute::Symbol(text) | Attribute::VariantSymbol(_, text) => Some(self.intern_name(text)?),
            _ => None,
        };
        let reject_attribute = |builder: &Self, item_kind| {
            Err(builder.create_error(format!("`{attribute:?}` cannot stand on a {item_kind}")))
        };
        match item.into() {
            Item::Class(class) => {
                self.check_handle(&class).and_then(|()| self.check_classes_mutable())?;
                let attributes = &mut self.module.decls.classes[class].attributes;
                match attribute {
                    Attribute::Final => attributes.is_final = true,
                    Attribute::Align(align) => attributes.align = Some(align),
                    Attribute::Packed => attributes.packed = true,
                    Attribute::NonPod => attributes.nonpod = true,
                    Attribute::NonTrivial => attributes.nontrivial = true,
                    Attribute::Symbol(_) => attributes.symbol = symbol,
                    Attribute::Linkage(linkage) => attributes.linkage = linkage,
                    _ => return reject_attribute(self, "class"),
                }
            }
            Item::Field(field) => {
                self.check_handle(&field).and_then(|()| self.check_classes_mutable())?;
                let attributes = &mut self.module.decls.fields[field].attributes;
                match attribute {
                    Attribute::Align(align) => attributes.align = Some(align),
                    Attribute::Packed => attributes.packed = true,
                    Attribute::NoUniqueAddress => attributes.no_unique_address = true,
                    _ => return reject_attribute(self, "field"),
                }
            }
            Item::Function(function) => {
                self.check_handle(&function)?;
                if self.decls()[function].this_class().is_some() {
                    self.check_classes_mutable()?;
                }
                let attributes = &mut self.module.decls.functions[function].attributes;
                match attribute {
                    Attribute::Final => attributes.is_final = true,
                    Attribute::Symbol(_) => attributes.symbol = symbol,
                    Attribute::VariantSymbol(variant, _) => attributes.variant_symbols[variant as usize] = symbol,
                    Attribute::Linkage(linkage) => attributes.linkage = linkage,
                    Attribute::NoInline => attributes.noinline = true,
                    Attribute::Cold => attributes.cold = true,
                    Attribute::NoReturn => attributes.noreturn = true,
                    Attribute::NoExcept => attributes.noexcept = true,
                    Attribute::Throws => attributes.noexcept = false,
                    Attribute::Startup => attributes.startup = true,
                    _ => return reject_attribute(self, "function"),
                }
            }
            Item::Global(global) => {
                self.check_handle(&global)?;
                let attributes = &mut self.module.decls.globals[global].attributes;
                match attribute {
                    Attribute::Align(align) => attributes.align = Some(align),
                    Attribute::Symbol(_) => attributes.symbol = symbol,
                    Attribute::Linkage(linkage) => attributes.linkage = linkage,
                    Attribute::ThreadLocal => attributes.thread_local = true,
                    _ => return reject_attribute(self, "global"),
                }
            }
        }
        Ok(())
    }
}
