//! Throws, handlers and cleanups.

use super::builder::Value;
use super::types::{Scalar, Ty};
use super::{Generator, Role, Theme};

const EXCEPTION_CLASSES: &str =
    "class $Error { code: u64; ctor(%code: u64) { store (field %this, $Error::code), %code; return } }
class $Tag { tag: i32 }
class $Fatal : $Tag, $Error {
  ctor(%code: u64) { init_base $Error(%code); return }
  dtor { store @$sum, (add (mul (load @$sum), 3), 1); return }
}";

/// The unwind destination of a region of code.
pub struct LandingPad {
    /// The block that handles the exception. Unwind edges target `{label}_pad`, which jumps to it.
    label: String,
    has_unwind_edge: bool,
    has_jump: bool,
}

/// Which exceptions a `try` statement catches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CatchMode {
    /// No exception propagates out of the statement.
    All,
    /// The handlers match a random set of types, and may throw or rethrow.
    Random,
}

impl Generator {
    /// Formats the `unwind` clause of an instruction that may throw. It is empty if there is no enclosing landing pad.
    fn format_unwind_clause(&mut self) -> String {
        let Some(pad) = self.builder.landing_pads.last_mut() else { return String::new() };
        pad.has_unwind_edge = true;
        let label = format!("{}_pad", pad.label);
        format!(" unwind {}", self.format_edge(&label, &[]))
    }

    /// Like [`Self::bind_value`], for an instruction that may throw in a program that uses exceptions.
    pub(super) fn bind_throwing(&mut self, instruction: &str) -> String {
        let unwind = if self.has_theme(Theme::Exceptions) { self.format_unwind_clause() } else { String::new() };
        self.bind_value(&format!("{instruction}{unwind}"))
    }

    /// Emits `body` with a new landing pad. If the pad is reachable, `emit_handler` fills and terminates its block.
    fn with_landing_pad(&mut self, body: impl FnOnce(&mut Self), emit_handler: impl FnOnce(&mut Self, &str)) {
        let label = self.create_name("unwinding");
        self.builder.landing_pads.push(LandingPad { label, has_unwind_edge: false, has_jump: false });
        self.with_scope(body);
        let LandingPad { label, has_unwind_edge, has_jump } =
            self.builder.landing_pads.pop().expect("the landing pad was pushed above");
        if has_unwind_edge {
            let [exception] = self.start_join_block(&format!("{label}_pad"), ["exn"]);
            self.emit_jump(&label, &[&exception]);
        }
        if has_unwind_edge || has_jump {
            let [exception] = self.start_join_block(&label, ["exn"]);
            self.with_scope(|generator| emit_handler(generator, &exception));
        }
    }

    fn propagate_exception(&mut self, exception: &str) {
        let Some(pad) = self.builder.landing_pads.last_mut() else {
            return self.emit_line(format!("resume {exception}"));
        };
        pad.has_jump = true;
        let label = pad.label.clone();
        self.emit_jump(&label, &[exception]);
    }

    /// Emits `body`, with the statement `cleanup` on its unwind path.
    pub(super) fn with_unwind_cleanup(&mut self, cleanup: &str, body: impl FnOnce(&mut Self)) {
        let after = self.create_name("after");
        let body = |generator: &mut Self| {
            body(generator);
            generator.emit_jump(&after, &[]);
        };
        self.with_landing_pad(body, |generator, exception| {
            generator.emit_line(cleanup);
            generator.propagate_exception(exception);
        });
        self.start_join_block(&after, []);
    }

    /// Emits `body`, followed by the statement `cleanup` on both the normal path and the unwind path.
    pub(super) fn with_cleanup(&mut self, cleanup: &str, body: impl FnOnce(&mut Self)) {
        if self.has_theme(Theme::Exceptions) {
            self.with_unwind_cleanup(&format!("{cleanup} unwind terminate"), body);
        } else {
            // Nothing unwinds to this landing pad, but it prevents an early `return`, which would skip `cleanup`.
            self.with_landing_pad(body, |_, _| {});
        }
        self.emit_line(cleanup);
    }

    pub(super) fn emit_conditional_throw(&mut self) {
        self.define_once("$Error", |_| EXCEPTION_CLASSES.into());
        if self.builder.role == Role::Unrestricted && self.rng.random_bool(40) {
            let thrower = format!("@$thrower{}", self.rng.random_below(2));
            if self.defined_names.insert(thrower.clone()) {
                let header = format!("{}fn {thrower}(%x: u64) -> u64", self.choose_function_attributes());
                self.define_function(&header, Role::Leaf, &[Value::new("%x", Ty::U64)], |generator| {
                    generator.emit_conditional_throw();
                    generator.emit_line("return (add %x, 1)");
                });
            }
            let result = self.bind_throwing(&format!("call {thrower}({})", self.current_hash()));
            return self.mix_into_hash(&result, Scalar::U64);
        }
        let condition = self.generate_biased_condition(4);
        self.emit_conditional_exit(&condition, |generator| {
            let (thrown, unwind) =
                (*generator.rng.choose(&["u64", "$Error", "$Fatal"]), generator.format_unwind_clause());
            generator.emit_line(format!("throw {thrown}({}){unwind}", generator.current_hash()));
        });
    }

    /// Emits a guarded initialisation of a local static, which may throw and is then retried.
    pub(super) fn emit_guarded_scalar(&mut self) {
        let name = self.create_name("@$static");
        self.add_item(format!("#[internal] global {name}: u64 = 0"));
        self.emit_if(&format!("(guard_acquire {name})"), |generator| {
            generator.with_unwind_cleanup(&format!("guard_abort {name}"), Self::emit_conditional_throw);
            generator.emit_line(format!("store {name}, {}; guard_release {name}", generator.current_hash()));
        });
        self.mix_into_hash(&format!("(load {name})"), Scalar::U64);
    }

    /// Emits statements with random handlers.
    pub(super) fn emit_try_catch(&mut self, mode: CatchMode) {
        let catches_all = mode == CatchMode::All;
        let after = self.create_name("after");
        let body = |generator: &mut Self| {
            generator.emit_statements(3);
            if generator.rng.random_bool(50) {
                generator.emit_conditional_throw();
            }
            generator.emit_jump(&after, &[]);
        };
        self.with_landing_pad(body, |generator, exception| {
            generator.define_once("$Error", |_| EXCEPTION_CLASSES.into());
            let mut types = vec!["u64", "$Error", "$Fatal"];
            generator.rng.shuffle(&mut types);
            types.truncate(generator.rng.random_range(usize::from(!catches_all)..3));
            if catches_all || generator.rng.random_bool(25) {
                types.push("...");
            }
            let handlers: Vec<_> = types.into_iter().map(|ty| (ty, generator.create_name("handler"))).collect();
            let list: Vec<_> = handlers.iter().map(|(ty, label)| format!("{ty}: {label}")).collect();
            let unmatched = generator.create_name("other");
            generator.emit_line(format!("catch {exception} [{}] else {unmatched}", list.join(", ")));
            generator.emit_side_block(&unmatched, |generator| generator.propagate_exception(exception));
            for (ty, label) in handlers {
                generator.emit_side_block(&label, |generator| {
                    generator.emit_catch_handler(exception, ty, mode);
                    generator.emit_jump(&after, &[]);
                });
            }
        });
        self.start_join_block(&after, []);
    }

    fn emit_catch_handler(&mut self, exception: &str, ty: &str, mode: CatchMode) {
        let caught = self.bind_value(&format!("begin_catch {exception} : *{}", if ty == "..." { "void" } else { ty }));
        let code = match ty {
            "..." => "(const 99 : u64)".into(),
            "u64" => format!("(load {caught})"),
            "$Error" => format!("(load (field {caught}, $Error::code))"),
            _ => format!("(load (field (upcast {caught} : *$Error), $Error::code))"),
        };
        self.mix_into_hash(&code, Scalar::U64);
        if mode == CatchMode::All || self.rng.random_bool(50) {
            return self.emit_line("end_catch");
        }
        self.with_cleanup("end_catch", |generator| {
            if generator.rng.random_bool(50) {
                return generator.emit_statements(2);
            }
            let condition = generator.generate_condition();
            generator.emit_conditional_exit(&condition, |generator| {
                let unwind = generator.format_unwind_clause();
                generator.emit_line(format!("rethrow{unwind}"));
            });
        });
    }
}
