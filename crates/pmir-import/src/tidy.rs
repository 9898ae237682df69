//! Drops the attributes that say nothing new, to keep the output readable.

use pmir_abi::{AbiTables, Symbol};
use pmir_ir::{ClassId, Decls, FuncId, FunctionKind, Name, Origin, TypeKind};
use rustc_hash::FxHashMap;

/// Keeps a `symbol` only where the IR would derive another or none. `mangled_names` are Clang's.
pub fn tidy(decls: &mut Decls, tables: &AbiTables, mangled_names: &FxHashMap<ClassId, Name>) {
    // A nested class's name may follow from the outer one's.
    let mut classes: Vec<ClassId> = decls.classes.keys().collect();
    classes.sort_by_key(|&class| decls[class].path.len());
    for class in classes {
        let derived = tables.view(decls).mangle_type_name(decls[class].ty).ok();
        decls.classes[class].attributes.symbol = unless_derived(decls, mangled_names.get(&class).copied(), derived);
        drop_implied(decls, class);
    }
    for id in decls.enums.keys() {
        let (symbol, ty) = (decls.enums[id].symbol.take(), TypeKind::Enum(id, decls[id].underlying));
        let derived = tables.view(decls).mangle_type_name(decls.types.intern(ty)).ok();
        decls.enums[id].symbol = unless_derived(decls, symbol, derived);
    }
    for id in decls.globals.keys() {
        if let Some(symbol) = decls.globals[id].attributes.symbol.take() {
            let derived = tables.view(decls).mangle_symbol(Symbol::Global(id)).ok();
            decls.globals[id].attributes.symbol = unless_derived(decls, Some(symbol), derived);
        }
    }
    for id in decls.functions.keys() {
        match decls[id].kind {
            FunctionKind::Variant { .. } => {}
            FunctionKind::Ctor(_) | FunctionKind::Dtor(_) => tidy_structor(decls, tables, id),
            _ => tidy_function(decls, tables, id),
        }
    }
}

fn unless_derived(decls: &Decls, symbol: Option<Name>, derived: Option<String>) -> Option<Name> {
    symbol.filter(|&symbol| derived.as_deref() != Some(&decls[symbol]))
}

fn tidy_function(decls: &mut Decls, tables: &AbiTables, id: FuncId) {
    if let Some(symbol) = decls.functions[id].attributes.symbol.take() {
        let derived = tables.view(decls).mangle_symbol(Symbol::Function(id)).ok();
        decls.functions[id].attributes.symbol = unless_derived(decls, Some(symbol), derived);
    }
}

fn tidy_structor(decls: &mut Decls, tables: &AbiTables, id: FuncId) {
    for (index, variant) in decls[id].variants.into_iter().enumerate() {
        if let Some(variant) = variant {
            decls.functions[id].attributes.variant_symbols[index] = None;
            tidy_function(decls, tables, variant);
            decls.functions[id].attributes.variant_symbols[index] = decls[variant].attributes.symbol;
        }
    }
}

/// Drops `nonpod` and `nontrivial` where the class's own declaration implies them.
fn drop_implied(decls: &mut Decls, class: ClassId) {
    let declared = &decls[class];
    let is_written = |function: Option<FuncId>| function.is_some_and(|it| decls[it].origin == Origin::UserDeclared);
    let has_ctor =
        declared.functions.iter().any(|&it| decls[it].kind == FunctionKind::Ctor(class) && is_written(Some(it)));
    let by_address = declared.facts.dynamic || is_written(declared.facts.dtor) || is_written(declared.facts.copy_ctor);
    let nonpod = by_address || has_ctor || !declared.bases.is_empty();
    let attributes = &mut decls.classes[class].attributes;
    attributes.nontrivial &= !by_address;
    attributes.nonpod &= !nonpod;
}
