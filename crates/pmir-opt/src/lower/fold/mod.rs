//! `fold`: constant folding, and the member-pointer folds that the language guarantees at every optimisation level.
//!
//! ```text
//! %m = ptrmem_plus %p, (base_offset M, B)    =>    %d = ptrmem_plus %p, 16
//! %d = ptrmem_plus %m, (base_offset D, M)
//! ```
//!
//! The pass runs the [folding engine](crate::lower::folder) with no extra rules over each body in reverse postorder, and
//! then reduces each initialiser to constant data ([`initializers`]). Arithmetic is evaluated by `pmir_ir::eval`, which
//! the interpreter uses too, so a fold cannot change a result. The cost is one traversal of each body.

mod initializers;

use pmir_ir::*;

use crate::context::{Changed, ModulePassContext};
use crate::lower::folder::Folder;

pub(crate) fn run(pass_context: &mut ModulePassContext) -> Result<Changed, Vec<Diagnostic>> {
    let mut changed = pass_context.run_on_each_function(|function| {
        let cfg = function.cfg();
        let mut folder = Folder::new(function.context, function.body, ());
        for &block in &cfg.order {
            folder.fold_block(block);
        }
        folder.finish(&cfg, Vec::new()).changed
    });
    changed |= initializers::fold_initializers(pass_context)?;
    if pass_context.module.phase == Phase::Expanded {
        pass_context.module.phase = Phase::Folded;
    }
    Ok(changed)
}
