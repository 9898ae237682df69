//! The rules for globals and their initialisers.

use super::declarations::check_symbol;
use super::instructions::check_destructible;
use super::{CheckResult, Checker};
use crate::typing::{check_constant, format_count};
use crate::well_formed::check_alignment;
use crate::*;

pub(super) fn check_global(decls: &Decls, id: GlobalId, initializer: Option<&Initializer>) -> CheckResult {
    check_declaration(decls, id, initializer.is_some())?;
    initializer.map_or(Ok(()), |initializer| check_initializer(decls, id, initializer))
}

fn check_declaration(decls: &Decls, id: GlobalId, is_defined: bool) -> CheckResult {
    let Global { ref name, ty, span, ref attributes, .. } = decls[id];
    decls.check_type(ty, if is_defined { TypeUse::Variable } else { TypeUse::ExternalVariable }, span)?;
    decls.check_concrete(ty, span)?;
    check_alignment(attributes.align, span)?;
    check_symbol(decls, attributes.symbol, span)?;
    check_symbol(decls, if let ItemName::Symbol(symbol) = *name { Some(symbol) } else { None }, span)
}

fn check_initializer(decls: &Decls, id: GlobalId, initializer: &Initializer) -> CheckResult {
    let (global, Initializer { body, init, span }) = (&decls[id], initializer);
    let checker = Checker { decls, function: None, body };
    let is_dynamic = *init == Init::Construct;
    for &inst in &body[Body::ENTRY].insts {
        let op = body[inst].op;
        let may_fold =
            matches!(op.effect(), Effect::Pure | Effect::MayTrap) || matches!(op, Op::Upcast | Op::PtrMemRef);
        if op.effect() == Effect::Terminates || !(may_fold || is_dynamic) {
            return Err(checker
                .create_error(
                    inst,
                    format!("`{}` cannot stand in an initialiser, which must be constant", op.mnemonic()),
                )
                .help("start with `zero`, and set it in a `#[startup]` function"));
        }
        checker.check_instruction(inst)?;
    }
    if !is_dynamic {
        let is_thread_local_address =
            |node: &Node| matches!(node.op, Op::Const(Constant::Global(other)) if decls[other].attributes.thread_local);
        if body.nodes.values().any(is_thread_local_address) {
            return Err(Diagnostic::error(*span, "the address of a `thread_local` is not a constant"));
        }
        return InitializerChecker { decls, body, span: *span }.check_init(init, global.ty);
    }
    if global.attributes.thread_local {
        return Err(Diagnostic::error(*span, "a `thread_local` needs a constant initialiser, not `construct`"));
    }
    if global.constness == Constness::Const {
        return Err(Diagnostic::error(*span, "a `constant` never changes, so it cannot be built at run time")
            .help("make it a `global`"));
    }
    check_destructible(decls, global.ty, *span)
}

/// Checks the structure of a constant initialiser against the type of its global.
struct InitializerChecker<'a> {
    decls: &'a Decls,
    body: &'a Body,
    span: Span,
}

impl InitializerChecker<'_> {
    fn check_init(&self, init: &Init, ty: Type) -> CheckResult {
        let decls = self.decls;
        let error = |problem: String| Diagnostic::error(self.span, format!("`{}` {problem}", decls.type_name(ty)));
        match (init, &decls[ty]) {
            (Init::Zero, _) | (_, TypeKind::Error) => Ok(()),
            (Init::Construct, _) => Err(Diagnostic::error(self.span, "`construct` must be the whole initialiser")),
            (Init::Value(_), TypeKind::Array(..)) => Err(error("needs a list in `[ ]`, or `zero`".into())),
            (Init::Value(_), TypeKind::Class(_)) => {
                Err(error("needs a list in `{ }`, `zero` or `construct(…)`".into()))
            }
            (&Init::Value(value), _) => self.check_value(value, decls.types.value_form(ty)),
            (Init::List(items), &TypeKind::Array(length, element)) if items.len() as u64 == length => {
                items.iter().try_for_each(|item| self.check_init(item, element))
            }
            (Init::List(items), &TypeKind::Array(length, _)) => Err(error(format!(
                "has {}, but the list has {}",
                format_count(length as usize, "element"),
                items.len()
            ))
            .help("a list names every element; any of them may be `zero`")),
            (Init::List(items), &TypeKind::Class(class)) => {
                let (fields, field_count) =
                    (decls.get_aggregate_fields(class, self.span)?, decls.count_listed_fields(class));
                if field_count != items.len() {
                    return Err(error(format!(
                        "takes {}, but the list has {}",
                        format_count(field_count, "value"),
                        items.len()
                    ))
                    .label(decls[class].span, "declared here")
                    .help("a list names every field of a class, or the first of a union; any of them may be `zero`"));
                }
                items.iter().zip(fields).try_for_each(|(item, field)| self.check_init(item, decls[field].ty))
            }
            (&Init::Text(text), &TypeKind::Array(length, element))
                if decls
                    .types
                    .erased(element)
                    .scalar()
                    .is_some_and(|scalar| scalar.bits() == 8 && scalar.is_integer())
                    && decls[text].len() as u64 <= length =>
            {
                Ok(())
            }
            (Init::Text(_), _) => Err(error("is not a byte array that is long enough for the string".into())),
            (Init::List(_), _) => Err(error("takes one value, not a list".into())),
        }
    }

    fn check_value(&self, value: Value, expected: Type) -> CheckResult {
        let node = &self.body[value];
        let span = if node.span == Span::NONE { self.span } else { node.span };
        if node.ty != Type::ERROR && !self.decls.types.are_compatible(expected, node.ty) {
            return Err(self.decls.create_mismatch_error("this value", expected, node.ty, span));
        }
        self.body.constant(value).map_or(Ok(()), |constant| check_constant(self.decls, constant, node.ty, span))
    }
}

impl Decls {
    /// Returns the fields that a brace-enclosed initialiser of the class `id` initialises: its named fields, or the
    /// first of a union. It is an error at `span` if the class has a base, a user-declared constructor or a vptr.
    pub fn get_aggregate_fields(&self, id: ClassId, span: Span) -> Result<impl Iterator<Item = FieldId>, Diagnostic> {
        let class = &self[id];
        let is_user_declared = |&function: &FuncId| self[function].origin == Origin::UserDeclared;
        let non_aggregate_feature = match class.bases.first() {
            Some(base) => Some(("a base", base.span)),
            None if class.facts.dynamic => Some(("a vptr", class.span)),
            None => {
                class.facts.ctors.iter().copied().find(is_user_declared).map(|ctor| ("a constructor", self[ctor].span))
            }
        };
        if let Some((feature, feature_span)) = non_aggregate_feature {
            return Err(Diagnostic::error(
                span,
                format!("`{}` has {feature}, so a list cannot initialise it", self.class_name(id)),
            )
            .label(feature_span, "declared here")
            .help("write `construct(…)` or `zero`"));
        }
        let named_fields = class.fields.iter().copied().filter(|&field| self[field].name.is_some());
        Ok(named_fields.take(self.count_listed_fields(id)))
    }

    fn count_listed_fields(&self, class: ClassId) -> usize {
        let count = self[class].facts.named_field_count;
        if self[class].kind == ClassKind::Union { count.min(1) } else { count }
    }
}
