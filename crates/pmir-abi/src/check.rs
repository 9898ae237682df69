//! The checks of a module that depend on the target, and so follow the target-independent verifier.

use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::{Body, Diagnostic, Module, Op, Span};
use rayon::prelude::*;

use crate::Abi;

impl Abi<'_> {
    /// Returns the target-dependent errors of the verified `module`: oversized arrays in bodies, and external symbols
    /// that cannot be mangled or are defined twice.
    pub fn check_module(self, module: &Module) -> Vec<Diagnostic> {
        run_in_pool(Workload::for_scanning(module), || self.check_in_pool(module))
    }

    fn check_in_pool(self, module: &Module) -> Vec<Diagnostic> {
        let bodies = module.bodies.values().flatten().map(|body| &**body);
        let initializers = module.initializers.values().flatten().map(|initializer| &initializer.body);
        let bodies: Vec<&Body> = bodies.chain(initializers).collect();
        let mut errors: Vec<_> = bodies
            .par_iter()
            .with_min_len(module.min_task_len())
            .filter_map(|body| self.check_body_sizes(body).err())
            .collect();
        errors.extend(self.check_symbols(module, &bodies));
        errors
    }

    fn check_body_sizes(self, body: &Body) -> Result<(), Diagnostic> {
        for node in body.nodes.values() {
            let ty = match node.op {
                Op::SizeOf(ty) | Op::AlignOf(ty) | Op::Alloca(ty) => Some(ty),
                _ => self.types.pointee(node.ty),
            };
            if let Some(ty) = ty {
                self.check_size(ty, if node.span == Span::NONE { body.span } else { node.span })?;
            }
        }
        Ok(())
    }
}
