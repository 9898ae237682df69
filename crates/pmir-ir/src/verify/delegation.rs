//! Detects constructors that unconditionally delegate to each other in a cycle. Each constructor is visited once.

use rustc_hash::FxHashMap;

use crate::*;

/// The maximum number of a cycle's instructions that a diagnostic labels.
const MAX_SHOWN_DELEGATIONS: usize = 8;

pub(super) fn check_cycles(module: &Module, errors: &mut Vec<Diagnostic>) {
    let decls = &module.decls;
    let ctors = decls.functions.keys().filter(|&id| matches!(decls[id].kind, FunctionKind::Ctor(_)));
    let mut reached_from = FxHashMap::default();
    for root in ctors {
        let (mut ctor, mut path) = (root, Vec::new());
        while let Some((next, span)) = find_unique_delegate(module, ctor) {
            if let Some(earlier) = reached_from.insert(ctor, root) {
                if earlier == root
                    && let Some(start) = path.iter().position(|&(link, _)| link == ctor)
                {
                    errors.push(create_cycle_error(decls, &path[start..]));
                }
                break;
            }
            path.push((ctor, span));
            ctor = next;
        }
    }
}

/// Returns the target and the span of the only `delegate` in `ctor`. A constructor with several may terminate the
/// recursion.
fn find_unique_delegate(module: &Module, ctor: FuncId) -> Option<(FuncId, Span)> {
    let (decls, body) = (&module.decls, module.body(ctor)?);
    let nodes = body.blocks.values().flat_map(|block| &block.insts).map(|&inst| &body[inst]);
    let mut targets =
        nodes.filter_map(|node| if let Op::Delegate(other) = node.op { Some((other, node.span)) } else { None });
    targets
        .next()
        .filter(|&(other, _)| targets.next().is_none() && other != ctor && decls[other].kind == decls[ctor].kind)
}

/// `links` contains each constructor of the cycle, with the span of its `delegate` to the next.
fn create_cycle_error(decls: &Decls, links: &[(FuncId, Span)]) -> Diagnostic {
    let class = decls[links[0].0].class().expect("a constructor has a class");
    let message = format!("{} constructors of `{}` delegate in a cycle", links.len(), decls.class_name(class));
    let mut error = Diagnostic::error(links[0].1, message);
    for (&(_, delegate), &(next, _)) in links.iter().zip(links.iter().cycle().skip(1)).take(MAX_SHOWN_DELEGATIONS) {
        error = error.label(delegate, format!("this delegates to `{}`", decls.type_name(decls[next].ty)));
    }
    error.help("one of them must construct the object itself, without `delegate`")
}
