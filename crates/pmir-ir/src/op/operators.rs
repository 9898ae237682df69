//! The operators of the opcode families: arithmetic, comparisons and atomic updates.

macro_rules! operator_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident $mnemonic:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $mnemonic, "`")] $(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[$name] = &[$($name::$variant,)*];

            /// The opcode in the text form.
            pub fn mnemonic(self) -> &'static str {
                match self { $($name::$variant => $mnemonic,)* }
            }
        }
    };
}

operator_enum! {
    /// An operation on two numbers of one type, with a result of that type.
    BinaryOp {
        Add "add", Sub "sub", Mul "mul", Div "div", Rem "rem", And "and", Or "or", Xor "xor", Shl "shl", Shr "shr",
        Rotl "rotl", Rotr "rotr", MulHigh "mul_high",
    }
}

operator_enum! {
    /// An operation on one number, with a result of its type.
    UnaryOp { Neg "neg", Not "not", Sqrt "sqrt", Bswap "bswap", Clz "clz", Ctz "ctz", Popcount "popcount", }
}

operator_enum! {
    /// A comparison.
    Comparison { Eq "eq", Ne "ne", Lt "lt", Le "le", Gt "gt", Ge "ge", }
}

operator_enum! {
    /// A test of whether the exact result of integer arithmetic does not fit its type.
    Overflow { Add "add_overflows", Sub "sub_overflows", Mul "mul_overflows", }
}

operator_enum! {
    /// A sequentially consistent read-modify-write that returns the old value.
    AtomicOp {
        Add "atomic_add", Sub "atomic_sub", And "atomic_and", Or "atomic_or", Xor "atomic_xor", Swap "atomic_swap",
    }
}
