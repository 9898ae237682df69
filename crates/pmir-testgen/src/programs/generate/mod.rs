//! Generates random programs that have no undefined behaviour.
//!
//! A program is a function `@NAME_run(u64) -> u64` and the items that it uses. Every statement mixes the values that it
//! computes into a running hash, which the function returns, so a miscompilation changes the result. The generator
//! avoids undefined behaviour by construction: it tracks which values dominate the insertion point, and every type in
//! `Ty` carries an invariant that makes any use of such a value valid.
//!
//! Methods named `emit_*` append statements to the current function. Methods named `generate_*` return the text of an
//! expression, and may first append the statements that it depends on. Methods named `define_*` add top-level items.
//!
//! Every top-level name contains a `$`, which is finally replaced with the program's name, so that many programs can
//! share a module.

mod addressing;
mod builder;
mod calls;
mod classes;
mod control;
mod exceptions;
mod infinite_loops;
mod kernels;
mod library_symbols;
mod members;
mod memory;
mod objects;
mod scalars;
mod shapes;
mod tail_padding;
mod threads;
mod types;

use std::collections::BTreeSet;

use pmir_test_support::Rng;

use self::builder::{FunctionBuilder, Role, Value};
use self::calls::Helper;
use self::classes::Class;
use self::exceptions::CatchMode;
pub use self::infinite_loops::EXIT_RESERVATION;
use self::memory::RecordField;
pub use self::shapes::{Shape, get_reference};
use self::types::{Scalar, Ty};
use crate::engines::{Case, Reference};

const COMMON_PRELUDE: &str = "fn @qsort(*void, u64, u64, *fn(*const void, *const void) -> i32)
fn @malloc(u64) -> *void
fn @free(*void)
fn @exit(i32)
";

/// Returns the top-level items that all programs with this `reference` share.
pub fn generate_prelude(reference: Reference) -> String {
    if reference == Reference::Interpreter {
        return COMMON_PRELUDE.into();
    }
    [
        COMMON_PRELUDE,
        infinite_loops::NON_LOCAL_JUMP_PRELUDE,
        threads::THREAD_PRELUDE,
        library_symbols::LIBSTDCXX_PRELUDE,
    ]
    .concat()
}

/// A family of statements. Each program enables only a few, so that they interact densely (swarm testing).
#[derive(Clone, Copy, PartialEq, Eq)]
enum Theme {
    Arithmetic,
    Control,
    Memory,
    Records,
    Calls,
    Objects,
    Members,
    Exceptions,
}

struct Generator {
    rng: Rng,
    themes: Vec<Theme>,
    /// The completed top-level items.
    text: String,
    /// The names of the lazily defined items that already have a definition.
    defined_names: BTreeSet<String>,
    name_count: usize,
    /// The approximate number of statements that may still be emitted.
    budget: usize,
    classes: Vec<Class>,
    record: Vec<RecordField>,
    helpers: Vec<Helper>,
    /// The function under construction.
    builder: FunctionBuilder,
    /// The shapes that have yet to be emitted.
    planned_shapes: Vec<Shape>,
    emitted_shapes: BTreeSet<Shape>,
    /// The library symbols that this program, or an earlier one in its module, defines.
    reserved_symbols: BTreeSet<&'static str>,
    /// See [`Case::epilogue`].
    epilogue: String,
}

/// A generated program.
pub struct Program {
    pub case: Case,
    pub shapes: BTreeSet<Shape>,
}

/// Generates program number `seed`, whose entry point is `@p{seed}_run`. It defines none of `reserved_symbols`, and adds
/// the library symbols that it does define to them.
pub fn generate_program(seed: u64, enabled_shapes: &[Shape], reserved_symbols: &mut BTreeSet<&'static str>) -> Program {
    let mut rng = Rng::new(seed);
    let mut themes = vec![Theme::Control, Theme::Arithmetic];
    let optional_themes =
        [Theme::Memory, Theme::Records, Theme::Calls, Theme::Objects, Theme::Members, Theme::Exceptions];
    for _ in 0..rng.random_range(1..4) {
        themes.extend([*rng.choose(&optional_themes); 2]);
    }
    let budget = if rng.random_bool(3) { rng.random_range(20..60) } else { rng.random_range(4..14) };
    let planned_shapes = shapes::plan_shapes(seed, enabled_shapes);
    if planned_shapes.iter().any(|shape| shape.needs_classes()) {
        themes.push(Theme::Objects);
    }
    let mut generator = Generator {
        rng,
        themes,
        text: String::new(),
        defined_names: BTreeSet::new(),
        name_count: 0,
        budget,
        classes: Vec::new(),
        record: Vec::new(),
        helpers: Vec::new(),
        builder: FunctionBuilder::new(Role::Unrestricted, 1),
        planned_shapes,
        emitted_shapes: BTreeSet::new(),
        reserved_symbols: std::mem::take(reserved_symbols),
        epilogue: String::new(),
    };
    generator.define_program();
    *reserved_symbols = generator.reserved_symbols;
    let [text, epilogue] = [generator.text, generator.epilogue].map(|text| text.replace('$', &format!("p{seed}_")));
    Program { case: Case { name: format!("p{seed}"), text, epilogue }, shapes: generator.emitted_shapes }
}

impl Generator {
    fn has_theme(&self, theme: Theme) -> bool {
        self.themes.contains(&theme)
    }

    fn define_program(&mut self) {
        self.add_item("#[internal] global @$sum: u64 = 1");
        if self.has_theme(Theme::Objects) || self.has_theme(Theme::Members) {
            self.define_classes();
        }
        self.define_function(
            "#[noinline] fn @$run(%x: u64) -> u64",
            Role::Unrestricted,
            &[Value::new("%x", Ty::U64)],
            |generator| {
                let cleanups = generator.construct_long_lived_objects();
                generator.declare_variables();
                let body = |generator: &mut Self| {
                    while generator.budget > 0 {
                        if generator.has_theme(Theme::Exceptions) {
                            generator.emit_try_catch(CatchMode::All)
                        } else {
                            generator.emit_statement()
                        }
                    }
                };
                if generator.rng.random_bool(60) {
                    generator.emit_counted_loop(body)
                } else {
                    body(generator)
                }
                generator.emit_remaining_shapes();
                if generator.rng.random_bool(15) {
                    generator.emit_kernel_statement();
                }
                generator.mix_variables();
                for cleanup in cleanups.into_iter().rev() {
                    generator.emit_line(cleanup);
                }
                generator.emit_line(format!("return (xor {}, (load @$sum))", generator.current_hash()));
            },
        );
    }

    fn add_item(&mut self, text: impl AsRef<str>) {
        self.text.push_str(text.as_ref());
        self.text.push('\n');
    }

    /// Defines the item that `generate_item` returns, unless `name` is already defined. Returns `name`.
    fn define_once(&mut self, name: &str, generate_item: impl FnOnce(&mut Self) -> String) -> String {
        if self.defined_names.insert(name.into()) {
            let text = generate_item(self);
            self.add_item(text);
        }
        name.into()
    }

    fn create_name(&mut self, prefix: &str) -> String {
        self.name_count += 1;
        format!("{prefix}{}", self.name_count)
    }

    /// Chooses attributes that vary whether the optimiser sees every caller of a function, and whether it may inline
    /// it.
    fn choose_function_attributes(&mut self) -> &'static str {
        let choices = ["", "#[internal] ", "#[internal] ", "#[inline] ", "#[noinline] ", "#[internal, noinline] "];
        choices[self.rng.random_below(choices.len())]
    }

    fn choose_linkage(&mut self) -> &'static str {
        if self.rng.random_bool(50) { "#[internal] " } else { "" }
    }

    /// Emits between one and `max_count` statements in a new scope.
    fn emit_statements(&mut self, max_count: usize) {
        self.with_scope(|generator| {
            generator.emit_statement();
            for _ in 1..max_count {
                if generator.budget > 0 && generator.rng.random_bool(60) {
                    generator.emit_statement();
                }
            }
        });
    }

    fn emit_statement(&mut self) {
        let must_be_simple = self.budget == 0 || self.builder.depth > 4;
        self.budget = self.budget.saturating_sub(1);
        self.builder.depth += 1;
        let theme = *self.rng.choose(&self.themes);
        let has_object = self.choose_visible_class().is_some();
        if must_be_simple || !self.try_emit_shape() {
            match theme {
                Theme::Control if !must_be_simple => self.emit_control_statement(),
                Theme::Memory => self.emit_memory_statement(),
                Theme::Records => self.emit_record_statement(),
                _ if self.builder.role == Role::Leaf => self.emit_arithmetic_statement(),
                Theme::Calls if !must_be_simple => self.emit_call_statement(),
                Theme::Objects if !must_be_simple && self.rng.random_bool(35) => self.emit_lifetime_statement(),
                Theme::Objects if has_object => self.emit_object_statement(),
                Theme::Members if has_object => self.emit_member_statement(),
                Theme::Exceptions if !must_be_simple && self.rng.random_bool(50) => {
                    self.emit_try_catch(CatchMode::Random)
                }
                Theme::Exceptions if self.rng.random_bool(10) => self.emit_guarded_scalar(),
                Theme::Exceptions => self.emit_conditional_throw(),
                _ => self.emit_arithmetic_statement(),
            }
        }
        self.builder.depth -= 1;
    }

    /// Generates an expression of type `ty`, nested at most `depth` levels, that neither throws nor branches.
    /// [`Self::can_generate`] must be true for `ty`.
    fn generate_value(&mut self, ty: &Ty, depth: usize) -> String {
        if depth > 0 && !matches!(ty, Ty::Scalar(_)) {
            match self.rng.random_below(10) {
                0 | 1 => {
                    let (a, b) = (self.generate_value(ty, depth - 1), self.generate_value(ty, depth - 1));
                    return format!("(select {}, {a}, {b})", self.generate_condition());
                }
                2 => {
                    let inner = self.generate_value(ty, depth - 1);
                    return self.generate_opaque(ty, &inner);
                }
                _ => {}
            }
        }
        if self.rng.random_bool(30)
            && let Some(cell) = self.choose_visible_value(&Ty::new_cell(ty))
        {
            return format!("(load {cell})");
        }
        match ty {
            &Ty::Scalar(scalar) => self.generate_scalar(scalar, depth),
            _ if self.rng.random_bool(60) && self.choose_visible_value(ty).is_some() => {
                self.choose_visible_value(ty).expect("one was just found")
            }
            Ty::Buffer => self.generate_buffer(),
            Ty::Record => self.generate_record(),
            Ty::Cell(pointee) => self.generate_cell(pointee),
            Ty::Function => self.generate_function_pointer(),
            &Ty::Object(class) => self.generate_object(class),
            &Ty::Member(member) => self.generate_member_pointer(member, depth),
        }
    }

    fn can_generate(&self, ty: &Ty) -> bool {
        match ty {
            &Ty::Object(class) => self.find_visible_objects(class).next().is_some(),
            Ty::Cell(pointee) => self.can_generate(pointee),
            _ => true,
        }
    }

    /// Chooses a type from the program's themes, for which a value can be generated at the insertion point.
    fn choose_type(&mut self) -> Ty {
        let theme = *self.rng.choose(&self.themes);
        match (theme, self.choose_visible_class()) {
            (Theme::Memory, _) if self.rng.random_bool(50) => Ty::Buffer,
            (Theme::Memory, _) => Ty::new_cell(&Ty::Scalar(self.choose_scalar_type())),
            (Theme::Records, _) => Ty::Record,
            (Theme::Calls, _) if self.builder.role == Role::Unrestricted && self.rng.random_bool(30) => Ty::Function,
            (Theme::Objects, Some(class)) => Ty::Object(class),
            (Theme::Members, Some(class)) => Ty::Member(self.choose_member_type(class)),
            _ => Ty::Scalar(self.choose_scalar_type()),
        }
    }

    fn choose_scalar_type(&mut self) -> Scalar {
        if self.rng.random_bool(40) { Scalar::U64 } else { *self.rng.choose(Scalar::ALL) }
    }

    /// Passes `value` through a `noinline` identity function, which hides it from the optimiser.
    fn generate_opaque(&mut self, ty: &Ty, value: &str) -> String {
        let name = format!("@$pass_{}", ty.format_identifier());
        let identity = self.define_once(&name, |generator| {
            format!("{}#[noinline] fn {name}(%v: {ty}) -> {ty} {{ return %v }}", generator.choose_linkage())
        });
        format!("(call {identity}({value}))")
    }
}
