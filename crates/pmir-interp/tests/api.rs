//! Tests of the public API, on small modules in the text format.

use std::assert_matches;

use pmir_abi::{AbiTables, Target};
use pmir_interp::{Checks, Fault, FaultKind, Interpreter, Options, Stop};
use pmir_ir::{Module, SourceMap};
use pmir_opt::Pipeline;

/// A verified and expanded module.
struct Program {
    module: Module,
    tables: AbiTables,
}

impl Program {
    fn parse(text: &str) -> Self {
        let mut sources = SourceMap::default();
        sources.add("test.pmir".to_owned(), text.to_owned()).unwrap();
        let (mut module, errors) = pmir_text::parse(sources);
        assert!(errors.is_empty(), "{errors:?}");
        let errors = pmir_ir::verify(&module);
        assert!(errors.is_empty(), "{errors:?}");
        let tables = AbiTables::new(&module.decls, Target::X86_64).unwrap();
        pmir_opt::run(&mut module, &tables, &Pipeline::expand_only(), &pmir_opt::PassOptions::default(), &mut ())
            .unwrap();
        Self { module, tables }
    }

    fn create_interpreter(&self, options: &Options) -> Interpreter<'_> {
        Interpreter::new(&self.module, self.tables.view(&self.module.decls), options).unwrap()
    }

    fn call_in(&self, interpreter: &mut Interpreter, name: &str, arguments: &[u64]) -> Result<Option<u64>, Stop> {
        interpreter.call(self.module.decls.find_functions(name)[0], arguments)
    }

    fn call_with_checks(&self, checks: Checks, name: &str, arguments: &[u64]) -> Result<Option<u64>, Stop> {
        self.call_in(&mut self.create_interpreter(&Options { checks, ..Options::default() }), name, arguments)
    }
}

#[track_caller]
fn expect_fault(result: Result<Option<u64>, Stop>, kind: FaultKind, message: &str) -> Box<Fault> {
    let Err(Stop::Fault(fault)) = result else { panic!("expected a fault, found {result:?}") };
    assert_eq!(fault.kind, kind);
    assert!(fault.diagnostic.message.contains(message), "{}", fault.diagnostic.message);
    fault
}

const LOOPS: &str = "
fn @count_to(%limit: i32) -> i32 {
  jump header(0)
header(%i: i32):
  branch (lt %i, %limit), latch, exit
latch:
  jump header((add %i, 1))
exit:
  return %i
}
fn @loop_forever() {
  jump header
header:
  jump header
}";

#[test]
fn step_limit_stops_an_infinite_loop() {
    let program = Program::parse(LOOPS);
    let mut interpreter = program.create_interpreter(&Options { step_limit: Some(1000), ..Options::default() });
    let result = program.call_in(&mut interpreter, "@loop_forever", &[]);
    assert_eq!(expect_fault(result, FaultKind::Unsupported, "limit of 1000 instructions").stack.len(), 1);
}

#[test]
fn step_limit_is_inclusive_and_cumulative() {
    let program = Program::parse(LOOPS);
    // One jump, four instructions for each of ten iterations, the last comparison and branch, and the return.
    let step_count = 1 + 4 * 10 + 3;
    let create_limited = |limit| program.create_interpreter(&Options { step_limit: Some(limit), ..Options::default() });

    let mut interpreter = create_limited(step_count);
    assert_matches!(program.call_in(&mut interpreter, "@count_to", &[10]), Ok(Some(10)));
    assert_eq!(interpreter.step_count(), step_count);
    expect_fault(program.call_in(&mut interpreter, "@count_to", &[0]), FaultKind::Unsupported, "limit");

    expect_fault(
        program.call_in(&mut create_limited(step_count - 1), "@count_to", &[10]),
        FaultKind::Unsupported,
        "limit",
    );
}

const SPECULATION: &str = "
class Pair {
  first: i32
  second: i32
}
fn @select_sum(%use_sum: bool) -> i32 {
  %sum = add (load (alloca i32)), 1
  return (select %use_sum, %sum, 7)
}
fn @form_field_address(%dereference: bool) -> i32 {
  %second = field (load (alloca *Pair)), Pair::second
  branch %dereference, read, skip
read:
  return (load %second)
skip:
  return 7
}
fn @form_element_address(%index: i32, %dereference: bool) -> i32 {
  %element = element (alloca [2 x i32]), %index
  branch %dereference, read, skip
read:
  return (load %element)
skip:
  return 7
}";

#[test]
fn optimised_checks_allow_unused_computations_on_uninitialised_values() {
    let program = Program::parse(SPECULATION);
    for name in ["@select_sum", "@form_field_address"] {
        expect_fault(program.call_with_checks(Checks::Source, name, &[0]), FaultKind::Undefined, "uninitialised");
        assert_matches!(program.call_with_checks(Checks::Optimised, name, &[0]), Ok(Some(7)));
        expect_fault(program.call_with_checks(Checks::Optimised, name, &[1]), FaultKind::Undefined, "uninitialised");
    }
}

#[test]
fn optimised_checks_allow_an_out_of_range_address_but_not_its_access() {
    let program = Program::parse(SPECULATION);
    let call = |checks, index: i32, dereference| {
        program.call_with_checks(checks, "@form_element_address", &[index as u64, dereference])
    };
    expect_fault(call(Checks::Source, 5, 0), FaultKind::Undefined, "out of range: index 5 ");
    expect_fault(call(Checks::Source, -1, 0), FaultKind::Undefined, "out of range: index -1 ");
    assert_matches!(call(Checks::Optimised, 5, 0), Ok(Some(7)));
    expect_fault(call(Checks::Optimised, 5, 1), FaultKind::Undefined, "outside the allocation");
}

#[test]
fn globals_persist_across_calls_and_faults() {
    let program = Program::parse(
        "global @total: i32 = 0
         fn @accumulate(%divisor: i32) -> i32 {
           store @total, (add (load @total), (div 12, %divisor))
           return (load @total)
         }",
    );
    let mut interpreter = program.create_interpreter(&Options::default());
    assert_matches!(program.call_in(&mut interpreter, "@accumulate", &[4]), Ok(Some(3)));
    expect_fault(program.call_in(&mut interpreter, "@accumulate", &[0]), FaultKind::Trap, "division by zero");
    assert_matches!(program.call_in(&mut interpreter, "@accumulate", &[6]), Ok(Some(5)));
    expect_fault(program.call_in(&mut interpreter, "@accumulate", &[]), FaultKind::Unsupported, "with 0 arguments");
}

#[test]
fn dead_division_does_not_trap() {
    let program = Program::parse(
        "fn @divide(%divisor: i32) -> i32 {
           %quotient = div 1, %divisor
           %unused = select (eq %quotient, 0), %quotient, 2
           return 7
         }",
    );
    assert_matches!(program.call_with_checks(Checks::Source, "@divide", &[0]), Ok(Some(7)));
}
