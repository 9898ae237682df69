//! The parser, which translates source files to a [`Module`] in three phases.
//!
//! First, [`preparse`] finds the range and name of each top-level item without parsing it. Second, [`declare`] parses
//! the item headers and merges them into the module's declarations. Third, [`body`] parses and type-checks the function
//! bodies and initialisers. Every name is therefore declared before any use is resolved, and all work except merging
//! runs in parallel.
//!
//! After an error the parser recovers at the next statement, member or item. Names with invalid declarations are
//! recorded in the scope, so that their uses cause no follow-on errors.

mod attributes;
mod body;
mod class;
mod cursor;
mod declare;
mod error;
mod function;
mod hints;
mod item;
mod item_recovery;
mod merge;
mod name;
mod overload_index;
mod preparse;
mod recovery;
mod scope;
mod syntax_error;
mod types;

use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::{Decls, Diagnostic, Module, SourceMap};
use rayon::prelude::*;

pub(crate) use attributes::VARIANT_KEYS;
pub use error::MAX_ERRORS;

use body::BodyContext;
use declare::DeclarationCollector;

/// Parses the files of `sources` as one module and completes its classes.
///
/// The diagnostics are in source order. If there are none, the module is ready for `pmir_ir::verify`. Otherwise the
/// module omits the invalid constructs and is usable only for rendering the diagnostics. These then include the
/// verifier's errors, unless a class lost a base or member.
pub fn parse(sources: SourceMap) -> (Module, Vec<Diagnostic>) {
    let workload = Workload::for_parsing(sources.files().iter().map(|file| file.text.len()).sum());
    run_in_pool(workload, || parse_in_pool(sources, workload))
}

fn parse_in_pool(sources: SourceMap, workload: Workload) -> (Module, Vec<Diagnostic>) {
    let mut module = Module::default();
    let decls: &mut Decls = &mut module.decls;
    let min_task_len = workload.min_task_len();
    let preparsed_files: Vec<_> = sources
        .files()
        .par_iter()
        .with_min_len(min_task_len)
        .map(|file| preparse::preparse_file(file, &decls.names))
        .collect();
    let (mut preparsed_items, mut parse_errors) = (Vec::new(), Vec::new());
    for (items, file_errors) in preparsed_files {
        preparsed_items.extend(items);
        parse_errors.extend(file_errors);
    }
    let declarations =
        DeclarationCollector::collect_declarations(decls, &sources, preparsed_items, min_task_len, &mut parse_errors);
    let are_classes_valid = !declarations.scope.has_invalid_class;

    let context = BodyContext::new(decls, &declarations.scope);
    let bodies = declarations.bodies.par_iter().with_min_len(min_task_len);
    let bodies = || bodies.map(|(function, text)| body::parse_function_body(&context, *function, text)).collect();
    let initializers = declarations.initializers.par_iter().with_min_len(min_task_len);
    let initializers =
        || initializers.map(|(global, text)| body::parse_global_initializer(&context, *global, text)).collect();
    let (bodies, initializers): (Vec<_>, Vec<_>) =
        if workload.is_small() { (bodies(), initializers()) } else { rayon::join(bodies, initializers) };
    for (function, text) in &declarations.invalid_function_bodies {
        parse_errors.extend(body::parse_function_body(&context, *function, text).errors);
    }
    for ((function, _), parsed) in declarations.bodies.iter().zip(bodies) {
        module.bodies[*function] = parsed.result;
        parse_errors.extend(parsed.errors);
    }
    for ((global, _), parsed) in declarations.initializers.iter().zip(initializers) {
        module.initializers[*global] = parsed.result;
        parse_errors.extend(parsed.errors);
    }
    let mut errors = error::finalize_errors(parse_errors, &declarations.scope);
    drop(declarations);

    module.decls.sources = sources;
    if are_classes_valid && (1..MAX_ERRORS).contains(&errors.len()) {
        let remaining_capacity = MAX_ERRORS - errors.len();
        errors.extend(pmir_ir::verify(&module).into_iter().take(remaining_capacity));
        errors.sort_by_key(|error| error.span.start);
    }
    (module, errors)
}
