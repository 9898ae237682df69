//! Limits the total size of a module's initialised globals, before any memory is allocated for them.

use pmir_ir::{Diagnostic, GlobalId, Init, Span};

use crate::symbols::CodegenUnit;

/// The maximum total size of the globals that are not all zero bytes.
pub const MAX_INITIALISED_BYTES: u64 = 1 << 30;

/// The number of copies of a global's bytes that exist at once: its image, its section and the object file.
const PEAK_COPY_COUNT: u64 = 3;

/// Globals smaller than this in total are no more likely to exhaust memory than the rest of the compilation.
pub const MIN_RESERVED_BYTES: u64 = 1 << 24;

/// Whether the defined `global` needs no bytes in an object file.
pub fn is_zero_filled(unit: &CodegenUnit<'_>, global: GlobalId) -> bool {
    unit.module.initializer(global).is_some_and(|initializer| initializer.init == Init::Zero)
        && unit.abi.zero_is_all_zero_bytes(unit.abi[global].ty)
}

/// Reports the first global with which the total exceeds [`MAX_INITIALISED_BYTES`] or the available memory.
pub fn check_total_size(unit: &CodegenUnit<'_>) -> Result<(), Diagnostic> {
    let (mut total_size, mut last_span) = (0, Span::NONE);
    for (id, global) in &unit.abi.globals {
        let size = unit.abi.size_of(global.ty);
        // A global that exceeds the limit by itself is reported if it is emitted.
        if unit.module.initializer(id).is_none() || is_zero_filled(unit, id) || size > MAX_INITIALISED_BYTES {
            continue;
        }
        (total_size, last_span) = (total_size + size, global.span);
        if total_size > MAX_INITIALISED_BYTES {
            let message = format!(
                "with `{}`, the globals that are not all zero bytes have more than 1 GiB in total",
                unit.abi.global_name(id)
            );
            return Err(Diagnostic::error(global.span, message)
                .help("start with `zero`, and store the other values in a `#[startup]` function"));
        }
    }
    // The object writer aborts the process if an allocation fails, so its peak is reserved once in advance.
    let peak_size = total_size * PEAK_COPY_COUNT;
    let mut reservation = Vec::<u8>::new();
    if total_size >= MIN_RESERVED_BYTES && reservation.try_reserve_exact(peak_size as usize).is_err() {
        return Err(Diagnostic::error(last_span, format!("cannot allocate {peak_size} bytes to compile the globals")));
    }
    // An unused allocation could be optimised away.
    std::hint::black_box(reservation);
    Ok(())
}
