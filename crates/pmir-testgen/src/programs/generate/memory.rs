//! Memory accesses: stack slots, globals, constant tables, aliased and type-punned buffers, and a trivially copyable
//! record.

use super::Generator;
use super::types::{Scalar, ScalarKind, Ty};

const BUFFER_BYTES: usize = 32;
const ATOMICS: &[&str] = &["atomic_add", "atomic_sub", "atomic_and", "atomic_or", "atomic_xor", "atomic_swap"];

#[derive(Clone, Copy)]
pub enum RecordField {
    Scalar(Scalar),
    Array(Scalar, usize),
    BitField(Scalar),
}

/// The alignment that an access requires.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Alignment {
    Any,
    Natural,
}

impl Generator {
    fn generate_array_literal(
        &mut self,
        length: usize,
        mut generate_element: impl FnMut(&mut Self) -> String,
    ) -> String {
        format!("[{}]", (0..length).map(|_| generate_element(self)).collect::<Vec<_>>().join(", "))
    }

    /// Defines a table of `ty`, and returns a load of a random element. The table is a constant or a never-written
    /// global.
    pub(super) fn generate_table_load(
        &mut self,
        ty: &Ty,
        mut generate_element: impl FnMut(&mut Self) -> String,
    ) -> String {
        let (name, length) = (self.create_name("@$table"), self.rng.random_range(1..6));
        let (linkage, keyword) = (self.choose_linkage(), *self.rng.choose(&["constant", "constant", "global"]));
        if self.rng.random_bool(70) {
            let elements = self.generate_array_literal(length, generate_element);
            self.add_item(format!("{linkage}{keyword} {name}: [{length} x {ty}] = {elements}"));
            return format!("(load (element {name}, {}))", self.generate_index(length));
        }
        let (row, rows) = (
            self.define_wrapper_class(ty),
            self.generate_array_literal(length, |generator| {
                format!("{{1, {}, {}}}", generate_element(generator), generate_element(generator))
            }),
        );
        self.add_item(format!("{linkage}{keyword} {name}: [{length} x {row}] = {rows}"));
        format!(
            "(load (field (element {name}, {}), {row}::{}))",
            self.generate_index(length),
            self.rng.choose(&["a", "b"])
        )
    }

    /// Defines, once, a class with the two fields `a` and `b` of type `ty`, and returns its name.
    fn define_wrapper_class(&mut self, ty: &Ty) -> String {
        let name = format!("$Holder_{}", ty.format_identifier());
        self.define_once(&name, |generator| {
            format!("{}class {name} {{ key: u8; a: {ty}; b: {ty} }}", generator.choose_linkage())
        })
    }

    /// Initialises a wrapper object, sometimes copies it, and returns the address of one of its fields.
    fn generate_wrapped_cell(&mut self, pointee: &Ty) -> String {
        let (class, a, b) =
            (self.define_wrapper_class(pointee), self.generate_value(pointee, 0), self.generate_value(pointee, 0));
        let mut wrapper = if self.rng.random_bool(50) {
            self.bind_value(&format!("new {class}()"))
        } else {
            self.bind_value(&format!("alloca {class}"))
        };
        self.emit_line(format!("store (field {wrapper}, {class}::a), {a}; store (field {wrapper}, {class}::b), {b}"));
        if self.rng.random_bool(40) {
            let copy = self.bind_value(&format!("alloca {class}"));
            self.emit_line(format!("copy {copy}, {wrapper}"));
            wrapper = copy;
        }
        let field = *self.rng.choose(&["a", "b"]);
        self.bind_value(&format!("field {wrapper}, {class}::{field}"))
    }

    pub(super) fn generate_cell(&mut self, pointee: &Ty) -> String {
        let cell = match self.rng.random_below(8) {
            0 | 1 => self.generate_wrapped_cell(pointee),
            2..=4 => {
                let (initial_value, slot) =
                    (self.generate_value(pointee, 0), self.bind_value(&format!("alloca {pointee}")));
                self.emit_line(format!("store {slot}, {initial_value}"));
                slot
            }
            _ => self.define_global_cell(pointee),
        };
        self.bind_visible(&cell, &Ty::new_cell(pointee))
    }

    fn define_global_cell(&mut self, pointee: &Ty) -> String {
        let name = self.create_name("@$cell");
        let initial_value = match *pointee {
            Ty::Scalar(scalar) => self.generate_literal(scalar),
            Ty::Member(member) => self.generate_member_constant(member),
            _ => {
                let pointer = self.generate_value(pointee, 0);
                self.emit_line(format!("store {name}, {pointer}"));
                "null".into()
            }
        };
        let attribute = if self.rng.random_bool(10) { "#[thread_local] " } else { self.choose_linkage() };
        self.add_item(format!("{attribute}global {name}: {pointee} = {initial_value}"));
        name
    }

    /// Stores a new value of type `pointee` in an existing or a new cell, sometimes conditionally.
    pub(super) fn emit_cell_store(&mut self, pointee: &Ty) {
        let (cell, new_value) = (self.generate_bound_value(&Ty::new_cell(pointee), 1), self.generate_value(pointee, 1));
        if self.rng.random_bool(30) {
            let condition = self.generate_condition();
            self.emit_if(&condition, |generator| generator.emit_line(format!("store {cell}, {new_value}")));
        } else {
            self.emit_line(format!("store {cell}, {new_value}"));
        }
    }

    fn define_global_buffer(&mut self) -> String {
        self.define_once("@$buffer", |generator| {
            let words = generator.generate_array_literal(4, |generator| generator.rng.next_u64().to_string());
            format!("{}global @$buffer: [4 x u64] = {words}", generator.choose_linkage())
        })
    }

    pub(super) fn generate_buffer(&mut self) -> String {
        if self.rng.random_bool(40) {
            return self.define_global_buffer();
        }
        let slot = self.bind_value("alloca [4 x u64]");
        let initialiser = match self.rng.random_below(3) {
            0 => format!("zero {slot}"),
            1 => format!("copy {slot}, {}", self.define_global_buffer()),
            _ => format!("mem_set {slot}, {}, (sizeof [4 x u64])", self.generate_operand(Scalar::U8, 0)),
        };
        self.emit_line(initialiser);
        self.bind_visible(&slot, &Ty::Buffer)
    }

    /// Generates the address of a `scalar` within a buffer.
    fn generate_buffer_address(&mut self, scalar: Scalar, alignment: Alignment) -> String {
        let (buffer, count) = (self.generate_value(&Ty::Buffer, 1), BUFFER_BYTES / scalar.byte_count());
        match self.rng.random_below(5) {
            0 if alignment == Alignment::Any => {
                format!(
                    "(offset {buffer}, {} : *{scalar})",
                    self.rng.random_below(BUFFER_BYTES - scalar.byte_count() + 1)
                )
            }
            1 => format!("(index (bitcast {buffer} : *{scalar}), {})", self.generate_index(count)),
            2 => format!(
                "(index (offset {buffer}, {BUFFER_BYTES} : *{scalar}), (not (convert {} : i32)))",
                self.generate_bounded_value(count)
            ),
            3 if self.rng.random_bool(30) => {
                format!(
                    "(bitcast (add (bitcast {buffer} : u64), (mul {}, (alignof {scalar}))) : *{scalar})",
                    self.generate_bounded_value(count)
                )
            }
            _ => format!("(bitcast (element {buffer}, {}) : *{scalar})", self.generate_index(4)),
        }
    }

    /// Emits a load, a store or a read-modify-write of the `scalar` at `address`.
    pub(super) fn emit_access(&mut self, address: &str, scalar: Scalar) {
        let new_value = match self.rng.random_below(3) {
            0 => return self.mix_into_hash(&format!("(load {address})"), scalar),
            1 => self.generate_operand(scalar, 1),
            _ => {
                let op = if scalar.kind == ScalarKind::Bool { "xor" } else { "add" };
                format!("({op} (load {address}), {})", self.generate_operand(scalar, 0))
            }
        };
        let new_value = self.canonicalise_nan(&new_value, scalar);
        self.emit_line(format!("store {address}, {new_value}"));
    }

    pub(super) fn emit_memory_statement(&mut self) {
        match self.rng.random_below(23) {
            0..=4 => self.emit_aliasing_accesses(),
            5 | 6 => {
                let pointee = self.choose_type();
                self.emit_cell_store(&pointee);
                if let Ty::Scalar(scalar) = pointee {
                    let other = self.generate_value(&Ty::new_cell(&pointee), 0);
                    self.mix_into_hash(&format!("(load {other})"), scalar);
                }
            }
            7 | 11 => self.emit_bulk_memory_operation(),
            8 | 12 | 13 => self.emit_atomic_access(),
            9 => {
                let scalar = self.choose_scalar_type();
                let element =
                    self.generate_table_load(&Ty::Scalar(scalar), |generator| generator.generate_literal(scalar));
                self.mix_into_hash(&element, scalar);
            }
            14 | 15 => {
                let scalar = self.choose_scalar_type();
                let cell = self.generate_value(&Ty::new_cell(&Ty::Scalar(scalar)), 0);
                self.emit_null_checked_use(&cell, |generator, cell| generator.emit_access(cell, scalar));
                self.mix_into_hash(&format!("(load {cell})"), scalar);
            }
            18..=20 => {
                // The first store is dead unless the statements before the second store read it.
                let scalar = *self.rng.choose(Scalar::INTEGERS);
                let (address, initial_value) =
                    (self.generate_buffer_address(scalar, Alignment::Any), self.generate_operand(scalar, 0));
                let address = self.bind_value(&address);
                self.emit_line(format!("store {address}, {initial_value}"));
                if self.budget > 0 && self.rng.random_bool(70) {
                    self.emit_statements(1)
                } else {
                    self.emit_aliasing_accesses()
                }
                self.emit_line(format!("store {address}, (convert {} : {scalar})", self.current_hash()));
            }
            16 => self.emit_pointer_loop(),
            17 => self.emit_qsort_call(),
            10 => {
                // This stack slot is initialised only on the paths that read it.
                let (slot, condition) = (self.bind_value("alloca u64"), self.generate_condition());
                let condition = self.bind_value(&condition);
                self.emit_if(&condition, |generator| {
                    generator.emit_line(format!("store {slot}, {}", generator.current_hash()))
                });
                self.emit_statements(1);
                self.emit_if(&condition, |generator| generator.mix_into_hash(&format!("(load {slot})"), Scalar::U64));
            }
            _ => {
                let scalar = self.choose_scalar_type();
                let cell = self.generate_bound_value(&Ty::new_cell(&Ty::Scalar(scalar)), 1);
                self.emit_access(&cell, scalar);
                self.mix_into_hash(&format!("(load {cell})"), scalar);
            }
        }
    }

    /// Emits two accesses that may alias, followed by a load that must observe both.
    fn emit_aliasing_accesses(&mut self) {
        let scalar = *self.rng.choose(Scalar::PUNNABLE);
        let address = self.generate_buffer_address(scalar, Alignment::Any);
        // Only an integer location may be reused as a cell. A cell may store any NaN, whose payload the buffer would
        // expose.
        let address = if scalar.is_integer() {
            self.bind_visible(&address, &Ty::new_cell(&Ty::Scalar(scalar)))
        } else {
            self.bind_value(&address)
        };
        self.emit_access(&address, scalar);
        if self.rng.random_bool(70) {
            let other_scalar = *self.rng.choose(Scalar::PUNNABLE);
            let other = self.generate_buffer_address(other_scalar, Alignment::Any);
            let other = self.bind_value(&other);
            self.emit_access(&other, other_scalar);
        } else if self.budget > 0 {
            self.emit_statements(1);
        }
        self.mix_into_hash(&format!("(load {address})"), scalar);
    }

    /// Emits a loop with a pointer induction variable, whose stores may alias a loop-invariant load.
    fn emit_pointer_loop(&mut self) {
        let scalar = *self.rng.choose(&[Scalar::U32, Scalar::I64]);
        let (buffer, other) = (self.generate_bound_value(&Ty::Buffer, 1), self.generate_bound_value(&Ty::Buffer, 0));
        let (header, after, word) = (self.create_name("walk"), self.create_name("after"), self.rng.random_below(4));
        self.mix_into_hash(&format!("(eq {buffer}, {other})"), Scalar::BOOL);
        self.emit_jump(&header, &[&format!("(bitcast {buffer} : *{scalar})")]);
        let [pointer] = self.start_join_block(&header, [&format!("*{scalar}")]);
        self.mix_into_hash(&format!("(load (element {other}, {word}))"), Scalar::U64);
        self.with_scope(|generator| generator.emit_access(&pointer, scalar));
        let next = self.bind_value(&format!("index {pointer}, 1"));
        let has_next =
            format!("({} {next}, (offset {buffer}, {BUFFER_BYTES} : *{scalar}))", self.rng.choose(&["lt", "ne"]));
        self.emit_line(format!(
            "branch {has_next}, {}, {}",
            self.format_edge(&header, &[&next]),
            self.format_edge(&after, &[])
        ));
        self.start_join_block(&after, []);
    }

    /// Calls `qsort`, so that external code writes a buffer and calls back a function that writes an internal global.
    fn emit_qsort_call(&mut self) {
        let comparator = self.define_once("@$order", |_| {
            "#[internal] global @$compared: u8 = 0
#[internal] fn @$order(%a: *const void, %b: *const void) -> i32 {
  store @$compared, 1
  %x = load (bitcast %a : *u64); %y = load (bitcast %b : *u64)
  return (sub (convert (gt %x, %y) : i32), (convert (lt %x, %y) : i32))
}"
            .into()
        });
        let (buffer, word) = (self.generate_bound_value(&Ty::Buffer, 0), self.rng.random_below(4));
        self.emit_line(format!("store (element {buffer}, {word}), {}; store @$compared, 0", self.current_hash()));
        self.emit_line(format!("call @qsort((bitcast {buffer} : *void), 4, 8, {comparator})"));
        self.mix_into_hash(
            &format!("(add (load (element {buffer}, {word})), (convert (load @$compared) : u64))"),
            Scalar::U64,
        );
    }

    fn emit_bulk_memory_operation(&mut self) {
        let (destination, source) = (self.generate_bound_value(&Ty::Buffer, 1), self.generate_value(&Ty::Buffer, 1));
        let (a, b, size) = (self.rng.random_below(9), self.rng.random_below(9), self.generate_bounded_value(17));
        let line = match self.rng.random_below(4) {
            0 => format!("mem_move (offset {destination}, {a} : *u8), (offset {source}, {b} : *u8), {size}"),
            1 => format!("mem_copy (offset {destination}, 16 : *u8), {source}, {size}"),
            2 => format!("mem_set (offset {destination}, {a} : *u8), {}, {size}", self.generate_operand(Scalar::U8, 0)),
            _ => format!("copy {destination}, {source}"),
        };
        self.emit_line(line);
        let word = self.generate_index(4);
        self.mix_into_hash(&format!("(load (element {destination}, {word}))"), Scalar::U64);
    }

    fn emit_atomic_access(&mut self) {
        let scalar = *self.rng.choose(Scalar::INTEGERS);
        let (address, value) =
            (self.generate_buffer_address(scalar, Alignment::Natural), self.generate_operand(scalar, 0));
        let address = self.bind_value(&address);
        match self.rng.random_below(9) {
            0 => self.emit_line(format!("volatile_store {address}, {value}")),
            1 => self.emit_line(format!("atomic_store {address}, {value}; fence")),
            2 => {
                let expected = format!("(xor (load {address}), (convert {} : {scalar}))", self.generate_condition());
                self.mix_into_hash(&format!("(atomic_cas {address}, {expected}, {value})"), scalar);
            }
            _ => {
                let op = self.rng.choose(ATOMICS);
                self.mix_into_hash(&format!("({op} {address}, {value})"), scalar);
            }
        }
        let load = self.rng.choose(&["load", "volatile_load", "atomic_load"]);
        self.mix_into_hash(&format!("({load} {address})"), scalar);
    }

    /// Defines, once, the record class and a global of that class, and returns the global's name.
    fn define_global_record(&mut self) -> String {
        self.define_once("@$record", |generator| {
            let (mut fields, mut values) = (Vec::new(), Vec::new());
            let float_type = generator
                .rng
                .random_bool(25)
                .then(|| *generator.rng.choose(&Scalar::PUNNABLE[Scalar::INTEGERS.len()..]));
            for index in 0..generator.rng.random_range(1..6) {
                let scalar = float_type.unwrap_or(*generator.rng.choose(Scalar::ALL));
                let (field, ty, value) = match generator.rng.random_below(6) {
                    0 => {
                        let length = generator.rng.random_range(1..4);
                        let elements =
                            generator.generate_array_literal(length, |generator| generator.generate_literal(scalar));
                        (RecordField::Array(scalar, length), format!("[{length} x {scalar}]"), elements)
                    }
                    1 | 2 if scalar.is_integer() => {
                        let width = generator.rng.random_range(1..scalar.bits as usize + 1);
                        (RecordField::BitField(scalar), format!("{scalar} : {width}"), "0".into())
                    }
                    _ => (RecordField::Scalar(scalar), scalar.to_string(), generator.generate_literal(scalar)),
                };
                generator.record.push(field);
                fields.push(format!("f{index}: {ty}"));
                values.push(value);
            }
            let attribute = if generator.rng.random_bool(15) {
                *generator.rng.choose(&["#[packed] ", "#[align(32)] "])
            } else {
                ""
            };
            generator.add_item(format!("{attribute}class $Record {{ {} }}", fields.join("; ")));
            format!("{}global @$record: $Record = {{{}}}", generator.choose_linkage(), values.join(", "))
        })
    }

    pub(super) fn generate_record(&mut self) -> String {
        let global = self.define_global_record();
        if self.rng.random_bool(30) {
            return global;
        }
        let slot = self.bind_value("alloca $Record");
        let initialiser =
            if self.rng.random_bool(50) { format!("zero {slot}") } else { format!("copy {slot}, {global}") };
        self.emit_line(initialiser);
        self.bind_visible(&slot, &Ty::Record)
    }

    /// Emits a load or a store of a random field of `record`.
    pub(super) fn emit_record_access(&mut self, record: &str) {
        self.define_global_record();
        let index = self.rng.random_below(self.record.len());
        let field = format!("{record}, $Record::f{index}");
        let (address, scalar) = match self.record[index] {
            RecordField::Scalar(scalar) => (format!("field {field}"), scalar),
            RecordField::Array(scalar, length) => {
                (format!("element (field {field}), {}", self.generate_index(length)), scalar)
            }
            RecordField::BitField(scalar) => {
                if self.rng.random_bool(60) {
                    let value = self.generate_operand(scalar, 1);
                    self.emit_line(format!("store_bits {field}, {value}"));
                }
                return self.mix_into_hash(&format!("(load_bits {field})"), scalar);
            }
        };
        let address = self.bind_visible(&address, &Ty::new_cell(&Ty::Scalar(scalar)));
        self.emit_access(&address, scalar);
        if self.rng.random_bool(50) {
            self.mix_into_hash(&format!("(load {address})"), scalar);
        }
    }

    pub(super) fn emit_record_statement(&mut self) {
        let record = self.generate_bound_value(&Ty::Record, 1);
        self.emit_record_access(&record);
        match self.rng.random_below(6) {
            0 | 1 => {
                let other = self.generate_value(&Ty::Record, 1);
                self.emit_line(format!("copy {record}, {other}"));
            }
            2 | 3 if self.budget > 0 && self.builder.role == super::Role::Unrestricted => {
                self.emit_record_call(&record)
            }
            _ => {}
        }
        self.emit_record_access(&record);
    }
}
