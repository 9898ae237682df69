//! Lowers `copy`, `zero`, `mem_copy`, `mem_move` and `mem_set`: inline if the size is a small constant, and otherwise
//! as library calls.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I8X16, I32, I64};
use pmir_abi::{WORD, ZeroStep};
use pmir_ir::{Node, Value};
use smallvec::SmallVec;

use super::Lowering;
use super::memory::{Chunk, split_into_chunks};
use super::values::{Address, get_integer_type};

/// The maximum size that is copied or filled without a call.
const MAX_INLINE_BYTES: u64 = 128;
/// A copy up to this size uses no vector loads, since store forwarding fails after the narrow stores of a constructor.
const MAX_SCALAR_COPY_BYTES: u64 = 32;

impl Lowering<'_> {
    pub(super) fn lower_copy(&mut self, destination: Value, source: Value) {
        let size = self.abi.data_size_of(self.get_pointee_type(destination));
        let (destination, source) = (self.use_address(destination), self.use_address(source));
        self.emit_copy("memmove", destination, source, size);
    }

    /// Copies `size` bytes, by calling `routine` if `size` is large. An inline copy loads everything before it stores,
    /// so the ranges may overlap.
    pub(super) fn emit_copy(&mut self, routine: &'static str, destination: Address, source: Address, size: u64) {
        if size > MAX_INLINE_BYTES {
            let arguments = [
                self.materialise_address(destination),
                self.materialise_address(source),
                self.emit_i64_constant(size as i64),
            ];
            return self.call_runtime_void(routine, &arguments);
        }
        let max_width = if size > MAX_SCALAR_COPY_BYTES { 2 * WORD } else { WORD };
        let mut loads = SmallVec::<_, 12>::new();
        for Chunk { offset, width } in split_into_chunks(size, max_width) {
            let ty = if width > WORD { I8X16 } else { get_integer_type(width) };
            loads.push((offset as i64, self.emit_load(ty, source, offset as i64)));
        }
        for (offset, value) in loads {
            self.emit_store(destination, offset, value);
        }
    }

    fn emit_fill(&mut self, destination: Address, size: u64, byte: u8) {
        if size > MAX_INLINE_BYTES {
            let arguments = [
                self.materialise_address(destination),
                self.emit_constant(I32, byte.into()),
                self.emit_i64_constant(size as i64),
            ];
            return self.call_runtime_void("memset", &arguments);
        }
        for Chunk { offset, width } in split_into_chunks(size, 2 * WORD) {
            let pattern = if width > WORD {
                let bytes = self.builder.func.dfg.constants.insert([byte; 16][..].into());
                self.ins().vconst(I8X16, bytes)
            } else {
                self.emit_constant(get_integer_type(width), u64::from_ne_bytes([byte; 8]))
            };
            self.emit_store(destination, offset as i64, pattern);
        }
    }

    pub(super) fn lower_zero(&mut self, pointer: Value) {
        let address = self.use_address(pointer);
        self.emit_zero_steps(address, &self.abi.get_zero_plan(self.get_pointee_type(pointer)));
    }

    fn emit_zero_steps(&mut self, object: Address, steps: &[ZeroStep]) {
        for step in steps {
            let (ZeroStep::Fill { offset, .. } | ZeroStep::Repeat { offset, .. }) = *step;
            let start = self.add_offset(object, offset as i64);
            match *step {
                ZeroStep::Fill { size, byte, .. } => self.emit_fill(start, size, byte),
                ZeroStep::Repeat { count: 1, ref plan, .. } => self.emit_zero_steps(start, plan),
                ZeroStep::Repeat { count, stride, ref plan, .. } => {
                    let (start, loop_block, exit_block) =
                        (self.materialise_address(start), self.create_block(), self.create_block());
                    let end = self.emit_add_immediate(start, (count * stride) as i64);
                    let element = self.builder.append_block_param(loop_block, I64);
                    self.ins().jump(loop_block, &[start.into()]);
                    self.builder.switch_to_block(loop_block);
                    self.emit_zero_steps(element.into(), plan);
                    let next = self.emit_add_immediate(element, stride as i64);
                    let has_next = self.ins().icmp(IntCC::NotEqual, next, end);
                    self.ins().brif(has_next, loop_block, &[next.into()], exit_block, &[]);
                    self.builder.switch_to_block(exit_block);
                }
            }
        }
    }

    /// Lowers `node`, a `mem_copy` or `mem_move`, whose C library equivalent is `routine`.
    pub(super) fn lower_mem_transfer(&mut self, routine: &'static str, node: &Node) {
        let destination = self.use_address(node.pointer());
        if let Some(size) = self.body.bits(node.length()) {
            let source = self.use_address(node.source_pointer());
            return self.emit_copy(routine, destination, source, size);
        }
        let source = self.use_scalar(node.source_pointer());
        let arguments = [self.materialise_address(destination), source, self.use_scalar(node.length())];
        self.call_runtime_void(routine, &arguments);
    }

    pub(super) fn lower_mem_set(&mut self, node: &Node) {
        let destination = self.use_address(node.pointer());
        if let (Some(size), Some(byte)) = (self.body.bits(node.length()), self.body.bits(node.stored_value())) {
            return self.emit_fill(destination, size, byte as u8);
        }
        let byte = self.use_scalar(node.stored_value());
        let byte = if self.get_clif_type(byte) == I8 { self.ins().uextend(I32, byte) } else { byte };
        let arguments = [self.materialise_address(destination), byte, self.use_scalar(node.length())];
        self.call_runtime_void("memset", &arguments);
    }
}
