//! Inlining of one body into another, for the inliner, constructor expansion and the reducer.
//!
//! The callee's blocks are cloned in reverse postorder, and its entry block continues the emitter's current block. Each
//! `return` becomes a jump to a continuation block whose parameter is the result; a single `return` needs no such
//! block. Each `resume`, and each instruction that would unwind out of the callee, is connected to the emitter's unwind
//! edge. The cost is linear in the size of the callee.

use crate::{Block, Body, Cfg, Edge, Effect, Node, Op, Span, Value};
use cranelift_entity::EntityRef;

use super::Emitter;

/// The clones, in the caller, of the values of the inlined body `source`.
struct ValueCloner<'a> {
    source: &'a Body,
    values: Vec<Option<Value>>,
}

impl ValueCloner<'_> {
    /// Returns the clone of `value`, and creates it on first use. In reverse postorder, only a constant operand has no
    /// clone yet.
    fn clone_value(&mut self, body: &mut Body, value: Value) -> Value {
        if let Some(copy) = self.values[value.index()] {
            return copy;
        }
        let node = &self.source[value];
        let args = node.args.iter().map(|&arg| self.clone_value(body, arg)).collect();
        let copy = body.nodes.push(Node { args, ..*node });
        if self.source.names[value] != Span::NONE {
            body.names[copy] = self.source.names[value];
        }
        self.values[value.index()] = Some(copy);
        copy
    }
}

impl Emitter<'_> {
    /// Inlines `source` at the insertion point, with `args` for its parameters. Returns its result, or `None` if it has
    /// none or never returns.
    pub fn inline_body(&mut self, source: &Body, args: &[Value]) -> Option<Value> {
        let mut cloner = ValueCloner { source, values: vec![None; source.nodes.len()] };
        for (param, &arg) in source.params().iter().zip(args) {
            cloner.values[param.index()] = Some(arg);
        }
        let order = if source[Body::ENTRY].edges.is_empty() { vec![Body::ENTRY] } else { Cfg::new(source).order };
        let mut blocks = vec![self.block; source.blocks.len()];
        for &block in &order[1..] {
            let copy = self.body.add_block(&[]);
            blocks[block.index()] = copy;
            self.body[copy].label = source[block].label;
            self.body[copy].params =
                source[block].params.iter().map(|&param| cloner.clone_value(self.body, param)).collect();
        }
        let call_site = self.source_info;
        let mut returns: Vec<(Block, Option<Value>)> = Vec::new();
        for &block in &order {
            self.block = blocks[block.index()];
            let data = &source[block];
            // The body of an initialiser has no terminator, so it returns by reaching its end.
            let mut falls_through = true;
            for (index, &inst) in data.insts.iter().enumerate() {
                let (node, is_last) = (&source[inst], index + 1 == data.insts.len());
                self.source_info = node.source_info();
                if node.op == Op::Resume {
                    let exception = cloner.clone_value(self.body, node.exception());
                    self.emit_resume(exception);
                    falls_through = false;
                    continue;
                }
                if node.op == Op::Return {
                    let result = node.return_value().map(|value| cloner.clone_value(self.body, value));
                    returns.push((self.block, result));
                    falls_through = false;
                    continue;
                }
                let copy = cloner.clone_value(self.body, inst);
                self.body[self.block].insts.push(copy);
                if is_last && (!data.edges.is_empty() || node.op.effect() == Effect::Terminates) {
                    let mut edges: smallvec::SmallVec<_, _> = (data.edges.iter())
                        .map(|edge| Edge {
                            target: blocks[edge.target.index()],
                            args: edge.args.iter().map(|&arg| cloner.clone_value(self.body, arg)).collect(),
                        })
                        .collect();
                    if edges.is_empty() && node.op.may_unwind() {
                        edges.extend(self.unwind.clone());
                    }
                    self.body[self.block].edges = edges;
                    falls_through = false;
                } else {
                    self.attach_unwind_edge(node.op);
                }
            }
            if falls_through {
                returns.push((self.block, None));
            }
        }
        self.source_info = call_site;
        if let [(block, result)] = returns[..] {
            self.block = block;
            return result;
        }
        let result_type = returns.first().and_then(|(_, result)| result.map(|result| self.body[result].ty));
        self.block = self.body.add_block(result_type.as_slice());
        for (block, result) in returns {
            self.body.terminate(block, Op::Jump, &[], [Edge::new(self.block, result.as_slice())], call_site);
        }
        self.body[self.block].params.first().copied()
    }
}
