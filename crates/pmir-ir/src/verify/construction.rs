//! Verifies that a constructor executes each explicit step (`init_base`, `init_field` or `delegate`) exactly once on
//! every path, in construction order.
//!
//! A forward data-flow analysis computes how many steps have been executed on entry to each block. It runs once for the
//! complete-object entry point and once for the base-object one, and follows only the feasible edge of a branch on
//! `is_complete`. A block's state changes at most twice, so the cost is linear.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::instructions::{check_destructible, check_not_implicitly_deleted};
use super::{CheckResult, Checker};
use crate::*;

/// The number of explicit steps that have been executed. If paths disagree, `min` and `max` are two of their counts.
#[derive(Clone, Copy, PartialEq, Eq)]
struct StepCount {
    min: usize,
    max: usize,
}

/// The data-flow analysis for one entry point of a constructor.
struct StepAnalysis<'a> {
    checker: Checker<'a>,
    class: ClassId,
    is_complete: bool,
    /// The first instruction of each explicit step, in construction order.
    steps: Vec<Value>,
    /// The index in `steps` of the step that each instruction executes.
    ranks: FxHashMap<Value, usize>,
}

impl Checker<'_> {
    /// Checks that `op` is in a constructor, and names a subobject that this constructor initialises.
    pub(super) fn check_step(self, op: Op, span: Span) -> CheckResult {
        let decls = self.decls;
        let error = |message: String| Diagnostic::error(span, message);
        let Some(FunctionKind::Ctor(class)) = self.function.map(|function| decls[function].kind) else {
            return Err(error(format!("`{}` stands only in a constructor", op.mnemonic())));
        };
        let name = || decls.class_name(class);
        match (op, decls.find_explicit_step(class, op)) {
            (Op::Delegate(ctor), _) if decls[ctor].kind != FunctionKind::Ctor(class) => {
                Err(error(format!("`delegate` needs another constructor of `{}`", name()))
                    .help("a base is built with `init_base`"))
            }
            (Op::Delegate(ctor), _) if Some(ctor) == self.function => {
                Err(error("a constructor cannot delegate to itself".into()))
            }
            (Op::InitBase(ctor), _) if !matches!(decls[ctor].kind, FunctionKind::Ctor(_)) => {
                Err(error("`init_base` needs a constructor".into()))
            }
            (_, Some(ConstructionStep::VirtualBase(base))) if !decls[class].facts.virtual_bases.contains(&base) => Err(
                error(format!("`{}` is neither a direct nor a virtual base of `{}`", decls.class_name(base), name()))
                    .label(decls[class].span, "its bases are listed here"),
            ),
            (_, Some(ConstructionStep::Field(field))) if decls[field].class != class => {
                Err(error(format!("`{}` is not a field of `{}` itself", decls.field_name(field), name()))
                    .help("a base's fields are constructed by the base's constructor"))
            }
            (_, Some(ConstructionStep::Field(_))) if decls[class].kind == ClassKind::Union => {
                Err(error("a union's constructor has no steps".into())
                    .help("construct the member with `construct`, on its `field`"))
            }
            _ => Ok(()),
        }
    }

    /// Checks the explicit and the implicit steps of a constructor, and that every subobject of a constructor or
    /// destructor is destructible.
    pub(super) fn check_steps(self, cfg: &Cfg) -> CheckResult {
        let (decls, body) = (self.decls, self.body);
        let kind = self.function.map(|function| decls[function].kind);
        let Some(FunctionKind::Ctor(class) | FunctionKind::Dtor(class)) = kind else { return Ok(()) };
        let is_abstract = decls[class].facts.pure_final_overrider.is_some();
        let steps = decls.collect_construction_steps(class);
        let required_steps =
            || steps.iter().copied().filter(|step| !(is_abstract && matches!(step, ConstructionStep::VirtualBase(_))));
        let mut subobjects = required_steps().filter_map(|step| decls.step_class(step));
        subobjects.try_for_each(|subobject| check_destructible(decls, decls[subobject].ty, body.span))?;
        if kind == Some(FunctionKind::Dtor(class)) {
            return Ok(());
        }

        let mut explicit = FxHashMap::<ConstructionStep, Vec<Value>>::default();
        let mut delegates = Vec::new();
        for &inst in cfg.order.iter().flat_map(|&block| &body[block].insts) {
            match decls.find_explicit_step(class, body[inst].op) {
                Some(step) => explicit.entry(step).or_default().push(inst),
                None if matches!(body[inst].op, Op::Delegate(_)) => delegates.push(inst),
                None => {}
            }
        }
        match (delegates.first(), explicit.values().flatten().min()) {
            (Some(&delegate), Some(&step)) => {
                return Err(self
                    .create_error(step, "a constructor that delegates has no steps of its own")
                    .label(self.get_value_span(delegate), "the other constructor does every step"));
            }
            (Some(_), None) => {}
            (None, _) => required_steps()
                .filter(|step| !explicit.contains_key(step))
                .try_for_each(|step| self.check_default_constructible(class, step))?,
        }
        [true, false].into_iter().try_for_each(|is_complete| {
            let constructs_virtual_bases = is_complete && !is_abstract;
            let steps = steps
                .iter()
                .filter(|step| constructs_virtual_bases || !matches!(step, ConstructionStep::VirtualBase(_)));
            let groups =
                steps.filter_map(|step| explicit.get(step)).chain([&delegates]).filter(|insts| !insts.is_empty());
            let mut analysis =
                StepAnalysis { checker: self, class, is_complete, steps: Vec::new(), ranks: FxHashMap::default() };
            for (rank, insts) in groups.enumerate() {
                analysis.steps.push(insts[0]);
                analysis.ranks.extend(insts.iter().map(|&inst| (inst, rank)));
            }
            if analysis.steps.is_empty() { Ok(()) } else { analysis.check_step_order() }
        })
    }

    /// Checks that the subobject of a `step` without an explicit instruction can be default-constructed.
    fn check_default_constructible(self, class: ClassId, step: ConstructionStep) -> CheckResult {
        let (decls, span) = (self.decls, self.body.span);
        let Some(subobject) = decls.step_class(step) else { return Ok(()) };
        if let Some(ctor) = decls[subobject].facts.default_ctor {
            return check_not_implicitly_deleted(decls, ctor, span);
        }
        let (description, instruction) = self.describe_step(step);
        Err(Diagnostic::error(span, format!("this constructor does not build {description}"))
            .label(
                decls.step_span(class, step),
                format!("`{}` has no default constructor", decls.class_name(subobject)),
            )
            .help(format!("give it its arguments with `{instruction}(…)`")))
    }

    /// Returns a description of `step`, and the start of the instruction that executes it.
    fn describe_step(self, step: ConstructionStep) -> (String, String) {
        let (noun, op, name) = match step {
            ConstructionStep::VirtualBase(base) => ("virtual base", "init_base", self.decls.class_name(base)),
            ConstructionStep::Base(base) => ("base", "init_base", self.decls.class_name(base)),
            ConstructionStep::Field(field) => ("field", "init_field", self.decls.field_name(field)),
            ConstructionStep::Vptrs => unreachable!("the vptrs are never an explicit step, and need no constructor"),
        };
        (format!("the {noun} `{name}`"), format!("{op} {name}"))
    }
}

impl StepAnalysis<'_> {
    fn check_step_order(&self) -> CheckResult {
        let body = self.checker.body;
        let mut entry_counts = SecondaryMap::<Block, Option<StepCount>>::new();
        entry_counts[Body::ENTRY] = Some(StepCount { min: 0, max: 0 });
        let mut worklist = vec![Body::ENTRY];
        while let Some(block) = worklist.pop() {
            let mut count = entry_counts[block].expect("a block is queued once it is entered");
            let mut before_last = count;
            for &inst in &body[block].insts {
                before_last = count;
                let rank = match self.ranks.get(&inst) {
                    Some(&rank) => rank,
                    None if body[inst].op == Op::Return => self.steps.len(),
                    None => continue,
                };
                if count != (StepCount { min: rank, max: rank }) {
                    return Err(self.create_order_error(block, inst, rank, count));
                }
                count = StepCount { min: rank + 1, max: rank + 1 };
            }
            for (index, edge) in self.iter_feasible_edges(block) {
                // On the unwind edge, the step has not been executed.
                let edge_count = if index == 1 { before_last } else { count };
                let merged = match entry_counts[edge.target] {
                    Some(known) if known == edge_count || known.min != known.max => continue,
                    Some(known) => StepCount { min: known.min.min(edge_count.min), max: known.max.max(edge_count.max) },
                    None => edge_count,
                };
                entry_counts[edge.target] = Some(merged);
                worklist.push(edge.target);
            }
        }
        Ok(())
    }

    /// Iterates over the edges of `block` that this entry point can take, with their indices.
    fn iter_feasible_edges(&self, block: Block) -> impl Iterator<Item = (usize, &Edge)> {
        let body = self.checker.body;
        let last = &body[body.last_inst(block)];
        let known_condition = if last.op == Op::Branch { self.evaluate_condition(last.condition()) } else { None };
        body[block]
            .edges
            .iter()
            .enumerate()
            .filter(move |&(index, _)| known_condition.is_none_or(|known_condition| known_condition == (index == 0)))
    }

    /// Returns the value of `condition` in this entry point, if it is `is_complete` or its negation.
    fn evaluate_condition(&self, condition: Value) -> Option<bool> {
        let body = self.checker.body;
        match body[condition].op {
            Op::IsComplete => Some(self.is_complete),
            Op::Unary(UnaryOp::Not) if body[body[condition].operand()].op == Op::IsComplete => Some(!self.is_complete),
            _ => None,
        }
    }

    fn describe_rank(&self, rank: usize) -> String {
        let step = self.checker.decls.find_explicit_step(self.class, self.checker.body[self.steps[rank]].op);
        step.map_or("the object".to_owned(), |step| self.checker.describe_step(step).0)
    }

    /// Finds an instruction for the step `rank` that is reachable from `inst`, which is in `block`.
    fn find_later_step(&self, block: Block, inst: Value, rank: usize) -> Option<Value> {
        let body = self.checker.body;
        let is_step = |inst: &&Value| self.ranks.get(inst) == Some(&rank);
        let mut found = body[block].insts.iter().skip_while(|&&other| other != inst).find(is_step);
        let mut seen = EntitySet::new();
        let mut worklist: Vec<Block> = self.iter_feasible_edges(block).map(|(_, edge)| edge.target).collect();
        while found.is_none()
            && let Some(next) = worklist.pop()
        {
            if seen.insert(next) {
                found = body[next].insts.iter().find(is_step);
                worklist.extend(self.iter_feasible_edges(next).map(|(_, edge)| edge.target));
            }
        }
        found.copied()
    }

    fn create_order_error(&self, block: Block, inst: Value, rank: usize, count: StepCount) -> Diagnostic {
        let checker = self.checker;
        if count.max > rank {
            let error = checker.create_error(inst, format!("{} may be built twice", self.describe_rank(rank)));
            let first = self.steps[rank];
            let error =
                if first == inst { error } else { error.label(checker.get_value_span(first), "it is built here too") };
            return error.help("each step runs exactly once on every path");
        }
        let missing = count.min;
        match self.find_later_step(block, inst, missing).filter(|_| rank < self.steps.len()) {
            Some(later_inst) => checker
                .create_error(
                    later_inst,
                    format!(
                        "steps out of order: {} must be built before {}",
                        self.describe_rank(missing),
                        self.describe_rank(rank)
                    ),
                )
                .label(checker.get_value_span(inst), "move it above this step")
                .help("a constructor initialises virtual bases, then bases, then fields, each in the order declared"),
            None => checker
                .create_error(inst, format!("{} is not built on every path to here", self.describe_rank(missing)))
                .label(checker.get_value_span(self.steps[missing]), "it is built here, but another path avoids this")
                .help("an explicit step must execute exactly once on every path"),
        }
    }
}
