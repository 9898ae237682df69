//! Reductions that change a function together with its call sites.

use pmir_ir::edit::{RewriteResult, compute_defining_blocks, rewrite_instructions};
use pmir_ir::*;
use rustc_hash::FxHashMap;

use crate::Selection;
use crate::editor::for_each_body;

/// Replaces an indirect call of a constant function address by a direct call.
pub(crate) fn make_calls_direct(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        for inst in editor.collect_instructions() {
            if editor.body[inst].op == Op::CallIndirect
                && let Some(Constant::Function(callee)) = editor.body.constant(editor.body[inst].callee())
                && selection.select_next()
            {
                editor.body[inst].op = Op::Call(callee);
                editor.body[inst].args.remove(0);
            }
        }
    });
}

/// Moves the body of a constructor to just after a `construct` or `new` of its class or of a derived class, and deletes
/// the constructor.
pub(crate) fn inline_constructors(module: &mut Module, selection: &mut Selection) {
    let sites = collect_call_sites(module, |op| if let Op::Construct(ctor) | Op::New(ctor) = op { ctor } else { None });
    for ctor in module.decls.functions.keys() {
        let decls = &module.decls;
        let FunctionKind::Ctor(class) = decls[ctor].kind else { continue };
        if module.body(ctor).is_none() {
            continue;
        }
        let is_base_of = |derived| decls.derives_from(derived, class) && decls.signature(ctor).params.is_empty();
        let runs_ctor = |site: &&CallSite| site.callee == ctor || decls[site.callee].class().is_some_and(is_base_of);
        let Some(&CallSite { callee, caller, inst }) = sites.iter().find(runs_ctor) else { continue };
        if module.body(caller).is_none() || !selection.select_next() || caller == ctor {
            continue;
        }
        let ctor_body = module.bodies[ctor].take().expect("the constructor has a body");
        let body = module.bodies[caller].as_mut().expect("the caller has a body");
        let Some(block) = compute_defining_blocks(body)[inst].expand() else { continue };

        let mut new_insts = Vec::new();
        let mut args = Values::new();
        if callee == ctor {
            args.push(inst);
            args.extend(body[inst].arguments());
            let retained_count = body[inst].args.len() - body[inst].arguments().len();
            body[inst].args.truncate(retained_count);
        } else {
            let upcast = body.add_node(Op::Upcast, decls.class_pointer(class), &[inst], SourceInfo::NONE);
            new_insts.push(upcast);
            args.push(upcast);
        }
        let call = body.add_node(Op::Call(ctor), Type::VOID, &args, SourceInfo::NONE);
        new_insts.push(call);
        let index = body[block].insts.iter().position(|&other| other == inst).expect("the block defines `inst`") + 1;
        body[block].insts.splice(index..index, new_insts);
        inline_call(decls, body, call, &ctor_body);
        module.decls.classes[class].functions.retain(|&member| member != ctor);
        // Without parameters, the construction is printed as a call of the default constructor.
        module.decls.functions[ctor].ty = module.decls.types.function(Signature::new([], Type::VOID));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CallSite {
    callee: FuncId,
    caller: FuncId,
    inst: Value,
}

/// Returns the instructions for which `get_callee` returns a function, sorted by that function.
fn collect_call_sites(module: &mut Module, get_callee: fn(Op) -> Option<FuncId>) -> Vec<CallSite> {
    let mut sites = Vec::new();
    for_each_body(module, |editor| {
        for inst in editor.collect_instructions() {
            if let Some(callee) = get_callee(editor.body[inst].op) {
                sites.push(CallSite { callee, caller: editor.function, inst });
            }
        }
    });
    sites.sort();
    sites
}

/// Inlines a function that has exactly one call site, and deletes its body.
pub(crate) fn inline_single_calls(module: &mut Module, selection: &mut Selection) {
    let calls = collect_call_sites(module, |op| if let Op::Call(callee) = op { Some(callee) } else { None });
    for calls in calls.chunk_by(|a, b| a.callee == b.callee) {
        if let [CallSite { callee, caller, inst }] = *calls
            && caller != callee
            && module.body(callee).is_some()
            && selection.select_next()
            && module.body(caller).is_some()
        {
            let inlined = module.bodies[callee].take().expect("the callee has a body");
            module.decls.functions[callee].attributes = FunctionAttributes::default();
            let body = module.bodies[caller].as_mut().expect("the caller has a body");
            inline_call(&module.decls, body, inst, &inlined);
        }
    }
}

/// Replaces `call` in `body` by a copy of `callee`.
fn inline_call(decls: &Decls, body: &mut Body, call: Value, callee: &Body) {
    rewrite_instructions(decls, body, |emitter, inst| {
        if inst != call {
            return RewriteResult::Keep;
        }
        let Node { ty, args, .. } = emitter.body[call].clone();
        match emitter.inline_body(callee, &args) {
            Some(result) => RewriteResult::Replace(result),
            None if ty == Type::VOID => RewriteResult::Remove,
            // The callee never returns, so the uses of its result are unreachable.
            None => RewriteResult::Replace(emitter.add_constant(Constant::Undef, ty)),
        }
    });
}

/// Removes a parameter of a defined function and the corresponding arguments, and replaces its uses by zero.
pub(crate) fn drop_parameters(module: &mut Module, selection: &mut Selection) {
    let mut dropped = FxHashMap::<FuncId, Vec<usize>>::default();
    for_each_body(module, |editor| {
        let first_index = usize::from(editor.decls[editor.function].this_class().is_some());
        for index in (0..editor.decls.signature(editor.function).params.len()).rev() {
            if !selection.select_next() {
                continue;
            }
            let param = editor.body[Body::ENTRY].params.remove(first_index + index);
            let zero = editor.add_small_constant(editor.body[param].ty, 0);
            editor.replace_instruction(param, zero);
            dropped.entry(editor.function).or_default().push(index);
        }
    });
    for node in module.bodies.values_mut().flatten().flat_map(|body| body.nodes.values_mut()) {
        let Some(callee) = get_callee(&module.decls, node) else { continue };
        let is_call = matches!(node.op, Op::Call(_) | Op::VCall(_));
        let has_object =
            matches!(node.op, Op::Construct(_)) || (is_call && module.decls[callee].this_class().is_some());
        for index in dropped.get(&callee).into_iter().flatten() {
            node.args.remove(usize::from(has_object) + index);
        }
    }
    for (function, indices) in dropped {
        let mut signature = module.decls.signature(function).clone();
        for index in indices {
            signature.params.remove(index);
        }
        module.decls.functions[function].ty = module.decls.types.function(signature);
    }
}

/// Removes a variadic argument, and its conversion specification if a format string precedes it.
pub(crate) fn drop_variadic_arguments(module: &mut Module, selection: &mut Selection) {
    for_each_body(module, |editor| {
        for inst in editor.collect_instructions() {
            let Op::Call(callee) = editor.body[inst].op else { continue };
            let variadic_count = editor.body[inst].args.len() - editor.decls.entry_types(callee).len();
            let first_index =
                editor.decls.signature(callee).params.len() + usize::from(editor.decls[callee].this_class().is_some());
            for index in (first_index..first_index + variadic_count).rev() {
                if !selection.select_next() {
                    continue;
                }
                editor.body[inst].args.remove(index);
                if let Some(&format) = editor.body[inst].args[..first_index].last()
                    && let Some(Constant::String(text)) = editor.body.constant(format)
                {
                    let shorter =
                        editor.decls.strings.intern(&remove_conversion(&editor.decls[text], index - first_index));
                    editor.body[inst].args[first_index - 1] =
                        editor.body.add_constant(Constant::String(shorter), editor.body[format].ty);
                }
            }
        }
    });
}

/// Returns `format` without the conversion specification at `index`.
fn remove_conversion(format: &[u8], index: usize) -> Vec<u8> {
    let Some(start) = (0..format.len()).filter(|&offset| format[offset] == b'%').nth(index) else {
        return format.into();
    };
    let is_specifier = |byte: &u8| byte.is_ascii_alphabetic() && !b"hljztL".contains(byte);
    let length = format[start..].iter().position(is_specifier).map_or(1, |last| last + 1);
    [&format[..start], &format[start + length..]].concat()
}

/// Returns the function or constructor that `node` calls directly or virtually.
pub(crate) fn get_callee(decls: &Decls, node: &Node) -> Option<FuncId> {
    typing::TypingContext { decls, function: None, op: node.op, operands: &[], annotation: None, span: node.span }
        .callee()
}
