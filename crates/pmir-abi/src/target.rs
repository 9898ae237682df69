//! The supported targets and the signedness of their character types.

use std::fmt;
use std::str::FromStr;

use pmir_ir::Scalar;
use target_lexicon::{Aarch64Architecture, Architecture, Environment, OperatingSystem, Triple};

/// The size and alignment of a pointer, a vtable entry and a data member pointer, on both targets.
pub const WORD: u64 = 8;

/// A target architecture and its psABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// The target `x86_64-linux-gnu`, which uses the System V psABI.
    X86_64,
    /// The target `aarch64-linux-gnu`, which uses the AAPCS64.
    Aarch64,
}

impl Target {
    /// All supported targets.
    pub const ALL: [Target; 2] = [Target::X86_64, Target::Aarch64];

    /// Returns the target that the compiler itself runs on.
    pub const fn host() -> Target {
        if cfg!(target_arch = "aarch64") { Target::Aarch64 } else { Target::X86_64 }
    }

    /// Returns the GNU triple, which is also the prefix of the cross toolchain's commands.
    pub fn name(self) -> &'static str {
        match self {
            Target::X86_64 => "x86_64-linux-gnu",
            Target::Aarch64 => "aarch64-linux-gnu",
        }
    }

    /// Returns the parsed target triple.
    #[doc(hidden)]
    pub fn triple(self) -> Triple {
        self.name().parse().expect("a target's name is a triple")
    }

    /// Returns the `iN`, `uN`, `fN` or `bool` type with the same representation as `scalar` on this target.
    pub fn resolve_scalar(self, scalar: Scalar) -> Scalar {
        match (scalar, self) {
            (Scalar::Char, Target::X86_64) => Scalar::I8,
            (Scalar::Char, Target::Aarch64) => Scalar::U8,
            (Scalar::WChar, Target::X86_64) => Scalar::I32,
            (Scalar::WChar, Target::Aarch64) => Scalar::U32,
            _ => scalar.value_form(),
        }
    }

    /// Returns whether `scalar` is a signed integer type on this target.
    pub fn is_signed(self, scalar: Scalar) -> bool {
        self.resolve_scalar(scalar).is_signed() == Some(true)
    }

    /// Sign-extends or zero-extends `bits`, an integer of type `scalar`, to `i64`. A `u64` value wraps.
    pub fn extend_integer(self, scalar: Scalar, bits: u64) -> i64 {
        let shift = 64 - scalar.bits();
        if self.is_signed(scalar) { (bits << shift) as i64 >> shift } else { bits as i64 }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The error for a target triple that pmir does not support.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsupportedTarget(String);

impl fmt::Display for UnsupportedTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unsupported target `{}`: expected {} or {}", self.0, Target::X86_64, Target::Aarch64)
    }
}

impl std::error::Error for UnsupportedTarget {}

impl FromStr for Target {
    type Err = UnsupportedTarget;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_gnu_linux = |triple: &Triple| {
            !text.contains('-')
                || triple.operating_system == OperatingSystem::Linux
                    && matches!(triple.environment, Environment::Gnu | Environment::Unknown)
        };
        match text.parse().ok().filter(is_gnu_linux).map(|triple| triple.architecture) {
            Some(Architecture::X86_64) => Ok(Target::X86_64),
            Some(Architecture::Aarch64(Aarch64Architecture::Aarch64)) => Ok(Target::Aarch64),
            _ => Err(UnsupportedTarget(text.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_str_accepts_only_supported_triples() {
        for text in ["x86_64", "x86_64-linux-gnu", "x86_64-unknown-linux-gnu", "x86_64-pc-linux-gnu"] {
            assert_eq!(text.parse(), Ok(Target::X86_64));
        }
        assert_eq!("arm64-linux-gnu".parse(), Ok(Target::Aarch64));
        for text in ["", "aarch64_be-linux-gnu", "x86_64-pc-windows-gnu", "x86_64-linux-gnux32", "aarch64-apple-darwin"]
        {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
