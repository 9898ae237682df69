//! Constants, globals and `std::type_info` objects, each of which is allocated on first use.

use cranelift_entity::SecondaryMap;
use pmir_abi::Symbol;
use pmir_ir::{Constant, GlobalId, Span, StringId, Type};
use rustc_hash::FxHashMap;

use crate::error::{InterpResult, Stop};
use crate::machine::Machine;
use crate::memory::StorageKind;
use crate::value::{Immediate, Pointer, Repr};

#[derive(Default)]
pub(crate) struct Statics {
    globals: SecondaryMap<GlobalId, Option<Pointer>>,
    /// The globals that are allocated but not yet initialised. A worklist avoids recursion on long chains of
    /// references.
    pub pending: Vec<(GlobalId, Pointer)>,
    strings: FxHashMap<StringId, Pointer>,
    type_infos: FxHashMap<Type, Pointer>,
    types_by_address: FxHashMap<u64, Type>,
}

impl Statics {
    /// Returns the type whose `std::type_info` is located at `address`.
    pub fn find_type_at(&self, address: u64) -> Option<Type> {
        self.types_by_address.get(&address).copied()
    }
}

impl<'a> Machine<'a> {
    pub(crate) fn evaluate_constant(&mut self, constant: Constant, ty: Type) -> InterpResult<Immediate> {
        Ok(Immediate::Pointer(match constant {
            Constant::Bits(bits) => return Ok(Immediate::from_bits(bits)),
            Constant::Undef => return Ok(Immediate::UNINIT),
            Constant::PtrMem(member) => return self.evaluate_member_constant(member, ty).map(Immediate::MemberPointer),
            Constant::Null => Pointer::NULL,
            Constant::String(string) => self.get_string_literal(string)?,
            Constant::Function(function) => self.get_function_address(function)?,
            Constant::Global(global) => self.get_global_address(global)?,
            Constant::TypeInfo(ty) => self.get_type_info(ty)?,
            Constant::Vtable(class, offset) => self.get_vtable_address(class, offset)?,
            Constant::Vtt(class) => self.get_vtt_address(class)?,
        }))
    }

    fn get_string_literal(&mut self, string: StringId) -> InterpResult<Pointer> {
        if let Some(&cached) = self.statics.strings.get(&string) {
            return Ok(cached);
        }
        let text = self.memory.allocate_string(&self.abi[string], StorageKind::Constant)?;
        Ok(*self.statics.strings.entry(string).or_insert(text))
    }

    /// Returns the `std::type_info` of `ty`. Only its name field is initialised.
    pub(crate) fn get_type_info(&mut self, ty: Type) -> InterpResult<Pointer> {
        let Symbol::TypeInfo(ty) = self.abi.get_type_info_symbol(ty) else {
            unreachable!("the symbol is a `std::type_info`")
        };
        if let Some(&cached) = self.statics.type_infos.get(&ty) {
            return Ok(cached);
        }
        let name = self.mangle_type(ty)?;
        let text = self.memory.allocate_string(name.as_bytes(), StorageKind::Constant)?;
        let info = self.memory.allocate(16, 8, StorageKind::Global, Span::NONE)?;
        self.store_value(info.add_offset(8), Repr::Pointer, Immediate::Pointer(text))?;
        self.statics.types_by_address.insert(info.address, ty);
        Ok(*self.statics.type_infos.entry(ty).or_insert(info))
    }

    fn get_global_address(&mut self, global: GlobalId) -> InterpResult<Pointer> {
        if let Some(cached) = self.statics.globals[global] {
            return Ok(cached);
        }
        let declared = &self.module.decls[global];
        let start = if self.module.initializer(global).is_some() {
            let align = self.abi.get_global_align(global);
            let start =
                self.memory.allocate(self.abi.size_of(declared.ty), align, StorageKind::Global, declared.span)?;
            self.statics.pending.push((global, start));
            start
        } else {
            let symbol = self.get_global_symbol(global)?;
            if let Some(defined) = self.find_defined_global(&symbol) {
                self.get_global_address(defined)?
            } else if symbol == "__dso_handle" {
                self.memory.allocate(0, 8, StorageKind::Opaque, Span::NONE)?
            } else {
                let report_missing = || {
                    Stop::new_unsupported(format!("find the symbol `{symbol}`"))
                        .with_label(declared.span, "declared here")
                };
                self.memory.import_pointer(self.host.find_symbol(&symbol).ok_or_else(report_missing)?)
            }
        };
        self.statics.globals[global] = Some(start);
        Ok(start)
    }
}
