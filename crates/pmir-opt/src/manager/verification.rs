//! The checks of `--verify-each`: a pass leaves valid IR, and reports its changes exactly.

use pmir_ir::{BlockData, Body, Diagnostic, Edge, FuncId, Module, Span, Value};

use super::PassResult;
use crate::analysis::Bodies;
use crate::context::{Changed, FunctionContext};
use crate::passes::Pass;

pub(super) fn verify_module(pass: &Pass, module: &Module) -> PassResult {
    let errors = attribute_to_pass(pass, pmir_ir::verify(module));
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// Returns the errors in `function`, which was `old_body` before `pass` ran and reported `changed`.
pub(super) fn verify_function(
    pass: &Pass,
    old_body: &Body,
    function: &FunctionContext,
    changed: Changed,
) -> Vec<Diagnostic> {
    let actual = Changed::from(!are_bodies_equal(old_body, function.body));
    let mut errors = Vec::new();
    if actual == Changed::Yes {
        errors = pmir_ir::verify_body(&function.context.abi, function.id, function.body);
    }
    if changed != actual {
        errors.push(create_misreport_error(old_body.span, changed));
    }
    attribute_to_pass(pass, errors)
}

/// Checks that a module pass has reported `changed` exactly, and that it has changed only `changed_functions`.
pub(super) fn check_module_report(
    pass: &Pass,
    old_bodies: &Bodies,
    module: &Module,
    changed: Changed,
    changed_functions: &[FuncId],
) -> PassResult {
    let mut actual = Changed::No;
    for (id, old_body) in old_bodies.iter() {
        let Some(old_body) = old_body else { continue };
        match module.body(id) {
            Some(body) if are_bodies_equal(old_body, body) => {}
            Some(_) if changed_functions.binary_search(&id).is_err() => {
                return Err(attribute_to_pass(pass, vec![create_misreport_error(old_body.span, Changed::No)]));
            }
            _ => actual = Changed::Yes,
        }
    }
    if changed == actual {
        Ok(())
    } else {
        Err(attribute_to_pass(pass, vec![create_misreport_error(Span::NONE, changed)]))
    }
}

fn create_misreport_error(span: Span, reported: Changed) -> Diagnostic {
    let message = match reported {
        Changed::Yes => "a change was reported, but the IR is the same",
        Changed::No => "the IR has changed, but no change was reported",
    };
    Diagnostic::error(span, message)
}

fn attribute_to_pass(pass: &Pass, errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    errors.into_iter().map(|error| error.help(format!("this is a bug in the pass `{}`", pass.name))).collect()
}

/// Whether two versions of a body have the same blocks and instructions. Constants are compared by value.
fn are_bodies_equal(old: &Body, new: &Body) -> bool {
    let is_same_value = |(&a, &b): (&Value, &Value)| a == b || (old.constant(a).is_some() && old[a].op == new[b].op);
    let are_same_values = |a: &[Value], b: &[Value]| a.len() == b.len() && a.iter().zip(b).all(is_same_value);
    let is_same_edge = |(a, b): (&Edge, &Edge)| a.target == b.target && are_same_values(&a.args, &b.args);
    let is_same_inst =
        |&inst: &Value| old[inst].op == new[inst].op && are_same_values(&old[inst].args, &new[inst].args);
    let is_same_block = |(a, b): (&BlockData, &BlockData)| {
        a.insts == b.insts
            && (a.insts.is_empty() || a.params == b.params)
            && a.edges.len() == b.edges.len()
            && a.edges.iter().zip(&b.edges).all(is_same_edge)
            && a.insts.iter().all(is_same_inst)
    };
    old.blocks.len() == new.blocks.len() && old.blocks.values().zip(new.blocks.values()).all(is_same_block)
}

#[cfg(test)]
mod tests {
    use pmir_ir::{Op, SourceInfo, Type};

    use super::*;

    #[test]
    fn only_a_different_constant_is_a_change() {
        let mut old = Body::new(&[], Span::NONE);
        let one = old.add_bits(1, Type::I32);
        old.terminate(Body::ENTRY, Op::Return, &[one], [], SourceInfo::NONE);
        for (bits, is_equal) in [(1, true), (2, false)] {
            let mut new = old.clone();
            let (terminator, constant) = (new.last_inst(Body::ENTRY), new.add_bits(bits, Type::I32));
            new[terminator].args = [constant].into();
            assert_eq!(are_bodies_equal(&old, &new), is_equal);
        }
    }
}
