//! Loops with no exit edge, and operations that are safe only because an infinite loop precedes them.

use super::Generator;
use super::builder::{Role, Value};
use super::classes::METHOD_COUNT;
use super::shapes::{CallSite, Shape};
use super::types::{Scalar, Ty};

/// Declarations for programs that the interpreter does not run.
///
/// The kernel may deliver the timer's SIGALRM to any thread, so the handler forwards it to the thread that expects it.
pub const NON_LOCAL_JUMP_PRELUDE: &str = "fn @_setjmp(*void) -> i32
fn @__sigsetjmp(*void, i32) -> i32
fn @longjmp(*void, i32)
fn @siglongjmp(*void, i32)
fn @signal(i32, *fn(i32)) -> *void
fn @raise(i32) -> i32
fn @ualarm(u32, u32) -> u32
fn @pthread_self() -> u64
fn @pthread_kill(u64, i32) -> i32
fn @pthread_exit(*void)
global @alarm_thread: u64 = 0
global @alarm_jump_buffer: *void = null
fn @handle_alarm(%signal: i32) {
  %thread = atomic_load @alarm_thread
  branch (eq %thread, (call @pthread_self())), leave, forward
leave:
  call @siglongjmp((atomic_load @alarm_jump_buffer), 1)
  unreachable
forward:
  call @pthread_kill(%thread, %signal)
  return
}
fn @expect_alarm(%jump_buffer: *void) {
  atomic_store @alarm_thread, (call @pthread_self())
  atomic_store @alarm_jump_buffer, %jump_buffer
  call @signal(14, @handle_alarm)
  return
}
";

/// The name under which a program reserves the right to end the process.
pub const EXIT_RESERVATION: &str = "exit";

/// The operation after a guarding loop, which traps if its operand is null or zero.
#[derive(Clone, Copy)]
enum GuardedOperation {
    Load(Scalar),
    Division(Scalar),
    RecordAccess,
    VirtualCall { class: usize },
}

impl Generator {
    /// Defines a function that stores to memory and then either overwrites it and returns, or enters a loop with no
    /// exit edge that reads it. The loop's callee ends with `escape`, a statement and a terminator that may use the
    /// hash `%x`.
    fn define_infinite_loop(&mut self, escape: &str) -> (String, CallSite) {
        let scalars: Vec<_> = (0..self.rng.random_range(1..3)).map(|_| self.choose_scalar_type()).collect();
        let cell_types: Vec<_> = scalars.iter().map(|&scalar| Ty::new_cell(&Ty::Scalar(scalar))).collect();
        let (call, name) = (self.plan_call(&cell_types), self.create_name("@$serve"));
        let poll = self.define_poll_function(scalars[scalars.len() - 1], escape);
        let header = format!("{}fn {name}({}) -> u64", self.choose_callee_attributes(), call.parameter_list);
        self.define_callee(&header, &call.parameters, |generator| {
            generator.maybe_emit_statements(20);
            let mut cells = Vec::new();
            for (index, &scalar) in scalars.iter().enumerate() {
                let is_parameter = generator.rng.random_bool(60);
                let cell = if is_parameter {
                    call.parameters[index + 1].name.clone()
                } else {
                    generator.generate_cell(&Ty::Scalar(scalar))
                };
                cells.push((cell, scalar));
            }
            let skips_loop = generator.generate_biased_condition(4);
            let skips_loop = generator.bind_value(&skips_loop);
            generator.store_to_cells(&cells);
            cells.reverse();
            generator.maybe_emit_statements(15);
            generator.emit_conditional_exit(&skips_loop, |generator| {
                generator.maybe_emit_statements(15);
                generator.store_to_cells(&cells);
                generator.emit_line(format!("return {}", generator.current_hash()));
            });
            if generator.rng.random_bool(60) {
                generator.emit_line(format!("call {poll}({}, -1, {})", generator.current_hash(), cells[0].0));
            }
            generator.emit_cycle(&poll, &cells);
        });
        (name, call)
    }

    fn store_to_cells(&mut self, cells: &[(String, Scalar)]) {
        for (cell, scalar) in cells {
            let value = if self.rng.random_bool(50) {
                self.generate_literal(*scalar)
            } else {
                format!("(convert {} : {scalar})", self.current_hash())
            };
            self.emit_line(format!("store {cell}, {value}"));
        }
    }

    /// Defines a function that reads a `scalar` through a pointer, and executes `escape` when its counter is zero.
    fn define_poll_function(&mut self, scalar: Scalar, escape: &str) -> String {
        let name = self.create_name("@$poll");
        let attributes = self.choose_callee_attributes();
        let header = format!("{attributes}fn {name}(%hash: u64, %remaining: i32, %cell: *{scalar})");
        self.define_function(&header, Role::Leaf, &[Value::new("%hash", Ty::U64)], |generator| {
            generator.mix_into_hash("(load %cell)", scalar);
            generator.emit_hash_store();
            generator.emit_line(format!("%x = not {}", generator.current_hash()));
            generator.emit_conditional_exit("(eq %remaining, 0)", |generator| generator.emit_line(escape));
            generator.emit_line("return");
        });
        name
    }

    /// Emits a cycle of one to three blocks with no exit edge, which may be irreducible. Each block calls `poll`.
    fn emit_cycle(&mut self, poll: &str, cells: &[(String, Scalar)]) {
        let block_count = *self.rng.choose(&[1, 1, 1, 2, 3]);
        let labels: Vec<_> = (0..block_count).map(|_| self.create_name("cycle")).collect();
        let iteration_count = self.rng.random_below(4).to_string();
        self.builder.may_trap = false;
        self.branch_within_cycle(&labels, 0, &iteration_count);
        for (index, label) in labels.iter().enumerate() {
            self.with_iteration_count(3, |generator| {
                let [remaining] = generator.start_join_block(label, ["i32"]);
                for (cell, scalar) in cells {
                    if generator.rng.random_bool(50) {
                        generator.mix_into_hash(&format!("(load {cell})"), *scalar);
                    }
                }
                generator.maybe_emit_statements(50 / block_count);
                generator.emit_line(format!("call {poll}({}, {remaining}, {})", generator.current_hash(), cells[0].0));
                generator.maybe_emit_statements(20 / block_count);
                let next = generator.bind_value(&format!("sub {remaining}, 1"));
                generator.branch_within_cycle(&labels, (index + 1) % block_count, &next);
            });
        }
    }

    /// Ends the block with an edge to `labels[successor]`, and possibly with one to another of `labels`.
    fn branch_within_cycle(&mut self, labels: &[String], successor: usize, remaining: &str) {
        let other = self.rng.random_below(labels.len());
        if other == successor {
            return self.emit_jump(&labels[successor], &[remaining]);
        }
        let condition = self.generate_condition();
        let [first, second] = [successor, other].map(|index| self.format_edge(&labels[index], &[remaining]));
        self.emit_line(format!("branch {condition}, {first}, {second}"));
    }

    pub(super) fn emit_loop_until_throw(&mut self) {
        self.emitted_shapes.insert(Shape::LoopUntilThrow);
        let (name, call) = self.define_infinite_loop("throw u64(%x)");
        let [landing_pad, handler, unmatched, after] =
            ["pad", "handler", "other", "after"].map(|stem| self.create_name(stem));
        let unwind_edge = self.format_edge(&landing_pad, &[]);
        let result = self.bind_value(&format!("call {name}({}) unwind {unwind_edge}", call.arguments.join(", ")));
        self.mix_into_hash(&result, Scalar::U64);
        self.emit_jump(&after, &[]);
        let [exception] = self.start_join_block(&landing_pad, ["exn"]);
        self.emit_line(format!("catch {exception} [u64: {handler}] else {unmatched}"));
        self.emit_side_block(&unmatched, |generator| generator.emit_line(format!("terminate {exception}")));
        self.start_block(&handler);
        self.mix_into_hash(&format!("(load (begin_catch {exception} : *u64))"), Scalar::U64);
        self.emit_line("end_catch");
        self.emit_jump(&after, &[]);
        self.start_join_block(&after, []);
    }

    /// Defines the program's epilogue, which `@main` calls after it has printed the results of every program.
    pub(super) fn emit_loop_until_exit(&mut self) {
        if !self.reserve_symbols(&[EXIT_RESERVATION]) {
            return;
        }
        self.emitted_shapes.insert(Shape::LoopUntilExit);
        self.define_function(
            "fn @$finish(%x: u64)",
            self.get_nothrow_role(),
            &[Value::new("%x", Ty::U64)],
            |generator| {
                let escape = "call @printf(\"$exit %lx\\n\", (xor %x, (load @$sum))); call @exit(0); return";
                let (name, call) = generator.define_infinite_loop(escape);
                generator.emit_line(format!(
                    "call @printf(\"$return %lx\\n\", (call {name}({})))",
                    call.arguments.join(", ")
                ));
                generator.emit_line("return");
            },
        );
        self.epilogue = format!("call @$finish((call @opaque({})))", self.rng.next_u64());
    }

    /// Returns the address of new storage that is large enough for a `sigjmp_buf` on both targets.
    fn define_jump_buffer(&mut self) -> String {
        let (name, linkage) = (self.create_name("@$jump_buffer"), self.choose_linkage());
        self.add_item(format!("{linkage}global {name}: [48 x u64] = zero"));
        format!("(bitcast {name} : *void)")
    }

    /// Emits `setjmp_call`, and `body` on the path where it returns zero.
    fn emit_setjmp(&mut self, setjmp_call: &str, body: impl FnOnce(&mut Self)) {
        let status = self.bind_value(setjmp_call);
        self.emit_if(&format!("(eq {status}, 0)"), body);
        self.mix_into_hash(&status, Scalar::I32);
    }

    fn emit_loop_under_setjmp(&mut self, setjmp_call: &str, escape: &str) {
        let (name, call) = self.define_infinite_loop(escape);
        self.emit_setjmp(setjmp_call, |generator| {
            generator.mix_into_hash(&format!("(call {name}({}))", call.arguments.join(", ")), Scalar::U64);
        });
    }

    pub(super) fn emit_loop_until_longjmp(&mut self) {
        self.emitted_shapes.insert(Shape::LoopUntilLongjmp);
        let (buffer, terminator) = (self.define_jump_buffer(), *self.rng.choose(&["return", "unreachable"]));
        let escape = format!("call @longjmp({buffer}, (convert %x : i32)); {terminator}");
        self.emit_loop_under_setjmp(&format!("call @_setjmp({buffer})"), &escape);
    }

    pub(super) fn emit_loop_until_signal(&mut self) {
        self.emitted_shapes.insert(Shape::LoopUntilSignal);
        let buffer = self.define_jump_buffer();
        let escape = format!("call @expect_alarm({buffer}); call @raise(14); return");
        self.emit_loop_under_setjmp(&format!("call @__sigsetjmp({buffer}, 1)"), &escape);
    }

    pub(super) fn emit_loop_until_pthread_exit(&mut self) {
        self.emitted_shapes.insert(Shape::LoopUntilPthreadExit);
        let (name, call) = self.define_infinite_loop("call @pthread_exit((bitcast %x : *void)); return");
        let context = self.define_thread_context(&call, "");
        let thread = self.start_thread(&context, &call, |generator| {
            let arguments: Vec<_> = call.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
            generator.mix_into_hash(&format!("(call {name}({}))", arguments.join(", ")), Scalar::U64);
        });
        self.join_thread(&thread);
    }

    /// Calls a function whose loop has an inner loop that never ends if an operand is invalid, followed by an operation
    /// that would trap on that operand. A timer is started just before such a call. Nothing between its start and the
    /// infinite loop has a side effect, so the result does not depend on when the signal arrives.
    pub(super) fn emit_infinite_loop_guard(&mut self) {
        self.emitted_shapes.insert(Shape::InfiniteLoopGuard);
        let operation = match (self.rng.random_below(8), self.choose_visible_class()) {
            (0 | 1, _) => GuardedOperation::Division(*self.rng.choose(Scalar::INTEGERS)),
            (2, _) => GuardedOperation::RecordAccess,
            (3 | 4, Some(class)) => GuardedOperation::VirtualCall { class },
            _ => GuardedOperation::Load(self.choose_scalar_type()),
        };
        let (ty, invalid) = match operation {
            GuardedOperation::Load(scalar) => (Ty::new_cell(&Ty::Scalar(scalar)), "null"),
            GuardedOperation::Division(scalar) => (Ty::Scalar(scalar), "0"),
            GuardedOperation::RecordAccess => (Ty::Record, "null"),
            GuardedOperation::VirtualCall { class } => (Ty::Object(class), "null"),
        };
        let valid = match ty {
            Ty::Scalar(scalar) => format!("(convert (add {}, 1) : {scalar})", self.generate_bounded_value(8)),
            _ => self.generate_bound_value(&ty, 0),
        };
        let never_ends = self.generate_condition();
        let never_ends = self.bind_value(&never_ends);
        let operand = self.bind_value(&format!("select {never_ends}, {invalid}, {valid}"));
        let (call, name) = (self.plan_call(&[]), self.create_name("@$guarded"));
        let header =
            format!("{}fn {name}({}, %operand: {ty}) -> u64", self.choose_callee_attributes(), call.parameter_list);
        self.define_callee(&header, &call.parameters, |generator| {
            generator.emit_counted_loop(|generator| {
                if generator.rng.random_bool(25) {
                    generator.emit_arithmetic_statement();
                }
                generator.emit_guarding_loop(&format!("(eq %operand, {invalid})"));
                generator.emit_guarded_operation(operation);
                generator.maybe_emit_statements(30);
            });
            generator.emit_line(format!("return {}", generator.current_hash()));
        });
        let buffer = self.define_jump_buffer();
        self.emit_setjmp(&format!("call @__sigsetjmp({buffer}, 1)"), |generator| {
            generator.emit_if(&never_ends, |generator| {
                generator.emit_line(format!("call @expect_alarm({buffer}); call @ualarm(20, 0)"))
            });
            generator.mix_into_hash(&format!("(call {name}({}, {operand}))", call.arguments.join(", ")), Scalar::U64);
            // The callee returns before the signal if its outer loop has no iterations.
            generator.emit_guarding_loop(&never_ends);
        });
    }

    /// Emits a loop without side effects that ends exactly when `never_ends` is false.
    fn emit_guarding_loop(&mut self, never_ends: &str) {
        let [header, second, after] = ["guard", "guard", "after"].map(|stem| self.create_name(stem));
        match self.rng.random_below(5) {
            0 => {
                self.emit_line(format!("branch {never_ends}, {header}, {after}"));
                self.start_block(&header);
                self.emit_line(format!("jump {header}"));
            }
            1 => {
                // An even counter never equals an odd limit.
                let (limit, counter) = (self.bind_value(&format!("select {never_ends}, 3, 4")), self.create_name("%v"));
                self.emit_line(format!("jump {header}(0)"));
                self.start_block(&format!("{header}({counter}: i32)"));
                self.emit_line(format!("branch (ne {counter}, {limit}), {header}((add {counter}, 2)), {after}"));
            }
            2 => {
                let condition = self.generate_condition();
                self.emit_line(format!("branch {condition}, {header}, {second}"));
                self.start_block(&header);
                self.emit_line(format!("jump {second}"));
                self.start_block(&second);
                self.emit_line(format!("branch {never_ends}, {header}, {after}"));
            }
            _ => {
                self.emit_line(format!("jump {header}"));
                self.start_block(&header);
                self.emit_line(format!("branch {never_ends}, {header}, {after}"));
            }
        }
        self.start_block(&after);
    }

    fn emit_guarded_operation(&mut self, operation: GuardedOperation) {
        match operation {
            GuardedOperation::Load(scalar) => self.mix_into_hash("(load %operand)", scalar),
            GuardedOperation::Division(scalar) => {
                let (opcode, dividend) = (*self.rng.choose(&["div", "rem"]), self.generate_operand(scalar, 0));
                self.mix_into_hash(&format!("({opcode} {dividend}, %operand)"), scalar);
            }
            GuardedOperation::RecordAccess => self.emit_record_access("%operand"),
            GuardedOperation::VirtualCall { class } => {
                self.emit_virtual_call("%operand", class, |method| method < METHOD_COUNT - 1)
            }
        }
    }
}
