//! The interface between the pass manager and the passes.

mod function;
mod module;

use std::ops::{BitOr, BitOrAssign};

pub(crate) use function::{FunctionAnalyses, FunctionContext};
pub(crate) use module::ModulePassContext;

/// Whether a pass has modified the IR. `--verify-each` checks that the answer is exact in both directions.
///
/// Adding a node that no block uses, or replacing a constant by an equal one, is not a modification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Changed {
    No,
    Yes,
}

impl From<bool> for Changed {
    fn from(changed: bool) -> Self {
        if changed { Self::Yes } else { Self::No }
    }
}

impl BitOr for Changed {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::from(self == Self::Yes || other == Self::Yes)
    }
}

impl BitOrAssign for Changed {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
