//! Lists and classifies the members of a class, and encodes pointers to them.

use pmir_abi::{Abi, Word};
use pmir_ir::{ClassId, FieldId, FuncId, FunctionKind, GlobalId, Origin, PointerKind, TypeKind};

use super::format_function_label;

/// A non-static data member, a member function or a static data member.
#[derive(Clone, Copy)]
pub(super) enum Member {
    Field(FieldId),
    Function(FuncId),
    Static(GlobalId),
}

#[derive(Clone, Copy)]
pub(super) enum MemberKind {
    Field,
    StaticData,
    Constructor,
    Destructor,
    StaticFunction,
    VirtualMethod,
    Method,
}

impl MemberKind {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Field => "field",
            Self::StaticData => "static data",
            Self::Constructor => "constructor",
            Self::Destructor => "destructor",
            Self::StaticFunction => "static function",
            Self::VirtualMethod => "virtual method",
            Self::Method => "method",
        }
    }
}

/// Returns the named fields, user-declared functions and static data members of `class`.
pub(super) fn list_declared_members(abi: Abi<'_>, class: ClassId) -> impl Iterator<Item = Member> {
    let class = &abi.decls[class];
    let is_user_declared = move |&&function: &&FuncId| {
        abi[function].origin == Origin::UserDeclared && !matches!(abi[function].kind, FunctionKind::Variant { .. })
    };
    let fields = class.fields.iter().filter(move |&&field| abi[field].name.is_some()).copied().map(Member::Field);
    let functions = class.functions.iter().filter(is_user_declared).copied().map(Member::Function);
    fields.chain(functions).chain(class.statics.iter().copied().map(Member::Static))
}

impl Member {
    pub(super) fn format_label(self, abi: Abi) -> String {
        match self {
            Member::Field(field) => abi.field_name(field),
            Member::Function(function) => format_function_label(&abi, function),
            Member::Static(global) => format!("{}: {}", abi.global_name(global), abi.type_name(abi[global].ty)),
        }
    }

    pub(super) fn get_kind(self, abi: Abi) -> MemberKind {
        match self {
            Member::Field(_) => MemberKind::Field,
            Member::Static(_) => MemberKind::StaticData,
            Member::Function(function) => match abi[function].kind {
                FunctionKind::Ctor(_) => MemberKind::Constructor,
                FunctionKind::Dtor(_) => MemberKind::Destructor,
                FunctionKind::Static(_) => MemberKind::StaticFunction,
                _ if abi[function].is_virtual() => MemberKind::VirtualMethod,
                _ => MemberKind::Method,
            },
        }
    }

    /// Whether the member occupies neither storage in the object nor a vtable slot.
    pub(super) fn is_outside_object(self, abi: Abi) -> bool {
        match self {
            Member::Field(_) => false,
            Member::Function(function) => !abi[function].is_virtual(),
            Member::Static(_) => true,
        }
    }

    /// Returns the representation of `&C::m` for each of `target_abis`, or `None` if there is no such pointer.
    pub(super) fn encode_pointer_for_targets(self, target_abis: &[Abi]) -> Option<Vec<Vec<Word>>> {
        target_abis.iter().map(|&abi| self.encode_pointer(abi)).collect()
    }

    /// Returns the representation of `&C::m`, or `None` if C++ has no pointer to a member of this kind.
    fn encode_pointer(self, abi: Abi) -> Option<Vec<Word>> {
        match self {
            Member::Field(field) => {
                let is_reference =
                    matches!(abi[abi[field].ty], TypeKind::Pointer(kind, ..) if kind != PointerKind::Raw);
                if abi[field].bit_width.is_some() || is_reference {
                    return None;
                }
                Some(vec![Word::Int(abi.field_offset(field) as i64)])
            }
            Member::Function(method) if matches!(abi[method].kind, FunctionKind::Method(_)) => {
                Some(abi.encode_method_pointer(method, 0).into())
            }
            Member::Function(_) | Member::Static(_) => None,
        }
    }
}
