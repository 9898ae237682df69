//! The target-dependent facts about a function body, which are computed once before its first call.

use std::cell::{Cell, OnceCell};

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap};
use pmir_ir::{Body, ClassId, ClassKind, Decls, Handlers, Node, Op, Type, TypeKind, Value};
use rustc_hash::FxHashMap;

use crate::error::InterpResult;
use crate::machine::Machine;
use crate::value::{Immediate, Repr};

/// The target-dependent facts about one node.
pub(crate) struct NodeInfo {
    pub repr: Repr,
    /// The representation of the node's first operand, or of the value that a store writes.
    pub operand_repr: Repr,
    /// The size, offset or stride in bytes that the node's operation needs.
    pub byte_count: u64,
    /// For an `element`, the array length that bounds its index.
    pub element_bound: Option<u64>,
    pub execution_count: Cell<u64>,
}

pub(crate) struct PreparedBody<'a> {
    pub body: &'a Body,
    pub nodes: PrimaryMap<Value, NodeInfo>,
    /// The initial registers of a frame. Constants have their values, and all other registers are uninitialised.
    pub registers: Vec<Immediate>,
    /// Maps a `switch` and a selector value to the index of the matching case.
    pub cases: FxHashMap<(Value, u64), usize>,
    pub handlers: OnceCell<Handlers>,
    /// The live values, which are computed when a division first traps.
    pub live: OnceCell<EntitySet<Value>>,
}

impl<'a> Machine<'a> {
    /// Prepares `body` for execution. The globals that it refers to are allocated, but are not yet initialised.
    pub(crate) fn prepare_body(&mut self, body: &'a Body) -> InterpResult<PreparedBody<'a>> {
        let create_info = |node: &Node| NodeInfo {
            repr: Repr::from_type(self.abi, node.ty),
            operand_repr: Repr::Other,
            byte_count: 0,
            element_bound: None,
            execution_count: Cell::new(0),
        };
        let mut code = PreparedBody {
            body,
            nodes: body.nodes.values().map(create_info).collect(),
            registers: vec![Immediate::UNINIT; body.nodes.len()],
            cases: FxHashMap::default(),
            handlers: OnceCell::new(),
            live: OnceCell::new(),
        };
        let mut evaluated = EntitySet::new();
        for block in body.blocks.values() {
            for &inst in &block.insts {
                self.prepare_instruction(&mut code, inst);
            }
            let operands = block.insts.iter().flat_map(|&inst| &body[inst].args);
            for &operand in operands.chain(block.edges.iter().flat_map(|edge| &edge.args)) {
                if let Some(constant) = body.constant(operand)
                    && evaluated.insert(operand)
                {
                    let value = self.evaluate_constant(constant, body[operand].ty);
                    code.registers[operand.index()] =
                        value.map_err(|stop| stop.with_label(body[operand].span, "named here"))?;
                }
            }
        }
        Ok(code)
    }

    fn prepare_instruction(&self, code: &mut PreparedBody<'a>, inst: Value) {
        let (abi, body) = (self.abi, code.body);
        let node = &body[inst];
        let typed_operand = match node.op {
            Op::Store | Op::VolatileStore | Op::AtomicStore => Some(node.stored_value()),
            _ => node.args.first().copied(),
        };
        if let Some(operand) = typed_operand {
            code.nodes[inst].operand_repr = code.nodes[operand].repr;
        }
        let info = &mut code.nodes[inst];
        match node.op {
            Op::SizeOf(ty) | Op::Alloca(ty) => info.byte_count = abi.size_of(ty),
            Op::AlignOf(ty) => info.byte_count = abi.align_of(ty),
            Op::Field(field) => info.byte_count = abi.field_offset(field),
            Op::Copy => info.byte_count = abi.data_size_of(self.get_pointee(body[node.pointer()].ty)),
            Op::Index | Op::Element => {
                info.byte_count = abi.size_of(self.get_pointee(node.ty));
                if node.op == Op::Element && self.has_source_checks() {
                    info.element_bound = find_element_bound(&abi, body, node.pointer());
                }
            }
            Op::Switch => {
                for (case_index, &case) in node.cases().iter().enumerate() {
                    let bits =
                        body.bits(case).expect("a case is a constant") & code.nodes[case].repr.as_scalar().mask();
                    code.cases.entry((inst, bits)).or_insert(case_index);
                }
            }
            // No other operation has precomputed data.
            _ => {}
        }
    }

    pub(crate) fn get_pointee(&self, ty: Type) -> Type {
        self.abi.types.pointee(ty).expect("the verifier requires a pointer type")
    }

    pub(crate) fn get_pointee_class(&self, ty: Type) -> ClassId {
        self.abi.types.pointee_class(ty).expect("the verifier requires a pointer to a class")
    }
}

/// Returns the length that bounds the index of an `element` of `array`. A `[1 x T]` may be a flexible array member, and
/// is unbounded unless the definition of `array` shows that another field or element follows it.
fn find_element_bound(decls: &Decls, body: &Body, array: Value) -> Option<u64> {
    let types = &decls.types;
    if !matches!(types[types.pointee(body[array].ty)?], TypeKind::Array(1, _)) {
        return types.get_element_bound(body[array].ty);
    }
    let mut object = &body[array];
    loop {
        let is_trailing = match object.op {
            Op::Field(field) => {
                let class = &decls[decls[field].class];
                class.kind == ClassKind::Union || class.fields.last() == Some(&field)
            }
            Op::Element => types.get_element_bound(body[object.pointer()].ty).is_none(),
            _ => return None,
        };
        if !is_trailing {
            return Some(1);
        }
        object = &body[object.pointer()];
    }
}

/// An instruction, with the context in which it executes.
pub(crate) struct Instruction<'c, 'a> {
    pub code: &'c PreparedBody<'a>,
    /// The index of the frame's first register.
    pub register_base: usize,
    pub id: Value,
    pub node: &'a Node,
    pub info: &'c NodeInfo,
}

impl<'c, 'a> Instruction<'c, 'a> {
    #[inline]
    pub fn new(code: &'c PreparedBody<'a>, register_base: usize, id: Value) -> Self {
        Self { code, register_base, id, node: &code.body[id], info: &code.nodes[id] }
    }

    pub fn get_repr(&self, operand: Value) -> Repr {
        self.code.nodes[operand].repr
    }

    pub fn get_type(&self, operand: Value) -> Type {
        self.code.body[operand].ty
    }
}
