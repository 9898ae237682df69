//! The builder produces modules that run, and rejects invalid calls.

use pmir::builder::{Arg, Attribute, Data, ModuleBuilder};
use pmir::ir::{Access, Constness, Dispatch, Linkage, PtrMemCst, Type};
use pmir::{Level, Module, args};

use crate::common::{assert_rejected, compile_and_call, create_unary_signature};

/// Builds a module that constructs and throws `Both : Pad, virtual Error`, catches it as its base, and reads a field
/// through a table of member pointers.
fn build_class_module() -> pmir::Result<Module> {
    let mut module = ModuleBuilder::new();
    let (pad, error, both) = (module.class("Pad")?, module.class("app::Error")?, module.class("Both")?);
    module.field(pad, "unused", Type::I64)?;
    let code = module.field(error, "code", Type::I64)?;
    let scale = module.method(error, "scale", create_unary_signature(), Dispatch::Pure)?;
    let error_ctor = module.ctor(error, &[Type::I64])?;
    module.base(both, pad, Access::Public)?;
    module.virtual_base(both, error, Access::Public)?;
    module.attribute(both, Attribute::Final)?;
    let (both_ctor, both_scale) =
        (module.ctor(both, &[Type::I64])?, module.method(both, "scale", create_unary_signature(), Dispatch::Direct)?);
    let members = module.array(2, module.member_pointer(error, Type::I64)?)?;
    let table = module.global("table", members, Constness::Const)?;
    module.attribute(table, Attribute::Linkage(Linkage::Internal))?;
    module.initialize(table, &Data::List(vec![Data::Null, Data::MemberPointer(PtrMemCst::OwnField(code))]))?;
    let (both_type, error_type, error_pointer) =
        (module.class_type(both)?, module.class_type(error)?, module.class_pointer(error)?);
    let spare = module.global("@spare", both_type, Constness::Mutable)?;
    module.initialize(spare, &Data::Construct(vec![Data::Int(500)]))?;

    let mut f = module.define(error_ctor)?;
    let address = f.field(f.param(0)?, code)?;
    f.store(address, f.param(1)?)?;
    f.ret_void()?;
    f.finish()?;
    let mut f = module.define(both_ctor)?;
    f.init_base(error, args![f.param(1)?])?;
    f.ret_void()?;
    f.finish()?;
    let mut f = module.define(both_scale)?;
    let doubled = f.mul(f.param(1)?, 2)?;
    f.ret(doubled)?;
    f.finish()?;

    let function = module.function("@f", create_unary_signature())?;
    let mut f = module.define(function)?;
    let (input, (landing, exception)) = (f.param(0)?, f.pad());
    let (throws, caught, pass, read) = (f.block(), f.block(), f.block(), f.block_with(&[Type::I64])?);
    let spare = f.global_address(spare)?;
    let spare = f.upcast(spare, error_pointer)?;
    let spare = f.field(spare, code).and_then(|address| f.load(address))?;
    f.switch(input, &[(0.into(), read.with(args![spare]))], throws)?;
    f.switch_to(throws)?;
    f.at("app.cc", 12, 5);
    f.unwind_to(Some(landing))?;
    f.throw(both_type, args![input])?;
    f.unwind_to(None)?;
    f.switch_to(landing)?;
    f.catch(exception, &[(Some(error_type), caught.into())], pass)?;
    f.switch_to(pass)?;
    f.resume(exception)?;
    f.switch_to(caught)?;
    let (object, table) = (f.begin_catch(exception, error_pointer)?, f.global_address(table)?);
    let member = f.element(table, 1).and_then(|address| f.load(address))?;
    let value = f.ptrmem_ref(object, member).and_then(|address| f.load(address))?;
    let scaled = f.vcall(scale, args![object, value])?;
    f.end_catch()?;
    f.jump(read.with(args![scaled]))?;
    f.switch_to(read)?;
    f.ret(f.block_param(read, 0)?)?;
    f.finish()?;
    Module::build(module)
}

#[test]
fn classes_member_pointers_and_exceptions_run() -> pmir::Result {
    let text = build_class_module()?.to_string();
    assert!(text.contains(r#"at "app.cc":12:5"#), "{text}");
    for (module, level) in [
        (build_class_module()?, Level::O0),
        (build_class_module()?, Level::O2),
        (Module::parse("built.pmir", &text)?, Level::O0),
    ] {
        assert_eq!(compile_and_call(module, level, &[0, 21]), [500, 42]);
    }
    Ok(())
}

#[test]
fn a_parsed_module_can_be_extended_on_any_thread() {
    let extend_and_call = |factor: i64| -> pmir::Result<Vec<i64>> {
        let mut module =
            Module::parse("half.pmir", "fn @g(i64) -> i64\nfn @f(%x: i64) -> i64 { return (call @g(%x)) }")?.extend();
        assert_rejected(module.function("@f", create_unary_signature()), "`@f` is declared twice");
        let mut f = module.define(module.decls().find_functions("@g")[0])?;
        let product = f.mul(f.param(0)?, factor)?;
        f.ret(product)?;
        f.finish()?;
        Ok(compile_and_call(Module::build(module)?, Level::O2, &[10]))
    };
    std::thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|factor| scope.spawn(move || extend_and_call(factor).unwrap()));
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [[10], [20], [30], [40]]);
    });
}

#[test]
fn invalid_builder_calls_are_errors() -> pmir::Result {
    let mut other = ModuleBuilder::new();
    let foreign_class = (0..9).map(|index| other.class(&format!("C{index}"))).last().unwrap()?;
    let foreign_type = other.class_pointer(foreign_class)?;

    let mut module = ModuleBuilder::new();
    let class = module.class("C")?;
    assert_rejected(module.class("C"), "declared twice");
    assert_rejected(module.class("a::::b"), "cannot be empty");
    assert_rejected(module.class("@c"), "cannot name a type");
    assert_rejected(module.base(class, foreign_class, Access::Public), "another module");
    assert_rejected(module.field(class, "m", foreign_type), "another module");
    assert_rejected(module.pointer(Type::EXN), "cannot be kept in memory");
    assert_rejected((0..300).try_fold(Type::I8, |ty, _| module.pointer(ty)), "nests more than");
    assert_rejected(module.attribute(class, Attribute::Cold), "cannot stand on a class");
    let (first, second) =
        (module.function("@first", create_unary_signature())?, module.function("@second", create_unary_signature())?);

    let mut f = module.define(first)?;
    let (foreign_value, foreign_block) = (f.param(0)?, f.block());
    assert_rejected(f.param(1), "no parameter 1");
    assert_rejected(f.add(foreign_value, 1.5), "expected `i64`, found a float literal");
    assert_rejected(f.load(foreign_value), "needs a pointer");
    assert_rejected(f.call(second, &[]), "takes 1 argument, not 0");
    assert_rejected(f.jump(foreign_block.with(args![1])), "takes 0 arguments");
    assert_rejected(f.unwind_to(Some(foreign_block)), "not a pad");
    assert_rejected(f.variable(Type::I64, Arg::NULL), "found `null`");
    f.ret(foreign_value)?;
    assert_rejected(f.neg(foreign_value), "already ended");
    f.finish()?;
    assert_rejected(module.define(first), "defined twice");
    assert_rejected(module.field(class, "late", Type::I32), "the classes are finished");

    let mut f = module.define(second)?;
    assert_rejected(f.neg(foreign_value), "another function");
    assert_rejected(f.jump(foreign_block), "another function");
    assert_rejected(f.finish(), "has no terminator");

    let mut f = module.define(second)?;
    let (inner, after) = (f.block(), f.block());
    f.branch(true, inner, after)?;
    f.switch_to(inner)?;
    let variable = f.variable(Type::I64, 1)?;
    f.jump(after)?;
    f.switch_to(after)?;
    f.at("main.src", 7, 3);
    f.get(variable).and_then(|value| f.ret(value))?;
    assert_rejected(
        f.finish(),
        "main.src:7:3: in `@second`: a variable is read on a path that does not pass its declaration",
    );
    assert!(module.finish()?.body(second).is_none());

    other.base(foreign_class, foreign_class, Access::Public)?;
    assert_rejected(other.finish(), "would contain itself");
    Ok(())
}
