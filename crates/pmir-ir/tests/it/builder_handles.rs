//! The builder rejects every handle of another module, even one whose index is in range.

use pmir::builder::{Attribute, BuildResult, Data, ModuleBuilder};
use pmir::ir::{ClassId, Constness, FieldId, FuncId, GlobalId, PtrMemCst, Signature, Type};
use pmir::{Module, Options, args};
use pmir_opt::Pipeline;

const TEXT: &str = "class Point { x: i64 }
                    global @count: i64
                    fn @callee(*Point) -> i64
                    fn @caller(*Point) -> i64
                    fn @allocate() -> *Point { return (new Point()) }";

struct Handles {
    class: ClassId,
    field: FieldId,
    global: GlobalId,
    callee: FuncId,
    caller: FuncId,
    pointer_type: Type,
}

fn declare_module() -> BuildResult<(ModuleBuilder, Handles)> {
    let mut module = ModuleBuilder::new();
    let class = module.class("Point")?;
    let field = module.field(class, "x", Type::I64)?;
    let global = module.global("@count", Type::I64, Constness::Mutable)?;
    let pointer_type = module.class_pointer(class)?;
    let callee = module.function("@callee", Signature::new([pointer_type], Type::I64))?;
    let caller = module.function("@caller", Signature::new([pointer_type], Type::I64))?;
    Ok((module, Handles { class, field, global, callee, caller, pointer_type }))
}

fn parse_module() -> pmir::Result<(Module, Handles)> {
    let module = Module::parse("point.pmir", TEXT)?;
    let decls = &module.ir().decls;
    let (class, callee) = (decls.find_class("Point").unwrap(), module.function("@callee")?);
    let handles = Handles {
        class,
        field: decls[class].fields[0],
        global: decls.globals.keys().next().unwrap(),
        callee,
        caller: module.function("@caller")?,
        pointer_type: decls.signature(callee).params[0],
    };
    Ok((module, handles))
}

#[track_caller]
fn assert_rejected<T>(result: BuildResult<T>) {
    let error = result.err().expect("the handle should be rejected").to_string();
    assert!(error.contains("belongs to another module"), "{error}");
}

/// Checks that `module` rejects each of the `foreign` handles, and accepts each of its `local` ones.
fn check_handles(mut module: ModuleBuilder, local: &Handles, foreign: &Handles) -> pmir::Result {
    assert_rejected(module.class_type(foreign.class));
    assert_rejected(module.pointer(foreign.pointer_type));
    assert_rejected(module.function("@other", Signature::new([foreign.pointer_type], Type::VOID)));
    assert_rejected(module.attribute(foreign.callee, Attribute::Cold));
    assert_rejected(module.initialize(foreign.global, &Data::Int(1)));
    assert_rejected(module.initialize(local.global, &Data::MemberPointer(PtrMemCst::OwnField(foreign.field))));
    assert_rejected(module.define(foreign.caller));
    module.initialize(local.global, &Data::Int(1))?;

    let mut function = module.define(local.caller)?;
    let point = function.param(0)?;
    assert_rejected(function.call(foreign.callee, args![point]));
    assert_rejected(function.function_address(foreign.callee));
    assert_rejected(function.global_address(foreign.global));
    assert_rejected(function.field(point, foreign.field));
    assert_rejected(function.alloca(foreign.pointer_type));
    assert_rejected(function.base_offset(local.class, foreign.class));
    function.global_address(local.global)?;
    function.field(point, local.field)?;
    function.alloca(local.pointer_type)?;
    function.base_offset(local.class, local.class)?;
    let result = function.call(local.callee, args![point])?;
    function.ret(result)?;
    function.finish()?;
    assert!(Module::build(module)?.to_string().contains("call @callee("));
    Ok(())
}

#[test]
fn rejects_handles_of_another_builder() -> pmir::Result {
    let (module, local) = declare_module()?;
    check_handles(module, &local, &declare_module()?.1)
}

#[test]
fn rejects_handles_of_another_parsed_module() -> pmir::Result {
    let (module, local) = parse_module()?;
    check_handles(module.extend(), &local, &parse_module()?.1)
}

#[test]
fn handles_stay_valid_through_build_and_passes() -> pmir::Result {
    let (module, local) = declare_module()?;
    check_handles(Module::build(module)?.extend(), &local, &parse_module()?.1)?;

    let (module, local) = parse_module()?;
    let (module, _) = module.run_passes(&Pipeline::expand_only(), &Options::default(), &mut ())?;
    check_handles(module.extend(), &local, &declare_module()?.1)
}

#[test]
fn rejects_values_of_the_same_function_in_another_module() -> pmir::Result {
    let ((mut first_module, first), (mut second_module, second)) = (declare_module()?, declare_module()?);
    let foreign_value = first_module.define(first.caller)?.param(0)?;
    let error = second_module.define(second.caller)?.field(foreign_value, second.field).unwrap_err().to_string();
    assert!(error.contains("belongs to another function"), "{error}");
    Ok(())
}
