//! Layout queries: offsets, vtable slots, member pointers and symbols. No code is generated.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use pmir::{BitField, Layouts, Word};

use crate::boundary::{free_handle, parse_target, read_string, require_non_null, run_entry_point};
use crate::{PmirBytes, PmirError, PmirModule};

/// The layouts of a module's declarations on one target.
pub struct PmirLayouts(Layouts<'static>);

/// The sizes of a class, in bytes.
#[repr(C)]
pub struct PmirClassLayout {
    /// The value of `sizeof`.
    pub size: u64,
    /// The value of `alignof`.
    pub align: u64,
    /// The size without reusable tail padding.
    pub data_size: u64,
    /// The size as a base, without virtual bases.
    pub base_size: u64,
}

/// The position of a field in the class that declares it.
#[repr(C)]
pub struct PmirFieldLayout {
    /// The offset of the field's first byte.
    pub offset: u64,
    /// The size of the field's type, in bytes.
    pub size: u64,
    /// A bit-field's first bit in that byte, from the least significant.
    pub first_bit: u32,
    /// A bit-field's width, or 0.
    pub bit_width: u32,
}

/// The position of a base class subobject in a derived class.
#[repr(C)]
pub struct PmirBaseLayout {
    /// The offset in a complete object of the derived class.
    pub offset: i64,
    /// 0 if `offset` applies to every object. Otherwise it is the byte offset, from the vtable's address point, of an
    /// `int64_t`, and the base's offset is the sum of that and `after_virtual`.
    pub virtual_slot: i64,
    /// The offset of the base from the virtual base that `virtual_slot` locates.
    pub after_virtual: i64,
}

/// The in-memory representation of a member pointer.
#[repr(C)]
pub struct PmirMemberPointer {
    /// 1 for a field, 2 for a method.
    pub word_count: usize,
    /// The words, of which the first `word_count` are valid.
    pub words: [i64; 2],
    /// For a non-virtual method, the symbol whose address is the first word; the caller frees it. Otherwise its `data`
    /// is NULL.
    pub symbol: PmirBytes,
}

/// Computes the class layouts for `triple`, or for the host if that is NULL. Free the result before `module` is
/// compiled or freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_new(
    module: Option<&'static PmirModule>,
    triple: *const c_char,
    out: Option<&mut MaybeUninit<Box<PmirLayouts>>>,
) -> Option<Box<PmirError>> {
    run_entry_point(out, || {
        // SAFETY: the caller passes a string or null.
        let target = unsafe { parse_target(triple) }?;
        Ok(Box::new(PmirLayouts(require_non_null(module, "module")?.0.layouts(target)?)))
    })
}

/// Frees `layouts`.
#[unsafe(no_mangle)]
pub extern "C" fn pmir_layouts_free(layouts: Option<Box<PmirLayouts>>) {
    free_handle(layouts);
}

/// Runs `query` on `name`, which must be null or a C string.
unsafe fn run_query<T>(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<T>>,
    query: impl FnOnce(&Layouts<'_>, &str) -> pmir::Result<T>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller guarantees that the pointers are valid.
    run_entry_point(out, || query(&require_non_null(layouts, "layouts")?.0, unsafe { read_string(name, "name") }?))
}

/// Returns the sizes of the class `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_class(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<PmirClassLayout>>,
) -> Option<Box<PmirError>> {
    let query = |layouts: &Layouts<'_>, name: &str| {
        let &pmir::abi::ClassLayout { size, align, data_size, non_virtual_size: base_size, .. } =
            layouts.class(name)?;
        Ok(PmirClassLayout { size, align, data_size, base_size })
    };
    // SAFETY: the caller passes a string.
    unsafe { run_query(layouts, name, out, query) }
}

/// Returns the position of the field `name`, such as "C::m", in its class.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_field(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<PmirFieldLayout>>,
) -> Option<Box<PmirError>> {
    let query = |layouts: &Layouts<'_>, name: &str| {
        let pmir::FieldLayout { offset, size, bit_field, .. } = layouts.field(name)?;
        let BitField { first_bit, width } = bit_field.unwrap_or(BitField { first_bit: 0, width: 0 });
        Ok(PmirFieldLayout { offset, size, first_bit, bit_width: width })
    };
    // SAFETY: the caller passes a string.
    unsafe { run_query(layouts, name, out, query) }
}

/// Returns the position of `base` in the class `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_base(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    base: *const c_char,
    out: Option<&mut MaybeUninit<PmirBaseLayout>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes strings.
    unsafe {
        run_query(layouts, name, out, |layouts, name| {
            let layout = layouts.base(name, read_string(base, "base")?)?;
            let (virtual_slot, after_virtual) =
                layout.virtual_base.map_or((0, 0), |base| (base.slot_offset, base.non_virtual_offset));
            Ok(PmirBaseLayout { offset: layout.offset, virtual_slot, after_virtual })
        })
    }
}

/// Returns the byte offset of the vtable slot of the method `name` from the address point of its declaring class.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_slot(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<u64>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes a string.
    unsafe { run_query(layouts, name, out, |layouts, name| layouts.slot(name)) }
}

/// Returns a pointer to `member`, such as "B::m", converted to a pointer to a member of the class `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_member_pointer(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    member: *const c_char,
    out: Option<&mut MaybeUninit<PmirMemberPointer>>,
) -> Option<Box<PmirError>> {
    let convert_words = |words: Vec<Word>| {
        let mut pointer = PmirMemberPointer { word_count: words.len(), words: [0; 2], symbol: PmirBytes::NONE };
        for (index, word) in words.into_iter().enumerate() {
            match word {
                Word::Int(number) => pointer.words[index] = number,
                Word::Address(symbol) => pointer.symbol = PmirBytes::new(symbol),
            }
        }
        pointer
    };
    // SAFETY: the caller passes strings.
    unsafe {
        run_query(layouts, name, out, |layouts, name| {
            layouts.member_pointer(name, read_string(member, "member")?).map(convert_words)
        })
    }
}

/// Returns the symbol of the function, method or global `name`. A constructor has two entry points, named
/// "C::`ctor.complete`" and "C::`ctor.base`".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_symbol(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<PmirBytes>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes a string.
    unsafe { run_query(layouts, name, out, |layouts, name| layouts.symbol(name).map(PmirBytes::new)) }
}

/// Returns the symbol of the vtable group of the class `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_vtable_symbol(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<PmirBytes>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes a string.
    unsafe { run_query(layouts, name, out, |layouts, name| layouts.vtable_symbol(name).map(PmirBytes::new)) }
}

/// Returns the symbol of the `std::type_info` of the class `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pmir_layouts_type_info_symbol(
    layouts: Option<&PmirLayouts>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<PmirBytes>>,
) -> Option<Box<PmirError>> {
    // SAFETY: the caller passes a string.
    unsafe { run_query(layouts, name, out, |layouts, name| layouts.type_info_symbol(name).map(PmirBytes::new)) }
}
