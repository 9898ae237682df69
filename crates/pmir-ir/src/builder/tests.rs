//! Tests of static members, member pointers and variables in the builder.

use super::{BuildResult, Data, ModuleBuilder};
use crate::*;

#[test]
fn member_pointers_have_the_type_of_their_member_and_apply_to_an_object() -> BuildResult {
    let mut builder = ModuleBuilder::new();
    let class = builder.class("C")?;
    let field = builder.field(class, "value", Type::I32)?;
    let signature = Signature::new([Type::I32], Type::I64);
    let method = builder.method(class, "scale", signature.clone(), Dispatch::Virtual)?;
    let field_pointer_type = builder.member_pointer(class, Type::I32)?;
    let method_pointer_type = builder.member_pointer(class, builder.function_type(signature)?)?;
    let function = builder.function("@apply", Signature::new([builder.class_pointer(class)?], Type::I64))?;

    let mut f = builder.define(function)?;
    let (object, field_pointer, method_pointer) = (f.param(0)?, f.field_pointer(field)?, f.method_pointer(method)?);
    assert_eq!(f.type_of(field_pointer)?, field_pointer_type);
    assert_eq!(f.type_of(method_pointer)?, method_pointer_type);
    let (address, bound_method) = (f.ptrmem_ref(object, field_pointer)?, f.ptrmem_ref(object, method_pointer)?);
    let value = f.load(address)?;
    let result = f.call_indirect(bound_method, args![value])?;
    f.ret(result)?;
    f.finish()?;

    let module = builder.finish()?;
    let body = module.body(function).unwrap();
    let references = body.nodes.values().filter(|node| node.op == Op::PtrMemRef);
    let members: Vec<_> = references.map(|node| body.constant(node.member()).unwrap()).collect();
    assert_eq!(members, [PtrMemCst::OwnField(field), PtrMemCst::Method(method, 0)].map(Constant::PtrMem));
    Ok(())
}

#[test]
fn member_pointers_to_bit_fields_and_static_methods_are_rejected() -> BuildResult {
    let mut builder = ModuleBuilder::new();
    let class = builder.class("C")?;
    let bit_field = builder.bit_field(class, Some("flags"), Type::U32, 3)?;
    let static_method = builder.static_method(class, "create", Signature::new([], Type::VOID))?;
    let mut f = builder.define(static_method)?;
    assert!(f.field_pointer(bit_field).unwrap_err().to_string().contains("`C::flags`, which is a bit-field"));
    assert!(f.method_pointer(static_method).unwrap_err().to_string().contains("non-static method"));
    Ok(())
}

#[test]
fn static_members_belong_to_their_class_and_need_no_object() -> BuildResult {
    let mut builder = ModuleBuilder::new();
    let class = builder.class("geo::Shape")?;
    let count = builder.static_field(class, "count", Type::I32, Constness::Mutable)?;
    let get_count = builder.static_method(class, "get_count", Signature::new([], Type::I32))?;
    builder.initialize(count, &Data::Int(7))?;
    let mut f = builder.define(get_count)?;
    assert!(f.param(0).is_err(), "a static method has no `this`");
    let address = f.global_address(count)?;
    let value = f.load(address)?;
    f.ret(value)?;
    f.finish()?;

    let Module { decls, .. } = builder.finish()?;
    assert_eq!(decls.find_global("geo::Shape::count"), Some(count));
    assert_eq!(decls.find_functions("geo::Shape::get_count"), [get_count]);
    assert_eq!((decls[count].class, decls[get_count].kind), (Some(class), FunctionKind::Static(class)));
    assert_eq!((&decls[class].statics[..], decls[class].fields.len()), (&[count][..], 0));
    Ok(())
}

#[test]
fn a_read_that_only_a_back_edge_initialises_is_rejected() -> BuildResult {
    let mut builder = ModuleBuilder::new();
    let function = builder.function("@f", Signature::new([], Type::VOID))?;
    let mut f = builder.define(function)?;
    let (header, latch) = (f.block(), f.block());
    f.jump(header)?;
    f.switch_to(latch)?;
    let variable = f.variable(Type::I64, 1)?;
    f.jump(header)?;
    f.switch_to(header)?;
    f.at("main.src", 4, 2);
    f.get(variable)?;
    f.at("main.src", 5, 1);
    f.jump(latch)?;
    let message = f.finish().unwrap_err().to_string();
    assert!(message.starts_with("main.src:4:2: in `@f`: a variable is read on a path"), "{message}");
    Ok(())
}

#[test]
fn a_deleted_copy_constructor_is_explained_without_source_locations() -> BuildResult {
    let mut builder = ModuleBuilder::new();
    let (member, class) = (builder.class("MoveOnly")?, builder.class("Outer")?);
    let member_type = builder.class_type(member)?;
    builder.ctor(member, &[builder.pointer_as(PointerKind::RvalueReference, Constness::Mutable, member_type)?])?;
    builder.field(class, "member", member_type)?;
    builder.ctor(class, &[Type::I32])?;
    let function = builder.function("@copy", Signature::new([builder.class_pointer(class)?], Type::VOID))?;
    let mut f = builder.define(function)?;
    let object = f.param(0)?;
    f.construct(object, args![object])?;
    f.ret_void()?;
    let error = f.finish().unwrap_err();
    let (_, reason) = &error.diagnostics()[0].labels[0];
    assert!(reason.contains("has no copy constructor"), "{reason}");
    Ok(())
}
