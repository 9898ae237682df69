//! Caches the machine code of small functions that are identical except for the symbols that they reference.
//!
//! Classes have many such constructors, destructors and accessors, and Cranelift's fixed cost per function far exceeds
//! the cost of their few instructions. The key is Cranelift's function stencil, which omits external names. The first
//! occurrence records only the hash, and the second stores the code. A hit compares the whole stencil, so a hash
//! collision costs only a compilation.

use std::collections::hash_map;
use std::hash::BuildHasher;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::print_errors::pretty_error;
use cranelift_codegen::{CompiledCode, Context};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Larger functions are rarely identical, and are not cached.
const MAX_INSTRUCTIONS: usize = 32;
/// The cache is cleared when it has this many hashes.
const MAX_ENTRIES: usize = 4096;

struct CachedFunction {
    stencil: FunctionStencil,
    code: CompiledCode,
}

#[derive(Default)]
pub struct CodeCache {
    /// The value is `None` for a hash that has occurred only once.
    entries: FxHashMap<u64, Option<Box<CachedFunction>>>,
}

impl CodeCache {
    /// Returns the machine code of `context.func`. Every call must pass the same `isa`.
    pub fn get_or_compile<'a>(
        &'a mut self,
        context: &'a mut Context,
        isa: &dyn TargetIsa,
    ) -> Result<&'a CompiledCode, String> {
        let stencil = &context.func.stencil;
        if stencil.dfg.num_insts() > MAX_INSTRUCTIONS {
            return compile_uncached(context, isa);
        }
        if self.entries.len() == MAX_ENTRIES {
            self.entries.clear();
        }
        let entry = match self.entries.entry(FxBuildHasher.hash_one(stencil)) {
            hash_map::Entry::Occupied(entry) => entry.into_mut(),
            hash_map::Entry::Vacant(entry) => {
                entry.insert(None);
                return compile_uncached(context, isa);
            }
        };
        if entry.is_none() {
            let stencil = stencil.clone();
            let code = compile_uncached(context, isa)?.clone();
            return Ok(&entry.insert(Box::new(CachedFunction { stencil, code })).code);
        }
        match entry {
            Some(cached) if cached.stencil == *stencil => Ok(&cached.code),
            _ => compile_uncached(context, isa),
        }
    }
}

/// Runs Cranelift on `context.func`.
pub fn compile_uncached<'a>(context: &'a mut Context, isa: &dyn TargetIsa) -> Result<&'a CompiledCode, String> {
    context.compile(isa, &mut ControlPlane::default()).map_err(|error| pretty_error(error.func, error.inner))
}
