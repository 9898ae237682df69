//! Declares the implicitly defined constructors and destructors, and the entry points (variants) of all constructors
//! and destructors.

use super::overriding::OverrideResolver;
use crate::*;

/// Declares the implicit destructor of `class`, unless it has a user-declared one. It must exist before overrides are
/// resolved, but can be classified only afterwards.
pub(super) fn declare_dtor(decls: &mut Decls, class: ClassId) {
    let user_declared = decls[class].functions.iter().copied().find(|&id| decls[id].kind == FunctionKind::Dtor(class));
    let dtor = user_declared.unwrap_or_else(|| {
        let noexcept = collect_subobjects(decls, class)
            .iter()
            .all(|subobject| is_noexcept(decls, decls[subobject.class].facts.dtor));
        declare_special_member(
            decls,
            FunctionKind::Dtor(class),
            "dtor",
            Vec::new(),
            Origin::ImplicitlyDefined,
            noexcept,
        )
    });
    decls.classes[class].facts.dtor = Some(dtor);
}

/// Classifies the implicit destructor, declares the implicit constructors, and declares all variants.
pub(super) fn complete_special_members(decls: &mut Decls, class: ClassId, overriding: &mut OverrideResolver) {
    let subobjects = collect_subobjects(decls, class);
    let dtor = decls[class].facts.dtor.expect("the destructor is declared first");
    let has_implicit_dtor = decls[dtor].origin != Origin::UserDeclared;
    if has_implicit_dtor {
        // The implicit destructor is appended again after the implicit constructors.
        decls.classes[class].functions.pop();
        let origin = classify_implicit_member(decls, class, &subobjects, |facts| facts.dtor, decls[dtor].is_virtual());
        let function = &mut decls.functions[dtor];
        function.origin = origin;
        if matches!(origin, Origin::ImplicitlyDeleted(_)) && function.is_virtual() {
            function.dispatch = Dispatch::Deleted;
        }
    }

    let ctors = || iter_constructors(decls, class);
    let class_type = decls[class].ty;
    let find_ctor_taking = |kind, constness| {
        let expected = TypeKind::Pointer(kind, constness, class_type);
        ctors().find(|&id| matches!(decls.signature(id).params[..], [param] if decls[param] == expected))
    };
    let find_ctor_by_reference =
        |kind| find_ctor_taking(kind, Constness::Const).or_else(|| find_ctor_taking(kind, Constness::Mutable));
    let (copy_ctor, move_ctor) =
        (find_ctor_by_reference(PointerKind::Reference), find_ctor_by_reference(PointerKind::RvalueReference));
    let default_ctor =
        ctors().filter(|&id| decls.signature(id).params.is_empty()).min_by_key(|&id| decls.signature(id).variadic);
    let has_ctor = ctors().next().is_some();
    let passed_by_address = decls[class].attributes.nontrivial
        || decls[class].facts.dynamic
        || !has_implicit_dtor
        || copy_ctor.or(move_ctor).is_some()
        || subobjects.iter().any(|subobject| decls[subobject.class].facts.passed_by_address);

    let declare_implicit_ctor =
        |decls: &mut Decls, params, get_member: fn(&ClassFacts) -> Option<FuncId>, deleted_by: Option<FuncId>| {
            let origin = match deleted_by {
                Some(deleted_by) => Origin::ImplicitlyDeleted(decls[deleted_by].span),
                None => classify_implicit_member(decls, class, &subobjects, get_member, decls[class].facts.dynamic),
            };
            let noexcept =
                subobjects.iter().all(|subobject| is_noexcept(decls, get_member(&decls[subobject.class].facts)));
            declare_special_member(decls, FunctionKind::Ctor(class), "ctor", params, origin, noexcept)
        };
    let default_ctor = if has_ctor {
        default_ctor
    } else {
        Some(declare_implicit_ctor(decls, Vec::new(), |facts| facts.default_ctor, None))
    };
    let copy_ctor = copy_ctor.unwrap_or_else(|| {
        let source = decls.types.intern(TypeKind::Pointer(
            PointerKind::Reference,
            infer_copy_constness(decls, &subobjects),
            class_type,
        ));
        declare_implicit_ctor(decls, vec![source], |facts| facts.copy_ctor, move_ctor)
    });
    let ctors = iter_constructors(decls, class).collect();
    let Class { facts, functions, .. } = &mut decls.classes[class];
    facts.ctors = ctors;
    (facts.default_ctor, facts.copy_ctor, facts.passed_by_address) = (default_ctor, Some(copy_ctor), passed_by_address);
    facts.move_ctor = move_ctor;
    if has_implicit_dtor {
        functions.push(dtor);
    }

    for index in 0..decls[class].functions.len() {
        declare_variants(decls, class, decls[class].functions[index], overriding);
    }
}

fn iter_constructors(decls: &Decls, class: ClassId) -> impl Iterator<Item = FuncId> {
    decls[class].functions.iter().copied().filter(move |&id| decls[id].kind == FunctionKind::Ctor(class))
}

/// A base, or a field of class type.
struct Subobject {
    step: ConstructionStep,
    class: ClassId,
}

fn collect_subobjects(decls: &Decls, class: ClassId) -> Vec<Subobject> {
    let steps = match decls[class].kind {
        ClassKind::Union => decls[class].fields.iter().map(|&field| ConstructionStep::Field(field)).collect(),
        _ => decls.collect_construction_steps(class),
    };
    steps.into_iter().filter_map(|step| Some(Subobject { step, class: decls.step_class(step)? })).collect()
}

fn is_noexcept(decls: &Decls, function: Option<FuncId>) -> bool {
    function.is_none_or(|function| decls[function].attributes.noexcept)
}

/// Determines whether an implicit special member of `class` is trivial, non-trivial or deleted. `get_member` returns
/// the corresponding member of a subobject's class.
fn classify_implicit_member(
    decls: &Decls,
    class: ClassId,
    subobjects: &[Subobject],
    get_member: fn(&ClassFacts) -> Option<FuncId>,
    is_inherently_nontrivial: bool,
) -> Origin {
    let filter_usable = |id: Option<FuncId>| {
        id.filter(|&id| {
            !matches!(decls[id].origin, Origin::ImplicitlyDeleted(_)) && decls[id].dispatch != Dispatch::Deleted
        })
    };
    let is_abstract = decls[class].facts.pure_final_overrider.is_some();
    let mut is_nontrivial = is_inherently_nontrivial;
    for subobject in subobjects {
        let facts = &decls[subobject.class].facts;
        let function = filter_usable(get_member(facts)).filter(|_| filter_usable(facts.dtor).is_some());
        let is_trivial = function.is_some_and(|function| decls[function].origin == Origin::Trivial);
        let is_deleted = match subobject.step {
            ConstructionStep::VirtualBase(_) if is_abstract => false,
            _ if decls[class].kind == ClassKind::Union => {
                !get_member(facts).is_some_and(|id| decls[id].origin == Origin::Trivial)
            }
            _ => function.is_none(),
        };
        if is_deleted {
            return Origin::ImplicitlyDeleted(decls.step_span(class, subobject.step));
        }
        is_nontrivial |= !is_trivial;
    }
    if is_nontrivial { Origin::ImplicitlyDefined } else { Origin::Trivial }
}

/// An implicit copy constructor takes a `const` source only if those of all subobjects do.
fn infer_copy_constness(decls: &Decls, subobjects: &[Subobject]) -> Constness {
    let mut sources = subobjects
        .iter()
        .filter_map(|subobject| decls[subobject.class].facts.copy_ctor)
        .map(|id| decls.signature(id).params[0]);
    let all_const = sources.all(|source| matches!(decls[source], TypeKind::Pointer(_, Constness::Const, _)));
    if all_const { Constness::Const } else { Constness::Mutable }
}

fn qualify_member_name(decls: &Decls, class: ClassId, name: &str) -> ItemName {
    let mut path = decls[class].path.clone();
    path.push(decls.names.intern(name));
    ItemName::Cxx(path)
}

fn add_member(decls: &mut Decls, class: ClassId, function: Function) -> FuncId {
    let id = decls.functions.push(function);
    decls.classes[class].functions.push(id);
    id
}

fn declare_special_member(
    decls: &mut Decls,
    kind: FunctionKind,
    name: &str,
    params: Vec<Type>,
    origin: Origin,
    noexcept: bool,
) -> FuncId {
    let (FunctionKind::Ctor(class) | FunctionKind::Dtor(class)) = kind else {
        unreachable!("only constructors and destructors are implicitly defined")
    };
    let ty = decls.types.function(Signature::new(params, Type::VOID));
    let attributes = FunctionAttributes { linkage: Linkage::Inline, noexcept, ..FunctionAttributes::default() };
    let function = Function::new(qualify_member_name(decls, class, name), kind, ty, decls[class].span);
    add_member(decls, class, Function { origin, attributes, ..function })
}

fn declare_variants(decls: &mut Decls, class: ClassId, of: FuncId, overriding: &mut OverrideResolver) {
    const CTOR: &[(Variant, &str)] = &[(Variant::Complete, "ctor.complete"), (Variant::Base, "ctor.base")];
    const DTOR: &[(Variant, &str)] =
        &[(Variant::Complete, "dtor.complete"), (Variant::Base, "dtor.base"), (Variant::Deleting, "dtor.deleting")];
    let variants = match (decls[of].kind, decls[of].origin) {
        (FunctionKind::Dtor(_), _) if decls[of].is_virtual() => DTOR,
        (FunctionKind::Dtor(_), Origin::UserDeclared | Origin::ImplicitlyDefined) => &DTOR[..2],
        (FunctionKind::Ctor(_), Origin::UserDeclared | Origin::ImplicitlyDefined) => CTOR,
        _ => return,
    };
    for &(variant, name) in variants {
        let source = &decls[of];
        let mut ty = source.ty;
        if variant == Variant::Base && !decls[class].facts.virtual_bases.is_empty() {
            let mut signature = decls.signature(of).clone();
            signature.params.insert(0, decls.types.pointer_to(Type::VOID_PTR));
            ty = decls.types.function(signature);
        }
        let symbol = source.attributes.variant_symbols[variant as usize];
        let function = Function {
            dispatch: if variant == Variant::Base { Dispatch::Direct } else { source.dispatch },
            origin: source.origin,
            attributes: FunctionAttributes { symbol, variant_symbols: [None; 3], ..source.attributes.clone() },
            ..Function::new(
                qualify_member_name(decls, class, name),
                FunctionKind::Variant { class, of, variant },
                ty,
                source.span,
            )
        };
        let id = add_member(decls, class, function);
        decls.functions[of].variants[variant as usize] = Some(id);
        if decls[id].is_virtual() {
            decls.functions[id].override_key = Some(overriding.intern_key(decls, id));
        }
    }
}
