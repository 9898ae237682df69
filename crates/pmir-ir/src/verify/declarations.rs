//! The rules for the declaration of a function, and for whether it may have a body.

use super::CheckResult;
use crate::*;

pub(super) fn check_function(module: &Module, id: FuncId) -> CheckResult {
    let (decls, function) = (&module.decls, &module.decls[id]);
    let is_variant = matches!(function.kind, FunctionKind::Variant { .. });
    if function.origin == Origin::UserDeclared && !is_variant {
        let used_as = if function.this_class().is_some() { TypeUse::Method } else { TypeUse::Pointee };
        decls.check_type(function.ty, used_as, function.span)?;
        check_attributes(decls, id)?;
    }
    let Some(body) = module.body(id) else { return Ok(()) };
    let error = |problem: &str| Diagnostic::error(body.span, format!("`{}` {problem}", decls.function_name(id)));
    if function.dispatch == Dispatch::Deleted {
        return Err(error("is deleted, and cannot have a body").label(function.span, "deleted here"));
    }
    match function.kind {
        FunctionKind::Ctor(class) | FunctionKind::Dtor(class) if function.origin != Origin::UserDeclared => {
            return Err(error("is not declared in its class").label(decls[class].span, "declare it in this class"));
        }
        FunctionKind::Variant { of, .. } if let Some(source_body) = module.body(of) => {
            return Err(error("is defined twice").label(source_body.span, "this body also defines it"));
        }
        _ => {}
    }
    check_by_value(decls, decls.signature(id), body.span)
}

/// Checks that each class that `signature` passes or returns by value is complete and not abstract. This is required
/// where the function is defined or called.
pub(super) fn check_by_value(decls: &Decls, signature: &Signature, span: Span) -> CheckResult {
    signature.params.iter().chain([&signature.result]).filter(|ty| ty.scalar().is_none()).try_for_each(|&ty| {
        decls.check_complete(ty, span)?;
        decls.check_concrete(ty, span)
    })
}

fn check_attributes(decls: &Decls, id: FuncId) -> CheckResult {
    let (function, signature) = (&decls[id], decls.signature(id));
    let attributes = &function.attributes;
    let error = |message: &str| Err(Diagnostic::error(function.span, message));
    let is_ctor_or_dtor = matches!(function.kind, FunctionKind::Ctor(_) | FunctionKind::Dtor(_));
    if is_ctor_or_dtor && attributes.symbol.is_some() {
        return error(
            "a constructor or destructor has several symbols: write `symbol(complete = \"…\", base = \"…\")`",
        );
    }
    if !is_ctor_or_dtor && attributes.variant_symbols != [None; 3] {
        return error("only a constructor or destructor has several symbols: write `symbol(\"…\")`");
    }
    if attributes.variant_symbols[Variant::Deleting as usize].is_some() && function.variant(Variant::Deleting).is_none()
    {
        return error("only a virtual destructor has a `deleting` symbol");
    }
    if attributes.is_final && !matches!(function.kind, FunctionKind::Method(_) | FunctionKind::Dtor(_)) {
        return error("only a class or a virtual method can be `final`");
    }
    if attributes.startup && (function.this_class().is_some() || *signature != Signature::new([], Type::VOID)) {
        return error("a `startup` function takes and returns nothing");
    }
    let name_symbol = if let ItemName::Symbol(name) = function.name { Some(name) } else { None };
    attributes
        .variant_symbols
        .into_iter()
        .chain([attributes.symbol, name_symbol])
        .try_for_each(|symbol| check_symbol(decls, symbol, function.span))
}

pub(super) fn check_symbol(decls: &Decls, symbol: Option<Name>, span: Span) -> CheckResult {
    match symbol.map(|symbol| &decls[symbol]) {
        Some(text) if text.is_empty() || text.contains('\0') => {
            Err(Diagnostic::error(span, "a symbol cannot be empty, or contain a zero byte"))
        }
        _ => Ok(()),
    }
}
