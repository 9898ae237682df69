//! Functions and methods.

use std::hash::BuildHasher;

use pmir_ir::{
    Access, Constness, Dispatch, Function, FunctionKind, ItemName, Linkage, PointerKind, Signature, Type, TypeKind,
};
use rustc_hash::FxBuildHasher;

use super::Reader;
use super::allocation::may_give_null;
use super::records::Owner;
use super::types::ConvertedSignature;
use crate::clang::{Cursor, Kind, RefQualifier, Shape, Ty};
use crate::companion::{CxxSignature, Entry, Offer};
use crate::model::Callable;
use crate::{NOT_CALLABLE, spell};

pub(super) const CONSTEVAL: &str = "it is `consteval`, so it has no code";
pub(super) const NO_NAME: &str = "it is inline, and C++ source cannot name one of its types";

impl<'s> Reader<'_, 's> {
    /// A function that is not a member.
    pub(super) fn read_function(&mut self, first: Cursor<'s>) -> Result<Callable, String> {
        if first.is_deleted() {
            return Err("deleted".to_owned());
        }
        if is_consteval(first) {
            return Err(CONSTEVAL.to_owned());
        }
        if first.pattern().is_some() {
            return Err("a specialisation of a template; an inline function can call it".to_owned());
        }
        let latest = self.discovery.scan.latest(first);
        let (cursor, ty) = (latest.unwrap_or(first), first.ty());
        let ConvertedSignature { signature, params_are_exact, .. } = self.convert_signature(ty)?;
        let (own_name, mut symbol) = (cursor.name(), cursor.symbol());
        let is_static = !cursor.has_external_linkage();
        let name = match () {
            () if symbol == own_name && !is_static => ItemName::Symbol(self.name(&symbol)),
            () if params_are_exact => ItemName::Cxx(self.member_path(cursor, &own_name)),
            () => ItemName::Cxx(self.member_path(cursor, &self.readable(name_with_params(&own_name, ty)))),
        };
        let mut entries = Vec::new();
        if is_static || cursor.is_inline() {
            let cxx = self.cxx_signature(ty, "").ok_or(NO_NAME)?;
            let qualified = format!("::{}{own_name}", self.speller.scope(cursor));
            entries.push(match () {
                () if !is_static && latest.is_some() => Entry::address(&symbol, &cxx, &qualified, Offer::Always),
                () if !is_static => Entry::hidden_friend(&symbol, &cxx, &own_name),
                () if ty.is_variadic() => return Err("it is `static` and variadic, so nothing can call it".to_owned()),
                () => {
                    // Another header's function of this name must not take its place in a link.
                    symbol = format!("pmir_static{symbol}_{:x}", self.fingerprint(cursor));
                    Entry::forwarder(
                        &symbol,
                        &cxx,
                        &qualified,
                        if cursor.is_inline() { Offer::Always } else { Offer::OnRequest },
                    )
                }
            });
        }
        let mut function = self.function(name, FunctionKind::Free, signature);
        function.attributes.symbol = matches!(function.name, ItemName::Cxx(_)).then(|| self.name(&symbol));
        function.attributes.noexcept = ty.is_noexcept();
        function.attributes.linkage = linkage(!entries.is_empty());
        Ok(Callable { function, is_empty: false, entries })
    }

    /// A method or static member function; `None` for an assignment that `copy` does.
    pub(super) fn read_method(
        &mut self,
        owner: &Owner<'_, 's>,
        method: Cursor<'s>,
    ) -> Result<Option<Callable>, String> {
        let (ty, own_name, is_virtual) = (method.ty(), method.name(), method.is_virtual());
        let copies_bytes = owner.entity.traits.is_none_or(|traits| traits.pod || traits.trivially_copyable);
        if method.is_defaulted() && own_name == "operator=" && !is_virtual && copies_bytes {
            return Ok(None);
        }
        if !is_virtual && is_consteval(method) {
            return Err(CONSTEVAL.to_owned());
        }
        if may_give_null(method) {
            return Err("its `noexcept` has a condition, which decides whether `new` may give null".to_owned());
        }
        let converted = self.convert_signature(ty);
        if let (Err(reason), false) = (&converted, is_virtual) {
            return Err(reason.clone());
        }
        let symbol = method.symbol();
        let is_volatile = symbol.starts_with("_ZNV") || symbol.starts_with("_ZNrV");
        // Overriding goes by name in the IR too. So whatever its types lose goes into the name, which depends on
        // nothing but the C++ signature.
        let suffix = format!("{}{}", if is_volatile { " volatile" } else { "" }, ty.ref_qualifier().suffix());
        let is_conversion = method.kind() == Kind::Conversion;
        let full_name = || match is_conversion {
            true => format!("operator {}(){suffix}", ty.result().spelling()),
            false => name_with_params(&own_name, ty) + &suffix,
        };
        let (name, mut signature) = match converted {
            Ok(it) if !it.params_are_exact || (is_conversion && !it.result_is_exact) => (full_name(), it.signature),
            Ok(it) if is_conversion && suffix.is_empty() => ("operator cast".to_owned(), it.signature),
            Ok(it) if is_conversion => (full_name(), it.signature),
            Ok(it) if matches!(own_name.as_str(), "ctor" | "dtor") => (full_name(), it.signature),
            Ok(it) => (format!("{own_name}{suffix}"), it.signature),
            Err(reason) => {
                self.omit(method, format!("it keeps its slot, but cannot be called: {reason}"));
                (format!("{} {NOT_CALLABLE}", full_name()), Signature::new([], self.pointer_result(ty)))
            }
        };
        if method.is_const() {
            signature.constness = Constness::Const;
        }

        let needs_emitting = self.needs_emitting(method) && !method.is_deleted();
        let mut entries = Vec::new();
        if needs_emitting {
            let qualifiers = format!("{}{suffix}", if method.is_const() { " const" } else { "" });
            match self.method_entry(owner, method, &symbol, &qualifiers) {
                Some(entry) => entries.push(entry),
                None if !is_virtual => return Err(NO_NAME.to_owned()),
                None => {}
            }
        }
        let kind = if is_static(method, &symbol) { FunctionKind::Static } else { FunctionKind::Method };
        let name = ItemName::Cxx(self.member_path(method, &self.readable(name)));
        let mut function = self.function(name, kind(owner.class), signature);
        function.dispatch = dispatch(method);
        function.attributes.symbol = Some(self.name(&symbol));
        function.attributes.linkage = linkage(self.is_inline(method) || needs_emitting);
        function.attributes.is_final = is_virtual && method.has_attribute(Kind::Final);
        function.attributes.noexcept = is_noexcept(method);
        Ok(Some(Callable { function, is_empty: false, entries }))
    }

    fn method_entry(
        &mut self,
        owner: &Owner<'_, 's>,
        method: Cursor<'s>,
        symbol: &str,
        qualifiers: &str,
    ) -> Option<Entry> {
        let (class, ty, offer) = (owner.spelling.as_deref()?, method.ty(), self.offer(owner, method));
        if method.is_virtual() && method.access() != Access::Public {
            return self.subclass_entry(owner, symbol, offer);
        }
        let cxx = self.cxx_signature(ty, qualifiers)?;
        let name = match method.kind() {
            Kind::Conversion => format!("operator pmir_id<{}>", cxx.result),
            _ => method.name(),
        };
        let scope = spell::without_keyword(class);
        Some(match () {
            () if is_static(method, symbol) => Entry::address(symbol, &cxx, &format!("::{scope}::{name}"), offer),
            () if !method.is_virtual() => Entry::method(symbol, class, &cxx, &format!("::{scope}::{name}"), offer),
            () => {
                let reference = if ty.ref_qualifier() == RefQualifier::Rvalue { "&&" } else { "&" };
                let object = format!("{class}{} {reference}", qualifiers.trim_end_matches([' ', '&']));
                Entry::virtual_call(symbol, class, &object, &cxx, &name, offer)
            }
        })
    }

    /// A hash of the file that holds `declaration`.
    fn fingerprint(&mut self, declaration: Cursor<'s>) -> u64 {
        let Some(file) = declaration.file() else { return 0 };
        *self.fingerprints.entry(file).or_insert_with(|| FxBuildHasher.hash_one(std::fs::read(file.name()).ok()))
    }

    /// The result, if it is a pointer or reference to a class: whether that is covariant decides the slot.
    fn pointer_result(&mut self, function: Ty<'s>) -> Type {
        match function.result().shape() {
            Shape::Pointer(_, to) if to.record().is_some() => {
                self.convert(function.result()).map_or(Type::VOID, |converted| converted.ty)
            }
            _ => Type::VOID,
        }
    }

    pub(super) fn function(&mut self, name: ItemName, kind: FunctionKind, signature: Signature) -> Function {
        let decls = &mut self.model.decls;
        Function::new(name, kind, decls.types.function(signature), decls.sources.reserve(1))
    }

    pub(super) fn reference_to(&self, ty: Type) -> Type {
        self.model.decls.types.intern(TypeKind::Pointer(PointerKind::Reference, Constness::Const, ty))
    }

    pub(super) fn is_inline(&self, function: Cursor<'s>) -> bool {
        function.is_inline() || self.discovery.scan.latest(function).is_some_and(Cursor::is_inline)
    }

    /// Whether a member's code is made by whoever uses it, so that no library need hold it.
    pub(super) fn needs_emitting(&self, member: Cursor<'s>) -> bool {
        self.is_inline(member)
            || (member.pattern().is_some() && (!member.is_pure() || member.kind() == Kind::Destructor))
    }

    pub(super) fn cxx_signature(&mut self, function: Ty<'s>, qualifiers: &str) -> Option<CxxSignature> {
        Some(CxxSignature {
            result: self.speller.source(function.result())?,
            params: function.params().map(|param| self.speller.source(param)).collect::<Option<_>>()?,
            variadic: function.is_variadic(),
            qualifiers: qualifiers.to_owned(),
        })
    }
}

/// `f(volatile int *, ...)`
fn name_with_params(name: &str, function: Ty) -> String {
    let params: Vec<_> =
        function.params().map(Ty::spelling).chain(function.is_variadic().then(|| "...".into())).collect();
    format!("{name}({})", params.join(", "))
}

/// Whether it has no `this`. A method with an explicit object parameter is called like a static one.
fn is_static(method: Cursor, symbol: &str) -> bool {
    method.is_static() || symbol.starts_with("_ZNH")
}

pub(super) fn is_consteval(function: Cursor) -> bool {
    let head = |printed: &str| printed.split('(').next().is_some_and(|head| head.contains("consteval "));
    function.is_inline() && function.pattern().is_none() && head(&function.printed())
}

/// An overrider is as strict as what it overrides, even where Clang has yet to work out its own specification.
fn is_noexcept(method: Cursor) -> bool {
    method.ty().is_noexcept() || (method.is_virtual() && method.overridden().into_iter().any(is_noexcept))
}

pub(super) fn dispatch(method: Cursor) -> Dispatch {
    match () {
        () if !method.is_virtual() => Dispatch::Direct,
        () if method.is_pure() => Dispatch::Pure,
        () if method.is_deleted() => Dispatch::Deleted,
        () => Dispatch::Virtual,
    }
}

pub(super) fn linkage(is_inline: bool) -> Linkage {
    if is_inline { Linkage::Inline } else { Linkage::External }
}
