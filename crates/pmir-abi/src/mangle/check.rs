//! Diagnoses symbols that cannot be mangled, and symbols with more than one definition.

use pmir_ir::*;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Abi, Symbol};

impl Abi<'_> {
    /// Returns a description of `symbol` for a diagnostic, and the span of its declaration.
    fn describe_symbol(self, symbol: Symbol) -> (String, Span) {
        let describe_table =
            |description, class| (format!("the {description} of `{}`", self.class_name(class)), self[class].span);
        match symbol {
            Symbol::Function(function) | Symbol::Thunk(crate::Thunk { function, .. }) => {
                let declaration =
                    if let FunctionKind::Variant { of, .. } = self[function].kind { of } else { function };
                (format!("`{}`", self.function_name(declaration)), self[declaration].span)
            }
            Symbol::Global(global) | Symbol::Guard(global) => {
                (format!("`{}`", self.global_name(global)), self[global].span)
            }
            Symbol::Vtable(id) => describe_table("vtable", id.complete()),
            Symbol::Vtt(class) => describe_table("VTT", class),
            Symbol::TypeInfo(ty) | Symbol::TypeName(ty) => (
                format!("the `typeinfo` of `{}`", self.type_name(ty)),
                self.find_declaration_span(ty).unwrap_or_default(),
            ),
            Symbol::RuntimeFunction(name) | Symbol::RuntimeData(name) => (format!("`{name}`"), Span::NONE),
        }
    }

    /// Returns the declaration span of the first class or enum that `ty` refers to.
    pub(super) fn find_declaration_span(self, ty: Type) -> Option<Span> {
        match self[ty] {
            TypeKind::Class(class) | TypeKind::PtrMem(class, ..) => Some(self[class].span),
            TypeKind::Enum(id, _) => Some(self[id].span),
            TypeKind::Pointer(_, _, inner) | TypeKind::Array(_, inner) => self.find_declaration_span(inner),
            TypeKind::Function(ref signature) => {
                signature.params.iter().chain([&signature.result]).find_map(|&part| self.find_declaration_span(part))
            }
            _ => None,
        }
    }

    pub(super) fn diagnose_unmangleable(self, symbol: Symbol, inexact_reason: &str) -> Diagnostic {
        let (description, span) = self.describe_symbol(symbol);
        Diagnostic::error(span, format!("cannot derive the symbol of {description}: {inexact_reason}"))
            .help("give it, or the type that it mentions, a `#[symbol(\"…\")]`; or make it `#[internal]`")
    }

    /// Returns the symbols that `body` references regardless of how it is optimised or lowered.
    fn collect_used_symbols(self, body: &Body) -> impl Iterator<Item = Symbol> {
        body.nodes.values().filter_map(move |node| match node.op {
            Op::Call(function) | Op::Const(Constant::Function(function)) => Some(Symbol::Function(function)),
            Op::Construct(Some(ctor)) | Op::New(Some(ctor)) | Op::InitBase(ctor) | Op::InitField(_, ctor) => {
                self[ctor].variant(Variant::Complete).map(Symbol::Function)
            }
            Op::Const(Constant::Global(global)) => Some(Symbol::Global(global)),
            Op::Const(Constant::TypeInfo(ty)) | Op::Throw(ty, _) => Some(self.get_type_info_symbol(ty)),
            _ => None,
        })
    }

    /// Checks the symbols that `module` defines and those that `bodies` reference.
    pub(crate) fn check_symbols(self, module: &Module, bodies: &[&Body]) -> Vec<Diagnostic> {
        let functions =
            self.functions.iter().filter(|&(id, _)| module.body(id).is_some()).flat_map(|(id, function)| {
                let is_structor = matches!(function.kind, FunctionKind::Ctor(_) | FunctionKind::Dtor(_));
                if is_structor { function.variants } else { [Some(id), None, None] }
            });
        let globals = self.globals.keys().filter(|&global| module.initializer(global).is_some());
        let mut symbols: Vec<_> =
            functions.flatten().map(Symbol::Function).chain(globals.map(Symbol::Global)).collect();
        let defined_count = symbols.len();
        let used: Vec<_> = bodies
            .par_iter()
            .with_min_len(module.min_task_len())
            .flat_map_iter(|body| self.collect_used_symbols(body))
            .collect();
        symbols.extend(used);
        let mut seen = FxHashSet::default();
        let symbols: Vec<_> = symbols.into_iter().enumerate().filter(|&(_, symbol)| seen.insert(symbol)).collect();
        let names: Vec<_> = symbols
            .par_iter()
            .with_min_len(module.min_task_len())
            .map(|&(_, symbol)| self.mangle_symbol(symbol))
            .collect();

        let mut definitions = FxHashMap::default();
        let mut errors = Vec::new();
        for ((index, symbol), name) in symbols.into_iter().zip(&names) {
            match name {
                Err(error) => errors.push(error.clone()),
                Ok(name) if index < defined_count => {
                    let Some(first) = definitions.insert(name, symbol) else { continue };
                    let (first, first_span) = self.describe_symbol(first);
                    let (second, span) = self.describe_symbol(symbol);
                    let error = Diagnostic::error(span, format!("{second} defines the symbol `{name}` a second time"));
                    errors.push(error.label(first_span, format!("{first} defines it too")));
                }
                Ok(_) => {}
            }
        }
        errors.sort_by_key(|error| error.span);
        errors.dedup_by_key(|error| error.span);
        errors
    }
}
