//! Removes the unnecessary block parameters that SSA construction added, and changes no other code.
//!
//! A parameter is dead if no load reads it, directly or through other parameters. It is trivial if all of its
//! arguments other than itself are one value, as when a variable is assigned the value that it already has. Replacing
//! one trivial parameter may make another trivial, so that step is iterated to a fixed point.

use cranelift_entity::EntitySet;
use smallvec::SmallVec;

use super::{UseReplacer, retain_params};
use crate::{Block, Body, Cfg, Constant, Value};

/// A block parameter that merges the values of one variable: a phi node.
#[derive(Clone, Copy)]
pub(super) struct Phi {
    pub block: Block,
    /// The index of `param` among the parameters of `block`.
    pub param_index: usize,
    pub param: Value,
    pub variable_index: usize,
}

impl Phi {
    fn iter_arguments(self, body: &Body, cfg: &Cfg) -> impl Iterator<Item = Value> {
        cfg.predecessors(self.block).iter().map(move |from| body[from.block].edges[from.edge].args[self.param_index])
    }
}

/// A load that some path from the entry reaches without executing a store to its variable.
pub(crate) struct UninitializedLoad(pub Value);

/// Removes the dead and trivial parameters among `phis`, which are sorted by `param`. `replacer` contains the
/// replacement of each of `loads`, and receives those of the trivial parameters.
pub(super) fn prune_phis(
    body: &mut Body,
    cfg: &Cfg,
    phis: &[Phi],
    loads: &[Value],
    replacer: &mut UseReplacer,
) -> Result<(), UninitializedLoad> {
    let find_phi = |value: Value| phis.binary_search_by_key(&value, |phi| phi.param).ok().map(|index| phis[index]);
    let mut live_params = EntitySet::new();
    let mut live_phis = SmallVec::<Phi, 8>::new();
    let mut worklist = SmallVec::<Value, 8>::new();
    for &load in loads {
        worklist.push(load);
        while let Some(value) = worklist.pop() {
            let value = replacer.resolve(value);
            if body.constant(value) == Some(Constant::Undef) {
                return Err(UninitializedLoad(load));
            }
            if let Some(phi) = find_phi(value)
                && live_params.insert(value)
            {
                live_phis.push(phi);
                worklist.extend(phi.iter_arguments(body, cfg));
            }
        }
    }

    live_phis.sort_unstable_by_key(|phi| cfg.position(phi.block));
    let mut changed = true;
    while changed {
        changed = false;
        for &phi in &live_phis {
            if live_params.contains(phi.param)
                && let Some(value) = find_unique_argument(body, cfg, phi, replacer)
            {
                replacer.replace_all_uses(phi.param, value);
                live_params.remove(phi.param);
                changed = true;
            }
        }
    }

    let mut pruned_blocks = EntitySet::new();
    for phi in phis {
        if !live_params.contains(phi.param) && pruned_blocks.insert(phi.block) {
            retain_params(body, cfg, phi.block, |param| live_params.contains(param) || find_phi(param).is_none());
        }
    }
    Ok(())
}

/// Returns the only value, other than its own parameter, that `phi` receives.
fn find_unique_argument(body: &Body, cfg: &Cfg, phi: Phi, replacer: &mut UseReplacer) -> Option<Value> {
    let mut unique_argument = None;
    for argument in phi.iter_arguments(body, cfg) {
        let argument = replacer.resolve(argument);
        if argument != phi.param && *unique_argument.get_or_insert(argument) != argument {
            return None;
        }
    }
    unique_argument
}
