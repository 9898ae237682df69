//! The graph of direct calls, with its strongly connected components (SCCs) grouped into levels.
//!
//! Tarjan's algorithm completes an SCC after all those that it calls. The level of an SCC is one more than the highest
//! level among those, so the functions of one level can be optimised in parallel once the lower levels are done:
//!
//! ```text
//! main -> parse <-> parse_list -> next_token      level 0: next_token, print
//!     \-> print                                   level 1: parse, parse_list
//!                                                 level 2: main
//! ```
//!
//! Virtual and indirect calls have no edges, so the graph may guide heuristics and order work, but cannot prove that
//! a function is not called or not recursive. The search uses an explicit stack, and is linear in the number of calls.

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_ir::*;

use super::{ControlFlow, FunctionSummary};

#[derive(Default)]
pub(crate) struct CallGraph {
    levels: Vec<Vec<FuncId>>,
    callees: SecondaryMap<FuncId, Vec<FuncId>>,
    call_counts: SecondaryMap<FuncId, u32>,
    recursive_functions: EntitySet<FuncId>,
}

/// The state of a function in Tarjan's algorithm.
#[derive(Clone, Copy, Default)]
enum VisitState {
    #[default]
    Unvisited,
    /// Its SCC is incomplete. `low_link` is the lowest index in the SCC stack that it is known to reach.
    OnStack {
        low_link: usize,
    },
    Finished {
        level: usize,
    },
}

/// A function on the path of the depth-first search.
struct SearchFrame {
    function: FuncId,
    stack_index: usize,
    next_callee_index: usize,
}

impl CallGraph {
    pub fn new(functions: &[FuncId], summaries: &SecondaryMap<FuncId, FunctionSummary>) -> Self {
        let mut graph = Self::default();
        for &function in functions {
            graph.callees[function] = summaries[function].effects.calls.iter().map(|call| call.callee).collect();
            for &callee in &graph.callees[function] {
                graph.call_counts[callee] += 1;
            }
        }
        graph.compute_levels(functions);
        graph
    }

    /// The defined functions, grouped so that each calls only lower levels and its own SCC.
    pub fn levels(&self) -> &[Vec<FuncId>] {
        &self.levels
    }

    /// The callee of each direct call in `function`, except those that the module does not define.
    pub fn callees(&self, function: FuncId) -> &[FuncId] {
        &self.callees[function]
    }

    /// The number of direct calls of `function` in the module.
    pub fn call_count(&self, function: FuncId) -> u32 {
        self.call_counts[function]
    }

    /// Whether `function` is on a cycle of direct calls.
    pub fn is_recursive(&self, function: FuncId) -> bool {
        self.recursive_functions.contains(function)
    }

    fn compute_levels(&mut self, functions: &[FuncId]) {
        let mut states = SecondaryMap::<FuncId, VisitState>::new();
        let mut scc_stack = Vec::new();
        let mut path = Vec::new();
        for &root in functions {
            if matches!(states[root], VisitState::Unvisited) {
                path.push(SearchFrame { function: root, stack_index: 0, next_callee_index: 0 });
            }
            while let Some(frame) = path.last_mut() {
                let function = frame.function;
                let VisitState::OnStack { low_link } = states[function] else {
                    states[function] = VisitState::OnStack { low_link: frame.stack_index };
                    scc_stack.push(function);
                    continue;
                };
                let Some(&callee) = self.callees[function].get(frame.next_callee_index) else {
                    if low_link == frame.stack_index {
                        self.add_component(&scc_stack[low_link..], &mut states);
                        scc_stack.truncate(low_link);
                    }
                    path.pop();
                    continue;
                };
                match states[callee] {
                    VisitState::Unvisited => {
                        path.push(SearchFrame { function: callee, stack_index: scc_stack.len(), next_callee_index: 0 });
                    }
                    VisitState::OnStack { low_link: callee_link } => {
                        states[function] = VisitState::OnStack { low_link: low_link.min(callee_link) };
                        frame.next_callee_index += 1;
                    }
                    VisitState::Finished { .. } => frame.next_callee_index += 1,
                }
            }
        }
    }

    /// Assigns a level to the SCC that consists of `members`.
    fn add_component(&mut self, members: &[FuncId], states: &mut SecondaryMap<FuncId, VisitState>) {
        let mut level = 0;
        let mut is_recursive = false;
        for &callee in members.iter().flat_map(|&member| &self.callees[member]) {
            match states[callee] {
                VisitState::Finished { level: callee_level } => level = level.max(callee_level + 1),
                VisitState::Unvisited | VisitState::OnStack { .. } => is_recursive = true,
            }
        }
        if level == self.levels.len() {
            self.levels.push(Vec::new());
        }
        self.levels[level].extend(members);
        for &member in members {
            states[member] = VisitState::Finished { level };
        }
        if is_recursive {
            self.recursive_functions.extend(members.iter().copied());
        }
    }

    /// The functions that are probably called many times: those that are recursive or among `callees_in_loops`, and
    /// all that they reach.
    pub fn find_frequently_called(&self, callees_in_loops: Vec<FuncId>) -> EntitySet<FuncId> {
        let mut worklist = callees_in_loops;
        worklist.extend(self.recursive_functions.iter());
        let mut frequently_called = EntitySet::new();
        while let Some(function) = worklist.pop() {
            if frequently_called.insert(function) {
                worklist.extend(&self.callees[function]);
            }
        }
        frequently_called
    }
}

/// The callee of each direct call in a loop of `body`.
pub(crate) fn collect_callees_in_loops(body: &Body, flow: &ControlFlow) -> Vec<FuncId> {
    let mut callees = Vec::new();
    for &block in flow.cfg.order.iter().filter(|&&block| flow.loops.innermost(block).is_some()) {
        for &inst in &body[block].insts {
            if let Op::Call(callee) = body[inst].op {
                callees.push(callee);
            }
        }
    }
    callees
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_graph(function_count: u32, edges: impl IntoIterator<Item = (u32, u32)>) -> CallGraph {
        let mut graph = CallGraph::default();
        for (caller, callee) in edges {
            graph.callees[FuncId::from_u32(caller)].push(FuncId::from_u32(callee));
        }
        graph.compute_levels(&(0..function_count).map(FuncId::from_u32).collect::<Vec<_>>());
        graph
    }

    #[test]
    fn an_scc_shares_one_level_above_its_callees() {
        let graph = build_graph(5, [(0, 1), (1, 2), (2, 1), (2, 3), (0, 4)]);
        let [main, parse, parse_list, next_token, print] = [0, 1, 2, 3, 4].map(FuncId::from_u32);
        assert_eq!(graph.levels(), [vec![next_token, print], vec![parse, parse_list], vec![main]]);
        assert_eq!(graph.recursive_functions.iter().collect::<Vec<_>>(), [parse, parse_list]);
        assert_eq!(
            graph.find_frequently_called(Vec::new()).iter().collect::<Vec<_>>(),
            [parse, parse_list, next_token]
        );
    }

    #[test]
    fn a_deep_call_chain_does_not_overflow_the_stack() {
        let graph = build_graph(100_001, (0..100_000).map(|caller| (caller, caller + 1)));
        assert_eq!(graph.levels().len(), 100_001);
    }
}
