//! Errors keep their source locations and their underlying errors.

use std::error::Error;

use pmir::builder::ModuleBuilder;
use pmir::ir::{Constness, Signature, Type};
use pmir::{ErrorKind, Module, Target};
use pmir_test_support::ScratchDir;

#[test]
fn layout_errors_have_the_builders_source_location() -> pmir::Result {
    let mut module = ModuleBuilder::new();
    module.at("main.src", 4, 9);
    let huge = module.array(1 << 45, Type::VOID_PTR)?;
    module.global("@huge", huge, Constness::Mutable)?;
    let error = Module::build(module)?.check(Target::host()).unwrap_err();
    assert!(error.to_string().contains("--> main.src:4:9"), "{error}");
    assert_eq!(
        error.messages()[0].location,
        Some(pmir::SourceLocation { file: "main.src".into(), line: 4, column: 9 })
    );
    Ok(())
}

#[test]
fn builder_errors_keep_their_location_and_source() -> pmir::Result {
    let mut module = ModuleBuilder::new();
    let function = module.function("@f", Signature::new([], Type::I64))?;
    let mut builder = module.define(function)?;
    builder.at("main.src", 7, 3);
    let error = pmir::Error::from(builder.ret(1.5).unwrap_err());
    let [message] = error.messages() else { panic!("expected one message: {error}") };
    assert_eq!(message.location, Some(pmir::SourceLocation { file: "main.src".into(), line: 7, column: 3 }));
    assert!(!message.text.contains("main.src") && error.to_string().contains("main.src:7:3"), "{error}");
    assert!(error.source().is_some_and(|source| source.is::<pmir::builder::BuildError>()));
    Ok(())
}

#[test]
fn io_errors_keep_their_source() {
    let error = pmir::Sources::default().add_file(ScratchDir::default().path("missing.pmir")).unwrap_err();
    let source = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    assert_eq!((error.kind(), source.map(std::io::Error::kind)), (ErrorKind::Io, Some(std::io::ErrorKind::NotFound)));
}
