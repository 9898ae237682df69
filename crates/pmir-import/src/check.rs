//! Makes the module, and holds it against Clang's facts until they agree.

use pmir_abi::{Abi, AbiTables, Target};
use pmir_ir::{ClassId, Decls, Diagnostic, Module, Span, complete_classes, verify};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::declare::{Declared, Retreats, declare};
use crate::model::{Model, Record};
use crate::{Error, tidy};

/// The module that says the most of `model` while it passes the verifier and has Clang's layouts.
pub fn settle(model: &mut Model, target: Target) -> Result<Declared, Error> {
    let mut decls = std::mem::take(&mut model.decls);
    let incomplete = decls.classes.clone();
    let mut retreats = Retreats::default();
    loop {
        let mut attempt = declare(decls, model, &retreats);
        match lay_out(&mut attempt.module, target) {
            Ok(tables) => {
                if !retreat_from_differences(tables.view(&attempt.module.decls), model, &mut retreats)
                    && !retreat_from_disputes(&mut attempt.module.decls, &tables, model, &mut retreats)
                {
                    tidy::tidy(&mut attempt.module.decls, &tables, &model.mangled_names);
                    return Ok(attempt);
                }
            }
            Err(errors) => retreat_from_errors(&attempt.module.decls, errors, &mut retreats)?,
        }
        let Decls { sources, names, types, enums, .. } = attempt.module.decls;
        decls = Decls { sources, names, types, enums, classes: incomplete.clone(), ..Decls::default() };
    }
}

fn lay_out(module: &mut Module, target: Target) -> Result<AbiTables, Vec<Diagnostic>> {
    let unless_empty = |errors: Vec<Diagnostic>| if errors.is_empty() { Ok(()) } else { Err(errors) };
    unless_empty(complete_classes(&mut module.decls))?;
    unless_empty(verify(module))?;
    AbiTables::new(&module.decls, target)
}

/// Gives up what each error points to. Every class, function and global has a span of its own for this.
fn retreat_from_errors(decls: &Decls, errors: Vec<Diagnostic>, retreats: &mut Retreats) -> Result<(), Error> {
    let mut classes: FxHashMap<Span, ClassId> = decls.classes.iter().map(|(id, class)| (class.span, id)).collect();
    // A class cannot do without a slot.
    let virtuals = decls.functions.values().filter(|function| function.is_virtual());
    classes.extend(virtuals.filter_map(|function| Some((function.span, function.class()?))));
    let mut progressed = false;
    for error in &errors {
        let earlier = match classes.get(&error.span) {
            Some(&class) => retreats.incomplete.insert(class, error.message.clone()),
            None => retreats.refused.insert(error.span, error.message.clone()),
        };
        progressed |= earlier.is_none();
    }
    if progressed { Ok(()) } else { Err(Error::Inexpressible(errors[0].message.clone())) }
}

/// Retreats from each class that differs from Clang's although its parts agree, and tells whether any did.
fn retreat_from_differences(abi: Abi, model: &Model, retreats: &mut Retreats) -> bool {
    let mut different = FxHashSet::default();
    let mut retreated = false;
    for &class in &abi.class_order {
        let record = &model.records[&class];
        let bases = abi[class].bases.iter().map(|base| base.class);
        let mut parts = bases.chain(abi[class].fields.iter().filter_map(|&field| abi.element_class(abi[field].ty)));
        let is_bytes = retreats.as_bytes.contains_key(&class);
        if parts.any(|part| different.contains(&part)) {
            different.insert(class);
        } else if let Some(difference) = layout_difference(abi, class, record, is_bytes) {
            different.insert(class);
            let has_fields = !record.fields.is_empty();
            let step = if has_fields && !is_bytes { &mut retreats.as_bytes } else { &mut retreats.incomplete };
            step.insert(class, difference);
            retreated = true;
        }
        if abi[class].facts.passed_by_address != record.attributes.nontrivial {
            retreated |= retreats.passed_otherwise.insert(class) && is_passed(abi, class);
        }
    }
    retreated
}

/// Retreats from each class that g++ lays out otherwise than Clang, and tells whether there was one. Nothing says
/// which of them built the library.
fn retreat_from_disputes(decls: &mut Decls, clangs: &AbiTables, model: &Model, retreats: &mut Retreats) -> bool {
    let is_disputed = |class: &ClassId| model.records[class].pod_only_for_clang && !decls[*class].attributes.nonpod;
    let disputed: Vec<ClassId> = decls.class_order.iter().copied().filter(is_disputed).collect();
    disputed.iter().for_each(|&class| decls.classes[class].attributes.nonpod = true);
    let gnus = disputed.first().and_then(|_| AbiTables::new(decls, clangs.target()).ok());
    disputed.iter().for_each(|&class| decls.classes[class].attributes.nonpod = false);
    let Some(gnus) = gnus else { return false };
    let places = |abi: Abi, class: ClassId| {
        let (layout, fields) =
            (abi.layout(class), abi[class].fields.iter().map(|&field| abi.field_bit_offset(field).0));
        let virtual_bases = layout.virtual_bases.iter().map(|base| base.offset);
        layout.base_offsets.iter().copied().chain(virtual_bases).chain(fields).chain([layout.size]).collect::<Vec<_>>()
    };
    let differs = |&&class: &&ClassId| places(gnus.view(decls), class) != places(clangs.view(decls), class);
    let before = retreats.incomplete.len();
    let reason = "g++ and Clang lay it out differently";
    retreats.incomplete.extend(decls.class_order.iter().filter(differs).map(|&class| (class, reason.to_owned())));
    retreats.incomplete.len() > before
}

/// Whether any function type has `class` by value. Few classes get here, so looking is cheaper than another attempt.
fn is_passed(abi: Abi, class: ClassId) -> bool {
    fn passes(decls: &Decls, ty: pmir_ir::Type, class: ClassId) -> bool {
        use pmir_ir::TypeKind::{Array, Function, Pointer, PtrMem};
        match &decls[ty] {
            Pointer(_, _, to) | Array(_, to) | PtrMem(_, _, to) => passes(decls, *to, class),
            Function(signature) => (signature.params.iter().chain([&signature.result]))
                .any(|&part| part == decls[class].ty || passes(decls, part, class)),
            _ => false,
        }
    }
    let functions = abi.functions.values().map(|function| function.ty);
    let variables = abi.fields.values().map(|field| field.ty).chain(abi.globals.values().map(|global| global.ty));
    functions.chain(variables).any(|ty| passes(abi.decls, ty, class))
}

fn layout_difference(abi: Abi, class: ClassId, record: &Record, is_bytes: bool) -> Option<String> {
    let layout = abi.layout(class);
    let differs = |what: &dyn Fn() -> String, ours: u64, clangs: u64| {
        (ours != clangs).then(|| format!("{} would be {ours}, where Clang has {clangs}", what()))
    };
    let bases = record.bases.iter().zip(&layout.base_offsets).find_map(|(&(base, clangs), &ours)| {
        differs(&|| format!("the offset of its base {}", abi.class_name(base.class)), ours, clangs)
    });
    let clang_offsets: Vec<u64> = match is_bytes {
        true => vec![record.field_extent().0 * 8],
        false => record.fields.iter().map(|field| field.offset_bits).collect(),
    };
    let fields = abi[class].fields.iter().zip(clang_offsets).find_map(|(&field, clangs)| {
        differs(&|| format!("the bit offset of {}", abi.field_name(field)), abi.field_bit_offset(field).0, clangs)
    });
    // Compilers disagree on an empty class's data size, which nothing depends on.
    let data_size = record.data_size.filter(|_| !layout.is_empty);
    (bases.or(fields))
        .or_else(|| differs(&|| "its size".to_owned(), layout.size, record.size))
        .or_else(|| differs(&|| "its alignment".to_owned(), layout.align, record.align))
        .or_else(|| differs(&|| "its data size".to_owned(), layout.data_size, data_size?))
}
