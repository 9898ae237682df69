//! Exhaustively tests the folding of short chains of `ptrmem_plus`.
//!
//! In each test case, the chain's start and each of its offsets is either a constant, or a run-time value that a loop
//! takes through every choice. The interpreter executes the chain unfolded, and the other engines fold its constant
//! parts. The case returns a hash of the results of comparing, storing and dereferencing the member pointer.

use std::fmt::Write;

use pmir_test_support::Result;
use rayon::prelude::*;

use super::engines::{Batch, Case, Comparison, Reference, merge_results};

/// Boundary values: near 0 and -1, near the 64-bit limits, and where AArch64's doubled adjustment overflows.
const OFFSETS: &[i64] = &[0, 1, 2, -1, -2, i64::MAX, i64::MIN, i64::MIN + 1, 1 << 62, -(1 << 62) - 1];
const MAX_CHAIN_LENGTH: usize = 3;
const CASES_PER_MODULE: usize = 1000;

const CLASSES: &str = "class Narrow { a: u8; b: u8 }
class Wide { w: i32 }
class Between { n: u8 }
class Empty {}
class Base {
  n: u64
  virtual fn first() -> u64 { return 1 }
  virtual fn second() -> u64 { return 2 }
  fn plain() -> u64 { return (load (field %this, Base::n)) }
}
class Derived : Base {
  ctor() { store (field (upcast %this : *Base), Base::n), 3; return }
  fn second() -> u64 { return 4 }
}
global @Narrow: Narrow = {5, 6}
global @Wide: Wide = {7}
global @Base: Derived = construct()
";

#[derive(Clone, Copy, PartialEq, Eq)]
enum MemberKind {
    /// A one-byte field, which may validly be located at offset -1.
    Narrow,
    /// A field for which offset -1 is undefined.
    Wide,
    Method,
}

/// The member pointer constant at the start of a chain.
struct Start {
    constant: String,
    offset: i64,
}

/// The body of the loop that evaluates a chain.
struct LoopBody {
    statements: String,
    /// The number of combinations of the run-time values, which the counter `%i` enumerates.
    iteration_count: usize,
}

impl MemberKind {
    const ALL: [MemberKind; 3] = [MemberKind::Narrow, MemberKind::Wide, MemberKind::Method];

    fn class_name(self) -> &'static str {
        ["Narrow", "Wide", "Base"][self as usize]
    }

    fn format_type(self) -> String {
        self.format_type_in(self.class_name())
    }

    fn format_type_in(self, class: &str) -> String {
        format!("ptrmem<{class}, {}>", ["u8", "i32", "fn() -> u64"][self as usize])
    }

    /// Returns the possible starts of a chain: null, followed by each member.
    fn list_starts(self) -> Vec<Start> {
        let members: &[_] = match self {
            MemberKind::Narrow => &[("a", 0), ("b", 1)],
            MemberKind::Wide => &[("w", 0)],
            MemberKind::Method => &[("plain", 0), ("first", 0), ("second", 0)],
        };
        let mut starts = vec![Start { constant: format!("(ptrmem_cst null : {})", self.format_type()), offset: 0 }];
        for &(name, offset) in members {
            starts.push(Start { constant: format!("(ptrmem_cst {}::{name})", self.class_name()), offset });
        }
        starts
    }
}

/// A member pointer and the offsets that are added to it. `None` represents a value that is loaded at run time.
struct Chain {
    kind: MemberKind,
    start: Option<usize>,
    offsets: Vec<Option<i64>>,
}

fn enumerate_chains() -> Vec<Chain> {
    // Enumerate the offset lists breadth first, so that shorter chains have lower case numbers.
    let mut offset_lists: Vec<Vec<Option<i64>>> = vec![Vec::new()];
    let mut prefix_index = 0;
    while offset_lists[prefix_index].len() < MAX_CHAIN_LENGTH {
        for offset in OFFSETS.iter().copied().map(Some).chain([None]) {
            offset_lists.push([&offset_lists[prefix_index][..], &[offset]].concat());
        }
        prefix_index += 1;
    }
    let mut chains = Vec::new();
    for offsets in offset_lists {
        for kind in MemberKind::ALL {
            for start in (0..kind.list_starts().len()).map(Some).chain([None]) {
                chains.push(Chain { kind, start, offsets: offsets.clone() });
            }
        }
    }
    chains
}

fn generate_prelude() -> String {
    let format_table = |name: &str, ty: &str, items: Vec<String>| {
        format!("global @{name}: [{} x {ty}] = [{}]\n", items.len(), items.join(", "))
    };
    let mut text = CLASSES.to_string() + &format_table("offsets", "i64", OFFSETS.iter().map(i64::to_string).collect());
    for kind in MemberKind::ALL {
        let (members, offsets) =
            kind.list_starts().into_iter().map(|start| (start.constant, start.offset.to_string())).unzip();
        text += &format_table(&format!("{}_starts", kind.class_name()), &kind.format_type(), members);
        text += &format_table(&format!("{}_offsets", kind.class_name()), "i64", offsets);
    }
    text
}

impl Chain {
    /// Returns the type after `step`, which counts from 1. A chain converts through other classes, because a step of 0
    /// to the same type would be removed before the folds under test apply.
    fn format_type_after(&self, step: usize) -> String {
        if step == self.offsets.len() {
            self.kind.format_type()
        } else {
            self.kind.format_type_in(["Between", "Empty"][step - 1])
        }
    }

    /// Generates the statements that compute, for each step N, the member pointer `%pN` and its offset `%atN`.
    fn generate_loop_body(&self) -> LoopBody {
        let (class, starts) = (self.kind.class_name(), self.kind.list_starts());
        let mut iteration_count = 1;
        let mut format_choice = |choice_count: usize| {
            iteration_count *= choice_count;
            format!("(rem (div %i, {}), {choice_count})", iteration_count / choice_count)
        };
        let mut text = match self.start {
            Some(start) => format!(
                "  %p0 = {}; %at0 = const {} : i64\n",
                strip_parentheses(&starts[start].constant),
                starts[start].offset
            ),
            None => format!(
                "  %k = {}; %p0 = load (element @{class}_starts, %k); %at0 = load (element @{class}_offsets, %k)\n",
                strip_parentheses(&format_choice(starts.len()))
            ),
        };
        for (offset, step) in self.offsets.iter().zip(1..) {
            let format_load = || format!("volatile_load (element @offsets, {})", format_choice(OFFSETS.len()));
            let (offset, last_step) =
                (offset.map_or_else(format_load, |offset| format!("const {offset} : i64")), step - 1);
            let _ = writeln!(text, "  %n{step} = {offset}; %at{step} = add %at{last_step}, %n{step}");
            if self.kind == MemberKind::Wide {
                let _ = writeln!(
                    text,
                    "  branch (and (eq %at{step}, -1), (ne %p0, null)), next(%h), step{step}\nstep{step}:"
                );
            }
            let _ =
                writeln!(text, "  %p{step} = ptrmem_plus %p{last_step}, %n{step} : {}", self.format_type_after(step));
        }
        LoopBody { statements: text, iteration_count }
    }

    /// Formats the chain as a global's initialiser. Returns `None` unless it is a valid constant expression.
    fn format_initializer(&self) -> Option<String> {
        let Start { constant: mut text, offset: mut total_offset } = self.kind.list_starts().swap_remove(self.start?);
        let is_field = self.kind != MemberKind::Method && self.start != Some(0);
        for (&offset, step) in self.offsets.iter().zip(1..) {
            (text, total_offset) = (
                format!("(ptrmem_plus {text}, {} : {})", offset?, self.format_type_after(step)),
                total_offset.wrapping_add(offset?),
            );
            if is_field && total_offset == -1 && self.kind == MemberKind::Wide {
                return None;
            }
        }
        (!is_field || total_offset != -1).then_some(text)
    }

    fn generate_case(&self, case_index: usize) -> Case {
        let (name, class, ty, last_step) =
            (format!("f{case_index}"), self.kind.class_name(), self.kind.format_type(), self.offsets.len());
        let (result, total_offset) = (format!("%p{last_step}"), format!("%at{last_step}"));
        let LoopBody { statements, iteration_count } = self.generate_loop_body();
        let mut comparands: Vec<_> = self.kind.list_starts().into_iter().map(|start| start.constant).collect();
        comparands.push(format!("(ptrmem_plus %p0, %sum : {ty})"));
        comparands.extend([0, 1].map(|start| format!("(load (element @{class}_starts, {start}))")));
        let mut text = String::new();
        if let Some(initializer) = self.format_initializer() {
            let _ = writeln!(text, "global @{name}_data: {ty} = {initializer}");
            comparands.push(format!("(load @{name}_data)"));
        }
        let compared = comparands
            .iter()
            .fold("%h".to_string(), |hash, comparand| format_hash(&hash, &format!("(eq {result}, {comparand})")));
        let object = format!("(offset @{class}, (neg %sum) : *{class})");
        let (is_encodable, bits, is_usable, dereference) = match self.kind {
            MemberKind::Method => (
                format!("(ne {result}, null)"),
                "(load (offset %slot, 8 : *i64))",
                // AArch64 stores only 63 bits of the adjustment.
                "(eq (shr (shl %sum, 1), 1), %sum)",
                format!("(call (ptrmem_ref {object}, {result})())"),
            ),
            _ => (
                format!("(or (ne {total_offset}, -1), (eq %p0, null))"),
                "(load (offset %slot, 0 : *i64))",
                "true",
                format!("(load (ptrmem_ref {object}, {result}))"),
            ),
        };
        let stored = format_hash(&format_hash("%compared", bits), &format!("(eq (load %slot), {result})"));
        let applied = format_hash(&format_hash("%stored", &dereference), &format!("(ptrmem_offset {result})"));
        let _ = write!(
            text,
            "fn @{name}_run(%x: u64) -> u64 {{
  %slot = alloca {ty}
  jump round(0, %x)
round(%i: u64, %h: u64):
{statements}  %sum = sub {total_offset}, %at0
  %compared = {}
  branch {is_encodable}, encode, refer(%compared)
encode:
  store %slot, {result}
  jump refer({stored})
refer(%stored: u64):
  branch (and (ne {result}, null), {is_usable}), apply, next(%stored)
apply:
  jump next({applied})
next(%result: u64):
  branch (lt %i, {}), round((add %i, 1), %result), done
done:
  return %result
}}
",
            strip_parentheses(&compared),
            iteration_count - 1
        );
        Case { name, text, epilogue: String::new() }
    }
}

fn strip_parentheses(expression: &str) -> &str {
    &expression[1..expression.len() - 1]
}

fn format_hash(hash: &str, value: &str) -> String {
    format!("(add (mul (rotl {hash}, 5), 1099511628211), (convert {value} : u64))")
}

/// Checks every `stride`th chain, and returns the number of chains that it checked.
pub fn check_folds(comparison: Comparison, stride: usize) -> Result<usize> {
    let (prelude, chains) = (generate_prelude(), enumerate_chains());
    let cases: Vec<_> =
        chains.iter().enumerate().step_by(stride).map(|(case_index, chain)| chain.generate_case(case_index)).collect();
    let reference = Reference::Interpreter;
    let check_cases = |cases| {
        comparison.check_batch(Batch { prelude: &prelude, cases, inputs: &[1], terminator: "return 0", reference })
    };
    merge_results(cases.par_chunks(CASES_PER_MODULE).with_max_len(1).map(check_cases).collect())?;
    Ok(cases.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enumeration_covers_every_start_and_offset_list() {
        // There are 4 + 3 + 5 starts, and 11 choices for each of 0 to 3 offsets.
        assert_eq!(enumerate_chains().len(), 12 * (1 + 11 + 11 * 11 + 11 * 11 * 11));
    }

    #[test]
    fn field_at_offset_minus_one_has_no_initializer() {
        let format_chain = |start, offset| {
            Chain { kind: MemberKind::Narrow, start: Some(start), offsets: vec![Some(offset)] }.format_initializer()
        };
        assert_eq!(format_chain(1, -1), None);
        assert_eq!(format_chain(2, -1).unwrap(), "(ptrmem_plus (ptrmem_cst Narrow::b), -1 : ptrmem<Narrow, u8>)");
    }
}
