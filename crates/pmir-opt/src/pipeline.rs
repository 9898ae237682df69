//! The order in which each optimisation level runs the passes, and the reasons for that order.

use std::fmt;

use pmir_ir::Level;

use crate::passes::PassId::{self, *};
use crate::passes::{PASSES, Pass};

const O0: &[PassId] = &[Expand, Fold];

#[rustfmt::skip]
const O2: &[PassId] = &[
    Expand, Fold,
    // Early simplification makes the call graph and the inline costs accurate.
    FinalMethods, GlobalDce, SingleImplementation, Sroa, StaticCasts, Simplify, LoadElimination,
    Inline, GlobalDce, ConstantArguments,
    // Speculative devirtualisation, and inlining of the targets that it guards.
    Sccp, JumpThreading, LoopRotation, Devirtualize, JumpThreading,
    Inline, VirtualBaseCasts, GlobalDce,
    // Memory optimisation.
    Licm, LoadElimination, Simplify, DeadStoreElimination,
    // These passes shape the control flow for the processor, and obscure it for every other pass.
    DfaJumpThreading, IfConversion, Predication, TailDuplication, CodegenPrepare,
];

/// The simplification pipeline, which cleans up a function that has received code or constants. The pass manager runs
/// `Simplify`, and then repeats these passes and `Simplify` while one of these changes the function. They enable each
/// other: a forwarded pointer may stop a stack slot from escaping, and a promoted stack slot may expose a store.
pub(crate) const SIMPLIFICATION_LOOP: &[PassId] = &[Sroa, LoadElimination];

/// The passes that follow [`SIMPLIFICATION_LOOP`]. They enable none of its passes.
pub(crate) const SIMPLIFICATION_EPILOGUE: &[PassId] = &[DeadStoreElimination];

/// A relation between the positions of two passes in [`O2`]. A pass may occur more than once.
#[derive(Clone, Copy, Debug)]
enum Order {
    /// Every occurrence of the first pass precedes every occurrence of the second.
    Always(PassId, PassId),
    /// The first pass has run before the second runs for the first time.
    Prepares(PassId, PassId),
    /// The second pass runs after the last occurrence of the first.
    FollowedBy(PassId, PassId),
}

/// The ordering constraints of [`O2`], each with its reason.
const CONSTRAINTS: &[(Order, &str)] = &[
    (Order::Always(Expand, Fold), "expansion emits constant expressions and initialisers"),
    (Order::Always(FinalMethods, Inline), "an inlined base constructor sees `this` as a pointer to the final class"),
    (Order::Always(FinalMethods, GlobalDce), "a direct call keeps its target alive even if no vtable does"),
    (Order::Prepares(GlobalDce, SingleImplementation), "a class that only dead code constructs is not a receiver"),
    (Order::Prepares(SingleImplementation, Inline), "the bottom-up order follows only direct calls"),
    (Order::Prepares(Sroa, StaticCasts), "the uses of a cast are not visible through a stack slot"),
    (Order::Prepares(Simplify, Inline), "inline costs are measured on simplified code"),
    (Order::Prepares(LoadElimination, Inline), "a known dynamic type makes calls direct"),
    (Order::Prepares(Inline, ConstantArguments), "inlining exposes constant arguments"),
    (Order::Prepares(Inline, Devirtualize), "only a target that has become a small leaf is worth a guard"),
    (Order::Prepares(Sccp, Devirtualize), "a callee that is constant throughout a loop needs no guard"),
    (Order::Always(LoopRotation, Devirtualize), "loop versioning needs a call that is guaranteed to execute"),
    (Order::FollowedBy(Devirtualize, JumpThreading), "the success of a `dyncast` is constant along each edge"),
    (Order::FollowedBy(Devirtualize, Inline), "a guard is profitable only if its target is inlined"),
    (Order::Always(Devirtualize, VirtualBaseCasts), "a known dynamic type folds an `upcast`, but not its loads"),
    (Order::FollowedBy(Inline, GlobalDce), "inlining leaves callees unused"),
    (Order::Always(LoopRotation, Licm), "only a load that is guaranteed to execute may be hoisted"),
    (Order::Always(VirtualBaseCasts, Licm), "the load of a virtual base's offset is often invariant"),
    (Order::FollowedBy(Licm, LoadElimination), "hoisted loads are often redundant in the preheader"),
    (Order::FollowedBy(LoadElimination, DeadStoreElimination), "forwarding removes the readers of stores"),
    (Order::Always(Licm, DfaJumpThreading), "DFA jump threading leaves irreducible cycles, which are not loops"),
    (Order::Always(JumpThreading, IfConversion), "a `select` has no edge to thread"),
    (Order::Always(IfConversion, Predication), "selects make the predicated arms smaller"),
    (Order::Always(Predication, TailDuplication), "a predicated region needs a single join block"),
    (Order::Always(Predication, CodegenPrepare), "predication reads the `readable` markers that preparation deletes"),
    (Order::Always(TailDuplication, CodegenPrepare), "dispatch is recognised by whole method-pointer comparisons"),
    (Order::Always(Simplify, CodegenPrepare), "simplification would undo the chosen branch polarity"),
];

impl Order {
    fn is_satisfied_by(self, passes: &[PassId]) -> bool {
        let find_first = |id| passes.iter().position(|&pass| pass == id);
        let find_last = |id| passes.iter().rposition(|&pass| pass == id);
        let (earlier, later) = match self {
            Self::Always(first, second) => (find_last(first), find_first(second)),
            Self::Prepares(first, second) => (find_first(first), find_first(second)),
            Self::FollowedBy(first, second) => (find_last(first), find_last(second)),
        };
        earlier.is_some() && earlier < later
    }
}

fn find_violated_constraint(passes: &[PassId]) -> Option<&'static (Order, &'static str)> {
    CONSTRAINTS.iter().find(|(order, _)| !order.is_satisfied_by(passes))
}

/// A sequence of passes.
#[derive(Clone)]
pub struct Pipeline(Vec<PassId>);

/// The error for a name that is not in [`PASSES`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownPass(String);

impl fmt::Display for UnknownPass {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = PASSES.iter().map(|pass| pass.name).collect();
        write!(formatter, "there is no pass `{}`; the passes are {}", self.0, names.join(", "))
    }
}

impl std::error::Error for UnknownPass {}

impl Pipeline {
    /// The pipeline of an optimisation level.
    pub fn for_level(level: Level) -> Self {
        debug_assert!(find_violated_constraint(O2).is_none());
        Self(if level == Level::O0 { O0 } else { O2 }.to_vec())
    }

    /// The pipeline that the interpreter requires.
    pub fn expand_only() -> Self {
        Self(vec![Expand])
    }

    /// Parses a comma-separated list of pass names, such as `fold,inline`. The list need not contain `expand`, since
    /// the pass manager expands a module before it optimises it.
    pub fn parse(list: &str) -> Result<Self, UnknownPass> {
        let mut passes = Vec::new();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let id = PassId::ALL.iter().find(|id| id.definition().name == name);
            passes.push(*id.ok_or_else(|| UnknownPass(name.into()))?);
        }
        Ok(Self(passes))
    }

    /// The passes in execution order, without the cleanups that follow some of them.
    pub fn passes(&self) -> impl Iterator<Item = &'static Pass> {
        self.0.iter().map(|id| id.definition())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn o2_satisfies_every_ordering_constraint() {
        if let Some((order, reason)) = find_violated_constraint(O2) {
            panic!("-O2 violates {order:?}: {reason}");
        }
    }

    #[test]
    fn reversing_o2_violates_the_constraints() {
        let reversed: Vec<_> = O2.iter().rev().copied().collect();
        assert!(find_violated_constraint(&reversed).is_some());
        assert!(!Order::Always(Inline, Devirtualize).is_satisfied_by(O2));
        assert!(!Order::Prepares(Inline, Fold).is_satisfied_by(O0));
    }

    #[test]
    fn o2_runs_every_pass() {
        assert!(PassId::ALL.iter().all(|id| O2.contains(id)));
    }

    #[test]
    fn parse_trims_names_and_rejects_unknown_ones() {
        assert_eq!(Pipeline::parse("fold, hoist,").unwrap().0, [Fold, Licm]);
        assert_eq!(Pipeline::parse("fold,licm").err(), Some(UnknownPass("licm".into())));
    }
}
