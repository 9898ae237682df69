//! Copies the definitions of a program into a Cranelift module, which is the JIT or the object writer.

use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::CallConv;
use cranelift_module::{DataDescription, FuncOrDataId, Module, ModuleError, ModuleReloc};
use pmir_ir::{Diagnostic, Linkage};

use crate::error::create_backend_error;
use crate::machine::{Contents, Definition, Program, ProgramItem, Relocation};
use crate::symbols::{Storage, SymbolKey};

/// The section of the pointer to the personality routine. Only `.eh_frame` refers to that pointer, which gold's
/// `--gc-sections` does not count as a use; it keeps a `.data` section whose name contains "personality".
const PERSONALITY_SECTION: &str = ".data.rel.ro.personality";

/// Declares and defines every item of `program` in `module`, and returns their handles. Data bytes are moved out of
/// `program`.
pub fn define_program(module: &mut impl Module, program: &mut Program<'_>) -> Result<Vec<FuncOrDataId>, Diagnostic> {
    let mut ids = Vec::with_capacity(program.items.len());
    for item in &program.items {
        ids.push(declare_item(module, item).map_err(|error| create_backend_error(item.entry.span, error))?);
    }
    // Items are grouped by storage class, since the JIT starts a new page whenever the class changes.
    for storage in [Storage::Code, Storage::ReadOnly, Storage::Writable, Storage::ThreadLocal] {
        for index in 0..ids.len() {
            let entry = program.items[index].entry;
            if entry.storage == storage {
                define_item(module, program, &ids, index).map_err(|error| create_backend_error(entry.span, error))?;
            }
        }
    }
    Ok(ids)
}

/// Defines the item at `index`, unless it is an import. `ids` has the handle of every item.
fn define_item(
    module: &mut impl Module,
    program: &mut Program<'_>,
    ids: &[FuncOrDataId],
    index: usize,
) -> Result<(), Box<ModuleError>> {
    let entry = program.items[index].entry;
    let Some(mut definition) = program.items[index].definition.take() else { return Ok(()) };
    let convert_relocation = |relocation: &Relocation| ModuleReloc {
        offset: relocation.offset,
        kind: relocation.kind,
        name: ids[program.item_index(relocation.target)].into(),
        addend: relocation.addend,
    };
    let relocations: Vec<_> = definition.relocations.iter().map(convert_relocation).collect();
    match ids[index] {
        FuncOrDataId::Func(id) => {
            let Contents::Bytes(bytes) = &definition.contents else { unreachable!("a function's contents are bytes") };
            module.define_function_bytes(id, definition.align, bytes, &relocations)?;
        }
        FuncOrDataId::Data(id) => {
            let mut data = describe_data(entry.storage, &mut definition, relocations);
            if let SymbolKey::IndirectPointer(target) = entry.key
                && program.items[program.item_index(target)].entry.storage == Storage::Code
            {
                data.set_custom_section(PERSONALITY_SECTION);
            }
            module.define_data(id, &data)?;
        }
    }
    program.items[index].definition = Some(definition);
    Ok(())
}

fn declare_item(module: &mut impl Module, item: &ProgramItem<'_>) -> Result<FuncOrDataId, Box<ModuleError>> {
    let entry = item.entry;
    let linkage = match entry.linkage {
        None => cranelift_module::Linkage::Import,
        Some(Linkage::External) => cranelift_module::Linkage::Export,
        Some(Linkage::Inline) => cranelift_module::Linkage::Preemptible,
        Some(Linkage::Internal) => cranelift_module::Linkage::Local,
    };
    // Each call was lowered with its own signature, so the module never reads this one.
    let signature = Signature::new(CallConv::SystemV);
    let (writable, tls) = (entry.storage != Storage::ReadOnly, entry.storage == Storage::ThreadLocal);
    Ok(match (entry.storage, item.unique_name.as_deref()) {
        (Storage::Code, Some(name)) => FuncOrDataId::Func(module.declare_function(name, linkage, &signature)?),
        (Storage::Code, None) => FuncOrDataId::Func(module.declare_anonymous_function(&signature)?),
        (_, Some(name)) => FuncOrDataId::Data(module.declare_data(name, linkage, writable, tls)?),
        (_, None) => FuncOrDataId::Data(module.declare_anonymous_data(writable, tls)?),
    })
}

fn describe_data(storage: Storage, definition: &mut Definition, relocations: Vec<ModuleReloc>) -> DataDescription {
    let mut data = DataDescription::new();
    let size = definition.size();
    match std::mem::replace(&mut definition.contents, Contents::Zeros(size)) {
        Contents::Bytes(bytes) => data.define(bytes.into()),
        // Zero-filled sections are writable, so read-only zeros need explicit bytes.
        _ if storage == Storage::ReadOnly => data.define(vec![0; size as usize].into()),
        _ => data.define_zeroinit(size as usize),
    }
    data.set_align(definition.align);
    for relocation in relocations {
        // Functions are imported as global values too, since only `write_data_addr` takes an addend.
        let target = data.import_global_value(relocation.name);
        data.write_data_addr(relocation.offset, target, relocation.addend);
    }
    data
}
