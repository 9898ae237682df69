//! Two threads with a deterministic result.
//!
//! Execution is divided into phases. The creator runs the even ones and the worker the odd ones, and each phase happens
//! before the next, so any random statements in them are free of data races. Each phase reads what the previous one
//! wrote: plain cells, a thread-local, and an object that it then replaces with one of another type.

use super::Generator;
use super::builder::Value;
use super::classes::METHOD_COUNT;
use super::shapes::{CallSite, Shape};
use super::types::{Scalar, Ty};

/// Declarations for programs that the interpreter does not run.
pub const THREAD_PRELUDE: &str = "fn @pthread_create(*u64, *void, *fn(*void) -> *void, *void) -> i32
fn @pthread_join(u64, **void) -> i32
fn @usleep(u32) -> i32
";

/// The object through which a thread receives its arguments.
pub(super) struct ThreadContext {
    class: String,
    /// The object's address in the creating thread. In the worker thread it is `%context`.
    pointer: String,
}

/// The protocol that both threads follow.
struct Protocol {
    context_class: String,
    synchronisation: Shape,
    /// The cell types among the arguments, after the hash.
    cell_scalars: Vec<Scalar>,
    thread_local: Option<(String, Scalar)>,
    storage: Option<SharedStorage>,
}

/// Storage in which phase `i` constructs member `m{i}`.
struct SharedStorage {
    class: String,
    /// Otherwise each object is constructed at the start of the storage, and reached through `launder`.
    is_union: bool,
    /// The class of each member, or `None` for a `u64`.
    member_classes: Vec<Option<usize>>,
}

/// One thread's pointers to the shared state.
struct Participant<'a> {
    protocol: &'a Protocol,
    context: &'a str,
    cells: Vec<&'a str>,
}

impl Participant<'_> {
    fn format_field(&self, field: &str) -> String {
        format!("(field {}, {}::{field})", self.context, self.protocol.context_class)
    }

    fn format_member(&self, storage: &SharedStorage, phase: usize) -> String {
        let pointer = self.format_field("storage");
        match storage.member_classes[phase] {
            _ if storage.is_union => format!("(field {pointer}, {}::m{phase})", storage.class),
            Some(class) => format!("(launder (bitcast {pointer} : *$C{class}))"),
            None => format!("(bitcast {pointer} : *u64)"),
        }
    }
}

impl Generator {
    /// Defines a context with the declarations `extra_fields`, and stores the arguments of `call` in it.
    pub(super) fn define_thread_context(&mut self, call: &CallSite, extra_fields: &str) -> ThreadContext {
        let class = self.create_name("$Context");
        let fields: Vec<_> =
            call.parameters.iter().zip(0..).map(|(Value { ty, .. }, index)| format!("a{index}: {ty}")).collect();
        self.add_item(format!("class {class} {{ {extra_fields}{} }}", fields.join("; ")));
        let pointer = self.allocate_storage(&class);
        for (index, argument) in call.arguments.iter().enumerate() {
            self.emit_line(format!("store (field {pointer}, {class}::a{index}), {argument}"));
        }
        ThreadContext { class, pointer }
    }

    /// Starts a thread that runs `body` with the parameters of `call`, and returns its `pthread_t`.
    pub(super) fn start_thread(
        &mut self,
        context: &ThreadContext,
        call: &CallSite,
        body: impl FnOnce(&mut Self),
    ) -> String {
        let (name, class) = (self.create_name("@$worker"), &context.class);
        let header = format!("{}fn {name}(%argument: *void) -> *void", self.choose_function_attributes());
        self.define_callee(&header, &call.parameters, |generator| {
            let is_named = context.pointer.starts_with('@') && generator.rng.random_bool(50);
            let source = if is_named { &context.pointer } else { "%argument" };
            generator.emit_line(format!("%context = bitcast {source} : *{class}"));
            for (index, Value { name, .. }) in call.parameters.iter().enumerate() {
                generator.emit_line(format!("{name} = load (field %context, {class}::a{index})"));
            }
            body(generator);
            generator.emit_line(format!("return (bitcast {} : *void)", generator.current_hash()));
        });
        let slot = self.bind_value("alloca u64");
        let status = format!("(call @pthread_create({slot}, null, {name}, (bitcast {} : *void)))", context.pointer);
        self.mix_into_hash(&status, Scalar::I32);
        self.bind_value(&format!("load {slot}"))
    }

    pub(super) fn join_thread(&mut self, thread: &str) {
        let slot = self.bind_value("alloca *void");
        self.emit_line(format!("call @pthread_join({thread}, {slot})"));
        self.mix_into_hash(&format!("(bitcast (load {slot}) : u64)"), Scalar::U64);
    }

    pub(super) fn emit_threads(&mut self, planned: Shape) {
        let synchronisation =
            self.choose_variant(planned, &[Shape::ThreadAtomics, Shape::ThreadFences, Shape::ThreadJoin]);
        let phase_count = if synchronisation != Shape::ThreadJoin && self.rng.random_bool(20) { 4 } else { 2 };
        let cell_scalars: Vec<_> = (0..self.rng.random_range(1..3)).map(|_| self.choose_scalar_type()).collect();
        let cell_types: Vec<_> = cell_scalars.iter().map(|&scalar| Ty::new_cell(&Ty::Scalar(scalar))).collect();
        let mut call = self.plan_call(&cell_types);
        let mut thread_local = None;
        if planned == Shape::ThreadLocal || self.rng.random_bool(15) {
            self.emitted_shapes.insert(Shape::ThreadLocal);
            let (name, scalar) = (self.create_name("@$local"), cell_scalars[0]);
            let (linkage, initialiser) = (self.choose_linkage(), self.generate_literal(scalar));
            self.add_item(format!("{linkage}#[thread_local] global {name}: {scalar} = {initialiser}"));
            // The worker reaches the creator's instance by address, and its own by name.
            call.arguments[1] = name.clone();
            thread_local = Some((name, scalar));
        }
        let has_storage = planned.needs_classes() || !self.classes.is_empty() && self.rng.random_bool(40);
        let storage = has_storage.then(|| self.define_shared_storage(planned, phase_count));
        let mut fields = format!("phase: {}; total: u64; ", self.rng.choose(Scalar::INTEGERS));
        if let Some(storage) = &storage {
            fields += &format!("storage: {}; ", storage.class);
        }
        let context = self.define_thread_context(&call, &fields);
        let protocol =
            Protocol { context_class: context.class.clone(), synchronisation, cell_scalars, thread_local, storage };

        // The creator must reach the join, so its statements neither throw nor return.
        let (role, may_return) = (self.builder.role, self.builder.may_return);
        (self.builder.role, self.builder.may_return) = (self.get_nothrow_role(), false);
        self.emit_phases(&protocol, &context, &call, phase_count);
        (self.builder.role, self.builder.may_return) = (role, may_return);
    }

    fn define_shared_storage(&mut self, planned: Shape, phase_count: usize) -> SharedStorage {
        let is_union =
            self.choose_variant(planned, &[Shape::ThreadUnion, Shape::ThreadDynamicType]) == Shape::ThreadUnion;
        let (class, mut member_classes, mut members) = (self.create_name("$Storage"), Vec::new(), Vec::new());
        for phase in 0..phase_count {
            let member_class = self.rng.random_bool(90).then(|| self.choose_concrete_class());
            members.push(format!("m{phase}: {}", member_class.map_or("u64".into(), |class| format!("$C{class}"))));
            member_classes.push(member_class);
        }
        // A class that contains every member has the size and alignment for any one of them.
        self.add_item(format!("{} {class} {{ {} }}", if is_union { "union" } else { "class" }, members.join("; ")));
        SharedStorage { class, is_union, member_classes }
    }

    fn emit_phases(&mut self, protocol: &Protocol, context: &ThreadContext, call: &CallSite, phase_count: usize) {
        let creator_cells = call.arguments[1..].iter().map(String::as_str).collect();
        let creator = Participant { protocol, context: &context.pointer, cells: creator_cells };
        let worker_cells = call.parameters[1..].iter().map(|parameter| parameter.name.as_str()).collect();
        let worker = Participant { protocol, context: "%context", cells: worker_cells };
        if protocol.synchronisation == Shape::ThreadJoin {
            self.write_shared_state(&creator, 0);
            let thread = self.start_thread(context, call, |generator| {
                generator.read_shared_state(&worker, 0);
                generator.write_shared_state(&worker, 1);
            });
            self.join_thread(&thread);
            return self.read_shared_state(&creator, 1);
        }
        self.emit_line(format!(
            "store {}, 0; store {}, 0",
            creator.format_field("phase"),
            creator.format_field("total")
        ));
        let thread = self.start_thread(context, call, |generator| {
            for phase in (1..phase_count).step_by(2) {
                generator.wait_for_phase(&worker, phase, false);
                generator.read_shared_state(&worker, phase - 1);
                generator.write_shared_state(&worker, phase);
                generator.end_phase(&worker, phase);
            }
        });
        // Only a wait with no call shows whether the optimiser respects the atomics themselves. It may spin for a whole
        // time slice, so it is limited to one that executes once.
        let mut may_spin = self.builder.execution_count == 1 && self.rng.random_bool(60);
        for phase in (0..phase_count).step_by(2) {
            self.write_shared_state(&creator, phase);
            self.end_phase(&creator, phase);
            self.wait_for_phase(&creator, phase + 2, std::mem::take(&mut may_spin));
            self.read_shared_state(&creator, phase + 1);
        }
        self.join_thread(&thread);
        self.mix_into_hash(&format!("(load {})", creator.format_field("total")), Scalar::U64);
    }

    /// Advances the phase counter from `phase`, after which the other thread runs.
    fn end_phase(&mut self, participant: &Participant, phase: usize) {
        let (counter, next) = (participant.format_field("phase"), phase + 1);
        if participant.protocol.synchronisation == Shape::ThreadFences {
            self.emit_line("fence");
        }
        let instruction = match self.rng.random_below(7) {
            0 => format!("atomic_swap {counter}, {next}"),
            1 => format!("atomic_add {counter}, 1"),
            2 => format!("atomic_xor {counter}, {}", phase ^ next),
            3 => format!("atomic_cas {counter}, {phase}, {next}"),
            _ => format!("atomic_store {counter}, {next}"),
        };
        self.emit_line(instruction);
        if self.rng.random_bool(30) {
            // This runs concurrently with the next phase. Additions commute, so the total is deterministic.
            self.emit_line(format!("atomic_add {}, {}", participant.format_field("total"), self.current_hash()));
        }
    }

    /// Polls the phase counter until it equals `phase`, and sleeps between polls unless `spins`.
    fn wait_for_phase(&mut self, participant: &Participant, phase: usize, spins: bool) {
        let counter = participant.format_field("phase");
        let [poll, retry, ready] = ["poll", "retry", "ready"].map(|stem| self.create_name(stem));
        let current = match self.rng.random_below(6) {
            0 => format!("(atomic_cas {counter}, {phase}, {phase})"),
            1 => format!("({} {counter}, 0)", self.rng.choose(&["atomic_or", "atomic_sub"])),
            _ => format!("(atomic_load {counter})"),
        };
        self.emit_line(format!("jump {poll}"));
        self.start_block(&poll);
        self.emit_line(format!("branch (eq {current}, {phase}), {ready}, {retry}"));
        self.start_block(&retry);
        if !spins {
            self.emit_line("call @usleep(1)");
        }
        self.emit_line(format!("jump {poll}"));
        self.start_block(&ready);
        if participant.protocol.synchronisation == Shape::ThreadFences {
            self.emit_line("fence");
        }
    }

    /// Emits the writes of `phase`. The object is constructed last, so that no call separates it from the atomics.
    fn write_shared_state(&mut self, participant: &Participant, phase: usize) {
        let protocol = participant.protocol;
        self.maybe_emit_statements(40);
        for (cell, &scalar) in participant.cells.iter().zip(&protocol.cell_scalars) {
            self.emit_access(cell, scalar);
        }
        if let Some((name, scalar)) = &protocol.thread_local {
            self.emit_access(name, *scalar);
        }
        if self.rng.random_bool(40) {
            self.emit_hash_store();
        }
        if let Some(storage) = &protocol.storage {
            let member = participant.format_member(storage, phase);
            match storage.member_classes[phase] {
                Some(class) => self.emit_line(format!("construct $C{class}({member})")),
                None => self.emit_line(format!("store {member}, {}", self.current_hash())),
            }
        }
    }

    /// Reads what the other thread wrote in `phase`, and destroys the object that it constructed.
    fn read_shared_state(&mut self, participant: &Participant, phase: usize) {
        let protocol = participant.protocol;
        for (cell, &scalar) in participant.cells.iter().zip(&protocol.cell_scalars) {
            self.mix_into_hash(&format!("(load {cell})"), scalar);
        }
        if let Some((name, scalar)) = &protocol.thread_local {
            self.mix_into_hash(&format!("(load {name})"), *scalar);
        }
        let Some(storage) = &protocol.storage else { return };
        let member = self.bind_value(&participant.format_member(storage, phase));
        let Some(class) = storage.member_classes[phase] else {
            return self.mix_into_hash(&format!("(load {member})"), Scalar::U64);
        };
        if self.rng.random_bool(50) {
            self.emit_type_query(&member, class);
        }
        self.emit_virtual_call(&member, class, |method| method < METHOD_COUNT - 1);
        self.emit_field_access(&member, class);
        self.emit_line(format!("destroy {member}"));
    }
}
