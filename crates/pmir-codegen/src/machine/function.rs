//! Compiles one function: lowers it, runs Cranelift, and extracts the code, relocations and unwind information.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, Function, UserExternalName, UserFuncName};
use cranelift_codegen::{CodegenError, Context};
use pmir_abi::Symbol;
use pmir_ir::{Diagnostic, Level};

use super::code_cache::{CodeCache, compile_uncached};
use super::lsda::{CallSite, build_lsda};
use super::{Contents, Definition, ExceptionInfo, FrameInfo, FunctionInfo, LineEntry};
use super::{infinite_loops, live_ranges, relocation};
use crate::error::create_backend_error;
use crate::isa::{IsaVariant, OptRestriction, get_function_alignment};
use crate::lower::{FunctionSource, LoweringContext, lower_function};
use crate::options::Destination;
use crate::symbols::{CodegenUnit, SymbolId};

/// The allocations and the cache that a thread reuses for each function.
pub struct FunctionCompiler {
    context: Context,
    lowering_context: LoweringContext,
    cache: CodeCache,
    /// The current function's external names, indexed as Cranelift's relocations refer to them.
    external_names: Vec<UserExternalName>,
}

impl Default for FunctionCompiler {
    fn default() -> Self {
        Self {
            context: Context::new(),
            lowering_context: LoweringContext::default(),
            cache: CodeCache::default(),
            external_names: Vec::new(),
        }
    }
}

impl FunctionCompiler {
    /// Compiles `source` as the symbol `id`. `on_reference` receives each symbol that it uses, before Cranelift runs.
    pub fn compile(
        &mut self,
        unit: &CodegenUnit<'_>,
        id: SymbolId,
        source: FunctionSource,
        on_reference: &mut dyn FnMut(SymbolId),
    ) -> Result<Definition, Diagnostic> {
        let (context, level, span) = (&mut self.context, unit.options.level, unit.symbols[id].span);
        context.clear();
        let lowered = lower_function(unit, source, &mut context.func, &mut self.lowering_context)?;
        self.external_names.clear();
        self.external_names.extend(context.func.params.user_named_funcs().values().cloned());
        let references = self.external_names.iter().map(|name| SymbolId(name.index));
        references.clone().for_each(on_reference);
        let align = get_function_alignment(level);
        if unit.destination == Destination::Clif {
            let contents =
                Contents::Clif { text: print_clif(unit, id, &mut context.func), references: references.collect() };
            return Ok(Definition { contents, align, relocations: Vec::new(), function_info: None });
        }

        let variant =
            prepare_function(unit, context, lowered.restriction).map_err(|error| create_backend_error(span, error))?;
        let isa = &**unit.get_isa(variant);
        // Source locations are part of the cache key, so with debug information no lookup would hit.
        let compiled = if variant == IsaVariant::default_for(level) && !unit.options.debug_info {
            self.cache.get_or_compile(context, isa)
        } else {
            compile_uncached(context, isa)
        };
        let compiled = compiled.map_err(|error| create_backend_error(span, error))?;

        let buffer = &compiled.buffer;
        let mut bytes = buffer.data().to_vec();
        let translate = |source| relocation::translate_relocation(unit, &self.external_names, source, &mut bytes);
        let relocations = buffer.relocs().iter().map(translate).collect();
        let call_sites = buffer.call_sites().map(CallSite::from);
        let exceptions =
            build_lsda(&lowered.actions, call_sites, lowered.uncovered_calls, unit.eh_addressing()).map(|lsda| {
                ExceptionInfo {
                    personality: unit.intern_for_unwinder(Symbol::RuntimeFunction("__gxx_personality_v0")),
                    lsda,
                }
            });
        let mut lines = Vec::new();
        for range in buffer.get_srclocs_sorted() {
            let location = range.loc.as_abs();
            if !location.is_default() {
                lines.push(LineEntry {
                    code_offset: range.start,
                    source_info: lowered.source_infos[location.bits() as usize],
                });
            }
        }
        let frame = FrameInfo::for_compiled_code(unit.abi.target, isa, buffer);
        let info = FunctionInfo { frame, exceptions, lines, block_starts: compiled.bb_starts.clone() };
        let align = align.max(buffer.min_alignment.into());
        Ok(Definition { function_info: Some(Box::new(info)), ..Definition::new(bytes, align, relocations) })
    }
}

/// Applies pmir's own CLIF passes to `context.func`, and returns the settings with which to compile it.
fn prepare_function(
    unit: &CodegenUnit<'_>,
    context: &mut Context,
    mut restriction: OptRestriction,
) -> Result<IsaVariant, Box<CodegenError>> {
    let level = unit.options.level;
    if level == Level::O2 {
        if exceeds_max_loop_depth(context) {
            restriction = OptRestriction::NoOptimisation;
        }
        infinite_loops::preserve_stores(context);
    }
    let variant = IsaVariant::new(level, restriction, context.func.dfg.num_blocks());
    if !live_ranges::needs_spilling(&context.func) {
        return Ok(variant);
    }
    context.optimize(&**unit.get_isa(variant), &mut ControlPlane::default())?;
    live_ranges::spill_long_ranges(&mut context.func, &context.cfg);
    // A second run of the optimiser would merge the reloads.
    Ok(IsaVariant::new(level, OptRestriction::NoOptimisation, context.func.dfg.num_blocks()))
}

/// Cranelift's optimiser takes time that is quadratic in the nesting depth of loops.
fn exceeds_max_loop_depth(context: &mut Context) -> bool {
    const MAX_LOOP_DEPTH: usize = 250;
    if context.func.dfg.num_blocks() <= MAX_LOOP_DEPTH {
        return false;
    }
    context.flowgraph();
    context.compute_loop_analysis();
    context.func.layout.blocks().any(|block| context.loop_analysis.loop_level(block).level() > MAX_LOOP_DEPTH)
}

/// Prints `function`, which is the symbol `id`, with names in place of symbol indices.
fn print_clif(unit: &CodegenUnit<'_>, id: SymbolId, function: &mut Function) -> String {
    let get_name = |id: SymbolId| unit.symbols[id].name.as_deref().unwrap_or("data");
    let handles = function.params.user_named_funcs().clone();
    let rename = |external: &mut ExternalName| {
        if let ExternalName::User(user) = *external {
            *external = ExternalName::testcase(get_name(SymbolId(handles[user].index)));
        }
    };
    for callee in function.dfg.ext_funcs.values_mut() {
        rename(&mut callee.name);
    }
    for global in function.global_values.values_mut() {
        if let cranelift_codegen::ir::GlobalValueData::Symbol { name, .. } = global {
            rename(name);
        }
    }
    function.name = UserFuncName::testcase(get_name(id));
    function.display().to_string()
}
