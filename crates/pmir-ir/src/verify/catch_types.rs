//! Verifies that the result type of a `begin_catch` is consistent with the type that its handler catches.
//!
//! A forward pass in reverse postorder finds the unique handler, if any, through which each block is reached.

use cranelift_entity::SecondaryMap;

use super::Checker;
use crate::*;

/// One case of a `catch`.
#[derive(Clone, Copy, PartialEq)]
struct Handler {
    exception: Value,
    /// The `typeinfo` constant of the handler.
    case: Value,
    ty: Type,
}

impl Checker<'_> {
    /// Checks the blocks that only one handler reaches. Where handlers merge, the program may know which one was taken.
    pub(super) fn check_caught_types(self, cfg: &Cfg, errors: &mut Vec<Diagnostic>) {
        let body = self.body;
        // The optimiser may duplicate a shared block for each handler, so expanded code, which has no `end_catch`, is
        // exempt.
        let mut insts = cfg.order.iter().flat_map(|&block| &body[block].insts);
        let has_catch = cfg.order.iter().any(|&block| body[body.last_inst(block)].op == Op::Catch);
        if !has_catch || !insts.any(|&inst| body[inst].op == Op::EndCatch) {
            return;
        }
        let mut handlers = SecondaryMap::<Block, Option<Handler>>::new();
        for &block in &cfg.order {
            let mut incoming = cfg.predecessors(block).iter().map(|from| {
                let terminator = &body[body.last_inst(from.block)];
                if terminator.op != Op::Catch {
                    return handlers[from.block];
                }
                self.get_handler(terminator.exception(), *terminator.cases().get(from.edge)?)
            });
            let Some(handler) = incoming.next().flatten().filter(|&first| incoming.all(|other| other == Some(first)))
            else {
                continue;
            };
            handlers[block] = Some(handler);
            for &inst in &body[block].insts {
                let node = &body[inst];
                if node.op == Op::BeginCatch
                    && node.exception() == handler.exception
                    && !self.is_plausible_pointer_type(handler.ty, node.ty)
                {
                    errors.push(self.create_catch_type_error(inst, handler));
                }
            }
        }
    }

    /// Returns `None` for a catch-all handler, whose exception may have any type.
    fn get_handler(self, exception: Value, case: Value) -> Option<Handler> {
        let Constant::TypeInfo(ty) = self.body.constant(case)? else { return None };
        Some(Handler { exception, case, ty })
    }

    /// Memory is untyped, so `pointer` is certainly wrong only if its class cannot be at the start of the `caught`
    /// class.
    fn is_plausible_pointer_type(self, caught: Type, pointer: Type) -> bool {
        let (decls, types) = (self.decls, &self.decls.types);
        let caught = types.class(caught).or_else(|| types.pointee_class(caught));
        let Some((caught, pointee)) = caught.zip(types.pointee_class(pointer)) else { return true };
        let has_class_fields =
            |class: ClassId| decls[class].fields.iter().any(|&field| decls.element_class(decls[field].ty).is_some());
        decls.derives_from(pointee, caught)
            || decls.iter_self_and_bases(caught).any(|class| class == pointee || has_class_fields(class))
    }

    fn create_catch_type_error(self, inst: Value, handler: Handler) -> Diagnostic {
        let types = &self.decls.types;
        let expected = if types.pointee(handler.ty).is_some() { handler.ty } else { types.pointer_to(handler.ty) };
        let [actual, caught, expected] =
            [self.body[inst].ty, handler.ty, types.value_form(expected)].map(|ty| self.decls.type_name(ty));
        self.create_error(inst, format!("this `begin_catch` cannot give a `{actual}`: its handler catches `{caught}`"))
            .label(self.body[handler.case].span, "the handler that leads here")
            .help(format!("write `: {expected}`"))
    }
}
