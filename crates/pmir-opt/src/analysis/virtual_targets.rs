//! The possible targets of a virtual call, by class hierarchy analysis.
//!
//! The method is resolved for each possible [`Receiver`] of its class, and the receivers are grouped by target. If
//! `Square` inherits `area` from `Rectangle`, a call of `Shape::area` has the groups
//!
//! ```text
//! @Circle::area: [Circle]      @Rectangle::area: [Rectangle, Square]
//! ```
//!
//! The list is exhaustive unless it has an `incomplete_reason`. The number of receivers is bounded, and so is the cost.

use pmir_ir::*;

use super::{CallTarget, ModuleContext, Receiver};

pub(crate) struct VirtualTargets {
    pub groups: Vec<(CallTarget, Vec<Receiver>)>,
    /// Why there may be other targets, as the text of a remark.
    pub incomplete_reason: Option<&'static str>,
}

impl VirtualTargets {
    /// The targets of a virtual call of `method` whose result has the type `ty`.
    pub fn compute(context: &ModuleContext, method: FuncId, ty: Type) -> Self {
        let abi = context.abi;
        let class = abi[method].this_class().expect("a virtual function has a class");
        let receivers = context.class_hierarchy().get_receivers(abi, class);
        // Calling a pure or deleted method is undefined, so the receivers that do not resolve are ignored.
        let resolve =
            |&receiver: &Receiver| Some((receiver.to_known_vptr(abi)?.resolve_method(abi, method)?, receiver));
        let mut groups = group_by_key(receivers.known.iter().filter_map(resolve));
        let target_count = groups.len();
        groups.retain(|(target, _)| target.is_callable(context, ty));
        let mut incomplete_reason = receivers.incomplete_reason;
        if groups.len() < target_count {
            incomplete_reason.get_or_insert("a target cannot be called directly");
        }
        Self { groups, incomplete_reason }
    }

    /// The target, if the call provably has exactly one.
    pub fn get_single_target(&self) -> Option<CallTarget> {
        match self.groups[..] {
            [(target, _)] if self.incomplete_reason.is_none() => Some(target),
            _ => None,
        }
    }
}

/// Groups `items` by their keys, in the order of each key's first occurrence.
pub(crate) fn group_by_key<K: PartialEq, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (key, item) in items {
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, members)) => members.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}
