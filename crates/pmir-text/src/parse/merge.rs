//! Merges redeclarations and checks the one-definition rule (ODR) across the files of a module.

use cranelift_entity::EntityRef;
use pmir_ir::*;

use super::cursor::Cursor;
use super::error::ParseError;
use super::item::{ClassItem, Definition, Member};
use crate::lexer::Token;

/// Compares `redefinition` with the existing definition of its class, and returns the spans of the first difference in
/// the existing and the new definition.
pub(super) fn find_class_difference(decls: &Decls, redefinition: &ClassItem) -> Option<(Span, Span)> {
    let first = &decls[redefinition.id];
    let same_base = |(a, b): (&Base, &Base)| (a.class, a.is_virtual, a.access) == (b.class, b.is_virtual, b.access);
    let same_bases =
        first.bases.len() == redefinition.bases.len() && first.bases.iter().zip(&redefinition.bases).all(same_base);
    if !same_bases || first.kind != redefinition.kind || first.attributes != redefinition.attributes {
        return Some((first.span, redefinition.span));
    }
    let (mut fields, mut statics, mut functions) = (first.fields.iter(), first.statics.iter(), first.functions.iter());
    for member in &redefinition.members {
        let (span, other) = match member {
            Member::Field(b) => {
                let key = |field: &Field| (field.name, field.ty, field.bit_width, field.attributes);
                (b.span, fields.next().map(|&a| (decls[a].span, key(&decls[a]) == key(b))))
            }
            Member::Static(b) => {
                let same = |a: &Global| {
                    (&decls[a.name.last()], a.ty, a.constness, &a.attributes)
                        == (b.name.last_segment(), b.ty, b.constness, &b.attributes)
                };
                (b.name.span, statics.next().map(|&a| (decls[a].span, same(&decls[a]))))
            }
            Member::Function(b) => {
                let same = |a: &Function| {
                    (&decls[a.name.last()], a.kind, a.ty, a.dispatch, &a.attributes)
                        == (b.name.last_segment(), b.kind, b.ty, b.dispatch, &b.attributes)
                };
                (b.name.span, functions.next().map(|&a| (decls[a].span, same(&decls[a]))))
            }
        };
        match other {
            Some((_, true)) => {}
            Some((other, false)) => return Some((other, span)),
            None => return Some((first.span, span)),
        }
    }
    let missing = (fields.next().map(|&field| decls[field].span))
        .or(statics.next().map(|&global| decls[global].span))
        .or(functions.next().map(|&function| decls[function].span));
    missing.map(|span| (span, redefinition.span))
}

/// Returns whether `a` and `b` are token-for-token identical, ignoring statement separators.
pub(super) fn has_same_tokens(a: &Definition, b: &Definition) -> bool {
    tokenize_definition(a).eq(tokenize_definition(b))
}

fn tokenize_definition<'s>(definition: &Definition<'s>) -> impl Iterator<Item = &'s str> {
    let mut cursor = Cursor::new(definition.file, definition.text);
    let name = |&span: &Span| if span == Span::NONE { "" } else { cursor.span_text(span) };
    let params: Vec<_> = definition.params.iter().map(name).collect();
    params.into_iter().chain(std::iter::from_fn(move || {
        cursor.skip_separators();
        let text = (!cursor.is_at(Token::End)).then(|| cursor.token_text());
        cursor.consume_token();
        text
    }))
}

/// Sets `existing` to `added` if it has the default value. Returns `name` as the error if both are set and differ.
fn merge_attribute<T: Copy + Default + PartialEq>(
    existing: &mut T,
    added: T,
    name: &'static str,
) -> Result<(), &'static str> {
    if *existing == T::default() {
        *existing = added;
    }
    if added == T::default() || added == *existing { Ok(()) } else { Err(name) }
}

/// Merges the attributes `added` of a redeclaration into `function`. The error names the conflicting attribute.
pub(super) fn merge_function_attributes(
    function: &mut Function,
    added: &FunctionAttributes,
) -> Result<(), &'static str> {
    let existing = &mut function.attributes;
    existing.is_final |= added.is_final;
    existing.noinline |= added.noinline;
    existing.cold |= added.cold;
    existing.noreturn |= added.noreturn;
    existing.startup |= added.startup;
    match function.kind {
        FunctionKind::Dtor(_) => existing.noexcept &= added.noexcept,
        _ => existing.noexcept |= added.noexcept,
    }
    merge_attribute(&mut existing.linkage, added.linkage, "linkage")?;
    merge_attribute(&mut existing.symbol, added.symbol, "symbol")?;
    for (existing, added) in existing.variant_symbols.iter_mut().zip(added.variant_symbols) {
        merge_attribute(existing, added, "symbol")?;
    }
    Ok(())
}

/// Merges the attributes `added` of a redeclaration into `existing`. The error names the conflicting attribute.
pub(super) fn merge_global_attributes(
    existing: &mut GlobalAttributes,
    added: &GlobalAttributes,
) -> Result<(), &'static str> {
    existing.thread_local |= added.thread_local;
    merge_attribute(&mut existing.linkage, added.linkage, "linkage")?;
    merge_attribute(&mut existing.symbol, added.symbol, "symbol")?;
    merge_attribute(&mut existing.align, added.align, "alignment")
}

/// Keeps the first of the `definitions` of each entity and reports ODR violations. `describe` returns an entity's name
/// and whether it is inline, which allows one identical definition in each file.
pub(super) fn deduplicate_definitions<Id: EntityRef>(
    definitions: &mut Vec<(Id, Definition)>,
    describe: impl Fn(Id) -> (String, bool),
    errors: &mut Vec<ParseError>,
) {
    definitions.sort_by_key(|(id, definition)| (id.index(), definition.name));
    definitions.dedup_by(|(id, redefinition), (first_id, first)| {
        if id != first_id {
            return false;
        }
        let (name, is_inline) = describe(*id);
        let error = |reason: &str| {
            Diagnostic::error(redefinition.name, format!("`{name}` is defined {reason}"))
                .label(first.name, "first defined here")
        };
        if redefinition.file.start == first.file.start {
            errors.push(error("twice").into());
        } else if !is_inline {
            let help = "the files make one module: rename one, or mark both `#[inline]` if they are the same";
            errors.push(error("in two files").help(help).into());
        } else if !has_same_tokens(first, redefinition) {
            errors.push(error("differently in two files").help("inline definitions must have the same text").into());
        }
        true
    });
}
