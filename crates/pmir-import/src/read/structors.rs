//! Constructors and destructors.
//!
//! The IR supplies those that a class does not declare, from what it can see. C++ sees more: default member
//! initialisers, templates, deleted functions, opaque fields. So each non-trivial one is declared, even an implicit one.

use pmir_ir::{Access, FunctionKind, ItemName, Signature, Type, Variant};

use super::Reader;
use super::functions::{CONSTEVAL, NO_NAME, dispatch, is_consteval, linkage};
use super::records::{INHERITED, Owner, may_inherit_constructors};
use super::types::ConvertedSignature;
use crate::UNAVAILABLE_SYMBOL;
use crate::clang::{Cursor, Kind, Shape, Ty};
use crate::companion::{Entry, Offer};
use crate::discover::is_needed;
use crate::model::{Callable, Record};

/// What holds for a class together with its bases and fields, at any depth.
#[derive(Clone, Copy, Default)]
pub(super) struct Parts {
    has_virtual_base: bool,
    has_instance: bool,
    /// Moving one runs code.
    move_has_work: bool,
}

impl<'s> Reader<'_, 's> {
    /// `None` for a trivial one, which the IR supplies.
    pub(super) fn read_structor(
        &mut self,
        owner: &Owner<'_, 's>,
        structor: Cursor<'s>,
    ) -> Result<Option<Callable>, String> {
        let (is_dtor, ty) = (structor.kind() == Kind::Destructor, structor.ty());
        if self.is_trivial(owner, structor) {
            return Ok(None);
        }
        if !is_dtor && is_consteval(structor) {
            return Err(CONSTEVAL.to_owned());
        }
        let ConvertedSignature { signature, params_are_exact, .. } = self.convert_signature(ty)?;
        // A constructor has no name that could say what its types lose.
        if !params_are_exact {
            let others = owner.methods.iter().filter(|it| it.kind() == Kind::Constructor && it.id() != structor.id());
            let mut signatures =
                others.filter(|it| is_needed(**it, owner.entity.need)).map(|it| self.convert_signature(it.ty()));
            if signatures.any(|other| other.is_ok_and(|other| other.signature == signature)) {
                return Err("the IR cannot tell it from another constructor".to_owned());
            }
        }
        let mut callable = self.structor(owner, is_dtor, signature);
        let is_inline = self.needs_emitting(structor);
        callable.function.dispatch = dispatch(structor);
        callable.function.attributes.linkage = linkage(is_inline);
        callable.function.attributes.is_final = structor.is_virtual() && structor.has_attribute(Kind::Final);
        callable.function.attributes.noexcept = match owner.entity.traits {
            Some(traits) if is_dtor && traits.destructible => traits.nothrow_destructible,
            // libclang does not evaluate the condition, and it is safe to expect a throw.
            _ if is_dtor => !structor.printed().replace("noexcept(true)", "").contains("noexcept("),
            _ => ty.is_noexcept(),
        };
        if structor.is_deleted() || owner.cursor.is_unnamed() {
            return Ok(Some(self.unavailable(callable)));
        }

        // g++ inherits a default constructor where Clang declares one, so the two name it differently.
        if is_inline
            && structor.is_defaulted()
            && !is_dtor
            && ty.params().len() == 0
            && owner.entity.traits.is_some_and(|traits| traits.default_constructible)
            && may_inherit_constructors(owner.cursor)
            && let offer = self.offer(owner, structor)
            && let Some(wrapped) = self.wrapped(owner, &callable, None, offer)
        {
            return Ok(Some(wrapped));
        }

        let mut symbols = structor.variant_symbols().into_iter();
        let base = symbols.next().ok_or("Clang gives it no symbol")?;
        if !is_dtor && structor.name() != owner.cursor.name() && base.contains("CI2") {
            return Err(INHERITED.to_owned());
        }
        // Without virtual bases the two variants are one function, and where that is inline Clang emits only one name.
        let is_shared = is_inline && !self.parts(owner.entity.ty).has_virtual_base;
        let complete = symbols.next().unwrap_or_else(|| structor.symbol());
        let complete = if is_shared { base.clone() } else { complete };
        let deleting = symbols.next();
        if is_inline {
            callable.entries = self.structor_entries(owner, structor, &complete, &base, deleting.as_deref());
            if callable.entries.is_empty() && !is_dtor {
                let reason = "it is inline, and only its class's friends can call it";
                return Err(if owner.spelling.is_some() { reason } else { NO_NAME }.to_owned());
            }
        }
        for (variant, symbol) in
            [(Variant::Complete, Some(complete)), (Variant::Base, Some(base)), (Variant::Deleting, deleting)]
        {
            callable.function.attributes.variant_symbols[variant as usize] = symbol.map(|symbol| self.name(&symbol));
        }
        Ok(Some(callable))
    }

    fn is_trivial(&mut self, owner: &Owner<'_, 's>, structor: Cursor<'s>) -> bool {
        let is_dtor = structor.kind() == Kind::Destructor;
        match owner.entity.traits {
            _ if structor.is_virtual() => false,
            Some(traits) if is_dtor => traits.trivial_dtor,
            _ if !structor.is_defaulted() => false,
            None => true,
            Some(traits) if structor.is_copy_constructor() => traits.trivial_copy_ctor,
            Some(traits) if structor.is_move_constructor() => {
                traits.passed_by_value || !self.parts(owner.entity.ty).move_has_work
            }
            Some(traits) => traits.trivial_default_ctor,
        }
    }

    fn structor_entries(
        &mut self,
        owner: &Owner<'_, 's>,
        structor: Cursor<'s>,
        complete: &str,
        base: &str,
        deleting: Option<&str>,
    ) -> Vec<Entry> {
        let (Some(class), Some(cxx)) = (&owner.spelling, self.cxx_signature(structor.ty(), "")) else { return vec![] };
        let (offer, is_dtor) = (self.offer(owner, structor), structor.kind() == Kind::Destructor);
        let is_abstract = owner.entity.traits.is_none_or(|traits| traits.is_abstract);
        let mut entries = Vec::new();
        if structor.access() == Access::Public && (is_dtor || !is_abstract) {
            entries.push(match is_dtor {
                true => Entry::destruction(complete, deleting, class, offer),
                false => Entry::construction(complete, class, &cxx, offer),
            });
        }
        if (entries.is_empty() || complete != base) && can_be_base(owner) {
            entries.push(match is_dtor {
                true => Entry::subclass(base, class, offer.max(self.subclass_offer(owner))),
                false => Entry::base_construction(base, class, &cxx, offer.max(self.subclass_offer(owner))),
            });
            entries.extend(deleting.map(|deleting| Entry::subclass(deleting, class, Offer::OnRequest)));
        }
        entries
    }

    /// An entry for a virtual method that only a vtable can name.
    pub(super) fn subclass_entry(&mut self, owner: &Owner<'_, 's>, symbol: &str, offer: Offer) -> Option<Entry> {
        let class = owner.spelling.as_ref().filter(|_| can_be_base(owner))?;
        Some(Entry::subclass(symbol, class, offer.max(self.subclass_offer(owner))))
    }

    /// A subclass instantiates the destructor and the virtual methods of every base.
    fn subclass_offer(&mut self, owner: &Owner<'_, 's>) -> Offer {
        let is_written = |method: &Cursor| method.kind() == Kind::Destructor && !method.is_defaulted();
        let has_instance_base = bases_at_any_depth(owner.entity.ty).iter().any(|&base| is_instance(base));
        let dtor_is_safe = owner.methods.iter().any(is_written) || !self.parts(owner.entity.ty).has_instance;
        if dtor_is_safe && !has_instance_base { Offer::Always } else { Offer::OnRequest }
    }

    /// Code that is first compiled where it is used may not compile, so it is emitted only on request.
    pub(super) fn offer(&mut self, owner: &Owner<'_, 's>, member: Cursor<'s>) -> Offer {
        let instantiates =
            member.pattern().is_some() || (member.is_defaulted() && self.parts(owner.entity.ty).has_instance);
        if instantiates { Offer::OnRequest } else { Offer::Always }
    }

    /// Declares the default and copy constructors that the IR would otherwise get wrong.
    pub(super) fn complete_constructors(&mut self, owner: &Owner<'_, 's>, record: &mut Record) {
        let Some(traits) = owner.entity.traits.filter(|traits| !traits.pod) else { return };
        let ctors = || record.functions.iter().filter(|it| it.function.kind == FunctionKind::Ctor(owner.class));
        let takes_nothing = |ctor: &Callable| {
            self.model.decls.types.signature(ctor.function.ty).is_some_and(|signature| signature.params.is_empty())
        };
        let (has_default, mut has_any) = (ctors().any(takes_nothing), ctors().next().is_some());
        let is_usable = |method: &Cursor| is_needed(*method, owner.entity.need);
        let declared = || owner.methods.iter().filter(|method| method.kind() == Kind::Constructor);

        let copies: Vec<_> = declared().filter(|ctor| ctor.is_copy_constructor()).collect();
        let usable = || copies.iter().filter(|copy| is_usable(copy));
        if !traits.passed_by_value && !copies.is_empty() && !usable().any(|copy| copy.ty().params().len() == 1) {
            let source = self.reference_to(self.model.decls[owner.class].ty);
            let copy = self.structor(owner, false, Signature::new([source], Type::VOID));
            // It has default arguments.
            let written = usable().find(|copy| copy.access() == Access::Public && !traits.is_abstract);
            let source = written.and_then(|copy| self.speller.source(copy.ty().params().next()?));
            let wrapped = source.and_then(|source| self.wrapped(owner, &copy, Some(&source), Offer::OnRequest));
            record.functions.push(wrapped.unwrap_or_else(|| self.unavailable(copy)));
            has_any = true;
        }
        if has_default {
            return;
        }
        let mut default = self.structor(owner, false, Signature::new([], Type::VOID));
        default.function.attributes.linkage = linkage(true);
        let written = declared().find(|ctor| ctor.ty().params().len() == 0 && is_usable(ctor));
        // It is a template, or has default arguments.
        let is_wrapped = written.is_none() && traits.default_constructible;
        match (written, is_wrapped.then(|| self.wrapped(owner, &default, None, Offer::OnRequest)).flatten()) {
            (Some(ctor), _) if traits.trivial_default_ctor => {
                let symbols = [ctor.symbol(), ctor.variant_symbols().swap_remove(0)];
                let [complete, base] = symbols.map(|symbol| Some(self.name(&symbol)));
                default.function.attributes.variant_symbols = [complete, base, None];
                default.function.attributes.noexcept = true;
                default.is_empty = true;
                record.functions.extend(has_any.then_some(default));
            }
            (_, Some(wrapped)) => record.functions.push(wrapped),
            _ if has_any => {}
            _ => record.functions.push(self.unavailable(default)),
        }
    }

    /// The default constructor `ctor`, or the one that copies a `source`, as a function of the companion.
    fn wrapped(
        &mut self,
        owner: &Owner<'_, 's>,
        ctor: &Callable,
        source: Option<&str>,
        offer: Offer,
    ) -> Option<Callable> {
        let (class, mangled) = (owner.spelling.as_ref()?, owner.entity.mangled_name.as_ref()?);
        if self.parts(owner.entity.ty).has_virtual_base {
            return None;
        }
        let symbol = format!("pmir_{}_{mangled}", if source.is_some() { "copy" } else { "construct" });
        let (mut function, name) = (ctor.function.clone(), Some(self.name(&symbol)));
        function.attributes.variant_symbols = [name, name, None];
        function.attributes.linkage = linkage(true);
        Some(Callable {
            function,
            is_empty: false,
            entries: vec![Entry::wrapped_construction(&symbol, class, source, offer)],
        })
    }

    fn structor(&mut self, owner: &Owner<'_, 's>, is_dtor: bool, signature: Signature) -> Callable {
        let mut path = self.model.decls[owner.class].path.clone();
        path.push(self.name(if is_dtor { "dtor" } else { "ctor" }));
        let kind = if is_dtor { FunctionKind::Dtor } else { FunctionKind::Ctor };
        let function = self.function(ItemName::Cxx(path), kind(owner.class), signature);
        Callable { function, is_empty: false, entries: Vec::new() }
    }

    /// Gives it a symbol that nothing defines, so that a use fails to link.
    fn unavailable(&self, mut structor: Callable) -> Callable {
        let symbol = Some(self.name(UNAVAILABLE_SYMBOL));
        structor.function.attributes.variant_symbols =
            [symbol, symbol, symbol.filter(|_| structor.function.is_virtual())];
        structor
    }

    fn parts(&mut self, class: Ty<'s>) -> Parts {
        if let Some(&known) = self.parts.get(&class.id()) {
            return known;
        }
        let methods = class.methods();
        let moving = methods.iter().find(|method| method.is_move_constructor());
        let moving = moving.or_else(|| methods.iter().find(|method| method.is_copy_constructor()));
        let mut parts = Parts {
            has_virtual_base: false,
            has_instance: is_instance(class),
            move_has_work: moving.is_some_and(|ctor| !ctor.is_defaulted()) || methods.iter().any(|it| it.is_virtual()),
        };
        let bases = class.bases().into_iter().map(|base| (base.ty(), Some(base.is_virtual_base())));
        for (mut ty, is_virtual_base) in bases.chain(class.fields().into_iter().map(|field| (field.ty(), None))) {
            while let Shape::Array(_, element) = ty.shape() {
                ty = element;
            }
            if ty.record().is_some() {
                let inner = self.parts(ty.unqualified());
                parts.has_virtual_base |=
                    is_virtual_base.is_some_and(|is_virtual| is_virtual || inner.has_virtual_base);
                parts.has_instance |= inner.has_instance;
                parts.move_has_work |= inner.move_has_work || parts.has_virtual_base;
            }
        }
        self.parts.insert(class.id(), parts);
        parts
    }
}

fn is_instance(class: Ty) -> bool {
    class.record().is_some_and(|record| record.pattern().is_some())
}

/// `class` and its bases, each once.
fn bases_at_any_depth(class: Ty) -> Vec<Ty> {
    let (mut found, mut seen, mut next) = (vec![class], rustc_hash::FxHashSet::default(), 0);
    while let Some(&class) = found.get(next) {
        found.extend(class.bases().into_iter().map(Cursor::ty).filter(|base| seen.insert(base.id())));
        next += 1;
    }
    found
}

fn can_be_base(owner: &Owner) -> bool {
    let forbids = |method: &Cursor| {
        method.kind() == Kind::Destructor
            && (method.access() == Access::Private || method.is_deleted() || method.has_attribute(Kind::Final))
    };
    !owner.is_final && owner.cursor.kind() == Kind::Class && !owner.methods.iter().any(forbids)
}
