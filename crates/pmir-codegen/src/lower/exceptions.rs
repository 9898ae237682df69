//! Lowers landing pads and the operations on exceptions. An `exn` value is the exception's address and the selector of
//! the handler that matched.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif};
use pmir_ir::{Block, Cfg, Edge, Handlers, Type, UnwindTarget, Value};
use rustc_hash::FxHashMap;

use super::switch::Case;
use super::{Action, CatchType, Lowering};

impl Lowering<'_> {
    fn intern_caught_type(&self, ty: Option<Type>) -> CatchType {
        ty.map(|ty| self.unit.intern_for_unwinder(self.abi.get_type_info_symbol(ty)))
    }

    /// Computes the action chain of each landing pad. The chain of each `catch` block is memoised, so nested handlers
    /// take linear time.
    pub(super) fn compute_actions(&mut self, cfg: &Cfg) {
        let body = self.body;
        let mut handlers = None;
        let mut catch_actions: FxHashMap<Block, Action> = FxHashMap::default();
        for landing_pad in cfg.order.iter().filter_map(|&block| Some(body.unwind_edge(block)?.target)) {
            let handlers = handlers.get_or_insert_with(|| Handlers::with_cfg(body, cfg));
            let (mut next, mut pending_catches) = (handlers.get_landing_pad_target(landing_pad), Vec::new());
            let mut action = loop {
                match next {
                    UnwindTarget::Resume => break Action::CLEANUP,
                    UnwindTarget::Stop => break self.result.actions.add_handler(None, Action::CLEANUP),
                    UnwindTarget::Catch(block) => match catch_actions.get(&block) {
                        Some(&action) => break action,
                        None => {
                            pending_catches.push(block);
                            next = handlers.get_else_target(block);
                        }
                    },
                }
            };
            for block in pending_catches.into_iter().rev() {
                for ty in Handlers::iter_catch_types(body, block).rev() {
                    let ty = self.intern_caught_type(ty);
                    action = self.result.actions.add_handler(ty, action);
                }
                catch_actions.insert(block, action);
            }
            self.landing_pad_actions.insert(landing_pad, action);
        }
    }

    pub(super) fn lower_catch(&mut self, block: Block, exception: Value) {
        let edges: &[Edge] = &self.body[block].edges;
        let selector = self.use_words(exception)[1];
        let selector = self.emit_int_cast(selector, I32, false);
        let types = Handlers::iter_catch_types(self.body, block)
            .map_while(|ty| self.intern_caught_type(ty))
            .collect::<Vec<_>>();
        // The edge that follows the typed handlers is `catch (...)` if there is one, and otherwise the default edge.
        self.emit_multiway_branch(&edges[..=types.len()], |lowering, blocks| {
            let mut cases = Vec::with_capacity(types.len());
            for (&ty, &target) in types.iter().zip(blocks) {
                cases.push(Case { key: lowering.result.actions.intern_selector(Some(ty)), target });
            }
            lowering.emit_comparison_chain(selector, &cases, blocks[types.len()]);
        });
    }

    pub(super) fn lower_begin_catch(&mut self, exception: Value) -> clif::Value {
        let exception = self.use_words(exception)[0];
        self.call_runtime("__cxa_begin_catch", &[exception], I64)
    }

    pub(super) fn lower_resume(&mut self, exception: Value) {
        let exception = self.use_words(exception)[0];
        self.emit_resume(exception);
    }

    /// Ends the block by continuing to unwind with the exception at the address `exception`.
    pub(super) fn emit_resume(&mut self, exception: clif::Value) {
        self.may_unwind = true;
        self.call_runtime_void("_Unwind_Resume", &[exception]);
        self.emit_unreachable();
    }

    /// Catches `exception` before it calls `std::terminate`, so that the terminate handler can print its type.
    pub(super) fn lower_terminate(&mut self, exception: Value) {
        self.lower_begin_catch(exception);
        self.call_runtime_void("_ZSt9terminatev", &[]);
        self.emit_unreachable();
    }
}
