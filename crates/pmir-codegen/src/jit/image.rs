//! A module's code and data in memory, with their registrations in the unwinder and the debugger.

use std::sync::{Arc, OnceLock};

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule};
use cranelift_module::{FuncOrDataId, Module, default_libcall_names};
use pmir_ir::{Diagnostic, Span};
use rustc_hash::FxHashMap;

use super::memory::{Arena, MIN_PAGE_BYTES};
use super::runtime::Runtime;
use super::static_symbols::Forwarder;
use super::thread_locals::{ThreadLocals, TlsIndex};
use super::{debugger, unwinder};
use crate::error::create_backend_error;
use crate::machine::{Contents, Program};
use crate::sections::{EXCEPT_TABLE, build_unwind_tables, define_program};
use crate::symbols::{CodegenUnit, Storage};

/// The address of each imported symbol.
pub type Imports = FxHashMap<Box<str>, usize>;

/// The loaded module. It must outlive every library that uses it.
pub struct Image {
    /// It is `None` only during `drop`.
    module: Option<JITModule>,
    /// The handle of each item of the program.
    ids: Vec<FuncOrDataId>,
    imports: Arc<OnceLock<Imports>>,
    pub runtime: Box<Runtime>,
    thread_locals: Option<ThreadLocals>,
    /// The `TlsIndex` of each imported thread-local global. The code contains their addresses.
    #[expect(clippy::vec_box, reason = "the elements must not move")]
    imported_tls_indices: Vec<Box<TlsIndex>>,
    except_table: Vec<u8>,
    unwinder: Option<unwinder::Registration>,
    debugger: Option<debugger::Registration>,
}

impl Image {
    /// Copies the definitions of `program` to memory. They have addresses, but cannot run before [`Image::link`].
    pub fn new(
        unit: &CodegenUnit<'_>,
        program: &mut Program<'_>,
        mut arena: Arena,
        runtime: Box<Runtime>,
    ) -> Result<Self, Diagnostic> {
        let thread_locals = ThreadLocals::load(program).map_err(|error| create_backend_error(Span::NONE, error))?;
        let imports: Arc<OnceLock<Imports>> = Arc::default();
        let mut builder = JITBuilder::with_isa(unit.isa().clone(), default_libcall_names());
        allocate_large_zero_globals(program, &mut arena, &mut builder)?;
        remove_call_veneers(program);
        builder.memory_provider(Box::new(arena));
        let shared_imports = imports.clone();
        builder.symbol_lookup_fn(Box::new(move |name| Some(*shared_imports.get()?.get(name)? as *const u8)));
        let mut module = JITModule::new(builder);
        let ids = define_program(&mut module, program)?;
        Ok(Image {
            module: Some(module),
            ids,
            imports,
            runtime,
            thread_locals,
            imported_tls_indices: Vec::new(),
            except_table: Vec::new(),
            unwinder: None,
            debugger: None,
        })
    }

    /// Returns the address of the program's item at `index`. The address of an import is known only after
    /// [`Image::link`].
    pub fn get_address(&self, index: usize) -> usize {
        self.module.as_ref().expect(MODULE_IS_PRESENT).get_address(&self.ids[index].into()) as usize
    }

    /// Stores `index` for the lifetime of the code, and returns its address.
    pub fn add_tls_index(&mut self, index: TlsIndex) -> usize {
        std::ptr::from_ref::<TlsIndex>(self.imported_tls_indices.push_mut(Box::new(index))) as usize
    }

    /// Compiles `forwarder` for this module, and returns its address.
    pub fn add_forwarder(&mut self, forwarder: Forwarder) -> usize {
        let module = self.module.as_mut().expect(MODULE_IS_PRESENT);
        let create_signature = |parameter_count| {
            let mut signature = module.make_signature();
            signature.params = vec![AbiParam::new(I64); parameter_count];
            signature.returns.push(AbiParam::new(I64));
            signature
        };
        let (mut context, mut builder_context) = (module.make_context(), FunctionBuilderContext::new());
        context.func.signature = create_signature(forwarder.parameter_count);
        let mut builder = FunctionBuilder::new(&mut context.func, &mut builder_context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let mut arguments = builder.block_params(entry).to_vec();
        for constant in std::iter::repeat_n(0, forwarder.null_count).chain([self.runtime.handle()]) {
            arguments.push(builder.ins().iconst(I64, constant as i64));
        }
        let signature = builder.import_signature(create_signature(arguments.len()));
        let target = builder.ins().iconst(I64, forwarder.target as i64);
        let call = builder.ins().call_indirect(signature, target, &arguments);
        let result = builder.inst_results(call)[0];
        builder.ins().return_(&[result]);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());
        let id = module
            .declare_anonymous_function(&context.func.signature)
            .expect("an anonymous function cannot conflict with another");
        module.define_function(id, &mut context).expect("the function is valid, and the arena has spare pages");
        module.get_address(&id.into()) as usize
    }

    /// Applies the relocations, makes the code executable, and registers it with the unwinder and any debugger.
    pub fn link(&mut self, unit: &CodegenUnit<'_>, program: &Program<'_>, imports: Imports) -> Result<(), Diagnostic> {
        self.imports.get_or_init(|| imports);
        let module = self.module.as_mut().expect(MODULE_IS_PRESENT);
        module.finalize_definitions().map_err(|error| create_backend_error(Span::NONE, error))?;
        if let Some(thread_locals) = &self.thread_locals {
            thread_locals.relocate(|symbol| self.get_address(program.item_index(symbol)));
        }
        if program.functions().next().is_none() {
            return Ok(());
        }
        let tables = build_unwind_tables(unit, program);
        self.except_table = tables.except_table.resolve(|item| self.get_address(item));
        let get_address = |item| match item {
            EXCEPT_TABLE => self.except_table.as_ptr() as usize,
            _ => self.get_address(item),
        };
        let mut eh_frame = tables.eh_frame.resolve(get_address);
        eh_frame.extend([0; 4]);
        self.debugger =
            unit.options.debug_info.then(|| debugger::register_with_debugger(unit, program, &eh_frame, get_address));
        // SAFETY: the section describes this code, and ends in a zero length.
        self.unwinder = Some(unsafe { unwinder::register_eh_frame(eh_frame) });
        Ok(())
    }
}

const MODULE_IS_PRESENT: &str = "only dropping takes the module";

impl Drop for Image {
    fn drop(&mut self) {
        (self.debugger, self.unwinder) = (None, None);
        if let Some(module) = self.module.take() {
            // SAFETY: the caller of `Jit::new` guarantees that the code is no longer in use.
            unsafe { module.free_memory() };
        }
    }
}

/// Allocates large zero-filled globals directly from `arena`, whose new pages are already zero. Cranelift would write
/// the zeros, which makes every page resident.
fn allocate_large_zero_globals(
    program: &mut Program<'_>,
    arena: &mut Arena,
    builder: &mut JITBuilder,
) -> Result<(), Diagnostic> {
    for item in &mut program.items {
        if item.entry.storage == Storage::Writable
            && let Some(name) = item.unique_name.as_deref()
            && let Some(zeros) =
                item.definition.take_if(|definition| matches!(definition.contents, Contents::Zeros(MIN_PAGE_BYTES..)))
        {
            let address = arena.allocate(zeros.size() as usize, zeros.align, JITMemoryKind::Writable);
            builder.symbol(name, address.map_err(|error| create_backend_error(item.entry.span, error))?);
        }
    }
    Ok(())
}

/// Cranelift reserves a veneer for each call relocation. On x86-64 no call needs one: those with a displacement stay
/// within the arena.
fn remove_call_veneers(program: &mut Program<'_>) {
    let definitions = program.items.iter_mut().filter_map(|item| item.definition.as_mut());
    for relocation in definitions.flat_map(|definition| &mut definition.relocations) {
        if relocation.kind == Reloc::X86CallPCRel4 {
            relocation.kind = Reloc::X86PCRel4;
        }
    }
}
