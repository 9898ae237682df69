//! The rules for the direct bases and the members of one class.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::hierarchy::MAX_LINEAR_SEARCH_BASES;
use crate::well_formed::check_alignment;
use crate::*;

/// Checks the declarations in `class`. Invalid bases are removed, and invalid fields receive the error type.
pub(super) fn check_members(decls: &mut Decls, class: ClassId, errors: &mut Vec<Diagnostic>) {
    errors.extend(check_alignment(decls[class].attributes.align, decls[class].span).err());

    let mut base_spans = FxHashMap::default();
    let declared_bases = std::mem::take(&mut decls.classes[class].bases);
    let mut bases = Vec::with_capacity(declared_bases.len());
    for base in declared_bases {
        match check_base(decls, class, &base, &mut base_spans) {
            Ok(()) => bases.push(base),
            Err(error) => errors.push(error),
        }
    }
    decls.classes[class].bases = bases;

    for index in 0..decls[class].fields.len() {
        let field = decls[class].fields[index];
        if let Err(error) = decls.check_type(decls[field].ty, TypeUse::Variable, decls[field].span) {
            errors.push(error);
            decls.fields[field].ty = Type::ERROR;
        }
        errors.extend(check_field(decls, field).err());
    }
    errors.extend(decls[class].functions.iter().filter_map(|&function| check_function(decls, class, function).err()));
    check_names(decls, class, errors);
}

/// Computes the facts that let later queries on `class` avoid a scan of its bases or fields.
pub(super) fn index_members(decls: &mut Decls, class: ClassId) {
    let named_field_count = decls[class].fields.iter().filter(|&&field| decls[field].name.is_some()).count();
    let Class { bases, facts, .. } = &mut decls.classes[class];
    facts.named_field_count = named_field_count;
    if bases.len() > MAX_LINEAR_SEARCH_BASES {
        facts.direct_base_indices = bases.iter().map(|base| base.class).zip(0..).collect();
    }
}

pub(super) fn check_concrete_fields(decls: &Decls, class: ClassId, errors: &mut Vec<Diagnostic>) {
    let fields = decls[class].fields.iter().map(|&field| &decls[field]);
    errors.extend(fields.filter_map(|field| decls.check_concrete(field.ty, field.span).err()));
}

fn check_base(
    decls: &Decls,
    class: ClassId,
    base: &Base,
    base_spans: &mut FxHashMap<ClassId, Span>,
) -> Result<(), Diagnostic> {
    let declared = &decls[base.class];
    let error = |problem: &str| Diagnostic::error(base.span, format!("`{}` {problem}", decls.class_name(base.class)));
    if decls[class].kind == ClassKind::Union {
        return Err(Diagnostic::error(base.span, "a union cannot have bases"));
    }
    decls.check_complete(declared.ty, base.span)?;
    if declared.kind == ClassKind::Union {
        return Err(error("is a union, and cannot be a base").label(declared.span, "declared here"));
    }
    if declared.attributes.is_final {
        return Err(error("is final, and cannot be a base").label(declared.span, "declared `final` here"));
    }
    match base_spans.insert(base.class, base.span) {
        Some(first) => Err(error("is a direct base twice").label(first, "first named here")),
        None => Ok(()),
    }
}

fn check_field(decls: &Decls, id: FieldId) -> Result<(), Diagnostic> {
    let field = &decls[id];
    let error = |message: String| Err(Diagnostic::error(field.span, message));
    check_alignment(field.attributes.align, field.span)?;
    let is_reference = matches!(decls[field.ty], TypeKind::Pointer(kind, ..) if kind != PointerKind::Raw);
    if is_reference && decls[field.class].kind == ClassKind::Union {
        return error("a union cannot have a reference as a field".into());
    }
    let Some(width) = field.bit_width else {
        return if field.name.is_none() { error("only a bit-field may be unnamed".into()) } else { Ok(()) };
    };
    let type_name = || decls.type_name(field.ty);
    let bits = match decls[field.ty] {
        TypeKind::Error => return Ok(()),
        TypeKind::Scalar(scalar) | TypeKind::Enum(_, scalar) if !scalar.is_float() => scalar.bits(),
        _ => return error(format!("a bit-field must be an integer, an enum or a `bool`, not `{}`", type_name())),
    };
    if width > bits {
        return error(format!("a bit-field of type `{}` has at most {bits} bits, not {width}", type_name()));
    }
    if width == 0 && field.name.is_some() {
        return Err(Diagnostic::error(field.span, "a bit-field of width 0 cannot have a name").help("name it `_`"));
    }
    if field.attributes.no_unique_address {
        return error("a bit-field cannot be `no_unique_address`".into());
    }
    Ok(())
}

fn check_function(decls: &Decls, class: ClassId, id: FuncId) -> Result<(), Diagnostic> {
    let (function, signature) = (&decls[id], decls.signature(id));
    let error = |message: &str| Err(Diagnostic::error(function.span, message));
    let is_ctor_or_dtor = matches!(function.kind, FunctionKind::Ctor(_) | FunctionKind::Dtor(_));
    match function.kind {
        FunctionKind::Static(_) if function.is_virtual() => return error("a static function cannot be virtual"),
        FunctionKind::Ctor(_) if function.is_virtual() => return error("a constructor cannot be virtual"),
        FunctionKind::Ctor(_) if signature.params == [decls[class].ty] => {
            let name = decls.class_name(class);
            return Err(Diagnostic::error(function.span, "a constructor cannot take its own class by value")
                .help(format!("a copy constructor takes a `&const {name}`")));
        }
        FunctionKind::Dtor(_) if !signature.params.is_empty() || signature.variadic => {
            return error("a destructor has no parameters");
        }
        _ => {}
    }
    if is_ctor_or_dtor && (signature.result != Type::VOID || signature.constness == Constness::Const) {
        return error("a constructor or destructor has no result, and is not `const`");
    }
    if function.is_virtual() && decls[class].kind == ClassKind::Union {
        return error("a union cannot have virtual functions");
    }
    let name = &decls[function.name.last()];
    if !is_ctor_or_dtor && (name == "ctor" || name == "dtor" || name.starts_with("ctor.") || name.starts_with("dtor."))
    {
        return Err(Diagnostic::error(function.span, format!("the name `{name}` is reserved"))
            .help("constructors and destructors are declared without `fn`: `ctor(i32)`, `dtor`"));
    }
    Ok(())
}

/// Reports duplicate member names. Only functions may share a name, and only if their parameters or `const` differ.
fn check_names(decls: &Decls, class: ClassId, errors: &mut Vec<Diagnostic>) {
    let create_duplicate_error = |name: String, a: Span, b: Span| {
        Diagnostic::error(a.max(b), format!("`{name}` is declared twice")).label(a.min(b), "first declared here")
    };
    let member_name = |name| decls.path_name(&[&decls[class].path[..], &[name]].concat());
    let fields = decls[class].fields.iter().filter_map(|&field| Some((decls[field].name?, decls[field].span)));
    let statics = decls[class].statics.iter().map(|&global| (decls[global].name.last(), decls[global].span));
    let mut variables = FxHashMap::default();
    for (name, span) in fields.chain(statics) {
        if let Some(first) = variables.insert(name, span) {
            errors.push(create_duplicate_error(member_name(name), first, span));
        }
    }
    let mut overloads = FxHashMap::default();
    for &id in &decls[class].functions {
        let function = &decls[id];
        let name = function.name.last();
        let variable =
            variables.get(&name).filter(|_| !matches!(function.kind, FunctionKind::Ctor(_) | FunctionKind::Dtor(_)));
        if let Some(&other) = variable {
            errors.push(create_duplicate_error(member_name(name), other, function.span));
            continue;
        }
        match overloads.entry(decls.overload_key(id)) {
            Entry::Vacant(entry) => _ = entry.insert(function.span),
            Entry::Occupied(first) => errors.push(
                create_duplicate_error(member_name(name), *first.get(), function.span)
                    .help("overloads must differ in their parameters or in `const`"),
            ),
        }
    }
}
