//! Test-case reduction: shrinks a module while it still reproduces a bug.
//!
//! The search is delta debugging. Each pass enumerates the sites where it can make one kind of change. The search
//! applies chunks of those changes, halving the chunk size down to one, and accepts each candidate that verifies, is
//! smaller and is still interesting. The passes repeat until none makes progress; the size strictly decreases, so the
//! search terminates.

mod calls;
mod control_flow;
mod declarations;
mod editor;
mod initializers;
mod instructions;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;
use std::ops::Range;

use pmir_ir::{Module, Op, SourceMap};
use rustc_hash::{FxBuildHasher, FxHashSet};

/// The interestingness test, which decides whether a candidate still reproduces the bug.
pub trait InterestingnessTest {
    /// The error that aborts the reduction.
    type Error;

    /// Whether `text`, which is a valid module, still reproduces the bug.
    fn is_interesting(&mut self, text: &str) -> Result<bool, Self::Error>;

    /// Called with each new smallest `text`, and the name of the `pass` that produced it.
    fn report_progress(&mut self, _text: &str, _pass: &str) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// A reduction pass. It enumerates its possible changes, and applies those that the [`Selection`] selects.
enum Pass {
    /// A pass that edits the IR.
    Code(fn(&mut Module, &mut Selection)),
    /// A pass that returns edits to the printed text of the module.
    Text(fn(&Module, &mut Selection) -> Vec<Edit>),
}

/// A byte range of the text, and its replacement.
type Edit = (Range<usize>, String);

/// The passes, with those that usually remove the most first.
const PASSES: &[(&str, Pass)] = &[
    ("unused declarations", Pass::Text(declarations::delete_unused)),
    ("function bodies", Pass::Code(control_flow::stub_bodies)),
    ("first edges", Pass::Code(|module, selection| control_flow::fold_branches(module, selection, |_| 0))),
    ("last edges", Pass::Code(|module, selection| control_flow::fold_branches(module, selection, |count| count - 1))),
    ("early returns", Pass::Code(control_flow::return_early)),
    ("early returns", Pass::Code(control_flow::return_last_value)),
    ("loops", Pass::Code(control_flow::remove_back_edges)),
    ("throws", Pass::Code(control_flow::jump_to_landing_pads)),
    ("switch cases", Pass::Code(control_flow::drop_cases)),
    ("instructions", Pass::Code(|module, selection| instructions::drop_instructions(module, selection, 0))),
    ("instructions", Pass::Code(|module, selection| instructions::drop_instructions(module, selection, 1))),
    ("operands", Pass::Code(|module, selection| instructions::forward_operand(module, selection, 0))),
    ("operands", Pass::Code(|module, selection| instructions::forward_operand(module, selection, 1))),
    ("operands", Pass::Code(|module, selection| instructions::forward_operand(module, selection, 2))),
    ("loads", Pass::Code(initializers::forward_loads)),
    ("loads", Pass::Code(instructions::forward_stores)),
    ("earlier values", Pass::Code(instructions::reuse_values)),
    ("member pointers", Pass::Code(instructions::replace_member_pointers)),
    ("pointers", Pass::Code(instructions::replace_pointers_with_allocas)),
    ("block parameters", Pass::Code(control_flow::drop_block_parameters)),
    ("blocks", Pass::Code(control_flow::merge_blocks)),
    ("calls", Pass::Code(calls::make_calls_direct)),
    ("calls", Pass::Code(calls::inline_single_calls)),
    ("constructors", Pass::Code(calls::inline_constructors)),
    ("parameters", Pass::Code(calls::drop_parameters)),
    ("variadic arguments", Pass::Code(calls::drop_variadic_arguments)),
    ("definitions", Pass::Code(declarations::drop_definitions)),
    ("initialisers", Pass::Code(initializers::zero_initializers)),
    ("array elements", Pass::Code(initializers::drop_elements)),
    ("initialisers", Pass::Code(initializers::zero_values)),
    ("tables", Pass::Code(initializers::unwrap_globals)),
    ("fields", Pass::Code(declarations::drop_fields)),
    ("bases", Pass::Code(declarations::drop_bases)),
    ("classes", Pass::Text(declarations::merge_classes)),
    ("attributes", Pass::Text(declarations::delete_attributes)),
];

/// Returns the smallest interesting text that the search finds, starting from the printed form of the verified
/// `module`. The result is deterministic if the test is.
pub fn reduce<J: InterestingnessTest>(module: &Module, test: &mut J) -> Result<String, J::Error> {
    let best = pmir_text::print(module);
    let mut search: Search<J> =
        Search { size: Size::measure(module, &best), best, test, tested_hashes: FxHashSet::default() };
    loop {
        let previous_size = search.size;
        for pass in PASSES {
            if search.run_pass(pass)? {
                // Unused declarations would slow down the next pass.
                while search.run_pass(&PASSES[0])? {}
            }
        }
        if search.size == previous_size {
            return Ok(search.best);
        }
    }
}

/// Numbers the changes that a pass enumerates, and selects those whose index is in `range`.
struct Selection {
    range: Range<usize>,
    change_count: usize,
}

impl Selection {
    /// Counts one possible change, and returns whether the pass must apply it.
    fn select_next(&mut self) -> bool {
        self.change_count += 1;
        self.range.contains(&(self.change_count - 1))
    }
}

/// The measure that each accepted candidate must decrease, compared lexicographically.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    code_weight: usize,
    byte_count: usize,
}

impl Size {
    fn measure(module: &Module, text: &str) -> Self {
        let mut code_weight = 0;
        for body in iter_bodies(module) {
            for block in body.blocks.values() {
                let weight = |&inst: &pmir_ir::Value| if matches!(body[inst].op, Op::Alloca(_)) { 1 } else { 2 };
                code_weight += block.insts.iter().map(weight).sum::<usize>() + block.params.len() + block.edges.len();
            }
        }
        Self { code_weight, byte_count: text.len() }
    }
}

struct Candidate {
    text: String,
    /// The number of changes that the pass enumerated, including those that it did not apply.
    change_count: usize,
}

struct Search<'a, J> {
    best: String,
    size: Size,
    test: &'a mut J,
    /// The hashes of the candidates that have been tested.
    tested_hashes: FxHashSet<u64>,
}

impl<J: InterestingnessTest> Search<'_, J> {
    /// Runs `pass` with decreasing chunk sizes, and returns whether it reduced the module.
    fn run_pass(&mut self, (name, pass): &(&str, Pass)) -> Result<bool, J::Error> {
        let previous_size = self.size;
        let mut change_count = self.apply_pass(pass, 0..0).change_count;
        let mut chunk_size = change_count;
        while chunk_size > 0 {
            // Chunks are tried from the end, because uses tend to follow definitions, and the indices of earlier
            // changes stay valid.
            let mut end = change_count;
            while end > 0 {
                let start = end.saturating_sub(chunk_size);
                if self.test_candidate(self.apply_pass(pass, start..end).text, name)? {
                    change_count = self.apply_pass(pass, 0..0).change_count;
                }
                end = start.min(change_count);
            }
            chunk_size = if chunk_size == 1 { 0 } else { chunk_size.min(change_count).div_ceil(2) };
        }
        Ok(self.size < previous_size)
    }

    /// Applies the changes of `pass` whose indices are in `range` to the best text so far.
    fn apply_pass(&self, pass: &Pass, range: Range<usize>) -> Candidate {
        let mut module = parse_module(self.best.clone()).expect("a verified module prints as text that parses");
        let mut selection = Selection { range, change_count: 0 };
        let text = match pass {
            Pass::Code(change) => {
                change(&mut module, &mut selection);
                pmir_text::print(&module)
            }
            Pass::Text(edits) => apply_edits(&self.best, edits(&module, &mut selection)),
        };
        Candidate { text, change_count: selection.change_count }
    }

    /// Makes `candidate` the best text if it is valid, smaller and interesting, and returns whether it was.
    fn test_candidate(&mut self, candidate: String, pass: &str) -> Result<bool, J::Error> {
        let Some(module) = parse_module(candidate).filter(|module| pmir_ir::verify(module).is_empty()) else {
            return Ok(false);
        };
        let text = pmir_text::print(&module);
        let size = Size::measure(&module, &text);
        if size >= self.size
            || !self.tested_hashes.insert(FxBuildHasher.hash_one(&text))
            || !self.test.is_interesting(&text)?
        {
            return Ok(false);
        }
        self.test.report_progress(&text, pass)?;
        (self.best, self.size) = (text, size);
        Ok(true)
    }
}

/// Iterates over the bodies of all functions and initialisers.
fn iter_bodies(module: &Module) -> impl Iterator<Item = &pmir_ir::Body> {
    let initializers = module.initializers.values().flatten().map(|initializer| &initializer.body);
    module.bodies.values().flatten().map(Box::as_ref).chain(initializers)
}

fn parse_module(text: String) -> Option<Module> {
    let mut sources = SourceMap::default();
    sources.add("candidate", text).ok()?;
    let (module, errors) = pmir_text::parse(sources);
    errors.is_empty().then_some(module)
}

/// Applies `edits` to `text`. An edit that overlaps an earlier one only extends the deleted range.
fn apply_edits(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied_end) = (String::new(), 0);
    for (range, replacement) in edits {
        if range.start >= copied_end {
            result.extend([&text[copied_end..range.start], &replacement]);
        }
        copied_end = copied_end.max(range.end);
    }
    result + &text[copied_end..]
}
