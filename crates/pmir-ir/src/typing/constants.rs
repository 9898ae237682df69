//! The default types of constants, and the rules that a constant and its type must satisfy.

use crate::*;

/// Returns the type of the address of a field or global of type `ty`. A reference is stored as a pointer.
pub fn get_address_type(decls: &Decls, ty: Type, constness: Constness) -> Type {
    let stored = match decls[ty] {
        TypeKind::Error => return Type::ERROR,
        TypeKind::Pointer(..) => decls.types.value_form(ty),
        _ => ty,
    };
    match constness {
        Constness::Mutable => decls.types.pointer_to(stored),
        Constness::Const => decls.types.const_pointer_to(stored),
    }
}

/// Returns the default type of `constant`, or `None` if it requires an explicit type.
pub fn get_constant_type(decls: &Decls, constant: Constant) -> Option<Type> {
    let types = &decls.types;
    let member_pointer = |class, member| types.intern(TypeKind::PtrMem(class, Constness::Mutable, member));
    Some(match constant {
        Constant::Bits(_) | Constant::Null | Constant::Undef | Constant::PtrMem(PtrMemCst::Null) => return None,
        Constant::String(_) => types.const_pointer_to(Type::CHAR),
        Constant::Function(function) if decls[function].this_class().is_none() => types.pointer_to(decls[function].ty),
        Constant::Function(method) => {
            let mut signature = Signature { constness: Constness::Mutable, ..decls.signature(method).clone() };
            signature.params.insert(0, decls.entry_types(method)[0]);
            types.pointer_to(types.function(signature))
        }
        Constant::Global(global) => get_address_type(decls, decls[global].ty, decls[global].constness),
        Constant::TypeInfo(_) => types.const_pointer_to(Type::VOID),
        Constant::Vtable(..) => Type::VOID_PTR,
        Constant::Vtt(_) => types.pointer_to(Type::VOID_PTR),
        Constant::PtrMem(PtrMemCst::OwnField(field) | PtrMemCst::Field(field, _)) => {
            member_pointer(decls[field].class, decls[field].ty)
        }
        Constant::PtrMem(PtrMemCst::Method(method, _)) => member_pointer(decls[method].class()?, decls[method].ty),
    })
}

/// Checks that `constant` is valid and may have the type `ty`. An address may have any pointer type, as after a
/// `bitcast`.
pub fn check_constant(decls: &Decls, constant: Constant, ty: Type, span: Span) -> Result<(), Diagnostic> {
    let error = |message: String| Err(Diagnostic::error(span, message));
    match constant {
        _ if ty == Type::ERROR => return Ok(()),
        Constant::Bits(bits) if ty.scalar().is_some_and(|scalar| bits & !scalar.mask() == 0) => return Ok(()),
        Constant::Bits(bits) => return error(format!("the bits {bits:#x} are not a valid `{}`", decls.type_name(ty))),
        Constant::Undef if matches!(decls[ty], TypeKind::Exn) => return error("an `exn` cannot be `undef`".into()),
        Constant::Undef => return decls.check_type(ty, TypeUse::Value, span),
        Constant::PtrMem(member) => return check_member_pointer(decls, member, ty, span),
        Constant::Function(function)
            if matches!(decls[function].kind, FunctionKind::Ctor(_) | FunctionKind::Dtor(_)) =>
        {
            return error("a constructor or destructor has no address".into());
        }
        Constant::TypeInfo(of) => {
            decls.check_type(of, TypeUse::Pointee, span)?;
            decls.check_complete(of, span)?;
        }
        Constant::Vtable(class, _) if !decls[class].facts.dynamic => {
            return error(format!("`{}` has no vtable", decls.class_name(class)));
        }
        Constant::Vtt(class) if decls[class].facts.virtual_bases.is_empty() => {
            return error(format!("`{}` has no virtual bases, and so no VTT", decls.class_name(class)));
        }
        Constant::Null
        | Constant::String(_)
        | Constant::Function(_)
        | Constant::Global(_)
        | Constant::Vtable(..)
        | Constant::Vtt(_) => {}
    }
    match decls.types.pointee(ty) {
        Some(_) => decls.check_type(ty, TypeUse::Value, span),
        None => error(format!("expected `{}`, found a pointer", decls.type_name(ty))),
    }
}

fn check_member_pointer(decls: &Decls, constant: PtrMemCst, ty: Type, span: Span) -> Result<(), Diagnostic> {
    let error = |message: String| Diagnostic::error(span, message);
    let TypeKind::PtrMem(class, _, member) = decls[ty] else {
        return Err(error(format!("expected `{}`, found a member pointer", decls.type_name(ty))));
    };
    let (member_type, declaration_span) = match constant {
        PtrMemCst::Null => return decls.check_type(ty, TypeUse::Value, span),
        PtrMemCst::OwnField(field) | PtrMemCst::Field(field, _) => (decls[field].ty, decls[field].span),
        PtrMemCst::Method(method, _) => (decls[method].ty, decls[method].span),
    };
    let name = || match constant {
        PtrMemCst::OwnField(field) | PtrMemCst::Field(field, _) => decls.field_name(field),
        PtrMemCst::Method(method, _) => decls.function_name(method),
        PtrMemCst::Null => "null".to_owned(),
    };
    let reject = |reason: &str| {
        Err(error(format!("a member pointer cannot point to `{}`, which is {reason}", name()))
            .label(declaration_span, "declared here"))
    };
    match constant {
        PtrMemCst::OwnField(field) | PtrMemCst::Field(field, _) if decls[field].bit_width.is_some() => {
            reject("a bit-field")
        }
        _ if matches!(decls[member_type], TypeKind::Pointer(kind, ..) if kind != PointerKind::Raw) => {
            reject("a reference")
        }
        PtrMemCst::Method(method, _) if !matches!(decls[method].kind, FunctionKind::Method(_)) => {
            reject("not an ordinary, non-static method")
        }
        _ if member_type != Type::ERROR && !decls.types.are_compatible(member_type, member) => {
            let (member_type, member) = (decls.type_name(member_type), decls.type_name(member));
            Err(error(format!("`{}` has type `{member_type}`, not `{member}`", name()))
                .label(declaration_span, "declared here"))
        }
        PtrMemCst::OwnField(field) if decls[field].class != class => {
            let (declaring_class, other, ty) =
                (decls.class_name(decls[field].class), decls.class_name(class), decls.type_name(ty));
            Err(error(format!("`{}` is a member of `{declaring_class}`, not of `{other}`", name())).help(format!(
                "convert it: `ptrmem_plus (ptrmem_cst {}), (base_offset {other}, {declaring_class}) : {ty}`",
                name()
            )))
        }
        _ => decls.check_type(ty, TypeUse::Value, span),
    }
}
