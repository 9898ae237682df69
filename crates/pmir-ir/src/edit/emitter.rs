//! The instruction emitter that passes use. Unlike the builder, it checks no types: the caller supplies them.

use crate::*;

/// Appends instructions to a current block. An instruction that may throw receives the current unwind edge.
pub struct Emitter<'a> {
    /// The declarations of the module that contains `body`.
    pub decls: &'a Decls,
    /// The body that is being edited.
    pub body: &'a mut Body,
    /// The insertion block, which has no terminator yet.
    pub block: Block,
    /// The span and debug location of each emitted instruction.
    pub source_info: SourceInfo,
    /// The edge that exceptions take, or `None` if they propagate to the caller.
    pub unwind: Option<Edge>,
    /// During [`rewrite_instructions`](super::rewrite_instructions), the block that originally contained the visited
    /// instruction.
    pub original_block: Block,
}

impl<'a> Emitter<'a> {
    /// Creates an emitter that appends to `block`, with the function's span and no unwind edge.
    pub fn new(decls: &'a Decls, body: &'a mut Body, block: Block) -> Self {
        Self { decls, source_info: body.span.into(), body, block, unwind: None, original_block: block }
    }

    /// Appends an instruction whose result has type `ty`. If it receives an unwind edge, emission continues in a new
    /// block.
    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        let inst = self.body.append(self.block, op, ty, args, self.source_info);
        self.attach_unwind_edge(op);
        inst
    }

    /// Appends an instruction that has no result.
    pub fn emit_void(&mut self, op: Op, args: &[Value]) {
        self.emit(op, Type::VOID, args);
    }

    /// Appends a direct call. `args` includes `emitter` and the return slot, if `callee` has them.
    pub fn emit_call(&mut self, callee: FuncId, args: &[Value]) -> Value {
        self.emit(Op::Call(callee), self.decls.call_result(self.decls.signature(callee)), args)
    }

    /// Adds a scalar constant of type `ty` from the low bits of `bits`.
    pub fn add_bits(&mut self, bits: u64, ty: Type) -> Value {
        self.body.add_bits(bits, ty)
    }

    /// Adds `constant` with the type `ty`.
    pub fn add_constant(&mut self, constant: Constant, ty: Type) -> Value {
        self.body.add_constant(constant, ty)
    }

    /// Adds the address of `global` as a constant.
    pub fn add_global_address(&mut self, global: GlobalId) -> Value {
        self.add_address(Constant::Global(global))
    }

    /// Adds the address of `function` as a constant.
    pub fn add_function_address(&mut self, function: FuncId) -> Value {
        self.add_address(Constant::Function(function))
    }

    /// Adds an address `constant` with its default type.
    pub fn add_address(&mut self, constant: Constant) -> Value {
        self.add_constant(constant, typing::get_constant_type(self.decls, constant).expect("an address has a type"))
    }

    /// Reinterprets `value` as a `ty`. It emits nothing if the types are compatible.
    pub fn emit_bitcast(&mut self, value: Value, ty: Type) -> Value {
        if self.decls.types.are_compatible(self.body[value].ty, ty) {
            value
        } else {
            self.emit(Op::Bitcast, ty, &[value])
        }
    }

    /// Appends a binary operation whose result has the type of `lhs`.
    pub fn emit_binary(&mut self, op: BinaryOp, lhs: Value, rhs: Value) -> Value {
        self.emit(Op::Binary(op), self.body[lhs].ty, &[lhs, rhs])
    }

    /// Appends a comparison of `lhs` with `rhs`.
    pub fn emit_compare(&mut self, op: Comparison, lhs: Value, rhs: Value) -> Value {
        self.emit(Op::Compare(op), Type::BOOL, &[lhs, rhs])
    }

    /// Appends a `select`, which returns `if_true` if `condition` is true.
    pub fn emit_select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, self.body[if_true].ty, &[condition, if_true, if_false])
    }

    /// Appends a comparison of `pointer` with null.
    pub fn emit_is_null(&mut self, pointer: Value) -> Value {
        let null = self.add_constant(Constant::Null, self.body[pointer].ty);
        self.emit_compare(Comparison::Eq, pointer, null)
    }

    /// Adds `bytes` to `pointer`, with the result type `ty`. It emits nothing if neither the address nor the type
    /// changes.
    pub fn emit_offset(&mut self, pointer: Value, bytes: i64, ty: Type) -> Value {
        if bytes == 0 && self.decls.types.are_compatible(self.body[pointer].ty, ty) {
            return pointer;
        }
        let bytes = self.add_bits(bytes as u64, Type::I64);
        self.emit(Op::Offset, ty, &[pointer, bytes])
    }

    /// Loads a `ty` from the address `pointer + bytes`.
    pub fn emit_load(&mut self, pointer: Value, bytes: i64, ty: Type) -> Value {
        let address = self.emit_offset(pointer, bytes, self.decls.types.pointer_to(ty));
        self.emit(Op::Load, ty, &[address])
    }

    /// Stores `value` at the address `pointer + bytes`.
    pub fn emit_store(&mut self, pointer: Value, bytes: i64, value: Value) {
        let address = self.emit_offset(pointer, bytes, self.decls.types.pointer_to(self.body[value].ty));
        self.emit_void(Op::Store, &[address, value]);
    }

    /// Combines the `bool` values `flags` with `op`, which is `and` or `or`. An empty list yields the identity of `op`.
    pub fn emit_reduction(&mut self, op: BinaryOp, flags: Vec<Value>) -> Value {
        let combined = flags.into_iter().reduce(|lhs, rhs| self.emit_binary(op, lhs, rhs));
        combined.unwrap_or_else(|| self.add_bits((op == BinaryOp::And).into(), Type::BOOL))
    }

    /// Emits a branch-free test of whether `value` equals one of `constants`.
    pub fn emit_is_any_of(&mut self, value: Value, constants: impl IntoIterator<Item = Constant>) -> Value {
        let is_equal = |constant| {
            let constant = self.add_constant(constant, self.body[value].ty);
            self.emit_compare(Comparison::Eq, value, constant)
        };
        let flags = constants.into_iter().map(is_equal).collect();
        self.emit_reduction(BinaryOp::Or, flags)
    }
}
