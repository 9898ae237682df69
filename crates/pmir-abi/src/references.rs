//! The symbols of the module that the code or data of a symbol refers to.
//!
//! Global dead-code elimination keeps the closure of these references, so they must include every function, global and
//! table that code generation emits a relocation for. Functions and data of the runtime libraries are omitted.

use pmir_ir::*;

use crate::{Abi, Symbol, VtableId, Word};

/// One use of a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    /// A direct call, which does not take the address of its callee.
    Call(FuncId),
    /// Any other use.
    Address(Symbol),
}

impl Abi<'_> {
    /// Calls `visit` for each reference in the body, initialiser or table that `module` has for `symbol`.
    pub fn for_each_reference(self, module: &Module, symbol: Symbol, mut visit: impl FnMut(Reference)) {
        match symbol {
            Symbol::Function(function) => {
                let Some(body) = module.body(function) else { return };
                for block in body.blocks.keys() {
                    for constant in edit::iter_uses(body, block).filter_map(|value| body.constant(value)) {
                        self.visit_constant(constant, &mut visit);
                    }
                    for &inst in &body[block].insts {
                        self.visit_instruction(body, &body[inst], &mut visit);
                    }
                }
            }
            Symbol::Global(global) => {
                let Some(initializer) = module.initializer(global) else { return };
                for constant in initializer.body.nodes.keys().filter_map(|value| initializer.body.constant(value)) {
                    self.visit_constant(constant, &mut visit);
                }
            }
            Symbol::Thunk(thunk) => visit(Reference::Address(Symbol::Function(thunk.function))),
            _ => {
                for word in self.build_table_words(symbol).into_iter().flatten() {
                    if let Word::Address(target, _) = word {
                        visit(Reference::Address(target));
                    }
                }
            }
        }
    }

    /// The symbol whose address `constant` contains.
    pub fn get_constant_symbol(self, constant: Constant) -> Option<Symbol> {
        match constant {
            Constant::Function(function) => Some(Symbol::Function(function)),
            Constant::PtrMem(PtrMemCst::Method(method, _)) if !self[method].is_virtual() => {
                Some(Symbol::Function(method))
            }
            Constant::Global(global) => Some(Symbol::Global(global)),
            Constant::TypeInfo(ty) => Some(self.get_type_info_symbol(ty)),
            Constant::Vtable(class, _) => Some(Symbol::Vtable(VtableId::Complete(class))),
            Constant::Vtt(class) => Some(Symbol::Vtt(class)),
            Constant::Bits(_) | Constant::Null | Constant::Undef | Constant::String(_) | Constant::PtrMem(_) => None,
        }
    }

    fn visit_constant(self, constant: Constant, visit: &mut impl FnMut(Reference)) {
        if let Some(symbol) = self.get_constant_symbol(constant) {
            visit(Reference::Address(symbol));
        }
    }

    /// Visits the references that `node` implies. An operation that is not listed refers only to its operands.
    fn visit_instruction(self, body: &Body, node: &Node, visit: &mut impl FnMut(Reference)) {
        match node.op {
            Op::Call(callee) => visit(Reference::Call(callee)),
            Op::SetVptrs if node.vtt().is_none() => {
                if let Some(class) = self.types.pointee_class(body[node.pointer()].ty) {
                    visit(Reference::Address(Symbol::Vtable(VtableId::Complete(class))));
                }
            }
            Op::DynCast => {
                for class in
                    [node.ty, body[node.pointer()].ty].into_iter().filter_map(|ty| self.types.pointee_class(ty))
                {
                    visit(Reference::Address(self.get_type_info_symbol(self[class].ty)));
                }
            }
            Op::TypeId => {
                if let Some(ty) = self.types.pointee(body[node.pointer()].ty) {
                    visit(Reference::Address(self.get_type_info_symbol(ty)));
                }
            }
            _ => {}
        }
    }
}
