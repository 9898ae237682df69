//! Tests of the editing operations. Each verifies the edited body, and most execute it.

use super::*;
use crate::builder::{BuildResult, FunctionBuilder, ModuleBuilder};
use crate::*;

const FUNCTION_INDEX: u32 = 0;

/// Builds a module whose first function has the type `fn(i64) -> i64` and the code that `emit` generates.
fn build_function(emit: impl FnOnce(&mut FunctionBuilder) -> BuildResult) -> (Decls, Body) {
    let mut builder = ModuleBuilder::new();
    let function = builder.function("@f", Signature::new([Type::I64], Type::I64)).unwrap();
    let mut function_builder = builder.define(function).unwrap();
    emit(&mut function_builder).unwrap();
    function_builder.finish().unwrap();
    let mut module = builder.finish().unwrap();
    let body = module.bodies[function].take().unwrap();
    (module.decls, *body)
}

/// Builds `x < 0 ? -x : x + 1`, with one join block.
fn build_diamond() -> (Decls, Body) {
    build_function(|f| {
        let (input, negative, positive, join) = (f.param(0)?, f.block(), f.block(), f.block_with(&[Type::I64])?);
        let is_negative = f.lt(input, 0)?;
        f.branch(is_negative, negative, positive)?;
        f.switch_to(negative)?;
        let negated = f.neg(input)?;
        f.jump(join.with(args![negated]))?;
        f.switch_to(positive)?;
        let incremented = f.add(input, 1)?;
        f.jump(join.with(args![incremented]))?;
        f.switch_to(join)?;
        f.ret(f.block_param(join, 0)?)
    })
}

/// Verifies `body`, and returns its result for `input`.
fn verify_and_execute(decls: &Decls, body: &Body, input: i64) -> i64 {
    assert_eq!(verify_body(decls, FuncId::from_u32(FUNCTION_INDEX), body), []);
    let mut values = cranelift_entity::SecondaryMap::<Value, u64>::new();
    let (mut block, mut arguments) = (Body::ENTRY, vec![input as u64]);
    loop {
        for (&param, &argument) in body[block].params.iter().zip(&arguments) {
            values[param] = argument;
        }
        let mut edge_index = 0;
        for &inst in &body[block].insts {
            let operand = |index: usize| body.bits(body[inst].args[index]).unwrap_or(values[body[inst].args[index]]);
            match body[inst].op {
                Op::Binary(op) => {
                    values[inst] = eval::evaluate_binary(op, Scalar::I64, operand(0), operand(1)).unwrap()
                }
                Op::Unary(op) => values[inst] = eval::evaluate_unary(op, Scalar::I64, operand(0)),
                Op::Compare(op) => {
                    values[inst] = eval::evaluate_comparison(op, Scalar::I64, operand(0), operand(1)).into()
                }
                Op::Branch => edge_index = usize::from(operand(0) == 0),
                Op::Jump => {}
                Op::Return => return operand(0) as i64,
                op => panic!("unexpected `{}`", op.mnemonic()),
            }
        }
        let edge = &body[block].edges[edge_index];
        arguments = edge.args.iter().map(|&arg| body.bits(arg).unwrap_or(values[arg])).collect();
        block = edge.target;
    }
}

fn find_instruction(body: &Body, op: Op) -> Value {
    iter_instructions(body).find(|&inst| body[inst].op == op).unwrap()
}

#[test]
fn replacements_are_transitive_and_dce_deletes_the_replaced_instructions() {
    let (decls, mut body) = build_diamond();
    let negation = find_instruction(&body, Op::Unary(UnaryOp::Neg));
    let addition = find_instruction(&body, Op::Binary(BinaryOp::Add));
    let mut replacer = UseReplacer::default();
    assert!(!replacer.apply(&mut body));
    replacer.replace_all_uses(negation, addition);
    replacer.replace_all_uses(addition, body.add_bits(9, Type::I64));
    assert!(replacer.apply(&mut body));
    eliminate_dead_code(&mut body);
    assert!(!iter_instructions(&body).any(|inst| inst == negation || inst == addition));
    assert_eq!([-4, 4].map(|input| verify_and_execute(&decls, &body, input)), [9, 9]);
}

#[test]
fn folding_a_branch_and_merging_blocks_leaves_one_block() {
    let (decls, mut body) = build_diamond();
    let edge = body[Body::ENTRY].true_edge().clone();
    replace_terminator_with_jump(&mut body, Body::ENTRY, edge);
    let mut replacer = UseReplacer::default();
    while !body[Body::ENTRY].edges.is_empty() {
        for (param, argument) in merge_successor(&mut body, Body::ENTRY) {
            replacer.replace_all_uses(param, argument);
        }
    }
    replacer.apply(&mut body);
    compact_body(&mut body);
    assert_eq!(body.blocks.len(), 1);
    assert_eq!(verify_and_execute(&decls, &body, 4), -4);
}

#[test]
fn ssa_form_is_repaired_after_cloning_a_block_with_a_live_out() {
    let (decls, mut body) = build_function(|f| {
        let (input, shared, exit) = (f.param(0)?, f.block_with(&[Type::I64])?, f.block());
        let is_negative = f.lt(input, 0)?;
        f.branch(is_negative, shared.with(args![2]), shared.with(args![3]))?;
        f.switch_to(shared)?;
        let product = f.mul(f.block_param(shared, 0)?, input)?;
        f.jump(exit)?;
        f.switch_to(exit)?;
        f.ret(product)
    });
    let shared = body[Body::ENTRY].true_edge().target;
    let exit = body[shared].jump_edge().target;
    let cfg = Cfg::new(&body);
    let updater = SsaUpdater::demote_live_outs(&mut body, &cfg, |block| (block == shared).then_some(block));
    let clone = BlockCloner::clone_block(&mut body, shared);
    body[Body::ENTRY].true_edge_mut().target = clone;
    updater.promote(&mut body);
    assert_eq!(body[exit].params.len(), 1);
    assert_eq!([-5, 5].map(|input| verify_and_execute(&decls, &body, input)), [-10, 15]);
}

#[test]
fn an_instruction_is_replaced_by_an_inlined_body() {
    let (decls, callee) = build_diamond();
    let mut body = callee.clone();
    let changed = rewrite_instructions(&decls, &mut body, |emitter, inst| {
        if emitter.body[inst].op != Op::Binary(BinaryOp::Add) {
            return RewriteResult::Keep;
        }
        let argument = emitter.add_bits(-7i64 as u64, Type::I64);
        RewriteResult::Replace(emitter.inline_body(&callee, &[argument]).unwrap())
    });
    assert!(changed);
    assert_eq!([-2, 2].map(|input| verify_and_execute(&decls, &body, input)), [2, 7]);
}

#[test]
fn an_inlined_call_unwinds_to_the_cleanup_of_the_call_site() {
    let function = FuncId::from_u32(FUNCTION_INDEX);
    let (decls, callee) = build_function(|f| {
        let result = f.call(function, args![1])?;
        f.ret(result)
    });
    let mut body = Body::new(&[Type::I64], Span::NONE);
    let input = body.params()[0];
    let mut emitter = Emitter::new(&decls, &mut body, Body::ENTRY);
    emitter.push_cleanup(|emitter| emitter.emit_void(Op::Fence, &[]));
    let result = emitter.inline_body(&callee, &[input]).unwrap();
    emitter.emit_terminator(Op::Return, &[result], []);

    assert_eq!(verify_body(&decls, function, &body), []);
    let landing_pad = body.unwind_edge(Body::ENTRY).unwrap().target;
    assert_eq!(Vec::from_iter(body[landing_pad].insts.iter().map(|&inst| body[inst].op)), [Op::Fence, Op::Resume]);
}

#[test]
fn variables_receive_only_necessary_block_parameters() {
    let (decls, body) = build_function(|f| {
        let (limit, count) = (f.variable(Type::I64, f.param(0)?)?, f.variable(Type::I64, 0)?);
        let temporary = f.variable(Type::I64, 0)?;
        let (header, latch, exit) = (f.block(), f.block(), f.block());
        f.jump(header)?;
        f.switch_to(header)?;
        let (old_count, old_limit) = (f.get(count)?, f.get(limit)?);
        // The parameter for `limit` would be trivial, and that for `temporary` dead.
        f.set(limit, old_limit)?;
        f.set(temporary, old_count)?;
        f.mul(old_count, 3)?;
        let is_below = f.lt(old_count, old_limit)?;
        f.branch(is_below, latch, exit)?;
        f.switch_to(latch)?;
        let current = f.get(temporary)?;
        let next = f.add(current, 2)?;
        f.set(count, next)?;
        f.jump(header)?;
        f.switch_to(exit)?;
        let result = f.get(count)?;
        f.ret(result)
    });
    assert_eq!(Vec::from_iter(body.blocks.values().map(|block| block.params.len())), [1, 1, 0, 0]);
    assert!(iter_instructions(&body).any(|inst| body[inst].op == Op::Binary(BinaryOp::Mul)), "unused code is kept");
    assert_eq!(verify_and_execute(&decls, &body, 5), 6);
}
