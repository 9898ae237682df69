//! Global variables and constants.

use crate::item_table::define_item_id;
use crate::{Body, ClassId, Constness, ItemName, Linkage, Name, Span, StringId, Type, Value};

define_item_id! {
    /// A global variable, constant or static data member.
    GlobalId, "global"
}

/// The attributes of a global.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GlobalAttributes {
    /// The declared linkage. See [`crate::Decls::global_linkage`].
    pub linkage: Linkage,
    /// `symbol("…")`: the symbol that replaces the mangled name.
    pub symbol: Option<Name>,
    /// `thread_local`: each thread has a separate instance.
    pub thread_local: bool,
    /// `align(N)`: the minimum alignment in bytes.
    pub align: Option<u32>,
}

/// A global's declaration. Its initialiser, if any, is in [`crate::Module::initializers`].
#[derive(Clone, Debug)]
pub struct Global {
    /// The symbol or qualified name.
    pub name: ItemName,
    /// The declaring class of a static data member.
    pub class: Option<ClassId>,
    /// The declared type.
    pub ty: Type,
    /// `Const` for a `constant`.
    pub constness: Constness,
    /// The declared attributes.
    pub attributes: GlobalAttributes,
    /// The location of the name in the declaration.
    pub span: Span,
}

/// The definition of a global's initial value.
#[derive(Clone, Debug)]
pub struct Initializer {
    /// One block without a terminator, which contains the nested instructions. After folding, each value that `init`
    /// refers to is a constant, a constant `offset` from a constant address, or a `bitcast` of such an address.
    pub body: Body,
    /// The structure of the initial value.
    pub init: Init,
    /// The location of the initialiser.
    pub span: Span,
}

/// An initialiser, or one element of an aggregate initialiser.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Init {
    /// Zero-initialisation: `zero`.
    Zero,
    /// A scalar, pointer or member pointer.
    Value(Value),
    /// The elements of an array, the named fields of a class, or the first field of a union.
    List(Vec<Init>),
    /// A byte array that contains this string, padded with zeros.
    Text(StringId),
    /// Dynamic initialisation, `construct(…)`, which cannot be nested. The body ends in a `construct` of the global.
    /// Expansion replaces this by `Zero`.
    Construct,
}

impl Init {
    /// Calls `visit` with each value, in order.
    pub fn for_each_value(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Init::Value(value) => visit(value),
            Init::List(items) => items.iter_mut().for_each(|item| item.for_each_value(visit)),
            Init::Zero | Init::Text(_) | Init::Construct => {}
        }
    }
}
