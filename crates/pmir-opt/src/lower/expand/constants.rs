//! Turns each `constant` that the program constructs or destroys into a mutable global.
//!
//! A C++ `const` object is writable during its dynamic initialisation and its destruction. Later passes assume that a
//! `constant` always contains its initialiser, so they must not see such an object as one.

use pmir_ir::edit::iter_instructions;
use pmir_ir::*;
use rayon::prelude::*;

use crate::analysis::get_retyped_pointer;

/// Bounds the address computations that are followed from one operand, so that the work stays linear.
const MAX_ADDRESS_STEPS: usize = 16;

pub(super) fn mark_dynamically_initialized(module: &mut Module) {
    let decls = &module.decls;
    if decls.globals.values().all(|global| global.constness == Constness::Mutable) {
        return;
    }
    let bodies: Vec<_> = module.bodies.values().flatten().collect();
    let written: Vec<_> = (bodies.par_iter().with_min_len(module.min_task_len()))
        .flat_map_iter(|body| iter_instructions(body).filter_map(|inst| get_written_global(decls, body, inst)))
        .collect();
    for global in written {
        module.decls.globals[global].constness = Constness::Mutable;
    }
}

/// The global that `inst` guards, or in which it constructs or destroys an object.
fn get_written_global(decls: &Decls, body: &Body, inst: Value) -> Option<GlobalId> {
    let mut pointer = match body[inst].op {
        Op::GuardAcquire(global) => return Some(global),
        Op::Construct(_) | Op::Destroy | Op::DestroyExact | Op::DestroyAtExit => body[inst].pointer(),
        Op::Call(_) | Op::VCall(_) | Op::CallIndirect => get_retyped_pointer(decls, body, inst)?,
        _ => return None,
    };
    for _ in 0..MAX_ADDRESS_STEPS {
        match body[pointer].op {
            Op::Const(Constant::Global(global)) => return Some(global),
            Op::Field(_) | Op::Element | Op::Index | Op::Offset | Op::Bitcast => pointer = body[pointer].pointer(),
            _ => break,
        }
    }
    None
}
