//! The fixture of the unit tests: a module parsed from text, with its ABI tables.

use pmir_ir::{ClassId, Module, SourceMap};

use crate::{Abi, AbiTables, Target};

/// A diamond with the virtual base `A`, in which `C` overrides `A::f` and `D` overrides `B::g`.
pub(crate) const DIAMOND: &str = "
class A { virtual fn f(); a: i64 }
class B : virtual A { virtual fn g(); b: i64 }
class C : virtual A { fn f(); c: i64 }
class D : B, C { fn g(); d: i64 }
";

pub(crate) struct TestModule {
    module: Module,
    tables: AbiTables,
}

impl TestModule {
    /// Parses and verifies `text`, and computes its class layouts for `target`.
    pub(crate) fn new(text: &str, target: Target) -> Self {
        let mut sources = SourceMap::default();
        sources.add("test.pmir", text.into()).unwrap();
        let (module, errors) = pmir_text::parse(sources);
        assert_eq!(errors, []);
        assert_eq!(pmir_ir::verify(&module), []);
        let tables = AbiTables::new(&module.decls, target).unwrap();
        Self { module, tables }
    }

    pub(crate) fn abi(&self) -> Abi<'_> {
        self.tables.view(&self.module.decls)
    }

    pub(crate) fn find_class(&self, name: &str) -> ClassId {
        let decls = &self.module.decls;
        decls.classes.keys().find(|&class| decls.class_name(class) == name).expect("the test declares this class")
    }
}
