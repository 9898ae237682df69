//! The printer, which translates a module to text.
//!
//! Printing round-trips: the output parses to an equivalent module, and that module prints as the same text.

mod body;
mod constant;
mod instruction;
mod item;
mod names;

use std::fmt::Write;
use std::sync::Arc;

use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::typing::Overloads;
use pmir_ir::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// Prints `module`: its enums, classes and globals, and then its functions in source order.
pub fn print(module: &Module) -> String {
    Printer::new(module).print_module()
}

/// Prints a module or individual functions. It caches the module's overload sets and name collisions.
pub struct Printer<'a> {
    module: &'a Module,
    decls: &'a Decls,
    names: Arc<DeclarationNames>,
}

/// The tables that a [`Printer`] derives from the declarations of a module.
pub struct DeclarationNames {
    overloads: FxHashMap<ItemName, Overloads>,
    /// Replacement names for the functions and globals whose `@symbol` collides with that of an earlier declaration.
    /// Each is printed with a name that no C++ entity can have, and with its symbol as an attribute.
    function_aliases: FxHashMap<FuncId, ItemName>,
    global_aliases: FxHashMap<GlobalId, ItemName>,
}

/// A top-level declaration to be printed.
#[derive(Clone, Copy)]
enum Item {
    Enum(EnumId),
    Class(ClassId),
    Global(GlobalId),
    Function(FuncId),
}

impl DeclarationNames {
    /// Builds the tables, in time linear in the number of declarations.
    pub fn new(decls: &Decls) -> Self {
        let mut symbol_counts = FxHashMap::<Name, u32>::default();
        let mut make_alias = |name: &ItemName| {
            let &ItemName::Symbol(symbol) = name else { return None };
            let count = symbol_counts.entry(symbol).and_modify(|count| *count += 1).or_default();
            if *count == 0 {
                return None;
            }
            Some(ItemName::Cxx([decls.names.intern(&format!("@{}.{count}", &decls[symbol]))][..].into()))
        };
        let function_aliases =
            decls.functions.iter().filter_map(|(id, declaration)| Some((id, make_alias(&declaration.name)?))).collect();
        let global_aliases =
            decls.globals.iter().filter_map(|(id, declaration)| Some((id, make_alias(&declaration.name)?))).collect();
        let mut overloads = FxHashMap::<_, Overloads>::default();
        for (id, function) in decls.functions.iter().filter(|(_, function)| matches!(function.name, ItemName::Cxx(_))) {
            overloads.entry(&function.name).or_default().push(id);
        }
        let overloads = overloads.into_iter().filter(|(_, ids)| ids.len() > 1).map(|(name, ids)| (name.clone(), ids));
        Self { overloads: overloads.collect(), function_aliases, global_aliases }
    }
}

impl<'a> Printer<'a> {
    /// Creates a printer for `module`, in time linear in the number of declarations.
    pub fn new(module: &'a Module) -> Self {
        Self::with_names(module, Arc::new(DeclarationNames::new(&module.decls)))
    }

    /// Creates a printer in constant time. `names` must have been built from the current declarations of `module`.
    pub fn with_names(module: &'a Module, names: Arc<DeclarationNames>) -> Self {
        Self { module, decls: &module.decls, names }
    }

    /// Prints the whole module, as [`print()`] does.
    pub fn print_module(&self) -> String {
        let (module, decls) = (self.module, self.decls);
        let globals = decls
            .globals
            .iter()
            .filter(|&(id, declaration)| declaration.class.is_none() || module.initializer(id).is_some());
        let functions = decls
            .functions
            .iter()
            .filter(|&(id, declaration)| declaration.class().is_none() || module.body(id).is_some());
        let mut functions: Vec<_> = functions
            .map(|(id, declaration)| (module.body(id).map_or(declaration.span, |body| body.span), id))
            .collect();
        functions.sort_unstable_by_key(|&(span, id)| (span == Span::NONE, span.start, id));
        let items: Vec<Item> = (decls.enums.keys().map(Item::Enum))
            .chain(decls.classes.keys().map(Item::Class))
            .chain(globals.map(|(id, _)| Item::Global(id)))
            .chain(functions.into_iter().map(|(_, id)| Item::Function(id)))
            .collect();
        let texts: Vec<String> = run_in_pool(Workload::for_scanning(module), || {
            items.par_iter().with_min_len(module.min_task_len()).map(|&item| self.print_item(item)).collect()
        });

        let mut out = String::with_capacity(texts.iter().map(|text| text.len() + 1).sum());
        let mut previous = None;
        for (item, text) in items.iter().zip(&texts) {
            // A blank line separates all items except consecutive single-line items of the same kind.
            let group = (!text.ends_with("\n}\n")).then(|| std::mem::discriminant(item));
            if !out.is_empty() && (group.is_none() || group != previous) {
                out.push('\n');
            }
            out.push_str(text);
            previous = group;
        }
        out
    }

    /// Prints the definition of `function`, or its declaration if it has no body.
    pub fn print_function(&self, function: FuncId) -> String {
        self.print_item(Item::Function(function))
    }

    /// Prints `function`, and also returns each value with its printed name, excluding the `%`.
    pub fn print_function_with_names(&self, function: FuncId) -> (String, Vec<(String, Value)>) {
        let (mut out, mut names) = (String::new(), Vec::new());
        for (value, name) in self.write_function(&mut out, function).iter() {
            if let Some(name) = name {
                let mut text = String::new();
                name.write_to(&mut text);
                names.push((text, value));
            }
        }
        (out + "\n", names)
    }

    fn print_item(&self, item: Item) -> String {
        let mut out = String::new();
        match item {
            Item::Enum(id) => self.write_enum(&mut out, id),
            Item::Class(id) => self.write_class(&mut out, id),
            Item::Global(id) => self.write_global(&mut out, id),
            Item::Function(id) => _ = self.write_function(&mut out, id),
        }
        out.push('\n');
        out
    }

    fn write_function_name(&self, out: &mut String, id: FuncId) {
        self.decls.write_item_name(out, self.names.function_aliases.get(&id).unwrap_or(&self.decls[id].name));
    }

    fn write_global_name(&self, out: &mut String, id: GlobalId) {
        self.decls.write_item_name(out, self.names.global_aliases.get(&id).unwrap_or(&self.decls[id].name));
    }

    /// Returns the overload set of `id`, or `None` if its name is not overloaded.
    fn overloads(&self, id: FuncId) -> Option<&Overloads> {
        self.names.overloads.get(&self.decls[id].name)
    }

    /// Writes the `[fn(…)]` suffix that selects the overload `id`.
    fn write_overload_signature(&self, out: &mut String, id: FuncId) {
        out.push('[');
        self.decls.write_type(out, self.decls[id].ty);
        out.push(']');
    }
}

/// Appends the `Display` output of `value` to `out`.
fn write_display(out: &mut String, value: impl std::fmt::Display) {
    write!(out, "{value}").expect("writing to a string cannot fail");
}
