//! Addresses that alias analysis cannot bound by an array's type or attribute to their base pointer.

use super::Generator;
use super::shapes::Shape;
use super::types::{Scalar, Ty};

/// The size of a stack or global buffer for a trailing array, which is enough for any header and element count.
const STORAGE_TYPE: &str = "[16 x u64]";

impl Generator {
    /// Returns uninitialised storage for a `ty`, in a stack slot or a new global.
    pub(super) fn allocate_storage(&mut self, ty: &str) -> String {
        if self.rng.random_bool(50) {
            return self.bind_value(&format!("alloca {ty}"));
        }
        let (name, linkage) = (self.create_name("@$storage"), self.choose_linkage());
        self.add_item(format!("{linkage}global {name}: {ty} = zero"));
        name
    }

    /// Accesses a trailing `[1 x T]` at constant and variable indices, up to the end of a larger allocation.
    pub(super) fn emit_trailing_array(&mut self) {
        self.emitted_shapes.insert(Shape::TrailingArray);
        let (scalar, element_count) = (*self.rng.choose(Scalar::PUNNABLE), self.rng.random_range(2..6));
        let (packet, outer) = (self.create_name("$Packet"), self.create_name("$Outer"));
        let header_scalar = self.choose_scalar_type();
        self.add_item(format!("class {packet} {{ header: {header_scalar}; data: [1 x {scalar}] }}"));
        let (class, packet_pointer) = match self.rng.random_below(5) {
            0 => {
                self.add_item(format!("class {outer} {{ key: u8; packet: {packet} }}"));
                (&outer, format!("(field %object, {outer}::packet)"))
            }
            1 => {
                self.add_item(format!("class {outer} : {packet} {{}}"));
                (&outer, format!("(upcast %object : *{packet})"))
            }
            _ => (&packet, "%object".into()),
        };
        let (call, name) = (self.plan_call(&[]), self.create_name("@$update"));
        let header =
            format!("{}fn {name}({}, %object: *{class}) -> u64", self.choose_callee_attributes(), call.parameter_list);
        self.define_callee(&header, &call.parameters, |generator| {
            let array = generator.bind_value(&format!("field {packet_pointer}, {packet}::data"));
            generator.maybe_emit_loop(30, |generator| {
                for _ in 0..generator.rng.random_range(1..3) {
                    let constant_index = generator.rng.random_range(1..element_count);
                    let fixed = generator.bind_value(&format!("element {array}, {constant_index}"));
                    generator.emit_access(&fixed, scalar);
                    let index = generator.generate_index(element_count);
                    let variable = generator.bind_value(&format!("element {array}, {index}"));
                    generator.emit_access(&variable, scalar);
                    generator.maybe_emit_statements(15);
                    generator.mix_into_hash(&format!("(load {fixed})"), scalar);
                }
            });
            let index = generator.generate_index(element_count);
            generator.mix_into_hash(&format!("(load (element {array}, {index}))"), scalar);
            generator.emit_line(format!("return {}", generator.current_hash()));
        });
        let size = self.bind_value(&format!("add (sizeof {class}), {}", (element_count - 1) * scalar.byte_count()));
        let is_on_heap = self.rng.random_bool(50);
        let storage = if is_on_heap {
            self.bind_value(&format!("call @malloc({size})"))
        } else {
            self.allocate_storage(STORAGE_TYPE)
        };
        let byte = self.generate_operand(Scalar::U8, 0);
        self.emit_line(format!("mem_set {storage}, {byte}, {size}"));
        self.mix_into_hash(
            &format!("(call {name}({}, (bitcast {storage} : *{class})))", call.arguments.join(", ")),
            Scalar::U64,
        );
        if is_on_heap {
            self.emit_line(format!("call @free({storage})"));
        }
    }

    /// Accesses one cell both directly and as an `offset` of a null pointer by the cell's address.
    pub(super) fn emit_offset_from_null(&mut self) {
        self.emitted_shapes.insert(Shape::OffsetFromNull);
        let null = self.define_once("@$null", |_| "global @$null: *u8 = null".into());
        let (call, name, scalar) =
            (self.plan_call(&[]), self.create_name("@$rebase"), *self.rng.choose(Scalar::INTEGERS));
        let header =
            format!("{}fn {name}({}, %base: *u8) -> u64", self.choose_callee_attributes(), call.parameter_list);
        self.define_callee(&header, &call.parameters, |generator| {
            let cell_type = Ty::new_cell(&Ty::Scalar(scalar));
            let cell = if generator.rng.random_bool(50) {
                let slot = generator.bind_visible(&format!("alloca {scalar}"), &cell_type);
                generator.emit_line(format!("store {slot}, (convert {} : {scalar})", generator.current_hash()));
                slot
            } else {
                generator.generate_bound_value(&cell_type, 0)
            };
            let base = match generator.rng.random_below(10) {
                0 => "(const null : *u8)".into(),
                1 => format!("(load {null})"),
                _ => "%base".to_string(),
            };
            let (address, displacement) = (format!("(bitcast {cell} : i64)"), generator.rng.random_range(1..64));
            let alias = match generator.rng.random_below(4) {
                0 => {
                    format!("offset (offset {base}, (sub {address}, {displacement}) : *u8), {displacement} : *{scalar}")
                }
                1 => format!("offset {base}, (sub {address}, (bitcast {base} : i64)) : *{scalar}"),
                _ => format!("offset {base}, {address} : *{scalar}"),
            };
            let mut pointers = [cell, generator.bind_visible(&alias, &cell_type)];
            generator.rng.shuffle(&mut pointers);
            generator.maybe_emit_loop(30, |generator| {
                generator.emit_access(&pointers[0], scalar);
                generator.emit_line(format!(
                    "store {}, (convert {} : {scalar})",
                    pointers[1],
                    generator.current_hash()
                ));
                generator.maybe_emit_statements(20);
                generator.mix_into_hash(&format!("(load {})", pointers[0]), scalar);
            });
            generator.emit_line(format!("return {}", generator.current_hash()));
        });
        let base = if self.rng.random_bool(15) { "null".into() } else { format!("(volatile_load {null})") };
        self.mix_into_hash(&format!("(call {name}({}, {base}))", call.arguments.join(", ")), Scalar::U64);
    }
}
