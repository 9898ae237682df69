//! Chooses Cranelift's settings. They belong to a `TargetIsa`, so a module needs one for each [`IsaVariant`] that it
//! uses.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use pmir_abi::Target;
use pmir_ir::Level;

use crate::options::Destination;

/// The Cranelift optimisations that must not run on a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptRestriction {
    None,
    /// The function compares with so many addresses that hoisting them out of loops would only cause spills.
    NoLicm,
    /// Every load and store is kept, which `setjmp` needs, and so is the frame pointer, which `va_start` needs.
    NoOptimisation,
}

/// The single-pass register allocator's time is proportional to the product of a function's blocks and values.
const MAX_SINGLE_PASS_BLOCKS: usize = 128;

/// The settings that differ between the functions of a module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IsaVariant {
    restriction: OptRestriction,
    single_pass: bool,
}

impl IsaVariant {
    /// The number of distinct variants.
    pub const COUNT: usize = 6;

    /// Returns the variant for a function with `block_count` blocks.
    pub fn new(level: Level, restriction: OptRestriction, block_count: usize) -> Self {
        Self { restriction, single_pass: level == Level::O0 && block_count <= MAX_SINGLE_PASS_BLOCKS }
    }

    /// Returns the variant that most functions use.
    pub fn default_for(level: Level) -> Self {
        Self::new(level, OptRestriction::None, 1)
    }

    /// A dense index below [`IsaVariant::COUNT`].
    pub fn index(self) -> usize {
        2 * self.restriction as usize + usize::from(self.single_pass)
    }
}

/// Returns the alignment of functions. It is at least 2, since an odd method pointer means a virtual method on x86-64.
pub fn get_function_alignment(level: Level) -> u64 {
    match level {
        Level::O0 => 4,
        Level::O2 => 16,
    }
}

/// Creates the Cranelift backend for `target`.
pub fn create_isa(target: Target, level: Level, destination: Destination, variant: IsaVariant) -> OwnedTargetIsa {
    let IsaVariant { restriction, single_pass } = variant;
    let format_bool = |is_enabled| if is_enabled { "true" } else { "false" };
    let is_optimised = level == Level::O2 && restriction != OptRestriction::NoOptimisation;
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if is_optimised { "speed" } else { "none" }),
        ("regalloc_algorithm", if single_pass { "single_pass" } else { "backtracking" }),
        ("enable_licm", format_bool(restriction == OptRestriction::None)),
        ("enable_verifier", format_bool(cfg!(debug_assertions))),
        // Cranelift's PIC uses the GOT even for local symbols. `machine::relocation` uses it only where needed.
        ("is_pic", "false"),
        ("use_colocated_libcalls", format_bool(destination != Destination::Jit)),
        ("machine_code_cfg_info", format_bool(destination == Destination::Listing)),
        ("tls_model", "elf_gd"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("preserve_frame_pointers", format_bool(restriction == OptRestriction::NoOptimisation)),
    ] {
        flags.set(name, value).expect("Cranelift knows the setting");
    }
    let mut builder = isa::lookup(target.triple()).expect("both targets are built in");
    if destination == Destination::Jit {
        cranelift_native::infer_native_flags(&mut builder).expect("the host is one of the targets");
    }
    builder.finish(settings::Flags::new(flags)).expect("the settings are consistent")
}
