//! Evaluates loads from constant globals.
//!
//! The evaluation descends through the global's type and its initialiser together, to the scalar at the given offset:
//!
//! ```text
//! constant @table: [2 x Point] = { {1, 2}, {3, 4} }      // a load of an i32 at offset 8 is 3
//! ```
//!
//! Writing an initialised `constant` is undefined, so the result is exact. A load that does not match one whole scalar
//! is not evaluated. The cost is proportional to the depth of the type.

use pmir_abi::Abi;
use pmir_ir::*;

use super::ModuleContext;

/// Only this many fields of a class are searched, so that a load from a very large class takes bounded time.
const MAX_SEARCHED_FIELD_COUNT: usize = 64;

/// The value of a zero-initialised object of type `ty`.
pub(crate) fn get_zero_constant(decls: &Decls, ty: Type) -> Constant {
    match decls[ty] {
        TypeKind::Pointer(..) => Constant::Null,
        TypeKind::PtrMem(..) => Constant::PtrMem(PtrMemCst::Null),
        _ => Constant::Bits(0),
    }
}

/// The result of a load of type `load_type` at `offset` bytes into `global`, if it is known at compile time.
pub(crate) fn load_constant_global(
    context: &ModuleContext,
    global: GlobalId,
    offset: i64,
    load_type: Type,
) -> Option<Constant> {
    let abi = context.abi;
    if abi[global].constness != Constness::Const {
        return None;
    }
    let initializer = context.get_initializer(global)?;
    let (mut init, mut ty, mut offset) = (&initializer.init, abi[global].ty, u64::try_from(offset).ok()?);
    while matches!(abi[ty], TypeKind::Array(..) | TypeKind::Class(_)) {
        let member = find_member(abi, ty, offset)?;
        (ty, offset) = (member.ty, member.offset);
        match *init {
            Init::List(ref items) => init = items.get(member.index)?,
            Init::Text(text) => {
                let byte = abi[text].get(member.index).copied().unwrap_or(0);
                return abi.types.are_compatible(ty, load_type).then_some(Constant::Bits(byte.into()));
            }
            // The members of a zero-initialised aggregate are zero-initialised.
            _ => {}
        }
    }
    if offset != 0 || !abi.types.are_compatible(ty, load_type) {
        return None;
    }
    match *init {
        Init::Value(value) => initializer.body.constant(value),
        _ => Some(get_zero_constant(&abi, load_type)),
    }
}

/// The element or field of an aggregate that contains a given byte.
struct Member {
    /// The index of its initialiser in the aggregate's list.
    index: usize,
    ty: Type,
    /// The offset of the byte within the member.
    offset: u64,
}

fn find_member(abi: Abi, aggregate: Type, offset: u64) -> Option<Member> {
    if let TypeKind::Array(length, element) = abi[aggregate] {
        let size = abi.size_of(element);
        let index = offset.checked_div(size).filter(|&index| index < length)?;
        return Some(Member { index: index as usize, ty: element, offset: offset % size });
    }
    let class = &abi[abi.types.class(aggregate)?];
    // An initialiser list sets the named fields, and only the first of a union.
    let field_count = if class.kind == ClassKind::Union { 1 } else { MAX_SEARCHED_FIELD_COUNT };
    let named_fields = class.fields.iter().filter(|&&field| abi[field].name.is_some());
    for (index, &field) in named_fields.take(field_count).enumerate() {
        let ty = abi[field].ty;
        if let Some(offset) = offset.checked_sub(abi.field_offset(field))
            && offset < abi.data_size_of(ty)
        {
            return abi[field].bit_width.is_none().then_some(Member { index, ty, offset });
        }
    }
    None
}
