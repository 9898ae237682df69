//! Definitions whose symbols are those of library functions.
//!
//! A module can define each symbol once, so a program reserves the symbols that it defines. The same program then
//! executes an operation that is lowered to a call of the library function, so that it fails without the others.

use super::Generator;
use super::builder::{Role, Value};
use super::shapes::Shape;
use super::types::{Scalar, Ty};

/// Declarations for programs that the interpreter does not run: `system_clock::now`, `steady_clock::now`,
/// `thread::hardware_concurrency` and `this_thread::__sleep_for`.
pub const LIBSTDCXX_PRELUDE: &str = "fn @_ZNSt6chrono3_V212system_clock3nowEv() -> i64
fn @_ZNSt6chrono3_V212steady_clock3nowEv() -> i64
fn @_ZNSt6thread20hardware_concurrencyEv() -> u32
fn @_ZNSt11this_thread11__sleep_forENSt6chrono8durationIlSt5ratioILl1ELl1EEEENS1_IlS2_ILl1ELl1000000000EEEE(i64, i64)
";
const SLEEP_FOR: &str =
    "@_ZNSt11this_thread11__sleep_forENSt6chrono8durationIlSt5ratioILl1ELl1EEEENS1_IlS2_ILl1ELl1000000000EEEE";

/// A kind of operation that the compiler lowers to library calls.
#[derive(Clone, Copy)]
enum Operation {
    FloatRemainder,
    BulkMemory,
    Exception,
    LocalStatic,
    Allocation,
    DynamicCast,
}

const RUNTIME_SYMBOLS: &[(&str, Operation)] = &[
    ("fmod", Operation::FloatRemainder),
    ("fmodf", Operation::FloatRemainder),
    ("memcpy", Operation::BulkMemory),
    ("memmove", Operation::BulkMemory),
    ("memset", Operation::BulkMemory),
    ("__cxa_allocate_exception", Operation::Exception),
    ("__cxa_throw", Operation::Exception),
    ("__cxa_rethrow", Operation::Exception),
    ("__cxa_begin_catch", Operation::Exception),
    ("__cxa_end_catch", Operation::Exception),
    ("__gxx_personality_v0", Operation::Exception),
    ("_Unwind_Resume", Operation::Exception),
    ("_ZSt9terminatev", Operation::Exception),
    ("__cxa_guard_acquire", Operation::LocalStatic),
    ("__cxa_guard_release", Operation::LocalStatic),
    ("__cxa_atexit", Operation::LocalStatic),
    ("__dso_handle", Operation::LocalStatic),
    ("_Znwm", Operation::Allocation),
    ("_Znam", Operation::Allocation),
    ("_ZdlPvm", Operation::Allocation),
    ("_ZdaPv", Operation::Allocation),
    ("__dynamic_cast", Operation::DynamicCast),
    ("__cxa_pure_virtual", Operation::DynamicCast),
];

const EXCEPTION_ITEMS: &str = "#[noinline] fn @$throw_value(%x: u64) { throw u64(%x) }
#[noinline] fn @$rethrow_value(%x: u64) {
  call @$throw_value(%x) unwind pad
  return
pad(%first: exn):
  begin_catch %first : *void
  rethrow unwind cleanup
cleanup(%second: exn):
  end_catch unwind terminate
  resume %second
}
fn @$use_exception(%x: u64) -> u64 {
  call @$rethrow_value(%x) unwind pad
  return 0
pad(%exception: exn):
  catch %exception [u64: handler] else other
handler:
  %value = load (begin_catch %exception : *u64)
  end_catch
  return %value
other:
  terminate %exception
}";

const LOCAL_STATIC_ITEMS: &str = "class $Static { value: u64; dtor { store @$sum, 0; return } }
#[internal] global @$instance: $Static = zero
fn @$use_static(%x: u64) -> u64 {
  branch (guard_acquire @$instance), initialise, done
initialise:
  store (field (construct $Static(@$instance)), $Static::value), %x
  destroy_at_exit @$instance
  guard_release @$instance
  jump done
done:
  return (load (field @$instance, $Static::value))
}";

const ALLOCATION_ITEMS: &str = "global @$allocation: *u64 = null
fn @$use_allocation(%x: u64) -> u64 {
  %single = new u64(%x); volatile_store @$allocation, %single
  %array = new_array u64, (add (and %x, 3), 1); store %array, (load (volatile_load @$allocation))
  volatile_store @$allocation, %array
  %result = load (volatile_load @$allocation)
  delete %single; delete_array %array
  return %result
}";

const DYNAMIC_CAST_ITEMS: &str = "class $Left { virtual fn get_id() -> u64 = 0 }
class $Right { virtual fn get_tag() -> u64 { return 2 } }
class $Both : $Left, $Right { fn get_id() -> u64 { return 1 } }
global @$both: $Both = construct()
fn @$use_dyncast(%x: u64) -> u64 {
  %slot = alloca *$Left; volatile_store %slot, (upcast @$both : *$Left)
  return (add %x, (vcall $Right::get_tag((dyncast (volatile_load %slot) : *$Right))))
}";

const ALLOCATOR_REPLACEMENT: &str = "fn @_Znwm(%size: u64) -> *void { return (call @malloc((add %size, 1))) }
fn @_ZdlPv(%pointer: *void) { call @free(%pointer); return }
fn @_ZdlPvm(%pointer: *void, %size: u64) { call @free(%pointer); return }";

impl Generator {
    /// Reserves `symbols` for this program. Returns false, and reserves none, if the module already defines one.
    pub(super) fn reserve_symbols(&mut self, symbols: &[&'static str]) -> bool {
        let are_free = symbols.iter().all(|symbol| !self.reserved_symbols.contains(symbol));
        if are_free {
            self.reserved_symbols.extend(symbols);
        }
        are_free
    }

    /// Defines and uses an internal function or global that is unrelated to the runtime routine with its name.
    pub(super) fn emit_internal_library_name(&mut self) {
        let &(symbol, operation) = self.rng.choose(RUNTIME_SYMBOLS);
        if !self.reserve_symbols(&[symbol]) {
            return;
        }
        self.emitted_shapes.insert(Shape::InternalLibraryName);
        if self.rng.random_bool(60) {
            let call = self.plan_call(&[]);
            let attributes = *self.rng.choose(&["#[internal]", "#[internal, noinline]", "#[internal, noinline]"]);
            let header = format!("{attributes} fn @{symbol}({}) -> u64", call.parameter_list);
            self.define_callee(&header, &call.parameters, |generator| {
                generator.emit_statements(1);
                generator.emit_hash_store();
                generator.emit_line(format!("return {}", generator.current_hash()));
            });
            self.mix_into_hash(&format!("(call @{symbol}({}))", call.arguments.join(", ")), Scalar::U64);
            return self.emit_library_operation(operation);
        }
        let scalar = self.choose_scalar_type();
        let (initialiser, attribute) =
            (self.generate_literal(scalar), *self.rng.choose(&["", "", "", ", thread_local"]));
        self.add_item(format!("#[internal{attribute}] global @{symbol}: {scalar} = {initialiser}"));
        self.emit_access(&format!("@{symbol}"), scalar);
        self.emit_library_operation(operation);
        self.mix_into_hash(&format!("(load @{symbol})"), scalar);
    }

    fn emit_library_operation(&mut self, operation: Operation) {
        let (function, items) = match operation {
            Operation::FloatRemainder => {
                for scalar in [Scalar::F32, Scalar::F64] {
                    let divisor = self.generate_operand(scalar, 0);
                    self.mix_into_hash(
                        &format!("(rem (convert {} : {scalar}), {divisor})", self.current_hash()),
                        scalar,
                    );
                }
                return;
            }
            Operation::BulkMemory => return self.emit_bulk_memory_calls(),
            Operation::Exception => ("@$use_exception", EXCEPTION_ITEMS),
            Operation::LocalStatic => ("@$use_static", LOCAL_STATIC_ITEMS),
            Operation::Allocation => ("@$use_allocation", ALLOCATION_ITEMS),
            Operation::DynamicCast => ("@$use_dyncast", DYNAMIC_CAST_ITEMS),
        };
        self.define_once(function, |_| items.into());
        self.mix_into_hash(&format!("(call {function}({}))", self.current_hash()), Scalar::U64);
    }

    /// Emits each bulk memory operation with a variable size, which cannot be expanded inline.
    fn emit_bulk_memory_calls(&mut self) {
        let (buffer, byte) = (self.generate_bound_value(&Ty::Buffer, 0), self.generate_operand(Scalar::U8, 0));
        let size = self.bind_value(&format!("add (and {}, 7), 1", self.current_hash()));
        self.emit_line(format!("mem_set (element {buffer}, 0), {byte}, {size}"));
        self.emit_line(format!("mem_move (offset {buffer}, 5 : *u8), {buffer}, (add {size}, 8)"));
        self.emit_line(format!("mem_copy (element {buffer}, 3), (element {buffer}, 1), {size}"));
        for index in 0..4 {
            self.mix_into_hash(&format!("(load (element {buffer}, {index}))"), Scalar::U64);
        }
    }

    /// Replaces a routine that the compiler calls. Whether the compiler calls it is unspecified, so the replacement has
    /// the library's behaviour. The program's own calls pass constants, which must not be propagated into it.
    pub(super) fn emit_replaced_runtime_function(&mut self) {
        let symbol = *self.rng.choose(&["memcpy", "memmove", "memset", "_Znwm"]);
        let is_allocator = symbol == "_Znwm";
        let symbols = if is_allocator { vec![symbol, "_ZdlPv", "_ZdlPvm"] } else { vec![symbol] };
        if !self.reserve_symbols(&symbols) {
            return;
        }
        self.emitted_shapes.insert(Shape::ReplacedRuntimeFunction);
        if is_allocator {
            self.add_item(ALLOCATOR_REPLACEMENT);
            self.emit_line("call @_ZdlPv((call @_Znwm(1)))");
            return self.emit_library_operation(Operation::Allocation);
        }
        let buffer = self.generate_bound_value(&Ty::Buffer, 0);
        let (source_type, source, byte) = match symbol {
            "memset" => ("i32", self.rng.random_below(256).to_string(), "(convert %source : u8)"),
            _ => ("*void", format!("(offset {buffer}, 16 : *void)"), "(load (offset %source, %index : *u8))"),
        };
        let is_backward = if symbol == "memmove" { "(gt %target, %source)" } else { "false" };
        let attribute = if self.rng.random_bool(60) { "#[noinline] " } else { "" };
        self.add_item(format!(
            "{attribute}fn @{symbol}(%target: *void, %source: {source_type}, %size: u64) -> *void {{
  jump loop(0)
loop(%count: u64):
  branch (lt %count, %size), body, done
body:
  %index = convert (select {is_backward}, (sub (sub %size, 1), %count), %count) : i64
  store (offset %target, %index : *u8), {byte}
  jump loop((add %count, 1))
done:
  return %target
}}"
        ));
        let size = self.rng.random_below(17);
        self.emit_line(format!("call @{symbol}((bitcast {buffer} : *void), {source}, {size})"));
        self.mix_into_hash(&format!("(load (element {buffer}, 0))"), Scalar::U64);
        self.emit_library_operation(Operation::BulkMemory);
    }

    /// Replaces a libc function, and calls a function of libstdc++ that calls it. The program may also call it directly,
    /// with other arguments.
    pub(super) fn emit_replaced_libc_function(&mut self) {
        let symbol = *self.rng.choose(&["clock_gettime", "get_nprocs", "nanosleep"]);
        if !self.reserve_symbols(&[symbol]) {
            return;
        }
        self.emitted_shapes.insert(Shape::ReplacedLibcFunction);
        let timespec = self.define_once("@$timespec", |_| "global @$timespec: [2 x i64] = [3, 4]".into());
        let timespec = format!("(element {timespec}, 0)");
        let (parameters, input, output, arguments, library_call) = match symbol {
            "clock_gettime" => (
                "%clock: i32, %time: *i64",
                "(convert %clock : u64)",
                "store %time, (and %result, 255); store (index %time, 1), (and %result, 65535); return 0",
                format!("{}, {timespec}", self.rng.random_range(2..8)),
                format!("(call @_ZNSt6chrono3_V212{}_clock3nowEv())", self.rng.choose(&["system", "steady"])),
            ),
            "get_nprocs" => (
                "",
                "7",
                "return (add (convert (and %result, 255) : i32), 1)",
                String::new(),
                "(convert (call @_ZNSt6thread20hardware_concurrencyEv()) : i64)".into(),
            ),
            _ => (
                "%duration: *i64, %remaining: *i64",
                "(convert (load (index %duration, 1)) : u64)",
                "return 0",
                format!("{timespec}, null"),
                format!("call {SLEEP_FOR}(0, {})", self.rng.random_range(1..1000)),
            ),
        };
        let attribute = if self.rng.random_bool(60) { "#[noinline] " } else { "" };
        let header = format!("{attribute}fn @{symbol}({parameters}) -> i32");
        self.define_function(&header, Role::Leaf, &[Value::new("%x", Ty::U64)], |generator| {
            generator.emit_line(format!("%x = add (load @$sum), {input}"));
            generator.emit_statements(1);
            generator.emit_hash_store();
            generator.emit_line(format!("%result = convert {} : i64; {output}", generator.current_hash()));
        });
        for _ in 0..self.rng.random_below(3) {
            self.mix_into_hash(&format!("(call @{symbol}({arguments}))"), Scalar::I32);
        }
        if symbol == "nanosleep" {
            self.emit_line(library_call)
        } else {
            self.mix_into_hash(&library_call, Scalar::I64)
        }
    }
}
