//! The constants that a method pointer of a given type probably contains.
//!
//! The analysis is flow-insensitive. It collects the method-pointer constants of each type from all bodies and
//! initialisers, and then propagates them along the conversions between types that `ptrmem_plus` performs:
//!
//! ```text
//! store %handler, &Base::open          // Base::*: { Base::open }
//! %p = ptrmem_plus %q, 16              // Derived::*: { Base::open + 16 }, if %q is a Base::*
//! ```
//!
//! Memory has no type and other modules may create more constants, so the result is only a guess: a call that is
//! specialised for it needs a fallback. The sets are bounded, so the cost is linear in the size of the module.

use pmir_abi::Abi;
use pmir_ir::edit::{iter_instructions, iter_uses};
use pmir_ir::*;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::tuning::TUNING;

/// The number of conversions that a constant is followed through.
const CONVERSION_ROUNDS: usize = 2;

/// The constants of each method-pointer type, with `const` erased. A set that exceeds the maximum number of candidates
/// stops growing.
pub(crate) struct MethodPointerSets(FxHashMap<Type, Vec<PtrMemCst>>);

/// A value that adds to a set.
#[derive(Clone, Copy)]
enum Source {
    Constant { ty: Type, constant: PtrMemCst },
    Conversion { from: Type, to: Type, offset: i64 },
}

impl MethodPointerSets {
    pub fn new(abi: Abi, module: &Module) -> Self {
        let sources = collect_sources(abi, module);
        let mut sets = Self(FxHashMap::default());
        for &source in &sources {
            if let Source::Constant { ty, constant } = source {
                sets.insert(ty, constant);
            }
        }
        for _ in 0..CONVERSION_ROUNDS {
            for &source in &sources {
                if let Source::Conversion { from, to, offset } = source
                    && from != to
                {
                    for constant in sets.0.get(&from).cloned().unwrap_or_default() {
                        sets.insert(to, abi.fold_ptrmem_plus(constant, offset));
                    }
                }
            }
        }
        sets
    }

    fn insert(&mut self, ty: Type, constant: PtrMemCst) {
        let set = self.0.entry(ty).or_default();
        if set.len() <= TUNING.devirtualization_max_candidate_count && !set.contains(&constant) {
            set.push(constant);
        }
    }

    pub fn get_constants(&self, abi: Abi, ty: Type) -> &[PtrMemCst] {
        self.0.get(&abi.types.erased(ty)).map_or(&[], Vec::as_slice)
    }
}

fn collect_sources(abi: Abi, module: &Module) -> Vec<Source> {
    let collect_in_body = |body: &Body| {
        let conversions = iter_instructions(body).filter(|&inst| body[inst].op == Op::PtrMemPlus);
        let operands = body.blocks.keys().flat_map(|block| iter_uses(body, block));
        conversions.chain(operands).filter_map(|value| classify_source(abi, body, value)).collect::<Vec<_>>()
    };
    let bodies: Vec<_> = module.bodies.values().flatten().collect();
    let mut sources: Vec<_> =
        bodies.par_iter().with_min_len(module.min_task_len()).flat_map_iter(|body| collect_in_body(body)).collect();
    for initializer in module.initializers.values().flatten() {
        let mut worklist = vec![&initializer.init];
        while let Some(init) = worklist.pop() {
            match init {
                Init::Value(value) => sources.extend(classify_source(abi, &initializer.body, *value)),
                Init::List(items) => worklist.extend(items.iter().rev()),
                _ => {}
            }
        }
    }
    sources
}

fn classify_source(abi: Abi, body: &Body, value: Value) -> Option<Source> {
    let node = &body[value];
    match node.op {
        Op::Const(Constant::PtrMem(constant @ PtrMemCst::Method(..))) => {
            Some(Source::Constant { ty: abi.types.erased(node.ty), constant })
        }
        Op::PtrMemPlus => Some(Source::Conversion {
            from: abi.types.erased(body[node.member_pointer()].ty),
            to: abi.types.erased(node.ty),
            offset: body.bits(node.offset())? as i64,
        }),
        _ => None,
    }
}
