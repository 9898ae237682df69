//! `arguments`: interprocedural constant propagation.
//!
//! One scan of all direct calls computes, for each parameter, the constant that every call passes. A recursive call
//! that forwards the parameter unchanged agrees with any constant. The uses of such a parameter are then replaced, and
//! the signature is left as it is.
//!
//! ```text
//! #[internal] fn @scale(%x: i32, %n: i32) -> i32 { return (mul %x, %n) }    =>    return (mul %x, 4)
//! call @scale(%a, 4); call @scale(%b, 4)
//! ```
//!
//! This is sound only if all callers are known, so a function is skipped if its address is taken, if it is externally
//! visible, or if the linker may give this module's copy to other modules. The cost is linear in the size of the module.

use cranelift_entity::SecondaryMap;
use pmir_abi::Symbol;
use pmir_ir::edit::{UseReplacer, collect_used_values, iter_instructions};
use pmir_ir::*;

use crate::context::{Changed, FunctionContext, ModulePassContext};

/// For each parameter of a function, the constant that every call passes, if there is one.
type ConstantArguments = Vec<Option<Constant>>;

pub(crate) fn run(pass_context: &mut ModulePassContext) -> Changed {
    let arguments = collect_constant_arguments(pass_context);
    let mut candidates = pass_context.collect_definitions();
    candidates.retain(|&function| {
        arguments[function].iter().flatten().any(Option::is_some) && can_specialize(pass_context, function)
    });
    let results = pass_context.map_functions(&candidates, |function, _| {
        replace_parameters(function, arguments[function.id].as_deref().unwrap_or_default())
    });
    let changed_candidates = candidates.into_iter().zip(results).filter(|&(_, changed)| changed == Changed::Yes);
    pass_context.report_changed_functions(changed_candidates.map(|(function, _)| function).collect())
}

/// The entry of a function is `None` if it has no direct call, or if its address is taken.
fn collect_constant_arguments(pass_context: &ModulePassContext) -> SecondaryMap<FuncId, Option<ConstantArguments>> {
    let module = &*pass_context.module;
    let address_taken = &pass_context.reachability().address_taken;
    let mut arguments = SecondaryMap::<FuncId, Option<ConstantArguments>>::new();
    for (caller, body) in module.bodies.iter() {
        let Some(body) = body else { continue };
        for inst in iter_instructions(body) {
            let Op::Call(callee) = body[inst].op else { continue };
            if address_taken.contains(callee) || module.body(callee).is_none() {
                continue;
            }
            let get_constant =
                |argument: Value| body.constant(argument).filter(|&constant| constant != Constant::Undef);
            let actual = body[inst].arguments();
            let common = arguments[callee].get_or_insert_with(|| actual.iter().copied().map(get_constant).collect());
            for (index, (constant, &argument)) in common.iter_mut().zip(actual).enumerate() {
                let is_forwarded = caller == callee && body.params().get(index) == Some(&argument);
                if !is_forwarded && *constant != get_constant(argument) {
                    *constant = None;
                }
            }
        }
    }
    arguments
}

/// Whether the parameters of `function`, whose address is not taken, have exactly the values that its calls pass.
fn can_specialize(pass_context: &ModulePassContext, function: FuncId) -> bool {
    let abi = pass_context.abi();
    let signature = abi.signature(function);
    // The linker may give this copy of an `inline` function to callers in other modules, or in the C++ library.
    let is_shared = abi.get_definition_linkage(pass_context.module, Symbol::Function(function))
        == Some(Linkage::Inline)
        && pass_context.may_be_called_externally(function);
    // A class that is passed or returned by value may have another address in the callee.
    let passes_class = signature.params.iter().chain([&signature.result]).any(|&ty| abi.types.class(ty).is_some());
    !is_shared && !passes_class && !signature.variadic && !abi[function].attributes.noinline
}

fn replace_parameters(function: &mut FunctionContext, constants: &[Option<Constant>]) -> Changed {
    let body = &mut *function.body;
    let used_values = collect_used_values(body);
    let mut replacer = UseReplacer::default();
    for (param, &constant) in body.params().to_vec().into_iter().zip(constants) {
        if let Some(constant) = constant
            && used_values.contains(param)
        {
            replacer.replace_all_uses(param, body.add_constant(constant, body[param].ty));
        }
    }
    Changed::from(replacer.apply(body))
}
