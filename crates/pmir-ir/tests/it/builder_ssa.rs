//! The builder's SSA construction for mutable variables.

use pmir::builder::{BuildResult, FunctionBuilder, ModuleBuilder, Variable};
use pmir::ir::Type;
use pmir::{Level, Module};
use pmir_test_support::Rng;

use crate::common::{compile_and_call, create_unary_signature};

/// One block of a random program. It computes `destination = a * 3 + b`, and branches on a bit of the result until the
/// fuel runs out.
struct RandomBlock {
    variables: [usize; 3],
    successors: [usize; 2],
}

const VARIABLE_COUNT: usize = 5;

const FUEL: i64 = 40;

fn evaluate_blocks(random_blocks: &[RandomBlock], input: i64) -> i64 {
    let mut values: Vec<i64> = (0..VARIABLE_COUNT as i64).map(|index| input + index).collect();
    let mut block_index = 0;
    for _ in 0..FUEL {
        let RandomBlock { variables: [destination, a, b], successors } = random_blocks[block_index];
        values[destination] = values[a].wrapping_mul(3).wrapping_add(values[b]);
        block_index = successors[usize::from(values[destination] & 4 == 0)];
    }
    values.iter().fold(0, |sum, value| sum ^ value)
}

fn emit_blocks(f: &mut FunctionBuilder<'_>, random_blocks: &[RandomBlock]) -> BuildResult {
    let declare = |index| f.add(f.param(0)?, index).and_then(|first| f.variable(Type::I64, first));
    let variables: Vec<Variable> = (0..VARIABLE_COUNT as i64).map(declare).collect::<BuildResult<_>>()?;
    let (fuel, done) = (f.variable(Type::I64, FUEL)?, f.block());
    let blocks: Vec<_> = random_blocks.iter().map(|_| f.block()).collect();
    f.jump(blocks[0])?;
    for (&block, &RandomBlock { variables: [destination, a, b], successors }) in blocks.iter().zip(random_blocks) {
        f.switch_to(block)?;
        let (a, b, remaining_fuel) = (f.get(variables[a])?, f.get(variables[b])?, f.get(fuel)?);
        let (tripled, remaining_fuel) = (f.mul(a, 3)?, f.sub(remaining_fuel, 1)?);
        let (value, should_continue, choose) = (f.add(tripled, b)?, f.gt(remaining_fuel, 0)?, f.block());
        f.set(variables[destination], value)?;
        f.set(fuel, remaining_fuel)?;
        f.branch(should_continue, choose, done)?;
        f.switch_to(choose)?;
        let bit = f.and(value, 4)?;
        let is_set = f.ne(bit, 0)?;
        f.branch(is_set, blocks[successors[0]], blocks[successors[1]])?;
    }
    f.switch_to(done)?;
    let zero = f.constant(0, Type::I64)?;
    let sum = variables.iter().try_fold(zero, |sum, &variable| f.get(variable).and_then(|value| f.xor(sum, value)))?;
    f.ret(sum)
}

#[test]
fn ssa_construction_handles_random_control_flow() -> pmir::Result {
    for seed in 0..60 {
        let mut rng = Rng::new(seed);
        let count = rng.random_range(1..12);
        let mut generate_block = || RandomBlock {
            variables: [(); 3].map(|()| rng.random_below(VARIABLE_COUNT)),
            successors: [(); 2].map(|()| rng.random_below(count)),
        };
        let random_blocks: Vec<RandomBlock> = (0..count).map(|_| generate_block()).collect();
        let mut module = ModuleBuilder::new();
        let function = module.function("@f", create_unary_signature())?;
        let mut f = module.define(function)?;
        emit_blocks(&mut f, &random_blocks)?;
        f.finish()?;
        let inputs = [0, 1, 6, -77];
        assert_eq!(
            compile_and_call(Module::build(module)?, Level::O0, &inputs),
            inputs.map(|input| evaluate_blocks(&random_blocks, input)),
            "seed {seed}"
        );
    }
    Ok(())
}

#[test]
fn only_modified_variables_become_block_parameters() -> pmir::Result {
    let mut module = ModuleBuilder::new();
    let function = module.function("@f", create_unary_signature())?;
    let mut f = module.define(function)?;
    let (limit, count, header, done) =
        (f.variable(Type::I64, f.param(0)?)?, f.variable(Type::I64, 0)?, f.block(), f.block());
    f.jump(header)?;
    f.switch_to(header)?;
    let (old, limit_value) = (f.get(count)?, f.get(limit)?);
    let (new, should_continue) = (f.add(old, 1)?, f.lt(old, limit_value)?);
    f.set(count, new)?;
    f.branch(should_continue, header, done)?;
    f.switch_to(done)?;
    let last = f.get(count)?;
    f.ret(last)?;
    f.finish()?;
    let module = module.finish()?;
    let params: Vec<usize> = module.body(function).unwrap().blocks.values().map(|block| block.params.len()).collect();
    assert_eq!(params, [1, 1, 0]);
    Ok(())
}
