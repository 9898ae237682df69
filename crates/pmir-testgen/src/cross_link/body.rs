//! Emits one function body in both languages at once. Where C++ destroys objects and unwinds implicitly, the pmir
//! contains the explicit cleanups and landing pads that a front end would emit.

use crate::hierarchy::{DualText, Type, dual};

/// A function body under construction. Expressions that are passed to its methods must have no side effects.
#[derive(Default)]
pub struct BodyBuilder {
    text: DualText,
    /// The pmir text of the landing pads, which is appended after the other blocks.
    landing_pads: String,
    id_count: usize,
    /// The live objects that unwinding must destroy, in order of construction.
    live_objects: Vec<DualText>,
    /// The instructions that end a landing pad, with `EXN` as a placeholder for its exception. The default is `resume`.
    unwind_continuation: Option<String>,
}

/// A `catch` clause.
pub struct Handler<'a> {
    /// The caught type, or `None` for `...`.
    pub ty: Option<Type>,
    /// Emits the handler's statements. It receives a pointer to a caught class, or the value of a caught scalar or
    /// pointer.
    pub emit_body: &'a dyn Fn(&mut BodyBuilder, DualText),
    /// Whether the handler ends with `throw;`.
    pub rethrows: bool,
}

impl BodyBuilder {
    fn allocate_id(&mut self) -> usize {
        self.id_count += 1;
        self.id_count
    }

    fn create_variable(&mut self) -> DualText {
        let id = self.allocate_id();
        dual!("%v{id}", "v{id}")
    }

    /// Emits a statement that cannot throw.
    pub fn emit_nothrow(&mut self, statement: DualText) {
        let indented = |text: &str, end| if text.is_empty() { String::new() } else { format!("  {text}{end}") };
        self.text.push_line(DualText { pmir: indented(&statement.pmir, ""), cpp: indented(&statement.cpp, ";") });
    }

    /// Emits a statement that may throw, with a landing pad if there is a live object or an enclosing `try` or handler.
    pub fn emit_throwing(&mut self, mut statement: DualText) {
        if !self.live_objects.is_empty() || self.unwind_continuation.is_some() {
            let pad_id = self.allocate_id();
            statement.pmir += &format!(" unwind pad{pad_id}");
            self.landing_pads += &format!("pad{pad_id}(%e{pad_id}: exn):\n");
            for object in self.live_objects.iter().rev() {
                self.landing_pads += &format!("  destroy {object} unwind terminate\n");
            }
            self.landing_pads += &format!(
                "  {}\n",
                self.unwind_continuation.as_deref().unwrap_or("resume EXN").replace("EXN", &format!("%e{pad_id}"))
            );
        }
        self.emit_nothrow(statement);
    }

    /// Emits an instruction that may throw, and returns the variable that contains its result.
    pub fn bind_result(&mut self, value: DualText) -> DualText {
        let name = self.create_variable();
        self.emit_throwing(dual!("{name} = {value}", "auto {name:#} = {value:#}"));
        name
    }

    /// Emits an `alloca` in pmir. The storage is implicit in C++.
    pub fn emit_alloca(&mut self, ty: &Type) -> DualText {
        let name = self.create_variable();
        self.emit_nothrow(dual!("{name} = alloca {ty}", ""));
        name
    }

    /// Registers `object` for destruction at the end of the current scope and during unwinding.
    pub fn push_cleanup(&mut self, object: &DualText) {
        self.live_objects.push(object.clone());
    }

    /// Constructs a local object from `args`, and returns a pointer to it.
    pub fn emit_local_object(&mut self, ty: &Type, args: &[DualText]) -> DualText {
        let (name, list) = (self.emit_alloca(ty), DualText::join_with_commas(args));
        let args = dual!(", {list}", "({list:#})").include_if(!args.is_empty());
        self.emit_throwing(dual!("construct {ty}({name}{args})", "{ty:#} {name:#}{args:#}"));
        self.push_cleanup(&name);
        dual!("{name}", "(&{name:#})")
    }

    /// Destroys the `count` most recently constructed objects in reverse order. This is implicit in C++.
    pub fn pop_cleanups(&mut self, count: usize) {
        for object in self.live_objects.split_off(self.live_objects.len() - count).iter().rev() {
            self.emit_nothrow(dual!("destroy {object}", ""));
        }
    }

    /// Emits a compound statement, at whose end its local objects are destroyed.
    pub fn emit_scope(&mut self, emit_body: impl FnOnce(&mut Self)) {
        let outer_object_count = self.live_objects.len();
        self.text.cpp += "  {\n";
        emit_body(self);
        self.pop_cleanups(self.live_objects.len() - outer_object_count);
        self.text.cpp += "  }\n";
    }

    /// Emits `if (condition) exit;`, where `exit` returns or throws.
    pub fn emit_conditional_exit(&mut self, condition: DualText, exit: DualText) {
        let id = self.allocate_id();
        self.text.push_line(dual!(
            "  branch {condition}, leave{id}, stay{id}\nleave{id}:\n  {exit}\nstay{id}:",
            "  if ({condition:#}) {exit:#};"
        ));
    }

    /// Emits a `try` block and its `handlers`. It must not be nested in the scope of a local object or in another
    /// `try`.
    pub fn emit_try(&mut self, emit_body: impl FnOnce(&mut Self), handlers: &[Handler]) {
        let (id, previous_length) = (self.allocate_id(), self.landing_pads.len());
        self.unwind_continuation = Some(format!("jump dispatch{id}(EXN)"));
        self.text.cpp += "  try\n";
        self.emit_scope(emit_body);
        assert!(self.landing_pads.len() > previous_length, "a `try` block must contain a call that may throw");
        let clauses = handlers.iter().enumerate().map(|(index, handler)| {
            format!("{}: handler{id}_{index}", handler.ty.as_ref().map_or("...".into(), Type::to_string))
        });
        self.text.pmir += &format!(
            "  jump after{id}\ndispatch{id}(%e{id}: exn):\n  catch %e{id} [{}] else pass{id}\npass{id}:\n  resume %e{id}\n",
            DualText::join_with_commas(clauses)
        );
        self.unwind_continuation = Some("end_catch unwind terminate; resume EXN".into());
        for (index, Handler { ty, emit_body, rethrows }) in handlers.iter().enumerate() {
            let name = self.create_variable();
            let (clause, caught) = match ty {
                None => (dual!("*void", "..."), name.clone()),
                Some(ty @ Type::Pointer(_)) => (dual!("{ty}", "{ty:#} {name:#}"), name.clone()),
                Some(ty @ Type::Class(..)) => (dual!("*{ty}", "{ty:#}& {name:#}"), dual!("{name}", "(&{name:#})")),
                Some(ty) => (dual!("*{ty}", "{ty:#} {name:#}"), dual!("(load {name})", "{name:#}")),
            };
            self.text.push_line(dual!(
                "handler{id}_{index}:\n  {name} = begin_catch %e{id} : {clause}",
                "  catch ({clause:#})"
            ));
            self.emit_scope(|body| {
                emit_body(body, caught);
                if *rethrows {
                    body.emit_throwing(dual!("rethrow", "throw"));
                } else {
                    body.emit_nothrow(dual!("end_catch; jump after{id}", ""));
                }
            });
        }
        self.unwind_continuation = None;
        self.text.pmir += &format!("after{id}:\n");
    }

    /// Returns the complete definition. `initialisers` is a C++ constructor's member initialiser list, or empty.
    pub fn finish(self, header: &DualText, initialisers: &str) -> DualText {
        let Self { text, landing_pads, .. } = self;
        dual!("{header} {{\n{text}{landing_pads}}}", "{header:#}{initialisers} {{\n{text:#}}}")
    }
}
