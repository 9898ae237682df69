//! Builds run-time type information (RTTI) records (2.9).

use pmir_ir::{Access, ClassId, Constness, PointerKind, Signature, Type, TypeKind};

use self::type_info::*;
use crate::{Abi, Symbol, Word};

/// The class of a type's `std::type_info` record, and its fields after the vptr and the name (2.9.5).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rtti {
    /// A `__fundamental_type_info`, for `void` and arithmetic types.
    Fundamental,
    /// An `__array_type_info`, which has no further fields.
    Array,
    /// A `__function_type_info`, which has no further fields.
    Function,
    /// An `__enum_type_info`, which has no further fields.
    Enum,
    /// A `__class_type_info`, for a class without bases.
    Class,
    /// A `__si_class_type_info`, for a class with one public, non-virtual base at offset 0.
    SingleBase(ClassId),
    /// A `__vmi_class_type_info` with its `__flags`, and each direct base with its `__offset_flags`.
    Bases(u32, Vec<(ClassId, i64)>),
    /// A `__pointer_type_info` with its `__flags` and the pointee type.
    Pointer(u32, Type),
    /// A `__pointer_to_member_type_info` with its `__flags`, the member type and the class.
    MemberPointer(u32, Type, ClassId),
}

/// The field offsets and flag values of the `std::type_info` records of classes (2.9.5).
pub mod type_info {
    use crate::{Symbol, WORD, Word};

    /// The vtable symbol of `__si_class_type_info`.
    pub const SINGLE_BASE: &str = "_ZTVN10__cxxabiv120__si_class_type_infoE";
    /// The vtable symbol of `__vmi_class_type_info`.
    pub const BASES: &str = "_ZTVN10__cxxabiv121__vmi_class_type_infoE";

    /// The offset of `__type_name`, the pointer to the mangled name.
    pub const NAME: i64 = 8;
    /// The offset of `__base_type` in `__si_class_type_info`.
    pub const BASE: i64 = 16;
    /// The offset of the 32-bit `__flags` in `__vmi_class_type_info`.
    pub const FLAGS: i64 = 16;
    /// The offset of the 32-bit `__base_count` in `__vmi_class_type_info`.
    pub const BASE_COUNT: i64 = 20;
    /// The offset of `__base_info`, an array with the words `__base_type` and `__offset_flags` for each direct base.
    pub const BASE_LIST: i64 = 24;

    /// The bit of `__flags` that is set if two distinct base subobjects have the same class.
    pub const NON_DIAMOND_REPEAT: u32 = 0x1;
    /// The bit of `__flags` that is set if one base subobject is reachable by more than one path.
    pub const DIAMOND_SHAPED: u32 = 0x2;
    /// The bit of `__offset_flags` that marks a virtual base. The offset then locates its virtual base offset in the
    /// vtable.
    pub const VIRTUAL_BASE: i64 = 0x1;
    /// The bit of `__offset_flags` that marks a public base.
    pub const PUBLIC_BASE: i64 = 0x2;
    /// The left shift of the offset in `__offset_flags`.
    pub const OFFSET_SHIFT: u32 = 8;

    /// Returns the vptr value of a record whose class has the vtable symbol `vtable`.
    pub fn make_vptr_word(vtable: &'static str) -> Word {
        Word::Address(Symbol::RuntimeData(vtable), 2 * WORD as i64)
    }
}

const CONST_POINTEE: u32 = 0x1;
const INCOMPLETE_POINTEE: u32 = 0x8;
const INCOMPLETE_CLASS: u32 = 0x10;

impl Rtti {
    /// Returns the vtable symbol of this record's class in the namespace `__cxxabiv1`.
    pub fn vtable_name(&self) -> &'static str {
        match self {
            Rtti::Fundamental => "_ZTVN10__cxxabiv123__fundamental_type_infoE",
            Rtti::Array => "_ZTVN10__cxxabiv117__array_type_infoE",
            Rtti::Function => "_ZTVN10__cxxabiv120__function_type_infoE",
            Rtti::Enum => "_ZTVN10__cxxabiv116__enum_type_infoE",
            Rtti::Class => "_ZTVN10__cxxabiv117__class_type_infoE",
            Rtti::SingleBase(_) => SINGLE_BASE,
            Rtti::Bases(..) => BASES,
            Rtti::Pointer(..) => "_ZTVN10__cxxabiv119__pointer_type_infoE",
            Rtti::MemberPointer(..) => "_ZTVN10__cxxabiv129__pointer_to_member_type_infoE",
        }
    }
}

impl Abi<'_> {
    /// Returns the symbol to which `typeinfo ty` refers. As in C++, a reference type denotes its referent.
    pub fn get_type_info_symbol(self, ty: Type) -> Symbol {
        match self[ty] {
            TypeKind::Pointer(kind, _, pointee) if kind != PointerKind::Raw => Symbol::TypeInfo(pointee),
            _ => Symbol::TypeInfo(ty),
        }
    }

    /// Builds the `std::type_info` record of `ty`.
    pub fn build_rtti(self, ty: Type) -> Rtti {
        let flags = |constness, pointee| {
            let incomplete = if self.involves_incomplete_class(pointee) { INCOMPLETE_POINTEE } else { 0 };
            incomplete | if constness == Constness::Const { CONST_POINTEE } else { 0 }
        };
        match self[ty] {
            TypeKind::Array(..) => Rtti::Array,
            TypeKind::VaList if self.target == crate::Target::X86_64 => Rtti::Array,
            TypeKind::VaList => Rtti::Class,
            TypeKind::Function(_) => Rtti::Function,
            TypeKind::Enum(..) => Rtti::Enum,
            TypeKind::Class(class) => self.build_class_rtti(class),
            TypeKind::Pointer(_, constness, pointee) => Rtti::Pointer(flags(constness, pointee), pointee),
            TypeKind::PtrMem(class, constness, pointee) => {
                let incomplete = if self.try_layout(class).is_none() { INCOMPLETE_CLASS } else { 0 };
                let unqualified = |signature: &Signature| {
                    self.types.function(Signature { constness: Constness::Mutable, ..signature.clone() })
                };
                Rtti::MemberPointer(
                    flags(constness, pointee) | incomplete,
                    self.types.signature(pointee).map_or(pointee, unqualified),
                    class,
                )
            }
            _ => Rtti::Fundamental,
        }
    }

    /// Returns whether `ty` is an incomplete class, or a direct or indirect pointer or member pointer to one.
    pub(crate) fn involves_incomplete_class(self, ty: Type) -> bool {
        match self[ty] {
            TypeKind::Class(class) => self.try_layout(class).is_none(),
            TypeKind::Pointer(_, _, pointee) => self.involves_incomplete_class(pointee),
            TypeKind::PtrMem(class, _, pointee) => {
                self.try_layout(class).is_none() || self.involves_incomplete_class(pointee)
            }
            _ => false,
        }
    }

    fn build_class_rtti(self, class: ClassId) -> Rtti {
        let bases = &self[class].bases;
        let Some(first) = bases.first() else { return Rtti::Class };
        let offsets = &self.layout(class).base_offsets;
        if bases.len() == 1 && !first.is_virtual && first.access == Access::Public && offsets[0] == 0 {
            return Rtti::SingleBase(first.class);
        }
        let base_infos = bases.iter().zip(offsets).map(|(base, &offset)| {
            let (offset, kind) = if base.is_virtual {
                (self.get_vbase_offset_offset(class, base.class), VIRTUAL_BASE)
            } else {
                (offset as i64, 0)
            };
            (base.class, offset << OFFSET_SHIFT | kind | if base.access == Access::Public { PUBLIC_BASE } else { 0 })
        });
        let graph = self.subobjects(class);
        let has_repeated_base = graph.iter().any(|base| graph.find_by_class(base.class).nth(1).is_some());
        let is_diamond_shaped = graph.iter().map(|base| base.bases.len()).sum::<usize>() >= graph.len();
        let flags =
            if has_repeated_base { NON_DIAMOND_REPEAT } else { 0 } | if is_diamond_shaped { DIAMOND_SHAPED } else { 0 };
        Rtti::Bases(flags, base_infos.collect())
    }

    pub(crate) fn build_rtti_words(self, ty: Type) -> Vec<Word> {
        let get_type_info_word = |ty| Word::Address(Symbol::TypeInfo(ty), 0);
        let rtti = self.build_rtti(ty);
        let mut words = vec![make_vptr_word(rtti.vtable_name()), Word::Address(Symbol::TypeName(ty), 0)];
        match rtti {
            Rtti::Fundamental | Rtti::Array | Rtti::Function | Rtti::Enum | Rtti::Class => {}
            Rtti::SingleBase(base) => words.push(get_type_info_word(self[base].ty)),
            Rtti::Bases(flags, bases) => {
                words.push(Word::Int(i64::from(flags) | (bases.len() as i64) << 32));
                words.extend(
                    bases.into_iter().flat_map(|(base, flags)| [get_type_info_word(self[base].ty), Word::Int(flags)]),
                );
            }
            Rtti::Pointer(flags, pointee) => words.extend([Word::Int(flags.into()), get_type_info_word(pointee)]),
            Rtti::MemberPointer(flags, pointee, class) => {
                words.extend([Word::Int(flags.into()), get_type_info_word(pointee), get_type_info_word(self[class].ty)])
            }
        }
        words
    }
}
