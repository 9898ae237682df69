//! Hot loops that dispatch among several small methods, on which the optimiser applies its most aggressive transforms.

use super::Generator;
use super::types::Scalar;

/// A trip count above the 1,024 iterations after which a multiversioned loop has selected one of its versions.
const LONG_TRIP_COUNT: usize = 1100;

impl Generator {
    /// Generates a few statements that compute `%r` from `%x` and the `u64`s at `addresses`, which may alias.
    fn generate_small_body(&mut self, addresses: &[String]) -> String {
        let mut text =
            format!("%r0 = {} %x, {}", self.rng.choose(&["add", "xor", "mul", "rotl"]), self.rng.random_range(1..64));
        let step_count = self.rng.random_range(1..4);
        for step in 1..=step_count {
            let (address, op, previous) =
                (self.rng.choose(addresses), self.rng.choose(&["add", "xor", "sub"]), step - 1);
            text += &match self.rng.random_below(8) {
                0..=3 => format!("; %r{step} = {op} %r{previous}, (load {address})"),
                4 | 5 => format!("; store {address}, %r{previous}; %r{step} = add %r{previous}, 1"),
                6 => format!(
                    "; store (bitcast {address} : *u8), (convert %r{previous} : u8); %r{step} = not %r{previous}"
                ),
                _ => format!("; %r{step} = load {address}; store {address}, ({op} %r{step}, %r{previous})"),
            };
        }
        text + &format!("; %r = xor %r{step_count}, %x")
    }

    /// Defines and calls a function that runs `setup`, runs `loop_body` in a loop, and adds `final_value` to its
    /// result. `loop_body` defines `%t` from the hash `%h` and a selector `%k` in `0..choice_count`.
    fn emit_kernel_call(&mut self, name: &str, choice_count: usize, setup: &str, loop_body: &str, final_value: &str) {
        let trip_count = if self.rng.random_bool(6) { LONG_TRIP_COUNT } else { self.rng.random_range(3..12) };
        let selector = *self.rng.choose(&["(shr (mul %h, 0x9e3779b97f4a7c15), 40)", "%i", "(add %x, (shr %i, 2))"]);
        self.add_item(format!(
            "#[noinline] fn @{name}_loop(%x: u64) -> u64 {{
  {setup}
  jump turn(0, %x)
turn(%i: u64, %h: u64):
  %k = rem {selector}, {choice_count}
  {loop_body}
  %next = add (rotl %h, 9), %t
  branch (lt %i, (add (and %x, 3), {trip_count})), turn((add %i, 1), %next), done
done:
  return (add %next, {final_value})
}}"
        ));
        self.mix_into_hash(&format!("(call @{name}_loop({}))", self.current_hash()), Scalar::U64);
    }

    pub(super) fn emit_kernel_statement(&mut self) {
        let (name, count) = (self.create_name("$K"), self.rng.random_range(2..6));
        if self.rng.random_bool(45) {
            self.emit_virtual_call_kernel(&name, count)
        } else {
            self.emit_member_pointer_kernel(&name, count)
        }
    }

    /// Emits a loop over objects of `count` derived classes, which dispatches by a virtual call or by dynamic casts.
    fn emit_virtual_call_kernel(&mut self, base: &str, count: usize) {
        let linkage = self.choose_linkage();
        self.add_item(format!("{linkage}class {base} {{ a: u64; virtual fn step(u64, *u64) -> u64 = 0 }}"));
        self.add_item(format!("{linkage}class {base}_Front {{ pad: u64; virtual fn other() {{ return }} }}"));
        let mut setup = format!("%all = alloca [{count} x *{base}]");
        for index in 0..count {
            let class = format!("{base}_{index}");
            let shared = format!("(field (upcast %this : *{base}), {base}::a)");
            let body = self.generate_small_body(&[
                shared,
                format!("(field %this, {class}::own)"),
                "%p".into(),
                "@$sum".into(),
            ]);
            let base_prefix = match self.rng.random_below(10) {
                0 | 1 => format!("{base}_Front, "),
                2 => "virtual ".into(),
                _ => String::new(),
            };
            self.add_item(format!(
                "{linkage}class {class} : {base_prefix}{base} {{ own: u64; fn step(%x: u64, %p: *u64) -> u64 {{ {body}; return %r }} }}"
            ));
            setup += &format!(
                "\n  %o{index} = new {class}(); %b{index} = upcast %o{index} : *{base}; store (element %all, {index}), %b{index}
  store (field %o{index}, {class}::own), {index}; store (field %b{index}, {base}::a), %x"
            );
        }
        let aliases = [format!("(field %b0, {base}::a)"), format!("(field %o1, {base}_1::own)"), "@$sum".into()];
        let mut loop_body = "%object = load (element %all, %k)\n  ".to_string();
        let call = format!("vcall {base}::step(%object, %h, {})", self.rng.choose(&aliases));
        if self.rng.random_bool(75) {
            loop_body += &format!("%t = {call}");
        } else {
            for index in 1..count {
                loop_body += &format!(
                    "%c{index} = dyncast %object : *{base}_{index}; branch (ne %c{index}, null), is{index}, not{index}
is{index}:\n  jump found((load (field %c{index}, {base}_{index}::own)))\nnot{index}:\n  "
                );
            }
            loop_body += &format!("jump found(({call}))\nfound(%t: u64):");
        }
        self.emit_kernel_call(
            base,
            count,
            &setup,
            &loop_body,
            &format!("(xor (load {}), (load {}))", aliases[0], aliases[1]),
        );
    }

    /// Emits a loop that calls `count` methods of one object through member pointers, from a table or from a state
    /// field.
    fn emit_member_pointer_kernel(&mut self, class: &str, count: usize) {
        let ty = format!("ptrmem<{class}, fn(u64, *u64) -> u64>");
        let method = |index: usize| format!("(ptrmem_cst {class}::s{index})");
        let (has_states, linkage) = (self.rng.random_bool(45), self.choose_linkage());
        let addresses = [format!("(field %this, {class}::a)"), format!("(field %this, {class}::b)"), "%p".into()];
        let mut members = format!("a: u64; b: u64; state: {ty}");
        for index in 0..count {
            let (mut body, next, other) = (
                self.generate_small_body(&addresses),
                method((index + 1) % count),
                method(self.rng.random_below(count)),
            );
            let store_state = format!("store (field %this, {class}::state),");
            match self.rng.random_below(5) {
                _ if !has_states => {}
                0 => body += &format!("; {store_state} (select (eq (and %r, 2), 0), {next}, {other})"),
                1 | 2 => body += &format!("; {store_state} {next}"),
                _ => {
                    body += &format!(
                        "; branch (eq (and %r, 2), 0), move, stay\nmove:\n  {store_state} {next}; jump stay\nstay:\n"
                    )
                }
            }
            let virtual_keyword = if self.rng.random_bool(10) { "virtual " } else { "" };
            members += &format!("\n  {virtual_keyword}fn s{index}(%x: u64, %p: *u64) -> u64 {{ {body}\n  return %r }}");
        }
        self.add_item(format!("{linkage}class {class} {{ {members} }}"));
        let (keyword, table) =
            (self.rng.choose(&["constant", "constant", "global"]), (0..count).map(method).collect::<Vec<_>>());
        self.add_item(format!("{linkage}{keyword} @{class}_table: [{count} x {ty}] = [{}]", table.join(", ")));
        let construction = if self.rng.random_bool(50) {
            format!("new {class}()")
        } else {
            format!("construct {class}((alloca {class}))")
        };
        let [a, b, state] = ["a", "b", "state"].map(|field| format!("(field %object, {class}::{field})"));
        let setup = format!(
            "%object = {construction}; store {a}, %x; store {b}, 7\n  store {state}, (load (element @{class}_table, (rem %x, {count})))"
        );
        let source = if has_states { state.clone() } else { format!("(element @{class}_table, %k)") };
        let loop_body =
            format!("%t = call (ptrmem_ref %object, (load {source}))(%h, {})", self.rng.choose(&[&a, "@$sum"]));
        let final_value =
            format!("(add (xor (load {a}), (load {b})), (convert (eq (load {state}), {}) : u64))", method(0));
        self.emit_kernel_call(class, count, &setup, &loop_body, &final_value);
    }
}
