//! Maps address constants to symbols, for both code and data.

use pmir_abi::{Abi, Word};
use pmir_ir::Constant;

use super::SymbolKey;

/// The error for a `vtable` constant that [`resolve_constant_address`] cannot resolve.
pub const NO_VPTR_MESSAGE: &str = "the class has no vptr at this offset";

/// The address that is `offset` bytes from the start of the symbol `key`.
pub struct SymbolAddress {
    pub key: SymbolKey,
    pub offset: i64,
}

/// Returns the address that `constant` denotes, or `None` if it is not an address.
pub fn resolve_constant_address(abi: Abi<'_>, constant: Constant) -> Option<SymbolAddress> {
    let (key, offset) = match constant {
        Constant::String(string) => (SymbolKey::String(string), 0),
        Constant::Vtable(class, vptr_offset) => match abi.get_vptr_word(class, vptr_offset)? {
            Word::Address(vtable, address_point) => (vtable.into(), address_point),
            Word::Int(_) => return None,
        },
        // A method pointer contains an address, but is not one.
        Constant::PtrMem(_) | Constant::Bits(_) | Constant::Null | Constant::Undef => return None,
        Constant::Function(_) | Constant::Global(_) | Constant::TypeInfo(_) | Constant::Vtt(_) => {
            (abi.get_constant_symbol(constant)?.into(), 0)
        }
    };
    Some(SymbolAddress { key, offset })
}
