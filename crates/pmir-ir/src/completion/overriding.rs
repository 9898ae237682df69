//! Determines which functions override which, and finds the final overriders that make a class abstract or ill-formed.
//!
//! Functions that can override each other share an [`OverrideKey`]. Classes are processed bases first. Each records
//! only the final overriders that can affect a derived class, so a hierarchy without pure functions and virtual bases
//! needs no per-class copy of its virtual functions.

use std::collections::BTreeMap;
use std::rc::Rc;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::hierarchy::MAX_LINEAR_SEARCH_BASES;
use crate::*;

impl Decls {
    /// Returns the name of `function` and its type without the result. Two overloads must differ in this key, and an
    /// overrider has the key of the function that it overrides. A conversion function keeps its result type.
    pub fn overload_key(&self, function: FuncId) -> (Name, Type) {
        let (name, signature) = (self[function].name.last(), self.signature(function));
        if signature.result == Type::VOID || &self[name] == "operator cast" {
            return (name, self[function].ty);
        }
        (name, self.types.function(Signature { result: Type::VOID, ..signature.clone() }))
    }
}

/// The state that is carried from base classes to derived ones.
pub(super) struct OverrideResolver {
    keys: FxHashMap<(Name, Type), OverrideKey>,
    /// The virtual function that each class declares for each key.
    declared: FxHashMap<(ClassId, OverrideKey), FuncId>,
    /// The final overriders in each class's non-virtual part that can affect a derived class: the pure ones, and those
    /// that may override a function of a virtual base. An overrider occurs once for each subobject.
    final_overriders: SecondaryMap<ClassId, Option<Rc<[FuncId]>>>,
    /// For each class with many direct bases, and each key, the direct bases that declare or inherit it, in order.
    bases_by_key: FxHashMap<ClassId, FxHashMap<OverrideKey, SmallVec<ClassId, 2>>>,
}

impl OverrideResolver {
    pub(super) fn new(decls: &Decls) -> Self {
        let final_overriders = SecondaryMap::with_capacity(decls.classes.len());
        Self {
            keys: FxHashMap::default(),
            declared: FxHashMap::default(),
            final_overriders,
            bases_by_key: FxHashMap::default(),
        }
    }

    pub(super) fn intern_key(&mut self, decls: &Decls, function: FuncId) -> OverrideKey {
        let next = OverrideKey::new(self.keys.len());
        *self.keys.entry(decls.overload_key(function)).or_insert(next)
    }

    /// Marks the overriders in `class` as virtual and checks them, and computes whether it is polymorphic or abstract.
    pub(super) fn resolve_overrides(&mut self, decls: &mut Decls, class: ClassId, errors: &mut Vec<Diagnostic>) {
        let has_polymorphic_base = decls[class].bases.iter().any(|base| decls[base.class].facts.polymorphic);
        if decls[class].bases.len() > MAX_LINEAR_SEARCH_BASES {
            self.bases_by_key.insert(class, group_bases_by_key(decls, class));
        }
        let mut declared_virtuals = Vec::new();
        for index in 0..decls[class].functions.len() {
            let id = decls[class].functions[index];
            if matches!(decls[id].kind, FunctionKind::Ctor(_)) {
                continue;
            }
            let key = if has_polymorphic_base { self.keys.get(&decls.overload_key(id)).copied() } else { None };
            let overridden = key.map(|key| self.find_overridden(decls, class, key)).unwrap_or_default();
            errors.extend(overridden.iter().find_map(|&base| check_override(decls, id, base).err()));
            if matches!(decls[id].kind, FunctionKind::Static(_)) {
                continue;
            }
            let function = &mut decls.functions[id];
            if !overridden.is_empty() && !function.is_virtual() {
                function.dispatch = Dispatch::Virtual;
            }
            if function.is_virtual() {
                decls.functions[id].override_key = Some(self.intern_key(decls, id));
                declared_virtuals.push(id);
            } else if function.attributes.is_final {
                let message = format!("`{}` is `final`, but not virtual", decls.function_name(id));
                errors.push(Diagnostic::error(decls[id].span, message).help(
                    "only a method that is `virtual`, or has the name, parameters and `const` of a base's, can be `final`",
                ));
            }
        }
        self.declared.extend(declared_virtuals.iter().map(|&id| ((class, get_override_key(decls, id)), id)));
        let facts = &mut decls.classes[class].facts;
        facts.polymorphic = has_polymorphic_base || !declared_virtuals.is_empty();
        facts.dynamic = facts.polymorphic || !facts.virtual_bases.is_empty();

        self.final_overriders[class] = self.compute_non_virtual_overriders(decls, class, &declared_virtuals);
        decls.classes[class].facts.pure_final_overrider = self.check_final_overriders(decls, class, errors);
    }

    /// Returns the first declaration of `key` on each inheritance path from `class`.
    fn find_overridden(&self, decls: &Decls, class: ClassId, key: OverrideKey) -> SmallVec<FuncId, 2> {
        let mut found = SmallVec::new();
        let mut seen = FxHashSet::default();
        let mut stack: SmallVec<ClassId, 8> = SmallVec::from([class]);
        while let Some(next) = stack.pop() {
            if let Some(&function) = self.declared.get(&(next, key)) {
                found.push(function);
            } else if let Some(bases_by_key) = self.bases_by_key.get(&next) {
                stack.extend(
                    bases_by_key.get(&key).into_iter().flatten().rev().copied().filter(|&base| seen.insert(base)),
                );
            } else {
                let bases = decls[next].bases.iter().rev().map(|base| base.class);
                stack.extend(bases.filter(|&base| decls[base].facts.polymorphic && seen.insert(base)));
            }
        }
        found
    }

    fn get_final_overriders(&self, class: ClassId) -> &[FuncId] {
        self.final_overriders[class].as_deref().unwrap_or_default()
    }

    fn compute_non_virtual_overriders(
        &self,
        decls: &Decls,
        class: ClassId,
        declared_virtuals: &[FuncId],
    ) -> Option<Rc<[FuncId]>> {
        let Class { bases, facts, .. } = &decls[class];
        let inherited =
            (bases.iter().filter(|base| !base.is_virtual).flat_map(|base| self.get_final_overriders(base.class)))
                .filter(|&&id| {
                    declared_virtuals.is_empty() || !self.declared.contains_key(&(class, get_override_key(decls, id)))
                });
        let declared_virtuals = declared_virtuals
            .iter()
            .filter(|&&id| decls[id].dispatch == Dispatch::Pure || !facts.virtual_bases.is_empty());
        let final_overriders: Vec<FuncId> = inherited.chain(declared_virtuals).copied().collect();
        match bases.first() {
            _ if final_overriders.is_empty() => None,
            Some(base) if self.get_final_overriders(base.class) == final_overriders => {
                self.final_overriders[base.class].clone()
            }
            _ => Some(final_overriders.into()),
        }
    }

    /// Reports each function without a unique final overrider in `class`, and returns a pure final overrider if there
    /// is one.
    fn check_final_overriders(&self, decls: &Decls, class: ClassId, errors: &mut Vec<Diagnostic>) -> Option<FuncId> {
        let is_pure = |&id: &FuncId| decls[id].dispatch == Dispatch::Pure;
        let virtual_bases_of =
            |id: FuncId| &decls[decls[id].class().expect("a method has a class")].facts.virtual_bases;
        let virtual_bases = &decls[class].facts.virtual_bases;
        if virtual_bases.is_empty() {
            return self.get_final_overriders(class).iter().copied().find(is_pure);
        }
        let mut by_key = BTreeMap::<OverrideKey, SmallVec<(Option<ClassId>, FuncId), 2>>::new();
        for virtual_base in std::iter::once(None).chain(virtual_bases.iter().copied().map(Some)) {
            for &id in self.get_final_overriders(virtual_base.unwrap_or(class)) {
                by_key.entry(get_override_key(decls, id)).or_default().push((virtual_base, id));
            }
        }
        let mut pure = None;
        for (key, mut final_overriders) in by_key {
            if self.declared.contains_key(&(class, key)) {
                final_overriders.retain(|&(virtual_base, _)| virtual_base.is_none());
            }
            if final_overriders.len() > 1 {
                // An overrider dominates every declaration in the virtual bases of its own class.
                let dominated_bases: FxHashSet<ClassId> =
                    final_overriders.iter().flat_map(|&(_, id)| virtual_bases_of(id)).copied().collect();
                final_overriders.retain(|(virtual_base, _)| {
                    !virtual_base.is_some_and(|virtual_base| dominated_bases.contains(&virtual_base))
                });
                let mut overrider_by_base = FxHashMap::default();
                let mut overridden_bases = final_overriders
                    .iter()
                    .flat_map(|&(_, id)| virtual_bases_of(id).iter().map(move |&base| (base, id)));
                let conflict = overridden_bases.find_map(|(base, id)| {
                    let other = overrider_by_base.insert(base, id)?;
                    Some((*self.find_overridden(decls, base, key).first()?, [other, id]))
                });
                let is_inherited = |overriders: &[FuncId; 2]| {
                    let has_both =
                        |base: &Base| overriders.iter().all(|&id| self.get_final_overriders(base.class).contains(&id));
                    decls[class].bases.len() == 1
                        || (overriders[0] != overriders[1] && decls[class].bases.iter().any(has_both))
                };
                if let Some((overridden, overriders)) = conflict.filter(|(_, overriders)| !is_inherited(overriders)) {
                    errors.push(create_ambiguous_overrider_error(decls, class, overridden, overriders));
                }
            }
            pure = pure.or_else(|| final_overriders.iter().map(|&(_, id)| id).find(is_pure));
        }
        pure
    }
}

fn group_bases_by_key(decls: &Decls, class: ClassId) -> FxHashMap<OverrideKey, SmallVec<ClassId, 2>> {
    let mut bases_by_key = FxHashMap::<_, SmallVec<_, _>>::default();
    for base in decls[class].bases.iter().map(|base| base.class).filter(|&base| decls[base].facts.polymorphic) {
        let functions = decls.iter_self_and_bases(base).flat_map(|ancestor| &decls[ancestor].functions);
        for key in functions.filter_map(|&function| decls[function].override_key) {
            let bases = bases_by_key.entry(key).or_default();
            if bases.last() != Some(&base) {
                bases.push(base);
            }
        }
    }
    bases_by_key
}

fn get_override_key(decls: &Decls, function: FuncId) -> OverrideKey {
    decls[function].override_key.expect("a virtual function has a key")
}

fn create_ambiguous_overrider_error(
    decls: &Decls,
    class: ClassId,
    overridden: FuncId,
    overriders: [FuncId; 2],
) -> Diagnostic {
    let (name, method) = (decls.class_name(class), decls.function_name(overridden));
    let error = Diagnostic::error(decls[class].span, format!("`{method}` has no unique final overrider in `{name}`"));
    let error = match overriders.map(|id| decls[id].span) {
        [only, _] if overriders[0] == overriders[1] => {
            error.label(only, format!("`{name}` inherits this overrider twice"))
        }
        [first, second] => error.label(first, "one overrider").label(second, "another overrider"),
    };
    error.help(format!("override it in `{name}` too"))
}

fn check_override(decls: &Decls, id: FuncId, base_id: FuncId) -> Result<(), Diagnostic> {
    let (function, base) = (&decls[id], &decls[base_id]);
    let error = |problem: &str| {
        let message =
            format!("`{}` cannot override `{}`: {problem}", decls.function_name(id), decls.function_name(base_id));
        Diagnostic::error(function.span, message).label(base.span, "the overridden function is declared here")
    };
    if matches!(function.kind, FunctionKind::Static(_)) {
        return Err(error("it is static"));
    }
    if base.attributes.is_final {
        return Err(error("that is `final`"));
    }
    let is_deleted = |function: &Function| function.dispatch == Dispatch::Deleted;
    if function.origin == Origin::UserDeclared && is_deleted(function) != is_deleted(base) {
        return Err(error("only one of them is deleted"));
    }
    if base.attributes.noexcept && !function.attributes.noexcept {
        return Err(error("it may throw, and that is `noexcept`")
            .help("an overrider of a `noexcept` function must be `noexcept` too"));
    }
    let (result, base_result) = (decls.signature(id).result, decls.signature(base_id).result);
    if result == base_result || [result, base_result].contains(&Type::ERROR) || is_covariant(decls, result, base_result)
    {
        return Ok(());
    }
    let (result, base_result) = (decls.type_name(result), decls.type_name(base_result));
    Err(error(&format!("it returns `{result}`, not `{base_result}`")).help(
        "an overrider returns the same type, or a pointer or reference to a class that has the other as an unambiguous base",
    ))
}

fn is_covariant(decls: &Decls, result: Type, base_result: Type) -> bool {
    let (&TypeKind::Pointer(kind, constness, to), &TypeKind::Pointer(base_kind, base_constness, base_to)) =
        (&decls[result], &decls[base_result])
    else {
        return false;
    };
    let classes = decls.types.class(to).zip(decls.types.class(base_to));
    kind == base_kind
        && (constness == Constness::Mutable || base_constness == Constness::Const)
        && classes.is_some_and(|(derived, base)| decls.find_unambiguous_base_path(derived, base).is_ok())
}
