//! What a function pass receives: one body, and its analyses, which are computed on request and cached.

use std::cell::OnceCell;
use std::sync::Arc;

use pmir_ir::{Body, Cfg, Dominators, FuncId};

use crate::analysis::{AliasAnalysis, ControlFlow, ModuleContext, has_cycle};

/// The cached analyses of one body. They depend only on its edges. They are reference-counted so that a pass can keep
/// one as a snapshot while it edits the body.
#[derive(Clone, Default)]
pub(crate) struct FunctionAnalyses {
    cfg: OnceCell<Arc<Cfg>>,
    dominators: OnceCell<Arc<Dominators>>,
    control_flow: OnceCell<Arc<ControlFlow>>,
}

/// The argument of a function pass.
///
/// The pass manager invalidates the analyses after a pass that reports a change. A pass that edits edges and then
/// requests an analysis must call [`Self::invalidate_analyses`] in between.
pub(crate) struct FunctionContext<'a> {
    pub context: &'a ModuleContext<'a>,
    pub id: FuncId,
    pub body: &'a mut Body,
    analyses: &'a mut FunctionAnalyses,
}

impl<'a> FunctionContext<'a> {
    pub fn new(
        context: &'a ModuleContext<'a>,
        id: FuncId,
        body: &'a mut Body,
        analyses: &'a mut FunctionAnalyses,
    ) -> Self {
        Self { context, id, body, analyses }
    }

    pub fn cfg(&self) -> Arc<Cfg> {
        self.analyses.cfg.get_or_init(|| Arc::new(Cfg::new(self.body))).clone()
    }

    pub fn dominators(&self) -> Arc<Dominators> {
        self.analyses.dominators.get_or_init(|| Arc::new(Dominators::new(self.body, &self.cfg()))).clone()
    }

    /// The control-flow graph, the dominator tree and the loops.
    pub fn control_flow(&self) -> Arc<ControlFlow> {
        self.analyses
            .control_flow
            .get_or_init(|| Arc::new(ControlFlow::from_parts(self.cfg(), self.dominators())))
            .clone()
    }

    /// Whether the control-flow graph has a cycle. This is cheaper than finding the loops.
    pub fn has_cycle(&self) -> bool {
        self.body.blocks.len() > 1 && has_cycle(&self.cfg())
    }

    /// [`Self::control_flow`], unless the body has no cycle.
    pub fn control_flow_if_cyclic(&self) -> Option<Arc<ControlFlow>> {
        self.has_cycle().then(|| self.control_flow())
    }

    /// The alias analysis of the body as it is now. The caller owns it, and may extend it with new instructions.
    pub fn alias_analysis(&self) -> AliasAnalysis<'a> {
        AliasAnalysis::new(self.context, self.body, &self.cfg())
    }

    pub fn invalidate_analyses(&mut self) {
        *self.analyses = FunctionAnalyses::default();
    }
}
