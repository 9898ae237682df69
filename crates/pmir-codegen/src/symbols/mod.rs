//! Decides the name, linkage, storage class and address mode of each symbol, without generating its contents.

mod addressing;
mod constants;
pub mod runtime_names;
mod table;
mod undefined;
mod unit;

pub use addressing::{AddressMode, EhAddressing};
pub use constants::{NO_VPTR_MESSAGE, SymbolAddress, resolve_constant_address};
pub use table::{Helper, Namespace, Storage, SymbolEntry, SymbolId, SymbolKey, SymbolTable};
pub use undefined::explain_undefined_symbol;
pub use unit::CodegenUnit;
